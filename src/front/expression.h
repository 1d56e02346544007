/* Evaluating expressions. */
#ifndef NAIAD_FRONT_EXPRESSION_H
#define NAIAD_FRONT_EXPRESSION_H

#include "front/object.h"

Object *evaluate(Evaluator *ev, const Node *node);
/* The rest of a CALL, once its callee has been evaluated. */
Object *evaluate_call(Evaluator *ev, const Node *node, Object *callee);
/* Followed by as_condition. */
Object *evaluate_condition(Evaluator *ev, const Node *node);
_Noreturn void reject_syntax(Evaluator *ev, const Node *node);

#endif
