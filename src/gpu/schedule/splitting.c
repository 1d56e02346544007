/* A grid of a few programs leaves most SMs idle, and the others waiting for memory. If the programs have a long loop,
 * each is split over several CTAs, which take a part of its tiles (cuts.h). And since a CTA then has an SM to itself,
 * it spends the shared memory on loads that start many trips ahead. */
#include "gpu/schedule/clusters.h"
#include "gpu/schedule/cuts.h"
#include "gpu/schedule/grids.h"
#include "gpu/schedule/long_loops.h"
#include "gpu/schedule/prefetches.h"
#include "gpu/schedule/tma.h"

enum { LEAST_DOT_EXTENT = 16 };

/* ---- Whether it is legal ---- */

static bool exclude_each_other(const Inst *a, const Inst *b)
{
    for (const Block *block = a->parent; block->owner; block = block->owner->parent)
        if (block->owner->op == OP_IF &&
            block_within(b->parent, block->owner->blocks[block == block->owner->blocks[0]]))
            return true;
    return false;
}

/* Nothing orders the parts of one program. */
static const char *obstacle_to_parts(const Kernel *kernel, const Schedule *s, const EffectAnalysis *effects)
{
    if (has(s->target, HAS_TCGEN05) && any_inst(kernel->body, is_dot))
        return "a part may be too small for tcgen05, whose sums are not known to be those of mma.sync";
    Insts accesses = list_accesses(effects);
    for (int i = 0; i < accesses.count; i++) {
        const Inst *access = accesses.items[i];
        if (access->op == OP_LOAD)
            continue;
        if (access->op != OP_STORE || is_in_loop(access))
            return "it has an atomic, stores by TMA, or stores in a loop";
        for (int j = 0; j < accesses.count; j++)
            if (j != i && may_clash(effects, access, accesses.items[j]) &&
                !exclude_each_other(access, accesses.items[j]))
                return "it accesses an array that it also stores to";
    }
    return NULL;
}

/* ---- How many parts ---- */

typedef struct {
    const Kernel *kernel;
    const Schedule *s;
    const ValueFacts *facts;
    const Inst *loop;
} Splitter;

/* wgmma and mma.sync give the same sums of integers, and of 16-bit floats in fp32. Others keep their instruction. */
static bool suits_dot(const Splitter *p, const Cuts *cuts, const Inst *dot, Cut cut)
{
    Type whole = dot->results[0]->type, part = cut_type(cuts, whole, cut);
    bool any_unit = sums_alike_on_both(dot) && !dot->attr.tf32; /* which may have been transposed for wgmma */
    int rows = any_unit || best_unit(p->s, dot) != DOT_WGMMA ? LEAST_DOT_EXTENT : WGMMA_ROWS, last = whole.rank - 1;
    return type_elements(&part) * cuts->parts[0] * cuts->parts[1] == type_elements(&whole) &&
           part.shape[last - 1] >= min_int(whole.shape[last - 1], rows) &&
           part.shape[last] >= min_int(whole.shape[last], LEAST_DOT_EXTENT);
}

static bool keeps_sectors(const Splitter *p, const Cuts *cuts, const Inst *load, Cut cut)
{
    Type whole = load->results[0]->type, part = cut_type(cuts, whole, cut);
    int axis = contiguous_axis(p->facts, load);
    return axis == NO_AXIS || part.shape[axis] == whole.shape[axis] ||
           part.shape[axis] * scalar_bytes(part.scalar) >= SECTOR_BYTES;
}

/* What a part loads on one trip, which is what the time of such a loop follows. 0 if the parts are too thin. */
static int bytes_of_part(const Splitter *p, const Cuts *cuts)
{
    int bytes = 0;
    FOR_INSTS(inst, p->loop->blocks[0]) {
        const CutList *list = inst->op == OP_LOAD ? &cuts->wanted[inst->results[0]->id] : &(CutList){0};
        for (int i = 0; i < list->count; i++) {
            Type part = cut_type(cuts, inst->results[0]->type, list->items[i]);
            if (type_elements(&inst->results[0]->type) > tuning_of(p->s)->small_elements &&
                !keeps_sectors(p, cuts, inst, list->items[i]))
                return 0;
            bytes += type_bytes(&part);
        }
    }
    return bytes;
}

static bool suits_dots(const Splitter *p, const Cuts *cuts, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            if (!suits_dots(p, cuts, inst->blocks[i]))
                return false;
        if (inst->op == OP_DOT && !suits_dot(p, cuts, inst, cuts->wanted[inst->results[0]->id].items[0]))
            return false;
    }
    return true;
}

/* Twice the parts, in the direction that spares more loading. NULL if neither spares enough. `cuts` may be NULL. */
static const Cuts *halve(const Splitter *p, const Cuts *cuts)
{
    int bytes = cuts ? bytes_of_part(p, cuts) : bytes_per_trip(p->s, p->loop);
    int least = bytes - bytes / tuning_of(p->s)->split.spared_share;
    const Cuts *best = NULL;
    for (int d = DIRECTIONS - 1; d >= 0; d--) {
        int parts[] = {cuts ? cuts->parts[0] : 1, cuts ? cuts->parts[1] : 1};
        parts[d] *= 2;
        const Cuts *tried = find_cuts(p->kernel, parts);
        bytes = tried && suits_dots(p, tried, p->kernel->body) ? bytes_of_part(p, tried) : 0;
        if (bytes && bytes < least) {
            best = tried;
            least = bytes;
        }
    }
    return best;
}

/* ---- The alternatives ---- */

/* A dot keeps a warpgroup, for wgmma or for its copies. Other threads each want a vector. */
static int warps_for_part(const Splitter *p, const Cuts *cuts)
{
    int warps = p->s->options->num_warps, parts = cuts->parts[0] * cuts->parts[1];
    int least =
        any_inst(p->kernel->body, is_dot) ? WARPGROUP_WARPS : bytes_of_part(p, cuts) / (WARP_SIZE * VECTOR_BYTES);
    while (warps > 1 && parts > 1 && warps / 2 >= least) {
        warps /= 2;
        parts /= 2;
    }
    return warps;
}

/* Parts with no dot do well several to an SM, so the coarsest serve any grid that leaves an SM for each program. */
static void offer_parts(const Splitter *p, Schedule *s, Alternative alternative, const Cuts *cuts, bool is_coarsest)
{
    int parts = cuts->parts[0] * cuts->parts[1];
    alternative.ctas_for_each = any_inst(p->kernel->body, is_dot) ? parts : is_coarsest ? 1 : parts / 2;
    alternative.takes_last_wave = can_divide_grid(p->kernel, s);
    decide(s, USE_SPLITTING, p->loop->loc, NULL, NULL);
    last_decision(s)->detail = format_string(
        s->ctx, "with %d SM%s for each program and a long loop, %d by %d CTAs share its tiles",
        alternative.ctas_for_each, alternative.ctas_for_each > 1 ? "s" : "", cuts->parts[0], cuts->parts[1]);
    if (!offer_alternative(s, USE_SPLITTING, alternative))
        return;
    last_decision(s)->detail =
        format_string(s->ctx, "%d by %d CTAs share a program's tiles", cuts->parts[0], cuts->parts[1]);
    s->fit.cuts = cuts;
    s->fit.parts = parts;
    s->fit.is_offset = alternative.takes_last_wave;
    s->fit.is_alone = allows(s, USE_LONE_PIPELINING);
    s->fit.ring_bytes = tuning_of(s)->split.ring_bytes;
    s->candidate.warps = warps_for_part(p, cuts);
}

typedef VEC(const Cuts *) Ladder;

/* Of ever finer cuts. */
static Ladder find_ladder(const Splitter *p)
{
    Ladder ladder = {0};
    for (const Cuts *cuts = NULL; 2 << ladder.count <= tuning_of(p->s)->split.parts && (cuts = halve(p, cuts));)
        PUSH(p->s->ctx, ladder, cuts);
    return ladder;
}

/* Two schedules must serve all small grids: the finest cut, and one of a quarter as many parts. Gives how many. */
static int consider_parts(const Splitter *p, Schedule *s, Alternative alternative, Ladder ladder, const char *cause,
                          bool only_one)
{
    if (cause || !ladder.count) {
        decide(s, USE_SPLITTING, p->loop->loc, cause ? cause : "its tiles have no parts that would load less", NULL);
        return 0;
    }
    offer_parts(p, s, alternative, ladder.items[ladder.count - 1], only_one);
    if (ladder.count > 1 && !only_one && !s->fit.is_taken)
        offer_parts(p, s, alternative, ladder.items[max_int(ladder.count - 3, 0)], true);
    return min_int(ladder.count, 2 - only_one);
}

static void consider_lone_pipelining(const Splitter *p, Schedule *s, Alternative alternative, const char *obstacle,
                                     const char *drawback)
{
    int ahead = any_inst(p->loop->blocks[0], is_dot) ? max_int(s->options->num_stages - 1, 1) : 1;
    /* A loop of small products gains a producer. */
    if (!drawback && !(s->runs.count && any_inst(p->loop->blocks[0], is_dot)) &&
        bytes_per_trip(s, p->loop) * ahead > tuning_of(s)->split.bytes_in_flight)
        drawback = "the loop has enough bytes in flight";
    if (!decide(s, USE_LONE_PIPELINING, p->loop->loc, obstacle, drawback))
        return;
    alternative.ctas_for_each = 1;
    s->fit.is_alone = offer_alternative(s, USE_LONE_PIPELINING, alternative);
    s->fit.ring_bytes = tuning_of(s)->split.ring_bytes;
    last_decision(s)->detail =
        s->fit.is_alone ? NULL : "with an SM for each program and a long loop, loads start many trips ahead";
}

static const char *obstacle_to_any_split(const Kernel *kernel, const EffectAnalysis *effects)
{
    return effects->whole.flags                        ? "it synchronizes, prints, asserts or has buffers of its own"
           : any_inst(kernel->body, is_scan_of_floats) ? "a scan of floats would round in another way"
                                                       : NULL;
}

void consider_splitting(Kernel *kernel, Schedule *s)
{
    const Inst *loop = heaviest_loop(s, kernel->body, NULL);
    if (!loop && !has_large_tiles(kernel, s))
        return;
    Alternative alternative = {0};
    bool is_long = loop && require_trips(&alternative, loop, tuning_of(s)->split.trips);
    bool has_dots = any_inst(kernel->body, is_dot);
    const EffectAnalysis *effects = analyze_effects(kernel);
    const char *obstacle = obstacle_to_any_split(kernel, effects);
    /* Attention has no tiles to cut that would spare it any loads. */
    if (!loop || (has_dots && any_inst(kernel->body, depends_on_order)) ||
        (!is_long && !is_forced(s, USE_SPLITTING) && !is_forced(s, USE_LONE_PIPELINING))) {
        if (!obstacle && consider_cluster(kernel, s, effects, loop, false) && loop && !s->fit.is_taken)
            consider_lone_pipelining(&(Splitter){kernel, s, NULL, loop}, s, alternative, NULL, NULL);
        return;
    }
    fix_rounding(kernel, s);
    Splitter p = {kernel, s, analyze_facts(kernel), loop};
    const char *drawback = !is_long ? "no launch can tell that the loop is long"
                           : !has_dots && has_misaligned_loads(s, p.facts, loop->blocks[0])
                               ? "the loop's rows may not be aligned"
                               : NULL;
    const char *to_parts = obstacle ? obstacle : obstacle_to_parts(kernel, s, effects);
    Ladder ladder = to_parts ? (Ladder){0} : find_ladder(&p);
    /* Parts that need nothing from one another come first, if there are enough. */
    bool has_parts =
        ladder.count && !drawback && (has_dots || bytes_per_trip(s, loop) > tuning_of(s)->cluster.thin_bytes);
    /* A loop that comes here only by force must have the runs that it has otherwise. */
    bool has_enough = has_parts && (has_dots || 1 << ladder.count >= tuning_of(s)->cluster.ctas);
    int offered = !has_enough && !obstacle && consider_cluster(kernel, s, effects, loop, has_parts);
    if (offered && ladder.count && (!has_parts || s->runs.count || s->fit.is_taken))
        to_parts = "a cluster has more CTAs";
    offered += consider_parts(&p, s, alternative, ladder, objection(s, USE_SPLITTING, to_parts, drawback), offered);
    if (offered < 2 && !s->fit.is_taken)
        consider_lone_pipelining(&p, s, alternative, obstacle, drawback);
}
