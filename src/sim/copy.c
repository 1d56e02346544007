/* cp.async. A copy owns its destination from when it is issued until the wait that covers it, and its source
 * must stay the same for as long. */
#include "sim/decode.h"
#include "sim/mbarrier.h"

enum { WHOLE_SOURCE, SOURCE_SIZE, IGNORE_SOURCE };

/* One thread's copy or, if it has an mbarrier, its arrival there once the earlier ones are done. */
typedef struct {
    const Step *step;
    Mbarrier *mbarrier;
    const uint8_t *source;
    uint32_t target, source_size;
    uint32_t group, issued_at;
} Copy;

typedef struct {
    VEC(Copy) copies; /* oldest first */
    uint32_t groups;  /* committed so far */
} ThreadCopies;

struct CopyQueue {
    ThreadCopies lanes[WARP_SIZE];
    int arrivals;
};

static ThreadCopies *copies_of(Warp *warp, int lane)
{
    if (!warp->copies)
        warp->copies = NEW(warp->machine->ctx, CopyQueue);
    return &warp->copies->lanes[lane];
}

static void fetch(const Copy *copy, uint8_t *into)
{
    if (copy->source_size == UNIT) {
        memcpy(into, copy->source, UNIT);
        return;
    }
    memset(into, 0, (size_t)copy->step->size);
    if (copy->source_size)
        memcpy(into, copy->source, copy->source_size);
}

static void complete(Warp *warp, int lane, const Copy *copy, Stamp stamp)
{
    Machine *machine = warp->machine;
    if (copy->source_size && memcmp(machine->shared + copy->target, copy->source, copy->source_size) != 0)
        sim_check_source(warp, copy->step, lane, (uintptr_t)copy->source, (int)copy->source_size, copy->issued_at,
                         false);
    fetch(copy, machine->shared + copy->target);
    sim_end_async_write(machine, stamp, copy->target, copy->step->size);
}

/* With nothing to read, the source's address does not matter. */
static void issue(Warp *warp, const Step *step, int lane, uint32_t target, Access *reads)
{
    uint64_t operand = step->mode ? source_row(warp, step, 2)[lane] : 0, size = (uint64_t)step->size;
    uint64_t source_size = step->mode == SOURCE_SIZE ? operand : operand ? 0 : size;
    if (source_size > size)
        sim_fail(warp, lane, "the source size %u is more than the copy's %d bytes", (unsigned)source_size, step->size);
    ThreadCopies *thread = copies_of(warp, lane);
    Copy copy = {.step = step, .target = target, .source_size = (uint32_t)source_size, .group = thread->groups};
    if (source_size) {
        Space space = SPACE_GLOBAL;
        uint64_t *address = &reads->addresses[lane];
        *address = sim_address_in(warp, step, 1, 1, lane);
        sim_check_alignment(warp, lane, *address, step->size);
        copy.source = sim_host_bytes(warp, lane, &space, address, source_size, ACCESS_READ,
                                     origin_of(warp, step->slots[1], lane));
        copy.issued_at = sim_tick(warp->machine);
        sim_note_global_read(warp, lane, *address, (int)source_size);
        reads->global |= 1U << lane;
    }
    uint8_t data[UNIT];
    fetch(&copy, data);
    sim_begin_async_write(warp, lane, target, step->size, data);
    memcpy(warp->machine->shared + target, data, size);
    PUSH(warp->machine->ctx, thread->copies, copy);
}

static void run_copy(Warp *warp, const Step *step, Lanes lanes)
{
    Access writes = {.kind = ACCESS_WRITE, .size = step->size, .lanes = lanes};
    Access reads = {.kind = ACCESS_READ, .size = step->size, .lanes = lanes};
    sim_locate(warp, &writes, SPACE_SHARED, 0, 0);
    FOR_LANES(lane, lanes)
        issue(warp, step, lane, (uint32_t)writes.addresses[lane], &reads);
    if (warp->machine->traffic)
        sim_count_traffic(warp, &reads);
}

static void run_commit(Warp *warp, const Step *step, Lanes lanes)
{
    (void)step;
    FOR_LANES(lane, lanes)
        copies_of(warp, lane)->groups++;
}

static void wait_for_groups(Warp *warp, int lane, uint32_t newest_allowed)
{
    ThreadCopies *thread = copies_of(warp, lane);
    int kept = 0;
    for (int i = 0; i < thread->copies.count; i++) {
        const Copy *copy = &thread->copies.items[i];
        if (!copy->mbarrier && thread->groups - copy->group > newest_allowed)
            complete(warp, lane, copy, sim_stamp(warp, lane, copy->step));
        else
            thread->copies.items[kept++] = *copy;
    }
    thread->copies.count = kept;
}

/* `mode` is 1 for wait_all, which commits first. */
static void run_wait(Warp *warp, const Step *step, Lanes lanes)
{
    FOR_LANES(lane, lanes) {
        copies_of(warp, lane)->groups += step->mode;
        wait_for_groups(warp, lane, (uint32_t)step->size);
    }
}

void sim_finish_copies(Warp *warp)
{
    if (!warp->copies)
        return;
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        copies_of(warp, lane)->groups++;
        wait_for_groups(warp, lane, 0);
        copies_of(warp, lane)->copies.count = 0;
    }
    warp->copies->arrivals = 0;
}

/* `mode` is 1 for .noinc. */
static void run_arrive(Warp *warp, const Step *step, Lanes lanes)
{
    FOR_LANES(lane, lanes) {
        Mbarrier *mbarrier = sim_find_mbarrier(warp, lane, step->space, sim_address_in(warp, step, 0, 0, lane));
        mbarrier->pending += !step->mode;
        ThreadCopies *thread = copies_of(warp, lane);
        PUSH(warp->machine->ctx, thread->copies, (Copy){.step = step, .mbarrier = mbarrier});
        warp->copies->arrivals++;
    }
}

/* Complete the thread's first arrival at the mbarrier, and the copies before it. */
static void land_thread_copies(Warp *warp, int lane, Mbarrier *mbarrier)
{
    ThreadCopies *thread = copies_of(warp, lane);
    int arrival = 0, kept = 0;
    while (arrival < thread->copies.count && thread->copies.items[arrival].mbarrier != mbarrier)
        arrival++;
    if (arrival == thread->copies.count)
        return;
    /* Earlier arrivals elsewhere stay behind with their copies, for whoever waits there. */
    int first = arrival;
    while (first > 0 && !thread->copies.items[first - 1].mbarrier)
        first--;
    for (int i = 0; i < thread->copies.count; i++) {
        const Copy *copy = &thread->copies.items[i];
        if (i < first || i > arrival)
            thread->copies.items[kept++] = *copy;
        else if (i < arrival)
            complete(warp, lane, copy, sim_mbarrier_stamp(warp->machine, mbarrier, copy->step));
    }
    thread->copies.count = kept;
    warp->copies->arrivals--;
    sim_mbarrier_update(warp, mbarrier, 1, 0);
}

void sim_land_copies(Warp *warp, Mbarrier *mbarrier)
{
    for (int lane = 0; warp->copies && warp->copies->arrivals && lane < WARP_SIZE; lane++)
        land_thread_copies(warp, lane, mbarrier);
}

static void decode_transfer(Decoder *d, bool bypasses_l1)
{
    Step *step = d->step;
    sim_take_one(d, "shared shared::cta");
    sim_take_one(d, "global");
    bool has_policy = sim_take_cache_hints(d);
    step->run = run_copy;
    sim_address(d, SPACE_SHARED, 0);
    sim_address(d, SPACE_GLOBAL, 0);
    step->size = (int)sim_immediate(d, bypasses_l1 ? UNIT : 4, UNIT);
    if (!is_power_of_two((uint64_t)step->size))
        sim_refuse(d->lexer, "cp.async copies 4, 8 or 16 bytes, not %d", step->size);
    if (d->operands.count - d->next_operand > has_policy) {
        const Operand *operand = sim_peek(d);
        step->mode = operand->count == 1 && sim_term(d, operand, 0)->bits == 1 ? IGNORE_SOURCE : SOURCE_SIZE;
        sim_source(d, step->mode == IGNORE_SOURCE ? PRED_TYPE : U32_TYPE);
    }
    if (has_policy)
        sim_source(d, U64_TYPE);
}

static void decode_copy(Decoder *d)
{
    enum { CA, CG, COMMIT, WAIT_GROUP, WAIT_ALL };
    Step *step = d->step;
    bool reduces = sim_take(d, "reduce");
    sim_take_one(d, "async");
    d->program->has_copies = true;
    if (reduces ? sim_take_one(d, "bulk") == 0 : sim_take(d, "bulk")) {
        sim_decode_bulk(d, reduces);
        return;
    }
    int form = sim_take_one(d, "ca cg commit_group wait_group wait_all mbarrier");
    if (form <= CG) {
        decode_transfer(d, form == CG);
    } else if (form <= WAIT_ALL) {
        step->run = form == COMMIT ? run_commit : run_wait;
        step->mode = form == WAIT_ALL;
        step->size = form == WAIT_GROUP ? (int)sim_immediate(d, 0, INT16_MAX) : 0;
    } else {
        sim_take_one(d, "arrive");
        sim_take_type(d, "b64");
        step->run = run_arrive;
        step->mode = sim_take(d, "noinc");
        step->space = (uint8_t)sim_address(d, sim_take_space(d), 0);
    }
}

const Opcode sim_copy_opcodes[] = {
    {.name = "cp", .decode = decode_copy},
    {0},
};
