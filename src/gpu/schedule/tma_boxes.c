/* Which stores to tensor descriptors TMA makes. They stay boxes through the passes, which would hide their extents. */
#include "analysis/roots.h"
#include "gpu/schedule/tma.h"
#include "ir/builder.h"
#include "opt/opt.h"

static bool describe_for_launch(const Kernel *kernel, const Inst *box, TensorMapPlan *plan)
{
    const Value *base = box->args[BOX_BASE];
    int root = pointer_root(base), rank = plan->rank;
    for (int axis = 0; axis < rank; axis++) {
        Value *const *args = box->args + BOX_AXES + (rank - 1 - axis) * BOX_ARGS_PER_AXIS;
        if (!as_product(kernel, args[BOX_EXTENT], &plan->extents[axis]) ||
            (axis && !as_product(kernel, args[BOX_STRIDE], &plan->strides[axis])))
            return false;
    }
    plan->strides[0].constant = 1;
    plan->base = root;
    if (root == ANY_ROOT || kernel->body->params[root]->type.pointee != base->type.pointee)
        return false;
    if (base == kernel->body->params[root])
        return true;
    if (rank == MAX_MAP_RANK || !(kernel->facts[root] & FACT_BY_16))
        return false;
    plan->extents[rank].constant = MAX_MAP_EXTENT;
    plan->strides[rank].constant = VECTOR_BYTES / scalar_bytes(base->type.pointee);
    plan->box[rank] = 1;
    plan->rank++;
    return true;
}

/* Whether a tensor map can describe the box's array. Fills in all but the box and its swizzle. Where the array starts
 * somewhere inside an argument, the map has one more axis, which leads there in steps of 16 bytes. */
static bool describe_box_array(const Kernel *kernel, const Inst *box, TensorMapPlan *plan)
{
    int rank = box_type(box)->rank;
    if (rank > MAX_MAP_RANK || box->attr.checked != (1 << rank) - 1)
        return false;
    for (int axis = 0; axis < rank; axis++)
        if (scalar_bits(box->args[BOX_AXES + axis * BOX_ARGS_PER_AXIS + BOX_OFFSET]->type.scalar) != 32)
            return false;
    plan->rank = rank;
    if (!describe_for_launch(kernel, box, plan))
        plan->base = MADE_BY_KERNEL;
    return true;
}

static const char *why_no_box(const Kernel *kernel, const Schedule *s, const Inst *box)
{
    const Type *type = box_type(box);
    TensorMapPlan plan = {0};
    if (!box->attr.descriptor || !has_box_shape(s, type) || !describe_box_array(kernel, box, &plan))
        return "no tensor map can describe its tile";
    const char *cause = objection(s, USE_TMA_BOXES, NULL, NULL);
    return cause || plan.base != MADE_BY_KERNEL ? cause : why_no_device_map(s, NULL);
}

/* TMA's stores wait for one another, and so do not clash. But all of those that overlap must then be its own. */
static bool clashes_with_threads(const EffectAnalysis *analysis, const Schedule *s, const Insts *accesses,
                                 const Inst *box)
{
    for (int i = 0; i < accesses->count; i++) {
        const Inst *other = accesses->items[i];
        if (!may_clash(analysis, box, other))
            continue;
        if (other->op != OP_BOX_STORE || why_no_box(analysis->kernel, s, other) ||
            inst_effects(analysis, other).writes != inst_effects(analysis, box).writes)
            return true;
    }
    return false;
}

static const char *obstacle_to_box(const EffectAnalysis *analysis, const Schedule *s, const Insts *accesses,
                                   const Inst *box)
{
    if (analysis->whole.flags & (SYNCHRONIZES | MEETS | USES_BUFFERS))
        return "the kernel synchronizes, or has buffers of its own";
    if (clashes_with_threads(analysis, s, accesses, box))
        return "the threads may access the same array";
    return why_no_box(analysis->kernel, s, box);
}

static bool is_box_candidate(const Inst *inst)
{
    return inst->attr.descriptor && inst->op == OP_BOX_STORE;
}

void choose_tma_boxes(Kernel *kernel, Schedule *s)
{
    if (!has(s->target, HAS_TMA) || !any_inst(kernel->body, is_box_candidate))
        return;
    const EffectAnalysis *analysis = analyze_effects(kernel);
    Insts accesses = list_accesses(analysis), boxes = {0};
    VEC(const char *) obstacles = {0};
    int maps = 0;
    for (int i = 0; i < accesses.count; i++) {
        if (!is_box_candidate(accesses.items[i]))
            continue;
        PUSH(s->ctx, boxes, accesses.items[i]);
        PUSH(s->ctx, obstacles, obstacle_to_box(analysis, s, &accesses, accesses.items[i]));
        maps += !obstacles.items[obstacles.count - 1];
    }
    for (int i = 0; i < boxes.count; i++) {
        const char *obstacle = maps > MAX_BOX_MAPS ? "the kernel has too many tensor maps" : obstacles.items[i];
        Inst *box = boxes.items[i];
        TensorMapPlan plan = {0};
        box->attr.by_tma = decide(s, USE_TMA_BOXES, box->loc, obstacle, NULL);
        if (box->attr.by_tma && describe_box_array(kernel, box, &plan) && plan.base == MADE_BY_KERNEL)
            decide(s, USE_DEVICE_MAPS, box->loc, NULL, NULL);
    }
}

StorePlan *plan_box_store(Kernel *kernel, Inst *box)
{
    Builder b = {.kernel = kernel, .block = box->parent, .before = box, .loc = box->loc};
    StorePlan *plan = NEW(kernel->ctx, StorePlan);
    *plan = (StorePlan){.box = box, .map = NEW(kernel->ctx, TensorMapPlan)};
    ENSURE(kernel->ctx, describe_box_array(kernel, box, plan->map));
    Type number = scalar_type(TY_U64), i64 = scalar_type(TY_I64);
    Value *address = build_bitcast(&b, box->args[BOX_BASE], number);
    plan->enabled = build_with_int(&b, OP_EQ, build_with_int(&b, OP_AND, address, VECTOR_BYTES - 1), 0);
    plan->exact = build_bits(&b, scalar_type(TY_I1), 1);
    int rank = box_type(box)->rank;
    for (int axis = 0; axis < rank; axis++) {
        Value *const *args = box->args + BOX_AXES + axis * BOX_ARGS_PER_AXIS;
        plan->axes[rank - 1 - axis] =
            (StoreAxis){NULL, args[BOX_EXTENT], args[BOX_STRIDE], build_cast(&b, args[BOX_OFFSET], TY_I64)};
    }
    if (plan->map->rank > rank) {
        Value *start = build_bitcast(&b, kernel->body->params[plan->map->base], number);
        Value *steps =
            build_with_int(&b, OP_SHR, build_binary(&b, OP_SUB, address, start), trailing_zeros(VECTOR_BYTES));
        plan->axes[rank].stride = build_int(&b, i64, plan->map->strides[rank].constant);
        plan->axes[rank].offset = build_cast(&b, steps, TY_I64);
    }
    plan->store = expand_box_store(kernel, box);
    plan->store->attr.by_tma = true;
    return plan;
}

bool lies_after(const Inst *store, const Inst *earlier)
{
    if (store->nargs != earlier->nargs || store->args[BOX_BASE] != earlier->args[BOX_BASE])
        return false;
    const int last = store->nargs - BOX_ARGS_PER_AXIS + BOX_OFFSET;
    for (int i = BOX_AXES; i < store->nargs; i++)
        if (i != last && store->args[i] != earlier->args[i])
            return false;
    const Inst *sum = defined_by(store->args[last], OP_ADD);
    const Type *type = box_type(earlier);
    int64_t distance;
    return sum && sum->args[0] == earlier->args[last] && constant_int(sum->args[1], &distance) &&
           distance >= type->shape[type->rank - 1];
}
