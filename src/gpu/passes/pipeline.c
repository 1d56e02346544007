/* Streams run by the threads that consume them. They keep a second copy of the loop's index and of the carried values
 * that the slice needs, `stages` - 1 trips ahead:
 *
 *     repeat stages - 1 times: fill the next slot
 *     for each trip:           wait; read this trip's slot; dot; fill the slot of the trip before; the rest
 *
 * A fill is skipped once its trip is past the end, so nothing is read that the loop would not have read. A loop with
 * no more trips than slots has them all filled in front of it. */
#include "gpu/passes/streams.h"

enum { AHEAD_INDEX, AHEAD_VALID, AHEAD_CARRIED };

typedef struct {
    Rewriter *r;
    Context *ctx;
    const Stream *stream;
} Pipeline;

static Value *bound(const Pipeline *line, int which)
{
    return rewritten(line->r, line->stream->loop->args[which]);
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
    const Stream *stream = line->stream;
    Values state = {0};
    PUSH(line->ctx, state, bound(line, FOR_START));
    PUSH(line->ctx, state, has_trip(line, bound(line, FOR_START), false));
    for (int i = 0; i < stream->carried.count; i++)
        if (slice_carries(stream, i))
            PUSH(line->ctx, state, rewritten(line->r, stream->carried.init[i]));
    return state;
}

/* Run the slice for the trip that `state` describes, and give the state of the next. */
static Values fill_rings(const Pipeline *line, const Values *state, Value *slot)
{
    Rewriter *r = line->r;
    const Stream *stream = line->stream;
    Value **own = NEW_ARRAY(line->ctx, Value *, stream->slice.count), *index = state->items[AHEAD_INDEX];
    for (int i = 0; i < stream->slice.count; i++)
        own[i] = r->replacement[stream->slice.items[i]->id];
    if (stream->in_slice[stream->body->params[0]->id])
        rewrite_as(r, stream->body->params[0], index);
    for (int i = 0, n = AHEAD_CARRIED; i < stream->carried.count; i++)
        if (slice_carries(stream, i))
            rewrite_as(r, stream->carried.param[i], state->items[n++]);
    build_fills(r, stream, slot);

    Values next = {0};
    PUSH(line->ctx, next, build_binary(&r->b, OP_ADD, index, bound(line, FOR_STEP)));
    PUSH(line->ctx, next, has_trip(line, index, true));
    for (int i = 0; i < stream->carried.count; i++)
        if (slice_carries(stream, i))
            PUSH(line->ctx, next, rewritten(r, stream->carried.next[i]));
    for (int i = 0; i < stream->slice.count; i++)
        r->replacement[stream->slice.items[i]->id] = own[i];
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
    if (!line->stream->pipe)
        build_inst(b, OP_RING_COMMIT, 0, NULL, 0, NULL, NULL);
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

static int trips_ahead(const Stream *stream)
{
    return stream->stages - !stream->is_preloaded;
}

static Values build_prologue(const Pipeline *line)
{
    Values args = {0}, state = first_state(line);
    const int bounds[] = {0, trips_ahead(line->stream), 1};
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
    if (line->stream->pipe)
        build_ring_op(&line->r->b, line->stream, OP_PIPE_RELEASE, NULL);
    if (line->stream->is_preloaded)
        build_inst(&line->r->b, OP_RING_COMMIT, 0, NULL, 0, NULL, NULL); /* a wait counts groups, even empty ones */
    else
        run_ahead(line, state, last_slot);
}

static void build_loop(const Pipeline *line, Values state)
{
    Rewriter *r = line->r;
    Builder *b = &r->b;
    const Stream *stream = line->stream;
    Values args = {0}, next = {0};
    for (int i = 0; i < stream->loop->nargs; i++)
        PUSH(line->ctx, args, bound(line, i));
    PUSH(line->ctx, args, number(line, 0));
    PUSH(line->ctx, args, number(line, stream->stages - 1));
    append_all(line->ctx, &args, &state);
    Value **params = open_for(b, &args)->params;
    for (int i = 0; i < stream->body->nparams; i++)
        rewrite_as(r, stream->body->params[i], *params++);
    Value *slot = params[0], *last_slot = params[1];
    state.items = params + 2;

    /* A pipe counts its slots itself. */
    if (stream->pipe)
        slot = build_ring_op(b, stream, OP_PIPE_WAIT, NULL);
    else
        build_ring_op(b, stream, OP_RING_WAIT, &(Attr){.stages = trips_ahead(stream) - 1});
    if (!stream->release_after)
        refill(line, &state, last_slot);
    for (Inst *inst = stream->body->first; inst != stream->body->last; inst = inst->next) {
        build_consumer_inst(r, stream, inst, slot);
        if (inst == stream->release_after)
            refill(line, &state, last_slot);
    }
    for (int i = 0; i < stream->carried.count; i++)
        PUSH(line->ctx, next, rewritten(r, stream->carried.next[i]));
    b->loc = stream->loop->loc;
    Value *is_last = build_binary(b, OP_EQ, slot, number(line, stream->stages - 1));
    Value *following = build_binary(b, OP_ADD, slot, number(line, 1));
    PUSH(line->ctx, next, build_select(b, is_last, number(line, 0), following));
    PUSH(line->ctx, next, slot);
    append_all(line->ctx, &next, &state);
    Value **results = close_for(b, &args, &next, stream->stages);
    for (int i = 0; i < stream->carried.count; i++)
        rewrite_as(r, stream->loop->results[i], results[i]);
}

/* Whether the copy engine may read what threads wrote during this launch: its own, or those of one that it waits for.
 */
static bool reads_fresh_data(const Streams *streams, const Stream *stream)
{
    Effects whole = streams->effects->whole;
    for (int i = 0; i < stream->feeds.count; i++) {
        const Feed *feed = &stream->feeds.items[i];
        if (feed->bulk && (whole.flags & (WAITS | MEETS) || whole.writes & alias_set(stream->kernel, feed->array)))
            return true;
    }
    return false;
}

static bool pipeline_loop(Rewriter *r, Inst *inst)
{
    const Streams *streams = r->data;
    bool is_first = !inst->prev && !inst->parent->owner;
    for (int i = 0; is_first && i < streams->list.count; i++)
        if (streams->list.items[i]->has_bulk)
            build_pipe(&r->b, streams->list.items[i]);
    Stream *stream = stream_of(streams, inst);
    if (!stream)
        return false;
    if (reads_fresh_data(streams, stream))
        build_inst(&r->b, OP_BARRIER, 0, NULL, 0, NULL, &(Attr){.by_engine = true});
    build_rings(&r->b, stream);
    Pipeline line = {.r = r, .ctx = stream->ctx, .stream = stream};
    build_loop(&line, build_prologue(&line));
    return true;
}

/* With no producer, every warp tests each tile before the copy engine takes it. A loop of several dots has no time
 * to spare for that. */
static bool hides_tests(const Stream *stream)
{
    int dots = 0;
    bool has_descriptor = false;
    FOR_INSTS(inst, stream->body) {
        dots += inst->op == OP_DOT;
        has_descriptor |= inst->attr.descriptor;
    }
    return has_descriptor || dots <= 1;
}

void gpu_pipeline(Kernel *kernel, const GpuOptions *options)
{
    Streams streams = find_streams(kernel, options);
    if (!streams.list.count || assign_roles(kernel, &streams))
        return;
    for (int i = 0; i < streams.list.count; i++) {
        Stream *stream = streams.list.items[i];
        forgo_raw_rings(stream, options);
        if (raw_reads_need_registers(stream, options))
            stream->release_after = NULL;
        if (stream->needs_producer || !hides_tests(stream))
            forgo_engine(stream);
    }
    rewrite_kernel(kernel, pipeline_loop, &streams);
}
