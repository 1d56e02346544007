/* Nests run along the last axis. A kernel whose arrays are contiguous along the first, as in a sum down columns with
 * tiles of [columns, rows], means the same with the axes of every tile reversed, and then needs no transposing. */
#include "analysis/access.h"
#include "cpu/cpu.h"
#include "opt/opt.h"

/* Whether a RESHAPE does more than add and drop axes of extent 1. */
static bool regroups(const Inst *reshape)
{
    const Type *from = &reshape->args[0]->type, *to = &reshape->results[0]->type;
    for (int i = 0, j = 0;; i++, j++) {
        while (i < from->rank && from->shape[i] == 1)
            i++;
        while (j < to->rank && to->shape[j] == 1)
            j++;
        if (i == from->rank || j == to->rank)
            return false;
        if (from->shape[i] != to->shape[j])
            return true;
    }
}

static bool shows_order(const Inst *inst)
{
    return inst->op == OP_DOT || inst->op == OP_PRINT || inst->op == OP_ASSERT || inst->op == OP_ATOMIC_CAS ||
           inst->op == OP_ATOMIC || (inst->op == OP_RESHAPE && regroups(inst));
}

/* The accesses that would gain, less those that would lose. */
static int count_gains(const Accesses *accesses, const Block *block)
{
    int gains = 0;
    FOR_INSTS(inst, block) {
        const Access *access = access_of(accesses, inst);
        int last = access ? access->type.rank - 1 : 0;
        if (last > 0 && access->type.shape[0] > 1 && access->type.shape[last] > 1)
            gains += is_contiguous(access, 0) - is_contiguous(access, last);
        else if (last > 1)
            gains -= is_contiguous(access, last);
        for (int i = 0; i < inst->nblocks; i++)
            gains += count_gains(accesses, inst->blocks[i]);
    }
    return gains;
}

static void reverse(int *list, int count)
{
    for (int i = 0, j = count - 1; i < j; i++, j--) {
        int first = list[i];
        list[i] = list[j];
        list[j] = first;
    }
}

static void mirror_attributes(Inst *inst)
{
    int rank = inst->nargs ? inst->args[0]->type.rank : 0;
    switch (inst->op) {
    case OP_SLICE:
    case OP_CONCAT:
    case OP_GATHER:
    case OP_REDUCE:
    case OP_SCAN: inst->attr.axis = rank - 1 - inst->attr.axis; break;
    case OP_PERMUTE:
        for (int axis = 0; axis < rank; axis++)
            inst->attr.list[axis] = rank - 1 - inst->attr.list[axis];
        reverse(inst->attr.list, rank);
        break;
    default: break;
    }
}

static void mirror_block(Block *block)
{
    for (int i = 0; i < block->nparams; i++)
        reverse(block->params[i]->type.shape, block->params[i]->type.rank);
    FOR_INSTS(inst, block) {
        mirror_attributes(inst);
        for (int i = 0; i < inst->nresults; i++)
            reverse(inst->results[i]->type.shape, inst->results[i]->type.rank);
        for (int i = 0; i < inst->nblocks; i++)
            mirror_block(inst->blocks[i]);
    }
}

void cpu_mirror(Kernel *kernel)
{
    if (any_inst(kernel->body, shows_order))
        return;
    Accesses accesses = describe_accesses(kernel);
    int gains = count_gains(&accesses, kernel->body);
    remove_dead_code(kernel);
    if (gains > 0)
        mirror_block(kernel->body);
}
