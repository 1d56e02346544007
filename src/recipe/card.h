/* Following a recipe on a card. */
#ifndef NAIAD_RECIPE_CARD_H
#define NAIAD_RECIPE_CARD_H

#include "recipe/counters.h"
#include "recipe/cuda_calls.h"
#include "recipe/recipe.h"

/* A model launches one kernel on the arrays of each layer in turn, so each map of a recipe has several memos. */
enum { MEMO_BITS = 5, MEMOS_PER_MAP = 1 << MEMO_BITS };

/* The tensor map of a recent launch. */
typedef struct {
    bool in_use;
    TensorMapping mapping;
    char encoded[TMA_MAP_BYTES];
} MapMemo;

/* Code that is loaded in one context. Any number of threads may launch it. */
typedef struct {
    const Driver *driver;
    CudaFunction *function;
    int multiprocessors;
    Counters *counters; /* of a persistent kernel: who has each of those in its module */
    MapMemo *memos;     /* zeroed at first */
} CardCode;

static inline uint32_t counter_on_card(const void *data, void *stream)
{
    const CardCode *code = (const CardCode *)data;
    int is_capturing = 0;
    unsigned long long id = 0;
    if (code->driver->capture_status(stream, &is_capturing))
        return 0;
    if (is_capturing)
        return captured_counter(code->counters);
    return code->driver->stream_number(stream, &id) ? 0 : stream_counter(code->counters, id);
}

/* No launch waits for another: a thread that finds the memo in use does without. */
static inline int encode_on_card(const void *data, int index, const TensorMapping *m, void *encoded)
{
    static const uint32_t steps[TMA_RANK] = {1, 1, 1, 1, 1};
    const CardCode *code = (const CardCode *)data;
    uint64_t hash = m->base * UINT64_C(0x9e3779b97f4a7c15);
    MapMemo *memo = &code->memos[(size_t)index * MEMOS_PER_MAP + (hash >> (64 - MEMO_BITS))];
    bool is_ours = !__atomic_test_and_set(&memo->in_use, __ATOMIC_ACQUIRE);
    int status = 0;
    if (is_ours && !memcmp(&memo->mapping, m, sizeof *m)) {
        memcpy(encoded, memo->encoded, TMA_MAP_BYTES);
    } else {
        status = code->driver->encode_tensor_map(encoded, m->data_type, m->rank, (void *)(uintptr_t)m->base, m->extents,
                                                 m->strides + 1, m->box, steps, 0, m->swizzle, PROMOTE_128_BYTES, 0);
        if (is_ours && !status) {
            memo->mapping = *m;
            memcpy(memo->encoded, encoded, TMA_MAP_BYTES);
        }
    }
    if (is_ours)
        __atomic_clear(&memo->in_use, __ATOMIC_RELEASE);
    return status;
}

enum { CUDA_WITH_DEPENDENT_GRAPHS = 12030 }; /* and any launch may be captured into one */

/* Queue the launch, in the thread's context. Returns a CUresult; `flaw` is set only if a tensor map was the cause. */
static inline int launch_on_card(const CardCode *code, const LaunchOrder *order, MapFlaw *flaw)
{
    LaunchSite site = {code->multiprocessors, counter_on_card, encode_on_card, code};
    PackedLaunch packed;
    if (!pack_launch(order, &site, &packed)) {
        *flaw = packed.flaw;
        return flaw->status ? flaw->status : (int)DRIVER_INVALID_VALUE;
    }
    unsigned x = packed.ctas[0], y = packed.ctas[1], z = packed.ctas[2];
    unsigned threads = (unsigned)order->recipe->threads, shared = (unsigned)order->recipe->shared_bytes;
    bool overlaps = order->recipe->is_dependent && code->driver->cuda_version >= CUDA_WITH_DEPENDENT_GRAPHS;
    if (!order->cooperative && !overlaps && !packed.in_pairs)
        return code->driver->launch(code->function, x, y, z, threads, 1, 1, shared, order->stream, order->parameters,
                                    NULL);
    /* A cooperative launch may need the whole card, and so overlaps nothing. */
    LaunchAttribute attributes[] = {{order->cooperative ? LAUNCH_COOPERATIVE : LAUNCH_DEPENDENT, {1}},
                                    {LAUNCH_CLUSTERS, {0}}};
    for (int axis = 0; axis < 3; axis++)
        attributes[1].value.extents[axis] = axis ? 1 : 2;
    bool has_first = order->cooperative || overlaps;
    LaunchConfig config = {{x, y, z},     {threads, 1, 1},         shared,
                           order->stream, attributes + !has_first, (unsigned)(has_first + packed.in_pairs)};
    return code->driver->launch_configured(&config, code->function, order->parameters, NULL);
}

/* ---- Which arrays overlap ---- */

typedef struct {
    uint64_t begin, end;
} AddressRange;

static inline bool ranges_meet(AddressRange a, AddressRange b)
{
    return (a.begin > b.begin ? a.begin : b.begin) < (a.end < b.end ? a.end : b.end);
}

/* The allocation that holds an address, or all addresses if the driver knows of none. */
static inline AddressRange allocation_of(const Driver *driver, uint64_t address)
{
    uint64_t begin = 0;
    size_t size = 0;
    int attributes[] = {POINTER_RANGE_START, POINTER_RANGE_SIZE};
    void *values[] = {&begin, &size};
    bool is_known = !driver->pointer_attributes(2, attributes, values, address) && address - begin < size;
    AddressRange range = {is_known ? begin : 0, is_known ? begin + size : UINT64_MAX};
    return range;
}

#endif
