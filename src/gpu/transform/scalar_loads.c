/* ptxas starts no load before a branch or a barrier that is written above it. In a short kernel that adds a round trip
 * to memory, so scalar loads move above those on which they do not depend. */
#include "analysis/effects.h"
#include "gpu/transform/rings.h"

enum { REACH = 64 }; /* instructions */

static bool is_long(const Inst *inst)
{
    return is_loop(inst) || is_dot(inst);
}

static bool is_short_branch(const Inst *inst)
{
    return inst->op == OP_IF && !has_effects(inst) && !any_inst(inst->blocks[0], is_long) &&
           !any_inst(inst->blocks[1], is_long);
}

static void hold_back(bool *is_held, const Inst *inst, bool holds)
{
    for (int i = 0; i < inst->nresults; i++)
        is_held[inst->results[i]->id] = holds;
}

static bool can_move(const bool *is_held, const Inst *inst)
{
    bool moves = (inst->op == OP_LOAD || has_flag(inst, PURE)) && inst->nresults == 1 && !inst->nblocks &&
                 !inst->results[0]->type.rank;
    for (int i = 0; i < inst->nargs; i++)
        moves &= !is_held[inst->args[i]->id];
    return moves;
}

/* `is_held` is false for every value, before and after. */
static void move_above(Schedule *s, Inst *obstacle, bool *is_held)
{
    Inst *end = obstacle, *last_load = NULL;
    for (int i = 0; end && i < REACH && !has_effects(end) && !is_long(end); i++, end = end->next) {
        bool moves = can_move(is_held, end);
        hold_back(is_held, end, !moves);
        last_load = moves && end->op == OP_LOAD ? end : last_load;
    }
    bool is_moving = last_load && decide(s, USE_EARLY_LOADS, last_load->loc, NULL, NULL);
    for (Inst *inst = obstacle, *next; inst != end; inst = next) {
        next = inst->next;
        if (is_moving && inst->nresults && !is_held[inst->results[0]->id]) {
            remove_inst(inst);
            insert_inst(obstacle->parent, obstacle, inst);
        }
        hold_back(is_held, inst, false);
        is_moving &= inst != last_load;
    }
}

static void move_in_block(Schedule *s, const Block *block, bool *is_held)
{
    FOR_INSTS(inst, block) {
        if (inst->op == OP_AGREE || is_short_branch(inst))
            move_above(s, inst, is_held);
        for (int i = 0; inst->op == OP_IF && i < 2; i++)
            move_in_block(s, inst->blocks[i], is_held);
    }
}

/* Where programs wait for each other, a barrier may be what orders a load. */
void start_scalar_loads(Kernel *kernel, Schedule *s)
{
    if (!(analyze_effects(kernel)->whole.flags & (WAITS | MEETS | NAMES_LAUNCH)))
        move_in_block(s, kernel->body, NEW_ARRAY(s->ctx, bool, kernel->nvalues));
}
