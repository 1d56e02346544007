/* replay [--text] FILE...: compiles what NAIAD_RECORD kept, for sm_90 and for sm_80.
 *
 * Prints for each a line with the file, the target, and digests of the launch and of the PTX; or with --text, those two
 * themselves. compare.py sets this beside another commit's output, so keep the wording when the code behind it moves.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "api/record.h"
#include "api/targets.h"
#include "ir/read.h"

typedef struct {
    const char *path;
    naiad_target target;
    const char *launch, *ptx;
} Replay;

static const char *read_file(Context *ctx, const char *path)
{
    Text text = {.ctx = ctx};
    FILE *file = fopen(path, "r");
    if (!file)
        fail_as(ctx, FAULT_SYSTEM, NULL, "cannot read %s", path);
    char block[4096];
    while (!feof(file) && !ferror(file))
        text_append(&text, block, fread(block, 1, sizeof block, file));
    fclose(file);
    return text_string(&text);
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line != '\0');
}

/* NOLINTBEGIN(cert-err34-c): the numbers are our own */
static naiad_kernel read_record(Context *ctx, const char *line)
{
    naiad_kernel kernel = {.runtime = NEW(ctx, naiad_runtime)};
    GpuOptions *options = &kernel.options;
    int layout, fuses, dependent;
    if (sscanf(line, RECORDED_OPTIONS, &options->num_warps, &options->num_stages, &options->max_registers, &layout,
               &fuses, &dependent, &options->overrides.off, &options->overrides.forced) < 6)
        fail_as(ctx, FAULT_SYSTEM, NULL, "this is not a recorded compilation");
    options->shared_layout = (SharedLayout)layout;
    options->fuse_products = fuses;
    options->is_dependent = dependent;

    VEC(Parameter) parameters = {0};
    VEC(int) classes = {0};
    int watched, facts, alias;
    for (; line = next_line(line), sscanf(line, RECORDED_PARAMETER, &watched, &facts, &alias) == 3;) {
        PUSH(ctx, parameters, (Parameter){.name = "argument", .watched = (uint8_t)watched, .assumed = (uint8_t)facts});
        PUSH(ctx, classes, alias);
    }
    Kernel *ir = read_kernel(ctx, duplicate(ctx, &(Source){"recorded", line, strlen(line), 1}, sizeof(Source)));
    if (ir->body->nparams != parameters.count)
        fail_as(ctx, FAULT_SYSTEM, NULL, "the record's parameters are not its kernel's");
    for (int i = 0; i < parameters.count; i++) {
        parameters.items[i].scalar = ir->body->params[i]->type.scalar;
        parameters.items[i].pointee = ir->body->params[i]->type.pointee;
        ir->alias_class[i] = classes.items[i];
    }
    kernel.ir = ir;
    kernel.parameters = parameters.items;
    kernel.nparameters = parameters.count;
    return kernel;
}
/* NOLINTEND(cert-err34-c) */

static void add_product(Text *text, const char *label, const HostProduct *product)
{
    text_printf(text, " %s %" PRId64, label, product->constant);
    for (int i = 0; i < product->count; i++)
        text_printf(text, " * argument %d", product->parameters[i]);
}

static const char *describe_launch(Context *ctx, const naiad_variant_info *info, const LaunchPlan *plan,
                                   const GpuProgram *program)
{
    Text text = {.ctx = ctx};
    text_printf(&text, "threads %d\nshared bytes %d\nmost programs %d\nresident blocks %d\n", info->threads,
                info->shared_bytes, info->max_programs, program->grid.residents);
    for (const Guard *guard = plan->guards; guard < plan->guards + plan->nguards; guard++)
        text_printf(&text, "argument %d: of facts %d, has %d\n", guard->argument, guard->matter, guard->hold);
    for (int i = 0; i < program->nmaps; i++) {
        const TensorMapPlan *map = &program->maps[i];
        text_printf(&text, "map of argument %d: swizzle %d\n", map->base, map->swizzle_bytes);
        for (int axis = 0; axis < map->rank; axis++) {
            text_printf(&text, "  box %d", map->box[axis]);
            add_product(&text, "extent", &map->extents[axis]);
            add_product(&text, "stride", &map->strides[axis]);
            text_add(&text, "\n");
        }
    }
    return text_string(&text);
}

static void replay(Context *ctx, void *data)
{
    Replay *job = data;
    naiad_kernel kernel = read_record(ctx, read_file(ctx, job->path));
    kernel.original = &kernel;
    Compilation c = prepare_compilation(ctx, &kernel, job->target, NULL, false, &(Device){0});
    compile(&c);
    LaunchPlan plan = plan_launch(ctx, &kernel, &c, NULL);
    naiad_variant_info info = describe_program(ctx, &c);
    job->launch = describe_launch(ctx, &info, &plan, &c.program);
    job->ptx = info.ptx;
}

static void print_digest(const char *text)
{
    Digest digest = sha256(text, strlen(text));
    putchar('\t');
    for (int i = 0; i < 8; i++)
        printf("%02x", digest.bytes[i]);
}

/* A refusal is a result like any other. Gives false if the file is at fault. */
static bool report(const char *path, naiad_target target, const char *target_name, bool as_text)
{
    Context ctx = {0};
    Replay job = {.path = path, .target = target};
    bool compiled = context_run(&ctx, replay, &job), is_read = compiled || ctx.fault != FAULT_SYSTEM;
    if (!is_read) {
        fprintf(stderr, "%s: %s\n", path, ctx.message);
    } else if (as_text) {
        printf("// %s\n%s\n%s", target_name, compiled ? job.launch : ctx.message, compiled ? job.ptx : "");
    } else {
        printf("%s\t%s", path, target_name);
        print_digest(compiled ? job.launch : ctx.message);
        if (compiled)
            print_digest(job.ptx);
        puts(compiled ? "" : "\trefused");
    }
    context_free(&ctx);
    return is_read;
}

int main(int argc, char **argv)
{
    bool as_text = argc > 1 && !strcmp(argv[1], "--text");
    for (int i = 1 + as_text; i < argc; i++)
        if (!report(argv[i], NAIAD_TARGET_SIM_90, "sm_90", as_text) ||
            !report(argv[i], NAIAD_TARGET_SIM_80, "sm_80", as_text))
            return 1;
    return 0;
}
