/* Raw rings, for tiles whose rows start at any address and are read into registers.
 *
 * A slot holds each row as it lies in memory: the aligned units that it overlaps, which are one more than it would
 * fill. Those can be copied asynchronously whatever the alignment. A row also keeps its place within a sector, which
 * measures faster. The reader has the tile's pointers too, and adds each row's misalignment to
 * its addresses. For words that is all, and narrower elements need one shift. */
#include "gpu/lower/lower.h"

enum { WORD_BYTES = 4, MAX_VECTOR_BITS_IN_FLIGHT = 3 };

typedef struct {
    const Value *pointer;
    const SharedTile *slot;
    int element_bytes, row_bytes;
    int alignment;        /* that is proved of each row */
    uint32_t along, all;  /* index bits: of one row, and of the tile */
    IndexMap rows, bytes; /* from an index to the number of its row, and to its distance along that */
} Rows;

static Rows rows_of(const Lowering *l, const Value *pointer, const SharedTile *slot)
{
    const Type *type = &pointer->type;
    Rows r = {.pointer = pointer,
              .slot = slot,
              .element_bytes = slot->element_bytes,
              .row_bytes = type->shape[slot->inner_axis] * slot->element_bytes,
              .along = axis_mask(type, slot->inner_axis),
              .all = tile_mask(type)};
    r.alignment =
        min_int(max_int(1 << min_int(known_zeros(l->plan->facts, pointer, r.along), 8), r.element_bytes), VECTOR_BYTES);
    FOR_BITS(bit, r.all) {
        r.rows.image[trailing_zeros(bit)] = gather_bits(bit, r.all & ~r.along);
        r.bytes.image[trailing_zeros(bit)] = gather_bits(bit, r.along) * (uint32_t)r.element_bytes;
    }
    return r;
}

SharedTile new_raw_ring(Lowering *l, const Inst *ring)
{
    const Type *type = &ring->results[0]->type;
    SharedTile shared = {.element_bytes = scalar_bytes(type->scalar), .inner_axis = ring->attr.axis};
    uint32_t along = axis_mask(type, ring->attr.axis), all = tile_mask(type);
    /* The offsets leave out the gaps between rows, and only tell which elements are neighbours. */
    FOR_BITS(bit, all)
        shared.offsets.image[trailing_zeros(bit)] =
            (gather_bits(bit, along) | gather_bits(bit, all & ~along) << count_ones(along)) *
            (uint32_t)shared.element_bytes;
    shared = give_memory(l, shared, slot_bytes(type, ring->attr.axis, true) * ring->attr.stages, "ring");
    /* At worst. Of a fragment's eight rows every fourth or second starts in one bank, and shifts make neighbours meet.
     */
    shared.remark->ways = type->shape[ring->attr.axis] * shared.element_bytes > SECTOR_BYTES ? 4 : 8;
    return shared;
}

/* The first element of each row that the layout touches. */
static Layout row_starts(const Rows *r, Layout layout)
{
    layout.registers &= ~r->along;
    layout.offset &= ~r->along;
    for (int i = 0; i < PLACE_BITS; i++)
        layout.thread[i] &= ~r->along;
    return layout;
}

static Reg *misalignment(Code *c, const Rows *r, Reg *address)
{
    return and_constant(c, low_bits_of(c, address, trailing_zeros(SECTOR_BYTES)),
                        (uint64_t)(SECTOR_BYTES - r->alignment));
}

/* Where an element would be if its row were aligned. */
static Reg *place_of(Lowering *l, const Rows *r, const Layout *layout, uint32_t index)
{
    Code *c = l->code;
    int pitch = r->row_bytes + SECTOR_BYTES;
    index |= layout->offset;
    Reg *own =
        int_add(c, mul_constant(c, thread_image(l, layout, &r->rows), pitch), thread_image(l, layout, &r->bytes));
    return add_constant(c, own, (int64_t)map_bits(&r->rows, index) * pitch + map_bits(&r->bytes, index));
}

static void move_shared(Lowering *l, const Rows *r, bool is_write, Reg *guard, Reg *place, int bytes, Reg *data)
{
    Code *c = l->code;
    Reg *operands[3] = {data, NULL, data};
    split_address(c, int_add(c, r->slot->base, place), operands + !is_write);
    add_step(c, is_write ? STEP_EFFECT : STEP_VALUE, guard,
             spell(c, is_write ? "st.shared.b%d [$+$], $" : "ld.shared.b%d $, [$+$]", 8 * bytes), !is_write, 3,
             operands);
}

/* ---- Filling ---- */

/* The threads take the `first` bits before the others, and never the `own` ones. */
static Layout dealt_out(const Lowering *l, uint32_t bits, uint32_t own, uint32_t first)
{
    Layout layout = {.registers = bits};
    for (int i = 0; i < l->plan->nthread_bits; i++) {
        uint32_t left = layout.registers & ~own;
        layout.thread[i] = lowest_bit(left & first ? left & first : left);
        layout.registers ^= layout.thread[i];
    }
    return layout;
}

typedef struct {
    Layout layout;
    Tile address, mask, regular; /* of the rows that it touches */
    Reg *owns, *any_irregular;
} Share;

static Share share_of(Lowering *l, const Rows *r, const Inst *fill, Layout layout)
{
    Layout starts = row_starts(r, layout);
    Share s = {.layout = layout,
               .address = request(l, r->pointer, &starts),
               .mask = request(l, fill->args[ARG_MASK], &starts),
               .regular = regular_rows(l, fill, &starts, r->along),
               .owns = is_owner(l, &layout)};
    s.any_irregular = both(l->code, s.owns, negation(l->code, all_of(l->code, &s.regular)));
    return s;
}

/* The aligned unit that holds the byte `distance` past an element, and where it goes. */
typedef struct {
    Reg *address, *place;
} Unit;

static Unit unit_at(Lowering *l, const Rows *r, const Share *s, uint32_t index, int distance)
{
    Code *c = l->code;
    Reg *start = *element(&s->address, index), *half = and_constant(c, misalignment(c, r, start), VECTOR_BYTES);
    Reg *along = add_constant(c, thread_image(l, &s->layout, &r->bytes), map_bits(&r->bytes, index) + distance);
    return (Unit){and_constant(c, step_address(c, start, along, 1), 0 - (uint64_t)VECTOR_BYTES),
                  int_add(c, add_constant(c, place_of(l, r, &s->layout, index), distance), half)};
}

static void copy_unit(Lowering *l, const Rows *r, const Share *s, uint32_t index, int distance, Reg *guard)
{
    Code *c = l->code;
    Unit unit = unit_at(l, r, s, index, distance);
    Reg *wanted = choose(c, *element(&s->mask, index), constant(c, B32, VECTOR_BYTES), constant(c, B32, 0));
    start_async_copy(l, both(c, both(c, s->owns, *element(&s->regular, index)), guard),
                     int_add(c, r->slot->base, unit.place), unit.address, VECTOR_BYTES, true, wanted);
}

static void copy_start_of_unit(Lowering *l, const Rows *r, const Inst *fill, Unit unit, Reg *bytes)
{
    Code *c = l->code;
    Reg *data[VECTOR_BYTES];
    for (int at = 0; at < VECTOR_BYTES; at += r->element_bytes) {
        data[at] = variable_from(c, constant(c, element_width(r->element_bytes), 0));
        move_global(l, fill, compare(c, "gt.u", bytes, constant(c, B32, (uint64_t)at)),
                    add_constant(c, unit.address, at), 8 * r->element_bytes, 1, &data[at]);
    }
    for (int at = 0; at < VECTOR_BYTES; at += r->element_bytes)
        move_shared(l, r, true, NULL, add_constant(c, unit.place, at), r->element_bytes, data[at]);
}

/* Unless the next trip reads on, the array may end within a row's last unit. A cp.async can be told how much to read,
 * but compute-sanitizer reports the whole unit all the same. */
static void copy_last_units(Lowering *l, const Rows *r, const Inst *fill, const Share *s)
{
    Code *c = l->code;
    Layout lasts = s->layout;
    lasts.offset = r->along;
    Tile followed = request(l, fill->args[ARG_FOLLOWED], &lasts);
    FOR_SUBSETS(index, s->layout.registers) {
        Reg *overhang = and_constant(c, misalignment(c, r, *element(&s->address, index)), VECTOR_BYTES - 1);
        Reg *overhangs = any_bit_of(c, overhang, UINT32_MAX);
        Reg *is_whole = either(c, *element(&followed, index), negation(c, *element(&s->mask, index)));
        copy_unit(l, r, s, index, r->row_bytes, both(c, overhangs, is_whole));
        Reg *is_cut =
            both(c, both(c, s->owns, *element(&s->regular, index)), both(c, overhangs, negation(c, is_whole)));
        open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
        copy_start_of_unit(l, r, fill, unit_at(l, r, s, index, r->row_bytes), overhang);
        add_if(c, is_cut, close_scope(c), NULL);
    }
}

/* A trip takes one element of every vector, so that only the first waits for memory. */
static void copy_elements(Lowering *l, const Rows *r, const Inst *fill, const Share *s, uint32_t unit)
{
    Code *c = l->code;
    open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
    uint32_t kept = lowest_bits(s->layout.registers & ~unit, MAX_VECTOR_BITS_IN_FLIGHT);
    Layout layout = roll_registers(s->layout, rollable_bits(l, fill) & ~kept);
    RolledLoop loop = open_rolled_loop(l, &layout, SCOPE_DIVERGENT);
    Share some = share_of(l, r, fill, layout);
    Tile tile = load_elements(l, fill, &layout);
    FOR_SUBSETS(index, layout.registers) {
        Reg *place = int_add(c, place_of(l, r, &layout, index), misalignment(c, r, *element(&some.address, index)));
        move_shared(l, r, true, negation(c, *element(&some.regular, index)), place, r->element_bytes,
                    *element(&tile, index));
    }
    close_rolled_loop(l, &loop);
    add_if(c, s->any_irregular, close_scope(c), NULL);
}

/* The reader takes whole words, so the rest of those at the two ends of a row must hold something. */
static void complete_words(Lowering *l, const Rows *r, const Share *s)
{
    Code *c = l->code;
    open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
    FOR_SUBSETS(index, s->layout.registers) {
        Reg *shift = misalignment(c, r, *element(&s->address, index)),
            *into_word = and_constant(c, shift, WORD_BYTES - 1);
        Reg *word = int_add(c, place_of(l, r, &s->layout, index), and_constant(c, shift, SECTOR_BYTES - WORD_BYTES));
        Reg *guard = both(c, negation(c, *element(&s->regular, index)), any_bit_of(c, into_word, UINT32_MAX));
        for (int at = 0; at < WORD_BYTES; at += r->element_bytes) {
            Reg *is_before = compare(c, "gt.u", into_word, constant(c, B32, (uint64_t)at));
            Reg *end = choose(c, is_before, constant(c, B32, 0), constant(c, B32, (uint64_t)r->row_bytes));
            move_shared(l, r, true, guard, add_constant(c, int_add(c, word, end), at), r->element_bytes,
                        constant(c, B32, 0));
        }
    }
    add_if(c, s->any_irregular, close_scope(c), NULL);
}

void fill_raw_slot(Lowering *l, const Inst *fill, const SharedTile *slot)
{
    Code *c = l->code;
    Rows r = rows_of(l, fill->args[ARG_POINTER], slot);
    uint32_t unit = lowest_bits(r.along, trailing_zeros((uint64_t)(VECTOR_BYTES / r.element_bytes)));
    Share units = share_of(l, &r, fill, dealt_out(l, r.all, unit, r.along));
    Share ends = share_of(l, &r, fill, dealt_out(l, r.all & ~r.along, 0, 0));
    FOR_SUBSETS(index, units.layout.registers & ~unit)
        copy_unit(l, &r, &units, index, 0, truth(c, true));
    copy_last_units(l, &r, fill, &ends);
    if (!is_truth(units.any_irregular, false))
        copy_elements(l, &r, fill, &units, unit);
    if (!is_truth(ends.any_irregular, false) && r.alignment < WORD_BYTES)
        complete_words(l, &r, &ends);
}

/* ---- Reading ---- */

Tile read_raw_slot(Lowering *l, const Inst *read, const Layout *layout)
{
    Code *c = l->code;
    Rows r = rows_of(l, read->args[READ_POINTER], &l->values[read->results[0]->id].shared);
    Chain word = {0};
    FOR_BITS(bit, lowest_bits(r.along, trailing_zeros((uint64_t)(WORD_BYTES / r.element_bytes))))
        word.bit[word.count++] = bit;
    if (vector_bits_of(layout, &word) < word.count)
        word.count = 0;
    int bytes = r.element_bytes << word.count;
    Layout starts = row_starts(&r, *layout), firsts = drop_registers(*layout, chain_mask(&word, word.count));
    Tile address = request(l, r.pointer, &starts), tile = blank_tile(l, layout);
    Tile low = blank_tile(l, &firsts), high = blank_tile(l, &firsts);

    Access access = {.region = r.slot->region, .kind = ACCESS_READ};
    begin_access(c, access);
    FOR_SUBSETS(index, firsts.registers) {
        Reg *shift = misalignment(c, &r, *element(&address, index));
        Reg *place =
            int_add(c, place_of(l, &r, layout, index), and_constant(c, shift, (uint64_t)(SECTOR_BYTES - bytes)));
        move_shared(l, &r, false, NULL, place, bytes,
                    *element(&low, index) = variable(c, word_width(&word, r.element_bytes)));
        if (r.alignment >= bytes)
            continue;
        /* Were it left undefined, the assembler would keep its register all round the loop. */
        *element(&high, index) = variable_from(c, constant(c, B32, 0));
        move_shared(l, &r, false, any_bit_of(c, shift, WORD_BYTES - 1), add_constant(c, place, WORD_BYTES), WORD_BYTES,
                    *element(&high, index));
    }
    end_access(c, access);
    /* These come last, since a wgmma of the trip before may still be reading the registers that they write. */
    FOR_SUBSETS(index, firsts.registers) {
        Reg *data = *element(&low, index), *next = *element(&high, index);
        if (next)
            data = compute(c, B32, "shf.r.wrap.b32", data, next,
                           shift_by(c, misalignment(c, &r, *element(&address, index)), 3));
        set_word(l, &tile, r.element_bytes, index, &word, 0, data);
    }
    return tile;
}
