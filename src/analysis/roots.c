#include "analysis/roots.h"

static const Value *before_arithmetic(const Value *pointer)
{
    while (pointer->def && pointer->def->nargs && pointer->def->args[0]->type.scalar == TY_PTR &&
           (pointer->def->op == OP_ADDPTR || (pointer->def->nargs == 1 && has_flag(pointer->def, PURE))))
        pointer = pointer->def->args[0];
    return pointer;
}

Value *pointer_origin(const Value *pointer)
{
    for (;;) {
        pointer = before_arithmetic(pointer);
        const Inst *loop = pointer->def ? pointer->def : pointer->block->owner;
        if (!loop || !is_loop(loop))
            return (Value *)pointer;
        Carried carried = loop_carried(loop);
        int i = pointer->def ? pointer->index : pointer->index - carried.param[0]->index;
        if (before_arithmetic(carried.next[i]) != carried.param[i])
            return (Value *)pointer;
        pointer = carried.init[i];
    }
}

int pointer_root(const Value *pointer)
{
    const Value *origin = pointer_origin(pointer);
    return origin->def || origin->block->owner ? ANY_ROOT : origin->index;
}

uint64_t root_bit(int root)
{
    return root == ANY_ROOT ? UINT64_MAX : root < 63 ? (uint64_t)1 << root : LATER_ROOTS;
}

static uint64_t roots_written_by(const Inst *inst)
{
    if (inst->op == OP_STORE || inst->op == OP_BOX_STORE || inst->op == OP_ATOMIC || inst->op == OP_ATOMIC_CAS)
        return root_bit(pointer_root(inst->args[ARG_POINTER]));
    return inst->op == OP_ASM && has_effects(inst) ? root_bit(ANY_ROOT) : 0;
}

uint64_t written_roots(const Block *block)
{
    uint64_t roots = 0;
    FOR_INSTS(inst, block) {
        roots |= roots_written_by(inst);
        for (int i = 0; i < inst->nblocks; i++)
            roots |= written_roots(inst->blocks[i]);
    }
    return roots;
}

bool may_be_written(const Block *block, int root)
{
    return written_roots(block) & root_bit(root);
}
