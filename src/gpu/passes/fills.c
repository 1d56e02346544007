/* The IR that fills a stream's rings and reads them, whichever threads run it.
 *
 * The copy engine brings a tile if run-time tests show that it can, and else the threads do. */
#include "gpu/passes/streams.h"

enum { MAX_STEADY_DEPTH = 8 };
static const int64_t MAX_BULK_UNITS = INT32_MAX - MAX_TILE_ELEMENTS, MAX_BULK_STRIDE = INT32_MAX;

Type *types_of(Context *ctx, const Values *values)
{
    Type *types = NEW_ARRAY(ctx, Type, values->count);
    for (int i = 0; i < values->count; i++)
        types[i] = values->items[i]->type;
    return types;
}

Block *open_for(Builder *b, const Values *args)
{
    return b->block = new_block(b->kernel, b->block, args->count - FOR_STEP, types_of(b->kernel->ctx, args) + FOR_STEP);
}

Value **close_for(Builder *b, const Values *args, const Values *next, int stages)
{
    Block *body = b->block;
    build_yield(b, next->count, next->items);
    b->block = body->outer;
    Inst *loop = build_inst(b, OP_FOR, args->count, args->items, next->count, types_of(b->kernel->ctx, next),
                            &(Attr){.stages = stages});
    attach_block(loop, body);
    return loop->results;
}

void build_pipe(Builder *b, Stream *stream)
{
    /* One lane could always arrive for its warp, but compute-sanitizer would then see a race on what threads both copy
     * and read themselves. */
    Attr attr = {.stages = stream->stages, .pack = WARP_SIZE};
    for (int i = 0; i < stream->feeds.count; i++)
        if (stream->feeds.items[i].is_raw || (!stream->feeds.items[i].bulk && !stream->feeds.items[i].is_multiplied))
            attr.pack = 1;
    Type handle = scalar_type(TY_I32);
    stream->pipe = build_inst(b, OP_PIPE, 0, NULL, 1, &handle, &attr)->results[0];
}

void build_rings(Builder *b, Stream *stream)
{
    const Loc *outer = b->loc;
    for (int i = 0; i < stream->feeds.count; i++) {
        Feed *feed = &stream->feeds.items[i];
        Attr attr = {.stages = stream->stages, .axis = feed->inner_axis, .raw = feed->is_raw};
        b->loc = feed->load->loc;
        feed->ring = build_inst(b, OP_RING, 0, NULL, 1, &feed->load->results[0]->type, &attr)->results[0];
    }
    b->loc = outer;
}

Value *build_ring_op(Builder *b, const Stream *stream, Op op, const Attr *attr)
{
    Values args = {0};
    if (stream->pipe)
        PUSH(stream->ctx, args, stream->pipe);
    for (int i = 0; i < stream->feeds.count; i++)
        PUSH(stream->ctx, args, stream->feeds.items[i].ring);
    bool gives_slot = op == OP_PIPE_ACQUIRE || op == OP_PIPE_WAIT;
    Type slot = scalar_type(TY_I32);
    b->loc = stream->loop->loc;
    Inst *inst = build_inst(b, op, args.count, args.items, gives_slot, &slot, attr);
    return gives_slot ? inst->results[0] : NULL;
}

/* `is_followed` is for a raw ring alone. */
static void build_ordinary_fill(Rewriter *r, const Feed *feed, Value *slot, Value *is_followed)
{
    const Inst *load = feed->load;
    Value *args[] = {rewritten(r, load->args[ARG_POINTER]),
                     rewritten(r, load->args[ARG_MASK]),
                     build_bits(&r->b, load->results[0]->type, 0),
                     feed->ring,
                     slot,
                     is_followed};
    build_inst(&r->b, OP_RING_FILL, ARG_FOLLOWED + feed->is_raw, args, 0, NULL, &load->attr);
}

/* ---- What the copy engine needs ---- */

/* Conditions that must all hold. Those that are the same on every trip are kept together, so that they leave the loop.
 */
typedef struct {
    Builder *b;
    Values steady, varying;
} Conditions;

static bool is_outside(const Block *block, const Value *value, int depth)
{
    if (value->block != block)
        return true;
    bool outside = depth && value->def && has_flag(value->def, PURE);
    for (int i = 0; outside && i < value->def->nargs; i++)
        outside = is_outside(block, value->def->args[i], depth - 1);
    return outside;
}

bool is_steady(const Block *body, const Value *value)
{
    return is_outside(body, value, MAX_STEADY_DEPTH);
}

static void require(Conditions *c, Value *holds)
{
    bool steady = is_steady(c->b->block, holds);
    if (!steady && defined_by(holds, OP_AND)) {
        require(c, holds->def->args[0]);
        require(c, holds->def->args[1]);
        return;
    }
    Values *list = steady ? &c->steady : &c->varying;
    for (int i = 0; i < list->count; i++)
        if (list->items[i] == holds)
            return;
    PUSH(c->b->kernel->ctx, *list, holds);
}

static void require_at_most(Conditions *c, Value *x, Value *y)
{
    require(c, build_binary(c->b, OP_LE, x, y));
}

static void require_multiple(Conditions *c, Value *x, int of)
{
    Value *excess = build_with_int(c->b, OP_AND, build_cast(c->b, x, TY_U32), of - 1);
    require(c, build_with_int(c->b, OP_EQ, excess, 0));
}

static Value *all_hold(const Conditions *c)
{
    Value *holds = build_int(c->b, scalar_type(TY_I1), 1);
    for (int i = 0; i < c->steady.count + c->varying.count; i++)
        holds = build_binary(c->b, OP_AND, holds,
                             i < c->steady.count ? c->steady.items[i] : c->varying.items[i - c->steady.count]);
    return holds;
}

/* In elements, as an i64. */
static Value *distance_from(Builder *b, Conditions *c, Value *array, Value *pointer)
{
    Type number = scalar_type(TY_I64);
    const Inst *step = defined_by(pointer, OP_ADDPTR);
    if (pointer == array)
        return build_int(b, number, 0);
    if (step)
        return build_binary(b, OP_ADD, distance_from(b, c, array, step->args[0]), build_cast(b, step->args[1], TY_I64));
    int bytes = scalar_bytes(pointer->type.pointee);
    Value *distance = build_binary(b, OP_SUB, build_bitcast(b, pointer, number), build_bitcast(b, array, number));
    require_multiple(c, distance, bytes);
    return build_with_int(b, OP_SHR, distance, trailing_zeros((uint64_t)bytes));
}

static int elements_in_unit(const Feed *feed)
{
    return VECTOR_BYTES / scalar_bytes(feed->bulk->type.scalar);
}

/* Sets where a RING_BULK starts, and requires that to be aligned. */
static void place_tile(Rewriter *r, Conditions *c, const Feed *feed, Value **args)
{
    Builder *b = &r->b;
    const Access *access = feed->bulk;
    Value *array = rewritten(r, feed->array), *stride = rewritten(r, access->axes[1 - feed->inner_axis].stride);
    Value *offset = build_int(b, stride->type, 0);
    for (int i = 0; i < 2; i++)
        offset = build_binary(
            b, OP_ADD, offset,
            build_binary(b, OP_MUL, rewritten(r, access->axes[i].offset), rewritten(r, access->axes[i].stride)));
    args[BULK_ARRAY] = array;
    args[BULK_STRIDE] = stride;
    args[BULK_OFFSET] = build_binary(b, OP_ADD, offset, distance_from(b, c, array, rewritten(r, access->base)));
    require_multiple(c, build_bitcast(b, array, scalar_type(TY_U64)), VECTOR_BYTES);
    require_multiple(c, stride, elements_in_unit(feed));
    require_multiple(c, args[BULK_OFFSET], elements_in_unit(feed));
}

/* How much of an axis a RING_BULK brings. It stops short only at a bound that holds for all the trips: one that only
 * cuts the last trip is not worth the arithmetic on every other. */
static Value *wanted_along(Rewriter *r, Conditions *c, const Feed *feed, int i)
{
    Builder *b = &r->b;
    const AccessAxis *axis = &feed->bulk->axes[i];
    Value *extent = build_int(b, scalar_type(TY_I64), feed->bulk->type.shape[i]), *zero = build_int(b, extent->type, 0);
    Value *wanted = extent, *offset = rewritten(r, axis->offset);
    if (feed->ends_at_wrap[i]) {
        require_at_most(c, offset, build_int(b, offset->type, INT32_MAX - MAX_TILE_ELEMENTS));
        wanted = build_binary(b, OP_MIN, build_binary(b, OP_SUB, rewritten(r, axis->modulus), offset), wanted);
    } else if (axis->modulus) {
        require_at_most(c, offset, build_binary(b, OP_SUB, rewritten(r, axis->modulus), extent));
    }
    if (axis->lower)
        require_at_most(c, rewritten(r, axis->lower), zero);
    if (axis->upper && is_steady(feed->load->parent, axis->upper))
        wanted = build_binary(b, OP_MIN, rewritten(r, axis->upper), wanted);
    else if (axis->upper)
        require_at_most(c, extent, rewritten(r, axis->upper));
    return build_binary(b, OP_MAX, wanted, zero);
}

/* Sets a RING_BULK's operands, but for its slot, and gives whether it can stand for the load. */
static Value *plan_bulk_fill(Rewriter *r, const Feed *feed, Value **args)
{
    Builder *b = &r->b;
    Conditions c = {.b = b};
    const Access *access = feed->bulk;
    Type number = scalar_type(TY_U64);
    require(&c, rewritten(r, access->enabled));
    require(&c, rewritten(r, access->exact));
    place_tile(r, &c, feed, args);
    args[ARG_RING] = feed->ring;
    require_at_most(&c, build_with_int(b, OP_SUB, build_cast(b, args[BULK_STRIDE], TY_U64), 1),
                    build_int(b, number, MAX_BULK_STRIDE));

    /* A tile that is cut short is addressed from further back: see bulk.c. */
    Value *earliest = args[BULK_OFFSET];
    for (int i = 0; i < 2; i++) {
        Value *wanted = wanted_along(r, &c, feed, i);
        Value *cut = build_binary(b, OP_SUB, build_int(b, wanted->type, access->type.shape[i]), wanted);
        if (i == feed->inner_axis)
            require_multiple(&c, cut, elements_in_unit(feed));
        earliest =
            build_binary(b, OP_SUB, earliest, build_binary(b, OP_MUL, cut, rewritten(r, access->axes[i].stride)));
        args[BULK_WANTED + i] = build_cast(b, wanted, TY_I32);
    }
    require_at_most(&c, build_cast(b, earliest, TY_U64), build_int(b, number, MAX_BULK_UNITS * elements_in_unit(feed)));
    return all_hold(&c);
}

void copy_slice(Rewriter *r, const Stream *stream)
{
    FOR_INSTS(inst, stream->body)
        if (inst->nresults && stream->in_slice[inst->results[0]->id])
            copy_inst(r, inst);
}

/* ---- Fills ---- */

static void build_bulk_fill(Rewriter *r, const Feed *feed, Value *slot)
{
    Builder *b = &r->b;
    Value *args[BULK_OPERANDS] = {[ARG_SLOT] = slot}, *holds = plan_bulk_fill(r, feed, args);
    Block *outer = b->block, *branches[2];
    for (int i = 0; i < 2; i++) {
        b->block = branches[i] = new_block(b->kernel, outer, 0, NULL);
        if (i == 0)
            build_inst(b, OP_RING_BULK, COUNT_OF(args), args, 0, NULL, NULL);
        else
            build_ordinary_fill(r, feed, slot, NULL);
        build_yield(b, 0, NULL);
    }
    b->block = outer;
    Inst *choice = build_inst(b, OP_IF, 1, &holds, 0, NULL, &(Attr){.likely = !keeps_addresses(feed)});
    attach_block(choice, branches[0]);
    attach_block(choice, branches[1]);
}

/* A remainder for each row is too dear to compute afresh on each trip, even for the tiles at an edge. */
bool keeps_addresses(const Feed *feed)
{
    int across = 1 - feed->inner_axis;
    return feed->bulk ? feed->bulk->axes[across].modulus && !feed->ends_at_wrap[across] : !is_small(feed);
}

void build_fills(Rewriter *r, const Streams *streams, const Stream *stream, Value *slot)
{
    copy_slice(r, stream);
    for (int i = 0; i < stream->feeds.count; i++)
        if (stream->feeds.items[i].is_gated)
            build_gate_for(r, streams, stream->feeds.items[i].load, GATE_CHECK);
    if (stream->pipe)
        slot = build_ring_op(&r->b, stream, OP_PIPE_ACQUIRE, NULL);
    /* The copy engine is set going first, since an ordinary fill may wait for its loads. */
    for (int is_bulk = 1; is_bulk >= 0; is_bulk--) {
        for (int i = 0; i < stream->feeds.count; i++) {
            const Feed *feed = &stream->feeds.items[i];
            r->b.loc = feed->load->loc;
            if (is_bulk && feed->bulk)
                build_bulk_fill(r, feed, slot);
            else if (!is_bulk && !feed->bulk)
                build_ordinary_fill(r, feed, slot, feed->is_raw ? build_is_followed(r, stream, feed) : NULL);
        }
    }
    if (stream->pipe)
        build_ring_op(&r->b, stream, OP_PIPE_COMMIT, NULL);
    r->b.loc = stream->loop->loc;
}

void build_consumer_inst(Rewriter *r, const Stream *stream, Inst *inst, Value *slot)
{
    const Feed *feed = inst->op == OP_LOAD ? feed_of(stream, inst->results[0]) : NULL;
    if (!feed) {
        rewrite_inst(r, inst);
        return;
    }
    Value *args[] = {feed->ring, slot, rewritten(r, inst->args[ARG_POINTER])},
          *other = rewritten(r, inst->args[ARG_VALUE]);
    r->b.loc = inst->loc;
    Value *tile =
        build_inst(&r->b, OP_RING_READ, READ_POINTER + feed->is_raw, args, 1, &feed->ring->type, NULL)->results[0];
    if (!is_constant(other, 0))
        tile = build_select(&r->b, rewritten(r, inst->args[ARG_MASK]), tile, other);
    rewrite_as(r, inst->results[0], tile);
}
