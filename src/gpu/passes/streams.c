#include "gpu/passes/streams.h"

#include "analysis/roots.h"
#include "analysis/wraps.h"
#include "gpu/explain/blame.h"
#include "gpu/passes/boxes.h"

enum {
    SCRATCH_BYTES = 2048,
    MIN_BULK_TRIPS = 8, /* fewer do not repay fetching a tensor map, or assembling a second way to fill */
    MIN_BULK_ROW_BYTES = 32,
    MAX_SMALL_ELEMENTS = 256,
    MIN_BULK_BYTES = 1024,
    MIN_RAGGED_BYTES = 4096,
    BULK_ALIGNMENT_ZEROS = 4,
};

typedef struct {
    const Kernel *kernel;
    const GpuOptions *options;
    const ValueFacts *facts;
    const EffectAnalysis *effects;
    Accesses accesses;
    bool *in_slice, *feeds_dot; /* by id */
    int bulk_feeds;
} Finder;

Stream *stream_of(const Streams *streams, const Inst *loop)
{
    for (int i = 0; loop->op == OP_FOR && i < streams->list.count; i++)
        if (streams->list.items[i]->loop == loop)
            return streams->list.items[i];
    return NULL;
}

Feed *feed_of(const Stream *stream, const Value *tile)
{
    for (int i = 0; i < stream->feeds.count; i++)
        if (stream->feeds.items[i].load == tile->def)
            return &stream->feeds.items[i];
    return NULL;
}

bool is_small(const Feed *feed)
{
    return type_elements(&feed->load->results[0]->type) <= MAX_SMALL_ELEMENTS;
}

bool slice_carries(const Stream *stream, int i)
{
    return stream->in_slice[stream->carried.param[i]->id];
}

bool slice_reads_memory(const Stream *stream)
{
    for (int i = 0; i < stream->slice.count; i++)
        if (stream->slice.items[i]->def && !has_flag(stream->slice.items[i]->def, PURE))
            return true;
    return false;
}

/* ---- The slice ---- */

/* Whether the load may move to an earlier trip. The copies into a user's buffers would upset a ring's count of groups.
 */
static bool may_run_ahead(const Stream *stream, const Inst *load)
{
    return !stream->has_inner_loop && !(stream->effects.flags & (WAITS | MEETS | USES_BUFFERS)) &&
           !(stream->effects.writes & alias_set(stream->kernel, load->args[ARG_POINTER]));
}

static bool is_repeatable(const Stream *stream, const Inst *inst)
{
    if (inst->op == OP_LOAD)
        return !feed_of(stream, inst->results[0]) && may_run_ahead(stream, inst);
    if (inst->op != OP_IF)
        return has_flag(inst, PURE) && inst->op != OP_DOT;
    for (int i = 0; i < 2; i++)
        FOR_INSTS(inner, inst->blocks[i])
            if (inner->op != OP_YIELD && !is_repeatable(stream, inner))
                return false;
    return true;
}

static void want(Stream *stream, Value *value)
{
    if (value && value->block == stream->body && !stream->in_slice[value->id]) {
        stream->in_slice[value->id] = true;
        PUSH(stream->ctx, stream->slice, value);
    }
}

static void want_operands(Stream *stream, const Inst *inst)
{
    for (int i = 0; i < inst->nargs; i++)
        want(stream, inst->args[i]);
    for (int i = 0; i < inst->nblocks; i++)
        FOR_INSTS(inner, inst->blocks[i])
            want_operands(stream, inner);
}

/* Add `roots` and all that they depend on, unless some of it cannot run ahead of `load`. Roots may be NULL. */
static bool extend_slice(Stream *stream, const Inst *load, int count, Value *const *roots)
{
    int before = stream->slice.count;
    bool possible = true;
    for (int i = 0; i < count; i++)
        want(stream, roots[i]);
    for (int i = before; possible && i < stream->slice.count; i++) {
        const Value *value = stream->slice.items[i];
        if (!value->def && value->index > 0) {
            want(stream, stream->carried.next[value->index - 1]);
        } else if (value->def) {
            possible = value->def != load && is_repeatable(stream, value->def);
            want_operands(stream, value->def);
            for (int j = 0; j < value->def->nresults; j++)
                want(stream, value->def->results[j]);
        }
    }
    while (!possible && stream->slice.count > before)
        stream->in_slice[stream->slice.items[--stream->slice.count]->id] = false;
    return possible;
}

bool adopt_description(Stream *stream, const Kernel *kernel, const Accesses *accesses, Feed *feed)
{
    const Access *access = access_of(accesses, feed->load);
    const AccessAxis *x = access->axes, *y = x + 1;
    Value *roots[] = {access->base, access->enabled, access->exact, x->offset,  x->stride, x->modulus, x->lower,
                      x->upper,     y->offset,       y->stride,     y->modulus, y->lower,  y->upper};
    if (!extend_slice(stream, feed->load, COUNT_OF(roots), roots))
        return false;
    for (int i = 0; i < 2; i++) {
        const AccessAxis *axis = &access->axes[i];
        feed->ends_at_wrap[i] = axis->modulus && is_loop_invariant(stream->body, axis->modulus) &&
                                is_loop_invariant(stream->body, axis->offset) &&
                                discards_wrapped(kernel, accesses, feed->load, i);
    }
    return true;
}

/* ---- The loads ---- */

static void mark_dot_inputs(const Finder *f, const Block *block)
{
    FOR_INSTS_REVERSE(inst, block) {
        bool feeds = false;
        for (int i = 0; i < inst->nresults; i++)
            feeds |= f->feeds_dot[inst->results[i]->id];
        for (int i = 0; i < inst->nargs && inst->op != OP_LOAD; i++)
            f->feeds_dot[inst->args[i]->id] |= feeds || (inst->op == OP_DOT && i != DOT_C);
        for (int i = 0; inst->op == OP_IF && i < 2; i++)
            mark_dot_inputs(f, inst->blocks[i]);
    }
}

static int tile_bytes(const Value *value)
{
    return type_elements(&value->type) * scalar_bytes(value->type.scalar);
}

static Chain chain_of(const Finder *f, const Inst *load)
{
    return contiguous_chain(&f->facts[load->args[ARG_POINTER]->id].hoped, scalar_bytes(load->results[0]->type.scalar));
}

/* A vector that meets the result of a loop's one dot, as the scales of a quantised product do. Loaded where it is used,
 * each thread would hold an address for every one of its columns. */
static bool is_scale(const Finder *f, const Stream *stream, const Value *tile)
{
    int dots = 0;
    FOR_INSTS(inst, stream->body)
        dots += inst->op != OP_DOT ? 0 : dot_unit(inst, f->options) == DOT_WGMMA ? 1 : 2;
    int count = type_elements(&tile->type);
    return dots == 1 && count >= WARP_SIZE && count <= MAX_SMALL_ELEMENTS && scalar_bytes(tile->type.scalar) == 4;
}

/* Later loads are taken first: one that only serves their addresses then stays in the slice. */
static void choose_feeds(const Finder *f, Stream *stream)
{
    mark_dot_inputs(f, stream->body);
    FOR_INSTS_REVERSE(inst, stream->body) {
        const Value *tile = inst->op == OP_LOAD ? inst->results[0] : NULL;
        if (!tile || type_elements(&tile->type) == 1 || tile->type.scalar == TY_I1 || f->in_slice[tile->id] ||
            !(f->feeds_dot[tile->id] || stream->loop->attr.stages || is_scale(f, stream, tile)) ||
            !is_repeatable(stream, inst) || !extend_slice(stream, inst, ARG_VALUE, inst->args))
            continue;
        Chain chain = chain_of(f, inst);
        PUSH(stream->ctx, stream->feeds, (Feed){0});
        for (int i = stream->feeds.count - 1; i > 0; i--)
            stream->feeds.items[i] = stream->feeds.items[i - 1];
        stream->feeds.items[0] =
            (Feed){.load = inst, .inner_axis = axis_of_bit(&tile->type, chain.count ? chain.bit[0] : 1)};
    }
}

/* A ring lies as its tile does in global memory, unless wgmma needs it the other way and the copy can turn it, which
 * takes elements of 4 bytes. An A can go through registers instead. */
static void serve_operand(const Finder *f, Stream *stream, const Inst *dot, int operand)
{
    int k = inner_axis_of(dot, operand);
    Value *value = dot->args[operand];
    Feed *feed = feed_of(stream, under_permutes(value, &k));
    if (!feed && (operand == DOT_B || value->block != stream->body))
        stream->other_bytes += tile_bytes(value);
    if (!feed || dot_unit(dot, f->options) != DOT_WGMMA)
        return;
    feed->is_multiplied = true;
    stream->first_wgmma = stream->first_wgmma ? stream->first_wgmma : dot;
    if (!chain_of(f, feed->load).count || (operand == DOT_B && scalar_bytes(value->type.scalar) == 4))
        feed->inner_axis = k;
    else if (operand == DOT_B && scalar_bytes(value->type.scalar) == 1 && feed->inner_axis != k)
        stream->other_bytes += tile_bytes(value);
}

/* ---- The copy engine ---- */

static bool is_ragged(const Finder *f, const Feed *feed)
{
    const Inst *load = feed->load;
    Chain chain = chain_of(f, load);
    int zeros = alignment_zeros(&f->facts[load->args[ARG_POINTER]->id].hoped, chain_mask(&chain, chain.count));
    return tile_bytes(load->results[0]) >= MIN_RAGGED_BYTES &&
           (!chain.count || (zeros < BULK_ALIGNMENT_ZEROS && !feed->is_hoped_aligned));
}

static bool has_bulk_shape(const Feed *feed, const Access *access)
{
    const Type *type = &access->type;
    if (type->rank != 2 || !access->base || access->gather || access->residual)
        return false;
    int bytes = scalar_bytes(type->scalar);
    return is_constant(access->axes[feed->inner_axis].stride, 1) &&
           type->shape[feed->inner_axis] * bytes >= MIN_BULK_ROW_BYTES && type->shape[1 - feed->inner_axis] >= 8 &&
           type_elements(type) * bytes >= MIN_BULK_BYTES;
}

/* Making a map takes microseconds, so for plain pointers it must be likely to serve several tiles. */
static bool has_map(const Finder *f, const Stream *stream, const Inst *load, const Value *array, const Value *stride)
{
    int bytes = scalar_bytes(load->results[0]->type.scalar);
    const ValueFacts *facts = &f->facts[stride->id];
    bool is_promised = load->attr.descriptor;
    bool is_aligned = facts->proved.zeros + trailing_zeros((uint64_t)bytes) >= BULK_ALIGNMENT_ZEROS;
    HostProduct product;
    if (launch_knows_rows(f->kernel, array, stride, &product))
        return is_aligned && scalar_bytes(array->type.pointee) == bytes &&
               (is_promised || f->kernel->facts[array->index] & FACT_BY_16);
    bool may_pay = is_in_loop(stream->loop) && !is_ragged(f, feed_of(stream, load->results[0]));
    return !f->options->is_for_old_driver && (is_promised || may_pay) && !array->type.rank &&
           is_loop_invariant(stream->body, array) && is_loop_invariant(stream->body, stride);
}

static void consider_bulk(Finder *f, Stream *stream, Feed *feed)
{
    const Inst *load = feed->load;
    const Access *access = access_of(&f->accesses, load);
    bool pays = load->attr.descriptor || (stream->first_wgmma && most_trips(stream->loop) >= MIN_BULK_TRIPS);
    if (!pays || !access || f->bulk_feeds == MAX_STREAM_MAPS || !has_bulk_shape(feed, access))
        return;
    Value *array = pointer_origin(access->base);
    if (!has_map(f, stream, load, array, access->axes[1 - feed->inner_axis].stride))
        return;
    if (!adopt_description(stream, f->kernel, &f->accesses, feed))
        return;
    feed->bulk = access;
    feed->array = array;
    bool is_made = !launch_knows_rows(f->kernel, array, access->axes[1 - feed->inner_axis].stride, &(HostProduct){0});
    stream->needs_producer |= is_made && !load->attr.descriptor;
    stream->has_bulk = true;
    f->bulk_feeds++;
}

void forgo_engine(Stream *stream)
{
    for (int i = 0; i < stream->feeds.count; i++)
        stream->feeds.items[i].bulk = NULL;
    stream->has_bulk = false;
}

/* ---- The loops ---- */

static int stages_asked(const Inst *loop, const GpuOptions *options)
{
    int stages = loop->attr.stages ? loop->attr.stages : options->num_stages;
    return options->thrift < THRIFT_TWO_STAGES ? stages : min_int(stages, options->thrift == THRIFT_TWO_STAGES ? 2 : 1);
}

/* Whether anything but a dot's sum takes `value` before the first wgmma of a trip has started. */
static bool is_read_early(const Stream *stream, const Block *block, const Value *value)
{
    for (const Inst *inst = block->first; inst && inst != stream->first_wgmma->next; inst = inst->next) {
        for (int i = 0; i < inst->nargs; i++)
            if (inst->args[i] == value && !(inst->op == OP_DOT && i == DOT_C))
                return true;
        for (int i = 0; i < inst->nblocks; i++)
            if (is_read_early(stream, inst->blocks[i], value))
                return true;
    }
    return false;
}

/* If a trip's wgmmas may run on into the next, that starts its own first before it waits for them. */
static const Inst *inst_before_release(const Stream *stream)
{
    const Inst *last = stream->body->last;
    while (last && last->op != OP_DOT && last->op != OP_IF)
        last = last->prev;
    if (!stream->first_wgmma || last->op == OP_IF)
        return stream->first_wgmma;
    for (int i = 0; i < stream->carried.count; i++)
        if (stream->carried.next[i] == last->results[0] &&
            !is_read_early(stream, stream->body, stream->carried.param[i]))
            return stream->first_wgmma;
    return NULL;
}

/* `num_stages` is advice: a ring that does not fit is shortened. */
static void size_rings(const Finder *f, Stream *stream, int operand_bytes)
{
    stream->stage_bytes = 0;
    stream->other_bytes = operand_bytes;
    stream->is_ragged = false;
    for (int i = 0; i < stream->feeds.count; i++) {
        const Feed *feed = &stream->feeds.items[i];
        const Value *tile = feed->load->results[0];
        stream->stage_bytes += slot_bytes(&tile->type, feed->inner_axis, feed->is_raw);
        stream->other_bytes += feed->is_copied ? tile_bytes(tile) : 0;
        stream->is_ragged |= is_ragged(f, feed) && !feed->is_raw;
    }
    int available = f->options->shared_limit - SCRATCH_BYTES - stream->other_bytes;
    stream->stages =
        stream->stage_bytes ? min_int(stages_asked(stream->loop, f->options), available / stream->stage_bytes) : 0;
}

static Finder new_finder(const Kernel *kernel, const GpuOptions *options, const ValueFacts *facts)
{
    return (Finder){.kernel = kernel,
                    .options = options,
                    .facts = facts,
                    .effects = analyze_effects(kernel),
                    .in_slice = NEW_ARRAY(kernel->ctx, bool, kernel->nvalues),
                    .feeds_dot = NEW_ARRAY(kernel->ctx, bool, kernel->nvalues)};
}

static Stream *stream_with_feeds(const Finder *f, Inst *loop)
{
    Stream *stream = NEW(f->kernel->ctx, Stream);
    *stream = (Stream){.ctx = f->kernel->ctx,
                       .kernel = f->kernel,
                       .loop = loop,
                       .body = loop->blocks[0],
                       .carried = loop_carried(loop),
                       .effects = inst_effects(f->effects, loop),
                       .has_inner_loop = any_inst(loop->blocks[0], is_loop),
                       .in_slice = f->in_slice};
    choose_feeds(f, stream);
    return stream;
}

static Stream *plan_stream(Finder *f, Inst *loop)
{
    Stream *stream = stream_with_feeds(f, loop);
    for (int i = 0; i < stream->feeds.count; i++) {
        Feed *feed = &stream->feeds.items[i];
        feed->is_hoped_aligned = is_hoped_aligned(f->kernel, f->facts, &f->accesses, feed->load, feed->inner_axis);
    }
    want(stream, stream->body->params[0]); /* a fill looks at the trips that follow */
    FOR_INSTS(inst, stream->body)
        for (int i = DOT_A; inst->op == OP_DOT && i <= DOT_B; i++)
            serve_operand(f, stream, inst, i);
    for (int i = 0; f->options->arch >= 90 && i < stream->feeds.count; i++)
        consider_bulk(f, stream, &stream->feeds.items[i]);
    choose_raw_rings(stream, f->kernel, f->options, f->facts, &f->accesses, f->effects->uses);
    int operand_bytes = stream->other_bytes;
    size_rings(f, stream, operand_bytes);
    if (stream->stages < 2) {
        drop_raw_rings(stream);
        size_rings(f, stream, operand_bytes);
    }
    stream->release_after = inst_before_release(stream);
    stream->is_preloaded = stream->stages >= 2 && !stream->has_bulk && most_trips(loop) <= (uint64_t)stream->stages;
    if (stream->is_preloaded)
        stream->stages = (int)most_trips(loop);
    return stream;
}

static void find_in_block(Finder *f, const Block *block, Streams *streams)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            find_in_block(f, inst->blocks[i], streams);
        Stream *stream = inst->op == OP_FOR && stages_asked(inst, f->options) >= 2 ? plan_stream(f, inst) : NULL;
        if (stream && stream->stages >= 2)
            PUSH(f->kernel->ctx, streams->list, stream);
    }
}

static bool may_stream(const Inst *inst)
{
    return inst->op == OP_FOR && (inst->attr.stages || any_inst(inst->blocks[0], is_dot));
}

Streams find_streams(Kernel *kernel, const GpuOptions *options)
{
    Streams streams = {.options = options, .body = kernel->body};
    if (!any_inst(kernel->body, may_stream))
        return streams;
    streams.accesses = describe_accesses_loosely(kernel);
    Finder f = new_finder(kernel, options, analyze_facts(kernel));
    f.accesses = streams.accesses;
    streams.effects = f.effects;
    find_in_block(&f, kernel->body, &streams);
    return streams;
}

Obstacle obstacle_to_stream(const Kernel *kernel, const GpuOptions *options, const ValueFacts *facts, Inst *loop)
{
    if (any_inst(loop->blocks[loop->nblocks - 1], is_loop))
        return OBSTACLE_INNER_LOOP;
    if (loop->op == OP_WHILE)
        return OBSTACLE_WHILE;
    if (!may_stream(loop))
        return OBSTACLE_NO_DOT;
    if ((loop->attr.stages ? loop->attr.stages : options->num_stages) < 2)
        return OBSTACLE_ONE_STAGE;

    Finder f = new_finder(kernel, options, facts);
    const Stream *stream = stream_with_feeds(&f, loop);
    if (stream->feeds.count)
        return OBSTACLE_SHARED_MEMORY;
    FOR_INSTS(inst, stream->body)
        if (inst->op == OP_LOAD && !is_repeatable(stream, inst))
            return OBSTACLE_EFFECTS;
    return OBSTACLE_DEPENDENCE;
}
