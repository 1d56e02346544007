/* Dots that read a scratch buffer where it lies. */
#ifndef NAIAD_GPU_IN_PLACE_H
#define NAIAD_GPU_IN_PLACE_H

#include "gpu/schedule/schedule.h"

/* Sets attr.in_place and attr.for_wgmma. */
void choose_in_place_operands(Kernel *kernel, Schedule *s);

/* Whether a BUFFER_COPY goes to another slot than all that wgmma has been given since the buffer was
 * allocated, leaving aside earlier trips of the loops around it. */
bool overtakes_wgmma(const Inst *copy);

#endif
