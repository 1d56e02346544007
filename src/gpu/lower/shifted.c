/* Vectors at addresses that are not multiples of their size.
 *
 * Such a vector is the end of one aligned unit and the start of the next. Each bit of the misalignment is one stage of
 * a shifter, and owns one naturally aligned piece of the overhang: for 16 bytes at 14 past a boundary, pieces of 8, 4
 * and 2 bytes. Nothing past the vector's end is read, and nothing outside it is written.
 *
 * A load takes units of 8 bytes: one more instruction for the cache, but a stage less for the shifter. */
#include "gpu/lower/global.h"

enum { LOAD_UNIT = 8 };

static Reg *round_down(Code *c, Reg *address, int multiple)
{
    return and_constant(c, address, 0 - (uint64_t)multiple);
}

static Reg *misalignment(Code *c, const Vectors *v, Reg *address, int unit)
{
    return and_constant(c, low_bits_of(c, address, trailing_zeros((uint64_t)unit)), (uint64_t)(unit - v->alignment));
}

/* A select that needs no predicate. Where one predicate both guards a load and steers selects, ptxas 12.8 to 13.4
 * may lose it, and give all of a thread's vectors the shift of the last. */
static Reg *choose_by_bit(Code *c, Reg *x, int bit, Reg *if_set, Reg *if_clear)
{
    Reg *distance = shift_by(c, and_constant(c, x, (uint64_t)bit), 5 - trailing_zeros((uint64_t)bit));
    return compute(c, B32, "shf.r.clamp.b32", if_clear, if_set, distance);
}

static void move_piece(Lowering *l, const Vectors *v, Reg *guard, Reg *address, int bytes, Reg *const *words)
{
    move_global(l, v->inst, guard, address, 8 * min_int(bytes, 4), max_int(bytes / 4, 1), words);
}

static int load_unit(const Vectors *v)
{
    return min_int(v->bytes, max_int(v->alignment, LOAD_UNIT));
}

static void load_overhang(Lowering *l, const Vectors *v, PendingLoad *load, Reg *address)
{
    Code *c = l->code;
    /* A piece that is not loaded is not used, but in a loop ptxas would keep its register for good. */
    bool needs_zeros = v->alignment == 1;
    for (const Scope *scope = c->scope; scope; scope = scope->parent)
        needs_zeros |= scope->flags & SCOPE_REPEATS;
    for (int bytes = v->alignment; bytes < load_unit(v); bytes *= 2) {
        Reg **piece = &load->overhang[trailing_zeros((uint64_t)bytes)];
        *piece = needs_zeros ? variable_from(c, constant(c, B32, 0)) : variable(c, B32);
        Reg *applies = any_bit_of(c, load->shift, (uint64_t)bytes);
        move_piece(l, v, applies, add_constant(c, round_down(c, address, 2 * bytes), v->bytes), bytes, piece);
    }
}

PendingLoad start_load(Lowering *l, const Vectors *v, uint32_t first, Reg *guard, const Tile *others)
{
    Code *c = l->code;
    PendingLoad load = {0};
    int count = words_in(&v->vector, v->element_bytes), unit = load_unit(v), per_unit = count * unit / v->bytes;
    Reg *address = *element(&v->address, first), *start = v->alignment < unit ? round_down(c, address, unit) : address;
    for (int i = 0; i < count; i++)
        load.words[i] = is_truth(guard, true)
                            ? variable(c, word_width(&v->vector, v->element_bytes))
                            : variable_from(c, word_of(l, others, v->element_bytes, first, &v->vector, i));
    for (int i = 0; i < count; i += per_unit)
        move_global(l, v->inst, guard, add_constant(c, start, i * v->bytes / count), 8 * v->bytes / count, per_unit,
                    load.words + i);
    if (v->alignment < unit) {
        load.shift = choose(c, guard, misalignment(c, v, address, unit), constant(c, B32, 0));
        load_overhang(l, v, &load, address);
    }
    return load;
}

static void shift_down(Code *c, const Vectors *v, const PendingLoad *load, Reg **words)
{
    int count = v->bytes / 4;
    for (int i = 0; load->overhang[2] && i < count; i++)
        words[i] = choose_by_bit(c, load->shift, 4, i + 1 < count ? words[i + 1] : load->overhang[2], words[i]);
    if (v->alignment >= 4)
        return;
    Reg *last = load->overhang[1];
    if (v->alignment == 1) {
        Reg *distance = shift_by(c, and_constant(c, load->shift, 2), 3);
        Reg *placed = compute(c, B32, "shl.b32", unhurried(c, load->overhang[0]), distance, NULL);
        last = compute(c, B32, "or.b32", last, placed, NULL);
    }
    for (int i = 0; i < count; i++)
        words[i] = compute(c, B32, "shf.r.wrap.b32", words[i], i + 1 < count ? words[i + 1] : last,
                           shift_by(c, load->shift, 3));
}

void finish_load(Lowering *l, const Vectors *v, const PendingLoad *load, const Tile *tile, uint32_t first)
{
    Reg *words[4] = {0};
    int count = words_in(&v->vector, v->element_bytes);
    for (int i = 0; i < count; i++)
        words[i] = unhurried(l->code, load->words[i]);
    if (load->shift)
        shift_down(l->code, v, load, words);
    for (int i = 0; i < count; i++)
        set_word(l, tile, v->element_bytes, first, &v->vector, i, words[i]);
}

/* ---- Stores ----
 * A lane whose vector continues its neighbour's takes over the neighbour's overhang, and writes one whole unit. Only
 * the two ends of such a run of lanes write pieces. */

static Reg *from_previous_lane(Code *c, Reg *x)
{
    return shuffle(c, "up", x, constant(c, B32, 1));
}

static Reg *of_next_lane(Lowering *l, Reg *p)
{
    Code *c = l->code;
    Reg *ballot = vote_ballot(c, p);
    Reg *next = compute(c, B32, "shl.b32", constant(c, B32, 2), and_constant(c, l->thread, WARP_SIZE - 1), NULL);
    return compare(c, "ne.b", compute(c, B32, "and.b32", ballot, next, NULL), constant(c, B32, 0));
}

/* Move the vector up by `shift` bytes, a stage at a time. Where `ends_run`, store what falls off the top. */
static void shift_up(Lowering *l, const Vectors *v, Reg *address, Reg *shift, Reg *ends_run, Reg **words)
{
    Code *c = l->code;
    int count = v->bytes / 4;
    for (int bytes = v->alignment; bytes < v->bytes; bytes *= 2) {
        Reg *applies = any_bit_of(c, shift, (uint64_t)bytes), *incoming[2];
        int moved = max_int(bytes / 4, 1);
        Reg **top = words + count - moved, *high_bytes = bytes < 4 ? shift_by(c, *top, 8 * bytes - 32) : NULL;
        Reg *aligned = bytes > v->alignment ? round_down(c, address, bytes) : address;
        Reg *place = add_constant(c, aligned, v->bytes - bytes);
        move_piece(l, v, both(c, ends_run, applies), place, bytes, high_bytes ? &high_bytes : top);
        for (int i = 0; i < moved; i++)
            incoming[i] = from_previous_lane(c, top[i]);
        for (int i = count - 1; i >= 0; i--) {
            Reg *below = i >= moved ? words[i - moved] : incoming[i];
            words[i] = bytes >= 4 ? choose_by_bit(c, shift, bytes, below, words[i])
                                  : compute(c, B32, "shf.l.wrap.b32", below, words[i],
                                            shift_by(c, and_constant(c, shift, (uint64_t)bytes), 3));
        }
    }
}

/* The top `size` bytes of the unit, largest piece first. */
static void store_head(Lowering *l, const Vectors *v, Reg *unit, Reg *size, Reg *starts_run, Reg **words)
{
    Code *c = l->code;
    for (int bytes = v->bytes / 2; bytes >= v->alignment; bytes /= 2) {
        Reg *applies = any_bit_of(c, size, (uint64_t)bytes);
        Reg *below_taken =
            xor_constant(c, and_constant(c, size, (uint64_t)(v->bytes - 2 * bytes)), (uint64_t)(v->bytes - bytes));
        int half = max_int(bytes / 4, 1);
        Reg *upper[] = {bytes < 4 ? shift_by(c, words[0], -8 * bytes) : words[half], bytes == 8 ? words[3] : NULL};
        Reg *place = step_address(c, unit, below_taken, 1);
        move_piece(l, v, both(c, starts_run, applies), place, bytes, upper);
        for (int i = 0; i < half; i++)
            words[i] = choose_by_bit(c, size, bytes, words[i], upper[i]);
    }
}

void store_shifted(Lowering *l, const Vectors *v, Reg *address, Reg *guard, Reg *const *data)
{
    Code *c = l->code;
    Reg *words[4] = {0};
    for (int i = 0; i < v->bytes / 4; i++)
        words[i] = data[i];
    Reg *shift = misalignment(c, v, address, v->bytes), *unit = round_down(c, address, v->bytes);
    Reg *end = choose(c, guard, add_constant(c, address, v->bytes), constant(c, B64, 0));
    Reg *continues = both(c, guard, compare(c, "eq.b", from_previous_lane(c, end), address));
    shift_up(l, v, address, shift, both(c, guard, negation(c, of_next_lane(l, continues))), words);
    Reg *is_whole = either(c, continues, both(c, guard, no_bit_of(c, shift, UINT32_MAX)));
    move_piece(l, v, is_whole, unit, v->bytes, words);
    Reg *head_bytes = int_sub(c, constant(c, B32, (uint64_t)v->bytes), shift);
    store_head(l, v, unit, head_bytes, both(c, guard, negation(c, is_whole)), words);
}
