/* Tiles in shared memory, and the widest instructions that move a layout's registers to and from them. */
#include <string.h>

#include "gpu/lower/banks.h"
#include "gpu/lower/shared.h"

SharedTile give_memory(Lowering *l, SharedTile shared, int bytes, const char *purpose)
{
    /* The hardware swizzles addresses, and not offsets. */
    int alignment = shared.arrangement ? VECTOR_BYTES : min_int(bytes & -bytes, SWIZZLE_ROWS * BANK_ROW_BYTES);
    shared.region = shared_region(l->code, bytes, max_int(alignment, VECTOR_BYTES));
    shared.base = compute(l->code, B32, "add.s32", l->shared_base, shared.region->offset, NULL);
    shared.origin = constant(l->code, B32, 0);
    shared.remark = NEW(l->ctx, SharedRemark);
    *shared.remark = (SharedRemark){.at = l->code->loc, .purpose = purpose, .bytes = bytes, .ways = 1};
    PUSH(l->ctx, l->shared->allocations, shared);
    return shared;
}

int round_bytes(const Lowering *l)
{
    enum { MAX_ROUND_BYTES = 32768, OTHER_BYTES = 2048 };
    int room = smem_budget(l->schedule) - OTHER_BYTES;
    for (int i = 0; l->schedule->partitions.has_producer && i < l->shared->allocations.count; i++)
        if (!strcmp(l->shared->allocations.items[i].remark->purpose, "ring"))
            room -= l->shared->allocations.items[i].region->bytes;
    return room < MAX_ROUND_BYTES ? MAX_ROUND_BYTES / 2 : MAX_ROUND_BYTES;
}

SharedRemarks describe_shared_memory(Lowering *l)
{
    static const char *const names[] = {
        [SHARED_PLAIN] = "plain", [SHARED_SWIZZLED] = "swizzled", [SHARED_PADDED] = "padded"};
    SharedRemarks remarks = {0};
    for (int i = 0; i < l->shared->allocations.count; i++) {
        const SharedTile *shared = &l->shared->allocations.items[i];
        SharedRemark remark = *shared->remark;
        SharedLayout kind = kind_of_layout(shared);
        remark.layout = names[kind];
        remark.offset = (int)shared->region->offset->bits;
        if (kind == SHARED_PADDED)
            remark.padding = padding_text(l->ctx, &shared->arrangement->padding, shared->element_bytes);
        if (shared->region->first_use >= 0)
            PUSH(l->ctx, remarks, remark);
    }
    return remarks;
}

void note_conflicts(const Lowering *l, const SharedTile *shared, const Transfer *transfer)
{
    if (uniform_scope(l->code) == l->code->scope)
        shared->remark->ways = max_int(shared->remark->ways, conflict_ways(shared, transfer));
}

SharedTile new_plain_tile(Lowering *l, const Type *type, int element_bytes)
{
    IndexMap offsets = {0};
    FOR_BITS(bit, tile_mask(type))
        offsets.image[trailing_zeros(bit)] = bit * (uint32_t)element_bytes;
    SharedTile shared = {.offsets = offsets, .element_bytes = element_bytes};
    return give_memory(l, shared, type_elements(type) * element_bytes, "table");
}

SharedTile swizzled_panels(const Type *type, int inner_axis)
{
    int element_bytes = scalar_bytes(type->scalar);
    int row_bytes = min_int(type->shape[inner_axis] * element_bytes, BANK_ROW_BYTES);
    uint32_t inner = axis_mask(type, inner_axis);
    uint32_t in_row = lowest_bits(inner, trailing_zeros((uint64_t)(row_bytes / element_bytes)));
    /* Along a row, then down a panel, then from panel to panel. */
    const uint32_t groups[] = {in_row, tile_mask(type) & ~inner, inner & ~in_row};
    uint32_t offset = (uint32_t)element_bytes, chunks = (uint32_t)max_int(row_bytes / VECTOR_BYTES, 1);
    IndexMap offsets = {0};
    for (int i = 0; i < COUNT_OF(groups); i++) {
        FOR_BITS(bit, groups[i]) {
            offsets.image[trailing_zeros(bit)] = offset ^ (offset / BANK_ROW_BYTES % chunks * VECTOR_BYTES);
            offset *= 2;
        }
    }
    return (SharedTile){
        .offsets = offsets, .element_bytes = element_bytes, .inner_axis = inner_axis, .swizzle_bytes = row_bytes};
}

SharedTile new_operand_tile(Lowering *l, const Type *type, int inner_axis, int copies)
{
    return give_memory(l, swizzled_panels(type, inner_axis), type_elements(type) * scalar_bytes(type->scalar) * copies,
                       "operand");
}

/* The index bit that alone moves an element by `distance` bytes, if no other bit disturbs that. */
static uint32_t bit_at(const SharedTile *shared, int distance)
{
    if (shared->longest_run && distance >= shared->longest_run)
        return 0;
    uint32_t found = 0;
    for (int i = 0; i < MAX_TILE_BITS; i++) {
        uint32_t image = shared->offsets.image[i];
        if (image == (uint32_t)distance)
            found = 1U << i;
        else if (image & (uint32_t)distance)
            return 0;
    }
    return found;
}

int contiguous_bits(const SharedTile *shared, const Chain *chain)
{
    int count = 0;
    while (count < chain->count && bit_at(shared, shared->element_bytes << count) == chain->bit[count])
        count++;
    return count;
}

/* ---- Choosing the instruction ---- */

static Chain register_run(const Layout *layout, const SharedTile *shared, int max_bytes)
{
    Chain chain = {0};
    for (int bytes = shared->element_bytes; bytes < max_bytes && bit_at(shared, bytes) & layout->registers; bytes *= 2)
        chain.bit[chain.count++] = bit_at(shared, bytes);
    return chain;
}

static bool lanes_fill_row(const Layout *layout, const SharedTile *shared, int first_lane, int bytes)
{
    for (int lane = first_lane; bytes < VECTOR_BYTES; lane++, bytes *= 2)
        if (!layout->thread[lane] || layout->thread[lane] != bit_at(shared, bytes))
            return false;
    return true;
}

/* A matrix is eight rows of 16 bytes. Plain, four lanes share a row; transposed, eight lanes do. */
static bool plan_matrix(Transfer *t, const Layout *layout, const SharedTile *shared, bool is_b)
{
    const uint32_t *lane = layout->thread;
    Chain word = register_run(layout, shared, 4);
    if (shared->element_bytes << word.count == 4 && lanes_fill_row(layout, shared, 0, 4)) {
        *t = (Transfer){.is_matrix = true, .vector = word, .phase = {lane[2], lane[3], lane[4]}};
    } else if (shared->element_bytes == 2 && layout->registers && lanes_fill_row(layout, shared, 2, 2)) {
        /* In a fragment the two halves of a word are neighbours, and lanes take the next bit. */
        uint32_t pair = layout->registers & lane[0] >> 1 ? lane[0] >> 1 : lowest_bit(layout->registers);
        *t = (Transfer){
            .is_matrix = true, .is_transposed = true, .vector = {1, {pair}}, .phase = {pair, lane[0], lane[1]}};
    } else {
        return false;
    }
    /* Both ldmatrix and mma use consecutive registers, so any order but the fragment's own costs a move for each. That
     * of A goes eight rows down and then along K; that of B only along K. */
    const uint32_t wanted[] = {is_b ? 0 : lane[4] << 1, lane[1] << 1, layout->registers, layout->registers};
    for (int i = 0, end = t->vector.count + 2; i < COUNT_OF(wanted) && t->vector.count < end; i++) {
        uint32_t bit = lowest_bit(wanted[i] & layout->registers & ~chain_mask(&t->vector, t->vector.count));
        if (bit)
            t->vector.bit[t->vector.count++] = bit;
    }
    return true;
}

/* Bytes are turned in pairs, and each two words then sorted out. The rows of a matrix are chosen to fall in different
 * banks, which swaps those words in half of the lanes. */
static bool plan_turned_bytes(Transfer *t, const Layout *layout, const SharedTile *shared)
{
    const uint32_t *lane = layout->thread, across = bit_at(shared, 1), along[] = {lane[0] >> 2, lane[0] >> 1};
    const uint32_t in_words = across | along[0] | along[1];
    if (shared->element_bytes != 1 || count_ones(in_words & layout->registers) != 3 || !lane[1] ||
        !lanes_fill_row(layout, shared, 2, 2))
        return false;
    uint32_t others = layout->registers & ~in_words,
             further = others & lane[1] << 1 ? lane[1] << 1 : lowest_bit(others);
    *t = (Transfer){.is_matrix = true,
                    .is_transposed = true,
                    .vector = {further ? 4 : 3, {across, along[0], along[1], further}},
                    .phase = {along[0], lane[0], lane[1] | along[1]}};
    return true;
}

static void sort_turned_bytes(Lowering *l, const Tile *tile, const Transfer *t, uint32_t first, Reg *const *words)
{
    static const uint32_t selectors[2][2] = {{0x6420, 0x2064}, {0x7531, 0x3175}};
    Code *c = l->code;
    const Chain word = {2, {t->vector.bit[1], t->vector.bit[2]}};
    Reg *is_swapped = any_bit_of(c, l->thread, 2);
    for (int i = 0; i < words_in(&t->vector, 1); i++) {
        const uint32_t *selector = selectors[i & 1];
        Reg *order = choose(c, is_swapped, constant(c, B32, selector[1]), constant(c, B32, selector[0]));
        set_word(l, tile, 1, first | (i & 1 ? t->vector.bit[0] : 0) | (i & 2 ? t->vector.bit[3] : 0), &word, 0,
                 compute(c, B32, "prmt.b32", words[i & 2], words[i | 1], order));
    }
}

Transfer plain_transfer(const Layout *layout, Chain vector, int element_bytes)
{
    Transfer plain = {.vector = vector};
    int bytes = max_int(element_bytes << vector.count, BANK_BYTES);
    for (int i = 0; bytes << i < BANK_ROW_BYTES; i++)
        plain.phase[i] = layout->thread[i];
    return plain;
}

Transfer plan_transfer(const Lowering *l, const Layout *layout, const SharedTile *shared, bool is_write)
{
    Transfer plain = plain_transfer(layout, register_run(layout, shared, VECTOR_BYTES), shared->element_bytes), matrix;
    bool has_matrices = uniform_scope(l->code) == l->code->scope &&
                        (!is_write || (has(l->schedule->target, HAS_STMATRIX) && !copying_threads(layout, LANE_BITS)));
    if (has_matrices && !is_write && plan_turned_bytes(&matrix, layout, shared) &&
        matrix.vector.count > plain.vector.count)
        return matrix;
    return has_matrices && plan_matrix(&matrix, layout, shared, l->shared->fetches_b) &&
                   matrix.vector.count > plain.vector.count
               ? matrix
               : plain;
}

/* Lane 8m + r gives the address of row r of matrix m. */
static Layout addressing_layout(const Transfer *t, const Layout *layout, int element_bytes)
{
    Layout addressing = *layout;
    if (!t->is_matrix)
        return addressing;
    int in_word = trailing_zeros((uint64_t)(4 / element_bytes));
    for (int i = 0; i < LANE_BITS; i++)
        addressing.thread[i] = i < 3                               ? t->phase[i]
                               : in_word + i - 3 < t->vector.count ? t->vector.bit[in_word + i - 3]
                                                                   : 0;
    return addressing;
}

static const char *transfer_text(Lowering *l, const Transfer *t, int element_bytes, bool is_write)
{
    Code *c = l->code;
    int words = words_in(&t->vector, element_bytes);
    const char *data = words > 1 || t->is_matrix ? vector_text(c, words) : "$", *direction = is_write ? "st" : "ld";
    const char *opcode = t->is_matrix ? spell(c, "%smatrix.sync.aligned.m8n8.x%d%s.shared.b16", direction, words,
                                              t->is_transposed ? ".trans" : "")
                                      : spell(c, "%s.shared%s", direction, vector_suffix(l, &t->vector, element_bytes));
    return spell(c, is_write ? "%s [$+$], %s" : "%s %s, [$+$]", opcode, data);
}

enum { MAX_SKEWS = 3 };

/* Where the layout is fixed and two lanes would write one bank, those with a `lane` bit set can take their registers in
 * another order, with the matching `swapped` bit flipped. Each such pair of index bits costs a select for each word. */
typedef struct {
    int count;
    uint32_t lane[MAX_SKEWS], swapped[MAX_SKEWS];
    SharedTile shared; /* as the addresses then see it */
} Skew;

/* The index bits that stay together: those of a word of a matrix, or else of the vector. */
static Chain unswapped_bits(const Transfer *t, int element_bytes)
{
    Chain bits = t->vector;
    if (t->is_matrix)
        bits.count = trailing_zeros((uint64_t)(BANK_BYTES / element_bytes));
    return bits;
}

static bool add_skew(Skew *skew, const Layout *layout, const Transfer *t)
{
    Chain kept = unswapped_bits(t, skew->shared.element_bytes);
    int ways = conflict_ways(&skew->shared, t);
    for (int i = 0; ways > 1 && i < LANE_BITS; i++) {
        FOR_BITS(bit, t->phase[i] ? layout->registers & ~chain_mask(&kept, kept.count) : 0) {
            SharedTile tried = skew->shared;
            tried.offsets.image[trailing_zeros(t->phase[i])] ^= map_bits(&tried.offsets, bit);
            if (conflict_ways(&tried, t) < ways) {
                skew->lane[skew->count] = t->phase[i];
                skew->swapped[skew->count++] = bit;
                skew->shared = tried;
                return true;
            }
        }
    }
    return false;
}

static Skew plan_skew(const Lowering *l, const Layout *layout, const SharedTile *shared, const Transfer *t)
{
    Skew skew = {.shared = *shared};
    bool has_words = shared->element_bytes << t->vector.count >= BANK_BYTES;
    if (t->is_transposed || shared->arrangement || !has_words || uniform_scope(l->code) != l->code->scope)
        return skew;
    /* A matrix moves four words at once, so it takes a bad conflict to outweigh their selects. */
    int limit = !t->is_matrix ? 1 : conflict_ways(shared, t) > 2 ? MAX_SKEWS : 0;
    while (skew.count < limit && add_skew(&skew, layout, t))
        continue;
    return skew;
}

/* A word of the elements `kept`, after the first `count` swaps. */
static Reg *skewed_word(Lowering *l, const Tile *tile, const Skew *skew, int count, uint32_t first, const Chain *kept,
                        int word)
{
    if (!count)
        return word_of(l, tile, skew->shared.element_bytes, first, kept, word);
    Reg *swaps = any_bit_of(l->code, thread_image(l, &tile->layout, NULL), skew->lane[count - 1]);
    Reg *own = skewed_word(l, tile, skew, count - 1, first, kept, word);
    return choose(l->code, swaps, skewed_word(l, tile, skew, count - 1, first ^ skew->swapped[count - 1], kept, word),
                  own);
}

void move_to_shared(Lowering *l, const SharedTile *shared, const Tile *tile)
{
    const Layout *layout = &tile->layout;
    int bytes = shared->element_bytes;
    Transfer t = plan_transfer(l, layout, shared, true);
    Skew skew = plan_skew(l, layout, shared, &t);
    note_conflicts(l, &skew.shared, &t);
    Layout addressing = addressing_layout(&t, layout, bytes);
    Reg *offset = thread_image(l, &addressing, &skew.shared.offsets), *owns = is_owner(l, layout);
    Chain kept = unswapped_bits(&t, bytes);
    const char *text = transfer_text(l, &t, bytes, true);
    int words = words_in(&t.vector, bytes);
    FOR_SUBSETS(first, layout->registers & ~chain_mask(&t.vector, t.vector.count)) {
        Reg *operands[6];
        split_address(l->code, shared_address(l, shared, offset, first | layout->offset), operands);
        for (int i = 0; i < words; i++) {
            uint32_t matrix = t.is_matrix ? chain_index(&t.vector, i << kept.count) : 0;
            operands[2 + i] = skewed_word(l, tile, &skew, skew.count, first | matrix, &kept, t.is_matrix ? 0 : i);
        }
        add_step(l->code, STEP_EFFECT, owns, text, 0, 2 + words, operands);
    }
}

Tile move_from_shared(Lowering *l, const SharedTile *shared, const Layout *layout)
{
    int bytes = shared->element_bytes;
    Transfer t = plan_transfer(l, layout, shared, false);
    note_conflicts(l, shared, &t);
    Layout addressing = addressing_layout(&t, layout, bytes);
    Reg *offset = thread_image(l, &addressing, &shared->offsets);
    const char *text = transfer_text(l, &t, bytes, false);
    int words = words_in(&t.vector, bytes);
    Tile tile = blank_tile(l, layout);
    FOR_SUBSETS(first, layout->registers & ~chain_mask(&t.vector, t.vector.count)) {
        Reg *operands[6];
        for (int i = 0; i < words; i++)
            operands[i] = variable(l->code, word_width(&t.vector, bytes));
        split_address(l->code, shared_address(l, shared, offset, first | layout->offset), operands + words);
        Step *read = add_step(l->code, STEP_VALUE, NULL, text, words, words + 2, operands);
        read->access = (Access){.region = shared->region, .kind = ACCESS_READ};
        if (words == 1 && !t.is_matrix && bytes == 4)
            operands[0]->shared_read = read;
        if (t.is_transposed && bytes == 1)
            sort_turned_bytes(l, &tile, &t, first, operands);
        else
            for (int i = 0; i < words; i++)
                set_word(l, &tile, bytes, first, &t.vector, i, operands[i]);
    }
    return tile;
}

void write_shared(Lowering *l, const SharedTile *shared, const Tile *tile)
{
    Access access = {.region = shared->region, .kind = ACCESS_WRITE};
    begin_access(l->code, access);
    move_to_shared(l, shared, tile);
    end_access(l->code, access);
}

Tile read_shared(Lowering *l, const SharedTile *shared, const Layout *layout)
{
    Access access = {.region = shared->region, .kind = ACCESS_READ};
    begin_access(l->code, access);
    Tile tile = move_from_shared(l, shared, layout);
    end_access(l->code, access);
    return tile;
}
