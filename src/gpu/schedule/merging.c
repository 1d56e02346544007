/* In a large grid one CTA may run several programs that are neighbours along one of its axes, as a further axis of
 * each tile (transform/merge.c). There are three reasons to:
 * - A card starts only about one CTA in each clock cycle, so small programs are bound by that, far below the speed of
 *   memory.
 * - Programs that each take a narrow column use a small part of every sector that they load.
 * - Programs that each multiply a row by one vector all repeat the work of making that vector. */
#include "gpu/schedule/grids.h"
#include "gpu/schedule/neighbours.h"
#include "gpu/schedule/runs.h"

typedef struct {
    int count, warps, least_programs;
} Merging;

/* A loop in a PATCH is one element's own affair. */
static bool is_program_loop(const Inst *inst)
{
    const Inst *owner = inst->parent->owner;
    while (owner && owner->op != OP_PATCH)
        owner = owner->parent->owner;
    return is_loop(inst) && !owner;
}

static bool has_room_to_double(const Tuning *tuning, Size size, int count, int warps)
{
    int threads = warps * WARP_SIZE;
    return count < tuning->merge.programs && 2 * count * size.largest <= tuning->merge.elements * threads &&
           2 * size.code * count <= (int64_t)tuning->merge.work * threads;
}

/* A CTA of more warps takes longer to start, and fewer of them fit an SM. So bytes are reckoned by the warp. */
static Merging for_size(const Schedule *s, Size size)
{
    const Tuning *tuning = tuning_of(s);
    int warps = max_int(s->options->num_warps, tuning->merge.warps), scale = warps / tuning->merge.warps, count = 1;
    if (size.bytes > (int64_t)scale * tuning->merge.small_bytes && !is_forced(s, USE_MERGING))
        return (Merging){0};
    while (count * size.bytes < (int64_t)scale * tuning->merge.wanted_bytes &&
           has_room_to_double(tuning, size, count, warps))
        count *= 2;
    /* A merged CTA takes longer, and that must be less than the time that it took to start all the programs. */
    int64_t work = size.work * max_int(count, 2) / warps / WARP_SIZE;
    return (Merging){count, warps,
                     max_int(tuning->merge.least_programs, (int)work * tuning->merge.starts_per_instruction)};
}

/* Up to so many programs, in the fewest warps that have room for them. Runs keep each sum twice. */
static Merging up_to(const Schedule *s, Size size, int wanted, int least_ctas)
{
    const Tuning *tuning = tuning_of(s);
    int count = 1, warps = tuning->merge.warps;
    for (int i = 0; i < s->runs.count; i++)
        size.largest = max_int(size.largest, 2 * s->runs.items[i]->elements);
    while (count < wanted && has_room_to_double(tuning, size, count, tuning->merge.most_warps))
        count *= 2;
    while (count > 1 && !has_room_to_double(tuning, size, count / 2, warps))
        warps *= 2;
    return (Merging){count, warps, count * least_ctas};
}

/* A thread repeats what is shared for the elements that it holds of one row, which are a vector or more. */
static bool repeats_much(const Schedule *s, const Neighbours *n, int times)
{
    int threads = s->options->num_warps * WARP_SIZE;
    int repeated = max_int(n->shared.largest, min_int(n->own.largest, threads * tuning_of(s)->merge.row_elements));
    return n->shared.largest >= tuning_of(s)->small_elements && n->shared.largest <= n->own.largest &&
           n->shared.work * repeated > times * n->own.work * n->shared.largest;
}

/* Once merged, such a reduction may have to take its tile through shared memory. */
static bool combines_far_elements_first(const Inst *inst)
{
    return inst->op == OP_REDUCE && inst->attr.has_order && inst->attr.first_bits & (inst->attr.first_bits + 1);
}

static Merging for_columns(const Schedule *s, const Neighbours *n, int column)
{
    const Tuning *tuning = tuning_of(s);
    Merging merging = up_to(s, n->own, SECTOR_BYTES / column, tuning->merge.ctas_for_columns);
    merging.least_programs = max_int(merging.least_programs, tuning->merge.programs_for_columns);
    /* Fewer programs would fit an SM than did before. */
    return merging.warps > merging.count * s->options->num_warps && merging.count == 2 ? (Merging){0} : merging;
}

static Merging for_vector(Kernel *kernel, const Schedule *s, const Neighbours *n)
{
    const Tuning *tuning = tuning_of(s);
    if (!repeats_much(s, n, 1))
        return (Merging){0};
    fix_rounding(kernel, s);
    if (any_inst(kernel->body, combines_far_elements_first) && !repeats_much(s, n, tuning->merge.repeats_to_reorder))
        return (Merging){0};
    int wanted = max_int(2, tuning->merge.rows * n->shared.largest / n->own.largest);
    return up_to(s, n->own, wanted, tuning->merge.ctas_for_rows);
}

static const char *obstacle_to_merging(const Schedule *s, const EffectAnalysis *effects, const Neighbours *n)
{
    return effects->whole.flags                     ? "it synchronizes, prints, asserts or has buffers of its own"
           : s->options->max_registers              ? "maxnreg fixes the registers of every warp"
           : n->own.largest > MAX_TILE_ELEMENTS / 2 ? "its tiles are too large"
                                                    : n->obstacle;
}

static void offer_merging(Schedule *s, Merging merging, int axis, const char *obstacle)
{
    if (!decide(s, USE_MERGING, NULL, obstacle, merging.count > 1 ? NULL : "a program has work enough for a CTA"))
        return;
    int count = max_int(merging.count, 2);
    Alternative alternative = {.least_programs = merging.least_programs, .axis = axis, .least_along = (count + 3) / 4};
    if (!offer_alternative(s, USE_MERGING, alternative)) {
        last_decision(s)->detail =
            format_string(s->ctx, "in a grid of %d programs or more, %d share a CTA", merging.least_programs, count);
        return;
    }
    last_decision(s)->detail = format_string(s->ctx, "%d programs share a CTA", count);
    s->fit.merged = count;
    s->fit.merged_axis = axis;
    s->candidate.warps = merging.warps;
}

static bool names_later_axis(const Inst *inst)
{
    return inst->op == OP_PROGRAM_ID && inst->attr.axis;
}

/* Along the axis whose programs take the narrowest columns, or else the first along which they differ. */
static Neighbours choose_neighbours(const Kernel *kernel, const Schedule *s, const EffectAnalysis *effects, int *column)
{
    Neighbours best = {0};
    *column = SECTOR_BYTES;
    for (int axis = 0, axes = any_inst(kernel->body, names_later_axis) ? 3 : 1; axis < axes; axis++) {
        Neighbours n = survey_neighbours(kernel, effects, axis);
        int own = obstacle_to_merging(s, effects, &n)
                      ? SECTOR_BYTES
                      : narrowest_column(kernel, effects, n.varies, tuning_of(s)->merge.column_rows);
        if (!best.own.bytes || own < *column) {
            best = n;
            *column = own;
        }
    }
    return best;
}

void consider_merging(Kernel *kernel, Schedule *s)
{
    const EffectAnalysis *effects = analyze_effects(kernel);
    int column;
    Neighbours n = choose_neighbours(kernel, s, effects, &column);
    if (!n.own.bytes)
        return;
    const char *obstacle = obstacle_to_merging(s, effects, &n);
    bool may_be_small = !any_inst(kernel->body, is_program_loop) || is_forced(s, USE_MERGING);
    Merging small = may_be_small ? for_size(s, n.own) : (Merging){0};
    Merging reusing = obstacle                ? (Merging){0}
                      : column < SECTOR_BYTES ? for_columns(s, &n, column)
                                              : for_vector(kernel, s, &n);
    Merging merging = reusing.count > max_int(small.count, 1) ? reusing : small;
    if (!merging.count)
        return;
    fix_rounding(kernel, s);
    offer_merging(s, merging, n.axis, obstacle);
}
