/* Scalars are multiplied out as if integers never wrapped, which lets terms cancel. That is only a guess: `exact`
 * compares the outcome with the scalars that it came from. */
#include "analysis/window.h"

#include "analysis/polynomial.h"
#include "ir/builder.h"

enum { MAX_EXPANSIONS = 400 };

typedef struct {
    Builder b;
    int expansions;
} Expander;

static Value *build_monomial(Builder *b, const Monomial *m)
{
    Value *product = build_bits(b, scalar_type(TY_I64), m->coefficient);
    for (int i = 0; i < m->count; i++)
        product = build_binary(b, OP_MUL, product, build_cast(b, m->atoms[i], TY_I64));
    return product;
}

static Value *build_polynomial(Builder *b, const Polynomial *p)
{
    Value *sum = build_bits(b, scalar_type(TY_I64), 0);
    for (int i = 0; i < p->count; i++)
        sum = build_binary(b, OP_ADD, sum, build_monomial(b, &p->terms[i]));
    return sum;
}

/* ---- Multiplying out ---- */

static const Monomial plus = {.coefficient = 1}, minus = {.coefficient = UINT64_MAX};

/* A pointer gives its count of elements plus one atom that is a pointer. */
static Polynomial *expand(Expander *e, Value *x);

static bool varies_in(const Polynomial *p, const Block *body)
{
    for (int i = 0; i < p->count; i++)
        for (int j = 0; j < p->terms[i].count; j++)
            if (block_within(p->terms[i].atoms[j]->block, body))
                return true;
    return false;
}

/* sum += step * the number of trips done */
static void add_steps(Expander *e, Polynomial *sum, const Inst *loop, const Polynomial *step)
{
    Value *distance = build_binary(&e->b, OP_SUB, loop->blocks[0]->params[0], loop->args[FOR_START]);
    for (int i = 0; i < step->count; i++) {
        Monomial rate;
        if (divide_monomial(&step->terms[i], expand(e, loop->args[FOR_STEP]), &rate))
            add_multiple(sum, expand(e, distance), &rate);
        else
            add_multiple(sum, expand(e, build_binary(&e->b, OP_DIV, distance, loop->args[FOR_STEP])), &step->terms[i]);
    }
}

/* A value that a FOR carries, and to which each trip adds the same. */
static bool expand_carried(Expander *e, const Value *param, Polynomial *sum)
{
    const Inst *loop = param->block->owner;
    if (!loop || loop->op != OP_FOR || param->index == 0)
        return false;
    Carried carried = loop_carried(loop);
    Polynomial *step = NEW(e->b.kernel->ctx, Polynomial);
    for (const Value *next = carried.next[param->index - 1]; next != param; next = next->def->args[0]) {
        Op op = next->def ? next->def->op : OP_COUNT;
        if (op != OP_ADD && op != OP_SUB && op != OP_ADDPTR && op != OP_ALIGNED)
            return false;
        if (op != OP_ALIGNED)
            add_multiple(step, expand(e, next->def->args[1]), op == OP_SUB ? &minus : &plus);
    }
    if (step->overflowed || varies_in(step, param->block))
        return false;
    add_multiple(sum, expand(e, carried.init[param->index - 1]), &plus);
    add_steps(e, sum, loop, step);
    return true;
}

static bool expand_result(Expander *e, const Inst *def, Polynomial *sum)
{
    int64_t number;
    switch (def->op) {
    case OP_CONST:
        if (def->results[0]->type.scalar == TY_PTR || !constant_int(def->results[0], &number))
            return false;
        add_monomial(sum, &(Monomial){.coefficient = (uint64_t)number});
        return true;
    case OP_CAST:
        if (!scalar_is_int(def->args[0]->type.scalar) || def->args[0]->type.scalar == TY_I1 ||
            scalar_bits(def->results[0]->type.scalar) < 32)
            return false;
        add_multiple(sum, expand(e, def->args[0]), &plus);
        return true;
    case OP_ALIGNED:
    case OP_NEG: add_multiple(sum, expand(e, def->args[0]), def->op == OP_NEG ? &minus : &plus); return true;
    case OP_ADD:
    case OP_SUB:
    case OP_ADDPTR:
        add_multiple(sum, expand(e, def->args[0]), &plus);
        add_multiple(sum, expand(e, def->args[1]), def->op == OP_SUB ? &minus : &plus);
        return true;
    case OP_MUL: {
        const Polynomial *x = expand(e, def->args[0]);
        add_product(sum, x, expand(e, def->args[1]));
        return true;
    }
    default: return false;
    }
}

static Polynomial *expand(Expander *e, Value *x)
{
    Polynomial *sum = NEW(e->b.kernel->ctx, Polynomial);
    if (++e->expansions > MAX_EXPANSIONS || !(x->def ? expand_result(e, x->def, sum) : expand_carried(e, x, sum)) ||
        sum->overflowed)
        *sum = (Polynomial){.count = 1, .terms = {{.coefficient = 1, .count = 1, .atoms = {x}}}};
    return sum;
}

/* ---- Windows ---- */

typedef struct {
    Polynomial *stride, *upper; /* NULL if the axis takes no displacement, or has no bound */
    Polynomial shift;           /* what it has taken */
} Candidate;

static bool is_parameter(const Value *x)
{
    return !x->def && !x->block->owner;
}

static bool has_parameter(const Monomial *m)
{
    for (int i = 0; i < m->count; i++)
        if (is_parameter(m->atoms[i]))
            return true;
    return false;
}

/* How well `m` suits an axis, or 0: a bounded axis takes what its bound lost, and another the largest stride. */
static uint64_t suitability(const Candidate *axis, const Monomial *m, Monomial *shift)
{
    if (!axis->stride || !divide_monomial(m, axis->stride, shift))
        return 0;
    if (axis->upper) {
        int like = find_like_term(axis->upper, shift);
        return like >= 0 && axis->upper->terms[like].coefficient == -shift->coefficient ? UINT64_MAX : 0;
    }
    const Monomial *stride = &axis->stride->terms[0];
    return has_parameter(shift) ? 0 : ((uint64_t)stride->count << 32) + (uint32_t)stride->coefficient;
}

static bool give_to_axis(Candidate *axes, int rank, const Monomial *m)
{
    uint64_t best_score = 0;
    Candidate *best = NULL;
    Monomial shift, best_shift = {0};
    for (int i = 0; i < rank; i++) {
        uint64_t score = suitability(&axes[i], m, &shift);
        if (score > best_score) {
            best_score = score;
            best = &axes[i];
            best_shift = shift;
        }
    }
    if (best)
        add_monomial(&best->shift, &best_shift);
    return best != NULL;
}

static bool give_to_outer_axis(Builder *b, Window *window, int tile_rank, const Monomial *m)
{
    bool backwards = (int64_t)m->coefficient < 0;
    Monomial fixed = {.coefficient = backwards ? -m->coefficient : m->coefficient}, moving = backwards ? minus : plus;
    for (int i = 0; i < m->count; i++)
        multiply_by_atom(is_parameter(m->atoms[i]) ? &fixed : &moving, m->atoms[i]);
    Value *stride = build_monomial(b, &fixed), *offset = build_monomial(b, &moving);
    for (int i = tile_rank; i < window->rank; i++) {
        if (window->axes[i].stride == stride) {
            window->axes[i].offset = build_binary(b, OP_ADD, window->axes[i].offset, offset);
            return true;
        }
    }
    if (window->rank == tile_rank + MAX_OUTER_AXES)
        return false;
    window->axes[window->rank++] = (WindowAxis){.offset = offset, .stride = stride};
    return true;
}

static void require_equal(Builder *b, Window *window, Value *x, Value *y)
{
    window->exact = build_binary(b, OP_AND, window->exact, build_binary(b, OP_EQ, x, y));
}

/* A bound on positions in the tile, as one on the axis's indices. */
static Value *logical_bound(Expander *e, Window *window, Value *offset, Value *bound)
{
    if (!bound)
        return NULL;
    Value *sum = build_binary(&e->b, OP_ADD, offset, bound), *guess = build_polynomial(&e->b, expand(e, sum));
    require_equal(&e->b, window, guess, sum);
    return guess;
}

static bool place_window(Expander *e, const Access *access, Window *window)
{
    Builder *b = &e->b;
    int rank = access->type.rank;
    Candidate *candidates = NEW_ARRAY(b->kernel->ctx, Candidate, rank);
    for (int i = 0; i < rank; i++) {
        const AccessAxis *axis = &access->axes[i];
        candidates[i].stride = axis->modulus ? NULL : expand(e, axis->stride);
        candidates[i].upper = axis->upper ? expand(e, build_binary(b, OP_ADD, axis->offset, axis->upper)) : NULL;
    }
    *window = (Window){.rank = rank, .exact = access->exact};
    const Polynomial *address = expand(e, access->base);
    for (const Monomial *m = address->terms; m < address->terms + address->count; m++) {
        if (m->count == 1 && m->atoms[0]->type.scalar == TY_PTR)
            window->base = m->atoms[0];
        else if (!give_to_axis(candidates, rank, m) && !give_to_outer_axis(b, window, rank, m))
            return false;
    }
    Value *reached = window->base;
    for (int i = 0; i < window->rank; i++) {
        WindowAxis *axis = &window->axes[i];
        Value *shift = i < rank ? build_polynomial(b, &candidates[i].shift) : axis->offset;
        if (i < rank) {
            const AccessAxis *from = &access->axes[i];
            *axis = (WindowAxis){build_binary(b, OP_ADD, from->offset, shift), from->stride, from->modulus, NULL, NULL};
            e->expansions = 0;
            axis->start = logical_bound(e, window, axis->offset, from->lower);
            axis->extent = logical_bound(e, window, axis->offset, from->upper);
        }
        reached = build_binary(b, OP_ADDPTR, reached, build_binary(b, OP_MUL, shift, axis->stride));
    }
    require_equal(b, window, reached, access->base);
    return true;
}

bool describe_window(Kernel *kernel, Inst *inst, const Access *access, Window *window)
{
    if (!access->base || access->gather)
        return false;
    Expander e = {.b = {.kernel = kernel, .block = inst->parent, .before = inst, .loc = inst->loc}};
    return place_window(&e, access, window);
}
