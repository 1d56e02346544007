/* Clusters of blocks: what they exchange, and that each way of leaving them unordered is reported. */
#include "harness.h"
#include "ptx_kernel.h"

enum { WORDS = 2048, U32_CODE = 2 };
_Alignas(128) static uint32_t in[WORDS], out[WORDS];

/* Two clusters of two blocks. */
static PtxKernel kernel_of(const char *body, const SimTensor *tensor)
{
    for (uint32_t i = 0; i < WORDS; i++) {
        in[i] = i + 1;
        out[i] = 7;
    }
    return (PtxKernel){.body = body,
                       .directives = ".reqnctapercluster 2",
                       .programs = 4,
                       .threads = 64,
                       .shared_bytes = 4096,
                       .tensor = tensor,
                       .in = in,
                       .in_size = sizeof in,
                       .out = out,
                       .out_size = sizeof out};
}

/* r20 is the rank and r21 the other's; r22 is the thread's number in the grid, and d1 its word of `out`; r8 is its word
 * of shared memory, and r9 the same in the other block. */
#define PLACES \
    "mov.u32 r20, %cluster_ctarank; xor.b32 r21, r20, 1; mov.u32 r22, %ctaid.x; mad.lo.s32 r22, r22, 64, tid;" \
    "mad.wide.u32 d1, r22, 4, out; mad.lo.s32 r8, tid, 4, smem; mapa.shared::cluster.u32 r9, r8, r21;" \
    "mapa.shared::cluster.u32 r10, smem, r21; setp.eq.u32 p0, tid, 0;\n"
#define MEET "barrier.cluster.arrive; barrier.cluster.wait;\n"
#define PART "barrier.cluster.arrive.release.aligned; barrier.cluster.wait.acquire.aligned;\n"
#define PUBLISH "fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;\n"
#define COPY_OUT "ld.shared.b32 r0, [r8]; st.global.b32 [d1], r0;\n"

static void check_swapped(void)
{
    for (int i = 0; i < 256; i++)
        CHECK_INT(out[i], i ^ 64);
}

static void test_positions(Context *ctx)
{
    PtxKernel kernel = kernel_of("mov.u32 r0, %ctaid.x; mad.wide.u32 d0, r0, 32, out;"
                                 "mov.u32 r0, %cluster_ctarank; mov.u32 r1, %cluster_nctarank;"
                                 "mov.u32 r2, %clusterid.x; mov.u32 r3, %nclusterid.x;"
                                 "mov.u32 r4, %cluster_ctaid.x; mov.u32 r5, %cluster_nctaid.x;"
                                 "mov.u32 r6, %clusterid.y; mov.u32 r7, %cluster_nctaid.z;"
                                 "st.global.v4.b32 [d0], {r0, r1, r2, r3}; st.global.v4.b32 [d0+16], {r4, r5, r6, r7};",
                                 NULL);
    kernel.directives = ".reqnctapercluster 4, 1, 1";
    kernel.programs = 12;
    CHECK_RUNS(ctx, &kernel);
    for (int block = 0; block < 12; block++) {
        const int wanted[] = {block % 4, 4, block / 4, 3, block % 4, 4, 0, 1};
        for (int i = 0; i < 8; i++)
            CHECK_INT(out[8 * block + i], wanted[i]);
    }
    kernel.programs = 6;
    CHECK_CONTAINS(simulate_ptx(ctx, &kernel), "clusters of 4 blocks along axis 0, which do not divide the grid's 6");
    kernel.directives = ".reqnctapercluster 3, 3";
    CHECK_CONTAINS(simulate_ptx(ctx, &kernel), "a cluster has 1 to 8 blocks, not 9");
}

static void test_remote_loads(Context *ctx)
{
    PtxKernel kernel = kernel_of(
        PLACES "st.shared.b32 [r8], r22;" MEET "ld.shared::cluster.b32 r0, [r9]; st.global.b32 [d1], r0;" PART, NULL);
    CHECK_RUNS(ctx, &kernel);
    check_swapped();
    PtxKernel generic = edited_ptx(ctx, kernel, "ld.shared::cluster.b32 r0, [r9]",
                                   "cvt.u64.u32 d2, r8; cvta.shared.u64 d2, d2; mapa.u64 d2, d2, r21; ld.b32 r0, [d2]");
    memset(out, 0, sizeof out);
    CHECK_RUNS(ctx, &generic);
    check_swapped();
    CHECK_CONTAINS(report_after_edit(ctx, kernel, MEET, "bar.sync 0;"), "may not have started");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, PART, ""), "absent block");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, ".release", ".relaxed"), "exits without waiting for this access");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "arrive;", "arrive.relaxed;"), "of the shared memory of program (");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "ld.shared::cluster", "ld.shared"), "reaches only its own block");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "[r9]", "[r9+4096]"), "out of bounds");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "r20, 1", "r20, 2"), "a cluster of 2 blocks has no rank");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, MEET, MEET "setp.eq.u32 p1, r20, 1; @p1 ret;" MEET), "has exited");
}

static void test_remote_stores(Context *ctx)
{
    PtxKernel kernel = kernel_of(PLACES MEET "st.shared::cluster.b32 [r9], r22;" PART COPY_OUT, NULL);
    CHECK_RUNS(ctx, &kernel);
    check_swapped();
    CHECK_CONTAINS(report_after_edit(ctx, kernel, PART COPY_OUT, COPY_OUT PART), "shared memory");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, PART, "st.shared.b32 [r8], 999;" PART), ") wrote it with no barrier");
}

static void test_barrier_misuse(Context *ctx)
{
    PtxKernel kernel = kernel_of(PLACES MEET, NULL);
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "barrier.cluster.arrive;", ""), "but has not arrived there");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "cluster.wait", "cluster.arrive"),
                   "arrives at the cluster's barrier twice");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, MEET, "setp.lt.u32 p1, r22, 32; @p1 bar.sync 1, 64;" MEET),
                   "the cluster's barrier lacks warp 0 of program (0, 0, 0)");
}

static void test_async_stores(Context *ctx)
{
    PtxKernel kernel = kernel_of(
        PLACES "@p0 mbarrier.init.shared.b64 [smem+2048], 1;" PUBLISH
               "@p0 mbarrier.arrive.expect_tx.shared.b64 _, [smem+2048], 256;"
               "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [r9], r22, [r10+2048];"
               "wait: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p1, [smem+2048], 0; @!p1 bra wait;" COPY_OUT,
        NULL);
    CHECK_RUNS(ctx, &kernel);
    check_swapped();
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "fence.mbarrier_init.release.cluster;", ""), "race");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "[r10+2048]", "[smem+2048]"), "the mbarrier must lie there too");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "], 256;", "], 260;"), "lacks 0 arrivals and 4 bytes");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "shared.b64 p1, [smem+", "shared::cluster.b64 p1, [r10+"),
                   "mbarrier of another block");
}

/* A ring of one buffer, of which each block fetches half for both. Every thread sums its word of four tiles. */
static void test_multicast(Context *ctx)
{
    SimTensor tensor = {.data_type = U32_CODE,
                        .rank = 2,
                        .base = in,
                        .extents = {32, 8},
                        .strides = {128},
                        .box = {32, 1},
                        .element_strides = {1, 1}};
    PtxKernel kernel = kernel_of(
        PLACES "@p0 mbarrier.init.shared.b64 [smem+2048], 1; @p0 mbarrier.init.shared.b64 [smem+2056], 128;" PUBLISH
               "mov.b32 r1, 0; mov.b32 r2, 0; mov.b32 r6, 0; mov.b16 h0, 3; mad.lo.s32 r5, r20, 128, smem;\n"
               "trip: and.b32 r3, r2, 1; @!p0 bra full; xor.b32 r4, r3, 1;\n"
               "empty: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p1, [smem+2056], r4; @!p1 bra empty;\n"
               "mbarrier.arrive.expect_tx.shared.b64 _, [smem+2048], 256; mad.lo.s32 r7, r2, 2, r20;\n"
               "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               "    [r5], [map, {r6, r7}], [smem+2048], h0;\n"
               "full: mbarrier.try_wait.parity.shared.b64 p1, [smem+2048], r3; @!p1 bra full;\n"
               "ld.shared.b32 r0, [r8]; add.s32 r1, r1, r0; mbarrier.arrive.shared.b64 _, [smem+2056];\n"
               "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [r10+2056];\n"
               "add.s32 r2, r2, 1; setp.lt.u32 p2, r2, 4; @p2 bra trip; st.global.b32 [d1], r1;" PART,
        &tensor);
    CHECK_RUNS(ctx, &kernel);
    for (int i = 0; i < 256; i++)
        CHECK_INT(out[i], 4 * (i % 64 + 1) + 6 * 64);
    /* Each block now waits for its own readers alone. */
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "[r10+2056]", "[smem+2056]"), "of the shared memory of program (");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, PUBLISH, "bar.sync 0;"), "may not have started");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, PART, ""), "absent block");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "h0, 3", "h0, 1"), "deadlock");
    CHECK_CONTAINS(report_after_edit(ctx, kernel, "h0, 3", "h0, 7"), "mask 0x7 does not fit a cluster of 2 blocks");
}

static void run_tests(Context *ctx, void *unused)
{
    (void)unused;
    test_positions(ctx);
    test_remote_loads(ctx);
    test_remote_stores(ctx);
    test_barrier_misuse(ctx);
    test_async_stores(ctx);
    test_multicast(ctx);
}

PTX_TEST_MAIN(run_tests)
