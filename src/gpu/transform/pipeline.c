/* Pipelined loops whose rings are filled by the threads that read them. They keep a second copy of the loop's index and
 * of the carried values that the slice needs, `stages` - 1 trips ahead:
 *
 *     repeat stages - 1 times: fill the next slot
 *     for each trip:           wait; read this trip's slot; dot; fill the slot of the trip before; the rest
 *
 * A fill is skipped once its trip is past the end, so nothing is read that the loop would not have read. A loop with
 * no more trips than slots has them all filled in front of it. */
#include "gpu/transform/rings.h"

enum { AHEAD_INDEX, AHEAD_VALID, AHEAD_CARRIED };

typedef struct {
    Rewriter *r;
    Context *ctx;
    const LoopPlan *plan;
} Pipeline;

static Value *bound(const Pipeline *line, int which)
{
    return rewritten(line->r, line->plan->loop->args[which]);
}

/* Whether the loop has a trip at `index`, or one step further. */
static Value *has_trip(const Pipeline *line, Value *index, bool one_further)
{
    Builder *b = &line->r->b;
    Value *stop = bound(line, FOR_STOP), *step = bound(line, FOR_STEP), *zero = build_int(b, step->type, 0);
    Value *rises = build_binary(b, OP_LT, zero, step), *falls = build_binary(b, OP_LT, step, zero);
    if (!one_further) {
        Value *has_rising_trip = build_binary(b, OP_AND, rises, build_binary(b, OP_LT, index, stop));
        Value *has_falling_trip = build_binary(b, OP_AND, falls, build_binary(b, OP_LT, stop, index));
        return build_binary(b, OP_OR, has_rising_trip, has_falling_trip);
    }
    Scalar natural = int_scalar(scalar_bits(step->type.scalar), false);
    Value *up = build_binary(b, OP_SUB, stop, index), *down = build_binary(b, OP_SUB, index, stop);
    Value *left = build_cast(b, build_select(b, rises, up, down), natural);
    Value *stride = build_cast(b, build_select(b, rises, step, build_binary(b, OP_SUB, zero, step)), natural);
    return build_binary(b, OP_LT, stride, left);
}

static Values first_state(const Pipeline *line)
{
    const LoopPlan *plan = line->plan;
    Values state = {0};
    PUSH(line->ctx, state, bound(line, FOR_START));
    PUSH(line->ctx, state, has_trip(line, bound(line, FOR_START), false));
    for (int i = 0; i < plan->carried.count; i++)
        if (slice_carries(plan, i))
            PUSH(line->ctx, state, rewritten(line->r, plan->carried.init[i]));
    return state;
}

/* Run the slice for the trip that `state` describes, and give the state of the next. */
static Values fill_rings(const Pipeline *line, const Values *state, Value *slot)
{
    Rewriter *r = line->r;
    const LoopPlan *plan = line->plan;
    Value **own = NEW_ARRAY(line->ctx, Value *, plan->slice.count), *index = state->items[AHEAD_INDEX];
    for (int i = 0; i < plan->slice.count; i++)
        own[i] = r->replacement[plan->slice.items[i]->id];
    if (plan->in_slice[plan->body->params[0]->id])
        rewrite_as(r, plan->body->params[0], index);
    for (int i = 0, n = AHEAD_CARRIED; i < plan->carried.count; i++)
        if (slice_carries(plan, i))
            rewrite_as(r, plan->carried.param[i], state->items[n++]);
    build_fills(r, plan, slot);

    Values next = {0};
    PUSH(line->ctx, next, build_binary(&r->b, OP_ADD, index, bound(line, FOR_STEP)));
    PUSH(line->ctx, next, has_trip(line, index, true));
    for (int i = 0; i < plan->carried.count; i++)
        if (slice_carries(plan, i))
            PUSH(line->ctx, next, rewritten(r, plan->carried.next[i]));
    for (int i = 0; i < plan->slice.count; i++)
        r->replacement[plan->slice.items[i]->id] = own[i];
    return next;
}

static void run_ahead(const Pipeline *line, Values *state, Value *slot)
{
    Builder *b = &line->r->b;
    Block *outer = b->block, *branches[2];
    for (int i = 0; i < 2; i++) {
        b->block = branches[i] = new_block(b->kernel, outer, 0, NULL);
        Values next = i == 0 ? fill_rings(line, state, slot) : *state;
        build_yield(b, next.count, next.items);
    }
    b->block = outer;
    Inst *inst = build_inst(b, OP_IF, 1, &state->items[AHEAD_VALID], state->count, types_of(line->ctx, state), NULL);
    attach_block(inst, branches[0]);
    attach_block(inst, branches[1]);
    if (!line->plan->pipe)
        build_inst(b, OP_COPY_COMMIT, 0, NULL, 0, NULL, NULL);
    state->items = inst->results;
}

static void append_all(Context *ctx, Values *to, const Values *from)
{
    for (int i = 0; i < from->count; i++)
        PUSH(ctx, *to, from->items[i]);
}

static Value *number(const Pipeline *line, int n)
{
    return build_int(&line->r->b, scalar_type(TY_I32), n);
}

static int trips_ahead(const LoopPlan *plan)
{
    return plan->stages - !plan->is_preloaded;
}

static Values build_prologue(const Pipeline *line)
{
    Values args = {0}, state = first_state(line);
    const int bounds[] = {0, trips_ahead(line->plan), 1};
    for (int i = 0; i < COUNT_OF(bounds); i++)
        PUSH(line->ctx, args, number(line, bounds[i]));
    append_all(line->ctx, &args, &state);
    const Block *body = open_for(&line->r->b, &args);
    state.items = body->params + 1;
    run_ahead(line, &state, body->params[0]);
    state.items = close_for(&line->r->b, &args, &state, 1);
    return state;
}

static void refill(const Pipeline *line, Values *state, Value *last_slot)
{
    if (line->plan->pipe)
        build_ring_op(&line->r->b, line->plan, OP_PIPE_RELEASE, NULL);
    if (line->plan->is_preloaded)
        build_inst(&line->r->b, OP_COPY_COMMIT, 0, NULL, 0, NULL, NULL); /* a wait counts groups, even empty ones */
    else
        run_ahead(line, state, last_slot);
}

static void build_loop(const Pipeline *line, Values state)
{
    Rewriter *r = line->r;
    Builder *b = &r->b;
    const LoopPlan *plan = line->plan;
    Values args = {0}, next = {0};
    for (int i = 0; i < plan->loop->nargs; i++)
        PUSH(line->ctx, args, bound(line, i));
    PUSH(line->ctx, args, number(line, 0));
    PUSH(line->ctx, args, number(line, plan->stages - 1));
    append_all(line->ctx, &args, &state);
    Value **params = open_for(b, &args)->params;
    for (int i = 0; i < plan->body->nparams; i++)
        rewrite_as(r, plan->body->params[i], *params++);
    Value *slot = params[0], *last_slot = params[1];
    state.items = params + 2;

    /* A pipe counts its slots itself. */
    if (plan->pipe)
        slot = build_ring_op(b, plan, OP_PIPE_WAIT, NULL);
    else
        build_ring_op(b, plan, OP_COPY_WAIT, &(Attr){.stages = trips_ahead(plan) - 1});
    if (!plan->release_after)
        refill(line, &state, last_slot);
    for (Inst *inst = plan->body->first; inst != plan->body->last; inst = inst->next) {
        build_consumer_inst(r, plan, inst, slot);
        if (inst == plan->release_after)
            refill(line, &state, last_slot);
    }
    for (int i = 0; i < plan->carried.count; i++)
        PUSH(line->ctx, next, rewritten(r, plan->carried.next[i]));
    b->loc = plan->loop->loc;
    Value *is_last = build_binary(b, OP_EQ, slot, number(line, plan->stages - 1));
    Value *following = build_binary(b, OP_ADD, slot, number(line, 1));
    PUSH(line->ctx, next, build_select(b, is_last, number(line, 0), following));
    PUSH(line->ctx, next, slot);
    append_all(line->ctx, &next, &state);
    Value **results = close_for(b, &args, &next, plan->stages);
    for (int i = 0; i < plan->carried.count; i++)
        rewrite_as(r, plan->loop->results[i], results[i]);
}

static bool pipeline_loop(Rewriter *r, Inst *inst)
{
    const Schedule *s = r->data;
    bool is_first = !inst->prev && !inst->parent->owner;
    for (int i = 0; is_first && i < s->loops.count; i++)
        if (s->loops.items[i]->has_tma)
            build_pipe(&r->b, s->loops.items[i]);
    LoopPlan *plan = plan_of_loop(s, inst);
    if (!plan)
        return false;
    if (plan->needs_fence)
        build_inst(&r->b, OP_BARRIER, 0, NULL, 0, NULL, &(Attr){.fences_proxy = true});
    build_rings(&r->b, plan);
    Pipeline line = {.r = r, .ctx = plan->ctx, .plan = plan};
    build_loop(&line, build_prologue(&line));
    return true;
}

void pipeline_loops(Kernel *kernel, Schedule *s)
{
    if (s->loops.count && !s->partitions.has_producer)
        rewrite_kernel(kernel, pipeline_loop, s);
}
