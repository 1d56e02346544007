/* Code that stays on a card for good, for a host that cannot tell when the last launch or graph has done with it.
 * Equal code is loaded once, so making the same kernel over and over costs nothing. */
#ifndef NAIAD_RUNTIME_RESIDENT_H
#define NAIAD_RUNTIME_RESIDENT_H

#include "runtime/device.h"
#include "support/lock.h"
#include "support/map.h"

typedef struct {
    Lock lock; /* a forked child has no use of the driver, and so never reads a map that is half changed */
    Context arena;
    Map functions;
} Residents;

void residents_free(Residents *residents); /* leaves the code where it is */

/* Calls `load` to load the code, unless the same is there already. Unloading it will then do nothing. */
typedef void Loader(Context *ctx, void *data);
void resident_load(Context *ctx, Residents *residents, DeviceCode *code, const char *ptx, Loader *load, void *data);

#endif
