/* The function for one program, and its control flow. Scalars are variables, and stored tiles lie in scratch memory. */
#include <limits.h>

#include "analysis/roots.h"
#include "cpu/emitter.h"
#include "ir/buffer.h"
#include "support/bits.h"

/* The text of abi.h and intrinsics.h, which the build embeds. */
extern const char cpu_preamble[];

enum { GUESSED_TRIPS = 64, MOST_TRIPS = 1 << 20 };
/* A program asks whether to stop after about so many elements. A trip counts as a few more than it computes. */
enum { FUEL = 1 << 20, TRIP_FUEL = 16, TRIPS_PER_RUN = 256 };

static const char *scalar_of(const Emitter *e, const Value *value)
{
    return e->homes[value->id];
}

/* A variable or memory for a value that is assigned to more than once. */
static const char *declare(Emitter *e, const Type *type, int last_use)
{
    return type->rank ? lease_scratch(e, type->scalar, type_elements(type), last_use)
                      : new_variable(e, c_type(type->scalar), "0");
}

static void assign(Emitter *e, const char *home, const Value *value)
{
    if (!value->type.rank)
        c_line(e, "%s = %s;", home, scalar_of(e, value));
    else
        write_tile(e, home, &value->type, value);
}

static void declare_results(Emitter *e, const Inst *inst)
{
    for (int i = 0; i < inst->nresults; i++) {
        const Value *result = inst->results[i];
        if (!e->homes[result->id])
            e->homes[result->id] =
                declare(e, &result->type, max_int(e->fusion.tiles[result->id].last_use, end_of(&e->fusion, inst)));
    }
}

static void emit_if(Emitter *e, const Inst *inst)
{
    declare_results(e, inst);
    c_line(e, "if (%s) {", scalar_of(e, inst->args[0]));
    for (int branch = 0; branch < 2; branch++) {
        const Block *block = inst->blocks[branch];
        emit_block(e, block);
        for (int i = 0; i < inst->nresults; i++)
            assign(e, e->homes[inst->results[i]->id], block->last->args[i]);
        c_line(e, branch ? "}" : "} else {");
    }
}

/* ---- Loops. A carried value's parameter and result share one home. ---- */

/* Whether the next value of a carried tile can be computed right into the memory of the present one. */
static bool may_overwrite(const Emitter *e, const Block *body, const Value *present, const Value *next)
{
    const TilePlan *old = &e->fusion.tiles[present->id];
    if (!next->type.rank || !next->def || next->block != body || e->homes[next->id] ||
        e->fusion.tiles[next->id].recomputed)
        return false;
    int position = position_of(&e->fusion, next->def);
    bool by_element = !old->rearranged && (is_fusible(next->def) || next->def->op == OP_DOT);
    return old->last_use < position + by_element;
}

static void begin_carrying(Emitter *e, const Inst *loop)
{
    Carried carried = loop_carried(loop);
    declare_results(e, loop);
    for (int i = 0; i < carried.count; i++) {
        const char *home = e->homes[carried.param[i]->id] = e->homes[loop->results[i]->id];
        if (may_overwrite(e, loop->blocks[loop->nblocks - 1], carried.param[i], carried.next[i]))
            e->homes[carried.next[i]->id] = home;
        if (!begin_deferring_dots(e, loop, i))
            assign(e, home, carried.init[i]);
    }
}

/* Through copies, since a next value may depend on any of the present ones. */
static void carry_over(Emitter *e, const Inst *loop)
{
    Carried carried = loop_carried(loop);
    const char **copies = NEW_ARRAY(e->ctx, const char *, carried.count);
    for (int i = 0; i < carried.count; i++) {
        const Value *next = carried.next[i];
        if (e->homes[next->id] == e->homes[carried.param[i]->id])
            continue;
        if (!next->type.rank) {
            copies[i] = new_variable(e, c_type(next->type.scalar), scalar_of(e, next));
        } else {
            copies[i] = declare(e, &next->type, e->position);
            assign(e, copies[i], next);
        }
    }
    for (int i = 0; i < carried.count; i++) {
        const Type *type = &carried.param[i]->type;
        const char *home = e->homes[carried.param[i]->id];
        if (copies[i] && type->rank)
            copy_tile(e, home, copies[i], type_elements(type));
        else if (copies[i])
            c_line(e, "%s = %s;", home, copies[i]);
    }
}

/* Trips come in runs, between which the program may ask whether to stop: a call in each would keep small tiles out of
 * registers. Gives the length of the run, and the trips that are `left` after it. */
static const char *open_for(Emitter *e, const Inst *loop, const char **left)
{
    const Value *index = loop->blocks[0]->params[0];
    const char *start = scalar_of(e, loop->args[FOR_START]), *stop = scalar_of(e, loop->args[FOR_STOP]);
    const char *step = scalar_of(e, loop->args[FOR_STEP]), *word = TEXT(e, "u%d", scalar_bits(index->type.scalar));
    const char *up = TEXT(e, "%s > 0 && %s < %s ? ((%s)%s - (%s)%s - 1) / (%s)%s + 1", step, start, stop, word, stop,
                          word, start, word, step);
    const char *down = TEXT(e, "%s < 0 && %s > %s ? ((%s)%s - (%s)%s - 1) / -(%s)%s + 1", step, start, stop, word,
                            start, word, stop, word, step);
    const char *trips = *left = new_variable(e, word, TEXT(e, "%s : %s : 0", up, down));
    const char *name = e->homes[index->id] = new_variable(e, c_type(index->type.scalar), start);
    c_line(e, "while (%s) {", trips);
    const char *run = new_variable(e, "i32", TEXT(e, "%s < %d ? %s : %d", trips, TRIPS_PER_RUN, trips, TRIPS_PER_RUN));
    c_line(e, "%s -= %s;", trips, run);
    c_line(e, "for (int left = %s; left; left--, %s += %s) {", run, name, step);
    return run;
}

static const char *open_while(Emitter *e, const Inst *loop)
{
    e->program.may_wait = true;
    c_line(e, "for (;;) {");
    c_line(e, "__atomic_signal_fence(__ATOMIC_SEQ_CST); /* it may be waiting for another program */");
    emit_block(e, loop->blocks[0]);
    c_line(e, "if (!%s) break;", scalar_of(e, loop->blocks[0]->last->args[0]));
    return "1";
}

static void emit_loop(Emitter *e, const Inst *loop)
{
    begin_carrying(e, loop);
    uint64_t trips = e->trips, work = e->program.work;
    e->trips *= trips < MOST_TRIPS ? GUESSED_TRIPS : 1;
    const char *left = NULL, *run = loop->op == OP_FOR ? open_for(e, loop, &left) : open_while(e, loop);
    emit_block(e, loop->blocks[loop->nblocks - 1]);
    carry_over(e, loop);
    if (loop->op == OP_FOR)
        c_line(e, "}");
    uint64_t cost = (e->program.work - work) / e->trips + TRIP_FUEL;
    if (left && trips == 1 && cost < FUEL / TRIPS_PER_RUN) /* a light last run, which no loop repeats */
        c_line(e, "if (__builtin_expect(!%s, 1)) break;", left);
    c_line(e, "fuel -= %s * %d;", run, cost < FUEL ? (int)cost : FUEL);
    c_line(e, "if (__builtin_expect(fuel < 0, 0) && (fuel = %d, call->is_stopped(call))) return (CpuOutcome){0, 0};",
           FUEL);
    c_line(e, "}");
    finish_deferred_dots(e, loop);
    e->trips = trips;
}

/* ---- Instructions ---- */

static const char *scalar_text(Emitter *e, const Inst *inst)
{
    Scalar scalar = inst->results[0]->type.scalar;
    const char *operands[3] = {0};
    switch (inst->op) {
    case OP_CONST: return constant_text(e, scalar, inst->attr.bits);
    case OP_PROGRAM_ID: return TEXT(e, "%c", 'x' + inst->attr.axis);
    case OP_NUM_PROGRAMS: return new_variable(e, "i32", TEXT(e, "call->grid[%d]", inst->attr.axis));
    default:
        ENSURE(e->ctx, has_flag(inst, LANEWISE) && has_flag(inst, PURE));
        for (int i = 0; i < inst->nargs; i++)
            operands[i] = scalar_of(e, inst->args[i]);
        return new_variable(e, c_type(scalar), lanewise_text(e, inst, operands));
    }
}

/* Pointers into it may be anywhere, so it lasts to the end. */
static void emit_buffer(Emitter *e, const Value *buffer)
{
    Type type = buffer_type(buffer);
    const char *array = lease_scratch(e, type.scalar, type_elements(&type), INT_MAX);
    e->homes[buffer->id] = new_variable(e, c_type(TY_PTR), TEXT(e, "(u64)%s", array));
}

static void emit_inst(Emitter *e, const Inst *inst)
{
    if (is_fusible(inst)) {
        if (is_transposition(&e->fusion, inst))
            emit_transposition(e, inst);
        else if (e->fusion.tiles[inst->results[0]->id].stored)
            fill_tile(e, inst->results[0]);
        else if (e->fusion.tiles[inst->results[0]->id].deferred)
            save_unless_apart(e, inst);
        return;
    }
    switch (inst->op) {
    case OP_RESHAPE: emit_extraction(e, inst); break;
    case OP_CONCAT: emit_concat(e, inst); break;
    case OP_DOT: emit_dot(e, inst); break;
    case OP_REDUCE:
    case OP_SCAN: emit_combination(e, inst); break;
    case OP_HISTOGRAM: emit_histogram(e, inst); break;
    case OP_LOAD:
    case OP_ATOMIC:
    case OP_ATOMIC_CAS: emit_single_accesses(e, inst); break;
    case OP_STORE: emit_store(e, inst); break;
    case OP_BUFFER: emit_buffer(e, inst->results[0]); break;
    case OP_CLOCK: e->homes[inst->results[0]->id] = new_variable(e, c_type(TY_I64), "routines->nanoseconds()"); break;
    case OP_PRINT: emit_print(e, inst); break;
    case OP_ASSERT: emit_assert(e, inst); break;
    case OP_IF:
        (borrowed_box(inst) ? emit_borrowing : destination_box(inst) ? emit_store_of_sums : emit_if)(e, inst);
        break;
    case OP_FOR:
    case OP_WHILE: emit_loop(e, inst); break;
    case OP_BARRIER: /* a program is one thread */
        if (inst->attr.order == ORDER_ACQUIRE)
            c_line(e, "__atomic_thread_fence(__ATOMIC_ACQUIRE);");
        break;
    case OP_ASSUME:
    case OP_AWAIT_EARLIER:
    case OP_LAUNCH_DEPENDENTS:
    case OP_YIELD: break;
    default: e->homes[inst->results[0]->id] = scalar_text(e, inst);
    }
}

void emit_block(Emitter *e, const Block *block)
{
    FOR_INSTS(inst, block) {
        e->position = position_of(&e->fusion, inst);
        emit_inst(e, inst);
    }
}

CpuProgram cpu_emit(const Kernel *kernel)
{
    Text out = {.ctx = kernel->ctx};
    Emitter emitter = {.ctx = kernel->ctx, .fusion = plan_fusion(kernel), .out = &out, .trips = 1}, *e = &emitter;
    e->homes = NEW_ARRAY(e->ctx, const char *, kernel->nvalues);
    e->pending_dots = NEW_ARRAY(e->ctx, const char *, kernel->nvalues);
    e->paddings = NEW_ARRAY(e->ctx, const char *, kernel->nvalues);
    e->uses = count_uses(kernel);
    e->program.written = written_roots(kernel->body);
    e->program.has_dots = has_dots(kernel);
    if (e->program.has_dots)
        PUSH(e->ctx, e->leases, (Lease){0, CPU_WORKSPACE_BYTES, INT_MAX});
    plan_pending_sums(e, kernel);
    text_printf(&out, "/* The kernel %s. It needs -fwrapv -ffp-contract=off. */\n%s\n", kernel->name, cpu_preamble);
    c_line(e, "CpuOutcome " CPU_ENTRY_NAME "(const CpuCall *call, char *scratch, int x, int y, int z)");
    c_line(e, "{");
    c_line(e, "const CpuRoutines *routines = call->routines;");
    c_line(e, "int fuel = %d;", FUEL);
    for (int i = 0; i < kernel->body->nparams; i++) {
        const Value *param = kernel->body->params[i];
        Scalar scalar = param->type.scalar;
        e->homes[param->id] =
            new_variable(e, c_type(scalar), from_bits_text(e, scalar, TEXT(e, "call->arguments[%d]", i)));
    }
    emit_block(e, kernel->body);
    c_line(e, "return (CpuOutcome){0, 0};");
    c_line(e, "}");
    e->program.source = text_string(&out);
    e->program.assertions = e->assertions.items;
    e->program.nassertions = e->assertions.count;
    return e->program;
}
