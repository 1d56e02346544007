/* How much of a dot anyone sees. A tile at the edge of a matrix is stored under a mask, and the rest is not needed. */
#ifndef NAIAD_CPU_DEMAND_H
#define NAIAD_CPU_DEMAND_H

#include "analysis/access.h"

/* By value id: the STORE that is the only use of a tile, element for element, or NULL. */
const Inst **find_sinks(const Kernel *kernel);

/* If a FOR does nothing with one of its carried tiles but add this dot to it, the loop's result; else NULL. */
const Value *summed_result(const Inst *dot, const int *uses);

/* The next instruction of its block that has effects, or NULL. */
const Inst *next_effect(const Inst *inst);

/* The access of the store in which alone the dot ends, or NULL. Its `exact` and the `end` of each axis are moved to
 * where the dot can use them. `uses` and `sinks` date from before the accesses were described. */
const Access *demand_of(const Inst *dot, const int *uses, const Inst *const *sinks, const Accesses *accesses);

#endif
