/* The threads' copies from global memory into buffers.
 *
 * A copy has up to three versions. Aligned vectors go by cp.async. Failing that, a warp uses narrower cp.async if that
 * much alignment is proved, or else shifts aligned loads into place while the tensor cores run. Vectors that are not
 * regular go element by element. An unaligned ring has fills of its own (unaligned_fill.c). */
#include "gpu/lower/copies.h"
#include "gpu/lower/global.h"
#include "gpu/lower/shared.h"
#include "gpu/lower/sync.h"

enum { PREFETCH_LANES = 2 /* share a sector */ };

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
    const Value *goes_on = buffer_access(v->inst).extra;
    if (goes_on)
        asks = both(c, asks, scalar_of(l, goes_on));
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
        v.is_regular = both(l->code, v.is_regular, vote_all(l->code, is_aligned(l, &v)));
        v.alignment = v.bytes;
    }
    return v;
}

static Access begin_copy(Lowering *l, const Inst *inst, const Layout *layout, const SharedTile *slot)
{
    AccessKind kind = inst->attr.overtakes ? ACCESS_OVERTAKE : ACCESS_WRITE;
    if (is_ring(inst->args[ARG_BUFFER]))
        kind = l->sync->filling ? ACCESS_CLAIM : ACCESS_REFILL;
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

void lower_copy(Lowering *l, const Inst *inst, const SharedTile *view)
{
    Vectors v = cut_for_copy(l, inst, view);
    note_vectors(l, &v);

    Transfer transfer = plain_transfer(&v.layout, v.vector, v.element_bytes);
    bool is_unaligned = inst->args[ARG_BUFFER]->def->attr.unaligned;
    if (!is_unaligned)
        note_conflicts(l, view, &transfer);

    Access read = begin_copy(l, inst, &v.layout, view);
    if (is_unaligned)
        fill_unaligned_slot(l, inst, view);
    else
        (v.alignment == v.bytes ? copy_where_regular : copy_at_any_alignment)(l, &v, view);
    end_copy(l, read);
}

void lower_rows_copy(Lowering *l, const Inst *inst)
{
    SharedTile slot = slot_of(l, inst->args[ARG_BUFFER], inst->args[ARG_SLOT]);
    Access read = begin_copy(l, inst, &(Layout){0}, &slot);
    fill_unaligned_rectangle(l, inst, &slot);
    end_copy(l, read);
}
