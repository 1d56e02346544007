/* Floating-point arithmetic. An approximate instruction gives the correctly rounded result, which is within its bound,
 * and a product is never fused into a sum. */
#include <math.h>

#include "sim/arithmetic.h"

#define HALVES "f16 f16x2 bf16 bf16x2"
#define FLOATS "f32 f64 " HALVES

/* These continue FloatOp. */
enum { RCP = FLOAT_SQRT + 1, RSQRT, EX2, LG2, SIN, COS, TANH, ABS, NEG, MIN, MAX, COPYSIGN, QUICK_DIV };

static uint64_t sign_bit(FloatFormat format)
{
    return (uint64_t)1 << (format == FLOAT_F64 ? 63 : format == FLOAT_F32 ? 31 : format >= FLOAT_F16 ? 15 : 7);
}

uint64_t sim_flush(FloatFormat format, uint64_t bits)
{
    static const uint64_t exponents[] = {0x78, 0x7C, 0x7C00, 0x7F80, 0x7F800000, 0x7FF0000000000000};
    return bits & exponents[format] ? bits : bits & sign_bit(format);
}

uint64_t sim_finish_float(const Step *s, FloatFormat format, uint64_t bits)
{
    if (s->flags & STEP_FTZ)
        bits = sim_flush(format, bits);
    if (!(s->flags & (STEP_SATURATE | STEP_RELU)))
        return bits;
    double x = float_decode(format, bits);
    if (isnan(x))
        return s->flags & STEP_RELU ? bits : 0;
    if (x > 1 && (s->flags & STEP_SATURATE))
        return float_encode(format, 1, TOWARD_NEAREST, false);
    return x > 0 ? bits : 0;
}

uint64_t sim_float_extreme(FloatFormat format, uint64_t a, uint64_t b, bool wants_greater)
{
    double x = float_decode(format, a), y = float_decode(format, b);
    if (isnan(x) || isnan(y))
        return !isnan(x) ? a : !isnan(y) ? b : sign_bit(format) - 1;
    bool is_less = x == y ? a & sign_bit(format) : x < y;
    return is_less == wants_greater ? b : a;
}

static uint64_t choose_extreme(const Step *s, FloatFormat format, uint64_t a, uint64_t b)
{
    uint64_t sign = sign_bit(format), dropped = s->flags & STEP_MAGNITUDES ? sign : 0;
    int nans = !!isnan(float_decode(format, a)) + !!isnan(float_decode(format, b));
    if (nans > (s->flags & STEP_NAN ? 0 : 1))
        return sign - 1;
    return sim_float_extreme(format, a & ~dropped, b & ~dropped, s->mode == MAX) | ((a ^ b) & dropped);
}

static double approximate(int op, double x, double y)
{
    switch (op) {
    case RSQRT: return 1 / sqrt(x);
    case EX2: return exp2(x);
    case LG2: return log2(x);
    case SIN: return sin(x);
    case COS: return cos(x);
    case TANH: return tanh(x);
    default: return fabs(y) > 0x1p126 ? x * copysign(0, y) : x / y; /* the reciprocal underflows */
    }
}

static uint64_t compute_scalar(const Step *s, FloatFormat format, uint64_t a, uint64_t b, uint64_t c)
{
    uint64_t sign = sign_bit(format);
    if (s->mode <= FLOAT_SQRT)
        return float_compute(format, s->mode, s->rounding, a, b, c);
    switch (s->mode) {
    case RCP: return float_compute(format, FLOAT_DIV, s->rounding, float_encode(format, 1, s->rounding, false), a, 0);
    case ABS: return a & ~sign;
    case NEG: return a ^ sign;
    case COPYSIGN: return (a & sign) | (b & ~sign);
    case MIN:
    case MAX: return choose_extreme(s, format, a, b);
    default:
        return float_encode(format, approximate(s->mode, float_decode(format, a), float_decode(format, b)),
                            TOWARD_NEAREST, false);
    }
}

static uint64_t read_part(const Step *s, DataType type, uint64_t bits, int part)
{
    bits = bits >> part * part_bits(type) & low_mask(part_bits(type));
    return s->flags & STEP_FTZ ? sim_flush(type.format, bits) : bits;
}

static uint64_t compute_parts(const Step *s, uint64_t a, uint64_t b, uint64_t c)
{
    DataType type = s->type;
    uint64_t result = 0;
    for (int i = 0; i < type.parts; i++) {
        uint64_t part = compute_scalar(s, type.format, read_part(s, type, a, i), read_part(s, type, b, i),
                                       read_part(s, type, c, i));
        result |= sim_finish_float(s, type.format, part) << i * part_bits(type);
    }
    return result;
}

static uint64_t compare_part(const Step *s, uint64_t a, uint64_t b, int part)
{
    double x = float_decode(s->from.format, read_part(s, s->from, a, part));
    double y = float_decode(s->from.format, read_part(s, s->from, b, part));
    return s->mode >> (x < y ? ORDER_LESS : x == y ? ORDER_EQUAL : x > y ? ORDER_GREATER : ORDER_NONE) & 1;
}

static uint64_t compare_floats(const Step *s, uint64_t a, uint64_t b)
{
    uint64_t first = compare_part(s, a, b, 0);
    return first | (s->from.parts > 1 ? compare_part(s, a, b, 1) : !first) << 1;
}

static uint64_t classify(const Step *s, uint64_t a)
{
    double x = float_decode(s->type.format, a);
    bool is_subnormal = sim_flush(s->type.format, a) != a;
    const bool classes[] = {isfinite(x), isinf(x), !isnan(x), isnan(x), isfinite(x) && !is_subnormal, is_subnormal};
    return classes[s->mode];
}

static inline float as_f32(uint64_t bits)
{
    return f32_from_bits((uint32_t)bits);
}

LANEWISE(compute_general, compute_parts(s, a, b, c))
LANEWISE(compute_compare, finish_comparison(s, compare_floats(s, a, b), c))
LANEWISE(compute_testp, classify(s, a))
/* Short cuts for f32 with no modifiers. */
LANEWISE(compute_add, canonical_bits(as_f32(a) + as_f32(b)))
LANEWISE(compute_sub, canonical_bits(as_f32(a) - as_f32(b)))
LANEWISE(compute_mul, canonical_bits(as_f32(a) * as_f32(b)))
LANEWISE(compute_div, canonical_bits(as_f32(a) / as_f32(b)))
LANEWISE(compute_fma, canonical_bits(fmaf(as_f32(a), as_f32(b), as_f32(c))))
LANEWISE(compute_min, as_f32(a) < as_f32(b) ? a : as_f32(a) > as_f32(b) ? b : sim_float_extreme(FLOAT_F32, a, b, false))
LANEWISE(compute_max, as_f32(a) > as_f32(b) ? a : as_f32(a) < as_f32(b) ? b : sim_float_extreme(FLOAT_F32, a, b, true))

static void finish_decoding(Decoder *d, int op, int sources)
{
    Step *step = d->step;
    step->type = sim_take_type(d, d->opcode->types);
    sim_take_flag(d, "ftz", STEP_FTZ);
    if (step->type.bits == 64 && step->type.parts == 2)
        sim_require_arch(d, 100);
    step->mode = (uint8_t)op;
    bool is_plain = step->type.format == FLOAT_F32 && step->type.parts == 1 && !step->flags && !step->rounding &&
                    op == d->opcode->variant;
    step->compute = is_plain && d->opcode->compute ? d->opcode->compute : compute_general;
    step->run = sim_run_lanewise;
    sim_result(d, step->type.bits);
    for (int i = 0; i < sources; i++)
        sim_source(d, step->type);
}

static void require_rounding(Decoder *d)
{
    if (!sim_take_rounding(d))
        sim_refuse(d->lexer, "%s needs a rounding modifier", d->opcode->name);
}

static void decode_arithmetic(Decoder *d)
{
    sim_take_rounding(d);
    sim_take_flag(d, "sat", STEP_SATURATE);
    finish_decoding(d, d->opcode->variant, 2);
    if (d->step->type.format == FLOAT_BF16)
        sim_require_arch(d, 90);
}

static void decode_fma(Decoder *d)
{
    require_rounding(d);
    sim_take_flag(d, "sat", STEP_SATURATE);
    sim_take_flag(d, "relu", STEP_RELU);
    finish_decoding(d, FLOAT_FMA, 3);
}

static void decode_div(Decoder *d)
{
    int accuracy = sim_take_any(d, "approx full");
    if (accuracy < 0)
        require_rounding(d);
    finish_decoding(d, accuracy == 0 ? QUICK_DIV : FLOAT_DIV, 2);
}

static void decode_root(Decoder *d)
{
    if (!sim_take(d, "approx"))
        require_rounding(d);
    finish_decoding(d, d->opcode->variant, 1);
}

static void decode_approximation(Decoder *d)
{
    sim_take_one(d, "approx");
    finish_decoding(d, d->opcode->variant, 1);
}

static void decode_sign(Decoder *d)
{
    finish_decoding(d, d->opcode->variant, d->opcode->variant == COPYSIGN ? 2 : 1);
}

LANEWISE(compute_extreme_of_three, compute_parts(s, compute_parts(s, a, b, 0), c, 0))

static void decode_extreme(Decoder *d)
{
    sim_take_flag(d, "NaN", STEP_NAN);
    if (sim_take(d, "xorsign")) {
        sim_require_arch(d, 86);
        sim_take_one(d, "abs");
        d->step->flags |= STEP_MAGNITUDES;
    }
    finish_decoding(d, d->opcode->variant, 2);
    if (sim_peek(d) && d->step->type.format == FLOAT_F32 && !(d->step->flags & STEP_MAGNITUDES)) {
        sim_require_arch(d, 100);
        sim_source(d, d->step->type);
        d->step->compute = compute_extreme_of_three;
    }
}

static void decode_comparison(Decoder *d)
{
    sim_take_flag(d, "ftz", STEP_FTZ);
    sim_decode_comparison(d, FLOATS " s32 u32 b32 s64 u64 b64 s16 u16 b16", compute_compare);
    if (d->step->from.format == FLOAT_BF16)
        sim_require_arch(d, 90);
}

static void decode_testp(Decoder *d)
{
    Step *step = d->step;
    step->mode = (uint8_t)sim_take_one(d, "finite infinite number notanumber normal subnormal");
    step->type = sim_take_type(d, "f32 f64");
    step->compute = compute_testp;
    step->run = sim_run_lanewise;
    sim_result(d, 1);
    sim_source(d, step->type);
}

const Opcode sim_float_opcodes[] = {
    {"add", decode_arithmetic, FLOATS " f32x2", FLOAT_ADD, compute_add},
    {"sub", decode_arithmetic, FLOATS " f32x2", FLOAT_SUB, compute_sub},
    {"mul", decode_arithmetic, FLOATS " f32x2", FLOAT_MUL, compute_mul},
    {"fma", decode_fma, FLOATS " f32x2", FLOAT_FMA, compute_fma},
    {"mad", decode_fma, "f32 f64", FLOAT_FMA, compute_fma},
    {"div", decode_div, "f32 f64", FLOAT_DIV, compute_div},
    {"sqrt", decode_root, "f32 f64", FLOAT_SQRT, NULL},
    {"rcp", decode_root, "f32 f64", RCP, NULL},
    {"rsqrt", decode_approximation, "f32 f64", RSQRT, NULL},
    {"ex2", decode_approximation, "f32 " HALVES, EX2, NULL},
    {"lg2", decode_approximation, "f32", LG2, NULL},
    {"sin", decode_approximation, "f32", SIN, NULL},
    {"cos", decode_approximation, "f32", COS, NULL},
    {"tanh", decode_approximation, "f32 " HALVES, TANH, NULL},
    {"abs", decode_sign, FLOATS, ABS, NULL},
    {"neg", decode_sign, FLOATS, NEG, NULL},
    {"copysign", decode_sign, "f32 f64", COPYSIGN, NULL},
    {"min", decode_extreme, FLOATS, MIN, compute_min},
    {"max", decode_extreme, FLOATS, MAX, compute_max},
    {"setp", decode_comparison, NULL, 0, NULL},
    {"set", decode_comparison, NULL, 0, NULL},
    {"testp", decode_testp, NULL, 0, NULL},
    {0},
};
