/* Values as registers: finding, computing or converting a tile in the layout that a consumer asks for. */
#include "gpu/lower/arithmetic.h"
#include "gpu/lower/copies.h"
#include "gpu/lower/mma.h"
#include "gpu/lower/shared.h"

enum { KNOWN_TILES_SEARCHED = 16 };

Width width_of(Scalar scalar)
{
    return scalar == TY_I1 ? PRED : element_width(scalar_bytes(scalar));
}

Tile blank_tile(Lowering *l, const Layout *layout)
{
    return (Tile){*layout, NEW_ARRAY(l->ctx, Reg *, register_count(layout))};
}

Tile filled_tile(Lowering *l, const Layout *layout, Reg *reg)
{
    Tile tile = blank_tile(l, layout);
    for (int i = 0; i < register_count(layout); i++)
        tile.regs[i] = reg;
    return tile;
}

Tile repeated_tile(Lowering *l, const Tile *distinct, const Layout *layout)
{
    Tile tile = blank_tile(l, layout);
    FOR_SUBSETS(index, layout->registers)
        *element(&tile, index) = *element(distinct, index);
    return tile;
}

Reg *scalar_of(const Lowering *l, const Value *value)
{
    return l->values[value->id].scalar;
}

void define_scalar(Lowering *l, const Value *value, Reg *reg)
{
    l->values[value->id].scalar = reg;
}

void define(Lowering *l, const Value *value, Tile tile)
{
    l->values[value->id] = (Lowered){.scalar = tile.regs[0], .home = tile, .scope = l->code->scope};
}

static Reg *image_of_bits(Lowering *l, Reg *number, const uint32_t *bits, int count, const IndexMap *map)
{
    uint32_t image[PLACE_BITS];
    for (int i = 0; i < count; i++)
        image[i] = map ? map_bits(map, bits[i]) : bits[i];
    return linear_image(l->code, number, count, image);
}

Reg *thread_image(Lowering *l, const Layout *layout, const IndexMap *map)
{
    Reg *image = image_of_bits(l, l->thread, layout->thread, l->plan->nthread_bits, map);
    if (!thread_bits(layout, THREAD_BITS, PLACE_BITS))
        return image;
    Reg *trip = image_of_bits(l, l->counter, layout->thread + THREAD_BITS, COUNTER_BITS, map);
    if (!(image->ones & trip->ones))
        return int_add(l->code, image, trip);
    Reg *mixed = compute(l->code, B32, "xor.b32", image, trip, NULL);
    mixed->ones = image->ones | trip->ones;
    return mixed;
}

Reg *is_owner(Lowering *l, const Layout *layout)
{
    return no_bit_of(l->code, l->thread, copying_threads(layout, l->plan->nthread_bits));
}

Scope *scope_for_sharing(const Lowering *l, const Value *value)
{
    Scope *uniform = uniform_scope(l->code), *home = l->values[value->id].scope;
    for (const Scope *s = uniform; s->depth > home->depth; s = s->parent)
        if (s->flags & SCOPE_REPEATS)
            return home;
    return uniform;
}

/* ---- Requests ---- */

static Tile renamed(Lowering *l, const Tile *tile, const Layout *layout)
{
    if (layout->registers == tile->layout.registers)
        return *tile;
    Tile part = blank_tile(l, layout);
    int i = 0;
    FOR_SUBSETS(index, layout->registers)
        part.regs[i++] = *element(tile, index | layout->offset);
    return part;
}

static Tile iota(Lowering *l, const Layout *layout)
{
    Tile tile = blank_tile(l, layout);
    Reg *first = thread_image(l, layout, NULL);
    int i = 0;
    FOR_SUBSETS(index, layout->registers)
        tile.regs[i++] = add_constant(l->code, first, index | layout->offset);
    return tile;
}

static Tile view_of(Lowering *l, const Inst *inst, const Value *operand, const Layout *layout)
{
    IndexMap map = view_map(inst);
    Layout wanted = map_layout(layout, &map);
    Tile source = request(l, operand, &wanted), tile = blank_tile(l, layout);
    int i = 0;
    FOR_SUBSETS(index, layout->registers)
        tile.regs[i++] = *element(&source, map_bits(&map, index));
    return tile;
}

static Tile concatenation(Lowering *l, const Inst *inst, const Layout *layout)
{
    uint32_t second = highest_bit(axis_mask(&inst->results[0]->type, inst->attr.axis));
    if (!(second & covered_bits(layout)))
        return view_of(l, inst, inst->args[(layout->offset & second) != 0], layout);
    Tile halves[2];
    for (int half = 0; half < 2; half++)
        halves[half] = view_of(l, inst, inst->args[half], layout);
    Tile tile = blank_tile(l, layout);
    Reg *in_second = any_bit_of(l->code, thread_image(l, layout, NULL), second);
    int i = 0;
    FOR_SUBSETS(index, layout->registers) {
        tile.regs[i] =
            index & second ? halves[1].regs[i] : choose(l->code, in_second, halves[1].regs[i], halves[0].regs[i]);
        i++;
    }
    return tile;
}

Tile compute_tile(Lowering *l, const Inst *inst, const Layout *layout)
{
    const Loc *loc = l->code->loc;
    l->code->loc = inst->loc;
    Tile tile = inst->op == OP_IOTA     ? iota(l, layout)
                : inst->op == OP_CONCAT ? concatenation(l, inst, layout)
                : has_flag(inst, VIEW)  ? view_of(l, inst, inst->args[0], layout)
                                        : lower_lanewise(l, inst, layout);
    l->code->loc = loc;
    return tile;
}

/* A tile that a wgmma reads goes to shared memory anyway, and other layouts are read from there. */
static Tile converted(Lowering *l, const Value *value, const Layout *layout)
{
    const Lowered *lowered = &l->values[value->id];
    const Inst *dot = l->plan->values[value->id].staged_for;
    if (!dot || l->code->scope != lowered->scope || suits_shuffles(&lowered->home.layout, layout))
        return convert_layout(l, &lowered->home, layout, value->type.scalar);
    SharedTile copy = shared_operand(l, dot, dot->args[DOT_B] == value ? DOT_B : DOT_A);
    return read_shared(l, &copy, layout);
}

/* Moving data takes all the threads, so it happens outside any branch that only some take. */
static KnownTile moved_tile(Lowering *l, const Value *value, const Layout *layout)
{
    const Lowered *lowered = &l->values[value->id];
    Scope *scope = l->code->scope;
    KnownTile known = {.scope = scope_for_sharing(l, value)};
    l->code->scope = known.scope;
    if (l->plan->values[value->id].is_anchored)
        known.tile = converted(l, value, layout);
    else if (is_unaligned_read(value->def))
        known.tile = read_unaligned_slot(l, value->def, layout);
    else
        known.tile = from_storage(l, read_shared(l, &lowered->shared, layout), value->type.scalar);
    l->code->scope = scope;
    return known;
}

Tile request(Lowering *l, const Value *value, const Layout *layout)
{
    Lowered *lowered = &l->values[value->id];
    if (value->type.rank == 0)
        return (Tile){*layout, duplicate(l->ctx, (const void *)&lowered->scalar, sizeof(Reg *))};
    bool is_anchored = l->plan->values[value->id].is_anchored;
    if (is_anchored && layout_contains(&lowered->home.layout, layout))
        return renamed(l, &lowered->home, layout);
    int searched = 0;
    for (const KnownTile *known = lowered->known; known && searched++ < KNOWN_TILES_SEARCHED; known = known->next)
        if (scope_encloses(known->scope, l->code->scope) && layout_contains(&known->tile.layout, layout))
            return renamed(l, &known->tile, layout);

    KnownTile *known = NEW(l->ctx, KnownTile);
    if (is_anchored || stays_shared(value->def))
        *known = moved_tile(l, value, layout);
    else
        *known = (KnownTile){.tile = compute_tile(l, value->def, layout), .scope = l->code->scope};
    known->next = lowered->known;
    lowered->known = known;
    return known->tile;
}

/* ---- Vectors of elements as words ---- */

uint32_t chain_index(const Chain *chain, int position)
{
    uint32_t index = 0;
    for (int i = 0; i < chain->count; i++)
        index |= position >> i & 1 ? chain->bit[i] : 0;
    return index;
}

static int elements_per_word(const Chain *chain, int element_bytes)
{
    return min_int(1 << chain->count, max_int(1, 4 / element_bytes));
}

int words_in(const Chain *chain, int element_bytes)
{
    return (1 << chain->count) / elements_per_word(chain, element_bytes);
}

Width word_width(const Chain *chain, int element_bytes)
{
    return chain->count && element_bytes == 2 ? B32 : element_width(element_bytes);
}

const char *vector_suffix(Lowering *l, const Chain *chain, int element_bytes)
{
    int words = words_in(chain, element_bytes), bits = 8 * (element_bytes << chain->count) / words;
    return words > 1 ? spell(l->code, ".v%d.b%d", words, bits) : spell(l->code, ".b%d", bits);
}

Reg *word_of(Lowering *l, const Tile *tile, int element_bytes, uint32_t first, const Chain *chain, int index)
{
    Reg *elements[4] = {0};
    int count = elements_per_word(chain, element_bytes);
    for (int i = 0; i < count; i++)
        elements[i] = *element(tile, first | chain_index(chain, index * count + i));
    return pack(l->code, element_bytes, count, elements);
}

void set_word(Lowering *l, const Tile *tile, int element_bytes, uint32_t first, const Chain *chain, int index,
              Reg *word)
{
    int count = elements_per_word(chain, element_bytes);
    for (int i = 0; i < count; i++)
        *element(tile, first | chain_index(chain, index * count + i)) =
            count == 1 ? word : unpack(l->code, element_bytes, word, i);
}

Tile to_storage(Lowering *l, Tile tile, Scalar scalar)
{
    if (scalar != TY_I1)
        return tile;
    Tile bytes = blank_tile(l, &tile.layout);
    for (int i = 0; i < register_count(&tile.layout); i++)
        bytes.regs[i] = choose(l->code, tile.regs[i], constant(l->code, B32, 1), constant(l->code, B32, 0));
    return bytes;
}

Tile from_storage(Lowering *l, Tile tile, Scalar scalar)
{
    if (scalar != TY_I1)
        return tile;
    Tile truths = blank_tile(l, &tile.layout);
    for (int i = 0; i < register_count(&tile.layout); i++)
        truths.regs[i] = any_bit_of(l->code, tile.regs[i], 0xFF);
    return truths;
}

/* ---- Rolled loops ---- */

RolledLoop open_rolled_loop(Lowering *l, const Layout *layout, int flags)
{
    RolledLoop loop = {.outer_counter = l->counter, .trips = 1 << counter_bits_of(layout)};
    if (loop.trips == 1)
        return loop;
    l->counter = loop.counter = variable_from(l->code, constant(l->code, B32, 0));
    loop.counter->ones = (uint64_t)loop.trips - 1;
    open_scope(l->code, SCOPE_REPEATS | SCOPE_HOISTS | flags);
    rescope(l->code, 1, &loop.counter);
    if (flags & SCOPE_DIVERGENT)
        add_effect(l->code, ".pragma \"nounroll\"");
    return loop;
}

void close_rolled_loop(Lowering *l, const RolledLoop *loop)
{
    if (loop->trips == 1)
        return;
    Reg *again = compare(l->code, "lt.u", loop->counter, literal(l->code, B32, (uint64_t)loop->trips - 1));
    set_variable(l->code, loop->counter, add_constant(l->code, loop->counter, 1));
    add_loop(l->code, close_scope(l->code), again, NULL);
    l->counter = loop->outer_counter;
}

BitLoop open_bit_loop(Lowering *l, Reg *word, int bits, int taken)
{
    Code *c = l->code;
    BitLoop loop = {.left = variable_from(c, word), .outer_counter = l->counter};
    open_scope(c, SCOPE_REPEATS | SCOPE_DIVERGENT);
    rescope(c, 1, &loop.left);
    add_effect(c, ".pragma \"nounroll\"");
    loop.number = compute(c, B32, "bfind.u32", loop.left, NULL, NULL);
    loop.number->ones = low_mask(bits);
    l->counter = taken ? int_add(c, l->counter, shift_by(c, loop.number, taken)) : loop.number;
    return loop;
}

void close_bit_loop(Lowering *l, const BitLoop *loop)
{
    Code *c = l->code;
    Reg *rest = int_sub(c, loop->left, compute(c, B32, "shl.b32", constant(c, B32, 1), loop->number, NULL));
    Reg *again = any_bit_of(c, rest, UINT32_MAX);
    set_variable(c, loop->left, rest);
    add_loop(c, close_scope(c), again, NULL);
    l->counter = loop->outer_counter;
}
