/* What the library does for a kernel, for a program without the library. The build flattens this file into a string.
 * OWN(name) makes a name that no other kernel's file has. */
#define _POSIX_C_SOURCE 200809L
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("O2", "tree-vectorize", "wrapv", "fp-contract=off", "no-math-errno", "no-trapping-math")
#endif
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wunknown-warning-option"
#pragma GCC diagnostic ignored "-Wunknown-pragmas"
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#pragma GCC diagnostic ignored "-Wtype-limits"
#pragma GCC diagnostic ignored "-Wsign-compare"
#pragma GCC diagnostic ignored "-Wtautological-compare"

#define copy_strided OWN(copy_strided)
#define float_compute OWN(float_compute)
#define float_decode OWN(float_decode)
#define float_encode OWN(float_encode)
#define float_from_int OWN(float_from_int)
#define float_round OWN(float_round)
#define float_to_int OWN(float_to_int)
#define install_avx2_routines OWN(install_avx2_routines)
#define install_avx512_routines OWN(install_avx512_routines)
#define install_common_routines OWN(install_common_routines)
#define install_portable_routines OWN(install_portable_routines)
#define transpose_matrix OWN(transpose_matrix)

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "cpu/routines.c"
#include "support/floats.c"
#if defined(__AVX512VL__) && defined(__AVX512BW__) && defined(__AVX512DQ__)
#include "cpu/routines_avx512.c"
#elif defined(__AVX2__) && defined(__FMA__)
#include "cpu/routines_avx2.c"
#else
#include "cpu/routines_portable.c"
#endif
/* NOLINTEND(bugprone-suspicious-include) */

/* The driver's codes, as for a GPU. */
enum { NAIAD_INVALID_VALUE = 1, NAIAD_OUT_OF_MEMORY = 2, NAIAD_ASSERTION_FAILED = 710 };

static CpuEntry naiad_program;

static void naiad_print(const CpuCall *call, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    flockfile(stdout);
    vprintf(format, args);
    putchar('\n');
    funlockfile(stdout);
    va_end(args);
}

static int naiad_is_stopped(const CpuCall *call)
{
    return 0;
}

static int naiad_run(const uint64_t *arguments, size_t scratch_bytes, unsigned x, unsigned y, unsigned z)
{
    if (x > INT32_MAX || y > UINT16_MAX || z > UINT16_MAX)
        return NAIAD_INVALID_VALUE;
    CpuRoutines routines;
    install_common_routines(&routines);
    INSTALL(&routines);
    const CpuCall call = {arguments, {(int)x, (int)y, (int)z}, 0, &routines, naiad_print, naiad_is_stopped};
    int64_t programs = (int64_t)x * y * z;
    unsigned status = 0; /* so that each thread's copy starts at 0 too */
#pragma omp parallel if (programs > 1) reduction(max : status)
    {
        char *scratch = aligned_alloc(CPU_TILE_ALIGNMENT, scratch_bytes + CPU_TILE_ALIGNMENT);
        if (scratch)
            memset(scratch, 0, CPU_CLEARED_BYTES);
#pragma omp for schedule(guided)
        for (int64_t i = 0; i < programs; i++) {
            if (!scratch)
                status = NAIAD_OUT_OF_MEMORY;
            else if (!status &&
                     naiad_program(&call, scratch, (int)(i % x), (int)(i / x % y), (int)(i / x / y)).assertion)
                status = NAIAD_ASSERTION_FAILED;
        }
        free(scratch);
    }
    return (int)status;
}
