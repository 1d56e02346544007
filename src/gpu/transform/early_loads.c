/* Loads that are made a trip early (schedule/early_loads.c) become carried values. Each is masked off if its trip does
 * not exist. */
#include "gpu/schedule/early_loads.h"
#include "gpu/transform/rings.h"

typedef struct {
    Schedule *s;
    const ValueFacts *facts;
} Pass;

/* One trip of the loop, whose values are built as they are asked for. */
typedef struct Trip {
    Rewriter *r;
    const Inst *loop;
    Value *const *params; /* the index and what is carried; or else, */
    struct Trip *before;  /* the trip that they follow from */
    Map known;
} Trip;

static Value *value_on(Trip *trip, const Value *value)
{
    Rewriter *r = trip->r;
    const Inst *def = value->def;
    if (value->block != trip->loop->blocks[0])
        return rewritten(r, value);
    if (!def && trip->params)
        return trip->params[value->index];
    if (!def && value->index)
        return value_on(trip->before, loop_carried(trip->loop).next[value->index - 1]);
    if (!def)
        return build_binary(&r->b, OP_ADD, value_on(trip->before, value), rewritten(r, trip->loop->args[FOR_STEP]));
    Value *result = map_get(&trip->known, &value->id, sizeof value->id);
    if (result)
        return result;
    Value **args = NEW_ARRAY(r->b.kernel->ctx, Value *, def->nargs);
    for (int i = 0; i < def->nargs; i++)
        args[i] = value_on(trip, def->args[i]);
    r->b.loc = def->loc;
    result = build(&r->b, def->op, value->type, def->nargs, args, &def->attr);
    *map_slot(r->b.kernel->ctx, &trip->known, &value->id, sizeof value->id) = result;
    return result;
}

static Value *load_on(Trip *trip, const Inst *load, Value *exists)
{
    Builder *b = &trip->r->b;
    const Type *type = &load->results[0]->type;
    Value *args[ARG_VALUE + 1];
    for (int i = 0; i < COUNT_OF(args); i++)
        args[i] = value_on(trip, load->args[i]);
    b->loc = load->loc;
    args[ARG_MASK] = build_binary(b, OP_AND, args[ARG_MASK], build_broadcast(b, exists, type->rank, type->shape));
    Attr attr = load->attr;
    attr.is_early = true;
    return build(b, OP_LOAD, *type, COUNT_OF(args), args, &attr);
}

static bool is_among(const Values *loads, const Inst *inst)
{
    for (int i = 0; i < loads->count; i++)
        if (loads->items[i]->def == inst)
            return true;
    return false;
}

static bool load_early(Rewriter *r, Inst *loop)
{
    const Pass *pass = r->data;
    Values loads = may_load_early(loop) ? choose_early_loads(pass->s, r->b.kernel, pass->facts, loop) : (Values){0};
    if (!loads.count)
        return false;
    Builder *b = &r->b;
    const Block *body = loop->blocks[0];
    Values args = {.items = rewritten_list(r, loop->nargs, loop->args, loads.count), .count = loop->nargs};
    Value *start = args.items[FOR_START], *stop = args.items[FOR_STOP];
    Value **firsts = rewritten_list(r, body->nparams, loop->args + FOR_STEP, 0);
    firsts[0] = start;
    Trip first = {.r = r, .loop = loop, .params = firsts};
    Value *exists = build_binary(b, OP_LT, start, stop);
    for (int i = 0; i < loads.count; i++)
        args.items[args.count++] = load_on(&first, loads.items[i]->def, exists);

    Value **params = open_for(b, &args)->params, **later = NEW_ARRAY(pass->s->ctx, Value *, loads.count);
    Trip now = {.r = r, .loop = loop, .params = params}, following = {.r = r, .loop = loop, .before = &now};
    Scalar natural = int_scalar(scalar_bits(stop->type.scalar), false);
    Value *left = build_cast(b, build_binary(b, OP_SUB, stop, params[0]), natural);
    exists = build_binary(b, OP_LT, build_cast(b, args.items[FOR_STEP], natural), left);
    for (int i = 0; i < loads.count; i++) {
        later[i] = load_on(&following, loads.items[i]->def, exists);
        rewrite_as(r, loads.items[i], params[body->nparams + i]);
    }
    for (int i = 0; i < body->nparams; i++)
        rewrite_as(r, body->params[i], params[i]);
    for (Inst *inst = body->first; inst != body->last; inst = inst->next)
        if (!is_among(&loads, inst))
            rewrite_inst(r, inst);
    Values next = {.items = rewritten_list(r, loop->nresults, body->last->args, loads.count), .count = loop->nresults};
    for (int i = 0; i < loads.count; i++)
        next.items[next.count++] = later[i];
    b->loc = loop->loc;
    Value **results = close_for(b, &args, &next, loop->attr.stages);
    for (int i = 0; i < loop->nresults; i++)
        rewrite_as(r, loop->results[i], results[i]);
    return true;
}

void make_loads_early(Kernel *kernel, Schedule *s)
{
    if (any_inst(kernel->body, may_load_early))
        rewrite_kernel(kernel, load_early, &(Pass){s, analyze_facts(kernel)});
    start_scalar_loads(kernel, s);
}
