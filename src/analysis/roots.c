#include "analysis/roots.h"

static const Value *before_arithmetic(const Value *pointer)
{
    while (pointer->def && pointer->def->nargs && pointer->def->args[0]->type.scalar == TY_PTR &&
           (pointer->def->op == OP_ADDPTR || (pointer->def->nargs == 1 && has_flag(pointer->def, PURE))))
        pointer = pointer->def->args[0];
    return pointer;
}

int pointer_root(const Value *pointer)
{
    for (;;) {
        pointer = before_arithmetic(pointer);
        const Inst *loop = pointer->def ? pointer->def : pointer->block->owner;
        if (!loop)
            return pointer->index;
        if (!is_loop(loop))
            return ANY_ROOT;
        Carried carried = loop_carried(loop);
        int i = pointer->def ? pointer->index : pointer->index - carried.param[0]->index;
        if (before_arithmetic(carried.next[i]) != carried.param[i])
            return ANY_ROOT;
        pointer = carried.init[i];
    }
}

bool may_write(const Block *block, int root)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            if (may_write(inst->blocks[i], root))
                return true;
        if (inst->op == OP_ASM && has_effects(inst))
            return true;
        if (inst->op != OP_STORE && inst->op != OP_BOX_STORE && inst->op != OP_ATOMIC && inst->op != OP_ATOMIC_CAS)
            continue;
        int written = pointer_root(inst->args[ARG_POINTER]);
        if (written == root || written == ANY_ROOT || root == ANY_ROOT)
            return true;
    }
    return false;
}
