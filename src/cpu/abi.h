/* What a compiled kernel and the library know of each other. This text also begins every emitted file. */
#ifndef NAIAD_CPU_ABI_H
#define NAIAD_CPU_ABI_H

#include <stdint.h>

#define CPU_ENTRY_NAME "naiad_program"

enum {
    CPU_TILE_ALIGNMENT = 64,
    /* The scratch memory of a kernel with dots begins with their workspace, which lasts from program to program. */
    CPU_WORKSPACE_BYTES = 5 << 20,
    CPU_SUMS_BYTES = 17 << 16, /* for the atomic sums that a thread has still to do */
    CPU_CLEARED_BYTES = 64,    /* of either: so many are zero before a thread's first program of a launch */
};

typedef enum { CPU_SUM, CPU_MAX, CPU_MIN } CpuReduction;

typedef enum { CPU_FP32, CPU_FP64, CPU_FP16, CPU_BF16, CPU_INT8 } CpuElement;
/* A tile is about to be overwritten. Nothing writes a constant array during the launch. */
typedef enum { CPU_TILE, CPU_ARRAY, CPU_CONSTANT_ARRAY } CpuPlace;

typedef struct {
    const void *data;
    int64_t down, across; /* the strides, in elements */
    CpuElement element;
    CpuPlace place;
} CpuMatrix;

/* out[m,n] = a[m,k] times b[k,n] plus c[m,n], in fp64 if the operands are, in a wrapping i32 if they are int8, and else
 * in fp32. `c` may be `out`, or null for zeros. With k = 0 nothing is done. */
typedef struct {
    void *out;
    CpuMatrix a, b;
    const void *c;
    int m, n, k;
    int rows, columns; /* of a and of b: the rest count as zeros, and are not read */
    void *workspace;
} CpuDot;

/* Compiled once with the library, and not again with each kernel. Tiles are dense and row-major. */
typedef struct {
    void (*dot)(const CpuDot *dot);
    /* `pending` is a dot into the same place that is still to be done. Do it, and keep `dot`.
     * At first it has only a `c`, which the first dot takes in place of its own. */
    void (*defer_dot)(CpuDot *pending, const CpuDot *dot);
    /* Writes the first `m` rows and `n` columns of a dot to an array in place of `out`, if it has no `c` and can write
     * each just once. Otherwise it does nothing, and returns 0. */
    int (*dot_into)(const CpuDot *dot, void *array, int64_t pitch, int m, int n);
    void (*widen_fp16s)(float *out, const uint16_t *in, int count);
    void (*narrow_fp16s)(uint16_t *out, const float *in, int count);
    float (*reduce_run[CPU_MIN + 1])(const float *in, int count);
    void (*reduce_rows)(CpuReduction reduction, float *out, const float *in, int rows, int columns);
    /* Goes on from the sum `before`. `out` may be `in`. */
    void (*cumsum_f32)(float *out, const float *in, int count, float before);
    /* Of `count` matrices, with elements of `size` bytes. */
    void (*transpose)(void *out, const void *in, int count, int rows, int columns, int size);
    /* In order. Steps are in bytes, and may be zero or negative. With an `in_step` of 0, `in` may be `out`. */
    void (*copy)(void *out, int64_t out_step, const void *in, int64_t in_step, int count, int size);
    /* Atomic sums. If `pending` is not null, they may wait there until `finish_sums`. An address of 0 is skipped. */
    void (*add_run)(void *pending, uint64_t address, int64_t step, const float *in, int count);
    void (*add_scattered)(void *pending, const uint64_t *addresses, const float *in, int count);
    void (*finish_sums)(void *pending);

    /* Directed rounding, with the codes of support/floats.h. */
    uint64_t (*compute)(int format, int op, int rounding, uint64_t x, uint64_t y, uint64_t z);
    uint64_t (*from_float)(int format, int rounding, double x);
    uint64_t (*from_int)(int format, int rounding, uint64_t x, int is_signed);

    uint64_t (*nanoseconds)(void);
} CpuRoutines;

typedef struct CpuCall {
    const uint64_t *arguments; /* the bits of each */
    int grid[3];
    uint64_t apart; /* bit i: argument i is known to overlap no other, unless the kernel writes neither */
    const CpuRoutines *routines;
    void (*print)(const struct CpuCall *call, const char *format, ...); /* one line, without its end */
    int (*is_stopped)(const struct CpuCall *call); /* asked now and then in loops; the program returns if so */
} CpuCall;

/* Assertions count from 1; 0 means that the program ran to its end. */
typedef struct {
    int assertion, element;
} CpuOutcome;

/* Runs one program. `scratch` holds its tiles, and is aligned to CPU_TILE_ALIGNMENT. */
typedef CpuOutcome CpuEntry(const CpuCall *call, char *scratch, int x, int y, int z);

#endif
