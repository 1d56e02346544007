/* Each of several CTAs runs a program on a part of its tiles (schedule/cuts.h). An instruction is built once for each
 * cut in which it is wanted. Only an IOTA knows which part it is in. */
#include "gpu/schedule/cuts.h"
#include "gpu/transform/parts.h"

typedef struct {
    const Cuts *cuts;
    Value ***made;            /* by id, one for each cut that is wanted */
    Value *place[DIRECTIONS]; /* of this CTA among the parts */
} Splitter;

static Value *in_cut(const Rewriter *r, const Value *old, Cut cut)
{
    const Splitter *p = r->data;
    return old->type.rank ? p->made[old->id][find_cut(&p->cuts->wanted[old->id], cut)] : rewritten(r, old);
}

static void define(Rewriter *r, const Value *old, Cut cut, Value *value)
{
    const Splitter *p = r->data;
    const CutList *list = &p->cuts->wanted[old->id];
    if (!p->made[old->id])
        p->made[old->id] = NEW_ARRAY(r->b.kernel->ctx, Value *, list->count);
    p->made[old->id][find_cut(list, cut)] = value;
    rewrite_as(r, old, value);
}

static Cut only_cut(const Rewriter *r, const Value *old)
{
    return ((const Splitter *)r->data)->cuts->wanted[old->id].items[0];
}

/* ---- Branches and loops, whose values each have one cut ---- */

static Type *types_in_cuts(const Rewriter *r, int count, Value *const *old)
{
    Type *types = NEW_ARRAY(r->b.kernel->ctx, Type, count);
    for (int i = 0; i < count; i++)
        types[i] = cut_type(((const Splitter *)r->data)->cuts, old[i]->type, only_cut(r, old[i]));
    return types;
}

/* The operands of `inst`, whose last ones become the results of `control`. */
static Value **passed_values(const Rewriter *r, const Inst *inst, const Inst *control)
{
    Value **values = NEW_ARRAY(r->b.kernel->ctx, Value *, inst->nargs);
    for (int i = 0; i < inst->nargs; i++) {
        const Value *old = inst->args[i];
        values[i] =
            in_cut(r, old, old->type.rank ? only_cut(r, control->results[i + control->nresults - inst->nargs]) : WHOLE);
    }
    return values;
}

static void split_control(Rewriter *r, const Inst *inst)
{
    Builder *b = &r->b;
    Block *outer = b->block, *blocks[2] = {0};
    for (int i = 0; i < inst->nblocks; i++) {
        const Block *old = inst->blocks[i];
        b->block = blocks[i] = new_block(b->kernel, inst->op == OP_WHILE && i ? blocks[0] : outer, old->nparams,
                                         types_in_cuts(r, old->nparams, old->params));
        for (int j = 0; j < old->nparams; j++)
            define(r, old->params[j], only_cut(r, old->params[j]), blocks[i]->params[j]);
        rewrite_contents(r, old);
        build_yield(b, old->last->nargs, passed_values(r, old->last, inst));
    }
    b->block = outer;
    Inst *made = build_inst(b, inst->op, inst->nargs, passed_values(r, inst, inst), inst->nresults,
                            types_in_cuts(r, inst->nresults, inst->results), &inst->attr);
    for (int i = 0; i < inst->nblocks; i++)
        attach_block(made, blocks[i]);
    for (int i = 0; i < inst->nresults; i++)
        define(r, inst->results[i], only_cut(r, inst->results[i]), made->results[i]);
}

/* ---- Other instructions ---- */

static Value **operands_in_cut(const Rewriter *r, const Inst *inst, Cut cut)
{
    Value **args = NEW_ARRAY(r->b.kernel->ctx, Value *, inst->nargs);
    for (int i = 0; i < inst->nargs; i++)
        args[i] = in_cut(r, inst->args[i], cut_of_operand(((const Splitter *)r->data)->cuts, inst, i, cut));
    return args;
}

static Value *part_of_iota(Builder *b, const Splitter *p, int extent, Cut cut)
{
    Value *iota = build_iota(b, extent);
    for (int d = 0; d < DIRECTIONS; d++) {
        int parts = p->cuts->parts[d], run = run_of_part(p->cuts, extent * parts, parts);
        if (cut.axes[d] == NO_AXIS)
            continue;
        if (run < extent) {
            int shape[] = {extent / run, run};
            Value *turns = build_with_int(b, OP_MUL, build_iota(b, shape[0]), (int64_t)run * parts);
            turns = build_along_axis(b, turns, 0, 2, shape);
            iota = build_along_axis(b, build_iota(b, run), 1, 2, shape);
            iota = build_reshape(b, build_binary(b, OP_ADD, turns, iota), 1, &extent);
        }
        iota =
            build_binary(b, OP_ADD, build_broadcast(b, build_with_int(b, OP_MUL, p->place[d], run), 1, &extent), iota);
    }
    return iota;
}

static Inst *build_like(Rewriter *r, const Inst *inst, Value *const *args, const Type *types, const Attr *attr)
{
    Block *combiner = inst->nblocks ? copy_block(r, inst->blocks[0], r->b.block) : NULL;
    Inst *made = build_inst(&r->b, inst->op, inst->nargs, args, inst->nresults, types, attr);
    if (combiner)
        attach_block(made, combiner);
    return made;
}

/* The bits that choose the part come last in a fixed order, so the parts' results are combined from the lowest up. */
static Inst *reduce_across_parts(Rewriter *r, const Inst *reduce, Value **args, const Type *types)
{
    const Cuts *cuts = ((const Splitter *)r->data)->cuts;
    Builder *b = &r->b;
    int parts = cuts->parts[1];
    uint32_t kept = (uint32_t)(cuts->crossed - 1) & ~(uint32_t)((parts - 1) * run_of_part(cuts, cuts->crossed, parts));
    Attr attr = reduce->attr;
    attr.first_bits = (int)gather_bits((uint32_t)attr.first_bits, kept);
    attr.next_bits = (int)gather_bits((uint32_t)attr.next_bits, kept);
    Value **all = build_exchange(b, parts, reduce->nargs, build_like(r, reduce, args, types, &attr)->results, types);
    for (int i = 0; i < reduce->nargs; i++, all += parts) {
        Type row = reduce->args[i]->type;
        row.shape[attr.axis] = 1;
        for (int rank = 0; rank < parts; rank++)
            all[rank] = build_reshape(b, all[rank], row.rank, row.shape);
        args[i] = build_joined(b, parts, all, attr.axis);
    }
    attr.first_bits = attr.next_bits = 0;
    return build_like(r, reduce, args, types, &attr);
}

static void build_in_cut(Rewriter *r, const Inst *inst, Cut cut)
{
    const Splitter *p = r->data;
    Builder *b = &r->b;
    Value **args = operands_in_cut(r, inst, cut);
    Type *types = NEW_ARRAY(b->kernel->ctx, Type, inst->nresults);
    for (int i = 0; i < inst->nresults; i++)
        types[i] = cut_type(p->cuts, inst->results[i]->type, cut);
    if (inst->op == OP_IOTA) {
        define(r, inst->results[0], cut, part_of_iota(b, p, types->shape[0], cut));
    } else if (inst->nresults == 1 && !inst->nblocks) {
        define(r, inst->results[0], cut, build(b, inst->op, types[0], inst->nargs, args, &inst->attr));
    } else {
        const Inst *made = is_crossed(p->cuts, inst, cut) ? reduce_across_parts(r, inst, args, types)
                                                          : build_like(r, inst, args, types, &inst->attr);
        for (int i = 0; i < inst->nresults; i++)
            define(r, inst->results[i], cut, made->results[i]);
    }
}

static void split_store(Rewriter *r, const Inst *store)
{
    const Splitter *p = r->data;
    Builder *b = &r->b;
    Cut cut = cut_of_store(p->cuts, store);
    Value **args = operands_in_cut(r, store, cut);
    for (int d = 0; d < DIRECTIONS; d++)
        if (cut.axes[d] == NO_AXIS && p->cuts->parts[d] > 1)
            args[ARG_MASK] = build_first_only(b, args[ARG_MASK], p->place[d]);
    build_inst(b, OP_STORE, store->nargs, args, 0, NULL, &store->attr);
}

static void locate_part(Builder *b, Splitter *p)
{
    const int *parts = p->cuts->parts;
    Value *part = build_part(b, parts[0] * parts[1]);
    p->place[1] = build_with_int(b, OP_AND, part, parts[1] - 1);
    p->place[0] =
        build_with_int(b, OP_AND, build_with_int(b, OP_SHR, part, trailing_zeros((uint64_t)parts[1])), parts[0] - 1);
}

static bool split_inst(Rewriter *r, Inst *inst)
{
    Splitter *p = r->data;
    if (!p->place[0])
        locate_part(&r->b, p);
    if (inst->op == OP_IF || is_loop(inst)) {
        split_control(r, inst);
    } else if (inst->op == OP_STORE) {
        split_store(r, inst);
    } else if (inst->nresults) {
        const CutList *list = &p->cuts->wanted[inst->results[0]->id];
        for (int i = 0; i < list->count; i++)
            build_in_cut(r, inst, list->items[i]);
    }
    return inst->nresults || inst->nblocks || inst->op == OP_STORE;
}

void split_programs(Kernel *kernel, Schedule *s)
{
    for (int i = 0; i < s->fit.meetings.count; i++) {
        Inst *next = s->fit.meetings.items[i], *barrier = new_inst(kernel, OP_CLUSTER_BARRIER, 0, NULL, 0, NULL, NULL);
        barrier->loc = next->loc;
        insert_inst(next->parent, next, barrier);
    }
    if (s->fit.cuts)
        rewrite_kernel(kernel, split_inst,
                       &(Splitter){.cuts = s->fit.cuts, .made = NEW_ARRAY(kernel->ctx, Value **, kernel->nvalues)});
}
