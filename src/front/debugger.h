/* What lets a host print and debug a kernel as if it were Python that ran. naiad.h has the host's side. With a host
 * that does neither, each of these is what it would be without. */
#ifndef NAIAD_FRONT_DEBUGGER_H
#define NAIAD_FRONT_DEBUGGER_H

#include "front/builtin.h"

/* A field of an f-string. `conversion` is 's', 'r', 'a' or 0. */
const char *format_field(Evaluator *ev, Object *object, int conversion, const char *spec);
/* As object_str, for a text that is needed before the kernel runs. */
const char *static_text(Evaluator *ev, Object *object);
void run_import(Evaluator *ev, const Node *node);

extern const Builtin debugger_builtins[];

#endif
