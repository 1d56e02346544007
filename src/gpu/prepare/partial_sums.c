/* Attention keeps `l = l * alpha + sum(p)` from trip to trip. With few query rows the warps share out the columns, and
 * that sum costs shuffles and a barrier. So the loop carries a sum for each element of `p`, and reduces them after. A
 * loop over one long row, as of an online softmax, carries one for each thread. */
#include <string.h>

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
    int shape[3];        /* of a long row: each thread's vectors, the threads, and a vector. Else zeros */
} Recurrence;

static const Inst *sole_use_of(const Pass *pass, const Value *value, Op op, const Block *body)
{
    const Inst *def = defined_by(value, op);
    return def && def->parent == body && pass->uses[value->id] == 1 && def->attr.rounding == ROUND_ANY ? def : NULL;
}

/* A sum may be given back its axes, or some, before it is added. */
static const Inst *sole_reduction(const Pass *pass, const Value *value, const Block *body)
{
    while (type_elements(&value->type) == 1 && pass->uses[value->id] == 1 && value->def && has_flag(value->def, VIEW))
        value = value->def->args[0];
    return sole_use_of(pass, value, OP_REDUCE, body);
}

static bool match_recurrence(const Pass *pass, const Inst *loop, int index, Recurrence *found)
{
    const Block *body = loop->blocks[0];
    Carried carried = loop_carried(loop);
    const Value *param = carried.param[index];
    const Inst *sum = sole_use_of(pass, carried.next[index], OP_ADD, body);
    for (int i = 0; sum && i < 2 && param->type.scalar == TY_F32 && pass->uses[param->id] == 1; i++) {
        const Inst *reduce = sole_reduction(pass, sum->args[i], body);
        const Inst *combiner = reduce ? simple_combiner(reduce) : NULL;
        const Inst *product = sole_use_of(pass, sum->args[!i], OP_MUL, body);
        int side = product && product->args[1] == param;
        if (!combiner || combiner->op != OP_ADD || (product ? product->args[side] : sum->args[!i]) != param)
            continue;
        *found = (Recurrence){sum, reduce, product ? product->args[!side] : NULL, {0}};
        return true;
    }
    return false;
}

static Value *spread_over(Builder *b, Value *x, const Type *whole, int axis)
{
    Type thin = *whole;
    thin.shape[axis] = 1;
    return build_broadcast(b, build_reshape(b, x, thin.rank, thin.shape), whole->rank, whole->shape);
}

/* The first of each row starts with what was carried. */
static Value *first_partial_sums(Builder *b, Value *init, const Type *type, int axis)
{
    Value *is_first = build_with_int(b, OP_EQ, build_iota(b, type->shape[axis]), 0);
    is_first = build_along_axis(b, is_first, axis, type->rank, type->shape);
    Value *zeros = build_float(b, *type, 0);
    return build_select(b, is_first, spread_over(b, init, type, axis), zeros);
}

static Value *build_terms(Rewriter *r, const Recurrence *found)
{
    Value *terms = rewritten(r, found->reduce->args[0]);
    if (!found->shape[0])
        return terms;
    terms = build_reshape(&r->b, terms, COUNT_OF(found->shape), found->shape);
    return build_reduction(&r->b, OP_ADD, build_reduction(&r->b, OP_ADD, terms, 2), 0);
}

static void carry_partial_sums(Rewriter *r, const Inst *loop, int index, const Recurrence *found)
{
    Builder *b = &r->b;
    const Block *body = loop->blocks[0];
    Values args = {.items = rewritten_list(r, loop->nargs, loop->args, 0), .count = loop->nargs};
    Value *init = args.items[FOR_CARRIED + index];
    Type type = found->reduce->args[0]->type;
    int axis = found->shape[0] ? 0 : found->reduce->attr.axis;
    if (found->shape[0])
        type = with_shape(type, 1, &found->shape[1]);
    args.items[FOR_CARRIED + index] = first_partial_sums(b, init, &type, axis);
    Value **params = open_for(b, &args)->params, *partial = params[1 + index];
    /* The old sum is copied too, and goes unused. */
    for (int i = 0; i < body->nparams; i++)
        rewrite_as(r, body->params[i], i == 1 + index ? init : params[i]);
    rewrite_contents(r, body);
    Values next = {.items = rewritten_list(r, loop->nresults, body->last->args, 0), .count = loop->nresults};
    b->loc = found->sum->loc;
    if (found->factor)
        partial = build_binary(b, OP_MUL, partial, spread_over(b, rewritten(r, found->factor), &type, axis));
    next.items[index] = build_binary(b, OP_ADD, partial, build_terms(r, found));
    b->loc = loop->loc;
    Value **results = close_for(b, &args, &next, loop->attr.stages);
    b->loc = found->reduce->loc;
    Value *total = build_reduction(b, OP_ADD, results[index], axis);
    total = build_reshape(b, total, init->type.rank, init->type.shape);
    for (int i = 0; i < loop->nresults; i++)
        rewrite_as(r, loop->results[i], i == index ? total : results[i]);
}

static bool is_loop_with_sum(const Inst *inst)
{
    return inst->op == OP_FOR && any_inst(inst->blocks[0], is_reduction);
}

/* Guesses how the loads deal the row out. A wrong guess only leaves shuffles in the loop. */
static bool cut_long_row(const Schedule *s, const Inst *loop, Recurrence *found)
{
    const Type *row = &found->reduce->args[0]->type;
    int threads = 1 << thread_bit_count(s), each = type_elements(row) / threads, vector = 1;
    FOR_INSTS(inst, loop->blocks[0])
        if (inst->op == OP_LOAD && type_elements(&inst->results[0]->type) == type_elements(row))
            vector = max_int(vector, min_int(each, VECTOR_BYTES / scalar_bytes(inst->results[0]->type.scalar)));
    memcpy(found->shape, (int[]){each / vector, threads, vector}, sizeof found->shape);
    return type_elements(&found->reduce->results[0]->type) == 1 && each;
}

static bool defer_sum(Rewriter *r, Inst *loop)
{
    const Pass *pass = r->data;
    Recurrence found;
    for (int i = 0; i < loop->nresults && loop->op == OP_FOR; i++) {
        if (!match_recurrence(pass, loop, i, &found) || type_elements(&loop->results[i]->type) > MMA_ROWS)
            continue;
        bool has_dot = any_inst(loop->blocks[0], is_dot);
        if (!has_dot && !cut_long_row(pass->s, loop, &found))
            continue;
        int each = has_dot ? type_elements(&found.reduce->args[0]->type) >> thread_bit_count(pass->s) : 1;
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
    if (!s->options->fuse_products || !any_inst(kernel->body, is_loop_with_sum))
        return;
    rewrite_kernel(kernel, defer_sum, &(Pass){s, count_uses(kernel)});
    remove_dead_code(kernel);
}
