/* Each tile grows at the far end of each axis, and what the added elements hold is of no concern. They are masked
 * wherever they would reach memory or a real element, and ops that move elements by position become a GATHER. */
#include <math.h>

#include "ir/rewrite.h"
#include "opt/opt.h"
#include "support/bits.h"

static int pad(int extent)
{
    return 1 << bit_length((uint64_t)extent - 1);
}

static bool is_whole(const Type *type)
{
    return is_power_of_two((uint64_t)type_elements(type));
}

/* The types of the old body are padded in place, so that most instructions need only be copied. */
static const Type *true_type(const Rewriter *r, const Value *old)
{
    return (const Type *)r->data + old->id;
}

static void pad_values(Context *ctx, const Loc *at, int count, Value *const *values, Type *true_types)
{
    for (int i = 0; i < count; i++) {
        Type *type = &values[i]->type;
        true_types[values[i]->id] = *type;
        for (int axis = 0; axis < type->rank; axis++)
            type->shape[axis] = pad(type->shape[axis]);
        if (type_elements(type) > MAX_TILE_ELEMENTS)
            fail_as(ctx, FAULT_RESOURCES, at, "%s has more than %d elements once each extent is a power of two",
                    type_text(ctx, &true_types[values[i]->id]), MAX_TILE_ELEMENTS);
    }
}

static void pad_types(Context *ctx, const Block *block, Type *true_types)
{
    pad_values(ctx, block->owner ? block->owner->loc : NULL, block->nparams, block->params, true_types);
    FOR_INSTS(inst, block) {
        pad_values(ctx, inst->loc, inst->nresults, inst->results, true_types);
        for (int i = 0; i < inst->nblocks; i++)
            pad_types(ctx, inst->blocks[i], true_types);
    }
}

static Value *along(Builder *b, Value *x, int axis, const Type *shape)
{
    return build_along_axis(b, x, axis, shape->rank, shape->shape);
}

/* Which elements of the old value's replacement are real, along the axes in a bit set. */
static Value *real_elements(Rewriter *r, const Value *old, unsigned axes)
{
    Builder *b = &r->b;
    Value *mask = build_bits(b, with_scalar(old->type, TY_I1), 1);
    for (int axis = 0; axis < old->type.rank; axis++) {
        int extent = true_type(r, old)->shape[axis];
        if ((axes >> axis & 1) && extent != pad(extent)) {
            Value *real = build_with_int(b, OP_LT, build_iota(b, pad(extent)), extent);
            mask = build_binary(b, OP_AND, mask, along(b, real, axis, &old->type));
        }
    }
    return mask;
}

static Value *fill_padding(Rewriter *r, const Value *old, int axis, Value *filler)
{
    return build_select(&r->b, real_elements(r, old, 1U << axis), rewritten(r, old), filler);
}

/* Copy `inst` with another value as one of its operands. */
static bool copy_with(Rewriter *r, Inst *inst, int position, Value *operand)
{
    Value **args = rewritten_list(r, inst->nargs, inst->args, 0);
    args[position] = operand;
    const Type *type = inst->nresults ? &inst->results[0]->type : NULL;
    Inst *copy = build_inst(&r->b, inst->op, inst->nargs, args, inst->nresults, type, &inst->attr);
    if (inst->nblocks)
        attach_block(copy, copy_block(r, inst->blocks[0], r->b.block));
    if (type)
        rewrite_as(r, inst->results[0], copy->results[0]);
    return true;
}

/* ---- Ops that move elements ---- */

static Value *gather(Builder *b, Value *source, int axis, Value *index)
{
    Type type = with_shape(source->type, index->type.rank, index->type.shape);
    return build(b, OP_GATHER, type, 2, (Value *[]){source, index}, &(Attr){.axis = axis});
}

static bool is_unaligned_slice(const Inst *inst)
{
    return inst->op == OP_SLICE && inst->attr.start % pad(inst->results[0]->type.shape[inst->attr.axis]);
}

static Value *pad_slice(Rewriter *r, const Inst *inst)
{
    const Type *type = &inst->results[0]->type;
    int axis = inst->attr.axis;
    Value *index = build_with_int(&r->b, OP_ADD, build_iota(&r->b, type->shape[axis]), inst->attr.start);
    return gather(&r->b, rewritten(r, inst->args[0]), axis, along(&r->b, index, axis, type));
}

static Value *pad_concat(Rewriter *r, const Inst *inst)
{
    Builder *b = &r->b;
    const Type *type = &inst->results[0]->type;
    int axis = inst->attr.axis, half = true_type(r, inst->args[0])->shape[axis];
    Value *both = build(b, OP_CONCAT, *type, 2, rewritten_list(r, 2, inst->args, 0), &inst->attr);
    if (half == pad(half))
        return both;
    Value *index = build_iota(b, type->shape[axis]), *in_first_half = build_with_int(b, OP_LT, index, half);
    index = build_select(b, in_first_half, index, build_with_int(b, OP_ADD, index, pad(half) - half));
    return gather(b, both, axis, along(b, index, axis, type));
}

/* Merge each axis that needs no padding into the one before. Two shapes that are then equal are padded alike. */
static Type merge_whole_axes(const Type *type)
{
    Type merged = {.rank = 1, .shape = {1}};
    for (int axis = 0; axis < type->rank; axis++) {
        int extent = type->shape[axis];
        if (extent == pad(extent) || type_elements(&merged) == 1)
            merged.shape[merged.rank - 1] *= extent;
        else
            merged.shape[merged.rank++] = extent;
    }
    return merged;
}

/* Where each element of one padded shape is in another, both flattened. */
static Value *positions_in(Builder *b, const Type *source, const Type *target, int count)
{
    Value *place = build_iota(b, count), *number = build_int(b, place->type, 0), *position = number;
    for (int axis = target->rank - 1; axis >= 0; axis--) {
        int extent = pad(target->shape[axis]);
        Value *index = build_with_int(b, OP_AND, place, extent - 1);
        number = build_binary(b, OP_ADD, number, build_with_int(b, OP_MUL, index, elements_after(target, axis)));
        place = build_with_int(b, OP_SHR, place, trailing_zeros((uint64_t)extent));
    }
    for (int axis = 0; axis < source->rank; axis++) {
        Value *index = build_with_int(b, OP_DIV, number, elements_after(source, axis));
        position = build_with_int(b, OP_MUL, position, pad(source->shape[axis]));
        position = build_binary(b, OP_ADD, position, build_with_int(b, OP_REM, index, source->shape[axis]));
    }
    return position;
}

static Value *pad_reshape(Rewriter *r, const Inst *inst)
{
    Builder *b = &r->b;
    const Type *type = &inst->results[0]->type;
    Type source = merge_whole_axes(true_type(r, inst->args[0]));
    Type target = merge_whole_axes(true_type(r, inst->results[0]));
    Value *x = rewritten(r, inst->args[0]);
    if (!same_shape(&source, &target)) {
        Value *flat = build_reshape(b, x, 1, (int[]){type_elements(&x->type)});
        x = gather(b, flat, 0, positions_in(b, &source, &target, type_elements(type)));
    }
    return build_reshape(b, x, type->rank, type->shape);
}

/* ---- Ops that combine elements ---- */

static Value *pad_dot(Rewriter *r, const Inst *inst)
{
    Value **args = rewritten_list(r, inst->nargs, inst->args, 0);
    for (int i = 0; i < 2; i++)
        args[i] = fill_padding(r, inst->args[i], args[i]->type.rank - 1 - i, build_bits(&r->b, args[i]->type, 0));
    return build(&r->b, OP_DOT, args[2]->type, inst->nargs, args, &inst->attr);
}

/* What a combining op leaves its other operand unchanged by, or NULL. */
static Value *neutral_element(Builder *b, const Inst *op, Type type)
{
    bool is_float = scalar_is_float(type.scalar);
    uint64_t sign = scalar_is_signed(type.scalar) ? (uint64_t)1 << (scalar_bits(type.scalar) - 1) : 0;
    switch (op->op) {
    case OP_ADD: return op->attr.rounding == ROUND_DOWN ? build_bits(b, type, 0) : build_float(b, type, -0.0);
    case OP_MUL: return build_int(b, type, 1);
    case OP_AND: return build_bits(b, type, UINT64_MAX);
    case OP_OR:
    case OP_XOR: return build_bits(b, type, 0);
    case OP_MIN:
    case OP_MAX:
        if (is_float)
            return build_float(b, type, !op->attr.propagate_nan ? NAN : op->op == OP_MIN ? INFINITY : -INFINITY);
        return build_bits(b, type, op->op == OP_MIN ? ~sign : sign);
    default: return NULL;
    }
}

static Value **combine(Rewriter *r, const Block *old)
{
    rewrite_contents(r, old);
    return rewritten_list(r, old->last->nargs, old->last->args, 1);
}

/* The user's combination where `both` holds, and `fallback` elsewhere. A block that could trap or be noticed must
 * not see the padding at all. */
static Value **combine_if(Rewriter *r, const Inst *inst, Value *both, Value *const *fallback, const Type *types)
{
    Builder *b = &r->b;
    int count = inst->nargs;
    if (is_pure(inst)) {
        Value **values = combine(r, inst->blocks[0]);
        for (int i = 0; i < count; i++)
            values[i] = build_select(b, both, values[i], fallback[i]);
        return values;
    }
    Block *outer = b->block;
    Inst *choice = build_inst(b, OP_IF, 1, &both, count, types, NULL);
    for (int i = 0; i < 2; i++) {
        attach_block(choice, b->block = new_block(b->kernel, outer, 0, NULL));
        build_yield(b, count, i ? fallback : combine(r, inst->blocks[0]));
    }
    b->block = outer;
    Value **values = NEW_ARRAY(b->kernel->ctx, Value *, count + 1);
    for (int i = 0; i < count; i++)
        values[i] = choice->results[i];
    return values;
}

/* The block of a combination that carries one more value: whether the others are real. */
static Block *flagged_block(Rewriter *r, const Inst *inst)
{
    Builder *b = &r->b;
    int count = inst->nargs, width = count + 1;
    const Block *old = inst->blocks[0];
    Type *types = NEW_ARRAY(b->kernel->ctx, Type, 2 * width);
    for (int i = 0; i < width; i++)
        types[i] = types[width + i] = i < count ? old->params[i]->type : scalar_type(TY_I1);
    Block *outer = b->block, *block = b->block = new_block(b->kernel, outer, 2 * width, types);
    Value *const *earlier = block->params, *const *later = block->params + width;
    Value **fallback = NEW_ARRAY(b->kernel->ctx, Value *, count);
    for (int i = 0; i < count; i++) {
        rewrite_as(r, old->params[i], earlier[i]);
        rewrite_as(r, old->params[count + i], later[i]);
        fallback[i] = build_select(b, earlier[count], earlier[i], later[i]);
    }
    Value **values = combine_if(r, inst, build_binary(b, OP_AND, earlier[count], later[count]), fallback, types);
    values[count] = build_binary(b, OP_OR, earlier[count], later[count]);
    build_yield(b, width, values);
    b->block = outer;
    return block;
}

static bool pad_combination(Rewriter *r, Inst *inst)
{
    const Value *tile = inst->args[0];
    int axis = inst->attr.axis, count = inst->nargs;
    bool meets_padding =
        true_type(r, tile)->shape[axis] != tile->type.shape[axis] && (inst->op == OP_REDUCE || inst->attr.reverse);
    if (is_whole(true_type(r, tile)) || (!meets_padding && is_pure(inst)))
        return false;
    const Inst *op = simple_combiner(inst);
    Value *neutral = op ? neutral_element(&r->b, op, tile->type) : NULL;
    if (neutral)
        return copy_with(r, inst, 0, fill_padding(r, tile, axis, neutral));

    Value **args = rewritten_list(r, count, inst->args, 1);
    args[count] = real_elements(r, tile, ~0U);
    Type *types = NEW_ARRAY(r->b.kernel->ctx, Type, count + 1);
    for (int i = 0; i <= count; i++)
        types[i] = i < count ? inst->results[i]->type : with_scalar(types[0], TY_I1);
    Block *block = flagged_block(r, inst);
    Inst *copy = build_inst(&r->b, inst->op, count + 1, args, count + 1, types, &inst->attr);
    attach_block(copy, block);
    for (int i = 0; i < count; i++)
        rewrite_as(r, inst->results[i], copy->results[i]);
    return true;
}

/* ---- Effects ---- */

static bool pad_mask(Rewriter *r, Inst *inst)
{
    const Value *mask = inst->args[ARG_MASK];
    return copy_with(r, inst, ARG_MASK, build_binary(&r->b, OP_AND, rewritten(r, mask), real_elements(r, mask, ~0U)));
}

static bool pad_assertion(Rewriter *r, Inst *inst)
{
    Value *padding = build_with_int(&r->b, OP_XOR, real_elements(r, inst->args[0], ~0U), 1);
    return copy_with(r, inst, 0, build_binary(&r->b, OP_OR, rewritten(r, inst->args[0]), padding));
}

static bool has_padded_operand(const Rewriter *r, const Inst *inst)
{
    for (int i = 0; i < inst->nargs; i++)
        if (!is_whole(true_type(r, inst->args[i])))
            return true;
    return false;
}

/* One list of extents must serve all the operands, so tiles of different shapes are printed separately. */
static bool pad_print(Rewriter *r, const Inst *inst)
{
    for (int first = 0, end; first < inst->nargs; first = end) {
        const Type *type = true_type(r, inst->args[first]);
        for (end = first + 1; end < inst->nargs && same_shape(type, true_type(r, inst->args[end]));)
            end++;
        Attr attr = inst->attr;
        for (int axis = 0; axis < type->rank; axis++)
            attr.list[axis] = type->shape[axis];
        build_inst(&r->b, OP_PRINT, end - first, rewritten_list(r, end - first, inst->args + first, 0), 0, NULL, &attr);
    }
    return true;
}

static bool result_is(Rewriter *r, const Inst *inst, Value *value)
{
    rewrite_as(r, inst->results[0], value);
    return true;
}

static bool pad_inst(Rewriter *r, Inst *inst)
{
    if (is_unaligned_slice(inst))
        return result_is(r, inst, pad_slice(r, inst));
    if (!has_padded_operand(r, inst))
        return false;
    switch (inst->op) {
    case OP_RESHAPE: return result_is(r, inst, pad_reshape(r, inst));
    case OP_CONCAT: return result_is(r, inst, pad_concat(r, inst));
    case OP_DOT: return result_is(r, inst, pad_dot(r, inst));
    case OP_REDUCE:
    case OP_SCAN: return pad_combination(r, inst);
    case OP_HISTOGRAM:
    case OP_LOAD:
    case OP_STORE:
    case OP_ATOMIC:
    case OP_ATOMIC_CAS: return pad_mask(r, inst);
    case OP_ASSERT: return pad_assertion(r, inst);
    case OP_PRINT: return pad_print(r, inst);
    case OP_ASM:
        if (!inst->attr.is_pure)
            fail(r->b.kernel->ctx, inst->loc, "inline assembly with side effects needs extents that are powers of two");
        return false;
    default: return false;
    }
}

static bool needs_padding(const Inst *inst)
{
    for (int i = 0; i < inst->nresults; i++)
        if (!is_whole(&inst->results[i]->type))
            return true;
    return is_unaligned_slice(inst);
}

void pad_extents(Kernel *kernel)
{
    if (!any_inst(kernel->body, needs_padding))
        return;
    expand_boxes(kernel); /* a box has no mask to restrict */
    Type *true_types = NEW_ARRAY(kernel->ctx, Type, kernel->nvalues);
    pad_types(kernel->ctx, kernel->body, true_types);
    rewrite_kernel(kernel, pad_inst, true_types);
    remove_dead_code(kernel);
}
