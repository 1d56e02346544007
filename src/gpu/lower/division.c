/* Integer DIV and REM. ptxas makes nothing of a constant divisor or of an operand that cannot be negative, and
 * is slow to expand a division. So it is left only those of 16 bits, and those by a variable whose dividend needs 64.
 */
#include <limits.h>

#include "gpu/lower/arithmetic.h"

__extension__ typedef unsigned __int128 Wide;

/* How many bits an operand needs, or INT_MAX if it may be negative. */
static int natural_bits(const Lowering *l, const Value *value, const Reg *x)
{
    Range range = l->plan->facts[value->id].range;
    int bits = bit_length(x->is_constant ? x->bits : x->ones);
    if (range.low >= 0)
        return min_int(bits, bit_length((uint64_t)range.high));
    return scalar_is_signed(value->type.scalar) && bits == width_bits(x->width) ? INT_MAX : bits;
}

static Reg *with_literal(Code *c, const char *text, Reg *x, Width width, uint64_t number)
{
    return compute(c, x->width, text, x, literal(c, width, number), NULL);
}

/* Granlund and Montgomery's method, for an x that fits a signed register and a divisor above 1. */
static Reg *by_multiplication(Code *c, Reg *x, uint64_t divisor, bool may_be_negative)
{
    int bits = width_bits(x->width), shift = bit_length(divisor - 1) - 1;
    uint64_t factor = (uint64_t)(((Wide)1 << (bits + shift)) / divisor + 1);
    if (!may_be_negative) {
        Reg *high = with_literal(c, spell(c, "mul.hi.u%d", bits), x, x->width, factor);
        high->ones = low_mask(bits - 1);
        return shift_by(c, high, -shift);
    }
    const char *shift_right = spell(c, "shr.s%d", bits);
    if (bits == 64 && is_power_of_two(divisor)) {
        /* The high half of so wide a product takes a dozen instructions. */
        Reg *bias = and_constant(c, with_literal(c, shift_right, x, B32, 63), divisor - 1);
        return with_literal(c, shift_right, int_add(c, x, bias), B32, (uint64_t)shift + 1);
    }
    Reg *high = compute(c, x->width, spell(c, "mad.hi.s%d", bits), x, literal(c, x->width, factor), x);
    Reg *quotient = with_literal(c, shift_right, high, B32, (uint64_t)shift);
    return int_add(c, quotient, shift_by(c, x, 1 - bits));
}

/* At most 2^32 / y, and so close that a quotient by it falls short by 2 at most, or by 1 if the dividend is at
 * most 2^31. */
static Reg *reciprocal(Code *c, Reg *y, Reg *minus_y)
{
    enum { SCALE_AND_LOWER = (32 << 23) - 2 }; /* added to the bits of a float: times 2^32, less two last places */
    Reg *inverse = compute(c, B32, "rcp.approx.ftz.f32", compute(c, B32, "cvt.rp.f32.u32", y, NULL, NULL), NULL, NULL);
    Reg *guess = compute(c, B32, "cvt.rzi.ftz.u32.f32", add_constant(c, inverse, SCALE_AND_LOWER), NULL, NULL);
    return compute(c, B32, "mad.hi.u32", guess, int_mul(c, guess, minus_y), guess);
}

static Reg *negative(Code *c, Reg *x)
{
    return compute(c, B32, "neg.s32", x, NULL, NULL);
}

static Reg *by_reciprocal(Code *c, Op op, Reg *x, Reg *y, bool fills_word)
{
    Reg *minus_y = negative(c, y), *quotient = compute(c, B32, "mul.hi.u32", x, reciprocal(c, y, minus_y), NULL);
    Reg *rest = compute(c, B32, "mad.lo.s32", quotient, minus_y, x);
    for (int i = 0; i < 1 + fills_word; i++) {
        if (op == OP_DIV) {
            Reg *is_short = compare(c, "ge.u", rest, y);
            quotient = choose(c, is_short, add_constant(c, quotient, 1), quotient);
        }
        rest = compute(c, B32, "min.u32", rest, int_add(c, rest, minus_y), NULL);
    }
    return op == OP_DIV ? quotient : rest;
}

static Reg *magnitude(Code *c, Reg *x, bool may_be_negative)
{
    return may_be_negative ? compute(c, B32, "abs.s32", x, NULL, NULL) : x;
}

static Reg *by_magnitudes(Code *c, Op op, Reg *x, int x_bits, Reg *y, int y_bits, bool may_be_zero)
{
    bool x_is_signed = x_bits == INT_MAX, y_is_signed = y_bits == INT_MAX;
    Reg *dividend = magnitude(c, x, x_is_signed), *divisor = magnitude(c, y, y_is_signed);
    Reg *result = by_reciprocal(c, op, dividend, divisor, x_bits == 32);
    Reg *sign = x_is_signed ? x : NULL;
    if (op == OP_DIV && y_is_signed)
        sign = sign ? compute(c, B32, "xor.b32", x, y, NULL) : y;
    if (sign) {
        Reg *is_negative = compare(c, "lt.s", sign, constant(c, B32, 0));
        result = choose(c, is_negative, negative(c, result), result);
    }
    if (op == OP_REM || !may_be_zero)
        return result;
    /* The card's own division by zero gives all ones, and libraries count on that to agree with PyTorch. */
    Reg *is_zero = no_bit_of(c, y, UINT32_MAX);
    return choose(c, is_zero, constant(c, B32, UINT32_MAX), result);
}

static Reg *by_hardware(Code *c, Op op, bool is_signed, Reg *x, Reg *y)
{
    const char *text = spell(c, "%s.%c%d", op_info[op].text, is_signed ? 's' : 'u', width_bits(x->width));
    return compute(c, x->width, text, x, y->is_constant ? literal(c, y->width, y->bits) : y, NULL);
}

/* Of operands that need so many bits. */
static Reg *divide(Code *c, Op op, Reg *x, int x_bits, Reg *y, int y_bits, bool may_be_zero)
{
    int bits = width_bits(x->width);
    if (x->width != B16 && y->is_constant && y->bits > 1 && y_bits < bits && x_bits != bits) {
        Reg *quotient = by_multiplication(c, x, y->bits, x_bits == INT_MAX);
        return op == OP_DIV ? quotient : int_sub(c, x, mul_constant(c, quotient, (int64_t)y->bits));
    }
    if (x->width == B32)
        return by_magnitudes(c, op, x, x_bits, y, y_bits, may_be_zero);
    bool is_signed = max_int(x_bits, y_bits) == INT_MAX;
    /* The quotient is usually wanted too, and is then shared. */
    if (op == OP_REM && x->width == B64)
        return int_sub(c, x, int_mul(c, by_hardware(c, OP_DIV, is_signed, x, y), y));
    return by_hardware(c, op, is_signed, x, y);
}

/* A bound on that of a 64-bit operand, such as an int32 that was widened and then added to. */
static uint64_t largest_magnitude(const Lowering *l, const Value *value, int bits)
{
    Range range = l->plan->facts[value->id].range;
    if (bits != INT_MAX)
        return low_mask(bits);
    uint64_t below = 0 - (uint64_t)range.low, above = range.high > 0 ? (uint64_t)range.high : 0;
    return below > above ? below : above;
}

static Reg *narrow_magnitude(Code *c, Reg *x, Reg *is_negative)
{
    Reg *word = resize(c, x, B32, false);
    return is_truth(is_negative, false) ? word : choose(c, is_negative, negative(c, word), word);
}

static Reg *sign_of(Code *c, Reg *x, int bits)
{
    return bits == INT_MAX ? compare(c, "lt.s", x, constant(c, x->width, 0)) : truth(c, false);
}

/* All divisors above the dividend give the same. */
static Reg *clamped_magnitude(Code *c, Reg *y, int bits)
{
    Reg *whole = bits == INT_MAX ? compute(c, B64, "abs.s64", y, NULL, NULL) : y;
    return resize(c, with_literal(c, "min.u64", whole, B64, UINT32_MAX), B32, false);
}

typedef struct {
    Reg *reg;
    int bits;
    uint64_t largest;
} Operand;

static Reg *by_narrow_magnitudes(Code *c, Op op, Operand x, Operand y)
{
    Reg *x_sign = sign_of(c, x.reg, x.bits), *y_sign = sign_of(c, y.reg, y.bits);
    Reg *dividend = narrow_magnitude(c, x.reg, x_sign);
    Reg *divisor = y.largest > UINT32_MAX ? clamped_magnitude(c, y.reg, y.bits) : narrow_magnitude(c, y.reg, y_sign);
    Reg *result = resize(c, by_reciprocal(c, op, dividend, divisor, x.largest > 1U << 31), B64, false);
    Reg *sign = op == OP_DIV ? compute(c, PRED, "xor.pred", x_sign, y_sign, NULL) : x_sign;
    result = choose(c, sign, compute(c, B64, "neg.s64", result, NULL, NULL), result);
    return op == OP_REM ? result : choose(c, no_bit_of(c, divisor, UINT32_MAX), constant(c, B64, UINT64_MAX), result);
}

Reg *lower_division(Lowering *l, const Inst *inst, Reg *x, Reg *y)
{
    Code *c = l->code;
    int x_bits = natural_bits(l, inst->args[0], x), y_bits = natural_bits(l, inst->args[1], y);
    if (max_int(x_bits, y_bits) != INT_MAX && y->is_constant && is_power_of_two(y->bits))
        return inst->op == OP_DIV ? shift_by(c, x, -trailing_zeros(y->bits)) : and_constant(c, x, y->bits - 1);
    /* A narrow quotient by zero needs its top bit free, to be widened as a sign. */
    bool may_be_all_ones =
        inst->op == OP_DIV && !(y->is_constant && y->bits) && l->plan->facts[inst->args[1]->id].range.low <= 0;
    bool fits_words = x_bits <= 32 - may_be_all_ones && y_bits <= 32;
    Operand dividend = {x, x_bits, largest_magnitude(l, inst->args[0], x_bits)};
    Operand divisor = {y, y_bits, largest_magnitude(l, inst->args[1], y_bits)};
    if (x->width == B64 && !fits_words && !y->is_constant &&
        dividend.largest <= UINT32_MAX - (divisor.largest > UINT32_MAX))
        return by_narrow_magnitudes(c, inst->op, dividend, divisor);
    if (x->width != B64 || !fits_words)
        return divide(c, inst->op, x, x_bits, y, y_bits, may_be_all_ones);
    Reg *x_word = resize(c, x, B32, false), *y_word = resize(c, y, B32, false);
    return resize(c, divide(c, inst->op, x_word, x_bits, y_word, y_bits, may_be_all_ones), B64, may_be_all_ones);
}
