/* Masked work (analysis/masked.h) costs a reduction over the CTA. If it is lanewise, the test cannot change any
 * element. So it becomes a PATCH, in which each thread branches for itself, and masked work within is plain control
 * flow. */
#include "analysis/masked.h"
#include "gpu/prepare/prepare.h"
#include "ir/rewrite.h"
#include "opt/opt.h"

typedef VEC(Value *) Values;

typedef struct {
    Context *ctx;
    const Block *block; /* of the branch that is being looked at */
    const Type *shape;
    bool *is_lanewise; /* by id: made in the block, from the elements of `inputs` at the same index */
    Values inputs;
    Values repeated; /* made outside from an input, and not worth a register */
} Finder;

/* ---- Whether the work is lanewise ---- */

static bool broadcasts_to(const Type *from, const Type *to)
{
    for (int axis = 0; axis < from->rank; axis++)
        if (from->rank != to->rank || (from->shape[axis] != 1 && from->shape[axis] != to->shape[axis]))
            return false;
    return true;
}

static bool take_operand(Finder *f, Value *value)
{
    if (block_within(value->block, f->block))
        return f->is_lanewise[value->id];
    bool is_repeated = defined_by(value, OP_ABS) || defined_by(value, OP_NEG);
    Values *list = is_repeated ? &f->repeated : &f->inputs;
    for (int i = 0; i < list->count; i++)
        if (list->items[i] == value)
            return true;
    if (is_repeated ? !take_operand(f, value->def->args[0]) : !broadcasts_to(&value->type, f->shape))
        return false;
    PUSH(f->ctx, *list, value);
    return true;
}

static bool take_operands(Finder *f, const Inst *inst)
{
    for (int i = 0; i < inst->nargs; i++)
        if (!take_operand(f, inst->args[i]))
            return false;
    return true;
}

static void find_lanewise(Finder *f, const Block *block);

static bool take_control(Finder *f, const Inst *control)
{
    Value *mask = guarding_mask(control);
    if (!mask || (control->op == OP_WHILE && !take_operands(f, control)))
        return false;
    for (int i = 0; i < control->blocks[0]->nparams; i++)
        f->is_lanewise[control->blocks[0]->params[i]->id] = true;
    for (int i = 0; i < control->nblocks; i++)
        find_lanewise(f, control->blocks[i]);
    return take_operands(f, masked_work(control)->last);
}

static void find_lanewise(Finder *f, const Block *block)
{
    FOR_INSTS(inst, block) {
        bool computes = inst->op == OP_CONST || inst->op == OP_BROADCAST ||
                        (has_flag(inst, LANEWISE) && inst->op != OP_ASM && inst->op != OP_ALIGNED);
        bool is_lanewise = inst->nblocks ? take_control(f, inst) : computes && take_operands(f, inst);
        for (int i = 0; i < inst->nresults; i++)
            f->is_lanewise[inst->results[i]->id] = is_lanewise;
    }
}

/* ---- The same work on scalars ---- */

static Type *element_types(Context *ctx, int count, Value *const *values)
{
    Type *types = NEW_ARRAY(ctx, Type, count);
    for (int i = 0; i < count; i++)
        types[i] = element_type(values[i]->type);
    return types;
}

static void yield_changed(Rewriter *r, const Inst *control)
{
    Value **values = NEW_ARRAY(r->b.kernel->ctx, Value *, control->nresults);
    for (int i = 0; i < control->nresults; i++)
        values[i] = rewritten(r, changed_result(control, i));
    build_yield(&r->b, control->nresults, values);
}

static void scalarize_control(Rewriter *r, const Inst *control)
{
    Builder *b = &r->b;
    bool is_if = control->op == OP_IF;
    const Type *types = element_types(b->kernel->ctx, control->nresults, control->results);
    Block *outer = b->block, *blocks[2];
    for (int i = 0; i < 2; i++) {
        const Block *old = control->blocks[i];
        b->block = blocks[i] = new_block(b->kernel, i && !is_if ? blocks[0] : outer, old->nparams, types);
        for (int j = 0; j < old->nparams; j++)
            rewrite_as(r, old->params[j], blocks[i]->params[j]);
        rewrite_contents(r, old);
        if (old == masked_work(control))
            yield_changed(r, control);
        else if (is_if)
            copy_inst(r, old->last);
        else
            build_yield(b, 1, (Value *[]){rewritten(r, guarding_mask(control))});
    }
    b->block = outer;
    Value **args = rewritten_list(r, control->nargs, is_if ? (Value *[]){guarding_mask(control)} : control->args, 0);
    Inst *made = build_inst(b, control->op, control->nargs, args, control->nresults, types, NULL);
    for (int i = 0; i < 2; i++)
        attach_block(made, blocks[i]);
    for (int i = 0; i < control->nresults; i++)
        rewrite_as(r, control->results[i], made->results[i]);
}

/* What is not lanewise can only serve the tests, which go. */
static bool scalarize(Rewriter *r, Inst *inst)
{
    const Finder *f = r->data;
    if (!inst->nresults || !f->is_lanewise[inst->results[0]->id])
        return true;
    Value **args = inst->nblocks ? NULL : rewritten_list(r, inst->nargs, inst->args, 0);
    Type type = element_type(inst->results[0]->type);
    if (!args)
        scalarize_control(r, inst);
    else
        rewrite_as(r, inst->results[0],
                   inst->op == OP_BROADCAST ? args[0] : build(&r->b, inst->op, type, inst->nargs, args, &inst->attr));
    return true;
}

/* The block of the PATCH. Adds its operands to `args`. */
static Block *scalar_block(Rewriter *r, Finder *f, const Inst *branch, Values *args)
{
    Values varying = {0};
    Value **before = rewritten_list(r, f->inputs.count, f->inputs.items, 0);
    Value **outside = rewritten_list(r, f->repeated.count, f->repeated.items, 0);
    for (int i = 0; i < f->inputs.count; i++) {
        if (constant_bits(before[i], &(uint64_t){0}))
            continue;
        PUSH(f->ctx, varying, f->inputs.items[i]);
        PUSH(f->ctx, *args, build_broadcast(&r->b, before[i], f->shape->rank, f->shape->shape));
    }
    Block *outer = r->b.block,
          *block = new_block(r->b.kernel, outer, varying.count, element_types(f->ctx, varying.count, varying.items));
    for (int i = 0; i < f->inputs.count; i++)
        rewrite_as(r, f->inputs.items[i], uniform_source(before[i]));
    for (int i = 0; i < varying.count; i++)
        rewrite_as(r, varying.items[i], block->params[i]);
    RewriteRule *rule = r->rule;
    r->rule = scalarize;
    r->b.block = block;
    for (int i = 0; i < f->repeated.count; i++) {
        const Inst *def = f->repeated.items[i]->def;
        rewrite_as(r, def->results[0], build_unary(&r->b, def->op, rewritten(r, def->args[0])));
    }
    rewrite_contents(r, f->block);
    yield_changed(r, branch);
    r->b.block = outer;
    r->rule = rule;
    for (int i = 0; i < f->inputs.count; i++)
        rewrite_as(r, f->inputs.items[i], before[i]);
    for (int i = 0; i < f->repeated.count; i++)
        rewrite_as(r, f->repeated.items[i], outside[i]);
    return block;
}

static bool make_patch(Rewriter *r, Inst *inst)
{
    Finder *f = r->data;
    Value *mask = inst->op == OP_IF ? guarding_mask(inst) : NULL;
    if (!mask)
        return false;
    *f = (Finder){.ctx = f->ctx, .block = inst->blocks[0], .shape = &mask->type, .is_lanewise = f->is_lanewise};
    find_lanewise(f, f->block);
    if (!take_operands(f, f->block->last))
        return false;
    Values args = {0};
    Type *types = NEW_ARRAY(f->ctx, Type, inst->nresults);
    PUSH(f->ctx, args, rewritten(r, mask));
    for (int i = 0; i < inst->nresults; i++) {
        PUSH(f->ctx, args, rewritten(r, unchanged_result(inst, i)));
        types[i] = inst->results[i]->type;
    }
    Block *block = scalar_block(r, f, inst, &args);
    Attr attr = {.seldom = f->block->last->args[0]->def->attr.seldom || any_inst(block, is_loop)};
    Inst *patch = build_inst(&r->b, OP_PATCH, args.count, args.items, inst->nresults, types, &attr);
    attach_block(patch, block);
    for (int i = 0; i < inst->nresults; i++)
        rewrite_as(r, inst->results[i], patch->results[i]);
    return true;
}

static bool may_be_patch(const Inst *inst)
{
    return inst->op == OP_IF && guarding_mask(inst);
}

void make_patches(Kernel *kernel)
{
    if (!any_inst(kernel->body, may_be_patch))
        return;
    Finder finder = {.ctx = kernel->ctx, .is_lanewise = NEW_ARRAY(kernel->ctx, bool, kernel->nvalues)};
    rewrite_kernel(kernel, make_patch, &finder);
    remove_dead_code(kernel);
}
