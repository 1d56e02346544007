/* Loads and stores of global memory: whole vectors where they are regular, and a cold path of single elements for the
 * threads whose vectors are not. */
#include "analysis/effects.h"
#include "gpu/lower/global.h"
#include "gpu/lower/tma.h"

enum {
    ANY_WIDTH = 4,
    MAX_WORDS = 4, /* of a vector */
    FEW_VECTORS = 2,
    MAX_ROLLED_BITS = 5, /* a word has a bit for each vector */
    MAX_TRIP_BITS = 2,
};

Access global_access(Lowering *l, const Inst *access, const Layout *layout, AccessKind kind)
{
    const Value *pointer = access->args[ARG_POINTER];
    AliasSet arrays = alias_set(l->kernel, pointer);
    void **region = map_slot(l->ctx, &l->global->regions, &arrays, sizeof arrays);
    if (!*region)
        *region = duplicate(l->ctx, &(Region){.arrays = arrays}, sizeof(Region));
    if (kind == ACCESS_READ && copying_threads(layout, l->plan->nthread_bits))
        return (Access){*region, kind, NULL};
    const struct {
        Layout layout;
        uint32_t pointer;
    } key = {*layout, (uint32_t)pointer->id};
    void **owner = map_slot(l->ctx, &l->global->owners, &key, sizeof key);
    if (!*owner)
        *owner = NEW(l->ctx, char);
    return (Access){*region, kind, *owner};
}

static const char *qualifier(const Inst *access)
{
    static const char *const caches[] = {"", ".ca", ".cg", ".cs", ".cv", ".wb", ".wt"};
    static const char *const evictions[] = {"", ".L1::evict_first", ".L1::evict_last"};
    if (access->attr.is_volatile)
        return ".volatile";
    return access->attr.cache ? caches[access->attr.cache] : evictions[access->attr.eviction];
}

/* What tells L2 how long to keep the access's lines, or NULL. */
static Reg *cache_policy(Code *c, const Inst *access)
{
    static const char *const priorities[] = {NULL, "evict_first", "evict_last"};
    const char *priority = access->attr.is_volatile ? NULL : priorities[access->attr.eviction];
    return priority ? compute(c, B64, spell(c, "createpolicy.fractional.L2::%s.b64 $, 1.0", priority), NULL, NULL, NULL)
                    : NULL;
}

void move_global(Lowering *l, const Inst *access, Reg *guard, Reg *address, int bits, int count, Reg *const *data)
{
    Code *c = l->code;
    bool is_store = access->op == OP_STORE;
    Reg *operands[MAX_WORDS + 3], *policy = cache_policy(c, access);
    operands[count + 2] = policy;
    split_address(c, address, is_store ? operands : operands + count);
    for (int i = 0; i < count; i++)
        operands[is_store ? 2 + i : i] = data[i];
    const char *vector = count == 1 ? "" : count == 2 ? ".v2" : ".v4", *list = count == 1 ? "$" : vector_text(c, count);
    const char *text =
        spell(c, is_store ? "st.global%s%s%s.b%d [$+$], %s%s" : "ld.global%s%s%s.b%d %s, [$+$]%s", qualifier(access),
              policy ? ".L2::cache_hint" : "", vector, bits, list, policy ? ", $" : "");
    StepKind kind = is_store || access->attr.is_volatile ? STEP_EFFECT : STEP_VALUE;
    add_step(c, kind, guard, text, is_store ? 0 : count, count + 2 + (policy != NULL), operands);
}

static Vectors cut_for_registers(Lowering *l, const Inst *access, const Layout *layout)
{
    Vectors v = cut_into_vectors(l, access, layout, ANY_WIDTH);
    if (v.alignment < v.bytes && !can_shift(access, v.bytes))
        return cut_into_vectors(l, access, layout, trailing_zeros((uint64_t)(v.alignment / v.element_bytes)));
    return v;
}

static Tile stored_value(Lowering *l, const Inst *access, const Layout *layout)
{
    const Value *value = access->args[ARG_VALUE];
    return to_storage(l, request(l, value, layout), value->type.scalar);
}

/* ---- Single elements: the fallback of every access, copy and TMA store ---- */

static void move_elements(Lowering *l, const Vectors *v, const Tile *tile)
{
    for (int i = 0; i < register_count(&tile->layout); i++)
        move_global(l, v->inst, v->mask.regs[i], v->address.regs[i], 8 * v->element_bytes, 1, &tile->regs[i]);
}

Tile load_elements(Lowering *l, const Inst *access, const Layout *layout)
{
    Vectors v = cut_into_vectors(l, access, layout, 0);
    Tile others = stored_value(l, access, layout), tile = blank_tile(l, layout);
    for (int i = 0; i < register_count(layout); i++)
        tile.regs[i] = variable_from(l->code, others.regs[i]);
    move_elements(l, &v, &tile);
    return tile;
}

void store_elements(Lowering *l, const Inst *access, const Tile *tile)
{
    Vectors v = cut_into_vectors(l, access, &tile->layout, 0);
    move_elements(l, &v, tile);
}

/* ---- Irregular vectors ----
 * A thread goes through its own in a loop, so that the code for single elements stands once. ptxas cannot
 * share the loop's addresses and masks with anything, which also keeps them from occupying registers outside it. */

typedef struct {
    Layout layout; /* of the vector in hand */
    uint32_t bits; /* the index bits that `number` stands for */
    Reg *number;
} Straggler;

/* `data` has the words of each vector in turn. */
typedef void Mover(Lowering *l, const Vectors *v, const Straggler *straggler, Reg **data);

static Reg **words_at(const Vectors *v, Reg **data, uint32_t first)
{
    return data + MAX_WORDS * (size_t)gather_bits(first, v->address.layout.registers);
}

static Reg *is_in_hand(Code *c, const Straggler *s, uint32_t index)
{
    return s->bits ? compare(c, "eq.b", s->number, literal(c, B32, gather_bits(index, s->bits))) : truth(c, true);
}

static Reg *irregular_set(Code *c, const Vectors *v, const Straggler *s)
{
    Reg *set = constant(c, B32, 0);
    FOR_SUBSETS(index, s->bits)
        set = int_add(c, set,
                      choose(c, *element(&v->regular, s->layout.offset | index), constant(c, B32, 0),
                             constant(c, B32, 1U << gather_bits(index, s->bits))));
    return set;
}

static void move_in_a_loop(Lowering *l, const Vectors *v, Straggler s, Mover *move, Reg **data)
{
    BitLoop loop = open_bit_loop(l, irregular_set(l->code, v, &s), count_ones(s.bits), counter_bits_of(&v->layout));
    s.number = loop.number;
    move(l, v, &s, data);
    close_bit_loop(l, &loop);
}

static void move_irregular(Lowering *l, const Vectors *v, Reg *guard, Mover *move, Reg **data)
{
    Code *c = l->code;
    if (is_truth(v->is_regular, true))
        return;
    /* For so few loads, the loop would need more registers than the rest of a small kernel. */
    bool pays = v->inst->op == OP_STORE || register_count(&v->address.layout) > FEW_VECTORS;
    uint32_t bits = pays ? lowest_bits(rollable_bits(l, v->inst) & v->address.layout.registers, MAX_ROLLED_BITS) : 0;
    uint32_t rest = v->address.layout.registers & ~bits;
    Reg *any_irregular = both(c, guard, negation(c, v->is_regular));
    open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
    if (bits && v->inst->op == OP_LOAD)
        prefetch_irregular(l, v);
    FOR_SUBSETS(first, rest) {
        Straggler s = {.layout = roll_registers(drop_registers(v->layout, rest), bits), .bits = bits};
        s.layout.offset |= first;
        Reg *all_regular = truth(c, true);
        FOR_SUBSETS(index, bits)
            all_regular = both(c, all_regular, *element(&v->regular, first | index));
        Reg *is_needed = negation(c, all_regular);
        if (rest)
            open_scope(c, SCOPE_DIVERGENT);
        if (bits)
            move_in_a_loop(l, v, s, move, data);
        else
            move(l, v, &s, data);
        if (rest)
            add_if(c, is_needed, close_scope(c), NULL);
    }
    add_if(c, any_irregular, close_scope(c), NULL);
}

/* ---- Loads ---- */

static void load_straggler(Lowering *l, const Vectors *v, const Straggler *s, Reg **data)
{
    Tile tile = load_elements(l, v->inst, &s->layout);
    FOR_SUBSETS(index, s->bits) {
        Reg **words = words_at(v, data, s->layout.offset | index), *is_this = is_in_hand(l->code, s, index);
        for (int i = 0; i < words_in(&v->vector, v->element_bytes); i++)
            add_step(l->code, STEP_VALUE, is_this, spell(l->code, "mov.b%d", width_bits(words[i]->width)), 1, 2,
                     (Reg *[]){words[i], word_of(l, &tile, v->element_bytes, 0, &v->vector, i)});
    }
}

static Tile load_tile(Lowering *l, const Inst *inst, const Layout *layout)
{
    Code *c = l->code;
    Vectors v = cut_for_registers(l, inst, layout);
    note_vectors(l, &v);
    Tile others = stored_value(l, inst, layout);
    int count = register_count(&v.address.layout);
    PendingLoad *loads = NEW_ARRAY(l->ctx, PendingLoad, count), *load = loads;
    Reg **data = NEW_ARRAY(l->ctx, Reg *, MAX_WORDS * count);
    Access access = global_access(l, inst, layout, ACCESS_READ);
    begin_access(c, access);
    FOR_SUBSETS(first, v.address.layout.registers)
        *load++ = start_load(l, &v, first, both(c, *element(&v.mask, first), *element(&v.regular, first)), &others);
    for (int i = 0; i < MAX_WORDS * count; i++)
        data[i] = loads[i / MAX_WORDS].words[i % MAX_WORDS];
    /* Coming second, this waits for memory together with the rest of its warp. */
    move_irregular(l, &v, truth(c, true), load_straggler, data);
    end_access(c, access);
    prefetch_next_trips(l, &v);
    Tile tile = blank_tile(l, layout);
    FOR_SUBSETS(first, v.address.layout.registers)
        finish_load(l, &v, loads++, &tile, first);
    return tile;
}

void lower_load(Lowering *l, const Inst *inst)
{
    const Value *result = inst->results[0];
    Layout layout = access_layout(l->plan, inst);
    Layout distinct = distinct_load_layout(l->plan, inst);
    Tile loaded = from_storage(l, load_tile(l, inst, &distinct), result->type.scalar);
    define(l, result, repeated_tile(l, &loaded, &layout));
}

/* ---- Stores ---- */

static Reg **words_of_vectors(Lowering *l, const Vectors *v, const Tile *tile)
{
    Reg **data = NEW_ARRAY(l->ctx, Reg *, MAX_WORDS * register_count(&v->address.layout));
    FOR_SUBSETS(first, v->address.layout.registers)
        for (int i = 0; i < words_in(&v->vector, v->element_bytes); i++)
            words_at(v, data, first)[i] = word_of(l, tile, v->element_bytes, first, &v->vector, i);
    return data;
}

static void store_vectors(Lowering *l, const Vectors *v, Reg **data, Reg *guard, bool is_shifted)
{
    Code *c = l->code;
    int count = words_in(&v->vector, v->element_bytes);
    FOR_SUBSETS(first, v->address.layout.registers) {
        Reg *live = both(c, both(c, *element(&v->mask, first), *element(&v->regular, first)), guard);
        Reg *address = *element(&v->address, first), **words = words_at(v, data, first);
        if (is_shifted)
            store_shifted(l, v, address, live, words);
        else
            move_global(l, v->inst, live, address, 8 * v->bytes / count, count, words);
    }
}

static void store_straggler(Lowering *l, const Vectors *v, const Straggler *s, Reg **data)
{
    Tile tile = blank_tile(l, &s->layout);
    for (int i = 0; i < words_in(&v->vector, v->element_bytes); i++) {
        Reg *word = NULL;
        FOR_SUBSETS(index, s->bits) {
            Reg *own = words_at(v, data, s->layout.offset | index)[i];
            word = word ? choose(l->code, is_in_hand(l->code, s, index), own, word) : own;
        }
        set_word(l, &tile, v->element_bytes, 0, &v->vector, i, word);
    }
    store_elements(l, v->inst, &tile);
}

static void store_at_once(Lowering *l, const Vectors *v, Reg **data)
{
    Code *c = l->code;
    Reg *owns = is_owner(l, &v->layout);
    if (v->alignment == v->bytes) {
        store_vectors(l, v, data, owns, false);
    } else {
        Reg *all_aligned = vote_all(c, is_aligned(l, v));
        Scope *versions[2];
        for (int shifted = 0; shifted < 2; shifted++) {
            open_scope(c, SCOPE_DIVERGENT);
            store_vectors(l, v, data, owns, shifted);
            versions[shifted] = close_scope(c);
        }
        add_if(c, all_aligned, versions[0], versions[1]);
    }
    move_irregular(l, v, owns, store_straggler, data);
}

/* The bits by which a store's vectors are dealt out to the trips of a loop. Shifting takes so many instructions that
 * ptxas would need a tenth of a second for a large tile. */
static uint32_t trip_bits(const Lowering *l, const Vectors *v)
{
    uint32_t vectors = v->address.layout.registers, bits = 0;
    uint32_t spare = vectors & rollable_bits(l, v->inst) & ~lowest_bits(vectors, UNROLLED_VECTOR_BITS);
    while (v->alignment < v->bytes && spare & ~bits && count_ones(bits) < MAX_TRIP_BITS)
        bits |= highest_bit(spare & ~bits);
    return bits;
}

/* The data queues up, and each trip moves it forward. */
static void store_in_trips(Lowering *l, const Vectors *v, Reg **data, uint32_t bits)
{
    Code *c = l->code;
    VEC(Reg *) queue = {0};
    FOR_SUBSETS(trip, bits)
        FOR_SUBSETS(first, v->address.layout.registers & ~bits)
            for (int i = 0; i < MAX_WORDS; i++) {
                Reg *word = words_at(v, data, trip | first)[i];
                PUSH(l->ctx, queue, word ? variable_from(c, word) : NULL);
            }
    Layout rolled = roll_registers(v->layout, bits);
    RolledLoop loop = open_rolled_loop(l, &rolled, SCOPE_DIVERGENT);
    for (int i = 0; i < queue.count; i++)
        rescope(c, queue.items[i] != NULL, &queue.items[i]);
    Vectors some = cut_into_vectors(l, v->inst, &rolled, v->vector.count);
    store_at_once(l, &some, queue.items);
    for (int i = 0, step = queue.count / loop.trips; i + step < queue.count; i++)
        if (queue.items[i])
            set_variable(c, queue.items[i], queue.items[i + step]);
    close_rolled_loop(l, &loop);
}

void lower_store(Lowering *l, const Inst *inst)
{
    if (inst->attr.by_tma) {
        lower_tma_store(l, inst);
        return;
    }
    Layout layout = access_layout(l->plan, inst);
    Tile tile = stored_value(l, inst, &layout);
    Vectors v = cut_for_registers(l, inst, &layout);
    note_vectors(l, &v);
    Reg **data = words_of_vectors(l, &v, &tile);
    Access access = global_access(l, inst, &layout, ACCESS_WRITE);
    begin_access(l->code, access);
    uint32_t bits = trip_bits(l, &v);
    if (bits)
        store_in_trips(l, &v, data, bits);
    else
        store_at_once(l, &v, data);
    end_access(l->code, access);
}
