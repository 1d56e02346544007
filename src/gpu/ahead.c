/* A pipelined loop still waits for memory on every trip if it has one load outside its rings, such as the scalar by
 * which a recurrence decays. A small load is therefore made one trip ahead, and carried round the loop in registers. */
#include "analysis/roots.h"
#include "gpu/streams.h"
#include "opt/opt.h"

enum { MAX_SLICE = 128 };

/* The values of the body in one trip. Its parameters are given, and the rest is built on demand. */
typedef struct {
    Rewriter *r;
    const Stream *stream;
    Value **params;
    Map built; /* by id */
} Trip;

/* Whether a value can be computed, in `*fuel` instructions, from the parameters of the trip so many `trips` before. */
static bool is_foreseeable(const Value *value, const Stream *stream, int trips, int *fuel)
{
    const Inst *inst = value->def;
    if (value->block != stream->body)
        return true;
    if (!inst)
        return !value->index || !trips ||
               is_foreseeable(stream->carried.next[value->index - 1], stream, trips - 1, fuel);
    bool is = --*fuel > 0 && !inst->nblocks && inst->nresults == 1 && has_flag(inst, PURE) && inst->op != OP_DOT;
    for (int i = 0; is && i < inst->nargs; i++)
        is = is_foreseeable(inst->args[i], stream, trips, fuel);
    return is;
}

static bool goes_ahead(const Stream *stream, const Inst *inst, const GpuOptions *options)
{
    const Value *result = inst->op == OP_LOAD ? inst->results[0] : NULL;
    bool goes = result && !feed_of(stream, result) && !stream->in_slice[result->id] &&
                type_elements(&result->type) <= options->num_warps * WARP_SIZE &&
                may_run_ahead(stream->body, pointer_root(inst->args[ARG_POINTER]));
    for (int i = 0; goes && i < inst->nargs; i++)
        goes = is_foreseeable(inst->args[i], stream, 1, &(int){MAX_SLICE});
    return goes;
}

static Value *value_in(Trip *trip, const Value *old)
{
    const Inst *inst = old->def;
    if (old->block != trip->stream->body)
        return rewritten(trip->r, old);
    if (!inst)
        return trip->params[old->index];
    Value *value = map_get(&trip->built, &old->id, sizeof old->id);
    if (value)
        return value;
    Value **args = NEW_ARRAY(trip->stream->ctx, Value *, inst->nargs);
    for (int i = 0; i < inst->nargs; i++)
        args[i] = value_in(trip, inst->args[i]);
    value = build(&trip->r->b, inst->op, old->type, inst->nargs, args, &inst->attr);
    return *map_slot(trip->stream->ctx, &trip->built, &old->id, sizeof old->id) = value;
}

static Value *load_in(Trip *trip, const Inst *load, Value *trip_exists)
{
    Builder *b = &trip->r->b;
    const Type *type = &load->results[0]->type;
    b->loc = load->loc;
    Value *args[] = {value_in(trip, load->args[ARG_POINTER]),
                     build_binary(b, OP_AND, value_in(trip, load->args[ARG_MASK]),
                                  build_broadcast(b, trip_exists, type->rank, type->shape)),
                     value_in(trip, load->args[ARG_VALUE])};
    return build(b, OP_LOAD, *type, COUNT_OF(args), args, &load->attr);
}

/* Only those carried values are known that depend on no load and no dot. */
static Trip trip_after(Trip *trip, Value *step)
{
    const Stream *stream = trip->stream;
    Trip next = {trip->r, stream, NEW_ARRAY(stream->ctx, Value *, stream->body->nparams), {0}};
    next.params[0] = build_binary(&trip->r->b, OP_ADD, trip->params[0], step);
    for (int i = 0; i < stream->carried.count; i++)
        if (is_foreseeable(stream->carried.next[i], stream, 0, &(int){MAX_SLICE}))
            next.params[i + 1] = value_in(trip, stream->carried.next[i]);
    return next;
}

static bool rotate_loads(Rewriter *r, Inst *loop)
{
    const Streams *streams = r->data;
    const Stream *stream = stream_of(streams, loop);
    VEC(const Inst *) loads = {0};
    for (const Inst *inst = stream ? stream->body->first : NULL; inst; inst = inst->next)
        if (goes_ahead(stream, inst, streams->options))
            PUSH(stream->ctx, loads, inst);
    if (!loads.count)
        return false;

    Builder *b = &r->b;
    Values args = {0}, next = {0}, loaded = {0};
    for (int i = 0; i < loop->nargs; i++)
        PUSH(stream->ctx, args, rewritten(r, loop->args[i]));
    Value *stop = args.items[FOR_STOP], *step = args.items[FOR_STEP];
    Trip first = {r, stream, rewritten_list(r, stream->body->nparams, loop->args + FOR_STEP, 0), {0}};
    first.params[0] = args.items[FOR_START];
    for (int i = 0; i < loads.count; i++)
        PUSH(stream->ctx, args, load_in(&first, loads.items[i], build_has_trip(b, first.params[0], stop, step, false)));

    Trip now = {r, stream, open_for(b, &args)->params, {0}}, later = trip_after(&now, step);
    for (int i = 0; i < stream->body->nparams; i++)
        rewrite_as(r, stream->body->params[i], now.params[i]);
    for (int i = 0; i < loads.count; i++)
        PUSH(stream->ctx, loaded, load_in(&later, loads.items[i], build_has_trip(b, now.params[0], stop, step, true)));
    int n = 0;
    for (Inst *inst = stream->body->first; inst != stream->body->last; inst = inst->next) {
        if (n < loads.count && inst == loads.items[n])
            rewrite_as(r, inst->results[0], now.params[stream->body->nparams + n++]);
        else
            rewrite_inst(r, inst);
    }
    for (int i = 0; i < stream->carried.count + loads.count; i++)
        PUSH(stream->ctx, next,
             i < stream->carried.count ? rewritten(r, stream->carried.next[i])
                                       : loaded.items[i - stream->carried.count]);
    b->loc = loop->loc;
    Value **results = close_for(b, &args, &next, loop->attr.stages);
    for (int i = 0; i < stream->carried.count; i++)
        rewrite_as(r, loop->results[i], results[i]);
    return true;
}

void gpu_load_ahead(Kernel *kernel, const GpuOptions *options)
{
    if (!any_inst(kernel->body, is_loop))
        return;
    Streams streams = find_streams(kernel, options);
    if (streams.list.count)
        rewrite_kernel(kernel, rotate_loads, &streams);
    remove_dead_code(kernel);
}
