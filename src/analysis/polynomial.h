/* Sums of products of scalars, with integer coefficients. */
#ifndef NAIAD_ANALYSIS_POLYNOMIAL_H
#define NAIAD_ANALYSIS_POLYNOMIAL_H

#include "ir/ir.h"

enum { MAX_ATOMS = 5, MAX_MONOMIALS = 12 };

typedef struct {
    uint64_t coefficient;
    int count;
    Value *atoms[MAX_ATOMS]; /* by id; NULL beyond the count */
} Monomial;

typedef struct {
    int count;
    Monomial terms[MAX_MONOMIALS];
    bool overflowed;
} Polynomial;

/* The place of the term with the same atoms, or -1. */
int find_like_term(const Polynomial *p, const Monomial *m);
void add_monomial(Polynomial *p, const Monomial *m);
/* False if there is no room. */
bool multiply_by_atom(Monomial *m, Value *atom);
/* The same, but a product gives its factors. */
bool multiply_by_scalar(Monomial *m, Value *scalar);
/* sum += x * factor */
void add_multiple(Polynomial *sum, const Polynomial *x, const Monomial *factor);
void add_product(Polynomial *sum, const Polynomial *x, const Polynomial *y);
/* The quotient, if `divisor` is one term whose factors all appear in `m`. */
bool divide_monomial(const Monomial *m, const Polynomial *divisor, Monomial *quotient);

#endif
