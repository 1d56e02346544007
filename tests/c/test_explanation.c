/* How remarks are put in order and written out. */
#include "api/explanation.h"
#include "harness.h"

static const char code[] = "for k in range(n):\n    acc += tl.dot(tl.load(a), helper(b))\n";
static const Source user = {"a \"b\".py", code, sizeof code - 1, 10}, library = {"prelude/standard.py", NULL, 0, 1};
static const Loc loop = {&user, 10, 1, NULL}, load = {&user, 11, 19, NULL}, call = {&user, 11, 31, NULL};
static const Loc inside_call = {&library, 5, 5, &call};

static void run_tests(Context *ctx, void *data)
{
    (void)data;
    const Remark narrow = {&load, "load", "cp.async.ca", 4, 3, BASIS_PROVED, NULL, "`K` is odd", "pad\tit", 0};
    Remark remarks[] = {
        {&inside_call, "load", "ld.global", 16, 0, BASIS_GUARDED, "shifted", NULL, NULL, 0},
        narrow,
        {&loop, "loop", .buffers = 3, 0},
        {NULL, "store", .bytes = 1},
        narrow,
    };
    const Parameter parameters[] = {{"A", .scalar = TY_PTR}, {"K", .scalar = TY_I32}, {"step", .scalar = TY_I32}};
    const Guard guards[] = {
        {0, FACT_BY_16, FACT_BY_16}, {1, FACT_BY_2 | FACT_BY_8, FACT_BY_2}, {2, FACT_ONE, FACT_ONE}};
    Compilation c = {
        .kernel = new_kernel(ctx, "matmul", 0, NULL),
        .gpu = &(GpuOptions){0},
        .target = *target_row(90),
        .schedule = &(Schedule){0},
        .program = {.threads = 128, .shared_bytes = 4096, .remarks = {remarks, COUNT_OF(remarks), 0}},
    };
    Explanation explanation = {&c, &(LaunchPlan){parameters, 3, .guards = guards, .nguards = 3}, {40, 8}};

    Text text = {.ctx = ctx}, json = {.ctx = ctx};
    explain_as_text(&text, &explanation, false);
    CHECK_STRING(text_string(&text),
                 "matmul for sm_90: 128 threads, 4096 bytes of shared memory, 40 registers, 8 bytes spilled\n"
                 "\n"
                 "a \"b\".py:10: for k in range(n):\n"
                 "    loop at column 1: pipelined over 3 buffers\n"
                 "\n"
                 "a \"b\".py:11: acc += tl.dot(tl.load(a), helper(b))\n"
                 "    load at column 19: cp.async.ca, 4 bytes wide (proved), pipelined over 3 buffers\n"
                 "        because: `K` is odd\n"
                 "        to lift it: pad\tit\n"
                 "    load at column 31: ld.global, 16 bytes wide (guarded), not pipelined; shifted\n"
                 "\n"
                 "This variant takes it that\n"
                 "    A is aligned to 16 bytes\n"
                 "    K is a multiple of 2 (up to 8 would count)\n"
                 "    step is 1\n");

    explanation.use.registers = 0;
    explain_as_json(&json, &explanation);
    CHECK_CONTAINS(text_string(&json), "\"registers\": null, \"spilled_bytes\": null");
    CHECK_CONTAINS(text_string(&json), "{\"name\": \"K\", \"is_one\": false, \"divisor\": 2, \"best_divisor\": 8},");
    CHECK_CONTAINS(text_string(&json),
                   "{\"kind\": \"load\", \"file\": \"a \\u0022b\\u0022.py\", \"line\": 11, \"column\": 19, "
                   "\"instruction\": \"cp.async.ca\", \"bytes\": 4, \"basis\": \"proved\", \"buffers\": 3, "
                   "\"detail\": null, \"cause\": \"`K` is odd\", \"remedy\": \"pad\\u0009it\"},");
}

int main(void)
{
    return test_in_context(run_tests);
}
