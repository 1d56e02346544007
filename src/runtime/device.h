/* Loading and launching code on a card. */
#ifndef NAIAD_RUNTIME_DEVICE_H
#define NAIAD_RUNTIME_DEVICE_H

#include "runtime/driver.h"
#include "runtime/plan.h"

typedef struct {
    const Driver *driver;
    CudaContext *context;
    int capability; /* 86 for compute capability 8.6 */
    int shared_limit, multiprocessors;
} Device;

/* The device of the thread's context. A thread with none is given one, chosen by the pointers among `arguments`. */
Device device_open(Context *ctx, Driver *driver, const LaunchPlan *plan, const naiad_argument *arguments);
/* Put the thread on a card, and return the one it was on, or -1. */
int device_select(Context *ctx, Driver *driver, int ordinal);

typedef struct MapMemo MapMemo;

typedef struct {
    Device device;
    CudaLibrary *library; /* if there is one, it owns the module */
    CudaModule *module;   /* NULL until loaded */
    CudaFunction *function;
    int threads, shared_bytes;
    bool is_dependent; /* it waits by itself for the launch ahead of it */
    int registers, local_bytes;
    MapMemo *memos; /* the tensor maps of recent launches */
} DeviceCode;

/* Assemble and load, given the code's device, threads and shared memory. Unload it even if this fails. `ctx` must
 * last as long as the code. */
void device_load(Context *ctx, DeviceCode *code, const LaunchPlan *plan, const char *ptx, const char *entry);
void device_unload(DeviceCode *code);

void device_launch(Context *ctx, const DeviceCode *code, const LaunchPlan *plan, const naiad_argument *arguments,
                   const naiad_launch_options *options);

#endif
