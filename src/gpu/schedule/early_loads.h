/* Which small loads of a loop are made a trip early, into registers. */
#ifndef NAIAD_GPU_SCHEDULE_EARLY_LOADS_H
#define NAIAD_GPU_SCHEDULE_EARLY_LOADS_H

#include "gpu/schedule/loops.h"

bool may_load_early(const Inst *loop);
/* Their results, in the order of the body. */
Values choose_early_loads(Schedule *s, const Kernel *kernel, const ValueFacts *facts, const Inst *loop);

#endif
