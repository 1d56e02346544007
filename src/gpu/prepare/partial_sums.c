/* Attention keeps `l = l * alpha + sum(p)` from trip to trip. With few query rows the warps share out the columns, and
 * that sum costs shuffles and a barrier. So the loop carries a sum for each element of `p`, and reduces them after. */
#include "gpu/layout/dots.h"
#include "gpu/prepare/prepare.h"
#include "ir/loops.h"
#include "ir/rewrite.h"
#include "opt/opt.h"

typedef struct {
    Schedule *s;
    const int *uses;
} Pass;

typedef struct {
    const Inst *sum, *reduce;
    const Value *factor; /* or NULL */
} Recurrence;

static const Inst *sole_use_of(const Pass *pass, const Value *value, Op op, const Block *body)
{
    const Inst *def = defined_by(value, op);
    return def && def->parent == body && pass->uses[value->id] == 1 && def->attr.rounding == ROUND_ANY ? def : NULL;
}

static bool match_recurrence(const Pass *pass, const Inst *loop, int index, Recurrence *found)
{
    const Block *body = loop->blocks[0];
    Carried carried = loop_carried(loop);
    const Value *param = carried.param[index];
    const Inst *sum = sole_use_of(pass, carried.next[index], OP_ADD, body);
    for (int i = 0; sum && i < 2 && param->type.scalar == TY_F32 && pass->uses[param->id] == 1; i++) {
        const Inst *reduce = sole_use_of(pass, sum->args[i], OP_REDUCE, body);
        const Inst *combiner = reduce ? simple_combiner(reduce) : NULL;
        const Inst *product = sole_use_of(pass, sum->args[!i], OP_MUL, body);
        int side = product && product->args[1] == param;
        if (!combiner || combiner->op != OP_ADD || (product ? product->args[side] : sum->args[!i]) != param)
            continue;
        *found = (Recurrence){sum, reduce, product ? product->args[!side] : NULL};
        return true;
    }
    return false;
}

static Value *spread_over(Builder *b, Value *x, const Inst *reduce)
{
    Type whole = reduce->args[0]->type, thin = whole;
    thin.shape[reduce->attr.axis] = 1;
    return build_broadcast(b, build_reshape(b, x, thin.rank, thin.shape), whole.rank, whole.shape);
}

/* The first of each row starts with what was carried. */
static Value *first_partial_sums(Builder *b, Value *init, const Inst *reduce)
{
    const Type *type = &reduce->args[0]->type;
    int axis = reduce->attr.axis;
    Value *is_first = build_with_int(b, OP_EQ, build_iota(b, type->shape[axis]), 0);
    is_first = build_along_axis(b, is_first, axis, type->rank, type->shape);
    Value *zeros = build_float(b, *type, 0);
    return build_select(b, is_first, spread_over(b, init, reduce), zeros);
}

static void carry_partial_sums(Rewriter *r, const Inst *loop, int index, const Recurrence *found)
{
    Builder *b = &r->b;
    const Block *body = loop->blocks[0];
    Values args = {.items = rewritten_list(r, loop->nargs, loop->args, 0), .count = loop->nargs};
    Value *init = args.items[FOR_CARRIED + index];
    args.items[FOR_CARRIED + index] = first_partial_sums(b, init, found->reduce);
    Value **params = open_for(b, &args)->params, *partial = params[1 + index];
    /* The old sum is copied too, and goes unused. */
    for (int i = 0; i < body->nparams; i++)
        rewrite_as(r, body->params[i], i == 1 + index ? init : params[i]);
    rewrite_contents(r, body);
    Values next = {.items = rewritten_list(r, loop->nresults, body->last->args, 0), .count = loop->nresults};
    b->loc = found->sum->loc;
    if (found->factor)
        partial = build_binary(b, OP_MUL, partial, spread_over(b, rewritten(r, found->factor), found->reduce));
    next.items[index] = build_binary(b, OP_ADD, partial, rewritten(r, found->reduce->args[0]));
    b->loc = loop->loc;
    Value **results = close_for(b, &args, &next, loop->attr.stages);
    b->loc = found->reduce->loc;
    for (int i = 0; i < loop->nresults; i++)
        rewrite_as(r, loop->results[i],
                   i == index ? build_reduction(b, OP_ADD, results[i], found->reduce->attr.axis) : results[i]);
}

static bool is_loop_with_dot(const Inst *inst)
{
    return inst->op == OP_FOR && any_inst(inst->blocks[0], is_dot);
}

static bool defer_sum(Rewriter *r, Inst *loop)
{
    const Pass *pass = r->data;
    Recurrence found;
    for (int i = 0; i < loop->nresults && is_loop_with_dot(loop); i++) {
        if (!match_recurrence(pass, loop, i, &found) || type_elements(&loop->results[i]->type) > MMA_ROWS)
            continue;
        int each = type_elements(&found.reduce->args[0]->type) >> thread_bit_count(pass->s);
        if (!decide(pass->s, USE_PARTIAL_SUMS, found.reduce->loc, NULL,
                    each > tuning_of(pass->s)->partial_sums ? "each thread would have too many" : NULL))
            continue;
        carry_partial_sums(r, loop, i, &found);
        return true;
    }
    return false;
}

void defer_sums(Kernel *kernel, Schedule *s)
{
    if (!s->options->fuse_products || !any_inst(kernel->body, is_loop_with_dot))
        return;
    rewrite_kernel(kernel, defer_sum, &(Pass){s, count_uses(kernel)});
    remove_dead_code(kernel);
}
