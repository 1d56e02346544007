/* Which loops have several trips made into one, with a deeper dot. */
#ifndef NAIAD_GPU_SCHEDULE_DEEPENING_H
#define NAIAD_GPU_SCHEDULE_DEEPENING_H

#include "gpu/schedule/dots.h"

typedef struct {
    int trips;       /* that become one; 1 if the loop stays as it is */
    const Inst *dot; /* the loop's only one */
    bool is_plain;   /* its operands are loads that the trips continue, and stay rectangles */
    bool *varies;    /* by id: from trip to trip */
} Deepening;

/* What can be told without analysis. */
bool may_deepen(const Inst *loop);
Deepening choose_deepening(Schedule *s, const Kernel *kernel, const Inst *loop);
/* What each trip adds to a carried integer, if that is always the same. Otherwise NULL. */
Value *increment_of(const Deepening *deepening, const Inst *loop, int carried);

#endif
