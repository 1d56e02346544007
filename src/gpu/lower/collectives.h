/* Instructions that combine or move the elements of several threads: reduce.c and indexed.c. */
#ifndef NAIAD_GPU_LOWER_COLLECTIVES_H
#define NAIAD_GPU_LOWER_COLLECTIVES_H

#include "gpu/lower/lowering.h"

void lower_reduce(Lowering *l, const Inst *inst);
void lower_scan(Lowering *l, const Inst *inst);
void lower_gather(Lowering *l, const Inst *inst);
void lower_histogram(Lowering *l, const Inst *inst);

#endif
