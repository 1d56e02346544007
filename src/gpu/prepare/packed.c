/* For kernels that unpack quantised weights on the way to a dot. They read `packed[k // 8, n]`, which names each word
 * eight times, and would give each a place of its own in a ring. Such a load becomes a smaller one and a broadcast. */
#include "analysis/facts.h"
#include "gpu/prepare/prepare.h"
#include "ir/rewrite.h"

typedef struct {
    Schedule *s;
    const ValueFacts *facts;
} Thinner;

/* `x` with `axis` split in two, of which the second has the extent `inner`. */
static Value *split_axis(Builder *b, Value *x, int axis, int inner)
{
    int shape[MAX_RANK], rank = 0;
    for (int i = 0; i < x->type.rank; i++) {
        shape[rank++] = i == axis ? x->type.shape[i] / inner : x->type.shape[i];
        if (i == axis)
            shape[rank++] = inner;
    }
    return build_reshape(b, x, rank, shape);
}

static Value *every_nth(Builder *b, Value *x, int axis, int n)
{
    Type thin = x->type;
    thin.shape[axis] /= n;
    Value *groups = split_axis(b, x, axis, n);
    Type firsts = groups->type;
    firsts.shape[axis + 1] = 1;
    return build_reshape(b, build(b, OP_SLICE, firsts, 1, &groups, &(Attr){.axis = axis + 1}), thin.rank, thin.shape);
}

static Value *repeated(Builder *b, Value *x, int axis, int n)
{
    Type whole = x->type;
    whole.shape[axis] *= n;
    Value *firsts = split_axis(b, x, axis, 1);
    Type groups = firsts->type;
    groups.shape[axis + 1] = n;
    return build_reshape(b, build_broadcast(b, firsts, groups.rank, groups.shape), whole.rank, whole.shape);
}

static bool load_once(Rewriter *r, const Inst *load)
{
    const Value *result = load->results[0];
    const Type *type = &result->type;
    const Thinner *t = r->data;
    uint32_t steady = constant_along(&t->facts[result->id].proved);
    if (!steady || type->rank == MAX_RANK || !decide(t->s, USE_THIN_LOADS, load->loc, NULL, NULL))
        return false;
    Value **args = rewritten_list(r, load->nargs, load->args, 0);
    int runs[MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++) {
        runs[axis] = (int)lowest_bit(~gather_bits(steady, axis_mask(type, axis)));
        for (int i = 0; i < load->nargs && runs[axis] > 1; i++)
            args[i] = every_nth(&r->b, args[i], axis, runs[axis]);
    }
    Value *loaded = build(&r->b, OP_LOAD, args[ARG_VALUE]->type, load->nargs, args, &load->attr);
    for (int axis = 0; axis < type->rank; axis++)
        if (runs[axis] > 1)
            loaded = repeated(&r->b, loaded, axis, runs[axis]);
    rewrite_as(r, result, loaded);
    return true;
}

/* Pipelining carries the loop's index in a variable, whose sign is not known. A shift steps evenly regardless. */
static bool divide_by_shifting(Rewriter *r, const Inst *division)
{
    const Thinner *t = r->data;
    const Value *x = division->args[0];
    int64_t divisor;
    if (!x->type.rank || !scalar_is_int(x->type.scalar) || t->facts[x->id].range.low < 0 ||
        !constant_int(division->args[1], &divisor) || divisor <= 0 || !is_power_of_two((uint64_t)divisor))
        return false;
    bool is_quotient = division->op == OP_DIV;
    rewrite_as(r, division->results[0],
               build_with_int(&r->b, is_quotient ? OP_SHR : OP_AND, rewritten(r, x),
                              is_quotient ? trailing_zeros((uint64_t)divisor) : divisor - 1));
    return true;
}

static bool thin_inst(Rewriter *r, Inst *inst)
{
    if (inst->op == OP_DIV || inst->op == OP_REM)
        return is_in_loop(inst) && divide_by_shifting(r, inst);
    return inst->op == OP_LOAD && inst->parent->owner && load_once(r, inst);
}

typedef struct {
    bool has_dot, divides;
} Survey;

static void survey_block(Survey *survey, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            survey_block(survey, inst->blocks[i]);
        survey->has_dot |= inst->op == OP_DOT;
        survey->divides |= (inst->op == OP_DIV || inst->op == OP_SHR) && inst->results[0]->type.rank > 0 &&
                           scalar_is_int(inst->results[0]->type.scalar);
    }
}

void thin_packed_loads(Kernel *kernel, Schedule *s)
{
    Survey survey = {0};
    survey_block(&survey, kernel->body);
    if (survey.has_dot && survey.divides)
        rewrite_kernel(kernel, thin_inst, &(Thinner){s, analyze_facts(kernel)});
}
