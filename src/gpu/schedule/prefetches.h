/* Which loads are prefetched into L2. */
#ifndef NAIAD_GPU_SCHEDULE_PREFETCHES_H
#define NAIAD_GPU_SCHEDULE_PREFETCHES_H

#include "gpu/layout/placement.h"
#include "gpu/schedule/schedule.h"

/* That a FOR loads outside its rings: at least 1, and counted only as far as matters. */
int bytes_per_trip(const Schedule *s, const Inst *loop);
/* Sets attr.prefetch_trips and attr.prefetch_programs, which depend on the layouts. */
void choose_prefetches(Schedule *s, const Plan *layouts, const Block *block);

#endif
