/* A matrix is often loaded as a block of a larger array, such as [1, N, K] of the experts' weights, and then reshaped.
 * Rings, TMA and wgmma deal in matrices, so the load drops its axes of extent 1, and the dot looks past the views that
 * only add and drop such axes. */
#include "analysis/affine.h"
#include "gpu/layout/dots.h"
#include "gpu/prepare/prepare.h"
#include "ir/rewrite.h"

static Type squeezed(const Type *type)
{
    Type result = element_type(*type);
    for (int axis = 0; axis < type->rank; axis++)
        if (type->shape[axis] > 1)
            result.shape[result.rank++] = type->shape[axis];
    return result;
}

static bool loads_wrapped_matrix(const Inst *inst)
{
    return inst->op == OP_LOAD && inst->results[0]->type.rank > 2 && squeezed(&inst->results[0]->type).rank == 2;
}

static Value *squeeze_load(Rewriter *r, const Inst *load)
{
    const Type *type = &load->results[0]->type;
    Type matrix = squeezed(type);
    Value **args = rewritten_list(r, load->nargs, load->args, 0);
    for (int i = 0; i < load->nargs; i++)
        args[i] = build_reshape(&r->b, args[i], matrix.rank, matrix.shape);
    return build_reshape(&r->b, build(&r->b, OP_LOAD, matrix, load->nargs, args, &load->attr), type->rank, type->shape);
}

/* A matrix as the load that it views, or that load's transpose. */
static Value *as_loaded(Builder *b, Value *matrix)
{
    int order[] = {0, 1}, sources[MAX_RANK];
    Value *x = matrix;
    for (; x->def && x->def->op != OP_BROADCAST && source_axes(x->def, sources); x = x->def->args[0]) {
        for (int i = 0; i < 2; i++)
            order[i] = sources[order[i]];
        if (order[0] < 0 || order[1] < 0)
            return matrix;
    }
    return defined_by(x, OP_LOAD) && x->type.rank == 2 ? build_permute(b, x, order) : matrix;
}

static bool squeeze_inst(Rewriter *r, Inst *inst)
{
    if (loads_wrapped_matrix(inst)) {
        rewrite_as(r, inst->results[0], squeeze_load(r, inst));
        return true;
    }
    if (!is_dot(inst) || inst->results[0]->type.rank != 2)
        return false;
    Value **args = rewritten_list(r, inst->nargs, inst->args, 0);
    for (int i = DOT_A; i <= DOT_B; i++)
        args[i] = as_loaded(&r->b, args[i]);
    rewrite_as(r, inst->results[0], build(&r->b, OP_DOT, inst->results[0]->type, inst->nargs, args, &inst->attr));
    return true;
}

void squeeze_loads(Kernel *kernel)
{
    if (any_inst(kernel->body, is_dot) && any_inst(kernel->body, loads_wrapped_matrix))
        rewrite_kernel(kernel, squeeze_inst, NULL);
}
