#include "front/tile.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "front/describe.h"

/* fp8e4b15 is the upper byte of an fp16 that has lost the top bit of its exponent. */
enum { F16_SIGN = 0x8000, F16_MAGNITUDE = 0x7FFF, E4B15_SHIFT = 7, E4B15_MAGNITUDE = 0x7F, E4B15_LARGEST = 0x3F00 };

Shape tile_shape(const Object *tile)
{
    Shape shape = {.rank = tile->value->type.rank};
    memcpy(shape.extents, tile->value->type.shape, sizeof shape.extents);
    return shape;
}

int tile_rank(const Object *tile)
{
    return tile->value->type.rank;
}

const DType *tile_type(Evaluator *ev, const Object *tile)
{
    return block_dtype(ev->ctx, tile->dtype, tile_shape(tile));
}

bool is_scalar_tile(const Object *object)
{
    return is_tile(object) && tile_rank(object) == 0;
}

bool same_tile_type(const Object *a, const Object *b)
{
    return dtype_equal(a->dtype, b->dtype) && same_shape(&a->value->type, &b->value->type);
}

static void check_size(Evaluator *ev, Shape shape)
{
    if (shape_elements(shape) > MAX_TILE_ELEMENTS)
        reject(ev, "a tile of shape %s has more than the %d elements allowed", shape_text(ev->ctx, shape),
               MAX_TILE_ELEMENTS);
}

Type shaped_type(Evaluator *ev, const DType *dtype, Shape shape)
{
    const DType *number = dtype;
    while (number->kind == DTYPE_POINTER)
        number = number->element;
    if (number->is_foreign)
        reject(ev, "the type %s is not supported in this architecture", number->name);
    if (!is_number_dtype(number))
        reject(ev, "a tile cannot hold elements of type %s", dtype_text(ev->ctx, dtype));
    check_size(ev, shape);
    return with_shape(stored_type(dtype), shape.rank, shape.extents);
}

const DType *operand_dtype(Evaluator *ev, Object *operand)
{
    static const Scalar integers[] = {TY_I32, TY_U32, TY_I64, TY_U64};
    if (is_tile(operand))
        return operand->dtype;
    if (operand->kind == OBJ_BOOL)
        return number_dtype(TY_I1);
    if (operand->kind == OBJ_FLOAT) {
        double size = fabs(operand->real);
        return number_dtype(isfinite(size) && size != 0 && (size < FLT_MIN || size > FLT_MAX) ? TY_F64 : TY_F32);
    }
    if (operand->kind != OBJ_INT)
        reject(ev, "expected a tile or a number, but found %s", describe(ev, operand));
    for (int i = 0; i < COUNT_OF(integers); i++) {
        const DType *dtype = number_dtype(integers[i]);
        if (dtype_min(dtype) <= operand->integer && operand->integer <= dtype_max(dtype))
            return dtype;
    }
    reject(ev, "%s does not fit in 64 bits", describe(ev, operand));
}

Shape operand_shape(const Object *operand)
{
    return is_tile(operand) ? tile_shape(operand) : (Shape){0};
}

Object *to_tile(Evaluator *ev, Object *operand)
{
    if (is_tile(operand))
        return operand;
    const DType *dtype = operand_dtype(ev, operand);
    if (operand->kind == OBJ_FLOAT)
        return new_tile(ev, build_float(&ev->b, stored_type(dtype), operand->real), dtype);
    return int_tile(ev, dtype->scalar, (int64_t)(uint64_t)operand->integer);
}

Object *int_tile(Evaluator *ev, Scalar scalar, int64_t number)
{
    return new_tile(ev, build_int(&ev->b, scalar_type(scalar), number), number_dtype(scalar));
}

Object *zero_tile(Evaluator *ev, const DType *dtype, Shape shape)
{
    if (dtype->kind == DTYPE_POINTER)
        return convert(ev, zero_tile(ev, number_dtype(TY_U64), shape), dtype);
    return new_tile(ev, build_bits(&ev->b, shaped_type(ev, dtype, shape), 0), dtype);
}

Object *numbers_to_tiles(Evaluator *ev, Object *object)
{
    if (object->kind != OBJ_TUPLE)
        return is_number(object) ? to_tile(ev, object) : object;
    Object **items = NEW_ARRAY(ev->ctx, Object *, object->count);
    for (int i = 0; i < object->count; i++)
        items[i] = numbers_to_tiles(ev, object->items[i]);
    return with_items(ev, object, items);
}

static Value *with_constant(Builder *b, Op op, Value *x, int constant)
{
    return build_binary(b, op, x, build_int(b, x->type, constant));
}

static Value *e4b15_to_half(Builder *b, Value *byte)
{
    Value *bits = build_cast(b, byte, TY_U16);
    Value *sign = with_constant(b, OP_AND, with_constant(b, OP_SHL, bits, 8), F16_SIGN);
    Value *magnitude = with_constant(b, OP_SHL, with_constant(b, OP_AND, bits, E4B15_MAGNITUDE), E4B15_SHIFT);
    return build_bitcast(b, build_binary(b, OP_OR, sign, magnitude), scalar_type(TY_F16));
}

/* Saturates, and rounds ties away from zero, as Triton does. */
static Value *half_to_e4b15(Builder *b, Value *half, Rounding rounding)
{
    Value *bits = build_bitcast(b, half, scalar_type(TY_U16));
    Value *sign = with_constant(b, OP_SHR, with_constant(b, OP_AND, bits, F16_SIGN), 8);
    Value *magnitude = with_constant(b, OP_MIN, with_constant(b, OP_AND, bits, F16_MAGNITUDE), E4B15_LARGEST);
    if (rounding != ROUND_ZERO)
        magnitude = with_constant(b, OP_ADD, magnitude, 1 << (E4B15_SHIFT - 1));
    return build_cast(b, build_binary(b, OP_OR, sign, with_constant(b, OP_SHR, magnitude, E4B15_SHIFT)), TY_U8);
}

static Object *convert_pointer(Evaluator *ev, Object *tile, const DType *to)
{
    const DType *from = tile->dtype;
    if (from->kind == DTYPE_FLOAT || to->kind == DTYPE_FLOAT || (to->kind == DTYPE_INT && dtype_bits(to) != 64))
        reject(ev, "%s cannot be converted to %s", dtype_text(ev->ctx, from), dtype_text(ev->ctx, to));
    if (to->kind == DTYPE_BOOL)
        return convert(ev, convert_to(ev, tile, TY_U64), to);
    Value *bits = dtype_bits(from) == 64 ? tile->value : build_cast(&ev->b, tile->value, TY_U64);
    return new_tile(ev, build_bitcast(&ev->b, bits, stored_type(to)), to);
}

Object *convert_rounding(Evaluator *ev, Object *operand, const DType *to, Rounding rounding)
{
    if (is_tile(operand) && dtype_equal(operand->dtype, to))
        return operand;
    Type type = shaped_type(ev, to, operand_shape(operand));
    /* Triton would round the number to fp32 first, which only loses digits. */
    if (operand->kind == OBJ_FLOAT && to->scalar == TY_F64)
        return new_tile(ev, build_float(&ev->b, type, operand->real), to);
    if (operand->kind == OBJ_FLOAT && is_integer_dtype(to))
        operand = convert_to(ev, operand, TY_F64);
    Object *tile = to_tile(ev, operand);
    if (tile->dtype == to)
        return tile;
    if (tile->dtype->kind == DTYPE_POINTER || to->kind == DTYPE_POINTER)
        return convert_pointer(ev, tile, to);
    const DType *half = number_dtype(TY_F16);
    if (is_emulated_dtype(tile->dtype))
        return convert_rounding(ev, new_tile(ev, e4b15_to_half(&ev->b, tile->value), half), to, rounding);
    if (is_emulated_dtype(to))
        return new_tile(ev, half_to_e4b15(&ev->b, convert_rounding(ev, tile, half, ROUND_ZERO)->value, rounding), to);
    /* As in Triton, whose narrowest conversion gives 16 bits: a byte is the low half of that, and so wraps. */
    if (tile->dtype->kind == DTYPE_FLOAT && to->kind == DTYPE_INT && dtype_bits(to) == 8)
        tile = convert_to(ev, tile, int_scalar(16, is_signed_dtype(to)));
    Attr attr = {.rounding = to->kind == DTYPE_FLOAT ? rounding : ROUND_ANY};
    return new_tile(ev, build(&ev->b, OP_CAST, type, 1, &tile->value, &attr), to);
}

Object *convert(Evaluator *ev, Object *operand, const DType *to)
{
    return convert_rounding(ev, operand, to, ROUND_ANY);
}

Object *convert_to(Evaluator *ev, Object *operand, Scalar to)
{
    return convert(ev, operand, number_dtype(to));
}

Object *reinterpret(Evaluator *ev, Object *operand, const DType *to)
{
    Object *tile = to_tile(ev, operand);
    if (tile->dtype->kind == DTYPE_POINTER || to->kind == DTYPE_POINTER)
        return convert(ev, tile, to);
    Type element = shaped_type(ev, to, (Shape){0});
    if (dtype_bits(tile->dtype) != dtype_bits(to))
        reject(ev, "cannot bitcast %s, which has %d bits, to %s, which has %d", tile->dtype->name,
               dtype_bits(tile->dtype), to->name, dtype_bits(to));
    return new_tile(ev, tile->dtype->scalar == to->scalar ? tile->value : build_bitcast(&ev->b, tile->value, element),
                    to);
}

/* With axes of extent 1 in front. */
static Shape raise_rank(Shape shape, int rank)
{
    Shape raised = {.rank = rank};
    for (int i = 0, added = rank - shape.rank; i < rank; i++)
        raised.extents[i] = i < added ? 1 : shape.extents[i - added];
    return raised;
}

Shape common_shape(Evaluator *ev, Shape a, Shape b)
{
    Shape common = a.rank < b.rank ? raise_rank(a, b.rank) : a;
    Shape other = raise_rank(b, common.rank);
    for (int i = 0; i < common.rank; i++)
        if (common.extents[i] == 1)
            common.extents[i] = other.extents[i];
    if (!broadcasts_to(b, common))
        reject(ev, "the shapes %s and %s are incompatible: they cannot be broadcast together", shape_text(ev->ctx, a),
               shape_text(ev->ctx, b));
    return common;
}

Shape common_shape_of(Evaluator *ev, int count, Object *const *operands)
{
    Shape shape = {0};
    for (int i = 0; i < count; i++)
        if (is_tile(operands[i]) && tile_rank(operands[i]))
            shape = common_shape(ev, shape, tile_shape(operands[i]));
    return shape;
}

bool broadcasts_to(Shape from, Shape to)
{
    if (from.rank > to.rank)
        return false;
    from = raise_rank(from, to.rank);
    for (int i = 0; i < to.rank; i++)
        if (from.extents[i] != 1 && from.extents[i] != to.extents[i])
            return false;
    return true;
}

Object *broadcast_tile(Evaluator *ev, Object *operand, Shape shape)
{
    Object *tile = to_tile(ev, operand);
    Shape from = tile_shape(tile);
    if (shape_equal(from, shape))
        return tile;
    if (!broadcasts_to(from, shape))
        reject(ev, "the shape %s cannot be broadcast to %s", shape_text(ev->ctx, from), shape_text(ev->ctx, shape));
    check_size(ev, shape);
    if (from.rank)
        tile = reshape_tile(ev, tile, raise_rank(from, shape.rank));
    return new_tile(ev, build_broadcast(&ev->b, tile->value, shape.rank, shape.extents), tile->dtype);
}

Object *reshape_tile(Evaluator *ev, Object *tile, Shape shape)
{
    Shape from = tile_shape(tile);
    if (shape_equal(from, shape))
        return tile;
    if (shape_elements(from) != shape_elements(shape))
        reject(ev, "the shape %s cannot be reshaped to %s: that changes the total number of elements",
               shape_text(ev->ctx, from), shape_text(ev->ctx, shape));
    return new_tile(ev, build_reshape(&ev->b, tile->value, shape.rank, shape.extents), tile->dtype);
}

Object *permute_tile(Evaluator *ev, Object *tile, const int *order)
{
    return tile_rank(tile) ? new_tile(ev, build_permute(&ev->b, tile->value, order), tile->dtype) : tile;
}

Object *slice_tile(Evaluator *ev, Object *tile, int axis, int start, int extent)
{
    Type type = tile->value->type;
    if (extent == type.shape[axis])
        return tile;
    type.shape[axis] = extent;
    return new_tile(ev, build(&ev->b, OP_SLICE, type, 1, &tile->value, &(Attr){.axis = axis, .start = start}),
                    tile->dtype);
}

Object *concat_tiles(Evaluator *ev, Object *first, Object *second, int axis)
{
    Shape shape = tile_shape(first);
    shape.extents[axis] *= 2;
    Type type = shaped_type(ev, first->dtype, shape);
    return new_tile(ev,
                    build(&ev->b, OP_CONCAT, type, 2, (Value *[]){first->value, second->value}, &(Attr){.axis = axis}),
                    first->dtype);
}

Shape insert_axis(Evaluator *ev, Shape shape, int axis)
{
    if (shape.rank == MAX_RANK)
        reject(ev, "a tile cannot have more than %d axes", MAX_RANK);
    for (int i = shape.rank++; i > axis; i--)
        shape.extents[i] = shape.extents[i - 1];
    shape.extents[axis] = 1;
    return shape;
}

Shape remove_axis(Shape shape, int axis)
{
    for (int i = axis + 1; i < shape.rank; i++)
        shape.extents[i - 1] = shape.extents[i];
    shape.extents[--shape.rank] = 0;
    return shape;
}
