/* Shared memory, first fit by lives. A region that is in use when a loop starts lives through all of it. */
#include "ptx/code.h"
#include "support/bits.h"

enum { SMALL_BYTES = 1024 };

static void note_use(Region *region, int position)
{
    if (!region || region->arrays)
        return;
    if (region->first_use < 0)
        region->first_use = position;
    region->last_use = position;
}

static int measure_lives(Code *c, const Scope *scope, int position)
{
    FOR_STEPS(step, scope) {
        int start = ++position;
        note_use(step->access.region, position);
        for (int i = 0; i < 2; i++) {
            note_use(step->reads[i], position);
            if (step->inner[i])
                position = measure_lives(c, step->inner[i], position);
        }
        for (int i = 0; step->kind == STEP_LOOP && i < c->regions.count; i++) {
            Region *region = c->regions.items[i];
            if (region->first_use < start && region->last_use > start)
                region->last_use = position;
        }
    }
    return position;
}

static int end_of(const Region *region)
{
    return (int)region->offset->bits + region->bytes;
}

static bool collides(const Region *a, const Region *b)
{
    return a->first_use <= b->last_use && b->first_use <= a->last_use && (int)a->offset->bits < end_of(b) &&
           (int)b->offset->bits < end_of(a);
}

int allocate_shared(Code *c)
{
    int end = measure_lives(c, c->root, 0);
    int total = 0;
    for (int i = 0; i < c->regions.count; i++) {
        Region *region = c->regions.items[i];
        if (region->first_use < 0)
            continue;
        if (region->is_permanent) {
            region->first_use = 0;
            region->last_use = end;
        }
        /* Exchanges that take turns between two small regions need half the barriers. */
        if (i > 0 && region->bytes <= SMALL_BYTES && c->regions.items[i - 1]->bytes <= SMALL_BYTES)
            region->first_use = min_int(region->first_use, max_int(c->regions.items[i - 1]->last_use, 0));
        for (int other = 0; other < i; other++) {
            const Region *placed = c->regions.items[other];
            if (placed->first_use >= 0 && collides(region, placed)) {
                region->offset->bits = (uint64_t)round_up(end_of(placed), region->alignment);
                other = -1;
            }
        }
        total = max_int(total, end_of(region));
    }
    return total;
}
