/* Unroll a loop of a few trips over small tiles. Its loads then start together, and tests of its index fold away.
 * A longer one that only sums what it loads, a few bytes at a time, makes several trips at once.
 * A loop with a dot, or one that asks for stages, is left for the pipeliner. */
#include "gpu/passes/streams.h"

enum {
    MAX_TRIPS = 4,
    MAX_WORK = 1024, /* operations in each thread, over all trips */
    MAX_GROUPED_TRIPS = 256,
    MAX_GROUP_WORK = 512,
    FEW_BYTES = 8,
    WANTED_BYTES = 32, /* in flight from each thread, to keep memory busy */
};

static bool combines(const Inst *inst)
{
    return inst->op == OP_REDUCE || inst->op == OP_SCAN;
}

static int work_in(const Block *block, int nthread_bits)
{
    int work = 0;
    FOR_INSTS(inst, block) {
        if (is_loop(inst) || inst->op == OP_DOT || work > MAX_WORK)
            return MAX_WORK + 1;
        for (int i = 0; i < inst->nblocks; i++)
            work += work_in(inst->blocks[i], nthread_bits);
        if (inst->nargs && !has_flag(inst, VIEW))
            work += max_int(1, type_elements(&inst->args[0]->type) >> nthread_bits);
    }
    return work;
}

/* The bytes that each thread loads in a trip, for tiles that keep all of them busy. */
static int bytes_in_flight(const Block *body, int nthread_bits)
{
    int bytes = 0;
    FOR_INSTS(inst, body)
        if (inst->op == OP_LOAD)
            bytes +=
                (type_elements(&inst->results[0]->type) >> nthread_bits) * scalar_bytes(inst->results[0]->type.scalar);
    return bytes;
}

/* How many trips should start their loads together. No load could pass a store or a barrier, and in a long or busy
 * loop the registers are better spent on more programs. */
static int trips_together(const Inst *loop, uint64_t trips, int nthread_bits)
{
    const Block *body = loop->blocks[0];
    int bytes = bytes_in_flight(body, nthread_bits), work = work_in(body, nthread_bits), together = 1;
    int64_t step;
    bool has_small_step = constant_int(loop->args[FOR_STEP], &step) && step > 0 && step <= INT32_MAX / WANTED_BYTES;
    if (!bytes || bytes > FEW_BYTES || !has_small_step || trips > MAX_GROUPED_TRIPS || has_effects(loop) ||
        any_inst(body, combines))
        return 1;
    while (2 * (uint64_t)together <= trips && 2 * together * bytes <= WANTED_BYTES &&
           2 * together * work <= MAX_GROUP_WORK)
        together *= 2;
    return together;
}

static bool follows_from_early(const Inst *inst, const Map *late)
{
    bool follows = !inst->nblocks && (inst->op == OP_LOAD || has_flag(inst, PURE));
    for (int i = 0; follows && i < inst->nargs; i++)
        follows = !map_get(late, (const void *)&inst->args[i]->def, sizeof inst) && !defined_by(inst->args[i], OP_LOAD);
    return follows;
}

/* Move the loads from `first` on, with their addresses, in front of all that uses what is loaded. The assembler would
 * not take them past a branch. There must be no effects. */
static void gather_loads(Context *ctx, Inst *first)
{
    Map late = {0};
    Inst *first_late = NULL;
    for (Inst *inst = first, *next; inst; inst = next) {
        next = inst->next;
        if (!follows_from_early(inst, &late)) {
            *map_slot(ctx, &late, (const void *)&inst, sizeof inst) = inst;
            first_late = first_late ? first_late : inst;
        } else if (first_late) {
            remove_inst(inst);
            insert_inst(first_late->parent, first_late, inst);
        }
    }
}

/* Copies of the body from `index` on. Gives the carried values after them. */
static Value **build_trips(Rewriter *r, const Inst *loop, Value *index, Value **state, int trips)
{
    const Block *body = loop->blocks[0];
    Carried carried = loop_carried(loop);
    const Inst *before = r->b.block->last;
    for (int trip = 0; trip < trips; trip++) {
        Value *offset = build_with_int(&r->b, OP_MUL, rewritten(r, loop->args[FOR_STEP]), trip);
        rewrite_as(r, body->params[0], build_binary(&r->b, OP_ADD, index, offset));
        for (int i = 0; i < carried.count; i++)
            rewrite_as(r, carried.param[i], state[i]);
        rewrite_contents(r, body);
        state = rewritten_list(r, carried.count, carried.next, 0);
    }
    if (trips > 1 && bytes_in_flight(body, nthread_bits_of(r->data)) * trips <= WANTED_BYTES && !has_effects(loop))
        gather_loads(r->b.kernel->ctx, before ? before->next : r->b.block->first);
    return state;
}

/* The odd trips go in front, where a test for the first one folds away. */
static Value **build_grouped_loop(Rewriter *r, const Inst *loop, Values args, int together, int odd)
{
    Value **state = build_trips(r, loop, args.items[FOR_START], args.items + FOR_CARRIED, odd);
    for (int i = 0; i < loop->nresults; i++)
        args.items[FOR_CARRIED + i] = state[i];
    Value *skipped = build_with_int(&r->b, OP_MUL, args.items[FOR_STEP], odd);
    args.items[FOR_START] = build_binary(&r->b, OP_ADD, args.items[FOR_START], skipped);
    args.items[FOR_STEP] = build_with_int(&r->b, OP_MUL, args.items[FOR_STEP], together);
    Value **params = open_for(&r->b, &args)->params;
    Values next = {.items = build_trips(r, loop, params[0], params + 1, together), .count = loop->nresults};
    return close_for(&r->b, &args, &next, loop->attr.stages);
}

static bool unroll_loop(Rewriter *r, Inst *loop)
{
    uint64_t trips = loop->op == OP_FOR && loop->attr.stages <= 1 ? most_trips(loop) : UINT64_MAX;
    if (trips == UINT64_MAX)
        return false;
    int nthread_bits = nthread_bits_of(r->data), together = trips_together(loop, trips, nthread_bits);
    if (trips <= MAX_TRIPS && (int)trips * work_in(loop->blocks[0], nthread_bits) <= MAX_WORK)
        together = (int)trips;
    else if (together == 1)
        return false;
    Values args = {.items = rewritten_list(r, loop->nargs, loop->args, 0), .count = loop->nargs};
    Value **results = together == (int)trips
                          ? build_trips(r, loop, args.items[FOR_START], args.items + FOR_CARRIED, together)
                          : build_grouped_loop(r, loop, args, together, (int)trips % together);
    for (int i = 0; i < loop->nresults; i++)
        rewrite_as(r, loop->results[i], results[i]);
    return true;
}

static bool has_fixed_trips(const Inst *inst)
{
    return inst->op == OP_FOR && most_trips(inst) != UINT64_MAX;
}

void gpu_unroll(Kernel *kernel, const GpuOptions *options)
{
    if (any_inst(kernel->body, has_fixed_trips))
        rewrite_kernel(kernel, unroll_loop, (void *)options);
}
