/* Warp specialization (schedule/partitions.c). The producer and the consumers both start as copies of the whole kernel;
 * removing dead code leaves each what it needs. */
#include "gpu/transform/rings.h"

typedef enum { PRODUCER, ISSUER, CONSUMER } Role;

typedef struct {
    const Schedule *s;
    Role role;
    Value *program[3]; /* in a persistent kernel */
} Specializer;

/* ---- The copies ---- */

static void build_consumer_body(Rewriter *r, const LoopPlan *plan)
{
    Value *slot = build_ring_op(&r->b, plan, OP_PIPE_WAIT, NULL);
    if (!plan->release_after)
        build_ring_op(&r->b, plan, OP_PIPE_RELEASE, NULL);
    for (Inst *inst = plan->body->first; inst != plan->body->last; inst = inst->next) {
        build_consumer_inst(r, plan, inst, slot);
        if (inst == plan->release_after)
            build_ring_op(&r->b, plan, OP_PIPE_RELEASE, NULL);
    }
}

static void build_issuer_body(Rewriter *r, const LoopPlan *plan)
{
    Value *slot = build_ring_op(&r->b, plan, OP_PIPE_WAIT, NULL);
    for (Inst *inst = plan->body->first; inst != plan->body->last; inst = inst->next)
        build_consumer_inst(r, plan, inst, slot);
    build_ring_op(&r->b, plan, OP_PIPE_RELEASE, NULL);
}

static void hand_over(Rewriter *r, const LoopPlan *plan, Role role, Value *const *bounds)
{
    const Value *sums = plan->loop->results[summed_by_issuer(plan)];
    Value *sent = rewritten(r, sums);
    if (role == ISSUER)
        build_inst(&r->b, OP_SEND_SUMS, 1, &sent, 0, NULL, NULL);
    else
        rewrite_as(r, sums, build_inst(&r->b, OP_RECEIVE_SUMS, FOR_CARRIED, bounds, 1, &sums->type, NULL)->results[0]);
}

static void build_loop(Rewriter *r, const LoopPlan *plan, const Specializer *z)
{
    bool is_producer = z->role == PRODUCER, has_issuer = z->s->partitions.has_issuer;
    Values args = {.items = rewritten_list(r, plan->loop->nargs, plan->loop->args, 0), .count = plan->loop->nargs};
    const Block *body = open_for(&r->b, &args);
    for (int i = 0; i < body->nparams; i++)
        rewrite_as(r, plan->body->params[i], body->params[i]);
    if (is_producer) {
        if (z->s->gates)
            await_before_fills(r, z->s->gates, plan);
        build_fills(r, plan, NULL);
        rewrite_contents(r, plan->body);
    } else if (z->role == ISSUER) {
        build_issuer_body(r, plan);
    } else if (has_issuer) {
        rewrite_contents(r, plan->body);
    } else {
        build_consumer_body(r, plan);
    }
    Values next = {.items = rewritten_list(r, plan->carried.count, plan->carried.next, 0),
                   .count = plan->carried.count};
    r->b.loc = plan->loop->loc;
    Value **results = close_for(&r->b, &args, &next, z->role == CONSUMER ? plan->stages : 1);
    for (int i = 0; i < plan->carried.count; i++)
        rewrite_as(r, plan->loop->results[i], results[i]);
    if (!is_producer && has_issuer)
        hand_over(r, plan, z->role, args.items);
}

static bool copy_for_partition(Rewriter *r, Inst *inst)
{
    const Specializer *z = r->data;
    const LoopPlan *plan = plan_of_loop(z->s, inst);
    if (plan) {
        build_loop(r, plan, z);
        return true;
    }
    if (is_persistent(z->s) && inst->op == OP_PROGRAM_ID) {
        rewrite_as(r, inst->results[0], z->program[inst->attr.axis]);
        return true;
    }
    if (z->s->gates && z->role != ISSUER && copy_through_gate(r, z->s->gates, inst, z->role == PRODUCER))
        return true;
    if (z->role == CONSUMER || !has_flag(inst, EFFECT))
        return false;
    for (int i = 0; i < inst->nresults; i++)
        rewrite_as(r, inst->results[i], build_bits(&r->b, inst->results[i]->type, 0));
    return true;
}

/* ---- Persistence ---- */

static Value *grid_query(Builder *b, Op op, int axis)
{
    return build_cast(b, build(b, op, scalar_type(TY_I32), 0, NULL, &(Attr){.axis = axis}), TY_U32);
}

/* Carry what exceeds the grid along one axis into the next, as digits. No step can overflow 32 bits. */
static void carry_digits(Builder *b, Value **program)
{
    for (int axis = 0; axis < 2; axis++) {
        Value *extent = grid_query(b, OP_NUM_PROGRAMS, axis);
        Value *carry = build_binary(b, OP_DIV, program[axis], extent);
        program[axis] = build_binary(b, OP_SUB, program[axis], build_binary(b, OP_MUL, carry, extent));
        program[axis + 1] = build_binary(b, OP_ADD, program[axis + 1], carry);
    }
}

/* The divisions would delay the first load, and most grids have one axis. */
static void normalize_program(Builder *b, Value **program)
{
    Value *is_normal = build_binary(b, OP_LT, program[0], grid_query(b, OP_NUM_PROGRAMS, 0));
    Block *outer = b->block, *branches[2];
    for (int i = 0; i < 2; i++) {
        b->block = branches[i] = new_block(b->kernel, outer, 0, NULL);
        if (i)
            carry_digits(b, program);
        build_yield(b, 3, program);
    }
    b->block = outer;
    const Type types[] = {program[0]->type, program[1]->type, program[2]->type};
    Inst *choice = build_inst(b, OP_IF, 1, &is_normal, 3, types, &(Attr){.likely = true});
    attach_block(choice, branches[0]);
    attach_block(choice, branches[1]);
    for (int axis = 0; axis < 3; axis++)
        program[axis] = choice->results[axis];
}

static void repeat_for_programs(Rewriter *r, Specializer *z, const Block *old)
{
    Builder *b = &r->b;
    const Type types[] = {scalar_type(TY_U32), scalar_type(TY_U32), scalar_type(TY_U32)};
    Value *cta = grid_query(b, OP_CTA_ID, 0), *zero = build_int(b, types[0], 0);
    Value *first[] = {cta, zero, zero};
    normalize_program(b, first);
    Block *outer = b->block, *test = b->block = new_block(b->kernel, outer, 3, types);
    Value *in_grid = build_binary(b, OP_LT, test->params[2], grid_query(b, OP_NUM_PROGRAMS, 2));
    build_yield(b, 1, &in_grid);

    Block *body = b->block = new_block(b->kernel, test, 0, NULL);
    for (int axis = 0; axis < 3; axis++)
        z->program[axis] = build_cast(b, test->params[axis], TY_I32);
    rewrite_contents(r, old);
    b->loc = NULL; /* no line of the source has this loop */
    Value *taken = build_inst(b, OP_NEXT_PROGRAM, 0, NULL, 1, types, NULL)->results[0], *next[3];
    Value *is_fixed = build_with_int(b, OP_EQ, taken, 0);
    Value *further = build_binary(b, OP_ADD, test->params[0], grid_query(b, OP_NUM_CTAS, 0));
    for (int axis = 0; axis < 3; axis++)
        next[axis] = axis ? build_select(b, is_fixed, test->params[axis], build_int(b, types[0], 0))
                          : build_select(b, is_fixed, further, taken);
    normalize_program(b, next);
    build_yield(b, 3, next);
    b->block = outer;
    Inst *loop = build_inst(b, OP_WHILE, 3, first, 3, types, NULL);
    attach_block(loop, test);
    attach_block(loop, body);
}

/* ---- The whole kernel ---- */

static void share_rings(Builder *b, const Schedule *s)
{
    LoopPlan *first = s->loops.items[0];
    build_pipe(b, first);
    build_rings(b, first);
    for (int i = 1; i < s->loops.count; i++) {
        LoopPlan *plan = s->loops.items[i];
        plan->pipe = first->pipe;
        plan->pipe->def->attr.fences_proxy |= plan->has_tma || plan->first_wgmma;
        for (int j = 0; j < first->loads.count; j++)
            plan->loads.items[j].ring = first->loads.items[j].ring;
    }
}

static Block *copy_for_role(Rewriter *r, Role role, const Block *old)
{
    Specializer *z = r->data;
    Block *outer = r->b.block, *copy = r->b.block = new_block(r->b.kernel, outer, 0, NULL);
    z->role = role;
    if (is_persistent(z->s))
        repeat_for_programs(r, z, old);
    else
        rewrite_contents(r, old);
    build_yield(&r->b, 0, NULL);
    r->b.block = outer;
    return copy;
}

static void build_choice(Builder *b, Value *condition, Block *first, Block *second)
{
    Inst *choice = build_inst(b, OP_IF, 1, &condition, 0, NULL, NULL);
    attach_block(choice, first);
    attach_block(choice, second);
}

static Block *copy_for_added_warps(Rewriter *r, const Block *old)
{
    Builder *b = &r->b;
    if (!((Specializer *)r->data)->s->partitions.has_issuer)
        return copy_for_role(r, PRODUCER, old);
    Block *outer = b->block, *added = b->block = new_block(b->kernel, outer, 0, NULL);
    Value *is_issuer = build(b, OP_IS_ISSUER, scalar_type(TY_I1), 0, NULL, NULL);
    Block *issuer = copy_for_role(r, ISSUER, old), *producer = copy_for_role(r, PRODUCER, old);
    build_choice(b, is_issuer, issuer, producer);
    build_yield(b, 0, NULL);
    b->block = outer;
    return added;
}

/* The whole body is replaced when its first instruction is met. */
static bool split_body(Rewriter *r, Inst *inst)
{
    if (inst->prev)
        return inst->op != OP_YIELD;
    Specializer *z = r->data;
    Builder *b = &r->b;
    if (is_persistent(z->s))
        build_inst(b, OP_SCHEDULER, 0, NULL, 0, NULL, NULL);
    if (z->s->gates)
        build_gates(b, z->s->gates);
    share_rings(b, z->s);
    Value *is_producer = build(b, OP_IS_PRODUCER, scalar_type(TY_I1), 0, NULL, NULL);
    r->rule = copy_for_partition;
    Block *added = copy_for_added_warps(r, inst->parent), *consumers = copy_for_role(r, CONSUMER, inst->parent);
    r->rule = split_body;
    build_choice(b, is_producer, added, consumers);
    return true;
}

void specialize_warps(Kernel *kernel, Schedule *s)
{
    if (s->partitions.has_producer)
        rewrite_kernel(kernel, split_body, &(Specializer){.s = s});
}
