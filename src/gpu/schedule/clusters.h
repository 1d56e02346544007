/* A program whose results all depend on one long reduction is shared by a cluster, in one of two ways.
 *
 * If its loops keep a sum for each element and reduce those afterwards, the CTAs cut the tiles across that axis
 * (cuts.h). If they reduce on each trip, the CTAs take runs of trips in turn, and fold their results in order (runs.h).
 */
#ifndef NAIAD_GPU_SCHEDULE_CLUSTERS_H
#define NAIAD_GPU_SCHEDULE_CLUSTERS_H

#include "analysis/effects.h"
#include "gpu/schedule/schedule.h"

/* Whether a kernel with no loop loads enough to be worth a cluster. */
bool has_large_tiles(const Kernel *kernel, const Schedule *s);
/* For a kernel that does not synchronize. `loop` is its heaviest, or NULL. If it `has_parts`, those are to serve the
 * grids that are not tiny. True if a cluster could run it, whether or not the options allow that. */
bool consider_cluster(Kernel *kernel, Schedule *s, const EffectAnalysis *effects, const Inst *loop, bool has_parts);

#endif
