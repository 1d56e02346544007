/* Barriers in shared memory, which count arrivals and bytes in phases. Their state is kept beside the memory, which
 * holds only a mark by which to tell that it has been overwritten. */
#include "sim/mbarrier.h"

#include <inttypes.h>

#include "sim/decode.h"

enum { MBARRIER_SIZE = 8, MAX_COUNT = (1 << 20) - 1 };
enum { INIT, INVALIDATE, ARRIVE, ARRIVE_AND_DROP, EXPECT, COMPLETE, TEST_WAIT, TRY_WAIT };
enum { NO_OPERAND, COUNT_OPERAND, BYTES_OPERAND };
#define MARK 0x6D62617272696572U

struct Mbarriers {
    Mbarrier *items[MAX_MBARRIERS];
    int count;
};

static Mbarrier *mbarrier_at(const Machine *machine, uint32_t place)
{
    for (int i = 0; machine->mbarriers && i < machine->mbarriers->count; i++)
        if (machine->mbarriers->items[i]->place == place)
            return machine->mbarriers->items[i];
    return NULL;
}

static Mbarrier *add_mbarrier(const Warp *warp, int lane)
{
    Machine *machine = warp->machine;
    if (!machine->mbarriers)
        machine->mbarriers = NEW(machine->ctx, Mbarriers);
    Mbarriers *all = machine->mbarriers;
    if (all->count == MAX_MBARRIERS)
        sim_fail(warp, lane, "the simulator models at most %d mbarriers in a cluster", MAX_MBARRIERS);
    if (!all->items[all->count]) {
        all->items[all->count] = NEW(machine->ctx, Mbarrier);
        all->items[all->count]->agent = machine->agent_count++;
    }
    return all->items[all->count++];
}

void sim_finish_mbarriers(Machine *machine)
{
    if (machine->mbarriers)
        machine->mbarriers->count = 0;
}

static int checked_count(const Warp *warp, int lane, uint64_t count, uint64_t least)
{
    if (count < least || count > MAX_COUNT)
        sim_fail(warp, lane, "an mbarrier cannot count %" PRIu64, count);
    return (int)count;
}

static void initialize(Warp *warp, const Step *step, int lane)
{
    Machine *machine = warp->machine;
    uint32_t place =
        sim_shared_range(warp, lane, step->space, sim_address_in(warp, step, 0, 0, lane), MBARRIER_SIZE, MBARRIER_SIZE);
    sim_note_write(warp, lane, place, MBARRIER_SIZE, NULL);
    store_bytes(machine->shared + place, MBARRIER_SIZE, MARK);
    Mbarrier *mbarrier = mbarrier_at(machine, place);
    if (!mbarrier)
        mbarrier = add_mbarrier(warp, lane);
    sim_retire_commits(warp, lane, mbarrier);
    int count = checked_count(warp, lane, source_row(warp, step, 1)[lane], 1);
    *mbarrier = (Mbarrier){
        .place = place, .agent = mbarrier->agent, .clock = sim_tick(machine), .expected = count, .pending = count};
}

Mbarrier *sim_find_mbarrier(Warp *warp, int lane, Space space, uint64_t address)
{
    uint32_t place = sim_shared_range(warp, lane, space, address, MBARRIER_SIZE, MBARRIER_SIZE);
    Mbarrier *mbarrier = mbarrier_at(warp->machine, place);
    if (!mbarrier || load_bytes(warp->machine->shared + place, MBARRIER_SIZE) != MARK)
        sim_fail(warp, lane, "%s holds no mbarrier: %s", sim_describe_place(warp, place),
                 mbarrier ? "it was invalidated or overwritten" : "mbarrier.init and a barrier must come first");
    sim_note_read(warp, lane, place, MBARRIER_SIZE);
    return mbarrier;
}

Stamp sim_mbarrier_stamp(const Machine *machine, const Mbarrier *mbarrier, const Step *step)
{
    return (Stamp){.time = mbarrier->clock,
                   .step = (int)(step - machine->program->steps.items),
                   .agent = (uint8_t)mbarrier->agent};
}

void sim_mbarrier_update(const Warp *warp, Mbarrier *mbarrier, int arrivals, int64_t bytes)
{
    Machine *machine = warp->machine;
    machine->stale_polls = 0;
    mbarrier->pending -= arrivals;
    mbarrier->bytes -= bytes;
    if (mbarrier->pending < 0)
        sim_fail(warp, SEVERAL_LANES, "the mbarrier at %s gets more than its %d arrivals in one phase",
                 sim_describe_place(warp, mbarrier->place), mbarrier->expected);
    if (mbarrier->pending || mbarrier->bytes)
        return;
    mbarrier->phase++;
    mbarrier->pending = mbarrier->expected;
    mbarrier->arriving.ordered[mbarrier->agent] = mbarrier->clock;
    mbarrier->clock = sim_tick(machine);
    sim_join(machine, &mbarrier->completed, &mbarrier->arriving);
}

static void arrive(Warp *warp, const Step *step, int lane, Mbarrier *mbarrier)
{
    int operand = step->submode ? checked_count(warp, lane, source_row(warp, step, 1)[lane], 0) : 0;
    int arrivals = step->submode == COUNT_OPERAND ? operand : 1;
    if (step->mode == ARRIVE_AND_DROP)
        mbarrier->expected -= arrivals;
    result_row(warp, step, 0)[lane] = mbarrier->phase;
    sim_release(warp, &mbarrier->arriving);
    sim_mbarrier_update(warp, mbarrier, arrivals, step->submode == BYTES_OPERAND ? -operand : 0);
}

static Mbarrier *operand_mbarrier(Warp *warp, const Step *step, int lane)
{
    Mbarrier *mbarrier = sim_find_mbarrier(warp, lane, step->space, sim_address_in(warp, step, 0, 0, lane));
    bool reads_state = step->result_count && step->slots[0] != SINK_SLOT;
    if (reads_state && block_holding(warp->machine, mbarrier->place) != warp->block)
        sim_fail(warp, lane, "a thread can neither wait on the mbarrier of another block nor take its state");
    return mbarrier;
}

/* Bring in the copies that the phase still needs. */
static void urge(Warp *warp, int lane, Mbarrier *mbarrier)
{
    uint32_t phase = mbarrier->phase;
    for (int i = 0; i < warp->machine->block_warps && mbarrier->phase == phase; i++) {
        sim_land_copies(&warp->block->warps[i], mbarrier);
        if (mbarrier->phase == phase)
            sim_land_commits(&warp->block->warps[i], mbarrier);
    }
    if (mbarrier->phase == phase)
        sim_land_bulk(warp, mbarrier);
    if (mbarrier->phase == phase && sim_poll_is_hopeless(warp, mbarrier->place))
        sim_fail(warp, lane, "deadlock: phase %u of the mbarrier at %s still lacks %d arrivals and %" PRId64 " bytes",
                 phase, sim_describe_place(warp, mbarrier->place), mbarrier->pending, mbarrier->bytes);
}

/* The first try at a copy always fails. A state, like a parity, is told from the current phase by its lowest bit. */
static void run_wait(Warp *warp, const Step *step, Lanes lanes)
{
    Mbarrier *unfinished[WARP_SIZE] = {0}, *last = NULL;
    FOR_LANES(lane, lanes) {
        Mbarrier *mbarrier = operand_mbarrier(warp, step, lane);
        uint64_t awaited = source_row(warp, step, 1)[lane];
        if (step->submode && awaited > 1)
            sim_fail(warp, lane, "a parity is 0 or 1, not %" PRIu64, awaited);
        bool is_over = (mbarrier->phase ^ awaited) & 1;
        result_row(warp, step, 0)[lane] = is_over;
        if (mbarrier != last && is_over)
            sim_join(warp->machine, &warp->history, &mbarrier->completed);
        else if (mbarrier != last)
            unfinished[lane] = mbarrier;
        last = mbarrier;
    }
    FOR_LANES(lane, lanes)
        if (unfinished[lane])
            urge(warp, lane, unfinished[lane]);
}

static void update(Warp *warp, const Step *step, int lane)
{
    Mbarrier *mbarrier = operand_mbarrier(warp, step, lane);
    if (step->mode == INVALIDATE) {
        sim_retire_commits(warp, lane, mbarrier);
        sim_note_write(warp, lane, mbarrier->place, MBARRIER_SIZE, NULL);
        store_bytes(warp->machine->shared + mbarrier->place, MBARRIER_SIZE, JUNK);
    } else if (step->mode <= ARRIVE_AND_DROP) {
        arrive(warp, step, lane, mbarrier);
    } else {
        int bytes = checked_count(warp, lane, source_row(warp, step, 1)[lane], 0);
        sim_mbarrier_update(warp, mbarrier, 0, step->mode == EXPECT ? -bytes : bytes);
    }
}

static void run_update(Warp *warp, const Step *step, Lanes lanes)
{
    FOR_LANES(lane, lanes) {
        if (step->mode == INIT)
            initialize(warp, step, lane);
        else
            update(warp, step, lane);
    }
}

static void decode_mbarrier(Decoder *d)
{
    Step *step = d->step;
    int mode = sim_take_one(d, "init inval arrive arrive_drop expect_tx complete_tx test_wait try_wait");
    bool arrives = mode == ARRIVE || mode == ARRIVE_AND_DROP, waits = mode >= TEST_WAIT;
    step->mode = (uint8_t)mode;
    step->run = waits ? run_wait : run_update;
    sim_take_type(d, "b64");
    sim_take_ordering(d);
    if (arrives) {
        sim_take(d, "noComplete");
        step->submode = sim_take(d, "expect_tx") ? BYTES_OPERAND : d->operands.count > 2 ? COUNT_OPERAND : NO_OPERAND;
    } else if (waits) {
        step->submode = sim_take(d, "parity");
    }
    if (mode == EXPECT || mode == COMPLETE || mode == TRY_WAIT || step->submode == BYTES_OPERAND)
        sim_require_arch(d, 90);
    if (arrives || waits)
        sim_result(d, arrives ? 64 : 1);
    step->space = (uint8_t)sim_address(d, sim_take_space(d), 0);
    if (arrives ? step->submode : mode != INVALIDATE)
        sim_source(d, waits && !step->submode ? U64_TYPE : U32_TYPE);
    if (mode == TRY_WAIT && sim_peek(d))
        sim_source(d, U32_TYPE); /* a time limit */
}

const Opcode sim_mbarrier_opcodes[] = {
    {.name = "mbarrier", .decode = decode_mbarrier},
    {0},
};
