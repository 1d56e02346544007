/* A decision of the back end, as `naiad explain` reports it. */
#ifndef NAIAD_GPU_REMARK_H
#define NAIAD_GPU_REMARK_H

#include "support/context.h"

/* Why the code may rely on an alignment. */
typedef enum { BASIS_NONE, BASIS_PROVED, BASIS_GUARDED, BASIS_PROMISED } Basis;

/* What does not apply is zero. */
typedef struct {
    const Loc *at;
    const char *subject;     /* "load", "store", "atomic", "dot" or "loop" */
    const char *instruction; /* as in the PTX, such as "cp.async.cg" */
    int bytes;               /* in one thread's access */
    int buffers;             /* over which it is pipelined */
    Basis basis;
    const char *detail;
    const char *cause, *remedy; /* of anything short of the best, in the user's terms */
    int sectors;                /* that one instruction of a warp touches */
} Remark;

typedef VEC(Remark) Remarks;

typedef enum {
    WORK_ARITHMETIC,
    WORK_DIVISION,
    WORK_FUNCTIONS,
    WORK_TENSOR_CORES,
    WORK_EXCHANGE, /* between threads */
    WORK_MEMORY,
    WORK_WAITING, /* for the loads of a loop that is not pipelined */
    WORK_COUNT,
} Work;

typedef struct {
    const Loc *at;
    Work work;
    double cycles;
} Cost;

typedef VEC(Cost) Costs;

#endif
