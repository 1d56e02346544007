/* Fills by TMA.
 *
 * The tensor map describes one tile, with a further axis that moves it through the array 16 bytes at a time. So the map
 * depends on no extent, and on no guess about how the kernel splits its offsets. For a tile that is cut short, the box
 * starts that far into the map's tile, which is moved back as far: the rest falls outside the map, and reads as zeros.
 */
#include "gpu/lower/copies.h"
#include "gpu/lower/sync.h"
#include "gpu/lower/tma.h"

/* In shared memory a tile is panels, each as wide as the swizzle. */
enum { ALONG_ROW, DOWN_ROWS, ACROSS_PANELS, THROUGH_ARRAY, MAP_AXES };

static MappedArray moving_tile(Lowering *l, const Inst *fill, const SharedTile *slot)
{
    const Value *base = fill->args[RECTANGLE_ARRAY], *stride = fill->args[RECTANGLE_STRIDE],
                *ring = fill->args[ARG_BUFFER];
    Type type = slot_type(ring);
    int inner = slot->inner_axis, rows = type.shape[1 - inner], width = slot->swizzle_bytes / slot->element_bytes;
    bool is_one_box = rows <= MAX_BOX_EXTENT && is_constant(fill->args[RECTANGLE_WANTED + inner], type.shape[inner]);
    int panels = is_one_box ? type.shape[inner] / width : 1;
    const int extents[] = {width, rows, panels, MAX_MAP_EXTENT},
              strides[] = {1, 0, width, VECTOR_BYTES / slot->element_bytes};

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
    plan->rank = MAP_AXES;
    plan->swizzle_bytes = slot->swizzle_bytes;
    return array;
}

/* How much of the `length` elements from `start` on is not wanted. */
static Reg *cut_from(Code *c, Reg *wanted, int start, int length)
{
    if (wanted->is_constant)
        return constant(c, B32, (uint64_t)min_int(max_int(start + length - (int)wanted->bits, 0), length));
    Reg *cut = int_sub(c, constant(c, B32, (uint64_t)start + (uint64_t)length), wanted);
    cut = compute(c, B32, "max.s32", cut, literal(c, B32, 0), NULL);
    return compute(c, B32, "min.s32", cut, literal(c, B32, (uint64_t)length), NULL);
}

static const char *load_text(Lowering *l)
{
    bool is_local = has(l->schedule->target, HAS_LOCAL_TMA);
    if (is_local)
        l->code->version = max_int(l->code->version, LOCAL_TMA_PTX);
    return spell(l->code,
                 "cp.async.bulk.tensor.4d.shared::%s.global.mbarrier::complete_tx::bytes [$], [$, {$, $, 0, $}], [$]",
                 is_local ? "cta" : "cluster");
}

static void issue_boxes(Lowering *l, const Inst *inst, const SharedTile *slot, const TensorMapPlan *plan, Reg *map)
{
    Code *c = l->code;
    const Type tile = slot_type(inst->args[ARG_BUFFER]), *type = &tile;
    int inner = slot->inner_axis, rows = type->shape[1 - inner];
    int width = plan->box[ALONG_ROW] * plan->box[ACROSS_PANELS],
        unit_bits = trailing_zeros((uint64_t)(VECTOR_BYTES / slot->element_bytes));
    Reg *cut_rows = cut_from(c, scalar_of(l, inst->args[RECTANGLE_WANTED + 1 - inner]), 0, rows);
    Reg *back = int_mul(c, resize(c, cut_rows, B64, false), scalar_of(l, inst->args[RECTANGLE_STRIDE]));
    Reg *first =
        resize(c, shift_by(c, int_sub(c, scalar_of(l, inst->args[RECTANGLE_OFFSET]), back), -unit_bits), B32, false);
    for (int column = 0; column < type->shape[inner]; column += width) {
        Reg *cut = cut_from(c, scalar_of(l, inst->args[RECTANGLE_WANTED + inner]), column, width);
        Reg *uncut = add_constant(c, first, column >> unit_bits);
        Reg *position = int_sub(c, uncut, shift_by(c, cut, -unit_bits));
        for (int row = 0; row < rows; row += plan->box[DOWN_ROWS]) {
            uint32_t index = (uint32_t)column * axis_bit(type, inner, 0) | (uint32_t)row * axis_bit(type, 1 - inner, 0);
            Reg *place = add_constant(c, slot->base, map_bits(&slot->offsets, index));
            Reg *first_row = add_constant(c, cut_rows, row);
            Reg *operands[] = {place, map, cut, first_row, position, filling_barrier(l)};
            add_step(c, STEP_EFFECT, NULL, load_text(l), 0, COUNT_OF(operands), operands);
        }
    }
}

void lower_tma_fill(Lowering *l, const Inst *inst)
{
    Code *c = l->code;
    SharedTile slot = slot_of(l, inst->args[ARG_BUFFER], inst->args[ARG_SLOT]);
    MappedArray array = moving_tile(l, inst, &slot);
    Type tile = slot_type(inst->args[ARG_BUFFER]);
    int bytes = type_bytes(&tile);
    Reg *is_first_warp = no_bit_of(c, l->warp, UINT32_MAX), *barrier = filling_barrier(l);
    open_scope(c, SCOPE_DIVERGENT);
    Reg *map = tensor_map_address(l, &array), *elected = elect_lane(l);
    open_scope(c, SCOPE_DIVERGENT);
    add_step(c, STEP_EFFECT, NULL, spell(c, "mbarrier.expect_tx.shared::cta.b64 [$], %d", bytes), 0, 1, &barrier);
    issue_boxes(l, inst, &slot, array.plan, map);
    add_if(c, elected, close_scope(c), NULL);
    add_if(c, is_first_warp, close_scope(c), NULL);
}
