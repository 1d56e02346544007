#include "api/passes.h"

#include <string.h>

#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/verify.h"
#include "opt/opt.h"

/* A stage has one of these functions: a pass, or else a last step that leaves text. */
typedef struct {
    const char *name;
    void (*pass)(Kernel *kernel);
    void (*gpu_pass)(Kernel *kernel, const GpuOptions *options);
    const uint8_t *(*specialize)(Kernel *kernel);
    const char *(*finish)(Compilation *c);
} Stage;

static const char *print_layouts(Compilation *c);
static const char *emit_ptx(Compilation *c);
static const char *emit_c(Compilation *c);
static const char *emit_mlir(Compilation *c);

/* clang-format off */
static const Stage check_stages[] = {
    {.name = "front"},
    {"live",        .pass = remove_dead_code},
    {0},
};

static const Stage gpu_stages[] = {
    {.name = "front"},
    {"unhinted",    .pass = drop_hints},
    {"live",        .pass = remove_dead_code},
    {"specialized", .specialize = specialize_arguments},
    {"boxes",       .gpu_pass = gpu_choose_boxes},
    {"unboxed",     .pass = expand_boxes},
    {"simplified",  .pass = simplify},
    {"carried",     .pass = carry_scalars},
    {"padded",      .pass = pad_extents},
    {"versioned",   .pass = version_strides},
    {"unrolled",    .gpu_pass = gpu_unroll},
    {"decided",     .pass = decide_comparisons},
    {"thinned",     .gpu_pass = gpu_thin_packed_loads},
    {"rescaled",    .gpu_pass = gpu_scale_maxima},
    {"legal",       .gpu_pass = gpu_legalize},
    {"refolded",    .pass = simplify},
    {"oriented",    .gpu_pass = gpu_orient_dots},
    {"hoisted",     .pass = hoist_invariants},
    {"optimized",   .pass = remove_dead_code},
    {"agreed",      .pass = gpu_agree_on_scalars},
    {"pipelined",   .gpu_pass = gpu_pipeline},
    {"copied",      .pass = gpu_make_copies},
    {"final",       .pass = remove_dead_code},
    {"in_place",    .gpu_pass = gpu_read_in_place},
    {"layouts",     .finish = print_layouts},
    {"ptx",         .finish = emit_ptx},
    {0},
};

static const Stage cpu_stages[] = {
    {.name = "front"},
    {"unhinted",    .pass = drop_hints},
    {"live",        .pass = remove_dead_code},
    {"specialized", .specialize = specialize_unit_strides},
    {"unbuffered",  .pass = expand_buffers},
    {"unboxed",     .pass = expand_boxes},
    {"simplified",  .pass = simplify},
    {"carried",     .pass = carry_scalars},
    {"mirrored",    .pass = cpu_mirror},
    {"legal",       .pass = cpu_legalize},
    {"hoisted",     .pass = hoist_invariants},
    {"optimized",   .pass = remove_dead_code},
    {"borrowed",    .pass = cpu_borrow_operands},
    {"source",      .finish = emit_c},
    {0},
};

static const Stage linalg_stages[] = {
    {.name = "front"},
    {"unhinted",    .pass = drop_hints},
    {"live",        .pass = remove_dead_code},
    {"unbuffered",  .pass = expand_buffers},
    {"simplified",  .pass = simplify},
    {"carried",     .pass = carry_scalars},
    {"legal",       .pass = linalg_legalize},
    {"mlir",        .finish = emit_mlir},
    {0},
};
/* clang-format on */

static const Stage *const stages_for[] = {
    [FOR_CHECK] = check_stages, [FOR_GPU] = gpu_stages, [FOR_CPU] = cpu_stages, [FOR_LINALG] = linalg_stages};

static const char *print_layouts(Compilation *c)
{
    Text text = {.ctx = c->kernel->ctx};
    gpu_print_layouts(&text, c->kernel, c->gpu);
    return text_string(&text);
}

static const char *emit_ptx(Compilation *c)
{
    c->program = gpu_emit(c->kernel, c->gpu);
    return c->program.ptx;
}

static const char *emit_c(Compilation *c)
{
    c->cpu = cpu_emit(c->kernel);
    return c->cpu.source;
}

static const char *emit_mlir(Compilation *c)
{
    return linalg_export(c->kernel, c->unstructured);
}

const char *stage_name(Backend backend, size_t index)
{
    const Stage *stage = stages_for[backend];
    for (; index && stage->name; index--)
        stage++;
    return stage->name;
}

/* The last one, if `name` is NULL. */
static const Stage *find_stage(const Compilation *c, const char *name)
{
    const Stage *first = stages_for[c->backend], *stage = first;
    while (!name && stage[1].name)
        stage++;
    if (!name)
        return stage;
    for (; stage->name; stage++)
        if (!strcmp(stage->name, name))
            return stage;
    Text known = {.ctx = c->kernel->ctx};
    for (stage = first; stage->name; stage++)
        text_printf(&known, "%s%s", stage == first ? "" : ", ", stage->name);
    fail_as(known.ctx, FAULT_USAGE, NULL, "unknown stage '%s'; this target has %s", name, text_string(&known));
}

static void verify(Context *ctx, void *kernel)
{
    (void)ctx;
    verify_kernel(kernel);
}

static void run_passes(Compilation *c, const Stage *last)
{
    Context *ctx = c->kernel->ctx;
    for (const Stage *stage = stages_for[c->backend]; stage <= last && !stage->finish; stage++) {
        if (stage->pass)
            stage->pass(c->kernel);
        if (stage->gpu_pass)
            stage->gpu_pass(c->kernel, c->gpu);
        if (stage->specialize)
            c->matter = stage->specialize(c->kernel);
        if (c->verify && !context_run(ctx, verify, c->kernel))
            fail_as(ctx, ctx->fault, ctx->fault_at, "in stage '%s': %s", stage->name, ctx->message);
    }
}

static void run_to_end(Context *ctx, void *compilation)
{
    (void)ctx;
    Compilation *c = compilation;
    const Stage *last = find_stage(c, NULL);
    run_passes(c, last);
    if (last->finish)
        last->finish(c);
}

/* How much shared memory a kernel needs is known only at the end, so one that does not fit is compiled again. */
static void fit_memory(Context *ctx, void *compilation)
{
    Compilation *c = compilation;
    const Kernel *original = c->kernel;
    GpuOptions *options = duplicate(ctx, c->gpu, sizeof *options);
    for (c->gpu = options;; options->thrift++) {
        c->kernel = clone_kernel(ctx, original);
        if (context_run(ctx, run_to_end, c))
            return;
        if (ctx->fault != FAULT_RESOURCES || options->thrift == THRIFT_NO_RINGS)
            fail_as(ctx, ctx->fault, ctx->fault_at, "%s", ctx->message);
    }
}

/* The same goes for registers. */
static void fit_options(Compilation *c)
{
    Context *ctx = c->kernel->ctx;
    Compilation wider = *c;
    GpuOptions options = *c->gpu;
    fit_memory(ctx, c);
    options.num_warps = gpu_better_warps(wider.kernel, &options, c->program.registers);
    if (options.num_warps == c->gpu->num_warps)
        return;
    wider.gpu = &options;
    wider.added_warps = options.num_warps - c->gpu->num_warps;
    if (context_run(ctx, fit_memory, &wider))
        *c = wider;
    else if (ctx->fault != FAULT_RESOURCES)
        fail_as(ctx, ctx->fault, ctx->fault_at, "%s", ctx->message);
}

void compile(Compilation *c)
{
    if (c->gpu)
        fit_options(c);
    else
        run_to_end(c->kernel->ctx, c);
}

void compile_with_remarks(Compilation *c)
{
    GpuOptions *options = duplicate(c->kernel->ctx, c->gpu, sizeof *options);
    options->explain = true;
    c->gpu = options;
    compile(c);
}

const char *compile_to_text(Compilation *c, const char *stage)
{
    const Stage *last = find_stage(c, stage);
    if (c->gpu && last->finish == emit_ptx) {
        fit_options(c);
        return c->program.ptx;
    }
    run_passes(c, last);
    if (last->finish)
        return last->finish(c);
    Text text = {.ctx = c->kernel->ctx};
    print_kernel(&text, c->kernel, NULL, NULL);
    return text_string(&text);
}
