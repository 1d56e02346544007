/* The sixteen barriers of a block, and the barrier of a warp. */
#include "sim/decode.h"
#include "sim/memory.h"

enum { BARRIER_SYNC, BARRIER_ARRIVE, BARRIER_REDUCE };
enum { REDUCE_COUNT, REDUCE_ALL, REDUCE_ANY };

static void release(ThreadBlock *block, Barrier *barrier)
{
    const uint64_t answers[] = {(uint64_t)barrier->votes, barrier->votes == barrier->voters, barrier->votes != 0};
    FOR_LANES(index, barrier->waiting) {
        Warp *warp = &block->warps[index];
        sim_join(warp->machine, &warp->history, &barrier->history);
        warp->state = WARP_YIELDED;
        for (int lane = 0; warp->step->result_count && lane < WARP_SIZE; lane++)
            result_row(warp, warp->step, 0)[lane] = answers[warp->step->submode];
    }
    barrier->waiting = 0;
    barrier->arrived = barrier->votes = barrier->voters = 0;
}

static int threads_needed(const ThreadBlock *block, const Barrier *barrier)
{
    return barrier->expected ? barrier->expected : block->live_warps * WARP_SIZE;
}

static void release_if_complete(ThreadBlock *block, Barrier *barrier)
{
    if (barrier->arrived && barrier->arrived >= threads_needed(block, barrier))
        release(block, barrier);
}

void sim_release_barriers(ThreadBlock *block)
{
    for (int i = 0; i < BARRIER_COUNT; i++)
        release_if_complete(block, &block->barriers[i]);
}

void sim_fail_deadlock(const Machine *machine)
{
    Text text = {.ctx = machine->ctx};
    const Warp *last = sim_describe_cluster_barrier(machine, &text);
    for (const ThreadBlock *block = machine->blocks; block < machine->blocks + machine->block_count; block++) {
        for (int i = 0; i < BARRIER_COUNT; i++) {
            const Barrier *barrier = &block->barriers[i];
            if (!barrier->waiting)
                continue;
            last = &block->warps[first_lane(barrier->waiting)];
            text_printf(&text, "\n  barrier %d", i);
            if (machine->block_count > 1)
                text_printf(&text, " of %s", sim_describe_block(block));
            text_printf(&text, " has %d of %d threads, at %s", barrier->arrived, threads_needed(block, barrier),
                        sim_describe_step(machine, last->step));
        }
    }
    sim_fail(last, SEVERAL_LANES, "deadlock: every warp waits at a barrier%s", text_string(&text));
}

/* `size` is 1 if the step has a thread count. */
static void join_barrier(const Warp *warp, const Step *step, Barrier *barrier, int lane)
{
    const Machine *machine = warp->machine;
    uint64_t expected = step->size ? source_row(warp, step, 1)[lane] : 0;
    if (expected % WARP_SIZE || expected > (uint64_t)machine->block_warps * WARP_SIZE)
        sim_fail(warp, lane, "a barrier cannot count %u threads", (unsigned)expected);
    if (!barrier->arrived) {
        barrier->expected = (int)expected;
        barrier->first = step;
    }
    if (barrier->expected != (int)expected)
        sim_fail(warp, lane, "divergent barrier: another warp gave it a different thread count\n  at %s",
                 sim_describe_step(machine, barrier->first));
    if (!expected && step != barrier->first && (step->flags & STEP_ALIGNED))
        sim_fail(warp, lane, "divergent barrier: another warp waits at a different instruction\n  at %s",
                 sim_describe_step(machine, barrier->first));
    barrier->arrived += WARP_SIZE;
}

static void run_barrier(Warp *warp, const Step *step, Lanes lanes)
{
    if (!sim_converge(warp, lanes, ALL_LANES))
        return;
    int lane = first_lane(lanes);
    uint64_t number = source_row(warp, step, 0)[lane];
    if (number >= BARRIER_COUNT)
        sim_fail(warp, lane, "there is no barrier %u", (unsigned)number);
    Barrier *barrier = &warp->block->barriers[number];
    join_barrier(warp, step, barrier, lane);
    sim_release(warp, &barrier->history);
    if (step->mode == BARRIER_REDUCE) {
        Lanes truths = true_lanes(source_row(warp, step, 1 + step->size));
        barrier->votes += count_ones(lanes & (step->flags & STEP_NEGATED ? ~truths : truths));
        barrier->voters += count_ones(lanes);
    }
    if (step->mode != BARRIER_ARRIVE) {
        barrier->waiting |= 1U << warp->index;
        warp->state = WARP_AT_BARRIER;
    }
    release_if_complete(warp->block, barrier);
}

static void run_warp_barrier(Warp *warp, const Step *step, Lanes lanes)
{
    if (sim_gather_members(warp, step, lanes))
        sim_release(warp, &warp->history);
}

static void decode_barrier(Decoder *d)
{
    Step *step = d->step;
    if (d->opcode->variant && sim_take(d, "warp")) {
        sim_take_one(d, "sync");
        step->run = run_warp_barrier;
        sim_source(d, U32_TYPE);
        return;
    }
    if (!d->opcode->variant && sim_take(d, "cluster")) {
        sim_decode_cluster_barrier(d);
        return;
    }
    sim_take(d, "cta");
    if (d->opcode->variant || sim_take(d, "aligned"))
        step->flags |= STEP_ALIGNED;
    step->run = run_barrier;
    step->mode = (uint8_t)sim_take_one(d, "sync arrive red");
    bool reduces = step->mode == BARRIER_REDUCE;
    if (reduces) {
        step->submode = (uint8_t)sim_take_one(d, "popc and or");
        sim_result(d, sim_take_type(d, step->submode == REDUCE_COUNT ? "u32" : "pred").bits);
    }
    sim_source(d, U32_TYPE);
    step->size = step->mode == BARRIER_ARRIVE || d->operands.count - d->next_operand > reduces;
    if (step->size)
        sim_source(d, U32_TYPE);
    if (reduces)
        sim_predicate(d);
}

const Opcode sim_barrier_opcodes[] = {
    {.name = "bar", .decode = decode_barrier, .variant = true},
    {.name = "barrier", .decode = decode_barrier},
    {0},
};
