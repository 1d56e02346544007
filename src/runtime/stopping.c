#include "runtime/stopping.h"

#include <time.h>

enum { INTERVAL_MS = 20 };

bool is_asked_to_stop(Stopper *stopper)
{
    const naiad_launch_options *options = stopper->options;
    struct timespec time;
    if (!options->should_stop || clock_gettime(CLOCK_MONOTONIC_COARSE, &time))
        return false;
    int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1000000, due = stopper->due;
    if (now < due)
        return false;
    stopper->due = now + INTERVAL_MS;
    return due && options->should_stop(options->stop_data);
}

void fail_as_stopped(Context *ctx)
{
    fail_as(ctx, FAULT_USAGE, NULL, "the launch was stopped by its caller");
}
