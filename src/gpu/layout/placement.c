#include "gpu/layout/placement.h"

#include <string.h>

enum {
    MAX_FLOATING_DEPTH = 96, /* bounds the recursion of the lowering */
    MAX_FLOATING_COST = 12,
    MIN_SHARING_LANE_BITS = 3,
    MANY_RUN_BITS = 2,
    MAX_STORED_RUN_BYTES = 64, /* beyond which a store touches too many lines at once */
    PATCH_WIDTH_BITS = 2,
    MAX_RING_SEARCH = 5,
    MAX_SIBLING_SEARCH = 64,
    MAX_SHORTENINGS = 8, /* each places the whole kernel again */
    FORWARD_SWEEPS = 3,  /* enough for a pull to get round two nested loops */
};

static Placement *place_of(const Plan *plan, const Value *value)
{
    return &plan->values[value->id];
}

static bool is_access(const Inst *inst)
{
    return inst->op == OP_LOAD || inst->op == OP_STORE || inst->op == OP_ATOMIC || inst->op == OP_ATOMIC_CAS;
}

static bool is_copy(const Inst *inst)
{
    return inst->op == OP_BUFFER_COPY;
}

bool splits_partitions(const Inst *inst)
{
    return inst->op == OP_IF && defined_by(inst->args[0], OP_IS_PRODUCER);
}

const Plan *plan_within(const Plan *plan, const Inst *inst, int block)
{
    return block == 0 && splits_partitions(inst) ? plan->producer : plan;
}

/* ---- Layouts of accesses ---- */

Chain address_chain(const Plan *plan, const Value *pointer)
{
    return contiguous_chain(&plan->facts[pointer->id].hoped, scalar_bytes(pointer->type.pointee));
}

static Layout default_layout(const Plan *plan, const Type *type)
{
    return blocked_layout(type, default_vector_bits(plan->widths, type), plan->nthread_bits);
}

static Layout coalesced(const Plan *plan, const Value *pointer, int vector_bits)
{
    Chain chain = address_chain(plan, pointer);
    uint32_t repeats = constant_along(&plan->facts[pointer->id].hoped);
    return coalesced_layout(&pointer->type, &chain, vector_bits, repeats, plan->nthread_bits);
}

Layout natural_layout(const Plan *plan, const Value *value)
{
    const Placement *place = place_of(plan, value);
    if (place->home.pull)
        return place->home.layout;
    bool is_whole = covered_bits(&place->demand.layout) == tile_mask(&value->type);
    return place->demand.pull && is_whole ? place->demand.layout : default_layout(plan, &value->type);
}

/* A run of more than a vector would be stored by half sectors. Shuffles give every other vector to the next lane. */
static Layout with_whole_sectors(const Plan *plan, const Inst *store, const Chain *chain, Layout layout)
{
    int bits = widest_vector_bits(plan->facts, store, chain);
    if (vector_bits_of(&layout, chain) <= bits ||
        scalar_bytes(store->args[ARG_POINTER]->type.pointee) << bits < VECTOR_BYTES)
        return layout;
    uint32_t bit = chain->bit[bits];
    layout.registers ^= bit;
    for (int lane = 0; lane < LANE_BITS && bit; lane++) {
        uint32_t displaced = layout.thread[lane];
        layout.thread[lane] = bit;
        bit = displaced;
    }
    layout.registers |= bit;
    return layout;
}

/* A write stays in its value's layout if that fills whole sectors. A dot's layout scatters a warp over eight
 * rows, so a store also leaves that for wider vectors. */
static Layout write_layout(const Plan *plan, const Inst *inst)
{
    const Value *pointer = inst->args[ARG_POINTER];
    Wish wish = place_of(plan, inst->args[ARG_VALUE])->home;
    if (!wish.pull)
        wish = place_of(plan, pointer)->home;
    Chain chain = address_chain(plan, pointer);
    if (!chain.count && !wish.pull)
        return default_layout(plan, &pointer->type);
    int sector_bits = trailing_zeros(SECTOR_BYTES / (uint64_t)scalar_bytes(pointer->type.pointee));
    bool is_small = size_bits(&pointer->type) <= plan->nthread_bits;
    bool fills_sectors = warp_run_bits(&wish.layout, &chain) >= min_int(sector_bits, chain.count);
    Layout best = coalesced(plan, pointer,
                            wish.pull == PULL_FIRM ? widest_vector_bits(plan->facts, inst, &chain)
                                                   : access_vector_bits(plan->widths, inst));
    bool widens = wish.pull == PULL_FIRM && inst->op == OP_STORE &&
                  vector_bits_of(&best, &chain) > vector_bits_of(&wish.layout, &chain);
    bool is_too_long = !wish.load && scalar_bytes(pointer->type.pointee) << vector_bits_of(&wish.layout, &chain) >
                                         MAX_STORED_RUN_BYTES;
    Layout layout = wish.pull && (is_small || (fills_sectors && !widens && !is_too_long)) ? wish.layout : best;
    return inst->op == OP_STORE ? with_whole_sectors(plan, inst, &chain, layout) : layout;
}

/* Less than a word cannot be copied asynchronously, so a small tile leaves some threads idle instead. */
static Layout copy_layout(const Plan *plan, const Inst *copy)
{
    const Value *pointer = copy->args[ARG_POINTER];
    Chain chain = address_chain(plan, pointer);
    int bits = widest_vector_bits(plan->facts, copy, &chain), word_zeros = trailing_zeros(MIN_COPY_BYTES);
    int word_bits = word_zeros - trailing_zeros((uint64_t)scalar_bytes(pointer->type.pointee));
    int word_threads = size_bits(&pointer->type) - word_bits;
    if (word_bits > 0 && bits >= word_bits && word_threads < plan->nthread_bits &&
        known_zeros(plan->facts, pointer, chain_mask(&chain, word_bits)) >= word_zeros)
        return coalesced_layout(&pointer->type, &chain, word_bits, 0, word_threads);
    return coalesced(plan, pointer, bits);
}

Layout access_layout(const Plan *plan, const Inst *access)
{
    if (is_copy(access))
        return copy_layout(plan, access);
    return access->op == OP_LOAD ? natural_layout(plan, access->results[0]) : write_layout(plan, access);
}

const Inst *shared_read_under(Value *operand)
{
    int axis = 0;
    const Inst *inst = under_permutes(operand, &axis)->def;
    return inst && stays_shared(inst) ? inst : NULL;
}

bool takes_registers(const Plan *plan, const Inst *dot)
{
    Value *a = dot->args[DOT_A];
    const Placement *place = place_of(plan, a);
    if (shared_read_under(a))
        return is_turned_in_registers(dot) || is_unaligned_read(shared_read_under(a));
    return a->block == dot->parent && place->home.pull != PULL_LOOSE;
}

/* ---- Forwards ---- */

static void anchor(const Plan *plan, const Value *value, Wish home)
{
    Placement *place = place_of(plan, value);
    *place = (Placement){.is_anchored = true, .home = home, .data_bits = tile_mask(&value->type)};
    if (value->type.rank == 0)
        place->home = (Wish){0};
}

static Wish stronger(Wish first, Wish second)
{
    return second.pull > first.pull ? second : first;
}

/* Among equals the widest type wins, so that the narrower is converted. */
static Wish strongest_operand(const Plan *plan, const Inst *inst)
{
    Wish best = {0};
    int best_bits = 0;
    for (int i = 0; i < inst->nargs; i++) {
        Wish wish = place_of(plan, inst->args[i])->home;
        int bits = scalar_bits(inst->args[i]->type.scalar);
        if (wish.pull > best.pull || (wish.pull == best.pull && bits > best_bits)) {
            best = wish;
            best_bits = bits;
        }
    }
    return best;
}

static Wish or_default(const Plan *plan, Wish wish, const Type *type)
{
    return wish.pull ? wish : (Wish){.pull = PULL_LOOSE, .layout = default_layout(plan, type)};
}

/* A reduction that is spread over its axis again is at home where it was made. */
static Wish spread_reduction(const Plan *plan, const Inst *broadcast)
{
    const Inst *reshape = defined_by(broadcast->args[0], OP_RESHAPE);
    const Inst *reduce = reshape ? defined_by(reshape->args[0], OP_REDUCE) : NULL;
    if (!reduce || !same_shape(&reduce->args[0]->type, &broadcast->results[0]->type) ||
        broadcast->args[0]->type.shape[reduce->attr.axis] != 1)
        return (Wish){0};
    return (Wish){.pull = PULL_LOOSE, .layout = combining_layout_of(plan, reduce)};
}

/* A slice along a thread's bit would leave half of the threads with copies, and each further one half of the rest, as
 * in the stages of a butterfly. They take bits from the registers instead, while there are any. */
static Layout without_new_copies(const Layout *whole, Layout slice)
{
    for (int i = 0; i < THREAD_BITS; i++) {
        if (whole->thread[i] && !slice.thread[i]) {
            slice.thread[i] = highest_bit(slice.registers);
            slice.registers ^= slice.thread[i];
        }
    }
    return slice;
}

static void place_view(const Plan *plan, const Inst *inst)
{
    const Value *result = inst->results[0];
    IndexMap map = view_map(inst), back = invert_map(&map);
    Placement *place = place_of(plan, result);
    *place = (Placement){0};
    for (int i = 0; i < inst->nargs; i++) {
        place->data_bits |= map_bits(&back, place_of(plan, inst->args[i])->data_bits);
        place->depth = max_int(place->depth, place_of(plan, inst->args[i])->depth + 1);
    }
    if (inst->op == OP_BROADCAST) {
        place->home = spread_reduction(plan, inst);
        return;
    }
    Wish source = place->home = strongest_operand(plan, inst);
    place->home.layout = map_layout(&source.layout, &back);
    place->home.layout.registers |= tile_mask(&result->type) & ~covered_bits(&place->home.layout);
    if (inst->op == OP_SLICE && source.pull)
        place->home.layout = without_new_copies(&source.layout, place->home.layout);
    if (place->depth > MAX_FLOATING_DEPTH)
        anchor(plan, result, place->home);
}

/* As opposed to the arithmetic of addresses. */
static bool is_dear(const Inst *inst)
{
    return inst->op == OP_XOR || inst->op == OP_MULHI || scalar_is_float(inst->results[0]->type.scalar);
}

static void place_lanewise(const Plan *plan, const Inst *inst)
{
    const Value *result = inst->results[0];
    Placement *place = place_of(plan, result);
    *place = (Placement){.home = strongest_operand(plan, inst)};
    int cost = 0;
    for (int i = 0; i < inst->nargs; i++) {
        const Placement *operand = place_of(plan, inst->args[i]);
        place->data_bits |= operand->data_bits;
        place->depth = max_int(place->depth, operand->depth + 1);
        cost = max_int(cost, operand->cost);
    }
    /* Random numbers and the like cost more to make again than to convert. */
    cost += is_dear(inst) && result->type.rank && !place->data_bits;
    /* A widening cast floats, so that a conversion, if there is one, moves the narrow elements. So does the step
     * from offsets to pointers. */
    bool widens = inst->nargs == 1 && scalar_bits(result->type.scalar) > scalar_bits(inst->args[0]->type.scalar);
    widens |= inst->op == OP_ADDPTR && !place_of(plan, inst->args[0])->home.pull;
    if ((place->home.pull && !widens) || place->depth > MAX_FLOATING_DEPTH || cost > MAX_FLOATING_COST)
        anchor(plan, result, place->home);
    place->cost = place->home.pull ? 0 : cost;
}

/* A small load, such as a bias or a column of indices, is cheaper to make in its consumer's layout than to convert. */
static void place_load(const Plan *plan, const Inst *inst)
{
    const Value *pointer = inst->args[ARG_POINTER];
    const Type *type = &pointer->type;
    bool is_vector = type->rank == 0 || axis_mask(type, axis_of_bit(type, 1)) == tile_mask(type);
    Wish home = place_of(plan, pointer)->home;
    if (address_chain(plan, pointer).count)
        home = (Wish){.pull = PULL_LOOSE,
                      .layout = coalesced(plan, pointer, access_vector_bits(plan->widths, inst)),
                      .load = inst};
    else if (!is_vector)
        home = or_default(plan, home, type);
    if (size_bits(type) <= plan->nthread_bits + (is_vector ? 1 : -2))
        home = (Wish){0};
    anchor(plan, inst->results[0], home);
}

static bool reads_ring(const Value *value, int depth)
{
    const Inst *inst = value->def;
    if (!inst || !depth)
        return false;
    for (int i = 0; has_flag(inst, PURE) && inst->op != OP_BROADCAST && i < inst->nargs; i++)
        if (reads_ring(inst->args[i], depth - 1))
            return true;
    return is_ring_read(inst);
}

/* For a tile that is made from vectors alone, such as the state of a recurrence. A thread that holds a compact patch
 * needs few elements of each vector, and those are neighbours, which one instruction can load. */
static Layout patch_layout(const Plan *plan, const Type *type)
{
    Layout layout = blocked_layout(type, PATCH_WIDTH_BITS, plan->nthread_bits);
    uint32_t outer = tile_mask(type) & ~axis_mask(type, type->rank - 1), spare = outer;
    for (int i = plan->nthread_bits - 1; i >= 0; i--) {
        if (layout.thread[i] & outer) {
            layout.thread[i] = highest_bit(spare);
            spare ^= layout.thread[i];
        }
    }
    layout.registers = tile_mask(type) & ~thread_bits(&layout, 0, plan->nthread_bits);
    return layout;
}

/* An earlier reduction or scan of the same kind of tile, or NULL. Their results are likely to meet, as keys and their
 * indices do in a sort. */
static const Inst *sibling_of(const Inst *inst)
{
    const Inst *other = inst->prev;
    for (int i = 0; other && i < MAX_SIBLING_SEARCH; i++, other = other->prev)
        if (other->op == inst->op && other->attr.axis == inst->attr.axis &&
            same_shape(&other->args[0]->type, &inst->args[0]->type))
            return other;
    return NULL;
}

/* Each run of a scan costs a round of shuffles and one through shared memory. If a thread has many, it is cheaper to
 * convert the tile so that it has one. */
static Wish in_one_run(Wish wish, uint32_t axis)
{
    Layout *layout = &wish.layout;
    wish.load = NULL;
    uint32_t own = layout->registers & axis, run = lowest_bits(axis, count_ones(own)), left = axis & ~run;
    uint32_t leading = lowest_bit(axis & ~own) - 1;
    if (wish.pull != PULL_LOOSE || count_ones(own & ~leading) < MANY_RUN_BITS ||
        count_ones(thread_bits(layout, 0, LANE_BITS) & axis) < MIN_SHARING_LANE_BITS)
        return wish;
    layout->registers ^= own ^ run;
    for (int i = 0; i < THREAD_BITS; i++) {
        if (layout->thread[i] & axis) {
            layout->thread[i] = lowest_bit(left);
            left ^= layout->thread[i];
        }
    }
    return wish;
}

static Wish operands_layout(const Plan *plan, const Inst *inst)
{
    const Value *first = inst->args[0];
    Wish wish = strongest_operand(plan, inst);
    if (!wish.pull && sibling_of(inst))
        return (Wish){.pull = PULL_LOOSE, .layout = combining_layout_of(plan, sibling_of(inst))};
    if (!wish.pull && first->type.rank > 1 && !reads_ring(first, MAX_RING_SEARCH))
        return (Wish){.pull = PULL_LOOSE, .layout = patch_layout(plan, &first->type)};
    return or_default(plan, wish, &first->type);
}

static Wish combining_layout(const Plan *plan, const Inst *inst)
{
    Wish wish = operands_layout(plan, inst);
    return inst->op == OP_SCAN ? in_one_run(wish, axis_mask(&inst->args[0]->type, inst->attr.axis)) : wish;
}

/* Lanes that reduce several results can share them out as they go: each step then halves the work of the next, and
 * what follows is computed once and not in every lane. With few steps, fetching the results back would cost as much. */
static Layout shared_out(Layout layout, uint32_t axis)
{
    if (count_ones(thread_bits(&layout, 0, LANE_BITS) & axis) < MIN_SHARING_LANE_BITS)
        return layout;
    for (int lane = 0; lane < LANE_BITS; lane++) {
        if (layout.thread[lane] & axis) {
            layout.thread[lane] = lowest_bit(layout.registers & ~axis);
            layout.registers ^= layout.thread[lane];
        }
    }
    return layout;
}

static void place_reduce(const Plan *plan, const Inst *inst)
{
    const Type *type = &inst->args[0]->type;
    uint32_t kept = tile_mask(type) & ~axis_mask(type, inst->attr.axis);
    IndexMap map = {0};
    FOR_BITS(bit, kept)
        map.image[trailing_zeros(bit)] = gather_bits(bit, kept);
    Wish home = combining_layout(plan, inst);
    home.layout = shared_out(home.layout, ~kept);
    home.layout = map_layout(&home.layout, &map);
    for (int i = 0; i < inst->nresults; i++)
        anchor(plan, inst->results[i], home);
}

static void place_block(const Plan *plan, const Block *block);

static bool has_firm_result(const Inst *inst)
{
    return inst->op == OP_DOT || inst->op == OP_RECEIVE_SUMS;
}

/* A dot's result that a loop with no dot goes on with is converted once, to the layout of whatever it meets there.
 * To find that out, the body is first placed without it. */
static void place_carried(const Plan *plan, const Inst *loop)
{
    Carried carried = loop_carried(loop);
    bool has_dot = loop->op != OP_FOR || any_inst(loop->blocks[0], has_firm_result), is_unsettled = false;
    for (int i = 0; i < carried.count; i++) {
        Wish first = place_of(plan, carried.init[i])->home, next = place_of(plan, carried.next[i])->home;
        bool gives_way = !has_dot && first.pull == PULL_FIRM;
        anchor(plan, carried.param[i], gives_way ? next : stronger(next, first));
        is_unsettled |= gives_way && !next.pull;
    }
    if (!is_unsettled)
        return;
    place_block(plan, loop->blocks[0]);
    for (int i = 0; i < carried.count; i++) {
        Wish next = place_of(plan, carried.next[i])->home;
        if (!place_of(plan, carried.param[i])->home.pull)
            anchor(plan, carried.param[i], next.pull ? next : place_of(plan, carried.init[i])->home);
    }
}

static void place_control(const Plan *plan, const Inst *inst)
{
    Carried carried = is_loop(inst) ? loop_carried(inst) : (Carried){0};
    if (is_loop(inst))
        place_carried(plan, inst);
    for (int i = 0; i < inst->nblocks; i++)
        place_block(plan_within(plan, inst, i), inst->blocks[i]);
    for (int i = 0; i < inst->nresults; i++)
        anchor(plan, inst->results[i],
               is_loop(inst) ? place_of(plan, carried.param[i])->home
                             : stronger(place_of(plan, inst->blocks[0]->last->args[i])->home,
                                        place_of(plan, inst->blocks[1]->last->args[i])->home));
}

static Wish result_wish(const Plan *plan, const Inst *inst)
{
    switch (inst->op) {
    case OP_DOT: return (Wish){.pull = PULL_FIRM, .layout = accumulator_layout(inst, plan->nthread_bits)};
    case OP_RECEIVE_SUMS:
        return (Wish){.pull = PULL_FIRM,
                      .layout = tensor_sums_layout(NULL, &inst->results[0]->type, plan->nthread_bits)};
    case OP_SCAN: return combining_layout(plan, inst);
    case OP_ATOMIC:
    case OP_ATOMIC_CAS: return (Wish){.pull = PULL_LOOSE, .layout = write_layout(plan, inst)};
    case OP_GATHER: return place_of(plan, inst->args[1])->home;
    case OP_PATCH: return strongest_operand(plan, inst);
    case OP_AGREE: return place_of(plan, inst->args[0])->home;
    case OP_ASM: {
        /* A pack is a run of neighbours, which the user's text may well rely on. */
        const Type *type = &inst->results[0]->type;
        int pack_bits = trailing_zeros((uint64_t)max_int(inst->attr.pack, 1));
        uint32_t pack = lowest_bits(tile_mask(type), pack_bits);
        Wish wish = strongest_operand(plan, inst);
        if (!(pack & ~wish.layout.registers))
            return wish;
        int nthread_bits = max_int(0, min_int(plan->nthread_bits, size_bits(type) - pack_bits));
        return (Wish){.pull = PULL_LOOSE, .layout = blocked_layout(type, pack_bits, nthread_bits)};
    }
    default: return (Wish){0};
    }
}

static void place_block(const Plan *plan, const Block *block)
{
    FOR_INSTS(inst, block) {
        if (inst->op == OP_IF || is_loop(inst)) {
            place_control(plan, inst);
        } else if (!inst->nresults || inst->op == OP_IOTA) {
            continue;
        } else if (stays_shared(inst)) {
            place_of(plan, inst->results[0])->data_bits = tile_mask(&inst->results[0]->type);
        } else if (has_flag(inst, VIEW) || inst->op == OP_CONCAT) {
            place_view(plan, inst);
        } else if (has_flag(inst, LANEWISE) && inst->op != OP_ASM) {
            place_lanewise(plan, inst);
        } else if (inst->op == OP_LOAD) {
            place_load(plan, inst);
        } else if (inst->op == OP_REDUCE) {
            place_reduce(plan, inst);
        } else {
            for (int i = 0; i < inst->nresults; i++)
                anchor(plan, inst->results[i], result_wish(plan, inst));
        }
        if (inst->op == OP_REDUCE || inst->op == OP_SCAN) {
            Layout layout = combining_layout(plan, inst).layout;
            place_of(plan, inst->results[0])->combined = duplicate(plan->ctx, &layout, sizeof layout);
        }
    }
}

/* Whether any load was given a shorter run, for the sake of a store that it reaches. */
static bool shorten_runs(const Plan *plan, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            if (shorten_runs(plan, inst->blocks[i]))
                return true;
        Wish home = inst->op == OP_STORE ? place_of(plan, inst->args[ARG_VALUE])->home : (Wish){0};
        if (!home.pull || !home.load)
            continue;
        Chain stored = address_chain(plan, inst->args[ARG_POINTER]),
              loaded = address_chain(plan, home.load->args[ARG_POINTER]);
        int bits = vector_bits_of(&home.layout, &stored);
        int loaded_bits = min_int(access_vector_bits(plan->widths, home.load),
                                  vector_bits_of(&place_of(plan, home.load->results[0])->home.layout, &loaded));
        if (bits > widest_vector_bits(plan->facts, inst, &stored) &&
            shorten_run(plan->widths, home.load, loaded_bits, inst, bits))
            return true;
    }
    return false;
}

/* ---- Backwards ---- */

static void demand(const Plan *plan, const Value *value, Wish wish)
{
    Placement *place = place_of(plan, value);
    if (value->type.rank > 0)
        place->demand = stronger(place->demand, wish);
}

/* The layout that a value will be computed in, as far as that is known yet. */
static Wish intended(const Plan *plan, const Value *value)
{
    const Placement *place = place_of(plan, value);
    return place->is_anchored && place->home.pull ? place->home : place->demand;
}

static void demand_for_dot(const Plan *plan, const Inst *dot)
{
    DotUnit unit = dot->attr.unit;
    demand(plan, dot->args[DOT_C], place_of(plan, dot->results[0])->home);
    for (int i = DOT_A; i <= DOT_B; i++) {
        if (unit == DOT_MMA || (unit == DOT_WGMMA && i == DOT_A && takes_registers(plan, dot)))
            demand(plan, dot->args[i], (Wish){.pull = PULL_FIRM, .layout = operand_layout(dot, i, plan->nthread_bits)});
        else if (unit == DOT_WGMMA && dot->args[i]->block == dot->parent)
            place_of(plan, dot->args[i])->staged_for = dot;
    }
    for (int i = DOT_SCALES; i < dot->nargs; i++)
        demand(plan, dot->args[i], (Wish){.pull = PULL_FIRM, .layout = scales_layout(&dot->args[i]->type)});
}

static void demand_in_block(const Plan *plan, const Block *block);

static void demand_for_control(const Plan *plan, const Inst *inst)
{
    Carried carried = is_loop(inst) ? loop_carried(inst) : (Carried){0};
    for (int i = 0; i < carried.count; i++) {
        demand(plan, carried.param[i], place_of(plan, inst->results[i])->demand);
        demand(plan, carried.next[i], intended(plan, carried.param[i]));
    }
    for (int b = inst->nblocks - 1; b >= 0; b--) {
        for (int i = 0; inst->op == OP_IF && i < inst->nresults; i++)
            demand(plan, inst->blocks[b]->last->args[i], intended(plan, inst->results[i]));
        demand_in_block(plan_within(plan, inst, b), inst->blocks[b]);
    }
    for (int i = 0; i < carried.count; i++)
        demand(plan, carried.init[i], intended(plan, carried.param[i]));
}

static void demand_in_block(const Plan *plan, const Block *block)
{
    FOR_INSTS_REVERSE(inst, block) {
        Wish wish = {0};
        int count = inst->nargs;
        if (inst->op == OP_IF || is_loop(inst)) {
            demand_for_control(plan, inst);
        } else if (inst->op == OP_DOT) {
            demand_for_dot(plan, inst);
        } else if (inst->op == OP_REDUCE || inst->op == OP_SCAN) {
            wish = combining_layout(plan, inst);
        } else if (inst->op == OP_LOAD || inst->op == OP_AGREE || inst->op == OP_PATCH || has_flag(inst, LANEWISE)) {
            wish = inst->nresults ? intended(plan, inst->results[0]) : wish;
        } else if (is_access(inst) || is_copy(inst)) {
            wish = (Wish){.pull = PULL_LOOSE, .layout = access_layout(plan, inst)};
            count = is_copy(inst) ? ARG_BUFFER : count;
        } else if (has_flag(inst, VIEW) || inst->op == OP_CONCAT) {
            IndexMap map = view_map(inst);
            wish = intended(plan, inst->results[0]);
            wish.layout = map_layout(&wish.layout, &map);
        }
        for (int i = 0; wish.pull && i < count; i++)
            demand(plan, inst->args[i], wish);
    }
}

/* Values that share registers must agree on a layout, even if only one of them was asked for it. */
static void unify_results(const Plan *plan, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            unify_results(plan_within(plan, inst, i), inst->blocks[i]);
        for (int i = 0; i < inst->nresults && (is_loop(inst) || inst->op == OP_ASM || inst->op == OP_PATCH); i++) {
            const Value *leader = is_loop(inst) ? loop_carried(inst).param[i] : inst->results[0];
            Wish settled = {.pull = PULL_LOOSE, .layout = natural_layout(plan, leader)};
            place_of(plan, inst->results[i])->home = stronger(settled, place_of(plan, leader)->home);
        }
    }
}

const Plan *plan_layouts(const Kernel *kernel, const Tuning *tuning, int nthread_bits)
{
    Plan *plan = NEW(kernel->ctx, Plan);
    *plan = (Plan){.ctx = kernel->ctx,
                   .kernel = kernel,
                   .nthread_bits = nthread_bits,
                   .facts = analyze_facts(kernel),
                   .values = NEW_ARRAY(kernel->ctx, Placement, kernel->nvalues)};
    plan->widths = survey_widths(kernel, plan->facts, tuning);
    Plan *producer = duplicate(kernel->ctx, plan, sizeof *plan);
    producer->nthread_bits = WARPGROUP_BITS;
    plan->producer = producer;
    int shortenings = 0;
    do {
        memset(plan->values, 0, sizeof(Placement) * (size_t)kernel->nvalues);
        for (int i = 0; i < FORWARD_SWEEPS; i++)
            place_block(plan, kernel->body);
    } while (shortenings++ < MAX_SHORTENINGS && shorten_runs(plan, kernel->body));
    /* The second sweep takes what a loop's body demands of a carried value round to what the body yields. */
    for (int i = 0; i < 2; i++)
        demand_in_block(plan, kernel->body);
    unify_results(plan, kernel->body);
    return plan;
}

Layout combining_layout_of(const Plan *plan, const Inst *inst)
{
    return *place_of(plan, inst->results[0])->combined;
}
