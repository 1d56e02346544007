/* Arithmetic on values that step evenly along a run. Sums and products by a uniform factor stay linear however they
 * wrap. The other ops are linear or constant only piecewise, so they end the run where the piece ends; that pays only
 * for addresses and masks. */
#include "cpu/nest.h"

enum { LEAST_PERIOD = 4 }; /* shorter runs cost more than a loop over single elements */

static const char *step_of(Term term)
{
    return term.kind == LINEAR ? term.step : "0";
}

/* End the run before `x` leaves the range from `low` to `high`, in which it begins. */
static void keep_within(Nest *nest, Term x, const char *low, const char *high)
{
    c_line(nest->e, "n = run_within(n, %s, (u64)%s - (u64)(%s), (u64)(%s) - (u64)%s);", x.step, x.text, low, high,
           x.text);
    nest->has_runs = true;
}

static void keep_from_wrapping(Nest *nest, Term x, Scalar scalar)
{
    if (x.kind == LINEAR && scalar_bits(scalar) < 64)
        keep_within(nest, x, least_text(nest->e, scalar), greatest_text(nest->e, scalar));
}

/* End the run where `x < y`, or `x <= y`, changes. Just one of the two is LINEAR. */
static void keep_order(Nest *nest, Scalar scalar, Term x, Term y, bool or_equal)
{
    Emitter *e = nest->e;
    if (x.kind != LINEAR) {
        keep_order(nest, scalar, y, x, !or_equal);
        return;
    }
    const char *below = new_variable(e, "i1", TEXT(e, "%s %s %s", x.text, or_equal ? "<=" : "<", y.text));
    keep_within(nest, x, TEXT(e, "%s ? %s : %s%s", below, least_text(e, scalar), y.text, or_equal ? " + 1" : ""),
                TEXT(e, "%s ? %s%s : %s", below, y.text, or_equal ? "" : " - 1", greatest_text(e, scalar)));
}

/* End the run where the quotient of `x` by `period` changes. Negative numbers go one by one. */
static void keep_quotient(Nest *nest, Scalar scalar, Term x, const char *period)
{
    Emitter *e = nest->e;
    c_line(e, "if (%s >= 0 && %s > 0) {", x.text, period);
    const char *rest = TEXT(e, "%s < %s ? %s : %s %% %s", x.text, period, x.text, x.text, period);
    keep_within(nest, x, "0", greatest_text(e, scalar));
    keep_within(nest, (Term){.text = new_variable(e, c_type(scalar), rest), .step = x.step}, "0",
                TEXT(e, "%s - 1", period));
    c_line(e, "} else {");
    c_line(e, "n = 1;");
    c_line(e, "}");
}

/* The period of `x / y`, `x % y`, `x >> y` or `x & y` in x, or NULL if it has none that is worth following. */
static const char *period_of(Emitter *e, const Inst *inst, Term y)
{
    Scalar scalar = inst->args[0]->type.scalar;
    uint64_t period;
    if (!constant_bits(inst->args[1], &period))
        return inst->op == OP_DIV || inst->op == OP_REM ? y.text : NULL;
    if (inst->op == OP_SHR)
        period = period < 64 ? (uint64_t)1 << period : 0;
    if (inst->op == OP_AND)
        period = period & (period + 1) ? 0 : period + 1;
    return period >= LEAST_PERIOD && !(period >> (scalar_bits(scalar) - 1)) ? constant_text(e, scalar, period) : NULL;
}

/* The result's step, "" if it is uniform, or NULL. */
static const char *piecewise_step(Nest *nest, const Inst *inst, Term x, Term y)
{
    Emitter *e = nest->e;
    Scalar scalar = inst->args[0]->type.scalar;
    if (inst->op == OP_CAST) {
        keep_from_wrapping(nest, x, scalar);
        return x.step;
    }
    if (inst->op == OP_ADDPTR) {
        keep_from_wrapping(nest, y, inst->args[1]->type.scalar);
        return TEXT(e, "%s + (i64)%s * %d", step_of(x), step_of(y), scalar_bytes(inst->args[0]->type.pointee));
    }
    if (x.kind == y.kind)
        return NULL;
    switch (inst->op) {
    case OP_LT:
    case OP_LE: keep_order(nest, scalar, x, y, inst->op == OP_LE); return "";
    case OP_MIN:
    case OP_MAX:
        keep_order(nest, scalar, x, y, false);
        return TEXT(e, "%s %s %s ? %s : %s", x.text, inst->op == OP_MIN ? "<" : ">=", y.text, step_of(x), step_of(y));
    case OP_DIV:
    case OP_REM:
    case OP_SHR:
    case OP_AND: {
        const char *period = x.kind == LINEAR ? period_of(e, inst, y) : NULL;
        if (!period)
            return NULL;
        keep_quotient(nest, scalar, x, period);
        return inst->op == OP_DIV || inst->op == OP_SHR ? "" : x.step;
    }
    default: return NULL;
    }
}

static const char *result_step(Nest *nest, const Inst *inst, const Term *operands)
{
    Emitter *e = nest->e;
    const Value *result = inst->results[0];
    Term x = operands[0], y = operands[inst->nargs > 1];
    if (scalar_is_float(result->type.scalar) || (inst->op == OP_CAST && result->type.scalar == TY_I1))
        return NULL;
    switch (inst->op) {
    case OP_ADD: return TEXT(e, "%s + %s", step_of(x), step_of(y));
    case OP_SUB: return TEXT(e, "%s - %s", step_of(x), step_of(y));
    case OP_NEG: return TEXT(e, "-%s", x.step);
    case OP_BITCAST: return x.step;
    case OP_MUL:
        if (x.kind == y.kind)
            return NULL;
        return x.kind == LINEAR ? TEXT(e, "%s * %s", x.step, y.text) : TEXT(e, "%s * %s", x.text, y.step);
    case OP_SHL: return y.kind == UNIFORM ? lanewise_text(e, inst, (const char *[]){x.step, y.text}) : NULL;
    case OP_SELECT: return TEXT(e, "%s ? %s : %s", x.text, step_of(y), step_of(operands[2]));
    case OP_CAST:
        if (scalar_bits(result->type.scalar) <= scalar_bits(inst->args[0]->type.scalar))
            return x.step;
        /* fall through */
    default:
        return e->fusion.tiles[result->id].addressing && !nest->keeps_rows_whole ? piecewise_step(nest, inst, x, y)
                                                                                 : NULL;
    }
}

bool follow_linear(Nest *nest, const Inst *inst, const Term *operands, Term *result)
{
    Emitter *e = nest->e;
    Scalar scalar = inst->results[0]->type.scalar;
    write_in(nest, &nest->head);
    const char *step = result_step(nest, inst, operands), *firsts[3];
    if (!step)
        return false;
    for (int i = 0; i < inst->nargs; i++)
        firsts[i] = operands[i].text;
    *result = (Term){.kind = *step ? LINEAR : UNIFORM,
                     .text = new_variable(e, c_type(scalar), lanewise_text(e, inst, firsts))};
    if (*step)
        result->step = new_variable(e, c_type(int_scalar(scalar_bits(scalar), true)), step);
    return true;
}
