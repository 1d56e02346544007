/* Running statements. */
#ifndef NAIAD_FRONT_STATEMENT_H
#define NAIAD_FRONT_STATEMENT_H

#include "front/object.h"

/* Guards that this opens stay open: see flow.h. */
void run_statements(Evaluator *ev, NodeList statements);
/* Bind a name, or unpack into a tuple of targets. */
void assign(Evaluator *ev, const Node *target, Object *object);
/* The same as `=` does it: in a jit function, numbers become tiles unless the name is declared tl.constexpr. */
void store_in_target(Evaluator *ev, const Node *target, Object *object);
/* `annotation` may be NULL. */
bool means_constexpr(Evaluator *ev, const Node *annotation);

#endif
