#include "front/memory.h"

#include "front/operators.h"
#include "front/tile.h"

const DType *memory_dtype(const DType *pointee)
{
    return pointee->kind == DTYPE_POINTER ? number_dtype(TY_U64) : pointee;
}

Value *value_for_memory(Evaluator *ev, Object *tile)
{
    return convert(ev, tile, memory_dtype(tile->dtype))->value;
}

Object *tile_from_memory(Evaluator *ev, Value *value, const DType *pointee)
{
    return convert(ev, new_tile(ev, value, memory_dtype(pointee)), pointee);
}

void require_writable(Evaluator *ev, const Object *pointer)
{
    if (pointer->dtype->is_const)
        reject(ev, "Cannot store to a constant pointer");
}

static Object *access_memory(Evaluator *ev, Op op, Object *pointer, Object *mask, Object *value, const Attr *attr)
{
    Value *args[] = {pointer->value, mask->value, value_for_memory(ev, value)};
    if (op != OP_LOAD)
        require_writable(ev, pointer);
    const Inst *inst = build_inst(&ev->b, op, 3, args, op != OP_STORE, &args[ARG_VALUE]->type, attr);
    return op == OP_STORE ? NULL : tile_from_memory(ev, inst->results[0], value->dtype);
}

Object *load_tile(Evaluator *ev, Object *pointer, Object *mask, Object *other, const Attr *attr)
{
    return access_memory(ev, OP_LOAD, pointer, mask, other, attr);
}

void store_tile(Evaluator *ev, Object *pointer, Object *mask, Object *value, const Attr *attr)
{
    access_memory(ev, OP_STORE, pointer, mask, value, attr);
}

static Object *update_bits(Evaluator *ev, Object *pointer, Object *mask, Object *value, bool is_signed,
                           const Attr *attr)
{
    const DType *bits = number_dtype(int_scalar(dtype_bits(value->dtype), is_signed));
    if (attr->atomic != ATOMIC_LOAD)
        require_writable(ev, pointer);
    pointer = convert(ev, pointer, pointer_dtype(ev->ctx, bits, false));
    return reinterpret(ev, access_memory(ev, OP_ATOMIC, pointer, mask, reinterpret(ev, value, bits), attr),
                       value->dtype);
}

Object *move_atomically(Evaluator *ev, Object *pointer, Object *mask, Object *value, const Attr *attr)
{
    Object *stored = value->dtype->kind == DTYPE_BOOL ? convert_to(ev, value, TY_I8) : value;
    bool is_signed = stored->dtype->kind == DTYPE_FLOAT || is_signed_dtype(stored->dtype);
    return convert(ev, update_bits(ev, pointer, mask, stored, is_signed, attr), value->dtype);
}

/* Against a value whose sign bit is clear, floats are ordered as signed integers are; against one whose sign bit is
 * set, in the reverse of the order of unsigned integers. */
static Object *update_float_extreme(Evaluator *ev, Object *pointer, Object *mask, Object *value, const Attr *attr)
{
    Object *bits = reinterpret(ev, value, number_dtype(int_scalar(dtype_bits(value->dtype), true)));
    Object *negative = tile_binary(ev, OPER_LT, bits, new_int(ev, 0));
    Object *positive = apply_unary(ev, OPER_NOT, negative);
    Attr reversed = *attr;
    reversed.atomic = attr->atomic == ATOMIC_MAX ? ATOMIC_MIN : ATOMIC_MAX;
    Object *if_positive = update_bits(ev, pointer, tile_binary(ev, OPER_AND, mask, positive), value, true, attr);
    Object *if_negative = update_bits(ev, pointer, tile_binary(ev, OPER_AND, mask, negative), value, false, &reversed);
    return tile_select(ev, negative, if_negative, if_positive);
}

Object *update_atomically(Evaluator *ev, Object *pointer, Object *mask, Object *value, const Attr *attr)
{
    AtomicKind kind = attr->atomic;
    bool is_float = value->dtype->kind == DTYPE_FLOAT;
    if (dtype_bits(value->dtype) < (is_float && kind == ATOMIC_ADD ? 16 : 32))
        return NULL;
    if (!is_float || kind == ATOMIC_ADD || kind == ATOMIC_XCHG)
        return access_memory(ev, OP_ATOMIC, pointer, mask, value, attr);
    return kind == ATOMIC_MIN || kind == ATOMIC_MAX ? update_float_extreme(ev, pointer, mask, value, attr) : NULL;
}
