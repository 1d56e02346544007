/* Make the kernel test its own hints, as the checking interpreter does. A false one prints the offending value, and
 * fails an assertion at its line. */
#include "ir/rewrite.h"
#include "opt/opt.h"
#include "support/bits.h"
#include "support/text.h"

typedef struct {
    Builder *b;
    const Attr *attr;
    Value *number;   /* the hinted value as integers */
    Value *compared; /* the same, cut to 32 bits where that tells neighbours apart: a gather goes through memory */
    int unit;        /* between contiguous elements */
} Hinted;

static Value *and_not(Builder *b, Value *x, Value *y)
{
    return build_binary(b, OP_AND, x, build_with_int(b, OP_XOR, y, 1));
}

typedef struct {
    Value *holds, *witness;
} Finding;

/* Whether it holds anywhere, and the witness at one such place. */
static Finding find_any(Builder *b, Finding found)
{
    for (int rank = found.holds->type.rank; rank > 0; rank--) {
        const Type scalars[] = {scalar_type(TY_I1), element_type(found.witness->type), scalar_type(TY_I1),
                                element_type(found.witness->type)};
        Block *outer = b->block, *combiner = b->block = new_block(b->kernel, outer, COUNT_OF(scalars), scalars);
        Value **p = combiner->params;
        Value *holds = build_binary(b, OP_OR, p[0], p[2]), *witness = build_select(b, p[0], p[1], p[3]);
        Value *combined[] = {holds, witness};
        build_yield(b, COUNT_OF(combined), combined);
        b->block = outer;

        const int *shape = found.holds->type.shape;
        const Type types[] = {with_shape(scalars[0], rank - 1, shape), with_shape(scalars[1], rank - 1, shape)};
        Value *args[] = {found.holds, found.witness};
        Inst *reduce = build_inst(b, OP_REDUCE, 2, args, 2, types, &(Attr){.axis = rank - 1});
        attach_block(reduce, combiner);
        found = (Finding){reduce->results[0], reduce->results[1]};
    }
    return found;
}

static Value *everywhere(const Hinted *h, Value *scalar)
{
    return build_broadcast(h->b, scalar, h->number->type.rank, h->number->type.shape);
}

static Value *nowhere(const Hinted *h)
{
    return everywhere(h, build_bits(h->b, scalar_type(TY_I1), 0));
}

static Value *position(const Hinted *h, int axis)
{
    const Type *type = &h->number->type;
    return build_along_axis(h->b, build_iota(h->b, type->shape[axis]), axis, type->rank, type->shape);
}

/* Where an element is `step` more than the one before it. The first counts as its own predecessor. */
static Value *follows(const Hinted *h, int axis, int step)
{
    Builder *b = h->b;
    Value *args[] = {h->compared, build_with_int(b, OP_MAX, build_with_int(b, OP_SUB, position(h, axis), 1), 0)};
    Value *before = build(b, OP_GATHER, h->compared->type, 2, args, &(Attr){.axis = axis});
    return build_with_int(b, OP_EQ, build_binary(b, OP_SUB, h->compared, before), step);
}

static Value *breaks_runs(const Hinted *h, int axis, int length, int step)
{
    if (length < 2 || h->number->type.shape[axis] < 2)
        return nowhere(h);
    Value *is_inside = build_with_int(h->b, OP_NE, build_with_int(h->b, OP_REM, position(h, axis), length), 0);
    return and_not(h->b, is_inside, follows(h, axis, step));
}

static Value *is_no_multiple(const Hinted *h, int axis)
{
    Value *wide = build_cast(h->b, h->number, scalar_is_signed(h->number->type.scalar) ? TY_I64 : TY_U64);
    return build_with_int(h->b, OP_NE, build_with_int(h->b, OP_REM, wide, max_int(h->attr->list[axis], 1)), 0);
}

/* By the rule in ops.h. */
static Value *breaks_multiples(const Hinted *h)
{
    Builder *b = h->b;
    const Type *type = &h->number->type;
    Value *at_starts = nowhere(h), *any_paired = nowhere(h), *continues = nowhere(h), *alone = nowhere(h);
    for (int axis = 0; axis < max_int(type->rank, 1); axis++) {
        Value *wrong = is_no_multiple(h, axis);
        alone = build_binary(b, OP_OR, alone, wrong);
        if (type->shape[axis] < 2)
            continue;
        Value *unpaired = find_any(b, (Finding){breaks_runs(h, axis, 2, h->unit), h->compared}).holds;
        Value *paired = everywhere(h, build_with_int(b, OP_XOR, unpaired, 1)), *continued = follows(h, axis, h->unit);
        at_starts = build_binary(b, OP_OR, at_starts, and_not(b, build_binary(b, OP_AND, paired, wrong), continued));
        any_paired = build_binary(b, OP_OR, any_paired, paired);
        continues = build_binary(b, OP_OR, continues, continued);
    }
    return build_select(b, any_paired, at_starts, and_not(b, alone, continues));
}

/* If it `fails`, print each value after its label, and stop. */
static void report(Builder *b, Value *fails, const char *complaint, const Compared *values, const char *const *labels,
                   bool in_hex)
{
    Block *outer = b->block, *branches[2];
    for (int i = 0; i < 2; i++) {
        b->block = branches[i] = new_block(b->kernel, outer, 0, NULL);
        for (int j = 0; i == 0 && j < values->count; j++)
            build_inst(b, OP_PRINT, 1, &values->items[j], 0, NULL, &(Attr){.text = labels[j], .hex = in_hex});
        if (i == 0)
            build_inst(b, OP_ASSERT, 1, (Value *[]){build_bits(b, fails->type, 0)}, 0, NULL,
                       &(Attr){.text = complaint});
        build_yield(b, 0, NULL);
    }
    b->block = outer;
    Inst *choice = build_inst(b, OP_IF, 1, &fails, 0, NULL, NULL);
    attach_block(choice, branches[0]);
    attach_block(choice, branches[1]);
}

static void report_hint(Builder *b, Finding found, const Attr *hint, bool is_address)
{
    static const char *const names[] = {"multiple_of", "max_contiguous", "max_constancy"};
    const char *complaint = format_string(b->kernel->ctx, "false hint: %s", names[hint->hint]);
    const char *label = format_string(b->kernel->ctx, " %s does not hold of ", complaint);
    report(b, found.holds, complaint, &(Compared){1, {found.witness}}, &label, is_address);
}

static void test_assumption(Builder *b, Value *condition)
{
    Compared values = compared_in(condition);
    const char *labels[COUNT_OF(values.items)];
    for (int i = 0; i < values.count; i++)
        labels[i] = format_string(b->kernel->ctx, " false assumption: %s is ",
                                  values.items[i]->name ? values.items[i]->name : "a value compared");
    report(b, build_with_int(b, OP_XOR, condition, 1), "false assumption", &values, labels, false);
}

static void test_hint(Builder *b, Value *x, const Attr *attr)
{
    Scalar scalar = x->type.scalar;
    bool is_float = scalar_is_float(scalar), is_address = scalar == TY_PTR;
    if (is_float && attr->hint != HINT_CONSTANT)
        return;
    Hinted h = {b, attr, .number = x, .unit = is_address ? scalar_bytes(x->type.pointee) : 1};
    if (is_float || is_address)
        h.number = build_bitcast(b, x, scalar_type(int_scalar(scalar_bits(scalar), false)));
    bool resizes = scalar == TY_I1 || (scalar_bits(scalar) == 64 && !is_float);
    h.compared = resizes ? build_cast(b, h.number, TY_U32) : h.number;

    Value *wrong = attr->hint == HINT_MULTIPLE_OF ? breaks_multiples(&h) : nowhere(&h);
    for (int axis = 0; attr->hint != HINT_MULTIPLE_OF && axis < x->type.rank; axis++)
        wrong = build_binary(b, OP_OR, wrong,
                             breaks_runs(&h, axis, attr->list[axis], attr->hint == HINT_CONTIGUOUS ? h.unit : 0));
    report_hint(b, find_any(b, (Finding){wrong, is_float ? x : h.number}), attr, is_address);
}

static bool add_test(Rewriter *r, Inst *inst)
{
    if (inst->op == OP_HINT)
        test_hint(&r->b, rewritten(r, inst->args[0]), &inst->attr);
    if (inst->op != OP_ASSUME)
        return false;
    test_assumption(&r->b, rewritten(r, inst->args[0]));
    return true;
}

void check_hints(Kernel *kernel)
{
    remove_dead_code(kernel); /* a hint that nothing uses promises nothing */
    rewrite_kernel(kernel, add_test, NULL);
}
