/* Tensor memory: 128 lanes by 512 columns of words, of which warp w reaches lanes 32 (w % 4) and the next 31.
 *
 * It stands in for the registers of wgmma. A band of 16 lanes holds what a warp's fragment does, and tcgen05.ld and .st
 * have shapes that match the fragments of the sums and of A, so the layouts are wgmma's but for the rows of each warp.
 *
 * Products are waited for by groups, as wgmma's are, so `synchronize` places the waits. Group n commits to mbarrier
 * n % 2, and all threads then wait for group n - 1, so each phase is seen to end before the next can. Loads and stores
 * are waited for at once, and the warps meet before each group, which orders the rest. */
#include "gpu/lower/tensor_memory.h"

#include "gpu/lower/mma.h"
#include "gpu/lower/sync.h"

enum { LANE_SHIFT = 16, BAND_LANES = 16, LEAST_COLUMNS = 32, WORD_BYTES = 4 };
enum { GROUP_BARRIERS = 2, HANDOVER_BARRIERS = 4 };
enum { ADDRESS_OFFSET = (GROUP_BARRIERS + HANDOVER_BARRIERS) * MBARRIER_BYTES };

static void meet(Lowering *l)
{
    add_effect(l->code, FENCE_BEFORE);
    add_step(l->code, STEP_BARRIER, NULL, NULL, 0, 0, NULL);
    add_effect(l->code, FENCE_AFTER);
}

/* ---- The CTA's allocation ---- */

static Reg *barrier_at(Lowering *l, int number)
{
    Reg *first = compute(l->code, B32, "add.s32", l->shared_base, l->tensor->barriers->offset, NULL);
    return add_constant(l->code, first, (int64_t)number * MBARRIER_BYTES);
}

/* Whether two warpgroups each keep to one band of every quarter, whatever the tile. */
static bool splits_bands(const Inst *dot)
{
    return dot->args[DOT_C]->type.shape[0] > WGMMA_ROWS && !is_block_scaled(dot);
}

static bool mixes_bands(const Inst *inst)
{
    return is_tcgen05(inst) && !splits_bands(inst);
}

static void initialize_barriers(Lowering *l)
{
    Reg *is_first = no_bit_of(l->code, l->thread, UINT32_MAX);
    int count = GROUP_BARRIERS + (l->schedule->partitions.has_issuer ? HANDOVER_BARRIERS : 0);
    for (int i = 0; i < count; i++) {
        int arrivals = i >= GROUP_BARRIERS && i % 2 ? l->schedule->candidate.warps : 1;
        on_barrier(l->code, is_first, spell(l->code, "mbarrier.init.shared::cta.b64 [$+$], %d", arrivals),
                   barrier_at(l, i));
    }
}

void allocate_tensor_memory(Lowering *l)
{
    Code *c = l->code;
    if (!any_inst(l->kernel->body, is_tcgen05))
        return;
    wait_for_earlier_launch(l); /* which may yet need the columns that this one would hold */
    TensorState *t = l->tensor = NEW(l->ctx, TensorState);
    int warps = l->schedule->candidate.warps;
    t->warps_share_lanes =
        warps > 2 * WARPGROUP_WARPS || (warps > WARPGROUP_WARPS && any_inst(l->kernel->body, mixes_bands));
    for (int i = 0; i < TENSOR_CHUNKS; i++)
        t->tokens[i] = variable(c, PRED);
    t->columns = variable(c, B32);
    t->columns->is_literal = true;
    t->barriers = shared_region(c, ADDRESS_OFFSET + WORD_BYTES, GROUP_BARRIERS * MBARRIER_BYTES);
    t->barriers->is_permanent = true;
    t->handovers = variable_from(c, constant(c, B32, 0));
    /* The next group's mbarrier, and the parities of the last two. Before the first, those phases count as over. */
    text_add(&c->locals, "\t.reg .b32 __next_barrier, __last_parity, __earlier_parity, __next_parity;\n");
    add_step(c, STEP_EFFECT, NULL, "mov.b32 __next_barrier, $", 0, 1, (Reg *[]){barrier_at(l, 0)});
    add_effect(c, "mov.b32 __last_parity, 1");
    add_effect(c, "mov.b32 __earlier_parity, 1");

    Reg *operands[4] = {variable(c, B32), [3] = t->columns}, *allocates = no_bit_of(c, l->warp, UINT32_MAX);
    split_address(c, barrier_at(l, ADDRESS_OFFSET / MBARRIER_BYTES), operands + 1);
    open_scope(c, SCOPE_DIVERGENT);
    add_step(c, STEP_EFFECT, NULL, "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [$+$], $", 0, 3,
             operands + 1);
    add_effect(c, "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned");
    initialize_barriers(l);
    add_if(c, allocates, close_scope(c), NULL);
    end_access(c, (Access){.region = t->barriers, .kind = ACCESS_WRITE});
    meet(l);
    add_step(c, STEP_EFFECT, NULL, "ld.shared.b32 $, [$+$]", 1, 3, operands);
    t->base = shuffle(c, "idx", operands[0], constant(c, B32, 0)); /* so that ptxas knows it to be uniform */
}

void free_tensor_memory(Lowering *l)
{
    TensorState *t = l->tensor;
    if (!t)
        return;
    t->columns->bits = LEAST_COLUMNS;
    while (t->columns->bits < (uint64_t)bit_length(t->used) * CHUNK_COLUMNS)
        t->columns->bits *= 2;
    if (t->has_groups)
        wait_for_products(l);
    meet(l);
    add_step(l->code, STEP_EFFECT, no_bit_of(l->code, l->warp, UINT32_MAX),
             "tcgen05.dealloc.cta_group::1.sync.aligned.b32", 0, 2, (Reg *[]){t->base, t->columns});
}

/* ---- Tiles ---- */

/* The first run of chunks that is free, or 0. */
static uint64_t find_chunks(uint64_t busy, int columns)
{
    int count = (columns + CHUNK_COLUMNS - 1) / CHUNK_COLUMNS, step = min_int(count, LEAST_COLUMNS / CHUNK_COLUMNS);
    for (int first = 0; first + count <= TENSOR_CHUNKS; first += step)
        if (!(busy >> first & low_mask(count)))
            return low_mask(count) << first;
    return 0;
}

/* Memory that a product in flight may be using is taken last, since that costs a wait. */
static void place_tile(Lowering *l, TensorTile *tile, int columns, uint64_t avoided)
{
    TensorState *t = l->tensor;
    tile->chunks = find_chunks(t->taken | avoided, columns);
    tile->chunks = tile->chunks ? tile->chunks : find_chunks(t->taken, columns);
    t->overflows |= !tile->chunks;
    tile->chunks += !tile->chunks;
    t->taken |= tile->chunks;
    t->used |= tile->chunks;
    tile->base = add_constant(l->code, t->base, (int64_t)trailing_zeros(tile->chunks) * CHUNK_COLUMNS);
}

/* Each further 128 rows lie to the right of the last. Gives the columns of them all. */
static int lay_out(TensorTile *tile, const Inst *dot, int element_bytes)
{
    const Type *type = &tile->type;
    TensorRows rows = tensor_rows(dot, type);
    const uint32_t lanes[] = {rows.band, rows.quarter[0], rows.quarter[1]};
    for (int i = 0; i < COUNT_OF(lanes); i++)
        if (lanes[i])
            tile->offsets.image[trailing_zeros(lanes[i])] = (uint32_t)BAND_LANES << i << LANE_SHIFT;
    uint32_t bytes = (uint32_t)element_bytes;
    const uint32_t along_columns[] = {axis_mask(type, 1), rows.blocks};
    for (int i = 0; i < COUNT_OF(along_columns); i++) {
        FOR_BITS(bit, along_columns[i]) {
            tile->offsets.image[trailing_zeros(bit)] = bytes / WORD_BYTES;
            bytes *= 2;
        }
    }
    tile->row = rows.fragment[3];
    return (int)bytes / WORD_BYTES;
}

TensorTile take_sums(Lowering *l, const Inst *dot, const Type *type, int copies)
{
    TensorTile tile = {.type = *type, .layout = tensor_sums_layout(dot, type, thread_bit_count(l->schedule))};
    place_tile(l, &tile, lay_out(&tile, dot, WORD_BYTES) * copies, l->tensor->lent);
    l->tensor->scratch |= tile.chunks;
    return tile;
}

static void place_operand(Lowering *l, TensorTile *tile, int columns)
{
    place_tile(l, tile, columns, l->tensor->scratch | l->tensor->lent);
    l->tensor->lent |= tile->chunks;
}

Reg *tensor_address(Lowering *l, const TensorTile *tile, uint32_t index)
{
    return add_constant(l->code, tile->base, map_bits(&tile->offsets, index));
}

/* ---- Loads and stores ---- */

static int list_tokens(const Lowering *l, uint64_t chunks, Reg **tokens)
{
    int count = 0;
    for (; chunks; chunks &= chunks - 1)
        tokens[count++] = l->tensor->tokens[trailing_zeros(chunks)];
    return count;
}

static void touch(Lowering *l, const TensorTile *tile, bool writes)
{
    Reg *tokens[TENSOR_CHUNKS];
    int count = list_tokens(l, tile->chunks, tokens);
    add_step(l->code, STEP_EFFECT, NULL, NULL, writes ? count : 0, count, tokens);
    /* Another warp may have been reading these cells as a part of another tile. */
    if (writes && l->tensor->warps_share_lanes)
        meet(l);
}

/* The register bits of one instruction, in its order: those of `first`, and then more along the columns. */
static Chain moved_together(const Lowering *l, const TensorTile *tile, Chain first, uint32_t columns)
{
    enum { WIDE_BITS = 5, NARROW_BITS = 3, FEW_REGISTERS = 64 };
    int most = l->schedule->options->max_registers;
    FOR_BITS(bit, columns & tile->layout.registers)
        if (first.count < (most && most < FEW_REGISTERS ? NARROW_BITS : WIDE_BITS))
            first.bit[first.count++] = bit;
    return first;
}

/* `shape` moves 2^`shape_bits` of a thread's words. */
static void move_words(Lowering *l, const TensorTile *tile, const Tile *words, const Chain *order, const char *shape,
                       int shape_bits, Reg *stores)
{
    Code *c = l->code;
    int count = 1 << order->count;
    uint32_t images[THREAD_BITS - LANE_BITS];
    for (int i = LANE_BITS; i < THREAD_BITS; i++)
        images[i - LANE_BITS] = map_bits(&tile->offsets, tile->layout.thread[i]);
    Reg *own = int_add(c, tile->base, linear_image(c, l->warp, COUNT_OF(images), images));
    const char *text = spell(
        c, stores ? "tcgen05.st.sync.aligned.%s.x%d.b32 [$+$], %s" : "tcgen05.ld.sync.aligned.%s.x%d.b32 %s, [$+$]",
        shape, count >> shape_bits, vector_text(c, count));
    Reg **operands = NEW_ARRAY(l->ctx, Reg *, count + 2);
    FOR_SUBSETS(first, words->layout.registers & ~chain_mask(order, order->count)) {
        split_address(c, add_constant(c, own, map_bits(&tile->offsets, first)), operands + (stores ? 0 : count));
        for (int i = 0; i < count; i++)
            operands[i + (stores ? 2 : 0)] = *element(words, first | chain_index(order, i));
        add_step(c, STEP_EFFECT, stores, text, stores ? 0 : count, count + 2, operands);
    }
    add_effect(c, stores ? "tcgen05.wait::st.sync.aligned" : "tcgen05.wait::ld.sync.aligned");
}

static void move_sums(Lowering *l, const TensorTile *tile, const Tile *words, bool stores)
{
    uint32_t column = axis_bit(&tile->type, 1, 0);
    Chain order = moved_together(l, tile, (Chain){2, {column, tile->row}}, axis_mask(&tile->type, 1) ^ column);
    touch(l, tile, stores);
    move_words(l, tile, words, &order, "16x256b", 2, stores ? truth(l->code, true) : NULL);
}

/* A sum of 16 bits has a word to itself. */
void store_sums(Lowering *l, const TensorTile *to, const Tile *sums)
{
    Tile words = blank_tile(l, &to->layout);
    for (int i = 0; i < register_count(&to->layout); i++)
        words.regs[i] = resize(l->code, sums->regs[i], B32, false);
    move_sums(l, to, &words, true);
}

Tile load_sums(Lowering *l, const TensorTile *from)
{
    Tile sums = blank_tile(l, &from->layout);
    for (int i = 0; i < register_count(&from->layout); i++)
        sums.regs[i] = variable(l->code, B32);
    move_sums(l, from, &sums, false);
    for (int i = 0; i < register_count(&from->layout); i++)
        sums.regs[i] = resize(l->code, sums.regs[i], width_of(from->type.scalar), false);
    return sums;
}

/* The value in the tile's layout, with neighbours along its last axis packed. */
static Tile packed_words(Lowering *l, const TensorTile *tile, const Value *value)
{
    int bytes = scalar_bytes(value->type.scalar);
    Chain word = {0};
    FOR_BITS(bit, lowest_bits(axis_mask(&value->type, 1), trailing_zeros((uint64_t)(WORD_BYTES / bytes))))
        word.bit[word.count++] = bit;
    Layout layout = drop_registers(tile->layout, chain_mask(&word, word.count));
    Tile elements = request(l, value, &tile->layout), words = blank_tile(l, &layout);
    FOR_SUBSETS(first, layout.registers)
        *element(&words, first) = resize(l->code, word_of(l, &elements, bytes, first, &word, 0), B32, false);
    return words;
}

TensorTile store_a(Lowering *l, const Inst *dot)
{
    const Value *a = dot->args[DOT_A];
    TensorTile tile = {.type = a->type, .layout = operand_layout(dot, DOT_A, l->plan->nthread_bits)};
    place_operand(l, &tile, lay_out(&tile, dot, scalar_bytes(a->type.scalar)));
    Tile words = packed_words(l, &tile, a);
    Chain order = moved_together(l, &tile, (Chain){1, {tile.row}}, axis_mask(&a->type, 1) & words.layout.registers);
    touch(l, &tile, true);
    move_words(l, &tile, &words, &order, "16x128b", 1, is_owner(l, &tile.layout));
    return tile;
}

/* Each quarter of the lanes has them all: row r in lane r % 32 and column r / 32, four scales to a word. The next four
 * of each row start a new multiple of four columns. */
TensorTile store_scales(Lowering *l, const Value *scales)
{
    enum { LEAST_STRIDE = 4 };
    const Type *type = &scales->type;
    TensorTile tile = {.type = *type, .layout = scales_layout(type)};
    uint32_t rows = axis_mask(type, 0) & tile.layout.registers, groups = axis_mask(type, 1), column = 1;
    FOR_BITS(bit, rows) {
        tile.offsets.image[trailing_zeros(bit)] = column;
        column *= 2;
    }
    column = (uint32_t)max_int((int)column, LEAST_STRIDE);
    FOR_BITS(bit, groups ^ lowest_bits(groups, trailing_zeros(WORD_BYTES))) {
        tile.offsets.image[trailing_zeros(bit)] = column;
        column *= 2;
    }
    place_operand(l, &tile, (int)column);
    Tile words = packed_words(l, &tile, scales);
    Chain order = moved_together(l, &tile, (Chain){0}, rows);
    TensorTile quarter = tile;
    Reg *lanes = shift_by(l->code, and_constant(l->code, l->warp, WARPGROUP_WARPS - 1), LANE_SHIFT + LANE_BITS);
    quarter.base = int_add(l->code, tile.base, lanes);
    touch(l, &tile, true);
    move_words(l, &quarter, &words, &order, "32x32b", 0, no_bit_of(l->code, l->warp, ~(uint64_t)(WARPGROUP_WARPS - 1)));
    return tile;
}

/* ---- Groups of products ---- */

/* Make the step a wait for the last group, or for the one before. */
static void spell_wait(const Lowering *l, Step *step, bool is_last)
{
    step->kind = STEP_EFFECT;
    step->text = format_string(l->ctx,
                               "{\n\t.reg .pred done;\n\t.reg .b32 address;\n\txor.b32 address, __next_barrier, %d;\n"
                               "wait:\n\tmbarrier.try_wait.parity.shared::cta.b64 done, [address], %s;\n"
                               "\t@!done bra.uni wait;\n\t" FENCE_AFTER ";\n\t}",
                               is_last * MBARRIER_BYTES, is_last ? "__last_parity" : "__earlier_parity");
    step->is_verbatim = true;
}

void wait_for_products(Lowering *l)
{
    add_step(l->code, STEP_WAIT, NULL, NULL, 0, 0, NULL);
}

/* One that only arithmetic has followed, such as that of a ring's wait, is as good where the warps meet next. */
static void drop_last_barrier(Scope *scope)
{
    Step *step = scope->last;
    while (step && (step->kind == STEP_VALUE || step->kind == STEP_MOVE))
        step = step->prev;
    if (step && step->kind == STEP_BARRIER && !step->text)
        remove_step(scope, step);
}

void begin_products(Lowering *l, uint64_t written, uint64_t read, Region *const *regions)
{
    Reg *tokens[2 * TENSOR_CHUNKS];
    int count = list_tokens(l, written, tokens), total = count + list_tokens(l, read, tokens + count);
    drop_last_barrier(l->code->scope);
    meet(l);
    for (int i = DOT_A; i <= DOT_B; i++)
        if (regions[i])
            begin_access(l->code, (Access){.region = regions[i], .kind = ACCESS_READ});
    add_step(l->code, STEP_TENSOR, NULL, NULL, count, total, tokens);
}

void commit_to(Lowering *l, Reg *elected, Reg *barrier)
{
    on_barrier(l->code, elected, "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [$+$]",
               barrier);
}

void commit_products(Lowering *l, Reg *elected)
{
    Reg *barrier = variable(l->code, B32);
    add_step(l->code, STEP_VALUE, NULL, "mov.b32 $, __next_barrier", 1, 1, &barrier);
    commit_to(l, elected, barrier);
}

void end_products(Lowering *l, uint64_t read, Region *const *regions)
{
    const char *text =
        spell(l->code,
              "xor.b32 __next_barrier, __next_barrier, %d;\n\txor.b32 __next_parity, __earlier_parity, 1;\n"
              "\tmov.b32 __earlier_parity, __last_parity;\n\tmov.b32 __last_parity, __next_parity",
              MBARRIER_BYTES);
    Step *commit = add_step(l->code, STEP_COMMIT, NULL, text, 0, 0, NULL);
    commit->is_collective = true;
    commit->reads[DOT_A] = regions[DOT_A];
    commit->reads[DOT_B] = regions[DOT_B];
    l->tensor->taken &= ~read;
    l->tensor->has_groups = true;
}

Reg *handover_barrier(Lowering *l, bool is_empty)
{
    Code *c = l->code;
    Reg *handovers = variable_from(c, l->tensor->handovers), *first = barrier_at(l, GROUP_BARRIERS + is_empty);
    Reg *buffer = and_constant(c, handovers, (uint64_t)l->tensor->handed_count - 1);
    return int_add(c, first, mul_constant(c, buffer, 2 * MBARRIER_BYTES));
}

/* Each commit is followed by a wait for the group before, unless that is known to be done. So only the last group can
 * be in flight, and a wait that keeps any is void. */
void spell_tensor_waits(const Lowering *l, Scope *scope)
{
    bool is_idle = false;
    for (Step *step = l->tensor && scope ? scope->first : NULL; step; step = step->next) {
        for (int i = 0; i < 2; i++) {
            spell_tensor_waits(l, step->inner[i]);
            is_idle &= !has_step(step->inner[i], STEP_COMMIT);
        }
        if (step->kind == STEP_COMMIT && !is_idle) {
            Step *wait = NEW(l->ctx, Step);
            spell_wait(l, wait, false);
            insert_step(scope, wait, step->next);
        }
        is_idle &= step->kind != STEP_COMMIT;
        if (step->kind == STEP_WAIT && step->keep) {
            remove_step(scope, step);
        } else if (step->kind == STEP_WAIT) {
            spell_wait(l, step, true);
            is_idle = true;
        }
    }
}
