/* The walk over a block, and its branches and loops. */
#include "gpu/lower/arithmetic.h"
#include "gpu/lower/collectives.h"
#include "gpu/lower/copies.h"
#include "gpu/lower/debug.h"
#include "gpu/lower/global.h"
#include "gpu/lower/mma.h"
#include "gpu/lower/shared.h"
#include "gpu/lower/sync.h"
#include "gpu/lower/tensor_memory.h"
#include "gpu/lower/tma.h"

/* The registers of several values, end to end. */
typedef VEC(Reg *) Registers;

static void append_tile(Lowering *l, Registers *registers, const Tile *tile)
{
    for (int i = 0; i < register_count(&tile->layout); i++)
        PUSH(l->ctx, *registers, tile->regs[i]);
}

/* Variables for values that several paths assign. Elements that are proved equal share one. */
typedef struct {
    int count;
    Tile *tiles, *distinct;
    Registers registers;
} Variables;

static Variables declare_variables(Lowering *l, int count, Value *const *values)
{
    Variables v = {.count = count, .tiles = NEW_ARRAY(l->ctx, Tile, count), .distinct = NEW_ARRAY(l->ctx, Tile, count)};
    for (int i = 0; i < count; i++) {
        const Facts *facts = &l->plan->facts[values[i]->id].proved;
        Layout layout = natural_layout(l->plan, values[i]), distinct = drop_registers(layout, constant_along(facts));
        v.distinct[i] = blank_tile(l, &distinct);
        for (int j = 0; j < register_count(&distinct); j++) {
            v.distinct[i].regs[j] = variable(l->code, width_of(values[i]->type.scalar));
            v.distinct[i].regs[j]->ones &= ~low_mask(alignment_zeros(facts, 0));
        }
        append_tile(l, &v.registers, &v.distinct[i]);
        v.tiles[i] = repeated_tile(l, &v.distinct[i], &layout);
    }
    return v;
}

static void assign_variables(Lowering *l, const Variables *v, Value *const *values)
{
    Registers sources = {0};
    for (int i = 0; i < v->count; i++) {
        Tile tile = request(l, values[i], &v->distinct[i].layout);
        append_tile(l, &sources, &tile);
    }
    set_variables(l->code, sources.count, v->registers.items, sources.items);
}

static void bind_variables(Lowering *l, const Variables *v, Value *const *values)
{
    rescope(l->code, v->registers.count, v->registers.items);
    for (int i = 0; i < v->count; i++)
        define(l, values[i], v->tiles[i]);
}

static int divergence(const Lowering *l, const Inst *inst)
{
    return l->combines ? SCOPE_DIVERGENT : inst->attr.divergent ? SCOPE_UNORDERED : 0;
}

/* The sum of a dot that one branch passes through as result `i`, or NULL. A dot in a branch may prepare its
 * operands in front of the branches, where the result must not be read yet. */
static const Value *passed_sum(const Inst *choice, int i)
{
    for (int branch = 0; branch < 2; branch++) {
        const Value *value = choice->blocks[branch]->last->args[i];
        if (defined_by(value, OP_DOT) && !is_tcgen05(value->def) && value->block == choice->parent)
            return any_inst(choice->blocks[0], is_dot) || any_inst(choice->blocks[1], is_dot) ? NULL : value;
    }
    return NULL;
}

/* A sum moves into its result in front of the branches, where that costs nothing. A move inside one would have to
 * wait for the tensor cores. Gives what the sums were, to be restored. */
static Lowered *pass_sums(Lowering *l, const Inst *choice, const Variables *results)
{
    Lowered *before = NEW_ARRAY(l->ctx, Lowered, results->count);
    for (int i = 0; i < results->count; i++) {
        const Value *sum = passed_sum(choice, i);
        if (!sum)
            continue;
        const Tile *result = &results->distinct[i];
        Tile tile = request(l, sum, &result->layout);
        set_variables(l->code, register_count(&result->layout), result->regs, tile.regs);
        before[i] = l->values[sum->id];
    }
    return before;
}

static bool is_store(const Inst *inst)
{
    return inst->op == OP_STORE;
}

/* Such as the epilogue of a persistent product whose loops have been made one. */
static bool is_seldom_taken(const Inst *choice, int branch)
{
    const Block *block = choice->blocks[branch];
    if (choice->attr.likely)
        return branch == 1;
    return any_inst(block, is_store) && !any_inst(block, is_dot) && any_inst(choice->parent, is_dot);
}

static void lower_if(Lowering *l, const Inst *inst)
{
    Variables results = declare_variables(l, inst->nresults, inst->results);
    const Lowered *sums = pass_sums(l, inst, &results);
    Scope *branches[2];
    bool must_wait = l->sync->must_wait, may_not_have_waited = false;
    for (int i = 0; i < 2; i++) {
        l->sync->must_wait = must_wait;
        open_scope(l->code, divergence(l, inst) | (is_seldom_taken(inst, i) ? SCOPE_COLD : 0));
        for (int j = 0; j < results.count; j++)
            if (passed_sum(inst, j))
                define(l, passed_sum(inst, j), results.tiles[j]);
        lower_block(l, inst->blocks[i]);
        assign_variables(l, &results, inst->blocks[i]->last->args);
        branches[i] = close_scope(l->code);
        may_not_have_waited |= l->sync->must_wait;
    }
    l->sync->must_wait = may_not_have_waited;
    for (int j = 0; j < results.count; j++)
        if (passed_sum(inst, j))
            l->values[passed_sum(inst, j)->id] = sums[j];
    add_if(l->code, scalar_of(l, inst->args[0]), branches[0], branches[1]);
    bind_variables(l, &results, inst->results);
}

static bool has_loop(const Block *block)
{
    FOR_INSTS(inst, block)
        for (int i = 0; i < inst->nblocks; i++)
            if (is_loop(inst) || has_loop(inst->blocks[i]))
                return true;
    return false;
}

/* What is hoisted out of an outer loop would occupy registers all through the inner one, and save little. */
static void open_loop(Lowering *l, const Inst *loop)
{
    bool is_innermost = !has_loop(loop->blocks[0]) && !has_loop(loop->blocks[loop->nblocks - 1]);
    open_scope(l->code, SCOPE_REPEATS | (is_innermost ? SCOPE_HOISTS : 0) | divergence(l, loop));
}

static Reg *is_less(Lowering *l, Scalar scalar, Reg *x, Reg *y)
{
    if (!x->is_constant || !y->is_constant)
        return lower_comparison(l, OP_LT, scalar, x, y);
    int bits = scalar_bits(scalar);
    return truth(l->code, scalar_is_signed(scalar) ? sign_extend(x->bits, bits) < sign_extend(y->bits, bits)
                                                   : x->bits < y->bits);
}

Reg *has_trips(Lowering *l, Value *const *bounds)
{
    Code *c = l->code;
    Scalar scalar = bounds[FOR_START]->type.scalar;
    Reg *start = scalar_of(l, bounds[FOR_START]), *stop = scalar_of(l, bounds[FOR_STOP]);
    Reg *step = scalar_of(l, bounds[FOR_STEP]), *zero = constant(c, step->width, 0);
    Reg *rises = is_less(l, scalar, zero, step), *falls = is_less(l, scalar, step, zero);
    Reg *enters_rising = both(c, rises, is_less(l, scalar, start, stop));
    return either(c, enters_rising, both(c, falls, is_less(l, scalar, stop, start)));
}

static void lower_for(Lowering *l, const Inst *inst)
{
    Code *c = l->code;
    const Value *index = inst->blocks[0]->params[0];
    Scalar scalar = index->type.scalar;
    Reg *start = scalar_of(l, inst->args[FOR_START]), *stop = scalar_of(l, inst->args[FOR_STOP]);
    Reg *step = scalar_of(l, inst->args[FOR_STEP]), *zero = constant(c, step->width, 0);
    Reg *enters = has_trips(l, inst->args), *rises = is_less(l, scalar, zero, step);
    Carried carried = loop_carried(inst);
    Value **results = inst->results;
    keep_sums(l, inst, &carried, &results);
    Variables variables = declare_variables(l, carried.count, carried.param);
    assign_variables(l, &variables, carried.init);
    if (!is_truth(enters, true))
        open_scope(c, divergence(l, inst));
    Reg *counter = variable_from(c, start);
    counter->ones &= ~low_mask(l->plan->facts[index->id].proved.zeros);
    open_loop(l, inst);
    /* ptxas would unroll a loop that only starts copies, to no purpose. */
    if (inst->attr.stages == 1)
        add_effect(c, ".pragma \"nounroll\"");
    rescope(c, 1, &counter);
    define_scalar(l, index, counter);
    bind_variables(l, &variables, carried.param);
    lower_block(l, inst->blocks[0]);
    assign_variables(l, &variables, carried.next);

    /* Stepping first and comparing afterwards could wrap, except by a step of 1. */
    c->loc = inst->loc;
    Reg *next = int_add(c, counter, step), *again;
    if (step->is_constant && step->bits == 1) {
        again = is_less(l, scalar, next, stop);
    } else {
        Reg *up = int_sub(c, stop, counter), *down = int_sub(c, counter, stop), *left = choose(c, rises, up, down);
        again = compare(c, "gt.u", left, choose(c, rises, step, int_sub(c, zero, step)));
    }
    settle(again);
    set_variable(c, counter, next);
    add_loop(c, close_scope(c), again, NULL);
    if (!is_truth(enters, true))
        add_if(c, enters, close_scope(c), NULL);
    bind_variables(l, &variables, results);
    finish_sums(l, inst);
}

/* For the sanitizer's findings. */
static void name_program(Lowering *l, Reg *x, Reg *y, Reg *z)
{
    add_step(l->code, STEP_EFFECT, NULL, "//sim: program", 0, 3, (Reg *[]){x, y, z});
}

static void lower_while(Lowering *l, const Inst *inst)
{
    Carried carried = loop_carried(inst);
    Variables variables = declare_variables(l, carried.count, carried.param);
    assign_variables(l, &variables, carried.init);
    open_loop(l, inst);
    bind_variables(l, &variables, carried.param);
    lower_block(l, inst->blocks[0]);
    Reg *again = scalar_of(l, inst->blocks[0]->last->args[0]);
    open_scope(l->code, divergence(l, inst));
    /* The outermost loop of a persistent CTA carries the program's three ids. */
    if (is_persistent(l->schedule) && !is_in_loop(inst) && carried.count == 3)
        name_program(l, scalar_of(l, carried.param[0]), scalar_of(l, carried.param[1]), scalar_of(l, carried.param[2]));
    lower_block(l, inst->blocks[1]);
    assign_variables(l, &variables, carried.next);
    Scope *tail = close_scope(l->code);
    settle(again);
    add_loop(l->code, close_scope(l->code), again, tail);
    bind_variables(l, &variables, inst->results);
}

static Reg *grid_register(Lowering *l, bool counts, int axis)
{
    return compute(l->code, B32, spell(l->code, "mov.u32 $, %%%sctaid.%c", counts ? "n" : "", "xyz"[axis]), NULL, NULL,
                   NULL);
}

static Reg *grid_number(Lowering *l, const Inst *inst)
{
    Code *c = l->code;
    const GridFit *fit = &l->schedule->fit;
    if (inst->op == OP_LAUNCHED)
        return compute(c, B32, spell(c, "ld.param.u32 $, [__launched_%d]", inst->attr.axis), NULL, NULL, NULL);
    if (inst->op == OP_NUM_PROGRAMS && takes_grid_parameters(l->schedule))
        return compute(c, B32, spell(c, "ld.param.u32 $, [__grid_%d]", inst->attr.axis), NULL, NULL, NULL);
    Reg *number = grid_register(l, inst->op == OP_NUM_PROGRAMS || inst->op == OP_NUM_CTAS, inst->attr.axis);
    if (inst->op == OP_FIRST_PROGRAM)
        return mul_constant(c, number, fit->merged);
    if (inst->op == OP_PART)
        return and_constant(c, number, (uint64_t)fit->parts - 1);
    if (fit->parts && !inst->attr.axis)
        number = shift_by(c, number, -trailing_zeros((uint64_t)fit->parts));
    if (!fit->is_offset)
        return number;
    return int_add(c, number,
                   compute(c, B32, spell(c, "ld.param.u32 $, [__first_%d]", inst->attr.axis), NULL, NULL, NULL));
}

static void lower_grid_query(Lowering *l, const Inst *inst)
{
    Reg *number = grid_number(l, inst);
    if (inst->op == OP_FIRST_PROGRAM || inst->op == OP_PART) {
        Reg *place[3];
        for (int axis = 0; axis < 3; axis++)
            place[axis] = inst->op == OP_FIRST_PROGRAM && axis == inst->attr.axis
                              ? number
                              : grid_number(l, &(Inst){.op = OP_PROGRAM_ID, .attr.axis = axis});
        name_program(l, place[0], place[1], place[2]);
    } else {
        number->ones &= (uint64_t)l->plan->facts[inst->results[0]->id].range.high;
    }
    define_scalar(l, inst->results[0], number);
}

/* A floating tile waits until it is asked for. */
static void lower_computation(Lowering *l, const Inst *inst)
{
    const Value *result = inst->results[0];
    if (result->type.rank == 0 || l->plan->values[result->id].is_anchored) {
        Layout layout = result->type.rank ? natural_layout(l->plan, result) : (Layout){0};
        define(l, result, compute_tile(l, inst, &layout));
    } else {
        l->values[result->id] = (Lowered){.scope = l->code->scope};
    }
}

static void lower_agreement(Lowering *l, const Inst *inst)
{
    const Value *result = inst->results[0];
    Layout layout = result->type.rank ? natural_layout(l->plan, result) : (Layout){0};
    Tile own = request(l, inst->args[0], &layout);
    define(l, result, copy_from_owners(l, &own, result->type.scalar));
}

static void lower_inst(Lowering *l, const Inst *inst)
{
    switch (inst->op) {
    case OP_CONST:
        define_scalar(l, inst->results[0], constant(l->code, width_of(inst->results[0]->type.scalar), inst->attr.bits));
        break;
    case OP_FIRST_PROGRAM:
    case OP_PART:
    case OP_LAUNCHED:
    case OP_CTA_ID:
    case OP_NUM_CTAS:
    case OP_PROGRAM_ID:
    case OP_NUM_PROGRAMS: lower_grid_query(l, inst); break;
    case OP_GATHER: lower_gather(l, inst); break;
    case OP_ASM: lower_asm(l, inst); break;
    case OP_PATCH: lower_patch(l, inst); break;
    case OP_DOT: lower_dot(l, inst); break;
    case OP_REDUCE: lower_reduce(l, inst); break;
    case OP_SCAN: lower_scan(l, inst); break;
    case OP_HISTOGRAM: lower_histogram(l, inst); break;
    case OP_LOAD:
        vouch_for_accesses(l, true);
        lower_load(l, inst);
        vouch_for_accesses(l, false);
        break;
    case OP_AGREE: lower_agreement(l, inst); break;
    case OP_STORE: lower_store(l, inst); break;
    case OP_ATOMIC:
    case OP_ATOMIC_CAS: lower_atomic(l, inst); break;
    case OP_CLOCK: lower_clock(l, inst); break;
    case OP_BARRIER:
        if (inst->attr.order == ORDER_ACQUIRE)
            add_acquire_fence(l, inst->attr.scope);
        add_step(l->code, STEP_BARRIER, NULL, NULL, 0, 0, NULL);
        if (inst->attr.fences_proxy)
            add_effect(l->code, "fence.proxy.async.global");
        break;
    case OP_EXCHANGE: lower_exchange(l, inst); break;
    case OP_CLUSTER_BARRIER: meet_cluster(l, true); break;
    case OP_PRINT: lower_print(l, inst); break;
    case OP_ASSERT: lower_assert(l, inst); break;
    case OP_IF: (splits_partitions(inst) ? lower_partitions : lower_if)(l, inst); break;
    case OP_FOR: lower_for(l, inst); break;
    case OP_WHILE: lower_while(l, inst); break;
    case OP_BUFFER:
    case OP_BUFFER_LOAD:
    case OP_BUFFER_STORE:
    case OP_BUFFER_COPY:
    case OP_COPY_COMMIT:
    case OP_COPY_WAIT: lower_buffer_op(l, inst); break;
    case OP_RING_ROWS: lower_rows_copy(l, inst); break;
    case OP_OFFER_TILE: lower_offers(l, inst); break;
    case OP_RING_TMA: lower_tma_fill(l, inst); break;
    case OP_PIPE:
    case OP_PIPE_ACQUIRE:
    case OP_PIPE_COMMIT:
    case OP_PIPE_WAIT:
    case OP_PIPE_RELEASE: lower_pipe_op(l, inst); break;
    case OP_LAUNCH_DEPENDENTS: launch_dependents(l); break;
    case OP_GATE:
    case OP_GATE_OPEN:
    case OP_GATE_PENDING:
    case OP_GATE_AWAIT:
    case OP_GATE_ENTER:
    case OP_GATE_CLOSE: lower_gate_op(l, inst); break;
    case OP_SCHEDULER: create_scheduler(l); break;
    case OP_NEXT_PROGRAM: lower_next_program(l, inst); break;
    case OP_SEND_SUMS:
    case OP_RECEIVE_SUMS: lower_handover(l, inst); break;
    case OP_IS_PRODUCER:
    case OP_ASSUME:
    case OP_YIELD: break;
    default: ENSURE(l->ctx, has_flag(inst, PURE)); lower_computation(l, inst);
    }
}

void lower_block(Lowering *l, const Block *block)
{
    if (has_lingering_store(l, block))
        l->tma->epilogue = l->code->scope;
    FOR_INSTS(inst, block) {
        if (l->combines && inst->nresults && inst->results[0]->type.rank > 0)
            fail(l->ctx, inst->loc, "on a GPU, the function of a reduction or scan must work on scalars only");
        l->code->loc = inst->loc;
        if (l->sync->must_wait && !is_set_up(inst))
            wait_for_earlier_launch(l);
        fetch_sums(l, inst);
        lower_inst(l, inst);
    }
}
