/* A load whose only use is to be stored in a scratch buffer becomes an asynchronous copy. It then reads global memory
 * at some later time, so while the buffer is in use nothing may write there, or tell another program that it may. */
#include <string.h>

#include "analysis/effects.h"
#include "gpu/transform/transform.h"
#include "ir/buffer.h"

static bool can_copy(const EffectAnalysis *analysis, const Inst *store, Effects meanwhile)
{
    const Value *tile = store->args[0];
    const Inst *load = defined_by(tile, OP_LOAD);
    if (!load || analysis->uses[tile->id] != 1 || load->parent != store->parent || !tile->type.rank ||
        tile->type.scalar == TY_I1 || !is_constant(load->args[ARG_VALUE], 0))
        return false;
    for (const Inst *inst = load; inst != store; inst = inst->next)
        meanwhile = join_effects(meanwhile, inst_effects(analysis, inst));
    return !(meanwhile.flags & SYNCHRONIZES) && !(meanwhile.writes & inst_effects(analysis, load).reads);
}

static void replace_by_copy(Kernel *kernel, Inst *store)
{
    const Inst *load = store->args[0]->def;
    Value *args[ARG_VALUE + 2 + MAX_RANK];
    memcpy((void *)args, (const void *)load->args, (size_t)load->nargs * sizeof(Value *));
    memcpy((void *)(args + load->nargs), (const void *)(store->args + 1), (size_t)(store->nargs - 1) * sizeof(Value *));
    Attr attr = store->attr;
    attr.cache = load->attr.cache;
    Inst *copy = new_inst(kernel, OP_BUFFER_COPY, load->nargs + store->nargs - 1, args, 0, NULL, &attr);
    copy->loc = store->loc;
    insert_inst(store->parent, store, copy);
    remove_inst(store);
}

static bool accesses(const Inst *inst, const Value *buffer)
{
    for (int i = 0; i < inst->nblocks; i++)
        FOR_INSTS(inner, inst->blocks[i])
            if (accesses(inner, buffer))
                return true;
    return is_buffer_access(inst) && buffer_access(inst).buffer == buffer;
}

typedef struct {
    Kernel *kernel;
    Schedule *s;
    const EffectAnalysis *analysis;
    Value *buffer;
    Effects meanwhile; /* of all that runs while it is in use */
} Life;

/* Gives whether there are any. */
static bool copy_into(const Life *life, const Block *block)
{
    bool made = false;
    for (Inst *inst = block->first, *next; inst; inst = next) {
        next = inst->next;
        for (int i = 0; i < inst->nblocks; i++)
            made |= copy_into(life, inst->blocks[i]);
        if (inst->op == OP_BUFFER_STORE && accesses(inst, life->buffer) &&
            can_copy(life->analysis, inst, life->meanwhile) &&
            decide(life->s, USE_ASYNC_COPIES, inst->loc, NULL, NULL)) {
            replace_by_copy(life->kernel, inst);
            made = true;
        }
    }
    return made;
}

static void make_copies(Kernel *kernel, Schedule *s, const EffectAnalysis *analysis, const Inst *allocation)
{
    Life life = {kernel, s, analysis, allocation->results[0], {0}};
    Inst *end = allocation->next;
    for (const Inst *inst = allocation->next; inst; inst = inst->next)
        end = accesses(inst, life.buffer) ? inst->next : end;
    for (const Inst *inst = allocation; inst != end; inst = inst->next)
        life.meanwhile = join_effects(life.meanwhile, inst_effects(analysis, inst));
    /* A copy that nothing reads must still land before the memory is used for something else. */
    Inst *drain = new_inst(kernel, OP_BUFFER_DRAIN, 1, &life.buffer, 0, NULL, NULL);
    drain->loc = allocation->loc;
    insert_inst(end->parent, end, drain);
    if (!copy_into(&life, allocation->parent))
        remove_inst(drain);
}

static void find_buffers(Kernel *kernel, Schedule *s, const EffectAnalysis *analysis, const Block *block)
{
    FOR_INSTS_REVERSE(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            find_buffers(kernel, s, analysis, inst->blocks[i]);
        if (is_buffer(inst))
            make_copies(kernel, s, analysis, inst);
    }
}

void make_async_copies(Kernel *kernel, Schedule *s)
{
    if (any_inst(kernel->body, is_buffer))
        find_buffers(kernel, s, analyze_effects(kernel), kernel->body);
}
