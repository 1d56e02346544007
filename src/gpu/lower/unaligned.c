/* Unaligned rings, for tiles whose rows start at any address and are read into registers.
 *
 * A slot holds each row as it lies in memory: the aligned units that it overlaps, which are one more than it would
 * fill. Those can be copied asynchronously whatever the alignment, by the threads or by TMA. The reader has the tile's
 * pointers too, and adds each row's misalignment to its addresses. For words that is all, and narrower elements need
 * one shift. */
#include "gpu/lower/unaligned.h"
#include "gpu/lower/copies.h"
#include "gpu/lower/shared.h"

uint32_t period_of_shifts(const Rows *r)
{
    return lowest_bits(r->all & ~r->along, trailing_zeros((uint64_t)(r->gap / r->alignment)));
}

Rows rows_of(const Value *ring, const SharedTile *slot)
{
    const Type tile = slot_type(ring), *type = &tile;
    Rows r = {.slot = slot,
              .element_bytes = slot->element_bytes,
              .row_bytes = type->shape[slot->inner_axis] * slot->element_bytes,
              .gap = row_gap(true, ring->def->attr.by_tma),
              .along = axis_mask(type, slot->inner_axis),
              .all = tile_mask(type)};
    r.alignment = ring->def->attr.row_alignment;
    r.shifting = ring->def->attr.shifts_repeat ? period_of_shifts(&r) : r.all & ~r.along;
    FOR_BITS(bit, r.all) {
        r.rows.image[trailing_zeros(bit)] = map_bits(&slot->offsets, bit) / (uint32_t)r.row_bytes;
        r.bytes.image[trailing_zeros(bit)] = gather_bits(bit, r.along) * (uint32_t)r.element_bytes;
    }
    return r;
}

/* TMA brings the rows that are shifted alike as one box, so those lie together. */
static int row_bit_in_slot(const Inst *ring, int bits, int n)
{
    int period_bits = trailing_zeros((uint64_t)(VECTOR_BYTES / ring->attr.row_alignment));
    return ring->attr.by_tma ? (n + period_bits) % bits : unaligned_row_bit(ring, n);
}

SharedTile new_unaligned_ring(Lowering *l, const Inst *ring)
{
    const Type tile = slot_type(ring->results[0]), *type = &tile;
    SharedTile shared = {.element_bytes = scalar_bytes(type->scalar), .inner_axis = ring->attr.axis};
    uint32_t along = axis_mask(type, ring->attr.axis), all = tile_mask(type);
    /* The offsets leave out the gaps between rows. */
    uint32_t offset = (uint32_t)shared.element_bytes, across = all & ~along;
    FOR_BITS(bit, along) {
        shared.offsets.image[trailing_zeros(bit)] = offset;
        offset *= 2;
    }
    for (int n = 0, bits = count_ones(across); n < bits; n++, offset *= 2)
        shared.offsets.image[trailing_zeros(across & ~lowest_bits(across, row_bit_in_slot(ring, bits, n)))] = offset;
    shared = give_memory(l, shared, slot_bytes_of(ring->results[0]) * ring->attr.stages, "ring");
    /* At worst. Shifts make neighbours meet, and of eight rows every fourth or second starts in one bank. */
    shared.remark->ways = ring->attr.by_tma                                                    ? 1
                          : ring->attr.rows_per_read > 1 || ring->attr.row_spacing             ? 2
                          : type->shape[ring->attr.axis] * shared.element_bytes > SECTOR_BYTES ? 4
                                                                                               : 8;
    return shared;
}

static Layout with_only(Layout layout, uint32_t bits)
{
    layout.registers &= bits;
    layout.offset &= bits;
    for (int i = 0; i < PLACE_BITS; i++)
        layout.thread[i] &= bits;
    return layout;
}

Layout row_starts(const Rows *r, Layout layout)
{
    return with_only(layout, ~r->along);
}

Layout shift_sources(const Rows *r, Layout layout)
{
    return with_only(layout, r->shifting);
}

Reg *row_shift(Code *c, const Rows *r, Reg *address)
{
    return and_constant(c, low_bits_of(c, address, trailing_zeros(SECTOR_BYTES)), (uint64_t)(r->gap - r->alignment));
}

Reg *aligned_place(Lowering *l, const Rows *r, const Layout *layout, uint32_t index)
{
    Code *c = l->code;
    int pitch = r->row_bytes + r->gap;
    index |= layout->offset;
    Reg *row = mul_constant(c, thread_image(l, layout, &r->rows), pitch);
    Reg *own = int_add(c, row, thread_image(l, layout, &r->bytes));
    return add_constant(c, own, (int64_t)map_bits(&r->rows, index) * pitch + map_bits(&r->bytes, index));
}

void move_in_slot(Lowering *l, const Rows *r, bool is_write, Reg *guard, Reg *place, int bytes, Reg *data)
{
    Code *c = l->code;
    Reg *operands[3] = {data, NULL, data};
    split_address(c, int_add(c, r->slot->base, place), operands + !is_write);
    add_step(c, is_write ? STEP_EFFECT : STEP_VALUE, guard,
             spell(c, is_write ? "st.shared.b%d [$+$], $" : "ld.shared.b%d $, [$+$]", 8 * bytes), !is_write, 3,
             operands);
}

Tile read_unaligned_slot(Lowering *l, const Inst *read, const Layout *layout)
{
    Code *c = l->code;
    Rows r = rows_of(read->args[0], &l->values[read->results[0]->id].shared);
    Chain word = {0};
    FOR_BITS(bit, lowest_bits(r.along, trailing_zeros((uint64_t)(WORD_BYTES / r.element_bytes))))
        word.bit[word.count++] = bit;
    if (vector_bits_of(layout, &word) < word.count)
        word.count = 0;
    int bytes = r.element_bytes << word.count;
    Layout starts = shift_sources(&r, *layout), firsts = drop_registers(*layout, chain_mask(&word, word.count));
    Tile address = request(l, buffer_access(read).extra, &starts), tile = blank_tile(l, layout);
    Tile low = blank_tile(l, &firsts), high = blank_tile(l, &firsts);

    Access access = {.region = r.slot->region, .kind = ACCESS_READ};
    begin_access(c, access);
    FOR_SUBSETS(index, firsts.registers) {
        Reg *shift = row_shift(c, &r, *element(&address, index));
        Reg *aligned = aligned_place(l, &r, layout, index);
        Reg *place = int_add(c, aligned, and_constant(c, shift, (uint64_t)(SECTOR_BYTES - bytes)));
        move_in_slot(l, &r, false, NULL, place, bytes,
                     *element(&low, index) = variable(c, word_width(&word, r.element_bytes)));
        if (r.alignment >= bytes)
            continue;
        /* Were it left undefined, ptxas would keep its register all round the loop. */
        *element(&high, index) = variable_from(c, constant(c, B32, 0));
        Reg *straddles = any_bit_of(c, shift, WORD_BYTES - 1);
        move_in_slot(l, &r, false, straddles, add_constant(c, place, WORD_BYTES), WORD_BYTES, *element(&high, index));
    }
    end_access(c, access);
    /* These come last, since a wgmma of the trip before may still be reading the registers that they write. */
    FOR_SUBSETS(index, firsts.registers) {
        Reg *data = *element(&low, index), *next = *element(&high, index);
        if (next)
            data = compute(c, B32, "shf.r.wrap.b32", data, next,
                           shift_by(c, row_shift(c, &r, *element(&address, index)), 3));
        set_word(l, &tile, r.element_bytes, index, &word, 0, data);
    }
    return tile;
}
