/* Where a function's global names come from: the host, the top level of its file, or the prelude. */
#ifndef NAIAD_FRONT_SCOPE_H
#define NAIAD_FRONT_SCOPE_H

#include "front/object.h"

Scope *host_scope(Evaluator *ev, void *handle);
Scope *prelude_scope(Evaluator *ev, int file);
/* The file is never run. A name is evaluated, from the last statement that binds it, when it is first used. If
 * the only function called `kernel` lies within others, the scope is the one that it is defined in. */
Scope *file_scope(Evaluator *ev, const Node *module, const char *kernel);

/* In the scope of the current function, and then among Python's built-ins. NULL if there is none. */
Object *find_global(Evaluator *ev, const char *name);
/* In that scope alone. */
Object *find_in_scope(Evaluator *ev, Scope *scope, const char *name);

#endif
