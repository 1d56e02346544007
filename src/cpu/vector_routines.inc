/* The routines that depend on the width of vectors. The including file defines:
 *   TARGET            the attribute that allows its instructions
 *   INSTALL           the name of the function that offers the routines
 *   VECTOR_BYTES
 *   BLOCK_VECTORS     how many vectors wide a block of six rows of sums may be, and still stay in registers
 *   ADD_PRODUCT_F32(sum, x, y), ADD_PRODUCT_F64(sum, x, y)
 *   GREATER(x, y)     x > y ? x : y, in each lane of fp32
 *   WIDEN_FP16(x)     from Halves to Floats
 *   NARROW_FP16(x)    back, to nearest
 *   WIDEST_ATOMIC     an integer type that it can compare and swap
 *   HAS_NARROW_DOTS   if it is AVX-512, which may have instructions for dots of bf16 and int8
 *   HAS_TILES         if it has included amx.h too
 *   TRANSPOSE_8_BY_4  if it has something better for words than transpose_matrix */
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "cpu/intrinsics.h"
#include "cpu/routines.h"
#include "support/bits.h"

#define TARGET_INLINE static inline __attribute__((always_inline)) TARGET

typedef float Floats VECTOR_OF(VECTOR_BYTES);
typedef double Doubles VECTOR_OF(VECTOR_BYTES);
typedef int32_t Words VECTOR_OF(VECTOR_BYTES);
typedef uint32_t Unsigneds VECTOR_OF(VECTOR_BYTES);
typedef uint16_t Halves VECTOR_OF(VECTOR_BYTES / 2);
typedef float Quad VECTOR_OF(16);
typedef int32_t QuadIndices VECTOR_OF(16);

enum { LANES = VECTOR_BYTES / sizeof(float), CHAINS = 4 /* independent ones, to hide the latency of an add */ };

/* ---- Narrow elements ---- */

TARGET_INLINE Floats widen_vector(CpuElement element, Halves x)
{
    if (element == CPU_FP16)
        return WIDEN_FP16(x);
    return (Floats)(__builtin_convertvector(x, Unsigneds) << 16);
}

TARGET_INLINE void widen_run(CpuElement element, float *restrict out, const void *restrict in, int64_t step, int count)
{
    int done = 0;
    if (element == CPU_INT8) {
        for (; step == 1 && done + LANES <= count; done += LANES)
            UNROLLED(lane, LANES)
                out[done + lane] = ((const int8_t *)in)[done + lane];
        for (; done < count; done++)
            out[done] = ((const int8_t *)in)[done * step];
    }
    for (; step == 2 && done + LANES <= count; done += LANES)
        *(Floats *)(out + done) = widen_vector(element, *(const Halves *)((const uint16_t *)in + done));
    for (; done < count; done++)
        out[done] = widen_vector(element, (Halves){*(const uint16_t *)((const char *)in + done * step)})[0];
}

static TARGET void widen_fp16s(float *out, const uint16_t *in, int count)
{
    widen_run(CPU_FP16, out, in, sizeof *in, count);
}

/* Every NaN becomes the same one, as on a GPU. */
TARGET_INLINE Halves narrow_vector(Floats x)
{
    Words is_nan = x != x; /* NOLINT(misc-redundant-expression) */
    x = (Floats)(((Words)x & ~is_nan) | (is_nan & INT32_MAX));
    return (Halves)NARROW_FP16(x);
}

static TARGET void narrow_fp16s(uint16_t *out, const float *in, int count)
{
    int done = 0;
    for (; done + LANES <= count; done += LANES)
        *(Halves *)(out + done) = narrow_vector(*(const Floats *)(in + done));
    for (; done < count; done++)
        out[done] = narrow_vector((Floats){in[done]})[0];
}

/* ---- Copying ---- */

static TARGET void copy_run(void *out, int64_t out_step, const void *in, int64_t in_step, int count, int size)
{
    typedef uint64_t Longs VECTOR_OF(VECTOR_BYTES);
    ptrdiff_t bytes = (ptrdiff_t)count * size;
    if (in_step || out_step != size || bytes < VECTOR_BYTES) {
        copy_strided(out, out_step, in, in_step, count, size);
        return;
    }
    Longs pattern = {0};
    pattern += size == 1   ? *(const u8 *)in * (UINT64_MAX / UINT8_MAX)
               : size == 2 ? *(const u16 *)in * (UINT64_MAX / UINT16_MAX)
               : size == 4 ? *(const u32 *)in * (UINT64_MAX / UINT32_MAX)
                           : *(const u64 *)in;
    for (ptrdiff_t at = 0; at < bytes - VECTOR_BYTES; at += VECTOR_BYTES)
        *(Longs *)((char *)out + at) = pattern;
    *(Longs *)((char *)out + bytes - VECTOR_BYTES) = pattern;
}

/* ---- Transposing ---- */

/* As transpose_matrix. */
static TARGET void transpose_rows(void *out, int64_t out_pitch, const void *in, int64_t pitch, int rows, int columns,
                                  int size)
{
    int done = 0;
#ifdef TRANSPOSE_8_BY_4
    for (; size == 4 && columns % 4 == 0 && done + 8 <= rows; done += 8)
        for (ptrdiff_t j = 0; j < columns; j += 4)
            TRANSPOSE_8_BY_4((float *)out + j * out_pitch + done, out_pitch, (const float *)in + done * pitch + j,
                             pitch);
#endif
    if (done < rows)
        transpose_matrix((char *)out + (ptrdiff_t)done * size, out_pitch, (const char *)in + done * pitch * size, pitch,
                         rows - done, columns, size);
}

static TARGET void transpose(void *out, const void *in, int count, int rows, int columns, int size)
{
    for (ptrdiff_t i = 0, bytes = (ptrdiff_t)rows * columns * size; i < count; i++)
        transpose_rows((char *)out + i * bytes, rows, (const char *)in + i * bytes, columns, rows, columns, size);
}

#include "cpu/atomic_sums.inc"
#include "cpu/dot.inc"

/* ---- Reductions. The least is found as the greatest of the negated elements. ---- */

TARGET_INLINE Floats combine(CpuReduction reduction, Floats x, Floats so_far)
{
    if (reduction == CPU_SUM)
        return x + so_far;
    return GREATER(x, so_far);
}

TARGET_INLINE float combine_one(CpuReduction reduction, float x, float so_far)
{
    return reduction == CPU_SUM ? x + so_far : x > so_far ? x : so_far;
}

/* The greatest is about `found`, a zero or minus infinity. But negative zero is the smaller zero, and NaN wins if there
 * is nothing else. */
static float exact_greatest(const float *row, int count, float sign, float found)
{
    for (int i = 0; i < count; i++)
        if (sign * row[i] == found && (found != 0 || !signbit(sign * row[i])))
            return sign * row[i];
    return found == 0 ? -0.0F : NAN;
}

/* The last vector of a row, of which only `count` lanes are new. */
TARGET_INLINE Floats last_lanes(const float *end, int count, float sign, float neutral)
{
    Words is_new = {0};
    UNROLLED(lane, LANES)
        is_new[lane] = LANES - lane;
    is_new = is_new <= count;
    return (Floats)(((Words)(sign * *(const Floats *)(end - LANES)) & is_new) |
                    ((Words)(neutral - (Floats){0}) & ~is_new));
}

/* `count` is at least LANES. */
TARGET_INLINE float reduce_vectors(CpuReduction reduction, const float *row, int count, float sign, float neutral)
{
    Floats chains[CHAINS];
    UNROLLED(c, CHAINS)
        chains[c] = neutral - (Floats){0};
    int done = 0;
    for (; done + CHAINS * LANES <= count; done += CHAINS * LANES)
        UNROLLED(c, CHAINS)
            chains[c] = combine(reduction, sign * *(const Floats *)(row + done + c * LANES), chains[c]);
    for (; done + LANES <= count; done += LANES)
        chains[0] = combine(reduction, sign * *(const Floats *)(row + done), chains[0]);
    if (done < count)
        chains[1] = combine(reduction, last_lanes(row + count, count - done, sign, neutral), chains[1]);

    Floats all = combine(reduction, combine(reduction, chains[0], chains[1]), combine(reduction, chains[2], chains[3]));
    UNROLLED(round, __builtin_ctz(LANES)) {
        Floats partners = all;
        UNROLLED(lane, LANES)
            partners[lane] = all[lane ^ (LANES / 2 >> round)];
        all = combine(reduction, partners, all);
    }
    return all[0];
}

TARGET_INLINE float reduce_row(CpuReduction reduction, const float *row, int count)
{
    float sign = reduction == CPU_MIN ? -1.0F : 1.0F, result = reduction == CPU_SUM ? -0.0F : -INFINITY;
    if (count >= LANES)
        result = reduce_vectors(reduction, row, count, sign, result);
    for (int i = 0; count < LANES && i < count; i++)
        result = combine_one(reduction, sign * row[i], result);
    if (reduction != CPU_SUM && (result == 0 || result == -INFINITY))
        result = exact_greatest(row, count, sign, result);
    return sign * result;
}

static TARGET float sum_run(const float *in, int count)
{
    return reduce_row(CPU_SUM, in, count);
}

static TARGET float max_run(const float *in, int count)
{
    return reduce_row(CPU_MAX, in, count);
}

static TARGET float min_run(const float *in, int count)
{
    return reduce_row(CPU_MIN, in, count);
}

static TARGET void reduce_rows(CpuReduction reduction, float *out, const float *in, int rows, int columns)
{
    for (int row = 0; row < rows; row++, in += columns)
        out[row] = reduction == CPU_SUM   ? reduce_row(CPU_SUM, in, columns)
                   : reduction == CPU_MAX ? reduce_row(CPU_MAX, in, columns)
                                          : reduce_row(CPU_MIN, in, columns);
}

/* ---- Running sums ---- */

TARGET_INLINE Quad running_sums(Quad x)
{
    const Quad none = {-0.0F, -0.0F, -0.0F, -0.0F};
    x += SHUFFLE(QuadIndices, none, x, 3, 4, 5, 6);
    return x + SHUFFLE(QuadIndices, none, x, 2, 3, 4, 5);
}

TARGET_INLINE Quad last_of(Quad x)
{
    return SHUFFLE(QuadIndices, x, x, 3, 3, 3, 3);
}

/* Eight at a time, so that the chain of dependent adds is an eighth as long. */
static TARGET void cumsum_f32(float *out, const float *in, int count, float before)
{
    Quad so_far = {before, before, before, before};
    int done = 0;
    for (; done + 8 <= count; done += 8) {
        Quad first = running_sums(*(const Quad *)(in + done));
        Quad second = last_of(first) + running_sums(*(const Quad *)(in + done + 4));
        *(Quad *)(out + done) = so_far + first;
        *(Quad *)(out + done + 4) = so_far + second;
        so_far += last_of(second);
    }
    for (float sum = so_far[0]; done < count; done++)
        out[done] = sum += in[done];
}

void INSTALL(CpuRoutines *routines)
{
    routines->dot = multiply_any;
    routines->defer_dot = defer_dot;
    routines->dot_into = multiply_into;
    routines->widen_fp16s = widen_fp16s;
    routines->narrow_fp16s = narrow_fp16s;
    routines->add_run = add_run;
    routines->add_scattered = add_scattered;
    routines->finish_sums = finish_sums;
    routines->transpose = transpose;
    routines->copy = copy_run;
    routines->reduce_run[CPU_SUM] = sum_run;
    routines->reduce_run[CPU_MAX] = max_run;
    routines->reduce_run[CPU_MIN] = min_run;
    routines->reduce_rows = reduce_rows;
    routines->cumsum_f32 = cumsum_f32;
}
