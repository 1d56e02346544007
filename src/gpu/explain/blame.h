/* Tracing a poor address or loop back to what the user can change. */
#ifndef NAIAD_GPU_BLAME_H
#define NAIAD_GPU_BLAME_H

#include "analysis/facts.h"
#include "gpu/gpu.h"

typedef struct {
    const char *cause, *remedy; /* either may be NULL */
} Blame;

/* Why those elements of `pointer` are not known to be aligned to `bytes`. */
Blame blame_alignment(const Kernel *kernel, const ValueFacts *facts, const Value *pointer, uint32_t run, int bytes);
/* Why it is contiguous along no axis. */
Blame blame_scattering(const Kernel *kernel, const Value *pointer);

typedef enum {
    OBSTACLE_INNER_LOOP,
    OBSTACLE_WHILE,
    OBSTACLE_ONE_STAGE,
    OBSTACLE_NO_DOT,
    OBSTACLE_SHARED_MEMORY,
    OBSTACLE_EFFECTS,
    OBSTACLE_DEPENDENCE,
} Obstacle;
/* Why a loop with loads in it is not pipelined. In streams.c, beside the decision. */
Obstacle obstacle_to_stream(const Kernel *kernel, const GpuOptions *options, const ValueFacts *facts, Inst *loop);

#endif
