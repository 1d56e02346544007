/* Ahead of time: choosing variants with no arguments at hand.
 *
 * Every combination of the arguments' facts would make thousands. So there are a few guesses at which strides are 1,
 * and under each a ladder of falling alignments. Arguments that bear on the same accesses form a group, as a matmul's K
 * does with the strides of its operands. Each rung lowers one group at a time, and then all of them. The very last
 * variant assumes nothing. Each is followed by its twin for arguments that overlap, where that has other code. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "api/overlap.h"
#include "api/recipe.h"
#include "api/targets.h"
#include "opt/opt.h"
#include "runtime/standalone.h"
#include "support/bits.h"

enum { MOST_GUESSES = 3, MOST_GROUPS = 3, WIDEST_ACCESS = 16 };

static const struct {
    int pointers, integers;
} rungs[] = {{16, 16}, {16, 8}, {16, 4}, {16, 2}, {16, 1}, {1, 1}};
enum { LAST_RUNG = COUNT_OF(rungs) - 1 };

typedef struct {
    naiad_kernel *kernel, *twin; /* the second is for any overlap */
    naiad_target target;
    const char *name;
    VEC(StandaloneVariant) variants;
    char *header, *source;
    Context scratch; /* holds the latest of the many compilations */
} Export;

/* What a variant takes one argument to be. */
typedef struct {
    bool is_one;
    int rung;
} Premise;

static Premise *copy_premises(Context *ctx, const Export *export, const Premise *premises)
{
    return duplicate(ctx, premises, (size_t) export->kernel->nparameters * sizeof *premises);
}

static naiad_argument *arguments_for(Context *ctx, const naiad_kernel *kernel, const Premise *premises)
{
    naiad_argument *arguments = NEW_ARRAY(ctx, naiad_argument, kernel->nparameters);
    for (int i = 0; i < kernel->nparameters; i++) {
        const Parameter *parameter = &kernel->parameters[i];
        int rung = premises[i].rung,
            divisor = parameter->scalar == TY_PTR ? rungs[rung].pointers : rungs[rung].integers;
        /* So large that none of the SIZE_FACTS holds. */
        int64_t odd = INT32_MAX + INT64_C(2);
        arguments[i].integer = premises[i].is_one ? 1 : odd * max_int(divisor, largest_divisor(parameter->assumed));
    }
    return arguments;
}

/* ---- Compiling ---- */

typedef struct {
    const naiad_kernel *kernel;
    naiad_target target;
    const naiad_argument *arguments;
    bool any_grid, is_trial;
    bool for_small_cards; /* those that run the target's code, with less shared memory */
    int alternative;      /* as GpuOptions has it */
    Compilation result;
} Order;

static void compile_order(Context *ctx, void *data)
{
    Order *order = data;
    Compilation *c = &order->result;
    *c = prepare_compilation(ctx, order->kernel, order->target, order->arguments, true, &(Device){0});
    c->max_programs = order->any_grid ? 0 : bound_grid(c->kernel);
    GpuOptions *options = duplicate(ctx, c->gpu, sizeof *options);
    options->alternative = order->alternative;
    c->gpu = options;
    c->explains = order->is_trial;
    if (order->is_trial)
        c->target.smem_per_cta = INT_MAX;
    if (order->for_small_cards)
        c->target = on_smallest_card(&c->target);
    compile(c);
}

/* The result lasts until the next call. It has no PTX if it is an alternative or for small cards, and does not fit. */
static Compilation compile_aside(Context *ctx, Export *export, Order order)
{
    Context *scratch = &export->scratch;
    context_free(scratch);
    if (context_run(scratch, compile_order, &order))
        return order.result;
    if (!(order.for_small_cards || order.alternative) || scratch->fault != FAULT_RESOURCES)
        fail_as(ctx, scratch->fault, scratch->fault_at, "%s", scratch->message);
    return (Compilation){0};
}

/* How one access was compiled. */
typedef struct {
    int line, column, bytes;
    Basis basis;
    bool is_held_back;
} Outcome;

typedef VEC(Outcome) Outcomes;

/* Trials are made for sm_80, on which no access changes how another is compiled. */
static Outcomes try_premises(Context *ctx, Export *export, const Premise *premises)
{
    Order order = {export->kernel, NAIAD_TARGET_SM_80, arguments_for(ctx, export->kernel, premises), .is_trial = true};
    Remarks remarks = compile_aside(ctx, export, order).program.remarks;
    Outcomes outcomes = {0};
    for (int i = 0; i < remarks.count; i++) {
        const Remark *r = &remarks.items[i];
        if (r->bytes && r->at)
            PUSH(ctx, outcomes, (Outcome){r->at->line, r->at->column, r->bytes, r->basis, r->cause != NULL});
    }
    return outcomes;
}

static StandaloneVariant make_variant(Context *ctx, Export *export, Order order)
{
    Compilation c = compile_aside(ctx, export, order);
    if (!c.program.ptx)
        return (StandaloneVariant){0};
    const naiad_argument *arguments = order.arguments;
    bool is_large = c.program.shared_bytes > on_smallest_card(&c.target).smem_per_cta;
    LaunchPlan plan = plan_launch(ctx, export->kernel, &c, arguments);
    naiad_variant_info info = describe_program(ctx, &c);
    return (StandaloneVariant){duplicate(ctx, &plan, sizeof plan),
                               duplicate(ctx, &info, sizeof info),
                               write_recipe(ctx, &plan, &c),
                               false,
                               is_large,
                               {0}};
}

/* ---- Guessing the strides ---- */

/* The bytes by which the kernel's accesses fall short of the widest. */
static int shortfall(Context *ctx, Export *export, const Premise *premises)
{
    Outcomes outcomes = try_premises(ctx, export, premises);
    int bytes = 0;
    for (int i = 0; i < outcomes.count; i++)
        bytes += WIDEST_ACCESS - outcomes.items[i].bytes;
    return bytes;
}

static uint8_t facts_that_matter(const LaunchPlan *plan, int argument)
{
    for (int i = 0; i < plan->nguards; i++)
        if (plan->guards[i].argument == argument)
            return plan->guards[i].matter;
    return 0;
}

static bool may_be_unit_stride(const LaunchPlan *plan, int argument)
{
    return facts_that_matter(plan, argument) & FACT_ONE && !plan->parameters[argument].assumed;
}

typedef VEC(const Premise *) Guesses;

/* Strides are customarily listed outermost first, so taking the last ones that help gives row-major arrays. The other
 * guesses each trade one of those for another that does as well, which transposes one array. */
static Guesses guess_strides(Context *ctx, Export *export, const LaunchPlan *plan)
{
    int count = plan->nparameters;
    Premise *guess = NEW_ARRAY(ctx, Premise, count);
    int best = shortfall(ctx, export, guess);
    for (int i = count - 1; i >= 0; i--) {
        guess[i].is_one = may_be_unit_stride(plan, i);
        int tried = guess[i].is_one ? shortfall(ctx, export, guess) : best;
        guess[i].is_one = tried < best;
        best = min_int(best, tried);
    }
    Guesses guesses = {0};
    PUSH(ctx, guesses, guess);
    for (int taken = count - 1; taken >= 0; taken--) {
        for (int other = 0; guess[taken].is_one && other < count && guesses.count < MOST_GUESSES; other++) {
            if (guess[other].is_one || !may_be_unit_stride(plan, other))
                continue;
            Premise *traded = copy_premises(ctx, export, guess);
            traded[taken].is_one = false;
            traded[other].is_one = true;
            if (shortfall(ctx, export, traded) <= best)
                PUSH(ctx, guesses, traded);
        }
    }
    return guesses;
}

/* ---- Grouping the arguments ---- */

static bool has_outcome(const Outcomes *outcomes, const Outcome *wanted)
{
    for (int i = 0; i < outcomes->count; i++) {
        const Outcome *found = &outcomes->items[i];
        if (found->line == wanted->line && found->column == wanted->column && found->bytes == wanted->bytes &&
            found->basis == wanted->basis && found->is_held_back == wanted->is_held_back)
            return true;
    }
    return false;
}

static void relabel(int *labels, int count, int from, int to)
{
    for (int i = 0; i < count; i++)
        labels[i] = labels[i] == from ? to : labels[i];
}

/* Labels each argument with its group, or with 0 if no access suffers when it loses its alignment. */
static const int *group_arguments(Context *ctx, Export *export, const LaunchPlan *plan, const Premise *guess)
{
    Outcomes best = try_premises(ctx, export, guess);
    int count = plan->nparameters, *labels = NEW_ARRAY(ctx, int, count + best.count), *of_accesses = labels + count;
    for (int i = 0; i < count; i++) {
        if (guess[i].is_one || !(facts_that_matter(plan, i) & ~(plan->parameters[i].assumed | FACT_ONE | SIZE_FACTS)))
            continue;
        Premise *lowered = copy_premises(ctx, export, guess);
        lowered[i].rung = LAST_RUNG;
        Outcomes worse = try_premises(ctx, export, lowered);
        for (int j = 0; j < best.count; j++) {
            if (has_outcome(&worse, &best.items[j]))
                continue;
            if (of_accesses[j])
                relabel(labels, count + best.count, of_accesses[j], i + 1);
            labels[i] = of_accesses[j] = i + 1;
        }
    }
    return labels;
}

/* ---- The variants ---- */

/* In front of it go its alternatives for other grids. */
static void add_with_alternatives(Context *ctx, Export *export, Order order, StandaloneVariant variant)
{
    for (int i = first_alternative(&variant.recipe.grid); i < variant.recipe.grid.nalternatives; i++) {
        order.alternative = 1 + i;
        StandaloneVariant other = make_variant(ctx, export, order);
        other.needs_apart = variant.needs_apart;
        other.when = variant.recipe.grid.alternatives[i];
        if (other.info)
            PUSH(ctx, export->variants, other);
    }
    PUSH(ctx, export->variants, variant);
}

static void add_order(Context *ctx, Export *export, Order order)
{
    for (int i = 0; i < export->variants.count; i++) {
        const StandaloneVariant *earlier = &export->variants.items[i];
        bool is_for_all_grids = !earlier->when.least_programs && !earlier->when.ctas_for_each;
        if (is_for_all_grids && plan_suits(earlier->plan, order.arguments) &&
            !(order.any_grid && earlier->info->max_programs) && !(order.for_small_cards && earlier->is_large))
            return;
    }
    StandaloneVariant variant = make_variant(ctx, export, order), twin = variant;
    Order twins = order;
    twins.kernel = export->twin;
    if (export->twin != export->kernel)
        twin = make_variant(ctx, export, twins);
    if (!variant.info || !twin.info)
        return;
    variant.needs_apart = strcmp(variant.info->ptx, twin.info->ptx) != 0;
    variant.is_large |= twin.is_large; /* else small cards would get no twin */
    if (variant.needs_apart)
        add_with_alternatives(ctx, export, order, variant);
    add_with_alternatives(ctx, export, twins, twin);
}

static void add_variant(Context *ctx, Export *export, const Premise *premises, bool any_grid)
{
    Order order = {export->kernel, export->target, arguments_for(ctx, export->kernel, premises), .any_grid = any_grid};
    add_order(ctx, export, order);
    order.for_small_cards = true;
    add_order(ctx, export, order);
}

/* Lowers one group, or all if `group` is 0. An argument that is in none is always at the bottom. */
static void add_rung(Context *ctx, Export *export, const Premise *guess, const int *labels, int group, int rung)
{
    Premise *premises = copy_premises(ctx, export, guess);
    for (int i = 0; i < export->kernel->nparameters; i++)
        premises[i].rung = !labels[i] ? LAST_RUNG : !group || labels[i] == group ? rung : 0;
    add_variant(ctx, export, premises, false);
}

static void add_ladder(Context *ctx, Export *export, const LaunchPlan *plan, const Premise *guess)
{
    const int *labels = group_arguments(ctx, export, plan, guess);
    add_variant(ctx, export, guess, false);
    for (int rung = 0; rung <= LAST_RUNG; rung++) {
        for (int i = 0, groups = 0; i < plan->nparameters && groups < MOST_GROUPS; i++) {
            if (labels[i] == i + 1) {
                add_rung(ctx, export, guess, labels, labels[i], rung);
                groups++;
            }
        }
        add_rung(ctx, export, guess, labels, 0, rung);
    }
}

static void choose_variants(Context *ctx, Export *export)
{
    Premise *nothing = NEW_ARRAY(ctx, Premise, export->kernel->nparameters);
    for (int i = 0; i < export->kernel->nparameters; i++)
        nothing[i].rung = LAST_RUNG;
    Order order = {export->kernel, export->target, arguments_for(ctx, export->kernel, nothing), .any_grid = true};
    const LaunchPlan *plan = make_variant(ctx, export, order).plan;
    Guesses guesses = guess_strides(ctx, export, plan);
    for (int i = 0; i < guesses.count; i++)
        add_ladder(ctx, export, plan, guesses.items[i]);
    add_variant(ctx, export, guesses.items[0], true);
    add_variant(ctx, export, nothing, true);
}

static void write_texts(Context *ctx, Export *export, const CpuProgram *cpu)
{
    const naiad_kernel *kernel = export->kernel;
    Standalone standalone = {export->name, kernel->ir,       export->variants.items, export->variants.count,
                             cpu,          kernel->pointers, kernel->npointers,      kernel->nwritten};
    Text header = {.ctx = ctx}, source = {.ctx = ctx};
    write_standalone_header(&header, &standalone);
    write_standalone_source(&source, &standalone);
    export->header = copy_to_heap(ctx, text_string(&header));
    export->source = copy_to_heap(ctx, text_string(&source));
}

/* One variant will do, since its loops test their strides as they go. */
static void export_for_cpu(Context *ctx, Export *export)
{
    Compilation c = prepare_compilation(ctx, export->twin, export->target, NULL, true, &(Device){0});
    compile(&c);
    LaunchPlan plan = plan_launch(ctx, export->kernel, &c, NULL);
    PUSH(ctx, export->variants, (StandaloneVariant){.plan = duplicate(ctx, &plan, sizeof plan)});
    write_texts(ctx, export, &c.cpu);
}

static void export_to_c(Context *ctx, void *data)
{
    Export *export = data;
    const TargetInfo *target = target_info(ctx, export->target);
    export->twin = obtain_twin(ctx, export->kernel, one_alias_class(ctx, export->kernel));
    if (target->backend == FOR_CPU) {
        export_for_cpu(ctx, export);
        return;
    }
    if (target->backend != FOR_GPU || target->runner != RUNS_NOWHERE)
        fail_as(ctx, FAULT_USAGE, NULL, "C can be written for a card such as sm_90, or for cpu, not for %s",
                target->name);
    choose_variants(ctx, export);
    write_texts(ctx, export, NULL);
}

bool naiad_emit_c(naiad_kernel *kernel, naiad_target target, const char *name, char **header, char **source,
                  naiad_error **error)
{
    if (!header || !source)
        return require_handle(NULL, "place for a text", error);
    Export export = {.kernel = kernel, .target = target, .name = name};
    bool done = require_handle(kernel, "kernel", error) && require_handle(name, "function's name", error) &&
                attempt(export_to_c, &export, error);
    context_free(&export.scratch);
    if (!done)
        free(export.header);
    *header = done ? export.header : NULL;
    *source = export.source;
    return done;
}
