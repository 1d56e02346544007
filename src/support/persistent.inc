/* How a persistent kernel is launched, by the library and by ahead-of-time code alike. It compiles as C99 and as C++.
 *
 * Its blocks take programs from a counter in their module if the card turns out to be shared (gpu/lower/scheduler.c).
 * Launches that may run at the same time need different counters. So each stream has one, and so has each launch that
 * is captured, since its graph may be replayed on any stream. */
#include <stdbool.h>
#include <stdint.h>

enum { NAIAD_COUNTERS = 4096, NAIAD_STREAM_COUNTERS = 256 }; /* number 0 stands for none */

typedef struct {
    uint64_t streams[NAIAD_STREAM_COUNTERS]; /* the id of each one's stream, plus 1 */
    uint64_t captured;
} naiad_counters;

static inline uint32_t naiad_captured_counter(naiad_counters *counters)
{
    uint64_t number = NAIAD_STREAM_COUNTERS + __atomic_fetch_add(&counters->captured, 1, __ATOMIC_RELAXED);
    return number < NAIAD_COUNTERS ? (uint32_t)number : 0;
}

static inline uint32_t naiad_stream_counter(naiad_counters *counters, uint64_t stream_id)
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

/* Neighbouring multiprocessors that read the same tile at the same time share one trip to L2. They go on doing so round
 * after round if the blocks are a round number, which is worth 4% of the card. */
static inline uint64_t naiad_resident_blocks(uint64_t programs, uint64_t multiprocessors, uint64_t residents)
{
    uint64_t all = multiprocessors * residents, even = multiprocessors / 16 * 16 * residents;
    return even && 25 * ((programs + even - 1) / even) <= 26 * ((programs + all - 1) / all) ? even : all;
}

static inline bool naiad_needs_counter(uint64_t programs, uint64_t resident_blocks)
{
    return programs > resident_blocks && programs <= INT32_MAX;
}

/* With no counter, each program gets a block if it can, and the card deals them out. */
static inline uint32_t naiad_persistent_blocks(uint64_t programs, uint64_t resident_blocks, uint32_t counter)
{
    return (uint32_t)(counter ? resident_blocks : programs < INT32_MAX ? programs : INT32_MAX);
}
