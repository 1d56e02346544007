/* REDUCE and SCAN. Both go through the bits of the axis: in registers, by shuffles, and across warps. */
#include "gpu/lower/collectives.h"
#include "gpu/lower/shared.h"

enum { MAX_GATHERED_REGISTERS = 16 };

/* The operands of one instruction, in one layout. An item is one element of each. */
typedef struct {
    Layout layout;
    Reg ***items;
} Items;

typedef struct {
    Lowering *l;
    const Inst *inst;
    int n;
    bool commutes;
} Combiner;

static Combiner combiner_of(Lowering *l, const Inst *inst)
{
    const Block *block = inst->blocks[0];
    const Inst *only = block->first;
    bool commutes = only->next == block->last && has_flag(only, COMMUTES) && inst->nargs == 1 &&
                    block->last->args[0]->def == only && only->args[0] != only->args[1] &&
                    only->args[0]->block == block && only->args[1]->block == block;
    return (Combiner){l, inst, inst->nargs, commutes};
}

static Items new_items(const Combiner *k, const Layout *layout)
{
    return (Items){*layout, NEW_ARRAY(k->l->ctx, Reg **, register_count(layout))};
}

static Reg ***item(const Items *items, uint32_t index)
{
    return &items->items[gather_bits(index, items->layout.registers)];
}

static Reg **new_item(const Combiner *k)
{
    return NEW_ARRAY(k->l->ctx, Reg *, k->n);
}

static Tile operand_of(const Combiner *k, const Items *items, int which)
{
    Tile tile = blank_tile(k->l, &items->layout);
    for (int i = 0; i < register_count(&tile.layout); i++)
        tile.regs[i] = items->items[i][which];
    return tile;
}

/* The instruction's operands, or else `from` converted. */
static Items items_in(const Combiner *k, const Items *from, const Layout *layout)
{
    Items items = new_items(k, layout);
    for (int which = 0; which < k->n; which++) {
        const Value *value = k->inst->args[which];
        Tile source = from ? operand_of(k, from, which) : (Tile){0};
        Tile tile = from ? convert_layout(k->l, &source, layout, value->type.scalar) : request(k->l, value, layout);
        for (int i = 0; i < register_count(layout); i++) {
            items.items[i] = which ? items.items[i] : new_item(k);
            items.items[i][which] = tile.regs[i];
        }
    }
    return items;
}

static Reg **combine_where(const Combiner *k, Reg *are_real, Reg *const *earlier, Reg *const *later)
{
    Lowering *l = k->l;
    const Block *block = k->inst->blocks[0];
    for (int i = 0; i < k->n; i++) {
        define_scalar(l, block->params[i], earlier[i]);
        define_scalar(l, block->params[k->n + i], later[i]);
    }
    l->combines = are_real;
    lower_block(l, block);
    l->combines = NULL;
    l->code->loc = k->inst->loc;
    Reg **result = new_item(k);
    for (int i = 0; i < k->n; i++)
        result[i] = scalar_of(l, block->last->args[i]);
    return result;
}

static Reg **combine(const Combiner *k, Reg *const *earlier, Reg *const *later)
{
    return combine_where(k, truth(k->l->code, true), earlier, later);
}

static Reg **choose_item(const Combiner *k, Reg *p, Reg *const *if_true, Reg *const *if_false)
{
    Reg **result = new_item(k);
    for (int i = 0; i < k->n; i++)
        result[i] = choose(k->l->code, p, if_true[i], if_false[i]);
    return result;
}

static Reg **partner_item(const Combiner *k, Reg *const *own, int lane_bit)
{
    Reg **other = new_item(k);
    for (int i = 0; i < k->n; i++)
        other[i] = shuffle(k->l->code, "bfly", own[i], constant(k->l->code, B32, 1U << lane_bit));
    return other;
}

/* In order, so both lanes of the pair get the very same bits. */
static Reg **combine_with_partner(const Combiner *k, Reg *is_later, Reg *const *own, Reg *const *other)
{
    if (k->commutes)
        return combine(k, own, other);
    Reg **earlier = choose_item(k, is_later, other, own), **later = choose_item(k, is_later, own, other);
    return combine(k, earlier, later);
}

static Items fold_register_bit(const Combiner *k, const Items *items, uint32_t bit, uint32_t flip)
{
    Layout layout = drop_registers(items->layout, bit);
    Items folded = new_items(k, &layout);
    FOR_SUBSETS(index, layout.registers)
        *item(&folded, index) = combine(k, *item(items, index | (flip & bit)), *item(items, index | (~flip & bit)));
    return folded;
}

/* Every warp gets all the partial results along `bits`, in registers. */
static Layout gathered_from_warps(Layout layout, uint32_t bits)
{
    for (int i = LANE_BITS; i < THREAD_BITS; i++)
        layout.thread[i] &= ~bits;
    layout.registers |= bits;
    return layout;
}

/* ---- REDUCE ---- */

/* Each lane of a pair finishes the half of the items that `bit` gives it, and sends the other half to its partner. */
static Items share_out(const Combiner *k, const Items *items, int lane, uint32_t bit)
{
    Reg *is_later = any_bit_of(k->l->code, k->l->thread, 1U << lane);
    Layout layout = drop_registers(items->layout, bit);
    layout.thread[lane] = bit;
    Items half = new_items(k, &layout);
    FOR_SUBSETS(index, layout.registers) {
        Reg **clear = *item(items, index), **set = *item(items, index | bit);
        Reg **received = partner_item(k, choose_item(k, is_later, clear, set), lane);
        Reg **own = choose_item(k, is_later, set, clear);
        *item(&half, index) =
            k->inst->attr.has_order ? combine_with_partner(k, is_later, own, received) : combine(k, own, received);
    }
    return half;
}

/* The bit of the operand's index that a lane is to supply in the end, or 0. */
static uint32_t result_bit(const Combiner *k, int lane, uint32_t axis)
{
    uint32_t wanted = natural_layout(k->l->plan, k->inst->results[0]).thread[lane];
    return wanted < lowest_bit(axis) ? wanted : wanted << count_ones(axis);
}

/* Returns the lane's bit if it now makes copies. Unless the combiner commutes, those may differ in their last bits. */
static uint32_t fold_lane_bit(const Combiner *k, Items *items, int lane, uint32_t axis)
{
    if (result_bit(k, lane, axis)) {
        *items = share_out(k, items, lane, result_bit(k, lane, axis));
        return 0;
    }
    for (int i = 0; i < register_count(&items->layout); i++)
        items->items[i] = combine(k, items->items[i], partner_item(k, items->items[i], lane));
    items->layout.thread[lane] = 0;
    return 1U << lane;
}

static Reg *reduce_warp(Code *c, Op op, const char *type, Reg *x)
{
    Reg *operands[] = {variable(c, B32), x};
    add_step(c, STEP_VALUE, NULL, spell(c, "redux.sync.%s.%s $, $, -1", op_info[op].text, type), 1, 2, operands);
    return operands[0];
}

/* Between a float and a signed integer of the same order, in either direction. */
static Reg *flip_if_negative(Code *c, Reg *x)
{
    Reg *signs = compute(c, B32, "shr.s32", x, constant(c, B32, 31), NULL);
    return compute(c, B32, "xor.b32", x, and_constant(c, signs, INT32_MAX), NULL);
}

/* NaNs lie at both ends of that order. An addition wraps those of one end round to the other, where all lose or win. */
static Reg *extreme_in_warp(Code *c, const Inst *combiner, Reg *x)
{
    enum { NANS_OF_A_SIGN = (1 << 23) - 1 };
    int turn = (combiner->op == OP_MAX) != combiner->attr.propagate_nan ? NANS_OF_A_SIGN : -NANS_OF_A_SIGN;
    Reg *best = reduce_warp(c, combiner->op, "s32", add_constant(c, flip_if_negative(c, x), turn));
    return flip_if_negative(c, add_constant(c, best, -turn));
}

/* One instruction combines a word of integers over a whole warp, in a fraction of the time of five shuffles. False if
 * this is not such a reduction. Floats must have been combined once, so that a NaN has the bits that shuffles give. */
static bool fold_all_lanes(const Combiner *k, Items *items, uint32_t axis, bool is_combined)
{
    const Inst *combiner = simple_combiner(k->inst);
    Scalar scalar = k->inst->args[0]->type.scalar;
    Op op = combiner ? combiner->op : OP_COUNT;
    bool is_bitwise = op == OP_AND || op == OP_OR || op == OP_XOR, is_extreme = op == OP_MIN || op == OP_MAX;
    bool is_float = scalar == TY_F32 && is_extreme && is_combined;
    if (!is_float && ((scalar != TY_I32 && scalar != TY_U32) || !(is_bitwise || op == OP_ADD || is_extreme)))
        return false;
    for (int lane = 0; lane < LANE_BITS; lane++)
        if (!(items->layout.thread[lane] & axis) || result_bit(k, lane, axis))
            return false;
    Code *c = k->l->code;
    const char *type = is_bitwise ? "b32" : scalar == TY_I32 ? "s32" : "u32";
    for (int i = 0; i < register_count(&items->layout); i++) {
        Reg *x = items->items[i][0];
        items->items[i] = new_item(k);
        items->items[i][0] = is_float ? extreme_in_warp(c, combiner, x) : reduce_warp(c, op, type, x);
    }
    for (int lane = 0; lane < LANE_BITS; lane++)
        items->layout.thread[lane] = 0;
    return true;
}

/* All copies must have the very same bits, since a scalar may go on to steer a branch. */
static void agree_with_first(const Combiner *k, const Items *items, uint32_t copying)
{
    Code *c = k->l->code;
    Reg *first = and_constant(c, k->l->thread, (WARP_SIZE - 1) & ~copying);
    for (int i = 0; i < register_count(&items->layout); i++)
        for (int which = 0; which < k->n; which++)
            items->items[i][which] = shuffle(c, "idx", items->items[i][which], first);
}

/* Folding registers has a shorter latency than shuffling, but calls the combiner far more often. */
static int most_gathered(const Combiner *k)
{
    int size = 0;
    for (const Inst *inst = k->inst->blocks[0]->first; inst->next; inst = inst->next)
        size += inst->op != OP_CONST;
    return MAX_GATHERED_REGISTERS / max_int(size, 1);
}

/* Registers are folded before lanes, so a fixed order gives the idle lanes the last bits. */
static void gather_partial_results(const Combiner *k, Items *items, uint32_t axis)
{
    uint32_t across = thread_bits(&items->layout, LANE_BITS, THREAD_BITS) & axis;
    Layout layout = gathered_from_warps(items->layout, across);
    for (int lane = 0; lane < LANE_BITS && register_count(&layout) > most_gathered(k); lane++) {
        uint32_t left = layout.registers & across;
        if (!layout.thread[lane] && left) {
            layout.thread[lane] = k->inst->attr.has_order ? highest_bit(left) : lowest_bit(left);
            layout.registers ^= layout.thread[lane];
        }
    }
    *items = items_in(k, items, &layout);
}

/* In the instruction's order, or else the cheapest: registers, lanes, warps. */
static uint32_t next_bit(const Attr *attr, const Layout *layout, uint32_t axis)
{
    uint32_t left = covered_bits(layout) & axis, unit = lowest_bit(axis);
    uint32_t bits = left & (attr->has_order ? (uint32_t)attr->first_bits * unit : layout->registers);
    for (int lane = 0; lane < LANE_BITS && !bits; lane++)
        bits = left & (attr->has_order ? (uint32_t)attr->next_bits * unit : layout->thread[lane]);
    return lowest_bit(bits ? bits : left);
}

/* The same places hold the axis, but registers get the bits that a fixed order combines first, and warps the last. */
static Layout dealt_in_order(const Attr *attr, Layout layout, uint32_t axis)
{
    Layout left = {.registers = covered_bits(&layout) & axis};
    int own = count_ones(layout.registers & axis);
    layout.registers &= ~axis;
    for (int i = -own; i < THREAD_BITS; i++) {
        if (i >= 0 && !(layout.thread[i] & axis))
            continue;
        uint32_t bit = next_bit(attr, &left, axis);
        left.registers ^= bit;
        if (i < 0)
            layout.registers |= bit;
        else
            layout.thread[i] = bit;
    }
    return layout;
}

/* Where a fixed order crosses warps early, each warp would gather most of the tile. */
static bool gathers_too_much(const Layout *layout, uint32_t axis)
{
    uint32_t within = (layout->registers | thread_bits(layout, 0, LANE_BITS)) & axis;
    int across = count_ones(thread_bits(layout, LANE_BITS, THREAD_BITS) & axis);
    return within && across > 1 && register_count(layout) << across > MAX_GATHERED_REGISTERS;
}

void lower_reduce(Lowering *l, const Inst *inst)
{
    Combiner k = combiner_of(l, inst);
    uint32_t axis = axis_mask(&inst->args[0]->type, inst->attr.axis), copying = 0;
    Layout layout = combining_layout_of(l->plan, inst);
    Items items = items_in(&k, NULL, &layout);
    for (uint32_t bit; (bit = next_bit(&inst->attr, &items.layout, axis));) {
        int lane = 0;
        while (lane < LANE_BITS && items.layout.thread[lane] != bit)
            lane++;
        if (bit & items.layout.registers) {
            items = fold_register_bit(&k, &items, bit, 0);
        } else if (lane < LANE_BITS) {
            bool is_combined = covered_bits(&items.layout) != covered_bits(&layout);
            copying |= fold_all_lanes(&k, &items, axis, is_combined) ? 0 : fold_lane_bit(&k, &items, lane, axis);
        } else if (gathers_too_much(&items.layout, axis)) {
            Layout dealt = dealt_in_order(&inst->attr, items.layout, axis);
            items = items_in(&k, &items, &dealt);
        } else {
            gather_partial_results(&k, &items, axis);
            copying = 0;
        }
    }
    if (copying && !k.commutes)
        agree_with_first(&k, &items, copying);
    for (int i = 0; i < k.n; i++) {
        Tile tile = operand_of(&k, &items, i);
        tile.layout = natural_layout(l->plan, inst->results[i]);
        define(l, inst->results[i], tile);
    }
}

/* ---- SCAN ----
 * Each thread first scans its own runs. Then, bit by bit, `totals` holds the total of the ever larger block that a run
 * lies in, and `carries` all that precedes the run in that block. A combiner has no identity, hence `has_carry`. */

typedef struct {
    Combiner k;
    uint32_t flip; /* turns an index into a position in the scan's direction */
    Items totals, carries;
    Reg **has_carry;
} Scan;

static void prepend(Scan *s, uint32_t index, Reg *applies, Reg **earlier)
{
    Reg ***carry = item(&s->carries, index), **has = &s->has_carry[carry - s->carries.items];
    if (is_truth(applies, false))
        return;
    if (*carry) {
        Reg **joined = combine_where(&s->k, both(s->k.l->code, applies, *has), earlier, *carry);
        *carry = choose_item(&s->k, applies, choose_item(&s->k, *has, joined, earlier), *carry);
    } else {
        *carry = earlier;
    }
    *has = either(s->k.l->code, *has, applies);
}

static void scan_register_bit(Scan *s, uint32_t bit)
{
    FOR_SUBSETS(index, s->carries.layout.registers)
        prepend(s, index, truth(s->k.l->code, (index ^ s->flip) & bit), *item(&s->totals, index ^ bit));
    s->totals = fold_register_bit(&s->k, &s->totals, bit, s->flip);
}

static void scan_lane_bit(Scan *s, int lane)
{
    Lowering *l = s->k.l;
    Reg *is_later = (s->flip ? no_bit_of : any_bit_of)(l->code, l->thread, 1U << lane);
    Items others = new_items(&s->k, &s->totals.layout);
    for (int i = 0; i < register_count(&others.layout); i++) {
        others.items[i] = partner_item(&s->k, s->totals.items[i], lane);
        s->totals.items[i] = combine_with_partner(&s->k, is_later, s->totals.items[i], others.items[i]);
    }
    FOR_SUBSETS(index, s->carries.layout.registers)
        prepend(s, index, is_later, *item(&others, index));
    s->totals.layout.thread[lane] = 0;
}

static void scan_warp_bits(Scan *s, uint32_t bits)
{
    Code *c = s->k.l->code;
    Reg *position =
        xor_constant(c, and_constant(c, thread_image(s->k.l, &s->totals.layout, NULL), bits), s->flip & bits);
    Layout layout = gathered_from_warps(s->totals.layout, bits);
    Items all = items_in(&s->k, &s->totals, &layout);
    s->totals.layout = drop_registers(layout, bits);
    Items before = new_items(&s->k, &s->totals.layout);
    FOR_SUBSETS(index, s->totals.layout.registers) {
        Reg **total = *item(&all, index | (s->flip & bits)), **prefix = total;
        FOR_SUBSETS(warp, bits) {
            if (!warp)
                continue;
            prefix = choose_item(&s->k, compare(c, "ge.u", position, literal(c, B32, warp)), total, prefix);
            total = combine(&s->k, total, *item(&all, index | (warp ^ (s->flip & bits))));
        }
        *item(&s->totals, index) = total;
        *item(&before, index) = prefix;
    }
    FOR_SUBSETS(index, s->carries.layout.registers)
        prepend(s, index, any_bit_of(c, position, bits), *item(&before, index));
}

static uint32_t leading_bits_in(uint32_t axis, uint32_t bits)
{
    return axis & (lowest_bit(axis & ~bits) - 1);
}

static void scan_across_runs(Scan *s, const Layout *layout, uint32_t axis)
{
    while (axis) {
        uint32_t bits = leading_bits_in(axis, thread_bits(layout, LANE_BITS, THREAD_BITS));
        if (bits)
            scan_warp_bits(s, bits);
        else if ((bits = lowest_bit(axis)) & layout->registers)
            scan_register_bit(s, bits);
        for (int lane = 0; lane < LANE_BITS; lane++)
            if (layout->thread[lane] == bits)
                scan_lane_bit(s, lane);
        axis ^= bits;
    }
}

/* A sum has an identity, which saves choosing for each element. For floats it is -0. */
static void give_all_carries(Scan *s)
{
    const Inst *combiner = simple_combiner(s->k.inst);
    if (!combiner || combiner->op != OP_ADD || combiner->attr.rounding == ROUND_DOWN)
        return;
    Code *c = s->k.l->code;
    Scalar scalar = combiner->results[0]->type.scalar;
    Reg *zero = constant(c, width_of(scalar), scalar_is_float(scalar) ? (uint64_t)1 << (scalar_bits(scalar) - 1) : 0);
    for (int i = 0; i < register_count(&s->carries.layout); i++) {
        if (s->carries.items[i])
            s->carries.items[i] = choose_item(&s->k, s->has_carry[i], s->carries.items[i], &zero);
        s->has_carry[i] = truth(c, true);
    }
}

void lower_scan(Lowering *l, const Inst *inst)
{
    uint32_t axis = axis_mask(&inst->args[0]->type, inst->attr.axis);
    Scan s = {.k = combiner_of(l, inst), .flip = inst->attr.reverse ? axis : 0};
    Layout layout = combining_layout_of(l->plan, inst);
    Items items = items_in(&s.k, NULL, &layout);
    uint32_t run = leading_bits_in(axis, layout.registers);
    Layout runs = drop_registers(layout, run);
    s.totals = new_items(&s.k, &runs);
    s.carries = new_items(&s.k, &runs);
    s.has_carry = NEW_ARRAY(l->ctx, Reg *, register_count(&runs));
    FOR_SUBSETS(first, runs.registers) {
        Reg ***total = item(&s.totals, first);
        FOR_SUBSETS(position, run) {
            Reg ***own = item(&items, first | (position ^ (s.flip & run)));
            *total = *own = position ? combine(&s.k, *total, *own) : *own;
        }
        s.has_carry[total - s.totals.items] = truth(l->code, false);
    }
    scan_across_runs(&s, &layout, axis ^ run);
    if (run)
        give_all_carries(&s);
    FOR_SUBSETS(index, layout.registers) {
        Reg ***carry = item(&s.carries, index), ***own = item(&items, index);
        Reg *has_carry = s.has_carry[carry - s.carries.items];
        if (*carry)
            *own = choose_item(&s.k, has_carry, combine_where(&s.k, has_carry, *carry, *own), *own);
    }
    for (int i = 0; i < s.k.n; i++)
        define(l, inst->results[i], operand_of(&s.k, &items, i));
}
