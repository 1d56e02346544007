/* Streams run by a producer: one more warpgroup, which goes through the kernel's control flow by itself and does
 * nothing but fill rings. The others then never compute an address or meet at a barrier inside the loop, so they can
 * drift apart and overlap, and the producer runs on into the next tile while they finish this one.
 *
 * Both roles start as copies of the whole kernel; removing dead code leaves each what it needs. */
#include "analysis/roots.h"
#include "gpu/streams.h"

enum {
    MULTIPROCESSOR_BYTES = 233472,
    RESERVED_BYTES = 2048, /* of shared memory, for each block, with its barriers */
    EPILOGUE_BYTES = 32768,
    MAX_BOUND_DEPTH = 8,
    PREFERRED_STAGES = 6,
    PAIRED_PRODUCER = 32, /* registers, when two blocks share a multiprocessor */
    PAIRED_CONSUMER = 104,
    SHARED_REGISTERS = 504, /* one thread of each of three warpgroups */
};

typedef struct {
    Streams *streams;
    bool is_producer;
    int registers[2];
    bool is_paired, is_persistent;
    Value *program[3]; /* in a persistent kernel */
} Roles;

/* ---- Safety: the producer must see what it would have seen in step with the others ---- */

typedef struct {
    const Streams *streams;
    bool *needed; /* by id */
    VEC(const Value *) work;
    Context *ctx;
    const Block *body;
} Needs;

static void need(Needs *n, const Value *value)
{
    if (!n->needed[value->id])
        PUSH(n->ctx, n->work, value);
    n->needed[value->id] = true;
}

/* What decides whether, and how often, the blocks of `inst` run. */
static void need_control(Needs *n, const Inst *inst)
{
    if (inst->op == OP_WHILE)
        need(n, inst->blocks[0]->last->args[0]);
    for (int i = 0; i < (inst->op == OP_FOR ? FOR_CARRIED : inst->op == OP_IF); i++)
        need(n, inst->args[i]);
}

static bool need_load(Needs *n, const Inst *load, int count)
{
    for (int i = 0; i < count; i++)
        need(n, load->args[i]);
    return !may_write(n->body, pointer_root(load->args[ARG_POINTER]));
}

static bool can_produce(Needs *n, const Value *value)
{
    const Inst *inst = value->def ? value->def : value->block->owner;
    if (!inst)
        return true;
    if (inst->op == OP_IF || is_loop(inst)) {
        int i = value->index - (!value->def && inst->op == OP_FOR);
        need_control(n, inst);
        for (int b = 0; inst->op == OP_IF && b < 2; b++)
            need(n, inst->blocks[b]->last->args[i]);
        if (is_loop(inst) && i >= 0) {
            need(n, loop_carried(inst).init[i]);
            need(n, loop_carried(inst).next[i]);
        }
        return true;
    }
    if (inst->op == OP_LOAD)
        return need_load(n, inst, inst->nargs);
    for (int i = 0; i < inst->nargs; i++)
        need(n, inst->args[i]);
    return has_flag(inst, PURE) && inst->op != OP_DOT && inst->op != OP_ASM;
}

bool may_signal(const Inst *inst)
{
    if (inst->op == OP_ATOMIC)
        return inst->attr.atomic != ATOMIC_ADD || !scalar_is_float(inst->results[0]->type.scalar);
    return has_flag(inst, EFFECT) && inst->op != OP_STORE && inst->op != OP_BOX_STORE && inst->op != OP_ASSUME;
}

static bool is_safe(const Kernel *kernel, const Streams *streams)
{
    Needs n = {.streams = streams,
               .needed = NEW_ARRAY(kernel->ctx, bool, kernel->nvalues),
               .ctx = kernel->ctx,
               .body = kernel->body};
    bool safe = !any_inst(kernel->body, may_signal);
    for (int i = 0; i < streams->list.count; i++) {
        const Stream *stream = streams->list.items[i];
        for (const Inst *around = stream->loop; around; around = around->parent->owner)
            need_control(&n, around);
        for (int j = 0; j < stream->feeds.count; j++)
            safe &= need_load(&n, stream->feeds.items[j].load, ARG_VALUE);
    }
    while (safe && n.work.count)
        safe = can_produce(&n, n.work.items[--n.work.count]);
    return safe;
}

/* ---- Resources ---- */

static bool same_rings(const Stream *a, const Stream *b)
{
    bool same = a->feeds.count == b->feeds.count;
    for (int i = 0; same && i < a->feeds.count; i++)
        same = a->feeds.items[i].inner_axis == b->feeds.items[i].inner_axis &&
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

static bool keeps_addresses(const Stream *stream)
{
    for (int i = 0; i < stream->feeds.count; i++)
        if (!stream->feeds.items[i].bulk || has_wrapping_rows(&stream->feeds.items[i]))
            return true;
    return false;
}

static bool can_have_roles(const Streams *streams)
{
    const GpuOptions *options = streams->options;
    bool can = options->arch >= 90 && !options->thrift && !options->max_registers &&
               (options->num_warps == 4 || options->num_warps == 8);
    for (int i = 0; i < streams->list.count; i++)
        can &= streams->list.items[i]->first_wgmma && !streams->list.items[i]->is_ragged &&
               same_rings(streams->list.items[0], streams->list.items[i]);
    return can;
}

/* Whether the block would have had the multiprocessor to itself anyway. If not, the producer's registers would come
 * out of a second block, which overlaps with the first just as well. */
static bool is_alone(const Streams *streams)
{
    const Stream *first = streams->list.items[0];
    int bytes = first->stages * first->stage_bytes + first->other_bytes + RESERVED_BYTES;
    return 2 * bytes > MULTIPROCESSOR_BYTES ||
           (streams->options->num_warps == 8 && dots_of(first, streams->options).registers >= 128);
}

/* The assembler wants each wgmma to fit in the registers that a thread starts with. */
static bool fits_in_pairs(const Streams *streams)
{
    bool fits = streams->options->num_warps == 8;
    for (int i = 0; i < streams->list.count; i++) {
        const Stream *stream = streams->list.items[i];
        Dots dots = dots_of(stream, streams->options);
        fits &= dots.count <= 2 && dots.registers <= 64 && dots.widest <= 32 && !keeps_addresses(stream);
    }
    return fits;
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

/* A block can take one program after another, filling the rings for the next while it stores the last. Programs are
 * then dealt out in advance, so they should all take the same time. */
static bool suits_persistence(const Streams *streams)
{
    const Stream *stream = streams->list.items[0];
    bool suits =
        streams->list.count == 1 && !stream->loop->parent->owner && dots_of(stream, streams->options).count == 1;
    for (int i = 0; i < FOR_CARRIED; i++)
        suits &= !differs_by_program(stream->loop->args[i], MAX_BOUND_DEPTH);
    return suits && stream->stages * stream->stage_bytes + stream->other_bytes + EPILOGUE_BYTES + RESERVED_BYTES <=
                        streams->options->shared_limit;
}

/* Spare shared memory may as well lengthen the rings. */
static int stages_for(const Roles *roles)
{
    const Streams *streams = roles->streams;
    int stages = 0, other_bytes = 0;
    for (int i = 0; i < streams->list.count; i++) {
        const Stream *stream = streams->list.items[i];
        stages = i ? min_int(stages, stream->stages) : stream->stages;
        other_bytes = max_int(other_bytes, stream->other_bytes +
                                               (roles->is_persistent || is_in_loop(stream->loop) ? EPILOGUE_BYTES : 0));
    }
    int available =
        (roles->is_paired ? MULTIPROCESSOR_BYTES / 2 : streams->options->shared_limit) - RESERVED_BYTES - other_bytes;
    return max_int(stages, min_int(PREFERRED_STAGES, available / streams->list.items[0]->stage_bytes));
}

static void divide_registers(Roles *roles)
{
    const Streams *streams = roles->streams;
    bool is_busy = false, all_bulk = true, is_light = true;
    for (int i = 0; i < streams->list.count; i++) {
        const Stream *stream = streams->list.items[i];
        Dots dots = dots_of(stream, streams->options);
        is_light &= dots.count == 1 && dots.registers <= 128;
        is_busy |= keeps_addresses(stream);
        for (int j = 0; j < stream->feeds.count; j++)
            all_bulk &= stream->feeds.items[j].bulk != NULL;
    }
    /* Two warpgroups have all the registers that they can name. */
    if (streams->options->num_warps == 4)
        return;
    roles->registers[0] = roles->is_paired ? PAIRED_PRODUCER : is_light ? (all_bulk ? 104 : 152) : is_busy ? 72 : 40;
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
    if (is_frugal)
        build_ring_op(&r->b, stream, OP_PIPE_RELEASE, NULL);
    for (Inst *inst = stream->body->first; inst != stream->body->last; inst = inst->next) {
        if (in_turns && inst == dots->last)
            build_turn(&r->b, TURN_TAKE, rewritten(r, inst->args[DOT_A]));
        build_consumer_inst(r, stream, inst, slot);
        if (in_turns && inst == stream->first_wgmma)
            build_turn(&r->b, TURN_PASS, NULL);
        if (inst == stream->first_wgmma && !is_frugal)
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
        build_consumer_body(r, stream, &dots, in_turns, roles->is_paired && dots.count > 1);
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
static void normalize_program(Builder *b, Value **program)
{
    for (int axis = 0; axis < 2; axis++) {
        Value *extent = grid_query(b, OP_NUM_PROGRAMS, axis);
        Value *carry = build_binary(b, OP_DIV, program[axis], extent);
        program[axis] = build_binary(b, OP_SUB, program[axis], build_binary(b, OP_MUL, carry, extent));
        program[axis + 1] = build_binary(b, OP_ADD, program[axis + 1], carry);
    }
}

static void repeat_for_programs(Rewriter *r, Roles *roles, const Block *old)
{
    Builder *b = &r->b;
    const Type types[] = {scalar_type(TY_U32), scalar_type(TY_U32), scalar_type(TY_U32)};
    Value *first[] = {grid_query(b, OP_BLOCK_ID, 0), build_int(b, types[0], 0), build_int(b, types[0], 0)};
    normalize_program(b, first);
    Block *outer = b->block, *test = b->block = new_block(b->kernel, outer, 3, types);
    Value *in_grid = build_binary(b, OP_LT, test->params[2], grid_query(b, OP_NUM_PROGRAMS, 2));
    build_yield(b, 1, &in_grid);

    Block *body = b->block = new_block(b->kernel, test, 0, NULL);
    for (int axis = 0; axis < 3; axis++)
        roles->program[axis] = build_cast(b, test->params[axis], TY_I32);
    rewrite_contents(r, old);
    Value *next[] = {build_binary(b, OP_ADD, test->params[0], grid_query(b, OP_NUM_BLOCKS, 0)), test->params[1],
                     test->params[2]};
    normalize_program(b, next);
    build_yield(b, 3, next);
    b->block = outer;
    b->loc = NULL; /* no line of the source has this loop */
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
    share_rings(b, roles);
    Value *is_producer = build(b, OP_IS_PRODUCER, scalar_type(TY_I1), 0, NULL,
                               &(Attr){.list = {roles->registers[0], roles->registers[1]}});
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
    if (!can_have_roles(streams) || !(is_alone(streams) || fits_in_pairs(streams)) || !is_safe(kernel, streams))
        return false;
    Roles roles = {.streams = streams, .is_paired = !is_alone(streams)};
    roles.is_persistent = !roles.is_paired && suits_persistence(streams);
    divide_registers(&roles);
    rewrite_kernel(kernel, split_body, &roles);
    return true;
}
