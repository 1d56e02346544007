/* The routines' dots against plain loops: at each level that this processor has, and with the shapes of AVX-512 in
 * vectors that any processor can emulate. With AVX-512, AMX is emulated too. */
#include "cpu/cpu.h"
#include "cpu/intrinsics.h"
#include "emulated_amx.h"
#include "harness.h"

#pragma GCC diagnostic ignored "-Wpsabi"
#define EACH_LANE(Result, function, x) \
    __extension__({ \
        __typeof__(x) given = (x); \
        Result each; \
        for (int lane = 0; lane < LANES; lane++) \
            each[lane] = function(given[lane]); \
        each; \
    })
#define TARGET
#define INSTALL install_wide_routines
#define VECTOR_BYTES 64
#define BLOCK_VECTORS 4
#define ADD_PRODUCT_F32(sum, x, y) ((sum) += (x) * (y))
#define ADD_PRODUCT_F64 ADD_PRODUCT_F32
#define WIDEST_ATOMIC uint64_t
#define GREATER(x, y) (x) /* dots need none */
#define WIDEN_FP16(x) EACH_LANE(Floats, widen_fp16, x)
#define NARROW_FP16(x) EACH_LANE(Halves, narrow_fp16, x)
#include "cpu/vector_routines.inc"

enum { POOL = 1 << 21, MOST_SUMS = 80 * 160 };

typedef struct {
    CpuRoutines routines;
    void *pools[CPU_INT8 + 1], *workspace; /* the same small whole numbers in each type */
    uint64_t random;
} Bench;

static int below(Bench *bench, int limit)
{
    bench->random = hash_mix(bench->random, 1);
    return (int)((bench->random >> 16) % (uint64_t)limit);
}

static void fill_pools(Context *ctx, Bench *bench)
{
    for (CpuElement element = CPU_FP32; element <= CPU_INT8; element++)
        bench->pools[element] = allocate(ctx, POOL, (size_t)element_bytes(element));
    for (int i = 0; i < POOL; i++) {
        float x = (float)(below(bench, 9) - 4);
        ((float *)bench->pools[CPU_FP32])[i] = x;
        ((double *)bench->pools[CPU_FP64])[i] = x;
        ((uint16_t *)bench->pools[CPU_FP16])[i] = (uint16_t)narrow_fp16(x);
        ((uint16_t *)bench->pools[CPU_BF16])[i] = (uint16_t)narrow_bf16(x);
        ((int8_t *)bench->pools[CPU_INT8])[i] = (int8_t)x;
    }
}

static CpuMatrix random_matrix(Bench *bench, CpuElement element, int rows, int columns)
{
    const int strides[][2] = {{columns + 3, 1}, {1, rows + 1}, {-columns, 1}, {2 * columns, -2}, {0, 1}, {1, 0}};
    const int *chosen = strides[below(bench, COUNT_OF(strides))];
    const char *middle = (char *)bench->pools[element] + (POOL / 2 + below(bench, 16)) * element_bytes(element);
    return (CpuMatrix){middle, chosen[0], chosen[1], element, CPU_CONSTANT_ARRAY};
}

static const float *as_floats(const Bench *bench, CpuMatrix matrix)
{
    ptrdiff_t bytes = (const char *)matrix.data - (const char *)bench->pools[matrix.element];
    return (const float *)bench->pools[CPU_FP32] + bytes / element_bytes(matrix.element);
}

/* The dot has been done `times` times, each adding to the one before. */
static bool is_right(const Bench *bench, const CpuDot *dot, int times)
{
    const float *a = as_floats(bench, dot->a), *b = as_floats(bench, dot->b);
    for (int at = 0; at < dot->m * dot->n; at++) {
        double sum = 0, got = dot->a.element == CPU_FP64   ? ((double *)dot->out)[at]
                              : dot->a.element == CPU_INT8 ? (double)((int32_t *)dot->out)[at]
                                                           : ((float *)dot->out)[at];
        for (int i = at / dot->n, j = at % dot->n, k = 0; k < dot->k && i < dot->rows && j < dot->columns; k++)
            sum += a[i * dot->a.down + k * dot->a.across] * b[k * dot->b.down + j * dot->b.across];
        if (got != times * sum)
            return false;
    }
    return true;
}

/* Three times, so that b is seen, then kept, and then found. */
static void test_shapes(Bench *bench)
{
    static double sums[MOST_SUMS];
    for (int round = 0; round < 300; round++) {
        bool is_deep = round % 11 == 0;
        CpuDot dot = {sums, .m = 1 + below(bench, is_deep ? 20 : 80), .n = 1 + below(bench, 160),
                      .k = 1 + below(bench, is_deep ? 2400 : 80), .workspace = bench->workspace};
        dot.rows = round % 3 ? dot.m : below(bench, dot.m);
        dot.columns = round % 4 ? dot.n : below(bench, dot.n);
        CpuElement element = (CpuElement)below(bench, CPU_INT8 + 1);
        bool is_mixed = (element == CPU_FP16 || element == CPU_BF16) && !below(bench, 3);
        dot.a = random_matrix(bench, element, dot.m, dot.k);
        dot.b = random_matrix(bench, is_mixed ? CPU_FP32 : element, dot.k, dot.n);
        for (int time = 0; time < 3; time++, dot.c = sums)
            bench->routines.dot(&dot);
        CHECK_THAT(is_right(bench, &dot, 3), "round %d: %d by %d by %d", round, dot.m, dot.n, dot.k);
    }
}

static void test_pieces_fall_off_the_shelf(Bench *bench)
{
    float sums[64], *pool = bench->pools[CPU_FP32];
    const Workspace *workspace = bench->workspace;
    memset(bench->workspace, 0, CPU_CLEARED_BYTES);
    for (int round = 0; round < 400; round++) {
        int which = below(bench, 25);
        CpuDot dot = {sums,
                      {pool, 0, 1, CPU_FP32, CPU_ARRAY},
                      {pool + which, 64, 1, CPU_FP32, CPU_CONSTANT_ARRAY},
                      .m = 1,
                      .n = 64,
                      .rows = 1,
                      .columns = 64 - round % 2,
                      .k = 512 - which % 3 * 100,
                      .workspace = bench->workspace};
        bench->routines.dot(&dot);
        CHECK_THAT(is_right(bench, &dot, 1), "round %d", round);
    }
    CHECK(workspace->hits > 0 && workspace->end > 3 * (uint64_t)SHELF_BYTES);
}

static void run(Context *ctx, void *data)
{
    (void)data;
    Bench bench = {.workspace = aligned_alloc(CPU_TILE_ALIGNMENT, CPU_WORKSPACE_BYTES)};
    REQUIRE(bench.workspace);
    fill_pools(ctx, &bench);
    for (int level = -1; level <= (int)cpu_level(); level++) {
        bench.routines = cpu_routines((CpuLevel)max_int(level, 0));
        if (level < 0)
            install_wide_routines(&bench.routines);
        memset(bench.workspace, 0, CPU_CLEARED_BYTES);
        test_shapes(&bench);
        test_pieces_fall_off_the_shelf(&bench);
    }
#ifdef __x86_64__
    if (cpu_level() == CPU_AVX512) {
        install_emulated_amx_routines(&bench.routines);
        memset(bench.workspace, 0, CPU_CLEARED_BYTES);
        test_shapes(&bench);
    }
#endif
    free(bench.workspace);
}

int main(void)
{
    return test_in_context(run);
}
