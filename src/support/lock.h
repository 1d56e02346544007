/* A lock that a fork cannot leave shut: it holds its owner's process, so a child sees that the owner is gone. What it
 * guards must be whole at every instant, as a list that grows by one store is. All zeros is an open lock. */
#ifndef NAIAD_SUPPORT_LOCK_H
#define NAIAD_SUPPORT_LOCK_H

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    _Atomic pid_t holder;
} Lock;

static inline void lock_acquire(Lock *lock)
{
    for (pid_t self = getpid(); atomic_exchange(&lock->holder, self) == self;)
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
}

static inline void lock_release(Lock *lock)
{
    lock->holder = 0;
}

#endif
