#include "runtime/resident.h"

#include <string.h>

#include "support/sha256.h"

/* A context is known by its number, since a new one may get the address of an old. */
typedef struct {
    Digest ptx;
    unsigned long long context;
    int threads, shared_bytes;
} Key;

typedef struct {
    Residents *residents;
    Key key;
    LoadedFunction *function;
} Arrival;

void residents_free(Residents *residents)
{
    context_free(&residents->arena);
}

static void record(Context *arena, void *data)
{
    const Arrival *arrival = data;
    if (arrival->function->counters)
        arrival->function->counters = NEW(arena, Counters);
    LoadedFunction *function = duplicate(arena, arrival->function, sizeof *function);
    *map_slot(arena, &arrival->residents->functions, &arrival->key, sizeof arrival->key) = function;
}

static Key key_of(Context *ctx, const DeviceCode *code, const char *ptx)
{
    const Driver *driver = code->device.driver;
    Key key = {sha256(ptx, strlen(ptx)), 0, code->recipe->threads, code->recipe->shared_bytes};
    driver_check(ctx, driver, driver->context_number(code->device.context, &key.context), "find the CUDA context");
    return key;
}

void resident_load(Context *ctx, Residents *residents, DeviceCode *code, const char *ptx, Loader *load, void *data)
{
    Key key = key_of(ctx, code, ptx);
    lock_acquire(&residents->lock);
    const LoadedFunction *known = map_get(&residents->functions, &key, sizeof key);
    lock_release(&residents->lock);
    if (known) {
        code->function = *known;
        return;
    }

    load(ctx, data);
    code->library = NULL;
    code->module = NULL;
    /* If there is no memory for the record, the code is only loaded again next time. */
    lock_acquire(&residents->lock);
    context_run(&residents->arena, record, &(Arrival){residents, key, &code->function});
    lock_release(&residents->lock);
}
