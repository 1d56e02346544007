/* Who runs when: cluster after cluster, or several at once in an order that a seed picks. */
#include "sim/machine.h"

enum {
    STALE_POLL_LIMIT = 1 << 17,
    USUAL_RESIDENTS = 4,
    IDLE_POLLS = 64, /* after which a cluster that waits is taken to need one that has not started */
};

static uint32_t random_below(Device *device, uint32_t count)
{
    device->random = device->random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((device->random >> 32) * count >> 32);
}

static int stale_polls(const Machine *machine)
{
    return machine->polled_after == machine->device->changes ? machine->stale_polls : 0;
}

static bool all_have_polled(const Device *device, int polls)
{
    for (int i = 0; i < device->resident_count; i++)
        if (stale_polls(device->residents[i]) <= polls)
            return false;
    return true;
}

bool sim_poll_is_hopeless(Warp *warp, uint64_t address)
{
    Machine *machine = warp->machine;
    if (warp->polled != warp->step || warp->polled_address != address) {
        warp->polled = warp->step;
        warp->polled_address = address;
        return false;
    }
    warp->slice = 0;
    machine->stale_polls = stale_polls(machine) + 1;
    machine->polled_after = machine->device->changes;
    return all_have_polled(machine->device,
                           STALE_POLL_LIMIT / min_int(machine->device->resident_count, 2 * USUAL_RESIDENTS));
}

void sim_offer_turn(Warp *warp)
{
    Machine *machine = warp->machine;
    if (machine->switch_odds && !random_below(machine->device, machine->switch_odds))
        warp->state = WARP_YIELDED;
}

static void take_turn(Warp *warp)
{
    const SimLaunch *launch = warp->machine->launch;
    if (launch->poll)
        launch->poll(warp->machine->ctx, launch->print_user);
    sim_run_warp(warp);
    warp->machine->live_warps -= warp->state == WARP_EXITED;
}

/* Each warp runs as far as it can before the next one starts. Gives whether any could. */
static bool run_round(Machine *machine, bool ascending)
{
    bool any_ran = false;
    for (int i = 0; i < machine->warp_count; i++) {
        Warp *warp = &machine->warps[ascending ? i : machine->warp_count - 1 - i];
        if (warp->state == WARP_YIELDED) {
            take_turn(warp);
            any_ran = true;
        }
    }
    return any_ran;
}

static bool run_any_warp(Machine *machine)
{
    Warp *ready[MAX_CLUSTER_WARPS];
    uint32_t count = 0;
    for (int i = 0; i < machine->warp_count; i++)
        if (machine->warps[i].state == WARP_YIELDED)
            ready[count++] = &machine->warps[i];
    if (count)
        take_turn(ready[random_below(machine->device, count)]);
    return count;
}

/* Long bursts let a cluster get far ahead of the others, and short ones let the others come between its warps. */
static bool run_burst(Machine *machine)
{
    uint32_t turns = 1 + random_below(machine->device, machine->longest_burst);
    bool any_ran = run_any_warp(machine);
    for (int polls = stale_polls(machine); --turns && stale_polls(machine) <= polls && run_any_warp(machine);)
        continue;
    return any_ran;
}

static void end_step(Machine *machine, bool had_read_junk, bool any_ran)
{
    if (had_read_junk || !machine->live_warps)
        sim_fail_on_junk(machine);
    if (!any_ran)
        sim_fail_deadlock(machine);
    if (!machine->live_warps)
        sim_finish_cluster(machine);
}

/* Every round reverses the order of the warps. */
static void run_in_order(Device *device, uint64_t clusters)
{
    Machine *machine = device->residents[device->resident_count++];
    for (uint64_t number = 0; number < clusters; number++) {
        bool ascending = sim_start_cluster(machine, number);
        for (; machine->live_warps; ascending = !ascending) {
            bool had_read_junk = machine->junk_read.warp;
            end_step(machine, had_read_junk, run_round(machine, ascending));
        }
    }
}

/* Those past `resident_count` are spare. */
static void admit(Device *device, uint64_t number)
{
    static const uint32_t switch_odds[] = {0, 1, 1, 1, 4}, longest_bursts[] = {1, 2, 4, 4, 64};
    Machine **machine = &device->residents[device->resident_count++];
    if (!*machine)
        *machine = sim_copy_machine(device->residents[0]);
    sim_start_cluster(*machine, number);
    (*machine)->switch_odds = switch_odds[random_below(device, COUNT_OF(switch_odds))];
    (*machine)->longest_burst = longest_bursts[random_below(device, COUNT_OF(longest_bursts))];
}

static void run_interleaved(Device *device, uint64_t clusters)
{
    for (uint64_t started = 0; started < clusters || device->resident_count;) {
        bool has_room = device->resident_count < USUAL_RESIDENTS ||
                        (device->resident_count < MAX_RESIDENTS && all_have_polled(device, IDLE_POLLS));
        if (started < clusters && has_room) {
            admit(device, started++);
            continue;
        }
        Machine **place = &device->residents[random_below(device, (uint32_t)device->resident_count)], *machine = *place;
        bool had_read_junk = machine->junk_read.warp;
        end_step(machine, had_read_junk, run_burst(machine));
        if (!machine->live_warps) {
            *place = device->residents[--device->resident_count];
            device->residents[device->resident_count] = machine;
        }
    }
}

void sim_run_clusters(Machine *first, uint64_t clusters)
{
    Device *device = first->device;
    device->residents[0] = first;
    /* So that one seed does not give every kernel the same choices. */
    device->random = (uint64_t)first->launch->seed << 32 | (uint32_t)first->program->steps.count;
    random_below(device, 1);
    (first->launch->seed ? run_interleaved : run_in_order)(device, clusters);
}
