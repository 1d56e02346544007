/* What the integer, float, conversion, atomic and matrix instructions have in common. */
#ifndef NAIAD_SIM_ARITHMETIC_H
#define NAIAD_SIM_ARITHMETIC_H

#include "sim/decode.h"
#include "sim/machine.h"

/* The `mode` of a comparison has a bit for each order that makes it true. */
enum { ORDER_LESS, ORDER_EQUAL, ORDER_GREATER, ORDER_NONE };

/* Decode setp or set. */
void sim_decode_comparison(Decoder *d, const char *types, Compute *compute);

static inline bool is_less(DataType type, uint64_t a, uint64_t b)
{
    uint64_t sign = (uint64_t)(type.kind == KIND_SIGNED) << (type.bits - 1);
    return (a ^ sign) < (b ^ sign);
}

static inline uint64_t saturate_32(uint64_t x)
{
    int64_t value = (int64_t)x;
    return (uint64_t)(value > INT32_MAX ? INT32_MAX : value < INT32_MIN ? INT32_MIN : value);
}

static inline int part_bits(DataType type)
{
    return type.bits >> (type.parts - 1);
}

/* `truths` has a bit for each predicate of a setp, which are the two halves of a packed set. */
static inline uint64_t finish_comparison(const Step *s, uint64_t truths, uint64_t predicate)
{
    enum { AND = 1, OR };
    uint64_t other = 3 * (predicate ^ !!(s->flags & STEP_NEGATED));
    if (s->submode)
        truths = s->submode == AND ? truths & other : s->submode == OR ? truths | other : truths ^ other;
    if (s->type.bits == 1)
        return truths;
    int bits = s->type.bits / s->from.parts;
    uint64_t yes = s->type.kind == KIND_FLOAT ? float_encode(s->type.format, 1, TOWARD_NEAREST, false) : low_mask(bits);
    return (truths & 1) * yes | (truths >> 1) * yes << bits;
}

/* Without branches, so that loops over it vectorize. */
static inline float f16_to_float(uint32_t bits)
{
    uint32_t magnitude = (bits & 0x7FFF) << 13;
    uint32_t scaled = f32_to_bits(f32_from_bits(magnitude) * 0x1p112F);
    return f32_from_bits(scaled | (magnitude >= 0x0F800000 ? 0x7F800000 : 0) | (bits & 0x8000) << 16);
}

/* Of the low four bits. */
static inline float e2m1_to_float(uint64_t bits)
{
    static const float magnitudes[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
    return bits & 8 ? -magnitudes[bits & 7] : magnitudes[bits & 7];
}

/* The card has one NaN for all results. */
static inline uint32_t canonical_bits(float x)
{
    return x != x ? 0x7FFFFFFF : f32_to_bits(x);
}

/* A subnormal becomes a zero of its sign. */
uint64_t sim_flush(FloatFormat format, uint64_t bits);
/* Apply .ftz, .sat and .relu to a result. */
uint64_t sim_finish_float(const Step *s, FloatFormat format, uint64_t bits);
/* The lesser or greater, where -0 is below +0 and a NaN loses to a number. */
uint64_t sim_float_extreme(FloatFormat format, uint64_t a, uint64_t b, bool wants_greater);

#define COMBINE_NAMES "add min max and or xor inc dec"
typedef enum {
    COMBINE_ADD,
    COMBINE_MIN,
    COMBINE_MAX,
    COMBINE_AND,
    COMBINE_OR,
    COMBINE_XOR,
    COMBINE_INC,
    COMBINE_DEC,
    COMBINE_EXCHANGE,
    COMBINE_CAS
} CombineOp;

/* The operation of an atomic or a reduction. With `flushes`, a sum of f32 loses its subnormals. */
uint64_t sim_combine(CombineOp op, DataType type, uint64_t old, uint64_t operand, bool flushes);

#endif
