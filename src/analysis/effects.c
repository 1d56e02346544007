#include "analysis/effects.h"

#include <string.h>

#include "analysis/roots.h"
#include "analysis/slice.h"
#include "ir/buffer.h"

enum { MAX_INVARIANT_DEPTH = 8, LAST_CLASS = 63 };

static const AliasSet EVERYWHERE = UINT64_MAX;

AliasSet alias_set(const Kernel *kernel, const Value *pointer)
{
    int root = pointer_root(pointer);
    if (root == ANY_ROOT)
        return EVERYWHERE;
    return (AliasSet)1 << (kernel->alias_class[root] < LAST_CLASS ? kernel->alias_class[root] : LAST_CLASS);
}

static bool is_outside(const Block *loop, const Value *value, int depth)
{
    if (!block_within(value->block, loop))
        return true;
    bool outside = depth && value->def && has_flag(value->def, PURE);
    for (int i = 0; outside && i < value->def->nargs; i++)
        outside = is_outside(loop, value->def->args[i], depth - 1);
    return outside;
}

bool is_loop_invariant(const Block *loop, const Value *value)
{
    return is_outside(loop, value, MAX_INVARIANT_DEPTH);
}

static int pointee_bytes(const Inst *access)
{
    return scalar_bytes(access->args[ARG_POINTER]->type.pointee);
}

/* Programs that race on a word agree on its width. So a kernel that stores tiles through a table of pointers is not
 * taken to be changing the table under its neighbours. */
static bool may_race(const EffectAnalysis *analysis, const Inst *load)
{
    AliasSet reads = alias_set(analysis->kernel, load->args[ARG_POINTER]);
    AliasSet raced = analysis->written[pointee_bytes(load)] | (reads == EVERYWHERE ? 0 : analysis->written_by_name);
    return load->attr.cache == CACHE_CV || reads & raced;
}

/* To go round a `while` on one word makes sense only if something else may change it. */
static bool polls(const EffectAnalysis *analysis, const Inst *load)
{
    if (load->attr.is_volatile || !analysis->steers_while[load->results[0]->id])
        return load->attr.is_volatile;
    const Inst *loop = load->parent->owner;
    while (loop && loop->op != OP_WHILE)
        loop = loop->parent->owner;
    return loop && (may_race(analysis, load) || is_loop_invariant(loop->blocks[0], load->args[ARG_POINTER]));
}

static bool is_used(const EffectAnalysis *analysis, const Inst *inst)
{
    return analysis->uses[inst->results[0]->id];
}

static Effects own_effects(const EffectAnalysis *analysis, const Inst *inst)
{
    AliasSet reached = inst->nargs && inst->args[0]->type.scalar == TY_PTR && has_flag(inst, READS | EFFECT)
                           ? alias_set(analysis->kernel, inst->args[0])
                           : 0;
    switch (inst->op) {
    case OP_LOAD:
    case OP_BOX_LOAD: return (Effects){.reads = reached, .flags = polls(analysis, inst) ? WAITS : 0};
    case OP_BUFFER_COPY:
    case OP_RING_TMA:
    case OP_RING_ROWS: return (Effects){.reads = reached};
    case OP_STORE:
    case OP_BOX_STORE: return (Effects){.writes = reached};
    case OP_ATOMIC:
    case OP_ATOMIC_CAS: {
        bool releases = inst->attr.order == ORDER_ACQ_REL || inst->attr.order == ORDER_RELEASE;
        return (Effects){.reads = reached,
                         .writes = inst->attr.atomic == ATOMIC_LOAD ? 0 : reached,
                         .flags = (is_used(analysis, inst) ? WAITS : 0) | (releases ? SIGNALS : 0)};
    }
    case OP_ASM:
        if (has_flag(inst, PURE))
            return (Effects){.flags = strchr(inst->attr.text, '%') ? NAMES_LAUNCH : 0};
        return (Effects){EVERYWHERE, EVERYWHERE, SYNCHRONIZES | MEETS | NAMES_LAUNCH};
    case OP_CLOCK: return (Effects){.flags = WAITS};
    case OP_BARRIER: return (Effects){.flags = MEETS};
    case OP_PRINT:
    case OP_ASSERT: return (Effects){.flags = REPORTS};
    case OP_BUFFER: return (Effects){.flags = inst->attr.ring ? 0 : USES_BUFFERS};
    case OP_BUFFER_LOAD:
    case OP_BUFFER_STORE: return (Effects){.flags = is_ring(buffer_access(inst).buffer) ? 0 : USES_BUFFERS};
    default: return (Effects){0};
    }
}

Effects join_effects(Effects a, Effects b)
{
    return (Effects){a.reads | b.reads, a.writes | b.writes, a.flags | b.flags};
}

Effects inst_effects(const EffectAnalysis *analysis, const Inst *inst)
{
    Effects effects = own_effects(analysis, inst);
    for (int i = 0; i < inst->nblocks; i++)
        effects = join_effects(effects, block_effects(analysis, inst->blocks[i]));
    return effects;
}

Effects block_effects(const EffectAnalysis *analysis, const Block *block)
{
    Effects effects = {0};
    FOR_INSTS(inst, block)
        effects = join_effects(effects, inst_effects(analysis, inst));
    return effects;
}

static void survey(EffectAnalysis *analysis, Slice *steering, const Block *block)
{
    FOR_INSTS(inst, block) {
        if (inst->op == OP_WHILE)
            add_conditions(steering, inst);
        for (int i = 0; i < inst->nblocks; i++)
            survey(analysis, steering, inst->blocks[i]);
        AliasSet writes = own_effects(analysis, inst).writes;
        if (writes != EVERYWHERE)
            analysis->written_by_name |= writes;
        for (int bytes = 1; writes && bytes < COUNT_OF(analysis->written); bytes *= 2)
            if (inst->op == OP_ASM || bytes == pointee_bytes(inst))
                analysis->written[bytes] |= writes;
    }
}

const EffectAnalysis *analyze_effects(const Kernel *kernel)
{
    Slice steering = new_slice(kernel);
    EffectAnalysis *analysis = NEW(kernel->ctx, EffectAnalysis);
    *analysis = (EffectAnalysis){.kernel = kernel, .uses = count_uses(kernel), .steers_while = steering.has};
    survey(analysis, &steering, kernel->body);
    close_slice(&steering);
    analysis->whole = block_effects(analysis, kernel->body);
    return analysis;
}

bool names_thread(const Inst *inst)
{
    static const char *const names[] = {"%tid", "%laneid", "%warpid", "%lanemask", "elect."};
    for (int i = 0; inst->op == OP_ASM && i < COUNT_OF(names); i++)
        if (strstr(inst->attr.text, names[i]))
            return true;
    return false;
}

bool is_unrepeatable(const EffectAnalysis *analysis, const Inst *inst)
{
    if (inst->op == OP_LOAD)
        return polls(analysis, inst) || may_race(analysis, inst);
    return inst->op == OP_ASM && !has_flag(inst, PURE);
}
