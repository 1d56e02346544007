/* Unrolling (schedule/unrolling.c). */
#include "gpu/schedule/unrolling.h"
#include "gpu/transform/rings.h"
#include "opt/opt.h"

static bool follows_from_early(const Inst *inst, const Map *late)
{
    bool follows = !inst->nblocks && (inst->op == OP_LOAD || has_flag(inst, PURE));
    for (int i = 0; follows && i < inst->nargs; i++)
        follows = !map_get(late, (const void *)&inst->args[i]->def, sizeof inst) && !defined_by(inst->args[i], OP_LOAD);
    return follows;
}

/* Move the loads from `first` on, with their addresses, in front of all that uses what is loaded. ptxas would
 * not take them past a branch. There must be no effects. */
static void gather_loads(Context *ctx, Inst *first)
{
    Map late = {0};
    Inst *first_late = NULL;
    for (Inst *inst = first, *next; inst; inst = next) {
        next = inst->next;
        if (!follows_from_early(inst, &late)) {
            *map_slot(ctx, &late, (const void *)&inst, sizeof inst) = inst;
            first_late = first_late ? first_late : inst;
        } else if (first_late) {
            remove_inst(inst);
            insert_inst(first_late->parent, first_late, inst);
        }
    }
}

/* Copies of the body from `index` on. Gives the carried values after them. */
static Value **build_trips(Rewriter *r, const Inst *loop, Value *index, Value **state, int trips,
                           const UnrollPlan *plan)
{
    const Block *body = loop->blocks[0];
    Carried carried = loop_carried(loop);
    const Inst *before = r->b.block->last;
    for (int trip = 0; trip < trips; trip++) {
        Value *offset = build_with_int(&r->b, OP_MUL, rewritten(r, loop->args[FOR_STEP]), trip);
        rewrite_as(r, body->params[0], build_binary(&r->b, OP_ADD, index, offset));
        for (int i = 0; i < carried.count; i++)
            rewrite_as(r, carried.param[i], state[i]);
        rewrite_contents(r, body);
        state = rewritten_list(r, carried.count, carried.next, 0);
    }
    if (trips > 1 && trips <= plan->most_gathered)
        gather_loads(r->b.kernel->ctx, before ? before->next : r->b.block->first);
    return state;
}

/* The odd trips go in front, where a test for the first one folds away. */
static Value **build_grouped_loop(Rewriter *r, const Inst *loop, Values args, const UnrollPlan *plan, int odd)
{
    int together = plan->together;
    Value **state = build_trips(r, loop, args.items[FOR_START], args.items + FOR_CARRIED, odd, plan);
    for (int i = 0; i < loop->nresults; i++)
        args.items[FOR_CARRIED + i] = state[i];
    Value *skipped = build_with_int(&r->b, OP_MUL, args.items[FOR_STEP], odd);
    args.items[FOR_START] = build_binary(&r->b, OP_ADD, args.items[FOR_START], skipped);
    args.items[FOR_STEP] = build_with_int(&r->b, OP_MUL, args.items[FOR_STEP], together);
    Value **params = open_for(&r->b, &args)->params;
    Values next = {.items = build_trips(r, loop, params[0], params + 1, together, plan), .count = loop->nresults};
    Value **results = close_for(&r->b, &args, &next, loop->attr.stages);
    params[0]->block->owner->attr.count = together;
    return results;
}

static bool has_fixed_trips(const Inst *inst)
{
    return inst->op == OP_FOR && most_trips(inst) != UINT64_MAX;
}

static bool unroll_loop(Rewriter *r, Inst *loop)
{
    UnrollPlan plan = has_fixed_trips(loop) ? choose_unrolling(r->data, loop) : (UnrollPlan){0};
    if (!plan.is_unrolled)
        return false;
    int trips = (int)most_trips(loop);
    Values args = {.items = rewritten_list(r, loop->nargs, loop->args, 0), .count = loop->nargs};
    Value **results = plan.together == trips
                          ? build_trips(r, loop, args.items[FOR_START], args.items + FOR_CARRIED, trips, &plan)
                          : build_grouped_loop(r, loop, args, &plan, trips % plan.together);
    for (int i = 0; i < loop->nresults; i++)
        rewrite_as(r, loop->results[i], results[i]);
    return true;
}

void unroll_loops(Kernel *kernel, Schedule *s)
{
    if (any_inst(kernel->body, has_fixed_trips))
        rewrite_kernel(kernel, unroll_loop, s);
}

/* ---- Groups of trips that may run past the end ---- */

typedef struct {
    Schedule *s;
    const int *uses;
    Value *is_real;      /* of the trip being built, or NULL if it is sure to be */
    int built, together; /* trips of the group so far, and in all */
} Grouper;

static void build_masked_trip(Rewriter *r, const Inst *loop, Value *index, Value **state, Value *is_real)
{
    Grouper *g = r->data;
    Carried carried = loop_carried(loop);
    g->is_real = is_real;
    Value **next = build_trips(r, loop, index, state, 1, &(UnrollPlan){0});
    g->is_real = NULL;
    for (int i = 0; i < carried.count; i++) {
        const Type *type = &state[i]->type;
        /* What only later trips use may run on. */
        bool is_kept = is_real && g->uses[loop->results[i]->id];
        state[i] =
            is_kept ? build_select(&r->b, build_broadcast(&r->b, is_real, type->rank, type->shape), next[i], state[i])
                    : next[i];
    }
}

static void build_groups(Rewriter *r, const Inst *loop, int together)
{
    Builder *b = &r->b;
    Grouper *g = r->data;
    g->together = together;
    Values args = {.items = rewritten_list(r, loop->nargs, loop->args, 0), .count = loop->nargs};
    Value *step = args.items[FOR_STEP];
    args.items[FOR_STEP] = build_with_int(b, OP_MUL, step, together);
    Value *const *params = open_for(b, &args)->params;
    Values state = {0};
    for (int i = 0; i < loop->nresults; i++)
        PUSH(b->kernel->ctx, state, params[1 + i]);
    Value *left = build_binary(b, OP_SUB, args.items[FOR_STOP], params[0]);
    for (int trip = 0; trip < together; trip++) {
        Value *offset = build_with_int(b, OP_MUL, step, trip), *index = build_binary(b, OP_ADD, params[0], offset);
        g->built = trip + 1;
        bool is_sure = !trip || (has_fixed_trips(loop) && most_trips(loop) % (uint64_t)together == 0);
        build_masked_trip(r, loop, index, state.items, is_sure ? NULL : build_binary(b, OP_LT, offset, left));
    }
    g->together = 0;
    Value **results = close_for(b, &args, &state, loop->attr.stages);
    for (int i = 0; i < loop->nresults; i++)
        rewrite_as(r, loop->results[i], results[i]);
}

static bool group_inst(Rewriter *r, Inst *inst)
{
    const Grouper *g = r->data;
    if (g->together && inst->op == OP_IF && inst->attr.count && g->built % min_int(g->together, inst->attr.count)) {
        rewrite_contents(r, inst->blocks[1]);
        for (int i = 0; i < inst->nresults; i++)
            rewrite_as(r, inst->results[i], rewritten(r, inst->blocks[1]->last->args[i]));
        return true;
    }
    if (g->is_real && (inst->op == OP_LOAD || inst->op == OP_STORE)) {
        Value **args = rewritten_list(r, inst->nargs, inst->args, 0);
        const Type *type = &args[ARG_MASK]->type;
        args[ARG_MASK] =
            build_binary(&r->b, OP_AND, args[ARG_MASK], build_broadcast(&r->b, g->is_real, type->rank, type->shape));
        const Inst *made = build_inst(&r->b, inst->op, inst->nargs, args, inst->nresults,
                                      inst->nresults ? &inst->results[0]->type : NULL, &inst->attr);
        if (inst->nresults)
            rewrite_as(r, inst->results[0], made->results[0]);
        return true;
    }
    UnrollPlan plan = inst->op == OP_FOR ? choose_grouping(g->s, inst) : (UnrollPlan){0};
    if (plan.is_unrolled)
        build_groups(r, inst, plan.together);
    return plan.is_unrolled;
}

void group_trips(Kernel *kernel, Schedule *s)
{
    if (!s->fit.is_alone)
        return;
    rewrite_kernel(kernel, group_inst, &(Grouper){s, .uses = count_uses(kernel)});
    remove_dead_code(kernel);
}
