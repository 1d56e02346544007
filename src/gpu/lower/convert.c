/* From one layout to another: by shuffles when no element leaves its warp, and otherwise through shared memory. */
#include <limits.h>

#include "gpu/lower/banks.h"
#include "gpu/lower/shared.h"
#include "gpu/lower/tma.h"

enum { MAX_SHUFFLES_PER_WORD = 4 };

/* ---- Shuffles ---- */

/* The register bits of the source that the destination wants to come from the thread's number. Each doubles the
 * number of words that a thread must fetch, to keep one. */
static uint32_t selected_bits(const Layout *from, const Layout *to)
{
    return from->registers & thread_bits(to, 0, THREAD_BITS);
}

static bool same_lanes(const Layout *from, const Layout *to)
{
    for (int i = 0; i < LANE_BITS; i++)
        if (from->thread[i] && from->thread[i] != to->thread[i])
            return false;
    return true;
}

bool suits_shuffles(const Layout *from, const Layout *to)
{
    for (int i = LANE_BITS; i < THREAD_BITS; i++)
        if (from->thread[i] && from->thread[i] != to->thread[i])
            return false;
    int choices = 1 << count_ones(selected_bits(from, to));
    if (same_lanes(from, to))
        return choices <= WARP_SIZE;
    return choices <= 2 || choices * register_count(to) <= MAX_SHUFFLES_PER_WORD * 2;
}

typedef struct {
    const Tile *from;
    int element_bytes;
    Chain word;
    Reg *index; /* the thread's part of the wanted index */
    Reg *lane;  /* that holds it, or NULL if it is this one */
} Fetch;

static Reg *fetch_word(Lowering *l, const Fetch *f, uint32_t first, uint32_t undecided)
{
    if (!undecided) {
        Reg *word = word_of(l, f->from, f->element_bytes, first, &f->word, 0);
        return f->lane ? shuffle(l->code, "idx", word, f->lane) : word;
    }
    uint32_t bit = lowest_bit(undecided);
    Reg *clear = fetch_word(l, f, first, undecided ^ bit), *set = fetch_word(l, f, first | bit, undecided ^ bit);
    return choose(l->code, any_bit_of(l->code, f->index, bit), set, clear);
}

static Tile convert_by_shuffles(Lowering *l, const Tile *tile, const Layout *layout, Scalar scalar)
{
    const Layout *from = &tile->layout;
    Fetch f = {.from = tile, .element_bytes = scalar_bytes(scalar), .index = thread_image(l, layout, NULL)};
    FOR_BITS(bit, scalar == TY_I1 ? 0 : from->registers & layout->registers)
        if (f.element_bytes << f.word.count < 4)
            f.word.bit[f.word.count++] = bit;
    IndexMap lanes = {0};
    for (int i = 0; i < LANE_BITS; i++)
        if (from->thread[i])
            lanes.image[trailing_zeros(from->thread[i])] = 1U << i;
    Reg *lane = same_lanes(from, layout) ? NULL : thread_image(l, layout, &lanes);

    Tile result = blank_tile(l, layout);
    FOR_SUBSETS(first, layout->registers & ~chain_mask(&f.word, f.word.count)) {
        uint32_t index = first | layout->offset;
        f.lane = lane ? add_constant(l->code, lane, map_bits(&lanes, index)) : NULL;
        set_word(l, &result, f.element_bytes, first, &f.word, 0, fetch_word(l, &f, index, selected_bits(from, layout)));
    }
    return result;
}

/* ---- Through shared memory ----
 * The offset of an element has three parts. Its lowest 16 bytes decide which instructions each side can use. The rest
 * of the 128 bytes that the banks span go to the bits that vary within one of the writer's transactions. The reader's
 * varying bits then go above them, each folded onto a bank bit that the reader would leave unused: by a swizzle, or
 * else by putting them last, with a gap after each of the rows that they number. */

typedef struct {
    const Layout *from, *to;
    uint32_t bits; /* of one round */
    int element_bytes;
} Exchange;

static void append_bit(Chain *order, uint32_t bit)
{
    if (bit && !(bit & chain_mask(order, order->count)))
        order->bit[order->count++] = bit;
}

static void append_up_to(Chain *order, uint32_t bits, int element_bytes, int max_bytes)
{
    FOR_BITS(bit, bits)
        if (element_bytes << order->count < max_bytes)
            append_bit(order, bit);
}

static SharedTile laid_out(const Exchange *e, Chain order)
{
    SharedTile shared = {.element_bytes = e->element_bytes};
    append_up_to(&order, e->bits, 1, INT_MAX);
    for (int i = 0; i < order.count; i++)
        shared.offsets.image[trailing_zeros(order.bit[i])] = (uint32_t)e->element_bytes << i;
    return shared;
}

static int instruction_count(const Lowering *l, const Layout *layout, const SharedTile *shared, bool is_write)
{
    return register_count(layout) >> plan_transfer(l, layout, shared, is_write).vector.count;
}

enum { START_VECTOR, START_MATRIX, START_TRANSPOSED, START_KINDS };

static Chain starting_bits(const Exchange *e, const Layout *side, int kind)
{
    Chain order = {0};
    uint32_t common = e->from->registers & e->to->registers & e->bits;
    int register_bytes = kind == START_VECTOR ? VECTOR_BYTES : kind == START_MATRIX ? 4 : 0;
    append_up_to(&order, common, e->element_bytes, register_bytes);
    append_up_to(&order, side->registers & e->bits, e->element_bytes, register_bytes);
    for (int lane = kind == START_MATRIX ? 0 : 2; kind != START_VECTOR && lane < LANE_BITS; lane++)
        append_up_to(&order, side->thread[lane], e->element_bytes, VECTOR_BYTES);
    return order;
}

static Chain cheapest_start(const Lowering *l, const Exchange *e)
{
    Chain best = {0};
    int best_cost = INT_MAX;
    for (int i = 0; i < 2 * START_KINDS; i++) {
        Chain order = starting_bits(e, i % 2 ? e->from : e->to, i / 2);
        SharedTile shared = laid_out(e, order);
        int cost = instruction_count(l, e->from, &shared, true) + instruction_count(l, e->to, &shared, false);
        if (cost < best_cost) {
            best = order;
            best_cost = cost;
        }
    }
    return best;
}

static uint32_t phase_bits(const Transfer *t)
{
    uint32_t bits = 0;
    for (int i = 0; i < LANE_BITS; i++)
        bits |= t->phase[i];
    return bits;
}

/* The bits that lie within the banks' 128 bytes, the first `start` of them fixed by the instructions. */
typedef struct {
    Chain order;
    int start;
    uint32_t reading; /* the bits that vary within one of the reader's transactions */
} BankBits;

static BankBits bank_bits(const Lowering *l, const Exchange *e, Chain start)
{
    BankBits banks = {.order = start};
    SharedTile trial = laid_out(e, banks.order);
    Transfer write = plan_transfer(l, e->from, &trial, true), read = plan_transfer(l, e->to, &trial, false);
    banks.start = banks.order.count;
    banks.reading = phase_bits(&read);
    append_up_to(&banks.order, phase_bits(&write) & banks.reading, e->element_bytes, BANK_ROW_BYTES);
    append_up_to(&banks.order, phase_bits(&write), e->element_bytes, BANK_ROW_BYTES);
    append_up_to(&banks.order, banks.reading, e->element_bytes, BANK_ROW_BYTES);
    return banks;
}

static SharedTile swizzled_exchange(const Exchange *e, const BankBits *banks)
{
    SharedTile shared = laid_out(e, banks->order);
    int bank = banks->order.count;
    FOR_BITS(bit, banks->reading & ~chain_mask(&banks->order, banks->order.count)) {
        do
            bank--;
        while (bank >= banks->start && banks->order.bit[bank] & banks->reading);
        if (bank >= banks->start)
            shared.offsets.image[trailing_zeros(bit)] |= (uint32_t)e->element_bytes << bank;
    }
    return shared;
}

static void offer_padded_exchanges(const Lowering *l, const Exchange *e, const BankBits *banks, Contest *contest)
{
    Chain order = banks->order;
    uint32_t rows = banks->reading & ~chain_mask(&order, order.count);
    append_up_to(&order, e->bits & ~rows, 1, INT_MAX);
    int interval = e->element_bytes << (rows ? order.count : max_int(order.count - 1, 0));
    for (int gap = BANK_ROW_BYTES / 2; interval >= BANK_ROW_BYTES && gap >= max_int(e->element_bytes, BANK_BYTES);
         gap /= 2) {
        SharedTile rival = padded_tile(l, laid_out(e, order), interval, gap);
        offer(l, contest, &rival);
    }
}

static SharedTile new_exchange_tile(Lowering *l, const Exchange *e)
{
    BankBits banks = bank_bits(l, e, cheapest_start(l, e));
    SharedUse uses[] = {{*e->from, true}, {*e->to, false}};
    Contest contest = {
        .bits = e->bits, .uses = {.items = uses, .count = COUNT_OF(uses)}, .best = swizzled_exchange(e, &banks)};
    /* The start that takes the fewest instructions may leave conflicts that another would not. */
    for (int i = 0; i < 2 * START_KINDS && has_conflicts(l, &contest); i++) {
        BankBits others = bank_bits(l, e, starting_bits(e, i % 2 ? e->from : e->to, i / 2));
        SharedTile rival = swizzled_exchange(e, &others);
        offer(l, &contest, &rival);
    }
    if (wants_padding(l, &contest))
        offer_padded_exchanges(l, e, &banks, &contest);
    /* Beside a producer's rings there is room for only one buffer of that size. */
    int bytes = bytes_needed(&contest.best, e->bits, 1);
    if (l->code->scope == l->tma->epilogue && bytes == round_bytes(l) && !contest.best.arrangement)
        return borrow_staging(l, contest.best, bytes);
    return give_memory(l, contest.best, bytes, "conversion");
}

static Tile part_of(Lowering *l, const Tile *tile, uint32_t fixed, uint32_t index)
{
    Layout layout = drop_registers(tile->layout, fixed);
    Tile part = blank_tile(l, &layout);
    FOR_SUBSETS(rest, layout.registers)
        *element(&part, rest) = *element(tile, rest | index);
    return part;
}

static Tile convert_through_shared(Lowering *l, const Tile *tile, const Layout *layout, Scalar scalar)
{
    Tile source = to_storage(l, *tile, scalar), result = blank_tile(l, layout);
    /* Registers of the source that the destination leaves out need not travel. */
    uint32_t unwanted = source.layout.registers & ~covered_bits(layout), rounds = 0;
    Exchange e = {.bits = covered_bits(&source.layout) & ~unwanted, .element_bytes = scalar_bytes(scalar)};
    for (uint32_t common = source.layout.registers & layout->registers;
         common && e.element_bytes << count_ones(e.bits) > round_bytes(l); common &= ~rounds) {
        rounds |= highest_bit(common);
        e.bits &= ~rounds;
    }
    Layout from = drop_registers(source.layout, rounds | unwanted), to = drop_registers(*layout, rounds);
    e.from = &from;
    e.to = &to;
    SharedTile shared = new_exchange_tile(l, &e);
    FOR_SUBSETS(round, rounds) {
        Tile out = part_of(l, &source, rounds | unwanted, round | (layout->offset & unwanted));
        write_shared(l, &shared, &out);
        Tile in = read_shared(l, &shared, &to);
        FOR_SUBSETS(rest, to.registers)
            *element(&result, rest | round) = *element(&in, rest);
    }
    return from_storage(l, result, scalar);
}

Tile copy_from_owners(Lowering *l, const Tile *tile, Scalar scalar)
{
    bool has_copies = copying_threads(&tile->layout, l->plan->nthread_bits);
    return has_copies ? convert_through_shared(l, tile, &tile->layout, scalar) : *tile;
}

Tile convert_layout(Lowering *l, const Tile *tile, const Layout *layout, Scalar scalar)
{
    ENSURE(l->ctx, !thread_bits(layout, THREAD_BITS, PLACE_BITS));
    if (suits_shuffles(&tile->layout, layout))
        return convert_by_shuffles(l, tile, layout, scalar);
    return convert_through_shared(l, tile, layout, scalar);
}
