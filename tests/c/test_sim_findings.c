/* What the simulator refuses to decode, what its sanitizer reports, and the near misses that it must let pass. */
#include "harness.h"
#include "ptx_kernel.h"

typedef struct {
    const char *body;
    const char *finding; /* NULL if there must be none */
} Case;

#define MINE "mad.lo.s32 r1, tid, 4, smem;"
#define FIRST "setp.eq.u32 p0, tid, 0;"

static const Case cases[] = {
    {"tex.1d.v4.f32.s32 {r0, r1, r2, r3}, [d0, {r4}];", "does not model the instruction 'tex'"},
    {"add.fast.u32 r0, r1, r2;", "does not model .fast on this add"},
    {"add.s32 r0, r1, d0;", "d0 has 64 bits, but the instruction needs 32"},
    {"add.s32 r0, r1;", "operand 3 is missing"},
    {"neg.s32 r0, r1, r2;", "there are 3 operands"},
    {"mov.b32 r256, 0;", "r256 is not declared"},
    {"{ .reg .b32 x; } mov.b32 x, 0;", "x is not declared"},
    {"{ inner: } bra inner;", "there is no label inner"},
    {"ld.global.v2.b32 {r0}, [in];", "has 1 elements, but needs 2"},
    {"cvt.f16.f32 h0, r0;", "needs a rounding modifier"},
    {"add.f32 r0, r0, 1;", "expected a float"},
    {"call other, ();", "only to vprintf"},
    {"{", "the PTX ends"},

    {"ld.global.b32 r0, [in+2];", "misaligned"},
    {"ld.shared.v2.b32 {r0, r1}, [smem+4];", "misaligned"},
    {"ld.shared.b32 r0, [smem+256];", "read of 4 bytes at byte 256 of 256 of shared memory"},
    {"st.shared.b8 [smem+-1], r0;", "at byte -1"},
    {"ld.global.b32 r0, [in+36];", NULL},
    {"ld.global.v4.b32 {r0, r1, r2, r3}, [in+28];", "read of 16 bytes at byte 28 of 'in'"},
    {"ld.global.v4.b32 {r0, r1, r2, r3}, [in+-4];", NULL},
    {"ld.global.b32 r0, [in+-4];", "at byte -4 of 'in'"},
    {"st.global.v4.b32 [in+-4], {r0, r0, r0, r0};", "write of 16 bytes"},
    {"mad.wide.u32 d0, tid, 4, out; red.global.add.u32 [d0+4], 1;", "in thread 63 of program (0, 0, 0)"},
    {"add.s64 d0, in, 60; ld.global.b32 r0, [d0];", "at byte 60 of 'in'"}, /* which is inside `out` */
    {"st.global.b64 [out], in; ld.global.b64 d0, [out]; ld.global.b32 r0, [d0+48];", NULL},
    {"ld.global.b32 r0, [d7+1];", "no such memory"},
    {"cp.async.ca.shared.global [smem], [d7], 16, 0;", NULL},

    {MINE "st.shared.b32 [r1], tid; ld.shared.b32 r0, [r1]; st.shared.b32 [r1], 1;", NULL},
    {MINE "st.shared.b32 [r1], tid; xor.b32 r1, r1, 4; ld.shared.b32 r0, [r1];", "thread 33 wrote it with no barrier"},
    {MINE "st.shared.b32 [r1], tid; bar.warp.sync -1; xor.b32 r1, r1, 4; ld.shared.b32 r0, [r1];", NULL},
    {MINE "st.shared.b32 [r1], tid; bar.warp.sync -1; xor.b32 r1, r1, 128; ld.shared.b32 r0, [r1];", "race"},
    {MINE "st.shared.b32 [r1], tid; bar.sync 0; ld.shared.b32 r0, [smem]; st.shared.b32 [r1], 1;", "read it with no"},
    {"st.shared.b32 [smem], 5;", NULL},
    {"st.shared.b32 [smem], tid;", "race: byte 0 of shared memory is written here"},
    {"add.s32 r1, smem, tid; st.shared.b8 [r1], tid; ld.shared.b8 r0, [r1];", NULL},
    {"red.shared.add.u32 [smem], 1; ld.shared.b32 r0, [smem];", "updated it with no barrier"},

    {"ld.shared.b32 r0, [smem+8];", "uninitialised shared memory: byte 8 of shared memory is read here"},
    {MINE "ld.shared.b32 r0, [r1]; st.shared.b32 [r1], r0;", "uninitialised"},
    {MINE "st.shared.b16 [r1], 0; st.shared.b8 [r1+2], 0; ld.shared.b32 r0, [r1];",
     "byte 131 of shared memory is read"},
    {MINE "st.shared.b32 [r1], 0x7FA77FA7; ld.shared.b32 r0, [r1]; st.global.b32 [out], r0;", NULL},
    {"ld.shared.b64 d0, [smem]; ld.global.b32 r0, [d0];", "uninitialised"},
    {"ld.shared.b32 r0, [smem]; setp.ne.b32 p0, r0, 0; @p0 trap;", "uninitialised"},
    {"ld.shared.b32 r0, [smem]; spin: setp.ne.b32 p0, r0, 0; @p0 bra spin;", "uninitialised"},
    {"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r0}, [smem];", "uninitialised"},
    {"red.shared.add.u32 [smem], 1;", "uninitialised"},
    {"st.volatile.shared.b32 [smem], 1; red.shared.add.u32 [smem], 1;", NULL},
    {"cp.async.bulk.global.shared::cta.bulk_group [out], [smem], 16; cp.async.bulk.commit_group;"
     "cp.async.bulk.wait_group 0;",
     "uninitialised"},
    {FIRST "@!p0 ld.shared.b32 r0, [smem]; @p0 st.shared.b32 [smem], 1;", "race"},
    {MINE "st.shared.b32 [r1], 1; bar.sync 0;\n//sim: forget [smem], 130;\nld.shared.b32 r0, [smem+128];",
     "uninitialised"},
    {MINE "st.shared.b32 [r1], 1; bar.sync 0;\n//sim: forget [smem], 130;\nld.shared.b16 h0, [smem+130];", NULL},
    {MINE "\n//sim: forget [smem], 256;\nst.shared.b32 [r1], 1; bar.sync 0; ld.shared.b32 r0, [smem+128];", NULL},

    {"setp.lt.u32 p0, tid, 32; @p0 bra other; bar.sync 0; ret; other: bar.sync 0;", "divergent barrier"},
    {FIRST "@p0 bra other; bar.sync 0; ret; other: bar.sync 0;", "divergent synchronization"},
    {FIRST "@p0 shfl.sync.idx.b32 r0, tid, 0, 31, -1;", "the guard keeps lanes 0xfffffffe"},
    {FIRST "@p0 bra.uni end; end:", "bra.uni diverges"},
    {"shr.u32 r0, tid, 5; bar.sync r0, 64;", "barrier 1 has 32 of 64 threads"},
    {"spin: ld.volatile.global.b32 r0, [in]; setp.eq.b32 p0, r0, 0; @p0 bra spin;", "deadlock"},
    {"spin: bra spin;", "still runs after"},
};

static void check_case(Context *ctx, const Case *c)
{
    _Alignas(16) uint32_t memory[80] = {0};
    const char *report = simulate_ptx(ctx, &(PtxKernel){.body = c->body,
                                                        .threads = 64,
                                                        .shared_bytes = 256,
                                                        .in = memory + 1,
                                                        .in_size = 40,
                                                        .out = memory + 16,
                                                        .out_size = 256});
    CHECK_THAT(c->finding ? report && strstr(report, c->finding) : !report, "%s\ngives: %s", c->body,
               or_nothing(report));
}

static void test_wgmma_rules(Context *ctx)
{
    PtxKernel kernel = {
        .threads = 128,
        .shared_bytes = 2048,
        .body = "mad.lo.s32 r9, tid, 16, smem; st.shared.v4.b32 [r9], {0, 0, 0, 0}; fence.proxy.async; bar.sync 0;\n"
                "shr.u32 r8, smem, 4; mov.b64 d0, {r8, 8}; mov.b32 r0, 0; mov.b32 r4, 0; wgmma.fence.sync.aligned;\n"
                "wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {r0, r1, r2, r3}, d0, d0, 0, 1, 1;\n"
                "wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {r0, r1, r2, r3}, {r4, r5, r6, r7}, d0, 1, 1, 1;\n"
                "wgmma.commit_group.sync.aligned; /* in flight */ wgmma.wait_group.sync.aligned 0;\n"
                "add.f32 r10, r0, r1; bar.sync 1; st.shared.b32 [r9], 1;"};
    static const struct {
        const char *old, *replacement, *finding;
    } edits[] = {
        {"fence.proxy.async;", "", "missing fence.proxy.async"},
        {"fence.proxy.async; bar.sync 0;", "bar.sync 0; fence.proxy.async;", ""},
        {"st.shared.v4.b32 [r9], {0, 0, 0, 0};", "", "uninitialised"},
        {"bar.sync 0;", "", "race"},
        {"bar.sync 1;", "", "race"},
        {"wgmma.fence.sync.aligned;", "", "missing wgmma.fence"},
        {"wgmma.fence.sync.aligned;", "wgmma.fence.sync.aligned; mov.b32 r5, 0;", "missing wgmma.fence"},
        {"wgmma.commit_group.sync.aligned;", "", "still in flight"},
        {"aligned 0;", "aligned 1;", "still in flight"},
        {"/* in flight */", "mov.b32 r4, 0;", "still in flight"},
        {"/* in flight */", "mov.b32 r10, r4;", ""},
        {"/* in flight */", "st.shared.b32 [smem], 1;", "is still reading it"},
        {"/* in flight */", "ret;", "the program ends while"},
        {"{r8, 8}", "{r8, 80}", "out of bounds"},
        {"{r8, 8}", "{r8, tid}", "must be uniform"},
        {"mov.b64 d0, {r8, 8}", "shr.u32 r10, tid, 5; mov.b64 d0, {r8, r10}", "divergent warpgroup"},
    };
    CHECK_RUNS(ctx, &kernel);
    for (int i = 0; i < COUNT_OF(edits); i++) {
        PtxKernel edited = edited_ptx(ctx, kernel, edits[i].old, edits[i].replacement);
        const char *report = or_nothing(simulate_ptx(ctx, &edited));
        CHECK_THAT(*edits[i].finding ? strstr(report, edits[i].finding) != NULL : !*report, "edit %d gives: %s", i,
                   report);
    }
    kernel.threads = 96;
    CHECK_CONTAINS(simulate_ptx(ctx, &kernel), "a whole warpgroup");
    kernel.arch = 80;
    CHECK_CONTAINS(simulate_ptx(ctx, &kernel), "needs sm_90, but the target is sm_80");
}

static void test_report(Context *ctx)
{
    PtxKernel kernel = {.declarations = ".file 1 \"kernel.py\"",
                        .threads = 64,
                        .programs = 3,
                        .shared_bytes = 4,
                        .body = "mov.u32 r0, %ctaid.x; mad.lo.s32 r0, r0, 64, tid; setp.eq.u32 p0, r0, 170;"
                                "st.shared.b32 [smem], 0; bar.sync 0; bar.sync 0;\n"
                                ".loc 1 10 5\n@p0 st.shared.b32 [smem], 1;\n"
                                ".loc 1 11 9\nld.shared.b32   r0, [smem];"};
    CHECK_STRING(
        simulate_ptx(ctx, &kernel),
        "kernel.py:11:9: race: byte 0 of shared memory is read here, but thread 42 wrote it with no barrier between\n"
        "  at PTX line 15 (kernel.py:10): @p0 st.shared.b32 [smem], 1\n"
        "  in thread 32 of program (2, 0, 0), at PTX line 17: ld.shared.b32 r0, [smem]");
    CHECK_INT(ctx->fault, FAULT_INPUT);
    kernel.shared_bytes = 228 << 10;
    CHECK_CONTAINS(simulate_ptx(ctx, &kernel), "needs 233472 bytes of shared memory");
    CHECK_INT(ctx->fault, FAULT_RESOURCES);
}

static void run_tests(Context *ctx, void *unused)
{
    (void)unused;
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_case(ctx, &cases[i]);
    test_wgmma_rules(ctx);
    test_report(ctx);
}

PTX_TEST_MAIN(run_tests)
