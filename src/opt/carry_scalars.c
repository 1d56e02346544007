/* A tile that only ever has uniform steps added to it is its first value plus the sum of the steps:
 *
 *     for (p = tile) { ...p...; yield p + broadcast(step) }
 *  => for (s = 0) { p = tile + broadcast(s); ...p...; yield s + step }
 *
 * An IF whose branches step one tile yields the sum likewise. That leaves a plain step for the construct around it,
 * so each round of rewriting reaches one level further out. Pointers sum their steps in 64 bits, as ADDPTR does. */
#include "ir/rewrite.h"
#include "opt/opt.h"

/* The tile to which `tile` adds the same amount everywhere, or NULL. `*step` is that amount. */
static Value *before_step(const Value *tile, Value **step)
{
    const Inst *def = tile->def;
    if (!def || (def->op != OP_ADDPTR && def->op != OP_ADD && def->op != OP_SUB))
        return NULL;
    for (int side = 1; side >= !has_flag(def, COMMUTES); side--) {
        *step = uniform_source(def->args[side]);
        if (*step)
            return def->args[!side];
    }
    return NULL;
}

static bool steps_from(const Value *tile, const Value *origin)
{
    Value *step;
    while (tile && tile != origin)
        tile = before_step(tile, &step);
    return tile != NULL;
}

/* What a result of a loop or an IF steps from: the loop's parameter, or a tile from before the IF. NULL if nothing. */
static Value *find_origin(const Inst *inst, int index)
{
    const Type *type = &inst->results[index]->type;
    if (!type->rank || scalar_is_float(type->scalar) || type->scalar == TY_I1)
        return NULL;
    if (is_loop(inst)) {
        Carried carried = loop_carried(inst);
        return steps_from(carried.next[index], carried.param[index]) ? carried.param[index] : NULL;
    }
    Value *origin = inst->op == OP_IF ? inst->blocks[0]->last->args[index] : NULL, *step;
    while (origin && !steps_from(inst->blocks[1]->last->args[index], origin))
        origin = before_step(origin, &step);
    return origin;
}

static bool has_origin(const Inst *inst)
{
    for (int i = 0; inst->nblocks && i < inst->nresults; i++)
        if (find_origin(inst, i))
            return true;
    return false;
}

static Type sum_type(const Value *tile)
{
    return scalar_type(tile->type.scalar == TY_PTR ? TY_I64 : tile->type.scalar);
}

/* `sum` plus the steps that lead from the old `origin` to the old `tile`. */
static Value *add_steps(Rewriter *r, Value *sum, const Value *origin, const Value *tile)
{
    while (tile != origin) {
        Op op = tile->def->op == OP_SUB ? OP_SUB : OP_ADD;
        Value *step = NULL;
        tile = before_step(tile, &step);
        sum = build_binary(&r->b, op, sum, build_cast(&r->b, rewritten(r, step), sum->type.scalar));
    }
    return sum;
}

static Value *add_sum(Builder *b, Value *tile, Value *sum)
{
    Value *steps = build_broadcast(b, sum, tile->type.rank, tile->type.shape);
    return build_binary(b, tile->type.scalar == TY_PTR ? OP_ADDPTR : OP_ADD, tile, steps);
}

/* An instruction being rebuilt. Each array has an entry for each result. */
typedef struct {
    const Inst *old;
    Value **origins; /* old values; NULL where the result stays as it is */
    Value **sums;    /* the steps taken before the block that is being rebuilt */
    Type *types;     /* of the new results */
} Plan;

static Plan make_plan(Rewriter *r, const Inst *inst)
{
    Context *ctx = r->b.kernel->ctx;
    int count = inst->nresults;
    Plan plan = {inst, NEW_ARRAY(ctx, Value *, count), NEW_ARRAY(ctx, Value *, count), NEW_ARRAY(ctx, Type, count)};
    for (int i = 0; i < count; i++) {
        plan.origins[i] = find_origin(inst, i);
        plan.types[i] = plan.origins[i] ? sum_type(plan.origins[i]) : inst->results[i]->type;
        plan.sums[i] = plan.origins[i] ? build_bits(&r->b, plan.types[i], 0) : NULL;
    }
    return plan;
}

static void rebuild_contents(Rewriter *r, const Plan *plan, const Block *old)
{
    rewrite_contents(r, old);
    const Inst *yield = old->last;
    Value **values = rewritten_list(r, yield->nargs, yield->args, 0);
    for (int i = 0; i < yield->nargs; i++)
        if (plan->origins[i])
            values[i] = add_steps(r, plan->sums[i], plan->origins[i], yield->args[i]);
    build_yield(&r->b, yield->nargs, values);
}

static void rebuild_branches(Rewriter *r, const Plan *plan, Block **blocks)
{
    Block *outer = r->b.block;
    for (int i = 0; i < 2; i++) {
        r->b.block = blocks[i] = new_block(r->b.kernel, outer, 0, NULL);
        rebuild_contents(r, plan, plan->old->blocks[i]);
    }
}

static void rebuild_loop_blocks(Rewriter *r, const Plan *plan, Block **blocks)
{
    const Inst *loop = plan->old;
    const Block *first = loop->blocks[0];
    Carried carried = loop_carried(loop);
    int skipped = first->nparams - carried.count;
    Type *types = NEW_ARRAY(r->b.kernel->ctx, Type, first->nparams);
    for (int i = 0; i < first->nparams; i++)
        types[i] = i < skipped ? first->params[i]->type : plan->types[i - skipped];
    r->b.block = blocks[0] = new_block(r->b.kernel, r->b.block, first->nparams, types);
    for (int i = 0; i < first->nparams; i++) {
        Value *param = blocks[0]->params[i];
        int index = i - skipped;
        if (index >= 0 && plan->origins[index]) {
            plan->sums[index] = param;
            param = add_sum(&r->b, rewritten(r, carried.init[index]), param);
        }
        rewrite_as(r, first->params[i], param);
    }
    if (loop->op == OP_WHILE) {
        rewrite_contents(r, first);
        copy_inst(r, first->last);
        r->b.block = blocks[1] = new_block(r->b.kernel, blocks[0], 0, NULL);
    }
    rebuild_contents(r, plan, loop->blocks[loop->nblocks - 1]);
}

static bool carry_sums(Rewriter *r, Inst *inst)
{
    if (!has_origin(inst))
        return false;
    Plan plan = make_plan(r, inst);
    int count = inst->nresults;
    Value **args = rewritten_list(r, inst->nargs, inst->args, 0);
    Block *outer = r->b.block, *blocks[2] = {0};
    if (is_loop(inst)) {
        for (int i = 0; i < count; i++)
            if (plan.origins[i])
                args[inst->nargs - count + i] = plan.sums[i];
        rebuild_loop_blocks(r, &plan, blocks);
    } else {
        rebuild_branches(r, &plan, blocks);
    }
    r->b.block = outer;
    Inst *copy = build_inst(&r->b, inst->op, inst->nargs, args, count, plan.types, &inst->attr);
    for (int i = 0; i < inst->nblocks; i++)
        attach_block(copy, blocks[i]);
    for (int i = 0; i < count; i++) {
        Value *result = copy->results[i];
        if (plan.origins[i])
            result = add_sum(&r->b, rewritten(r, is_loop(inst) ? loop_carried(inst).init[i] : plan.origins[i]), result);
        rewrite_as(r, inst->results[i], result);
    }
    return true;
}

void carry_scalars(Kernel *kernel)
{
    while (any_inst(kernel->body, has_origin)) {
        rewrite_kernel(kernel, carry_sums, NULL);
        remove_dead_code(kernel);
    }
}
