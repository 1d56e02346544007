/* A GPU reduces slowly, so kernels add each trip's tile to an accumulator, and reduce that at the end:
 *
 *     for ...: sums += x            becomes            for ...: total += tl.sum(x)
 *     total = tl.sum(sums)
 *
 * It is the same reduction in another order, with no tile to clear, to update and to read. */
#include "cpu/cpu.h"
#include "ir/rewrite.h"
#include "opt/opt.h"

/* In shorter rows, the last steps of each reduction cost more than the accumulator. */
enum { LEAST_ONLY_ROW = 64, LEAST_ROW = 512 };

typedef struct {
    Kernel *kernel;
    const int *uses;
    bool *is_done; /* by the id of a REDUCE's result */
    int nvalues;   /* that both tables cover */
} Finder;

static bool combines_plainly(const Inst *op)
{
    Scalar scalar = op->results[0]->type.scalar;
    return (op->op == OP_ADD || op->op == OP_MAX || op->op == OP_MIN) && op->attr.rounding == ROUND_ANY &&
           !op->attr.propagate_nan && (scalar == TY_F32 || scalar == TY_I32);
}

/* The instruction that does `param op x` on each trip, perhaps only where a mask holds; or NULL. */
static Inst *find_update(const Finder *f, const Value *param, const Value *next, Op op)
{
    const Inst *choice = defined_by(next, OP_SELECT);
    if (f->uses[next->id] != 1 || f->uses[param->id] != (choice ? 2 : 1) || (choice && choice->args[2] != param))
        return NULL;
    Inst *update = defined_by(choice ? choice->args[1] : next, op);
    bool suits = update && f->uses[update->results[0]->id] == 1 && combines_plainly(update) &&
                 (update->args[0] == param || update->args[1] == param);
    return suits ? update : NULL;
}

/* Returns whether the operand of `reduce` now is its result. */
static bool reduce_each_trip(const Finder *f, const Inst *reduce)
{
    Value *tile = reduce->args[0];
    Inst *loop = defined_by(tile, OP_FOR);
    const Inst *combiner = simple_combiner(reduce);
    int axis = reduce->attr.axis;
    if (!loop || !combiner || !combines_plainly(combiner) || f->uses[tile->id] != 1 || axis != tile->type.rank - 1 ||
        tile->type.shape[axis] < (type_elements(&reduce->results[0]->type) > 1 ? LEAST_ROW : LEAST_ONLY_ROW))
        return false;
    Carried carried = loop_carried(loop);
    int i = tile->index;
    Value *param = carried.param[i];
    Inst *update = find_update(f, param, carried.next[i], combiner->op), *last = carried.next[i]->def;
    uint64_t start; /* which must make no difference however often it is taken in */
    if (!update || !constant_bits(carried.init[i], &start) || (combiner->op == OP_ADD && start))
        return false;

    Builder b = {.kernel = f->kernel, .block = last->parent, .loc = last->loc, .before = last};
    Value *x = update->args[update->args[0] == param];
    if (last != update)
        x = build_select(&b, last->args[0], x, carried.init[i]);
    Value *part = build_reduction(&b, combiner->op, x, axis);
    param->type = tile->type = part->type;
    carried.next[i] = build_binary(&b, combiner->op, param, part);
    if (last != update)
        remove_inst(update);
    remove_inst(last);
    b = (Builder){.kernel = f->kernel, .block = loop->parent, .loc = loop->loc, .before = loop};
    carried.init[i] = build_bits(&b, part->type, start);
    return true;
}

static bool find_reductions(const Finder *f, const Block *block)
{
    bool found = false;
    FOR_INSTS(inst, block) {
        if (inst->op == OP_REDUCE && inst->results[0]->id < f->nvalues)
            found |= f->is_done[inst->results[0]->id] = reduce_each_trip(f, inst);
        for (int i = 0; i < inst->nblocks; i++)
            found |= find_reductions(f, inst->blocks[i]);
    }
    return found;
}

static bool drop_if_done(Rewriter *r, Inst *inst)
{
    const Finder *f = r->data;
    if (inst->op != OP_REDUCE || inst->results[0]->id >= f->nvalues || !f->is_done[inst->results[0]->id])
        return false;
    rewrite_as(r, inst->results[0], rewritten(r, inst->args[0]));
    return true;
}

void cpu_drop_accumulators(Kernel *kernel)
{
    Finder f = {kernel, count_uses(kernel), NEW_ARRAY(kernel->ctx, bool, kernel->nvalues), kernel->nvalues};
    if (!find_reductions(&f, kernel->body))
        return;
    rewrite_kernel(kernel, drop_if_done, &f);
    remove_dead_code(kernel);
}
