/* Appends instructions to a block, folding and sharing as it goes, so a result may be an older value.
 *
 * What later passes may rely on: constants are folded and stand last in a commutative op; integer identities
 * (x + 0, x * 1, x * 0, x & true, ...) are gone; views that change nothing are gone, and like views are merged;
 * a uniform tile is a BROADCAST of a scalar; and a lanewise op whose operands are all broadcasts of one shape, or
 * of scalars, is done before the broadcast.
 *
 * C leaves the order of operands open, so at most one operand of a call, an operator or an initializer may build. */
#ifndef NAIAD_IR_BUILDER_H
#define NAIAD_IR_BUILDER_H

#include "ir/ir.h"
#include "support/map.h"

/* Create with `Builder b = {.kernel = kernel, .block = kernel->body}`. Set `block` and `loc` freely: an instruction
 * is shared only where it is visible, so a block may be built and then dropped. */
typedef struct {
    Kernel *kernel;
    Block *block;
    const Loc *loc;
    Map shared;
    Inst *before; /* or NULL: in its own block, build in front of this. It may only move forward in the text */
} Builder;

/* Any op with one result and no blocks. `attr` may be NULL. */
Value *build(Builder *b, Op op, Type type, int nargs, Value *const *args, const Attr *attr);
/* Any op, exactly as given. */
Inst *build_inst(Builder *b, Op op, int nargs, Value *const *args, int nresults, const Type *results, const Attr *attr);
void build_yield(Builder *b, int count, Value *const *values);

/* Constants of any shape. */
Value *build_bits(Builder *b, Type type, uint64_t bits);
Value *build_int(Builder *b, Type type, int64_t number); /* converted, if the type is a float */
Value *build_float(Builder *b, Type type, double number);

Value *build_unary(Builder *b, Op op, Value *x);
Value *build_binary(Builder *b, Op op, Value *x, Value *y);         /* comparisons and ADDPTR too */
Value *build_with_int(Builder *b, Op op, Value *x, int64_t number); /* a constant of the type of x */
Value *build_select(Builder *b, Value *condition, Value *if_true, Value *if_false);
Value *build_cast(Builder *b, Value *x, Scalar to);
Value *build_bitcast(Builder *b, Value *x, Type element);
Value *build_iota(Builder *b, int extent);
Value *build_broadcast(Builder *b, Value *x, int rank, const int *shape);
Value *build_reshape(Builder *b, Value *x, int rank, const int *shape);
Value *build_permute(Builder *b, Value *x, const int *order);
/* A REDUCE whose block applies `op` to its two parameters. */
Value *build_reduction(Builder *b, Op op, Value *x, int axis);
/* A one-dimensional `x` laid along `axis` of the shape and repeated along the others. */
Value *build_along_axis(Builder *b, Value *x, int axis, int rank, const int *shape);

/* The least shape from which all these values, of one shape, are broadcast: rank 0 if all are uniform. */
Type narrowest_shape(int count, Value *const *values);
/* `x` as it is before being broadcast from that shape. */
Value *build_narrowed(Builder *b, Value *x, const Type *shape);

#endif
