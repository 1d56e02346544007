/* The CTAs of a persistent kernel take programs from a counter in their module if the card turns out to be shared
 * (gpu/lower/scheduler.c). Launches that may run at the same time need different counters. So each stream has one, and
 * so has each launch that is captured, since its graph may be replayed on any stream. */
#ifndef NAIAD_RECIPE_COUNTERS_H
#define NAIAD_RECIPE_COUNTERS_H

#include <stdbool.h>
#include <stdint.h>

enum { NAIAD_COUNTERS = 4096, NAIAD_STREAM_COUNTERS = 256 }; /* number 0 stands for none */

typedef struct {
    uint64_t streams[NAIAD_STREAM_COUNTERS]; /* the id of each one's stream, plus 1 */
    uint64_t captured;
} Counters;

static inline uint32_t captured_counter(Counters *counters)
{
    uint64_t number = NAIAD_STREAM_COUNTERS + __atomic_fetch_add(&counters->captured, 1, __ATOMIC_RELAXED);
    return number < NAIAD_COUNTERS ? (uint32_t)number : 0;
}

static inline uint32_t stream_counter(Counters *counters, uint64_t stream_id)
{
    for (uint32_t number = 1; number < NAIAD_STREAM_COUNTERS; number++) {
        uint64_t owner = __atomic_load_n(&counters->streams[number], __ATOMIC_RELAXED);
        if (!owner && __atomic_compare_exchange_n(&counters->streams[number], &owner, stream_id + 1, false,
                                                  __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return number;
        if (owner == stream_id + 1)
            return number;
    }
    return 0;
}

#endif
