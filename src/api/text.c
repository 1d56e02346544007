/* Compiling for the sake of a text. */
#include <stdlib.h>
#include <string.h>

#include "api/explanation.h"
#include "api/targets.h"
#include "gpu/explain/drawing.h"
#include "ir/read.h"

typedef struct {
    naiad_kernel *kernel;
    naiad_target target;
    const naiad_argument *arguments;
    const char *stage;
    naiad_format format;
    char *text;
} Request;

static void emit(Context *ctx, void *data)
{
    Request *request = data;
    Compilation c = prepare_compilation(ctx, request->kernel, request->target, request->arguments, false, &(Device){0});
    request->text = copy_to_heap(ctx, compile_to_text(&c, request->stage));
}

char *naiad_emit(naiad_kernel *kernel, naiad_target target, const naiad_argument *arguments, const char *stage,
                 naiad_error **error)
{
    Request request = {kernel, target, arguments, .stage = stage};
    return require_handle(kernel, "kernel", error) && attempt(emit, &request, error) ? request.text : NULL;
}

static void explain(Context *ctx, void *data)
{
    Request *request = data;
    Compilation c = prepare_compilation(ctx, request->kernel, request->target, request->arguments, false, &(Device){0});
    if (!c.gpu)
        fail_as(ctx, FAULT_USAGE, NULL, "the %s target has no decisions to explain; choose a GPU target",
                target_info(ctx, request->target)->name);
    c.explains = true;
    compile(&c);
    LaunchPlan plan = plan_launch(ctx, request->kernel, &c, request->arguments);
    Explanation explanation = {.compilation = &c, .plan = &plan};
    if (request->target == NAIAD_TARGET_GPU) {
        const naiad_variant *variant = obtain_variant(ctx, request->kernel, request->target, request->arguments, false);
        explanation.use = (RegisterUse){variant->info.registers, variant->info.local_bytes};
    } else {
        Assembler assembler = runtime_assembler(ctx, request->kernel->runtime, 0);
        explanation.use = register_use(ctx, &assembler, c.program.ptx);
    }
    Text text = {.ctx = ctx};
    if (request->format == NAIAD_AS_JSON)
        explain_as_json(&text, &explanation);
    else
        explain_as_text(&text, &explanation, request->format == NAIAD_AS_FULL_TEXT);
    request->text = copy_to_heap(ctx, text_string(&text));
}

char *naiad_explain(naiad_kernel *kernel, naiad_target target, const naiad_argument *arguments, naiad_format format,
                    naiad_error **error)
{
    Request request = {kernel, target, arguments, .format = format};
    return require_handle(kernel, "kernel", error) && attempt(explain, &request, error) ? request.text : NULL;
}

typedef struct {
    const char *tile, *layout;
    naiad_format format;
    char *text;
} Drawing;

static void draw(Context *ctx, void *data)
{
    Drawing *drawing = data;
    naiad_format format = drawing->format;
    if (format != NAIAD_AS_TEXT && format != NAIAD_AS_COLORED_TEXT && format != NAIAD_AS_SVG)
        fail_as(ctx, FAULT_USAGE, NULL, "a layout is drawn as text or as SVG");
    Source source = {"<tile>", drawing->tile, strlen(drawing->tile), 1};
    Type tile = read_tile_type(ctx, duplicate(ctx, &source, sizeof source));
    Text text = {.ctx = ctx};
    draw_layout(&text, &tile, drawing->layout,
                format == NAIAD_AS_SVG    ? DRAW_SVG
                : format == NAIAD_AS_TEXT ? DRAW_TEXT
                                          : DRAW_COLORED_TEXT);
    drawing->text = copy_to_heap(ctx, text_string(&text));
}

char *naiad_draw_layout(const char *tile, const char *layout, naiad_format format, naiad_error **error)
{
    Drawing drawing = {tile, layout, format, NULL};
    bool is_given = require_handle(tile, "tile", error) && require_handle(layout, "layout", error);
    return is_given && attempt(draw, &drawing, error) ? drawing.text : NULL;
}

void naiad_text_free(char *text)
{
    free(text);
}
