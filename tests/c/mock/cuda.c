/* A stand-in for libcuda.so.1 that runs launches in the simulator.
 *
 * It is compiled against NVIDIA's own cuda.h, so it is a test of the names, constants and prototypes in
 * recipe/cuda_calls.h. It refuses what a driver refuses: calls with no context, a function of another context, code for
 * another card, shared memory that was not asked for, and loading while a graph is being captured.
 *
 * MOCK_CUDA_CARDS lists compute capabilities, such as "90,80" (default "90"); MOCK_CUDA_VERSION is as
 * cuDriverGetVersion gives it; with MOCK_CUDA_IDLE set, launches are counted and not run. Addresses on the device are
 * those of the host. It cannot run machine code, but takes "\177ELF of " and PTX for a cubin. */
#pragma GCC visibility push(default)
#include <cuda.h>

#include "mock.h"
#pragma GCC visibility pop

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim/sim.h"
#include "support/bits.h"

enum { MAX_CARDS = 8, MAX_CONTEXT_DEPTH = 8, MAX_BLOCKS = 4096, FREE_SHARED_BYTES = 48 << 10, RESIDENT_BLOCKS = 132 };

struct CUctx_st {
    int card;
    int generation; /* tells apart the contexts that have been at this address, and at others of its card */
};

struct CUfunc_st {
    CUcontext context;
    int generation; /* of the context, when this was loaded */
    const char *ptx;
    const SimProgram *program;
    int shared_limit;
};

struct CUmod_st {
    CUmodule earlier;
    Context arena;
    const char *ptx;
    struct CUfunc_st function;
};

typedef struct {
    char *begin;
    size_t size;
    int card;
    bool is_pinned;
} Allocation;

static MockCuda mock;
static struct CUctx_st primary_contexts[MAX_CARDS] = {{0, 0}, {1, 0}, {2, 0}, {3, 0}, {4, 0}, {5, 0}, {6, 0}, {7, 0}};
static _Atomic bool is_retained[MAX_CARDS];
static _Atomic int generations;
static _Atomic CUmodule latest_module; /* like the driver, we hold those that are never unloaded */
static pthread_mutex_t allocations_lock = PTHREAD_MUTEX_INITIALIZER;
static Allocation allocations[MAX_BLOCKS];
static _Thread_local CUcontext contexts[MAX_CONTEXT_DEPTH];
static _Thread_local int depth;
static _Thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

MockCuda *mock_cuda(void)
{
    return &mock;
}

/* ---- Cards and contexts ---- */

/* 0 if there is no such card. */
static int capability(int card)
{
    const char *list = getenv("MOCK_CUDA_CARDS");
    list = list ? list : "90";
    for (; list && card > 0; card--)
        list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL;
    return list && !card ? (int)strtol(list, NULL, 10) : 0;
}

static int shared_limit(int card)
{
    return (capability(card) / 10 == 9 || capability(card) / 10 == 10 ? 227 : capability(card) == 80 ? 163 : 99) << 10;
}

CUresult cuInit(unsigned flags)
{
    return flags ? CUDA_ERROR_INVALID_VALUE : capability(0) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version)
{
    const char *chosen = getenv("MOCK_CUDA_VERSION");
    *version = chosen ? (int)strtol(chosen, NULL, 10) : 13000;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult code, const char **name)
{
    *name = code == CUDA_ERROR_NO_DEVICE        ? "CUDA_ERROR_NO_DEVICE"
            : code == CUDA_ERROR_INVALID_DEVICE ? "CUDA_ERROR_INVALID_DEVICE"
                                                : NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char **text)
{
    *text = code == CUDA_ERROR_NO_DEVICE ? "there is no card" : "there is no such card";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *card, int ordinal)
{
    *card = ordinal;
    return ordinal < MAX_CARDS && capability(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count)
{
    for (*count = 0; *count < MAX_CARDS && capability(*count);)
        ++*count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice card)
{
    snprintf(name, (size_t)size, "mock sm_%d card", capability(card));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice card)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability(card) / 10; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability(card) % 10; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = shared_limit(card); return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = RESIDENT_BLOCKS; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: *value = 32; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: *value = 65536; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: *value = 1500000; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: *value = 2000000; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: *value = 4096; return CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice card)
{
    mock.retains++;
    is_retained[card] = true;
    *context = &primary_contexts[card];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice card, unsigned *flags, int *active)
{
    *flags = 0;
    *active = is_retained[card];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = contexts[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *number)
{
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    *number = context->card + MAX_CARDS * (unsigned long long)context->generation;
    return CUDA_SUCCESS;
}

/* The context keeps its address, and loses its functions. */
CUresult cuDevicePrimaryCtxReset(CUdevice card)
{
    primary_contexts[card].generation = ++generations;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    contexts[depth] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    if (!context || depth + 1 == MAX_CONTEXT_DEPTH)
        return CUDA_ERROR_INVALID_VALUE;
    contexts[++depth] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    *context = contexts[depth--];
    return CUDA_SUCCESS;
}

/* A driver exports each version, whichever one the header picks. */
__attribute__((visibility("default"))) CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice card)
{
    *context = flags ? NULL : malloc(sizeof **context);
    if (*context)
        **context = (struct CUctx_st){card, ++generations};
    return cuCtxPushCurrent(*context);
}

CUresult cuCtxDestroy(CUcontext context)
{
    depth -= depth && contexts[depth] == context;
    free(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *card)
{
    if (!contexts[depth])
        return CUDA_ERROR_INVALID_CONTEXT;
    *card = contexts[depth]->card;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    return contexts[depth] ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

/* ---- Memory ---- */

static void *host_address(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

static CUresult allocate_block(CUdeviceptr *address, size_t size, bool is_pinned)
{
    if (!contexts[depth])
        return CUDA_ERROR_INVALID_CONTEXT;
    pthread_mutex_lock(&allocations_lock);
    Allocation *slot = allocations;
    while (slot < allocations + MAX_BLOCKS && slot->begin)
        slot++;
    void *begin = NULL;
    if (slot < allocations + MAX_BLOCKS && !posix_memalign(&begin, 256, size))
        *slot = (Allocation){begin, size, contexts[depth]->card, is_pinned};
    pthread_mutex_unlock(&allocations_lock);
    *address = (uintptr_t)begin;
    return begin ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    return allocate_block(address, size, false);
}

CUresult cuMemAllocHost(void **pointer, size_t size)
{
    CUdeviceptr address = 0;
    CUresult status = allocate_block(&address, size, true);
    *pointer = host_address(address);
    return status;
}

static Allocation find_allocation(CUdeviceptr address, bool forget)
{
    Allocation found = {0};
    pthread_mutex_lock(&allocations_lock);
    for (Allocation *slot = allocations; slot < allocations + MAX_BLOCKS && !found.begin; slot++) {
        if (address - (uintptr_t)slot->begin >= slot->size)
            continue;
        found = *slot;
        if (forget)
            *slot = (Allocation){0};
    }
    pthread_mutex_unlock(&allocations_lock);
    return found;
}

CUresult cuMemFree(CUdeviceptr address)
{
    Allocation found = find_allocation(address, true);
    bool known = found.begin;
    free(found.begin);
    return known ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    Allocation found = find_allocation(address, false);
    if (found.begin && attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
        *(CUdeviceptr *)value = address;
    else if (found.begin && attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        *(int *)value = found.card;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

/* Unlike the function above, this one takes any address, and gives zeros for one that it does not know. */
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr address)
{
    Allocation found = find_allocation(address, false);
    for (unsigned i = 0; i < count; i++) {
        if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
            *(CUdeviceptr *)values[i] = (uintptr_t)found.begin;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)values[i] = !found.begin ? 0 : found.is_pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
            *(size_t *)values[i] = found.size;
        else
            return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size)
{
    memcpy(host_address(to), from, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size)
{
    memcpy(to, host_address(from), size);
    return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *base,
                                const cuuint64_t *extents, const cuuint64_t *strides, const cuuint32_t *box,
                                const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill)
{
    if (!contexts[depth])
        return CUDA_ERROR_INVALID_CONTEXT;
    if ((uintptr_t)map % 64 || rank < 1 || rank > 5)
        return CUDA_ERROR_INVALID_VALUE;
    mock.encoded_maps++;
    SimTensor tensor = {(int)type,
                        (int)rank,
                        base,
                        .interleave = (int)interleave,
                        .swizzle = (int)swizzle,
                        .l2_promotion = (int)promotion,
                        .oob_fill = (int)fill};
    memcpy(tensor.extents, extents, rank * sizeof *extents);
    memcpy(tensor.strides, strides, (rank - 1) * sizeof *strides);
    memcpy(tensor.box, box, rank * sizeof *box);
    memcpy(tensor.element_strides, steps, rank * sizeof *steps);
    return sim_encode_tensor_map(map, &tensor) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

/* ---- Modules ---- */

static bool would_spoil_capture(void)
{
    return mock.capturing && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
}

static void write_log(const char *text, unsigned count, const CUjit_option *options, void *const *values)
{
    char *log = NULL;
    size_t size = 0;
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
            log = values[i];
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            size = (uintptr_t)values[i];
    }
    if (log)
        snprintf(log, size, "%s\n", text);
}

static void assemble(Context *ctx, void *data)
{
    static const char cubin_mark[] = "\177ELF", stand_in[] = "\177ELF of ";
    CUmodule module = data;
    bool is_cubin = !strncmp(module->ptx, cubin_mark, strlen(cubin_mark));
    if (is_cubin ? strncmp(module->ptx, stand_in, strlen(stand_in)) != 0 : getenv("CUDA_DISABLE_PTX_JIT") != NULL)
        fail(ctx, NULL, "this image cannot be loaded");
    module->ptx += is_cubin ? strlen(stand_in) : 0;
    module->function.ptx = copy_string(ctx, module->ptx, strlen(module->ptx));
    module->function.program = sim_parse(ctx, module->ptx, NULL);
    if (mock.assembler_error)
        fail(ctx, NULL, "%s", mock.assembler_error);
    int version = 0;
    cuDriverGetVersion(&version);
    if (strstr(module->ptx, ".version 8.5") && version < 12050)
        fail(ctx, NULL, "Unsupported .version 8.5");
    static const char directive[] = ".target sm_";
    const char *target = strstr(module->ptx, directive);
    char *suffix = NULL;
    long wanted = target ? strtol(target + strlen(directive), &suffix, 10) : 0,
         card = capability(contexts[depth]->card);
    if (wanted > card || (suffix && *suffix == 'a' && wanted != card))
        fail(ctx, NULL, "PTX for sm_%ld%s cannot be assembled for this card", wanted, *suffix == 'a' ? "a" : "");
}

CUresult cuModuleLoadDataEx(CUmodule *result, const void *image, unsigned count, CUjit_option *options, void **values)
{
    if (!contexts[depth])
        return CUDA_ERROR_INVALID_CONTEXT;
    if (would_spoil_capture())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    CUmodule module = calloc(1, sizeof *module);
    if (!module)
        return CUDA_ERROR_OUT_OF_MEMORY;
    module->earlier = atomic_exchange(&latest_module, module);
    module->ptx = image;
    module->function =
        (struct CUfunc_st){contexts[depth], contexts[depth]->generation, .shared_limit = FREE_SHARED_BYTES};
    if (!context_run(&module->arena, assemble, module)) {
        write_log(module->arena.message, count, options, values);
        context_free(&module->arena);
        return CUDA_ERROR_INVALID_PTX;
    }
    mock.modules++;
    *result = module;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    if (contexts[depth] != module->function.context)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (would_spoil_capture())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    mock.modules--;
    context_free(&module->arena);
    return CUDA_SUCCESS;
}

/* A library is its one module, in the context that loads it. */
CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jit_options, void **jit_values,
                           unsigned jit_count, CUlibraryOption *options, void **values, unsigned count)
{
    (void)options, (void)values;
    CUmodule module = NULL;
    CUresult status =
        count ? CUDA_ERROR_INVALID_VALUE : cuModuleLoadDataEx(&module, code, jit_count, jit_options, jit_values);
    *library = (CUlibrary)module;
    return status;
}

CUresult cuLibraryGetModule(CUmodule *module, CUlibrary library)
{
    *module = (CUmodule)library;
    return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library)
{
    return cuModuleUnload((CUmodule)library);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    const char *entry = strstr(module->function.ptx, ".entry ") + strlen(".entry ");
    if (strcspn(entry, " (\n") != strlen(name) || strncmp(entry, name, strlen(name)) != 0)
        return CUDA_ERROR_NOT_FOUND;
    *function = &module->function;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function)
{
    int registers = mock.registers ? mock.registers : 32;
    switch (function ? attribute : CU_FUNC_ATTRIBUTE_MAX) {
    case CU_FUNC_ATTRIBUTE_NUM_REGS: *value = registers; return CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: *value = mock.local_bytes; return CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = min_int(1024, 65536 / registers); return CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value)
{
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > shared_limit(function->context->card))
        return CUDA_ERROR_INVALID_VALUE;
    function->shared_limit = value;
    return CUDA_SUCCESS;
}

/* ---- Launches ---- */

typedef struct {
    CUfunction function;
    void **parameters;
    SimLaunch launch;
} Run;

/* Like the driver, go by what the entry declares: ".param .u32 n" or ".param .align 64 .b8 map[128]". */
static void simulate(Context *ctx, void *data)
{
    static const char zeros[128];
    Run *run = data;
    Text params = {.ctx = ctx};
    const char *at = strstr(run->function->ptx, ".entry "), *end = strchr(at, ')');
    for (int i = 0; (at = strstr(at + 1, ".param ")) && at < end; i++) {
        const char *kind = strchr(at + 1, '.');
        bool is_array = !strncmp(kind, ".align", strlen(".align"));
        long number = strtol(kind + strcspn(kind, "0123456789"), NULL, 10);
        long alignment = is_array ? number : number / 8;
        long size = is_array ? strtol(strchr(kind, '[') + 1, NULL, 10) : alignment;
        text_append(&params, zeros, (size_t)round_up((int64_t)params.size, alignment) - params.size);
        text_append(&params, run->parameters[i], (size_t)size);
    }
    run->launch.params = params.data;
    run->launch.params_size = params.size;
    sim_launch(ctx, run->function->program, &run->launch);
}

static _Thread_local unsigned cluster_x; /* of the launch being made */

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                        void **extra)
{
    if (contexts[depth] != function->context || function->generation != function->context->generation)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!grid_x || !grid_y || !grid_z || block_y != 1 || block_z != 1 || extra ||
        shared_bytes > (unsigned)function->shared_limit)
        return CUDA_ERROR_INVALID_VALUE;
    if (getenv("MOCK_CUDA_NO_CLUSTERS") && strstr(function->ptx, ".reqnctapercluster"))
        return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    mock.launches++;
    mock.last_stream = stream;
    mock.last_ptx = function->ptx;
    if (getenv("MOCK_CUDA_IDLE"))
        return CUDA_SUCCESS;

    Context ctx = {0};
    Run run = {function, parameters, {.grid = {grid_x, grid_y, grid_z}}};
    run.launch.cluster = cluster_x;
    run.launch.threads = (int)block_x;
    run.launch.shared_bytes = (int)shared_bytes;
    run.launch.shared_limit = shared_limit(function->context->card);
    bool ran = context_run(&ctx, simulate, &run);
    if (!ran)
        fprintf(stderr, "mock driver: %s\n", context_report(&ctx));
    context_free(&ctx);
    return ran ? CUDA_SUCCESS : CUDA_ERROR_LAUNCH_FAILED;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra)
{
    uint64_t blocks = (uint64_t)config->gridDimX * config->gridDimY * config->gridDimZ;
    unsigned cluster = 0;
    for (unsigned i = 0; i < config->numAttrs; i++) {
        const CUlaunchAttribute *attribute = &config->attrs[i];
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
            if (attribute->value.cooperative && blocks > RESIDENT_BLOCKS)
                return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
        } else if (attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
            mock.dependent_launches += attribute->value.programmaticStreamSerializationAllowed;
        } else if (attribute->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION && attribute->value.clusterDim.y == 1 &&
                   attribute->value.clusterDim.z == 1) {
            cluster = attribute->value.clusterDim.x;
        } else {
            return CUDA_ERROR_INVALID_VALUE;
        }
    }
    cluster_x = cluster;
    CUresult result = cuLaunchKernel(function, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
                                     config->blockDimY, config->blockDimZ, config->sharedMemBytes, config->hStream,
                                     parameters, extra);
    cluster_x = 0;
    return result;
}

/* ---- Streams and events: each launch takes a millisecond, and nothing else takes time ---- */

struct CUevent_st {
    int launches;
    bool is_timed;
    CUstream stream;
};

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    (void)flags;
    *stream = (CUstream)contexts[depth]; /* any number will do */
    return cuCtxSynchronize();
}

CUresult cuStreamSynchronize(CUstream stream)
{
    mock.waits += stream == mock.last_stream;
    return cuCtxSynchronize();
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    (void)stream;
    *status = mock.capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *number)
{
    *number = (uintptr_t)stream;
    return CUDA_SUCCESS;
}

/* Only used to clear the card's cache, so the memory is left alone. */
CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream)
{
    (void)value, (void)stream;
    return find_allocation(address, false).size >= 4 * count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    if (!contexts[depth] || flags & ~CU_EVENT_DISABLE_TIMING)
        return CUDA_ERROR_INVALID_CONTEXT;
    *event = calloc(1, sizeof **event);
    if (*event)
        (*event)->is_timed = !flags;
    return *event ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventDestroy(CUevent event)
{
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    event->launches = mock.launches;
    event->stream = stream;
    return !event->is_timed || stream == mock.last_stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    size_t used = strlen(mock.orderings);
    snprintf(mock.orderings + used, sizeof mock.orderings - used, "%zu waits for %zu at %d\n", (size_t)stream,
             (size_t)event->stream, event->launches);
    return flags ? CUDA_ERROR_INVALID_VALUE : cuCtxSynchronize();
}

CUresult cuEventSynchronize(CUevent event)
{
    return event ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

/* A driver exports the first version under the plain name, whatever a newer header makes of it. */
#undef cuEventElapsedTime
__attribute__((visibility("default"))) CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    *milliseconds = (float)(end->launches - start->launches);
    return CUDA_SUCCESS;
}
