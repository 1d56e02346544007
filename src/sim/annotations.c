/* What a compiler may tell the sanitizer beyond PTX, in comments that begin `//sim:` and that an assembler skips. */
#include "sim/decode.h"
#include "sim/memory.h"

/* All warps execute it, and the first to do so acts for them, since it may go on to write the range. */
static void run_forget(Warp *warp, const Step *step, Lanes lanes)
{
    int lane = first_lane(lanes);
    if (++warp->forgets <= warp->block->forgets)
        return;
    warp->block->forgets++;
    uint64_t address = sim_address_in(warp, step, 0, 0, lane);
    sim_forget(warp->machine, sim_shared_range(warp, lane, SPACE_SHARED, address, (uint64_t)step->size, UNIT),
               step->size);
}

/* `//sim: forget [address], bytes;` says that a range of shared memory now belongs to a new variable. */
static void decode_forget(Decoder *d)
{
    d->step->run = run_forget;
    sim_address(d, SPACE_SHARED, 0);
    d->step->size = (int)sim_immediate(d, 1, 1 << RANK_SHIFT);
}

static void run_limit(Warp *warp, const Step *step, Lanes lanes)
{
    FOR_LANES(lane, lanes) {
        int64_t start = sign_extend(source_row(warp, step, 0)[lane], 32);
        if (start < 0 || start > step->size)
            sim_fail(warp, lane, "out of bounds: a view of a buffer starts at index %d, and must start at 0 to %d",
                     (int)start, step->size);
    }
}

/* `//sim: limit start, most;` guards an index that, out of range, would only land in another variable. */
static void decode_limit(Decoder *d)
{
    d->step->run = run_limit;
    sim_source(d, U32_TYPE);
    d->step->size = (int)sim_immediate(d, 0, INT32_MAX);
}

static void run_program(Warp *warp, const Step *step, Lanes lanes)
{
    for (int axis = 0; axis < 3; axis++)
        warp->program_id[axis] = (uint32_t)source_row(warp, step, axis)[first_lane(lanes)];
}

/* `//sim: program x, y, z;` names the work that a warp does next, in a block that runs several programs. */
static void decode_program(Decoder *d)
{
    d->step->run = run_program;
    for (int axis = 0; axis < 3; axis++)
        sim_source(d, U32_TYPE);
}

static void run_vouch(Warp *warp, const Step *step, Lanes lanes)
{
    (void)lanes;
    warp->is_vouched_for = step->size;
}

/* From `//sim: vouch 1;` to `//sim: vouch 0;`, the user has promised that the kernel ahead writes nothing that is read.
 */
static void decode_vouch(Decoder *d)
{
    d->step->run = run_vouch;
    d->step->size = (int)sim_immediate(d, 0, 1);
}

/* `//sim: lenient;` is for PTX that takes the order of tcgen05 instructions on trust, as Triton's does. */
static void decode_lenient(Decoder *d)
{
    d->step->run = sim_run_nothing;
    d->program->is_lenient = true;
}

const Opcode sim_annotation_opcodes[] = {
    {.name = "forget", .decode = decode_forget},   {.name = "limit", .decode = decode_limit},
    {.name = "program", .decode = decode_program}, {.name = "vouch", .decode = decode_vouch},
    {.name = "lenient", .decode = decode_lenient}, {0},
};
