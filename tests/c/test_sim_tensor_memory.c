/* tcgen05: values worked out from the ISA, and what is reported when a wait, a fence or a field goes wrong. No card
 * has run these. bench/triton_in_simulator.py checks the other types and shapes against Triton's PTX. */
#include "harness.h"
#include "ptx_kernel.h"

enum { ROWS = 128, COLUMNS = 8, DEPTH = 32, A_BYTES = ROWS * DEPTH };

#define BEFORE "tcgen05.fence::before_thread_sync;"
#define AFTER "tcgen05.fence::after_thread_sync;"
#define PROXY "fence.proxy.async.shared::cta;"
/* p0 holds in thread 0 and p1 in warp 0. r0 is the allocation, r1 its lanes of this warp, and d0 this thread's row. */
#define START \
    "setp.eq.u32 p0, tid, 0; setp.lt.u32 p1, tid, 32; setp.eq.u32 p7, tid, tid;" \
    "@p0 mbarrier.init.shared.b64 [smem+8000], 1;" \
    "@p1 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [smem+8008], 32;" \
    "@p1 tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned; bar.sync 0; ld.shared.b32 r0, [smem+8008];" \
    "and.b32 r1, tid, 96; shl.b32 r1, r1, 16; add.u32 r1, r1, r0; mul.wide.u32 d0, tid, 32;"
/* Rows of 32 bytes with no swizzle: the first halves of all, and then the second halves. B follows A. */
#define OPERANDS \
    "add.u64 d1, in, d0; mad.lo.u32 r2, tid, 16, smem; setp.lt.u32 p2, tid, 8;" \
    "ld.global.v4.b32 {r4, r5, r6, r7}, [d1]; st.shared.v4.b32 [r2], {r4, r5, r6, r7};" \
    "ld.global.v4.b32 {r4, r5, r6, r7}, [d1+16]; st.shared.v4.b32 [r2+2048], {r4, r5, r6, r7};" \
    "@p2 ld.global.v4.b32 {r4, r5, r6, r7}, [d1+4096]; @p2 st.shared.v4.b32 [r2+4096], {r4, r5, r6, r7};" \
    "@p2 ld.global.v4.b32 {r4, r5, r6, r7}, [d1+4112]; @p2 st.shared.v4.b32 [r2+6144], {r4, r5, r6, r7};" \
    "shr.u32 r3, smem, 4; cvt.u64.u32 d2, r3; or.b64 d2, d2, 0x400800800000; add.u64 d3, d2, 256;"
#define SUMS "{r8, r9, r10, r11, r12, r13, r14, r15}"
#define STORE "tcgen05.st.sync.aligned.32x32b.x8.b32 [r1], {tid, tid, tid, tid, tid, tid, tid, tid};"
#define STORED "tcgen05.wait::st.sync.aligned;"
#define PUBLISH STORED PROXY BEFORE "bar.sync 0;" AFTER
#define FORM "0x080204a0" /* s8 times s8 to s32, 128 by 8 */
#define MULTIPLY "@p0 tcgen05.mma.cta_group::1.kind::i8 [r0], d2, d3, " FORM ", p7;"
#define COMMIT "@p0 tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [smem+8000];"
#define DONE "wait: mbarrier.try_wait.parity.shared.b64 p3, [smem+8000], 0; @!p3 bra wait;"
#define LOAD "tcgen05.ld.sync.aligned.32x32b.x8.b32 " SUMS ", [r1];"
#define LOADED "tcgen05.wait::ld.sync.aligned;"
#define FREE "@p1 tcgen05.dealloc.cta_group::1.sync.aligned.b32 r0, 32;"
#define FINISH \
    "add.u64 d1, out, d0; st.global.v4.b32 [d1], {r8, r9, r10, r11};" \
    "st.global.v4.b32 [d1+16], {r12, r13, r14, r15};" LOADED BEFORE "bar.sync 0;" FREE
#define FROM_MEMORY "@p0 tcgen05.mma.cta_group::1.kind::i8 [r0], [r0+8], d3, " FORM ", p7;"
#define COPY "@p0 tcgen05.cp.cta_group::1.128x256b [r0+8], d2;"
#define OVERWRITE "st.shared.b32 [r2], 77;"

static _Alignas(16) int8_t operands[A_BYTES + COLUMNS * DEPTH];
static _Alignas(16) int32_t sums[ROWS][COLUMNS];

static PtxKernel kernel_with(const char *body)
{
    return (PtxKernel){.body = body,
                       .arch = 100,
                       .threads = ROWS,
                       .programs = 2,
                       .shared_bytes = 8192,
                       .in = operands,
                       .in_size = sizeof operands,
                       .out = sums,
                       .out_size = sizeof sums};
}

static PtxKernel two_products(void)
{
    return kernel_with(START OPERANDS STORE PUBLISH MULTIPLY MULTIPLY COMMIT DONE AFTER LOAD FINISH);
}

static void check_sums(Context *ctx, PtxKernel kernel)
{
    memset(sums, 0, sizeof sums);
    check_no_report(simulate_ptx(ctx, &kernel), __FILE__, __LINE__);
    int wrong = 0;
    for (int row = 0; row < ROWS; row++) {
        for (int column = 0; column < COLUMNS; column++) {
            int want = row;
            for (int k = 0; k < DEPTH; k++)
                want += 2 * operands[row * DEPTH + k] * operands[A_BYTES + column * DEPTH + k];
            wrong += sums[row][column] != want;
        }
    }
    CHECK(!wrong);
}

static void test_products(Context *ctx)
{
    for (int i = 0; i < COUNT_OF(operands); i++)
        operands[i] = (int8_t)(i * i / 7 % 251 - 125);
    check_sums(ctx, two_products());
    check_sums(ctx, edited_ptx(ctx, two_products(), MULTIPLY, COPY FROM_MEMORY));
    const char *halves = "@p0 tcgen05.cp.cta_group::1.128x128b [r0+8], d2; add.u64 d4, d2, 128;"
                         "@p0 tcgen05.cp.cta_group::1.128x128b [r0+12], d4;" FROM_MEMORY;
    check_sums(ctx, edited_ptx(ctx, two_products(), MULTIPLY, halves));
}

/* Each cell gets 100 * lane + column. The cells of thread 38 (lane 6 of warp 1) are as the ISA draws them. */
static void test_shapes_of_loads(Context *ctx)
{
    static const struct {
        const char *shape, *offset;
        int32_t cells[4];
    } cases[] = {
        {"32x32b.x4", "", {3800, 3801, 3802, 3803}},  {"16x32bx2.x4", ", 4", {3800, 3801, 3802, 3803}},
        {"16x64b.x4", "", {3301, 3303, 3305, 3307}},  {"16x128b.x2", "", {3302, 4102, 3306, 4106}},
        {"16x256b.x1", "", {3304, 3305, 4104, 4105}},
    };
    Text fill = {.ctx = ctx};
    for (int column = 0; column < COLUMNS; column++)
        text_printf(&fill, "mad.lo.u32 r%d, tid, 100, %d;", 8 + column, column);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        PtxKernel kernel =
            kernel_with(format_string(ctx,
                                      START "%s tcgen05.st.sync.aligned.32x32b.x8.b32 [r1], " SUMS ";" STORED
                                            "tcgen05.ld.sync.aligned.%s.b32 {r8, r9, r10, r11}, [r1]%s;" FINISH,
                                      text_string(&fill), cases[i].shape, cases[i].offset));
        check_no_report(simulate_ptx(ctx, &kernel), __FILE__, __LINE__);
        CHECK(!memcmp(sums[38], cases[i].cells, sizeof cases[i].cells));
    }
}

static const struct {
    const char *old, *replacement, *finding;
    bool passes_if_lenient;
} mutations[] = {
    {STORED, "", "missing wait: lane 0, column 480 of tensor memory", false},
    {PROXY, "", "missing fence.proxy.async", false},
    {PROXY BEFORE, PROXY, "missing tcgen05.fence::before_thread_sync", true},
    {STORED PROXY BEFORE, BEFORE STORED PROXY, "missing tcgen05.fence::before_thread_sync", true},
    {AFTER MULTIPLY, MULTIPLY, "missing tcgen05.fence::after_thread_sync", true},
    {"bar.sync 0;" AFTER, AFTER "bar.sync 0;", "missing tcgen05.fence::after_thread_sync", true},
    {STORE PUBLISH, PROXY "bar.sync 0;" STORE STORED BEFORE "bar.arrive 1, 128;" AFTER, "tensor memory", false},
    {STORE, "", "uninitialised tensor memory", true},
    {COMMIT, "", "deadlock", false},
    {DONE, "bar.sync 0;", "missing wait", false},
    {MULTIPLY COMMIT, COMMIT MULTIPLY, "missing wait", false},
    {"@p0 tcgen05.commit", "setp.eq.u32 p4, tid, 1; @p4 tcgen05.commit", "divergent issue", false},
    {COMMIT, COMMIT COMMIT, "this commit is for the next phase", false},
    {COMMIT, COMMIT "bar.sync 0; @p0 mbarrier.inval.shared.b64 [smem+8000];", "a commit has yet to arrive", false},
    {DONE AFTER, DONE, "missing tcgen05.fence::after_thread_sync", true},
    {COMMIT, COMMIT "bar.sync 0;" OVERWRITE, "an asynchronous operation is still reading it", false},
    {MULTIPLY COMMIT, "@p0 tcgen05.mma.cta_group::1.kind::i8 [r0], d2, d3, 0x040204a0, p7;" COMMIT, "missing wait",
     true},
    {MULTIPLY MULTIPLY, COPY FROM_MEMORY COPY, "missing wait", true},
    {LOAD, LOAD STORE, "missing wait", false},
    {LOADED, "", "missing wait", false},
    {LOADED BEFORE, LOADED, "missing tcgen05.fence::before_thread_sync", true},
    {FREE, "", "missing tcgen05.dealloc", false},
    {FREE, FREE COMMIT, "the program ends before this commit has arrived", true},
    {"r0, 32;", "r0, 64;", "no allocation of 64 columns", false},
    {"[smem+8008], 32;", "[smem+8008], 48;", "a power of two, not 48", false},
    {FREE, "@p1 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [smem+8012], 32;", "relinquished", false},
    {"add.u32 r1, r1, r0;", "", "is not allocated", false},
    {"and.b32 r1, tid, 96;", "mov.b32 r1, 0;", "this warp reaches lanes 32 to 63", false},
    {"0x400800800000", "0x800800000", "invalid matrix descriptor", false},
    {FORM, "0x08020490", "the type of D", false},
    {FORM, "0x020204a0", "no such shape", false},
    {FORM, "0x080304a0", "no such shape", false}, /* a transposed B of bytes needs 16 columns */
    {FORM, "0x080204a4", "it is sparse", false},
};

static void test_findings(Context *ctx)
{
    for (int i = 0; i < COUNT_OF(mutations); i++) {
        PtxKernel kernel = edited_ptx(ctx, two_products(), mutations[i].old, mutations[i].replacement);
        const char *report = or_nothing(simulate_ptx(ctx, &kernel));
        if (!strstr(report, mutations[i].finding))
            check_string(report, mutations[i].finding, mutations[i].old, __FILE__, __LINE__);
        report = or_nothing(report_after_edit(ctx, kernel, "", "//sim: lenient;"));
        if (!*report != mutations[i].passes_if_lenient)
            check_string(report, mutations[i].passes_if_lenient ? "" : "a finding", mutations[i].old, __FILE__,
                         __LINE__);
    }
}

static void run_tests(Context *ctx, void *unused)
{
    (void)unused;
    test_products(ctx);
    test_shapes_of_loads(ctx);
    test_findings(ctx);
}

PTX_TEST_MAIN(run_tests)
