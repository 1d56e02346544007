/* Letting the caller end a long launch on the host. */
#ifndef NAIAD_RUNTIME_STOPPING_H
#define NAIAD_RUNTIME_STOPPING_H

#include "naiad.h"
#include "support/context.h"

typedef struct {
    const naiad_launch_options *options;
    int64_t due; /* when to ask next, in milliseconds; 0 at first */
} Stopper;

/* Asks the caller if it is time to. Cheap, and only for the caller's thread. */
bool is_asked_to_stop(Stopper *stopper);
_Noreturn void fail_as_stopped(Context *ctx);

#endif
