/* The copies that fill an unaligned ring. A tile that is a rectangle takes a few instructions for each unit of 16
 * bytes, and any other has its rows' addresses computed and tested one by one. */
#include "gpu/lower/copies.h"
#include "gpu/lower/global.h"
#include "gpu/lower/unaligned.h"

enum { MAX_VECTOR_BITS_IN_FLIGHT = 3 };

/* Sixteen aligned bytes, and where they go. */
typedef struct {
    Reg *address, *place;
} Unit;

static uint32_t unit_bits(const Rows *r)
{
    return lowest_bits(r->along, trailing_zeros((uint64_t)(VECTOR_BYTES / r->element_bytes)));
}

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

/* Eight neighbouring lanes take rows that are neighbours in the slot. */
static Layout row_for_each_thread(const Lowering *l, const Rows *r)
{
    uint32_t first = 0;
    FOR_BITS(bit, r->all & ~r->along)
        first |= map_bits(&r->rows, bit) < 8 ? bit : 0;
    return dealt_out(l, r->all & ~r->along, 0, first);
}

static void copy_start_of_unit(Lowering *l, const Rows *r, const Inst *fill, Unit unit, Reg *bytes)
{
    Code *c = l->code;
    Reg *data[VECTOR_BYTES];
    for (int at = 0; at < VECTOR_BYTES; at += r->element_bytes) {
        data[at] = variable_from(c, constant(c, element_width(r->element_bytes), 0));
        Reg *wanted = compare(c, "gt.u", bytes, constant(c, B32, (uint64_t)at));
        move_global(l, fill, wanted, add_constant(c, unit.address, at), 8 * r->element_bytes, 1, &data[at]);
    }
    for (int at = 0; at < VECTOR_BYTES; at += r->element_bytes)
        move_in_slot(l, r, true, NULL, add_constant(c, unit.place, at), r->element_bytes, data[at]);
}

/* ---- By a tile of pointers ---- */

typedef struct {
    Layout layout;
    Tile address, shift, mask, regular; /* of the rows that it touches */
    Reg *owns, *any_irregular;
} Share;

static Share share_of(Lowering *l, const Rows *r, const Inst *fill, Layout layout)
{
    Code *c = l->code;
    Layout starts = row_starts(r, layout), sources = shift_sources(r, layout);
    Share s = {.layout = layout, .shift = blank_tile(l, &starts), .regular = blank_tile(l, &starts)};
    s.address = request(l, fill->args[ARG_POINTER], &starts);
    s.mask = request(l, fill->args[ARG_MASK], &starts);
    Tile regular = regular_rows(l, fill, &starts, r->along), source = request(l, fill->args[ARG_POINTER], &sources);
    FOR_SUBSETS(index, starts.registers) {
        Reg *own = row_shift(c, r, *element(&s.address, index)), *shift = row_shift(c, r, *element(&source, index));
        *element(&s.shift, index) = shift;
        *element(&s.regular, index) =
            both(c, *element(&regular, index), own == shift ? truth(c, true) : compare(c, "eq.b", own, shift));
    }
    s.owns = is_owner(l, &layout);
    s.any_irregular = both(c, s.owns, negation(c, all_of(c, &s.regular)));
    return s;
}

/* The unit that holds the byte `distance` past an element. */
static Unit unit_at(Lowering *l, const Rows *r, const Share *s, uint32_t index, int distance)
{
    Code *c = l->code;
    Reg *start = *element(&s->address, index), *half = and_constant(c, *element(&s->shift, index), VECTOR_BYTES);
    Reg *along = add_constant(c, thread_image(l, &s->layout, &r->bytes), map_bits(&r->bytes, index) + distance);
    Reg *address = and_constant(c, step_address(c, start, along, 1), 0 - (uint64_t)VECTOR_BYTES);
    return (Unit){address, int_add(c, add_constant(c, aligned_place(l, r, &s->layout, index), distance), half)};
}

static void copy_unit(Lowering *l, const Rows *r, const Share *s, uint32_t index, int distance, Reg *guard)
{
    Code *c = l->code;
    Unit unit = unit_at(l, r, s, index, distance);
    Reg *wanted = choose(c, *element(&s->mask, index), constant(c, B32, VECTOR_BYTES), constant(c, B32, 0));
    Reg *copies = both(c, both(c, s->owns, *element(&s->regular, index)), guard);
    start_async_copy(l, copies, int_add(c, r->slot->base, unit.place), unit.address, VECTOR_BYTES, true, wanted);
}

/* Unless the next trip reads on, the array may end within a row's last unit. A cp.async can be told how much to read,
 * but compute-sanitizer reports the whole unit all the same. */
static void copy_last_units(Lowering *l, const Rows *r, const Inst *fill, const Share *s)
{
    Code *c = l->code;
    Layout lasts = s->layout;
    lasts.offset = r->along;
    Tile followed = request(l, buffer_access(fill).extra, &lasts);
    FOR_SUBSETS(index, s->layout.registers) {
        Reg *overhang = and_constant(c, *element(&s->shift, index), VECTOR_BYTES - 1);
        Reg *overhangs = any_bit_of(c, overhang, UINT32_MAX);
        Reg *is_whole = either(c, *element(&followed, index), negation(c, *element(&s->mask, index)));
        copy_unit(l, r, s, index, r->row_bytes, both(c, overhangs, is_whole));
        Reg *copies = both(c, s->owns, *element(&s->regular, index));
        Reg *is_cut = both(c, copies, both(c, overhangs, negation(c, is_whole)));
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
        Reg *aligned = aligned_place(l, r, &layout, index);
        Reg *place = int_add(c, aligned, *element(&some.shift, index));
        move_in_slot(l, r, true, negation(c, *element(&some.regular, index)), place, r->element_bytes,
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
        Reg *shift = *element(&s->shift, index), *into_word = and_constant(c, shift, WORD_BYTES - 1);
        Reg *aligned = aligned_place(l, r, &s->layout, index);
        Reg *word = int_add(c, aligned, and_constant(c, shift, SECTOR_BYTES - WORD_BYTES));
        Reg *is_irregular = negation(c, *element(&s->regular, index));
        Reg *guard = both(c, is_irregular, any_bit_of(c, into_word, UINT32_MAX));
        for (int at = 0; at < WORD_BYTES; at += r->element_bytes) {
            Reg *is_before = compare(c, "gt.u", into_word, constant(c, B32, (uint64_t)at));
            Reg *end = choose(c, is_before, constant(c, B32, 0), constant(c, B32, (uint64_t)r->row_bytes));
            move_in_slot(l, r, true, guard, add_constant(c, int_add(c, word, end), at), r->element_bytes,
                         constant(c, B32, 0));
        }
    }
    add_if(c, s->any_irregular, close_scope(c), NULL);
}

void fill_unaligned_slot(Lowering *l, const Inst *fill, const SharedTile *slot)
{
    Code *c = l->code;
    Rows r = rows_of(fill->args[ARG_BUFFER], slot);
    uint32_t unit = unit_bits(&r);
    Share units = share_of(l, &r, fill, dealt_out(l, r.all, unit, r.along));
    Share ends = share_of(l, &r, fill, row_for_each_thread(l, &r));
    FOR_SUBSETS(index, units.layout.registers & ~unit)
        copy_unit(l, &r, &units, index, 0, truth(c, true));
    copy_last_units(l, &r, fill, &ends);
    if (!is_truth(units.any_irregular, false))
        copy_elements(l, &r, fill, &units, unit);
    if (!is_truth(ends.any_irregular, false) && r.alignment < WORD_BYTES)
        complete_words(l, &r, &ends);
}

/* ---- By a rectangle ---- */

typedef struct {
    Lowering *l;
    const Inst *inst;
    Rows r;
    IndexMap numbers;    /* from an index to the number of its row in the array */
    Reg *start, *stride; /* 64 bits, in bytes */
    /* These are NULL for a whole tile that the array goes on past. */
    Reg *height, *length; /* in rows and in bytes */
    Reg *is_followed;
} Rectangle;

static Reg *number(Code *c, int64_t value)
{
    return constant(c, B32, (uint64_t)value);
}

static Reg *row_number(const Rectangle *t, const Layout *layout, uint32_t index)
{
    return add_constant(t->l->code, thread_image(t->l, layout, &t->numbers), map_bits(&t->numbers, index));
}

static Reg *row_address(const Rectangle *t, const Layout *layout, uint32_t index)
{
    Code *c = t->l->code;
    return int_add(c, t->start, int_mul(c, resize(c, row_number(t, layout, index), B64, false), t->stride));
}

/* Rows that are whole sectors apart have one shift, so their units differ by what is the same in all threads. */
static Unit unit_of(const Rectangle *t, const Layout *layout, uint32_t index, Reg *distance)
{
    Lowering *l = t->l;
    Code *c = l->code;
    const Rows *r = &t->r;
    uint32_t shifting = period_of_shifts(r);
    Reg *row = row_address(t, layout, index & shifting), *half = and_constant(c, row_shift(c, r, row), VECTOR_BYTES);
    Reg *along = int_add(c, thread_image(l, layout, &r->bytes), distance);
    Reg *first = and_constant(c, int_add(c, row, resize(c, along, B64, false)), 0 - (uint64_t)VECTOR_BYTES);
    Reg *address = int_add(c, first, mul_constant(c, t->stride, map_bits(&t->numbers, index & ~shifting)));
    Reg *place = int_add(c, int_add(c, aligned_place(l, r, layout, index), distance), half);
    return (Unit){add_constant(c, address, map_bits(&r->bytes, index)), place};
}

static void start_unit(const Rectangle *t, Reg *guard, Unit unit, Reg *bytes)
{
    start_async_copy(t->l, guard, int_add(t->l->code, t->r.slot->base, unit.place), unit.address, VECTOR_BYTES, true,
                     bytes);
}

static Reg *is_wanted(const Rectangle *t, const Layout *layout, uint32_t index)
{
    return compare(t->l->code, "lt.s", row_number(t, layout, index), t->height);
}

/* Whatever its shift, a row ends within the two units from this distance on. All others are whole or empty. */
static Reg *end_of_rows(const Rectangle *t)
{
    return and_constant(t->l->code, t->length, 0 - (uint64_t)VECTOR_BYTES);
}

static void copy_inner_units(const Rectangle *t)
{
    Lowering *l = t->l;
    Code *c = l->code;
    Layout layout = dealt_out(l, t->r.all, unit_bits(&t->r), t->r.along);
    FOR_SUBSETS(index, layout.registers & ~unit_bits(&t->r)) {
        Reg *guard = is_owner(l, &layout), *is_whole = truth(c, true);
        if (t->length) {
            Reg *along = add_constant(c, thread_image(l, &layout, &t->r.bytes), map_bits(&t->r.bytes, index));
            Reg *is_inside = compare(c, "lt.s", along, end_of_rows(t));
            is_whole = both(c, is_inside, is_wanted(t, &layout, index));
            guard = both(c, guard, compare(c, "gt.u", int_sub(c, along, end_of_rows(t)), number(c, VECTOR_BYTES)));
        }
        Unit unit = unit_of(t, &layout, index, number(c, 0));
        start_unit(t, guard, unit, choose(c, is_whole, number(c, VECTOR_BYTES), number(c, 0)));
    }
}

static Reg *overhang_of(const Rectangle *t, const Layout *layout, uint32_t index)
{
    return and_constant(t->l->code, row_shift(t->l->code, &t->r, row_address(t, layout, index)), VECTOR_BYTES - 1);
}

/* As in `copy_last_units`, but a row is followed by the next, so only the last may have to go by elements. */
static void copy_cut_end(const Rectangle *t, const Layout *layout, uint32_t index)
{
    Lowering *l = t->l;
    Code *c = l->code;
    Reg *owns = is_owner(l, layout), *full = number(c, t->r.row_bytes), *wanted = is_wanted(t, layout, index);
    Reg *is_last = compare(c, "eq.b", add_constant(c, row_number(t, layout, index), 1), t->height);
    Reg *overhang = overhang_of(t, layout, index), *tail = and_constant(c, t->length, VECTOR_BYTES - 1);
    Reg *left = choose(c, wanted, int_add(c, overhang, tail), number(c, 0));
    Reg *end = end_of_rows(t), *next = add_constant(c, end, VECTOR_BYTES);
    Reg *fills_one = compare(c, "gt.u", left, number(c, VECTOR_BYTES));
    Reg *rest = choose(c, fills_one, add_constant(c, left, -VECTOR_BYTES), left);
    Reg *ends_array = both(c, is_last, negation(c, t->is_followed));
    Reg *goes_by_elements = both(c, ends_array, any_bit_of(c, rest, VECTOR_BYTES - 1));
    /* The unit in which the row ends, and the other of the two. */
    Unit last = unit_of(t, layout, index, choose(c, fills_one, next, end));
    start_unit(t, both(c, owns, negation(c, goes_by_elements)), last, rest);
    Unit other = unit_of(t, layout, index, choose(c, fills_one, end, next));
    Reg *other_bytes = choose(c, fills_one, number(c, VECTOR_BYTES), number(c, 0));
    start_unit(t, both(c, owns, compare(c, "lt.u", end, full)), other, other_bytes);

    /* The reader shifts a row that has wrapped by another amount, so all of its place must hold something. */
    Unit spare = unit_of(t, layout, index, full);
    start_unit(t, both(c, owns, compare(c, "lt.u", next, full)), spare, number(c, 0));
    if (t->r.gap > VECTOR_BYTES) {
        Reg *is_shifted = any_bit_of(c, row_shift(c, &t->r, row_address(t, layout, index)), VECTOR_BYTES);
        Reg *unfilled = choose(c, is_shifted, number(c, 0), add_constant(c, full, VECTOR_BYTES));
        spare.place = int_add(c, aligned_place(l, &t->r, layout, index), unfilled);
        start_unit(t, both(c, owns, negation(c, wanted)), spare, number(c, 0));
    }

    Reg *is_slow = both(c, owns, goes_by_elements);
    open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
    copy_start_of_unit(l, &t->r, t->inst, last, rest);
    add_if(c, is_slow, close_scope(c), NULL);
}

static Rectangle rectangle_of(Lowering *l, const Inst *inst, const SharedTile *slot)
{
    Code *c = l->code;
    const Value *ring = inst->args[ARG_BUFFER];
    int bytes = slot->element_bytes, inner = slot->inner_axis;
    Rectangle t = {.l = l, .inst = inst, .r = rows_of(ring, slot)};
    t.start =
        step_address(c, scalar_of(l, inst->args[RECTANGLE_ARRAY]), scalar_of(l, inst->args[RECTANGLE_OFFSET]), bytes);
    t.stride = mul_constant(c, scalar_of(l, inst->args[RECTANGLE_STRIDE]), bytes);
    FOR_BITS(bit, t.r.all)
        t.numbers.image[trailing_zeros(bit)] = gather_bits(bit, t.r.all & ~t.r.along);

    const Value *height = inst->args[RECTANGLE_WANTED + 1 - inner], *width = inst->args[RECTANGLE_WANTED + inner];
    Type type = slot_type(ring);
    if (is_constant(height, type.shape[1 - inner]) && is_constant(width, type.shape[inner]) &&
        is_constant(inst->args[ROWS_FOLLOWED], 1))
        return t;
    t.height = choose(c, any_bit_of(c, scalar_of(l, width), UINT32_MAX), scalar_of(l, height), number(c, 0));
    t.length = mul_constant(c, scalar_of(l, width), bytes);
    t.is_followed = scalar_of(l, inst->args[ROWS_FOLLOWED]);
    return t;
}

void fill_unaligned_rectangle(Lowering *l, const Inst *inst, const SharedTile *slot)
{
    Code *c = l->code;
    Rectangle t = rectangle_of(l, inst, slot);
    copy_inner_units(&t);
    Layout ends = row_for_each_thread(l, &t.r);
    FOR_SUBSETS(index, ends.registers) {
        if (t.length) {
            copy_cut_end(&t, &ends, index);
        } else {
            Reg *owns = is_owner(l, &ends), *overhangs = any_bit_of(c, overhang_of(&t, &ends, index), UINT32_MAX);
            Unit unit = unit_of(&t, &ends, index, number(c, t.r.row_bytes));
            start_unit(&t, both(c, owns, overhangs), unit, number(c, VECTOR_BYTES));
        }
    }
}
