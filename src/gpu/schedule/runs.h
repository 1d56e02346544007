/* A loop whose trips go in runs of a fixed length, counted from its start. Each run sums on its own, and the runs are
 * folded in order. One CTA that makes them all then gets the bits that a cluster does, and masked trips at the end
 * change nothing. */
#ifndef NAIAD_GPU_SCHEDULE_RUNS_H
#define NAIAD_GPU_SCHEDULE_RUNS_H

#include "analysis/recurrences.h"
#include "gpu/schedule/schedule.h"

struct RunPlan {
    const Inst *loop;
    const Recurrence *recurrences;
    int trips;
    int elements; /* of all its sums and extremes */
    /* By carried value, an axis along which each CTA of a cluster folds only its share, or -1 if all fold the whole. */
    int *shared_axis;
};

/* NULL if the loop cannot go in runs, or would need too many registers for that. */
RunPlan *plan_runs(const Kernel *kernel, const Schedule *s, const ValueFacts *facts, const Inst *loop);
/* Whether its results would be other bits without runs. */
bool rounds_by_runs(const RunPlan *plan);
/* NULL if it has none. */
const RunPlan *runs_of_loop(const Schedule *s, const Inst *loop);

#endif
