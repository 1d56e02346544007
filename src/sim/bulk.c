/* TMA: cp.async.bulk and cp.reduce.async.bulk, of plain bytes or of a tensor's box, and st.async. A
 * transfer owns its shared memory from when it is issued, and moves its data only when a thread waits for it. A
 * multicast is one transfer for each block. */
#include "sim/arithmetic.h"
#include "sim/mbarrier.h"
#include "sim/tensor_map.h"

enum { LOAD, STORE, REDUCE, SEND };
enum { MULTICAST = 1 }; /* the `mode` of a load */
enum { BOX_ALIGNMENT = 128, NAN_FILL = 0x7FF7 };

typedef struct {
    const Step *step; /* its `submode` is one of the above, and its `size` the rank, or 0 for plain bytes */
    Warp *warp;
    int lane;
    uint32_t shared; /* a place */
    int size;
    uint8_t *global;    /* of plain bytes */
    uint8_t sent[UNIT]; /* by st.async */
    TensorMap map;
    int32_t corner[MAX_TENSOR_RANK];
    Mbarrier *mbarrier; /* of a load */
    int age;            /* of a store: the groups that its thread has committed since */
    uint32_t issued_at;
    BulkWrite *write; /* of a store */
    bool has_read;    /* a store is done with its shared memory, but may not have reached global memory */
} Transfer;

struct BulkQueue {
    VEC(Transfer) transfers;
};

static BulkQueue *queue_of(Machine *machine)
{
    if (!machine->bulk)
        machine->bulk = NEW(machine->ctx, BulkQueue);
    return machine->bulk;
}

static void write_global(const Transfer *transfer, DataType type, uint8_t *global, const uint8_t *shared, int size)
{
    if (transfer->step->submode == STORE) {
        memcpy(global, shared, (size_t)size);
        return;
    }
    for (int i = 0, bytes = type.bits / 8; i < size; i += bytes) {
        uint64_t old = load_bytes(global + i, bytes), operand = load_bytes(shared + i, bytes);
        store_bytes(global + i, bytes, sim_combine(transfer->step->mode, type, old, operand, false));
    }
}

static void begin_unit(const Transfer *transfer, uint64_t address, int size)
{
    if (transfer->write)
        sim_begin_bulk_write(transfer->warp, transfer->lane, address, transfer->write);
    else
        sim_begin_bulk_read(transfer->warp, transfer->lane, address, size);
}

static void check_source(const Transfer *transfer, uint64_t address, int size)
{
    sim_check_source(transfer->warp, transfer->step, transfer->lane, address, size, transfer->issued_at, true);
}

/* How many bytes of the unit at `offset` in the box lie inside the tensor, and where. */
static int locate_unit(const Transfer *transfer, int offset, uint64_t *address)
{
    const TensorMap *map = &transfer->map;
    int element_size = sim_tensor_element(map).bits / 8, rest = offset / element_size;
    int64_t inside = 0;
    *address = map->base;
    for (int axis = 0; axis < map->rank; axis++) {
        int64_t index = (int64_t)transfer->corner[axis] + rest % (int)map->box[axis];
        rest /= (int)map->box[axis];
        if (index < 0 || (uint64_t)index >= map->extents[axis])
            return 0;
        if (!axis)
            inside = ((int64_t)map->extents[0] - index) * element_size;
        *address += (uint64_t)index * (axis ? map->strides[axis - 1] : (uint64_t)element_size);
    }
    return inside < UNIT ? (int)inside : UNIT;
}

/* The card clips a store only between units, so a ragged row is overrun. */
static void walk_box(const Transfer *transfer, bool moves_data)
{
    const TensorMap *map = &transfer->map;
    bool loads = transfer->step->submode == LOAD;
    uint8_t origin = sim_pointer_origin(transfer->warp->machine, map->base);
    for (int offset = 0; offset < transfer->size; offset += UNIT) {
        uint64_t address;
        int inside = locate_unit(transfer, offset, &address);
        uint8_t *global = (uint8_t *)(uintptr_t)address;
        uint8_t *shared =
            transfer->warp->machine->shared + swizzled(transfer->shared + (uint32_t)offset, swizzle_width(map));
        if (!moves_data && inside) {
            sim_host_bytes(transfer->warp, transfer->lane, &(Space){SPACE_GLOBAL}, &address,
                           loads ? (uint64_t)inside : UNIT, loads ? ACCESS_READ : ACCESS_WRITE, origin);
            begin_unit(transfer, address, inside);
        } else if (moves_data && loads) {
            for (int i = inside; i < UNIT; i++)
                shared[i] = map->oob_fill ? (uint8_t)(NAN_FILL >> i % 2 * 8) : 0;
            if (inside) {
                check_source(transfer, address, inside);
                memcpy(shared, global, (size_t)inside);
            }
        } else if (inside) {
            write_global(transfer, sim_tensor_element(map), global, shared, UNIT);
        }
    }
}

static void move_data(const Transfer *transfer)
{
    uint8_t *shared = transfer->warp->machine->shared + transfer->shared;
    if (transfer->step->size)
        walk_box(transfer, true);
    else if (transfer->step->submode == SEND)
        memcpy(shared, transfer->sent, (size_t)transfer->size);
    else if (transfer->step->submode == LOAD)
        for (int offset = 0; offset < transfer->size; offset += UNIT) {
            check_source(transfer, (uintptr_t)(transfer->global + offset), UNIT);
            memcpy(shared + offset, transfer->global + offset, UNIT);
        }
    else
        write_global(transfer, transfer->step->type, transfer->global, shared, transfer->size);
}

/* Gives the alignment that its shared memory needs. */
static int describe_box(Transfer *transfer, int source, int ordinal)
{
    Warp *warp = transfer->warp;
    const Step *step = transfer->step;
    int lane = transfer->lane;
    const TensorMap *map = &transfer->map;
    transfer->map = sim_read_tensor_map(warp, lane, sim_address_in(warp, step, source, ordinal, lane));
    if (map->rank != step->size)
        sim_fail(warp, lane, "the tensor map has rank %d, but the instruction has %d", map->rank, step->size);
    if (map->base >> SPACE_SHIFT)
        sim_fail(warp, lane, "the tensor map's base is not in global memory");
    int64_t element_size = sim_tensor_element(map).bits / 8, size = element_size;
    for (int axis = 0; axis < map->rank; axis++) {
        transfer->corner[axis] = (int32_t)sign_extend(source_row(warp, step, source + 1 + axis)[lane], 32);
        size *= map->box[axis];
        if (transfer->corner[axis] < 0 && step->submode != LOAD)
            sim_fail(warp, lane, "a tensor store cannot begin at the negative index %d", transfer->corner[axis]);
    }
    if (transfer->corner[0] * element_size % UNIT)
        sim_fail(warp, lane,
                 "misaligned access: the box begins at index %d of its row, which is not at a multiple of 16 bytes",
                 transfer->corner[0]);
    transfer->size = size > INT32_MAX ? INT32_MAX : (int)size;
    return map->swizzle ? 8 * swizzle_width(map) : BOX_ALIGNMENT;
}

static int describe_bytes(Transfer *transfer, int source, int ordinal)
{
    Warp *warp = transfer->warp;
    const Step *step = transfer->step;
    int lane = transfer->lane;
    uint64_t size = source_row(warp, step, 2)[lane], address = sim_address_in(warp, step, source, ordinal, lane);
    if (!size || size % UNIT || size > INT32_MAX)
        sim_fail(warp, lane, "a bulk copy moves a multiple of 16 bytes, not %u", (unsigned)size);
    sim_check_alignment(warp, lane, address, UNIT);
    transfer->size = (int)size;
    transfer->global =
        sim_host_bytes(warp, lane, &(Space){SPACE_GLOBAL}, &address, size,
                       step->submode == LOAD ? ACCESS_READ : ACCESS_WRITE, origin_of(warp, step->slots[source], lane));
    return UNIT;
}

static void enqueue(const Transfer *transfer)
{
    Machine *machine = transfer->warp->machine;
    BulkQueue *queue = queue_of(machine);
    PUSH(machine->ctx, queue->transfers, *transfer);
}

/* Begin a transfer whose place is known, and that completes on the mbarrier at `address`. */
static void issue_write(Transfer *transfer, uint64_t address)
{
    Warp *warp = transfer->warp;
    const ThreadBlock *block = block_holding(warp->machine, transfer->shared);
    transfer->mbarrier = sim_find_mbarrier(warp, transfer->lane, transfer->step->space, address);
    if (block_holding(warp->machine, transfer->mbarrier->place) != block)
        sim_fail(warp, transfer->lane, "the data go to %s, so the mbarrier must lie there too",
                 sim_describe_block(block));
    sim_begin_async_write(warp, transfer->lane, transfer->shared, transfer->size, NULL);
    /* A block that has seen the data arrive knows that this visit to it is over. */
    if (block != warp->block)
        sim_release(warp, &transfer->mbarrier->arriving);
    enqueue(transfer);
}

static void place_transfer(Transfer *transfer, uint64_t address, int alignment)
{
    const Step *step = transfer->step;
    /* A swizzle moves units about within 128 bytes. */
    uint64_t reach = (uint64_t)round_up(transfer->size, step->size ? swizzle_width(&transfer->map) : UNIT);
    transfer->shared = sim_shared_range(transfer->warp, transfer->lane, step->space, address, reach, alignment);
}

static void issue_load(Transfer *transfer, int alignment)
{
    Warp *warp = transfer->warp;
    const Machine *machine = warp->machine;
    const Step *step = transfer->step;
    int lane = transfer->lane, last_address = step->size ? 2 + step->size : 3;
    uint64_t target = sim_address_in(warp, step, 0, 0, lane),
             mbarrier = sim_address_in(warp, step, last_address, 2, lane);
    if (step->mode != MULTICAST) {
        place_transfer(transfer, target, alignment);
        issue_write(transfer, mbarrier);
        return;
    }
    uint32_t ranks = (uint32_t)source_row(warp, step, last_address + 1)[lane];
    if (!ranks || ranks >> machine->block_count)
        sim_fail(warp, lane, "the multicast mask 0x%x does not fit a cluster of %d blocks", ranks,
                 machine->block_count);
    FOR_LANES(rank, ranks) {
        place_transfer(transfer, sim_map_address(machine, target, rank), alignment);
        issue_write(transfer, sim_map_address(machine, mbarrier, rank));
    }
}

static void run_transfer(Warp *warp, const Step *step, Lanes lanes)
{
    bool loads = step->submode == LOAD;
    FOR_LANES(lane, lanes) {
        Transfer transfer = {.step = step, .warp = warp, .lane = lane, .issued_at = sim_tick(warp->machine)};
        int alignment = (step->size ? describe_box : describe_bytes)(&transfer, loads, loads);
        if (loads) {
            issue_load(&transfer, alignment);
        } else {
            place_transfer(&transfer, sim_address_in(warp, step, 1 + step->size, 1, lane), alignment);
            sim_begin_async_read(warp, lane, transfer.shared, transfer.size);
            transfer.write = sim_new_bulk_write(warp->machine, step->submode == REDUCE);
            enqueue(&transfer);
        }
        if (step->size)
            walk_box(&transfer, false);
        for (int offset = 0; !step->size && offset < transfer.size; offset += UNIT)
            begin_unit(&transfer, (uintptr_t)(transfer.global + offset), UNIT);
    }
}

static void run_send(Warp *warp, const Step *step, Lanes lanes)
{
    int count = source_count(step) - 2, size = step->type.bits / 8;
    FOR_LANES(lane, lanes) {
        Transfer transfer = {.step = step, .warp = warp, .lane = lane, .size = count * size};
        for (int i = 0; i < count; i++)
            store_bytes(transfer.sent + (ptrdiff_t)i * size, size, source_row(warp, step, 1 + i)[lane]);
        transfer.shared = sim_shared_range(warp, lane, step->space, sim_address_in(warp, step, 0, 0, lane),
                                           (uint64_t)transfer.size, transfer.size);
        issue_write(&transfer, sim_address_in(warp, step, 1 + count, 1, lane));
    }
}

/* Loads land newest first, and no more of them than the phase needs. */
void sim_land_bulk(Warp *waiter, Mbarrier *mbarrier)
{
    Machine *machine = waiter->machine;
    BulkQueue *queue = queue_of(machine);
    uint32_t phase = mbarrier->phase;
    for (int i = queue->transfers.count - 1; i >= 0 && mbarrier->phase == phase; i--) {
        Transfer *transfer = &queue->transfers.items[i];
        if (transfer->mbarrier != mbarrier)
            continue;
        move_data(transfer);
        Stamp stamp = sim_mbarrier_stamp(machine, mbarrier, transfer->step);
        stamp.is_async = transfer->step->submode != SEND;
        sim_end_async_write(machine, stamp, transfer->shared, transfer->size);
        sim_mbarrier_update(waiter, mbarrier, 0, transfer->size);
        memmove(transfer, transfer + 1, (size_t)(--queue->transfers.count - i) * sizeof *transfer);
    }
}

static bool is_store_of(const Transfer *transfer, const Warp *warp, Lanes lanes)
{
    return !transfer->mbarrier && transfer->warp == warp && lanes >> transfer->lane & 1;
}

static void run_commit(Warp *warp, const Step *step, Lanes lanes)
{
    (void)step;
    BulkQueue *queue = queue_of(warp->machine);
    for (int i = 0; i < queue->transfers.count; i++)
        queue->transfers.items[i].age += is_store_of(&queue->transfers.items[i], warp, lanes);
}

/* `mode` is 1 for .read. */
static void run_wait(Warp *warp, const Step *step, Lanes lanes)
{
    BulkQueue *queue = queue_of(warp->machine);
    int kept = 0;
    for (int i = 0; i < queue->transfers.count; i++) {
        Transfer *transfer = &queue->transfers.items[i];
        bool is_awaited = is_store_of(transfer, warp, lanes) && transfer->age > step->size;
        Stamp stamp = sim_stamp(warp, transfer->lane, transfer->step);
        if (is_awaited && !transfer->has_read) {
            move_data(transfer);
            sim_end_async_read(warp->machine, stamp, transfer->shared, transfer->size);
            warp->machine->device->changes++;
            transfer->has_read = true;
        }
        if (is_awaited && !step->mode)
            sim_end_bulk_write(transfer->write, stamp);
        else
            queue->transfers.items[kept++] = *transfer;
    }
    queue->transfers.count = kept;
}

void sim_finish_bulk(Machine *machine)
{
    BulkQueue *queue = queue_of(machine);
    for (int i = 0; i < queue->transfers.count; i++) {
        const Transfer *transfer = &queue->transfers.items[i];
        if (transfer->has_read)
            continue;
        transfer->warp->step = transfer->step;
        sim_fail(transfer->warp, transfer->lane,
                 "missing wait: the program ends while this copy still uses its shared memory");
    }
    queue->transfers.count = 0;
}

static void decode_transfer(Decoder *d, bool reduces)
{
    Step *step = d->step;
    if (sim_take(d, "tensor")) {
        step->size = 1 + sim_take_one(d, "1d 2d 3d 4d 5d");
        sim_take(d, "tile");
    }
    bool loads = !reduces && sim_take_one(d, "bulk_group mbarrier::complete_tx::bytes");
    step->submode = loads ? LOAD : reduces ? REDUCE : STORE;
    if (reduces) {
        sim_take_one(d, "bulk_group");
        step->mode = (uint8_t)sim_take_one(d, COMBINE_NAMES);
        sim_take(d, "noftz");
    }
    if (reduces && !step->size)
        step->type = sim_take_type(d, "f16 bf16 f32 f64 b32 u32 s32 b64 u64 s64");
    sim_take_one(d, "global");
    step->space = sim_take_one(d, loads ? "shared::cta shared::cluster" : "shared::cta") ? SPACE_CLUSTER : SPACE_SHARED;
    if (step->space == SPACE_CLUSTER && sim_take(d, "multicast::cluster"))
        step->mode = MULTICAST;
    bool has_policy = sim_take_cache_hints(d);
    step->run = run_transfer;
    if (loads)
        sim_address(d, SPACE_SHARED, 0);
    sim_address(d, step->size ? SPACE_GENERIC : SPACE_GLOBAL, step->size);
    if (!loads)
        sim_address(d, SPACE_SHARED, 0);
    if (!step->size)
        sim_source(d, U32_TYPE);
    if (loads)
        sim_address(d, SPACE_SHARED, 0);
    if (loads && step->mode == MULTICAST)
        sim_source(d, (DataType){KIND_BITS, 16, 1, 0});
    if (has_policy)
        sim_source(d, U64_TYPE);
}

void sim_decode_async_store(Decoder *d)
{
    Step *step = d->step;
    sim_require_arch(d, 90);
    sim_take(d, "weak");
    sim_take_one(d, "mbarrier::complete_tx::bytes");
    int count = 1 << (1 + sim_take_any(d, "v2 v4"));
    step->type = sim_take_type(d, count == 4 ? "b32 u32 s32 f32" : "b32 u32 s32 f32 b64 u64 s64 f64");
    step->space = sim_take(d, "shared::cluster") ? SPACE_CLUSTER : SPACE_GENERIC;
    step->submode = SEND;
    step->run = run_send;
    sim_address(d, step->space, 0);
    sim_sources(d, count, step->type);
    sim_address(d, step->space, 0);
}

void sim_decode_bulk(Decoder *d, bool reduces)
{
    sim_require_arch(d, 90);
    if (!reduces && sim_take(d, "commit_group")) {
        d->step->run = run_commit;
    } else if (!reduces && sim_take(d, "wait_group")) {
        d->step->mode = sim_take(d, "read");
        d->step->run = run_wait;
        d->step->size = (int)sim_immediate(d, 0, INT16_MAX);
    } else {
        decode_transfer(d, reduces);
    }
}
