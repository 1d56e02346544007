/* With `launch_pdl`, what a user puts in front of `gdc_wait` may run beside the kernel ahead. Those loads are marked,
 * and the wait itself goes: the lowering waits in front of the first access with no mark, so the passes stay free to
 * move loads. */
#include "gpu/prepare/prepare.h"

typedef VEC(Inst *) Insts;

/* Until the first wait. False once that is found. */
static bool list_early(Context *ctx, const Block *block, Insts *early)
{
    FOR_INSTS(inst, block) {
        if (inst->op == OP_AWAIT_EARLIER)
            return false;
        for (int i = 0; i < inst->nblocks; i++)
            if (!list_early(ctx, inst->blocks[i], early))
                return false;
        if ((inst->op == OP_LOAD || inst->op == OP_LAUNCH_DEPENDENTS) && !is_in_loop(inst))
            PUSH(ctx, *early, inst);
    }
    return true;
}

static void remove_waits(const Block *block)
{
    for (Inst *inst = block->first, *next; inst; inst = next) {
        next = inst->next;
        for (int i = 0; i < inst->nblocks; i++)
            remove_waits(inst->blocks[i]);
        if (inst->op == OP_AWAIT_EARLIER)
            remove_inst(inst);
    }
}

void mark_overlap(Kernel *kernel, Schedule *s)
{
    Insts early = {0};
    if (list_early(kernel->ctx, kernel->body, &early))
        return;
    for (int i = 0; s->options->is_dependent && i < early.count; i++)
        early.items[i]->attr.overlaps = true;
    remove_waits(kernel->body);
}
