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

uint64_t root_bit(int root)
{
    return root == ANY_ROOT ? UINT64_MAX : root < 63 ? (uint64_t)1 << root : LATER_ROOTS;
}

uint64_t written_roots(const Block *block)
{
    uint64_t roots = 0;
    FOR_INSTS(inst, block) {
        if (inst->op == OP_STORE || inst->op == OP_BOX_STORE || inst->op == OP_ATOMIC || inst->op == OP_ATOMIC_CAS)
            roots |= root_bit(pointer_root(inst->args[ARG_POINTER]));
        if (inst->op == OP_ASM && has_effects(inst))
            roots |= root_bit(ANY_ROOT);
        for (int i = 0; i < inst->nblocks; i++)
            roots |= written_roots(inst->blocks[i]);
    }
    return roots;
}

bool may_write(const Block *block, int root)
{
    return written_roots(block) & root_bit(root);
}
