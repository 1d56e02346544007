#include "opt/soft_casts.h"

Value *build_rounded_cast(Builder *b, Value *x, Scalar to, Rounding rounding)
{
    return x->type.scalar == to ? x : build(b, OP_CAST, with_scalar(x->type, to), 1, &x, &(Attr){.rounding = rounding});
}

static Value *reinterpret(Builder *b, Value *x, Scalar as)
{
    return build_bitcast(b, x, scalar_type(as));
}

static Value *scaled(Builder *b, Value *x, double factor)
{
    Value *operands[] = {x, build_float(b, x->type, factor)};
    return build(b, OP_MUL, x->type, COUNT_OF(operands), operands, &(Attr){.rounding = ROUND_NEAREST});
}

Value *build_fp8_to_fp16(Builder *b, Value *x)
{
    Value *high = build_with_int(b, OP_SHL, build_cast(b, reinterpret(b, x, TY_U8), TY_U16), 8);
    if (x->type.scalar == TY_F8E5M2)
        return reinterpret(b, high, TY_F16);
    /* With its exponent in the low bits of fp16's, the number is 256 times too small, subnormal or not. */
    Value *magnitude = build_with_int(b, OP_AND, high, 0x7F00);
    Value *sign = build_with_int(b, OP_AND, high, 0x8000);
    Value *small = reinterpret(b, build_binary(b, OP_OR, build_with_int(b, OP_SHR, magnitude, 1), sign), TY_F16);
    Value *number = scaled(b, small, 256);
    /* NaN has become 480, and the largest number is 448. Only the first overflows, and then makes a NaN with the zero.
     * Unlike a comparison, this works on both halves of a word at once. */
    Value *probe = scaled(b, number, 140), *operands[] = {probe, build_float(b, small->type, 0), number};
    return build(b, OP_FMA, small->type, COUNT_OF(operands), operands, &(Attr){.rounding = ROUND_NEAREST});
}

Value *build_fp32_to_fp8(Builder *b, Value *x, Scalar to, Rounding rounding)
{
    int fraction = to == TY_F8E4M3 ? 3 : 2, bias = to == TY_F8E4M3 ? 7 : 15, dropped = 23 - fraction;
    Value *bits = reinterpret(b, x, TY_U32), *magnitude = build_with_int(b, OP_AND, bits, INT32_MAX);
    Value *sign = build_with_int(b, OP_SHL, build_with_int(b, OP_SHR, bits, 31), 7),
          *increment = build_int(b, bits->type, 0);
    if (rounding <= ROUND_NEAREST) {
        increment = build_with_int(b, OP_ADD, build_with_int(b, OP_AND, build_with_int(b, OP_SHR, bits, dropped), 1),
                                   (1 << (dropped - 1)) - 1);
    } else if (rounding != ROUND_ZERO) {
        Value *away_from_zero = build_with_int(b, rounding == ROUND_UP ? OP_EQ : OP_NE, sign, 0);
        increment = build_select(b, away_from_zero, build_int(b, bits->type, (1 << dropped) - 1), increment);
    }
    Value *normal =
        build_with_int(b, OP_SUB, build_with_int(b, OP_SHR, build_binary(b, OP_ADD, magnitude, increment), dropped),
                       (127 - bias) << fraction);
    normal = build_with_int(b, OP_MIN, normal, to == TY_F8E4M3 ? 0x7E : 0x7B);

    Value *scaled = build_binary(b, OP_MUL, x, build_float(b, x->type, 1 << (bias - 1 + fraction)));
    Value *whole =
        build(b, OP_ROUND, x->type, 1, &scaled, &(Attr){.rounding = rounding == ROUND_ANY ? ROUND_NEAREST : rounding});
    Value *subnormal = build_cast(b, build_unary(b, OP_ABS, whole), TY_U32);
    Value *code = build_select(b, build_with_int(b, OP_LT, magnitude, (int64_t)(128 - bias) << 23), subnormal, normal);
    Value *is_number = build_with_int(b, OP_LE, magnitude, 0x7F800000), *nan = build_int(b, bits->type, 0x7F);
    code = build_select(b, is_number, build_binary(b, OP_OR, code, sign), nan);
    return reinterpret(b, build_cast(b, code, TY_U8), to);
}

Value *build_faithful_fp32(Builder *b, Value *x)
{
    Scalar from = x->type.scalar;
    if (from == TY_F32 || scalar_bits(from) <= 16)
        return build_cast(b, x, TY_F32);
    Value *near = build_rounded_cast(b, x, TY_F32, ROUND_ZERO);
    Value *inexact = build_cast(b, build_binary(b, OP_NE, build_cast(b, near, from), x), TY_U32);
    return reinterpret(b, build_binary(b, OP_OR, reinterpret(b, near, TY_U32), inexact), TY_F32);
}
