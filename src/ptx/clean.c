/* Two passes that shorten finished code. ptxas would do both, but its time grows with its input, and it
 * serialises the tensor cores if it finds a move between the accumulators of two trips. */
#include "ptx/code.h"
#include "support/bits.h"

/* ---- Unused steps ---- */

typedef struct {
    bool *used; /* by register id */
    bool changed;
} Usage;

static bool is_needed(const Usage *u, const Step *step)
{
    if (step->kind == STEP_IF) {
        for (int i = 0; i < 2 && step->inner[i]; i++)
            FOR_STEPS(inner, step->inner[i])
                if (is_needed(u, inner))
                    return true;
        return false;
    }
    for (int i = 0; i < step->ndefs; i++)
        if (u->used[step->operands[i]->id])
            return true;
    return step->kind != STEP_VALUE && step->kind != STEP_MOVE;
}

static void use(Usage *u, const Reg *reg)
{
    u->changed |= !u->used[reg->id];
    u->used[reg->id] = true;
}

static void mark_uses(Usage *u, const Scope *scope)
{
    for (const Step *step = scope->last; step; step = step->prev) {
        if (step->kind != STEP_IF && !is_needed(u, step))
            continue;
        if (step->guard && (step->kind != STEP_IF || is_needed(u, step)))
            use(u, step->guard);
        for (int i = 1; i >= 0; i--)
            if (step->inner[i])
                mark_uses(u, step->inner[i]);
        for (int i = step->kind == STEP_TENSOR ? 0 : step->ndefs; i < step->noperands; i++)
            use(u, step->operands[i]);
    }
}

static void sweep(const Usage *u, Scope *scope)
{
    FOR_STEPS(step, scope) {
        if (!is_needed(u, step))
            remove_step(scope, step);
        for (int i = 0; i < 2 && step->inner[i]; i++)
            sweep(u, step->inner[i]);
    }
}

void remove_unused_steps(Code *c)
{
    Usage u = {.used = NEW_ARRAY(c->ctx, bool, c->registers.count)};
    do {
        u.changed = false;
        mark_uses(&u, c->root);
    } while (u.changed);
    sweep(&u, c->root);
}

/* ---- Moves ----
 * In `mov to, from`, `from` can be `to` all along if it lives only in this scope, dies here, and `to` was not mentioned
 * since `from` was first written. */

typedef struct {
    int first, last; /* positions of its mentions in all the code */
    int latest;      /* of its last mention so far */
    Reg *renamed;
} Life;

typedef struct {
    Life *lives; /* by register id */
    int position;
} Coalescer;

static void note_mention(Coalescer *k, const Reg *reg)
{
    Life *life = &k->lives[reg->id];
    life->first = life->first ? life->first : k->position;
    life->last = k->position;
}

static void measure_lives(Coalescer *k, const Scope *scope)
{
    FOR_STEPS(step, scope) {
        for (int i = 0; i < 2 && step->inner[i]; i++)
            measure_lives(k, step->inner[i]);
        k->position += 2;
        for (int i = 0; i < step->noperands; i++)
            note_mention(k, step->operands[i]);
        if (step->guard)
            note_mention(k, step->guard);
    }
}

/* Shortens the chain as it goes: a sum that passes through many loops is renamed at each. */
static Reg *current_name(const Coalescer *k, Reg *reg)
{
    for (Life *life; (life = &k->lives[reg->id])->renamed; reg = life->renamed)
        if (k->lives[life->renamed->id].renamed)
            life->renamed = k->lives[life->renamed->id].renamed;
    return reg;
}

static void try_merge(Coalescer *k, const Scope *scope, Reg *to, Reg *from)
{
    Life *target = &k->lives[to->id], *source = &k->lives[from->id];
    if (to == from || from->is_literal || from->declared_in != scope || source->last != k->position ||
        target->latest > source->first)
        return;
    source->renamed = to;
    target->first = min_int(target->first, source->first);
}

static void merge_moves(Coalescer *k, const Scope *scope)
{
    FOR_STEPS(step, scope) {
        for (int i = 0; i < 2 && step->inner[i]; i++)
            merge_moves(k, step->inner[i]);
        k->position += 2;
        if (step->kind == STEP_MOVE)
            try_merge(k, scope, current_name(k, step->operands[0]), current_name(k, step->operands[1]));
        /* Only a plain step with one result is sure to read all its inputs before it writes. */
        bool reads_first = step->ndefs == 1 && !step->is_verbatim;
        for (int i = 0; i < step->noperands; i++)
            k->lives[current_name(k, step->operands[i])->id].latest = k->position + !reads_first;
        if (step->guard)
            k->lives[current_name(k, step->guard)->id].latest = k->position + 1;
    }
}

static void rename_registers(const Coalescer *k, Scope *scope)
{
    FOR_STEPS(step, scope) {
        for (int i = 0; i < 2 && step->inner[i]; i++)
            rename_registers(k, step->inner[i]);
        for (int i = 0; i < step->noperands; i++)
            step->operands[i] = current_name(k, step->operands[i]);
        if (step->guard)
            step->guard = current_name(k, step->guard);
        if (step->kind == STEP_MOVE && step->operands[0] == step->operands[1])
            remove_step(scope, step);
    }
}

void coalesce_moves(Code *c)
{
    Coalescer k = {.lives = NEW_ARRAY(c->ctx, Life, c->registers.count)};
    measure_lives(&k, c->root);
    k.position = 0;
    merge_moves(&k, c->root);
    rename_registers(&k, c->root);
}
