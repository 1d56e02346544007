/* Programmatic dependent launch. A kernel may start while the one ahead of it is ending, and waits for that one after
 * its set-up: in front of the first instruction that may touch global memory, in each partition. Waiting there,
 * wherever the source does, leaves the passes free to move loads. A kernel that touches nothing waits too, for the one
 * behind it waits for no other. */
#include "gpu/lower/sync.h"

void launch_dependents(Lowering *l)
{
    const Schedule *s = l->schedule;
    if (s->options->starts_dependents && has(s->target, HAS_DEPENDENT_LAUNCH)) {
        wait_for_earlier_launch(l);
        add_effect(l->code, "griddepcontrol.launch_dependents");
    }
}

void wait_for_earlier_launch(Lowering *l)
{
    if (l->sync->must_wait)
        add_effect(l->code, "griddepcontrol.wait");
    l->sync->must_wait = false;
}

static bool is_assembly(const Inst *inst)
{
    return inst->op == OP_ASM;
}

/* Inline PTX may read memory though it is called pure. The scheduler and the partitions wait for themselves. */
bool is_set_up(const Inst *inst)
{
    if (inst->op == OP_BUFFER || inst->op == OP_PIPE || inst->op == OP_SCHEDULER || inst->op == OP_ASSUME ||
        inst->op == OP_YIELD || splits_partitions(inst))
        return true;
    for (int i = 0; i < inst->nblocks; i++)
        if (any_inst(inst->blocks[i], is_assembly))
            return false;
    return is_pure(inst) && !is_assembly(inst);
}
