/* A product whose A is decoded in registers is issued in parts. The steps that only a later part needs move down to it,
 * where they overlap the part before, and hold no registers meanwhile. */
#include "ptx/code.h"
#include "support/bits.h"

typedef struct {
    int part;        /* the first that needs it, counted from the last, which is 1; or 0 */
    bool is_written; /* further down */
} Need;

static void note_mentions(Need *needs, const Step *step, int part)
{
    for (int i = 0; i < step->noperands; i++) {
        Need *need = &needs[step->operands[i]->id];
        need->part = max_int(need->part, part);
        need->is_written |= i < step->ndefs;
    }
    if (step->guard)
        needs[step->guard->id].part = max_int(needs[step->guard->id].part, part);
    for (int i = 0; i < 2 && step->inner[i]; i++)
        FOR_STEPS(inner, step->inner[i])
            note_mentions(needs, inner, part);
}

/* The part to which a step can move, 0 standing for the end; or else `here`. */
static int part_for(const Need *needs, const Step *step, int here)
{
    int part = step->is_pure ? 0 : here;
    for (int i = 0; i < step->noperands; i++) {
        if (needs[step->operands[i]->id].is_written)
            return here;
        part = i < step->ndefs ? max_int(part, needs[step->operands[i]->id].part) : part;
    }
    return part;
}

void sink_into_parts(Code *c, Step *const *ends, int count)
{
    Need *needs = NEW_ARRAY(c->ctx, Need, c->registers.count);
    int here = 1;
    for (Step *step = c->scope->last, *earlier; step; step = earlier) {
        earlier = step->prev;
        here += here < count && step == ends[count - 1 - here];
        int part = part_for(needs, step, here);
        if (part < here) {
            remove_step(c->scope, step);
            insert_step(c->scope, step, ends[count - 1 - part]->next);
        }
        note_mentions(needs, step, part);
    }
}
