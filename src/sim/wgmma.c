/* The matrix instructions of a warpgroup. Each warp computes its 16 rows as it issues a wgmma, but the operation keeps
 * its registers and shared memory until the wait that covers it, and whatever touches them before is refused. */
#include <inttypes.h>

#include "sim/memory.h"
#include "sim/product.h"

enum { GROUP_WARPS = 4, A_REGISTERS = 4, ROW_BYTES = 32 };

/* The rows of A, or columns of B, that a warp reads through a descriptor. Each has two units along K. */
typedef struct {
    uint32_t start, leading, stride;
    int width;
    bool is_transposed; /* M or N is contiguous, and not K */
    int first, count;
} SharedOperand;

typedef struct {
    const Step *step;
    SharedOperand a, b; /* `a` has no rows if it is in registers */
    int age;            /* the groups committed since */
} Flight;

typedef struct {
    const Step *owner; /* the last wgmma in flight to use it */
    int owners;
    bool is_written;
    const Step *touched; /* by another instruction, in `epoch` */
    uint32_t epoch;
} KeptRegister;

struct WgmmaQueue {
    VEC(Flight) flights;
    KeptRegister *registers;
    uint32_t epoch; /* counts the fences */
    bool has_fenced;
    const Step *last;
    uint64_t trace; /* a hash of all that the warp issued, which must be the same throughout its warpgroup */
};

static WgmmaQueue *queue_of(Warp *warp)
{
    Context *ctx = warp->machine->ctx;
    if (!warp->wgmmas) {
        warp->wgmmas = NEW(ctx, WgmmaQueue);
        warp->wgmmas->registers = NEW_ARRAY(ctx, KeptRegister, warp->machine->program->registers.count);
    }
    return warp->wgmmas;
}

static void trace(Warp *warp, uint64_t word)
{
    WgmmaQueue *queue = queue_of(warp);
    queue->trace = hash_mix(queue->trace, word);
    queue->last = warp->step;
}

static bool begin_group_step(Warp *warp, const Step *step, Lanes lanes)
{
    if (!sim_converge_whole(warp, lanes))
        return false;
    if ((warp->index | (GROUP_WARPS - 1)) >= warp->machine->block_warps)
        sim_fail(warp, SEVERAL_LANES, "the instruction needs a whole warpgroup of %d warps", GROUP_WARPS);
    trace(warp, (uint64_t)step->line);
    return true;
}

static uint64_t uniform_source(Warp *warp, const Step *step, int index)
{
    const uint64_t *row = source_row(warp, step, index);
    for (int lane = 1; lane < WARP_SIZE; lane++)
        if (row[lane] != row[0])
            sim_fail(warp, lane, "an operand that must be uniform is 0x%" PRIx64 " here, but 0x%" PRIx64 " in lane 0",
                     row[lane], row[0]);
    trace(warp, row[0]);
    return row[0];
}

static SharedOperand read_descriptor(Warp *warp, uint64_t descriptor, bool is_transposed, int first, int count)
{
    static const int widths[] = {UNIT, 128, 64, 32};
    if (descriptor >> 49 & 7)
        sim_fail(warp, SEVERAL_LANES, "the simulator does not model the base offset of descriptor 0x%" PRIx64,
                 descriptor);
    return (SharedOperand){.start = (descriptor & 0x3FFF) * UNIT,
                           .leading = (descriptor >> 16 & 0x3FFF) * UNIT,
                           .stride = (descriptor >> 32 & 0x3FFF) * UNIT,
                           .width = widths[descriptor >> 62],
                           .is_transposed = is_transposed,
                           .first = first,
                           .count = count};
}

/* Units are numbered 16 to each block of 8 rows. In a block that is K-major, unit 2r + h is half h of row r; in a
 * transposed one, unit k has that element of all 8 rows. */
static uint32_t unit_address(const SharedOperand *operand, int unit)
{
    uint32_t block = (uint32_t)(operand->first / 8 + unit / 16), inner = (uint32_t)unit % 16;
    uint32_t width = (uint32_t)operand->width, offset;
    if (!operand->is_transposed)
        offset = block * operand->stride + inner / 2 * width + inner % 2 * (width == UNIT ? operand->leading : UNIT);
    else if (width == UNIT)
        offset = block * operand->stride + inner / 8 * operand->leading + inner % 8 * UNIT;
    else
        offset = block * UNIT / width * operand->leading + block * UNIT % width + inner / 8 * operand->stride +
                 inner % 8 * width;
    return swizzled(operand->start + offset, operand->width);
}

/* Element k of row r of a block goes to `out[block * block_step + r * row_step + k * k_step]`. */
typedef struct {
    float *out;
    ptrdiff_t block_step, row_step, k_step;
} Placement;

static void read_operand(Warp *warp, const SharedOperand *operand, DataType type, Placement to)
{
    const Machine *machine = warp->machine;
    int per_unit = UNIT * 8 / type.bits;
    for (int unit = 0; unit < 2 * operand->count; unit++) {
        uint32_t address = unit_address(operand, unit);
        if (address < SHARED_BEGIN || address + UNIT > machine->shared_end)
            sim_shared_range(warp, SEVERAL_LANES, SPACE_SHARED, address, UNIT, UNIT);
        uint32_t place = warp->block->shared + address;
        sim_begin_async_read(warp, SEVERAL_LANES, place, UNIT);
        float values[UNIT], *out = to.out + unit / 16 * to.block_step;
        sim_decode_unit(type, machine->shared + place, values);
        int inner = unit % 16;
        out +=
            operand->is_transposed ? inner * to.k_step : inner / 2 * to.row_step + to.k_step * (inner % 2) * per_unit;
        ptrdiff_t step = operand->is_transposed ? to.row_step : to.k_step;
        for (int i = 0; i < per_unit; i++)
            out[i * step] = values[i];
    }
}

static _Noreturn void fail_in_flight(const Warp *warp, const KeptRegister *reg)
{
    sim_fail(warp, SEVERAL_LANES,
             "missing wait: a register of this instruction belongs to a wgmma that is still in flight\n  at %s",
             sim_describe_step(warp->machine, reg->owner));
}

void sim_guard_registers(Warp *warp, const Step *step)
{
    WgmmaQueue *queue = queue_of(warp);
    for (int i = 0; i < step->slot_count; i++) {
        if (step->slots[i] <= SINK_SLOT)
            continue;
        KeptRegister *reg = &queue->registers[step->slots[i]];
        bool writes = i < step->result_count;
        if (reg->owners && (writes || reg->is_written))
            fail_in_flight(warp, reg);
        if (writes || reg->is_written) {
            reg->touched = step;
            reg->epoch = queue->epoch;
        }
    }
}

/* Only a chain of one shape may pass an accumulator on without a fence or a wait. */
static void keep_registers(Warp *warp, const Step *step)
{
    WgmmaQueue *queue = queue_of(warp);
    if (!queue->has_fenced)
        sim_fail(warp, SEVERAL_LANES, "missing wgmma.fence: one must come before the first wgmma");
    for (int i = 0; i < step->size; i++) {
        if (step->slots[i] <= SINK_SLOT)
            continue;
        KeptRegister *reg = &queue->registers[step->slots[i]];
        bool writes = i < step->result_count;
        if (reg->owners && (writes != reg->is_written || (writes && reg->owner->shape.n != step->shape.n)))
            fail_in_flight(warp, reg);
        if (reg->touched && reg->epoch == queue->epoch)
            sim_fail(warp, SEVERAL_LANES,
                     "missing wgmma.fence: a register of this wgmma was used since the last one\n  at %s",
                     sim_describe_step(warp->machine, reg->touched));
        reg->owner = step;
        reg->owners++;
        reg->is_written = writes;
    }
}

/* The sources are A, as four registers or a descriptor, B's descriptor and whether to accumulate. */
static void run_mma(Warp *warp, const Step *step, Lanes lanes)
{
    if (!begin_group_step(warp, step, lanes))
        return;
    keep_registers(warp, step);
    Product *product = sim_product_of(warp->machine);
    Flight flight = {.step = step};
    int b_index = source_count(step) - 2;
    if (b_index == A_REGISTERS) {
        sim_read_a_registers(warp, step, step->slots + step->result_count, product);
    } else {
        flight.a = read_descriptor(warp, uniform_source(warp, step, 0), step->flags & STEP_TRANSPOSE_A,
                                   warp->index % GROUP_WARPS * PRODUCT_ROWS, PRODUCT_ROWS);
        read_operand(warp, &flight.a, step->from, (Placement){product->a[0], (ptrdiff_t)8 * MAX_DEPTH, MAX_DEPTH, 1});
    }
    flight.b =
        read_descriptor(warp, uniform_source(warp, step, b_index), step->flags & STEP_TRANSPOSE_B, 0, step->shape.n);
    read_operand(warp, &flight.b, step->other,
                 (Placement){product->b[0][0], (ptrdiff_t)MAX_DEPTH * BLOCK_COLUMNS, 1, BLOCK_COLUMNS});
    for (int row = 0; row < PRODUCT_ROWS && (step->flags & STEP_NEGATED); row++)
        for (int k = 0; k < step->shape.k; k++)
            product->a[row][k] = -product->a[row][k];
    sim_multiply(warp, step, product, uniform_source(warp, step, b_index + 1) ? step->slots : NULL);
    PUSH(warp->machine->ctx, warp->wgmmas->flights, flight);
}

static void land(Warp *warp, const Flight *flight)
{
    const Step *step = flight->step;
    Stamp stamp = sim_stamp(warp, SEVERAL_LANES, step);
    uint32_t block = warp->block->shared;
    for (int unit = 0; unit < 2 * flight->a.count; unit++)
        sim_end_async_read(warp->machine, stamp, block + unit_address(&flight->a, unit), UNIT);
    for (int unit = 0; unit < 2 * flight->b.count; unit++)
        sim_end_async_read(warp->machine, stamp, block + unit_address(&flight->b, unit), UNIT);
    for (int i = 0; i < step->size; i++)
        if (step->slots[i] > SINK_SLOT)
            warp->wgmmas->registers[step->slots[i]].owners--;
}

static void run_fence(Warp *warp, const Step *step, Lanes lanes)
{
    if (!begin_group_step(warp, step, lanes))
        return;
    warp->wgmmas->epoch++;
    warp->wgmmas->has_fenced = true;
}

static void run_commit(Warp *warp, const Step *step, Lanes lanes)
{
    if (!begin_group_step(warp, step, lanes))
        return;
    for (int i = 0; i < warp->wgmmas->flights.count; i++)
        warp->wgmmas->flights.items[i].age++;
}

static void run_wait(Warp *warp, const Step *step, Lanes lanes)
{
    if (!begin_group_step(warp, step, lanes))
        return;
    WgmmaQueue *queue = warp->wgmmas;
    int kept = 0;
    for (int i = 0; i < queue->flights.count; i++) {
        if (queue->flights.items[i].age > step->size)
            land(warp, &queue->flights.items[i]);
        else
            queue->flights.items[kept++] = queue->flights.items[i];
    }
    queue->flights.count = kept;
}

static void run_setmaxnreg(Warp *warp, const Step *step, Lanes lanes)
{
    begin_group_step(warp, step, lanes);
}

static uint64_t trace_of(const Warp *warp)
{
    return warp->wgmmas ? warp->wgmmas->trace : 0;
}

void sim_finish_wgmmas(Machine *machine)
{
    for (int i = 0; i < machine->warp_count; i++) {
        Warp *warp = &machine->warps[i], *leader = warp - warp->index % GROUP_WARPS;
        if (trace_of(warp) != trace_of(leader)) {
            warp->step = (trace_of(warp) ? warp : leader)->wgmmas->last;
            sim_fail(
                warp, SEVERAL_LANES,
                "divergent warpgroup: this warp and warp %d issued different warpgroup instructions or descriptors",
                leader->index);
        }
    }
    for (int i = 0; i < machine->warp_count; i++) {
        Warp *warp = &machine->warps[i];
        WgmmaQueue *queue = warp->wgmmas;
        if (!queue)
            continue;
        if (queue->flights.count) {
            warp->step = queue->flights.items[0].step;
            sim_fail(warp, SEVERAL_LANES, "missing wait: the program ends while this wgmma is in flight");
        }
        queue->epoch++;
        queue->has_fenced = false;
        queue->trace = 0;
    }
}

static void decode_signs_and_transposes(Decoder *d, bool a_in_registers)
{
    Step *step = d->step;
    for (int i = 0; i < 2; i++) {
        int64_t scale = sim_immediate(d, -1, 1);
        if (!scale)
            sim_refuse(d->lexer, "the scale of A and of B is 1 or -1");
        step->flags ^= scale < 0 ? STEP_NEGATED : 0;
    }
    if (step->from.bits != 16)
        return;
    if (!a_in_registers && sim_immediate(d, 0, 1))
        step->flags |= STEP_TRANSPOSE_A;
    if (sim_immediate(d, 0, 1))
        step->flags |= STEP_TRANSPOSE_B;
}

static void decode_mma(Decoder *d)
{
    Step *step = d->step;
    sim_take_shape(d);
    sim_take_product_types(d, "f32 f16 s32");
    int n = step->shape.n;
    bool is_integer = step->type.kind != KIND_FLOAT;
    if (step->shape.m != 64 || step->shape.k * step->from.bits != 8 * ROW_BYTES || n < 8 || n > MAX_COLUMNS ||
        n % (is_integer && n > 32 ? 16 : 8))
        sim_refuse(d->lexer, "wgmma has no such shape for these types");
    step->run = run_mma;
    step->flags |= STEP_WGMMA;
    sim_results(d, n * step->type.bits / 64, 32);
    bool a_in_registers = sim_peek(d) && sim_peek(d)->form == FORM_VECTOR;
    sim_sources(d, a_in_registers ? A_REGISTERS : 1, a_in_registers ? U32_TYPE : U64_TYPE);
    step->size = step->result_count + (a_in_registers ? A_REGISTERS : 0);
    sim_source(d, U64_TYPE);
    sim_source(d, PRED_TYPE);
    if (!is_integer)
        decode_signs_and_transposes(d, a_in_registers);
}

static void decode_wgmma(Decoder *d)
{
    static Run *const runs[] = {run_mma, run_fence, run_commit, run_wait};
    sim_require_suffix(d);
    if (d->program->arch != 90)
        sim_refuse(d->lexer, "only sm_90a has wgmma, but the target is sm_%d", d->program->arch);
    sim_take_aligned(d);
    d->step->run = runs[sim_take_one(d, "mma_async fence commit_group wait_group")];
    if (d->step->run == run_mma)
        decode_mma(d);
    else if (d->step->run == run_wait)
        d->step->size = (int)sim_immediate(d, 0, INT16_MAX);
}

static void decode_setmaxnreg(Decoder *d)
{
    sim_require_suffix(d);
    sim_take_aligned(d);
    sim_take_one(d, "inc dec");
    sim_take_type(d, "u32");
    if (sim_immediate(d, 24, 256) % 8)
        sim_refuse(d->lexer, "the number of registers must be a multiple of 8");
    d->step->run = run_setmaxnreg;
}

const Opcode sim_wgmma_opcodes[] = {
    {.name = "wgmma", .decode = decode_wgmma},
    {.name = "setmaxnreg", .decode = decode_setmaxnreg},
    {0},
};
