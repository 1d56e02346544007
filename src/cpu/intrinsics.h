/* What emitted code calls on single elements. It follows abi.h in every emitted file.
 * Nothing here needs a branch or a table, so that the loops around it vectorise. */
#ifndef NAIAD_CPU_INTRINSICS_H
#define NAIAD_CPU_INTRINSICS_H

#include <stdint.h>

#include "cpu/abi.h"

/* The same memory holds tiles of one type after another. */
#define ALIASING __attribute__((may_alias))

typedef _Bool i1;
typedef ALIASING int8_t i8;
typedef ALIASING int16_t i16;
typedef ALIASING int32_t i32;
typedef ALIASING int64_t i64;
typedef ALIASING uint8_t u8, fp8e4nv, fp8e5;
typedef ALIASING uint16_t u16, fp16, bf16;
typedef ALIASING uint32_t u32;
typedef ALIASING uint64_t u64;
typedef ALIASING float fp32;
typedef ALIASING double fp64;

#define INLINE static inline __attribute__((always_inline, unused))

#if defined(__AVX512F__)
#define OWN_VECTOR_BYTES 64
#elif defined(__AVX__)
#define OWN_VECTOR_BYTES 32
#else
#define OWN_VECTOR_BYTES 16
#endif

/* clang-format off */
#define BITCAST(To, From, x) ((union { From from; To to; }){x}.to)
/* clang-format on */

INLINE u32 bits_of_fp32(fp32 x)
{
    return BITCAST(u32, fp32, x);
}

INLINE fp32 fp32_of_bits(u32 x)
{
    return BITCAST(fp32, u32, x);
}

INLINE u64 bits_of_fp64(fp64 x)
{
    return BITCAST(u64, fp64, x);
}

INLINE fp64 fp64_of_bits(u64 x)
{
    return BITCAST(fp64, u64, x);
}

/* ---- Runs ---- */

/* How many of the first `count` terms of a sequence stay within `below` under its first term and `above` over it. */
INLINE int run_within(int count, i64 step, u64 below, u64 above)
{
    u64 room = step < 0 ? below : above, size = step < 0 ? -(u64)step : (u64)step, span;
    return __builtin_expect(__builtin_mul_overflow((u64)count - 1, size, &span) || span > room, 0)
               ? (int)(room / size) + 1
               : count;
}

/* Whether a loop may write elements at `out` while it reads those at `in`. */
INLINE i1 may_stream(u64 out, u64 out_bytes, u64 in, u64 in_bytes)
{
    return (out == in && out_bytes == in_bytes) || (out - in >= in_bytes && in - out >= out_bytes);
}

/* Sets `count` elements of a tile in scratch memory, and the rest of the last vector. */
INLINE void fill_vectors(void *tile, u64 bits, int count, int size)
{
    typedef u64 Vector ALIASING __attribute__((vector_size(OWN_VECTOR_BYTES)));
    u64 ones = UINT64_MAX >> (64 - 8 * size);
    for (u64 i = 0; i * sizeof(Vector) < (u64)count * (u64)size; i++)
        ((Vector *)tile)[i] = (bits & ones) * (UINT64_MAX / ones) + (Vector){0};
}

/* From an array to a tile in scratch memory, from its byte `first` on. The tile is written in whole vectors, since the
 * processor cannot forward a part of one from a store to a load. */
INLINE void merge_run(void *tile, u64 first, u64 address, u64 bytes)
{
#ifdef __AVX512BW__
    typedef char Vector ALIASING __attribute__((vector_size(64)));
    Vector *at = (Vector *)tile + first / 64;
    u64 live = UINT64_MAX << first % 64, left = first % 64 + bytes;
    for (address -= first % 64; left > 64; left -= 64, address += 64, at++, live = UINT64_MAX)
        *at = __builtin_ia32_loaddquqi512_mask((void *)address, *at, live);
    *at = __builtin_ia32_loaddquqi512_mask((void *)address, *at, live & UINT64_MAX >> (64 - left));
#else
    __builtin_memcpy((char *)tile + first, (const char *)address, bytes);
#endif
}

/* The same for a row's first run. The rest of the row, and of its last vector, gets the `bits` of one element. */
INLINE void begin_row(void *row, u64 row_bytes, u64 address, u64 bytes, u64 bits, int size)
{
#ifdef __AVX512BW__
    typedef char Vector ALIASING __attribute__((vector_size(64)));
    Vector other;
    fill_vectors(&other, bits, 1, size);
#pragma GCC unroll 16
    for (u64 at = 0; at < row_bytes; at += 64) {
        Vector *out = (Vector *)row + at / 64;
        if (at + 64 <= bytes)
            __builtin_memcpy(out, (const void *)(address + at), 64);
        else if (at < bytes)
            *out = __builtin_ia32_loaddquqi512_mask((void *)(address + at), other, ((u64)1 << (bytes - at)) - 1);
        else
            *out = other;
    }
#else
    fill_vectors(row, bits, (int)row_bytes / size, size);
    merge_run(row, 0, address, bytes);
#endif
}

/* `x`, of which the compiler then knows nothing. */
INLINE i32 opaque(i32 x)
{
    __asm__("" : "+r"(x));
    return x;
}

/* ---- Sums and extremes of short rows ---- */

#ifdef __AVX__
#define GREATER_LANES(Vector, x, y) \
    __extension__({ \
        Vector greater; \
        __asm__("vmaxps %2, %1, %0" : "=v"(greater) : "v"(x), "v"(y)); \
        greater; \
    })
#define COMBINE(Vector, x, y) (reduction == CPU_SUM ? (x) + (y) : GREATER_LANES(Vector, x, y))
#else
#define COMBINE(Vector, x, y) ((x) + (y))
#endif
#define FOLD(Half, whole) \
    __extension__({ \
        union { \
            __typeof__(whole) all; \
            Half halves[2]; \
        } parts = {whole}; \
        COMBINE(Half, parts.halves[0], parts.halves[1]); \
    })

/* As routines->reduce_run, for a constant multiple of 16 elements, where a call would take longer than the work. */
INLINE fp32 reduce_short_row(const CpuRoutines *routines, CpuReduction reduction, const fp32 *row, int count)
{
    typedef float Floats ALIASING __attribute__((vector_size(OWN_VECTOR_BYTES)));
    typedef float Four __attribute__((vector_size(16)));
    if (reduction != CPU_SUM && OWN_VECTOR_BYTES == 16)
        return routines->reduce_run[reduction](row, count);
    float sign = reduction == CPU_MIN ? -1.0F : 1.0F, neutral = reduction == CPU_SUM ? -0.0F : -__builtin_inff();
    Floats chains[2] = {neutral - (Floats){0}, neutral - (Floats){0}};
#pragma GCC unroll 16
    for (int i = 0; i < count / (OWN_VECTOR_BYTES / 4); i++)
        chains[i % 2] = COMBINE(Floats, sign * ((const Floats *)row)[i], chains[i % 2]);
    Floats all = COMBINE(Floats, chains[0], chains[1]);
#if OWN_VECTOR_BYTES == 64
    typedef float Eight __attribute__((vector_size(32)));
    Eight eight = FOLD(Eight, all);
    Four four = FOLD(Four, eight);
#elif OWN_VECTOR_BYTES == 32
    Four four = FOLD(Four, all);
#else
    Four four = all;
#endif
    four = COMBINE(Four, four, ((Four){four[2], four[3], four[2], four[3]}));
    four = COMBINE(Four, four, ((Four){four[1], four[1], four[3], four[3]}));
    /* Only the routine tells the two zeros apart, and a row of NaNs from one of infinities. */
    if (reduction != CPU_SUM && __builtin_expect(four[0] == 0 || four[0] == neutral, 0))
        return routines->reduce_run[reduction](row, count);
    return sign * four[0];
}

/* ---- Dots ---- */

INLINE i64 element_bytes(CpuElement element)
{
    return element == CPU_FP64 ? 8 : element == CPU_FP32 ? 4 : element == CPU_INT8 ? 1 : 2;
}

INLINE i1 can_wait(const CpuDot *dot)
{
    return dot->a.place != CPU_TILE && dot->b.place != CPU_TILE;
}

INLINE i1 begins_at(CpuMatrix x, CpuMatrix whole, u64 bytes)
{
    return (u64)x.data == (u64)whole.data + bytes && x.down == whole.down && x.across == whole.across &&
           x.element == whole.element;
}

/* Lengthens a deferred dot, if `dot` goes on where that ends. Inline, so that a trip need not build a CpuDot. */
INLINE i1 join_dot(CpuDot *pending, const CpuDot *dot)
{
    u64 depth = (u64)pending->k;
    i1 follows = can_wait(dot) && depth && pending->k <= INT32_MAX - dot->k && pending->rows == dot->rows &&
                 pending->columns == dot->columns &&
                 begins_at(dot->a, pending->a, depth * (u64)dot->a.across * (u64)element_bytes(dot->a.element)) &&
                 begins_at(dot->b, pending->b, depth * (u64)dot->b.down * (u64)element_bytes(dot->b.element));
    if (follows)
        pending->k += dot->k;
    return follows;
}

/* ---- Narrow floats ---- */

/* `largest` is the code of the largest finite number. Only an odd one is followed by infinity. */
INLINE fp32 widen(u32 x, int width, int fraction, int bias, i32 largest)
{
    i32 code = (i32)(x & ((1U << (width - 1)) - 1));
    u32 moved = (u32)code << (23 - fraction), least = (u32)(128 - bias) << 23;
    u32 small = bits_of_fp32(fp32_of_bits(moved + least) - fp32_of_bits(least));
    u32 normal = (moved + least - (1U << 23)) | (code > largest ? 0x7F800000 : 0);
    return fp32_of_bits((code >> fraction ? normal : small) | x >> (width - 1) << 31);
}

/* To nearest, and to the code `limit` at most. */
INLINE u32 narrow(fp32 x, int width, int fraction, int bias, i32 limit)
{
    i32 drop = 23 - fraction, size = (i32)(bits_of_fp32(x) & 0x7FFFFFFF), unit = (128 - bias + drop) << 23;
    i32 small = (i32)bits_of_fp32(fp32_of_bits((u32)size) + fp32_of_bits((u32)unit)) - unit;
    i32 normal = (size - ((127 - bias) << 23) + (1 << (drop - 1)) - 1 + (size >> drop & 1)) >> drop;
    i32 code = size < (128 - bias) << 23 ? small : normal < limit ? normal : limit;
    return size > 0x7F800000 ? (1U << (width - 1)) - 1 : (u32)code | bits_of_fp32(x) >> 31 << (width - 1);
}

#define widen_fp16(x) widen(x, 16, 10, 15, 0x7BFF)
#define widen_bf16(x) fp32_of_bits((u32)(x) << 16)
#define widen_fp8e5(x) widen(x, 8, 2, 15, 0x7B)
#define widen_fp8e4nv(x) widen(x, 8, 3, 7, 0x7E)
#define narrow_fp16(x) narrow(x, 16, 10, 15, 0x7C00)
#define narrow_fp8e5(x) narrow(x, 8, 2, 15, 0x7B)
#define narrow_fp8e4nv(x) narrow(x, 8, 3, 7, 0x7E)

INLINE u32 narrow_bf16(fp32 x)
{
    u32 bits = bits_of_fp32(x);
    return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/* widen_fp16(narrow_fp16(x)). In a sum with `big`, the last digit is that of an fp16 of this size. */
INLINE fp32 round_as_fp16(fp32 x)
{
    fp32 size = __builtin_fabsf(x), power = fp32_of_bits(bits_of_fp32(x) & 0x7F800000);
    power = power > 0x1p-14F ? power : 0x1p-14F;
    fp32 big = (power < 0x1p16F ? power : 0x1p16F) * 0x1p13F;
    fp32 rounded = ((size + big) - big) * 0x1p112F * 0x1p-112F; /* which overflows from 2^16 on */
    return x != x ? widen_fp16(0x7FFF) : __builtin_copysignf(rounded, x);
}

/* An inexact result is odd, so that narrowing it further meets no false tie. */
INLINE fp32 round_to_odd(fp64 x)
{
    fp32 near = (fp32)x;
    return fp32_of_bits((bits_of_fp32(near) - (__builtin_fabs(near) > __builtin_fabs(x))) | (near != x));
}

/* ---- Arithmetic ---- */

/* NaN loses, and negative zero is the smaller zero. */
#define EXTREME(name, T, beats, merge) \
    INLINE T name##_##T(T x, T y) \
    { \
        T best = x beats y ? x : y, tied = T##_of_bits(bits_of_##T(x) merge bits_of_##T(y)); \
        best = x == y ? tied : best; \
        return y != y ? x : best; \
    }
EXTREME(max, fp32, >, &)
EXTREME(max, fp64, >, &)
EXTREME(min, fp32, <, |)
EXTREME(min, fp64, <, |)

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define multiply_add __builtin_fmaf
#else
#define multiply_add(x, y, z) ((x) * (y) + (z))
#endif

/* Flushes subnormal results. The polynomial is a minimax fit of 2^r on [-1/2, 1/2], with a relative error of 2e-9. */
INLINE fp32 exp2_flushing(fp32 x)
{
    fp32 shifted = x + 0x1.8p23F, r = x - (shifted - 0x1.8p23F);
    fp32 p = multiply_add(0.00015353362F, r, 0.0013398875F);
    p = multiply_add(multiply_add(p, r, 0.00961843692F), r, 0.0555033237F);
    p = multiply_add(multiply_add(p, r, 0.240226477F), r, 0.693147182F);
    u32 scaled = bits_of_fp32(multiply_add(p, r, 1.0F)) + (bits_of_fp32(shifted) << 23);
    u32 beyond = bits_of_fp32(x * __builtin_inff());
    return fp32_of_bits((x < 128 ? scaled : beyond) & (x < -126 ? 0 : ~0U));
}

INLINE fp32 exp2_gradual(fp32 x)
{
    return exp2_flushing(x + (x < -64 ? 64.0F : 0.0F)) * (x < -64 ? 0x1p-64F : 1.0F);
}

/* The series of 2 atanh(s) / ln 2, where x = 2^e (1 + s) / (1 - s). */
INLINE fp32 log2_fp32(fp32 x)
{
    i32 bits = (i32)bits_of_fp32(x < 0x1p-126F ? x * 0x1p23F : x), e = (bits - 0x3F3504F3) >> 23;
    fp32 m = fp32_of_bits((u32)bits - ((u32)e << 23)), s = (m - 1) / (m + 1), q = s * s;
    fp32 p = multiply_add(multiply_add(0.320598898F, q, 0.412198583F), q, 0.577078016F);
    p = multiply_add(multiply_add(p, q, 0.961796694F), q, 2.88539008F);
    fp32 result = multiply_add(p, s, (fp32)(x < 0x1p-126F ? e - 23 : e));
    return x > 0 ? (x < __builtin_inff() ? result : x) : x == 0 ? -__builtin_inff() : __builtin_nanf("");
}

#endif
