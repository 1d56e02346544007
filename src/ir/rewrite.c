#include "ir/rewrite.h"

enum { FEW_OPERANDS = 8 };

Value *rewritten(const Rewriter *r, const Value *old)
{
    Value *replacement = r->replacement[old->id];
    ENSURE(r->b.kernel->ctx, replacement);
    return replacement;
}

Value **rewritten_list(const Rewriter *r, int count, Value *const *old, int extra)
{
    Value **list = NEW_ARRAY(r->b.kernel->ctx, Value *, count + extra);
    for (int i = 0; i < count; i++)
        list[i] = rewritten(r, old[i]);
    return list;
}

void rewrite_as(Rewriter *r, const Value *old, Value *replacement)
{
    r->replacement[old->id] = replacement;
    if (replacement && !replacement->name)
        replacement->name = old->name;
}

static Type *types_of(Context *ctx, int count, Value *const *values)
{
    Type *types = NEW_ARRAY(ctx, Type, count);
    for (int i = 0; i < count; i++)
        types[i] = values[i]->type;
    return types;
}

void rewrite_contents(Rewriter *r, const Block *old)
{
    FOR_INSTS(inst, old)
        if (inst->op != OP_YIELD)
            rewrite_inst(r, inst);
}

Block *copy_block(Rewriter *r, const Block *old, Block *outer)
{
    Kernel *kernel = r->b.kernel;
    Block *block = new_block(kernel, outer, old->nparams, types_of(kernel->ctx, old->nparams, old->params));
    for (int i = 0; i < old->nparams; i++)
        rewrite_as(r, old->params[i], block->params[i]);
    Block *before = r->b.block;
    r->b.block = block;
    rewrite_contents(r, old);
    if (old->last && old->last->op == OP_YIELD)
        copy_inst(r, old->last);
    r->b.block = before;
    return block;
}

void copy_inst(Rewriter *r, Inst *inst)
{
    const Loc *loc = r->b.loc;
    r->b.loc = inst->loc;
    if (inst->nresults == 1 && !inst->nblocks && inst->nargs <= FEW_OPERANDS) {
        Value *args[FEW_OPERANDS] = {0};
        for (int i = 0; i < inst->nargs; i++)
            args[i] = rewritten(r, inst->args[i]);
        rewrite_as(r, inst->results[0], build(&r->b, inst->op, inst->results[0]->type, inst->nargs, args, &inst->attr));
    } else {
        Value **args = rewritten_list(r, inst->nargs, inst->args, 0);
        Block *blocks[2] = {0};
        for (int i = 0; i < inst->nblocks; i++)
            blocks[i] = copy_block(r, inst->blocks[i], inst->op == OP_WHILE && i ? blocks[0] : r->b.block);
        const Type *results = types_of(r->b.kernel->ctx, inst->nresults, inst->results);
        Inst *copy = build_inst(&r->b, inst->op, inst->nargs, args, inst->nresults, results, &inst->attr);
        for (int i = 0; i < inst->nblocks; i++)
            attach_block(copy, blocks[i]);
        for (int i = 0; i < inst->nresults; i++)
            rewrite_as(r, inst->results[i], copy->results[i]);
    }
    r->b.loc = loc;
}

void rewrite_inst(Rewriter *r, Inst *inst)
{
    const Loc *loc = r->b.loc;
    r->b.loc = inst->loc;
    if (!r->rule || !r->rule(r, inst))
        copy_inst(r, inst);
    r->b.loc = loc;
}

void rewrite_kernel(Kernel *kernel, RewriteRule *rule, void *data)
{
    Rewriter r = {{.kernel = kernel}, rule, data, NEW_ARRAY(kernel->ctx, Value *, kernel->nvalues)};
    kernel->body = copy_block(&r, kernel->body, NULL);
    number_values(kernel);
}

Kernel *clone_kernel(Context *ctx, const Kernel *kernel)
{
    Kernel *copy = duplicate(ctx, kernel, sizeof *kernel);
    copy->ctx = ctx;
    copy->facts = duplicate(ctx, kernel->facts, (size_t)kernel->body->nparams * sizeof *kernel->facts);
    copy->alias_class = duplicate(ctx, kernel->alias_class, (size_t)kernel->body->nparams * sizeof(int));
    rewrite_kernel(copy, NULL, NULL);
    return copy;
}
