/* `num_warps` is advice. A thread can name only 255 registers, so a kernel with too few warps for its tiles spills
 * although the multiprocessor has registers to spare, and takes the assembler seconds. It is given more warps. */
#include "gpu/passes/streams.h"

enum {
    HOPELESS_REGISTERS = 320, /* by an estimate that the assembler often beats by a fifth */
    MOST_WARPS = 32,
    WARPGROUP_WARPS = WARPGROUP_SIZE / WARP_SIZE,
};

/* Beyond a warpgroup, each dot must have rows for all: warps that split its columns would all hold its A. */
static int most_warps(const Block *block)
{
    int warps = MOST_WARPS;
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            warps = min_int(warps, most_warps(inst->blocks[i]));
        if (inst->op == OP_DOT) {
            const Type *sum = &inst->results[0]->type;
            bool is_tall = type_elements(sum) / sum->shape[sum->rank - 1] > WGMMA_ROWS;
            warps = min_int(warps, is_tall ? 2 * WARPGROUP_WARPS : WARPGROUP_WARPS);
        }
    }
    return warps;
}

int gpu_better_warps(const Kernel *kernel, const GpuOptions *options, int registers)
{
    int warps = options->num_warps;
    /* Programs that wait for each other count on how many fit at once. */
    if (options->max_registers || registers <= HOPELESS_REGISTERS ||
        analyze_effects(kernel)->whole.flags & (WAITS | NAMES_LAUNCH))
        return warps;
    for (int most = most_warps(kernel->body); registers > HOPELESS_REGISTERS && warps < most; registers /= 2)
        warps *= 2;
    return warps;
}
