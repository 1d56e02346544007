/* The IR that fills a pipelined loop's rings and reads them, whichever threads run it.
 *
 * A tile is brought as a rectangle if run-time tests show that it is one, and else by the load's own pointers. */
#include "gpu/transform/rings.h"
#include "ir/buffer.h"

void build_pipe(Builder *b, LoopPlan *plan)
{
    /* One lane could always arrive for its warp, but compute-sanitizer would then see a race on what threads both copy
     * and read themselves. */
    Attr attr = {
        .stages = plan->stages, .threads_per_arrival = WARP_SIZE, .fences_proxy = plan->has_tma || plan->first_wgmma};
    FOR_LOADS(load, plan)
    if (load->staging.is_used || (!load->tma && !load->is_multiplied))
        attr.threads_per_arrival = 1;
    Type handle = scalar_type(TY_I32);
    plan->pipe = build_inst(b, OP_PIPE, 0, NULL, 1, &handle, &attr)->results[0];
}

void build_rings(Builder *b, LoopPlan *plan)
{
    const Loc *outer = b->loc;
    FOR_LOADS(load, plan)
    {
        const Type *tile = &load->load->results[0]->type;
        Attr attr = {.list = {plan->stages},
                     .stages = plan->stages,
                     .ring = true,
                     .axis = load->inner_axis,
                     .unaligned = load->staging.is_used,
                     .shifts_repeat = load->staging.is_copied,
                     .by_tma = load->staging.by_tma,
                     .rows_per_read = load->staging.rows_per_read,
                     .row_spacing = load->staging.row_spacing,
                     .row_alignment = load->staging.row_alignment};
        b->loc = load->load->loc;
        for (int axis = 0; axis < tile->rank; axis++)
            attr.list[1 + axis] = tile->shape[axis];
        Type pointer = pointer_type(tile->scalar);
        load->ring = build_inst(b, OP_BUFFER, 0, NULL, 1, &pointer, &attr)->results[0];
    }
    b->loc = outer;
}

Value *build_ring_op(Builder *b, const LoopPlan *plan, Op op, const Attr *attr)
{
    Values args = {0};
    if (plan->pipe)
        PUSH(plan->ctx, args, plan->pipe);
    FOR_LOADS(load, plan)
    PUSH(plan->ctx, args, load->ring);
    bool gives_slot = op == OP_PIPE_ACQUIRE || op == OP_PIPE_WAIT;
    Type slot = scalar_type(TY_I32);
    b->loc = plan->loop->loc;
    Inst *inst = build_inst(b, op, args.count, args.items, gives_slot, &slot, attr);
    return gives_slot ? inst->results[0] : NULL;
}

/* Whether the loop has PREFETCH_TRIPS more trips, unless its index is about to overflow. */
static Value *build_goes_on(Rewriter *r, const LoopPlan *plan)
{
    Builder *b = &r->b;
    Value *step = rewritten(r, plan->loop->args[FOR_STEP]), *stop = rewritten(r, plan->loop->args[FOR_STOP]);
    Value *later =
        build_binary(b, OP_ADD, rewritten(r, plan->body->params[0]), build_with_int(b, OP_MUL, step, PREFETCH_TRIPS));
    Value *falls = build_with_int(b, OP_LT, step, 0);
    Value *is_above = build_binary(b, OP_LT, stop, later), *is_below = build_binary(b, OP_LT, later, stop);
    return build_select(b, falls, is_above, is_below);
}

/* Appends the operands that name a whole slot, and sets its axes. */
static void add_slot(Builder *b, const LoadPlan *load, Value *slot, Values *args, Attr *attr)
{
    Context *ctx = b->kernel->ctx;
    PUSH(ctx, *args, load->ring);
    PUSH(ctx, *args, slot);
    for (int axis = 0; axis < load->load->results[0]->type.rank; axis++) {
        attr->list[axis] = 1 + axis;
        PUSH(ctx, *args, build_int(b, slot->type, 0));
    }
}

static void build_ordinary_fill(Rewriter *r, const LoopPlan *plan, const LoadPlan *load, Value *slot)
{
    const Inst *inst = load->load;
    Values args = {0};
    Attr attr = inst->attr;
    attr.hinted = load->is_hoped_aligned;
    PUSH(plan->ctx, args, rewritten(r, inst->args[ARG_POINTER]));
    PUSH(plan->ctx, args, rewritten(r, inst->args[ARG_MASK]));
    PUSH(plan->ctx, args, build_bits(&r->b, inst->results[0]->type, 0));
    add_slot(&r->b, load, slot, &args, &attr);
    PUSH(plan->ctx, args, load->staging.is_used ? build_is_followed(r, plan, load) : build_goes_on(r, plan));
    build_inst(&r->b, OP_BUFFER_COPY, args.count, args.items, 0, NULL, &attr);
}

void copy_slice(Rewriter *r, const LoopPlan *plan)
{
    FOR_INSTS(inst, plan->body)
        if (inst->nresults && plan->in_slice[inst->results[0]->id])
            copy_inst(r, inst);
}

/* ---- Fills ---- */

/* Each way but the last is tested, and gives way to another. */
typedef enum { BY_TMA, BY_USUAL_ROWS, BY_ANY_ROWS, BY_POINTERS } Way;

/* With arithmetic of its own, so that the usual trip does none for a mask that it never uses. */
static void build_seldom_fill(Rewriter *r, const LoopPlan *plan, const LoadPlan *load, Value *slot)
{
    Value **own = this_trip(r, plan);
    Map shared = r->b.shared;
    r->b.shared = (Map){0};
    FOR_INSTS(inst, plan->body)
        if (inst->nresults && plan->in_slice[inst->results[0]->id] && has_flag(inst, PURE) && !inst->nblocks)
            copy_inst(r, inst);
    build_ordinary_fill(r, plan, load, slot);
    r->b.shared = shared;
    return_to_trip(r, plan, own);
}

static void build_fill(Rewriter *r, const LoopPlan *plan, const LoadPlan *load, Value *slot, Way way)
{
    if (way == BY_POINTERS) {
        build_ordinary_fill(r, plan, load, slot);
        return;
    }
    Builder *b = &r->b;
    Value *args[ROWS_OPERANDS] = {[ARG_SLOT] = slot};
    Value *holds =
        way == BY_TMA ? plan_tma_fill(r, load, args) : plan_rows_fill(r, plan, load, way == BY_USUAL_ROWS, args);
    bool is_likely = load->staging.rectangle || !keeps_addresses(load);
    Block *outer = b->block, *branches[2];
    for (int i = 0; i < 2; i++) {
        b->block = branches[i] = new_block(b->kernel, outer, 0, NULL);
        if (i && way == BY_TMA && is_likely)
            build_seldom_fill(r, plan, load, slot);
        else if (i)
            build_fill(r, plan, load, slot, way == BY_USUAL_ROWS ? BY_ANY_ROWS : BY_POINTERS);
        else if (way == BY_TMA || (way == BY_USUAL_ROWS && load->staging.by_tma))
            build_inst(b, OP_RING_TMA, RECTANGLE_OPERANDS, args, 0, NULL, NULL);
        else
            build_inst(b, OP_RING_ROWS, ROWS_OPERANDS, args, 0, NULL, &load->load->attr);
        build_yield(b, 0, NULL);
    }
    b->block = outer;
    Inst *choice = build_inst(b, OP_IF, 1, &holds, 0, NULL, &(Attr){.likely = is_likely});
    attach_block(choice, branches[0]);
    attach_block(choice, branches[1]);
}

/* One test for all the loads that TMA makes. */
static void build_joint_fill(Rewriter *r, const LoopPlan *plan, Value *slot)
{
    Builder *b = &r->b;
    Value **args = NEW_ARRAY(plan->ctx, Value *, plan->loads.count * RECTANGLE_OPERANDS);
    Value *holds = plan_tma_fills(r, plan, args);
    Block *outer = b->block, *branches[2];
    for (int i = 0; i < 2; i++) {
        b->block = branches[i] = new_block(b->kernel, outer, 0, NULL);
        FOR_LOADS(load, plan)
        {
            Value **own = args + (load - plan->loads.items) * RECTANGLE_OPERANDS;
            own[ARG_SLOT] = slot;
            b->loc = load->load->loc;
            if (load->tma && i)
                build_seldom_fill(r, plan, load, slot);
            else if (load->tma)
                build_inst(b, OP_RING_TMA, RECTANGLE_OPERANDS, own, 0, NULL, NULL);
        }
        build_yield(b, 0, NULL);
    }
    b->block = outer;
    Inst *choice = build_inst(b, OP_IF, 1, &holds, 0, NULL, &(Attr){.likely = true});
    attach_block(choice, branches[0]);
    attach_block(choice, branches[1]);
}

static void build_offers(Rewriter *r, const LoopPlan *plan, Value *slot)
{
    Value *args[MAX_OFFERS][OFFER_OPERANDS];
    int count = 0;
    FOR_LOADS(load, plan)
    {
        if (!load->is_offered)
            continue;
        args[count][ARG_SLOT] = slot;
        args[count][OFFER_HOLDS] = plan_tma_fill(r, load, args[count]);
        count++;
    }
    for (int i = 0; i < count; i++)
        build_inst(&r->b, OP_OFFER_TILE, OFFER_OPERANDS, args[i], 0, NULL, NULL);
}

void build_fills(Rewriter *r, const LoopPlan *plan, Value *slot)
{
    copy_slice(r, plan);
    if (plan->pipe)
        slot = build_ring_op(&r->b, plan, OP_PIPE_ACQUIRE, NULL);
    build_offers(r, plan, slot);
    /* TMA is set going first, since an ordinary fill may wait for its loads. */
    if (plan->tests_jointly)
        build_joint_fill(r, plan, slot);
    for (int by_tma = !plan->tests_jointly; by_tma >= 0; by_tma--) {
        FOR_LOADS(load, plan)
        {
            r->b.loc = load->load->loc;
            if (by_tma == (load->tma != NULL))
                build_fill(r, plan, load, slot,
                           load->tma                 ? BY_TMA
                           : load->staging.rectangle ? BY_USUAL_ROWS
                                                     : BY_POINTERS);
        }
    }
    if (plan->pipe)
        build_ring_op(&r->b, plan, OP_PIPE_COMMIT, NULL);
    r->b.loc = plan->loop->loc;
}

void build_consumer_inst(Rewriter *r, const LoopPlan *plan, Inst *inst, Value *slot)
{
    const LoadPlan *load = inst->op == OP_LOAD ? plan_of_load(plan, inst->results[0]) : NULL;
    if (!load) {
        rewrite_inst(r, inst);
        return;
    }
    Values args = {0};
    Attr attr = {.in_place = true};
    r->b.loc = inst->loc;
    add_slot(&r->b, load, slot, &args, &attr);
    if (load->staging.is_used)
        PUSH(plan->ctx, args, rewritten(r, inst->args[ARG_POINTER]));
    Value *tile =
        build_inst(&r->b, OP_BUFFER_LOAD, args.count, args.items, 1, &inst->results[0]->type, &attr)->results[0];
    Value *other = rewritten(r, inst->args[ARG_VALUE]);
    if (!is_constant(other, 0))
        tile = build_select(&r->b, rewritten(r, inst->args[ARG_MASK]), tile, other);
    rewrite_as(r, inst->results[0], tile);
}
