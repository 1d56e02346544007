/* Fills by TMA.
 *
 * The tensor map describes one tile, with a further axis that moves it through the array 16 bytes at a time. So the map
 * depends on no extent, and on no guess about how the kernel splits its offsets. For a tile that is cut short, the box
 * starts that far into the map's tile, which is moved back as far: the rest falls outside the map, and reads as zeros.
 *
 * In an unaligned ring, the rows that lie a period apart make a box, which starts at the aligned unit that holds its
 * first element and is a unit wider than they are.
 */
#include "gpu/lower/copies.h"
#include "gpu/lower/sync.h"
#include "gpu/lower/tma.h"

/* In shared memory a tile is panels, each as wide as the swizzle. */
enum { ALONG_ROW, DOWN_ROWS, ACROSS_PANELS, THROUGH_ARRAY, MAP_AXES };

static int period_of(const Value *ring)
{
    return ring->def->attr.unaligned ? VECTOR_BYTES / ring->def->attr.row_alignment : 1;
}

static MappedArray moving_tile(Lowering *l, const Inst *fill, const SharedTile *slot)
{
    const Value *base = fill->args[RECTANGLE_ARRAY], *stride = fill->args[RECTANGLE_STRIDE],
                *ring = fill->args[ARG_BUFFER];
    Type type = slot_type(ring);
    int inner = slot->inner_axis, rows = type.shape[1 - inner] / period_of(ring);
    int unit = VECTOR_BYTES / slot->element_bytes;
    int width = ring->def->attr.unaligned ? type.shape[inner] + unit : slot->swizzle_bytes / slot->element_bytes;
    bool is_one_box = rows <= MAX_BOX_EXTENT && is_constant(fill->args[RECTANGLE_WANTED + inner], type.shape[inner]);
    int panels = is_one_box ? max_int(type.shape[inner] / width, 1) : 1;
    const int extents[] = {width, rows, panels, MAX_MAP_EXTENT}, strides[] = {1, 0, width, unit};

    TensorMapPlan *plan = NEW(l->ctx, TensorMapPlan);
    MappedArray array = {.plan = plan,
                         .base = scalar_of(l, base),
                         .element_bytes = slot->element_bytes,
                         .user = ring,
                         .versions = ring->def->attr.stages,
                         .shared_bytes = slot->region->bytes,
                         .has_fixed_shape = true};
    for (int i = 0; i < MAP_AXES; i++) {
        plan->extents[i].constant = extents[i];
        plan->strides[i].constant = strides[i];
        plan->box[i] = i == THROUGH_ARRAY ? 1 : min_int(extents[i], MAX_BOX_EXTENT);
        array.axes[i].extent = constant(l->code, B64, (uint64_t)extents[i]);
        array.axes[i].stride = i == DOWN_ROWS ? scalar_of(l, stride) : constant(l->code, B64, (uint64_t)strides[i]);
    }
    plan->base = launch_knows_rows(l->kernel, base, stride, &plan->strides[DOWN_ROWS]) ? base->index : MADE_BY_KERNEL;
    plan->strides[DOWN_ROWS].constant *= period_of(ring);
    plan->cleared_bits = ring->def->attr.unaligned ? VECTOR_BYTES - 1 : 0;
    plan->rank = MAP_AXES;
    plan->swizzle_bytes = slot->swizzle_bytes;
    return array;
}

/* How much of the `length` elements in front of `end` is not wanted. */
static Reg *cut_from(Code *c, Reg *wanted, Reg *end, int length)
{
    Reg *cut = int_sub(c, end, wanted);
    if (cut->is_constant)
        return constant(c, B32, (uint64_t)min_int(max_int((int32_t)cut->bits, 0), length));
    cut = compute(c, B32, "max.s32", cut, literal(c, B32, 0), NULL);
    return compute(c, B32, "min.s32", cut, literal(c, B32, (uint64_t)length), NULL);
}

static const char *load_text(Lowering *l, bool is_for_pair)
{
    bool is_local = has(l->schedule->target, HAS_LOCAL_TMA) && !is_for_pair;
    if (is_local)
        l->code->version = max_int(l->code->version, LOCAL_TMA_PTX);
    return spell(
        l->code,
        "cp.async.bulk.tensor.4d.shared::%s.global.mbarrier::complete_tx::bytes%s [$], [$, {$, $, 0, $}], [$]%s",
        is_local ? "cta" : "cluster", is_for_pair ? ".multicast::cluster" : "", is_for_pair ? ", 3" : "");
}

static int box_width(const TensorMapPlan *plan)
{
    return plan->box[ALONG_ROW] * plan->box[ACROSS_PANELS];
}

/* All that lie below one another, in the column of boxes with this `number`. */
static void issue_boxes(Lowering *l, const Inst *inst, const SharedTile *slot, const TensorMapPlan *plan, Reg *map,
                        Reg *number)
{
    Code *c = l->code;
    Reg *is_own_turn = NULL, *is_shared = is_multicast(l, inst->args[ARG_BUFFER], &is_own_turn);
    const Type tile = slot_type(inst->args[ARG_BUFFER]), *type = &tile;
    int inner = slot->inner_axis, rows = type->shape[1 - inner], width = box_width(plan);
    Reg *cut_rows =
        cut_from(c, scalar_of(l, inst->args[RECTANGLE_WANTED + 1 - inner]), constant(c, B32, (uint64_t)rows), rows);
    int unit_bits = trailing_zeros((uint64_t)(VECTOR_BYTES / slot->element_bytes));
    Reg *wanted = scalar_of(l, inst->args[RECTANGLE_WANTED + inner]), *column = mul_constant(c, number, width);
    Reg *cut = cut_from(c, wanted, add_constant(c, column, width), width);
    Reg *all_cut = int_sub(c, constant(c, B32, (uint64_t)type->shape[inner]), wanted);
    Reg *further = shift_by(c, int_add(c, column, int_sub(c, all_cut, cut)), -unit_bits);
    Reg *first = resize(c, shift_by(c, scalar_of(l, inst->args[RECTANGLE_OFFSET]), -unit_bits), B32, false);
    Reg *position = int_add(c, first, further);
    Reg *panels = int_add(c, slot->base, mul_constant(c, number, width * rows * slot->element_bytes));
    for (int row = 0; row < rows; row += plan->box[DOWN_ROWS]) {
        Reg *place = add_constant(c, panels, map_bits(&slot->offsets, (uint32_t)row * axis_bit(type, 1 - inner, 0)));
        Reg *first_row = add_constant(c, cut_rows, row);
        Reg *operands[] = {place, map, cut, first_row, position, filling_barrier(l)};
        add_step(c, STEP_EFFECT, is_shared ? negation(c, is_shared) : NULL, load_text(l, false), 0, COUNT_OF(operands),
                 operands);
        if (is_shared)
            add_step(c, STEP_EFFECT, both(c, is_shared, is_own_turn), load_text(l, true), 0, COUNT_OF(operands),
                     operands);
    }
}

typedef struct {
    const Inst *inst;
    SharedTile slot;
    MappedArray array;
    int bytes, boxes; /* the latter side by side */
    int warps;        /* so many of the first issue them */
    Reg *map;
} Fill;

/* Of an unaligned ring: row `number`, and those that are shifted as it is. */
static void issue_rows(Lowering *l, const Fill *f, Reg *number)
{
    Code *c = l->code;
    Reg *down = int_mul(c, resize(c, number, B64, false), scalar_of(l, f->inst->args[RECTANGLE_STRIDE]));
    Reg *first = int_add(c, scalar_of(l, f->inst->args[RECTANGLE_OFFSET]), down), *zero = constant(c, B32, 0);
    Reg *past_map = and_constant(c, f->array.base, f->array.plan->cleared_bits);
    Reg *position =
        shift_by(c, int_add(c, mul_constant(c, first, f->slot.element_bytes), past_map), -trailing_zeros(VECTOR_BYTES));
    Reg *place = int_add(c, f->slot.base, mul_constant(c, number, f->bytes / f->boxes));
    Reg *operands[] = {place, f->map, zero, zero, resize(c, position, B32, false), filling_barrier(l)};
    add_step(c, STEP_EFFECT, NULL, load_text(l, false), 0, COUNT_OF(operands), operands);
}

/* Warps that also multiply share the boxes out, so that none falls far behind the others. So do a producer's, where
 * each shift has a box. Only the first can make a map. */
static int share_out(const Lowering *l, Fill *fills, int count)
{
    const Partitions *partitions = &l->schedule->partitions;
    bool has_many = fills->inst->args[ARG_BUFFER]->def->attr.unaligned && !partitions->takes_turns;
    int available = !partitions->has_producer ? l->schedule->candidate.warps : has_many ? WARPGROUP_WARPS : 1, used = 1;
    for (int i = 0; i < count; i++)
        available = fills[i].array.plan->base == MADE_BY_KERNEL ? 1 : available;
    for (int i = 0; i < count; i++) {
        fills[i].warps = min_int(fills[i].boxes, available);
        used = max_int(used, fills[i].warps);
    }
    return used;
}

static Reg *is_among_first(Lowering *l, int warps)
{
    return no_bit_of(l->code, l->warp, UINT32_MAX & ~(uint32_t)(warps - 1));
}

static void issue_fills(Lowering *l, const Fill *fills, int count, int warps)
{
    Code *c = l->code;
    Reg *bytes = constant(c, B32, 0);
    for (int i = 0; i < count; i++) {
        Reg *issues = fills[i].warps == warps ? truth(c, true) : is_among_first(l, fills[i].warps);
        Reg *share = constant(c, B32, (uint64_t)(fills[i].bytes / fills[i].warps));
        bytes = int_add(c, bytes, choose(c, issues, share, constant(c, B32, 0)));
    }
    add_step(c, STEP_EFFECT, NULL, "mbarrier.expect_tx.shared::cta.b64 [$], $", 0, 2,
             (Reg *[]){filling_barrier(l), bytes});
    for (const Fill *f = fills; f < fills + count; f++) {
        Reg *issues = f->warps == warps ? truth(c, true) : is_among_first(l, f->warps);
        c->loc = f->inst->loc;
        open_scope(c, SCOPE_DIVERGENT);
        for (int box = 0; box < f->boxes; box += f->warps) {
            Reg *number = add_constant(c, f->warps > 1 ? l->warp : constant(c, B32, 0), box);
            if (f->inst->args[ARG_BUFFER]->def->attr.unaligned)
                issue_rows(l, f, number);
            else
                issue_boxes(l, f->inst, &f->slot, f->array.plan, f->map, number);
        }
        add_if(c, issues, close_scope(c), NULL);
    }
}

static void find_maps(Lowering *l, Fill *fills, int count)
{
    const MappedArray **arrays = NEW_ARRAY(l->ctx, const MappedArray *, count);
    Reg **addresses = NEW_ARRAY(l->ctx, Reg *, count);
    for (int i = 0; i < count; i++)
        arrays[i] = &fills[i].array;
    find_tensor_maps(l, count, arrays, addresses);
    for (int i = 0; i < count; i++)
        fills[i].map = addresses[i];
}

/* Fills that follow one another are lowered with the first, under one election. */
void lower_tma_fill(Lowering *l, const Inst *inst)
{
    if (inst->prev && inst->prev->op == OP_RING_TMA)
        return;
    Code *c = l->code;
    VEC(Fill) fills = {0};
    for (; inst->op == OP_RING_TMA; inst = inst->next) {
        const Value *ring = inst->args[ARG_BUFFER];
        Fill f = {inst, slot_of(l, ring, inst->args[ARG_SLOT]), .bytes = slot_bytes_of(ring)};
        f.array = moving_tile(l, inst, &f.slot);
        f.boxes = ring->def->attr.unaligned ? period_of(ring)
                                            : slot_type(ring).shape[f.slot.inner_axis] / box_width(f.array.plan);
        PUSH(l->ctx, fills, f);
    }
    int warps = share_out(l, fills.items, fills.count);
    Reg *issues = l->schedule->partitions.has_producer && warps == 1 ? has_turn_to_fill(l) : is_among_first(l, warps);
    /* Warps that take turns make their maps on the same trip, and not one after another. */
    if (l->schedule->partitions.takes_turns)
        find_maps(l, fills.items, fills.count);
    open_scope(c, SCOPE_DIVERGENT);
    if (!l->schedule->partitions.takes_turns)
        find_maps(l, fills.items, fills.count);
    Reg *elected = elect_lane(l);
    open_scope(c, SCOPE_DIVERGENT);
    issue_fills(l, fills.items, fills.count, warps);
    add_if(c, elected, close_scope(c), NULL);
    add_if(c, issues, close_scope(c), NULL);
}
