/* A scalar has one value in a program, but each thread loads it for itself. If another program changes the word
 * meanwhile, the threads go different ways, and their barriers fall out of step. So where such a value decides a branch
 * or spreads over a tile, all threads take the first one's copy.
 *
 * Inline PTX that names the thread gives different values on purpose. Those are left alone, as is all that happens
 * under a branch on them, where no barrier can be added. */
#include "analysis/effects.h"
#include "analysis/slice.h"
#include "gpu/prepare/prepare.h"
#include "ir/rewrite.h"

typedef struct {
    const EffectAnalysis *effects;
    Slice must_agree;
    bool *is_per_thread; /* by id */
    bool changed;
} Agreement;

/* ---- Forwards: what differs on purpose ---- */

static void mark(Agreement *a, const Value *value, bool differs)
{
    a->changed |= differs && !a->is_per_thread[value->id];
    a->is_per_thread[value->id] |= differs;
}

static void spread_through_control(Agreement *a, Inst *inst)
{
    Value *const *conditions = NULL;
    for (int i = list_conditions(inst, &conditions) - 1; i >= 0; i--)
        inst->attr.divergent |= a->is_per_thread[conditions[i]->id];
    Carried carried = is_loop(inst) ? loop_carried(inst) : (Carried){0};
    for (int i = 0; i < inst->nresults; i++) {
        const Value *first = is_loop(inst) ? carried.init[i] : inst->blocks[0]->last->args[i];
        const Value *second = is_loop(inst) ? carried.next[i] : inst->blocks[1]->last->args[i];
        bool differs = inst->attr.divergent || a->is_per_thread[first->id] || a->is_per_thread[second->id];
        mark(a, inst->results[i], differs);
        if (is_loop(inst))
            mark(a, carried.param[i], differs);
    }
}

static void spread_per_thread(Agreement *a, const Block *block, bool is_divergent)
{
    FOR_INSTS(inst, block) {
        if (inst->op == OP_IF || is_loop(inst)) {
            spread_through_control(a, inst);
            for (int i = 0; i < inst->nblocks; i++)
                spread_per_thread(a, inst->blocks[i], is_divergent || inst->attr.divergent);
            continue;
        }
        bool differs = names_thread(inst);
        for (int i = 0; i < inst->nargs && (has_flag(inst, LANEWISE | VIEW) || inst->op == OP_LOAD); i++)
            differs |= a->is_per_thread[inst->args[i]->id];
        for (int i = 0; i < inst->nresults; i++)
            mark(a, inst->results[i], differs || is_divergent);
    }
}

/* ---- Backwards: what must not differ ---- */

/* A scalar that is only stored, or given to an atomic, is the first thread's anyway. */
static bool uses_all_copies(const Inst *inst)
{
    if (inst->op == OP_STORE || inst->op == OP_ATOMIC || inst->op == OP_ATOMIC_CAS || inst->op == OP_YIELD)
        return false;
    if (has_flag(inst, PURE) || inst->op == OP_LOAD)
        return inst->results[0]->type.rank;
    return !inst->nblocks;
}

static void demand_agreement(Slice *must_agree, const Block *block)
{
    FOR_INSTS(inst, block) {
        add_conditions(must_agree, inst);
        for (int i = 0; i < inst->nblocks && !has_flag(inst, PURE); i++)
            demand_agreement(must_agree, inst->blocks[i]);
        for (int i = 0; i < inst->nargs; i++)
            if (!inst->args[i]->type.rank && uses_all_copies(inst))
                add_to_slice(must_agree, inst->args[i]);
    }
}

/* ---- The rewrite ---- */

static bool needs_agreement(const Agreement *a, const Value *value)
{
    return a->must_agree.has[value->id] && !a->is_per_thread[value->id] && is_unrepeatable(a->effects, value->def);
}

static bool any_needs_agreement(const Agreement *a, const Block *block)
{
    bool any = false;
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            any |= any_needs_agreement(a, inst->blocks[i]);
        for (int i = 0; i < inst->nresults; i++)
            any |= needs_agreement(a, inst->results[i]);
    }
    return any;
}

static bool add_agreement(Rewriter *r, Inst *inst)
{
    copy_inst(r, inst);
    for (int i = 0; i < inst->nresults; i++) {
        Value *own = rewritten(r, inst->results[i]);
        if (needs_agreement(r->data, inst->results[i]))
            rewrite_as(r, inst->results[i], build_inst(&r->b, OP_AGREE, 1, &own, 1, &own->type, NULL)->results[0]);
    }
    return true;
}

void agree_on_scalars(Kernel *kernel)
{
    Agreement a = {.effects = analyze_effects(kernel),
                   .must_agree = new_slice(kernel),
                   .is_per_thread = NEW_ARRAY(kernel->ctx, bool, kernel->nvalues)};
    for (a.changed = any_inst(kernel->body, names_thread); a.changed;) {
        a.changed = false;
        spread_per_thread(&a, kernel->body, false);
    }
    demand_agreement(&a.must_agree, kernel->body);
    close_slice(&a.must_agree);
    if (any_needs_agreement(&a, kernel->body))
        rewrite_kernel(kernel, add_agreement, &a);
}
