/* The IR that fills a stream's rings and reads them, whichever threads run it.
 *
 * A tile is brought as a rectangle if run-time tests show that it is one, and else by the load's own pointers. */
#include "gpu/passes/streams.h"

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
        attr.pack = feed->is_raw ? feed->rows_in_word : 0;
        attr.start = feed->is_raw ? feed->first_row_bit : 0;
        attr.span = feed->is_raw ? feed->row_alignment : 0;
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

/* Whether the loop has PREFETCH_TRIPS more trips, unless its index is about to overflow. */
static Value *build_goes_on(Rewriter *r, const Stream *stream)
{
    Builder *b = &r->b;
    Value *step = rewritten(r, stream->loop->args[FOR_STEP]), *stop = rewritten(r, stream->loop->args[FOR_STOP]);
    Value *later =
        build_binary(b, OP_ADD, rewritten(r, stream->body->params[0]), build_with_int(b, OP_MUL, step, PREFETCH_TRIPS));
    Value *falls = build_with_int(b, OP_LT, step, 0);
    Value *is_above = build_binary(b, OP_LT, stop, later), *is_below = build_binary(b, OP_LT, later, stop);
    return build_select(b, falls, is_above, is_below);
}

static void build_ordinary_fill(Rewriter *r, const Stream *stream, const Feed *feed, Value *slot)
{
    const Inst *load = feed->load;
    Value *zeros = build_bits(&r->b, load->results[0]->type, 0);
    Value *args[] = {rewritten(r, load->args[ARG_POINTER]),
                     rewritten(r, load->args[ARG_MASK]),
                     zeros,
                     feed->ring,
                     slot,
                     feed->is_raw ? build_is_followed(r, stream, feed) : build_goes_on(r, stream)};
    Attr attr = load->attr;
    attr.hinted = feed->is_hoped_aligned;
    build_inst(&r->b, OP_RING_FILL, COUNT_OF(args), args, 0, NULL, &attr);
}

void copy_slice(Rewriter *r, const Stream *stream)
{
    FOR_INSTS(inst, stream->body)
        if (inst->nresults && stream->in_slice[inst->results[0]->id])
            copy_inst(r, inst);
}

/* ---- Fills ---- */

/* Each way but the last is tested, and gives way to another. */
typedef enum { BY_ENGINE, BY_USUAL_ROWS, BY_ANY_ROWS, BY_POINTERS } Way;

static void build_fill(Rewriter *r, const Stream *stream, const Feed *feed, Value *slot, Way way)
{
    if (way == BY_POINTERS) {
        build_ordinary_fill(r, stream, feed, slot);
        return;
    }
    Builder *b = &r->b;
    Value *args[ROWS_OPERANDS] = {[ARG_SLOT] = slot};
    Value *holds =
        way == BY_ENGINE ? plan_bulk_fill(r, feed, args) : plan_rows_fill(r, stream, feed, way == BY_USUAL_ROWS, args);
    Block *outer = b->block, *branches[2];
    for (int i = 0; i < 2; i++) {
        b->block = branches[i] = new_block(b->kernel, outer, 0, NULL);
        if (i)
            build_fill(r, stream, feed, slot, way == BY_USUAL_ROWS ? BY_ANY_ROWS : BY_POINTERS);
        else if (way == BY_ENGINE)
            build_inst(b, OP_RING_BULK, BULK_OPERANDS, args, 0, NULL, NULL);
        else
            build_inst(b, OP_RING_ROWS, ROWS_OPERANDS, args, 0, NULL, &feed->load->attr);
        build_yield(b, 0, NULL);
    }
    b->block = outer;
    Inst *choice = build_inst(b, OP_IF, 1, &holds, 0, NULL, &(Attr){.likely = feed->rows || !keeps_addresses(feed)});
    attach_block(choice, branches[0]);
    attach_block(choice, branches[1]);
}

/* A remainder for each row is too dear to compute afresh on each trip, even for the tiles at an edge. */
bool keeps_addresses(const Feed *feed)
{
    int across = 1 - feed->inner_axis;
    return feed->bulk ? feed->bulk->axes[across].modulus && !feed->ends_at_wrap[across] : !is_small(feed);
}

void build_fills(Rewriter *r, const Stream *stream, Value *slot)
{
    copy_slice(r, stream);
    if (stream->pipe)
        slot = build_ring_op(&r->b, stream, OP_PIPE_ACQUIRE, NULL);
    /* The copy engine is set going first, since an ordinary fill may wait for its loads. */
    for (int is_bulk = 1; is_bulk >= 0; is_bulk--) {
        for (int i = 0; i < stream->feeds.count; i++) {
            const Feed *feed = &stream->feeds.items[i];
            r->b.loc = feed->load->loc;
            if (is_bulk == (feed->bulk != NULL))
                build_fill(r, stream, feed, slot, feed->bulk ? BY_ENGINE : feed->rows ? BY_USUAL_ROWS : BY_POINTERS);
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
