/* Where each tile is computed.
 *
 * Most tiles float: indices, masks and views have no layout, and are computed afresh in whichever one a consumer asks
 * for. The others are anchored: computed once, in one layout, and converted for consumers that need another.
 *
 * Layouts are chosen in two sweeps. Forwards, dots and coalesced loads pull what is computed from them into their own
 * layout. Backwards, a tile that nothing pulls takes the layout that its consumer demands. */
#ifndef NAIAD_GPU_PLACEMENT_H
#define NAIAD_GPU_PLACEMENT_H

#include "gpu/layout/dots.h"
#include "gpu/layout/widths.h"

typedef enum { PULL_NONE, PULL_LOOSE, PULL_FIRM /* a dot's */ } Pull;

typedef struct {
    Pull pull;
    Layout layout;
    const Inst *load; /* whose coalescing it follows from, or NULL */
} Wish;

typedef struct {
    bool is_anchored;
    Wish home;              /* what pulls it; `natural_layout` has the last word */
    Wish demand;            /* of its consumers */
    uint32_t data_bits;     /* the index bits along which it comes from an anchored tile or from shared memory */
    const Inst *staged_for; /* the first wgmma of its block that reads it from shared memory, or NULL */
    int cost;               /* the longest chain of expensive instructions behind it, if nothing pulls it */
    int depth;              /* of the floating instructions behind it */
    const Layout
        *combined; /* for the first result of a REDUCE or SCAN: that of the operands, from which its own follows */
} Placement;

typedef struct Plan {
    const struct Plan *producer; /* the same for the threads of a producer warpgroup */
    Context *ctx;
    const Kernel *kernel;
    int nthread_bits;
    const ValueFacts *facts;
    Placement *values;
    Widths *widths;
} Plan;

const Plan *plan_layouts(const Kernel *kernel, const Tuning *tuning, int nthread_bits);

/* Whether it is the IF whose first block is run by a producer warpgroup, and its second by the others. */
bool splits_partitions(const Inst *inst);
/* For the threads that run that block of the instruction. */
const Plan *plan_within(const Plan *plan, const Inst *inst, int block);

/* Where it is cheapest to have the whole of a value. */
Layout natural_layout(const Plan *plan, const Value *value);
/* The layout in which a LOAD, STORE, ATOMIC, ATOMIC_CAS or BUFFER_COPY runs. */
Layout access_layout(const Plan *plan, const Inst *access);
/* The layout in which a REDUCE or SCAN takes its operands. */
Layout combining_layout_of(const Plan *plan, const Inst *inst);
Chain address_chain(const Plan *plan, const Value *pointer);
/* Whether the A of a wgmma is given in registers. */
bool takes_registers(const Plan *plan, const Inst *dot);
/* Whether its result is left in shared memory, and read from there in whatever layout is asked for. */
static inline bool stays_shared(const Inst *inst)
{
    return inst->attr.in_place;
}
/* The instruction of that kind whose result a dot's operand is, perhaps permuted, or NULL. */
const Inst *shared_read_under(Value *operand);

#endif
