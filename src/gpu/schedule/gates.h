/* Stores that may reach what a producer reads, as when both go through pointers that are loaded. The producer still
 * runs ahead of them: it works out their addresses too, and waits for one only before a read that overlaps it
 * (lower/gates.c). */
#ifndef NAIAD_GPU_SCHEDULE_GATES_H
#define NAIAD_GPU_SCHEDULE_GATES_H

#include "analysis/slice.h"
#include "gpu/schedule/loops.h"

typedef struct {
    const Inst *store;
    const Access *access; /* NULL if it may be anywhere */
    AliasSet writes;
    Value *gate; /* a new value, once built */
} GatePlan;

struct Gates {
    VEC(GatePlan) stores;
    Slice needed; /* by the producer */
};

/* Adds to the producer's slice, which is closed, what it needs to know of the stores. NULL if a write can have no gate.
 */
Gates *plan_gates(const Planner *p, Slice *slice);

#endif
