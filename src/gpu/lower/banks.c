#include "gpu/lower/banks.h"
#include "gpu/lower/shared.h"

int conflict_ways(const SharedTile *shared, const Transfer *transfer)
{
    uint32_t words[WARP_SIZE];
    IndexMap phase = {0};
    for (int i = 0; i < LANE_BITS; i++)
        phase.image[i] = transfer->phase[i];
    int hits[BANKS] = {0}, count = 0, ways = 1;
    /* Vectors are aligned, so their first words stand for them. Lanes that share a word do not conflict. */
    for (uint32_t lane = 0; lane < WARP_SIZE; lane++) {
        uint32_t offset = map_bits(&shared->offsets, map_bits(&phase, lane));
        words[count] = (shared->arrangement ? arranged(shared->arrangement, offset) : offset) / BANK_BYTES;
        int same = 0;
        while (words[same] != words[count])
            same++;
        if (same == count)
            ways = max_int(ways, ++hits[words[count++] % BANKS]);
    }
    return ways;
}

SharedLayout kind_of_layout(const SharedTile *shared)
{
    for (int i = 0; shared->arrangement && i < OFFSET_BITS; i++)
        if (shared->arrangement->padding.after[i])
            return SHARED_PADDED;
    for (int i = 0; i < MAX_TILE_BITS; i++)
        if (count_ones(shared->offsets.image[i]) > 1)
            return SHARED_SWIZZLED;
    return shared->arrangement && shared->arrangement->swizzle_mask ? SHARED_SWIZZLED : SHARED_PLAIN;
}

int bytes_needed(const SharedTile *shared, uint32_t bits, int copies)
{
    int last = (shared->element_bytes << count_ones(bits)) * copies - shared->element_bytes;
    return (shared->arrangement ? (int)with_gaps(&shared->arrangement->padding, (uint32_t)last) : last) +
           shared->element_bytes;
}

/* An instruction counts as one more, so that a gap is not worth cutting vectors for. */
static int passes_for_use(const Lowering *l, const SharedUse *use, const SharedTile *shared, bool with_conflicts)
{
    Transfer t = plan_transfer(l, &use->layout, shared, use->is_write);
    int transactions = max_int((shared->element_bytes << t.vector.count) / BANK_BYTES, 1);
    return (register_count(&use->layout) >> t.vector.count) *
           (1 + transactions * (with_conflicts ? conflict_ways(shared, &t) : 1));
}

static int count_passes(const Lowering *l, const Contest *contest, const SharedTile *shared, bool with_conflicts)
{
    int passes = 0;
    for (int i = 0; i < contest->uses.count; i++)
        passes += passes_for_use(l, &contest->uses.items[i], shared, with_conflicts);
    return passes;
}

bool has_conflicts(const Lowering *l, const Contest *contest)
{
    return count_passes(l, contest, &contest->best, true) > count_passes(l, contest, &contest->best, false);
}

bool wants_padding(const Lowering *l, const Contest *contest)
{
    SharedLayout forced = l->schedule->options->shared_layout;
    return forced == SHARED_ANY ? has_conflicts(l, contest) : forced == SHARED_PADDED;
}

void offer(const Lowering *l, Contest *contest, const SharedTile *rival)
{
    SharedLayout forced = l->schedule->options->shared_layout;
    const SharedTile *best = &contest->best;
    int lead = (kind_of_layout(rival) == forced) - (kind_of_layout(best) == forced);
    if (!lead)
        lead = count_passes(l, contest, best, true) - count_passes(l, contest, rival, true);
    if (!lead)
        lead = bytes_needed(best, contest->bits, 1) - bytes_needed(rival, contest->bits, 1);
    if (lead > 0)
        contest->best = *rival;
}

SharedTile padded_tile(const Lowering *l, SharedTile tile, int interval, int gap)
{
    Arrangement *arrangement = NEW(l->ctx, Arrangement);
    arrangement->padding.after[trailing_zeros((uint64_t)interval)] = gap;
    tile.arrangement = arrangement;
    tile.longest_run = longest_run(arrangement);
    return tile;
}

SharedTile choose_operand_tile(Lowering *l, const Type *type, int inner_axis, int copies, Contest *contest)
{
    contest->bits = tile_mask(type);
    contest->best = swizzled_panels(type, inner_axis);
    int bytes = contest->best.element_bytes, interval = max_int(type->shape[inner_axis] * bytes, BANK_ROW_BYTES);
    /* Rings may have been sized to fill the memory, and a stage is worth more than a conflict. */
    bool has_room = l->schedule->options->shared_layout == SHARED_PADDED ||
                    (!l->schedule->partitions.has_producer && !l->schedule->candidate.is_frugal);
    if (has_room && wants_padding(l, contest) && interval < type_elements(type) * bytes * copies) {
        SharedTile rows = {.element_bytes = bytes, .inner_axis = inner_axis};
        const uint32_t groups[] = {axis_mask(type, inner_axis), tile_mask(type) & ~axis_mask(type, inner_axis)};
        uint32_t offset = (uint32_t)bytes;
        for (int i = 0; i < COUNT_OF(groups); i++) {
            FOR_BITS(bit, groups[i]) {
                rows.offsets.image[trailing_zeros(bit)] = offset;
                offset *= 2;
            }
        }
        for (int gap = VECTOR_BYTES; gap < BANK_ROW_BYTES; gap *= 2) {
            SharedTile rival = padded_tile(l, rows, interval, gap);
            offer(l, contest, &rival);
        }
    }
    return give_memory(l, contest->best, bytes_needed(&contest->best, contest->bits, copies), "operand");
}

/* ---- Rings ---- */

/* Gathers the layouts in which the ring is read. False if wgmma or TMA touches it. */
static bool survey_ring(const Lowering *l, const Value *ring, const Inst *inst, int *uses_left, Contest *contest)
{
    for (; inst && (*uses_left || inst->parent != ring->block); inst = inst->next) {
        for (int i = 0; i < inst->nargs; i++)
            *uses_left -= inst->args[i] == ring;
        for (int i = 0; i < inst->nblocks; i++)
            if (!survey_ring(l, ring, inst->blocks[i]->first, uses_left, contest))
                return false;
        for (int i = DOT_A; inst->op == OP_DOT && inst->attr.unit == DOT_WGMMA && i <= DOT_B; i++)
            if (shared_read_under(inst->args[i]) && shared_read_under(inst->args[i])->args[0] == ring)
                return false;
        if (inst->op == OP_RING_TMA && inst->args[ARG_BUFFER] == ring)
            return false;
        if (inst->op == OP_BUFFER_LOAD && inst->args[0] == ring && l->plan->values[inst->results[0]->id].demand.pull)
            PUSH(l->ctx, contest->uses, (SharedUse){.layout = l->plan->values[inst->results[0]->id].demand.layout});
    }
    return true;
}

SharedTile new_ring(Lowering *l, const Inst *allocation)
{
    const Value *ring = allocation->results[0];
    const Attr *attr = &allocation->attr;
    Type type = slot_type(ring);
    Contest contest = {0};
    SharedTile shared = survey_ring(l, ring, allocation, &(int){l->uses[ring->id]}, &contest)
                            ? choose_operand_tile(l, &type, attr->axis, attr->stages, &contest)
                            : new_operand_tile(l, &type, attr->axis, attr->stages);
    shared.remark->purpose = "ring";
    return shared;
}

/* ---- A kernel's own buffers ---- */

SharedTile shape_view(SharedTile whole, const BufferAccess *access)
{
    Type type = buffer_type(access->buffer);
    for (int axis = 0; axis < access->tile->rank; axis++) {
        for (int n = 0; axis_bit(access->tile, axis, n); n++)
            whole.offsets.image[trailing_zeros(axis_bit(access->tile, axis, n))] =
                offset_stride(&type, access->axes[axis]) << n;
        if (access->axes[axis] > access->axes[whole.inner_axis])
            whole.inner_axis = axis;
    }
    whole.longest_run = longest_run(whole.arrangement);
    return whole;
}

static int64_t passes_in_block(const Lowering *l, const Value *buffer, const SharedTile *whole, const Block *block)
{
    enum { GUESSED_TRIPS = 8, MAX_PASSES = 1 << 30 };
    int64_t passes = 0;
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            passes += passes_in_block(l, buffer, whole, inst->blocks[i]) * (is_loop(inst) ? GUESSED_TRIPS : 1);
        BufferAccess access = is_buffer_access(inst) ? buffer_access(inst) : (BufferAccess){0};
        if (access.buffer != buffer)
            continue;
        bool is_write = inst->op != OP_BUFFER_LOAD;
        Layout layout = inst->op == OP_BUFFER_COPY
                            ? access_layout(l->plan, inst)
                            : natural_layout(l->plan, is_write ? inst->args[0] : inst->results[0]);
        SharedTile view = shape_view(*whole, &access);
        passes += passes_for_use(l, &(SharedUse){layout, is_write}, &view, true);
    }
    return passes < MAX_PASSES ? passes : MAX_PASSES;
}

typedef struct {
    const Inst *allocation;
    const Arrangement *best;
    bool is_forced;
    int64_t passes;
} BufferContest;

/* Rivals come in order of size. */
static void offer_arrangement(const Lowering *l, BufferContest *contest, const char *layout)
{
    const Inst *inst = contest->allocation;
    Type type = buffer_type(inst->results[0]);
    Arrangement *rival = NEW(l->ctx, Arrangement);
    *rival = arrange_buffer(l->ctx, inst->loc, &type, layout);
    SharedTile whole = {.element_bytes = scalar_bytes(type.scalar), .arrangement = rival};
    bool is_forced = kind_of_layout(&whole) == l->schedule->options->shared_layout;
    int64_t passes = passes_in_block(l, inst->results[0], &whole, inst->parent);
    if (!contest->best || (is_forced != contest->is_forced ? is_forced : passes < contest->passes))
        *contest = (BufferContest){inst, rival, is_forced, passes};
}

const Arrangement *choose_arrangement(const Lowering *l, const Inst *allocation)
{
    Type type = buffer_type(allocation->results[0]);
    if (allocation->attr.for_wgmma) {
        Arrangement panels = arrange_in_panels(&type);
        return duplicate(l->ctx, &panels, sizeof panels);
    }
    BufferContest contest = {.allocation = allocation};
    offer_arrangement(l, &contest, allocation->attr.text ? allocation->attr.text : "plain");
    if (allocation->attr.text)
        return contest.best;
    if (can_swizzle(&type))
        offer_arrangement(l, &contest, "swizzled");
    int bytes = scalar_bytes(type.scalar), row = type.shape[type.rank - 1] * bytes;
    int interval = min_int(max_int(row & -row, BANK_ROW_BYTES) / bytes, MAX_TILE_ELEMENTS);
    bool has_room = l->schedule->options->shared_layout == SHARED_ANY
                        ? !l->schedule->candidate.is_frugal
                        : l->schedule->options->shared_layout == SHARED_PADDED;
    for (int gap = max_int(bytes, BANK_BYTES); has_room && gap < BANK_ROW_BYTES; gap *= 2)
        offer_arrangement(l, &contest, format_string(l->ctx, "%d:+%d", interval, gap / bytes));
    return contest.best;
}
