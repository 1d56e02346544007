/* The test in front of masked work (analysis/masked.h) is a pass over the tile, and parts the loops before it from
 * those after. Short work is cheaper to do for every element. */
#include "analysis/masked.h"
#include "cpu/cpu.h"
#include "ir/rewrite.h"

enum { SHORT_WORK = 40 };

static bool is_short_masked_work(const Inst *inst)
{
    if (inst->op != OP_IF || !guarding_mask(inst) || masked_work(inst)->last->args[0]->def->attr.seldom)
        return false;
    int size = 0;
    FOR_INSTS(step, masked_work(inst)) {
        if (step->op != OP_CONST && step->op != OP_BROADCAST && step->op != OP_YIELD)
            size += has_flag(step, LANEWISE) ? 1 : SHORT_WORK + 1;
    }
    return size <= SHORT_WORK;
}

static bool flatten_inst(Rewriter *r, Inst *inst)
{
    if (!is_short_masked_work(inst))
        return false;
    rewrite_contents(r, masked_work(inst));
    for (int i = 0; i < inst->nresults; i++)
        rewrite_as(r, inst->results[i], rewritten(r, masked_work(inst)->last->args[i]));
    return true;
}

void cpu_flatten(Kernel *kernel)
{
    if (any_inst(kernel->body, is_short_masked_work))
        rewrite_kernel(kernel, flatten_inst, NULL);
}
