/* An mbarrier, as the copies that complete on it see it. They complete only when a thread waits for them. */
#ifndef NAIAD_SIM_MBARRIER_H
#define NAIAD_SIM_MBARRIER_H

#include "sim/memory.h"

typedef struct {
    uint32_t place;
    int agent;
    uint32_t clock;
    uint32_t phase;
    int expected, pending; /* arrivals */
    int64_t bytes;         /* expected, less those that have landed */
    History arriving, completed;
} Mbarrier;

/* The mbarrier at an address operand of the current step. */
Mbarrier *sim_find_mbarrier(Warp *warp, int lane, Space space, uint64_t address);
/* For a write that is ordered by the current phase. */
Stamp sim_mbarrier_stamp(const Machine *machine, const Mbarrier *mbarrier, const Step *step);
/* `warp` is blamed if there are too many arrivals. */
void sim_mbarrier_update(const Warp *warp, Mbarrier *mbarrier, int arrivals, int64_t bytes);

void sim_land_copies(Warp *warp, Mbarrier *mbarrier);
void sim_land_commits(Warp *warp, Mbarrier *mbarrier);
/* The mbarrier is about to be invalidated or initialized anew. */
void sim_retire_commits(Warp *warp, int lane, Mbarrier *mbarrier);
void sim_land_bulk(Warp *waiter, Mbarrier *mbarrier);

#endif
