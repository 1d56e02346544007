/* Tiles that are rectangles of an array: the operands of a RING_BULK or a RING_ROWS, and the run-time tests under which
 * one can stand for a load. */
#include "gpu/passes/streams.h"

static const int64_t MAX_BULK_UNITS = INT32_MAX - MAX_TILE_ELEMENTS, MAX_BULK_STRIDE = INT32_MAX;

/* Conditions that must all hold. Those that are the same on every trip are kept together, so that they leave the loop.
 */
typedef struct {
    Builder *b;
    Values steady, varying;
} Conditions;

static void require(Conditions *c, Value *holds)
{
    bool steady = is_loop_invariant(c->b->block, holds);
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
    if (step) {
        Value *before = distance_from(b, c, array, step->args[0]);
        return build_binary(b, OP_ADD, before, build_cast(b, step->args[1], TY_I64));
    }
    int bytes = scalar_bytes(pointer->type.pointee);
    Value *address = build_bitcast(b, pointer, number);
    Value *distance = build_binary(b, OP_SUB, address, build_bitcast(b, array, number));
    require_multiple(c, distance, bytes);
    return build_with_int(b, OP_SHR, distance, trailing_zeros((uint64_t)bytes));
}

static int elements_in_unit(const Feed *feed)
{
    return VECTOR_BYTES / scalar_bytes(feed->ring->type.scalar);
}

/* From the base to the first element, as an i64. */
static Value *first_offset(Rewriter *r, const Access *access)
{
    Builder *b = &r->b;
    Value *offset = build_int(b, scalar_type(TY_I64), 0);
    for (int i = 0; i < 2; i++)
        offset = build_binary(
            b, OP_ADD, offset,
            build_binary(b, OP_MUL, rewritten(r, access->axes[i].offset), rewritten(r, access->axes[i].stride)));
    return offset;
}

/* Sets where a RING_BULK starts, and requires that to be aligned. */
static void place_tile(Rewriter *r, Conditions *c, const Feed *feed, Value **args)
{
    Builder *b = &r->b;
    const Access *access = feed->bulk;
    Value *array = rewritten(r, feed->array), *stride = rewritten(r, access->axes[1 - feed->inner_axis].stride);
    Value *offset = first_offset(r, access);
    args[BULK_ARRAY] = array;
    args[BULK_STRIDE] = stride;
    args[BULK_OFFSET] = build_binary(b, OP_ADD, offset, distance_from(b, c, array, rewritten(r, access->base)));
    /* An empty array may have a null address, which no tensor map can hold. */
    Value *address = build_bitcast(b, array, scalar_type(TY_U64));
    require(c, build_with_int(b, OP_NE, address, 0));
    require_multiple(c, address, VECTOR_BYTES);
    require_multiple(c, stride, elements_in_unit(feed));
    require_multiple(c, args[BULK_OFFSET], elements_in_unit(feed));
}

/* The bounds at which a fill may stop short. Any other fails its tests. */
typedef enum { CUT_NOWHERE, CUT_ON_ALL_TRIPS, CUT_ANYWHERE } Cuts;

/* How much of an axis a fill brings. */
static Value *wanted_along(Rewriter *r, Conditions *c, const Feed *feed, int i, Cuts cuts)
{
    Builder *b = &r->b;
    const Access *access = feed->bulk ? feed->bulk : feed->rows;
    const AccessAxis *axis = &access->axes[i];
    Value *extent = build_int(b, scalar_type(TY_I64), access->type.shape[i]), *zero = build_int(b, extent->type, 0);
    Value *wanted = extent, *offset = rewritten(r, axis->offset);
    if (feed->ends_at_wrap[i] && cuts != CUT_NOWHERE) {
        require_at_most(c, offset, build_int(b, offset->type, INT32_MAX - MAX_TILE_ELEMENTS));
        wanted = build_binary(b, OP_MIN, build_binary(b, OP_SUB, rewritten(r, axis->modulus), offset), wanted);
    } else if (axis->modulus) {
        require_at_most(c, offset, build_binary(b, OP_SUB, rewritten(r, axis->modulus), extent));
    }
    if (axis->lower)
        require_at_most(c, rewritten(r, axis->lower), zero);
    if (axis->upper &&
        (cuts == CUT_ANYWHERE || (cuts == CUT_ON_ALL_TRIPS && is_loop_invariant(feed->load->parent, axis->upper))))
        wanted = build_binary(b, OP_MIN, rewritten(r, axis->upper), wanted);
    else if (axis->upper)
        require_at_most(c, extent, rewritten(r, axis->upper));
    return build_binary(b, OP_MAX, wanted, zero);
}

Value *plan_bulk_fill(Rewriter *r, const Feed *feed, Value **args)
{
    Builder *b = &r->b;
    Conditions c = {.b = b};
    const Access *access = feed->bulk;
    Type number = scalar_type(TY_U64);
    require(&c, rewritten(r, access->enabled));
    require(&c, rewritten(r, access->exact));
    place_tile(r, &c, feed, args);
    args[ARG_RING] = feed->ring;
    Value *stride_less_one = build_with_int(b, OP_SUB, build_cast(b, args[BULK_STRIDE], TY_U64), 1);
    require_at_most(&c, stride_less_one, build_int(b, number, MAX_BULK_STRIDE));

    /* A tile that is cut short is addressed from further back: see bulk.c. */
    Value *earliest = args[BULK_OFFSET];
    for (int i = 0; i < 2; i++) {
        /* A bound that only cuts the last trip is not worth the arithmetic on every other. */
        Value *wanted = wanted_along(r, &c, feed, i, CUT_ON_ALL_TRIPS);
        Value *cut = build_binary(b, OP_SUB, build_int(b, wanted->type, access->type.shape[i]), wanted);
        if (i == feed->inner_axis)
            require_multiple(&c, cut, elements_in_unit(feed));
        earliest =
            build_binary(b, OP_SUB, earliest, build_binary(b, OP_MUL, cut, rewritten(r, access->axes[i].stride)));
        args[BULK_WANTED + i] = build_cast(b, wanted, TY_I32);
    }
    Value *reach = build_int(b, number, MAX_BULK_UNITS * elements_in_unit(feed));
    require_at_most(&c, build_cast(b, earliest, TY_U64), reach);
    return all_hold(&c);
}

/* ---- Raw rings ---- */

/* The values of the slice as they are mapped now. */
static Value **this_trip(const Rewriter *r, const Stream *stream)
{
    Value **own = NEW_ARRAY(stream->ctx, Value *, stream->slice.count);
    for (int i = 0; i < stream->slice.count; i++)
        own[i] = r->replacement[stream->slice.items[i]->id];
    return own;
}

static void return_to_trip(Rewriter *r, const Stream *stream, Value *const *own)
{
    for (int i = 0; i < stream->slice.count; i++)
        r->replacement[stream->slice.items[i]->id] = own[i];
}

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
    Value *left = build_cast(b, build_binary(b, OP_SUB, rewritten(r, stream->loop->args[FOR_STOP]), index), natural);
    return build_binary(b, OP_LT, build_cast(b, step, natural), left);
}

static Value *is_a_unit_before(Builder *b, Value *here, Value *there)
{
    Type address = scalar_type(TY_U64);
    Value *unit_end = build_with_int(b, OP_ADD, build_bitcast(b, here, address), VECTOR_BYTES);
    return build_binary(b, OP_LE, unit_end, build_bitcast(b, there, address));
}

Value *build_is_followed(Rewriter *r, const Stream *stream, const Feed *feed)
{
    Builder *b = &r->b;
    const Value *pointer = feed->load->args[ARG_POINTER];
    Value **own = this_trip(r, stream), *here = rewritten(r, pointer), *has_trip = enter_next_trip(r, stream);
    Value *is_read = build_binary(b, OP_AND, build_broadcast(b, has_trip, pointer->type.rank, pointer->type.shape),
                                  rewritten(r, feed->load->args[ARG_MASK]));
    Value *is_followed = build_binary(b, OP_AND, is_read, is_a_unit_before(b, here, rewritten(r, pointer)));
    return_to_trip(r, stream, own);
    return is_followed;
}

/* Sets a RING_ROWS' operands for this trip, as far as the counts. Gives a pointer past the last element, if any. */
static Value *place_rows(Rewriter *r, Conditions *c, const Feed *feed, Cuts cuts, Value **args)
{
    Builder *b = &r->b;
    const Access *access = feed->rows;
    int inner = feed->inner_axis;
    require(c, rewritten(r, access->enabled));
    require(c, rewritten(r, access->exact));
    args[BULK_ARRAY] = rewritten(r, access->base);
    args[BULK_STRIDE] = rewritten(r, access->axes[1 - inner].stride);
    args[BULK_OFFSET] = first_offset(r, access);
    require_at_most(c, build_int(b, args[BULK_STRIDE]->type, elements_in_unit(feed)), args[BULK_STRIDE]);
    Value *wanted[2];
    for (int i = 0; i < 2; i++) {
        wanted[i] = wanted_along(r, c, feed, i, cuts);
        args[BULK_WANTED + i] = build_cast(b, wanted[i], TY_I32);
    }
    Value *last_row = build_binary(b, OP_MUL, build_with_int(b, OP_SUB, wanted[1 - inner], 1), args[BULK_STRIDE]);
    Value *end = build_binary(b, OP_ADD, args[BULK_OFFSET], build_binary(b, OP_ADD, last_row, wanted[inner]));
    return build_binary(b, OP_ADDPTR, args[BULK_ARRAY], end);
}

Value *plan_rows_fill(Rewriter *r, const Stream *stream, const Feed *feed, bool is_usual, Value **args)
{
    Builder *b = &r->b;
    Conditions now = {.b = b}, later = {.b = b}, *ahead = is_usual ? &now : &later;
    Cuts cuts = is_usual ? CUT_NOWHERE : CUT_ANYWHERE;
    Value *end = place_rows(r, &now, feed, cuts, args), **own = this_trip(r, stream), *next[ROWS_OPERANDS];
    require(ahead, enter_next_trip(r, stream));
    require(ahead, is_a_unit_before(b, end, place_rows(r, ahead, feed, cuts, next)));
    for (int i = BULK_WANTED; i < BULK_OPERANDS; i++)
        require_at_most(ahead, build_int(b, next[i]->type, 1), next[i]);
    return_to_trip(r, stream, own);
    args[ARG_RING] = feed->ring;
    args[ROWS_FOLLOWED] = all_hold(&later);
    return all_hold(&now);
}
