/* Launching on host memory: in the checking interpreter, or in the simulator. */
#ifndef NAIAD_RUNTIME_HOST_H
#define NAIAD_RUNTIME_HOST_H

#include "runtime/plan.h"
#include "sim/sim.h"

enum { SIMULATED_MULTIPROCESSORS = 3 };

typedef struct {
    const LaunchPlan *plan;
    const naiad_argument *arguments;
    const naiad_launch_options *options;
    /* Receives what the kernel prints, without the last newline. May be NULL. */
    void (*on_message)(void *data, naiad_message_kind kind, const char *text);
    void *message_data;
    bool profile;             /* in the simulator: end with a message on bank conflicts and sectors */
    uint32_t seed;            /* likewise: if not 0, interleave programs */
    bool refuses_false_hints; /* where the interpreter would only warn */
    const int64_t *first;     /* as a LaunchOrder has it */
} HostLaunch;

/* NULL unless argument `index` is a pointer whose storage is known. */
const naiad_buffer *buffer_of(const HostLaunch *launch, int index);

void host_interpret(Context *ctx, const Kernel *kernel, const HostLaunch *launch);
void host_simulate(Context *ctx, const SimProgram *program, const LaunchRecipe *recipe, const HostLaunch *launch);

#endif
