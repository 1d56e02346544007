/* What the lowering reports of shared memory. */
#ifndef NAIAD_GPU_LOWER_ALLOCATIONS_H
#define NAIAD_GPU_LOWER_ALLOCATIONS_H

#include "support/context.h"

/* A range of shared memory. */
typedef struct {
    const Loc *at;
    const char *purpose; /* "ring", "operand", "conversion", "table", "mailbox" or "buffer" */
    const char *layout;  /* "plain", "swizzled" or "padded" */
    const char *padding; /* in elements, such as "64:+8"; NULL unless padded */
    int offset, bytes;
    int ways; /* the most passes over the banks that one transaction takes; 1 if nothing conflicts */
} SharedRemark;

typedef VEC(SharedRemark) SharedRemarks;

#endif
