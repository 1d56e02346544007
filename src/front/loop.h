/* `for` and `while`, unrolled or left for run time. */
#ifndef NAIAD_FRONT_LOOP_H
#define NAIAD_FRONT_LOOP_H

#include "front/evaluator.h"

void run_for(Evaluator *ev, const Node *node);
void run_while(Evaluator *ev, const Node *node);
/* Whether the statements hold a `return`, or with `counts_break` a `break` that would leave the loop round them. */
bool has_exit(NodeList statements, bool counts_break);

#endif
