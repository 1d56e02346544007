/* The greatest of x * c is the greatest x times c, to the bit, if c is positive and finite. In a softmax that saves a
 * multiplication for each element, since the one other use of x * c then fuses with its subtraction. */
#include <math.h>

#include "gpu/prepare/prepare.h"
#include "ir/rewrite.h"

/* The product that a REDUCE takes the maximum of, if it scales the result of a dot by a scalar. */
static const Inst *scaled_dot_under(const Inst *inst)
{
    const Inst *combiner = inst->op == OP_REDUCE ? simple_combiner(inst) : NULL;
    const Inst *product = combiner && combiner->op == OP_MAX ? defined_by(inst->args[0], OP_MUL) : NULL;
    bool scales = product && product->attr.rounding == ROUND_ANY && product->results[0]->type.scalar == TY_F32 &&
                  defined_by(product->args[0], OP_DOT) && uniform_source(product->args[1]);
    return scales ? product : NULL;
}

static bool has_scaled_dot(const Inst *inst)
{
    return scaled_dot_under(inst);
}

static Value *reduce_like(Rewriter *r, const Inst *reduce, Value *x)
{
    Block *combiner = copy_block(r, reduce->blocks[0], r->b.block);
    Inst *copy = build_inst(&r->b, OP_REDUCE, 1, &x, 1, &reduce->results[0]->type, &reduce->attr);
    attach_block(copy, combiner);
    return copy->results[0];
}

static bool scale_maximum(Rewriter *r, Inst *inst)
{
    const Inst *product = scaled_dot_under(inst);
    if (!product || !decide(r->data, USE_SCALED_MAXIMA, inst->loc, NULL, NULL))
        return false;
    Builder *b = &r->b;
    const Type *type = &inst->results[0]->type;
    Value *factors[] = {rewritten(r, product->args[0]), rewritten(r, product->args[1])},
          *scale = uniform_source(factors[1]);
    Value *is_positive = build_binary(b, OP_LT, build_float(b, scale->type, 0), scale);
    Value *is_finite = build_binary(b, OP_LT, scale, build_float(b, scale->type, INFINITY));
    Value *keeps_order = build_binary(b, OP_AND, is_positive, is_finite);
    Block *outer = b->block, *branches[2];
    for (int i = 0; i < 2; i++) {
        b->block = branches[i] = new_block(b->kernel, outer, 0, NULL);
        /* The second branch has a product of its own, so that the first need not compute it. */
        Value *x = i == 0 ? factors[0]
                          : build_inst(b, OP_MUL, 2, factors, 1, &factors[0]->type, &(Attr){.rounding = ROUND_NEAREST})
                                ->results[0];
        Value *greatest = reduce_like(r, inst, x);
        Value *scaling[] = {greatest, build_broadcast(b, scale, type->rank, type->shape)};
        greatest = i == 0 ? build(b, OP_MUL, *type, 2, scaling, &(Attr){.rounding = ROUND_NEAREST}) : greatest;
        build_yield(b, 1, &greatest);
    }
    b->block = outer;
    Inst *choice = build_inst(b, OP_IF, 1, &keeps_order, 1, type, &(Attr){.likely = true});
    attach_block(choice, branches[0]);
    attach_block(choice, branches[1]);
    rewrite_as(r, inst->results[0], choice->results[0]);
    return true;
}

void scale_maxima(Kernel *kernel, Schedule *s)
{
    if (s->options->fuse_products && any_inst(kernel->body, has_scaled_dot))
        rewrite_kernel(kernel, scale_maximum, s);
}
