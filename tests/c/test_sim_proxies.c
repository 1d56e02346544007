/* Where ordinary accesses to global memory meet asynchronous copies: what is reported, and what must pass. */
#include "harness.h"
#include "ptx_kernel.h"

typedef struct {
    const char *body;
    const char *finding; /* NULL if there must be none */
    int programs;
} Case;

/* Thread 0 (p0) drives TMA, and thread 32 (p1) is another warp's. p2 holds in program 0. */
#define PROLOGUE \
    "setp.eq.u32 p0, tid, 0; setp.eq.u32 p1, tid, 32; mov.u32 r9, %ctaid.x; setp.eq.u32 p2, r9, 0; mov.b32 r8, 0;" \
    "@p0 mbarrier.init.shared.b64 [smem+512], 1; @p0 st.shared.v4.b32 [smem+256], {9, 9, 9, 9};" \
    "fence.proxy.async.shared::cta; bar.sync 0;"
#define WRITE "@p1 st.global.b32 [out+4], 5;"
#define READ "@p1 ld.global.b32 r0, [out+4];"
#define FENCE "fence.proxy.async.global;"
#define SYNC "bar.sync 0;"
#define EXPECT "@p0 mbarrier.arrive.expect_tx.shared.b64 _, [smem+512], 16;"
#define LOAD \
    EXPECT "@p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [smem], [out], 16, [smem+512];"
#define LOAD_BOX \
    EXPECT "@p0 cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [smem], [map, {r8}], " \
           "[smem+512];"
#define LANDED "wait: mbarrier.try_wait.parity.shared.b64 p3, [smem+512], 0; @!p3 bra wait;"
#define COMMIT "cp.async.bulk.commit_group;"
#define STORE "@p0 cp.async.bulk.global.shared::cta.bulk_group [out], [smem+256], 16;" COMMIT
#define REDUCE "@p0 cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [out], [smem+256], 16;" COMMIT
#define DRAINED "cp.async.bulk.wait_group.read 0;"
#define STORED "cp.async.bulk.wait_group 0;"
#define COPY "@p0 cp.async.cg.shared.global [smem], [out], 16;"
#define COPIED "cp.async.wait_all;"
/* Program 0 does the one, and raises a flag for program 1 to do the other. */
#define HAND_OVER(first, second) \
    "@!p2 bra later;" first SYNC "@p0 atom.release.gpu.global.exch.b32 r1, [out+64], 1; ret;" \
    "later: ld.acquire.gpu.global.b32 r1, [out+64]; setp.eq.u32 p4, r1, 0; @p4 bra later;" second

static const Case cases[] = {
    {WRITE SYNC LOAD LANDED, "missing fence.proxy.async: byte 0 of 'out' is copied here", 1},
    {WRITE SYNC LOAD_BOX LANDED, "missing fence.proxy.async", 1},
    {WRITE FENCE SYNC LOAD LANDED, NULL, 1},
    {WRITE SYNC FENCE LOAD_BOX LANDED, NULL, 1},
    {WRITE "fence.proxy.async;" SYNC LOAD LANDED, NULL, 1},
    {WRITE "fence.proxy.async.shared::cta;" SYNC LOAD LANDED, "missing fence.proxy.async", 1},
    {FENCE WRITE SYNC LOAD LANDED, "missing fence.proxy.async", 1},
    {"@p1 red.global.add.u32 [out], 1;" SYNC LOAD LANDED, "missing fence.proxy.async", 1},
    {"@p1 st.global.b32 [out+16], 5;" SYNC LOAD LANDED, NULL, 1},
    {"@p1 st.global.b32 [out+12], 5;" SYNC LOAD_BOX LANDED, NULL, 1}, /* past the tensor's end */
    {WRITE SYNC STORE STORED, "missing fence.proxy.async", 1},
    {WRITE FENCE SYNC STORE STORED, NULL, 1},
    {READ SYNC STORE STORED, NULL, 1},

    {STORE DRAINED SYNC READ, "missing wait: byte 4 of 'out' is used here", 1},
    {STORE DRAINED SYNC WRITE, "missing wait", 1},
    {STORE DRAINED LOAD LANDED, "missing wait", 1},
    {STORE DRAINED COPY COPIED, "missing wait", 1},
    {STORE STORE STORED, "missing wait", 1},
    {REDUCE REDUCE STORED, NULL, 1},
    {STORE DRAINED STORED SYNC READ WRITE, NULL, 1},
    {STORE STORED LOAD LANDED, NULL, 1},
    {STORE SYNC STORED "@p0 st.volatile.global.b32 [out+64], 1; spin: ld.volatile.global.b32 r1, [out+64];"
                       "setp.eq.u32 p4, r1, 0; @p4 bra spin;" READ,
     "race: byte 4 of 'out'", 1},

    {LOAD SYNC WRITE SYNC LANDED, "changing source: byte 0 of 'out'", 1},
    {LOAD_BOX SYNC WRITE SYNC LANDED, "changing source", 1},
    {LOAD LANDED WRITE, NULL, 1},
    {LOAD SYNC "@p1 st.global.b32 [out], 0;" SYNC LANDED, NULL, 1},
    {COPY SYNC WRITE SYNC COPIED, "changing source", 1},
    {COPY COPIED SYNC WRITE, NULL, 1},
    {WRITE SYNC COPY COPIED, NULL, 1},

    {HAND_OVER(WRITE, LOAD LANDED), "the ordinary write to it in another program", 2},
    {HAND_OVER(WRITE FENCE, LOAD LANDED), NULL, 2},
    {HAND_OVER(WRITE, FENCE LOAD LANDED), NULL, 2},
    {HAND_OVER(STORE DRAINED, READ), "a bulk store to it in another program", 2},
    {HAND_OVER(STORE STORED, READ), NULL, 2},
};

static void check_case(Context *ctx, const Case *test, uint32_t seed)
{
    _Alignas(16) uint32_t out[32] = {0};
    SimTensor tensor = {.data_type = 2, .rank = 1, .base = out, .extents = {3}, .box = {4}, .element_strides = {1}};
    PtxKernel kernel = {.body = format_string(ctx, "%s%s", PROLOGUE, test->body),
                        .threads = 64,
                        .programs = test->programs,
                        .shared_bytes = 1024,
                        .out = out,
                        .out_size = sizeof out,
                        .tensor = &tensor,
                        .seed = seed};
    const char *report = or_nothing(simulate_ptx(ctx, &kernel));
    if (test->finding ? !strstr(report, test->finding) : *report)
        check_string(report, or_nothing(test->finding), test->body, __FILE__, __LINE__);
}

static void run_tests(Context *ctx, void *unused)
{
    (void)unused;
    for (int i = 0; i < COUNT_OF(cases); i++)
        for (uint32_t seed = 0; seed < 4; seed++)
            check_case(ctx, &cases[i], seed);
}

PTX_TEST_MAIN(run_tests)
