/* A card starts only about one CTA in each clock cycle, so small programs are bound by that, far below the speed of
 * memory. In a large grid one CTA then runs several neighbours along x, as a further axis of each tile
 * (transform/merge.c). */
#include "analysis/effects.h"
#include "gpu/layout/dots.h"
#include "gpu/schedule/grids.h"

/* Of one program: only what differs from its neighbours counts. */
typedef struct {
    int64_t bytes, work;
    int largest; /* tile, in elements */
} Size;

typedef struct {
    const EffectAnalysis *effects;
    bool *varies; /* by id */
    const char *obstacle;
} Survey;

static bool is_access(const Inst *inst)
{
    return inst->op == OP_LOAD || inst->op == OP_STORE;
}

static bool any_varies(const Survey *survey, const Inst *inst)
{
    bool varies = inst->op == OP_PROGRAM_ID && inst->attr.axis == 0;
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
    *to = (Size){to->bytes + more.bytes, to->work + more.work, max_int(to->largest, more.largest)};
}

static Size size_of(const Inst *inst)
{
    const Value *tile = inst->op == OP_STORE ? inst->args[ARG_VALUE] : inst->nresults ? inst->results[0] : NULL;
    int elements = tile ? type_elements(&tile->type) : 0, steps = is_work(inst);
    for (const Inst *step = inst->op == OP_PATCH && !inst->attr.seldom ? inst->blocks[0]->first : NULL; step;
         step = step->next)
        steps += step->op != OP_CONST && is_work(step);
    return (Size){is_access(inst) ? type_bytes(&tile->type) : 0, (int64_t)steps * elements, elements};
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
                       other.work > size.work ? other.work - size.work : 0, other.largest};
    add_size(&size, other);
    return size;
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
        else if (varies)
            add_size(&size, size_of(inst));
    }
    return size;
}

/* A CTA of more warps takes longer to start, and fewer of them fit an SM. */
static int for_threads(const Schedule *s, int bytes, int threads)
{
    return bytes * (threads / WARP_SIZE / tuning_of(s)->merge.warps);
}

static int merged_count(const Schedule *s, Size size, int threads)
{
    const Tuning *tuning = tuning_of(s);
    int count = 1;
    while (count < tuning->merge.programs && count * size.bytes < for_threads(s, tuning->merge.wanted_bytes, threads) &&
           2 * count * size.largest <= tuning->merge.elements * threads &&
           2 * size.work * count <= (int64_t)tuning->merge.work * threads)
        count *= 2;
    return count;
}

/* A loop in a PATCH is one element's own affair. */
static bool is_program_loop(const Inst *inst)
{
    const Inst *owner = inst->parent->owner;
    while (owner && owner->op != OP_PATCH)
        owner = owner->parent->owner;
    return is_loop(inst) && !owner;
}

bool consider_merging(Kernel *kernel, Schedule *s)
{
    if (any_inst(kernel->body, is_program_loop) || any_inst(kernel->body, is_dot))
        return false;
    const Tuning *tuning = tuning_of(s);
    Survey survey = {analyze_effects(kernel), NEW_ARRAY(s->ctx, bool, kernel->nvalues), NULL};
    Size size = survey_block(&survey, kernel->body, false);
    int warps = max_int(s->options->num_warps, tuning->merge.warps);
    if (!size.bytes ||
        (size.bytes > for_threads(s, tuning->merge.small_bytes, warps * WARP_SIZE) && !is_forced(s, USE_MERGING)))
        return false;
    fix_rounding(kernel, s);

    int count = merged_count(s, size, warps * WARP_SIZE);
    const char *obstacle = survey.effects->whole.flags ? "it synchronizes, prints, asserts or has buffers of its own"
                           : s->options->max_registers ? "maxnreg fixes the registers of every warp"
                           : size.largest > MAX_TILE_ELEMENTS / 2 ? "its tiles are too large"
                                                                  : survey.obstacle;
    if (!decide(s, USE_MERGING, NULL, obstacle, count > 1 ? NULL : "a program has work enough for a CTA"))
        return true;
    count = max_int(count, 2);
    /* A merged CTA takes longer, and that must be less than the time that it took to start all the programs. */
    int64_t work = size.work * count / warps / WARP_SIZE;
    int least = max_int(tuning->merge.least_programs, (int)work * tuning->merge.starts_per_instruction);
    Alternative alternative = {.least_programs = least, .least_along_x = (count + 3) / 4};
    if (!offer_alternative(s, USE_MERGING, alternative)) {
        last_decision(s)->detail =
            format_string(s->ctx, "in a grid of %d programs or more, %d share a CTA", least, count);
        return true;
    }
    last_decision(s)->detail = format_string(s->ctx, "%d programs share a CTA", count);
    s->fit.merged = count;
    s->fit.varies = survey.varies;
    s->candidate.warps = warps;
    return true;
}
