#include "api/passes.h"

#include <string.h>

#include "gpu/prepare/prepare.h"
#include "gpu/schedule/candidates.h"
#include "gpu/schedule/grids.h"
#include "gpu/schedule/in_place.h"
#include "gpu/schedule/loops.h"
#include "gpu/schedule/tma.h"
#include "gpu/transform/transform.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/verify.h"
#include "opt/opt.h"

/* A stage has one of these functions: a pass, or else a last step that leaves text. */
typedef struct {
    const char *name;
    void (*pass)(Kernel *kernel);
    void (*gpu_pass)(Kernel *kernel, Schedule *s);
    const uint8_t *(*specialize)(Kernel *kernel);
    const char *(*finish)(Compilation *c);
} Stage;

static const char *print_layouts(Compilation *c);
static const char *show_schedule(Compilation *c);
static const char *emit_ptx(Compilation *c);
static const char *emit_c(Compilation *c);
static const char *emit_mlir(Compilation *c);

/* clang-format off */
static const Stage check_stages[] = {
    {.name = "front"},
    {"dce",                  .pass = remove_dead_code},
    {0},
};

static const Stage gpu_stages[] = {
    {.name = "front"},
    {"mark-overlap",         .gpu_pass = mark_overlap},
    {"scale-dots",           .gpu_pass = scale_dots},
    {"drop-hints",           .pass = drop_hints},
    {"dce",                  .pass = remove_dead_code},
    {"specialize-arguments", .specialize = specialize_arguments},
    {"choose-tma-boxes",     .gpu_pass = choose_tma_boxes},
    {"expand-boxes",         .pass = expand_boxes},
    {"simplify",             .pass = simplify},
    {"carry-scalars",        .pass = carry_scalars},
    {"pad-extents",          .pass = pad_extents},
    {"version-strides",      .pass = version_strides},
    {"unroll",               .gpu_pass = unroll_loops},
    {"decide-comparisons",   .pass = decide_comparisons},
    {"mask-discarded-loads", .gpu_pass = mask_discarded_loads},
    {"squeeze-loads",        .pass = squeeze_loads},
    {"thin-loads",           .gpu_pass = thin_packed_loads},
    {"deepen-loops",         .gpu_pass = deepen_loops},
    {"decode-integers",      .gpu_pass = decode_small_integers},
    {"fold-scales",          .gpu_pass = fold_scales},
    {"defer-sums",           .gpu_pass = defer_sums},
    {"scale-maxima",         .gpu_pass = scale_maxima},
    {"legalize",             .gpu_pass = legalize_for_gpu},
    {"simplify-2",           .pass = simplify},
    {"make-patches",         .pass = make_patches},
    {"transpose-dots",       .gpu_pass = transpose_dots},
    {"hoist",                .pass = hoist_invariants},
    {"dce-2",                .pass = remove_dead_code},
    {"choose-grid-schedule", .gpu_pass = choose_grid_schedule},
    {"widen-programs",       .gpu_pass = widen_programs},
    {"split-programs",       .gpu_pass = split_programs},
    {"split-trips",          .gpu_pass = split_trips},
    {"merge-programs",       .gpu_pass = merge_programs},
    {"deepen-lone-loops",    .gpu_pass = deepen_lone_loops},
    {"group-trips",          .gpu_pass = group_trips},
    {"agree-on-scalars",     .pass = agree_on_scalars},
    {"choose-dot-units",     .gpu_pass = choose_dot_units},
    {"tabulate",             .gpu_pass = tabulate_codes},
    {"make-loads-early",     .gpu_pass = make_loads_early},
    {"choose-pipelining",    .gpu_pass = choose_pipelining},
    {"pipeline",             .gpu_pass = pipeline_loops},
    {"specialize-warps",     .gpu_pass = specialize_warps},
    {"make-async-copies",    .gpu_pass = make_async_copies},
    {"dce-3",                .pass = remove_dead_code},
    {"choose-in-place",      .gpu_pass = choose_in_place_operands},
    {"layouts",              .finish = print_layouts},
    {"schedule",             .finish = show_schedule},
    {"ptx",                  .finish = emit_ptx},
    {0},
};

static const Stage cpu_stages[] = {
    {.name = "front"},
    {"drop-hints",           .pass = drop_hints},
    {"dce",                  .pass = remove_dead_code},
    {"specialize-arguments", .specialize = specialize_unit_strides},
    {"expand-buffers",       .pass = expand_buffers},
    {"expand-boxes",         .pass = expand_boxes},
    {"simplify",             .pass = simplify},
    {"carry-scalars",        .pass = carry_scalars},
    {"flatten",              .pass = cpu_flatten},
    {"mirror",               .pass = cpu_mirror},
    {"drop-accumulators",    .pass = cpu_drop_accumulators},
    {"legalize",             .pass = cpu_legalize},
    {"hoist",                .pass = hoist_invariants},
    {"dce-2",                .pass = remove_dead_code},
    {"borrow-operands",      .pass = cpu_borrow_operands},
    {"source",               .finish = emit_c},
    {0},
};

static const Stage linalg_stages[] = {
    {.name = "front"},
    {"drop-hints",           .pass = drop_hints},
    {"dce",                  .pass = remove_dead_code},
    {"expand-buffers",       .pass = expand_buffers},
    {"simplify",             .pass = simplify},
    {"carry-scalars",        .pass = carry_scalars},
    {"legalize",             .pass = linalg_legalize},
    {"mlir",                 .finish = emit_mlir},
    {0},
};
/* clang-format on */

static const Stage *const stages_for[] = {
    [FOR_CHECK] = check_stages, [FOR_GPU] = gpu_stages, [FOR_CPU] = cpu_stages, [FOR_LINALG] = linalg_stages};

static const char *print_layouts(Compilation *c)
{
    Text text = {.ctx = c->kernel->ctx};
    gpu_print_layouts(&text, c->kernel, c->schedule);
    return text_string(&text);
}

static const char *show_schedule(Compilation *c)
{
    Text text = {.ctx = c->kernel->ctx};
    emit_ptx(c);
    text_printf(&text, "kernel: %s\n", c->kernel->name);
    print_schedule(&text, c->schedule);
    return text_string(&text);
}

static const char *emit_ptx(Compilation *c)
{
    c->program = gpu_emit(c->kernel, c->schedule, c->explains);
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
            stage->gpu_pass(c->kernel, c->schedule);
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

static void start_candidate(Compilation *c, const Kernel *original, Candidate candidate)
{
    Context *ctx = original->ctx;
    c->kernel = clone_kernel(ctx, original);
    c->schedule = new_schedule(ctx, duplicate(ctx, &c->target, sizeof c->target), c->gpu, candidate);
}

static void pass_on_fault(Context *ctx)
{
    fail_as(ctx, ctx->fault, ctx->fault_at, "%s", ctx->message);
}

/* Compiles the first that fits, of this candidate and its successors. If none does, the context holds the fault. */
static bool fit_candidate(Compilation *c, const Kernel *original, Candidate candidate)
{
    Context *ctx = original->ctx;
    do {
        start_candidate(c, original, candidate);
        if (context_run(ctx, run_to_end, c))
            return true;
        if (ctx->fault != FAULT_RESOURCES)
            pass_on_fault(ctx);
    } while (thriftier_candidate(c->schedule, &candidate));
    return false;
}

static void compile_for_gpu(Context *ctx, void *compilation)
{
    Compilation *c = compilation, wider = *c;
    const Kernel *original = c->kernel;
    Candidate candidate = first_candidate(c->gpu);
    if (!fit_candidate(c, original, candidate))
        pass_on_fault(ctx);
    if (wider_candidate(c->schedule, original, c->program.registers, &candidate) &&
        fit_candidate(&wider, original, candidate))
        *c = wider;
}

void compile(Compilation *c)
{
    (c->gpu ? compile_for_gpu : run_to_end)(c->kernel->ctx, c);
}

/* An earlier stage is shown for the candidate that wins, or if the kernel does not compile, for the one that failed. */
const char *compile_to_text(Compilation *c, const char *stage)
{
    const Stage *last = find_stage(c, stage);
    if (last->finish == emit_ptx) {
        compile(c);
        return c->program.ptx;
    }
    if (c->gpu) {
        const Kernel *original = c->kernel;
        (void)context_run(original->ctx, compile_for_gpu, c);
        start_candidate(c, original, candidate_of(c->schedule));
    }
    run_passes(c, last);
    if (last->finish)
        return last->finish(c);
    Text text = {.ctx = c->kernel->ctx};
    print_kernel(&text, c->kernel, NULL, NULL);
    return text_string(&text);
}
