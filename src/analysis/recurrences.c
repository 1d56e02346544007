/* An online softmax is recognised by how each value would change if the running maximum did, and not by its spelling.
 */
#include "analysis/recurrences.h"

#include <math.h>

#include "ir/eval.h"

enum { NO_AXIS_OF_LEADER = -1, MAX_TERM_DEPTH = 16 };

typedef enum {
    FREE,    /* does not depend on what is carried */
    SHIFTED, /* f + factor * (on_old * m + on_new * m') */
    SCALED,  /* f * 2 to the power of that last term */
    TANGLED,
} Dependence;

typedef struct {
    Dependence kind;
    bool has_f, is_inexact;
    int leader, axis;
    double on_old, on_new;
    Value *factor;
} Form;

static const Form tangled = {.kind = TANGLED};

typedef struct {
    const Block *body;
    Carried carried;
    Recurrence *found;
    Form *forms; /* by id */
} Finder;

static bool constant_float(const Value *value, double *number)
{
    uint64_t bits;
    bool is_known = scalar_is_float(value->type.scalar) && constant_bits(value, &bits);
    *number = is_known ? element_as_double(value->type.scalar, bits) : NAN;
    return is_known;
}

static bool equals(const Value *value, double wanted)
{
    double number;
    return constant_float(value, &number) && number == wanted;
}

static Form form_of(const Finder *f, const Value *value)
{
    return f->forms[value->id];
}

static bool is_free(const Finder *f, const Value *value)
{
    return form_of(f, value).kind == FREE;
}

static bool reads_only_free(const Finder *f, const Inst *inst)
{
    bool all = true;
    for (int i = 0; i < inst->nargs; i++)
        all &= is_free(f, inst->args[i]);
    for (int i = 0; i < inst->nblocks; i++)
        FOR_INSTS(inner, inst->blocks[i])
            all = all && reads_only_free(f, inner);
    return all;
}

/* ---- Counters and extremes ---- */

static bool is_counter(const Finder *f, int i)
{
    const Inst *step = f->carried.next[i]->def;
    const Value *own = f->carried.param[i];
    return step && !scalar_is_float(own->type.scalar) && step->parent == f->body &&
           (step->op == OP_ADD || step->op == OP_SUB || step->op == OP_ADDPTR) && step->args[0] == own &&
           step->args[1]->block != f->body;
}

/* x, of `where(x == -inf, 0, x)` however it is put, which stands in for x wherever that is a number. Else NULL. */
static Value *under_guard(const Value *value)
{
    const Inst *choice = defined_by(value, OP_SELECT), *test = choice ? choice->args[0]->def : NULL;
    if (!test || (test->op != OP_EQ && test->op != OP_NE && test->op != OP_LT))
        return NULL;
    Value *kept = choice->args[test->op == OP_EQ ? 2 : 1];
    int side = test->op == OP_LT;
    double other;
    return test->args[side] == kept && equals(test->args[!side], -INFINITY) &&
                   constant_float(choice->args[test->op == OP_EQ ? 1 : 2], &other)
               ? kept
               : NULL;
}

/* What challenges `own` in a MIN, a MAX, or a SELECT by a strict comparison. NULL if it is none of those. */
static const Value *challenger_in(const Inst *update, const Value *own, bool *is_greatest)
{
    const Inst *test = update->op == OP_SELECT ? defined_by(update->args[0], OP_LT) : update;
    if (!test || (test == update && test->op != OP_MIN && test->op != OP_MAX) ||
        (test->args[0] != own && test->args[1] != own))
        return NULL;
    const Value *other = test->args[test->args[0] == own];
    *is_greatest = test == update ? test->op == OP_MAX : test->args[0] == own;
    return test == update || (update->args[1] == other && update->args[2] == own) ? other : NULL;
}

static bool starts_as_number(const Finder *f, int i)
{
    double number;
    const Value *init = f->carried.init[i];
    return !scalar_is_float(init->type.scalar) || (constant_float(init, &number) && !isnan(number));
}

/* Whether its challenger is free is not yet known. */
static bool looks_extreme(const Finder *f, int i, Recurrence *r)
{
    const Value *guarded = under_guard(f->carried.next[i]);
    const Inst *update = (guarded ? guarded : f->carried.next[i])->def;
    *r = (Recurrence){.kind = EXTREME, .update = update};
    return update && update->parent == f->body && update->results[0]->type.scalar != TY_PTR &&
           challenger_in(update, f->carried.param[i], &r->is_greatest) &&
           (update->op != OP_SELECT || starts_as_number(f, i)) && (!guarded || update->op == OP_MAX);
}

static Form form_of_leader(const Finder *f, int i, bool is_new)
{
    const Type *type = &f->carried.param[i]->type;
    Form form = {SHIFTED, .leader = i, .axis = NO_AXIS_OF_LEADER, .on_old = !is_new, .on_new = is_new};
    for (int axis = 0; axis < type->rank; axis++)
        form.axis = type->shape[axis] > 1 ? axis : form.axis;
    bool is_vector = form.axis == NO_AXIS_OF_LEADER || type->shape[form.axis] == type_elements(type);
    return is_vector && type->scalar == TY_F32 && f->found[i].update->op == OP_MAX ? form : tangled;
}

/* ---- Forms ---- */

static bool follows_alike(Form x, Form y)
{
    return x.leader == y.leader && x.axis == y.axis && x.factor == y.factor;
}

static bool scales_alike(Form x, Form y)
{
    return x.kind == SCALED && y.kind == SCALED && follows_alike(x, y) && x.on_old == y.on_old && x.on_new == y.on_new;
}

static Form with_f(Form form)
{
    form.has_f = true;
    return form;
}

static Form times(Form form, double number)
{
    if (form.kind != SHIFTED)
        return with_f(form);
    form.on_old *= number;
    form.on_new *= number;
    return form;
}

static Form sum_of(Form x, Form y)
{
    if (x.kind == FREE || y.kind == FREE) {
        Form other = x.kind == FREE ? y : x;
        other.is_inexact |= other.factor || fabs(other.on_new) != 1;
        return other.kind == SCALED ? tangled : with_f(other);
    }
    x.is_inexact |= y.is_inexact;
    if (x.kind != SHIFTED || y.kind != SHIFTED || !follows_alike(x, y))
        return scales_alike(x, y) ? with_f(x) : tangled;
    x.on_old += y.on_old;
    x.on_new += y.on_new;
    x.has_f |= y.has_f;
    return x;
}

static Form product_of(const Finder *f, Value *const *factors)
{
    int side = is_free(f, factors[0]);
    Form form = form_of(f, factors[side]);
    Value *other = factors[!side], *uniform = uniform_source(other);
    double number;
    if (!is_free(f, other))
        return tangled;
    if (form.kind != SHIFTED)
        return with_f(form);
    if (constant_float(other, &number))
        return times(form, number);
    if (form.factor || !uniform || block_within(uniform->block, f->body))
        return tangled;
    form.factor = uniform;
    return form;
}

static Form through_view(const Inst *view, Form form)
{
    const Type *from = &view->args[0]->type, *to = &view->results[0]->type;
    if (form.axis == NO_AXIS_OF_LEADER || view->op == OP_BROADCAST)
        return form;
    for (int axis = 0; axis < to->rank; axis++) {
        bool is_same = view->op == OP_PERMUTE ? view->attr.list[axis] == form.axis
                                              : view->op == OP_RESHAPE && to->shape[axis] == from->shape[form.axis] &&
                                                    elements_after(to, axis) == elements_after(from, form.axis);
        if (is_same) {
            form.axis = axis;
            return form;
        }
    }
    return tangled;
}

/* Without what it adds to. */
static Form form_of_dot(const Finder *f, const Inst *dot)
{
    int side = is_free(f, dot->args[0]), rank = dot->results[0]->type.rank;
    Form form = form_of(f, dot->args[side]);
    if (form.kind == FREE)
        return form;
    return form.kind == SCALED && is_free(f, dot->args[!side]) && form.axis != rank - 1 - side ? with_f(form) : tangled;
}

static Form form_of_reduce(const Inst *reduce, Form form)
{
    const Inst *combiner = simple_combiner(reduce);
    if (!combiner || combiner->op != OP_ADD || form.kind != SCALED || form.axis == reduce->attr.axis)
        return tangled;
    form.axis -= form.axis > reduce->attr.axis;
    return with_f(form);
}

/* A mask may put -inf in the exponent, or 0 in the power. */
static Form form_of_select(const Finder *f, const Inst *choice)
{
    const Value *guarded = under_guard(choice->results[0]);
    Form form = form_of(f, guarded ? guarded : choice->args[1 + is_free(f, choice->args[1])]);
    if (guarded)
        return form.kind == SHIFTED && !form.has_f && !form.on_old ? form : tangled;
    const Value *other = choice->args[2 - is_free(f, choice->args[1])];
    bool is_masked =
        form.kind == SCALED ? equals(other, 0) : equals(other, -INFINITY) && !form.factor && form.on_new < 0;
    return is_free(f, choice->args[0]) && is_masked ? with_f(form) : tangled;
}

static Form derive_form(const Finder *f, const Inst *inst)
{
    Form first = inst->nargs ? form_of(f, inst->args[0]) : tangled;
    switch (inst->op) {
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_PERMUTE: return through_view(inst, first);
    case OP_ADD: return sum_of(first, form_of(f, inst->args[1]));
    case OP_SUB: return sum_of(first, times(form_of(f, inst->args[1]), -1));
    case OP_NEG: return times(first, -1);
    case OP_MUL: return product_of(f, inst->args);
    case OP_FMA:
        first = sum_of(product_of(f, inst->args), form_of(f, inst->args[2]));
        first.is_inexact |= first.kind == SHIFTED;
        return first;
    case OP_DIV: return first.kind == SCALED && is_free(f, inst->args[1]) ? with_f(first) : tangled;
    case OP_CAST:
        return first.kind == SCALED && scalar_is_float(inst->results[0]->type.scalar) ? with_f(first) : tangled;
    case OP_SELECT: return form_of_select(f, inst);
    case OP_REDUCE: return form_of_reduce(inst, first);
    case OP_DOT: return inst->nargs == 3 && equals(inst->args[2], 0) ? form_of_dot(f, inst) : tangled;
    case OP_EXP2: first.kind = first.kind == SHIFTED ? SCALED : TANGLED; return first;
    default: return tangled;
    }
}

/* False if an effect, or what challenges an extreme, depends on what is carried. */
static bool derive_forms(const Finder *f)
{
    for (const Inst *inst = f->body->first; inst != f->body->last; inst = inst->next) {
        if (reads_only_free(f, inst))
            continue;
        if (has_effects(inst))
            return false;
        Form form = derive_form(f, inst);
        for (int i = 0; i < f->carried.count; i++) {
            if (f->found[i].kind != EXTREME || f->found[i].update != inst)
                continue;
            if (!is_free(f, challenger_in(inst, f->carried.param[i], &(bool){0})))
                return false;
            form = form_of_leader(f, i, true);
        }
        for (int i = 0; i < inst->nresults; i++)
            f->forms[inst->results[i]->id] = form;
    }
    return true;
}

/* ---- Sums and choices ---- */

typedef struct {
    const Value *own;
    int times_own;
    Form decay; /* of `own`: FREE for none */
    VEC(Form) others;
    Context *ctx;
} Terms;

static void add_product(const Finder *f, Terms *terms, Value *const *factors)
{
    if (factors[0] != terms->own && factors[1] != terms->own) {
        PUSH(terms->ctx, terms->others, product_of(f, factors));
        return;
    }
    terms->times_own++;
    terms->decay = form_of(f, factors[factors[0] == terms->own]);
    terms->decay = terms->decay.kind == SCALED ? terms->decay : tangled;
}

static void add_terms(const Finder *f, Terms *terms, const Value *value, int depth)
{
    const Inst *def = form_of(f, value).kind == TANGLED && depth ? value->def : NULL;
    Op op = def && def->attr.rounding <= ROUND_NEAREST ? def->op : OP_COUNT;
    if (value == terms->own) {
        terms->times_own++;
    } else if (op == OP_ADD) {
        add_terms(f, terms, def->args[0], depth - 1);
        add_terms(f, terms, def->args[1], depth - 1);
    } else if (op == OP_SUB) {
        add_terms(f, terms, def->args[0], depth - 1);
        PUSH(terms->ctx, terms->others, form_of(f, def->args[1]));
    } else if (op == OP_MUL || op == OP_FMA) {
        add_product(f, terms, def->args);
    } else {
        PUSH(terms->ctx, terms->others, op == OP_DOT && def->nargs == 3 ? form_of_dot(f, def) : form_of(f, value));
    }
    if (op == OP_FMA || op == OP_DOT)
        add_terms(f, terms, def->args[2], depth - 1);
}

static bool is_decay(Form form)
{
    return form.kind == SCALED && !form.has_f && form.on_old == -form.on_new && form.on_old > 0;
}

static bool is_sum(Context *ctx, const Finder *f, int i, Recurrence *r)
{
    Terms terms = {.own = f->carried.param[i], .ctx = ctx};
    add_terms(f, &terms, f->carried.next[i], MAX_TERM_DEPTH);
    Form decay = terms.decay, fresh = decay;
    fresh.on_old = 0;
    Scalar scalar = terms.own->type.scalar;
    bool is_plain = decay.kind == FREE && scalar != TY_PTR && scalar_bits(scalar) >= 32;
    bool holds = terms.times_own == 1 && (is_plain || (scalar == TY_F32 && is_decay(decay)));
    *r = (Recurrence){is_plain ? SUM : SCALED_SUM, .leader = decay.leader, .rate = decay.on_old, .factor = decay.factor,
                      .axis = decay.axis};
    for (int j = 0; j < terms.others.count; j++) {
        holds &= is_plain ? terms.others.items[j].kind == FREE : scales_alike(terms.others.items[j], fresh);
        r->is_inexact |= terms.others.items[j].is_inexact;
    }
    return holds;
}

static bool is_choice(const Finder *f, int i, Recurrence *r)
{
    const Inst *choice = defined_by(f->carried.next[i], OP_SELECT);
    const Inst *test = choice ? defined_by(choice->args[0], OP_LT) : NULL;
    if (!test || choice->args[2] != f->carried.param[i] || !is_free(f, choice->args[1]))
        return false;
    for (int j = 0; j < f->carried.count; j++) {
        const Recurrence *leader = &f->found[j];
        const Value *own = f->carried.param[j];
        *r = (Recurrence){CHOICE, .leader = j};
        if (leader->kind == EXTREME && !leader->update->attr.propagate_nan && starts_as_number(f, j) &&
            leader->update->results[0] == f->carried.next[j] && test->args[!leader->is_greatest] == own &&
            test->args[leader->is_greatest] == challenger_in(leader->update, own, &(bool){0}))
            return true;
    }
    return false;
}

const Recurrence *find_recurrences(const Kernel *kernel, const Inst *loop)
{
    Context *ctx = kernel->ctx;
    Finder f = {.body = loop->blocks[0], .carried = loop_carried(loop)};
    f.found = NEW_ARRAY(ctx, Recurrence, f.carried.count + 1);
    f.forms = NEW_ARRAY(ctx, Form, kernel->nvalues);
    for (int i = 0; i < f.carried.count; i++) {
        Recurrence *r = &f.found[i];
        if (is_counter(&f, i))
            *r = (Recurrence){COUNTER, .update = f.carried.next[i]->def};
        else if (!looks_extreme(&f, i, r))
            *r = (Recurrence){.kind = SUM};
        if (r->kind != COUNTER)
            f.forms[f.carried.param[i]->id] = r->kind == EXTREME ? form_of_leader(&f, i, false) : tangled;
    }
    if (!derive_forms(&f))
        return NULL;
    for (int i = 0; i < f.carried.count; i++) {
        Recurrence r = f.found[i];
        if (r.kind == SUM && !is_choice(&f, i, &r) && !is_sum(ctx, &f, i, &r))
            return NULL;
        f.found[i] = r;
    }
    return f.found;
}
