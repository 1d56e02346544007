/* Asynchronous copies: what they move, and that taking any one wait, barrier or fence out of them is reported. */
#include "harness.h"
#include "ptx_kernel.h"

enum { WORDS = 2048, F32_CODE = 7, U32_CODE = 2 };
_Alignas(128) static uint32_t in[WORDS], out[WORDS];

static PtxKernel kernel_of(const char *body, const SimTensor *tensor)
{
    for (uint32_t i = 0; i < WORDS; i++) {
        in[i] = i + 1;
        out[i] = 7;
    }
    return (PtxKernel){.body = body,
                       .threads = 64,
                       .shared_bytes = 4096,
                       .tensor = tensor,
                       .in = in,
                       .in_size = sizeof in,
                       .out = out,
                       .out_size = sizeof out};
}

#define PLACES "mad.lo.s32 r8, tid, 16, smem; mad.wide.u32 d0, tid, 16, in; mad.wide.u32 d1, tid, 16, out;\n"
#define COPY_OUT "ld.shared.v4.b32 {r0, r1, r2, r3}, [r8]; st.global.v4.b32 [d1], {r0, r1, r2, r3};\n"
#define INIT_MBARRIER(count) \
    "setp.eq.u32 p0, tid, 0; @p0 mbarrier.init.shared.b64 [smem+2048], " #count "; fence.proxy.async; bar.sync 0;\n"
#define WAIT_MBARRIER "wait: mbarrier.try_wait.parity.shared.b64 p1, [smem+2048], 0; @!p1 bra wait;\n"

static void test_groups(Context *ctx)
{
    PtxKernel kernel = kernel_of(PLACES "rem.u32 r9, tid, 5; shl.b32 r9, r9, 2;"
                                        "cp.async.cg.shared.global [r8], [d0], 16, r9; cp.async.commit_group;"
                                        "cp.async.ca.shared.global [r8+1024], [d0], 8; cp.async.commit_group;"
                                        "cp.async.wait_group 1; bar.sync 0; xor.b32 r8, r8, 512;" COPY_OUT,
                                 NULL);
    CHECK_RUNS(ctx, &kernel);
    for (int i = 0; i < 256; i++)
        CHECK_INT(out[i ^ 128], i % 4 < i / 4 % 5 ? i + 1 : 0);
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "wait_group 1", "wait_group 2"), "copy into it is still in flight");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "cp.async.commit_group;", ""), "missing wait");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "bar.sync 0;", ""), "shared memory");
    CHECK_CONTAINS(
        report_after_edit(ctx, kernel, "cp.async.wait_group 1; bar.sync 0;", "bar.sync 0; cp.async.wait_group 1;"),
        "missing wait");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "[d0], 16", "[d0+8], 16"), "misaligned");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "tid, 5", "tid, 6"), "the source size 20");
}

static void test_copy_arrival(Context *ctx)
{
    PtxKernel kernel =
        kernel_of(PLACES INIT_MBARRIER(64) "cp.async.cg.shared.global [r8], [d0], 16;"
                                           "cp.async.mbarrier.arrive.noinc.shared.b64 [smem+2048];" WAIT_MBARRIER
                                           "xor.b32 r8, r8, 512;" COPY_OUT,
                  NULL);
    CHECK_RUNS(ctx, &kernel);
    for (int i = 0; i < 256; i++)
        CHECK_INT(out[i ^ 128], i + 1);
    CHECK_CONTAINS(report_after_edit(ctx, kernel, ".noinc", ""), "still lacks 64 arrivals");
}

static void test_bulk_bytes(Context *ctx)
{
    PtxKernel kernel =
        kernel_of(INIT_MBARRIER(1) "@!p0 ret; mbarrier.arrive.expect_tx.shared.b64 _, [smem+2048], 64;"
                                   "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [smem], [in+16], "
                                   "64, [smem+2048];" WAIT_MBARRIER
                                   "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [out], [smem], 48;"
                                   "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
                  NULL);
    CHECK_RUNS(ctx, &kernel);
    for (int i = 0; i < 16; i++)
        CHECK_INT(out[i], i < 12 ? 7 + i + 5 : 7);
}

/* A box of 8 rows that hangs over the top and the right of a 20 x 37 tensor, whose rows are 40 apart. */
static void check_tensor_load(Context *ctx, int swizzle, bool fills_with_nan)
{
    int width = swizzle ? 4 << swizzle : 12;
    SimTensor tensor = {.data_type = F32_CODE,
                        .rank = 2,
                        .base = in,
                        .extents = {37, 20},
                        .strides = {160},
                        .box = {(uint32_t)width, 8},
                        .element_strides = {1, 1},
                        .swizzle = swizzle,
                        .oob_fill = fills_with_nan};
    PtxKernel kernel =
        kernel_of(format_string(ctx,
                                PLACES INIT_MBARRIER(
                                    1) "@p0 mbarrier.arrive.expect_tx.shared.b64 _, [smem+2048], %d;"
                                       "mov.b32 r10, 32; mov.b32 r11, -2;"
                                       "@p0 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                                       "    [smem], [map, {r10, r11}], [smem+2048];" WAIT_MBARRIER
                                       "setp.ge.u32 p2, tid, %d; @p2 ret;" COPY_OUT,
                                32 * width, 2 * width),
                  &tensor);
    CHECK_RUNS(ctx, &kernel);
    for (int row = 0; row < 8; row++) {
        for (int column = 0; column < width; column++) {
            int chunk = column / 4 ^ (swizzle ? row >> (3 - swizzle) : 0);
            int outside = fills_with_nan ? 0x7FF77FF7 : 0;
            CHECK_INT(out[row * width + chunk * 4 + column % 4],
                      row >= 2 && column < 5 ? (row - 2) * 40 + 33 + column : outside);
        }
    }
    if (swizzle != 3)
        return;
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "@!p1 bra wait;", ""), "has not seen the mbarrier phase");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "[smem+2048], 0;", "[smem+2048], 1;"), "missing wait");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "], 1024;", "], 2048;"), "lacks 0 arrivals and 1024 bytes");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "bar.sync 0;", ""), "holds no mbarrier");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "r10, 32", "r10, 33"), "misaligned");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "  [smem],", "[smem+128],"), "not a multiple of 1024");
}

static void check_tensor_store(Context *ctx, bool reduces)
{
    SimTensor tensor = {.data_type = U32_CODE,
                        .rank = 2,
                        .base = out,
                        .extents = {37, 20},
                        .strides = {176},
                        .box = {32, 8},
                        .element_strides = {1, 1}};
    PtxKernel kernel = kernel_of(
        format_string(ctx,
                      PLACES
                      "ld.global.v4.b32 {r0, r1, r2, r3}, [d0]; st.shared.v4.b32 [r8], {r0, r1, r2, r3};"
                      "fence.proxy.async.shared::cta; bar.sync 0; setp.eq.u32 p0, tid, 0; mov.b32 r10, 16;"
                      "@p0 cp%s.async.bulk.tensor.2d.global.shared::cta%s.bulk_group [map, {r10, r10}], [smem];"
                      "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; bar.sync 1; st.shared.b32 [r8], 0;",
                      reduces ? ".reduce" : "", reduces ? ".add" : ""),
        &tensor);
    CHECK_RUNS(ctx, &kernel);
    for (int i = 0; i < WORDS; i++) {
        int row = i / 44 - 16, column = i % 44 - 16;
        bool is_written = row >= 0 && row < 4 && column >= 0 && column < 24; /* the last unit is whole */
        CHECK_INT(out[i], is_written ? 7 * reduces + row * 32 + column + 1 : 7);
    }
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "fence.proxy.async.shared::cta;", ""), "missing fence.proxy.async");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "cp.async.bulk.commit_group;", ""), "is still reading it");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "bar.sync 1;", ""), "race");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "cp.async.bulk.wait_group.read 0;", "ret;"),
                   "the program ends while");
}

static void test_map_made_in_kernel(Context *ctx)
{
#define REPLACE(field) "tensormap.replace.tile." field ".shared::cta.b1024"
    PtxKernel kernel = kernel_of(PLACES
                                 "setp.ge.u32 p0, tid, 32; @p0 ret; mad.lo.s32 r0, tid, 4, smem; st.shared.b32 "
                                 "[r0+1024], 0;"
                                 "bar.warp.sync -1; setp.eq.u32 p0, tid, 0; @!p0 bra made;" REPLACE("global_address") ".b64 [smem+1024], in;" REPLACE("rank") ".b32 [smem+1024], 0;" REPLACE("box_dim") ".b32 [smem+1024], 0, 128;" REPLACE("global_dim") ".b32 [smem+1024], 0, 10;" REPLACE(
                                     "element_stride") ".b32 [smem+1024], 0, 1;" REPLACE("elemtype") ".b32 "
                                                                                                     "[smem+1024], 7;"
                                                                                                     "made: "
                                                                                                     "bar.warp.sync "
                                                                                                     "-1; add.s64 d2, "
                                                                                                     "out, 1024;"
                                                                                                     "tensormap.cp_"
                                                                                                     "fenceproxy."
                                                                                                     "global.shared::"
                                                                                                     "cta.tensormap::"
                                                                                                     "generic.release."
                                                                                                     "gpu.sync.aligned "
                                                                                                     "[d2], "
                                                                                                     "[smem+1024], 128;"
                                                                                                     "fence.proxy."
                                                                                                     "tensormap::"
                                                                                                     "generic.acquire."
                                                                                                     "gpu [d2], "
                                                                                                     "128"
                                                                                                     ";" INIT_MBARRIER(
                                                                                                         1) "@p0 "
                                                                                                            "mbarrier."
                                                                                                            "arrive."
                                                                                                            "expect_tx."
                                                                                                            "shared."
                                                                                                            "b64 _, "
                                                                                                            "[smem+"
                                                                                                            "2048], "
                                                                                                            "512; "
                                                                                                            "mov.b32 "
                                                                                                            "r10, 4;"
                                                                                                            "@p0 "
                                                                                                            "cp.async."
                                                                                                            "bulk."
                                                                                                            "tensor.1d."
                                                                                                            "shared::"
                                                                                                            "cluster."
                                                                                                            "global."
                                                                                                            "mbarrier::"
                                                                                                            "complete_"
                                                                                                            "tx::bytes "
                                                                                                            "[smem], "
                                                                                                            "[d2, "
                                                                                                            "{r10}], "
                                                                                                            "[smem+"
                                                                                                            "2048]"
                                                                                                            ";" WAIT_MBARRIER
                                                                                                                COPY_OUT
                                                                                                            "st.global."
                                                                                                            "v4.b32 "
                                                                                                            "[d1+1024],"
                                                                                                            " {tid, "
                                                                                                            "tid, tid, "
                                                                                                            "tid};",
                                 NULL);
    CHECK_RUNS(ctx, &kernel);
    for (int i = 0; i < 128; i++)
        CHECK_INT(out[i], i < 6 ? i + 5 : 0);
}

static void test_encoding_checks(void)
{
    const SimTensor good = {.data_type = U32_CODE,
                            .rank = 2,
                            .base = in,
                            .extents = {37, 20},
                            .strides = {160},
                            .box = {16, 8},
                            .element_strides = {1, 1},
                            .swizzle = 2};
    char map[SIM_TENSOR_MAP_SIZE];
    CHECK(!sim_encode_tensor_map(map, &good));
#define CHECK_REFUSED(field, value, words) \
    do { \
        SimTensor bad = good; \
        bad.field = value; \
        CHECK_CONTAINS(sim_encode_tensor_map(map, &bad), words); \
    } while (0)
    CHECK_REFUSED(rank, 6, "rank");
    CHECK_REFUSED(base, in + 1, "base");
    CHECK_REFUSED(base, NULL, "null");
    CHECK_REFUSED(extents[1], 0, "extent");
    CHECK_REFUSED(strides[0], 148, "stride");
    CHECK_REFUSED(box[1], 257, "box");
    CHECK_REFUSED(box[0], 3, "multiple of 16");
    CHECK_REFUSED(box[0], 32, "wider than the swizzle");
    CHECK_REFUSED(oob_fill, 1, "only floats");
    CHECK_REFUSED(data_type, 256, "no such code");
}

static void run_tests(Context *ctx, void *unused)
{
    (void)unused;
    test_groups(ctx);
    test_copy_arrival(ctx);
    test_bulk_bytes(ctx);
    for (int swizzle = 0; swizzle <= 3; swizzle++)
        check_tensor_load(ctx, swizzle, swizzle == 1);
    check_tensor_store(ctx, false);
    check_tensor_store(ctx, true);
    test_map_made_in_kernel(ctx);
    test_encoding_checks();
}

PTX_TEST_MAIN(run_tests)
