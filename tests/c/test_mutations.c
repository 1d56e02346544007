/* The tests of shared and tensor memory can fail: damage to the emitted PTX shows when the simulator runs it. */
#include "api_fixtures.h"
#include "sim/sim.h"

enum { ELEMENTS = 4096 };

typedef struct {
    const char *ptx;
    const naiad_variant_info *info;
    struct {
        int32_t *out;
        const void *in;
        int32_t number;
    } params;
    _Alignas(16) int32_t out[ELEMENTS];
} Run;

static void simulate(Context *ctx, void *data)
{
    Run *run = data;
    run->params.out = memset(run->out, 0, sizeof run->out);
    SimLaunch launch = {.grid = {1, 1, 1},
                        .threads = run->info->threads,
                        .shared_bytes = run->info->shared_bytes,
                        .params = &run->params,
                        .params_size = 2 * sizeof(void *) + sizeof(int32_t),
                        .is_dependent = strstr(run->info->ptx, "griddepcontrol.wait") != NULL};
    sim_launch(ctx, sim_parse(ctx, run->ptx, NULL), &launch);
}

static bool gives(Run *run, const char *ptx, const int32_t *want, int count)
{
    Context ctx = {0};
    run->ptx = ptx;
    bool is_right = context_run(&ctx, simulate, run) && !memcmp(run->out, want, (size_t)count * sizeof *want);
    context_free(&ctx);
    return is_right;
}

typedef struct {
    const char *source, *signature;
    naiad_target target;
    const void *in;
    int number;
    const int32_t *want;
    int count;
} Case;

/* Overwrite the start of `old`, or comment out its line for NULL, at one place at a time or else at all. Each
 * must spoil the run. */
static void check_mutation(naiad_runtime *runtime, const Case *c, const char *old, const char *replacement,
                           bool at_once)
{
    naiad_definition definition = definition_of(c->source, c->signature);
    definition.schedule = "-tma-loads, -tma-stores"; /* the launch here makes no tensor maps */
    naiad_kernel *kernel = kernel_from(runtime, definition);
    naiad_error *error = NULL;
    naiad_variant *variant = naiad_variant_get(kernel, c->target, NULL, &error);
    require_no_error(error);
    Run run = {.info = naiad_variant_describe(variant), .params = {.in = c->in, .number = c->number}};
    char *ptx = strdup(run.info->ptx);
    REQUIRE(ptx);
    CHECK(gives(&run, ptx, c->want, c->count));
    CHECK_CONTAINS(ptx, old);
    size_t size = strlen(old);
    for (char *at = ptx; (at = strstr(at, old)); at++) {
        char *line = at;
        while (line[-1] != '\n')
            line--;
        if (replacement)
            memcpy(at, replacement, strnlen(replacement, size));
        else
            memset(line, '/', 2);
        if (at_once && strstr(at + 1, old))
            continue;
        CHECK_THAT(!gives(&run, ptx, c->want, c->count), "nothing shows without '%s' at byte %td", old, at - ptx);
        memcpy(line, run.info->ptx + (line - ptx), (size_t)(at - line) + size);
    }
    free(ptx);
    naiad_kernel_free(kernel);
}

#define SHARED_KERNEL(body) \
    "from naiad.language.extra import shared\n" KERNEL_SOURCE( \
        "def kernel(out, x, n):\n    at = tl.arange(0, 128)\n" body)

/* A pad of 3 is 12 bytes, and nothing else multiplies by 12. The buffer is written through other addresses. */
static void test_padding_of_views(naiad_runtime *runtime, const int32_t *numbers)
{
    Case indexed = {SHARED_KERNEL("    ring = shared.allocate((3, 128), tl.int32, [(128, 3)])\n"
                                  "    for i in tl.static_range(3):\n"
                                  "        ring.index(i).store(128 * i + at)\n"
                                  "    tl.store(out + at, ring.index(n).load())\n"),
                    "*i32:16, *i32:16, i32",
                    NAIAD_TARGET_SM_80,
                    numbers,
                    2,
                    numbers + 256,
                    128};
    check_mutation(runtime, &indexed, ", 12;", ",  0;", false);
    Case sliced = {SHARED_KERNEL("    line = shared.allocate((256,), tl.int32, [(128, 3)])\n"
                                 "    for i in tl.static_range(2):\n"
                                 "        line.slice(128 * i, 128).store(128 * i + at)\n"
                                 "    tl.store(out + at, line.slice(n, 128).load())\n"),
                   "*i32:16, *i32:16, i32",
                   NAIAD_TARGET_SM_80,
                   numbers,
                   37,
                   numbers + 37,
                   128};
    check_mutation(runtime, &sliced, ", 12;", ",  0;", false);
    check_mutation(runtime, &sliced, "bar.sync 0;", "           ", true);
}

static void test_wait_for_a_copy(naiad_runtime *runtime, const int32_t *numbers)
{
    Case copied = {SHARED_KERNEL("    ring = shared.allocate((2, 128), tl.int32)\n"
                                 "    for i in tl.static_range(2):\n"
                                 "        ring.index(i).copy_from(x + 128 * i + at)\n"
                                 "    tl.store(out + at, ring.index(n).load())\n"),
                   "*i32:16, *i32:16, i32",
                   NAIAD_TARGET_SM_80,
                   numbers,
                   0,
                   numbers,
                   128};
    check_mutation(runtime, &copied, "cp.async.wait_group 1;", "cp.async.wait_group 2;", true);
}

static void test_fence_and_wait_of_a_dot(naiad_runtime *runtime)
{
    static _Alignas(16) int8_t ones[ELEMENTS];
    static int32_t sums[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++) {
        ones[i] = 1;
        sums[i] = 64;
    }
    Case dot = {KERNEL_SOURCE("def kernel(out, x, n):\n"
                              "    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]\n"
                              "    a = tl.load(x + at)\n"
                              "    tl.store(out + at, tl.dot(a, tl.trans(a), out_dtype=tl.int32))\n"),
                "*i32:16, *i8:16, i32",
                NAIAD_TARGET_SM_90,
                ones,
                0,
                sums,
                ELEMENTS};
    check_mutation(runtime, &dot, "fence.proxy.async", "//               ", false);
    check_mutation(runtime, &dot, "wgmma.wait_group", "//              ", false);
    check_mutation(runtime, &dot, "griddepcontrol.wait", "//                 ", false);
}

/* Some fences and waits repeat another, and so go all at once. */
static void test_order_in_tensor_memory(naiad_runtime *runtime)
{
    static _Alignas(16) int8_t ones[ELEMENTS];
    static int32_t summed[ELEMENTS], chained[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++) {
        ones[i] = 1;
        summed[i] = 5 * 64;
        chained[i] = 31 * 64 * 64;
    }
#define DOT_LOOP(start, trip) \
    KERNEL_SOURCE("def kernel(out, x, n):\n" \
                  "    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]\n" \
                  "    for tile in range(n - 2):\n" \
                  "        acc = tl.full((64, 64), " start ", tl.int32)\n" \
                  "        for i in range(n):\n" \
                  "            a, b = tl.load(x + at + (tile + i) // 8 * 16), tl.load(x + at + i // 8 * 16)\n" \
                  "            acc = " trip "\n" \
                  "        tl.store(out + at, acc)\n")
    Case issued = {
        DOT_LOOP("0", "tl.dot(a, b, acc)"), "*i32:16, *i8:16, i32", NAIAD_TARGET_SM_100A, ones, 5, summed, ELEMENTS};
    Case decoded = issued, rescaled = issued, overlapped = issued;
    decoded.source = DOT_LOOP("0", "tl.dot(a * a, b, acc)");
    rescaled.source = DOT_LOOP("0", "tl.dot(tl.dot(a, b).to(tl.int8), b, 2 * acc)");
    rescaled.want = chained;
    overlapped.source = DOT_LOOP("n - 5", "tl.dot(a, b, acc)");
    const char *skipped_wait = "mov.pred done,1;//";
    const Case *const cases[] = {&issued, &decoded, &rescaled};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        check_mutation(runtime, cases[i], "tcgen05.fence::before_thread_sync", NULL, true);
        check_mutation(runtime, cases[i], "tcgen05.fence::after_thread_sync", NULL, true);
        check_mutation(runtime, cases[i], "fence.proxy.async", NULL, true);
        check_mutation(runtime, cases[i], "tcgen05.wait::ld", NULL, cases[i] == &rescaled);
        check_mutation(runtime, cases[i], "tcgen05.commit", NULL, false);
        check_mutation(runtime, cases[i], "tcgen05.dealloc", NULL, false);
    }
    for (int i = 1; i < COUNT_OF(cases); i++) {
        check_mutation(runtime, cases[i], "tcgen05.wait::st", NULL, true);
        check_mutation(runtime, cases[i], "mbarrier.try_wait.parity.shared::cta.b64 done, [address], __last",
                       skipped_wait, true);
        check_mutation(runtime, cases[i], "bar.sync", NULL, true);
    }
    check_mutation(runtime, &overlapped, "mbarrier.try_wait.parity.shared::cta.b64 done, [address], __earl",
                   skipped_wait, true);
    check_mutation(runtime, &issued, "mbarrier.try_wait.", skipped_wait, false);
    check_mutation(runtime, &issued, "mbarrier.arrive.shared::cta.b64 _", NULL, true);
}

int main(void)
{
    static _Alignas(16) int32_t numbers[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++)
        numbers[i] = i;
    naiad_runtime *runtime = runtime_with_cache("");
    test_padding_of_views(runtime, numbers);
    test_wait_for_a_copy(runtime, numbers);
    test_fence_and_wait_of_a_dot(runtime);
    test_order_in_tensor_memory(runtime);
    naiad_runtime_free(runtime);
    return test_status();
}
