/* The CUDA driver in the library, where its errors fail the job. */
#ifndef NAIAD_RUNTIME_DRIVER_H
#define NAIAD_RUNTIME_DRIVER_H

#include "recipe/cuda_calls.h"
#include "support/context.h"

/* Find and initialise the driver, or fail. It stays in the process for good. */
Driver driver_load(Context *ctx);

/* Driver.pointer_attributes, from a driver that is loaded but not started; NULL if there is none. */
typedef int PointerQuery(unsigned count, int *attributes, void **values, unsigned long long address);
PointerQuery *driver_pointer_query(void);

/* Fail with the driver's words for `code`, unless it is 0. `task` completes "cannot ...". */
void driver_check(Context *ctx, const Driver *driver, int code, const char *task);

#endif
