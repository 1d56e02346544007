/* The allocation of tensor memory, and its sanitizer. Each column of a band remembers its last write and the reads
 * since. The ISA orders an earlier operation before a later one only in these ways:
 *
 *     a product or a copy     commit, a wait on that mbarrier, fence::after_thread_sync
 *     a load or a store       wait::ld or wait::st; for another warp, then fence::before_thread_sync, a barrier and
 *                             fence::after_thread_sync
 *     in a pipeline           a product follows a copy, or a product of the same shape and accumulator
 *
 * A lenient program needs neither fence, may read junk, and all the products and copies of one thread form a pipeline.
 *
 * Each warp has a second agent, which stands for its products and copies. A commit hands its time to the mbarrier. */
#include "sim/tensor_memory.h"

#include <inttypes.h>

#include "sim/mbarrier.h"

enum { BANDS = TENSOR_LANES / BAND, LEAST_COLUMNS = 32, CHUNKS = TENSOR_COLUMNS / LEAST_COLUMNS };

typedef struct {
    const TensorOperation *write;
    VEC(const TensorOperation *) reads; /* the last load and the last product of each warp */
} TensorCell;

typedef struct {
    const Step *step; /* NULL if the chunk is free */
    Warp *warp;
    int first, columns;
} Allocation;

struct TensorMemory {
    uint32_t words[TENSOR_LANES][TENSOR_COLUMNS];
    TensorCell cells[BANDS][TENSOR_COLUMNS];
    Allocation chunks[CHUNKS];
    int most_columns; /* that the next allocation may take */
};

typedef struct {
    Mbarrier *mbarrier;
    const Step *step;
    uint32_t time;
    History history;
} Commit;

struct TensorQueue {
    VEC(TensorOperation *) flights;  /* oldest first */
    VEC(TensorOperation *) unfenced; /* loads and stores that are complete, and products and copies that are not */
    VEC(Commit) commits;
    uint32_t seen[MAX_AGENTS]; /* the warp's History at its last fence::after_thread_sync */
};

static const char *const action_names[] = {"tcgen05.ld", "tcgen05.st", "tcgen05.mma", "tcgen05.cp", "tcgen05.dealloc"};

static TensorQueue *queue_of(Warp *warp)
{
    if (!warp->tensor_queue)
        warp->tensor_queue = NEW(warp->machine->ctx, TensorQueue);
    return warp->tensor_queue;
}

static TensorMemory *memory_of(const Warp *warp)
{
    ThreadBlock *block = warp->block;
    if (!block->tensor_memory) {
        block->tensor_memory = NEW(warp->machine->ctx, TensorMemory);
        block->tensor_memory->most_columns = TENSOR_COLUMNS;
    }
    return block->tensor_memory;
}

static bool needs_commit(const TensorOperation *operation)
{
    return operation->action == TENSOR_PRODUCT || operation->action == TENSOR_COPY;
}

static void check_one_issuer(Warp *warp, int lane)
{
    const TensorQueue *queue = queue_of(warp);
    for (int i = queue->flights.count - 1; i >= 0; i--) {
        const TensorOperation *other = queue->flights.items[i];
        if (!needs_commit(other))
            continue;
        if (other->lane != lane)
            sim_fail(warp, lane,
                     "divergent issue: lane %d of this warp has a %s in flight, which only it can follow or "
                     "commit\n  at %s",
                     other->lane, action_names[other->action], sim_describe_step(warp->machine, other->step));
        return;
    }
}

TensorOperation *sim_begin_tensor_operation(Warp *warp, int lane, TensorAction action)
{
    Machine *machine = warp->machine;
    TensorQueue *queue = queue_of(warp);
    TensorOperation *operation = NEW(machine->ctx, TensorOperation);
    *operation = (TensorOperation){.action = action, .step = warp->step, .warp = warp, .lane = lane};
    if (needs_commit(operation)) {
        check_one_issuer(warp, lane);
        operation->completion = sim_stamp(warp, lane, warp->step);
        operation->completion.agent += (uint8_t)machine->warp_count;
        operation->completion.time = sim_tick(machine);
        PUSH(machine->ctx, queue->unfenced, operation);
    }
    PUSH(machine->ctx, queue->flights, operation);
    return operation;
}

/* ---- Ordering ---- */

static bool is_pipelined(const TensorOperation *earlier, const TensorOperation *later)
{
    if (!needs_commit(earlier) || !needs_commit(later))
        return false;
    bool pairs = later->action == TENSOR_PRODUCT && (earlier->action == TENSOR_COPY || earlier->chain == later->chain);
    if (earlier->warp == later->warp)
        return pairs || later->warp->machine->program->is_lenient;
    return pairs && earlier->fenced_at && earlier->fenced_at <= later->warp->tensor_queue->seen[earlier->warp->agent];
}

/* NULL if nothing is. */
static const char *missing_between(const TensorOperation *earlier, const TensorOperation *later)
{
    const Warp *warp = later->warp;
    const uint32_t *ordered = warp->history.ordered;
    int agent = earlier->completion.agent;
    if (is_pipelined(earlier, later))
        return NULL;
    if (!earlier->is_complete)
        return "missing wait";
    if (!needs_commit(earlier) && earlier->warp == warp)
        return NULL;
    if (earlier->completion.time > ordered[agent])
        return "race";
    if (warp->machine->program->is_lenient)
        return NULL;
    uint32_t time = needs_commit(earlier) ? earlier->completion.time : earlier->fenced_at;
    if (!time || time > ordered[agent])
        return "missing tcgen05.fence::before_thread_sync";
    bool is_seen = later->action == TENSOR_FREE || time <= warp->tensor_queue->seen[agent];
    return is_seen ? NULL : "missing tcgen05.fence::after_thread_sync";
}

static void check_order(const TensorOperation *earlier, const TensorOperation *later, int band, int column)
{
    const char *problem = earlier && earlier != later ? missing_between(earlier, later) : NULL;
    if (problem)
        sim_fail(later->warp, later->lane,
                 "%s: lane %d, column %d of tensor memory is used here, but that is not ordered after the %s of %s\n"
                 "  at %s",
                 problem, band * BAND, column, action_names[earlier->action],
                 sim_describe_peer(later->warp, earlier->warp, earlier->lane),
                 sim_describe_step(later->warp->machine, earlier->step));
}

static void note_read(TensorCell *cell, const TensorOperation *operation)
{
    for (int i = 0; i < cell->reads.count; i++) {
        if (cell->reads.items[i]->warp == operation->warp && cell->reads.items[i]->action == operation->action) {
            cell->reads.items[i] = operation;
            return;
        }
    }
    PUSH(operation->warp->machine->ctx, cell->reads, operation);
}

uint32_t *sim_tensor_cells(const TensorOperation *operation, uint32_t address, int columns, AccessKind kind)
{
    const Warp *warp = operation->warp;
    TensorMemory *memory = memory_of(warp);
    int lane = (int)(address >> LANE_SHIFT), first = (int)(address & low_mask(LANE_SHIFT)), band = lane / BAND;
    if (lane % BAND)
        sim_fail(warp, operation->lane, "misaligned access: tensor memory is entered at lane %d", lane);
    const TensorOperation *checked = NULL;
    for (int column = first; column < first + columns; column++) {
        if (lane >= TENSOR_LANES || column >= TENSOR_COLUMNS || !memory->chunks[column / LEAST_COLUMNS].step)
            sim_fail(warp, operation->lane, "out of bounds: lane %d, column %d of tensor memory is not allocated", lane,
                     column);
        TensorCell *cell = &memory->cells[band][column];
        if (kind != ACCESS_WRITE && !cell->write && !warp->machine->program->is_lenient)
            sim_fail(warp, operation->lane,
                     "uninitialised tensor memory: lane %d, column %d is read here, but was never written", lane,
                     column);
        if (cell->write != checked)
            check_order(checked = cell->write, operation, band, column);
        if (kind == ACCESS_READ) {
            note_read(cell, operation);
            continue;
        }
        for (int i = 0; i < cell->reads.count; i++)
            check_order(cell->reads.items[i], operation, band, column);
        cell->reads.count = 0;
        cell->write = operation->action == TENSOR_FREE ? NULL : operation;
    }
    return &memory->words[lane][first];
}

/* `mode` is the action that is waited for. */
static void run_wait(Warp *warp, const Step *step, Lanes lanes)
{
    if (!sim_converge_whole(warp, lanes))
        return;
    TensorQueue *queue = queue_of(warp);
    int kept = 0;
    for (int i = 0; i < queue->flights.count; i++) {
        TensorOperation *operation = queue->flights.items[i];
        if (operation->action != step->mode) {
            queue->flights.items[kept++] = operation;
            continue;
        }
        operation->is_complete = true;
        operation->completion = sim_stamp(warp, SEVERAL_LANES, step);
        if (!warp->machine->program->is_lenient)
            PUSH(warp->machine->ctx, queue->unfenced, operation);
    }
    queue->flights.count = kept;
}

static void run_fence_before(Warp *warp, const Step *step, Lanes lanes)
{
    (void)step;
    TensorQueue *queue = queue_of(warp);
    int kept = 0;
    for (int i = 0; i < queue->unfenced.count; i++) {
        TensorOperation *operation = queue->unfenced.items[i];
        if (operation->lane == SEVERAL_LANES ? lanes == ALL_LANES : lanes >> operation->lane & 1)
            operation->fenced_at = warp->clock;
        else
            queue->unfenced.items[kept++] = operation;
    }
    queue->unfenced.count = kept;
}

static void run_fence_after(Warp *warp, const Step *step, Lanes lanes)
{
    (void)step, (void)lanes;
    memcpy(queue_of(warp)->seen, warp->history.ordered, (size_t)warp->machine->agent_count * sizeof(uint32_t));
}

/* ---- Commits ---- */

static int commits_on(const ThreadBlock *block, const Mbarrier *mbarrier)
{
    int count = 0;
    for (int w = 0; w < block->warps->machine->block_warps; w++) {
        const TensorQueue *queue = block->warps[w].tensor_queue;
        for (int i = 0; queue && i < queue->commits.count; i++)
            count += queue->commits.items[i].mbarrier == mbarrier;
    }
    return count;
}

static void commit_operations(Warp *warp, int lane, uint64_t address)
{
    Machine *machine = warp->machine;
    check_one_issuer(warp, lane);
    Mbarrier *mbarrier = sim_find_mbarrier(warp, lane, warp->step->space, address);
    if (block_holding(machine, mbarrier->place) != warp->block)
        sim_fail(warp, lane, "the simulator does not model a commit to another block");
    /* On a card both phases could end before anyone has looked, and a wait for the first would never return. */
    if (commits_on(warp->block, mbarrier) >= mbarrier->pending)
        sim_fail(warp, lane,
                 "missing wait: this commit is for the next phase of the mbarrier at %s, but no thread has "
                 "seen the current one end",
                 sim_describe_place(warp, mbarrier->place));
    TensorQueue *queue = queue_of(warp);
    PUSH(machine->ctx, queue->commits, (Commit){.mbarrier = mbarrier, .step = warp->step, .time = sim_tick(machine)});
    sim_release(warp, &queue->commits.items[queue->commits.count - 1].history);
    machine->stale_polls = 0;
}

static void complete_until(Warp *warp, uint32_t time)
{
    TensorQueue *queue = warp->tensor_queue;
    int kept = 0;
    for (int i = 0; i < queue->flights.count; i++) {
        TensorOperation *operation = queue->flights.items[i];
        if (!needs_commit(operation) || operation->completion.time > time) {
            queue->flights.items[kept++] = operation;
            continue;
        }
        operation->is_complete = true;
        sim_return_operand(warp, &operation->a, operation->completion);
        sim_return_operand(warp, &operation->b, operation->completion);
    }
    queue->flights.count = kept;
}

void sim_land_commits(Warp *warp, Mbarrier *mbarrier)
{
    TensorQueue *queue = warp->tensor_queue;
    for (int i = 0; queue && i < queue->commits.count;) {
        Commit *commit = &queue->commits.items[i];
        if (commit->mbarrier != mbarrier) {
            i++;
            continue;
        }
        complete_until(warp, commit->time);
        commit->history.ordered[warp->agent + warp->machine->warp_count] = commit->time;
        sim_join(warp->machine, &mbarrier->arriving, &commit->history);
        memmove(commit, commit + 1, (size_t)(--queue->commits.count - i) * sizeof *commit);
        sim_mbarrier_update(warp, mbarrier, 1, 0);
    }
}

void sim_retire_commits(Warp *warp, int lane, Mbarrier *mbarrier)
{
    if (!commits_on(warp->block, mbarrier))
        return;
    if (!warp->machine->program->is_lenient)
        sim_fail(warp, lane, "missing wait: a commit has yet to arrive on the mbarrier at %s",
                 sim_describe_place(warp, mbarrier->place));
    for (int i = 0; i < warp->machine->block_warps; i++)
        sim_land_commits(&warp->block->warps[i], mbarrier);
}

/* ---- Allocation ---- */

static int uniform_columns(const Warp *warp, const Step *step)
{
    uint64_t columns = sim_uniform_source(warp, step, 1);
    if (columns < LEAST_COLUMNS || columns > TENSOR_COLUMNS || !is_power_of_two(columns))
        sim_fail(warp, SEVERAL_LANES, "tensor memory comes in 32 to 512 columns, a power of two, not %" PRIu64,
                 columns);
    return (int)columns;
}

/* The last that is free, so that a kernel which takes the address to be 0 goes wrong. Negative if there is none. */
static int find_columns(const TensorMemory *memory, int columns)
{
    int first = TENSOR_COLUMNS - columns;
    for (int column = TENSOR_COLUMNS - LEAST_COLUMNS; first >= 0 && column >= first; column -= LEAST_COLUMNS)
        if (memory->chunks[column / LEAST_COLUMNS].step)
            first = column / columns * columns - columns;
    return first;
}

static void run_allocate(Warp *warp, const Step *step, Lanes lanes)
{
    if (!sim_converge_whole(warp, lanes))
        return;
    TensorMemory *memory = memory_of(warp);
    int columns = uniform_columns(warp, step), first = find_columns(memory, columns);
    if (columns > memory->most_columns)
        sim_fail(warp, SEVERAL_LANES,
                 memory->most_columns ? "an allocation may not be larger than an earlier one"
                                      : "the block has relinquished its permit to allocate");
    if (first < 0)
        sim_fail(warp, SEVERAL_LANES, "deadlock: the block's own allocations leave no %d columns free", columns);
    memory->most_columns = columns;
    for (int column = first; column < first + columns; column += LEAST_COLUMNS)
        memory->chunks[column / LEAST_COLUMNS] = (Allocation){step, warp, first, columns};
    uint32_t place = sim_shared_range(warp, SEVERAL_LANES, step->space, sim_address_in(warp, step, 0, 0, 0), 4, 4);
    sim_note_write(warp, SEVERAL_LANES, place, 4, NULL);
    store_bytes(warp->machine->shared + place, 4, (uint64_t)first);
}

static void run_free(Warp *warp, const Step *step, Lanes lanes)
{
    if (!sim_converge_whole(warp, lanes))
        return;
    TensorMemory *memory = memory_of(warp);
    uint64_t address = sim_uniform_source(warp, step, 0);
    int columns = uniform_columns(warp, step);
    Allocation *chunk = &memory->chunks[address / LEAST_COLUMNS % CHUNKS];
    if (!chunk->step || (uint64_t)chunk->first != address || chunk->columns != columns)
        sim_fail(warp, SEVERAL_LANES, "no allocation of %d columns begins at 0x%" PRIx64, columns, address);
    queue_of(warp);
    TensorOperation operation = {.action = TENSOR_FREE, .step = step, .warp = warp, .lane = SEVERAL_LANES};
    for (uint32_t lane = 0; lane < TENSOR_LANES; lane += BAND)
        sim_tensor_cells(&operation, lane << LANE_SHIFT | (uint32_t)address, columns, ACCESS_WRITE);
    memset(chunk, 0, (size_t)(columns / LEAST_COLUMNS) * sizeof *chunk);
}

static void run_relinquish(Warp *warp, const Step *step, Lanes lanes)
{
    (void)step;
    if (sim_converge_whole(warp, lanes))
        memory_of(warp)->most_columns = 0;
}

/* Nothing can be in flight once all is freed, but a commit may be: its arrival would land in another block's memory. */
void sim_finish_tensor_memory(Machine *machine)
{
    for (const ThreadBlock *block = machine->blocks; block < machine->blocks + machine->block_count; block++) {
        TensorMemory *memory = block->tensor_memory;
        for (int i = 0; memory && i < CHUNKS; i++) {
            const Allocation *chunk = &memory->chunks[i];
            if (!chunk->step)
                continue;
            chunk->warp->step = chunk->step;
            sim_fail(chunk->warp, SEVERAL_LANES, "missing tcgen05.dealloc: the program ends with this tensor memory");
        }
        if (memory)
            memory->most_columns = TENSOR_COLUMNS;
    }
    for (Warp *warp = machine->warps; warp < machine->warps + machine->warp_count; warp++) {
        TensorQueue *queue = warp->tensor_queue;
        if (!queue)
            continue;
        if (queue->commits.count && !machine->program->is_lenient) {
            warp->step = queue->commits.items[0].step;
            sim_fail(warp, SEVERAL_LANES, "missing wait: the program ends before this commit has arrived");
        }
        queue->flights.count = queue->unfenced.count = queue->commits.count = 0;
    }
}

/* ---- Decoding ---- */

static void run_commit(Warp *warp, const Step *step, Lanes lanes)
{
    FOR_LANES(lane, lanes)
        commit_operations(warp, lane, sim_address_in(warp, step, 0, 0, lane));
}

static void decode_allocation(Decoder *d, bool frees)
{
    sim_take_aligned(d);
    sim_take_type(d, "b32");
    d->step->run = frees ? run_free : run_allocate;
    if (frees)
        sim_source(d, U32_TYPE);
    else
        d->step->space = (uint8_t)sim_address(d, sim_take_space(d), 0);
    sim_source(d, U32_TYPE);
}

static void decode_tcgen05(Decoder *d)
{
    enum { LD, ST, WAIT_LD, WAIT_ST, BEFORE, AFTER, ALLOC, DEALLOC, RELINQUISH, COMMIT, MMA, CP };
    Step *step = d->step;
    sim_require_suffix(d);
    if (d->program->arch / 10 != 10 && d->program->arch != 110)
        sim_refuse(d->lexer, "only sm_100a and its kin have tcgen05, but the target is sm_%d", d->program->arch);
    d->program->has_tensor_memory = true;
    int form =
        sim_take_one(d, "ld st wait::ld wait::st fence::before_thread_sync fence::after_thread_sync alloc dealloc "
                        "relinquish_alloc_permit commit mma cp");
    if (form >= ALLOC)
        sim_take_one(d, "cta_group::1");
    switch (form) {
    case LD:
    case ST: sim_decode_tensor_move(d, form == ST); break;
    case WAIT_LD:
    case WAIT_ST:
        sim_take_aligned(d);
        step->mode = form == WAIT_LD ? TENSOR_LOAD : TENSOR_STORE;
        step->run = run_wait;
        break;
    case BEFORE: step->run = run_fence_before; break;
    case AFTER: step->run = run_fence_after; break;
    case ALLOC:
    case DEALLOC: decode_allocation(d, form == DEALLOC); break;
    case RELINQUISH:
        sim_take_aligned(d);
        step->run = run_relinquish;
        break;
    case COMMIT:
        sim_take_one(d, "mbarrier::arrive::one");
        sim_take_type(d, "b64");
        step->space = (uint8_t)sim_address(d, sim_take(d, "shared::cluster") ? SPACE_CLUSTER : SPACE_GENERIC, 0);
        step->run = run_commit;
        break;
    case MMA: sim_decode_tensor_product(d); break;
    default: sim_decode_tensor_copy(d);
    }
}

const Opcode sim_tensor_memory_opcodes[] = {
    {.name = "tcgen05", .decode = decode_tcgen05},
    {0},
};
