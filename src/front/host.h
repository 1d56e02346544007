/* Asking the host, and passing values to and from it. Each question gives NULL if there is no host or it has no
 * answer, and fails if the host's own code did. */
#ifndef NAIAD_FRONT_HOST_H
#define NAIAD_FRONT_HOST_H

#include "front/call.h"

/* Give the host its way to call back. */
void greet_host(Evaluator *ev);
Object *host_resolve(Evaluator *ev, void *scope, const char *name);
Object *host_attribute(Evaluator *ev, const Object *owner, const char *name);
Object *host_default(Evaluator *ev, const Function *function, const char *parameter);
Object *host_call(Evaluator *ev, const Object *callee, const Arguments *arguments);
Object *host_operate(Evaluator *ev, const char *operation, int count, Object *const *operands);

/* Turns each NAIAD_VARIABLE and NAIAD_DESCRIPTOR within a value into an object. `name` is the value's own. */
typedef Object *ArgumentMaker(Evaluator *ev, const naiad_value *value, const char *name, void *data);
/* `make` is NULL where there can be none of those. */
Object *import_value(Evaluator *ev, const naiad_value *value, const char *name, ArgumentMaker *make, void *data);
/* `handle` is the host's object for it, or NULL. */
const Function *import_function(Evaluator *ev, const naiad_function *function, void *handle);
/* A copy of the function's text, in the arena. */
const Source *import_source(Evaluator *ev, const naiad_function *function);

#endif
