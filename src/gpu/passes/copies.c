/* A load whose only use is to be stored in a scratch buffer becomes an asynchronous copy. It then reads global memory
 * at some later time, so nothing in the kernel may write there, or tell another program that it may. */
#include <string.h>

#include "analysis/roots.h"
#include "gpu/gpu.h"
#include "ir/buffer.h"

static bool may_change(const Block *block, int root)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            if (may_change(inst->blocks[i], root))
                return true;
        bool accumulates = inst->op == OP_ATOMIC && inst->attr.atomic == ATOMIC_ADD && inst->results[0]->type.rank;
        if (inst->op == OP_STORE || inst->op == OP_BOX_STORE || accumulates) {
            int written = pointer_root(inst->args[ARG_POINTER]);
            if (written == root || written == ANY_ROOT || root == ANY_ROOT)
                return true;
        } else if (inst->op == OP_ATOMIC || inst->op == OP_ATOMIC_CAS || (inst->op == OP_ASM && has_effects(inst))) {
            return true;
        }
    }
    return false;
}

static bool can_copy(const Kernel *kernel, const int *uses, const Inst *store)
{
    const Value *tile = store->args[0];
    const Inst *load = defined_by(tile, OP_LOAD);
    return load && uses[tile->id] == 1 && load->parent == store->parent && tile->type.rank &&
           tile->type.scalar != TY_I1 && !load->attr.is_volatile && is_constant(load->args[ARG_VALUE], 0) &&
           !may_change(kernel->body, pointer_root(load->args[ARG_POINTER]));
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

static bool accesses(const Inst *inst, const Value *buffer, bool only_copies)
{
    for (int i = 0; i < inst->nblocks; i++)
        FOR_INSTS(inner, inst->blocks[i])
            if (accesses(inner, buffer, only_copies))
                return true;
    return (only_copies ? inst->op == OP_BUFFER_COPY : is_buffer_access(inst)) && buffer_access(inst).buffer == buffer;
}

/* A copy that nothing reads must still land before the memory is used for something else. */
static void add_drain(Kernel *kernel, const Inst *allocation)
{
    Value *buffer = allocation->results[0];
    Inst *last = NULL;
    bool has_copies = false;
    for (Inst *inst = allocation->next; inst; inst = inst->next) {
        last = accesses(inst, buffer, false) ? inst : last;
        has_copies |= accesses(inst, buffer, true);
    }
    if (!last || !has_copies)
        return;
    Inst *drain = new_inst(kernel, OP_BUFFER_DRAIN, 1, &buffer, 0, NULL, NULL);
    drain->loc = allocation->loc;
    insert_inst(last->parent, last->next, drain);
}

/* Backwards, so that a buffer's copies are all made when its allocation is reached. */
static void make_copies(Kernel *kernel, const int *uses, const Block *block)
{
    for (Inst *inst = block->last, *earlier; inst; inst = earlier) {
        earlier = inst->prev;
        for (int i = 0; i < inst->nblocks; i++)
            make_copies(kernel, uses, inst->blocks[i]);
        if (inst->op == OP_BUFFER_STORE && can_copy(kernel, uses, inst))
            replace_by_copy(kernel, inst);
        else if (is_buffer(inst))
            add_drain(kernel, inst);
    }
}

void gpu_make_copies(Kernel *kernel)
{
    if (any_inst(kernel->body, is_buffer))
        make_copies(kernel, count_uses(kernel), kernel->body);
}
