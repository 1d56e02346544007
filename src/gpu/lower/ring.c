/* Rings of tiles in shared memory, and the copies that fill them.
 *
 * A fill has up to three versions. Aligned vectors go by cp.async. Failing that, a warp uses narrower cp.async if that
 * much alignment is proved, or else shifts aligned loads into place while the tensor cores run. Vectors that are not
 * regular go element by element. An unaligned ring has fills of its own (unaligned_fill.c). */
#include "gpu/lower/banks.h"
#include "gpu/lower/copies.h"
#include "gpu/lower/global.h"
#include "gpu/lower/shared.h"
#include "gpu/lower/sync.h"

enum { PREFETCH_LANES = 2 /* share a sector */ };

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
            if (ring_read_under(inst->args[i]) && ring_read_under(inst->args[i])->args[0] == ring)
                return false;
        if (inst->op == OP_RING_TMA && inst->args[ARG_RING] == ring)
            return false;
        if (inst->op == OP_RING_READ && inst->args[0] == ring && l->plan->values[inst->results[0]->id].demand.pull)
            PUSH(l->ctx, contest->uses, (SharedUse){.layout = l->plan->values[inst->results[0]->id].demand.layout});
    }
    return true;
}

static SharedTile new_ring(Lowering *l, const Inst *inst)
{
    if (inst->attr.unaligned)
        return new_unaligned_ring(l, inst);
    const Value *ring = inst->results[0];
    Contest contest = {0};
    SharedTile shared = survey_ring(l, ring, inst, &(int){l->uses[ring->id]}, &contest)
                            ? choose_operand_tile(l, &ring->type, inst->attr.axis, inst->attr.stages, &contest)
                            : new_operand_tile(l, &ring->type, inst->attr.axis, inst->attr.stages);
    shared.remark->purpose = "ring";
    return shared;
}

SharedTile slot_of(Lowering *l, const Value *ring, const Value *slot)
{
    int bytes = slot_bytes(&ring->type, ring->def->attr.axis, ring->def->attr.unaligned);
    return moved_by(l, l->values[ring->id].shared, mul_constant(l->code, scalar_of(l, slot), bytes));
}

/* ---- Fills ---- */

/* The same elements in each warp, with its lanes taking `order`'s bits from the `skip`-th on. */
static Layout with_lanes(const Layout *layout, Chain order, int skip)
{
    uint32_t within = warp_bits(layout);
    Layout result = *layout;
    for (int i = 0; i < LANE_BITS; i++)
        if (layout->thread[i] & ~chain_mask(&order, order.count))
            order.bit[order.count++] = layout->thread[i];
    for (int i = 0; i < LANE_BITS; i++)
        result.thread[i] = skip + i < order.count ? order.bit[skip + i] : 0;
    result.registers = within & ~thread_bits(&result, 0, LANE_BITS);
    return result;
}

/* A copy that turns the tile reads a sector from each of four rows, which then fall in different banks. */
static Layout turning_layout(const Lowering *l, const Type *type, const Chain *chain, int inner_axis)
{
    Chain order = *chain;
    order.count = min_int(order.count, 3);
    FOR_BITS(bit, axis_mask(type, inner_axis) & ~chain_mask(&order, order.count))
        order.bit[order.count++] = bit;
    return coalesced_layout(type, &order, 0, 0, l->plan->nthread_bits);
}

bool skips_first_cache(const Vectors *copy)
{
    return copy->bytes == VECTOR_BYTES && copy->inst->attr.cache != CACHE_CA;
}

void start_async_copy(Lowering *l, Reg *guard, Reg *to, Reg *from, int bytes, bool skips_l1, Reg *wanted)
{
    Code *c = l->code;
    Reg *operands[5] = {[4] = wanted};
    split_address(c, to, operands);
    split_address(c, from, operands + 2);
    bool is_cut = !wanted->is_constant || wanted->bits != (uint64_t)bytes;
    const char *text =
        spell(c, "cp.async.%s.shared.global [$+$], [$+$], %d%s", skips_l1 ? "cg" : "ca", bytes, is_cut ? ", $" : "");
    add_step(c, STEP_EFFECT, guard, text, 0, 4 + is_cut, operands);
}

static void copy_asynchronously(Lowering *l, const Vectors *v, const SharedTile *slot)
{
    Code *c = l->code;
    Reg *offset = thread_image(l, &v->layout, &slot->offsets), *owns = is_owner(l, &v->layout);
    FOR_SUBSETS(first, v->address.layout.registers) {
        Reg *wanted = choose(c, *element(&v->mask, first), constant(c, B32, (uint64_t)v->bytes), constant(c, B32, 0));
        start_async_copy(l, owns, shared_address(l, slot, offset, first), *element(&v->address, first), v->bytes,
                         skips_first_cache(v), wanted);
    }
}

/* Behind TMA, a fill is for the tiles at an edge, or, with no mask, for an offset that is huge. */
static void copy_aligned(Lowering *l, const Vectors *v, const SharedTile *slot, bool is_cold)
{
    uint32_t bits = is_cold ? rollable_bits(l, v->inst) & v->address.layout.registers : 0;
    if (!is_constant(v->inst->args[ARG_MASK], 1))
        bits &= ~lowest_bits(v->address.layout.registers, UNROLLED_VECTOR_BITS);
    Layout rolled = roll_registers(v->layout, bits);
    RolledLoop loop = open_rolled_loop(l, &rolled, SCOPE_DIVERGENT);
    Vectors some = bits ? cut_into_vectors(l, v->inst, &rolled, v->vector.count) : *v;
    copy_asynchronously(l, &some, slot);
    close_rolled_loop(l, &loop);
}

static Scope *copy_in_branch(Lowering *l, const Vectors *v, const SharedTile *slot)
{
    bool is_cold = l->code->scope->flags & SCOPE_COLD;
    open_scope(l->code, SCOPE_DIVERGENT);
    copy_aligned(l, v, slot, is_cold);
    return close_scope(l->code);
}

static void copy_elements(Lowering *l, const Vectors *v, const SharedTile *slot, const Layout *layout)
{
    Tile tile = load_elements(l, v->inst, layout);
    move_to_shared(l, slot, &tile);
}

static void copy_alone(Lowering *l, const Vectors *v, const SharedTile *slot)
{
    Reg *is_irregular = negation(l->code, v->is_regular);
    open_scope(l->code, SCOPE_DIVERGENT | SCOPE_COLD);
    Layout rolled = roll_registers(v->layout, rollable_bits(l, v->inst));
    RolledLoop loop = open_rolled_loop(l, &rolled, SCOPE_DIVERGENT);
    copy_elements(l, v, slot, &rolled);
    close_rolled_loop(l, &loop);
    add_if(l->code, is_irregular, close_scope(l->code), NULL);
}

/* An edge may cut the same lane's vectors on every trip. So the warp shares out the elements of one such lane after
 * another, for which a counter stands. */
static void copy_together(Lowering *l, const Vectors *v, const SharedTile *slot)
{
    Code *c = l->code;
    Layout shared_out = v->layout;
    for (int i = 0; i < LANE_BITS; i++) {
        shared_out.thread[THREAD_BITS + i] = v->layout.thread[i];
        shared_out.thread[i] = lowest_bit(shared_out.registers);
        shared_out.registers ^= shared_out.thread[i];
    }
    Reg *lanes = vote_ballot(c, negation(c, v->is_regular)), *any = any_bit_of(c, lanes, UINT32_MAX);
    open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
    BitLoop loop = open_bit_loop(l, lanes, LANE_BITS, 0);
    copy_elements(l, v, slot, &shared_out);
    close_bit_loop(l, &loop);
    add_if(c, any, close_scope(c), NULL);
}

/* These loads are waited for at once, so they must not go all the way to memory. Tiles mostly move by the same distance
 * on each trip, but a wild guess is slow, so the distance must have been seen twice, and the trip must exist. */
static void prefetch_later_trip(Lowering *l, const Vectors *v)
{
    Code *c = l->code;
    Scope *scope = c->scope;
    c->scope = c->root;
    Reg *history = variable_from(c, constant(c, B32, 0)), *last_distance = variable_from(c, constant(c, B32, 0));
    c->scope = scope;
    Reg *now = resize(c, v->address.regs[0], B32, false), *distance = int_sub(c, now, variable_from(c, history));
    Reg *is_steady = compare(c, "eq.b", distance, variable_from(c, last_distance));
    set_variable(c, history, now);
    set_variable(c, last_distance, distance);
    Reg *asks = both(c, is_steady, no_bit_of(c, l->thread, PREFETCH_LANES - 1));
    if (v->inst->op == OP_RING_FILL && v->inst->nargs > ARG_FOLLOWED)
        asks = both(c, asks, scalar_of(l, v->inst->args[ARG_FOLLOWED]));
    for (int i = 0; i < register_count(&v->address.layout); i++) {
        Reg *address = step_address(c, v->address.regs[i], distance, PREFETCH_TRIPS);
        add_step(c, STEP_EFFECT, asks, "prefetch.global.L2 [$]", 0, 1, &address);
    }
}

/* The loads start in front of the branch that uses them, or ptxas would make them one after another. */
static Scope *copy_through_registers(Lowering *l, const Vectors *v, const SharedTile *slot)
{
    Code *c = l->code;
    Tile tile = blank_tile(l, &v->layout),
         zeros = filled_tile(l, &v->layout, constant(c, element_width(v->element_bytes), 0));
    PendingLoad *loads = NEW_ARRAY(l->ctx, PendingLoad, register_count(&v->address.layout)), *load = loads;
    FOR_SUBSETS(first, v->address.layout.registers)
        *load++ = start_load(l, v, first, both(c, *element(&v->mask, first), v->is_regular), &zeros);
    prefetch_later_trip(l, v);
    open_scope(c, SCOPE_DIVERGENT);
    FOR_SUBSETS(first, v->address.layout.registers)
        finish_load(l, v, loads++, &tile, first);
    move_to_shared(l, slot, &tile);
    return close_scope(c);
}

/* True, though ptxas cannot tell. */
static Reg *opaque_truth(Lowering *l)
{
    return compare(l->code, "lt.u", l->shared_base, literal(l->code, B32, INT32_MAX));
}

static void copy_where_regular(Lowering *l, const Vectors *v, const SharedTile *slot)
{
    bool is_direct = v->alignment == v->bytes && v->bytes >= MIN_COPY_BYTES;
    if (is_direct && is_truth(v->is_regular, true)) {
        copy_aligned(l, v, slot, l->code->scope->flags & SCOPE_COLD);
        return;
    }
    Scope *regular = (is_direct ? copy_in_branch : copy_through_registers)(l, v, slot);
    add_if(l->code, is_truth(v->is_regular, true) ? opaque_truth(l) : v->is_regular, regular, NULL);
    if (is_truth(v->is_regular, true))
        return;
    bool can_share = !(warp_bits(&v->layout) & ~rollable_bits(l, v->inst));
    (v->has_edges && can_share ? copy_together : copy_alone)(l, v, slot);
}

static void copy_at_any_alignment(Lowering *l, const Vectors *v, const SharedTile *slot)
{
    Reg *all_ideal = vote_all(l->code, both(l->code, is_aligned(l, v), v->is_regular));
    Scope *ideal = copy_in_branch(l, v, slot);
    open_scope(l->code, SCOPE_DIVERGENT);
    Vectors fallback = *v;
    if (v->alignment >= MIN_COPY_BYTES) {
        int bits = trailing_zeros((uint64_t)(v->alignment / v->element_bytes));
        Layout narrow = with_lanes(&v->layout, v->vector, bits);
        fallback = cut_into_vectors(l, v->inst, &narrow, bits);
    }
    copy_where_regular(l, &fallback, slot);
    add_if(l->code, all_ideal, ideal, close_scope(l->code));
}

static Vectors cut_for_copy(Lowering *l, const Inst *inst, const SharedTile *slot)
{
    Chain chain = address_chain(l->plan, inst->args[ARG_POINTER]);
    int max_bits = contiguous_bits(slot, &chain);
    Layout layout = chain.count && !max_bits
                        ? turning_layout(l, &inst->args[ARG_POINTER]->type, &chain, slot->inner_axis)
                        : access_layout(l->plan, inst);
    Vectors v = cut_into_vectors(l, inst, &layout, max_bits);
    if (v.bytes < MIN_COPY_BYTES)
        return cut_into_vectors(l, inst, &layout, 0);
    /* Shifting takes many registers, so where it should not be needed a misaligned vector counts as irregular. */
    if (inst->attr.hinted && v.alignment < MIN_COPY_BYTES) {
        v.is_regular = both(l->code, v.is_regular, is_aligned(l, &v));
        v.alignment = v.bytes;
    }
    return v;
}

static Access begin_copy(Lowering *l, const Inst *inst, const Layout *layout, const SharedTile *slot, AccessKind kind)
{
    Access read = global_access(l, inst, layout, ACCESS_READ);
    begin_access(l->code, (Access){.region = slot->region, .kind = kind});
    begin_access(l->code, read);
    return read;
}

static void end_copy(Lowering *l, Access read)
{
    if (l->sync->filling)
        track_copies(l);
    end_access(l->code, read);
}

void start_copy(Lowering *l, const Inst *inst, const SharedTile *slot, AccessKind kind)
{
    Vectors v = cut_for_copy(l, inst, slot);
    note_vectors(l, &v);

    Transfer transfer = plain_transfer(&v.layout, v.vector, v.element_bytes);
    bool is_unaligned = inst->op == OP_RING_FILL && inst->args[ARG_RING]->def->attr.unaligned;
    if (!is_unaligned)
        note_conflicts(l, slot, &transfer);

    Access read = begin_copy(l, inst, &v.layout, slot, kind);
    if (is_unaligned)
        fill_unaligned_slot(l, inst, slot);
    else
        (v.alignment == v.bytes ? copy_where_regular : copy_at_any_alignment)(l, &v, slot);
    end_copy(l, read);
}

static void lower_fill(Lowering *l, const Inst *inst)
{
    SharedTile slot = slot_of(l, inst->args[ARG_RING], inst->args[ARG_SLOT]);
    AccessKind kind = l->sync->filling ? ACCESS_CLAIM : ACCESS_REFILL;
    if (inst->op == OP_RING_FILL) {
        start_copy(l, inst, &slot, kind);
        return;
    }
    Access read = begin_copy(l, inst, &(Layout){0}, &slot, kind);
    fill_unaligned_rectangle(l, inst, &slot);
    end_copy(l, read);
}

static void lower_wait(Lowering *l, const Inst *inst)
{
    add_effect(l->code, spell(l->code, "cp.async.wait_group %d", inst->attr.stages));
    for (int i = 0; i < inst->nargs; i++)
        end_access(l->code, (Access){.region = l->values[inst->args[i]->id].shared.region, .kind = ACCESS_LANDED});
    add_step(l->code, STEP_BARRIER, NULL, NULL, 0, 0, NULL);
}

void lower_ring_op(Lowering *l, const Inst *inst)
{
    Lowered *result = inst->nresults ? &l->values[inst->results[0]->id] : NULL;
    if (inst->op == OP_RING_FILL || inst->op == OP_RING_ROWS) {
        lower_fill(l, inst);
    } else if (inst->op == OP_RING_WAIT) {
        lower_wait(l, inst);
    } else if (!result) {
        add_effect(l->code, "cp.async.commit_group");
    } else if (inst->op == OP_RING_READ) {
        *result = (Lowered){.shared = slot_of(l, inst->args[0], inst->args[1]), .scope = l->code->scope};
    } else {
        result->shared = new_ring(l, inst);
        /* Whatever used this memory before is waited for here, and not on the way to each fill. */
        begin_access(l->code, (Access){.region = result->shared.region, .kind = ACCESS_REFILL});
    }
}
