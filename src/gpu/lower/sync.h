/* mbarrier pipelines, partitions, the tile scheduler, clusters and dependent launch: pipes.c, partitions.c,
 * scheduler.c, cluster.c and dependent.c. */
#ifndef NAIAD_GPU_LOWER_SYNC_H
#define NAIAD_GPU_LOWER_SYNC_H

#include "gpu/lower/lowering.h"

typedef struct Scheduler Scheduler;
typedef struct Cluster Cluster;
typedef struct Pairing Pairing;

typedef struct SyncState {
    Pipe *filling;            /* between a PIPE_ACQUIRE and its PIPE_COMMIT */
    const Inst *issuers_wait; /* which names its rings */
    Scheduler *scheduler;
    Cluster *cluster;
    Pairing *pairing;
    bool in_producer, in_issuer;
    bool must_wait;         /* for the kernel ahead */
    const Scope *consumers; /* once they are lowered */
} SyncState;

enum { MBARRIER_BYTES = 8 };

void launch_dependents(Lowering *l);
/* Unless all threads that come here have done so. */
void wait_for_earlier_launch(Lowering *l);
/* Tells the simulator that those between two calls may come before that wait. */
void vouch_for_accesses(Lowering *l, bool begins);
/* Whether it may come before that wait, or else waits for itself. */
bool is_set_up(const Inst *inst);

/* At the kernel's entry. */
void open_mailboxes(Lowering *l);
void lower_exchange(Lowering *l, const Inst *inst);
/* All threads of the cluster. To order their accesses to memory takes several times as long. */
void meet_cluster(Lowering *l, bool orders_memory);

/* To the CTA of this rank. `words` are neighbours in its mailbox, from `address` on. */
void send_words(Lowering *l, Reg *guard, Reg *rank, Reg *address, Reg *barrier, int count, Reg *const *words);

/* multicast.c. All threads, once the pipe is made. */
void pair_up(Lowering *l, int stages);
void lower_offers(Lowering *l, const Inst *inst);
/* In the warp whose turn it is: whether both CTAs want this trip's tile. NULL if it was not offered. */
Reg *is_multicast(Lowering *l, const Value *ring, Reg **is_own_turn);
/* The producer, at its end. */
void part_from_pair(Lowering *l);

void lower_pipe_op(Lowering *l, const Inst *inst);
void lower_gate_op(Lowering *l, const Inst *inst);
void create_scheduler(Lowering *l);
void lower_next_program(Lowering *l, const Inst *inst);
void lower_partitions(Lowering *l, const Inst *choice);
/* Make the slot being filled wait for this thread's cp.async. */
void track_copies(Lowering *l);
/* The mbarrier on which the slot being filled completes. */
Reg *filling_barrier(const Lowering *l);
/* Whether this warp of the producer is to issue its TMA. */
Reg *has_turn_to_fill(const Lowering *l);
/* The producer, at its end. */
void wait_for_all_fills(Lowering *l, const Pipe *pipe);
/* The consumers may not have the memory of its rings before this point. */
void keep_issuers_rings(Lowering *l);
/* The issuing warp, at its end. */
void wait_for_all_releases(Lowering *l, const Pipe *pipe);
/* `text` has a "[$+$]" for the mbarrier. `guard` may be NULL. */
void on_barrier(Code *c, Reg *guard, const char *text, Reg *barrier);
/* Once for every `pack` threads. */
void arrive(Lowering *l, int pack, Reg *barrier);
void wait_for_phase(Lowering *l, Reg *barrier, Reg *parity);
void wait_for_phase_in(Lowering *l, const char *scope, Reg *barrier, Reg *parity);
/* Holds in one lane of each warp. All lanes must ask. */
Reg *elect_lane(Lowering *l);

#endif
