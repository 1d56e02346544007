/* Constant folding and identities. Every rule is exact, NaN payloads apart: floats are never reassociated. */
#include "ir/eval.h"
#include "ir/fold.h"
#include "support/bits.h"

enum { MAX_OPERANDS = 3 };

static Value *fold_constants(Builder *b, Op op, const Type *type, Value *const *args, const Attr *attr)
{
    int nargs = op_info[op].nargs;
    uint64_t bits[MAX_OPERANDS] = {0}, result = 0;
    for (int i = 0; i < nargs; i++)
        if (!constant_bits(args[i], &bits[i]))
            return NULL;
    Lanewise lanewise = {op, attr, type, &args[0]->type, &args[nargs - 1]->type};
    evaluate_lanes(&lanewise, 1, (const uint64_t *[]){&bits[0], &bits[1], &bits[2]}, &result);
    return build_bits(b, *type, result);
}

static Value *fold_equal_operands(Builder *b, Op op, const Type *type, Value *x)
{
    switch (op) {
    case OP_AND:
    case OP_OR:
    case OP_MIN:
    case OP_MAX: return x;
    case OP_SUB:
    case OP_XOR:
    case OP_NE:
    case OP_LT: return build_bits(b, *type, 0);
    case OP_EQ:
    case OP_LE: return build_bits(b, *type, 1);
    default: return NULL;
    }
}

static Value *fold_int_identity(Builder *b, Op op, const Type *type, Value *x, Value *y)
{
    if (x == y)
        return fold_equal_operands(b, op, type, x);
    uint64_t bits, ones = low_mask(scalar_bits(x->type.scalar));
    if (!constant_bits(y, &bits))
        return NULL;
    Inst *inner = defined_by(x, OP_XOR);
    switch (op) {
    case OP_XOR: return !bits ? x : inner && is_constant(inner->args[1], bits) ? inner->args[0] : NULL;
    case OP_ADD:
    case OP_SUB:
    case OP_SHL:
    case OP_SHR:
    case OP_ADDPTR: return bits == 0 ? x : NULL;
    case OP_MUL: return bits == 1 ? x : bits == 0 ? y : NULL;
    case OP_DIV: return bits == 1 ? x : NULL;
    case OP_REM: return bits == 1 ? build_bits(b, *type, 0) : NULL;
    case OP_AND: return bits == ones ? x : bits == 0 ? y : NULL;
    case OP_OR: return bits == 0 ? x : bits == ones ? y : NULL;
    case OP_EQ: return x->type.scalar == TY_I1 && bits == 1 ? x : NULL;
    case OP_NE: return x->type.scalar == TY_I1 && bits == 0 ? x : NULL;
    default: return NULL;
    }
}

/* In `log(maximum(x, epsilon))` this settles the tests for zero and for subnormals. A NaN fails them too. */
static bool is_clamped_above(const Value *x, double bound)
{
    const Inst *clamp = defined_by(x, OP_MAX);
    uint64_t bits;
    return clamp && constant_bits(clamp->args[1], &bits) && element_as_double(x->type.scalar, bits) > bound;
}

static Value *fold_float_identity(Builder *b, Op op, const Type *type, Value *x, const Value *y)
{
    uint64_t bits;
    if (!constant_bits(y, &bits))
        return NULL;
    double number = element_as_double(y->type.scalar, bits);
    switch (op) {
    case OP_MUL:
    case OP_DIV: return number == 1 ? x : NULL;
    case OP_LT:
    case OP_LE:
    case OP_EQ: return is_clamped_above(x, number) ? build_bits(b, *type, 0) : NULL;
    default: return NULL;
    }
}

static Value *fold_select(Value *condition, Value *if_true, Value *if_false)
{
    uint64_t holds;
    if (constant_bits(condition, &holds))
        return holds ? if_true : if_false;
    if (if_true->type.scalar == TY_I1 && is_constant(if_true, 1) && is_constant(if_false, 0))
        return condition;
    return if_true == if_false ? if_true : NULL;
}

/* Whether every value of one type is a value of the other, and converts to itself. */
static bool holds_exactly(Scalar wide, Scalar narrow)
{
    if (scalar_bits(wide) <= scalar_bits(narrow) || scalar_is_float(wide) != scalar_is_float(narrow))
        return false;
    return scalar_is_float(wide) ? !scalar_is_fp8(narrow) : scalar_is_signed(wide) || !scalar_is_signed(narrow);
}

static Value *fold_conversion(Builder *b, Op op, const Type *type, Value *x, const Attr *attr)
{
    if (type_equal(type, &x->type))
        return x;
    Inst *inner = defined_by(x, op);
    if (!inner)
        return NULL;
    Scalar first = inner->args[0]->type.scalar, middle = x->type.scalar;
    /* Between floats only a round trip goes: a target has no instruction for some pairs of formats. */
    bool skippable = holds_exactly(middle, first) &&
                     (first == type->scalar || (scalar_is_int(first) && scalar_is_int(type->scalar)));
    return op == OP_BITCAST || skippable ? build(b, op, *type, 1, inner->args, attr) : NULL;
}

static Value *fold_identity(Builder *b, Op op, const Type *type, Value *const *args, const Attr *attr)
{
    switch (op) {
    case OP_SELECT: return fold_select(args[0], args[1], args[2]);
    case OP_CAST:
    case OP_BITCAST: return fold_conversion(b, op, type, args[0], attr);
    case OP_NEG: return defined_by(args[0], OP_NEG) ? args[0]->def->args[0] : NULL;
    case OP_ABS: return scalar_is_float(type->scalar) || scalar_is_signed(type->scalar) ? NULL : args[0];
    default: break;
    }
    if (op_info[op].nargs != 2)
        return NULL;
    if (scalar_is_float(args[0]->type.scalar))
        return fold_float_identity(b, op, type, args[0], args[1]);
    return fold_int_identity(b, op, type, args[0], args[1]);
}

static Value *fold_before_broadcast(Builder *b, Op op, const Type *type, Value *const *args, const Attr *attr)
{
    int nargs = op_info[op].nargs;
    Type shape = narrowest_shape(nargs, args);
    if (same_shape(&shape, type))
        return NULL;
    Value *narrow[MAX_OPERANDS] = {0};
    for (int i = 0; i < nargs; i++)
        narrow[i] = build_narrowed(b, args[i], &shape);
    Value *result = build(b, op, with_shape(*type, shape.rank, shape.shape), nargs, narrow, attr);
    return build_broadcast(b, result, type->rank, type->shape);
}

Value *fold_lanewise(Builder *b, Op op, const Type *type, Value *const *args, const Attr *attr)
{
    Value *result = fold_constants(b, op, type, args, attr);
    if (result)
        return result;
    if (op == OP_HINT) /* its list goes by the axes of its operand */
        return NULL;
    result = fold_identity(b, op, type, args, attr);
    return result || !type->rank ? result : fold_before_broadcast(b, op, type, args, attr);
}
