/* Streams run by a producer: one more warpgroup, which goes through the kernel's control flow by itself and does
 * nothing but fill rings. The others then never compute an address or meet at a barrier inside the loop, so they can
 * drift apart and overlap, and the producer runs on into the next tile while they finish this one.
 *
 * Both roles start as copies of the whole kernel; removing dead code leaves each what it needs. */
#include "gpu/passes/streams.h"

enum {
    RESERVED_BYTES = 2048, /* of shared memory, for each block, with its barriers */
    EPILOGUE_BYTES = 32768,
    MAX_BOUND_DEPTH = 8,
    PREFERRED_STAGES = 6,
    PAIRED_PRODUCER = 32, /* registers, when two blocks share a multiprocessor */
    PAIRED_CONSUMER = 104,
    PAIRED_SINGLE_PRODUCER = 80, /* the same with one consuming warpgroup */
    PAIRED_SINGLE_CONSUMER = 176,
    SHARED_REGISTERS = 504, /* one thread of each of three warpgroups */
};

typedef struct {
    Streams *streams;
    bool is_producer;
    int registers[2];
    bool is_paired, is_persistent;
    Value *program[3]; /* in a persistent kernel */
} Roles;

/* ---- Resources ---- */

static bool same_rings(const Stream *a, const Stream *b)
{
    bool same = a->feeds.count == b->feeds.count;
    for (int i = 0; same && i < a->feeds.count; i++)
        same = a->feeds.items[i].inner_axis == b->feeds.items[i].inner_axis &&
               a->feeds.items[i].is_raw == b->feeds.items[i].is_raw &&
               type_equal(&a->feeds.items[i].load->results[0]->type, &b->feeds.items[i].load->results[0]->type);
    return same;
}

typedef struct {
    int count;
    const Inst *last;
    int registers, widest; /* for all their results and for the largest, in each thread */
} Dots;

static Dots dots_of(const Stream *stream, const GpuOptions *options)
{
    Dots dots = {0};
    FOR_INSTS(inst, stream->body) {
        int registers = inst->op == OP_DOT ? type_elements(&inst->results[0]->type) >> nthread_bits_of(options) : 0;
        if (inst->op == OP_DOT)
            dots = (Dots){dots.count + 1, inst, dots.registers + registers, max_int(dots.widest, registers)};
    }
    return dots;
}

static bool is_busy(const Stream *stream)
{
    for (int i = 0; i < stream->feeds.count; i++)
        if (keeps_addresses(&stream->feeds.items[i]))
            return true;
    return false;
}

static bool is_all_bulk(const Stream *stream)
{
    for (int i = 0; i < stream->feeds.count; i++)
        if (!stream->feeds.items[i].bulk && !is_small(&stream->feeds.items[i]))
            return false;
    return true;
}

static bool has_raw_ring(const Stream *stream)
{
    bool has = false;
    for (int i = 0; i < stream->feeds.count; i++)
        has |= stream->feeds.items[i].is_raw;
    return has;
}

static bool can_have_roles(const Streams *streams)
{
    const GpuOptions *options = streams->options;
    bool can = options->arch >= 90 && !options->thrift && !options->max_registers &&
               (options->num_warps == 4 || options->num_warps == 8);
    for (int i = 0; i < streams->list.count; i++) {
        const Stream *stream = streams->list.items[i];
        can &= stream->first_wgmma && !stream->is_ragged && same_rings(streams->list.items[0], stream);
    }
    return can;
}

static int block_bytes(const Stream *stream)
{
    return stream->stages * stream->stage_bytes + stream->other_bytes + RESERVED_BYTES;
}

/* Whether the block would have had the multiprocessor to itself anyway. If not, the producer's registers would come
 * out of a second block, which overlaps with the first just as well. */
static bool is_alone(const Streams *streams)
{
    const Stream *first = streams->list.items[0];
    int crowding = 128;
    for (int i = 0; i < first->feeds.count; i++)
        if (first->feeds.items[i].is_seen_odd)
            crowding = 64; /* a raw operand takes registers too */
    return 2 * block_bytes(first) > MULTIPROCESSOR_BYTES ||
           (streams->options->num_warps == 8 && dots_of(first, streams->options).registers >= crowding);
}

/* The assembler wants each wgmma to fit in the registers that a thread starts with. */
static bool fits_in_a_pair(const Stream *stream, const GpuOptions *options)
{
    Dots dots = dots_of(stream, options);
    bool is_recurrence = dots.count == 1 && !stream->release_after; /* its few blocks gain nothing */
    if (options->num_warps == 8)
        return dots.count <= 2 && !is_recurrence && dots.registers <= 64 && dots.widest <= 32 && !is_busy(stream);
    return dots.count == 1 && dots.registers <= 128 && dots.last->results[0]->type.shape[1] <= 128 &&
           is_all_bulk(stream) && 3 * block_bytes(stream) > MULTIPROCESSOR_BYTES;
}

static bool fits_in_pairs(const Streams *streams)
{
    bool fits = true;
    for (int i = 0; i < streams->list.count; i++)
        fits &= fits_in_a_pair(streams->list.items[i], streams->options);
    return fits;
}

/* What a block has for its rings and its operands. */
static int spare_bytes(const Roles *roles, bool has_epilogue)
{
    int blocks = roles->is_paired ? 2 : 1;
    return (roles->is_paired ? MULTIPROCESSOR_BYTES / 2 : roles->streams->options->shared_limit) - RESERVED_BYTES -
           (has_epilogue ? EPILOGUE_BYTES / blocks : 0);
}

static bool differs_by_program(const Value *value, int depth)
{
    const Inst *def = value->def;
    if (!def)
        return value->block->owner;
    bool differs = !depth || def->op == OP_PROGRAM_ID || !has_flag(def, PURE);
    for (int i = 0; i < def->nargs && !differs; i++)
        differs = differs_by_program(def->args[i], depth - 1);
    return differs;
}

/* A block can take one program after another, filling the rings for the next while it stores the last. On a card
 * of their own, programs are then dealt out in advance, so they should all take the same time. */
static bool suits_persistence(const Roles *roles)
{
    const Streams *streams = roles->streams;
    const Stream *stream = streams->list.items[0];
    bool suits =
        streams->list.count == 1 && !stream->loop->parent->owner && dots_of(stream, streams->options).count == 1;
    for (int i = 0; i < FOR_CARRIED; i++)
        suits &= !differs_by_program(stream->loop->args[i], MAX_BOUND_DEPTH);
    return suits && stream->stages * stream->stage_bytes + stream->other_bytes <= spare_bytes(roles, true);
}

/* Spare shared memory may as well lengthen the rings. */
static int stages_for(const Roles *roles)
{
    const Streams *streams = roles->streams;
    int stages = PREFERRED_STAGES, asked = INT32_MAX;
    for (int i = 0; i < streams->list.count; i++) {
        const Stream *stream = streams->list.items[i];
        bool has_epilogue = roles->is_persistent || is_in_loop(stream->loop);
        int available = spare_bytes(roles, has_epilogue) - stream->other_bytes;
        /* The threads' copies take longer to land than the engine's, so a slot is worth more than a large round. */
        if (has_epilogue && !roles->is_paired && has_raw_ring(stream))
            available += EPILOGUE_BYTES / 2;
        stages = min_int(stages, available / stream->stage_bytes);
        asked = min_int(asked, stream->stages);
    }
    return max_int(stages, asked);
}

static void divide_registers(Roles *roles)
{
    const Streams *streams = roles->streams;
    bool any_busy = false, all_async = true, is_light = true;
    for (int i = 0; i < streams->list.count; i++) {
        const Stream *stream = streams->list.items[i];
        Dots dots = dots_of(stream, streams->options);
        is_light &= dots.count == 1 && dots.registers <= 128;
        any_busy |= is_busy(stream);
        for (int j = 0; j < stream->feeds.count; j++)
            all_async &= stream->feeds.items[j].bulk || stream->feeds.items[j].is_raw;
    }
    /* Two warpgroups alone have all the registers that they can name. */
    if (streams->options->num_warps == 4) {
        roles->registers[0] = roles->is_paired ? PAIRED_SINGLE_PRODUCER : 0;
        roles->registers[1] = roles->is_paired ? PAIRED_SINGLE_CONSUMER : 0;
        return;
    }
    roles->registers[0] = roles->is_paired ? PAIRED_PRODUCER : is_light ? (all_async ? 104 : 152) : any_busy ? 72 : 40;
    roles->registers[1] = roles->is_paired ? PAIRED_CONSUMER : (SHARED_REGISTERS - roles->registers[0]) / 2;
}

/* ---- The two copies ---- */

static void build_turn(Builder *b, Turn turn, Value *after)
{
    build_inst(b, OP_TURN, after != NULL, &after, 0, NULL, &(Attr){.start = (int)turn});
}

/* As in attention: two dots, and much to do between them. With two blocks, four warpgroups overlap unaided. */
static bool takes_turns(const Stream *stream, const Dots *dots, const GpuOptions *options)
{
    if (options->num_warps != 8 || dots->count != 2 || dots->last == stream->first_wgmma)
        return false;
    int axis = 0;
    const Value *a = dots->last->args[DOT_A];
    return a->block == stream->body && !feed_of(stream, under_permutes(dots->last->args[DOT_A], &axis));
}

static void build_consumer_body(Rewriter *r, const Stream *stream, const Dots *dots, bool in_turns, bool is_frugal)
{
    Value *slot = build_ring_op(&r->b, stream, OP_PIPE_WAIT, NULL);
    /* Finishing the last trip's dots first frees the registers of their operands. */
    const Inst *release_after = is_frugal ? NULL : stream->release_after;
    if (!release_after)
        build_ring_op(&r->b, stream, OP_PIPE_RELEASE, NULL);
    for (Inst *inst = stream->body->first; inst != stream->body->last; inst = inst->next) {
        if (in_turns && inst == dots->last)
            build_turn(&r->b, TURN_TAKE, rewritten(r, inst->args[DOT_A]));
        build_consumer_inst(r, stream, inst, slot);
        if (in_turns && inst == stream->first_wgmma)
            build_turn(&r->b, TURN_PASS, NULL);
        if (inst == release_after)
            build_ring_op(&r->b, stream, OP_PIPE_RELEASE, NULL);
    }
}

static void build_stream(Rewriter *r, const Roles *roles, const Stream *stream)
{
    Dots dots = dots_of(stream, roles->streams->options);
    bool in_turns = !roles->is_producer && !roles->is_paired && takes_turns(stream, &dots, roles->streams->options);
    Values args = {.items = rewritten_list(r, stream->loop->nargs, stream->loop->args, 0),
                   .count = stream->loop->nargs},
           next = {0};
    const Block *body = open_for(&r->b, &args);
    for (int i = 0; i < body->nparams; i++)
        rewrite_as(r, stream->body->params[i], body->params[i]);
    if (roles->is_producer) {
        build_fills(r, stream, NULL);
        rewrite_contents(r, stream->body);
    } else {
        bool is_frugal =
            (roles->is_paired && dots.count > 1) || raw_reads_need_registers(stream, roles->streams->options);
        build_consumer_body(r, stream, &dots, in_turns, is_frugal);
    }
    for (int i = 0; i < stream->carried.count; i++)
        PUSH(stream->ctx, next, rewritten(r, stream->carried.next[i]));
    r->b.loc = stream->loop->loc;
    Value **results = close_for(&r->b, &args, &next, roles->is_producer ? 1 : stream->stages);
    for (int i = 0; i < stream->carried.count; i++)
        rewrite_as(r, stream->loop->results[i], results[i]);
    if (in_turns)
        build_turn(&r->b, TURN_FINISH, NULL);
}

static bool copy_for_role(Rewriter *r, Inst *inst)
{
    const Roles *roles = r->data;
    const Stream *stream = stream_of(roles->streams, inst);
    if (stream) {
        build_stream(r, roles, stream);
        return true;
    }
    if (roles->is_persistent && inst->op == OP_PROGRAM_ID) {
        rewrite_as(r, inst->results[0], roles->program[inst->attr.axis]);
        return true;
    }
    if (!roles->is_producer || !has_flag(inst, EFFECT))
        return false;
    for (int i = 0; i < inst->nresults; i++)
        rewrite_as(r, inst->results[i], build_bits(&r->b, inst->results[i]->type, 0));
    return true;
}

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

static void repeat_for_programs(Rewriter *r, Roles *roles, const Block *old)
{
    Builder *b = &r->b;
    const Type types[] = {scalar_type(TY_U32), scalar_type(TY_U32), scalar_type(TY_U32)};
    Value *block = grid_query(b, OP_BLOCK_ID, 0), *zero = build_int(b, types[0], 0);
    Value *first[] = {block, zero, zero};
    normalize_program(b, first);
    Block *outer = b->block, *test = b->block = new_block(b->kernel, outer, 3, types);
    Value *in_grid = build_binary(b, OP_LT, test->params[2], grid_query(b, OP_NUM_PROGRAMS, 2));
    build_yield(b, 1, &in_grid);

    Block *body = b->block = new_block(b->kernel, test, 0, NULL);
    for (int axis = 0; axis < 3; axis++)
        roles->program[axis] = build_cast(b, test->params[axis], TY_I32);
    rewrite_contents(r, old);
    b->loc = NULL; /* no line of the source has this loop */
    Value *taken = build_inst(b, OP_NEXT_PROGRAM, 0, NULL, 1, types, NULL)->results[0], *next[3];
    Value *is_fixed = build_with_int(b, OP_EQ, taken, 0);
    Value *further = build_binary(b, OP_ADD, test->params[0], grid_query(b, OP_NUM_BLOCKS, 0));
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

static void share_rings(Builder *b, const Roles *roles)
{
    const Streams *streams = roles->streams;
    Stream *first = streams->list.items[0];
    first->stages = stages_for(roles);
    build_pipe(b, first);
    build_rings(b, first);
    for (int i = 1; i < streams->list.count; i++) {
        Stream *stream = streams->list.items[i];
        stream->stages = first->stages;
        stream->pipe = first->pipe;
        for (int j = 0; j < first->feeds.count; j++)
            stream->feeds.items[j].ring = first->feeds.items[j].ring;
    }
}

/* The whole body is replaced when its first instruction is met. */
static bool split_body(Rewriter *r, Inst *inst)
{
    if (inst->prev)
        return inst->op != OP_YIELD;
    Roles *roles = r->data;
    Builder *b = &r->b;
    if (roles->is_persistent)
        build_inst(b, OP_SCHEDULER, 0, NULL, 0, NULL, NULL);
    share_rings(b, roles);
    Value *is_producer =
        build(b, OP_IS_PRODUCER, scalar_type(TY_I1), 0, NULL,
              &(Attr){.list = {roles->registers[0], roles->registers[1]}, .pack = roles->is_paired ? 2 : 1});
    Block *body = b->block, *copies[2];
    r->rule = copy_for_role;
    for (int i = 0; i < 2; i++) {
        roles->is_producer = i == 0;
        b->block = copies[i] = new_block(b->kernel, body, 0, NULL);
        if (roles->is_persistent)
            repeat_for_programs(r, roles, inst->parent);
        else
            rewrite_contents(r, inst->parent);
        build_yield(b, 0, NULL);
    }
    r->rule = split_body;
    b->block = body;
    Inst *choice = build_inst(b, OP_IF, 1, &is_producer, 0, NULL, NULL);
    attach_block(choice, copies[0]);
    attach_block(choice, copies[1]);
    return true;
}

bool assign_roles(Kernel *kernel, Streams *streams)
{
    Roles roles = {.streams = streams, .is_paired = !is_alone(streams)};
    if (!can_have_roles(streams) || (roles.is_paired && !fits_in_pairs(streams)) || !can_run_ahead(kernel, streams))
        return false;
    bool is_single = streams->options->num_warps == 4;
    roles.is_persistent = (!roles.is_paired || is_single) && suits_persistence(&roles);
    /* Such blocks gain only by keeping in step with their neighbours, whose reads of L2 are then merged. */
    if (roles.is_paired && is_single && !roles.is_persistent)
        return false;
    divide_registers(&roles);
    rewrite_kernel(kernel, split_body, &roles);
    return true;
}
