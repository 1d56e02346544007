/* What the blocks of a cluster have in common: a barrier, and a view of each other's shared memory. That memory exists
 * only while its block runs, so an access from outside must be ordered after the block's start and before its exit. */
#include "sim/decode.h"
#include "sim/memory.h"

static void finish_wait(Warp *warp)
{
    sim_join(warp->machine, &warp->history, &warp->machine->cluster_barrier.completed);
    warp->cluster_waits++;
}

static bool is_missing(const Warp *warp)
{
    return warp->state != WARP_EXITED && warp->cluster_arrivals == warp->machine->cluster_barrier.phase;
}

static void release_if_complete(Machine *machine)
{
    ClusterBarrier *barrier = &machine->cluster_barrier;
    bool has_arrivals = false;
    for (int i = 0; i < machine->warp_count; i++) {
        if (is_missing(&machine->warps[i]))
            return;
        has_arrivals |= machine->warps[i].state != WARP_EXITED;
    }
    if (!has_arrivals)
        return;
    barrier->phase++;
    sim_join(machine, &barrier->completed, &barrier->arriving);
    machine->stale_polls = 0;
    for (Warp *warp = machine->warps; warp < machine->warps + machine->warp_count; warp++) {
        if (warp->state == WARP_AT_CLUSTER_BARRIER) {
            finish_wait(warp);
            warp->state = WARP_YIELDED;
        }
    }
}

/* `mode` is 1 for .relaxed, which tells the others that the warp has started, and else only what it has fenced. */
static void run_arrive(Warp *warp, const Step *step, Lanes lanes)
{
    Machine *machine = warp->machine;
    History *arriving = &machine->cluster_barrier.arriving;
    if (!sim_converge(warp, lanes, ALL_LANES))
        return;
    if (warp->cluster_arrivals++ != warp->cluster_waits)
        sim_fail(warp, SEVERAL_LANES, "missing wait: the warp arrives at the cluster's barrier twice without one");
    if (!step->mode)
        sim_release(warp, arriving);
    sim_join(machine, arriving, &warp->fenced_history);
    if (arriving->ordered[warp->agent] <= machine->cluster_start)
        arriving->ordered[warp->agent] = machine->cluster_start + 1;
    release_if_complete(machine);
}

static void run_wait(Warp *warp, const Step *step, Lanes lanes)
{
    (void)step;
    if (!sim_converge(warp, lanes, ALL_LANES))
        return;
    if (warp->cluster_arrivals == warp->cluster_waits)
        sim_fail(warp, SEVERAL_LANES, "deadlock: the warp waits at the cluster's barrier, but has not arrived there");
    if (warp->cluster_arrivals == warp->machine->cluster_barrier.phase)
        finish_wait(warp);
    else
        warp->state = WARP_AT_CLUSTER_BARRIER;
}

const Warp *sim_describe_cluster_barrier(const Machine *machine, Text *text)
{
    const Warp *waiter = NULL, *missing = NULL;
    for (const Warp *warp = machine->warps; warp < machine->warps + machine->warp_count; warp++) {
        waiter = warp->state == WARP_AT_CLUSTER_BARRIER ? warp : waiter;
        missing = is_missing(warp) ? warp : missing;
    }
    if (waiter && missing)
        text_printf(text, "\n  the cluster's barrier lacks %s, at %s", sim_describe_thread(missing, SEVERAL_LANES),
                    sim_describe_step(machine, waiter->step));
    return waiter;
}

void sim_visit_block(Warp *warp, int lane, ThreadBlock *block)
{
    const Machine *machine = warp->machine;
    bool has_started = false;
    for (int i = 0; i < machine->block_warps; i++)
        has_started |= warp->history.ordered[block->warps[i].agent] > machine->cluster_start;
    if (!has_started)
        sim_fail(warp, lane,
                 "absent block: %s may not have started, for no cluster barrier comes before this access to its shared "
                 "memory",
                 sim_describe_block(block));
    if (!block->live_warps)
        sim_fail(warp, lane, "absent block: %s has exited before this access to its shared memory",
                 sim_describe_block(block));
    block->visits[warp->agent] = sim_stamp(warp, lane, warp->step);
}

/* A block lasts as long as its last warp, so it is enough that any of them has waited for the visit. */
static bool outlasts(const ThreadBlock *block, const Stamp *visit)
{
    for (int i = 0; i < block->warps->machine->block_warps; i++)
        if (visit->time <= block->warps[i].history.ordered[visit->agent])
            return true;
    return false;
}

void sim_leave_cluster(Warp *warp)
{
    Machine *machine = warp->machine;
    const ThreadBlock *block = warp->block;
    release_if_complete(machine);
    for (int agent = 0; !block->live_warps && agent < machine->warp_count; agent++) {
        const Stamp *visit = &block->visits[agent];
        if (outlasts(block, visit))
            continue;
        Warp *visitor = &machine->warps[agent];
        visitor->step = &machine->program->steps.items[visit->step];
        sim_fail(visitor, visit->lane, "absent block: %s exits without waiting for this access to its shared memory",
                 sim_describe_block(block));
    }
}

static void run_mapa(Warp *warp, const Step *step, Lanes lanes)
{
    const Machine *machine = warp->machine;
    FOR_LANES(lane, lanes) {
        uint64_t address = source_row(warp, step, 0)[lane], rank = source_row(warp, step, 1)[lane];
        if (rank >= (uint64_t)machine->block_count)
            sim_fail(warp, lane, "a cluster of %d blocks has no rank %u", machine->block_count, (unsigned)rank);
        uint64_t window = step->space == SPACE_GENERIC ? window_of(SPACE_SHARED) : 0;
        result_row(warp, step, 0)[lane] = window + sim_map_address(machine, address, (int)rank);
    }
}

void sim_decode_cluster_barrier(Decoder *d)
{
    Step *step = d->step;
    sim_require_arch(d, 90);
    sim_take_flag(d, "aligned", STEP_ALIGNED);
    bool waits = sim_take_one(d, "arrive wait");
    step->run = waits ? run_wait : run_arrive;
    step->mode = sim_take_any(d, waits ? "acquire" : "release relaxed") > 0;
}

static void decode_mapa(Decoder *d)
{
    Step *step = d->step;
    sim_require_arch(d, 90);
    step->space = sim_take(d, "shared::cluster") ? SPACE_CLUSTER : SPACE_GENERIC;
    step->type = sim_take_type(d, step->space == SPACE_CLUSTER ? "u32 u64" : "u64");
    step->run = run_mapa;
    sim_result(d, step->type.bits);
    sim_source(d, step->type);
    sim_source(d, U32_TYPE);
}

const Opcode sim_cluster_opcodes[] = {
    {.name = "mapa", .decode = decode_mapa},
    {0},
};
