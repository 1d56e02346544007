/* DOT on Hopper's asynchronous tensor cores. It only starts the work: `synchronize` adds the wait where it is needed.
 */
#include "gpu/lower/mma.h"

enum { MAX_REGISTERS = 255, SPARE_REGISTERS = 32 };

typedef struct {
    Tile registers; /* or else: */
    SharedTile shared;
    Reg *start;      /* of this warpgroup's first block, in units of 16 bytes */
    uint64_t fields; /* the rest of its descriptor */
    bool is_transposed;
    IndexMap from_result;
} Operand;

uint64_t descriptor_fields(const SharedTile *shared, const Type *type, bool is_transposed)
{
    uint64_t row = (uint64_t)shared->swizzle_bytes, panel = row * (uint64_t)type->shape[1 - shared->inner_axis];
    uint64_t leading = is_transposed ? panel >> 4 : 1, stride = 8 * row >> 4, mode = row == 128 ? 1 : row == 64 ? 2 : 3;
    return (leading & 0x3FFF) << 16 | stride << 32 | mode << 62;
}

static void describe(Lowering *l, Operand *o, const Type *type, const Layout *result)
{
    Code *c = l->code;
    const SharedTile *shared = &o->shared;
    uint32_t images[THREAD_BITS - LANE_BITS] = {0};
    for (int i = WARPGROUP_BITS; i < THREAD_BITS; i++)
        images[i - LANE_BITS] = map_bits(&shared->offsets, map_bits(&o->from_result, result->thread[i]));
    Reg *address = int_add(c, shared->base, linear_image(c, l->warp, COUNT_OF(images), images));
    o->start = compute(c, B32, "bfe.u32 $, $, 4, 14", address, NULL, NULL);

    o->fields = descriptor_fields(shared, type, o->is_transposed);
}

static bool outlives_a_trip(const Code *c, const Reg *reg)
{
    const Scope *loop = c->scope;
    while (loop && !(loop->flags & SCOPE_REPEATS))
        loop = loop->parent;
    return loop && !scope_encloses(loop, reg->scope);
}

/* ptxas 13.0 takes a wgmma to be the last reader of its A, and reuses those registers although the next trip needs
 * them. So each trip makes its own copy of any that comes from outside the loop. ptxas would see through a `mov`. */
static Reg *own_to_trip(Code *c, Reg *word)
{
    if (!outlives_a_trip(c, word))
        return word;
    Reg *operands[] = {variable(c, B32), word};
    add_step(c, STEP_VALUE, NULL, "prmt.b32 $, $, 0, 0x3210", 1, 2, operands);
    return operands[0];
}

static Operand prepare_operand(Lowering *l, const Inst *dot, int which, const Layout *result)
{
    Operand o = {.from_result = operand_map(dot, which)};
    if (which == DOT_A && takes_registers(l->plan, dot)) {
        Layout layout = operand_layout(dot, DOT_A, l->plan->nthread_bits);
        o.registers = request(l, dot->args[DOT_A], &layout);
        return o;
    }
    o.shared = shared_operand(l, dot, which);
    o.shared.region->async_reader = true;
    o.is_transposed = o.shared.inner_axis != inner_axis_of(dot, which);
    describe(l, &o, &dot->args[which]->type, result);
    return o;
}

/* The operand's registers for the block of the result at `first`; returns how many. */
static int operand_registers(Lowering *l, const Inst *dot, int which, const Operand *o, uint32_t first, int step,
                             Reg **out)
{
    uint32_t index = map_bits(&o->from_result, first) | step_index(dot, which, step);
    if (o->registers.regs) {
        a_fragment(l, dot, &o->registers, index, out);
        return 4;
    }
    Code *c = l->code;
    uint64_t fields = o->fields + (map_bits(&o->shared.offsets, index) >> 4);
    Reg *low = add_constant(c, o->start, (int64_t)(fields & UINT32_MAX));
    *out = compute(c, B64, "mov.b64 $, {$, $}", low, constant(c, B32, fields >> 32), NULL);
    return 1;
}

/* The column bits of one instruction, whose accumulators must all be in registers at once. */
static uint32_t instruction_columns(const Lowering *l, const Type *type, const Layout *layout)
{
    int budget = min_int(MAX_REGISTERS, l->schedule->target->registers_per_sm >> l->plan->nthread_bits), columns = 256;
    if (l->schedule->options->max_registers)
        budget = min_int(budget, l->schedule->options->max_registers);
    while (columns > 8 && columns / 2 + SPARE_REGISTERS > budget)
        columns /= 2;
    uint32_t own = axis_mask(type, 1) & ~thread_bits(layout, LANE_BITS, THREAD_BITS);
    return lowest_bits(own, trailing_zeros((uint64_t)columns));
}

static const char *instruction_text(Lowering *l, const Inst *dot, const Operand *operands, int columns,
                                    bool accumulates)
{
    Scalar scalar = dot->args[DOT_A]->type.scalar;
    Text text = {.ctx = l->ctx};
    text_printf(&text, "wgmma.mma_async.sync.aligned.m64n%dk%d.%s %s, %s, $, %d%s", columns,
                DOT_STEP_BYTES / scalar_bytes(scalar), dot_types(l, dot),
                vector_text(l->code, columns * scalar_bytes(dot->args[DOT_C]->type.scalar) / 8),
                operands[DOT_A].registers.regs ? "{$, $, $, $}" : "$", accumulates, scalar == TY_I8 ? "" : ", 1, 1");
    for (int i = DOT_A; i <= DOT_B && scalar_bytes(scalar) == 2; i++)
        if (!operands[i].registers.regs)
            text_printf(&text, ", %d", operands[i].is_transposed);
    return text_string(&text);
}

typedef struct {
    int first, end;
} Steps;

static void issue(Lowering *l, const Inst *dot, const Operand *operands, Steps steps, const Tile *sum,
                  bool starts_at_zero)
{
    const Type *type = &dot->args[DOT_C]->type;
    uint32_t columns = instruction_columns(l, type, &sum->layout), row = fragment_row_bit(dot, type, 3);
    int width = 1 << count_ones(columns), is_packed = type->scalar == TY_F16, count = width / 2 >> is_packed;
    const char *accumulating = instruction_text(l, dot, operands, width, true);
    const char *starting = starts_at_zero ? instruction_text(l, dot, operands, width, false) : accumulating;
    Reg **regs = NEW_ARRAY(l->ctx, Reg *, count + 5);
    VEC(Reg *) made = {0};
    /* All operands are made first: nothing may write a register between the fence and the wgmma that reads it. */
    for (int is_issuing = 0, next = 0; is_issuing < 2; is_issuing++) {
        if (is_issuing)
            add_effect(l->code, "wgmma.fence.sync.aligned");
        for (int step = steps.first; step < steps.end; step++) {
            FOR_SUBSETS(first, sum->layout.registers & ~(columns | row)) {
                int n = count;
                for (int i = DOT_A; i <= DOT_B; i++)
                    n += operand_registers(l, dot, i, &operands[i], first, step, regs + n);
                for (int i = count; i < n; i++)
                    settle(regs[i]);
                for (int i = count; i < n - 1 && operands[DOT_A].registers.regs; i++) {
                    if (is_issuing)
                        regs[i] = made.items[next++];
                    else
                        PUSH(l->ctx, made, own_to_trip(l->code, regs[i]));
                }
                for (int e = 0; is_issuing && e < width / 2; e++)
                    regs[e >> is_packed] =
                        *element(sum, first | (uint32_t)(e & 1) | (e & 2 ? row : 0) | (uint32_t)(e >> 2) << 3);
                if (is_issuing)
                    add_step(l->code, STEP_TENSOR, NULL, step > steps.first ? accumulating : starting, count, n, regs);
            }
        }
    }
}

/* One group of wgmmas, which adds to the words `start`, or to zero if that is NULL. */
static Tile multiply_steps(Lowering *l, const Inst *dot, const Operand *operands, Steps steps, const Layout *layout,
                           const Tile *start)
{
    Code *c = l->code;
    Tile sum = blank_tile(l, layout);
    for (int i = 0; i < register_count(layout); i++)
        sum.regs[i] = start ? variable_from(c, start->regs[i]) : variable(c, B32);

    Region *reads[] = {operands[DOT_A].shared.region, operands[DOT_B].shared.region};
    for (int i = DOT_A; i <= DOT_B; i++)
        if (reads[i])
            begin_access(c, (Access){.region = reads[i], .kind = ACCESS_READ});
    int parts = operands[DOT_A].registers.regs ? max_int(dot->attr.count, 1) : 1;
    Step **ends = NEW_ARRAY(l->ctx, Step *, parts);
    for (int i = 0, length = (steps.end - steps.first) / parts; i < parts; i++, steps.first += length) {
        issue(l, dot, operands, (Steps){steps.first, steps.first + length}, &sum, !start && !i);
        Step *commit = ends[i] = add_step(c, STEP_COMMIT, NULL, "wgmma.commit_group.sync.aligned", 0, 0, NULL);
        commit->reads[DOT_A] = reads[DOT_A];
        commit->reads[DOT_B] = reads[DOT_B];
        if (parts == 1)
            return sum;
        /* The next part is decoded into the registers of the one before this. */
        ends[i] = add_step(c, STEP_WAIT, NULL, NULL, 0, 0, NULL);
        ends[i]->keep = 1;
    }
    sink_into_parts(c, ends, parts);
    return sum;
}

/* The tensor cores keep few bits of a sum of fp8, so each span starts from zero and is added outside them. */
static void add_spans(Lowering *l, const Inst *dot, const Operand *operands, const Tile *sum)
{
    int length = max_int(dot->attr.span / DOT_STEP_BYTES, 1);
    for (int first = 0; first < step_count(dot); first += length) {
        Steps steps = {first, min_int(first + length, step_count(dot))};
        Tile part = multiply_steps(l, dot, operands, steps, &sum->layout, NULL);
        for (int i = 0; i < register_count(&sum->layout); i++)
            sum->regs[i] = compute(l->code, B32, "add.f32", sum->regs[i], part.regs[i], NULL);
    }
}

/* A raw B passes through registers, which must be free again before A takes its own. */
int first_operand_to_prepare(const Inst *dot)
{
    const Inst *read = shared_read_under(dot->args[DOT_B]);
    return read && is_unaligned_read(read) ? DOT_B : DOT_A;
}

void lower_wgmma(Lowering *l, const Inst *dot)
{
    Layout layout = accumulator_layout(dot, l->plan->nthread_bits);
    Tile start = request(l, dot->args[DOT_C], &layout), sum = accumulator_words(l, dot, &start);
    Operand operands[2];
    int first = first_operand_to_prepare(dot);
    operands[first] = prepare_operand(l, dot, first, &layout);
    operands[!first] = prepare_operand(l, dot, !first, &layout);
    if (dot->attr.span && scalar_is_fp8(dot->args[DOT_A]->type.scalar))
        add_spans(l, dot, operands, &sum);
    else
        sum = multiply_steps(l, dot, operands, (Steps){0, step_count(dot)}, &sum.layout,
                             is_constant(dot->args[DOT_C], 0) ? NULL : &sum);
    define_accumulator(l, dot, &sum);
}
