/* What device.c does, for a program without the library. The build makes a string of this file. It compiles as C99 and
 * as C++, and all its names begin with "naiad_". */
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "support/persistent.inc"

enum { NAIAD_INVALID_VALUE = 1, NAIAD_OUT_OF_MEMORY = 2, NAIAD_NO_DRIVER = 35 };
enum { NAIAD_CAPTURE_RELAXED = 2, NAIAD_DYNAMIC_SHARED = 8, NAIAD_MULTIPROCESSORS = 16 };
enum { NAIAD_RANGE_START = 11, NAIAD_RANGE_SIZE = 12 };

/* One context's copy of some code. A context is known by its number, since a new one may get the address of an old. */
typedef struct naiad_loaded {
    struct naiad_loaded *next;
    unsigned long long context;
    void *function;
    int multiprocessors;
    naiad_counters counters;
} naiad_loaded;

typedef struct {
    const char *ptx, *entry;
    unsigned threads, shared_bytes, map_count, residents;
    naiad_loaded *loaded;
} naiad_code;

typedef struct {
    const void *base;
    uint64_t extents[5], strides[4];
    uint32_t box[5], rank;
    int data_type, swizzle, l2_promotion, fill;
    bool optional;
} naiad_map;

static pthread_mutex_t naiad_lock = PTHREAD_MUTEX_INITIALIZER;
static bool naiad_started;
static struct {
    int (*init)(unsigned);
    int (*current_context)(void **);
    int (*context_number)(void *, unsigned long long *);
    int (*primary_context)(void **, int);
    int (*set_context)(void *);
    int (*current_card)(int *);
    int (*card_attribute)(int *, int, int);
    int (*pointer_attributes)(unsigned, int *, void **, unsigned long long);
    int (*swap_capture_mode)(int *);
    int (*capture_status)(void *, int *);
    int (*stream_number)(void *, unsigned long long *);
    int (*load_module)(void **, const void *, unsigned, int *, void **);
    int (*unload_module)(void *);
    int (*module_function)(void **, void *, const char *);
    int (*configure_function)(void *, int, int);
    int (*encode_tensor_map)(void *, int, uint32_t, const void *, const uint64_t *, const uint64_t *, const uint32_t *,
                             const uint32_t *, int, int, int, int);
    int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **,
                  void **);
} naiad_driver;

static int naiad_start(void)
{
    static const char *const names[] = {
        "cuInit",
        "cuCtxGetCurrent",
        "cuCtxGetId",
        "cuDevicePrimaryCtxRetain",
        "cuCtxSetCurrent",
        "cuCtxGetDevice",
        "cuDeviceGetAttribute",
        "cuPointerGetAttributes",
        "cuThreadExchangeStreamCaptureMode",
        "cuStreamIsCapturing",
        "cuStreamGetId",
        "cuModuleLoadDataEx",
        "cuModuleUnload",
        "cuModuleGetFunction",
        "cuFuncSetAttribute",
        "cuTensorMapEncodeTiled",
        "cuLaunchKernel",
    };
    void *library = dlopen("libcuda.so.1", RTLD_LAZY), *functions[sizeof names / sizeof *names];
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        functions[i] = library ? dlsym(library, names[i]) : NULL;
        if (!functions[i])
            return NAIAD_NO_DRIVER;
    }
    memcpy(&naiad_driver, functions, sizeof naiad_driver);
    int status = naiad_driver.init(0);
    naiad_started = !status;
    return status;
}

typedef struct {
    uint64_t begin, size;
} naiad_range;

/* Whether each of the first `written` pointers has an allocation to itself. A range at first holds just the pointer. */
static bool naiad_are_apart(naiad_range *ranges, int count, int written)
{
    pthread_mutex_lock(&naiad_lock);
    int status = naiad_started ? 0 : naiad_start(), attributes[] = {NAIAD_RANGE_START, NAIAD_RANGE_SIZE};
    pthread_mutex_unlock(&naiad_lock);
    for (int i = 0; i < count; i++) {
        uint64_t address = ranges[i].begin;
        void *values[] = {&ranges[i].begin, &ranges[i].size};
        if (!address)
            continue;
        if (status || naiad_driver.pointer_attributes(2, attributes, values, address) ||
            address - ranges[i].begin >= ranges[i].size)
            return false;
        for (int j = 0; j < i && j < written; j++)
            if (ranges[j].begin == ranges[i].begin)
                return false;
    }
    return true;
}

static int naiad_assemble(const naiad_code *code, void **function)
{
    void *module = NULL;
    int status = naiad_driver.load_module(&module, code->ptx, 0, NULL, NULL);
    if (status)
        return status;
    status = naiad_driver.module_function(function, module, code->entry);
    if (!status && code->shared_bytes)
        status = naiad_driver.configure_function(*function, NAIAD_DYNAMIC_SHARED, (int)code->shared_bytes);
    if (status)
        naiad_driver.unload_module(module);
    return status;
}

static int naiad_load(naiad_code *code, unsigned long long context)
{
    naiad_loaded *loaded = (naiad_loaded *)calloc(1, sizeof *loaded);
    int card = 0, status = loaded ? naiad_driver.current_card(&card) : NAIAD_OUT_OF_MEMORY;
    if (!status)
        status = naiad_driver.card_attribute(&loaded->multiprocessors, NAIAD_MULTIPROCESSORS, card);
    if (!status) {
        int mode = NAIAD_CAPTURE_RELAXED;
        naiad_driver.swap_capture_mode(&mode);
        status = naiad_assemble(code, &loaded->function);
        naiad_driver.swap_capture_mode(&mode);
    }
    if (status) {
        free(loaded);
        return status;
    }
    loaded->context = context;
    loaded->next = code->loaded;
    code->loaded = loaded;
    return 0;
}

/* A thread with no context is given the primary one of card 0. */
static int naiad_enter_context(unsigned long long *number)
{
    void *context = NULL;
    int status = naiad_started ? 0 : naiad_start();
    if (!status)
        status = naiad_driver.current_context(&context);
    if (!status && !context) {
        status = naiad_driver.primary_context(&context, 0);
        if (!status)
            status = naiad_driver.set_context(context);
    }
    return status ? status : naiad_driver.context_number(context, number);
}

static int naiad_find(naiad_code *code, naiad_loaded **found)
{
    unsigned long long context = 0;
    pthread_mutex_lock(&naiad_lock);
    int status = naiad_enter_context(&context);
    *found = code->loaded;
    while (*found && (*found)->context != context)
        *found = (*found)->next;
    if (!status && !*found) {
        status = naiad_load(code, context);
        *found = code->loaded;
    }
    pthread_mutex_unlock(&naiad_lock);
    return status;
}

/* The code that uses an optional map tests its base, extents and strides itself, and any valid ones will do if they
 * fail. */
static int naiad_encode(naiad_map *map, void *encoded)
{
    static const uint32_t steps[] = {1, 1, 1, 1, 1};
    if (map->optional && !map->base)
        map->base = (const void *)16;
    for (uint32_t axis = 0; map->optional && axis < map->rank; axis++)
        if ((map->extents[axis] - 1) >> 32)
            map->extents[axis] = 1;
    for (uint32_t axis = 0; map->optional && axis + 1 < map->rank; axis++)
        if (!map->strides[axis] || map->strides[axis] % 16 || map->strides[axis] >> 40)
            map->strides[axis] = 16;
    return naiad_driver.encode_tensor_map(encoded, map->data_type, map->rank, map->base, map->extents, map->strides,
                                          map->box, steps, 0, map->swizzle, map->l2_promotion, map->fill);
}

static uint32_t naiad_choose_counter(naiad_counters *counters, void *stream)
{
    int is_capturing = 0;
    unsigned long long id = 0;
    if (naiad_driver.capture_status(stream, &is_capturing) || (!is_capturing && naiad_driver.stream_number(stream, &id)))
        return 0;
    return is_capturing ? naiad_captured_counter(counters) : naiad_stream_counter(counters, id);
}

/* `parameters` has the kernel's arguments, and room after them for the grid, a counter and the maps. */
static int naiad_run(naiad_code *code, void *stream, unsigned x, unsigned y, unsigned z, void **parameters,
                     naiad_map *maps)
{
    if (x > INT32_MAX || y > UINT16_MAX || z > UINT16_MAX)
        return NAIAD_INVALID_VALUE;
    if (!x || !y || !z)
        return 0;
    naiad_loaded *loaded = NULL;
    int status = naiad_find(code, &loaded);
    if (status)
        return status;

    uint32_t grid[] = {x, y, z}, counter = 0;
    void **next = parameters + NAIAD_ARGUMENTS;
    if (code->residents) {
        uint64_t programs = (uint64_t)x * y * z;
        uint64_t residents = naiad_resident_blocks(programs, (uint64_t)loaded->multiprocessors, code->residents);
        if (naiad_needs_counter(programs, residents))
            counter = naiad_choose_counter(&loaded->counters, stream);
        x = naiad_persistent_blocks(programs, residents, counter);
        y = z = 1;
        for (int axis = 0; axis < 3; axis++)
            *next++ = &grid[axis];
        *next++ = &counter;
    }
    __attribute__((aligned(128))) char encoded[NAIAD_MAPS + 1][128];
    for (unsigned i = 0; i < code->map_count; i++) {
        *next++ = encoded[i];
        status = naiad_encode(&maps[i], encoded[i]);
        if (status)
            return status;
    }
    return naiad_driver.launch(loaded->function, x, y, z, code->threads, 1, 1, code->shared_bytes, stream, parameters,
                               NULL);
}
