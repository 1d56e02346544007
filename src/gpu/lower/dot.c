/* DOT: bringing operands to shared memory, and the two portable ways to multiply. */
#include <string.h>

#include "gpu/lower/arithmetic.h"
#include "gpu/lower/banks.h"
#include "gpu/lower/mma.h"
#include "gpu/lower/shared.h"

/* ---- Operands in shared memory ---- */

static SharedTile ring_slot_as(Lowering *l, const Value *value)
{
    const Inst *permute = defined_by(value, OP_PERMUTE);
    if (!permute)
        return l->values[value->id].shared;
    SharedTile source = ring_slot_as(l, permute->args[0]), view = source;
    IndexMap map = view_map(permute);
    for (int i = 0; i < MAX_TILE_BITS; i++)
        view.offsets.image[i] = map_bits(&source.offsets, map.image[i]);
    for (int axis = 0; axis < value->type.rank; axis++)
        if (permute->attr.list[axis] == source.inner_axis)
            view.inner_axis = axis;
    return view;
}

/* For a tile that can be had in any layout. If it is to be turned, a thread takes words along both axes. */
static Layout staging_layout(const Lowering *l, const Type *type, int inner_axis, bool is_turned)
{
    int bytes = scalar_bytes(type->scalar), word_bits = trailing_zeros((uint64_t)max_int(4 / bytes, 1));
    int vector_bits = trailing_zeros((uint64_t)(VECTOR_BYTES / bytes));
    uint32_t inner = axis_mask(type, inner_axis), outer = is_turned ? tile_mask(type) & ~inner : 0;
    const uint32_t groups[] = {lowest_bits(inner, word_bits), lowest_bits(outer, word_bits),
                               lowest_bits(inner, vector_bits), outer, inner};
    Chain order = {0};
    for (int i = 0; i < COUNT_OF(groups); i++)
        FOR_BITS(bit, groups[i] & ~chain_mask(&order, order.count))
            order.bit[order.count++] = bit;
    return coalesced_layout(type, &order, vector_bits + (is_turned ? word_bits : 0), 0, l->plan->nthread_bits);
}

/* A warp takes a row at a time, word by word, which meets in no bank whatever the shift. */
static Layout shifting_layout(const Lowering *l, const Type *type, int inner_axis)
{
    uint32_t along = axis_mask(type, inner_axis);
    along ^= lowest_bits(along, trailing_zeros((uint64_t)(4 / scalar_bytes(type->scalar))));
    uint32_t lanes = lowest_bits(along, LANE_BITS);
    const uint32_t groups[] = {lanes, axis_mask(type, 1 - inner_axis), along ^ lanes};
    Layout layout = {0};
    for (int i = 0, n = 0; i < COUNT_OF(groups); i++)
        FOR_BITS(bit, lowest_bits(groups[i], l->plan->nthread_bits - n))
            layout.thread[n++] = bit;
    layout.registers = tile_mask(type) & ~thread_bits(&layout, 0, THREAD_BITS);
    return layout;
}

/* The index bit along which a floating tile's data is contiguous in the ring that most of it comes from, or 0. */
static uint32_t contiguous_in_ring(const Lowering *l, const Value *value)
{
    const Placement *places = l->plan->values;
    const Inst *inst = value->def;
    if (places[value->id].is_anchored || !places[value->id].data_bits)
        return 0;
    if (is_ring_read(inst))
        return axis_bit(&value->type, l->values[value->id].shared.inner_axis, 0);
    const Value *source = inst->args[0];
    for (int i = 1; i < inst->nargs; i++)
        if (count_ones(places[inst->args[i]->id].data_bits) > count_ones(places[source->id].data_bits))
            source = inst->args[i];
    uint32_t bit = contiguous_in_ring(l, source);
    if (has_flag(inst, LANEWISE))
        return bit;
    IndexMap map = view_map(inst), back = invert_map(&map);
    return map_bits(&back, bit);
}

SharedTile shared_operand(Lowering *l, const Inst *dot, int operand)
{
    Value *value = dot->args[operand];
    const Inst *read = shared_read_under(value);
    bool any_order = dot->attr.unit != DOT_WGMMA, in_ring = read && !is_unaligned_read(read);
    SharedTile slot = in_ring ? ring_slot_as(l, value) : (SharedTile){0};
    if (in_ring && (any_order || wgmma_reads(dot, operand, slot.inner_axis)))
        return slot;
    Lowered *lowered = &l->values[value->id];
    if (lowered->copy_scope && scope_encloses(lowered->copy_scope, l->code->scope) &&
        (any_order || (!lowered->copy.arrangement && wgmma_reads(dot, operand, lowered->copy.inner_axis))))
        return lowered->copy;

    const Placement *place = &l->plan->values[value->id];
    Layout layout = natural_layout(l->plan, value);
    uint32_t along = place->home.pull ? layout.thread[0] : contiguous_in_ring(l, value);
    int axis = along || place->home.pull ? axis_of_bit(&value->type, along) : value->type.rank - 1;
    if (!any_order && !wgmma_reads(dot, operand, axis))
        axis = inner_axis_of(dot, operand);
    if (read && !in_ring && !any_order)
        layout = shifting_layout(l, &value->type, axis);
    else if (!place->home.pull && !place->is_anchored)
        layout = staging_layout(l, &value->type, axis, in_ring);

    Scope *scope = l->code->scope;
    l->code->scope = lowered->copy_scope = scope_for_sharing(l, value);
    Tile tile = request(l, value, &layout);
    Contest contest = {0};
    PUSH(l->ctx, contest.uses, (SharedUse){layout, true});
    lowered->copy = any_order ? choose_operand_tile(l, &value->type, axis, 1, &contest)
                              : new_operand_tile(l, &value->type, axis, 1);
    write_shared(l, &lowered->copy, &tile);
    l->code->scope = scope;
    return lowered->copy;
}

/* ---- mma.sync ---- */

/* Of a thread's 255 registers: what one operand may take, and what it and the sums of its loop may. */
enum { MAX_OPERAND_WORDS = 64, MAX_LOOP_WORDS = 160 };

static uint32_t step_bits(const Type *type, int k_axis)
{
    return lowest_bits(axis_mask(type, k_axis),
                       trailing_zeros((uint64_t)(DOT_STEP_BYTES / scalar_bytes(type->scalar))));
}

/* The word of a fragment that starts at `first`, or half a step further along K. */
static Reg *fragment_word(Lowering *l, const Tile *tile, const Type *type, int k_axis, uint32_t first, bool second_half)
{
    int bytes = scalar_bytes(type->scalar);
    Chain word = {0};
    while (bytes << word.count < 4) {
        word.bit[word.count] = axis_bit(type, k_axis, word.count);
        word.count++;
    }
    return word_of(l, tile, bytes, first | (second_half ? highest_bit(step_bits(type, k_axis)) : 0), &word, 0);
}

void a_fragment(Lowering *l, const Inst *dot, const Tile *a, uint32_t first, Reg **words)
{
    const Type *type = &dot->args[DOT_A]->type;
    for (int i = 0; i < 4; i++)
        words[i] =
            fragment_word(l, a, type, type->rank - 1, first | (i & 1 ? fragment_row_bit(dot, type, 3) : 0), i & 2);
}

uint32_t step_index(const Inst *dot, int operand, int step)
{
    const Type *type = &dot->args[operand]->type;
    return (uint32_t)(step * DOT_STEP_BYTES / scalar_bytes(type->scalar)) *
           axis_bit(type, inner_axis_of(dot, operand), 0);
}

int step_count(const Inst *dot)
{
    const Type *a = &dot->args[DOT_A]->type;
    return a->shape[a->rank - 1] * scalar_bytes(a->scalar) / DOT_STEP_BYTES;
}

const char *dot_types(Lowering *l, const Inst *dot)
{
    Scalar a = dot->args[DOT_A]->type.scalar, b = dot->args[DOT_B]->type.scalar;
    if (a == TY_I8)
        return "s32.s8.s8";
    return a == TY_F32
               ? "f32.tf32.tf32"
               : spell(l->code, "%s.%s.%s", type_suffix(dot->args[DOT_C]->type.scalar), type_suffix(a), type_suffix(b));
}

Tile accumulator_words(Lowering *l, const Inst *dot, const Tile *elements)
{
    int bytes = scalar_bytes(dot->args[DOT_C]->type.scalar);
    Chain word = {bytes == 2, {axis_bit(&dot->args[DOT_C]->type, dot->args[DOT_C]->type.rank - 1, 0)}};
    Layout layout = drop_registers(elements->layout, chain_mask(&word, word.count));
    Tile words = blank_tile(l, &layout);
    FOR_SUBSETS(first, layout.registers)
        *element(&words, first) = word_of(l, elements, bytes, first, &word, 0);
    return words;
}

void define_accumulator(Lowering *l, const Inst *dot, const Tile *words)
{
    bool is_packed = dot->args[DOT_C]->type.scalar == TY_F16;
    Layout layout = accumulator_layout(dot, l->plan->nthread_bits);
    Tile tile = blank_tile(l, &layout);
    FOR_SUBSETS(index, layout.registers) {
        Reg *word = *element(words, index);
        *element(&tile, index) = is_packed ? unpack(l->code, 2, word, (index & ~words->layout.registers) != 0) : word;
    }
    define(l, dot->results[0], tile);
}

static int words_held(const Layout *layout, Scalar scalar)
{
    return register_count(layout) * scalar_bytes(scalar) / 4;
}

/* Of an operand that each trip fetches through registers, since two stages of two such tiles exceed shared memory. */
static int words_in_transit(const Lowering *l, const Inst *dot, int operand)
{
    const Value *value = under_permutes(dot->args[operand], &(int){0});
    int bytes = type_bytes(&value->type);
    bool is_fetched = defined_by(value, OP_LOAD) && value->block == dot->parent;
    return is_fetched && 4 * bytes > l->schedule->target->smem_per_cta ? bytes / 4 >> l->plan->nthread_bits : 0;
}

/* Whether an operand that has to pass through shared memory should wait there, for lack of registers. */
static bool stays_in_shared(const Lowering *l, const Inst *dot, int operand)
{
    const Value *value = dot->args[operand];
    if (l->schedule->candidate.is_frugal || l->plan->values[value->id].home.pull != PULL_LOOSE)
        return false;
    Layout layout = operand_layout(dot, operand, l->plan->nthread_bits);
    int words = words_held(&layout, value->type.scalar), sums = 0;
    FOR_INSTS(other, dot->parent) {
        if (other->op == OP_DOT && value->block != dot->parent) {
            layout = accumulator_layout(other, l->plan->nthread_bits);
            sums += words_held(&layout, other->results[0]->type.scalar);
        }
    }
    return words >= MAX_OPERAND_WORDS || (sums && words + sums + words_in_transit(l, dot, !operand) > MAX_LOOP_WORDS);
}

/* From shared memory, a step at a time, so that few registers hold operands at once. */
static Tile operand_for_step(Lowering *l, const Inst *dot, int operand, int step, const Tile *previous)
{
    Value *value = dot->args[operand];
    Layout layout = operand_layout(dot, operand, l->plan->nthread_bits);
    bool is_copied = !shared_read_under(value) && stays_in_shared(l, dot, operand);
    if (is_copied || shared_read_under(value)) {
        int k = inner_axis_of(dot, operand);
        uint32_t steps = axis_mask(&value->type, k) & ~step_bits(&value->type, k);
        /* One ldmatrix brings four words. */
        if (register_count(&layout) >> count_ones(steps) < VECTOR_BYTES / scalar_bytes(value->type.scalar))
            steps ^= lowest_bit(steps);
        layout = drop_registers(layout, steps);
        layout.offset = step_index(dot, operand, step) & steps;
    }
    if (step && layout_equal(&layout, &previous->layout))
        return *previous;
    if (!is_copied)
        return request(l, value, &layout);
    SharedTile shared = shared_operand(l, dot, operand);
    return read_shared(l, &shared, &layout);
}

/* The words of one mma.sync. */
typedef struct {
    Reg *a[4], *b[2];
} Fragments;

static void add_mma(Code *c, int depth, const char *types, Scalar scalar, const Fragments *f, Reg **sums)
{
    int count = scalar_bytes(scalar);
    const char *vector = vector_text(c, count);
    const char *text = spell(c, "mma.sync.aligned.m16n8k%d.row.col.%s.%s %s, {$, $, $, $}, {$, $}, %s", depth, types,
                             type_suffix(scalar), vector, vector);
    Reg *operands[14], **sources = operands + count;
    memcpy((void *)sources, (const void *)f->a, sizeof f->a);
    memcpy((void *)(sources + COUNT_OF(f->a)), (const void *)f->b, sizeof f->b);
    for (int i = count - 1; i >= 0; i--) {
        sources[6 + i] = sums[i];
        sums[i] = operands[i] = variable(c, B32);
    }
    add_step(c, STEP_VALUE, NULL, text, count, 6 + 2 * count, operands);
}

/* Half a step of fp8, as a whole step of fp16. That reorders K, but alike in A and B, so nothing moves between lanes.
 */
static Fragments widen_half(Code *c, const Inst *dot, const Fragments *f, int half)
{
    Scalar a = dot->args[DOT_A]->type.scalar, b = dot->args[DOT_B]->type.scalar;
    Fragments wide;
    for (int i = 0; i < 4; i++)
        wide.a[i] = widen_fp8_pair(c, a, unpack(c, 2, f->a[2 * half + i % 2], i / 2));
    for (int i = 0; i < 2; i++)
        wide.b[i] = widen_fp8_pair(c, b, unpack(c, 2, f->b[half], i));
    return wide;
}

static void multiply_fragments(Lowering *l, const Inst *dot, const Fragments *f, Reg **sums)
{
    Code *c = l->code;
    Scalar scalar = dot->args[DOT_A]->type.scalar;
    int depth = DOT_STEP_BYTES / scalar_bytes(scalar);
    if (!scalar_is_fp8(scalar)) {
        add_mma(c, depth, dot_types(l, dot), dot->args[DOT_C]->type.scalar, f, sums);
        return;
    }
    if (!has(l->schedule->target, HAS_FP8_MMA)) {
        for (int half = 0; half < 2; half++) {
            Fragments wide = widen_half(c, dot, f, half);
            add_mma(c, depth / 2, "f32.f16.f16", TY_F32, &wide, sums);
        }
        return;
    }
    c->version = max_int(c->version, FP8_MMA_PTX);
    /* The tensor cores keep few bits of a sum of fp8. Adding each step outside them meets any span, in few registers.
     */
    Reg *parts[4];
    for (int i = 0; i < 4; i++)
        parts[i] = dot->attr.span ? constant(c, B32, 0) : sums[i];
    add_mma(c, depth, dot_types(l, dot), TY_F32, f, parts);
    for (int i = 0; i < 4; i++)
        sums[i] = dot->attr.span ? compute(c, B32, "add.f32", sums[i], parts[i], NULL) : parts[i];
}

static void lower_mma(Lowering *l, const Inst *dot, const Tile *sum)
{
    const Type *b_type = &dot->args[DOT_B]->type, *type = &dot->args[DOT_C]->type;
    uint32_t column = axis_bit(type, type->rank - 1, 0), row = fragment_row_bit(dot, type, 3);
    const uint32_t of_elements[] = {0, column, row, row | column}, of_pairs[] = {0, row};
    const uint32_t *corner = type->scalar == TY_F16 ? of_pairs : of_elements;
    int count = scalar_bytes(type->scalar);
    IndexMap to_a = operand_map(dot, DOT_A), to_b = operand_map(dot, DOT_B);
    Tile a = {0}, b = {0};
    for (int step = 0; step < step_count(dot); step++) {
        a = operand_for_step(l, dot, DOT_A, step, &a);
        l->shared->fetches_b = true;
        b = operand_for_step(l, dot, DOT_B, step, &b);
        l->shared->fetches_b = false;
        FOR_SUBSETS(first, sum->layout.registers & ~(row | column)) {
            Fragments f;
            a_fragment(l, dot, &a, map_bits(&to_a, first) | step_index(dot, DOT_A, step), f.a);
            for (int i = 0; i < 2; i++)
                f.b[i] = fragment_word(l, &b, b_type, type->rank - 2,
                                       map_bits(&to_b, first) | step_index(dot, DOT_B, step), i);
            Reg *sums[4] = {0};
            for (int i = 0; i < count; i++)
                sums[i] = *element(sum, first | corner[i]);
            multiply_fragments(l, dot, &f, sums);
            /* In a tile smaller than a fragment, corners coincide and hold the same. */
            for (int i = count - 1; i >= 0; i--)
                *element(sum, first | corner[i]) = sums[i];
        }
    }
}

/* ---- Ordinary arithmetic, in a loop over K ---- */

enum { UNROLLED_BITS = 2 };

static void multiply_and_add(Lowering *l, const Inst *dot, const Tile *operands, const Tile *sum)
{
    Scalar scalar = dot->args[DOT_A]->type.scalar;
    const char *text = scalar == TY_I8 ? "mad.lo.s32" : scalar == TY_F32 ? "fma.rn.f32" : "fma.rn.f64";
    IndexMap maps[] = {operand_map(dot, DOT_A), operand_map(dot, DOT_B)};
    uint32_t a_inner = axis_mask(&dot->args[DOT_A]->type, inner_axis_of(dot, DOT_A));
    uint32_t b_unit = axis_bit(&dot->args[DOT_B]->type, inner_axis_of(dot, DOT_B), 0);
    FOR_SUBSETS(k, operands[DOT_A].layout.registers & a_inner) {
        FOR_SUBSETS(index, sum->layout.registers) {
            Reg *a = *element(&operands[DOT_A], map_bits(&maps[DOT_A], index) | k);
            Reg *b = *element(&operands[DOT_B], map_bits(&maps[DOT_B], index) | k * b_unit), **c = element(sum, index);
            a = extended(l, a, scalar);
            b = extended(l, b, scalar);
            *c = compute(l->code, (*c)->width, text, a, b, *c);
        }
    }
}

static void lower_fma(Lowering *l, const Inst *dot, const Tile *sum)
{
    Code *c = l->code;
    SharedTile shared[2];
    Layout layouts[2];
    for (int i = DOT_A; i <= DOT_B; i++) {
        uint32_t inner = axis_mask(&dot->args[i]->type, inner_axis_of(dot, i));
        shared[i] = shared_operand(l, dot, i);
        layouts[i] = operand_layout(dot, i, l->plan->nthread_bits);
        layouts[i].registers |= inner;
        layouts[i] = roll_registers(layouts[i], inner & ~lowest_bits(inner, UNROLLED_BITS));
    }
    int count = register_count(&sum->layout);
    Tile next = blank_tile(l, &sum->layout);
    for (int i = 0; i < count; i++)
        next.regs[i] = sum->regs[i] = variable_from(c, sum->regs[i]);
    for (int i = DOT_A; i <= DOT_B; i++)
        begin_access(c, (Access){.region = shared[i].region, .kind = ACCESS_READ});
    RolledLoop loop = open_rolled_loop(l, &layouts[DOT_A], 0);
    rescope(c, count, sum->regs);
    Tile operands[2];
    for (int i = DOT_A; i <= DOT_B; i++)
        operands[i] = move_from_shared(l, &shared[i], &layouts[i]);
    multiply_and_add(l, dot, operands, &next);
    if (loop.trips > 1)
        set_variables(c, count, sum->regs, next.regs);
    close_rolled_loop(l, &loop);
    rescope(c, count, sum->regs);
    for (int i = DOT_A; i <= DOT_B; i++)
        end_access(c, (Access){.region = shared[i].region, .kind = ACCESS_READ});
    define(l, dot->results[0], loop.trips > 1 ? *sum : next);
}

void lower_dot(Lowering *l, const Inst *dot)
{
    DotUnit unit = dot->attr.unit;
    if (unit == DOT_WGMMA) {
        (is_tcgen05(dot) ? lower_tcgen05 : lower_wgmma)(l, dot);
        return;
    }
    Layout layout = accumulator_layout(dot, l->plan->nthread_bits);
    Tile sum = request(l, dot->args[DOT_C], &layout);
    if (unit == DOT_FMA) {
        sum.regs = duplicate(l->ctx, (const void *)sum.regs, (size_t)register_count(&layout) * sizeof(Reg *));
        lower_fma(l, dot, &sum);
        return;
    }
    Tile words = accumulator_words(l, dot, &sum);
    lower_mma(l, dot, &words);
    define_accumulator(l, dot, &words);
}
