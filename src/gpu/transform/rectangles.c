/* Tiles that are rectangles of an array: the operands of a RING_TMA or a RING_ROWS, and the run-time tests under which
 * one can stand for a load. */
#include "gpu/transform/rings.h"

static const int64_t MAX_TMA_UNITS = INT32_MAX - MAX_TILE_ELEMENTS, MAX_TMA_STRIDE = INT32_MAX;

/* Conditions that must all hold. Those that are the same on every trip are kept together, so that they leave the loop.
 */
typedef struct {
    Builder *b;
    Values steady, varying;
} Conditions;

/* A fill may lie in a branch of its loop's body, and only a body has parameters. */
static bool is_steady(const Builder *b, const Value *value)
{
    const Block *body = b->block;
    while (!body->nparams && body->outer)
        body = body->outer;
    return is_loop_invariant(body, value);
}

static void require(Conditions *c, Value *holds)
{
    bool steady = is_steady(c->b, holds);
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

/* Whether `x` lies between two constants that are far from the ends of an i32. */
static bool is_clamped(const Value *x)
{
    const Inst *raised = defined_by(x, OP_MAX), *lowered = raised ? defined_by(raised->args[0], OP_MIN) : NULL;
    int64_t low, high;
    return lowered && constant_int(raised->args[1], &low) && constant_int(lowered->args[1], &high) &&
           low >= -MAX_TILE_ELEMENTS && low <= high && high <= MAX_TILE_ELEMENTS;
}

/* Past the casts of signed integers that keep its value. */
static Value *uncast(Value *x)
{
    const Inst *cast = defined_by(x, OP_CAST);
    Value *from = cast ? cast->args[0] : NULL;
    bool keeps = from && ((from->type.scalar == TY_I32 && x->type.scalar == TY_I64) ||
                          (from->type.scalar == TY_I64 && x->type.scalar == TY_I32 && is_clamped(from)));
    return keeps ? uncast(from) : x;
}

/* The bounds of a box come clamped, for its mask. A test that needs no clamp leaves it to the fills that do. */
static void require_at_least(Conditions *c, Value *x, int least)
{
    int64_t low, high;
    Value *bare = uncast(x);
    if (is_clamped(bare) && constant_int(bare->def->args[1], &low) &&
        constant_int(bare->def->args[0]->def->args[1], &high) && low < least && least <= high)
        x = bare->def->args[0]->def->args[0];
    require_at_most(c, build_int(c->b, x->type, least), x);
}

static void require_not_positive(Conditions *c, Value *x)
{
    const Inst *negation = defined_by(uncast(x), OP_NEG);
    if (negation && is_clamped(negation->args[0]))
        require_at_least(c, negation->args[0], 0);
    else
        require_at_most(c, x, build_int(c->b, x->type, 0));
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

static int elements_in_unit(const LoadPlan *load)
{
    return VECTOR_BYTES / scalar_bytes(load->ring->type.pointee);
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

/* Adds each term of an i64 to sums[0] if it is steady, and else to sums[1]. */
static void sort_terms(Builder *b, Value *x, Value **sums, int depth)
{
    bool varies = !is_steady(b, x);
    if (varies && depth && defined_by(x, OP_ADD)) {
        sort_terms(b, x->def->args[0], sums, depth - 1);
        sort_terms(b, x->def->args[1], sums, depth - 1);
    } else {
        sums[varies] = build_binary(b, OP_ADD, sums[varies], x);
    }
}

/* `x` plus `steady`, with all that can leave the loop in one term. */
static Value *regrouped(Builder *b, Value *x, Value *steady)
{
    enum { MOST_DEPTH = 4 };
    Value *sums[] = {steady, build_int(b, x->type, 0)};
    sort_terms(b, x, sums, MOST_DEPTH);
    return build_binary(b, OP_ADD, sums[0], sums[1]);
}

/* An empty array may have a null address, which no tensor map can hold. */
static Value *mapped_address(Conditions *c, Value *array)
{
    Value *address = build_bitcast(c->b, array, scalar_type(TY_U64));
    require(c, build_with_int(c->b, OP_NE, address, 0));
    return address;
}

/* Sets where a RING_TMA starts, and requires that to be aligned. */
static void place_tile(Rewriter *r, Conditions *c, const LoadPlan *load, Value **args)
{
    Builder *b = &r->b;
    const Access *access = load->tma;
    Value *array = rewritten(r, load->array), *stride = rewritten(r, access->axes[1 - load->inner_axis].stride);
    Value *offset = first_offset(r, access);
    args[RECTANGLE_ARRAY] = array;
    args[RECTANGLE_STRIDE] = stride;
    args[RECTANGLE_OFFSET] = build_binary(b, OP_ADD, offset, distance_from(b, c, array, rewritten(r, access->base)));
    require_multiple(c, mapped_address(c, array), VECTOR_BYTES);
    require_multiple(c, stride, elements_in_unit(load));
    if (!load->starts_aligned)
        require_multiple(c, args[RECTANGLE_OFFSET], elements_in_unit(load));
}

/* The bounds at which a fill may stop short. Any other fails its tests. */
typedef enum { CUT_NOWHERE, CUT_ON_ALL_TRIPS, CUT_ANYWHERE } Masking;

/* How much of an axis a fill brings. */
static Value *wanted_along(Rewriter *r, Conditions *c, const LoadPlan *load, int i, Masking masking)
{
    Builder *b = &r->b;
    const Access *access = load->tma ? load->tma : load->staging.rectangle;
    const AccessAxis *axis = &access->axes[i];
    Value *extent = build_int(b, scalar_type(TY_I64), access->type.shape[i]), *zero = build_int(b, extent->type, 0);
    Value *wanted = extent, *offset = rewritten(r, axis->offset);
    if (load->ends_at_wrap[i] && masking != CUT_NOWHERE) {
        require_at_most(c, offset, build_int(b, offset->type, INT32_MAX - MAX_TILE_ELEMENTS));
        wanted = build_binary(b, OP_MIN, build_binary(b, OP_SUB, rewritten(r, axis->modulus), offset), wanted);
    } else if (axis->modulus) {
        require_at_most(c, offset, build_binary(b, OP_SUB, rewritten(r, axis->modulus), extent));
    }
    if (axis->lower)
        require_not_positive(c, rewritten(r, axis->lower));
    if (axis->upper && (masking == CUT_ANYWHERE ||
                        (masking == CUT_ON_ALL_TRIPS && is_loop_invariant(load->load->parent, axis->upper))))
        wanted = build_binary(b, OP_MIN, rewritten(r, axis->upper), wanted);
    else if (axis->upper)
        require_at_least(c, rewritten(r, axis->upper), access->type.shape[i]);
    return build_binary(b, OP_MAX, wanted, zero);
}

static void describe_tma_fill(Rewriter *r, Conditions *c, const LoadPlan *load, Value **args)
{
    Builder *b = &r->b;
    const Access *access = load->tma;
    Type number = scalar_type(TY_U64);
    require(c, rewritten(r, access->enabled));
    require(c, rewritten(r, access->exact));
    place_tile(r, c, load, args);
    args[ARG_BUFFER] = load->ring;
    Value *stride_less_one = build_with_int(b, OP_SUB, build_cast(b, args[RECTANGLE_STRIDE], TY_U64), 1);
    require_at_most(c, stride_less_one, build_int(b, number, MAX_TMA_STRIDE));

    /* A tile that is cut short is addressed from further back: see lower/tma_fill.c. */
    Value *shift = build_int(b, scalar_type(TY_I64), 0);
    for (int i = 0; i < 2; i++) {
        /* A bound that only cuts the last trip is not worth the arithmetic on every other. */
        Value *wanted = wanted_along(r, c, load, i, load->cuts_any_trip ? CUT_ANYWHERE : CUT_ON_ALL_TRIPS);
        Value *cut = build_binary(b, OP_SUB, build_int(b, wanted->type, access->type.shape[i]), wanted);
        if (i == load->inner_axis)
            require_multiple(c, cut, elements_in_unit(load));
        shift = build_binary(b, OP_SUB, shift, build_binary(b, OP_MUL, cut, rewritten(r, access->axes[i].stride)));
        args[RECTANGLE_WANTED + i] = build_cast(b, wanted, TY_I32);
    }
    args[RECTANGLE_OFFSET] = regrouped(b, args[RECTANGLE_OFFSET], shift);
    Value *reach = build_int(b, number, MAX_TMA_UNITS * elements_in_unit(load));
    require_at_most(c, build_cast(b, args[RECTANGLE_OFFSET], TY_U64), reach);
}

Value *plan_tma_fill(Rewriter *r, const LoadPlan *load, Value **args)
{
    Conditions c = {.b = &r->b};
    describe_tma_fill(r, &c, load, args);
    return all_hold(&c);
}

Value *plan_tma_fills(Rewriter *r, const LoopPlan *plan, Value **args)
{
    Conditions c = {.b = &r->b};
    for (int i = 0; i < plan->loads.count; i++, args += RECTANGLE_OPERANDS)
        if (plan->loads.items[i].tma)
            describe_tma_fill(r, &c, &plan->loads.items[i], args);
    return all_hold(&c);
}

/* ---- Unaligned rings ---- */

Value **this_trip(const Rewriter *r, const LoopPlan *plan)
{
    Value **own = NEW_ARRAY(plan->ctx, Value *, plan->slice.count);
    for (int i = 0; i < plan->slice.count; i++)
        own[i] = r->replacement[plan->slice.items[i]->id];
    return own;
}

void return_to_trip(Rewriter *r, const LoopPlan *plan, Value *const *own)
{
    for (int i = 0; i < plan->slice.count; i++)
        r->replacement[plan->slice.items[i]->id] = own[i];
}

/* Map the slice to its values on the next trip. Gives whether there is one. */
static Value *enter_next_trip(Rewriter *r, const LoopPlan *plan)
{
    Builder *b = &r->b;
    Value *index = rewritten(r, plan->body->params[0]), *step = rewritten(r, plan->loop->args[FOR_STEP]);
    Value **next = NEW_ARRAY(plan->ctx, Value *, plan->carried.count);
    for (int i = 0; i < plan->carried.count; i++)
        next[i] = slice_carries(plan, i) ? rewritten(r, plan->carried.next[i]) : NULL;
    for (int i = 0; i < plan->carried.count; i++)
        if (next[i])
            rewrite_as(r, plan->carried.param[i], next[i]);
    rewrite_as(r, plan->body->params[0], build_binary(b, OP_ADD, index, step));
    copy_slice(r, plan);
    Scalar natural = int_scalar(scalar_bits(step->type.scalar), false);
    Value *left = build_cast(b, build_binary(b, OP_SUB, rewritten(r, plan->loop->args[FOR_STOP]), index), natural);
    return build_binary(b, OP_LT, build_cast(b, step, natural), left);
}

static Value *is_a_unit_before(Builder *b, Value *here, Value *there)
{
    Type address = scalar_type(TY_U64);
    Value *unit_end = build_with_int(b, OP_ADD, build_bitcast(b, here, address), VECTOR_BYTES);
    return build_binary(b, OP_LE, unit_end, build_bitcast(b, there, address));
}

Value *build_is_followed(Rewriter *r, const LoopPlan *plan, const LoadPlan *load)
{
    Builder *b = &r->b;
    const Value *pointer = load->load->args[ARG_POINTER];
    Value **own = this_trip(r, plan), *here = rewritten(r, pointer), *has_trip = enter_next_trip(r, plan);
    Value *is_read = build_binary(b, OP_AND, build_broadcast(b, has_trip, pointer->type.rank, pointer->type.shape),
                                  rewritten(r, load->load->args[ARG_MASK]));
    Value *is_followed = build_binary(b, OP_AND, is_read, is_a_unit_before(b, here, rewritten(r, pointer)));
    return_to_trip(r, plan, own);
    return is_followed;
}

/* Sets a RING_ROWS' operands for this trip, as far as the counts. Gives a pointer past the last element, if any. */
static Value *place_rows(Rewriter *r, Conditions *c, const LoadPlan *load, Masking masking, Value **args)
{
    Builder *b = &r->b;
    const Access *access = load->staging.rectangle;
    int inner = load->inner_axis;
    require(c, rewritten(r, access->enabled));
    require(c, rewritten(r, access->exact));
    args[RECTANGLE_ARRAY] = rewritten(r, access->base);
    args[RECTANGLE_STRIDE] = rewritten(r, access->axes[1 - inner].stride);
    args[RECTANGLE_OFFSET] = first_offset(r, access);
    require_at_most(c, build_int(b, args[RECTANGLE_STRIDE]->type, elements_in_unit(load)), args[RECTANGLE_STRIDE]);
    Value *wanted[2];
    for (int i = 0; i < 2; i++) {
        wanted[i] = wanted_along(r, c, load, i, masking);
        args[RECTANGLE_WANTED + i] = build_cast(b, wanted[i], TY_I32);
    }
    Value *last_row = build_binary(b, OP_MUL, build_with_int(b, OP_SUB, wanted[1 - inner], 1), args[RECTANGLE_STRIDE]);
    Value *end = build_binary(b, OP_ADD, args[RECTANGLE_OFFSET], build_binary(b, OP_ADD, last_row, wanted[inner]));
    return build_binary(b, OP_ADDPTR, args[RECTANGLE_ARRAY], end);
}

/* Counts from the mapped array. The boxes start up to a period of rows further on, which must be within reach too. */
static void give_rows_to_tma(Rewriter *r, Conditions *c, const LoadPlan *load, Value **args)
{
    Builder *b = &r->b;
    Type number = scalar_type(TY_U64);
    Value *array = rewritten(r, load->array), *distance = distance_from(b, c, array, args[RECTANGLE_ARRAY]);
    args[RECTANGLE_ARRAY] = array;
    args[RECTANGLE_OFFSET] = build_binary(b, OP_ADD, args[RECTANGLE_OFFSET], distance);
    mapped_address(c, array);
    require_at_most(c, args[RECTANGLE_STRIDE], build_int(b, distance->type, MAX_TMA_UNITS / 2));
    Value *reach = build_int(b, number, MAX_TMA_UNITS / 2 * elements_in_unit(load));
    require_at_most(c, build_cast(b, args[RECTANGLE_OFFSET], TY_U64), reach);
}

Value *plan_rows_fill(Rewriter *r, const LoopPlan *plan, const LoadPlan *load, bool is_usual, Value **args)
{
    Builder *b = &r->b;
    Conditions now = {.b = b}, later = {.b = b}, *ahead = is_usual ? &now : &later;
    Masking masking = is_usual ? CUT_NOWHERE : CUT_ANYWHERE;
    Value *end = place_rows(r, &now, load, masking, args), **own = this_trip(r, plan), *next[ROWS_OPERANDS];
    require(ahead, enter_next_trip(r, plan));
    require(ahead, is_a_unit_before(b, end, place_rows(r, ahead, load, masking, next)));
    for (int i = RECTANGLE_WANTED; i < RECTANGLE_OPERANDS; i++)
        require_at_most(ahead, build_int(b, next[i]->type, 1), next[i]);
    return_to_trip(r, plan, own);
    if (is_usual && load->staging.by_tma)
        give_rows_to_tma(r, &now, load, args);
    args[ARG_BUFFER] = load->ring;
    args[ROWS_FOLLOWED] = all_hold(&later);
    return all_hold(&now);
}
