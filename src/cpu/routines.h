/* The routines that are compiled once for each level of processor, from vector_routines.inc. */
#ifndef NAIAD_CPU_ROUTINES_H
#define NAIAD_CPU_ROUTINES_H

#include "cpu/abi.h"

/* GCC had no __builtin_shufflevector before version 12. `Indices` is a vector of integers as wide as the elements. */
#ifdef __clang__
#define SHUFFLE(Indices, x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
#define SHUFFLE(Indices, x, y, ...) __builtin_shuffle(x, y, (Indices){__VA_ARGS__})
#endif

/* It may lie at any address, and among elements of any type. */
#define VECTOR_OF(bytes) __attribute__((vector_size(bytes), aligned(1), may_alias))
/* A loop that leaves arrays of vectors in registers. Told a count, clang would unroll before it knows the bound. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) /* instrumenting every copy would take a minute */
#define UNROLLED(i, count) for (int i = 0; i < (count); i++)
#elif defined(__clang__)
#define UNROLLED(i, count) _Pragma("clang loop unroll(full)") for (int i = 0; i < (count); i++)
#else
#define UNROLLED(i, count) _Pragma("GCC unroll 32") for (int i = 0; i < (count); i++)
#endif

/* Hides the sum from the compiler, which would otherwise keep one pointer, and spill a table of offsets from it. */
#define ADVANCE(pointer, count) __asm__("" : "=r"(pointer) : "0"((pointer) + (count)))

/* Pitches are the distances of rows, in elements. The extents are those of `in`. */
void transpose_matrix(void *out, int64_t out_pitch, const void *in, int64_t pitch, int rows, int columns, int size);
/* CpuRoutines.copy */
void copy_strided(void *out, int64_t out_step, const void *in, int64_t in_step, int count, int size);

/* First this, and then one of the others. */
void install_common_routines(CpuRoutines *routines);
void install_portable_routines(CpuRoutines *routines);
/* Only on x86-64: */
void install_avx2_routines(CpuRoutines *routines);
void install_avx512_routines(CpuRoutines *routines);

#endif
