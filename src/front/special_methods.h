/* Operators as Python's special methods: `a + b` is `a.__add__(b)`, or else `b.__radd__(a)`. Aggregates define their
 * operators so, and Python code reaches a tile's so. */
#ifndef NAIAD_FRONT_SPECIAL_METHODS_H
#define NAIAD_FRONT_SPECIAL_METHODS_H

#include "front/object.h"

/* These give NULL unless an operand is an aggregate that has the method. `argument` and `right` may be NULL. */
Object *call_special_method(Evaluator *ev, Object *owner, const char *name, Object *argument);
Object *apply_overloaded(Evaluator *ev, Operator op, Object *left, Object *right);

/* What to call with a tile, and any other operand, for the method of this name; NULL if it is no operator's. */
Object *find_operator_method(Evaluator *ev, const char *name);

#endif
