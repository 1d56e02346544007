/* A PREFETCH in front of a loop of wgmmas, for each large load that follows it (schedule/prefetches.c). */
#include "gpu/schedule/misaligned.h"
#include "gpu/schedule/prefetches.h"
#include "gpu/transform/transform.h"

typedef struct {
    Kernel *kernel;
    Schedule *s;
    const ValueFacts *facts; /* once they are needed */
} Prefetcher;

static bool is_wgmma(const Inst *inst)
{
    return inst->attr.unit == DOT_WGMMA;
}

static void move_in_front(Inst *inst, Inst *loop)
{
    if (!inst || !is_at_or_after(inst, loop))
        return;
    for (int i = 0; i < inst->nargs; i++)
        move_in_front(inst->args[i]->def, loop);
    remove_inst(inst);
    insert_inst(loop->parent, loop, inst);
}

static void prefetch_before(Prefetcher *p, Inst *loop, const Inst *load)
{
    p->facts = p->facts ? p->facts : analyze_facts(p->kernel);
    int axis = contiguous_axis(p->facts, load);
    if (axis == NO_AXIS || !choose_epilogue_prefetch(p->s, loop, load))
        return;
    for (int i = ARG_POINTER; i <= ARG_MASK; i++)
        move_in_front(load->args[i]->def, loop);
    Inst *prefetch = new_inst(p->kernel, OP_PREFETCH, ARG_VALUE, load->args, 0, NULL, &(Attr){.axis = axis});
    prefetch->loc = load->loc;
    insert_inst(loop->parent, loop, prefetch);
}

static void prefetch_in_block(Prefetcher *p, const Block *block)
{
    Inst *loop = NULL;
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            prefetch_in_block(p, inst->blocks[i]);
        if (is_loop(inst))
            loop = inst->op == OP_FOR && any_inst(inst->blocks[0], is_wgmma) ? inst : NULL;
        else if (is_wgmma(inst))
            loop = NULL;
        else if (loop && is_load(inst))
            prefetch_before(p, loop, inst);
    }
}

void prefetch_epilogues(Kernel *kernel, Schedule *s)
{
    prefetch_in_block(&(Prefetcher){kernel, s, NULL}, kernel->body);
}
