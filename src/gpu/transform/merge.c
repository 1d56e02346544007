/* One CTA runs several programs that are neighbours in the grid (schedule/merging.c). Whatever differs among them gets
 * a first axis that tells them apart, so a scalar becomes a vector. Those past the end of the grid are masked off, and
 * so are those that would not have taken a branch. */
#include <string.h>

#include "gpu/schedule/neighbours.h"
#include "gpu/transform/transform.h"
#include "ir/rewrite.h"

typedef struct {
    int count, axis;
    const bool *varies; /* by id */
    Value *ids;
    Value *active;  /* an i1 for each program */
    bool is_masked; /* within a branch that some may not take */
} Merger;

static Type with_first_axis(Type type, int extent)
{
    int shape[MAX_RANK] = {extent};
    memcpy(shape + 1, type.shape, (size_t)type.rank * sizeof *shape);
    return with_shape(type, type.rank + 1, shape);
}

/* The value as each of the programs has it. */
static Value *for_each_program(Rewriter *r, const Value *old)
{
    const Merger *m = r->data;
    Value *value = rewritten(r, old);
    if (m->varies[old->id])
        return value;
    Type one = with_first_axis(old->type, 1), all = with_first_axis(old->type, m->count);
    if (old->type.rank)
        value = build_reshape(&r->b, value, one.rank, one.shape);
    return build_broadcast(&r->b, value, all.rank, all.shape);
}

/* What a block or a loop is given, as its result will have it. */
static Value *passed_on(Rewriter *r, const Value *old, const Value *result)
{
    const Merger *m = r->data;
    return m->varies[result->id] ? for_each_program(r, old) : rewritten(r, old);
}

static Value *spread(Builder *b, Value *vector, const Type *type)
{
    return build_along_axis(b, vector, 0, type->rank, type->shape);
}

static Type *result_types(const Rewriter *r, const Inst *inst)
{
    const Merger *m = r->data;
    Type *types = NEW_ARRAY(r->b.kernel->ctx, Type, inst->nresults);
    for (int i = 0; i < inst->nresults; i++) {
        const Value *result = inst->results[i];
        types[i] = m->varies[result->id] ? with_first_axis(result->type, m->count) : result->type;
    }
    return types;
}

static void define_results(Rewriter *r, const Inst *old, const Inst *made)
{
    for (int i = 0; i < old->nresults; i++)
        rewrite_as(r, old->results[i], made->results[i]);
}

/* ---- Branches ---- */

static void run_both_branches(Rewriter *r, const Inst *choice)
{
    Merger *m = r->data, outer = *m;
    Builder *b = &r->b;
    Value *condition = rewritten(r, choice->args[0]);
    Value *conditions[] = {condition, build_with_int(b, OP_XOR, condition, 1)};
    for (int i = 0; i < 2; i++) {
        m->active = build_binary(b, OP_AND, outer.active, conditions[i]);
        m->is_masked = true;
        rewrite_contents(r, choice->blocks[i]);
    }
    *m = outer;
    for (int i = 0; i < choice->nresults; i++) {
        Value *first = for_each_program(r, choice->blocks[0]->last->args[i]);
        Value *second = for_each_program(r, choice->blocks[1]->last->args[i]);
        rewrite_as(r, choice->results[i], build_select(b, spread(b, condition, &first->type), first, second));
    }
}

static void branch_together(Rewriter *r, const Inst *choice)
{
    Builder *b = &r->b;
    Block *outer = b->block, *branches[2];
    for (int i = 0; i < 2; i++) {
        const Block *old = choice->blocks[i];
        b->block = branches[i] = new_block(b->kernel, outer, 0, NULL);
        rewrite_contents(r, old);
        Value **yielded = rewritten_list(r, choice->nresults, old->last->args, 0);
        for (int j = 0; j < choice->nresults; j++)
            yielded[j] = passed_on(r, old->last->args[j], choice->results[j]);
        build_yield(b, choice->nresults, yielded);
    }
    b->block = outer;
    Value *condition = rewritten(r, choice->args[0]);
    Inst *made = build_inst(b, OP_IF, 1, &condition, choice->nresults, result_types(r, choice), &choice->attr);
    attach_block(made, branches[0]);
    attach_block(made, branches[1]);
    define_results(r, choice, made);
}

/* ---- Loops ---- */

static void loop_together(Rewriter *r, const Inst *loop)
{
    Builder *b = &r->b;
    Carried carried = loop_carried(loop);
    const Block *old = loop->blocks[0];
    Value **args = rewritten_list(r, loop->nargs, loop->args, 0);
    Type *results = result_types(r, loop), *params = NEW_ARRAY(b->kernel->ctx, Type, old->nparams);
    params[0] = old->params[0]->type;
    for (int i = 0; i < carried.count; i++) {
        args[FOR_CARRIED + i] = passed_on(r, carried.init[i], loop->results[i]);
        params[1 + i] = results[i];
    }
    Block *outer = b->block, *body = b->block = new_block(b->kernel, outer, old->nparams, params);
    for (int i = 0; i < old->nparams; i++)
        rewrite_as(r, old->params[i], body->params[i]);
    rewrite_contents(r, old);
    Value **next = NEW_ARRAY(b->kernel->ctx, Value *, carried.count);
    for (int i = 0; i < carried.count; i++)
        next[i] = passed_on(r, carried.next[i], loop->results[i]);
    build_yield(b, carried.count, next);
    b->block = outer;
    Inst *made = build_inst(b, OP_FOR, loop->nargs, args, loop->nresults, results, &loop->attr);
    attach_block(made, body);
    define_results(r, loop, made);
}

/* ---- Other instructions ---- */

Attr with_axes_moved(const Inst *inst)
{
    Attr attr = inst->attr;
    if (inst->op == OP_PERMUTE) {
        attr.list[0] = 0;
        for (int axis = 0; axis < inst->args[0]->type.rank; axis++)
            attr.list[1 + axis] = 1 + inst->attr.list[axis];
    }
    attr.axis += inst->op == OP_SLICE || inst->op == OP_CONCAT || inst->op == OP_GATHER || inst->op == OP_REDUCE ||
                 inst->op == OP_SCAN;
    return attr;
}

static void add_axis(Rewriter *r, const Inst *inst)
{
    const Merger *m = r->data;
    Builder *b = &r->b;
    Value **args = NEW_ARRAY(b->kernel->ctx, Value *, inst->nargs);
    for (int i = 0; i < inst->nargs; i++)
        args[i] = for_each_program(r, inst->args[i]);
    const Type *types = result_types(r, inst);
    Attr attr = with_axes_moved(inst);
    if (inst->op == OP_LOAD || inst->op == OP_STORE)
        args[ARG_MASK] = build_binary(b, OP_AND, args[ARG_MASK], spread(b, m->active, &args[ARG_MASK]->type));
    if (inst->op == OP_BROADCAST && !inst->args[0]->type.rank) {
        rewrite_as(r, inst->results[0], spread(b, args[0], types));
    } else if (inst->nresults == 1 && !inst->nblocks) {
        rewrite_as(r, inst->results[0], build(b, inst->op, types[0], inst->nargs, args, &attr));
    } else {
        Block *combiner = inst->nblocks ? copy_block(r, inst->blocks[0], b->block) : NULL;
        Inst *made = build_inst(b, inst->op, inst->nargs, args, inst->nresults, types, &attr);
        if (combiner)
            attach_block(made, combiner);
        define_results(r, inst, made);
    }
}

/* The mask changes nothing, and tells the analysis that the first is a multiple of the count. */
static void number_programs(Builder *b, Merger *m)
{
    Type i32 = scalar_type(TY_I32);
    Value *first = build(b, OP_FIRST_PROGRAM, i32, 0, NULL, &(Attr){.axis = m->axis, .count = m->count});
    first = build_with_int(b, OP_AND, first, INT32_MAX / m->count * m->count);
    Value *end = build(b, OP_NUM_PROGRAMS, i32, 0, NULL, &(Attr){.axis = m->axis}), *offsets = build_iota(b, m->count);
    m->ids = build_binary(b, OP_ADD, build_broadcast(b, first, 1, &m->count), offsets);
    m->active = build_binary(b, OP_LT, m->ids, build_broadcast(b, end, 1, &m->count));
}

static bool merge_inst(Rewriter *r, Inst *inst)
{
    Merger *m = r->data;
    if (!m->ids)
        number_programs(&r->b, m);
    bool varies = (inst->nresults && m->varies[inst->results[0]->id]) || (m->is_masked && inst->op == OP_STORE);
    for (int i = 0; i < inst->nargs; i++)
        varies |= m->varies[inst->args[i]->id];
    if (inst->op == OP_IF)
        (m->varies[inst->args[0]->id] ? run_both_branches : branch_together)(r, inst);
    else if (inst->op == OP_FOR)
        loop_together(r, inst);
    else if (inst->op == OP_ASSUME)
        return varies || m->is_masked;
    else if (!varies)
        return false;
    else if (inst->op == OP_PROGRAM_ID)
        rewrite_as(r, inst->results[0], m->ids);
    else if (inst->op == OP_ALIGNED)
        rewrite_as(r, inst->results[0], rewritten(r, inst->args[0]));
    else
        add_axis(r, inst);
    return true;
}

void merge_programs(Kernel *kernel, Schedule *s)
{
    if (!s->fit.merged)
        return;
    Neighbours n = survey_neighbours(kernel, analyze_effects(kernel), s->fit.merged_axis);
    ENSURE(s->ctx, !n.obstacle);
    rewrite_kernel(kernel, merge_inst, &(Merger){.count = s->fit.merged, .axis = n.axis, .varies = n.varies});
}
