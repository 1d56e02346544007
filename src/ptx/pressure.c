/* An estimate of the registers that code needs, from lives that are single stretches of it. What is the same in all
 * lanes is left out, since ptxas keeps that in other registers or computes it again. */
#include <string.h>

#include "ptx/code.h"
#include "support/bits.h"

typedef struct {
    int first, last;
    bool varies;
} Life;

typedef struct {
    Life *lives; /* by register id */
    int position, last_product;
} Survey;

static bool is_source_of_variety(const Step *step)
{
    return step->kind == STEP_TENSOR || step->is_verbatim || (step->text && strstr(step->text, "%tid"));
}

static void visit_step(Survey *s, const Step *step)
{
    bool varies = is_source_of_variety(step);
    for (int i = step->ndefs; i < step->noperands; i++)
        varies |= s->lives[step->operands[i]->id].varies;
    for (int i = 0; i < step->noperands; i++) {
        Life *life = &s->lives[step->operands[i]->id];
        life->first = life->first ? life->first : s->position;
        life->last = max_int(life->last, s->position);
        life->varies |= varies && i < step->ndefs;
    }
}

/* What is in use when a loop starts, and is used in it, lives through all of it. */
static void extend_lives(Survey *s, const Scope *scope, int start)
{
    FOR_STEPS(step, scope) {
        for (int i = 0; i < 2 && step->inner[i]; i++)
            extend_lives(s, step->inner[i], start);
        for (int i = 0; i < step->noperands; i++)
            if (s->lives[step->operands[i]->id].first < start)
                s->lives[step->operands[i]->id].last = s->position;
    }
}

static void visit(Survey *s, const Scope *scope)
{
    FOR_STEPS(step, scope) {
        int start = ++s->position;
        visit_step(s, step);
        s->last_product = step->kind == STEP_TENSOR ? start : s->last_product;
        for (int i = 0; i < 2 && step->inner[i]; i++)
            if (!(step->inner[i]->flags & SCOPE_COLD))
                visit(s, step->inner[i]);
        for (int i = 0; step->kind == STEP_LOOP && i < 2 && step->inner[i]; i++)
            extend_lives(s, step->inner[i], start);
    }
}

int peak_registers(const Code *c, const Scope *scope, int *before_epilogue)
{
    Survey s = {.lives = NEW_ARRAY(c->ctx, Life, c->registers.count)};
    /* The thread's number is read at the top, before any partition begins. */
    for (const Step *step = c->root->first; scope != c->root && step && !step->inner[0]; step = step->next)
        visit_step(&s, step);
    visit(&s, scope);
    int *change = NEW_ARRAY(c->ctx, int, s.position + 2), live = 0, peak = 0;
    for (int id = 0; id < c->registers.count; id++) {
        const Life *life = &s.lives[id];
        int bits = life->varies && life->first ? width_bits(c->registers.items[id]->width) : 0;
        change[life->first] += bits;
        change[life->last] -= bits;
    }
    for (int i = 0; i <= s.position; i++) {
        live += change[i];
        peak = max_int(peak, live);
        *before_epilogue = i <= s.last_product || !s.last_product ? peak / 32 : *before_epilogue;
    }
    return peak / 32;
}
