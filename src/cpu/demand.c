#include "cpu/demand.h"

enum { MOST_MOVED_DEPTH = 100 };

static void find_sinks_in(const Block *block, const Inst **sinks, bool *seen)
{
    FOR_INSTS_REVERSE(inst, block) {
        for (int i = inst->nblocks - 1; i >= 0; i--)
            find_sinks_in(inst->blocks[i], sinks, seen);
        const Inst *onward = has_flag(inst, LANEWISE) && has_flag(inst, PURE) ? sinks[inst->results[0]->id] : NULL;
        for (int i = 0; i < inst->nargs; i++) {
            int id = inst->args[i]->id;
            const Inst *sink = inst->op == OP_STORE && i == ARG_VALUE ? inst : onward;
            sinks[id] = seen[id] && sinks[id] != sink ? NULL : sink;
            seen[id] = true;
        }
    }
}

const Inst **find_sinks(const Kernel *kernel)
{
    const Inst **sinks = NEW_ARRAY(kernel->ctx, const Inst *, kernel->nvalues);
    find_sinks_in(kernel->body, sinks, NEW_ARRAY(kernel->ctx, bool, kernel->nvalues));
    return sinks;
}

const Value *summed_result(const Inst *dot, const int *uses)
{
    const Inst *loop = dot->parent->owner;
    const Value *sum = dot->args[2], *next = dot->results[0];
    if (!loop || loop->op != OP_FOR || uses[sum->id] != 1 || uses[next->id] != 1)
        return NULL;
    Carried carried = loop_carried(loop);
    for (int i = 0; i < carried.count; i++)
        if (carried.param[i] == sum && carried.next[i] == next)
            return loop->results[i];
    return NULL;
}

const Inst *next_effect(const Inst *inst)
{
    do
        inst = inst->next;
    while (inst && !has_effects(inst));
    return inst;
}

/* Returns whether the scalar is now known in front of `point`. Its user lies behind that, in the same block. */
static bool move_in_front(const Value *value, Inst *point, int depth)
{
    Inst *def = value->def;
    if (!def || !is_at_or_after(def, point))
        return true;
    if (!has_flag(def, PURE) || def->nblocks || value->type.rank || depth > MOST_MOVED_DEPTH)
        return false;
    for (int i = 0; i < def->nargs; i++)
        if (!move_in_front(def->args[i], point, depth + 1))
            return false;
    remove_inst(def);
    insert_inst(point->parent, point, def);
    return true;
}

const Access *demand_of(const Inst *dot, const int *uses, const Inst *const *sinks, const Accesses *accesses)
{
    const Value *summed = summed_result(dot, uses), *result = summed ? summed : dot->results[0];
    const Inst *store = sinks[result->id];
    if (!store || store->parent != result->block || result->type.rank != 2)
        return NULL;
    const Access *access = access_of(accesses, store);
    const Value *needed[] = {access->exact, access->axes[0].end, access->axes[1].end};
    for (int i = 0; i < COUNT_OF(needed); i++)
        if (!move_in_front(needed[i], result->def, 0))
            return NULL;
    return access;
}
