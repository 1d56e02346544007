/* What the routines for AVX2 and for AVX-512 share. The including file defines TARGET. */
#ifndef NAIAD_CPU_X86_H
#define NAIAD_CPU_X86_H

#include <immintrin.h>
#include <stddef.h>

#include "cpu/routines.h"

/* Left to themselves, compilers move the sums of an unrolled micro-kernel from register to register. */
#define ADD_PRODUCT_F32(sum, x, y) __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(x), "v"(y))
#define ADD_PRODUCT_F64(sum, x, y) __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(y))

#define WIDEST_ATOMIC __uint128_t
#define TRANSPOSE_8_BY_4 transpose_8_by_4

/* Eight rows of four words become four rows. The loads already do the work across halves of a vector. */
static inline TARGET void transpose_8_by_4(float *out, ptrdiff_t out_pitch, const float *in, ptrdiff_t pitch)
{
    __m256 rows[4];
    UNROLLED(r, 4)
        rows[r] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(in + r * pitch)),
                                       _mm_loadu_ps(in + (r + 4) * pitch), 1);
    __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]), high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
    __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]), high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
    _mm256_storeu_ps(out, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(out + out_pitch, _mm256_shuffle_ps(low01, low23, 0xEE));
    _mm256_storeu_ps(out + 2 * out_pitch, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(out + 3 * out_pitch, _mm256_shuffle_ps(high01, high23, 0xEE));
}

#endif
