/* The sanitizer of shared memory. Each cell remembers its last write, each warp's last read, and the asynchronous
 * operations that own it. Two accesses race unless a chain of barriers puts the earlier one in the History of the later
 * one's warp. Lanes of one warp are no exception: they need bar.warp.sync.
 *
 * A cell starts as a whole unit, and is split when something narrower touches it. */
#include "sim/memory.h"

typedef struct {
    uint64_t readers, updaters; /* the warps whose stamps count; updaters made atomic accesses */
    Stamp write;
    int async_reads, async_writes;
    int async_step;
    uint32_t written_in; /* 1 + the start of the last cluster that gave it a value */
    Stamp reads[];       /* for each reader */
} Cell;

struct ShadowUnit {
    char *cells;
    int cell_size;
};

static size_t cell_bytes(const Machine *machine)
{
    return sizeof(Cell) +
           (size_t)round_up(machine->reader_count, 2) * sizeof(Stamp); /* an even count keeps cells aligned */
}

void sim_create_shadow(Machine *machine)
{
    machine->shadow = NEW_ARRAY(machine->ctx, ShadowUnit, (size_t)machine->block_count * machine->shared_span / UNIT);
}

static void split_unit(Machine *machine, ShadowUnit *unit, int cell_size)
{
    size_t bytes = cell_bytes(machine);
    char *cells = allocate(machine->ctx, (size_t)(UNIT / cell_size), bytes);
    for (int i = 0; unit->cells && i < UNIT / cell_size; i++)
        memcpy(cells + (size_t)i * bytes, unit->cells + (size_t)(i * cell_size / unit->cell_size) * bytes, bytes);
    *unit = (ShadowUnit){cells, cell_size};
}

/* The cell at `*place`, which moves past it. */
static inline Cell *next_cell(Machine *machine, uint32_t *place, int size)
{
    ShadowUnit *unit = &machine->shadow[*place / UNIT];
    if (!unit->cells || unit->cell_size > size)
        split_unit(machine, unit, min_int(size, UNIT));
    size_t index = *place % UNIT >> trailing_zeros((uint64_t)unit->cell_size);
    *place += (uint32_t)unit->cell_size;
    return (Cell *)(unit->cells + index * cell_bytes(machine));
}

void sim_start_clocks(Machine *machine)
{
    machine->cluster_start = machine->device->time++; /* the next reading stands for the start itself */
    for (int i = 0; i < machine->warp_count; i++) {
        Warp *warp = &machine->warps[i];
        warp->clock = sim_tick(machine);
        for (int agent = 0; agent < machine->agent_count; agent++)
            warp->history.ordered[agent] = warp->history.fenced[PROXY_SHARED][agent] = machine->cluster_start;
    }
}

static void raise_times(uint32_t *into, const uint32_t *from, int count)
{
    for (int i = 0; i < count; i++)
        into[i] = from[i] > into[i] ? from[i] : into[i];
}

void sim_join(const Machine *machine, History *into, const History *from)
{
    raise_times(into->ordered, from->ordered, machine->agent_count);
    for (int space = 0; space < PROXY_SPACES; space++)
        raise_times(into->fenced[space], from->fenced[space], machine->agent_count);
}

void sim_release(Warp *warp, History *history)
{
    sim_join(warp->machine, history, &warp->history);
    history->ordered[warp->agent] = warp->clock;
    warp->clock = sim_tick(warp->machine);
}

void sim_fence_proxy(Warp *warp, ProxySpace space)
{
    raise_times(warp->history.fenced[space], warp->history.ordered, warp->machine->agent_count);
    warp->history.fenced[space][warp->agent] = warp->clock;
    warp->clock = sim_tick(warp->machine);
}

Stamp sim_stamp(const Warp *warp, int lane, const Step *step)
{
    return (Stamp){.time = warp->clock,
                   .step = (int)(step - warp->machine->program->steps.items),
                   .agent = (uint8_t)warp->agent,
                   .lane = (uint8_t)lane};
}

/* An access, for the checks and their messages. */
typedef struct {
    Warp *warp;
    int lane;
    uint32_t place;
    const char *verb;
} Visit;

static _Noreturn void fail_against(const Visit *visit, const char *problem, const char *other, int other_step)
{
    Machine *machine = visit->warp->machine;
    machine->junk_read.warp = NULL;
    sim_fail(visit->warp, visit->lane, "%s: %s is %s here, but %s\n  at %s", problem,
             sim_describe_place(visit->warp, visit->place), visit->verb, other,
             sim_describe_step(machine, &machine->program->steps.items[other_step]));
}

static _Noreturn void fail_race(const Visit *visit, const Stamp *other, const char *deed)
{
    const Machine *machine = visit->warp->machine;
    if (other->agent >= machine->warp_count && other->agent < machine->reader_count)
        fail_against(visit, "race", "this thread has not seen the commit of the tcgen05 instruction that read it",
                     other->step);
    if (other->agent >= machine->warp_count)
        fail_against(visit, "race", "this thread has not seen the mbarrier phase of the copy that wrote it",
                     other->step);
    const char *who = sim_describe_peer(visit->warp, &machine->warps[other->agent], other->lane);
    fail_against(visit, "race", format_string(machine->ctx, "%s %s it with no barrier between", who, deed),
                 other->step);
}

static void check_readers(const Visit *visit, const Cell *cell, uint64_t warps, bool skips_atomics)
{
    for (; warps; warps &= warps - 1) {
        const Stamp *read = &cell->reads[trailing_zeros(warps)];
        if (!(skips_atomics && read->is_atomic) && !sim_comes_after(visit->warp, visit->lane, read))
            fail_race(visit, read, read->is_atomic ? "updated" : "read");
    }
}

static inline void check_written(const Visit *visit, const Cell *cell)
{
    if (cell->async_writes)
        fail_against(visit, "missing wait", "an asynchronous copy into it is still in flight", cell->async_step);
    if (!sim_comes_after(visit->warp, visit->lane, &cell->write))
        fail_race(visit, &cell->write, "wrote");
}

static inline void check_not_lent(const Visit *visit, const Cell *cell)
{
    if (cell->async_reads)
        fail_against(visit, "missing wait", "an asynchronous operation is still reading it", cell->async_step);
}

static inline void give_value(const Machine *machine, Cell *cell)
{
    cell->written_in = machine->cluster_start + 1;
}

static inline void check_has_value(const Visit *visit, const Cell *cell)
{
    Machine *machine = visit->warp->machine;
    if (cell->written_in <= machine->cluster_start && !machine->junk_read.warp)
        machine->junk_read = (JunkRead){visit->warp, visit->warp->step, visit->lane, visit->place};
}

static inline void check_readable(const Visit *visit, const Cell *cell)
{
    check_written(visit, cell);
    if (cell->updaters)
        check_readers(visit, cell, cell->updaters, false);
    check_has_value(visit, cell);
}

static inline void record_read(const Machine *machine, Cell *cell, Stamp stamp)
{
    uint64_t bit = (uint64_t)1 << stamp.agent;
    Stamp *last = &cell->reads[stamp.agent];
    bool is_concurrent =
        stamp.agent < machine->warp_count && last->time > machine->warps[stamp.agent].history.ordered[stamp.agent];
    if ((cell->readers & bit) && last->lane != stamp.lane && is_concurrent)
        stamp.lane = SEVERAL_LANES;
    *last = stamp;
    cell->readers |= bit;
    cell->updaters = stamp.is_atomic ? cell->updaters | bit : cell->updaters & ~bit;
}

void sim_note_read(Warp *warp, int lane, uint32_t place, int size)
{
    Visit visit = {warp, lane, place, "read"};
    for (uint32_t end = place + (uint32_t)size; place < end;) {
        visit.place = place;
        Cell *cell = next_cell(warp->machine, &place, size);
        check_readable(&visit, cell);
        record_read(warp->machine, cell, sim_stamp(warp, lane, warp->step));
    }
}

void sim_note_atomic(Warp *warp, int lane, uint32_t place, int size, AccessKind kind)
{
    Visit visit = {warp, lane, place, "updated"};
    Stamp stamp = sim_stamp(warp, lane, warp->step);
    stamp.is_atomic = true;
    for (uint32_t end = place + (uint32_t)size; place < end;) {
        Cell *cell = next_cell(warp->machine, &place, size);
        check_written(&visit, cell);
        check_not_lent(&visit, cell);
        check_readers(&visit, cell, cell->readers, true);
        if (kind == ACCESS_WRITE)
            give_value(warp->machine, cell);
        check_has_value(&visit, cell);
        record_read(warp->machine, cell, stamp);
    }
}

/* Threads that hold copies of one value may all write it. */
static Cell *claim_for_writing(Visit *visit, uint32_t *place, int size, const uint8_t *data, uint32_t begin)
{
    Machine *machine = visit->warp->machine;
    visit->place = *place;
    Cell *cell = next_cell(machine, place, size);
    give_value(machine, cell);
    bool is_contended = cell->async_writes || !sim_comes_after(visit->warp, visit->lane, &cell->write);
    if (is_contended && data &&
        !memcmp(machine->shared + visit->place, data + (visit->place - begin), *place - visit->place))
        return cell;
    check_written(visit, cell);
    check_not_lent(visit, cell);
    check_readers(visit, cell, cell->readers, false);
    cell->readers = cell->updaters = 0;
    return cell;
}

void sim_note_write(Warp *warp, int lane, uint32_t place, int size, const uint8_t *data)
{
    Visit visit = {warp, lane, place, "written"};
    for (uint32_t begin = place; place < begin + (uint32_t)size;)
        claim_for_writing(&visit, &place, size, data, begin)->write = sim_stamp(warp, lane, warp->step);
}

void sim_begin_async_write(Warp *warp, int lane, uint32_t place, int size, const uint8_t *data)
{
    Visit visit = {warp, lane, place, "written"};
    for (uint32_t begin = place; place < begin + (uint32_t)size;) {
        Cell *cell = claim_for_writing(&visit, &place, size, data, begin);
        cell->async_writes++;
        cell->async_step = sim_stamp(warp, lane, warp->step).step;
    }
}

void sim_end_async_write(Machine *machine, Stamp stamp, uint32_t place, int size)
{
    for (uint32_t end = place + (uint32_t)size; place < end;) {
        Cell *cell = next_cell(machine, &place, size);
        cell->async_writes--;
        cell->write = stamp;
    }
}

void sim_begin_async_read(Warp *warp, int lane, uint32_t place, int size)
{
    Visit visit = {warp, lane, place, "read"};
    for (uint32_t end = place + (uint32_t)size; place < end;) {
        visit.place = place;
        Cell *cell = next_cell(warp->machine, &place, size);
        check_readable(&visit, cell);
        if (!cell->write.is_async && cell->write.time > warp->history.fenced[PROXY_SHARED][cell->write.agent])
            fail_against(&visit, "missing fence.proxy.async", "no proxy fence follows the ordinary write to it",
                         cell->write.step);
        cell->async_reads++;
        cell->async_step = sim_stamp(warp, lane, warp->step).step;
    }
}

void sim_end_async_read(Machine *machine, Stamp stamp, uint32_t place, int size)
{
    for (uint32_t end = place + (uint32_t)size; place < end;) {
        Cell *cell = next_cell(machine, &place, size);
        cell->async_reads--;
        record_read(machine, cell, stamp);
    }
}

void sim_forget(Machine *machine, uint32_t place, int size)
{
    for (uint32_t end = place + (uint32_t)size; place < end;)
        next_cell(machine, &place, end - place < UNIT ? 1 : UNIT)->written_in = 0;
}
