#include "gpu/layout/dots.h"

int inner_axis_of(const Inst *dot, int operand)
{
    return dot->args[operand]->type.rank - 1 - operand;
}

bool is_only_dot(const Inst *dot)
{
    FOR_INSTS(inst, dot->parent)
        if (is_dot(inst) && inst != dot)
            return false;
    return true;
}

bool wgmma_reads(const Inst *dot, int operand, int axis)
{
    const Type *type = &dot->args[operand]->type;
    int bytes = scalar_bytes(type->scalar);
    bool can_turn = bytes == 2 || (bytes == 1 && is_tcgen05(dot) && type->scalar != TY_U8);
    return axis == inner_axis_of(dot, operand) || (can_turn && type->shape[axis] * bytes >= DOT_STEP_BYTES);
}

/* Bits of the result that no thread bit has taken yet. */
typedef struct {
    uint32_t batch, rows, columns;
} Spare;

static uint32_t take(uint32_t *bits, uint32_t bit)
{
    *bits ^= bit;
    return bit;
}

static uint32_t above(uint32_t bits, int count)
{
    return bits ^ lowest_bits(bits, count);
}

/* In attention each warp should keep whole rows, so that they are reduced by shuffles and feed the next dot. */
static bool is_chained(const Inst *dot)
{
    for (const Inst *other = dot->parent->first; other; other = other->next) {
        if (other->op != OP_DOT)
            continue;
        const Inst *source = other->args[DOT_A]->def;
        while (source && source->nargs && has_flag(source, LANEWISE) && source->op != OP_SELECT)
            source = source->args[0]->def;
        if (source && (source->op == OP_DOT || source->op == OP_SELECT) && (other == dot || other != source))
            return true;
    }
    return false;
}

/* A warp's share should be as square as may be, and a fragment is 16 by 8: one bit taller than wide. B costs far more
 * if it is decoded. If it has words, ldmatrix cannot turn them, so a tie goes to fewer columns. */
static int height_bias(const Inst *dot)
{
    return dot->attr.decodes_b                                                             ? -2
           : scalar_bytes(dot->args[DOT_B]->type.scalar) == 4 && dot->attr.unit == DOT_MMA ? 0
                                                                                           : 1;
}

static uint32_t next_warp_bit(Spare *spare, DotUnit unit, bool prefer_rows, int bias)
{
    if (spare->batch)
        return take(&spare->batch, lowest_bit(spare->batch));
    bool is_tall = !spare->columns || count_ones(spare->rows) + bias >= count_ones(spare->columns);
    if (spare->rows && (unit == DOT_WGMMA || prefer_rows || is_tall))
        return take(&spare->rows, lowest_bit(spare->rows));
    return take(&spare->columns, highest_bit(spare->columns));
}

bool is_turned_in_registers(const Inst *dot)
{
    int k = inner_axis_of(dot, DOT_A);
    const Inst *read = under_permutes(dot->args[DOT_A], &k)->def;
    if (!is_ring_read(read) || read->args[0]->def->attr.axis == k)
        return false;
    if (is_tcgen05(dot) && !is_unaligned_read(read) && wgmma_reads(dot, DOT_A, 0))
        return false;
    /* Halves that need a shift are quicker read one by one. */
    return scalar_bytes(read->results[0]->type.scalar) & (1 | 4) || read->args[0]->def->attr.row_alignment >= 4;
}

int unaligned_row_bit(const Inst *ring, int n)
{
    enum { GROUP_BITS = 3, QUAD_BITS = 2 };
    int first = ring->attr.row_spacing ? ring->attr.row_spacing
                                       : trailing_zeros((uint64_t)max_int(ring->attr.rows_per_read, 1));
    int taken = ring->attr.row_spacing ? GROUP_BITS : QUAD_BITS;
    if (n < taken)
        return first + (ring->attr.row_spacing ? (n + 1) % GROUP_BITS : n);
    return n - taken < first ? n - taken : n;
}

/* When A comes in registers, any rows may play a fragment's. These let a lane read two neighbours at once from a tile
 * whose M is contiguous, with no bank conflicts. */
uint32_t fragment_row_bit(const Inst *dot, const Type *type, int n)
{
    const Inst *read = under_permutes(dot->args[DOT_A], &(int){0})->def;
    if (is_ring_read(read) && read->args[0]->def->attr.row_spacing)
        return axis_bit(type, type->rank - 2, unaligned_row_bit(read->args[0]->def, n));
    static const int of_words[] = {1, 4, 2, 0}, of_bytes[] = {1, 2, 3, 0};
    const int *turned = scalar_bytes(dot->args[DOT_A]->type.scalar) <= 2 ? of_bytes : of_words;
    bool is_turned = type->shape[type->rank - 2] >= WGMMA_ROWS && is_turned_in_registers(dot);
    return axis_bit(type, type->rank - 2, is_turned ? turned[n] : n);
}

TensorRows tensor_rows(const Inst *dot, const Type *type)
{
    TensorRows rows = {.blocks = axis_mask(type, 0)};
    for (int i = 0; i < COUNT_OF(rows.fragment); i++)
        rows.fragment[i] = take(&rows.blocks, dot ? fragment_row_bit(dot, type, i) : axis_bit(type, 0, i));
    if (type->shape[0] > WGMMA_ROWS)
        rows.band = take(&rows.blocks, lowest_bit(rows.blocks));
    for (int i = 0; i < COUNT_OF(rows.quarter); i++)
        rows.quarter[i] = take(&rows.blocks, lowest_bit(rows.blocks));
    return rows;
}

/* A warp can reach only its own quarter. A second warpgroup takes the other band, so that warps keep whole rows. */
Layout tensor_sums_layout(const Inst *dot, const Type *type, int nthread_bits)
{
    TensorRows rows = tensor_rows(dot, type);
    Layout layout = {.thread = {axis_bit(type, 1, 1), axis_bit(type, 1, 2), rows.fragment[0], rows.fragment[1],
                                rows.fragment[2], rows.quarter[0], rows.quarter[1]}};
    Spare spare = {rows.band, rows.blocks, above(axis_mask(type, 1), 3)};
    for (int i = WARPGROUP_BITS; i < nthread_bits; i++)
        layout.thread[i] = next_warp_bit(&spare, DOT_WGMMA, true, 1);
    layout.registers = tile_mask(type) & ~thread_bits(&layout, 0, nthread_bits);
    return layout;
}

Layout scales_layout(const Type *type)
{
    Layout layout = {0};
    for (int i = 0; i < LANE_BITS; i++)
        layout.thread[i] = axis_bit(type, 0, i);
    layout.registers = tile_mask(type) & ~thread_bits(&layout, 0, LANE_BITS);
    return layout;
}

Layout accumulator_layout(const Inst *dot, int nthread_bits)
{
    const Type *type = &dot->args[DOT_C]->type;
    if (is_tcgen05(dot))
        return tensor_sums_layout(dot, type, nthread_bits);
    int m = type->rank - 2, n = type->rank - 1;
    DotUnit unit = dot->attr.unit;
    Layout layout = {.thread = {axis_bit(type, n, 1), axis_bit(type, n, 2), fragment_row_bit(dot, type, 0),
                                fragment_row_bit(dot, type, 1), fragment_row_bit(dot, type, 2)}};
    uint32_t in_fragment = thread_bits(&layout, 0, LANE_BITS) | fragment_row_bit(dot, type, 3);
    Spare spare = {m ? axis_mask(type, 0) : 0, axis_mask(type, m) & ~in_fragment, above(axis_mask(type, n), 3)};
    bool prefer_rows = unit == DOT_MMA && is_chained(dot);
    for (int i = LANE_BITS; i < nthread_bits; i++)
        layout.thread[i] = next_warp_bit(&spare, unit, prefer_rows, height_bias(dot));
    layout.registers = tile_mask(type) & ~thread_bits(&layout, 0, nthread_bits);
    /* With no fragments to respect, a small tile is better spread over all the threads. */
    return unit == DOT_FMA && copying_threads(&layout, nthread_bits) ? blocked_layout(type, 1, nthread_bits) : layout;
}

IndexMap operand_map(const Inst *dot, int operand)
{
    const Type *result = &dot->args[DOT_C]->type, *type = &dot->args[operand]->type;
    IndexMap map = {0};
    for (int axis = 0; axis < type->rank; axis++) {
        int n = 0;
        FOR_BITS(bit, axis == inner_axis_of(dot, operand) ? 0 : axis_mask(result, axis))
            map.image[trailing_zeros(bit)] = axis_bit(type, axis, n++);
    }
    return map;
}

Layout operand_layout(const Inst *dot, int operand, int nthread_bits)
{
    Layout result = accumulator_layout(dot, nthread_bits);
    IndexMap map = operand_map(dot, operand);
    Layout layout = map_layout(&result, &map);
    if (dot->attr.unit == DOT_FMA)
        return layout;
    /* Each lane holds four bytes of K; four lanes run along K, and eight along the other axis. */
    const Type *type = &dot->args[operand]->type;
    int k = inner_axis_of(dot, operand), in_word = 2 - trailing_zeros((uint64_t)scalar_bytes(type->scalar));
    for (int i = 0; i < 2; i++)
        layout.thread[i] = axis_bit(type, k, in_word + i);
    for (int i = 2; i < LANE_BITS && operand == DOT_B; i++)
        layout.thread[i] = axis_bit(type, k + 1, i - 2);
    layout.registers = tile_mask(type) & ~thread_bits(&layout, 0, THREAD_BITS);
    return layout;
}

Value *under_permutes(Value *value, int *axis)
{
    for (const Inst *permute; (permute = defined_by(value, OP_PERMUTE)); value = permute->args[0])
        *axis = permute->attr.list[*axis];
    return value;
}
