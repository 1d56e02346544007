/* Loading and launching code on a card. */
#ifndef NAIAD_RUNTIME_DEVICE_H
#define NAIAD_RUNTIME_DEVICE_H

#include "recipe/card.h"
#include "runtime/driver.h"
#include "runtime/plan.h"

typedef struct {
    const Driver *driver;
    CudaContext *context;
    int card;
    int capability; /* 86 for compute capability 8.6 */
    int shared_limit, multiprocessors;
} Device;

/* The device of the thread's context. A thread with none is given one, chosen by the pointers among `arguments`. */
Device device_open(Context *ctx, Driver *driver, const LaunchPlan *plan, const naiad_argument *arguments);
/* Put the thread on a card, and return the one it was on, or -1. */
int device_select(Context *ctx, Driver *driver, int ordinal);
/* Give a thread with no context the device's. Fails if it has another. */
void device_enter(Context *ctx, const Device *device);

typedef struct {
    CudaFunction *handle;
    int registers, local_bytes;
    Counters *counters; /* of a persistent kernel: who has each of those in its module */
} LoadedFunction;

typedef struct {
    Device device;
    CudaLibrary *library; /* if there is one, it owns the module */
    CudaModule *module;   /* NULL until loaded */
    LoadedFunction function;
    const LaunchRecipe *recipe;
    MapMemo *memos;
} DeviceCode;

/* Give the code its recipe, and in `arena` what launches keep between them. */
void device_prepare(Context *arena, DeviceCode *code, const LaunchRecipe *recipe);

typedef struct {
    const char *ptx, *entry;
    const void *cubin; /* made from that PTX, or NULL */
} CodeImages;

/* Assemble and load, given the code's device and recipe. Unload it even if this fails. */
void device_load(Context *ctx, DeviceCode *code, const CodeImages *images);
void device_unload(DeviceCode *code);

/* False, having done nothing, if the context has no room for the code's clusters, as a part of a card may not. */
bool device_launch(Context *ctx, const DeviceCode *code, const LaunchPlan *plan, const naiad_argument *arguments,
                   const naiad_launch_options *options, const int64_t *first);

#endif
