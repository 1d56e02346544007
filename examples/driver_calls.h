/* The CUDA driver's calls that the examples need, found with dlopen so that they build with no toolkit.
 * A real program would use cuda.h or the CUDA runtime. */
#ifndef DRIVER_CALLS_H
#define DRIVER_CALLS_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static struct {
    int (*init)(unsigned flags);
    int (*primary_context)(void **context, int card);
    int (*set_context)(void *context);
    int (*name)(char *name, int size, int card);
    int (*allocate)(uint64_t *address, size_t size);
    int (*upload)(uint64_t to, const void *from, size_t size);
    int (*download)(void *to, uint64_t from, size_t size);
    int (*wait)(void);
    int (*create_context)(void **context, unsigned flags, int card);
    int (*destroy_context)(void *context);
    int (*create_stream)(void **stream, unsigned flags);
    int (*wait_for_stream)(void *stream);
} cuda;

static inline bool find_driver_calls(void)
{
    static const char *const names[] = {
        "cuInit",         "cuDevicePrimaryCtxRetain", "cuCtxSetCurrent", "cuDeviceGetName",
        "cuMemAlloc_v2",  "cuMemcpyHtoD_v2",          "cuMemcpyDtoH_v2", "cuCtxSynchronize",
        "cuCtxCreate_v2", "cuCtxDestroy_v2",          "cuStreamCreate",  "cuStreamSynchronize"};
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY), *functions[sizeof names / sizeof *names];
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        functions[i] = driver ? dlsym(driver, names[i]) : NULL;
        if (!functions[i])
            return false;
    }
    memcpy(&cuda, functions, sizeof cuda);
    return true;
}

#endif
