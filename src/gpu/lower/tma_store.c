/* Stores by TMA, through shared memory. What TMA would fault on or get wrong, such as a store over a ragged edge, the
 * threads make instead, in a cold loop. */
#include "gpu/lower/global.h"
#include "gpu/lower/shared.h"
#include "gpu/lower/sync.h"
#include "gpu/lower/tma.h"

enum { MAX_ROUND_BYTES = 32768, PANEL_BYTES = 128 };

typedef struct {
    const Inst *inst;
    const Type *type;
    uint32_t rounds; /* the index bits along which the tile takes turns in `shared` */
    uint32_t boxes;  /* and those along which one round takes several instructions */
    SharedTile shared;
    MappedArray array; /* its axes are the tile's from the last, then any others */
    Reg *is_described;
} BoxCopy;

/* ---- Cutting the tile ---- */

static Type cut_into_rounds(const Lowering *l, BoxCopy *b, const Layout *layout)
{
    Type part = *b->type;
    int bytes = scalar_bytes(part.scalar),
        most = is_persistent(l->schedule)
                   ? min_int(MAX_ROUND_BYTES / l->schedule->partitions.ctas_per_sm, round_bytes(l))
                   : MAX_ROUND_BYTES;
    for (int axis = part.rank - 1; axis >= 0; axis--) {
        int least = axis == part.rank - 1 ? PANEL_BYTES / bytes : SWIZZLE_ROWS;
        while (type_elements(&part) * bytes > most && part.shape[axis] > least &&
               highest_bit(axis_mask(b->type, axis) & ~b->rounds) & layout->registers) {
            b->rounds |= highest_bit(axis_mask(b->type, axis) & ~b->rounds);
            part.shape[axis] /= 2;
        }
    }
    return part;
}

/* Where a producer keeps the rings busy, a store needs memory of its own anyway, and may as well drain from it while
 * the next tile is computed. */
static bool lingers(const Lowering *l, const Inst *inst)
{
    return inst->attr.by_tma && l->schedule->partitions.has_producer && is_in_loop(inst);
}

bool has_lingering_store(const Lowering *l, const Block *block)
{
    FOR_INSTS(inst, block)
        if (lingers(l, inst))
            return true;
    return false;
}

/* All that are of its size take turns in one staging buffer. */
static SharedTile in_staging(Lowering *l, SharedTile shared, int bytes)
{
    const SharedTile *staging = &l->tma->staging;
    if (!staging->region || staging->region->bytes != bytes)
        return l->tma->staging = give_memory(l, shared, bytes, "operand");
    shared.region = staging->region;
    shared.remark = staging->remark;
    shared.origin = staging->origin;
    shared.base = compute(l->code, B32, "add.s32", l->shared_base, shared.region->offset, NULL);
    return shared;
}

SharedTile borrow_staging(Lowering *l, SharedTile shared, int bytes)
{
    shared = in_staging(l, shared, bytes);
    finish_box_stores(l);
    end_access(l->code, (Access){.region = shared.region, .kind = ACCESS_READ});
    return shared;
}

static SharedTile panels_for(Lowering *l, const BoxCopy *b, const Type *part)
{
    return lingers(l, b->inst) ? in_staging(l, swizzled_panels(part, part->rank - 1), type_bytes(part))
                               : new_operand_tile(l, part, part->rank - 1, 1);
}

/* A box must be contiguous in shared memory: a panel, or as many whole axes of a plain tile as fit. */
static void lay_out(Lowering *l, BoxCopy *b, const Type *part)
{
    int last = part->rank - 1, bytes = scalar_bytes(part->scalar);
    bool has_panels = type_elements(part) / part->shape[last] >= SWIZZLE_ROWS, is_whole = true;
    SharedTile shared = has_panels ? panels_for(l, b, part) : new_plain_tile(l, part, bytes);
    b->array.plan->swizzle_bytes = shared.swizzle_bytes > VECTOR_BYTES ? shared.swizzle_bytes : 0;
    for (int axis = last; axis >= 0; axis--) {
        bool is_row = has_panels && axis == last;
        int extent = is_row ? shared.swizzle_bytes / bytes : is_whole ? min_int(part->shape[axis], MAX_BOX_EXTENT) : 1;
        uint32_t bits = axis_mask(b->type, axis) & ~b->rounds;
        b->array.plan->box[last - axis] = extent;
        b->boxes |= bits ^ lowest_bits(bits, trailing_zeros((uint64_t)extent));
        is_whole &= is_row || extent == part->shape[axis];
    }
    b->shared = shared;
    b->shared.offsets = (IndexMap){0};
    uint32_t kept = tile_mask(b->type) & ~b->rounds;
    FOR_BITS(bit, kept)
        b->shared.offsets.image[trailing_zeros(bit)] = map_bits(&shared.offsets, gather_bits(bit, kept));
}

/* ---- By TMA ---- */

static Reg *is_within(Code *c, Reg *x, uint64_t least, uint64_t most)
{
    if (x->is_constant)
        return truth(c, x->bits >= least && x->bits <= most);
    return compare(c, "le.u", add_constant(c, x, -(int64_t)least), constant(c, B64, most - least));
}

/* It may be null, for an empty array, and no tensor map can hold that. */
static Reg *mapped_base(const Lowering *l, const MappedArray *array)
{
    return array->plan->base == MADE_BY_KERNEL ? array->base : scalar_of(l, l->kernel->body->params[array->plan->base]);
}

static Reg *suits_tma(Lowering *l, const BoxCopy *b)
{
    Code *c = l->code;
    uint64_t within_unit = (uint64_t)(VECTOR_BYTES / b->shared.element_bytes) - 1;
    Reg *holds = both(c, b->is_described, any_bit_of(c, mapped_base(l, &b->array), UINT64_MAX));
    for (int i = 0; i < b->array.plan->rank; i++) {
        const MapAxis *axis = &b->array.axes[i];
        holds = both(c, holds, is_within(c, axis->extent, 1, MAX_MAP_EXTENT));
        holds = both(c, holds, no_bit_of(c, i ? axis->stride : axis->offset, within_unit));
        if (i)
            holds = both(c, holds, is_within(c, axis->stride, 1, UINT32_MAX));
        holds = both(c, holds, is_within(c, axis->offset, 0, MAX_MAP_EXTENT - MAX_TILE_ELEMENTS));
    }
    Reg *end = add_constant(c, b->array.axes[0].offset, b->type->shape[b->type->rank - 1]),
        *extent = b->array.axes[0].extent;
    Reg *ends_on_unit = no_bit_of(c, extent, within_unit), *is_inside = compare(c, "le.s", end, extent);
    return both(c, holds, either(c, ends_on_unit, is_inside));
}

static void issue_boxes(Lowering *l, const BoxCopy *b, uint32_t round, Reg *map)
{
    Code *c = l->code;
    int rank = b->array.plan->rank;
    const char *text =
        spell(c, "cp.async.bulk.tensor.%dd.global.shared::cta.bulk_group [$, %s], [$]", rank, vector_text(c, rank));
    FOR_SUBSETS(box, b->boxes) {
        Reg *operands[MAX_MAP_RANK + 2] = {map};
        operands[1 + rank] = add_constant(c, b->shared.base, map_bits(&b->shared.offsets, box));
        for (int i = 0, axis = b->type->rank - 1; i < rank; i++, axis--)
            operands[1 + i] = add_constant(c, resize(c, b->array.axes[i].offset, B32, false),
                                           axis < 0 ? 0 : gather_bits(round | box, axis_mask(b->type, axis)));
        add_step(c, STEP_EFFECT, NULL, text, 0, 2 + rank, operands);
    }
    add_effect(c, "cp.async.bulk.commit_group");
}

/* ---- By the threads ---- */

/* The store's own pointers and mask hold even where its description does not. */
static void store_by_pointers(Lowering *l, const BoxCopy *b, uint32_t round)
{
    Layout layout = dealt_layout(tile_mask(b->type) & ~b->rounds, l->plan->nthread_bits);
    layout.offset = round;
    layout = roll_registers(layout, layout.registers);
    RolledLoop loop = open_rolled_loop(l, &layout, SCOPE_DIVERGENT);
    Tile tile = move_from_shared(l, &b->shared, &layout);
    store_elements(l, b->inst, &tile);
    close_rolled_loop(l, &loop);
}

/* ---- Either way ---- */

static void copy_round(Lowering *l, const BoxCopy *b, uint32_t round)
{
    Code *c = l->code;
    Reg *by_tma = suits_tma(l, b), *leads = both(c, no_bit_of(c, l->warp, UINT32_MAX), by_tma);
    open_scope(c, SCOPE_DIVERGENT);
    Reg *map = tensor_map_address(l, &b->array), *elected = elect_lane(l);
    open_scope(c, SCOPE_DIVERGENT);
    issue_boxes(l, b, round, map);
    add_if(c, elected, close_scope(c), NULL);
    add_if(c, leads, close_scope(c), NULL);
    Reg *by_threads = negation(c, by_tma);
    open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
    store_by_pointers(l, b, round);
    add_effect(c, "fence.proxy.async.global");
    add_if(c, by_threads, close_scope(c), NULL);
}

void finish_box_stores(Lowering *l)
{
    add_effect(l->code, "cp.async.bulk.wait_group.read 0");
}

static void store_rounds(Lowering *l, const BoxCopy *b, const Value *value)
{
    Code *c = l->code;
    Layout layout = natural_layout(l->plan, value);
    Access read = {.region = b->shared.region, .kind = ACCESS_READ};
    bool stays = lingers(l, b->inst);
    read.region->async_reader = true;
    read.region->is_permanent = stays;
    l->tma->has_lingering_store |= stays;
    /* Earlier stores may be to the same place. */
    add_effect(c, plan_of_store(l->schedule, b->inst)->avoids_earlier ? "cp.async.bulk.wait_group.read 0"
                                                                      : "cp.async.bulk.wait_group 0");
    if (stays)
        end_access(c, read);
    FOR_SUBSETS(round, b->rounds) {
        Layout part = drop_registers(layout, b->rounds);
        part.offset = round;
        Tile tile = request(l, value, &part);
        write_shared(l, &b->shared, &tile);
        begin_access(c, read);
        copy_round(l, b, round);
        if (!stays || round != b->rounds)
            finish_box_stores(l);
        end_access(c, read);
    }
}

/* An axis that adds nothing to the address, such as an offset that is 0, needs no stride that a map can have. */
static MapAxis without_idle_stride(Code *c, MapAxis axis)
{
    Reg *no_stride = no_bit_of(c, axis.stride, UINT64_MAX), *no_offset = no_bit_of(c, axis.offset, UINT64_MAX);
    Reg *is_idle = either(c, no_stride, no_offset);
    axis.stride = choose(c, is_idle, constant(c, B64, VECTOR_BYTES), axis.stride);
    axis.offset = choose(c, is_idle, constant(c, B64, 0), axis.offset);
    return axis;
}

void lower_tma_store(Lowering *l, const Inst *inst)
{
    const StorePlan *plan = plan_of_store(l->schedule, inst);
    const Value *value = inst->args[ARG_VALUE];
    Layout layout = natural_layout(l->plan, value);
    BoxCopy b = {.inst = inst, .type = &value->type};
    b.array = (MappedArray){.plan = plan->map,
                            .base = plan->box ? scalar_of(l, plan->box->args[BOX_BASE]) : NULL,
                            .element_bytes = scalar_bytes(value->type.scalar),
                            .user = inst,
                            .versions = 1};
    Type part = cut_into_rounds(l, &b, &layout);
    Layout coalesced = access_layout(l->plan, inst);
    Vectors v = cut_into_vectors(l, inst, &coalesced, trailing_zeros(VECTOR_BYTES));
    note_vectors(l, &v);
    lay_out(l, &b, &part);
    b.array.shared_bytes = b.shared.region->bytes;
    b.is_described = both(l->code, scalar_of(l, plan->exact), scalar_of(l, plan->enabled));
    for (int i = 0; i < b.array.plan->rank; i++) {
        const StoreAxis *axis = &plan->axes[i];
        b.array.axes[i] = (MapAxis){axis->extent ? scalar_of(l, axis->extent) : constant(l->code, B64, MAX_MAP_EXTENT),
                                    scalar_of(l, axis->stride), scalar_of(l, axis->offset)};
        if (i >= b.type->rank)
            b.array.axes[i] = without_idle_stride(l->code, b.array.axes[i]);
        if (axis->start)
            b.is_described = both(l->code, b.is_described,
                                  compare(l->code, "le.s", scalar_of(l, axis->start), b.array.axes[i].offset));
    }
    store_rounds(l, &b, value);
}
