/* Unrolling (schedule/unrolling.c). */
#include "gpu/schedule/unrolling.h"
#include "gpu/transform/rings.h"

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
    return close_for(&r->b, &args, &next, loop->attr.stages);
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

/* The trips that are left over get a loop of their own, behind. */
static bool group_loop(Rewriter *r, Inst *loop)
{
    UnrollPlan plan = loop->op == OP_FOR ? choose_grouping(r->data, loop) : (UnrollPlan){0};
    if (!plan.is_unrolled)
        return false;
    Builder *b = &r->b;
    Values args = {.items = rewritten_list(r, loop->nargs, loop->args, 0), .count = loop->nargs};
    Value *start = args.items[FOR_START], *stop = args.items[FOR_STOP], *step = args.items[FOR_STEP];
    Value *length = build_binary(b, OP_SUB, build_binary(b, OP_MAX, stop, start), start);
    Value *stride = build_with_int(b, OP_MUL, step, plan.together);
    Value *middle =
        build_binary(b, OP_ADD, start, build_binary(b, OP_MUL, build_binary(b, OP_DIV, length, stride), stride));
    args.items[FOR_STOP] = middle;
    Value **results = build_grouped_loop(r, loop, args, &plan, 0);

    Values rest = {.items = rewritten_list(r, loop->nargs, loop->args, 0), .count = loop->nargs};
    rest.items[FOR_START] = middle;
    for (int i = 0; i < loop->nresults; i++)
        rest.items[FOR_CARRIED + i] = results[i];
    results = build_grouped_loop(r, loop, rest, &(UnrollPlan){.together = 1}, 0);
    for (int i = 0; i < loop->nresults; i++)
        rewrite_as(r, loop->results[i], results[i]);
    return true;
}

void group_trips(Kernel *kernel, Schedule *s)
{
    if (s->fit.is_alone)
        rewrite_kernel(kernel, group_loop, s);
}
