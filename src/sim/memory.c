/* Loads, stores, and the instructions that only advise the caches or order memory. */
#include "sim/memory.h"

#include "sim/decode.h"

#define MEMORY_TYPES "b32 b64 b16 b8 u32 u64 u16 u8 s32 s64 s16 s8 f32 f64"

void sim_poll_memory(Warp *warp, const Access *access)
{
    int lane = first_lane(access->lanes);
    if (sim_poll_is_hopeless(warp, access->addresses[lane]))
        sim_fail(warp, lane,
                 warp->machine->launch->seed
                     ? "deadlock: no thread changes the memory that this one waits on, and no more programs can start"
                     : "deadlock: no thread of this program changes the memory that this one waits on, and programs "
                       "run one after another unless NAIAD_SIM_SEED is set");
}

static void note_shared(Warp *warp, const Step *step, const Access *access, int lane, const uint8_t *data)
{
    uint32_t address = (uint32_t)access->addresses[lane];
    if (step->flags & STEP_STRONG)
        sim_note_atomic(warp, lane, address, access->size, access->kind);
    else if (data)
        sim_note_write(warp, lane, address, access->size, data);
    else
        sim_note_read(warp, lane, address, access->size);
}

static void run_load(Warp *warp, const Step *step, Lanes lanes)
{
    Access access;
    access.kind = ACCESS_READ;
    access.size = step->size;
    access.lanes = lanes;
    sim_locate(warp, &access, step->space, 0, 0);
    FOR_LANES(lane, access.shared)
        note_shared(warp, step, &access, lane, NULL);
    FOR_LANES(lane, access.global)
        sim_note_global_read(warp, lane, access.addresses[lane], access.size);
    int size = step->type.bits / 8;
    for (int i = 0, offset = 0; i < step->result_count; i++, offset += size) {
        uint64_t *row = result_row(warp, step, i);
        FOR_LANES(lane, lanes)
            row[lane] = extend(step->type, load_bytes(access.bytes[lane] + offset, size)) & step->result_mask;
    }
    if (step->space == SPACE_PARAM && size == 8 && lanes == warp->live)
        memset(&warp->origins[step->slots[0]], sim_param_origin(warp->machine, access.addresses[first_lane(lanes)]),
               sizeof(Origins));
    if (access.global && (step->flags & STEP_STRONG))
        sim_note_global_strong(warp->machine);
    if (step->flags & STEP_STRONG)
        sim_poll_memory(warp, &access);
}

static void run_store(Warp *warp, const Step *step, Lanes lanes)
{
    Access access;
    access.kind = ACCESS_WRITE;
    access.size = step->size;
    access.lanes = lanes;
    sim_locate(warp, &access, step->space, 0, 0);
    int size = step->type.bits / 8;
    uint8_t data[WARP_SIZE][UNIT];
    for (int i = 1, offset = 0; offset < step->size; i++, offset += size) {
        const uint64_t *row = source_row(warp, step, i);
        FOR_LANES(lane, lanes)
            store_bytes(data[lane] + offset, size, row[lane]);
    }
    FOR_LANES(lane, lanes) {
        if (access.shared >> lane & 1)
            note_shared(warp, step, &access, lane, data[lane]);
        if (access.global >> lane & 1)
            sim_note_global_write(warp, lane, access.addresses[lane], step->size,
                                  memcmp(access.bytes[lane], data[lane], (size_t)step->size) != 0);
        memcpy(access.bytes[lane], data[lane], (size_t)step->size);
    }
    if (access.global || (step->flags & STEP_STRONG))
        warp->machine->device->changes++;
}

/* Gives the number of elements. */
static int take_access_modifiers(Decoder *d, const char *cache_operators, bool *has_policy)
{
    Step *step = d->step;
    int count = sim_take_vector(d);
    step->type = sim_take_type(d, MEMORY_TYPES);
    step->space = (uint8_t)sim_take_space(d);
    step->size = count * step->type.bits / 8;
    if (step->size > UNIT)
        sim_refuse(d->lexer, "an access moves at most %d bytes, not %d", UNIT, step->size);
    if (sim_take_ordering(d))
        step->flags |= STEP_STRONG;
    sim_take_any(d, cache_operators);
    *has_policy = sim_take_cache_hints(d);
    d->allows_wider = true;
    return count;
}

static void decode_load(Decoder *d)
{
    bool has_policy;
    int count = take_access_modifiers(d, "ca cg cs lu cv", &has_policy);
    if (d->step->space == SPACE_GLOBAL)
        sim_take(d, "nc");
    d->step->run = run_load;
    sim_results(d, count, d->step->type.bits);
    d->step->space = (uint8_t)sim_address(d, d->step->space, 0);
    if (has_policy)
        sim_source(d, U64_TYPE);
}

static void decode_store(Decoder *d)
{
    if (sim_take(d, "async")) {
        sim_decode_async_store(d);
        return;
    }
    bool has_policy;
    int count = take_access_modifiers(d, "wb cg cs wt", &has_policy);
    d->step->run = run_store;
    d->step->space = (uint8_t)sim_address(d, d->step->space, 0);
    sim_sources(d, count, d->step->type);
    if (has_policy)
        sim_source(d, U64_TYPE);
}

LANEWISE(compute_policy, 0)

static void decode_createpolicy(Decoder *d)
{
    sim_take(d, "fractional");
    sim_take_one(d, "L2::evict_last L2::evict_normal L2::evict_first L2::evict_unchanged");
    sim_take_any(d, "L2::evict_first L2::evict_unchanged");
    sim_take_type(d, "b64");
    d->step->run = sim_run_lanewise;
    d->step->compute = compute_policy;
    sim_result(d, 64);
    if (sim_peek(d))
        sim_source(d, (DataType){KIND_FLOAT, 32, 1, FLOAT_F32});
}

static void decode_prefetch(Decoder *d)
{
    sim_take_one(d, "L1 L2 L2::evict_last L2::evict_normal tensormap");
    d->step->run = sim_run_nothing;
    sim_address(d, sim_take_space(d), 0);
}

static void run_proxy_fence(Warp *warp, const Step *step, Lanes lanes)
{
    (void)lanes;
    if (step->space != SPACE_GLOBAL)
        sim_fence_proxy(warp, PROXY_SHARED);
    if (step->space == SPACE_GLOBAL || step->space == SPACE_GENERIC) {
        sim_fence_proxy(warp, PROXY_GLOBAL);
        sim_note_global_fence(warp->machine);
    }
}

static void run_cluster_fence(Warp *warp, const Step *step, Lanes lanes)
{
    (void)step, (void)lanes;
    if (warp->machine->block_count > 1)
        sim_release(warp, &warp->fenced_history);
}

/* Memory is sequentially consistent here, so a fence matters only between proxies, and before a relaxed arrival at
 * the cluster's barrier. */
static void decode_fence(Decoder *d)
{
    d->step->run = sim_run_nothing;
    if (!sim_take(d, "proxy")) {
        sim_take_any(d, "sc acq_rel acquire release");
        sim_take(d, "mbarrier_init");
        if (sim_take_one(d, "cta cluster gpu gl sys"))
            d->step->run = run_cluster_fence;
        return;
    }
    sim_require_arch(d, 90);
    if (sim_take_one(d, "async tensormap::generic") == 0) {
        d->step->space = (uint8_t)sim_take_space(d);
        d->step->run = run_proxy_fence;
        return;
    }
    sim_take_one(d, "cta cluster gpu sys");
    if (sim_take_one(d, "release acquire")) {
        sim_address(d, SPACE_GENERIC, 0);
        sim_immediate(d, SIM_TENSOR_MAP_SIZE, SIM_TENSOR_MAP_SIZE);
    }
}

const Opcode sim_memory_opcodes[] = {
    {.name = "ld", .decode = decode_load},           {.name = "ldu", .decode = decode_load},
    {.name = "st", .decode = decode_store},          {.name = "createpolicy", .decode = decode_createpolicy},
    {.name = "prefetch", .decode = decode_prefetch}, {.name = "fence", .decode = decode_fence},
    {.name = "membar", .decode = decode_fence},      {0},
};
