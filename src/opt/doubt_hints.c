/* Triton makes no vector wider than its mask is known to be constant, so under a ragged mask it never acts on a promise
 * of alignment, and libraries ship false ones there. Naiad does use wide vectors under such masks. It forgets the
 * promises behind their addresses, and tests the alignment as it would with no hint. */
#include "analysis/facts.h"
#include "opt/opt.h"
#include "support/bits.h"

enum { WIDEST_VECTOR_BYTES = 16 };

typedef struct {
    Context *ctx;
    const ValueFacts *facts;
    bool *is_doubted;
    VEC(const Value *) work;
} Doubts;

static void doubt(Doubts *d, const Value *value)
{
    if (d->is_doubted[value->id])
        return;
    d->is_doubted[value->id] = true;
    PUSH(d->ctx, d->work, value);
}

static bool has_ragged_mask(const Doubts *d, const Inst *access)
{
    const Value *pointer = access->args[ARG_POINTER];
    int bytes = scalar_bytes(pointer->type.pointee);
    Chain chain = contiguous_chain(&d->facts[pointer->id].hoped, bytes);
    uint32_t vector = chain_mask(&chain, min_int(chain.count, trailing_zeros((uint64_t)(WIDEST_VECTOR_BYTES / bytes))));
    return vector & ~constant_along(&d->facts[access->args[ARG_MASK]->id].proved);
}

static void doubt_addresses(Doubts *d, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            doubt_addresses(d, inst->blocks[i]);
        if ((inst->op == OP_LOAD || inst->op == OP_STORE) && has_ragged_mask(d, inst))
            doubt(d, inst->args[ARG_POINTER]);
    }
}

static bool promises_alignment(const Inst *inst)
{
    return inst->op == OP_HINT && inst->attr.hint == HINT_MULTIPLE_OF;
}

static void doubt_sources(Doubts *d, const Value *value)
{
    Inst *inst = value->def ? value->def : value->block->owner;
    if (!inst)
        return;
    if (promises_alignment(inst))
        for (int axis = 0; axis < max_int(value->type.rank, 1); axis++)
            inst->attr.list[axis] = 1;
    if (inst->op == OP_IF) {
        for (int i = 0; i < inst->nblocks; i++)
            doubt(d, inst->blocks[i]->last->args[value->index]);
    } else if (is_loop(inst) && (value->def || value->index >= (inst->op == OP_FOR))) {
        int i = value->index - (!value->def && inst->op == OP_FOR);
        doubt(d, loop_carried(inst).init[i]);
        doubt(d, loop_carried(inst).next[i]);
    } else if (inst->op == OP_FOR || has_flag(inst, PURE)) {
        for (int i = 0; i < (inst->op == OP_FOR ? FOR_CARRIED : inst->nargs); i++)
            doubt(d, inst->args[i]);
    }
}

void doubt_hints(Kernel *kernel)
{
    if (!any_inst(kernel->body, promises_alignment))
        return;
    Doubts d = {.ctx = kernel->ctx,
                .facts = analyze_facts(kernel),
                .is_doubted = NEW_ARRAY(kernel->ctx, bool, kernel->nvalues)};
    doubt_addresses(&d, kernel->body);
    while (d.work.count)
        doubt_sources(&d, d.work.items[--d.work.count]);
}
