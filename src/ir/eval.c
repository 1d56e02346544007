#include "ir/eval.h"

#include <math.h>

#include "support/bits.h"

/* The elements of one evaluation. The op is chosen outside the loop over them, which keeps the interpreter quick. */
typedef struct {
    int count;
    const uint64_t *x, *y, *z;
    uint64_t *out;
} Lanes;

#define EACH(expression) \
    for (int i = 0; i < lanes.count; i++) \
    lanes.out[i] = (expression)
#define X (lanes.x[i])
#define Y (lanes.y[i])
#define Z (lanes.z[i])

FloatFormat float_format(Scalar scalar)
{
    switch (scalar) {
    case TY_F8E4M3: return FLOAT_E4M3;
    case TY_F8E5M2: return FLOAT_E5M2;
    case TY_F16: return FLOAT_F16;
    case TY_BF16: return FLOAT_BF16;
    case TY_F32: return FLOAT_F32;
    default: return FLOAT_F64;
    }
}

int64_t element_as_int(Scalar scalar, uint64_t bits)
{
    return scalar_is_signed(scalar) ? sign_extend(bits, scalar_bits(scalar)) : (int64_t)bits;
}

double element_as_double(Scalar scalar, uint64_t bits)
{
    if (scalar_is_float(scalar))
        return float_decode(float_format(scalar), bits);
    return scalar_is_signed(scalar) ? (double)element_as_int(scalar, bits) : (double)bits;
}

FloatRounding float_rounding(Rounding rounding)
{
    switch (rounding) {
    case ROUND_ZERO: return TOWARD_ZERO;
    case ROUND_DOWN: return TOWARD_NEGATIVE;
    case ROUND_UP: return TOWARD_POSITIVE;
    default: return TOWARD_NEAREST;
    }
}

/* ---- Integers and pointers. `sign` is the sign bit, or 0 if there is none. ---- */

static uint64_t extend(uint64_t x, uint64_t sign)
{
    return (x ^ sign) - sign;
}

static uint64_t magnitude(uint64_t x, uint64_t sign)
{
    return x & sign ? -extend(x, sign) : x;
}

static uint64_t divide(uint64_t x, uint64_t y, uint64_t sign)
{
    if (!y)
        return UINT64_MAX;
    uint64_t quotient = magnitude(x, sign) / magnitude(y, sign);
    return (x ^ y) & sign ? -quotient : quotient;
}

static uint64_t multiply_high(uint64_t x, uint64_t y, int bits, uint64_t sign)
{
    if (bits < 64)
        return extend(x, sign) * extend(y, sign) >> bits;
    uint64_t x0 = (uint32_t)x, x1 = x >> 32, y0 = (uint32_t)y, y1 = y >> 32;
    uint64_t middle = x1 * y0 + (x0 * y0 >> 32);
    uint64_t high = x1 * y1 + (middle >> 32) + ((x0 * y1 + (uint32_t)middle) >> 32);
    return high - (x & sign ? y : 0) - (y & sign ? x : 0);
}

static uint64_t shift_right(uint64_t x, uint64_t count, uint64_t sign)
{
    uint64_t fill = x & sign ? UINT64_MAX : 0;
    return (count < 64 ? (extend(x, sign) ^ fill) >> count : 0) ^ fill;
}

static void evaluate_ints(Op op, Scalar scalar, Lanes lanes)
{
    int bits = scalar_bits(scalar);
    uint64_t mask = low_mask(bits), sign = scalar_is_signed(scalar) ? (uint64_t)1 << (bits - 1) : 0;
    switch (op) {
    case OP_ADD: EACH((X + Y) & mask); break;
    case OP_SUB: EACH((X - Y) & mask); break;
    case OP_MUL: EACH((X * Y) & mask); break;
    case OP_MULHI: EACH(multiply_high(X, Y, bits, sign) & mask); break;
    case OP_DIV: EACH(divide(X, Y, sign) & mask); break;
    case OP_REM: EACH((X - divide(X, Y, sign) * Y) & mask); break;
    case OP_MIN: EACH((X ^ sign) < (Y ^ sign) ? X : Y); break;
    case OP_MAX: EACH((X ^ sign) < (Y ^ sign) ? Y : X); break;
    case OP_AND: EACH(X & Y); break;
    case OP_OR: EACH(X | Y); break;
    case OP_XOR: EACH(X ^ Y); break;
    case OP_SHL: EACH(Y < 64 ? (X << Y) & mask : 0); break;
    case OP_SHR: EACH(shift_right(X, Y, sign) & mask); break;
    case OP_CLZ: EACH((uint64_t)(bits - bit_length(X))); break;
    case OP_POPCOUNT: EACH((uint64_t)count_ones(X)); break;
    case OP_NEG: EACH(-X & mask); break;
    case OP_ABS: EACH(magnitude(X, sign) & mask); break;
    case OP_EQ: EACH(X == Y); break;
    case OP_NE: EACH(X != Y); break;
    case OP_LT: EACH((X ^ sign) < (Y ^ sign)); break;
    case OP_LE: EACH((X ^ sign) <= (Y ^ sign)); break;
    default: break;
    }
}

/* ---- Floats ---- */

static uint64_t nearest(FloatFormat format, double x)
{
    return float_encode(format, x, TOWARD_NEAREST, false);
}

/* Negative zero counts as the smaller zero. */
static uint64_t extreme(FloatFormat format, bool greatest, bool propagate_nan, uint64_t x, uint64_t y)
{
    double a = float_decode(format, x), b = float_decode(format, y);
    if (isnan(a) || isnan(b))
        return propagate_nan || (isnan(a) && isnan(b)) ? nearest(format, NAN) : isnan(a) ? y : x;
    bool less = a < b || (a == b && signbit(a));
    return less == greatest ? y : x;
}

static void evaluate_floats(Op op, const Attr *attr, Scalar scalar, Lanes lanes)
{
    FloatFormat format = float_format(scalar);
    FloatRounding rounding = float_rounding(attr->rounding);
    uint64_t sign = (uint64_t)1 << (scalar_bits(scalar) - 1);
    switch (op) {
    case OP_ADD: EACH(float_compute(format, FLOAT_ADD, rounding, X, Y, 0)); break;
    case OP_SUB: EACH(float_compute(format, FLOAT_SUB, rounding, X, Y, 0)); break;
    case OP_MUL: EACH(float_compute(format, FLOAT_MUL, rounding, X, Y, 0)); break;
    case OP_DIV: EACH(float_compute(format, FLOAT_DIV, rounding, X, Y, 0)); break;
    case OP_FMA: EACH(float_compute(format, FLOAT_FMA, rounding, X, Y, Z)); break;
    case OP_SQRT: EACH(float_compute(format, FLOAT_SQRT, rounding, X, 0, 0)); break;
    case OP_MIN:
    case OP_MAX: EACH(extreme(format, op == OP_MAX, attr->propagate_nan, X, Y)); break;
    case OP_NEG: EACH(X ^ sign); break;
    case OP_ABS: EACH(X & ~sign); break;
    case OP_RSQRT: EACH(nearest(format, 1 / sqrt(float_decode(format, X)))); break;
    case OP_EXP2: EACH(nearest(format, exp2(float_decode(format, X)))); break;
    case OP_LOG2: EACH(nearest(format, log2(float_decode(format, X)))); break;
    case OP_ROUND: EACH(nearest(format, float_round(float_decode(format, X), rounding))); break;
    case OP_EQ: EACH(float_decode(format, X) == float_decode(format, Y)); break;
    case OP_NE: EACH(float_decode(format, X) != float_decode(format, Y)); break;
    case OP_LT: EACH(float_decode(format, X) < float_decode(format, Y)); break;
    case OP_LE: EACH(float_decode(format, X) <= float_decode(format, Y)); break;
    default: break;
    }
}

static void evaluate_cast(Scalar from, Scalar to, FloatRounding rounding, Lanes lanes)
{
    FloatFormat source = float_format(from), target = float_format(to);
    int bits = scalar_bits(to);
    bool saturate = scalar_is_fp8(to);
    uint64_t mask = low_mask(bits), sign = scalar_is_signed(from) ? (uint64_t)1 << (scalar_bits(from) - 1) : 0;
    if (scalar_is_float(from)) {
        if (to == TY_I1)
            EACH(float_decode(source, X) != 0);
        else if (scalar_is_float(to))
            EACH(float_encode(target, float_decode(source, X), rounding, saturate));
        else
            EACH(float_to_int(float_decode(source, X), bits, scalar_is_signed(to)) & mask);
    } else if (to == TY_I1) {
        EACH(X != 0);
    } else if (scalar_is_float(to)) {
        EACH(float_from_int(target, extend(X, sign), sign != 0, rounding, saturate));
    } else {
        EACH(extend(X, sign) & mask);
    }
}

Lanewise lanewise_of(const Inst *inst)
{
    return (Lanewise){inst->op, &inst->attr, &inst->results[0]->type, &inst->args[0]->type,
                      &inst->args[inst->nargs - 1]->type};
}

void evaluate_lanes(const Lanewise *lanewise, int count, const uint64_t *const operands[3], uint64_t *result)
{
    Lanes lanes = {count, operands[0], operands[1], operands[2], NULL};
    lanes.out = result;
    Scalar scalar = lanewise->first->scalar;
    switch (lanewise->op) {
    case OP_SELECT: EACH(X ? Y : Z); break;
    case OP_BITCAST:
    case OP_HINT:
    case OP_ALIGNED: EACH(X); break;
    case OP_CAST:
        evaluate_cast(scalar, lanewise->result->scalar, float_rounding(lanewise->attr->rounding), lanes);
        break;
    case OP_ADDPTR: {
        uint64_t size = (uint64_t)scalar_bytes(lanewise->first->pointee);
        uint64_t sign = (uint64_t)1 << (scalar_bits(lanewise->last->scalar) - 1);
        EACH(X + extend(Y, sign) * size);
        break;
    }
    default:
        if (scalar_is_float(scalar))
            evaluate_floats(lanewise->op, lanewise->attr, scalar, lanes);
        else
            evaluate_ints(lanewise->op, scalar, lanes);
    }
}
