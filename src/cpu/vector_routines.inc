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
 *   TRANSPOSE_8_BY_4  if it has something better for words than transpose_matrix */
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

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

/* NaN loses, unless there is nothing else, and negative zero is the smaller zero. */
static float exact_greatest(const float *row, int count, float sign)
{
    float best = NAN;
    for (int i = 0; i < count; i++) {
        float x = sign * row[i];
        if (x > best || isnan(best) || (x == best && !signbit(x)))
            best = x;
    }
    return best;
}

TARGET_INLINE float reduce_row(CpuReduction reduction, const float *row, int count)
{
    float sign = reduction == CPU_MIN ? -1.0F : 1.0F, neutral = reduction == CPU_SUM ? -0.0F : -INFINITY;
    Floats chains[CHAINS];
    UNROLLED(c, CHAINS)
        chains[c] = neutral - (Floats){0};
    int done = 0;
    for (; done + CHAINS * LANES <= count; done += CHAINS * LANES)
        UNROLLED(c, CHAINS)
            chains[c] = combine(reduction, sign * *(const Floats *)(row + done + c * LANES), chains[c]);
    for (; done + LANES <= count; done += LANES)
        chains[0] = combine(reduction, sign * *(const Floats *)(row + done), chains[0]);

    Floats all = combine(reduction, combine(reduction, chains[0], chains[1]), combine(reduction, chains[2], chains[3]));
    UNROLLED(round, __builtin_ctz(LANES)) {
        Floats partners = all;
        UNROLLED(lane, LANES)
            partners[lane] = all[lane ^ (LANES / 2 >> round)];
        all = combine(reduction, partners, all);
    }
    float result = all[0];
    for (; done < count; done++)
        result = combine_one(reduction, sign * row[done], result);
    if (reduction != CPU_SUM && (result == 0 || result == -INFINITY))
        result = exact_greatest(row, count, sign);
    return sign * result;
}

static TARGET void reduce_f32(CpuReduction reduction, float *out, const float *in, int rows, int columns)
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

/* ---- Atomic sums. A locked instruction costs the same however wide it is. ---- */

#define DEFINE_ATOMIC_ADD(name, Word) \
    TARGET_INLINE void name(void *place, const float *in) \
    { \
        typedef float Addends VECTOR_OF(sizeof(Word)); \
        for (Word seen = *(volatile Word *)place, found;; seen = found) { \
            found = __sync_val_compare_and_swap((Word *)place, seen, (Word)((Addends)seen + *(const Addends *)in)); \
            if (found == seen) \
                return; \
        } \
    }
DEFINE_ATOMIC_ADD(add_one_atomically, uint32_t)
DEFINE_ATOMIC_ADD(add_several_atomically, WIDEST_ATOMIC)

static TARGET void add_atomically(void *out, int64_t step, const float *in, int count)
{
    enum { SEVERAL = sizeof(WIDEST_ATOMIC) / sizeof(float) };
    for (int done = 0; done < count;) {
        char *place = (char *)out + done * step;
        bool are_several =
            step == sizeof(float) && count - done >= SEVERAL && (uintptr_t)place % sizeof(WIDEST_ATOMIC) == 0;
        if (are_several)
            add_several_atomically(place, in + done);
        else
            add_one_atomically(place, in + done);
        done += are_several ? SEVERAL : 1;
    }
}

void INSTALL(CpuRoutines *routines)
{
    routines->dot = multiply_any;
    routines->defer_dot = defer_dot;
    routines->widen_fp16s = widen_fp16s;
    routines->narrow_fp16s = narrow_fp16s;
    routines->add_atomically = add_atomically;
    routines->transpose = transpose;
    routines->reduce_f32 = reduce_f32;
    routines->cumsum_f32 = cumsum_f32;
}
