/* A call in progress, and its variables. Every binding is recorded on a trail, so that a branch or a loop can ask what
 * its block changed and undo it, at a cost that does not grow with the number of variables. */
#ifndef NAIAD_FRONT_FRAME_H
#define NAIAD_FRONT_FRAME_H

#include "front/object.h"

struct Function {
    const char *name;
    const Node *node; /* a DEF or a LAMBDA; NULL for the top level of a file */
    Scope *scope;
    Scope *defining_scope; /* what its defaults see, if that is less */
    Object **defaults;     /* of a lambda, for each parameter that has one */
    void *handle;          /* the host's object for it, or NULL */
    Frame *closure;        /* where a lambda was made */
    bool is_library;       /* errors and line numbers belong to its caller */
    bool keeps_constants;  /* as in Python; in a jit function, assignment turns numbers into tiles */
};

typedef struct {
    const char *name;
    Object *object;             /* NULL while unbound */
    bool is_declared_constexpr; /* by a bare annotation, for whenever it is first assigned */
    int visit;                  /* scratch: see first_visit */
    Object *other;              /* scratch, while two arms are joined */
} Variable;

typedef struct {
    Variable *variable;
    Object *object;
} Binding;
typedef VEC(Binding) Bindings;

typedef struct Branch Branch;

struct Frame {
    const Function *function;
    const Loc *caller;
    const Frame *outer; /* the caller's */
    Map variables;
    VEC(Variable *) declared; /* the same, in order */
    Bindings trail;           /* with the objects that were replaced */
    int visit;

    /* How control is leaving, each a bool or an i1 tile, and each implying the one before. Being variables, they are
     * merged by branches and carried by loops like any other. */
    Variable leaving;   /* after continue, break or return: the following statements are skipped */
    Variable stopping;  /* after break or return: the loop ends */
    Variable returning; /* after return */
    Variable result;
    VEC(Branch *) guards; /* see flow.h */
    int loop_depth;
    bool returns_tiles; /* a test of tiles chooses among its returns, even if they turned out to be known */
};

Frame *new_frame(Evaluator *ev, const Function *function, const Loc *caller);
/* NULL if the name has never been bound in this frame. */
Variable *find_variable(const Frame *frame, const char *name);
/* The following work on the current frame. */
Variable *declare_variable(Evaluator *ev, const char *name);
void bind(Evaluator *ev, Variable *variable, Object *object);
/* Undo the bindings made since the trail had `mark` entries. Returns each variable they touched, once, with the last
 * object it held. */
Bindings rewind_trail(Evaluator *ev, int mark);
/* Whether this is the first time since begin_visits that the variable is asked about. */
void begin_visits(Evaluator *ev);
bool first_visit(Evaluator *ev, Variable *variable);
/* Whether a variable that holds `object`, which may be NULL, can be read. */
bool is_readable(const Object *object);

#endif
