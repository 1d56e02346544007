/* A schedule's true registers and shared memory are known only once it is lowered, which takes a millisecond or two.
 * So the best candidate is lowered and measured, and gives way to another if it does not fit. */
#ifndef NAIAD_GPU_CANDIDATES_H
#define NAIAD_GPU_CANDIDATES_H

#include "gpu/schedule/schedule.h"

Candidate first_candidate(const GpuOptions *options);
/* After one that did not fit. False if nothing is left to give up. */
bool thriftier_candidate(const Schedule *failed, Candidate *next);
/* After one whose threads need so many `registers`. False unless more warps would do better. */
bool wider_candidate(Schedule *s, const Kernel *kernel, int registers, Candidate *next);

/* Fails with FAULT_RESOURCES if the lowered kernel does not fit. Otherwise says what ptxas must leave room for. */
void choose_occupancy(Schedule *s, const Kernel *kernel, int registers, int shared_bytes);
/* Fails with FAULT_RESOURCES, and has the next candidate multiply by mma.sync. */
_Noreturn void give_up_tcgen05(Schedule *s, const char *why);

#endif
