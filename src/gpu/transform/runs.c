/* Loops whose trips go in runs (schedule/runs.h). Each stays one loop, so that its loads can start ahead across the end
 * of a run:
 *
 *     for each of this CTA's trips:   the body;  if a run ends: totals = fold(totals, state); state = neutral
 *     results = fold(totals, state)
 *
 * In a cluster, a fold takes the states of all the CTAs in turn. */
#include <float.h>
#include <math.h>

#include "gpu/transform/folds.h"
#include "gpu/transform/parts.h"
#include "gpu/transform/rings.h"

typedef struct {
    const Schedule *s;
    int parts; /* 1 if there is no cluster */
    Value *part;
    const RunPlan *plan; /* of the loop being built, or NULL */
    Value **factors, **neutral;
    Value *is_later; /* than the first run */
    Value **maxima;  /* by carried value: that of a leader, as its MAX gives it */
} Dealer;

static Value *everywhere(Builder *b, Value *scalar, const Type *type)
{
    return build_broadcast(b, scalar, type->rank, type->shape);
}

/* ---- Folding ---- */

static Type share_type(const Dealer *d, int i)
{
    Type type = d->plan->loop->results[i]->type;
    if (d->plan->shared_axis[i] >= 0)
        type.shape[d->plan->shared_axis[i]] /= d->parts;
    return type;
}

/* With a row for each CTA, in front. */
static Value *build_shares(Builder *b, const Dealer *d, Value *tile, int axis)
{
    int shape[MAX_RANK], order[MAX_RANK] = {axis}, rank = tile->type.rank;
    for (int i = 0; i < rank; i++) {
        shape[i + (i >= axis)] = tile->type.shape[i] / (i == axis ? d->parts : 1);
        order[i + 1] = i + (i >= axis);
    }
    shape[axis] = d->parts;
    return build_permute(b, build_reshape(b, tile, rank + 1, shape), order);
}

/* Of those `sent` that are not NULL. Gives for each of them what the CTAs have sent. */
static Value ***exchange_some(Builder *b, const Dealer *d, Value *const *sent)
{
    Context *ctx = b->kernel->ctx;
    int count = d->plan->loop->nresults;
    Values some = {0};
    Type *types = NEW_ARRAY(ctx, Type, count);
    for (int i = 0; i < count; i++) {
        types[some.count] = share_type(d, i);
        if (sent[i])
            PUSH(ctx, some, sent[i]);
    }
    Value **all = some.count ? build_exchange(b, d->parts, some.count, some.items, types) : NULL;
    Value ***received = NEW_ARRAY(ctx, Value **, count);
    for (int i = 0; i < count; i++) {
        received[i] = sent[i] ? all : NULL;
        all = sent[i] ? all + d->parts : all;
    }
    return received;
}

static Value **fold_round(Builder *b, const Dealer *d, Value **totals, Value *const *state)
{
    const RunPlan *plan = d->plan;
    int count = plan->loop->nresults;
    if (d->parts == 1)
        return build_fold(b, plan, d->factors, totals, state);
    Value **values = NEW_ARRAY(b->kernel->ctx, Value *, count);
    for (int i = 0; i < count; i++)
        if (plan->recurrences[i].kind != COUNTER)
            values[i] = plan->shared_axis[i] < 0 ? state[i] : build_shares(b, d, state[i], plan->shared_axis[i]);
    Value ***received = exchange_some(b, d, values);
    for (int rank = 0; rank < d->parts; rank++) {
        for (int i = 0; i < count; i++)
            values[i] = received[i] ? received[i][rank] : NULL;
        totals = build_fold(b, plan, d->factors, totals, values);
    }
    return totals;
}

static void gather_shares(Builder *b, const Dealer *d, Value **totals)
{
    int count = d->plan->loop->nresults;
    Value **shares = NEW_ARRAY(b->kernel->ctx, Value *, count);
    for (int i = 0; i < count; i++)
        shares[i] = d->plan->shared_axis[i] < 0 ? NULL : totals[i];
    Value ***received = exchange_some(b, d, shares);
    for (int i = 0; i < count; i++)
        if (shares[i])
            totals[i] = build_joined(b, d->parts, received[i], d->plan->shared_axis[i]);
}

/* `next` has the state and then the totals. */
static void end_run_if(Builder *b, const Dealer *d, Value *ends, Values *next)
{
    int count = d->plan->loop->nresults;
    Block *outer = b->block, *branches[2];
    Values kept = {0};
    for (int branch = 0; branch < 2; branch++) {
        b->block = branches[branch] = new_block(b->kernel, outer, 0, NULL);
        Value **totals = branch ? next->items + count : fold_round(b, d, next->items + count, next->items);
        kept.count = 0;
        for (int i = 0; i < count; i++) {
            if (d->plan->recurrences[i].kind == COUNTER)
                continue;
            PUSH(b->kernel->ctx, kept, branch ? next->items[i] : d->neutral[i]);
            PUSH(b->kernel->ctx, kept, totals[i]);
        }
        build_yield(b, kept.count, kept.items);
    }
    b->block = outer;
    if (!kept.count)
        return;
    Inst *choice =
        build_inst(b, OP_IF, 1, &ends, kept.count, types_of(b->kernel->ctx, &kept), &(Attr){.count = d->plan->trips});
    attach_block(choice, branches[0]);
    attach_block(choice, branches[1]);
    for (int i = 0, n = 0; i < count; i++) {
        if (d->plan->recurrences[i].kind != COUNTER) {
            next->items[i] = choice->results[n++];
            next->items[count + i] = choice->results[n++];
        }
    }
}

/* ---- The body ---- */

/* A later run may be wholly masked, and then has no maximum to subtract. */
static bool guard_maximum(Rewriter *r, Inst *inst)
{
    Dealer *d = r->data;
    Builder *b = &r->b;
    Carried carried = loop_carried(d->plan->loop);
    Value *maximum = NULL;
    bool is_inexact = false;
    for (int i = 0; i < carried.count; i++) {
        const Recurrence *sum = &d->plan->recurrences[i];
        if (sum->kind != SCALED_SUM || d->plan->recurrences[sum->leader].update != inst)
            continue;
        copy_inst(r, inst);
        is_inexact |= sum->is_inexact;
        maximum = d->maxima[sum->leader] = rewritten(r, inst->results[0]);
        Value *before = rewritten(r, carried.param[sum->leader]), *own = rewritten(r, carried.param[i]);
        rewrite_as(r, carried.param[i], build_unless_masked(b, sum, d->factors[i], before, maximum, own));
    }
    if (!maximum)
        return false;
    Value *lowest = build_float(b, scalar_type(TY_F32), -INFINITY);
    Value *stand_in = build_select(b, d->is_later, build_float(b, lowest->type, is_inexact ? 0 : -FLT_MAX), lowest);
    Value *choices[] = {maximum, everywhere(b, stand_in, &maximum->type)};
    if (is_inexact)
        maximum = build_select(b, build_binary(b, OP_EQ, maximum, everywhere(b, lowest, &maximum->type)), choices[1],
                               maximum);
    else
        maximum = build(b, OP_MAX, maximum->type, COUNT_OF(choices), choices, &inst->attr);
    rewrite_as(r, inst->results[0], maximum);
    return true;
}

/* Adds the state after the trip to `next`. */
static void build_trip(Rewriter *r, Dealer *d, Value *trip, Values *next)
{
    Builder *b = &r->b;
    const Inst *loop = d->plan->loop;
    Carried carried = loop_carried(loop);
    d->maxima = NEW_ARRAY(b->kernel->ctx, Value *, carried.count);
    d->is_later = build_binary(b, OP_LE, build_int(b, trip->type, d->plan->trips), trip);
    rewrite_contents(r, loop->blocks[0]);
    b->loc = loop->loc;
    for (int i = 0; i < carried.count; i++) {
        Value *value = rewritten(r, carried.next[i]), *maximum = d->maxima[i];
        if (maximum && carried.next[i]->def != d->plan->recurrences[i].update)
            maximum = build_select(b, everywhere(b, d->is_later, &value->type), maximum, value);
        PUSH(b->kernel->ctx, *next, maximum ? maximum : value);
    }
}

static Value *is_last_of_run(Builder *b, const Dealer *d, Value *trip)
{
    return build_with_int(b, OP_EQ, build_with_int(b, OP_AND, trip, d->plan->trips - 1), d->plan->trips - 1);
}

static Type count_type(const Inst *loop)
{
    return scalar_type(int_scalar(scalar_bits(loop->args[FOR_STEP]->type.scalar), false));
}

/* ---- In one CTA ---- */

static Value **build_whole_loop(Rewriter *r, Dealer *d, Values args)
{
    Builder *b = &r->b;
    const Inst *loop = d->plan->loop;
    int count = loop->nresults;
    Values next = {0};
    for (int i = 0; i < count; i++)
        PUSH(b->kernel->ctx, args, d->neutral[i]);
    PUSH(b->kernel->ctx, args, build_int(b, count_type(loop), 0));
    Value **params = open_for(b, &args)->params, *trip = params[1 + 2 * count];
    for (int i = 0; i <= count; i++)
        rewrite_as(r, loop->blocks[0]->params[i], params[i]);
    build_trip(r, d, trip, &next);
    for (int i = 0; i < count; i++)
        PUSH(b->kernel->ctx, next, params[1 + count + i]);
    end_run_if(b, d, is_last_of_run(b, d, trip), &next);
    PUSH(b->kernel->ctx, next, build_with_int(b, OP_ADD, trip, 1));
    Value **ends = close_for(b, &args, &next, loop->attr.stages), **results = fold_round(b, d, ends + count, ends);
    for (int i = 0; i < count; i++)
        results[i] = d->plan->recurrences[i].kind == COUNTER ? ends[i] : results[i];
    return results;
}

/* ---- In a cluster ---- */

static Value *build_after(Builder *b, Op op, Value *first, Value *step, Value *trips)
{
    Scalar scalar = op == OP_ADDPTR ? TY_I64 : step->type.scalar;
    Value *times = everywhere(b, build_cast(b, trips, scalar), &step->type);
    return build_binary(b, op, first, build_binary(b, OP_MUL, times, build_cast(b, step, scalar)));
}

static Value *counter_after(Rewriter *r, const Dealer *d, int i, Value *trips)
{
    const Inst *update = d->plan->recurrences[i].update;
    return build_after(&r->b, update->op, d->neutral[i], rewritten(r, update->args[1]), trips);
}

static Value *build_trip_count(Builder *b, Value *const *bounds, Type type)
{
    Value *length = build_cast(b, build_binary(b, OP_SUB, bounds[FOR_STOP], bounds[FOR_START]), type.scalar);
    length = build_with_int(b, OP_SUB, length, 1);
    Value *trips =
        build_with_int(b, OP_ADD, build_binary(b, OP_DIV, length, build_cast(b, bounds[FOR_STEP], type.scalar)), 1);
    Value *has_any = build_binary(b, OP_LT, bounds[FOR_START], bounds[FOR_STOP]);
    return build_select(b, has_any, trips, build_int(b, type, 0));
}

/* A round has a run for each CTA. All but the last are whole. */
static Value **build_dealt_loop(Rewriter *r, Dealer *d, Values given)
{
    Builder *b = &r->b;
    Context *ctx = b->kernel->ctx;
    const Inst *loop = d->plan->loop;
    int count = loop->nresults, run = d->plan->trips, round = run * d->parts;
    Type type = count_type(loop);
    Value *trips = build_trip_count(b, given.items, type);
    Value *skipped = build_with_int(b, OP_MUL, build_cast(b, d->part, type.scalar), run);
    Value *rounds = build_with_int(b, OP_DIV, build_with_int(b, OP_SUB, build_with_int(b, OP_MAX, trips, 1), 1), round);
    Value *left = build_binary(b, OP_SUB, trips, build_with_int(b, OP_MUL, rounds, round));
    Value *last =
        build_with_int(b, OP_MIN, build_binary(b, OP_SUB, build_binary(b, OP_MAX, left, skipped), skipped), run);
    Value *early = build_with_int(b, OP_MUL, rounds, run), *is_first = build_with_int(b, OP_EQ, d->part, 0);
    Values args = {0}, next = {0};
    PUSH(ctx, args, build_int(b, type, 0));
    PUSH(ctx, args, build_binary(b, OP_ADD, early, last));
    PUSH(ctx, args, build_int(b, type, 1));
    for (int i = 0; i < count; i++) {
        Value *init = given.items[FOR_CARRIED + i];
        PUSH(ctx, args, build_select(b, everywhere(b, is_first, &init->type), init, d->neutral[i]));
    }
    for (int i = 0; i < count; i++)
        PUSH(ctx, args,
             d->plan->shared_axis[i] < 0
                 ? d->neutral[i]
                 : build_neutral(b, &d->plan->recurrences[i], build_int(b, share_type(d, i), 0)));

    Value **params = open_for(b, &args)->params, *own = params[0];
    Value *others = build_with_int(b, OP_MUL, build_with_int(b, OP_DIV, own, run), round - run);
    Value *trip = build_binary(b, OP_ADD, build_binary(b, OP_ADD, own, others), skipped);
    rewrite_as(r, loop->blocks[0]->params[0],
               build_after(b, OP_ADD, given.items[FOR_START], given.items[FOR_STEP], trip));
    for (int i = 0; i < count; i++)
        rewrite_as(r, loop_carried(loop).param[i],
                   d->plan->recurrences[i].kind == COUNTER ? counter_after(r, d, i, trip) : params[1 + i]);
    build_trip(r, d, trip, &next);
    for (int i = 0; i < count; i++)
        PUSH(ctx, next, params[1 + count + i]);
    Value *is_early = build_binary(b, OP_LT, own, early);
    end_run_if(b, d, build_binary(b, OP_AND, is_early, is_last_of_run(b, d, own)), &next);
    Value **ends = close_for(b, &args, &next, loop->attr.stages), **results = fold_round(b, d, ends + count, ends);
    gather_shares(b, d, results);
    for (int i = 0; i < count; i++)
        results[i] = d->plan->recurrences[i].kind == COUNTER ? counter_after(r, d, i, trips) : results[i];
    return results;
}

/* ---- The kernel ---- */

static void build_runs(Rewriter *r, Dealer *d, const Inst *loop)
{
    Context *ctx = r->b.kernel->ctx;
    Values args = {0};
    for (int i = 0; i < loop->nargs; i++)
        PUSH(ctx, args, rewritten(r, loop->args[i]));
    d->factors = NEW_ARRAY(ctx, Value *, loop->nresults);
    d->neutral = NEW_ARRAY(ctx, Value *, loop->nresults);
    for (int i = 0; i < loop->nresults; i++) {
        const Recurrence *recurrence = &d->plan->recurrences[i];
        d->factors[i] = recurrence->factor ? rewritten(r, recurrence->factor) : NULL;
        d->neutral[i] = build_neutral(&r->b, recurrence, args.items[FOR_CARRIED + i]);
    }
    Value **results = (d->parts > 1 ? build_dealt_loop : build_whole_loop)(r, d, args);
    for (int i = 0; i < loop->nresults; i++)
        rewrite_as(r, loop->results[i], results[i]);
}

static bool deal_inst(Rewriter *r, Inst *inst)
{
    Dealer *d = r->data;
    if (d->parts > 1 && !d->part)
        d->part = build_part(&r->b, d->parts);
    if (d->plan)
        return guard_maximum(r, inst);
    if (inst->op == OP_STORE && d->parts > 1) {
        Value **args = rewritten_list(r, inst->nargs, inst->args, 0);
        args[ARG_MASK] = build_first_only(&r->b, args[ARG_MASK], d->part);
        build_inst(&r->b, OP_STORE, inst->nargs, args, 0, NULL, &inst->attr);
        return true;
    }
    d->plan = runs_of_loop(d->s, inst);
    if (!d->plan)
        return false;
    build_runs(r, d, inst);
    d->plan = NULL;
    return true;
}

void split_trips(Kernel *kernel, Schedule *s)
{
    if (s->runs.count)
        rewrite_kernel(kernel, deal_inst, &(Dealer){.s = s, .parts = s->fit.is_cluster ? s->fit.parts : 1});
}
