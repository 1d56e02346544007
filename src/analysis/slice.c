#include "analysis/slice.h"

Slice new_slice(const Kernel *kernel)
{
    return (Slice){.ctx = kernel->ctx, .has = NEW_ARRAY(kernel->ctx, bool, kernel->nvalues)};
}

void add_to_slice(Slice *slice, const Value *value)
{
    if (!value || slice->has[value->id])
        return;
    PUSH(slice->ctx, slice->values, value);
    slice->has[value->id] = true;
}

int list_conditions(const Inst *inst, Value *const **conditions)
{
    *conditions = inst->op == OP_WHILE ? inst->blocks[0]->last->args : inst->args;
    return inst->op == OP_FOR ? FOR_CARRIED : inst->op == OP_IF || inst->op == OP_WHILE;
}

void add_conditions(Slice *slice, const Inst *inst)
{
    Value *const *conditions = NULL;
    for (int i = 0, count = list_conditions(inst, &conditions); i < count; i++)
        add_to_slice(slice, conditions[i]);
}

void add_sources(Slice *slice, const Value *value)
{
    const Inst *inst = value->def ? value->def : value->block->owner;
    if (!inst)
        return;
    if (inst->op != OP_IF && !is_loop(inst)) {
        for (int i = 0; i < inst->nargs; i++)
            add_to_slice(slice, inst->args[i]);
        return;
    }
    int i = value->index - (!value->def && inst->op == OP_FOR);
    add_conditions(slice, inst);
    for (int b = 0; inst->op == OP_IF && b < 2; b++)
        add_to_slice(slice, inst->blocks[b]->last->args[i]);
    if (is_loop(inst) && i >= 0) {
        add_to_slice(slice, loop_carried(inst).init[i]);
        add_to_slice(slice, loop_carried(inst).next[i]);
    }
}

void close_slice(Slice *slice)
{
    for (int i = 0; i < slice->values.count; i++)
        add_sources(slice, slice->values.items[i]);
}
