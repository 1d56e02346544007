/* Which of a stream's tiles get raw rings (raw.c), and what their fills need to know of the next trip. */
#include "analysis/roots.h"
#include "gpu/passes/streams.h"

enum { MAX_MASK_DEPTH = 8, MAX_THIN_EXTENT = 32 };

/* Whether a bound that the loop does not move, such as that of a padded axis, may cut the rows on every trip. */
static bool cuts_every_trip(const Stream *stream, const ValueFacts *facts, const Value *mask, uint32_t along, int depth)
{
    if (!(along & ~constant_along(&facts[mask->id].proved)))
        return false;
    const Inst *inst = mask->def;
    if (mask->block != stream->body || !inst || !depth)
        return true;
    if (has_flag(inst, VIEW)) {
        IndexMap map = view_map(inst);
        return cuts_every_trip(stream, facts, inst->args[0], map_bits(&map, along), depth - 1);
    }
    return inst->op == OP_AND && (cuts_every_trip(stream, facts, inst->args[0], along, depth - 1) ||
                                  cuts_every_trip(stream, facts, inst->args[1], along, depth - 1));
}

/* The logarithm of the alignment from which a cp.async had better put the rows in place. Both operands of an mma come
 * from registers, but unless the product is thin, several warps read each word. */
static int sufficient_zeros(const Inst *dot, int operand, const GpuOptions *options)
{
    const Type *result = &dot->args[DOT_C]->type;
    DotUnit unit = dot_unit(dot, options);
    if (unit == DOT_WGMMA)
        return operand == DOT_A ? 3 : 0;
    return unit == DOT_MMA && result->rank == 2 && min_int(result->shape[0], result->shape[1]) <= MAX_THIN_EXTENT ? 2
                                                                                                                  : 0;
}

/* Pointers that no launch sees are mostly aligned. */
static bool has_odd_rows(const Stream *stream, const Kernel *kernel, const ValueFacts *facts, const Feed *feed,
                         int zeros)
{
    const Value *pointer = feed->load->args[ARG_POINTER];
    uint32_t along = axis_mask(&pointer->type, feed->inner_axis);
    int root = pointer_root(pointer);
    return known_zeros(facts, pointer, along) < zeros && !feed->bulk && root != ANY_ROOT &&
           !(kernel->facts[root] & HIDES_ALIGNMENT) && may_have_regular_rows(facts, feed->load, along) &&
           !cuts_every_trip(stream, facts, feed->load->args[ARG_MASK], along, MAX_MASK_DEPTH);
}

void choose_raw_rings(Stream *stream, const Kernel *kernel, const GpuOptions *options, const ValueFacts *facts,
                      const int *uses)
{
    if (slice_reads_memory(stream) || facts[stream->loop->args[FOR_STEP]->id].range.low <= 0)
        return;
    FOR_INSTS(inst, stream->body) {
        for (int i = DOT_A; inst->op == OP_DOT && i <= DOT_B; i++) {
            int k = inner_axis_of(inst, i);
            Feed *feed = feed_of(stream, under_permutes(inst->args[i], &k));
            if (!feed || feed->inner_axis != k || uses[feed->load->results[0]->id] > 1 ||
                !has_odd_rows(stream, kernel, facts, feed, sufficient_zeros(inst, i, options)))
                continue;
            feed->is_raw = true;
            add_index_to_slice(stream);
        }
    }
}

void forgo_raw_rings(Stream *stream)
{
    for (int i = 0; i < stream->feeds.count; i++)
        stream->feeds.items[i].is_raw &= !stream->feeds.items[i].is_multiplied;
}

/* ---- The next trip ---- */

/* Map the slice to its values on the next trip. Gives whether there is one. */
static Value *enter_next_trip(Rewriter *r, const Stream *stream)
{
    Builder *b = &r->b;
    Value *index = rewritten(r, stream->body->params[0]), *step = rewritten(r, stream->loop->args[FOR_STEP]);
    Value **next = NEW_ARRAY(stream->ctx, Value *, stream->carried.count);
    for (int i = 0; i < stream->carried.count; i++)
        next[i] = slice_carries(stream, i) ? rewritten(r, stream->carried.next[i]) : NULL;
    for (int i = 0; i < stream->carried.count; i++)
        if (next[i])
            rewrite_as(r, stream->carried.param[i], next[i]);
    rewrite_as(r, stream->body->params[0], build_binary(b, OP_ADD, index, step));
    copy_slice(r, stream);
    Scalar natural = int_scalar(scalar_bits(step->type.scalar), false);
    Value *left = build_binary(b, OP_SUB, rewritten(r, stream->loop->args[FOR_STOP]), index);
    return build_binary(b, OP_LT, build_cast(b, step, natural), build_cast(b, left, natural));
}

Value *build_is_followed(Rewriter *r, const Stream *stream, const Feed *feed)
{
    Builder *b = &r->b;
    const Value *pointer = feed->load->args[ARG_POINTER];
    Value **own = NEW_ARRAY(stream->ctx, Value *, stream->slice.count);
    for (int i = 0; i < stream->slice.count; i++)
        own[i] = r->replacement[stream->slice.items[i]->id];
    Value *here = build_bitcast(b, rewritten(r, pointer), scalar_type(TY_U64)), *has_trip = enter_next_trip(r, stream);
    Value *there = build_bitcast(b, rewritten(r, pointer), scalar_type(TY_U64));
    Value *is_read = build_binary(b, OP_AND, build_broadcast(b, has_trip, pointer->type.rank, pointer->type.shape),
                                  rewritten(r, feed->load->args[ARG_MASK]));
    for (int i = 0; i < stream->slice.count; i++)
        r->replacement[stream->slice.items[i]->id] = own[i];
    return build_binary(b, OP_AND, is_read,
                        build_binary(b, OP_LE, build_with_int(b, OP_ADD, here, VECTOR_BYTES), there));
}
