#include "gpu/schedule/runs.h"

#include <stdlib.h>

#include "gpu/schedule/dots.h"
#include "gpu/schedule/prefetches.h"

enum { MAX_SLOPE_DEPTH = 12, MAX_SLOPE = 1 << 28, MOST_FOLDED_BY_ALL = 64 };

const RunPlan *runs_of_loop(const Schedule *s, const Inst *loop)
{
    for (int i = 0; i < s->runs.count; i++)
        if (s->runs.items[i]->loop == loop)
            return s->runs.items[i];
    return NULL;
}

static bool is_sum(const Recurrence *r)
{
    return r->kind == SUM || r->kind == SCALED_SUM;
}

bool rounds_by_runs(const RunPlan *plan)
{
    bool rounds = false;
    for (int i = 0; i < plan->loop->nresults; i++)
        rounds |= is_sum(&plan->recurrences[i]) && scalar_is_float(plan->loop->results[i]->type.scalar);
    return rounds;
}

/* ---- Stores ---- */

/* What each trip adds to every element, in bytes for a pointer. False unless that is a known constant. */
static bool find_slope(const RunPlan *plan, const Value *value, int depth, int64_t *slope)
{
    const Block *body = plan->loop->blocks[0];
    const Inst *def = value->def;
    *slope = 0;
    if (!block_within(value->block, body) || (def && !def->nargs && has_flag(def, PURE)))
        return true;
    if (!def && value->block == body && !value->index)
        return constant_int(plan->loop->args[FOR_STEP], slope);
    bool is_counter = !def && value->block == body;
    def = is_counter ? plan->recurrences[value->index - 1].update : def;
    if (!def || !depth || !has_flag(def, LANEWISE | VIEW) || def->nargs > 2)
        return false;
    int64_t of[2] = {0}, number;
    for (int i = 0; !is_counter && i < def->nargs; i++)
        if (!find_slope(plan, def->args[i], depth - 1, &of[i]))
            return false;
    if ((is_counter && !constant_int(def->args[1], &of[1])) || llabs(of[0] / MAX_SLOPE) || llabs(of[1] / MAX_SLOPE))
        return false;
    switch (def->op) {
    case OP_ADD: *slope = of[0] + of[1]; return true;
    case OP_SUB: *slope = of[0] - of[1]; return true;
    case OP_ADDPTR: *slope = of[0] + of[1] * scalar_bytes(value->type.pointee); return true;
    case OP_CAST:
        *slope = of[0];
        return !of[0] || (scalar_is_int(value->type.scalar) && scalar_bits(value->type.scalar) >= 32);
    case OP_MUL:
        if (!constant_int(def->args[1], &number) || number / MAX_SLOPE)
            return !of[0] && !of[1];
        *slope = of[0] * number;
        return true;
    default: *slope = of[0]; return has_flag(def, VIEW) || (!of[0] && !of[1]);
    }
}

/* Runs are not ordered, so each trip must store past what the one before did. */
static bool stores_move_on(const RunPlan *plan, const ValueFacts *facts, const Block *block)
{
    bool all = true;
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            all &= stores_move_on(plan, facts, inst->blocks[i]);
        if (inst->op != OP_STORE)
            continue;
        const Value *pointer = inst->args[ARG_POINTER];
        int bytes = scalar_bytes(pointer->type.pointee);
        int64_t slope, row = (int64_t)bytes << contiguous_chain(&facts[pointer->id].hoped, bytes).count;
        all &= find_slope(plan, pointer, MAX_SLOPE_DEPTH, &slope) && llabs(slope) >= row;
    }
    return all;
}

/* ---- Sums ---- */

/* False if the state is too large. */
static bool share_sums(const Schedule *s, RunPlan *plan)
{
    for (int i = 0; i < plan->loop->nresults; i++) {
        const Recurrence *r = &plan->recurrences[i];
        const Type *type = &plan->loop->results[i]->type;
        int *shared = &plan->shared_axis[i];
        *shared = -1;
        plan->elements += r->kind == COUNTER ? 0 : type_elements(type);
        if (r->kind == COUNTER || type_elements(type) <= MOST_FOLDED_BY_ALL)
            continue;
        for (int axis = 0; is_sum(r) && type->rank < MAX_RANK && axis < type->rank; axis++)
            if (type->shape[axis] >= tuning_of(s)->cluster.ctas && (r->kind == SUM || axis != r->axis))
                *shared = axis;
        if (*shared < 0)
            return false;
    }
    return plan->elements <= (tuning_of(s)->cluster.sums + 1) * s->options->num_warps * WARP_SIZE;
}

RunPlan *plan_runs(const Kernel *kernel, const Schedule *s, const ValueFacts *facts, const Inst *loop)
{
    const Tuning *tuning = tuning_of(s);
    int64_t step;
    if (loop->op != OP_FOR || is_in_loop(loop) || !constant_int(loop->args[FOR_STEP], &step) || step <= 0)
        return NULL;
    RunPlan *plan = NEW(s->ctx, RunPlan);
    *plan = (RunPlan){loop, find_recurrences(kernel, loop), tuning->cluster.least_run, 0,
                      NEW_ARRAY(s->ctx, int, loop->nresults)};
    if (!plan->recurrences || !share_sums(s, plan) || !stores_move_on(plan, facts, loop->blocks[0]))
        return NULL;
    if (rounds_by_runs(plan) && !s->options->fuse_products)
        return NULL;
    int bytes = bytes_per_trip(s, loop), usual = tuning->cluster.usual_run;
    while (plan->trips < usual
               ? plan->trips * bytes < tuning->cluster.run_bytes ||
                     plan->elements > max_int(tuning->small_elements, 2 << thread_bit_count(s))
               : plan->trips < tuning->cluster.most_run && 2 * plan->trips * bytes < tuning->cluster.run_bytes)
        plan->trips *= 2;
    return plan;
}
