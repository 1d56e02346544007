/* Libraries ship hints that are false, and harmless under Triton. The back ends test at run time whatever they cannot
 * prove, at almost no cost, so they have no use for a promise. All that is kept is a hope: a load whose address comes
 * from a multiple_of is marked, as one that will mostly pass its test of alignment. */
#include "ir/rewrite.h"
#include "opt/opt.h"

static bool is_hint(const Inst *inst)
{
    return inst->op == OP_HINT || inst->op == OP_BLOCK_SCALED;
}

/* `is_hinted` is by id. */
static void mark_loads(const Block *block, bool *is_hinted)
{
    FOR_INSTS(inst, block) {
        Carried carried = is_loop(inst) ? loop_carried(inst) : (Carried){0};
        for (int i = 0; i < carried.count; i++)
            is_hinted[carried.param[i]->id] = is_hinted[carried.init[i]->id];
        for (int i = 0; i < inst->nblocks; i++)
            mark_loads(inst->blocks[i], is_hinted);
        if (inst->op == OP_LOAD || inst->op == OP_BOX_LOAD) {
            inst->attr.hinted = is_hinted[inst->args[ARG_POINTER]->id];
            continue;
        }
        bool follows = inst->op == OP_HINT && inst->attr.hint == HINT_MULTIPLE_OF;
        for (int i = 0; i < inst->nargs && has_flag(inst, LANEWISE | VIEW); i++)
            follows |= is_hinted[inst->args[i]->id];
        if (follows)
            is_hinted[inst->results[0]->id] = true;
    }
}

static bool drop_hint(Rewriter *r, Inst *inst)
{
    if (is_hint(inst))
        rewrite_as(r, inst->results[0], rewritten(r, inst->args[0]));
    return is_hint(inst);
}

void drop_hints(Kernel *kernel)
{
    if (!any_inst(kernel->body, is_hint))
        return;
    mark_loads(kernel->body, NEW_ARRAY(kernel->ctx, bool, kernel->nvalues));
    rewrite_kernel(kernel, drop_hint, NULL);
}
