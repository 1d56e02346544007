/* Tiles of integers and pointers as sums of one term for each axis: the algebra under access.h. */
#ifndef NAIAD_ANALYSIS_AFFINE_H
#define NAIAD_ANALYSIS_AFFINE_H

#include "ir/builder.h"

/* Chains of instructions are followed no further than this, to bound the stack. */
enum { MAX_CHAIN = 200 };

/* ((offset + i) % modulus) * stride. The offset and the modulus are i64. */
typedef struct {
    Value *offset, *modulus;
    Value *stride; /* NULL if there is no term */
} Term;

/* Where `exact` holds, each element is base + constant + gather + the terms, wrapping as `type` does. */
typedef struct {
    Type type; /* i64 for a tile of pointers, which counts in elements from `base` */
    Value *base;
    Value *constant;
    Value *gather; /* NULL, or a tile of the same rank, with extent 1 along the axes on which it does not depend */
    Term terms[MAX_RANK];
    Value *exact;
    const Block *block; /* in which these values were built */
} Affine;

/* Values are built at the builder's place, which must only ever move forward in the kernel's text. */
typedef struct {
    Builder b;
    Map known;
    int depth;
    bool wraps_loosely; /* see describe_accesses_loosely */
} AffineAnalysis;

/* Of integers or pointers. For pointers with no one base, `base` is NULL and the rest means nothing. */
Affine affine_form(AffineAnalysis *a, Value *value);
/* A form in i64 whose elements are those of the integer `value`, as its signedness reads them. */
Affine wide_form(AffineAnalysis *a, Value *value);
/* Move into `gather` the terms of the axes along which it varies. */
void absorb_gathered_terms(Builder *b, Affine *form);
/* The axis of a form's only term, if it has no modulus and there is no gather; else -1. */
int only_axis(const Affine *form);
/* The element at index 0 of a form with no modulus and no gather. */
Value *first_element(Builder *b, const Affine *form);
/* Whether an i64 scalar that stands for a `scalar` is so small that sums of a few such cannot wrap. */
Value *is_moderate(Builder *b, Value *x, Scalar scalar);

/* For a view that only repeats, reorders, adds or drops axes: the operand's axis that each of the result's runs along,
 * or -1 for none. False for any other instruction. */
bool source_axes(const Inst *view, int *sources);

#endif
