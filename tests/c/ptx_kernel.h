/* Runs hand-written PTX on the simulator and, if there is an sm_90 card, on that too. */
#ifndef NAIAD_TESTS_PTX_KERNEL_H
#define NAIAD_TESTS_PTX_KERNEL_H

#include "sim/sim.h"

/* The body finds these registers: `in` and `out`, the buffers; `map`, the generic address of the tensor map; `tid`;
 * `smem`, the address of dynamic shared memory; and, unset, p0-p7, h0-h7, r0-r255 and d0-d15 of 1 to 64 bits. */
typedef struct {
    const char *body;
    const char *declarations; /* of the module; may be NULL */
    const char *directives;   /* of the kernel; may be NULL */
    int threads, programs;    /* 0 stands for 32 and for 1 */
    int shared_bytes;
    int arch; /* 0 stands for 90 */
    const void *in;
    void *out;
    size_t in_size, out_size;
    const SimTensor *tensor; /* whose base is `in` or `out` */
    Text *printed, *profile; /* may be NULL */
    uint32_t seed;
} PtxKernel;

/* Gives NULL, or the report of the failure, which lives in `ctx`. */
const char *simulate_ptx(Context *ctx, const PtxKernel *kernel);
/* Gives NULL, or what went wrong; that includes a card leaving other bytes in `out`. */
const char *simulate_and_compare_ptx(Context *ctx, const PtxKernel *kernel);

/* The kernel with one occurrence of `old` in its body replaced. */
PtxKernel edited_ptx(Context *ctx, PtxKernel kernel, const char *old, const char *replacement);
/* What simulate_ptx gives for that. */
const char *report_after_edit(Context *ctx, PtxKernel kernel, const char *old, const char *replacement);

#define CHECK_RUNS(ctx, ...) check_no_report(simulate_and_compare_ptx(ctx, __VA_ARGS__), __FILE__, __LINE__)
#define check_no_report(report, file, line) check_string(or_nothing(report), "", "the report", file, line)

static inline const char *or_nothing(const char *report)
{
    return report ? report : "";
}

/* Run `tests` with a context of its own, and give the program's exit status. */
#define PTX_TEST_MAIN(tests) \
    int main(void) \
    { \
        return test_in_context(tests); \
    }

#endif
