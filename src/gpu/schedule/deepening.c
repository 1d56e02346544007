/* A matmul that steps along K by 32 loads rows of 16 bytes of packed weights, and pays for a barrier, its addresses and
 * its scales every few instructions of real work. Several such trips become one, whose tiles lie side by side along K.
 * The tensor cores take the same steps in the same order, so the sums keep their bits. */
#include "gpu/schedule/deepening.h"

#include "analysis/continuity.h"
#include "gpu/schedule/prefetches.h"
#include "ir/tensor_map.h"

enum { MAX_BODY = 400 }; /* instructions, which bounds the recursion of the transform */

static const Inst *first_dot(const Block *body)
{
    FOR_INSTS(inst, body)
        if (is_dot(inst))
            return inst;
    return NULL;
}

bool may_deepen(const Inst *loop)
{
    const Inst *dot = loop->op == OP_FOR ? first_dot(loop->blocks[0]) : NULL;
    int64_t step;
    return dot && is_only_dot(dot) && !is_block_scaled(dot) && !dot->attr.span && !has_effects(loop) &&
           constant_int(loop->args[FOR_STEP], &step) && step > 0 && step <= MAX_TILE_ELEMENTS;
}

static bool *find_varying(const Kernel *kernel, const Block *body)
{
    bool *varies = NEW_ARRAY(kernel->ctx, bool, kernel->nvalues);
    for (int i = 0; i < body->nparams; i++)
        varies[body->params[i]->id] = true;
    FOR_INSTS(inst, body) {
        bool any = !has_flag(inst, PURE) || inst->nblocks;
        for (int i = 0; i < inst->nargs; i++)
            any |= varies[inst->args[i]->id];
        for (int i = 0; i < inst->nresults; i++)
            varies[inst->results[i]->id] = any;
    }
    return varies;
}

Value *increment_of(const Deepening *deepening, const Inst *loop, int carried)
{
    Carried all = loop_carried(loop);
    const Value *param = all.param[carried];
    const Inst *sum = defined_by(all.next[carried], OP_ADD);
    if (!sum || param->type.rank || !scalar_is_int(param->type.scalar))
        return NULL;
    Value *other = sum->args[sum->args[0] == param];
    return sum->args[sum->args[0] != param] == param && !deepening->varies[other->id] ? other : NULL;
}

static bool has_independent_trips(const Kernel *kernel, const Deepening *deepening, const Inst *loop)
{
    const int *uses = count_uses(kernel);
    const Inst *dot = deepening->dot;
    Carried carried = loop_carried(loop);
    int sums = 0, count = 0;
    for (int i = 0; i < carried.count; i++) {
        if (carried.param[i] == dot->args[DOT_C] && carried.next[i] == dot->results[0])
            sums++;
        else if (!increment_of(deepening, loop, i) || uses[loop->results[i]->id])
            return false;
    }
    FOR_INSTS(inst, loop->blocks[0]) {
        bool spreads = inst == dot || inst->op == OP_LOAD || inst->op == OP_CONCAT || inst->op == OP_YIELD ||
                       (has_flag(inst, VIEW | LANEWISE) && inst->op != OP_ASM);
        for (int i = 0; i < inst->nresults; i++)
            if ((deepening->varies[inst->results[i]->id] && !spreads) || inst->results[i]->type.rank + 1 >= MAX_RANK ||
                type_elements(&inst->results[i]->type) > MAX_TILE_ELEMENTS / WARP_SIZE)
                return false;
        count++;
    }
    return sums == 1 && uses[dot->args[DOT_C]->id] == 1 && uses[dot->results[0]->id] == 1 && count <= MAX_BODY;
}

static int trips_that_fit(const Schedule *s, const Inst *loop, const Inst *dot)
{
    const Tuning *tuning = tuning_of(s);
    int trips = 1, bytes = bytes_per_trip(s, loop) - 1, decoded = 0;
    int depth = dot->args[DOT_A]->type.shape[inner_axis_of(dot, DOT_A)];
    for (int i = DOT_A; i <= DOT_B; i++)
        decoded += is_decoded_operand(dot, i) ? type_elements(&dot->args[i]->type) >> thread_bit_count(s) : 0;
    int room = s->target->smem_per_sm / (has_large_sums(s, dot) ? tuning->deepen.heavy_share : tuning->deepen.share);
    while (trips < tuning->deepen.trips && 2 * trips * depth <= tuning->deepen.depth && 2 * trips * bytes <= room &&
           2 * trips * decoded <= tuning->deepen.decoded && 2 * (uint64_t)trips <= most_trips(loop))
        trips *= 2;
    return trips;
}

static bool is_from_tile_of_indices(const Value *value, int *fuel)
{
    const Inst *def = value->def;
    if (!def || !value->type.rank || --*fuel < 0)
        return false;
    bool is_from = def->op == OP_LOAD;
    for (int i = 0; !is_from && i < def->nargs; i++)
        is_from = is_from_tile_of_indices(def->args[i], fuel);
    return is_from;
}

static bool is_gathered(const Inst *dot, int operand)
{
    const Inst *load = defined_by(under_permutes(dot->args[operand], &(int){0}), OP_LOAD);
    return load && is_from_tile_of_indices(load->args[ARG_POINTER], &(int){MAX_BODY});
}

/* Where CTAs share an SM, one's trips hide the cost of another's. */
static bool may_gain(const Schedule *s, const Inst *dot)
{
    for (int i = DOT_A; i <= DOT_B; i++)
        if (is_decoded_operand(dot, i) || (is_gathered(dot, i) && best_unit(s, dot) == DOT_MMA))
            return true;
    return false;
}

static bool is_continued(const Inst *loop, const Inst *dot, int operand)
{
    int k = inner_axis_of(dot, operand);
    const Inst *load = defined_by(under_permutes(dot->args[operand], &k), OP_LOAD);
    return load && load->parent == dot->parent && is_constant(load->args[ARG_VALUE], 0) &&
           continues_along(loop, load->args[ARG_POINTER], k) && continues_along(loop, load->args[ARG_MASK], k);
}

static int trips_of_lone_cta(const Schedule *s, const Inst *loop, const Inst *dot)
{
    const Tuning *tuning = tuning_of(s);
    int trips = 1, bytes = bytes_per_trip(s, loop) - 1, depth = dot->args[DOT_A]->type.shape[inner_axis_of(dot, DOT_A)];
    while (trips < tuning->deepen.trips && 2 * trips * depth <= MAX_BOX_EXTENT &&
           2 * trips * bytes <= tuning->split.deepened_bytes)
        trips *= 2;
    return trips;
}

Deepening choose_deepening(Schedule *s, const Kernel *kernel, const Inst *loop)
{
    const Block *body = loop->blocks[0];
    Deepening deepening = {.dot = first_dot(body)}, none = {.trips = 1};
    const Inst *dot = deepening.dot;
    bool is_wanted = may_gain(s, dot) || is_forced(s, USE_DEEPENING);
    deepening.trips = max_int(trips_that_fit(s, loop, dot), 1 + is_forced(s, USE_DEEPENING));
    if (s->fit.is_alone) {
        is_wanted = deepening.is_plain = is_continued(loop, dot, DOT_A) && is_continued(loop, dot, DOT_B);
        deepening.trips = trips_of_lone_cta(s, loop, dot);
    }
    if (deepening.trips == 1 || best_unit(s, dot) == DOT_FMA || !is_wanted)
        return none;
    deepening.varies = find_varying(kernel, body);
    if (!decide(s, USE_DEEPENING, loop->loc,
                has_independent_trips(kernel, &deepening, loop) ? NULL : "a trip does more than add a dot to a sum",
                NULL))
        return none;
    last_decision(s)->detail = format_string(s->ctx, "%d trips become one", deepening.trips);
    return deepening;
}
