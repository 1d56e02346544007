/* How a program differs from its neighbours along an axis of the grid, and whether one CTA could run them together. */
#ifndef NAIAD_GPU_SCHEDULE_NEIGHBOURS_H
#define NAIAD_GPU_SCHEDULE_NEIGHBOURS_H

#include "analysis/effects.h"

/* Of one program. */
typedef struct {
    int64_t bytes, work; /* in which a loop's body counts as a few trips, */
    int64_t code;        /* and here as one */
    int largest;         /* tile, in elements */
} Size;

typedef struct {
    int axis;
    bool *varies;     /* by id */
    Size own, shared; /* what varies, and what neighbours all repeat */
    const char *obstacle;
} Neighbours;

/* For a kernel with no dot. */
Neighbours survey_neighbours(const Kernel *kernel, const EffectAnalysis *effects, int axis);
/* The least number of bytes from one program's part of a row to the next one's, among accesses of many rows whose
 * parts adjoin, as where each program takes a column. SECTOR_BYTES if there is none so narrow. */
int narrowest_column(const Kernel *kernel, const EffectAnalysis *effects, const bool *varies, int least_rows);

#endif
