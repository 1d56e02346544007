#include "gpu/schedule/clusters.h"

#include "analysis/slice.h"
#include "gpu/schedule/cuts.h"
#include "gpu/schedule/dots.h"
#include "gpu/schedule/grids.h"
#include "gpu/schedule/long_loops.h"
#include "gpu/schedule/prefetches.h"
#include "gpu/schedule/runs.h"
#include "gpu/schedule/tma.h"

typedef struct {
    const Kernel *kernel;
    const EffectAnalysis *effects;
    const ValueFacts *facts;
    const Block *heavy; /* where most is loaded */
    Insts accesses;
    Schedule tried; /* a copy, with the fit and the runs */
} Sharer;

static int loaded_bytes(const Block *block)
{
    int bytes = 0;
    FOR_INSTS(inst, block)
        bytes = max_int(bytes, inst->op == OP_LOAD ? type_bytes(&inst->results[0]->type) : 0);
    return bytes;
}

bool has_large_tiles(const Kernel *kernel, const Schedule *s)
{
    return (loaded_bytes(kernel->body) >= tuning_of(s)->cluster.tile_bytes || is_forced(s, USE_CLUSTERS)) &&
           any_inst(kernel->body, is_reduction);
}

/* ---- Whether it is legal ---- */

static void add_steering(Slice *slice, const Block *block)
{
    FOR_INSTS(inst, block) {
        add_conditions(slice, inst);
        for (int i = 0; i < inst->nblocks && !has_flag(inst, PURE); i++)
            add_steering(slice, inst->blocks[i]);
    }
}

/* CTAs that went different ways would wait for one another for ever. */
static bool keeps_in_step(const Sharer *p)
{
    Slice steering = new_slice(p->kernel);
    add_steering(&steering, p->kernel->body);
    close_slice(&steering);
    for (int i = 0; i < p->accesses.count; i++) {
        const Inst *access = p->accesses.items[i];
        if (access->op == OP_LOAD ? steering.has[access->results[0]->id] && is_unrepeatable(p->effects, access)
                                  : access->op != OP_STORE)
            return false;
    }
    return true;
}

/* The one axis along which the parts share an access, or NO_AXIS. */
static int shared_axis_of(const Cuts *cuts, const Inst *access)
{
    if (access->op == OP_STORE)
        return cut_of_store(cuts, access).axes[1];
    const CutList *list = &cuts->wanted[access->results[0]->id];
    return list->count == 1 ? list->items[0].axes[1] : NO_AXIS;
}

/* The CTAs do not meet within a loop, so each must keep to its own elements of an array that the loop changes. */
static bool keeps_apart(const Sharer *p, const Inst *loop)
{
    const Cuts *cuts = p->tried.fit.cuts;
    Insts within = {0};
    for (int i = 0; i < p->accesses.count; i++)
        if (block_within(p->accesses.items[i]->parent, loop->blocks[0]))
            PUSH(p->kernel->ctx, within, p->accesses.items[i]);
    for (int i = 0; i < within.count; i++) {
        for (int j = 0; j < i; j++) {
            const Inst *a = within.items[i], *b = within.items[j];
            if (!may_clash(p->effects, a, b))
                continue;
            bool is_shared =
                cuts ? shared_axis_of(cuts, a) != NO_AXIS && shared_axis_of(cuts, a) == shared_axis_of(cuts, b)
                     : runs_of_loop(&p->tried, loop) != NULL;
            if (!is_shared || a->args[ARG_POINTER] != b->args[ARG_POINTER])
                return false;
        }
    }
    return true;
}

/* `pending` is what has been accessed since the CTAs last met. */
static bool place_meetings(Sharer *p, const Block *block, Effects *pending)
{
    FOR_INSTS(inst, block) {
        if (inst->op == OP_IF) {
            Effects otherwise = *pending;
            if (!place_meetings(p, inst->blocks[0], pending) || !place_meetings(p, inst->blocks[1], &otherwise))
                return false;
            *pending = join_effects(*pending, otherwise);
            continue;
        }
        Effects own = inst_effects(p->effects, inst);
        bool meets = own.writes & (pending->reads | pending->writes) || own.reads & pending->writes;
        if (meets)
            PUSH(p->kernel->ctx, p->tried.fit.meetings, inst);
        *pending = meets ? own : join_effects(*pending, own);
        if (is_loop(inst) && !keeps_apart(p, inst))
            return false;
    }
    return true;
}

static bool can_be_ordered(Sharer *p)
{
    p->tried.fit.meetings.count = 0;
    return place_meetings(p, p->kernel->body, &(Effects){0});
}

/* ---- By tiles ---- */

static void list_late_reductions(Context *ctx, const Block *block, Insts *found)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; inst->op == OP_IF && i < 2; i++)
            list_late_reductions(ctx, inst->blocks[i], found);
        if (is_reduction(inst))
            PUSH(ctx, *found, inst);
    }
}

static int reduced_extent(const Inst *reduce)
{
    return reduce->args[0]->type.shape[reduce->attr.axis];
}

/* The lowest of the bits that a fixed order combines last, if it takes so many in a row. Else 0. */
static int last_run_of(const Inst *reduce, int parts)
{
    uint32_t first = (uint32_t)reduce->attr.first_bits, next = (uint32_t)reduce->attr.next_bits, run = 0;
    uint32_t groups[] = {(uint32_t)(reduced_extent(reduce) - 1) & ~first & ~next, next, first};
    for (int i = 0; parts > 1; parts /= 2) {
        while (i < COUNT_OF(groups) - 1 && !groups[i])
            i++;
        if (run && highest_bit(groups[i]) != run / 2)
            return 0;
        run = highest_bit(groups[i]);
        groups[i] ^= run;
    }
    return (int)run;
}

/* Whether each CTA loads only its share of the heavy block's large tiles, in whole sectors. */
static bool spares_loads(const Sharer *p, const Cuts *cuts)
{
    int largest = loaded_bytes(p->heavy);
    FOR_INSTS(inst, p->heavy) {
        const Type *type = inst->op == OP_LOAD ? &inst->results[0]->type : NULL;
        if (!type || 2 * type_bytes(type) < largest)
            continue;
        int axis = shared_axis_of(cuts, inst);
        if (axis == NO_AXIS ||
            (axis == contiguous_axis(p->facts, inst) &&
             run_of_part(cuts, type->shape[axis], cuts->parts[1]) * scalar_bytes(type->scalar) < SECTOR_BYTES))
            return false;
    }
    return true;
}

static bool share_tiles(Sharer *p)
{
    Schedule *s = &p->tried;
    Insts reductions = {0};
    list_late_reductions(s->ctx, p->kernel->body, &reductions);
    int parts = tuning_of(s)->cluster.ctas, crossed = 0, run = 0;
    for (int i = 0; i < reductions.count; i++)
        crossed = max_int(crossed, reduced_extent(reductions.items[i]));
    if (crossed < parts || any_inst(p->kernel->body, is_dot))
        return false;
    for (int i = 0; i < reductions.count; i++) {
        const Inst *reduce = reductions.items[i];
        if (!reduce->attr.has_order || reduced_extent(reduce) != crossed)
            continue;
        if (!last_run_of(reduce, parts) || (run && run != last_run_of(reduce, parts)))
            return false;
        run = last_run_of(reduce, parts);
    }
    s->fit.cuts = find_crossing_cuts(p->kernel, parts, crossed, run);
    s->fit.parts = parts;
    if (!s->fit.cuts || !spares_loads(p, s->fit.cuts) || !can_be_ordered(p))
        return false;
    int threads = loaded_bytes(p->heavy) / parts / VECTOR_BYTES;
    while (s->candidate.warps > 1 &&
           (s->candidate.warps * WARP_SIZE > threads || s->candidate.warps * parts > tuning_of(s)->cluster.warps))
        s->candidate.warps /= 2;
    return true;
}

/* ---- By trips ---- */

static void plan_all_runs(Sharer *p, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; inst->op == OP_IF && i < 2; i++)
            plan_all_runs(p, inst->blocks[i]);
        RunPlan *plan = is_loop(inst) && any_inst(inst->blocks[0], is_load)
                            ? plan_runs(p->kernel, &p->tried, p->facts, inst)
                            : NULL;
        if (plan)
            PUSH(p->kernel->ctx, p->tried.runs, plan);
    }
}

/* A taller one is bound by the tensor cores, which folds would hold up. */
static bool is_tall_dot(const Inst *inst)
{
    const Type *sum = is_dot(inst) ? &inst->results[0]->type : NULL;
    return sum && type_elements(sum) / sum->shape[sum->rank - 1] > MMA_ROWS;
}

static bool share_trips(Sharer *p, const Inst *loop)
{
    Schedule *s = &p->tried;
    const Tuning *tuning = tuning_of(s);
    if (!loop || any_inst(p->kernel->body, is_tall_dot))
        return false;
    plan_all_runs(p, p->kernel->body);
    s->fit.cuts = NULL;
    while (s->candidate.warps * tuning->cluster.ctas > tuning->cluster.warps && !any_inst(p->kernel->body, is_dot) &&
           loaded_bytes(p->heavy) <= s->candidate.warps / 2 * WARP_SIZE * tuning->cluster.thread_bytes)
        s->candidate.warps /= 2;
    s->fit.parts = min_int(tuning->cluster.ctas, tuning->cluster.warps / s->candidate.warps);
    return runs_of_loop(s, loop) && can_be_ordered(p);
}

/* ---- The alternative ---- */

static const char *describe(const Schedule *s, bool is_taken)
{
    const char *what = s->fit.cuts ? "share the tiles, and exchange their reductions" : "take runs of trips in turn";
    return format_string(s->ctx, "%s%d CTAs %s", is_taken ? "" : "with few programs, ", s->fit.parts, what);
}

bool consider_cluster(Kernel *kernel, Schedule *s, const EffectAnalysis *effects, const Inst *loop, bool has_parts)
{
    const Tuning *tuning = tuning_of(s);
    Alternative alternative = {0};
    bool is_long = !loop || require_trips(&alternative, loop, tuning->split.trips);
    bool may_be_long =
        is_long || (most_trips(loop) == UINT64_MAX && bytes_per_trip(s, loop) >= tuning->cluster.blind_bytes);
    if (!has(s->target, HAS_CLUSTERS) || !(may_be_long || is_forced(s, USE_CLUSTERS)))
        return false;
    Sharer p = {kernel, effects, analyze_facts(kernel), loop ? loop->blocks[0] : kernel->body, list_accesses(effects),
                *s};
    if (!keeps_in_step(&p))
        return false;
    bool has_dots = any_inst(kernel->body, is_dot), is_aligned = has_dots || !has_misaligned_loads(s, p.facts, p.heavy);
    if (!has_dots)
        fix_rounding(kernel, s);
    if (!((is_aligned || !loop) && share_tiles(&p)) && !share_trips(&p, loop))
        return false;
    if (has_dots)
        fix_rounding(kernel, s);
    if (is_long && p.tried.runs.count)
        require_trips(&alternative, loop, 2 * runs_of_loop(&p.tried, loop)->trips);

    bool rounds = false;
    for (int i = 0; i < p.tried.runs.count; i++)
        rounds |= rounds_by_runs(p.tried.runs.items[i]);
    alternative.ctas_for_each = has_parts && !rounds ? p.tried.fit.parts
                                : p.tried.fit.cuts   ? tuning->cluster.sms_for_tiles
                                                     : tuning->cluster.sms_for_runs + has_dots;
    bool is_offered = decide(s, USE_CLUSTERS, loop ? loop->loc : NULL, NULL, NULL);
    bool is_taken = is_offered && offer_alternative(s, USE_CLUSTERS, alternative);
    last_decision(s)->detail = describe(&p.tried, is_taken);
    for (int i = 0; i < p.tried.runs.count; i++)
        if (is_taken || rounds_by_runs(p.tried.runs.items[i]))
            PUSH(s->ctx, s->runs, p.tried.runs.items[i]);
    if (is_taken) {
        s->fit = p.tried.fit;
        s->fit.is_taken = s->fit.is_cluster = true;
        s->fit.is_alone = is_aligned && allows(s, USE_LONE_PIPELINING);
        s->fit.ring_bytes = s->fit.cuts ? tuning->cluster.ring_bytes : tuning->cluster.run_bytes;
        s->candidate.warps = p.tried.candidate.warps;
    }
    return true;
}
