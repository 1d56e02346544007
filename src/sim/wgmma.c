/* The matrix instructions of a warpgroup. Each warp computes its 16 rows as it issues a wgmma, but the operation keeps
 * its registers and shared memory until the wait that covers it, and whatever touches them before is refused. */
#include "sim/descriptor.h"
#include "sim/memory.h"

enum { GROUP_WARPS = 4, A_REGISTERS = 4, ROW_BYTES = 32 };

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
    uint64_t value = sim_uniform_source(warp, step, index);
    trace(warp, value);
    return value;
}

static SharedOperand read_descriptor(Warp *warp, uint64_t descriptor, bool is_transposed, int first, int count)
{
    static const int widths[] = {UNIT, 128, 64, 32};
    SharedOperand operand = sim_shared_operand(warp, descriptor, widths[descriptor >> 62]);
    operand.per_unit = UNIT * 8 / warp->step->from.bits;
    operand.is_transposed = is_transposed;
    operand.first = first;
    operand.count = count;
    return operand;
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
        sim_read_shared_a(warp, SEVERAL_LANES, &flight.a, step->from, product);
    }
    flight.b =
        read_descriptor(warp, uniform_source(warp, step, b_index), step->flags & STEP_TRANSPOSE_B, 0, step->shape.n);
    sim_read_shared_b(warp, SEVERAL_LANES, &flight.b, step->other, product);
    for (int row = 0; row < PRODUCT_ROWS && (step->flags & STEP_NEGATED); row++)
        for (int k = 0; k < step->shape.k; k++)
            product->a[row][k] = -product->a[row][k];
    sim_sum_products(product, step->shape.n, step->shape.k, 0);
    sim_write_sums(warp, step, product, uniform_source(warp, step, b_index + 1) ? step->slots : NULL);
    PUSH(warp->machine->ctx, warp->wgmmas->flights, flight);
}

static void land(Warp *warp, const Flight *flight)
{
    const Step *step = flight->step;
    Stamp stamp = sim_stamp(warp, SEVERAL_LANES, step);
    sim_return_operand(warp, &flight->a, stamp);
    sim_return_operand(warp, &flight->b, stamp);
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
    if (step->shape.m != 64 || step->from.bits < 8 || step->shape.k * step->from.bits != 8 * ROW_BYTES || n < 8 ||
        n > MAX_COLUMNS || n % (is_integer && n > 32 ? 16 : 8))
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
