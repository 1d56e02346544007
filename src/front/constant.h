/* Python's operators on what is known at compile time. */
#ifndef NAIAD_FRONT_CONSTANT_H
#define NAIAD_FRONT_CONSTANT_H

#include "front/object.h"

/* As in Python's `operator` module; NULL for the logical operators, `is` and `in`. */
extern const char *const host_operations[OPER_COUNT];

/* Arithmetic, comparisons, `is` and `in`. */
Object *constant_binary(Evaluator *ev, Operator op, Object *left, Object *right);
Object *constant_unary(Evaluator *ev, Operator op, Object *operand);
bool constant_truth(Evaluator *ev, Object *object);
bool constant_equal(Evaluator *ev, Object *left, Object *right);
/* Drops the fraction, as int() does. */
Object *float_to_integer(Evaluator *ev, double real);

/* A scalar tile whose value is known after all, as a number; anything else as it is. Triton turns a number into a tile
 * when it is assigned, and then refuses it as a shape; there is no need for that. */
Object *known_value(Evaluator *ev, Object *object);
/* The items of a tuple, of a range with known bounds, or of a host's sequence, as a tuple. */
Object *iterate(Evaluator *ev, Object *object);

#endif
