/* The walk over the grid, the blocks and the instructions. */
#include <string.h>

#include "check/machine.h"
#include "ir/eval.h"
#include "ir/print.h"
#include "support/bits.h"
#include "support/clock.h"

enum { BLOCKS = 2 }; /* for a kernel that shares its programs out itself */

void fail_at_element(const Machine *m, Fault fault, const Inst *inst, const Type *type, int index, const char *message)
{
    fail_as(m->ctx, fault, inst->loc, "%s (in %s)", message, element_text(m->ctx, type, index, m->program));
}

void announce(Machine *m, const Value *value)
{
    if (m->launch->observe)
        m->launch->observe(m->ctx, m->launch->data, value, cell_of(m, value)->elements);
}

static void announce_all(Machine *m, int count, Value *const *values)
{
    for (int i = 0; i < count; i++)
        announce(m, values[i]);
}

/* ---- Control flow ---- */

static void assign(Machine *m, int count, Value *const *to, Value *const *from)
{
    for (int i = 0; i < count; i++) {
        Cell *target = cell_of(m, to[i]);
        const Cell *source = cell_of(m, from[i]);
        memcpy(target->elements, source->elements, (size_t)source->count * sizeof(uint64_t));
        target->origin = source->origin;
        target->has_other_origins = source->has_other_origins;
    }
}

static void run_if(Machine *m, const Inst *inst)
{
    if (defined_by(inst->args[0], OP_IS_PRODUCER)) {
        m->is_producing = true;
        run_block(m, inst->blocks[0]);
        m->is_producing = false;
    }
    const Block *branch = inst->blocks[!*operand(m, inst, 0)];
    run_block(m, branch);
    assign(m, inst->nresults, inst->results, branch->last->args);
}

/* Between trips the carried values rest in the results, since a yield may permute the parameters. */
static void begin_trip(Machine *m, const Inst *loop, const Carried *carried)
{
    assign(m, carried->count, carried->param, loop->results);
    announce_all(m, loop->blocks[0]->nparams, loop->blocks[0]->params);
    run_block(m, loop->blocks[0]);
}

static void run_for(Machine *m, const Inst *loop)
{
    const Value *index = loop->blocks[0]->params[0];
    uint64_t start = *operand(m, loop, FOR_START), step = *operand(m, loop, FOR_STEP);
    uint64_t trips = count_trips(index->type.scalar, start, *operand(m, loop, FOR_STOP), step);
    Carried carried = loop_carried(loop);
    assign(m, carried.count, loop->results, carried.init);
    for (uint64_t trip = 0; trip < trips; trip++) {
        *cell_of(m, index)->elements = (start + trip * step) & low_mask(scalar_bits(index->type.scalar));
        begin_trip(m, loop, &carried);
        assign(m, carried.count, loop->results, carried.next);
    }
}

static bool carries_the_same(const Machine *m, const Carried *carried)
{
    for (int i = 0; i < carried->count; i++) {
        const Cell *now = cell_of(m, carried->param[i]), *next = cell_of(m, carried->next[i]);
        if (memcmp(now->elements, next->elements, (size_t)now->count * sizeof(uint64_t)) != 0)
            return false;
    }
    return true;
}

static void run_while(Machine *m, const Inst *loop)
{
    Carried carried = loop_carried(loop);
    assign(m, carried.count, loop->results, carried.init);
    for (;;) {
        uint64_t changes = m->changes;
        begin_trip(m, loop, &carried);
        if (!*operand(m, loop->blocks[0]->last, 0))
            return;
        run_block(m, loop->blocks[1]);
        if (m->changes == changes && carries_the_same(m, &carried))
            fail_at_element(m, FAULT_INPUT, loop, NULL, -1,
                            "this loop never ends: a trip changes nothing, and no other program runs meanwhile");
        assign(m, carried.count, loop->results, carried.next);
    }
}

/* ---- Instructions ---- */

static void run_lanewise(Machine *m, const Inst *inst)
{
    const uint64_t *operands[3] = {0};
    for (int i = 0; i < inst->nargs; i++)
        operands[i] = operand(m, inst, i);
    Lanewise lanewise = lanewise_of(inst);
    const Cell *cell = cell_of(m, inst->results[0]);
    evaluate_lanes(&lanewise, cell->count, operands, cell->elements);
    if (inst->op == OP_HINT)
        check_hint(m, inst);
}

static void run_asm(Machine *m, const Inst *inst)
{
    if (!m->launch->run_asm)
        fail(m->ctx, inst->loc, "this target cannot run inline assembly");
    uint64_t **elements = scratch(m, (size_t)(inst->nargs + inst->nresults) * sizeof *elements);
    for (int i = 0; i < inst->nargs + inst->nresults; i++)
        elements[i] = i < inst->nargs ? operand(m, inst, i) : result(m, inst, i - inst->nargs);
    m->launch->run_asm(m->ctx, m->launch->data, inst, elements, elements + inst->nargs);
    m->changes += has_flag(inst, EFFECT);
}

static void execute(Machine *m, const Inst *inst)
{
    switch (inst->op) {
    case OP_CONST: *result(m, inst, 0) = inst->attr.bits; break;
    case OP_FIRST_PROGRAM:
    case OP_PROGRAM_ID: *result(m, inst, 0) = (uint64_t)m->program[inst->attr.axis]; break;
    case OP_NUM_PROGRAMS: *result(m, inst, 0) = (uint64_t)m->launch->grid[inst->attr.axis]; break;
    case OP_LAUNCHED: *result(m, inst, 0) = inst->attr.axis < 3 ? (uint64_t)m->launch->grid[inst->attr.axis] : 0; break;
    case OP_PART: *result(m, inst, 0) = (uint64_t)m->part; break;
    case OP_CTA_ID: *result(m, inst, 0) = (uint64_t)m->program[0]; break;
    case OP_NUM_CTAS: *result(m, inst, 0) = BLOCKS; break;
    case OP_IOTA:
        for (int i = 0; i < inst->results[0]->type.shape[0]; i++)
            result(m, inst, 0)[i] = (uint64_t)i;
        break;
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_PERMUTE:
    case OP_SLICE: run_view(m, inst); break;
    case OP_CONCAT: run_concat(m, inst); break;
    case OP_GATHER: run_gather(m, inst); break;
    case OP_ASM: run_asm(m, inst); break;
    case OP_DOT:
        if (inst->nargs > 3)
            fail(m->ctx, inst->loc, "only the simulator runs a dot with scales");
        run_dot(m, inst);
        break;
    case OP_BLOCK_SCALED: assign(m, 1, inst->results, inst->args); break;
    case OP_IS_ISSUER:
    case OP_SEND_SUMS:
    case OP_RECEIVE_SUMS: fail(m->ctx, inst->loc, "only the simulator runs an issuing warp");
    case OP_EXCHANGE:
    case OP_CLUSTER_BARRIER: fail(m->ctx, inst->loc, "only the simulator runs a cluster");
    case OP_GATE: fail(m->ctx, inst->loc, "only the simulator runs a producer that waits for stores");
    case OP_REDUCE:
    case OP_SCAN: run_combination(m, inst); break;
    case OP_HISTOGRAM: run_histogram(m, inst); break;
    case OP_LOAD: run_load(m, inst, result(m, inst, 0)); break;
    case OP_STORE: run_store(m, inst); break;
    case OP_ATOMIC:
    case OP_ATOMIC_CAS: run_atomic(m, inst); break;
    case OP_BOX_LOAD:
    case OP_BOX_STORE: run_box(m, inst); break;
    case OP_CLOCK:
        *result(m, inst, 0) = read_nanoseconds();
        m->changes++;
        break;
    case OP_PRINT: run_print(m, inst); break;
    case OP_ASSERT:
    case OP_ASSUME: check_condition(m, inst); break;
    case OP_IF: run_if(m, inst); break;
    case OP_FOR: run_for(m, inst); break;
    case OP_WHILE: run_while(m, inst); break;
    case OP_BUFFER:
    case OP_BUFFER_LOAD:
    case OP_BUFFER_STORE:
    case OP_BUFFER_COPY:
    case OP_RING_TMA:
    case OP_RING_ROWS:
    case OP_COPY_COMMIT:
    case OP_COPY_WAIT: run_buffer_op(m, inst); break;
    case OP_PIPE:
    case OP_PIPE_ACQUIRE:
    case OP_PIPE_COMMIT:
    case OP_PIPE_WAIT:
    case OP_PIPE_RELEASE: run_pipe_op(m, inst); break;
    case OP_AGREE:
        memcpy(result(m, inst, 0), operand(m, inst, 0), (size_t)cell_of(m, inst->args[0])->count * sizeof(uint64_t));
        break;
    case OP_NEXT_PROGRAM:
    case OP_IS_PRODUCER: *result(m, inst, 0) = false; break;
    case OP_AWAIT_EARLIER:
    case OP_LAUNCH_DEPENDENTS:
    case OP_OFFER_TILE:
    case OP_SCHEDULER:
    case OP_BARRIER:
    case OP_YIELD: break;
    default: ENSURE(m->ctx, has_flag(inst, LANEWISE)); run_lanewise(m, inst);
    }
}

static void trace_origin(const Machine *m, const Inst *inst, Cell *result)
{
    result->origin = NULL;
    result->has_other_origins = false;
    for (int i = inst->nargs - 1; i >= 0 && inst->op != OP_ASM; i--) {
        if (inst->args[i]->type.scalar != TY_PTR)
            continue;
        const Cell *source = cell_of(m, inst->args[i]);
        result->has_other_origins |= source->has_other_origins || (result->origin && result->origin != source->origin);
        result->origin = source->origin;
        if (!result->origin)
            break;
    }
}

void run_block(Machine *m, const Block *block)
{
    if (m->launch->poll && (!block->owner || is_loop(block->owner)))
        m->launch->poll(m->ctx, m->launch->data);
    FOR_INSTS(inst, block) {
        execute(m, inst);
        for (int i = 0; i < inst->nresults && inst->op != OP_PIPE; i++) {
            if (inst->results[i]->type.scalar == TY_PTR && !inst->nblocks)
                trace_origin(m, inst, cell_of(m, inst->results[i]));
            announce(m, inst->results[i]);
        }
    }
}

static void bind_arguments(Machine *m, const Block *body)
{
    const CheckLaunch *launch = m->launch;
    for (int i = 0; i < body->nparams; i++)
        *cell_of(m, body->params[i])->elements = launch->args[i] & low_mask(scalar_bits(body->params[i]->type.scalar));
    for (int i = 0; i < launch->nbuffers; i++)
        cell_of(m, body->params[launch->buffers[i].param])->origin = &launch->buffers[i];
}

static bool runs_its_own_programs(const Inst *inst)
{
    return inst->op == OP_CTA_ID;
}

/* Of a kernel whose programs are merged or split; else 1. */
static int count_of(const Block *block, Op op, int axis)
{
    int count = 1;
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            count = max_int(count, count_of(inst->blocks[i], op, axis));
        count = inst->op == op && inst->attr.axis == axis ? inst->attr.count : count;
    }
    return count;
}

void check_run(Context *ctx, const Kernel *kernel, const CheckLaunch *launch)
{
    Machine m = {.ctx = ctx, .launch = launch, .line = {.ctx = ctx}};
    assign_storage(&m, kernel);
    bind_arguments(&m, kernel->body);
    const int *grid = any_inst(kernel->body, runs_its_own_programs) ? (int[]){BLOCKS, 1, 1} : launch->grid;
    int *at = m.program, merged[3], parts = count_of(kernel->body, OP_PART, 0);
    for (int axis = 0; axis < 3; axis++)
        merged[axis] = count_of(kernel->body, OP_FIRST_PROGRAM, axis);
    for (at[2] = 0; at[2] < grid[2]; at[2] += merged[2]) {
        for (at[1] = 0; at[1] < grid[1]; at[1] += merged[1]) {
            for (at[0] = 0; at[0] < grid[0]; at[0] += min_int(merged[0], grid[0] - at[0])) {
                for (m.part = 0; m.part < parts; m.part++) {
                    announce_all(&m, kernel->body->nparams, kernel->body->params);
                    run_block(&m, kernel->body);
                }
            }
        }
    }
}
