/* Counts what each step's accesses would cost on the card: passes over the 32 banks of shared memory, and 32-byte
 * sectors of global memory. wgmma and TMA are not counted. */
#include <inttypes.h>
#include <stdlib.h>

#include "sim/memory.h"

enum { BANKS = 32, BANK_BYTES = 4, SECTOR_BYTES = 32 };

struct Traffic {
    const Step *step;
    uint64_t wavefronts, conflicts;
    uint64_t sectors, least_sectors;
};

void sim_begin_profile(Machine *machine)
{
    machine->traffic = NEW_ARRAY(machine->ctx, Traffic, machine->program->steps.count);
}

/* The lanes that are the first to touch their piece of memory. */
static Lanes distinct_lanes(const Access *access, Lanes lanes, int piece)
{
    Lanes distinct = 0;
    FOR_LANES(lane, lanes) {
        bool is_new = true;
        FOR_LANES(other, distinct)
            is_new &= access->addresses[other] / (uint64_t)piece != access->addresses[lane] / (uint64_t)piece;
        distinct |= (Lanes)is_new << lane;
    }
    return distinct;
}

static bool partners_agree(const Access *access, int distance)
{
    FOR_LANES(lane, access->shared)
        if (access->shared >> (lane ^ distance) & 1 && access->addresses[lane] != access->addresses[lane ^ distance])
            return false;
    return true;
}

/* Wide accesses are served half or a quarter of a warp at a time; a load whose lanes pair up, twice as many. */
static void count_shared(Traffic *traffic, const Access *access, bool is_matrix)
{
    int piece = max_int(access->size, BANK_BYTES), together = BANKS * BANK_BYTES / piece;
    if (together < WARP_SIZE && access->kind == ACCESS_READ && !is_matrix &&
        (partners_agree(access, 1) || partners_agree(access, 2)))
        together *= 2;
    for (int first = 0; first < WARP_SIZE; first += together) {
        int depths[BANKS] = {0}, deepest = 0;
        Lanes lanes = access->shared & (Lanes)low_mask(together) << first;
        FOR_LANES(lane, access->kind == ACCESS_UPDATE ? lanes : distinct_lanes(access, lanes, piece))
            deepest = max_int(deepest, ++depths[access->addresses[lane] / BANK_BYTES % BANKS]);
        traffic->wavefronts += (uint64_t)deepest;
        traffic->conflicts += (uint64_t)max_int(deepest - 1, 0);
    }
}

void sim_count_traffic(const Warp *warp, const Access *access)
{
    const Machine *machine = warp->machine;
    Traffic *traffic = &machine->traffic[warp->step - machine->program->steps.items];
    if (!access->shared && !access->global)
        return;
    traffic->step = warp->step;
    count_shared(traffic, access, warp->step->flags & STEP_ALIGNED);
    int bytes = count_ones(distinct_lanes(access, access->global, access->size)) * access->size;
    traffic->sectors += (uint64_t)count_ones(distinct_lanes(access, access->global, SECTOR_BYTES));
    traffic->least_sectors += (uint64_t)(bytes + SECTOR_BYTES - 1) / SECTOR_BYTES;
}

static int compare_places(const void *left, const void *right)
{
    const Step *a = ((const Traffic *)left)->step, *b = ((const Traffic *)right)->step;
    if (!a->at || !b->at)
        return a->at || b->at ? !a->at - !b->at : a->line - b->line;
    int order = strcmp(a->at->source->path, b->at->source->path);
    return order ? order : a->at->line - b->at->line;
}

void sim_write_profile(const Machine *machine, Text *out)
{
    Traffic *rows = machine->traffic;
    int count = 0;
    for (int i = 0; i < machine->program->steps.count; i++)
        if (rows[i].step)
            rows[count++] = rows[i];
    qsort(rows, (size_t)count, sizeof *rows, compare_places);
    text_printf(out, "%12s %12s %12s %12s  %s\n", "wavefronts", "conflicts", "sectors", "if packed",
                machine->program->name);
    for (int i = 0; i < count;) {
        Traffic sum = {.step = rows[i].step};
        for (; i < count && !compare_places(&sum, &rows[i]); i++) {
            sum.wavefronts += rows[i].wavefronts;
            sum.conflicts += rows[i].conflicts;
            sum.sectors += rows[i].sectors;
            sum.least_sectors += rows[i].least_sectors;
        }
        const Loc *at = sum.step->at;
        text_printf(out, "%12" PRIu64 " %12" PRIu64 " %12" PRIu64 " %12" PRIu64 "  %s:%d\n", sum.wavefronts,
                    sum.conflicts, sum.sectors, sum.least_sectors, at ? at->source->path : "PTX",
                    at ? at->line : sum.step->line);
    }
}
