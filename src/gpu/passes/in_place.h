/* Dots that read a scratch buffer where it lies. */
#ifndef NAIAD_GPU_IN_PLACE_H
#define NAIAD_GPU_IN_PLACE_H

#include "ir/ir.h"

/* Whether a BUFFER_COPY goes to another slot than all that wgmma has been given since the buffer was
 * allocated, leaving aside earlier trips of the loops around it. */
bool overtakes_wgmma(const Inst *copy);

#endif
