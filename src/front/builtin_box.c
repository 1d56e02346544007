/* Making block pointers and tensor descriptors, and the methods of descriptors. */
#include "front/box.h"
#include "front/constant.h"
#include "front/describe.h"
#include "front/library.h"
#include "front/memory.h"
#include "front/operators.h"
#include "front/tile.h"
#include "support/text.h"

/* One integer scalar for each axis, at least `bits` wide. */
static Object *axes_argument(const Call *call, int index, int rank, int bits)
{
    Evaluator *ev = call->ev;
    const Object *tuple = tuple_argument(call, index);
    if (tuple->count != rank)
        reject_argument(call, index, format_string(ev->ctx, "%d integers, one for each axis of the block", rank));
    Object *scalars[MAX_RANK];
    for (int i = 0; i < rank; i++) {
        Object *item = tuple->items[i];
        if (!is_integer(item) &&
            !(is_tile(item) && is_integer_dtype(item->dtype) && shape_elements(tile_shape(item)) == 1))
            reject_argument(call, index, "integer scalars");
        bool is_wide = bits > 32 || dtype_max(operand_dtype(ev, item)) > INT32_MAX;
        scalars[i] = reshape_tile(ev, convert_to(ev, item, is_wide ? TY_I64 : TY_I32), (Shape){0});
    }
    return new_tuple(ev, rank, scalars);
}

/* From the parameters "base shape strides". */
static void read_array(const Call *call, Shape block, Object **parts)
{
    Object *base = call->args[0];
    if (!is_scalar_tile(base) || base->dtype->kind != DTYPE_POINTER)
        reject_argument(call, 0, "a single pointer");
    if (!block.rank)
        reject_call(call, "the block must have at least one axis");
    parts[PART_BASE] = base;
    parts[PART_EXTENTS] = axes_argument(call, 1, block.rank, 64);
    parts[PART_STRIDES] = axes_argument(call, 2, block.rank, 64);
}

static Object *make_block_ptr(Call *call)
{
    enum { OFFSETS = 3, BLOCK_SHAPE, ORDER };
    Evaluator *ev = call->ev;
    Shape block = shape_argument(call, BLOCK_SHAPE);
    Object *parts[PART_COUNT] = {[PART_ROUNDING] = call->ev->none};
    read_array(call, block, parts);
    parts[PART_OFFSETS] = axes_argument(call, OFFSETS, block.rank, 32);
    /* The order is only checked: the strides say which axis is contiguous. */
    permutation_argument(call, ORDER, block.rank);
    const DType *pointer = parts[PART_BASE]->dtype;
    if (pointer->element->kind == DTYPE_BOOL)
        parts[PART_BASE] =
            convert(ev, parts[PART_BASE], pointer_dtype(ev->ctx, number_dtype(TY_I8), pointer->is_const));
    return new_box(ev, OBJ_BLOCK_POINTER, parts, block);
}

static Object *advance(Call *call)
{
    Evaluator *ev = call->ev;
    const Object *box = call->args[0];
    if (box->kind != OBJ_BLOCK_POINTER)
        reject_argument(call, 0, "a block pointer");
    int rank = box->dtype->shape.rank;
    const Object *steps = axes_argument(call, 1, rank, 32);
    Object *offsets[MAX_RANK];
    for (int i = 0; i < rank; i++)
        offsets[i] = tile_binary(ev, OPER_ADD, box->items[PART_OFFSETS]->items[i], steps->items[i]);
    Object **parts = duplicate(ev->ctx, box->items, PART_COUNT * sizeof(Object *));
    parts[PART_OFFSETS] = new_tuple(ev, rank, offsets);
    return with_items(ev, box, parts);
}

static Object *make_descriptor(Call *call)
{
    enum { STRIDES = 2, BLOCK_SHAPE, PADDING };
    Evaluator *ev = call->ev;
    Shape block = shape_argument(call, BLOCK_SHAPE);
    if (block.rank > MAX_DESCRIPTOR_RANK)
        reject_call(call, "the block must have 1 to %d axes, not %d", MAX_DESCRIPTOR_RANK, block.rank);
    Object *parts[PART_COUNT] = {[PART_ROUNDING] = call->ev->none};
    read_array(call, block, parts);
    const DType *element = parts[PART_BASE]->dtype->element;
    if ((int64_t)block.extents[block.rank - 1] * scalar_bytes(element->scalar) < DESCRIPTOR_ALIGNMENT)
        reject_call(call, "Descriptor block shape must have at least %d bytes in the last dimension",
                    DESCRIPTOR_ALIGNMENT);
    const Object *last_stride = known_value(ev, parts[PART_STRIDES]->items[block.rank - 1]);
    if (is_integer(last_stride) && last_stride->integer != 1)
        reject_argument(call, STRIDES, "1 in the last dimension");
    for (int i = 0; i < block.rank - 1; i++) {
        Object *stride = tuple_argument(call, STRIDES)->items[i];
        if (is_integer(stride) && stride->integer * scalar_bytes(element->scalar) % DESCRIPTOR_ALIGNMENT)
            reject_call(call, "Tensor descriptor strides must be %d-byte aligned, but one is %s elements of %s",
                        DESCRIPTOR_ALIGNMENT, object_str(ev, stride), dtype_text(ev->ctx, element));
    }
    parts[PART_PADDING] = padding_argument(call, PADDING, element);
    return new_box(ev, OBJ_DESCRIPTOR, parts, block);
}

static const Object *descriptor_argument(const Call *call)
{
    if (call->args[0]->kind != OBJ_DESCRIPTOR)
        reject_argument(call, 0, "a tensor descriptor");
    return call->args[0];
}

static Object *as_loaded(Evaluator *ev, const Object *descriptor, Object *block)
{
    return is_none(descriptor->items[PART_ROUNDING]) ? block
                                                     : call_member(ev, SPACE_PRELUDE, "_round_to_tf32", 1, &block);
}

static Object *descriptor_access(Call *call)
{
    const Object *descriptor = descriptor_argument(call);
    int rank = descriptor->dtype->shape.rank;
    const Object *offsets = axes_argument(call, 1, rank, 32);
    Attr attr = {.descriptor = true, .checked = (1 << rank) - 1};
    if (call->builtin->variant == OP_BOX_LOAD)
        return as_loaded(call->ev, descriptor,
                         load_box(call->ev, descriptor, offsets, descriptor->items[PART_PADDING], &attr));
    store_box(call->ev, descriptor, offsets, block_argument(call, 2, descriptor->dtype), &attr);
    return call->ev->none;
}

/* The accesses that the IR's boxes lack go through a tile of pointers. */
typedef struct {
    Object *pointer, *mask;
} Addresses;

static Object *run_of_indices(Evaluator *ev, Object *first, int count)
{
    Object *iota = new_tile(ev, build_iota(&ev->b, count), number_dtype(TY_I32));
    return tile_binary(ev, OPER_ADD, convert_to(ev, iota, TY_I64), first);
}

/* `indices` has a one-dimensional tile of i64 for each axis. */
static Addresses address(Evaluator *ev, const Object *descriptor, Object *const *indices, Shape shape)
{
    Addresses at = {descriptor->items[PART_BASE], new_bool(ev, true)};
    for (int axis = 0; axis < shape.rank; axis++) {
        Shape line = shape;
        for (int i = 0; i < shape.rank; i++)
            line.extents[i] = i == axis ? shape.extents[i] : 1;
        Object *index = reshape_tile(ev, indices[axis], line);
        Object *distance = tile_binary(ev, OPER_MUL, index, descriptor->items[PART_STRIDES]->items[axis]);
        at.pointer = tile_binary(ev, OPER_ADD, at.pointer, distance);
        at.mask = tile_binary(ev, OPER_AND, at.mask, tile_binary(ev, OPER_GE, index, new_int(ev, 0)));
        at.mask = tile_binary(ev, OPER_AND, at.mask,
                              tile_binary(ev, OPER_LT, index, descriptor->items[PART_EXTENTS]->items[axis]));
    }
    return at;
}

/* Those that sm_90 can update by a bulk copy. */
static bool has_bulk_atomic(AtomicKind kind, Scalar scalar)
{
    switch (scalar) {
    case TY_I32:
    case TY_U32:
    case TY_U64: return true;
    case TY_I64: return kind != ATOMIC_ADD;
    case TY_F16:
    case TY_BF16: return kind == ATOMIC_ADD || kind == ATOMIC_MIN || kind == ATOMIC_MAX;
    default: return scalar == TY_F32 && kind == ATOMIC_ADD;
    }
}

static Object *descriptor_atomic(Call *call)
{
    Evaluator *ev = call->ev;
    const Object *descriptor = descriptor_argument(call);
    Shape shape = descriptor->dtype->shape;
    const Object *offsets = axes_argument(call, 1, shape.rank, 64);
    Object *value = block_argument(call, 2, descriptor->dtype), *indices[MAX_RANK] = {0};
    for (int i = 0; i < shape.rank; i++)
        indices[i] = run_of_indices(ev, offsets->items[i], shape.extents[i]);
    Addresses at = address(ev, descriptor, indices, shape);
    Attr attr = {.atomic = (AtomicKind)call->builtin->variant, .order = ORDER_RELAXED};
    if (!has_bulk_atomic(attr.atomic, value->dtype->scalar))
        reject_call(call, "the type %s is not supported", dtype_text(ev->ctx, value->dtype));
    if (update_atomically(ev, at.pointer, at.mask, value, &attr))
        return ev->none;
    Object *arguments[] = {new_string(ev, attr.atomic == ATOMIC_MIN ? "min" : "max"), at.pointer, value, at.mask};
    return call_member(ev, SPACE_PRELUDE, "_atomic_extreme", COUNT_OF(arguments), arguments);
}

/* From the parameters "x_offsets y_offset", the first of which is at `index`. */
static Addresses address_rows(const Call *call, int index)
{
    Evaluator *ev = call->ev;
    const Object *descriptor = descriptor_argument(call);
    Shape shape = descriptor->dtype->shape;
    if (shape.rank != 2 || shape.extents[0] != 1)
        reject_call(call, "the descriptor's block must be one row, not %s", shape_text(ev->ctx, shape));
    Object *rows = tile_argument(call, index);
    if (tile_rank(rows) != 1 || !is_integer_dtype(rows->dtype))
        reject_argument(call, index, "a one-dimensional tile of integers");
    shape.extents[0] = tile_shape(rows).extents[0];
    Object *columns = run_of_indices(ev, axes_argument(call, index + 1, 1, 64)->items[0], shape.extents[1]);
    return address(ev, descriptor, (Object *[]){convert_to(ev, rows, TY_I64), columns}, shape);
}

static Object *descriptor_gather(Call *call)
{
    Addresses at = address_rows(call, 1);
    Object *other = broadcast_tile(call->ev, call->args[0]->items[PART_PADDING], tile_shape(at.pointer));
    return as_loaded(call->ev, call->args[0], load_tile(call->ev, at.pointer, at.mask, other, NULL));
}

static Object *descriptor_scatter(Call *call)
{
    Evaluator *ev = call->ev;
    Addresses at = address_rows(call, 2);
    const DType *block = block_dtype(ev->ctx, at.pointer->dtype->element, tile_shape(at.pointer));
    store_tile(ev, at.pointer, at.mask, block_argument(call, 1, block), NULL);
    return ev->none;
}

const Builtin box_builtins[] = {
    {"tl.make_block_ptr", "base shape strides offsets block_shape order", make_block_ptr, 0},
    {"tl.advance", "base offsets", advance, 0},
    {"tl.make_tensor_descriptor", "base shape strides block_shape padding_option?", make_descriptor, 0},
    {"tl.load_tensor_descriptor", "desc offsets", descriptor_access, OP_BOX_LOAD},
    {"tl.store_tensor_descriptor", "desc offsets value", descriptor_access, OP_BOX_STORE},
    {"descriptor.load", "self offsets", descriptor_access, OP_BOX_LOAD},
    {"descriptor.store", "self offsets value", descriptor_access, OP_BOX_STORE},
    {"descriptor.atomic_add", "self offsets value", descriptor_atomic, ATOMIC_ADD},
    {"descriptor.atomic_min", "self offsets value", descriptor_atomic, ATOMIC_MIN},
    {"descriptor.atomic_max", "self offsets value", descriptor_atomic, ATOMIC_MAX},
    {"descriptor.atomic_and", "self offsets value", descriptor_atomic, ATOMIC_AND},
    {"descriptor.atomic_or", "self offsets value", descriptor_atomic, ATOMIC_OR},
    {"descriptor.atomic_xor", "self offsets value", descriptor_atomic, ATOMIC_XOR},
    {"descriptor.gather", "self x_offsets y_offset", descriptor_gather, 0},
    {"descriptor.scatter", "self value x_offsets y_offset", descriptor_scatter, 0},
    {0},
};
