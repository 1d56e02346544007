/* A loop that is not pipelined waits for memory on every trip. Many programs hide that from one another, but a small
 * grid cannot, nor can one whose threads load only a few bytes each. There each load also asks L2 for what a later trip
 * will want. A prefetch holds no register, cannot fault and orders nothing, so it may run ahead of stores that the load
 * itself could not pass. */
#include "gpu/schedule/prefetches.h"

#include "analysis/slice.h"
#include "gpu/layout/vectors.h"

enum { MAX_SLICE = 256 };

/* Whether the value moves by the same amount on each trip, as far as can be seen within `*fuel` instructions. */
static bool moves_evenly(const Value *value, const Inst *loop, int *fuel)
{
    const Block *body = loop->blocks[0];
    if (value->block != body)
        return true;
    if (--*fuel < 0)
        return false;
    const Inst *inst = value->def;
    if (!inst) {
        const Inst *step = value->index ? loop_carried(loop).next[value->index - 1]->def : NULL;
        return !value->index || (step && (step->op == OP_ADD || step->op == OP_SUB || step->op == OP_ADDPTR) &&
                                 step->args[0] == value && step->args[1]->block != body);
    }
    switch (inst->op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_SHL:
    case OP_MIN:
    case OP_ADDPTR:
    case OP_CAST:
    case OP_ALIGNED: break;
    default:
        if (!has_flag(inst, VIEW))
            return false;
    }
    for (int i = 0; i < inst->nargs; i++)
        if (!moves_evenly(inst->args[i], loop, fuel))
            return false;
    return true;
}

int bytes_per_trip(const Schedule *s, const Inst *loop)
{
    int bytes = 1;
    FOR_INSTS(inst, loop->blocks[0])
        if (inst->op == OP_LOAD && bytes < tuning_of(s)->prefetch.bytes_in_flight)
            bytes += type_bytes(&inst->results[0]->type);
    return bytes;
}

/* Each prefetch costs as much to issue as its load, and registers even in a grid that skips it. */
static const char *drawback_of(const Schedule *s, const Plan *layouts, const Inst *loop, const Inst *load)
{
    Layout layout = distinct_load_layout(layouts, load);
    VectorShape shape = register_vectors(layouts, load, &layout);
    int vectors = register_count(&layout) >> shape.chain.count, fuel = MAX_SLICE;
    if (most_trips(loop) < (uint64_t)tuning_of(s)->prefetch.trips)
        return "the loop is short";
    /* Between those loads, prefetches would make ptxas wait for the first before it issues the last. */
    if (loop->attr.count)
        return "the loads of several trips already start together";
    if (shape.alignment < shape.bytes)
        return "a loop that shifts its vectors has no instructions to spare";
    if (vectors > (shape.bytes >= VECTOR_BYTES / 2 ? tuning_of(s)->prefetch.vectors : 1))
        return "each thread would need too many";
    return moves_evenly(load->args[ARG_POINTER], loop, &fuel) ? NULL : "the address does not move evenly";
}

static bool differs_among_programs(const Kernel *kernel, const Value *pointer)
{
    Slice slice = new_slice(kernel);
    add_to_slice(&slice, pointer);
    close_slice(&slice);
    for (int i = 0; i < slice.values.count; i++) {
        const Inst *def = slice.values.items[i]->def;
        if (def &&
            (def->op == OP_PROGRAM_ID || def->op == OP_FIRST_PROGRAM || def->op == OP_PART || def->op == OP_CTA_ID))
            return true;
    }
    return false;
}

static void consider_load(Schedule *s, const Plan *layouts, const Inst *loop, Inst *load)
{
    if (!decide(s, USE_PREFETCHING, load->loc, NULL, drawback_of(s, layouts, loop, load)))
        return;
    const Tuning *tuning = tuning_of(s);
    int bytes = bytes_per_trip(s, loop);
    load->attr.prefetch_trips = max_int(1, min_int(tuning->prefetch.trips_ahead, tuning->prefetch.bytes_ahead / bytes));
    if (bytes >> layouts->nthread_bits > tuning->prefetch.few_bytes)
        load->attr.prefetch_programs =
            max_int(tuning->prefetch.warps / s->candidate.warps, tuning->prefetch.bytes_in_flight / bytes);
    if (!differs_among_programs(layouts->kernel, load->args[ARG_POINTER]))
        load->attr.prefetch_programs = tuning->prefetch.sharers;
}

void choose_prefetches(Schedule *s, const Plan *layouts, const Block *block)
{
    const Inst *loop = block->owner;
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            choose_prefetches(s, plan_within(layouts, inst, i), inst->blocks[i]);
        if (inst->op == OP_LOAD && loop && loop->op == OP_FOR && !inst->attr.is_volatile && !inst->attr.is_early &&
            inst->args[ARG_POINTER]->block == block)
            consider_load(s, layouts, loop, inst);
    }
}
