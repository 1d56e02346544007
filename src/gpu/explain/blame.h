/* Tracing a poor address back to what the user can change. */
#ifndef NAIAD_GPU_BLAME_H
#define NAIAD_GPU_BLAME_H

#include "analysis/facts.h"

typedef struct {
    const char *cause, *remedy; /* either may be NULL */
} Blame;

/* Why those elements of `pointer` are not known to be aligned to `bytes`. */
Blame blame_alignment(const Kernel *kernel, const ValueFacts *facts, const Value *pointer, uint32_t run, int bytes);
/* Why it is contiguous along no axis. */
Blame blame_scattering(const Kernel *kernel, const Value *pointer);

#endif
