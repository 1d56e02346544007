#include "analysis/polynomial.h"

#include <string.h>

int find_like_term(const Polynomial *p, const Monomial *m)
{
    for (int i = 0; i < p->count; i++)
        if (!memcmp(p->terms[i].atoms, m->atoms, sizeof m->atoms))
            return i;
    return -1;
}

void add_monomial(Polynomial *p, const Monomial *m)
{
    int like = find_like_term(p, m);
    if (like >= 0) {
        p->terms[like].coefficient += m->coefficient;
        if (!p->terms[like].coefficient)
            p->terms[like] = p->terms[--p->count];
    } else if (p->count == MAX_MONOMIALS) {
        p->overflowed = true;
    } else if (m->coefficient) {
        p->terms[p->count++] = *m;
    }
}

bool multiply_by_atom(Monomial *m, Value *atom)
{
    if (m->count == MAX_ATOMS)
        return false;
    int at = m->count++;
    for (; at && m->atoms[at - 1]->id > atom->id; at--)
        m->atoms[at] = m->atoms[at - 1];
    m->atoms[at] = atom;
    return true;
}

static bool multiply_by_factors(Monomial *m, Value *scalar, int depth)
{
    const Inst *def = scalar->def;
    int64_t number;
    if (constant_int(scalar, &number)) {
        m->coefficient *= (uint64_t)number;
        return true;
    }
    bool widens = defined_by(scalar, OP_CAST) && def->args[0]->type.scalar == TY_I32 && scalar->type.scalar == TY_I64;
    if (!depth || !(defined_by(scalar, OP_MUL) || defined_by(scalar, OP_ALIGNED) || widens))
        return multiply_by_atom(m, scalar);
    bool fits = true;
    for (int i = 0; i < def->nargs; i++)
        fits &= multiply_by_factors(m, def->args[i], depth - 1);
    return fits;
}

bool multiply_by_scalar(Monomial *m, Value *scalar)
{
    enum { MAX_FACTOR_DEPTH = 8 };
    return multiply_by_factors(m, scalar, MAX_FACTOR_DEPTH);
}

void add_multiple(Polynomial *sum, const Polynomial *x, const Monomial *factor)
{
    sum->overflowed |= x->overflowed;
    for (int i = 0; i < x->count; i++) {
        Monomial m = x->terms[i];
        m.coefficient *= factor->coefficient;
        for (int j = 0; j < factor->count; j++)
            sum->overflowed |= !multiply_by_atom(&m, factor->atoms[j]);
        add_monomial(sum, &m);
    }
}

void add_product(Polynomial *sum, const Polynomial *x, const Polynomial *y)
{
    sum->overflowed |= y->overflowed;
    for (int i = 0; i < y->count; i++)
        add_multiple(sum, x, &y->terms[i]);
}

bool divide_monomial(const Monomial *m, const Polynomial *divisor, Monomial *quotient)
{
    const Monomial *d = &divisor->terms[0];
    int64_t number = (int64_t)m->coefficient, by = (int64_t)d->coefficient;
    if (divisor->count != 1 || number == INT64_MIN || number % by)
        return false;
    *quotient = (Monomial){.coefficient = (uint64_t)(number / by)};
    int matched = 0;
    for (int i = 0; i < m->count; i++) {
        if (matched < d->count && m->atoms[i] == d->atoms[matched])
            matched++;
        else
            multiply_by_atom(quotient, m->atoms[i]);
    }
    return matched == d->count;
}
