/* cvt, between every pair of number types, and cvta, between state spaces. */
#include <math.h>

#include "sim/arithmetic.h"

#define NUMBERS "f32 f16 s32 u32 s64 u64 bf16 f64 s16 u16 s8 u8 f16x2 bf16x2 e4m3x2 e5m2x2"

enum { TO_FORMAT, TO_WHOLE, TIES_AWAY };

static uint64_t saturate_integer(DataType to, DataType from, uint64_t a)
{
    uint64_t value = extend(from, a), largest = low_mask(to.bits - (to.kind == KIND_SIGNED));
    if (from.kind != KIND_SIGNED || (int64_t)value >= 0)
        return value > largest ? largest : value;
    return to.kind != KIND_SIGNED ? 0 : value < ~largest ? ~largest : value;
}

/* .ftz concerns f32 alone. */
static double read_float(const Step *s, uint64_t a)
{
    if (s->from.kind == KIND_E2M1)
        return e2m1_to_float(a);
    bool flushes = (s->flags & STEP_FTZ) && s->from.format == FLOAT_F32;
    return float_decode(s->from.format, flushes ? sim_flush(FLOAT_F32, a) : a);
}

static uint64_t finish(const Step *s, uint64_t bits)
{
    Step unflushed = {.flags = s->flags & ~STEP_FTZ};
    return sim_finish_float(s->type.format == FLOAT_F32 ? s : &unflushed, s->type.format, bits);
}

static uint64_t float_to_float(const Step *s, uint64_t a)
{
    double x = read_float(s, a);
    uint64_t bits = float_encode(s->type.format, s->mode == TO_WHOLE ? float_round(x, s->rounding) : x, s->rounding,
                                 s->flags & STEP_FINITE);
    return s->flags & (STEP_FTZ | STEP_SATURATE | STEP_RELU) ? finish(s, bits) : bits;
}

/* A NaN gives 0, but for a 64-bit source or result, where it gives the sign bit alone. */
static uint64_t float_to_integer(const Step *s, uint64_t a)
{
    double x = read_float(s, a);
    if (isnan(x) && (s->from.bits == 64 || s->type.bits == 64))
        return extend(s->type, (uint64_t)1 << (s->type.bits - 1));
    return float_to_int(float_round(x, s->rounding), s->type.bits, s->type.kind == KIND_SIGNED);
}

static uint64_t integer_to_float(const Step *s, uint64_t a)
{
    uint64_t bits = float_from_int(s->type.format, extend(s->from, a), s->from.kind == KIND_SIGNED, s->rounding, false);
    return sim_finish_float(s, s->type.format, bits);
}

static uint64_t float_to_tf32(const Step *s, uint64_t a)
{
    enum { DROPPED = 0x1FFF, HALF = 0x1000, EXPONENT = 0x7F800000 };
    if (isnan(f32_from_bits((uint32_t)a)))
        return (s->mode == TIES_AWAY ? a : 0x7FFFFFFF) & ~(uint64_t)DROPPED;
    uint64_t bias = s->mode == TIES_AWAY ? HALF : s->rounding == TOWARD_ZERO ? 0 : HALF - 1 + (a >> 13 & 1);
    uint64_t rounded = (a + bias) & ~(uint64_t)DROPPED;
    if ((s->flags & STEP_FINITE) && (rounded & EXPONENT) == EXPONENT)
        rounded -= DROPPED + 1;
    return sim_finish_float(s, FLOAT_F32, rounded);
}

static uint64_t convert_pair(const Step *s, uint64_t high, uint64_t low)
{
    return float_to_float(s, high) << part_bits(s->type) | float_to_float(s, low);
}

LANEWISE(compute_resize, extend(s->type, extend(s->from, a)))
LANEWISE(compute_saturate, saturate_integer(s->type, s->from, a))
LANEWISE(compute_from_integer, integer_to_float(s, a))
LANEWISE(compute_to_integer, float_to_integer(s, a))
LANEWISE(compute_float, float_to_float(s, a))
LANEWISE(compute_from_f16, canonical_bits(f16_to_float((uint32_t)a)))
LANEWISE(compute_from_bf16, a << 16)
LANEWISE(compute_tf32, float_to_tf32(s, a))
LANEWISE(compute_from_two, convert_pair(s, a, b))
LANEWISE(compute_from_packed, convert_pair(s, a >> part_bits(s->from), a))
LANEWISE(compute_to_generic, (s->space == SPACE_GLOBAL ? a : (uint32_t)a) + window_of(s->space))
LANEWISE(compute_from_generic, a - window_of(s->space))

static Compute *choose_conversion(const Step *step)
{
    DataType to = step->type, from = step->from;
    if (to.kind == KIND_TF32)
        return compute_tf32;
    if (from.kind == KIND_E2M1)
        return compute_from_packed;
    if (from.kind != KIND_FLOAT && to.kind != KIND_FLOAT)
        return step->flags & STEP_SATURATE ? compute_saturate : compute_resize;
    if (from.kind != to.kind)
        return to.kind == KIND_FLOAT ? compute_from_integer : compute_to_integer;
    if (to.parts > 1)
        return from.parts > 1 ? compute_from_packed : compute_from_two;
    if (to.format == FLOAT_F32 && from.bits == 16 && !step->flags)
        return from.format == FLOAT_F16 ? compute_from_f16 : compute_from_bf16;
    return compute_float;
}

static void check_conversion(const Decoder *d, bool has_rounding)
{
    const Step *step = d->step;
    DataType to = step->type, from = step->from;
    bool to_float = to.kind >= KIND_FLOAT, from_float = from.kind == KIND_FLOAT;
    if (from.parts > to.parts || (to.parts > 1 && from.parts == 1 && !(from_float && from.bits == 32)))
        sim_refuse(d->lexer, "there is no conversion between these types");
    if (from_float && !to_float && step->mode != TO_WHOLE)
        sim_refuse(d->lexer, "a conversion to an integer needs .rni, .rzi, .rmi or .rpi");
    if (to_float && (!from_float || part_bits(to) < part_bits(from)) && !has_rounding)
        sim_refuse(d->lexer, "this conversion needs a rounding modifier");
    if (to_float && part_bits(to) == 8 && !(step->flags & STEP_FINITE))
        sim_refuse(d->lexer, "a conversion to an 8-bit float needs .satfinite");
    if ((to_float && part_bits(to) == 8) || (from_float && part_bits(from) == 8))
        sim_require_arch(d, 89);
    if (from.kind == KIND_E2M1) {
        sim_require_arch(d, 100);
        sim_require_suffix(d);
    }
}

static void decode_cvt(Decoder *d)
{
    Step *step = d->step;
    bool has_rounding = sim_take_rounding(d);
    int to_whole = sim_take_any(d, "rni rzi rmi rpi");
    if (to_whole >= 0) {
        step->mode = TO_WHOLE;
        step->rounding = (uint8_t)to_whole;
    }
    step->type = sim_take_type(d, NUMBERS " tf32");
    step->from = sim_take_type(d, step->type.kind == KIND_TF32 ? "f32" : NUMBERS " e2m1x2");
    if (step->type.kind == KIND_TF32 && sim_take(d, "rna"))
        step->mode = TIES_AWAY;
    sim_take_flag(d, "ftz", STEP_FTZ);
    sim_take_flag(d, "sat", STEP_SATURATE);
    sim_take_flag(d, "relu", STEP_RELU);
    sim_take_flag(d, "satfinite", STEP_FINITE);
    check_conversion(d, has_rounding);
    step->compute = choose_conversion(step);
    step->run = sim_run_lanewise;
    d->allows_wider = true;
    sim_result(d, step->type.bits);
    for (int i = 0; i < step->type.parts / step->from.parts; i++)
        sim_source(d, step->from);
}

static void decode_cvta(Decoder *d)
{
    Step *step = d->step;
    step->compute = sim_take(d, "to") ? compute_from_generic : compute_to_generic;
    step->space = (uint8_t)sim_take_space(d);
    if (step->space == SPACE_GENERIC)
        sim_refuse(d->lexer, "cvta needs a state space");
    step->type = sim_take_type(d, "u64");
    step->flags |= step->space == SPACE_GLOBAL ? STEP_ADDRESSES : 0;
    step->run = sim_run_lanewise;
    sim_result(d, 64);
    sim_source(d, step->type);
}

const Opcode sim_convert_opcodes[] = {
    {.name = "cvt", .decode = decode_cvt},
    {.name = "cvta", .decode = decode_cvta},
    {0},
};
