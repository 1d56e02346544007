#include "gpu/schedule/neighbours.h"

#include "gpu/schedule/grids.h"
#include "gpu/schedule/tma.h"

enum { COUNTED_TRIPS = 8 };

typedef struct {
    const EffectAnalysis *effects;
    int axis;
    bool *varies;
    Size shared;
    const char *obstacle;
} Survey;

static bool is_access(const Inst *inst)
{
    return inst->op == OP_LOAD || inst->op == OP_STORE;
}

static bool any_varies(const Survey *survey, const Inst *inst)
{
    bool varies = inst->op == OP_PROGRAM_ID && inst->attr.axis == survey->axis;
    for (int i = 0; i < inst->nargs; i++)
        varies |= survey->varies[inst->args[i]->id];
    return varies;
}

static bool uses_what_varies(const Survey *survey, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            if (uses_what_varies(survey, inst->blocks[i]))
                return true;
        if (any_varies(survey, inst))
            return true;
    }
    return false;
}

static const char *obstacle_in(const Survey *survey, const Inst *inst, bool varies)
{
    if (inst->op == OP_ATOMIC || inst->op == OP_ATOMIC_CAS || inst->op == OP_BOX_STORE)
        return "it has an atomic, or stores by TMA";
    if (inst->op == OP_SCAN && depends_on_order(inst))
        return "a scan of floats would round in another way";
    if ((inst->op == OP_REDUCE || inst->op == OP_SCAN) && uses_what_varies(survey, inst->blocks[0]))
        return "the function of a reduction differs from program to program";
    if (inst->op == OP_WHILE)
        return "it has a while loop";
    if (!varies)
        return NULL;
    if (inst->op == OP_LOAD && !inst->results[0]->type.rank && is_unrepeatable(survey->effects, inst))
        return "another program may change a scalar that it loads";
    if (inst->op == OP_HISTOGRAM || (inst->op == OP_ASM && inst->attr.pack > 1))
        return "a histogram or packed inline PTX takes no further axis";
    for (int i = 0; i < inst->nresults + inst->nargs; i++)
        if ((i < inst->nargs ? inst->args[i] : inst->results[i - inst->nargs])->type.rank == MAX_RANK)
            return "a tile has too many axes";
    return NULL;
}

/* Integer sums and comparisons are mostly addresses and masks, which cost little for each element. */
static bool is_work(const Inst *inst)
{
    return is_access(inst) || inst->op == OP_XOR || inst->op == OP_MULHI || inst->op == OP_DIV || inst->op == OP_REM ||
           (!has_flag(inst, VIEW) && inst->nresults && scalar_is_float(inst->results[0]->type.scalar));
}

static void add_size(Size *to, Size more)
{
    *to =
        (Size){to->bytes + more.bytes, to->work + more.work, to->code + more.code, max_int(to->largest, more.largest)};
}

static Size size_of(const Inst *inst)
{
    const Value *tile = inst->op == OP_STORE ? inst->args[ARG_VALUE] : inst->nresults ? inst->results[0] : NULL;
    int elements = tile ? type_elements(&tile->type) : 0, steps = is_work(inst);
    for (const Inst *step = inst->op == OP_PATCH && !inst->attr.seldom ? inst->blocks[0]->first : NULL; step;
         step = step->next)
        steps += step->op != OP_CONST && is_work(step);
    int64_t work = (int64_t)steps * elements;
    return (Size){is_access(inst) ? type_bytes(&tile->type) : 0, work, work, elements};
}

static Size survey_block(Survey *survey, const Block *block, bool is_masked);

/* Where neighbours may disagree, both branches run, and their accesses are masked. */
static Size survey_branches(Survey *survey, const Inst *choice, bool is_masked)
{
    bool disagree = any_varies(survey, choice);
    Size size = survey_block(survey, choice->blocks[0], is_masked || disagree);
    Size other = survey_block(survey, choice->blocks[1], is_masked || disagree);
    for (int i = 0; i < choice->nresults; i++)
        survey->varies[choice->results[i]->id] = disagree || survey->varies[choice->blocks[0]->last->args[i]->id] ||
                                                 survey->varies[choice->blocks[1]->last->args[i]->id];
    if (!disagree)
        other = (Size){other.bytes > size.bytes ? other.bytes - size.bytes : 0,
                       other.work > size.work ? other.work - size.work : 0,
                       other.code > size.code ? other.code - size.code : 0, other.largest};
    add_size(&size, other);
    return size;
}

static Size over_trips(Size size, const Inst *loop)
{
    int64_t trips = most_trips(loop) < COUNTED_TRIPS ? (int64_t)most_trips(loop) : COUNTED_TRIPS;
    return (Size){size.bytes * trips, size.work * trips, size.code, size.largest};
}

/* Whether a carried value was found to vary only now. */
static bool carry_round(Survey *survey, const Inst *loop, Value *const *from)
{
    Carried carried = loop_carried(loop);
    bool is_new = false;
    for (int i = 0; i < carried.count; i++) {
        bool *varies = &survey->varies[carried.param[i]->id];
        is_new |= !*varies && survey->varies[from[i]->id];
        *varies |= survey->varies[from[i]->id];
        survey->varies[loop->results[i]->id] = *varies;
        if (*varies && from[i]->type.rank == MAX_RANK)
            survey->obstacle = "a tile has too many axes";
    }
    return is_new;
}

/* All must make the same trips. They make them too where none would have, so the step must be a safe one. */
static Size survey_loop(Survey *survey, const Inst *loop, bool is_masked)
{
    for (int i = 0; i < FOR_CARRIED; i++)
        if (survey->varies[loop->args[i]->id])
            survey->obstacle = "the trips of a loop differ from program to program";
    if (is_masked && !constant_int(loop->args[FOR_STEP], &(int64_t){0}))
        survey->obstacle = "a loop that some programs skip has no constant step";
    Size before = survey->shared, own;
    carry_round(survey, loop, loop_carried(loop).init);
    do {
        survey->shared = (Size){0};
        own = survey_block(survey, loop->blocks[0], is_masked);
    } while (carry_round(survey, loop, loop_carried(loop).next) && !survey->obstacle);
    survey->shared = over_trips(survey->shared, loop);
    add_size(&survey->shared, before);
    return over_trips(own, loop);
}

static Size survey_block(Survey *survey, const Block *block, bool is_masked)
{
    Size size = {0};
    FOR_INSTS(inst, block) {
        bool varies = any_varies(survey, inst) || (is_masked && is_access(inst));
        survey->obstacle = survey->obstacle ? survey->obstacle : obstacle_in(survey, inst, varies);
        for (int i = 0; i < inst->nresults; i++)
            survey->varies[inst->results[i]->id] = varies;
        if (inst->op == OP_IF)
            add_size(&size, survey_branches(survey, inst, is_masked));
        else if (inst->op == OP_FOR)
            add_size(&size, survey_loop(survey, inst, is_masked));
        else if (varies || size_of(inst).work > 1)
            add_size(varies ? &size : &survey->shared, size_of(inst));
    }
    return size;
}

Neighbours survey_neighbours(const Kernel *kernel, const EffectAnalysis *effects, int axis)
{
    Survey survey = {.effects = effects, .axis = axis, .varies = NEW_ARRAY(kernel->ctx, bool, kernel->nvalues)};
    Size own = survey_block(&survey, kernel->body, false);
    return (Neighbours){axis, survey.varies, own, survey.shared, survey.obstacle};
}

/* ---- Columns ---- */

enum { UNKNOWN_STEP = 1 << 12, MAX_STEP_FUEL = 256 };

static int step_times(int step, int64_t factor)
{
    if (!step)
        return 0;
    return factor < 0 || factor >= UNKNOWN_STEP ? UNKNOWN_STEP : min_int(step * (int)factor, UNKNOWN_STEP);
}

/* How much an integer or a pointer mostly grows from one program to the next. */
static int step_of(const bool *varies, const Value *value, int *fuel)
{
    const Inst *inst = value->def;
    if (!varies[value->id])
        return 0;
    if (--*fuel < 0 || (inst && inst->nblocks))
        return UNKNOWN_STEP;
    if (!inst)
        return step_of(varies, loop_carried(value->block->owner).init[value->index - 1], fuel);
    if (inst->op == OP_PROGRAM_ID)
        return 1;
    if (inst->op == OP_CAST || inst->op == OP_ALIGNED || has_flag(inst, VIEW))
        return step_of(varies, inst->args[0], fuel);
    if (inst->nargs != 2)
        return UNKNOWN_STEP;
    int step = step_of(varies, inst->args[0], fuel);
    if (inst->op == OP_ADD || inst->op == OP_ADDPTR) {
        int scale = inst->op == OP_ADD ? 1 : scalar_bytes(value->type.pointee);
        return min_int(step + scale * step_of(varies, inst->args[1], fuel), UNKNOWN_STEP);
    }
    if (varies[inst->args[1]->id] || step == UNKNOWN_STEP)
        return UNKNOWN_STEP;
    int64_t number = -1;
    constant_int(inst->args[1], &number);
    int64_t power = number >= 0 && number < 31 ? 1 << number : -1;
    switch (inst->op) {
    case OP_MUL: return step_times(step, number);
    case OP_SHL: return step_times(step, power);
    case OP_DIV: return number < 0 || step < number ? 0 : UNKNOWN_STEP;
    case OP_SHR: return step < power ? 0 : UNKNOWN_STEP;
    case OP_SUB:
    case OP_REM:
    case OP_AND: return step;
    default: return UNKNOWN_STEP;
    }
}

int narrowest_column(const Kernel *kernel, const EffectAnalysis *effects, const bool *varies, int least_rows)
{
    Insts accesses = list_accesses(effects);
    const ValueFacts *facts = NULL;
    int least = SECTOR_BYTES;
    for (int i = 0; i < accesses.count; i++) {
        const Value *pointer = accesses.items[i]->args[ARG_POINTER];
        if (!is_access(accesses.items[i]) || type_elements(&pointer->type) < least_rows)
            continue;
        int step = step_of(varies, pointer, &(int){MAX_STEP_FUEL}), size = scalar_bytes(pointer->type.pointee);
        if (!step || step >= least)
            continue;
        facts = facts ? facts : analyze_facts(kernel);
        const Facts *hoped = &facts[pointer->id].hoped;
        int run_bits = contiguous_chain(hoped, size).count;
        int rows = type_elements(&pointer->type) >> run_bits >> count_ones(constant_along(hoped));
        least = size << run_bits == step && rows >= least_rows ? step : least;
    }
    return least;
}
