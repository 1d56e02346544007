/* Dots that read a scratch buffer where it lies. */
#ifndef NAIAD_GPU_IN_PLACE_H
#define NAIAD_GPU_IN_PLACE_H

#include "gpu/schedule/schedule.h"

/* Sets attr.in_place, attr.for_wgmma and attr.overtakes. */
void choose_in_place_operands(Kernel *kernel, Schedule *s);

#endif
