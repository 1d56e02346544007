/* A loop of a few trips over small tiles is unrolled. Its loads then start together, and tests of its index fold away.
 * A longer one that only sums what it loads, a few bytes at a time, makes several trips at once. A loop with a dot, or
 * one that asks for stages, is left to be pipelined. */
#include "gpu/schedule/unrolling.h"

#include <limits.h>

#include "gpu/schedule/dots.h"
#include "gpu/schedule/prefetches.h"

static bool combines(const Inst *inst)
{
    return inst->op == OP_REDUCE || inst->op == OP_SCAN;
}

/* ptxas expands a division of 64 bits by a variable. */
static int steps_of(const Inst *inst)
{
    enum { LONG_DIVISION_STEPS = 32 };
    bool divides = (inst->op == OP_DIV || inst->op == OP_REM) && !constant_bits(inst->args[1], &(uint64_t){0});
    return divides && scalar_bits(inst->args[0]->type.scalar) == 64 ? LONG_DIVISION_STEPS : 1;
}

/* Operations in each thread, counted only as far as matters. */
static int work_in(const Schedule *s, const Block *block)
{
    int work = 0, most = tuning_of(s)->unroll.work;
    FOR_INSTS(inst, block) {
        if (is_loop(inst) || inst->op == OP_DOT || work > most)
            return most + 1;
        for (int i = 0; i < inst->nblocks; i++)
            work += work_in(s, inst->blocks[i]);
        if (inst->nargs && !has_flag(inst, VIEW))
            work += steps_of(inst) * max_int(1, type_elements(&inst->args[0]->type) >> thread_bit_count(s));
    }
    return work;
}

/* The bytes that each thread loads in a trip, for tiles that keep all of them busy. */
static int bytes_in_flight(const Schedule *s, const Block *body)
{
    int bytes = 0;
    FOR_INSTS(inst, body) {
        const Type *type = inst->op == OP_LOAD ? &inst->results[0]->type : NULL;
        bytes += type ? (type_elements(type) >> thread_bit_count(s)) * scalar_bytes(type->scalar) : 0;
    }
    return bytes;
}

/* How many trips should start their loads together. No load could pass a store or a barrier. */
static int trips_together(const Schedule *s, const Inst *loop, uint64_t trips)
{
    const Tuning *tuning = tuning_of(s);
    const Block *body = loop->blocks[0];
    int bytes = bytes_in_flight(s, body), work = work_in(s, body), wanted = tuning->unroll.wanted_bytes, together = 1;
    int64_t step;
    bool has_small_step = constant_int(loop->args[FOR_STEP], &step) && step > 0 && step <= INT32_MAX / wanted;
    if (!bytes || bytes > tuning->unroll.few_bytes || !has_small_step ||
        trips > (uint64_t)tuning->unroll.grouped_trips || has_effects(loop) || any_inst(body, combines))
        return 1;
    while (2 * (uint64_t)together <= trips && 2 * together * bytes <= wanted &&
           2 * together * work <= tuning->unroll.grouped_work)
        together *= 2;
    return together;
}

UnrollPlan choose_unrolling(Schedule *s, const Inst *loop)
{
    const Tuning *tuning = tuning_of(s);
    uint64_t trips = most_trips(loop);
    bool is_whole = trips <= (uint64_t)tuning->unroll.trips &&
                    ((int)trips * work_in(s, loop->blocks[0]) <= tuning->unroll.work || is_forced(s, USE_UNROLLING));
    int together = is_whole ? (int)trips : trips_together(s, loop, trips), bytes = bytes_in_flight(s, loop->blocks[0]);
    if (loop->attr.stages > 1 || (!is_whole && together == 1) || !decide(s, USE_UNROLLING, loop->loc, NULL, NULL))
        return (UnrollPlan){0};
    last_decision(s)->detail = format_string(s->ctx, "%d trips at once", together);
    return (UnrollPlan){true, together,
                        .most_gathered = has_effects(loop) ? 0
                                         : bytes           ? tuning->unroll.wanted_bytes / bytes
                                                           : INT_MAX};
}

/* A producer would have as much to do for each of the trips. */
static bool has_wgmma(const Schedule *s, const Block *body)
{
    FOR_INSTS(inst, body)
        if (is_dot(inst) && best_unit(s, inst) == DOT_WGMMA)
            return true;
    return false;
}

/* A trip past the end must be able to run under a mask. It ends no run, and so makes no exchange. */
static bool resists_masking(const Inst *inst)
{
    return is_loop(inst) || inst->op == OP_ASM ||
           (has_flag(inst, EFFECT) && inst->op != OP_STORE && inst->op != OP_EXCHANGE);
}

/* With no other warps to run, a trip costs the whole latency of its wait, its barrier and its arithmetic. */
UnrollPlan choose_grouping(Schedule *s, const Inst *loop)
{
    const Tuning *tuning = tuning_of(s);
    const Block *body = loop->blocks[0];
    int64_t start, step;
    int together = 1, bytes = bytes_per_trip(s, loop) - 1;
    if (!constant_int(loop->args[FOR_START], &start) || !constant_int(loop->args[FOR_STEP], &step) || start < 0 ||
        step <= 0 || step > INT32_MAX / tuning->split.most_tiny_trips || any_inst(body, resists_masking) || !bytes ||
        has_wgmma(s, body))
        return (UnrollPlan){0};
    while ((together < tuning->split.grouped_trips && 2 * together * bytes <= tuning->split.grouped_bytes) ||
           (together < tuning->split.most_tiny_trips && bytes <= tuning->split.tiny_bytes))
        together *= 2;
    /* A busy trip hides its own wait, and each copy of it takes time to assemble. */
    for (int work = any_inst(body, is_dot) ? 0 : work_in(s, body);
         together > 1 && together * work > tuning->unroll.work;)
        together /= 2;
    if (together == 1 || !decide(s, USE_UNROLLING, loop->loc, NULL, NULL))
        return (UnrollPlan){0};
    last_decision(s)->detail = format_string(s->ctx, "%d trips at once", together);
    return (UnrollPlan){.is_unrolled = true, .together = together};
}
