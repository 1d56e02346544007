/* The host's steady clock. */
#ifndef NAIAD_SUPPORT_CLOCK_H
#define NAIAD_SUPPORT_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline uint64_t read_nanoseconds(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#endif
