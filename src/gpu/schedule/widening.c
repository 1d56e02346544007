/* A small tile loads far more for each product than a large one, and may be too small for wgmma. In a large grid,
 * neighbouring programs that share an operand then run as one, with the tile that an expert would have chosen
 * (widening.h, transform/widen.c). */
#include "gpu/schedule/widening.h"

#include <string.h>

#include "analysis/access.h"
#include "analysis/effects.h"
#include "gpu/schedule/dots.h"
#include "gpu/schedule/grids.h"
#include "gpu/schedule/prefetches.h"
#include "ir/rewrite.h"
#include "opt/opt.h"

enum { MOST_TILE_NUMBERS = 4 }; /* that are tried for a direction */

typedef struct {
    const Kernel *kernel;
    const Schedule *s;
    const Inst *loop, *dot; /* the first loop with a dot, and the last dot in that */
} Widener;

static const Inst *first_loop_of_dots(const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            if (first_loop_of_dots(inst->blocks[i]))
                return first_loop_of_dots(inst->blocks[i]);
        if (is_dot(inst) && block->owner && block->owner->op == OP_FOR)
            return block->owner;
    }
    return NULL;
}

/* ---- Whether it is legal ---- */

static bool has_no_cut(const Inst *inst)
{
    return !is_cut_as_store(inst) && inst->op != OP_ASSUME && has_flag(inst, EFFECT);
}

static bool keeps_its_sums(const Schedule *s, const Block *block)
{
    bool keeps = true;
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            keeps &= keeps_its_sums(s, inst->blocks[i]);
        if (is_dot(inst))
            keeps &= inst->results[0]->type.rank == 2 &&
                     (best_unit(s, inst) == DOT_WGMMA || (best_unit(s, inst) == DOT_MMA && sums_alike_on_both(inst)));
    }
    return keeps;
}

static const char *obstacle_in(const Widener *p)
{
    if (analyze_effects(p->kernel)->whole.flags & ~SIGNALS)
        return "it waits for other programs, prints, asserts or has buffers of its own";
    if (p->s->options->max_registers)
        return "maxnreg fixes the registers of every warp";
    if (p->s->runs.count)
        return "its sums go in runs, for a cluster to share, and a larger tile has no registers for those";
    if (any_inst(p->kernel->body, has_no_cut))
        return "it compares and swaps";
    if (any_inst(p->kernel->body, is_scan_of_floats))
        return "a scan of floats would round in another way";
    return keeps_its_sums(p->s, p->kernel->body) ? NULL : "wgmma would not give the same sums";
}

typedef struct {
    const Kernel *kernel;
    const ValueFacts *facts;
    const char *why; /* the first that was tried failed */
} Search;

/* NULL if it fails. */
static Widening *try_widening(Search *search, Widening trial)
{
    trial.members[0] = trial.members[1] = 1;
    const char *obstacle =
        trial.cuts ? find_drifts(search->kernel, search->facts, &trial) : "its tiles have no axis along which to grow";
    search->why = search->why ? search->why : obstacle;
    return obstacle ? NULL : duplicate(search->kernel->ctx, &trial, sizeof trial);
}

/* In `column = pid - row * across`, one coordinate seems to change with the other. */
static Widening *find_direction(Search *search, int d)
{
    Widening trial = {.cuts = find_cuts(search->kernel, (int[]){2 - d, 1 + d})}, *w = NULL;
    if (!trial.cuts)
        return NULL;
    const StoreCut *largest = &trial.cuts->stores.items[0];
    const Type *stored = &largest->store->args[ARG_VALUE]->type;
    int axis = largest->cut.axes[d], other_axis = d ? axis - 1 : axis + 1;
    Scalars numbers = list_tile_numbers(search->kernel, stored->shape[axis]);
    Scalars others = other_axis < 0 ? (Scalars){0} : list_tile_numbers(search->kernel, stored->shape[other_axis]);
    for (int j = -1; j < min_int(others.count, MOST_TILE_NUMBERS); j++) {
        for (int i = 0; !w && i < min_int(numbers.count, MOST_TILE_NUMBERS); i++) {
            trial.along[d] = numbers.items[i];
            trial.unmerged = j < 0 ? NULL : others.items[j];
            w = trial.unmerged == trial.along[d] ? NULL : try_widening(search, trial);
        }
    }
    return w;
}

static Widening *find_directions(const Kernel *kernel, const char **why)
{
    Search search = {kernel, analyze_facts(kernel), NULL};
    Widening *down = find_direction(&search, 0), *across = find_direction(&search, 1), *both = NULL;
    if (down && across && down->along[0] != across->along[1])
        both = try_widening(
            &search, (Widening){.cuts = find_cuts(kernel, (int[]){2, 2}), .along = {down->along[0], across->along[1]}});
    *why = search.why ? search.why : *why;
    return both ? both : down ? down : across;
}

/* ---- How many members ---- */

Type wide_type(const Widening *w, Type type, Cut cut)
{
    for (int d = 0; d < DIRECTIONS; d++)
        if (cut.axes[d] != NO_AXIS)
            type.shape[cut.axes[d]] *= w->members[d];
    return type;
}

/* In the first cut that is wanted. */
static Type widened(const Widening *w, const Value *value)
{
    const CutList *list = &w->cuts->wanted[value->id];
    return wide_type(w, value->type, list->count ? list->items[0] : WHOLE);
}

static int elements_of(const Widening *w, const Value *value)
{
    Type type = widened(w, value);
    return type.rank < 2 ? 0 : type_elements(&type);
}

static int warps_for(const Widener *p, const Widening *w)
{
    return widened(w, p->dot->results[0]).shape[0] > WGMMA_ROWS ? 2 * WARPGROUP_WARPS : WARPGROUP_WARPS;
}

/* Where members disagree on the trips, the carried tiles are kept until it is known who wanted the trip. */
static bool loop_fits(const Widener *p, const Widening *w, const Inst *loop)
{
    const Tuning *tuning = tuning_of(p->s);
    Carried carried = loop_carried(loop);
    int sums = 0, kept = 0, bytes = 0, threads = max_int(warps_for(p, w), p->s->options->num_warps) * WARP_SIZE;
    for (int i = 0; i < carried.count; i++) {
        sums += defined_by(under_permutes(carried.next[i], &(int){0}), OP_DOT) ? 0 : elements_of(w, carried.param[i]);
        kept += disagreement(w, loop) < 0 ? 0 : elements_of(w, carried.param[i]);
    }
    FOR_INSTS(inst, loop->blocks[0]) {
        if (is_dot(inst) && end_of_product(inst) == inst)
            sums += elements_of(w, inst->results[0]);
        if (inst->op == OP_LOAD)
            bytes += elements_of(w, inst->results[0]) * scalar_bytes(inst->results[0]->type.scalar);
    }
    return sums <= tuning->widen.sums * threads && sums + kept <= tuning->widen.sums_and_kept * threads &&
           bytes <= tuning->widen.stage_bytes;
}

static bool block_fits(const Widener *p, const Widening *w, const Block *block)
{
    const Tuning *tuning = tuning_of(p->s);
    bool fits = true;
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            fits &= block_fits(p, w, inst->blocks[i]);
        fits &= inst->op != OP_FOR || loop_fits(p, w, inst);
        fits &= !inst->nresults || elements_of(w, inst->results[0]) <= tuning->widen.sums * 2 * WARPGROUP_SIZE;
    }
    return fits;
}

static int most_rows(const Widener *p)
{
    const Tuning *tuning = tuning_of(p->s);
    if (is_only_dot(p->dot))
        return tuning->widen.extent;
    bool is_short = bytes_per_trip(p->s, p->loop) - 1 <= tuning->widen.short_bytes;
    return is_short && any_inst(p->loop->blocks[0], is_reduction) ? WGMMA_ROWS : 2 * WGMMA_ROWS;
}

static bool double_members(const Widener *p, Widening *w, int d)
{
    w->members[d] *= 2;
    Type sums = widened(w, p->dot->results[0]);
    int most = tuning_of(p->s)->widen.extent;
    bool fits = w->along[d] && w->members[d] <= MOST_MEMBERS && sums.shape[0] <= most_rows(p) &&
                sums.shape[1] <= most && block_fits(p, w, p->kernel->body);
    w->members[d] /= fits ? 1 : 2;
    return fits;
}

/* The result's shorter side grows, or else its columns, since one wgmma takes all of those. */
static void choose_members(const Widener *p, Widening *w)
{
    Cut cut = w->cuts->wanted[p->dot->results[0]->id].items[0];
    int of_rows = cut.axes[1] == 0 || cut.axes[0] == 1;
    for (bool grows = true; grows;) {
        Type sums = widened(w, p->dot->results[0]);
        int d = sums.shape[0] < 2 * WGMMA_ROWS && sums.shape[0] <= 2 * sums.shape[1] ? of_rows : !of_rows;
        grows = double_members(p, w, d) || double_members(p, w, !d);
    }
    Type sums = widened(w, p->dot->results[0]);
    w->is_tall = sums.shape[of_rows] > sums.shape[!of_rows];
}

/* What a tile reaches of the best speed, by the products for each element that it loads. Attention has only rows to
 * share its keys among. */
static int speed_of(const Widener *p, Type sums)
{
    const Tuning *tuning = tuning_of(p->s);
    int rows = sums.shape[0], columns = sums.shape[1];
    int reuse = any_inst(p->loop->blocks[0], is_reduction) ? (rows < WGMMA_ROWS ? rows * 2 / 3 : 2 * rows)
                                                           : rows * columns / (rows + columns),
        step = 0;
    while (step < COUNT_OF(tuning->widen.speeds) - 1 && reuse > tuning->widen.speeds[step].reuse)
        step++;
    return tuning->widen.speeds[step].percent;
}

/* Whether rows may start within sectors, so that L2 gives more than is wanted and a small tile suffers the more. An
 * integer argument says at most that it is a multiple of 16, and one that says so is taken to be rounder still. */
static bool straddles_sectors(const Kernel *kernel)
{
    Kernel *copy = clone_kernel(kernel->ctx, kernel);
    Accesses accesses = describe_accesses_loosely(copy);
    const ValueFacts *facts = analyze_facts(copy);
    bool straddles = false;
    FOR_INSTS(inst, first_loop_of_dots(copy->body)->blocks[0]) {
        const Access *access = inst->op == OP_LOAD ? access_of(&accesses, inst) : NULL;
        for (int axis = 0; access && access->base && access->type.rank == 2 && axis < 2; axis++) {
            int multiple = 1 << min_int(facts[access->axes[axis].stride->id].proved.zeros, trailing_zeros(FACT_BY_16));
            straddles |= is_contiguous(access, !axis) && multiple < FACT_BY_16 &&
                         multiple * scalar_bytes(access->type.scalar) < SECTOR_BYTES;
        }
    }
    return straddles;
}

/* ---- The alternative ---- */

static const char *merged_tile(const Widener *p, const Widening *w)
{
    Type sums = widened(w, p->dot->results[0]);
    int turned = p->dot->attr.transposed;
    return format_string(p->s->ctx, "%d by %d programs share a tile of %d by %d", w->members[0], w->members[1],
                         sums.shape[turned], sums.shape[!turned]);
}

static Widener new_widener(const Kernel *kernel, const Schedule *s)
{
    Widener p = {.kernel = kernel, .s = s, .loop = first_loop_of_dots(kernel->body)};
    for (const Inst *inst = p.loop ? p.loop->blocks[0]->first : NULL; inst; inst = inst->next)
        p.dot = is_dot(inst) ? inst : p.dot;
    return p;
}

/* NULL if there is none, and then `why` says so. */
static const Widening *plan_widening(const Widener *p, Coordinates *coordinates, const char **why)
{
    const char *obstacle = obstacle_in(p);
    *why = obstacle ? obstacle : "it does not number its tiles by the program's number";
    Widening *w = obstacle ? NULL : find_directions(p->kernel, why);
    if (!w)
        return NULL;
    choose_members(p, w);
    bool grows = w->members[0] * w->members[1] > 1 && widened(w, p->dot->results[0]).shape[0] >= WGMMA_ROWS;
    *why = !grows                                         ? "no larger tile would suit wgmma and fit"
           : !find_coordinates(p->kernel, w, coordinates) ? "the launch cannot work out which tile each program has"
                                                          : NULL;
    return *why ? NULL : w;
}

static bool is_box_store(const Inst *inst)
{
    return inst->op == OP_BOX_STORE;
}

static void expand_box_stores(Kernel *kernel, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            expand_box_stores(kernel, inst->blocks[i]);
        inst = is_box_store(inst) ? expand_box_store(kernel, inst) : inst;
    }
}

/* A descriptor's box has a fixed size. As a store through pointers it can grow, and may still go to TMA. */
static Kernel *without_boxes(Kernel *kernel)
{
    expand_box_stores(kernel, kernel->body);
    remove_dead_code(kernel);
    return kernel;
}

void consider_tile_merging(Kernel *kernel, Schedule *s)
{
    Widener p = new_widener(kernel, s);
    if (!p.loop || !has(s->target, HAS_WGMMA) || speed_of(&p, p.dot->results[0]->type) == 100)
        return;
    bool has_boxes = any_inst(kernel->body, is_box_store);
    p = has_boxes ? new_widener(without_boxes(clone_kernel(s->ctx, kernel)), s) : p;
    Coordinates coordinates;
    const char *obstacle;
    const Widening *w = plan_widening(&p, &coordinates, &obstacle);
    if (w)
        fix_rounding(kernel, s);
    if (!decide(s, USE_TILE_MERGING, p.loop->loc, obstacle, NULL))
        return;
    s->coordinates = coordinates;
    int percent = 100 * speed_of(&p, p.dot->results[0]->type) / speed_of(&p, widened(w, p.dot->results[0]));
    percent = straddles_sectors(p.kernel) ? percent * tuning_of(s)->widen.straddling / 100 : percent;
    Alternative alternative = {.least_programs = 2 * w->members[0] * w->members[1], .percent = min_int(percent, 99)};
    bool is_taken = offer_alternative(s, USE_TILE_MERGING, alternative);
    last_decision(s)->detail =
        format_string(s->ctx, "%s%s", is_taken ? "" : "in a grid that then still fills the GPU, ", merged_tile(&p, w));
    if (!is_taken)
        return;
    if (has_boxes) {
        p = new_widener(without_boxes(kernel), s);
        w = plan_widening(&p, &coordinates, &obstacle);
        ENSURE(s->ctx, w && !memcmp(&coordinates, &s->coordinates, sizeof coordinates));
    }
    s->fit.widening = w;
    s->candidate.warps = warps_for(&p, w);
}
