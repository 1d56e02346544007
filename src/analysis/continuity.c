#include "analysis/continuity.h"

#include "analysis/polynomial.h"

enum { LOST = -2, MOST_VISITS = 2000, MOST_SMALL = 1 << 16 };

typedef struct {
    const Inst *loop;
    int visits;
} Survey;

int continued_axis(const Inst *inst, int axis)
{
    const Type *from = &inst->args[0]->type, *to = &inst->results[0]->type;
    if (axis == NOT_ALONG || !has_flag(inst, VIEW))
        return axis;
    if (inst->op == OP_BROADCAST)
        return from->rank && from->shape[axis] > 1 ? axis : NOT_ALONG;
    for (int i = 0; inst->op == OP_RESHAPE && i < from->rank; i++)
        if (from->shape[i] == to->shape[axis] && elements_after(from, i) == elements_after(to, axis))
            return i;
    return inst->op == OP_PERMUTE ? inst->attr.list[axis] : LOST;
}

static bool is_outside(const Survey *survey, const Value *value)
{
    return !block_within(value->block, survey->loop->blocks[0]);
}

/* What each trip adds to a carried scalar, or NULL. */
static Value *step_of_counter(const Survey *survey, int i)
{
    Carried carried = loop_carried(survey->loop);
    const Inst *sum = carried.next[i]->def;
    bool counts = sum && (sum->op == OP_ADD || sum->op == OP_ADDPTR) && sum->args[0] == carried.param[i] &&
                  !sum->args[0]->type.rank && !scalar_is_float(sum->args[0]->type.scalar) &&
                  is_outside(survey, sum->args[1]);
    return counts ? sum->args[1] : NULL;
}

static bool is_small(const Polynomial *p)
{
    return !p->count ||
           (p->count == 1 && !p->terms[0].count && p->terms[0].coefficient + MOST_SMALL <= 2 * (uint64_t)MOST_SMALL);
}

static bool add_drift(Survey *survey, Polynomial *sum, const Value *value, int axis, Monomial factor);

static bool has_no_drift(Survey *survey, const Value *value, int axis)
{
    Polynomial drift = {0};
    return add_drift(survey, &drift, value, axis, (Monomial){.coefficient = 1}) && !drift.count && !drift.overflowed;
}

/* An index that drifts little is taken not to wrap from one trip to the next. */
static bool add_small_drift(Survey *survey, Polynomial *sum, const Value *value, int axis, const Monomial *factor)
{
    Polynomial drift = {0};
    bool is_known = add_drift(survey, &drift, value, axis, (Monomial){.coefficient = 1});
    add_multiple(sum, &drift, factor);
    return is_known && is_small(&drift) &&
           (!drift.count || value->type.scalar == TY_I32 || value->type.scalar == TY_I64);
}

static bool add_drift_of_result(Survey *survey, Polynomial *sum, const Inst *inst, int axis, Monomial factor)
{
    Value *const *args = inst->args;
    Scalar scalar = inst->results[0]->type.scalar;
    Monomial negated = factor;
    negated.coefficient = -factor.coefficient;
    if (has_flag(inst, VIEW) || inst->op == OP_ALIGNED)
        return add_drift(survey, sum, args[0], continued_axis(inst, axis), factor);
    bool is_index = scalar == TY_I32 || scalar == TY_I64 || scalar == TY_PTR;
    if (is_index && (inst->op == OP_ADD || inst->op == OP_SUB || inst->op == OP_ADDPTR))
        return add_drift(survey, sum, args[0], axis, factor) &&
               add_drift(survey, sum, args[1], axis, inst->op == OP_SUB ? negated : factor);
    for (int side = 0; is_index && inst->op == OP_MUL && side < 2; side++) {
        Value *scale = uniform_source(args[side]);
        if (scale && is_outside(survey, scale))
            return multiply_by_scalar(&factor, scale) && add_drift(survey, sum, args[!side], axis, factor);
    }
    if (inst->op == OP_CAST && scalar == TY_I64)
        return add_small_drift(survey, sum, args[0], axis, &factor);
    if (is_comparison(inst->op)) {
        Polynomial difference = {0};
        return add_small_drift(survey, &difference, args[0], axis, &(Monomial){.coefficient = 1}) &&
               add_small_drift(survey, &difference, args[1], axis, &(Monomial){.coefficient = UINT64_MAX}) &&
               !difference.count;
    }
    bool is_plain = has_flag(inst, LANEWISE) && inst->op != OP_ASM;
    for (int i = 0; is_plain && i < inst->nargs; i++)
        is_plain = has_no_drift(survey, args[i], axis);
    return is_plain;
}

/* sum += factor * drift. False if it has no regular one. */
static bool add_drift(Survey *survey, Polynomial *sum, const Value *value, int axis, Monomial factor)
{
    const Inst *def = value->def, *loop = survey->loop;
    if (axis == LOST || survey->visits++ > MOST_VISITS)
        return false;
    if (axis == NOT_ALONG && (is_outside(survey, value) || defined_by(value, OP_IOTA) || defined_by(value, OP_CONST)))
        return true;
    if (def && def->op != OP_IOTA)
        return def->nargs && !def->nblocks && add_drift_of_result(survey, sum, def, axis, factor);
    if (def) {
        factor.coefficient *= -(uint64_t)value->type.shape[0];
    } else {
        Value *step = value->block != loop->blocks[0] ? NULL
                      : value->index                  ? step_of_counter(survey, value->index - 1)
                                                      : loop->args[FOR_STEP];
        if (!step || !multiply_by_scalar(&factor, step))
            return false;
    }
    add_monomial(sum, &factor);
    return true;
}

bool continues_along(const Inst *loop, const Value *value, int axis)
{
    return has_no_drift(&(Survey){loop, 0}, value, axis);
}
