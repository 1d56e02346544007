/* Programmatic dependent launch. A kernel may start while the one ahead of it is ending, and waits for that one after
 * its set-up: in front of the first instruction that may touch global memory, in each partition, but for the loads that
 * its user lets go ahead (prepare/overlap.c). A kernel that touches nothing waits too, for the one
 * behind it waits for no other. */
#include "gpu/lower/sync.h"

void wait_for_earlier_launch(Lowering *l)
{
    if (l->sync->must_wait)
        add_effect(l->code, "griddepcontrol.wait");
    l->sync->must_wait = false;
}

void launch_dependents(Lowering *l)
{
    if (has(l->schedule->target, HAS_DEPENDENT_LAUNCH))
        add_effect(l->code, "griddepcontrol.launch_dependents");
}

static bool is_assembly(const Inst *inst)
{
    return inst->op == OP_ASM;
}

static bool overlaps(const Inst *inst)
{
    return inst->attr.overlaps;
}

void vouch_for_accesses(Lowering *l, bool begins)
{
    if (l->sync->must_wait)
        add_effect(l->code, begins ? "//sim: vouch 1" : "//sim: vouch 0");
}

/* Inline PTX may read memory though it is called pure. The scheduler and the partitions wait for themselves. */
bool is_set_up(const Inst *inst)
{
    if (inst->op == OP_BUFFER || inst->op == OP_PIPE || inst->op == OP_GATE || inst->op == OP_SCHEDULER ||
        inst->op == OP_ASSUME || inst->op == OP_YIELD || splits_partitions(inst) || overlaps(inst))
        return true;
    if (inst->op == OP_IF && (any_inst(inst->blocks[0], overlaps) || any_inst(inst->blocks[1], overlaps)))
        return true;
    for (int i = 0; i < inst->nblocks; i++)
        if (any_inst(inst->blocks[i], is_assembly))
            return false;
    return is_pure(inst) && !is_assembly(inst);
}
