/* GATHER and HISTOGRAM, which index shared memory or a warp's lanes with values known only at run time. */
#include "gpu/lower/collectives.h"
#include "gpu/lower/shared.h"

/* Each lane holds an entry. A shuffle ignores all but five bits of an index, and the table repeats in the rest. */
static void gather_by_shuffles(Lowering *l, const Inst *inst)
{
    const Value *source = inst->args[0], *result = inst->results[0];
    uint64_t last = (uint64_t)source->type.shape[inst->attr.axis] - 1;
    Layout lanes = {0}, layout = natural_layout(l->plan, result);
    for (int i = 0; last >> i; i++)
        lanes.thread[i] = axis_bit(&source->type, inst->attr.axis, i);
    Reg *entry = request(l, source, &lanes).regs[0];
    Tile indices = request(l, inst->args[1], &layout), tile = blank_tile(l, &layout);
    for (int i = 0; i < register_count(&layout); i++) {
        Reg *index = indices.regs[i];
        while (index->unmasked && (index->ones & last) == last)
            index = index->unmasked;
        tile.regs[i] = shuffle(l->code, "idx", entry, index);
    }
    define(l, result, tile);
}

static bool has_one_short_table(const Lowering *l, const Inst *gather)
{
    const Value *source = gather->args[0];
    uint32_t others = tile_mask(&source->type) & ~axis_mask(&source->type, gather->attr.axis);
    return source->type.shape[gather->attr.axis] <= WARP_SIZE &&
           !(others & ~constant_along(&l->plan->facts[source->id].proved));
}

void lower_gather(Lowering *l, const Inst *inst)
{
    if (has_one_short_table(l, inst)) {
        gather_by_shuffles(l, inst);
        return;
    }
    Code *c = l->code;
    const Value *source = inst->args[0], *result = inst->results[0];
    Scalar scalar = source->type.scalar;
    int bytes = scalar_bytes(scalar), axis = inst->attr.axis;
    Layout source_layout = natural_layout(l->plan, source), layout = natural_layout(l->plan, result);
    Tile table = to_storage(l, request(l, source, &source_layout), scalar),
         indices = request(l, inst->args[1], &layout);
    SharedTile shared = new_plain_tile(l, &source->type, bytes);
    write_shared(l, &shared, &table);

    IndexMap others = view_map(inst);
    FOR_BITS(bit, axis_mask(&result->type, axis))
        others.image[trailing_zeros(bit)] = 0;
    Reg *first = thread_image(l, &layout, &others);
    Tile tile = blank_tile(l, &layout);
    Access access = {.region = shared.region, .kind = ACCESS_READ};
    begin_access(c, access);
    FOR_SUBSETS(index, layout.registers) {
        Reg *along = and_constant(c, *element(&indices, index), (uint64_t)source->type.shape[axis] - 1);
        Reg *start = add_constant(c, first, map_bits(&others, index));
        Reg *at = int_add(c, start, mul_constant(c, along, axis_bit(&source->type, axis, 0)));
        Reg *operands[3] = {*element(&tile, index) = variable(c, element_width(bytes))};
        split_address(c, int_add(c, shared.base, mul_constant(c, at, bytes)), operands + 1);
        add_step(c, STEP_VALUE, NULL, spell(c, "ld.shared.b%d $, [$+$]", 8 * bytes), 1, 3, operands);
    }
    end_access(c, access);
    define(l, result, from_storage(l, tile, scalar));
}

void lower_histogram(Lowering *l, const Inst *inst)
{
    Code *c = l->code;
    const Value *result = inst->results[0];
    Layout input = natural_layout(l->plan, inst->args[0]), layout = natural_layout(l->plan, result);
    Tile values = request(l, inst->args[0], &input), mask = request(l, inst->args[1], &input),
         zeros = filled_tile(l, &layout, constant(c, B32, 0));
    SharedTile bins = new_plain_tile(l, &result->type, 4);
    write_shared(l, &bins, &zeros);

    Access access = {.region = bins.region, .kind = ACCESS_WRITE};
    begin_access(c, access);
    for (int i = 0; i < register_count(&input); i++) {
        Reg *in_range = compare(c, "lt.u", values.regs[i], literal(c, B32, (uint64_t)result->type.shape[0])),
            *address[2];
        split_address(c, int_add(c, bins.base, mul_constant(c, values.regs[i], 4)), address);
        add_step(c, STEP_EFFECT, both(c, both(c, mask.regs[i], is_owner(l, &input)), in_range),
                 "red.shared.add.u32 [$+$], 1", 0, 2, address);
    }
    end_access(c, access);
    define(l, result, read_shared(l, &bins, &layout));
}
