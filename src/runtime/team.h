/* Running one function on every core. The threads are OpenMP's, so that they are PyTorch's too, and obey
 * OMP_NUM_THREADS and torch.set_num_threads. Where OpenMP is missing, or was left behind by a fork, threads are started
 * for the occasion. */
#ifndef NAIAD_RUNTIME_TEAM_H
#define NAIAD_RUNTIME_TEAM_H

#include <stdatomic.h>
#include <sys/types.h>

typedef struct {
    _Atomic pid_t process; /* the one in which OpenMP may be used, or 0 */
    int limit;             /* on threads that are not OpenMP's; 0 for none */
    atomic_bool searched;
    void *_Atomic parallel, *_Atomic max_threads, *_Atomic thread_number; /* OpenMP's functions, or NULL */
} Team;

void team_init(Team *team);
/* How many threads may work at once; at least 1. */
int team_size(Team *team);
/* Call `work` on this thread and, if `threads` is above 1, on about so many in all; then wait for them. Each is told
 * its number, which for a thread of OpenMP is the same every time. */
void team_run(Team *team, int threads, void (*work)(void *data, int thread), void *data);

#endif
