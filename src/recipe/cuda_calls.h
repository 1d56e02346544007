/* The part of the CUDA driver's interface that Naiad uses. It is declared here and found with dlopen, so that
 * neither building nor running needs the CUDA toolkit. */
#ifndef NAIAD_RECIPE_CUDA_CALLS_H
#define NAIAD_RECIPE_CUDA_CALLS_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct CudaContext CudaContext;
typedef struct CudaLibrary CudaLibrary;
typedef struct CudaModule CudaModule;
typedef struct CudaFunction CudaFunction;

enum {
    DRIVER_INVALID_VALUE = 1,
    DRIVER_OUT_OF_MEMORY = 2,
    DRIVER_MISSING = 35,
    DRIVER_OUT_OF_REGISTERS = 701,
    DRIVER_GRID_NOT_RESIDENT = 720,
    DRIVER_CLUSTER_TOO_LARGE = 912
};
enum { CARD_MULTIPROCESSORS = 16, CARD_MAJOR = 75, CARD_MINOR = 76, CARD_SHARED_LIMIT = 97 };
enum { MEMORY_ON_HOST = 1 };
enum {
    POINTER_MEMORY_TYPE = 2,
    POINTER_ON_DEVICE = 3,
    POINTER_CARD = 9,
    POINTER_RANGE_START = 11,
    POINTER_RANGE_SIZE = 12
};
enum { FUNCTION_MAX_THREADS = 0, FUNCTION_LOCAL_BYTES = 3, FUNCTION_REGISTERS = 4, FUNCTION_DYNAMIC_SHARED = 8 };
enum { JIT_ERROR_LOG = 5, JIT_ERROR_LOG_SIZE = 6 };
enum { CAPTURE_RELAXED = 2 };
enum { LAUNCH_COOPERATIVE = 2, LAUNCH_CLUSTERS = 4, LAUNCH_DEPENDENT = 6 };
enum { KNOWN_CARDS = 64 };

typedef struct {
    int id;
    union {
        int flag;
        unsigned extents[3];
        uint64_t whole[8];
    } value;
} LaunchAttribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    LaunchAttribute *attributes;
    unsigned nattributes;
} LaunchConfig;

/* Each returns 0 or the code of an error. */
/* clang-format off */
#define DRIVER_CALLS(X) \
    X(init,               "cuInit",                   unsigned flags) \
    X(version,            "cuDriverGetVersion",       int *version) \
    X(error_name,         "cuGetErrorName",           int code, const char **name) \
    X(error_text,         "cuGetErrorString",         int code, const char **text) \
    X(card,               "cuDeviceGet",              int *card, int ordinal) \
    X(card_attribute,     "cuDeviceGetAttribute",     int *value, int attribute, int card) \
    X(primary_context,    "cuDevicePrimaryCtxRetain", CudaContext **context, int card) \
    X(current_context,    "cuCtxGetCurrent",          CudaContext **context) \
    X(context_number,     "cuCtxGetId",               CudaContext *context, unsigned long long *number) \
    X(set_context,        "cuCtxSetCurrent",          CudaContext *context) \
    X(push_context,       "cuCtxPushCurrent_v2",      CudaContext *context) \
    X(pop_context,        "cuCtxPopCurrent_v2",       CudaContext **context) \
    X(current_card,       "cuCtxGetDevice",           int *card) \
    X(pointer_attribute,  "cuPointerGetAttribute",    void *value, int attribute, unsigned long long address) \
    X(pointer_attributes, "cuPointerGetAttributes",   unsigned count, int *attributes, void **values, \
                                                      unsigned long long address) \
    X(swap_capture_mode,  "cuThreadExchangeStreamCaptureMode", int *mode) \
    X(capture_status,     "cuStreamIsCapturing",      void *stream, int *status) \
    X(stream_number,      "cuStreamGetId",            void *stream, unsigned long long *number) \
    X(load_library,       "cuLibraryLoadData",        CudaLibrary **library, const void *image, int *jit_options, \
                                                      void **jit_values, unsigned jit_count, int *options, \
                                                      void **values, unsigned count) \
    X(unload_library,     "cuLibraryUnload",          CudaLibrary *library) \
    X(library_module,     "cuLibraryGetModule",       CudaModule **module, CudaLibrary *library) \
    X(load_module,        "cuModuleLoadDataEx",       CudaModule **module, const void *image, unsigned count, \
                                                      int *options, void **values) \
    X(unload_module,      "cuModuleUnload",           CudaModule *module) \
    X(module_function,    "cuModuleGetFunction",      CudaFunction **function, CudaModule *module, const char *name) \
    X(function_attribute, "cuFuncGetAttribute",       int *value, int attribute, CudaFunction *function) \
    X(configure_function, "cuFuncSetAttribute",       CudaFunction *function, int attribute, int value) \
    X(encode_tensor_map,  "cuTensorMapEncodeTiled",   void *map, int data_type, uint32_t rank, void *base, \
                                                      const uint64_t *extents, const uint64_t *strides, \
                                                      const uint32_t *box, const uint32_t *steps, int interleave, \
                                                      int swizzle, int l2_promotion, int fill) \
    X(launch,             "cuLaunchKernel",           CudaFunction *function, unsigned grid_x, unsigned grid_y, \
                                                      unsigned grid_z, unsigned block_x, unsigned block_y, \
                                                      unsigned block_z, unsigned shared_bytes, void *stream, \
                                                      void **parameters, void **extra) \
    X(launch_configured,  "cuLaunchKernelEx",         const LaunchConfig *config, CudaFunction *function, \
                                                      void **parameters, void **extra) \
    /* For the Python package's timing, and its ordering of streams. */ \
    X(card_count,         "cuDeviceGetCount",         int *count) \
    X(is_card_active,     "cuDevicePrimaryCtxGetState", int card, unsigned *flags, int *is_active) \
    X(wait_for_context,   "cuCtxSynchronize",         void) \
    X(allocate,           "cuMemAlloc_v2",            unsigned long long *address, size_t bytes) \
    X(release,            "cuMemFree_v2",             unsigned long long address) \
    X(fill,               "cuMemsetD32Async",         unsigned long long address, unsigned word, size_t count, \
                                                      void *stream) \
    X(wait_for_stream,    "cuStreamSynchronize",      void *stream) \
    X(queue_wait,         "cuStreamWaitEvent",        void *stream, void *event, unsigned flags) \
    X(create_event,       "cuEventCreate",            void **event, unsigned flags) \
    X(destroy_event,      "cuEventDestroy_v2",        void *event) \
    X(record_event,       "cuEventRecord",            void *event, void *stream) \
    X(wait_for_event,     "cuEventSynchronize",       void *event) \
    X(elapsed_time,       "cuEventElapsedTime",       float *milliseconds, void *start, void *end)
/* clang-format on */

typedef struct {
#define AS_FIELD(field, symbol, ...) int (*field)(__VA_ARGS__);
    DRIVER_CALLS(AS_FIELD)
#undef AS_FIELD
    int cuda_version;                   /* 12010 for 12.1 */
    CudaContext *retained[KNOWN_CARDS]; /* the primary contexts that the library holds; accessed atomically */
} Driver;

/* NULL if there is none. It stays in the process for good, and is not yet started. */
static inline void *open_driver(void)
{
    return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
}

/* Fills in the calls that the library has. Returns the name of the first that it lacks, or NULL. */
static inline const char *bind_driver(Driver *driver, void *library)
{
    static const struct {
        const char *name;
        size_t offset;
    } symbols[] = {
#define AS_SYMBOL(field, symbol, ...) {symbol, offsetof(Driver, field)},
        DRIVER_CALLS(AS_SYMBOL)
#undef AS_SYMBOL
    };
    const char *missing = NULL;
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
        void *function = dlsym(library, symbols[i].name);
        missing = missing || function ? missing : symbols[i].name;
        memcpy((char *)driver + symbols[i].offset, &function, sizeof function);
    }
    return missing;
}

#endif
