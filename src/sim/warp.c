/* Runs one warp until it must wait. When its lanes diverge, the path at the earliest step goes first, and paths merge
 * as they meet: for structured code, that is where the branches join. */
#include <inttypes.h>
#include <limits.h>

#include "sim/machine.h"

static void add_path(Warp *warp, Path path)
{
    if (!path.lanes)
        return;
    for (int i = 0; i < warp->path_count; i++) {
        Path *other = &warp->paths[i];
        if (other->next == path.next) {
            *other = (Path){path.next, other->lanes | path.lanes, PATH_READY};
            return;
        }
    }
    warp->paths[warp->path_count++] = path;
}

static _Noreturn void fail_diverged(Warp *warp, const Path *path)
{
    const Step *steps = warp->machine->program->steps.items;
    const Path *other = &warp->paths[path == warp->paths];
    warp->step = &steps[path->next];
    sim_fail(warp, first_lane(path->lanes),
             "divergent synchronization: lanes 0x%08x wait here for lanes 0x%08x, which wait at %s", path->lanes,
             other->lanes, sim_describe_step(warp->machine, &steps[other->next]));
}

/* Set the active lanes aside in `state`, and go on with the path that comes first. */
static void switch_path(Warp *warp, PathState state)
{
    add_path(warp, (Path){warp->next, warp->active, state});
    Path *best = warp->paths;
    for (Path *path = best + 1; path < warp->paths + warp->path_count; path++)
        if (path->state != best->state ? path->state < best->state : path->next < best->next)
            best = path;
    if (best->state == PATH_PARKED)
        fail_diverged(warp, best);
    bool all_had_a_turn = best->state == PATH_YIELDED;
    warp->next = best->next;
    warp->active = best->lanes;
    *best = warp->paths[--warp->path_count];
    warp->rejoin = INT_MAX;
    for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        if (path->next > warp->next)
            warp->rejoin = min_int(warp->rejoin, path->next);
        if (all_had_a_turn && path->state == PATH_YIELDED)
            path->state = PATH_READY;
    }
}

static void yield(Warp *warp)
{
    warp->state = WARP_YIELDED;
    warp->slice = SLICE;
    if (warp->path_count)
        switch_path(warp, PATH_YIELDED);
}

void sim_run_branch(Warp *warp, const Step *step, Lanes lanes)
{
    Machine *machine = warp->machine;
    bool is_backward = step->target < warp->next;
    if (lanes != warp->active && step->mode)
        sim_fail(warp, first_lane(lanes), "bra.uni diverges: only lanes 0x%08x of 0x%08x take it", lanes, warp->active);
    add_path(warp, (Path){warp->next, warp->active & ~lanes, PATH_READY});
    warp->active = lanes;
    warp->next = step->target;
    if (is_backward && ++machine->device->loops == machine->launch->loop_limit)
        sim_fail(warp, first_lane(lanes), "the kernel still runs after %" PRIu64 " iterations", machine->device->loops);
    if (is_backward && --warp->slice <= 0)
        yield(warp);
    else if (warp->path_count)
        switch_path(warp, PATH_READY);
}

void sim_run_exit(Warp *warp, const Step *step, Lanes lanes)
{
    (void)step;
    if (warp->early & lanes)
        sim_fail(warp, first_lane(warp->early & lanes),
                 "missing griddepcontrol.wait: the next kernel could overtake the one ahead of this");
    warp->live &= ~lanes;
    warp->active &= ~lanes;
    if (!warp->live) {
        warp->state = WARP_EXITED;
        warp->block->live_warps--;
        sim_release_barriers(warp->block);
        sim_leave_cluster(warp);
        return;
    }
    for (int i = 0; i < warp->path_count; i++)
        warp->paths[i].state = PATH_READY;
    switch_path(warp, PATH_READY);
}

void sim_run_nothing(Warp *warp, const Step *step, Lanes lanes)
{
    (void)warp, (void)step, (void)lanes;
}

bool sim_converge(Warp *warp, Lanes lanes, Lanes members)
{
    members &= warp->live;
    if (members & ~warp->active) {
        warp->next--;
        switch_path(warp, PATH_PARKED);
        return false;
    }
    if (members & ~lanes)
        sim_fail(warp, first_lane(lanes), "divergent synchronization: the guard keeps lanes 0x%08x from taking part",
                 members & ~lanes);
    return true;
}

bool sim_converge_whole(Warp *warp, Lanes lanes)
{
    if (warp->live != ALL_LANES)
        sim_fail(warp, first_lane(lanes), "the instruction needs a whole warp, but lanes 0x%08x are gone", ~warp->live);
    return sim_converge(warp, lanes, ALL_LANES);
}

uint64_t sim_uniform_source(const Warp *warp, const Step *step, int index)
{
    const uint64_t *row = source_row(warp, step, index);
    for (int lane = 1; lane < WARP_SIZE; lane++)
        if (row[lane] != row[0])
            sim_fail(warp, lane, "an operand that must be uniform is 0x%" PRIx64 " here, but 0x%" PRIx64 " in lane 0",
                     row[lane], row[0]);
    return row[0];
}

void sim_write_row(Warp *warp, const Step *step, int index, const uint64_t *values, Lanes lanes)
{
    uint64_t *restrict row = result_row(warp, step, index);
    uint64_t mask = step->result_mask;
    if (lanes == ALL_LANES) {
        for (int lane = 0; lane < WARP_SIZE; lane++)
            row[lane] = values[lane] & mask;
    } else {
        FOR_LANES(lane, lanes)
            row[lane] = values[lane] & mask;
    }
}

/* Arithmetic does not say which operand is the pointer, so take the one that lies nearest to the result. */
static Slot nearest_source(const Warp *warp, const Step *step, const uint64_t *result, int lane)
{
    const Slot *sources = step->slots + 1;
    Slot found = ZERO_SLOT;
    uint64_t nearest = UINT64_MAX;
    for (int i = 0; i < source_count(step); i++) {
        uint64_t distance = result[lane] - read_row(warp, sources[i])[lane];
        distance = distance >> 63 ? -distance : distance;
        if (distance < nearest) {
            nearest = distance;
            found = sources[i];
        }
    }
    return found;
}

static Origins inherit_origins(const Warp *warp, const Step *step, const uint64_t *result, Lanes lanes)
{
    bool selects = step->flags & STEP_SELECTS;
    Slot source = selects ? ZERO_SLOT : nearest_source(warp, step, result, first_lane(lanes));
    if (lanes == ALL_LANES && !selects)
        return source < 0 ? (Origins){0} : warp->origins[source];
    Origins origins = warp->origins[step->slots[0]];
    FOR_LANES(lane, lanes)
        origins.lanes[lane] =
            origin_of(warp, selects ? step->slots[source_row(warp, step, 2)[lane] ? 1 : 2] : source, lane);
    return origins;
}

static void compute(const Warp *warp, const Step *step, uint64_t *result)
{
    const uint64_t *zeros = warp->constants[~ZERO_SLOT];
    const uint64_t *in[4] = {zeros, zeros, zeros, zeros};
    for (int i = 0; i < source_count(step); i++)
        in[i] = source_row(warp, step, i);
    step->compute(step, result, in);
}

void sim_run_lanewise(Warp *warp, const Step *step, Lanes lanes)
{
    Row result;
    compute(warp, step, result);
    Origins origins =
        step->flags & (STEP_ADDRESSES | STEP_SELECTS) ? inherit_origins(warp, step, result, lanes) : (Origins){0};
    sim_write_row(warp, step, 0, result, lanes);
    warp->origins[step->slots[0]] = origins;
}

/* The computed value is cut into results of `size` bits each, lowest first. */
void sim_run_split(Warp *warp, const Step *step, Lanes lanes)
{
    Row result;
    compute(warp, step, result);
    for (int i = 0; i < step->result_count; i++) {
        sim_write_row(warp, step, i, result, lanes);
        for (int lane = 0; lane < WARP_SIZE; lane++)
            result[lane] >>= step->size;
    }
}

void sim_run_warp(Warp *warp)
{
    const Step *steps = warp->machine->program->steps.items;
    warp->state = WARP_RUNNING;
    while (warp->state == WARP_RUNNING) {
        if (warp->next >= warp->rejoin)
            switch_path(warp, PATH_READY);
        const Step *step = warp->step = &steps[warp->next++];
        Lanes lanes = warp->active;
        if (step->guard != ZERO_SLOT)
            lanes &= true_lanes(warp->rows[step->guard]) ^ (step->guard_negated ? ALL_LANES : 0);
        if (!lanes)
            continue;
        if (step->flags & STEP_GUARDED)
            sim_guard_registers(warp, step);
        step->run(warp, step, lanes);
    }
}
