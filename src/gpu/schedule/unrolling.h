/* Which loops are unrolled. */
#ifndef NAIAD_GPU_SCHEDULE_UNROLLING_H
#define NAIAD_GPU_SCHEDULE_UNROLLING_H

#include "gpu/schedule/schedule.h"

typedef struct {
    bool is_unrolled;
    int together;      /* trips in the new body; if that is all of them, no loop is left */
    int most_gathered; /* so many trips or fewer start all their loads before they use any */
} UnrollPlan;

/* For a FOR of constant bounds. */
UnrollPlan choose_unrolling(Schedule *s, const Inst *loop);
/* For a FOR of any bounds, in a CTA that has its SM to itself. */
UnrollPlan choose_grouping(Schedule *s, const Inst *loop);

#endif
