#include "front/operators.h"

#include <math.h>

#include "front/constant.h"
#include "front/describe.h"
#include "front/frame.h"
#include "front/library.h"
#include "front/special_methods.h"
#include "front/tile.h"
#include "support/text.h"

static const char *operand_text(Evaluator *ev, Object *operand)
{
    return is_number(operand) ? operand_dtype(ev, operand)->name : object_repr(ev, operand);
}

static _Noreturn void reject_operands(Evaluator *ev, Operator op, Object *left, Object *right)
{
    reject(ev, "invalid operands of type %s and %s for '%s'", operand_text(ev, left), operand_text(ev, right),
           operator_text(op));
}

static const DType *promote(Evaluator *ev, const DType *a, const DType *b)
{
    const DType *common = dtype_equal(a, b)                          ? a
                          : is_number_dtype(a) && is_number_dtype(b) ? promote_numbers(a, b)
                                                                     : NULL;
    if (!common)
        reject(ev, "%s and %s have no common type", dtype_text(ev->ctx, a), dtype_text(ev->ctx, b));
    return common;
}

static void check_range(Evaluator *ev, Object *number, const DType *dtype)
{
    if (!is_integer(number) || !is_integer_dtype(dtype))
        return;
    if (number->integer < 0 && !is_signed_dtype(dtype))
        reject(ev, "the negative number %s cannot be combined with the unsigned type %s; convert one of them",
               object_str(ev, number), dtype->name);
    if (number->integer < dtype_min(dtype) || number->integer > dtype_max(dtype))
        reject(ev, "the number %s is out of range for type %s", object_str(ev, number), dtype->name);
}

const DType *common_dtype(Evaluator *ev, NumberRule rule, int count, Object *const *operands)
{
    const DType *strong = NULL, *weak = NULL;
    for (int i = 0; i < count; i++) {
        const DType **group = rule == NUMBERS_WEAK && is_number(operands[i]) ? &weak : &strong;
        const DType *dtype = operand_dtype(ev, operands[i]);
        *group = *group ? promote(ev, *group, dtype) : dtype;
    }
    if (!weak)
        return strong;
    const DType *common = weak;
    if (strong)
        common = is_number_dtype(strong) && weak->kind <= strong->kind ? strong : promote(ev, strong, weak);
    for (int i = 0; i < count; i++)
        check_range(ev, operands[i], common);
    return common;
}

static const DType *computing_dtype(Op op, const DType *dtype)
{
    bool needs_single =
        op == OP_DIV || op == OP_SQRT || op == OP_RSQRT || op == OP_EXP2 || op == OP_LOG2 || op == OP_ROUND;
    if (dtype->kind == DTYPE_FLOAT && dtype_bits(dtype) < (needs_single ? 32 : 16))
        return number_dtype(TY_F32);
    if (dtype->kind == DTYPE_BOOL && !is_comparison(op) && op != OP_AND && op != OP_OR && op != OP_XOR)
        return number_dtype(TY_U32);
    return dtype;
}

static Rounding rounding_for(const Evaluator *ev, Op op, const DType *dtype, Rounding asked)
{
    bool may_fuse = dtype->kind == DTYPE_FLOAT && (op == OP_ADD || op == OP_SUB || op == OP_MUL);
    bool is_exact = (may_fuse && ev->request->no_fp_fusion) || (op == OP_EXP2 && ev->request->no_flush_to_zero);
    return is_exact && asked == ROUND_ANY ? ROUND_NEAREST : asked;
}

Object *apply_lanewise(Evaluator *ev, Op op, const DType *dtype, Object *const *operands, const Attr *attr)
{
    int count = op_info[op].nargs;
    const DType *computing = computing_dtype(op, dtype);
    Shape shape = common_shape_of(ev, count, operands);
    Value *args[3];
    for (int i = 0; i < count; i++)
        args[i] = broadcast_tile(ev, convert(ev, convert(ev, operands[i], dtype), computing), shape)->value;

    Attr settled = attr ? *attr : (Attr){0};
    settled.rounding = rounding_for(ev, op, dtype, settled.rounding);
    settled.propagate_nan &= dtype->kind == DTYPE_FLOAT;
    const DType *given = is_comparison(op) ? number_dtype(TY_I1) : computing;
    Value *result = build(&ev->b, op, shaped_type(ev, given, shape), count, args, &settled);
    if (is_comparison(op))
        return new_tile(ev, result, given);
    /* Arithmetic on int1 wraps like any other, whereas a conversion to it tests for zero. */
    if (dtype->kind == DTYPE_BOOL && computing != dtype)
        result = build_binary(&ev->b, OP_AND, result, build_int(&ev->b, result->type, 1));
    return convert(ev, new_tile(ev, result, given), dtype);
}

Object *tile_select(Evaluator *ev, Object *condition, Object *if_true, Object *if_false)
{
    Object *operands[] = {convert_to(ev, condition, TY_I1), if_true, if_false};
    const DType *dtype = common_dtype(ev, NUMBERS_WEAK, 2, operands + 1);
    Shape shape = common_shape_of(ev, 3, operands);
    Value *args[3];
    for (int i = 0; i < 3; i++)
        args[i] = broadcast_tile(ev, i ? convert(ev, operands[i], dtype) : operands[i], shape)->value;
    return new_tile(ev, build_select(&ev->b, args[0], args[1], args[2]), dtype);
}

static bool is_pointer(const Object *object)
{
    return is_tile(object) && object->dtype->kind == DTYPE_POINTER;
}

static Object *pointer_arithmetic(Evaluator *ev, Operator op, Object *left, Object *right)
{
    bool swapped = op == OPER_ADD && !is_pointer(left);
    Object *pointer = swapped ? right : left, *offset = swapped ? left : right;
    const DType *dtype = operand_dtype(ev, offset);
    if ((op != OPER_ADD && op != OPER_SUB) || !is_integer_dtype(dtype))
        reject_operands(ev, op, left, right);
    offset = convert_to(ev, offset, dtype_max(dtype) <= INT32_MAX ? TY_I32 : TY_I64);
    if (op == OPER_SUB)
        offset = apply_lanewise(ev, OP_NEG, offset->dtype, &offset, NULL);
    Shape shape = common_shape(ev, operand_shape(left), operand_shape(right));
    Value *base = broadcast_tile(ev, pointer, shape)->value;
    return new_tile(ev, build_binary(&ev->b, OP_ADDPTR, base, broadcast_tile(ev, offset, shape)->value),
                    pointer->dtype);
}

/* An integer that a tile's type cannot hold still compares by its value, and an infinity does not saturate to fp8. */
static const DType *comparison_dtype(Evaluator *ev, Object *const *operands)
{
    for (int i = 0; i < 2; i++) {
        Object *number = operands[i];
        const DType *dtype = operand_dtype(ev, operands[!i]);
        if (number->kind == OBJ_FLOAT && !isfinite(number->real) && is_fp8_dtype(dtype))
            return number_dtype(TY_F32);
        if (number->kind == OBJ_INT && dtype->kind == DTYPE_INT && dtype_bits(dtype) < 64 &&
            number->integer <= INT64_MAX && (number->integer < dtype_min(dtype) || number->integer > dtype_max(dtype)))
            return number_dtype(TY_I64);
    }
    return common_dtype(ev, NUMBERS_WEAK, 2, operands);
}

static Object *compare(Evaluator *ev, Operator op, Object *left, Object *right)
{
    bool swapped = op == OPER_GT || op == OPER_GE;
    Object *operands[] = {swapped ? right : left, swapped ? left : right};
    Op test = op == OPER_EQ ? OP_EQ : op == OPER_NE ? OP_NE : op == OPER_LT || op == OPER_GT ? OP_LT : OP_LE;
    return apply_lanewise(ev, test, comparison_dtype(ev, operands), operands, NULL);
}

static Object *call_libdevice(Evaluator *ev, const char *name, const DType *dtype, Object *const *operands)
{
    Object *left = convert(ev, operands[0], dtype), *right = convert(ev, operands[1], dtype);
    return call_member(ev, SPACE_LIBDEVICE, name, 2, (Object *[]){left, right});
}

static Object *divide(Evaluator *ev, Operator op, Object *const *operands)
{
    const DType *left = operand_dtype(ev, operands[0]), *right = operand_dtype(ev, operands[1]);
    bool mixes_fp8 = (is_fp8_dtype(left) && is_integer_dtype(right)) || (is_integer_dtype(left) && is_fp8_dtype(right));
    const DType *dtype = mixes_fp8 ? number_dtype(TY_F32) : common_dtype(ev, NUMBERS_WEAK, 2, operands);
    if (dtype->kind == DTYPE_FLOAT) {
        if (op == OPER_FLOOR_DIV)
            reject_operands(ev, op, operands[0], operands[1]);
        if (dtype_bits(dtype) < 32)
            dtype = number_dtype(TY_F32);
        return op == OPER_MOD ? call_libdevice(ev, "fmod", dtype, operands)
                              : apply_lanewise(ev, OP_DIV, dtype, operands, NULL);
    }
    if (is_tile(operands[0]) && is_tile(operands[1]) &&
        is_signed_dtype(operands[0]->dtype) != is_signed_dtype(operands[1]->dtype))
        reject(ev, "Cannot use '%s' with %s and %s because they have different signedness; convert one of them",
               operator_text(op), operands[0]->dtype->name, operands[1]->dtype->name);
    if (op == OPER_DIV)
        return apply_lanewise(ev, OP_DIV, number_dtype(TY_F32), operands, NULL);
    return apply_lanewise(ev, op == OPER_MOD ? OP_REM : OP_DIV, dtype, operands, NULL);
}

static Object *bitwise(Evaluator *ev, Operator op, Object *const *operands)
{
    if (!is_integer_dtype(operand_dtype(ev, operands[0])) || !is_integer_dtype(operand_dtype(ev, operands[1])))
        reject_operands(ev, op, operands[0], operands[1]);
    const DType *dtype = common_dtype(ev, NUMBERS_WEAK, 2, operands);
    /* What is shifted decides whether its sign is kept, even if the count makes the result unsigned. */
    if (op == OPER_SHR && is_tile(operands[0]) && is_signed_dtype(operands[0]->dtype)) {
        const DType *with_sign = number_dtype(int_scalar(dtype_bits(dtype), true));
        return convert(ev, apply_lanewise(ev, OP_SHR, with_sign, operands, NULL), dtype);
    }
    static const Op ops[] = {
        [OPER_SHL] = OP_SHL,   [OPER_SHR] = OP_SHR,     [OPER_BIT_AND] = OP_AND,
        [OPER_BIT_OR] = OP_OR, [OPER_BIT_XOR] = OP_XOR,
    };
    return apply_lanewise(ev, ops[op], dtype, operands, NULL);
}

static Object *power(Evaluator *ev, Object *const *operands)
{
    if (is_integer(operands[1]) && operands[1]->integer >= 0) {
        Object *base = to_tile(ev, operands[0]), *product = NULL;
        for (Integer rest = operands[1]->integer; rest; rest >>= 1) {
            if (rest & 1)
                product = product ? tile_binary(ev, OPER_MUL, product, base) : base;
            base = tile_binary(ev, OPER_MUL, base, base);
        }
        return product ? product : broadcast_tile(ev, convert(ev, new_int(ev, 1), base->dtype), tile_shape(base));
    }
    const DType *dtype = common_dtype(ev, NUMBERS_WEAK, 2, operands);
    if (dtype->kind != DTYPE_FLOAT)
        reject(ev, "'**' on integers needs an exponent that is known at compile time and is not negative");
    return convert(ev, call_libdevice(ev, "pow", dtype_bits(dtype) < 32 ? number_dtype(TY_F32) : dtype, operands),
                   dtype);
}

Object *tile_binary(Evaluator *ev, Operator op, Object *left, Object *right)
{
    Object *operands[] = {left, right};
    if (!(is_tile(left) || is_number(left)) || !(is_tile(right) || is_number(right)))
        reject_operands(ev, op, left, right);
    if (op >= OPER_EQ && op <= OPER_GE)
        return compare(ev, op, left, right);
    if (is_pointer(left) || is_pointer(right))
        return pointer_arithmetic(ev, op, left, right);
    switch (op) {
    case OPER_ADD:
    case OPER_SUB:
    case OPER_MUL: {
        Op arithmetic = op == OPER_ADD ? OP_ADD : op == OPER_SUB ? OP_SUB : OP_MUL;
        return apply_lanewise(ev, arithmetic, common_dtype(ev, NUMBERS_WEAK, 2, operands), operands, NULL);
    }
    case OPER_DIV:
    case OPER_FLOOR_DIV:
    case OPER_MOD: return divide(ev, op, operands);
    case OPER_SHL:
    case OPER_SHR:
    case OPER_BIT_AND:
    case OPER_BIT_OR:
    case OPER_BIT_XOR: return bitwise(ev, op, operands);
    case OPER_AND:
    case OPER_OR: return apply_lanewise(ev, op == OPER_AND ? OP_AND : OP_OR, number_dtype(TY_I1), operands, NULL);
    case OPER_POW: return power(ev, operands);
    case OPER_MATMUL: return call_member(ev, SPACE_LANGUAGE, "dot", 2, operands);
    default: reject_operands(ev, op, left, right);
    }
}

void check_overflow(Evaluator *ev, Operator op, Object *left, Object *right, Object *result)
{
    const char *name = op == OPER_ADD ? "add" : op == OPER_SUB ? "sub" : op == OPER_MUL ? "mul" : NULL;
    const DType *dtype = result->dtype;
    if (!ev->request->checks_overflow || !name || !is_integer_dtype(dtype) || dtype_bits(dtype) == 64)
        return;
    Object *wide_left = convert_to(ev, convert(ev, left, dtype), TY_I64);
    Object *wide_right = convert_to(ev, convert(ev, right, dtype), TY_I64);
    Object *exact = tile_binary(ev, op, wide_left, wide_right);
    const char *message = format_string(ev->ctx, "%s overflow detected for operation %s", dtype->name, name);
    Object *arguments[] = {tile_binary(ev, OPER_EQ, exact, result), new_string(ev, message)};
    call_member(ev, SPACE_LANGUAGE, "device_assert", COUNT_OF(arguments), arguments);
}

/* The library's own arithmetic wraps by design. */
static Object *checked(Evaluator *ev, Operator op, Object *left, Object *right, Object *result)
{
    if (!ev->frame->function->is_library)
        check_overflow(ev, op, left, right, result);
    return result;
}

/* A run-time scalar among the items of a tuple. */
static Object *membership(Evaluator *ev, Operator op, Object *tile, Object *container)
{
    const Object *tuple = iterate(ev, container);
    Object *found = zero_tile(ev, number_dtype(TY_I1), tile_shape(tile));
    for (int i = 0; i < tuple->count; i++)
        found = tile_binary(ev, OPER_OR, found, tile_binary(ev, OPER_EQ, tile, tuple->items[i]));
    return op == OPER_IN ? found : apply_unary(ev, OPER_NOT, found);
}

Object *apply_binary(Evaluator *ev, Operator op, Object *left, Object *right)
{
    Object *overloaded = apply_overloaded(ev, op, left, right);
    if (overloaded)
        return overloaded;
    if ((op == OPER_IN || op == OPER_NOT_IN) && is_tile(left))
        return membership(ev, op, left, right);
    bool numeric = (is_tile(left) && (is_tile(right) || is_number(right))) || (is_number(left) && is_tile(right));
    if (numeric && op < OPER_IS)
        return checked(ev, op, left, right, tile_binary(ev, op, left, right));
    return constant_binary(ev, op, left, right);
}

Object *apply_unary(Evaluator *ev, Operator op, Object *operand)
{
    if (!is_tile(operand)) {
        Object *overloaded = apply_overloaded(ev, op, operand, NULL);
        return overloaded ? overloaded : constant_unary(ev, op, operand);
    }
    if (op == OPER_NOT)
        return apply_unary(ev, OPER_INVERT, convert_to(ev, operand, TY_I1));
    const DType *dtype = operand->dtype;
    if (!is_number_dtype(dtype) || (op == OPER_INVERT && !is_integer_dtype(dtype)))
        reject(ev, "'%s' does not apply to %s", operator_text(op), describe(ev, operand));
    if (op == OPER_INVERT)
        return apply_lanewise(ev, OP_XOR, dtype, (Object *[]){operand, new_int(ev, -1)}, NULL);
    if (op != OPER_NEG)
        return operand;
    return checked(ev, OPER_SUB, new_int(ev, 0), operand, apply_lanewise(ev, OP_NEG, dtype, &operand, NULL));
}
