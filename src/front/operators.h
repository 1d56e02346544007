/* The operators, on tiles by Triton's rules and on anything else by Python's. */
#ifndef NAIAD_FRONT_OPERATORS_H
#define NAIAD_FRONT_OPERATORS_H

#include "front/object.h"

Object *apply_binary(Evaluator *ev, Operator op, Object *left, Object *right);
Object *apply_unary(Evaluator *ev, Operator op, Object *operand);
/* The same where neither operand need be a tile, and the result is one. */
Object *tile_binary(Evaluator *ev, Operator op, Object *left, Object *right);
/* With overflow checks on, assert that `result`, of `+`, `-` or `*` on integers of under 64 bits, did not wrap. */
void check_overflow(Evaluator *ev, Operator op, Object *left, Object *right, Object *result);
Object *tile_select(Evaluator *ev, Object *condition, Object *if_true, Object *if_false);

/* A number beside a tile is weak: it takes the tile's type unless it is of a higher kind (bool, integer, float).
 * A strong one counts as a tile of its own type. */
typedef enum { NUMBERS_WEAK, NUMBERS_STRONG } NumberRule;
const DType *common_dtype(Evaluator *ev, NumberRule rule, int count, Object *const *operands);

/* A lanewise op, on operands converted to `dtype` and broadcast. Types that the IR's op lacks are computed in a wider
 * one. `attr` may be NULL. */
Object *apply_lanewise(Evaluator *ev, Op op, const DType *dtype, Object *const *operands, const Attr *attr);

#endif
