/* The routines that are the same on every processor. */
#include "cpu/routines.h"

#include <stddef.h>

#include "support/clock.h"
#include "support/floats.h"

/* ---- Transposing. Interleaving the two halves of n rows, log n times, transposes a square. ---- */

#define LIST(...) __VA_ARGS__
#define DEFINE_TRANSPOSE(bits, low_halves, high_halves) \
    static void transpose##bits(uint##bits##_t *out, ptrdiff_t out_pitch, const uint##bits##_t *in, ptrdiff_t pitch, \
                                ptrdiff_t rows, ptrdiff_t columns) \
    { \
        enum { SIDE = 128 / (bits) }; \
        typedef uint##bits##_t Row VECTOR_OF(16); \
        ptrdiff_t whole_rows = rows - rows % SIDE, whole_columns = columns - columns % SIDE; \
        for (ptrdiff_t i = 0; i < whole_rows; i += SIDE) { \
            for (ptrdiff_t j = 0; j < whole_columns; j += SIDE) { \
                Row now[SIDE], next[SIDE]; \
                UNROLLED(r, SIDE) \
                    now[r] = *(const Row *)(in + (i + r) * pitch + j); \
                UNROLLED(round, __builtin_ctz(SIDE)) { \
                    UNROLLED(r, SIDE / 2) { \
                        next[2 * r] = SHUFFLE(Row, now[r], now[r + SIDE / 2], LIST low_halves); \
                        next[2 * r + 1] = SHUFFLE(Row, now[r], now[r + SIDE / 2], LIST high_halves); \
                    } \
                    UNROLLED(r, SIDE) \
                        now[r] = next[r]; \
                } \
                UNROLLED(r, SIDE) \
                    *(Row *)(out + (j + r) * out_pitch + i) = now[r]; \
            } \
        } \
        for (ptrdiff_t i = 0; i < rows; i++) \
            for (ptrdiff_t j = i < whole_rows ? whole_columns : 0; j < columns; j++) \
                out[j * out_pitch + i] = in[i * pitch + j]; \
    }

DEFINE_TRANSPOSE(8, (0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
                 (8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31))
DEFINE_TRANSPOSE(16, (0, 8, 1, 9, 2, 10, 3, 11), (4, 12, 5, 13, 6, 14, 7, 15))
DEFINE_TRANSPOSE(32, (0, 4, 1, 5), (2, 6, 3, 7))
DEFINE_TRANSPOSE(64, (0, 2), (1, 3))

void transpose_matrix(void *out, int64_t out_pitch, const void *in, int64_t pitch, int rows, int columns, int size)
{
    switch (size) {
    case 1: transpose8(out, out_pitch, in, pitch, rows, columns); break;
    case 2: transpose16(out, out_pitch, in, pitch, rows, columns); break;
    case 4: transpose32(out, out_pitch, in, pitch, rows, columns); break;
    default: transpose64(out, out_pitch, in, pitch, rows, columns);
    }
}

/* ---- Copying ---- */

static inline void copy_elements(char *out, int64_t out_step, const char *in, int64_t in_step, int count, size_t size)
{
    for (int done = 0; done < count; done++)
        memmove(out + done * out_step, in + done * in_step, size);
}

void copy_strided(void *out, int64_t out_step, const void *in, int64_t in_step, int count, int size)
{
    if (out_step == size && in_step == size) {
        memcpy(out, in, (size_t)count * (size_t)size);
        return;
    }
    switch (size) {
    case 1: copy_elements(out, out_step, in, in_step, count, 1); break;
    case 2: copy_elements(out, out_step, in, in_step, count, 2); break;
    case 4: copy_elements(out, out_step, in, in_step, count, 4); break;
    default: copy_elements(out, out_step, in, in_step, count, 8);
    }
}

/* ---- Directed rounding ---- */

static uint64_t compute(int format, int op, int rounding, uint64_t x, uint64_t y, uint64_t z)
{
    return float_compute((FloatFormat)format, (FloatOp)op, (FloatRounding)rounding, x, y, z);
}

static bool saturates(int format)
{
    return format == FLOAT_E4M3 || format == FLOAT_E5M2;
}

static uint64_t from_float(int format, int rounding, double x)
{
    return float_encode((FloatFormat)format, x, (FloatRounding)rounding, saturates(format));
}

static uint64_t from_int(int format, int rounding, uint64_t x, int is_signed)
{
    return float_from_int((FloatFormat)format, x, is_signed, (FloatRounding)rounding, saturates(format));
}

void install_common_routines(CpuRoutines *routines)
{
    *routines = (CpuRoutines){
        .compute = compute, .from_float = from_float, .from_int = from_int, .nanoseconds = read_nanoseconds};
}
