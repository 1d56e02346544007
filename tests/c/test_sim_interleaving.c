/* With a seed, programs run side by side: their races show, and those that wait for each other finish. */
#include "harness.h"
#include "ptx_kernel.h"

enum { SEEDS = 20 };

static uint32_t out[4];

static const char *run(Context *ctx, const char *body, int programs, uint32_t seed)
{
    memset(out, 0, sizeof out);
    PtxKernel kernel = {.body = format_string(ctx, "setp.eq.u32 p0, tid, 0; mov.u32 r9, %%ctaid.x; %s", body),
                        .declarations = ".global .align 4 .b8 tickets[4];",
                        .threads = 64,
                        .programs = programs,
                        .shared_bytes = 4,
                        .out = out,
                        .out_size = sizeof out,
                        .seed = seed};
    return or_nothing(simulate_ptx(ctx, &kernel));
}

/* All programs keep raising a counter, and branch round a barrier on what they see of it. */
#define ON_COUNTER(look) \
    "mov.b32 r2, 0; again: @p0 red.global.add.u32 [out], 1; bar.sync 0;" look \
    "and.b32 r0, r0, 1; setp.eq.u32 p1, r0, 0; @p1 bra skip; bar.sync 0; skip: bar.sync 0;" \
    "add.s32 r2, r2, 1; setp.lt.u32 p1, r2, 8; @p1 bra again;"

static void test_warps_that_disagree(Context *ctx)
{
    const char *each = ON_COUNTER("ld.global.b32 r0, [out];");
    const char *one = ON_COUNTER("@p0 ld.global.b32 r0, [out]; @p0 st.shared.b32 [smem], r0; bar.sync 0;"
                                 "ld.shared.b32 r0, [smem];");
    CHECK_STRING(run(ctx, each, 6, 0), "");
    int reported = 0;
    for (uint32_t seed = 1; seed <= SEEDS; seed++) {
        reported += strstr(run(ctx, each, 6, seed), "divergent barrier") != NULL;
        CHECK_STRING(run(ctx, one, 6, seed), "");
        CHECK_INT(out[0], 48);
    }
    CHECK(reported >= SEEDS * 3 / 4);
}

static void test_a_seed_names_one_order(Context *ctx)
{
    const char *order = "@!p0 ret; ld.global.b32 r0, [out]; mad.lo.s32 r0, r0, 31, r9; st.global.b32 [out], r0;";
    run(ctx, order, 12, 1);
    uint32_t first = out[0];
    run(ctx, order, 12, 1);
    CHECK_INT(out[0], first);
    run(ctx, order, 12, 2);
    CHECK(out[0] != first);
}

/* Each program waits until all have arrived. */
static void test_waiting_for_later_programs(Context *ctx)
{
    const char *meet = "@p0 red.global.add.u32 [out], 1; mov.u32 r1, %nctaid.x;"
                       "spin: ld.volatile.global.b32 r0, [out]; setp.lt.u32 p1, r0, r1; @p1 bra spin;"
                       "@p0 red.global.add.u32 [out+4], r0;";
    CHECK_CONTAINS(run(ctx, meet, 2, 0), "NAIAD_SIM_SEED");
    CHECK_STRING(run(ctx, meet, 20, 1), "");
    CHECK_INT(out[1], 400);
    CHECK_CONTAINS(run(ctx, "spin: ld.volatile.global.b32 r0, [out]; bra spin;", 3, 1), "no more programs can start");
}

/* Every lane of every program takes the lock in turn. */
static void test_lock(Context *ctx)
{
    const char *body = "take: atom.global.cas.b32 r0, [out], 0, 1; setp.ne.u32 p1, r0, 0; @p1 bra take;"
                       "ld.global.b32 r1, [out+4]; add.s32 r1, r1, 1; st.global.b32 [out+4], r1;"
                       "atom.global.exch.b32 r0, [out], 0;";
    CHECK_STRING(run(ctx, body, 3, 1), "");
    CHECK_INT(out[1], 192);
}

static void test_programs_share_the_module_s_variables(Context *ctx)
{
    CHECK_STRING(run(ctx, "@!p0 ret; atom.global.add.u32 r0, [tickets], 1; red.global.add.u32 [out], r0;", 10, 1), "");
    CHECK_INT(out[0], 45);
}

static void run_tests(Context *ctx, void *unused)
{
    (void)unused;
    test_warps_that_disagree(ctx);
    test_a_seed_names_one_order(ctx);
    test_waiting_for_later_programs(ctx);
    test_lock(ctx);
    test_programs_share_the_module_s_variables(ctx);
}

PTX_TEST_MAIN(run_tests)
