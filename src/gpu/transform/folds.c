#include "gpu/transform/folds.h"

#include <math.h>

static const Attr exactly = {.rounding = ROUND_NEAREST};

Value *build_neutral(Builder *b, const Recurrence *recurrence, Value *init)
{
    if (recurrence->kind != SUM && recurrence->kind != SCALED_SUM)
        return init;
    return scalar_is_float(init->type.scalar) ? build_float(b, init->type, -0.0) : build_int(b, init->type, 0);
}

static Value *build_rounded(Builder *b, Op op, Value *x, Value *y)
{
    return build(b, op, x->type, 2, (Value *[]){x, y}, scalar_is_float(x->type.scalar) ? &exactly : NULL);
}

static Value *is_better(Builder *b, const Recurrence *extreme, Value *earlier, Value *later)
{
    return extreme->is_greatest ? build_binary(b, OP_LT, earlier, later) : build_binary(b, OP_LT, later, earlier);
}

static Value *fold_extreme(Builder *b, const Recurrence *r, Value *earlier, Value *later)
{
    if (r->update->op == OP_SELECT)
        return build_select(b, is_better(b, r, earlier, later), later, earlier);
    return build(b, r->update->op, earlier->type, 2, (Value *[]){earlier, later}, &r->update->attr);
}

/* By which a sum goes from its `own` maximum to the `greatest`. Both may be -inf. */
static Value *build_weight(Builder *b, const Recurrence *r, Value *factor, Value *own, Value *greatest)
{
    Value *exponent = build_rounded(b, OP_SUB, own, greatest);
    if (factor)
        exponent = build_rounded(b, OP_MUL, exponent, build_broadcast(b, factor, own->type.rank, own->type.shape));
    exponent = build_rounded(b, OP_MUL, exponent, build_float(b, own->type, r->rate));
    Value *power = build_unary(b, OP_EXP2, exponent), *stays = build_binary(b, OP_EQ, own, greatest);
    return build_select(b, stays, build_float(b, own->type, 1), power);
}

static Value *spread_over(Builder *b, const Recurrence *r, Value *x, const Type *sum)
{
    if (r->axis < 0)
        return build_broadcast(b, build_reshape(b, x, 0, sum->shape), sum->rank, sum->shape);
    return build_along_axis(b, build_reshape(b, x, 1, &sum->shape[r->axis]), r->axis, sum->rank, sum->shape);
}

Value *build_unless_masked(Builder *b, const Recurrence *r, Value *factor, Value *own, Value *greatest, Value *sum)
{
    enum { LEAST_MASK = 1 << 20 };
    if (!r->is_inexact)
        return sum;
    Value *is_finite = build_binary(b, OP_LT, build_float(b, own->type, -INFINITY), own);
    Value *is_huge = build_binary(b, OP_AND, is_finite, build_with_int(b, OP_LT, own, -LEAST_MASK));
    Value *vanishes = build_with_int(b, OP_EQ, build_weight(b, r, factor, own, greatest), 0);
    Value *is_masked = spread_over(b, r, build_binary(b, OP_AND, is_huge, vanishes), &sum->type);
    return build_select(b, is_masked, build_neutral(b, r, sum), sum);
}

/* `maxima` are the leader's: earlier, later and folded. */
static Value *fold_scaled(Builder *b, const Recurrence *r, Value *factor, Value *const *maxima, Value *earlier,
                          Value *later)
{
    const Type *type = &earlier->type;
    Value *weights[2];
    for (int i = 0; i < 2; i++)
        weights[i] = build_weight(b, r, factor, maxima[i], maxima[2]);
    Value *operands[3];
    operands[0] = build_unless_masked(b, r, factor, maxima[1], maxima[2], later);
    operands[1] = spread_over(b, r, weights[1], type);
    earlier = build_unless_masked(b, r, factor, maxima[0], maxima[2], earlier);
    operands[2] = build_rounded(b, OP_MUL, earlier, spread_over(b, r, weights[0], type));
    return build(b, OP_FMA, *type, 3, operands, &exactly);
}

Value **build_fold(Builder *b, const RunPlan *plan, Value *const *factors, Value *const *earlier, Value *const *later)
{
    int count = plan->loop->nresults;
    Value **folded = NEW_ARRAY(b->kernel->ctx, Value *, count);
    for (int i = 0; i < count; i++)
        if (plan->recurrences[i].kind == EXTREME)
            folded[i] = fold_extreme(b, &plan->recurrences[i], earlier[i], later[i]);
    for (int i = 0; i < count; i++) {
        const Recurrence *r = &plan->recurrences[i];
        Value *maxima[] = {earlier[r->leader], later[r->leader], folded[r->leader]};
        if (r->kind == COUNTER)
            folded[i] = earlier[i];
        else if (r->kind == SUM)
            folded[i] = build_rounded(b, OP_ADD, earlier[i], later[i]);
        else if (r->kind == CHOICE)
            folded[i] = build_select(b, is_better(b, &plan->recurrences[r->leader], maxima[0], maxima[1]), later[i],
                                     earlier[i]);
        else if (r->kind == SCALED_SUM)
            folded[i] = fold_scaled(b, r, factors[i], maxima, earlier[i], later[i]);
    }
    return folded;
}
