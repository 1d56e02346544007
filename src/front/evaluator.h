/* The front end is an interpreter for Python whose values may be tiles. Whatever depends on constants alone it
 * computes; an operation on a tile appends an instruction to the kernel and gives another tile. Every call is inlined,
 * and a branch that is not taken at compile time is never looked at.
 *
 * This header has the state that all its parts share. */
#ifndef NAIAD_FRONT_EVALUATOR_H
#define NAIAD_FRONT_EVALUATOR_H

#include "front/front.h"
#include "ir/builder.h"
#include "syntax/syntax.h"

/* docs/language.md states these. */
enum {
    MAX_CALL_DEPTH = 200,
    MAX_EVALUATION_DEPTH = 2000, /* expressions and statements in progress, over all calls: bounds the C stack */
    MAX_BLOCK_DEPTH = 200,       /* run-time branches and loops around an instruction */
    MAX_OBJECT_DEPTH = 100,      /* tuples within tuples, pointers to pointers */
    MAX_STEPS = 4000000,         /* expressions and statements evaluated, and items of tuples made */
    MAX_KERNEL_VALUES = 500000,
    MAX_STRING_BYTES = 1 << 20,
};

typedef struct Object Object;
typedef struct Frame Frame;
typedef struct Scope Scope;
typedef struct PreludeFile PreludeFile;

typedef struct {
    Context *ctx;
    const FrontRequest *request;
    Builder b; /* its `loc` is also where an error is reported */
    Frame *frame;
    Object *none, *booleans[2];

    /* In a function that stands for one lane (a combiner, or under map_elementwise) lanes may disagree on a condition,
     * so both arms of a branch run and a SELECT chooses. This then says which lanes take the current arm; else NULL. */
    Object *lanes;

    Map *members;       /* by Namespace: those that have been asked for */
    Map host_functions; /* so that each is parsed once */
    PreludeFile *prelude;
    int call_depth, evaluation_depth, block_depth, steps;
} Evaluator;

/* Fail with a mistake in the kernel, at the construct being evaluated. A few messages begin with a capital letter:
 * they hold a phrase of Triton's that programs and test suites look for. */
_Noreturn void reject(Evaluator *ev, const char *format, ...) PRINTF_LIKE(2, 3);
/* Count work against MAX_STEPS and MAX_KERNEL_VALUES. */
void spend_steps(Evaluator *ev, int64_t steps);
/* Make `node` the place of the instructions and errors that follow. */
void locate(Evaluator *ev, const Node *node);
/* Bracket the evaluation of each expression and statement. */
void enter_node(Evaluator *ev, const Node *node);
void leave_node(Evaluator *ev);
/* Build in `block` until leave_block, which takes what this returned. */
Block *enter_block(Evaluator *ev, Block *block);
void leave_block(Evaluator *ev, Block *outer);

#endif
