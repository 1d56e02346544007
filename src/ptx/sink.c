/* Arithmetic in front of several groups of wgmmas is put off until the first group that needs it, so that it runs
 * while the tensor cores work on the groups before. */
#include "ptx/code.h"
#include "support/bits.h"

/* By register id, how many groups from the end lies the first step that mentions it, or writes it. */
typedef struct {
    int *mentioned, *written;
} Deadlines;

static int deadline_of(const Deadlines *d, const Step *step)
{
    int deadline = 1;
    for (int i = 0; i < step->noperands; i++)
        deadline = max_int(deadline, (i < step->ndefs ? d->mentioned : d->written)[step->operands[i]->id]);
    return deadline;
}

static void raise_to(int *deadline, int least)
{
    *deadline = max_int(*deadline, least);
}

static void note_step(const Deadlines *d, const Step *step, int deadline)
{
    for (int i = 0; i < step->noperands; i++) {
        raise_to(&d->mentioned[step->operands[i]->id], deadline);
        if (i < step->ndefs)
            raise_to(&d->written[step->operands[i]->id], deadline);
    }
    if (step->guard)
        raise_to(&d->mentioned[step->guard->id], deadline);
}

static bool can_be_passed(const Step *step)
{
    return step->kind == STEP_VALUE || step->kind == STEP_MOVE || step->kind == STEP_BEGIN_ACCESS ||
           step->kind == STEP_END_ACCESS;
}

void sink_among_groups(Code *c, int count, Step *const *after)
{
    Scope *scope = c->scope;
    Deadlines d = {NEW_ARRAY(c->ctx, int, c->registers.count), NEW_ARRAY(c->ctx, int, c->registers.count)};
    Step *step = scope->last;
    for (int group = count - 1; group >= 0; group--)
        for (; step != after[group]; step = step->prev)
            note_step(&d, step, count - group);

    bool is_access = false;
    for (Step *previous; step && can_be_passed(step); step = previous) {
        previous = step->prev;
        is_access = step->kind == STEP_END_ACCESS || (is_access && step->kind != STEP_BEGIN_ACCESS);
        int deadline = step->kind == STEP_VALUE && !step->guard && !is_access ? deadline_of(&d, step) : count;
        note_step(&d, step, deadline);
        if (deadline < count) {
            remove_step(scope, step);
            insert_step(scope, step, after[count - deadline]->next);
        }
    }
}
