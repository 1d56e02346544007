#include "front/constant.h"

#include <math.h>
#include <string.h>

#include "front/describe.h"
#include "front/host.h"
#include "front/tile.h"
#include "ir/eval.h"
#include "support/text.h"

enum { INTEGER_BITS = 128 };

const char *const host_operations[OPER_COUNT] = {
    [OPER_ADD] = "add",       [OPER_SUB] = "sub",      [OPER_MUL] = "mul",
    [OPER_MATMUL] = "matmul", [OPER_DIV] = "truediv",  [OPER_FLOOR_DIV] = "floordiv",
    [OPER_MOD] = "mod",       [OPER_POW] = "pow",      [OPER_SHL] = "lshift",
    [OPER_SHR] = "rshift",    [OPER_BIT_AND] = "and_", [OPER_BIT_OR] = "or_",
    [OPER_BIT_XOR] = "xor",   [OPER_PLUS] = "pos",     [OPER_NEG] = "neg",
    [OPER_INVERT] = "invert", [OPER_EQ] = "eq",        [OPER_NE] = "ne",
    [OPER_LT] = "lt",         [OPER_LE] = "le",        [OPER_GT] = "gt",
    [OPER_GE] = "ge",
};

static _Noreturn void overflow(Evaluator *ev)
{
    reject(ev, "a compile-time integer does not fit in %d bits", INTEGER_BITS);
}

static Integer add_integers(Evaluator *ev, Integer a, Integer b)
{
    Integer sum;
    if (__builtin_add_overflow(a, b, &sum))
        overflow(ev);
    return sum;
}

static Integer multiply_integers(Evaluator *ev, Integer a, Integer b)
{
    Integer product;
    if (__builtin_mul_overflow(a, b, &product))
        overflow(ev);
    return product;
}

static Integer integer_power(Evaluator *ev, Integer base, Integer exponent)
{
    Integer power = 1;
    for (; exponent; exponent >>= 1) {
        if (exponent & 1)
            power = multiply_integers(ev, power, base);
        if (exponent > 1)
            base = multiply_integers(ev, base, base);
    }
    return power;
}

static Integer shift_integer(Evaluator *ev, Operator op, Integer a, Integer count)
{
    if (count < 0)
        reject(ev, "a shift count is negative");
    if (op == OPER_SHR)
        return a >> (count < INTEGER_BITS ? count : INTEGER_BITS - 1);
    return a ? multiply_integers(ev, a, integer_power(ev, 2, count)) : 0;
}

/* Python's, which rounds down. Tiles round towards zero. */
static Integer divide_integers(Evaluator *ev, Operator op, Integer a, Integer b)
{
    if (b == -1)
        return op == OPER_MOD ? 0 : multiply_integers(ev, a, b);
    bool rounded_up = a % b && (a < 0) != (b < 0);
    return op == OPER_MOD ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
}

static Object *float_arithmetic(Evaluator *ev, Operator op, double a, double b)
{
    switch (op) {
    case OPER_ADD: return new_float(ev, a + b);
    case OPER_SUB: return new_float(ev, a - b);
    case OPER_MUL: return new_float(ev, a * b);
    case OPER_DIV: return new_float(ev, a / b);
    case OPER_POW:
        if ((a == 0 && b < 0) || (a < 0 && isfinite(b) && b != floor(b)))
            reject(ev, "%g ** %g is not a real number", a, b);
        return new_float(ev, pow(a, b));
    case OPER_FLOOR_DIV:
    case OPER_MOD: {
        double rest = fmod(a, b);
        bool rounded_up = rest != 0 && (rest < 0) != (b < 0);
        if (op == OPER_MOD)
            return new_float(ev, rounded_up ? rest + b : copysign(rest, b));
        return new_float(ev, copysign(round((a - rest) / b) - rounded_up, a / b));
    }
    default: return NULL;
    }
}

static Object *integer_arithmetic(Evaluator *ev, Operator op, const Object *left, const Object *right)
{
    Integer a = left->integer, b = right->integer;
    bool logical = left->kind == OBJ_BOOL && right->kind == OBJ_BOOL;
    switch (op) {
    case OPER_ADD: return new_int(ev, add_integers(ev, a, b));
    case OPER_SUB: return new_int(ev, add_integers(ev, a, multiply_integers(ev, b, -1)));
    case OPER_MUL: return new_int(ev, multiply_integers(ev, a, b));
    case OPER_FLOOR_DIV:
    case OPER_MOD: return new_int(ev, divide_integers(ev, op, a, b));
    case OPER_SHL:
    case OPER_SHR: return new_int(ev, shift_integer(ev, op, a, b));
    case OPER_BIT_AND: return logical ? new_bool(ev, a & b) : new_int(ev, a & b);
    case OPER_BIT_OR: return logical ? new_bool(ev, a | b) : new_int(ev, a | b);
    case OPER_BIT_XOR: return logical ? new_bool(ev, a ^ b) : new_int(ev, a ^ b);
    default:
        if (op == OPER_POW && b >= 0)
            return new_int(ev, integer_power(ev, a, b));
        return float_arithmetic(ev, op, (double)a, (double)b);
    }
}

static Object *number_arithmetic(Evaluator *ev, Operator op, const Object *left, const Object *right)
{
    if ((op == OPER_DIV || op == OPER_FLOOR_DIV || op == OPER_MOD) && number_as_double(right) == 0)
        reject(ev, "division by zero");
    if (is_integer(left) && is_integer(right))
        return integer_arithmetic(ev, op, left, right);
    return float_arithmetic(ev, op, number_as_double(left), number_as_double(right));
}

static Object *repeat_tuple(Evaluator *ev, const Object *tuple, Integer times)
{
    Objects items = {0};
    for (Integer n = 0; n < times && tuple->count; n++) {
        spend_steps(ev, tuple->count);
        for (int i = 0; i < tuple->count; i++)
            PUSH(ev->ctx, items, tuple->items[i]);
    }
    return new_tuple(ev, items.count, items.items);
}

static Object *sequence_arithmetic(Evaluator *ev, Operator op, const Object *left, const Object *right)
{
    if (op == OPER_MUL && left->kind == OBJ_TUPLE && is_integer(right))
        return repeat_tuple(ev, left, right->integer);
    if (op == OPER_MUL && right->kind == OBJ_TUPLE && is_integer(left))
        return repeat_tuple(ev, right, left->integer);
    if (op != OPER_ADD || left->kind != right->kind)
        return NULL;
    if (left->kind == OBJ_STRING)
        return new_string(ev, format_string(ev->ctx, "%s%s", left->text, right->text));
    if (left->kind != OBJ_TUPLE)
        return NULL;
    Objects items = {0};
    for (int i = 0; i < left->count + right->count; i++)
        PUSH(ev->ctx, items, i < left->count ? left->items[i] : right->items[i - left->count]);
    return new_tuple(ev, items.count, items.items);
}

/* `order` is negative, zero, positive, or NaN for numbers that have none. */
static Object *from_order(Evaluator *ev, Operator op, double order)
{
    return new_bool(ev, op == OPER_LT   ? order < 0
                        : op == OPER_LE ? order <= 0
                        : op == OPER_GT ? order > 0
                                        : order >= 0);
}

static double number_order(const Object *left, const Object *right)
{
    if (is_integer(left) && is_integer(right))
        return (left->integer > right->integer) - (left->integer < right->integer);
    double a = number_as_double(left), b = number_as_double(right);
    return a == b ? 0 : a - b;
}

static Object *compare_order(Evaluator *ev, Operator op, Object *left, Object *right)
{
    if (is_number(left) && is_number(right))
        return from_order(ev, op, number_order(left, right));
    if (left->kind == OBJ_STRING && right->kind == OBJ_STRING)
        return from_order(ev, op, strcmp(left->text, right->text));
    if (left->kind != OBJ_TUPLE || right->kind != OBJ_TUPLE)
        return NULL;
    for (int i = 0; i < left->count && i < right->count; i++)
        if (!constant_equal(ev, left->items[i], right->items[i]))
            return constant_binary(ev, op, left->items[i], right->items[i]);
    return from_order(ev, op, left->count - right->count);
}

static bool involves_host(const Object *left, const Object *right)
{
    return left->kind == OBJ_HOST || right->kind == OBJ_HOST;
}

bool constant_equal(Evaluator *ev, Object *left, Object *right)
{
    left = known_value(ev, left);
    right = known_value(ev, right);
    Object *answer = involves_host(left, right) ? host_operate(ev, "eq", 2, (Object *[]){left, right}) : NULL;
    if (answer)
        return constant_truth(ev, answer);
    if (is_number(left) && is_number(right))
        return number_order(left, right) == 0;
    if ((is_tile(left) && (is_tile(right) || is_number(right))) || (is_number(left) && is_tile(right)))
        reject(ev, "whether %s equals %s is not known at compile time", describe(ev, left), describe(ev, right));
    if (left->kind != OBJ_TUPLE || right->kind != OBJ_TUPLE || left->count != right->count)
        return same_object(left, right);
    for (int i = 0; i < left->count; i++)
        if (left->items[i] != right->items[i] && !constant_equal(ev, left->items[i], right->items[i]))
            return false;
    return true;
}

static bool is_identical(Evaluator *ev, Object *left, Object *right)
{
    bool ask = left->kind == OBJ_HOST && right->kind == OBJ_HOST;
    Object *answer = ask ? host_operate(ev, "is_", 2, (Object *[]){left, right}) : NULL;
    return answer ? constant_truth(ev, answer) : same_object(left, right);
}

static bool contains(Evaluator *ev, Object *container, Object *item)
{
    if (container->kind == OBJ_STRING && item->kind == OBJ_STRING)
        return strstr(container->text, item->text) != NULL;
    Object *answer =
        container->kind == OBJ_HOST ? host_operate(ev, "contains", 2, (Object *[]){container, item}) : NULL;
    if (answer)
        return constant_truth(ev, answer);
    const Object *tuple = iterate(ev, container);
    for (int i = 0; i < tuple->count; i++)
        if (constant_equal(ev, tuple->items[i], item))
            return true;
    return false;
}

Object *constant_binary(Evaluator *ev, Operator op, Object *left, Object *right)
{
    Object *result;
    if (op == OPER_EQ || op == OPER_NE)
        return new_bool(ev, constant_equal(ev, left, right) == (op == OPER_EQ));
    if (op == OPER_IS || op == OPER_IS_NOT)
        return new_bool(ev, is_identical(ev, left, right) == (op == OPER_IS));
    if (op == OPER_IN || op == OPER_NOT_IN)
        return new_bool(ev, contains(ev, right, left) == (op == OPER_IN));
    left = known_value(ev, left);
    right = known_value(ev, right);
    if (involves_host(left, right) || (left->kind == OBJ_STRING && op == OPER_MOD))
        result = host_operate(ev, host_operations[op], 2, (Object *[]){left, right});
    else if (op == OPER_LT || op == OPER_LE || op == OPER_GT || op == OPER_GE)
        result = compare_order(ev, op, left, right);
    else if (is_number(left) && is_number(right))
        result = number_arithmetic(ev, op, left, right);
    else
        result = sequence_arithmetic(ev, op, left, right);
    if (!result)
        reject(ev, "'%s' does not apply to %s and %s", operator_text(op), describe(ev, left), describe(ev, right));
    return result;
}

Object *constant_unary(Evaluator *ev, Operator op, Object *operand)
{
    if (op == OPER_NOT)
        return new_bool(ev, !constant_truth(ev, operand));
    if (is_integer(operand) && op == OPER_INVERT)
        return new_int(ev, ~operand->integer);
    if (is_integer(operand))
        return new_int(ev, multiply_integers(ev, operand->integer, op == OPER_NEG ? -1 : 1));
    if (operand->kind == OBJ_FLOAT && op != OPER_INVERT)
        return op == OPER_NEG ? new_float(ev, -operand->real) : operand;
    Object *result = operand->kind == OBJ_HOST ? host_operate(ev, host_operations[op], 1, &operand) : NULL;
    if (!result)
        reject(ev, "'%s' does not apply to %s", operator_text(op), describe(ev, operand));
    return result;
}

bool constant_truth(Evaluator *ev, Object *object)
{
    object = known_value(ev, object);
    switch (object->kind) {
    case OBJ_NONE: return false;
    case OBJ_BOOL:
    case OBJ_INT: return object->integer != 0;
    case OBJ_FLOAT: return object->real != 0;
    case OBJ_STRING: return *object->text != 0;
    case OBJ_TUPLE: return object->count != 0;
    case OBJ_RANGE: return iterate(ev, object)->count != 0;
    case OBJ_TILE: reject(ev, "the truth of %s is not known at compile time", describe(ev, object));
    case OBJ_HOST: {
        const Object *answer = host_operate(ev, "truth", 1, &object);
        return !answer || !is_integer(answer) || answer->integer;
    }
    default: return true;
    }
}

Object *float_to_integer(Evaluator *ev, double real)
{
    if (!isfinite(real))
        reject(ev, "%g cannot be converted to an integer", real);
    if (fabs(real) >= ldexp(1, INTEGER_BITS - 1))
        overflow(ev);
    return new_int(ev, (Integer)real);
}

Object *known_value(Evaluator *ev, Object *object)
{
    uint64_t bits;
    if (!is_scalar_tile(object) || !is_number_dtype(object->dtype) || is_emulated_dtype(object->dtype) ||
        !constant_bits(object->value, &bits))
        return object;
    const DType *dtype = object->dtype;
    if (dtype->kind == DTYPE_BOOL)
        return new_bool(ev, bits != 0);
    if (dtype->kind == DTYPE_FLOAT)
        return new_float(ev, element_as_double(dtype->scalar, bits));
    return new_int(ev, is_signed_dtype(dtype) ? (Integer)element_as_int(dtype->scalar, bits) : (Integer)bits);
}

static Object *expand_range(Evaluator *ev, const Object *range)
{
    Integer bounds[3];
    for (int i = 0; i < 3; i++) {
        Object *bound = known_value(ev, range->items[i]);
        if (!is_integer(bound))
            reject(ev, "the bounds of this range must be known at compile time, but one is %s", describe(ev, bound));
        bounds[i] = bound->integer;
    }
    Objects items = {0};
    Integer stop = bounds[1], step = bounds[2];
    for (Integer i = bounds[0]; step > 0 ? i < stop : i > stop; i = add_integers(ev, i, step)) {
        spend_steps(ev, 1);
        PUSH(ev->ctx, items, new_int(ev, i));
    }
    return new_tuple(ev, items.count, items.items);
}

Object *iterate(Evaluator *ev, Object *object)
{
    if (object->kind == OBJ_RANGE)
        return expand_range(ev, object);
    Object *tuple = object->kind == OBJ_HOST ? host_operate(ev, "tuple", 1, &object) : object;
    if (!tuple || tuple->kind != OBJ_TUPLE)
        reject(ev, "expected a tuple, but found %s", describe(ev, object));
    return tuple;
}
