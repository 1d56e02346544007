/* Generated kernels test every index, and the ranges of most settle the test: `first + arange(0, 8) < 784` in a loop up
 * to 784 by 8, or `first == 0` once the first trip has been made in front of it. */
#include "analysis/facts.h"
#include "ir/rewrite.h"
#include "opt/opt.h"

typedef enum { UNDECIDED = -1, NEVER, ALWAYS } Verdict;

static Verdict verdict_on(const Inst *inst, const ValueFacts *facts)
{
    if (!is_comparison(inst->op) || !scalar_is_int(inst->args[0]->type.scalar))
        return UNDECIDED;
    Range a = facts[inst->args[0]->id].range, b = facts[inst->args[1]->id].range;
    /* An unsigned 64-bit number of unknown range may lie above all of these. */
    if (!scalar_is_signed(inst->args[0]->type.scalar) && (a.low < 0 || b.low < 0))
        return UNDECIDED;
    switch (inst->op) {
    case OP_LT: return a.high < b.low ? ALWAYS : a.low >= b.high ? NEVER : UNDECIDED;
    case OP_LE: return a.high <= b.low ? ALWAYS : a.low > b.high ? NEVER : UNDECIDED;
    default: return a.high >= b.low && b.high >= a.low ? UNDECIDED : inst->op == OP_NE ? ALWAYS : NEVER;
    }
}

static bool replace_decided(Rewriter *r, Inst *inst)
{
    Verdict verdict = verdict_on(inst, r->data);
    if (verdict != UNDECIDED)
        rewrite_as(r, inst->results[0], build_bits(&r->b, inst->results[0]->type, verdict == ALWAYS));
    return verdict != UNDECIDED;
}

void decide_comparisons(Kernel *kernel)
{
    rewrite_kernel(kernel, replace_decided, (void *)analyze_facts(kernel));
}
