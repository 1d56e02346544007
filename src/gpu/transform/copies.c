/* A load whose only use is to be stored in a scratch buffer becomes an asynchronous copy. It then reads global memory
 * at some later time, so while the buffer is in use nothing may write there, or tell another program that it may.
 *
 * Any access must first wait for the copies that it overlaps, and should wait for no others. Indices are often known
 * only at run time, so that is when it is decided: each copy is a group of its own, tagged with its slot. */
#include <string.h>

#include "analysis/effects.h"
#include "gpu/transform/rings.h"
#include "ir/buffer.h"
#include "ir/rewrite.h"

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

static bool goes_by_slots(const Value *buffer, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            if (!goes_by_slots(buffer, inst->blocks[i]))
                return false;
        BufferAccess access = is_buffer_access(inst) ? buffer_access(inst) : (BufferAccess){0};
        if (access.buffer == buffer && extent_in_buffer(&access, 0) > 1)
            return false;
    }
    return true;
}

static void make_copies(Kernel *kernel, Schedule *s, const EffectAnalysis *analysis, Inst *allocation)
{
    Life life = {kernel, s, analysis, allocation->results[0], {0}};
    Inst *end = allocation->next;
    for (const Inst *inst = allocation->next; inst; inst = inst->next)
        end = accesses(inst, life.buffer) ? inst->next : end;
    for (const Inst *inst = allocation; inst != end; inst = inst->next)
        life.meanwhile = join_effects(life.meanwhile, inst_effects(analysis, inst));
    /* A copy that nothing reads must still land before the memory is used for something else. */
    Inst *drain = new_inst(kernel, OP_COPY_WAIT, 1, &life.buffer, 0, NULL, NULL);
    drain->loc = allocation->loc;
    insert_inst(end->parent, end, drain);
    if (copy_into(&life, allocation->parent))
        allocation->attr.stages = goes_by_slots(life.buffer, allocation->parent) ? allocation->attr.list[0] : 1;
    else
        remove_inst(drain);
}

static void find_buffers(Kernel *kernel, Schedule *s, const EffectAnalysis *analysis, const Block *block)
{
    FOR_INSTS_REVERSE(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            find_buffers(kernel, s, analysis, inst->blocks[i]);
        if (is_scratch_buffer(inst))
            make_copies(kernel, s, analysis, inst);
    }
}

/* ---- Waits ---- */

typedef struct {
    int *first_tag; /* by buffer */
    int tags;
    const Inst *waited_through; /* the last access that the last wait serves, until that is passed */
} Waiter;

static const Value *buffer_with_copies(const Inst *inst)
{
    const Value *buffer = is_buffer_access(inst) ? buffer_access(inst).buffer : NULL;
    return buffer && !is_ring(buffer) && buffer->def->attr.stages ? buffer : NULL;
}

/* NULL if the slot's index has not been computed yet. Two slots with one tag only cost a wait. */
static Value *build_tag(Rewriter *r, const Inst *inst)
{
    Builder *b = &r->b;
    BufferAccess access = buffer_access(inst);
    int64_t index = 0;
    bool is_fixed = access.buffer->def->attr.stages == 1 || constant_int(access.corner[0], &index);
    Value *slot = is_fixed ? build_int(b, scalar_type(TY_I32), index) : r->replacement[access.corner[0]->id];
    if (!slot)
        return NULL;
    slot = build_with_int(b, OP_ADD, slot, ((const Waiter *)r->data)->first_tag[access.buffer->id]);
    return build_with_int(b, OP_ADD, build_with_int(b, OP_AND, slot, TAG_COUNT - 1), FIRST_TAG);
}

static bool contains(const Values *values, const Value *value)
{
    for (int i = 0; i < values->count; i++)
        if (values->items[i] == value)
            return true;
    return false;
}

static void add_once(Context *ctx, Values *values, Value *value)
{
    if (!contains(values, value))
        PUSH(ctx, *values, value);
}

/* The accesses that follow are waited for with the first, as far as they can be, so that one barrier serves all. Gives
 * the last. */
static const Inst *wait_for_run(Rewriter *r, const Inst *first)
{
    Context *ctx = r->b.kernel->ctx;
    Values args = {0}, tags = {0}, copied = {0};
    const Inst *last = first;
    for (const Inst *inst = first; inst && !inst->nblocks && inst->op != OP_BUFFER; inst = inst->next) {
        if (!buffer_with_copies(inst))
            continue;
        Value *buffer = rewritten(r, buffer_with_copies(inst)), *tag = build_tag(r, inst);
        if (!tag || contains(&copied, buffer))
            break;
        add_once(ctx, &args, buffer);
        add_once(ctx, &tags, tag);
        if (inst->op == OP_BUFFER_COPY)
            PUSH(ctx, copied, buffer);
        last = inst;
    }
    for (int i = 0; i < tags.count; i++)
        PUSH(ctx, args, tags.items[i]);
    build_inst(&r->b, OP_COPY_WAIT, args.count, args.items, 0, NULL, &(Attr){.stages = TAGGED_GROUPS});
    return last;
}

static bool add_waits(Rewriter *r, Inst *inst)
{
    Waiter *w = r->data;
    if (is_scratch_buffer(inst)) {
        w->first_tag[inst->results[0]->id] = w->tags;
        w->tags += inst->attr.stages;
    }
    if (!buffer_with_copies(inst))
        return false;
    if (!w->waited_through)
        w->waited_through = wait_for_run(r, inst);
    if (w->waited_through == inst)
        w->waited_through = NULL;
    copy_inst(r, inst);
    if (inst->op == OP_BUFFER_COPY)
        build_inst(&r->b, OP_COPY_COMMIT, 1, (Value *[]){build_tag(r, inst)}, 0, NULL, NULL);
    return true;
}

void make_async_copies(Kernel *kernel, Schedule *s)
{
    if (!any_inst(kernel->body, is_scratch_buffer))
        return;
    find_buffers(kernel, s, analyze_effects(kernel), kernel->body);
    rewrite_kernel(kernel, add_waits, &(Waiter){.first_tag = NEW_ARRAY(kernel->ctx, int, kernel->nvalues)});
}
