/* BOX_LOAD and BOX_STORE by TMA, through shared memory. What TMA would fault on or get wrong, such
 * as a store over a ragged edge, the threads copy instead, in a cold loop. */
#include "gpu/lower/global.h"
#include "gpu/lower/shared.h"
#include "gpu/lower/sync.h"
#include "gpu/lower/tma.h"

enum { MAX_ROUND_BYTES = 32768, PANEL_BYTES = 128 };

typedef struct {
    const Inst *inst; /* a BOX_LOAD, a BOX_STORE or a STORE */
    const Type *type;
    bool is_store;
    uint32_t rounds; /* the index bits along which the tile takes turns in `shared` */
    uint32_t boxes;  /* and those along which one round takes several instructions */
    SharedTile shared;
    MappedArray array; /* its axes are the tile's from the last, then any others */
    Reg *is_described;
} BoxCopy;

static const MapAxis *tile_axis(const BoxCopy *b, int axis)
{
    return &b->array.axes[b->type->rank - 1 - axis];
}

/* ---- Cutting the tile ---- */

static Type cut_into_rounds(const Lowering *l, BoxCopy *b, const Layout *layout)
{
    Type part = *b->type;
    int bytes = scalar_bytes(part.scalar),
        most = is_persistent(l->schedule)
                   ? min_int(MAX_ROUND_BYTES / l->schedule->partitions.ctas_per_sm, round_bytes(l))
                   : MAX_ROUND_BYTES;
    for (int axis = part.rank - 1; b->is_store && axis >= 0; axis--) {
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
    return inst->attr.by_tma && inst->op != OP_BOX_LOAD && l->schedule->partitions.has_producer && is_in_loop(inst);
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
        if (b->is_store)
            holds = both(c, holds, is_within(c, axis->offset, 0, MAX_MAP_EXTENT - MAX_TILE_ELEMENTS));
    }
    if (!b->is_store)
        return holds;
    Reg *end = add_constant(c, b->array.axes[0].offset, b->type->shape[b->type->rank - 1]),
        *extent = b->array.axes[0].extent;
    Reg *ends_on_unit = no_bit_of(c, extent, within_unit), *is_inside = compare(c, "le.s", end, extent);
    return both(c, holds, either(c, ends_on_unit, is_inside));
}

const char *tma_load_opcode(Lowering *l, int rank)
{
    bool is_local = has(l->schedule->target, HAS_LOCAL_TMA);
    if (is_local)
        l->code->version = max_int(l->code->version, LOCAL_TMA_PTX);
    return spell(l->code, "cp.async.bulk.tensor.%dd.shared::%s.global.mbarrier::complete_tx::bytes", rank,
                 is_local ? "cta" : "cluster");
}

/* `barrier` is NULL for a store. */
static void issue_boxes(Lowering *l, const BoxCopy *b, uint32_t round, Reg *map, Reg *barrier)
{
    Code *c = l->code;
    int rank = b->array.plan->rank;
    const char *place_in_map = vector_text(c, rank);
    const char *text =
        barrier ? spell(c, "%s [$], [$, %s], [$]", tma_load_opcode(l, rank), place_in_map)
                : spell(c, "cp.async.bulk.tensor.%dd.global.shared::cta.bulk_group [$, %s], [$]", rank, place_in_map);
    FOR_SUBSETS(box, b->boxes) {
        Reg *operands[MAX_MAP_RANK + 3], *place = add_constant(c, b->shared.base, map_bits(&b->shared.offsets, box));
        int count = 0;
        if (barrier)
            operands[count++] = place;
        operands[count++] = map;
        for (int i = 0, axis = b->type->rank - 1; i < rank; i++, axis--)
            operands[count++] = add_constant(c, resize(c, b->array.axes[i].offset, B32, false),
                                             axis < 0 ? 0 : gather_bits(round | box, axis_mask(b->type, axis)));
        operands[count++] = barrier ? barrier : place;
        add_step(c, STEP_EFFECT, NULL, text, 0, count, operands);
    }
}

/* One thread sees the load through, and the barrier that follows tells the others. */
static void load_boxes(Lowering *l, const BoxCopy *b, Reg *map, Reg *barrier)
{
    Code *c = l->code;
    add_step(c, STEP_EFFECT, NULL, "mbarrier.init.shared::cta.b64 [$], 1", 0, 1, &barrier);
    add_effect(c, "fence.proxy.async.shared::cta");
    add_step(c, STEP_EFFECT, NULL,
             spell(c, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$], %d", b->shared.region->bytes), 0, 1, &barrier);
    issue_boxes(l, b, 0, map, barrier);
    wait_for_phase(l, barrier, constant(c, B32, 0));
    add_step(c, STEP_EFFECT, NULL, "mbarrier.inval.shared::cta.b64 [$]", 0, 1, &barrier);
}

/* ---- By the threads ---- */

static Reg *spread_bits(Code *c, Reg *number, uint32_t bits, const IndexMap *map)
{
    uint32_t images[MAX_TILE_BITS];
    int count = 0;
    FOR_BITS(bit, bits)
        images[count++] = map ? map_bits(map, bit) : bit;
    return linear_image(c, number, count, images);
}

/* The element that comes `number`-th in its round. */
static void copy_element(Lowering *l, const BoxCopy *b, uint32_t round, Reg *number)
{
    Code *c = l->code;
    int bytes = b->shared.element_bytes;
    uint32_t kept = tile_mask(b->type) & ~b->rounds;
    Reg *index = add_constant(c, spread_bits(c, number, kept, NULL), round);
    Reg *inside = truth(c, true), *address = scalar_of(l, b->inst->args[BOX_BASE]);
    for (int axis = 0; axis < b->type->rank; axis++) {
        uint32_t mask = axis_mask(b->type, axis);
        Reg *within =
            resize(c, shift_by(c, and_constant(c, index, mask), mask ? -trailing_zeros(mask) : 0), B64, false);
        Reg *position = int_add(c, tile_axis(b, axis)->offset, within);
        inside = both(c, inside, compare(c, "ge.s", position, constant(c, B64, 0)));
        inside = both(c, inside, compare(c, "lt.s", position, tile_axis(b, axis)->extent));
        if (axis < b->type->rank - 1)
            position = int_mul(c, position, tile_axis(b, axis)->stride);
        address = step_address(c, address, position, bytes);
    }
    Reg *place = int_add(c, b->shared.base, spread_bits(c, number, kept, &b->shared.offsets));
    Reg *value =
        b->is_store ? variable(c, element_width(bytes)) : variable_from(c, scalar_of(l, b->inst->args[BOX_VALUE]));
    const char *from = b->is_store ? "shared" : "global", *to = b->is_store ? "global" : "shared";
    add_step(c, STEP_VALUE, b->is_store ? NULL : inside, spell(c, "ld.%s.b%d $, [$]", from, 8 * bytes), 1, 2,
             (Reg *[]){value, b->is_store ? place : address});
    add_step(c, STEP_EFFECT, b->is_store ? inside : NULL, spell(c, "st.%s.b%d [$], $", to, 8 * bytes), 0, 2,
             (Reg *[]){b->is_store ? address : place, value});
}

static void copy_by_threads(Lowering *l, const BoxCopy *b, uint32_t round)
{
    Code *c = l->code;
    int threads = 1 << l->plan->nthread_bits;
    Reg *count = constant(c, B32, (uint64_t)(b->shared.region->bytes / b->shared.element_bytes));
    Reg *number = variable_from(c, and_constant(c, l->thread, b->shared.region->bytes / b->shared.element_bytes - 1U));
    open_scope(c, SCOPE_REPEATS | SCOPE_DIVERGENT);
    rescope(c, 1, &number);
    add_effect(c, ".pragma \"nounroll\"");
    copy_element(l, b, round, number);
    Reg *next = add_constant(c, number, threads), *again = compare(c, "lt.u", next, count);
    set_variable(c, number, next);
    add_loop(c, close_scope(c), again, NULL);
}

/* A STORE falls back on its own pointers and mask, which hold even where its description does not. */
static void store_by_pointers(Lowering *l, const BoxCopy *b, uint32_t round)
{
    Layout layout = dealt_layout(tile_mask(b->type) & ~b->rounds, l->plan->nthread_bits);
    layout.offset = round;
    layout = roll_registers(layout, layout.registers);
    RolledLoop loop = open_rolled_loop(l, &layout, SCOPE_DIVERGENT);
    Vectors v = cut_into_vectors(l, b->inst, &layout, 0);
    Tile tile = move_from_shared(l, &b->shared, &layout);
    for (int i = 0; i < register_count(&layout); i++)
        move_global(l, b->inst, v.mask.regs[i], v.address.regs[i], 8 * v.element_bytes, 1, &tile.regs[i]);
    close_rolled_loop(l, &loop);
}

/* ---- Either way ---- */

static void copy_round(Lowering *l, const BoxCopy *b, uint32_t round, Reg *barrier)
{
    Code *c = l->code;
    Reg *by_tma = suits_tma(l, b), *leads = both(c, no_bit_of(c, l->warp, UINT32_MAX), by_tma);
    open_scope(c, SCOPE_DIVERGENT);
    Reg *map = tensor_map_address(l, &b->array), *elected = elect_lane(l);
    open_scope(c, SCOPE_DIVERGENT);
    if (b->is_store) {
        issue_boxes(l, b, round, map, NULL);
        add_effect(c, "cp.async.bulk.commit_group");
    } else {
        load_boxes(l, b, map, barrier);
    }
    add_if(c, elected, close_scope(c), NULL);
    add_if(c, leads, close_scope(c), NULL);
    Reg *by_threads = negation(c, by_tma);
    open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
    (b->inst->op == OP_STORE ? store_by_pointers : copy_by_threads)(l, b, round);
    if (b->is_store)
        add_effect(c, "fence.proxy.async.global");
    add_if(c, by_threads, close_scope(c), NULL);
}

/* The axis that leads from an argument to an array inside it. */
static void reach_array(Lowering *l, BoxCopy *b)
{
    Code *c = l->code;
    Reg *distance = int_sub(c, b->array.base, scalar_of(l, l->kernel->body->params[b->array.plan->base]));
    Reg *steps = shift_by(c, distance, -trailing_zeros(VECTOR_BYTES));
    b->is_described = both(c, b->is_described, is_within(c, steps, 0, MAX_MAP_EXTENT - 1));
    b->array.axes[b->type->rank] =
        (MapAxis){constant(c, B64, MAX_MAP_EXTENT),
                  constant(c, B64, (uint64_t)VECTOR_BYTES / scalar_bytes(b->type->scalar)), steps};
}

static BoxCopy plan_copy(Lowering *l, const Inst *inst, const Layout *layout)
{
    BoxCopy b = {.inst = inst, .type = box_type(inst), .is_store = inst->op == OP_BOX_STORE};
    b.array = (MappedArray){.plan = NEW(l->ctx, TensorMapPlan),
                            .base = scalar_of(l, inst->args[BOX_BASE]),
                            .element = b.type->scalar,
                            .user = inst,
                            .versions = 1};
    ENSURE(l->ctx, describe_box_array(l->kernel, inst, b.array.plan));
    b.is_described = no_bit_of(l->code, b.array.base, VECTOR_BYTES - 1);
    for (int axis = 0; axis < b.type->rank; axis++) {
        Value *const *args = inst->args + BOX_AXES + axis * BOX_ARGS_PER_AXIS;
        b.array.axes[b.type->rank - 1 - axis] =
            (MapAxis){scalar_of(l, args[BOX_EXTENT]), scalar_of(l, args[BOX_STRIDE]),
                      resize(l->code, scalar_of(l, args[BOX_OFFSET]), B64, true)};
    }
    if (b.array.plan->rank > b.type->rank)
        reach_array(l, &b);
    Type part = cut_into_rounds(l, &b, layout);
    lay_out(l, &b, &part);
    b.array.shared_bytes = b.shared.region->bytes;
    return b;
}

void lower_box_load(Lowering *l, const Inst *inst)
{
    Code *c = l->code;
    const Value *result = inst->results[0];
    Layout layout = natural_layout(l->plan, result);
    BoxCopy b = plan_copy(l, inst, &layout);
    Region *mbarrier = shared_region(c, MBARRIER_BYTES, MBARRIER_BYTES);
    const Access writes[] = {{.region = b.shared.region, .kind = ACCESS_WRITE},
                             {.region = mbarrier, .kind = ACCESS_WRITE}};
    for (int i = 0; i < COUNT_OF(writes); i++)
        begin_access(c, writes[i]);
    copy_round(l, &b, 0, compute(c, B32, "add.s32", l->shared_base, mbarrier->offset, NULL));
    for (int i = 0; i < COUNT_OF(writes); i++)
        end_access(c, writes[i]);
    define(l, result, read_shared(l, &b.shared, &layout));
    if (b.array.plan->swizzle_bytes) {
        l->values[result->id].copy = b.shared;
        l->values[result->id].copy_scope = c->scope;
    }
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
    add_effect(c, avoids_earlier_stores(b->inst) ? "cp.async.bulk.wait_group.read 0" : "cp.async.bulk.wait_group 0");
    if (stays)
        end_access(c, read);
    FOR_SUBSETS(round, b->rounds) {
        Layout part = drop_registers(layout, b->rounds);
        part.offset = round;
        Tile tile = request(l, value, &part);
        write_shared(l, &b->shared, &tile);
        begin_access(c, read);
        copy_round(l, b, round, NULL);
        if (!stays || round != b->rounds)
            finish_box_stores(l);
        end_access(c, read);
    }
}

void lower_box_store(Lowering *l, const Inst *inst)
{
    Layout layout = natural_layout(l->plan, inst->args[BOX_VALUE]);
    BoxCopy b = plan_copy(l, inst, &layout);
    store_rounds(l, &b, inst->args[BOX_VALUE]);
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
    BoxCopy b = {.inst = inst, .type = &value->type, .is_store = true, .array.plan = plan->map};
    Type part = cut_into_rounds(l, &b, &layout);
    Layout coalesced = access_layout(l->plan, inst);
    Vectors v = cut_into_vectors(l, inst, &coalesced, trailing_zeros(VECTOR_BYTES));
    note_vectors(l, &v);
    lay_out(l, &b, &part);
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
