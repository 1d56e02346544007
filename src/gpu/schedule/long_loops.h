/* The loop that a small grid spends its time in. */
#ifndef NAIAD_GPU_SCHEDULE_LONG_LOOPS_H
#define NAIAD_GPU_SCHEDULE_LONG_LOOPS_H

#include "gpu/schedule/schedule.h"

/* The innermost one that loads most on a trip, if more than `heaviest`, which may be NULL. */
const Inst *heaviest_loop(const Schedule *s, const Block *block, const Inst *heaviest);
/* Adds the test by which a launch can tell that the loop has about so many or more. False if it has not, or it cannot.
 */
bool require_trips(Alternative *alternative, const Inst *loop, int trips);
/* Those would come through registers, and be waited for at once. */
bool has_misaligned_loads(const Schedule *s, const ValueFacts *facts, const Block *block);

#endif
