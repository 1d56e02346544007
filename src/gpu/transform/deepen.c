/* Several trips of a matmul's loop become one (schedule/deepening.c).
 *
 * Starting from the dot's operands, each value is asked for along some axis: its tiles of successive trips then lie
 * side by side along that. Or else they lie along a new first axis, as a scalar's must.
 * Trips past the end of the loop load nothing, and add zero. */
#include <math.h>

#include "gpu/prepare/prepare.h"
#include "gpu/schedule/deepening.h"
#include "gpu/transform/rings.h"
#include "ir/eval.h"
#include "opt/opt.h"

enum { NEW_AXIS = -1, MAX_BOUND_STEPS = 64, LARGEST_EVERYWHERE = 448 /* in any type of float */ };

typedef struct {
    Rewriter *r;
    Builder *b;
    const Inst *loop;
    Deepening plan;
    Value *exists; /* an i1 for each of the trips */
    Value *left;   /* of the loop's range, unsigned; NULL if all the trips exist */
    Map known;
} Deepener;

/* ---- Shapes ---- */

static Type with_axis(Type type, int axis, int extent)
{
    for (int i = type.rank++; i > axis; i--)
        type.shape[i] = type.shape[i - 1];
    type.shape[axis] = extent;
    return type;
}

static Type deep_type(const Deepener *d, Type type, int axis)
{
    if (axis == NEW_AXIS)
        return with_axis(type, 0, d->plan.trips);
    type.shape[axis] *= d->plan.trips;
    return type;
}

static Value *reshaped(Builder *b, Value *x, Type type)
{
    return build_reshape(b, x, type.rank, type.shape);
}

static Value *spread(Builder *b, Value *x, Type type)
{
    return build_broadcast(b, x, type.rank, type.shape);
}

/* Repeats what `x` has for each trip along `axis` over the extent of one trip's tile. `x` may be a mere vector. */
static Value *stretched(const Deepener *d, Value *x, Type narrow, int axis)
{
    Type whole = deep_type(d, narrow, axis), thin = x->type;
    if (axis == NEW_AXIS)
        return build_along_axis(d->b, x, 0, whole.rank, whole.shape);
    if (thin.rank != narrow.rank) {
        thin = narrow;
        for (int i = 0; i < thin.rank; i++)
            thin.shape[i] = i == axis ? d->plan.trips : 1;
    }
    x = reshaped(d->b, x, with_axis(thin, axis + 1, 1));
    x = spread(d->b, x, with_axis(thin, axis + 1, narrow.shape[axis]));
    thin.shape[axis] *= narrow.shape[axis];
    return spread(d->b, reshaped(d->b, x, thin), whole);
}

/* A value that all trips share. */
static Value *repeated(const Deepener *d, Value *x, int axis)
{
    Value *source = defined_by(x, OP_BROADCAST) ? x->def->args[0] : x;
    Type type = source->type;
    if (type.rank && (axis == NEW_AXIS || type.shape[axis] > 1)) {
        source = reshaped(d->b, source, with_axis(type, max_int(axis, 0), 1));
        source = spread(d->b, source, with_axis(type, max_int(axis, 0), d->plan.trips));
        source = reshaped(d->b, source, deep_type(d, type, axis));
    }
    return spread(d->b, source, deep_type(d, x->type, axis));
}

/* ---- Values ---- */

static Value *deep(Deepener *d, const Value *value, int axis);

static Value *by_way_of_new_axis(Deepener *d, const Value *value, int axis)
{
    int order[MAX_RANK];
    for (int i = 0; i <= value->type.rank; i++)
        order[i] = i < axis ? i + 1 : i == axis ? 0 : i;
    return reshaped(d->b, build_permute(d->b, deep(d, value, NEW_AXIS), order), deep_type(d, value->type, axis));
}

/* How far an index or a carried integer has moved on each of the trips. NULL for any other value. */
static Value *offsets_of(const Deepener *d, const Value *value)
{
    if (value->def || value->block != d->loop->blocks[0])
        return NULL;
    const Value *step = value->index ? increment_of(&d->plan, d->loop, value->index - 1) : d->loop->args[FOR_STEP];
    Value *trips = build_cast(d->b, build_iota(d->b, d->plan.trips), value->type.scalar);
    return build_binary(d->b, OP_MUL, trips, spread(d->b, rewritten(d->r, step), trips->type));
}

/* Pointers that move by a carried offset stay a fixed tile plus that offset. */
static Value *deep_pointers(Deepener *d, const Inst *sum, int axis)
{
    Value *offset = uniform_source(sum->args[1]);
    Value *offsets = offset && offset->type.scalar == TY_I64 ? offsets_of(d, offset) : NULL;
    if (!offsets)
        return NULL;
    Value *fixed = deep(d, sum->args[0], axis);
    fixed = build_binary(d->b, OP_ADDPTR, fixed, stretched(d, offsets, sum->args[1]->type, axis));
    return build_binary(d->b, OP_ADDPTR, fixed, spread(d->b, rewritten(d->r, offset), fixed->type));
}

/* Along which its operands are needed, or NEW_AXIS if none will do. */
static int axis_of_operands(const Inst *inst, int axis)
{
    const Type *to = &inst->results[0]->type, *from = &inst->args[0]->type;
    if (axis == NEW_AXIS || !from->rank)
        return NEW_AXIS;
    switch (inst->op) {
    case OP_PERMUTE: return inst->attr.list[axis];
    case OP_SLICE:
    case OP_CONCAT: return inst->attr.axis == axis ? NEW_AXIS : axis;
    case OP_RESHAPE:
        for (int i = 0; i < from->rank; i++)
            if (from->shape[i] * elements_after(from, i) == to->shape[axis] * elements_after(to, axis) &&
                (from->shape[i] > 1) == (to->shape[axis] > 1))
                return i;
        return NEW_AXIS;
    default: return axis;
    }
}

/* Its mask is a bound on an arange, as TMA needs. */
static Value *plain_load(const Deepener *d, const Inst *load, int axis)
{
    Builder *b = d->b;
    Type type = deep_type(d, load->results[0]->type, axis);
    Value *args[3];
    for (int i = 0; i < COUNT_OF(args); i++)
        args[i] = build_continued(d->r, d->loop, load->args[i], axis, d->plan.trips);
    if (d->left) {
        Value *step = build_cast(b, rewritten(d->r, d->loop->args[FOR_STEP]), d->left->type.scalar);
        Value *later = build_with_int(b, OP_MIN, build_binary(b, OP_DIV, build_with_int(b, OP_SUB, d->left, 1), step),
                                      d->plan.trips);
        Value *end = build_with_int(b, OP_ADD, build_cast(b, later, TY_I32), 1),
              *places = build_iota(b, type.shape[axis]);
        end = spread(b, build_with_int(b, OP_MUL, end, type.shape[axis] / d->plan.trips), places->type);
        Value *exists = build_along_axis(b, build_binary(b, OP_LT, places, end), axis, type.rank, type.shape);
        args[ARG_MASK] = build_binary(b, OP_AND, args[ARG_MASK], exists);
    }
    b->loc = load->loc;
    return build(b, OP_LOAD, type, COUNT_OF(args), args, &load->attr);
}

static Value *deep_result(Deepener *d, const Inst *inst, int axis)
{
    if (d->plan.is_plain && inst->op == OP_LOAD)
        return plain_load(d, inst, axis);
    Type type = inst->results[0]->type;
    const Value *first = inst->args[0];
    int source = axis_of_operands(inst, axis);
    Value *args[3], *pointers = inst->op == OP_ADDPTR ? deep_pointers(d, inst, axis) : NULL;
    if (pointers)
        return pointers;
    if (inst->op == OP_ALIGNED || inst->op == OP_HINT)
        return deep(d, first, axis);
    if (inst->op == OP_BROADCAST &&
        (!first->type.rank || (axis != NEW_AXIS && first->type.shape[axis] < type.shape[axis])))
        return stretched(d, deep(d, first, source), type, axis);
    if (source == NEW_AXIS && axis != NEW_AXIS)
        return by_way_of_new_axis(d, inst->results[0], axis);
    for (int i = 0; i < inst->nargs; i++)
        args[i] = deep(d, inst->args[i], source);
    d->b->loc = inst->loc;
    if (inst->op == OP_LOAD)
        args[ARG_MASK] = build_binary(d->b, OP_AND, args[ARG_MASK], stretched(d, d->exists, type, axis));
    Attr attr = axis == NEW_AXIS ? with_axes_moved(inst) : inst->attr;
    return build(d->b, inst->op, deep_type(d, type, axis), inst->nargs, args, &attr);
}

/* Those that do not vary have been copied in front of the loop. */
static Value *deep(Deepener *d, const Value *value, int axis)
{
    const int key[] = {value->id, axis};
    Value *result = map_get(&d->known, key, sizeof key);
    if (result)
        return result;
    if (!d->plan.varies[value->id]) {
        result = repeated(d, rewritten(d->r, value), axis);
    } else if (value->def) {
        result = deep_result(d, value->def, axis);
    } else {
        Value *offsets = offsets_of(d, value);
        result = build_binary(d->b, OP_ADD, spread(d->b, rewritten(d->r, value), offsets->type), offsets);
    }
    result->name = result->name ? result->name : value->name;
    *map_slot(d->b->kernel->ctx, &d->known, key, sizeof key) = result;
    return result;
}

/* ---- Trips past the end ---- */

/* A bound on the magnitude of a value's elements where nothing is loaded, or infinity. */
static double bound_when_masked(const ValueFacts *facts, const Value *value, int *steps)
{
    const Inst *def = --*steps > 0 ? value->def : NULL;
    Scalar scalar = value->type.scalar;
    uint64_t bits;
    double bound = INFINITY;
    if (constant_bits(value, &bits) && (!bits || scalar_is_float(scalar)))
        return bits ? fabs(element_as_double(scalar, bits)) : 0;
    if (def && (def->op == OP_LOAD || has_flag(def, VIEW)))
        return bound_when_masked(facts, def->args[def->op == OP_LOAD ? ARG_VALUE : 0], steps);
    if (!scalar_is_float(scalar))
        return fmax(fabs((double)facts[value->id].range.low), fabs((double)facts[value->id].range.high));
    if (def && (def->op == OP_CAST || def->op == OP_NEG)) {
        bound = bound_when_masked(facts, def->args[0], steps);
    } else if (def && (def->op == OP_ADD || def->op == OP_SUB || def->op == OP_MUL || def->op == OP_SELECT ||
                       def->op == OP_CONCAT)) {
        double x = bound_when_masked(facts, def->args[def->nargs - 2], steps);
        double y = bound_when_masked(facts, def->args[def->nargs - 1], steps);
        bound = def->op == OP_MUL ? x * y : x + y;
    }
    return bound <= LARGEST_EVERYWHERE ? bound : INFINITY;
}

static Value *find_trips(Deepener *d, Value *index, Value *stop)
{
    Builder *b = d->b;
    Type trips = with_axis(scalar_type(TY_I1), 0, d->plan.trips);
    if (most_trips(d->loop) % (uint64_t)d->plan.trips == 0)
        return build_bits(b, trips, 1);
    Scalar natural = int_scalar(scalar_bits(index->type.scalar), false);
    d->left = build_cast(b, build_binary(b, OP_SUB, stop, index), natural);
    Value *left = spread(b, d->left, trips);
    return build_binary(b, OP_LT, build_cast(b, offsets_of(d, d->loop->blocks[0]->params[0]), natural), left);
}

/* One operand must be zero there, and the other finite. */
static Value *deep_dot(Deepener *d, const ValueFacts *facts)
{
    const Inst *dot = d->plan.dot;
    Value *args[3] = {[DOT_C] = rewritten(d->r, dot->args[DOT_C])};
    double bounds[2];
    for (int i = DOT_A; i <= DOT_B; i++)
        bounds[i] = bound_when_masked(facts, dot->args[i], &(int){MAX_BOUND_STEPS});
    for (int i = DOT_A; i <= DOT_B; i++) {
        int k = inner_axis_of(dot, i);
        args[i] = deep(d, dot->args[i], k);
        if (isfinite(bounds[i]) && (bounds[i] == 0 || bounds[!i] == 0))
            continue;
        Value *exists = stretched(d, d->exists, dot->args[i]->type, k);
        args[i] = build_select(d->b, exists, args[i], build_bits(d->b, args[i]->type, 0));
        bounds[i] = 0;
    }
    d->b->loc = dot->loc;
    return build(d->b, OP_DOT, args[DOT_C]->type, COUNT_OF(args), args, &dot->attr);
}

/* ---- Loops ---- */

typedef struct {
    Schedule *s;
    const Kernel *old;
    const ValueFacts *facts;
} Pass;

static bool deepen_loop(Rewriter *r, Inst *loop)
{
    const Pass *pass = r->data;
    Builder *b = &r->b;
    if (!may_deepen(loop))
        return false;
    Deepener d = {.r = r, .b = b, .loop = loop, .plan = choose_deepening(pass->s, pass->old, loop)};
    if (d.plan.trips == 1)
        return false;
    const Block *body = loop->blocks[0];
    FOR_INSTS(inst, body)
        if (inst->nresults && !d.plan.varies[inst->results[0]->id])
            copy_inst(r, inst);
    Values args = {.items = rewritten_list(r, loop->nargs, loop->args, 0), .count = loop->nargs}, next = {0};
    args.items[FOR_STEP] = build_with_int(b, OP_MUL, args.items[FOR_STEP], d.plan.trips);
    Value **params = open_for(b, &args)->params;
    for (int i = 0; i < body->nparams; i++)
        rewrite_as(r, body->params[i], params[i]);
    d.exists = find_trips(&d, params[0], args.items[FOR_STOP]);
    Value *sum = deep_dot(&d, pass->facts);
    b->loc = loop->loc;
    for (int i = 0; i < loop->nresults; i++) {
        const Value *increment = increment_of(&d.plan, loop, i);
        Value *stride = increment ? build_with_int(b, OP_MUL, rewritten(r, increment), d.plan.trips) : NULL;
        PUSH(pass->s->ctx, next, stride ? build_binary(b, OP_ADD, params[1 + i], stride) : sum);
    }
    Value **results = close_for(b, &args, &next, loop->attr.stages);
    for (int i = 0; i < loop->nresults; i++)
        rewrite_as(r, loop->results[i], results[i]);
    return true;
}

void deepen_loops(Kernel *kernel, Schedule *s)
{
    if (!any_inst(kernel->body, may_deepen))
        return;
    remove_dead_code(kernel);
    rewrite_kernel(kernel, deepen_loop, &(Pass){s, kernel, analyze_facts(kernel)});
    /* The trips may share their scales. */
    if (is_used(s, USE_DEEPENING))
        thin_packed_loads(kernel, s);
}

void deepen_lone_loops(Kernel *kernel, Schedule *s)
{
    if (!s->fit.is_alone || !any_inst(kernel->body, may_deepen))
        return;
    rewrite_kernel(kernel, deepen_loop, &(Pass){s, kernel, analyze_facts(kernel)});
    hoist_invariants(kernel);
    remove_dead_code(kernel);
}
