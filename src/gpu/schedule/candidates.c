#include "gpu/schedule/candidates.h"

#include <limits.h>

#include "analysis/effects.h"
#include "gpu/layout/dots.h"
#include "gpu/schedule/dots.h"
#include "gpu/schedule/prefetches.h"

enum { MOST_WARPS = 32, BESIDE_WGMMA_SUMS = 32 };

Candidate first_candidate(const GpuOptions *options)
{
    return (Candidate){.warps = options->num_warps, .most_stages = INT_MAX};
}

/* ---- Fewer resources ---- */

/* The estimate has each step of an activation hold a whole tile, where ptxas takes a few elements at a time. */
static bool lacks_registers(const Schedule *s)
{
    int budget = s->partitions.consumer_registers;
    bool may_interleave = s->partitions.ctas_per_sm == 1 && s->registers <= 2 * s->loop_registers;
    return budget && (may_interleave ? s->loop_registers : s->registers) > budget + tuning_of(s)->register_margin;
}

void give_up_tcgen05(Schedule *s, const char *why)
{
    s->why_no_tcgen05 = why;
    fail_as(s->ctx, FAULT_RESOURCES, NULL, "%s", why);
}

bool thriftier_candidate(const Schedule *failed, Candidate *next)
{
    *next = candidate_of(failed);
    if (failed->why_no_tcgen05) {
        next->given_up |= ONLY(USE_TCGEN05);
        next->why = failed->why_no_tcgen05;
        return true;
    }
    next->why =
        lacks_registers(failed)
            ? format_string(failed->ctx, "with it, a thread needed %d registers", failed->registers)
            : format_string(failed->ctx, "with it, a CTA needed %d bytes of shared memory", failed->shared_bytes);
    if (lacks_registers(failed) && failed->partitions.ctas_per_sm == 1 && !next->has_lean_producer) {
        next->has_lean_producer = true;
    } else if (!lacks_registers(failed) && is_used(failed, USE_TMA_STORES)) {
        next->given_up |= ONLY(USE_TMA_STORES);
    } else if (!next->is_frugal) {
        next->is_frugal = true;
        next->given_up |= ONLY(USE_WARP_SPECIALIZATION);
    } else {
        next->given_up |= ONLY(USE_TMA_BOXES);
        if (!failed->options->alternative)
            next->given_up |= ONLY(USE_MERGING) | ONLY(USE_TILE_MERGING);
        next->most_stages = min_int(next->most_stages - 1, 2);
    }
    return next->most_stages > 0;
}

/* ---- More warps ----
 * `num_warps` is advice. A thread can name only 255 registers, so a kernel with too few warps for its tiles spills
 * although the SM has registers to spare, and takes ptxas seconds. One that only widens its input, as a dequantization
 * does, is a few percent quicker if each thread stores little. */

/* Beyond a warpgroup, each dot must have rows for all: warps that split its columns would all hold its A. */
static int most_warps(const Block *block)
{
    int warps = MOST_WARPS;
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            warps = min_int(warps, most_warps(inst->blocks[i]));
        if (inst->op == OP_DOT) {
            const Type *sum = &inst->results[0]->type;
            bool is_tall = type_elements(sum) / sum->shape[sum->rank - 1] > WGMMA_ROWS;
            warps = min_int(warps, is_tall ? 2 * WARPGROUP_WARPS : WARPGROUP_WARPS);
        }
    }
    return warps;
}

static const char *why_no_more_warps(const Schedule *s, const Kernel *kernel)
{
    unsigned flags = analyze_effects(kernel)->whole.flags;
    if (s->options->max_registers)
        return "maxnreg fixes the registers of every warp";
    if (flags & NAMES_LAUNCH)
        return "inline PTX may ask which thread it is";
    if (flags & WAITS)
        return "programs that wait for each other count on how many fit at once";
    return s->candidate.warps >= most_warps(kernel->body) ? "more warps would have no rows of their own" : NULL;
}

typedef struct {
    int loaded, stored; /* the largest load, and the stores of the longest path */
    bool is_elementwise;
} Traffic;

static Traffic traffic_in(const Block *block)
{
    Traffic all = {.is_elementwise = true};
    FOR_INSTS(inst, block) {
        if (inst->op == OP_STORE) {
            all.stored += type_bytes(&inst->args[ARG_VALUE]->type);
        } else if (inst->op == OP_LOAD) {
            all.loaded = max_int(all.loaded, type_bytes(&inst->results[0]->type));
        } else if (inst->op == OP_IF || (inst->op == OP_FOR && most_trips(inst) <= 1)) {
            Traffic a = traffic_in(inst->blocks[0]), b = inst->op == OP_IF ? traffic_in(inst->blocks[1]) : a;
            all.loaded = max_int(all.loaded, max_int(a.loaded, b.loaded));
            all.stored += max_int(a.stored, b.stored);
            all.is_elementwise &= a.is_elementwise && b.is_elementwise;
        } else if (inst->op != OP_YIELD && (!has_flag(inst, PURE) || inst->nblocks || is_dot(inst))) {
            all.is_elementwise = false;
        }
    }
    return all;
}

/* What each thread stores, if the kernel works element by element, and stores twice what it loads or leaves some of an
 * SM's four schedulers without a warp. Else 0. */
static int widened_bytes(const Schedule *s, const Kernel *kernel)
{
    Traffic all = traffic_in(kernel->body);
    bool gains = all.stored >= 2 * all.loaded || s->candidate.warps < WARPGROUP_WARPS;
    return all.is_elementwise && all.loaded > tuning_of(s)->small_elements && gains ? all.stored >> thread_bit_count(s)
                                                                                    : 0;
}

bool wider_candidate(Schedule *s, const Kernel *kernel, int registers, Candidate *next)
{
    int hopeless = tuning_of(s)->hopeless_registers;
    int bytes = registers <= hopeless && !s->nalternatives ? widened_bytes(s, kernel) : 0;
    if ((registers <= hopeless && bytes < 4 * tuning_of(s)->widened_bytes) || s->fit.is_taken)
        return false;
    const char *cause = objection(s, USE_MORE_WARPS, why_no_more_warps(s, kernel), NULL);
    if (cause)
        return decide(s, USE_MORE_WARPS, NULL, cause, NULL);
    *next = first_candidate(s->options);
    for (int most = most_warps(kernel->body); next->warps < most; registers /= 2, bytes /= 2, next->warps *= 2)
        if (registers <= hopeless && bytes <= tuning_of(s)->widened_bytes)
            break;
    return true;
}

/* ---- Occupancy ---- */

static bool has_heavy_loop(const Schedule *s, const Block *block)
{
    bool has_one = false;
    FOR_INSTS(inst, block) {
        has_one |= inst->op == OP_FOR && bytes_per_trip(s, inst) >= tuning_of(s)->heavy_loop_bytes;
        for (int i = 0; i < inst->nblocks; i++)
            has_one |= has_heavy_loop(s, inst->blocks[i]);
    }
    return has_one;
}

static bool is_transposed_dot(const Inst *inst)
{
    return inst->attr.transposed;
}

static bool has_memory_for_two(const Schedule *s, int shared_bytes)
{
    return 2 * (shared_bytes + s->target->smem_reserved) <= s->target->smem_per_sm;
}

static bool nearly_fits_twice(const Schedule *s, int registers, int shared_bytes)
{
    int each = s->target->registers_per_sm / 2 / cta_threads(s);
    return registers > each / 2 && registers <= each + tuning_of(s)->register_margin &&
           has_memory_for_two(s, shared_bytes);
}

/* Whether so many CTAs have about enough registers. */
static bool nearly_fit(const Schedule *s, int ctas, int registers)
{
    return ctas > 1 && registers <= s->target->registers_per_sm / ctas / cta_threads(s) + tuning_of(s)->register_margin;
}

/* How many CTAs would fit if ptxas saved a few registers, down to a round number. Else 0. */
static int ctas_narrowly_missed(const Schedule *s, int registers)
{
    int round = tuning_of(s)->round_registers;
    bool is_just_over = registers > round && registers <= round + tuning_of(s)->register_margin / 2;
    return is_just_over ? s->target->registers_per_sm / round / cta_threads(s) : 0;
}

/* ptxas cannot spill the sums of a wgmma, and gives up if they do not fit beside its other operands. */
static int least_registers(const Schedule *s, const Block *block)
{
    int least = 0;
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            least = max_int(least, least_registers(s, inst->blocks[i]));
        if (inst->op == OP_DOT && inst->attr.unit == DOT_WGMMA && !inst->attr.tcgen05)
            least = max_int(least, sum_registers(s, inst) + BESIDE_WGMMA_SUMS);
    }
    return least;
}

static void require_ctas(Schedule *s, const Kernel *kernel, int ctas, const char *detail)
{
    bool fits = ctas == 1 || ctas * cta_threads(s) * least_registers(s, kernel->body) <= s->target->registers_per_sm;
    if (!decide(s, USE_OCCUPANCY, NULL, fits ? NULL : "the sums of its wgmma would not fit", NULL))
        return;
    s->least_ctas = ctas;
    last_decision(s)->detail = detail;
}

void choose_occupancy(Schedule *s, const Kernel *kernel, int registers, int shared_bytes)
{
    s->registers = registers;
    s->shared_bytes = shared_bytes;
    if (lacks_registers(s))
        fail_as(s->ctx, FAULT_RESOURCES, NULL, "%s has no registers to spare for a producer", kernel->name);
    /* The launch then runs as it was written, whose tiles spill less. */
    if (s->fit.widening && s->options->alternative && registers > tuning_of(s)->hopeless_registers)
        fail_as(s->ctx, FAULT_RESOURCES, NULL, "%s has no registers for merged tiles", kernel->name);
    if (shared_bytes > smem_budget(s))
        fail_as(s->ctx, FAULT_RESOURCES, NULL,
                "%s needs %d bytes of shared memory, and a block can have %d; use smaller tiles", kernel->name,
                shared_bytes, smem_budget(s));
    if (s->first_warps > s->options->num_warps && decide(s, USE_MORE_WARPS, NULL, NULL, NULL))
        last_decision(s)->detail = "to give each thread fewer elements";

    /* Otherwise ptxas does better alone: told that one CTA is enough, it takes more registers than it needs. */
    bool is_plain = !s->partitions.has_producer;
    int by_memory = s->target->smem_per_sm / (shared_bytes + s->target->smem_reserved);
    int missed = ctas_narrowly_missed(s, registers);
    if (nearly_fit(s, s->wanted_ctas, registers))
        require_ctas(s, kernel, s->wanted_ctas, "several CTAs to an SM, so that one multiplies while the others scale");
    else if (is_plain && s->runs.count && s->loops.count && !s->fit.is_taken && by_memory > 2 &&
             nearly_fit(s, by_memory, registers * 4 / 5))
        require_ctas(s, kernel, by_memory,
                     "as many CTAs as shared memory holds, for which the folds of runs must make do");
    else if (is_plain && s->candidate.warps == 8 && any_inst(kernel->body, is_transposed_dot) &&
             nearly_fits_twice(s, registers, shared_bytes))
        require_ctas(s, kernel, 2, "two CTAs to an SM, so that one multiplies while the other fetches an operand");
    else if (registers > THREAD_REGISTERS)
        require_ctas(s, kernel, 1, "one CTA to an SM, or ptxas may spill down to 32 registers");
    else if (s->fit.is_alone && any_inst(kernel->body, is_dot))
        require_ctas(s, kernel, 1 + s->fit.is_cluster,
                     "few CTAs to an SM, with the registers to fetch operands well ahead of their products");
    else if (is_plain && has_heavy_loop(s, kernel->body))
        require_ctas(s, kernel, 1, "one CTA to an SM, with the registers to start all of a trip's loads at once");
    else if (is_plain && s->loops.count && is_used(s, USE_WGMMA) && missed > 1 && missed <= by_memory)
        require_ctas(s, kernel, missed, "one more CTA to an SM, for a few registers fewer");
    else if (!has(s->target, HAS_ASYNC_MMA) && !has_memory_for_two(s, shared_bytes))
        require_ctas(s, kernel, 1,
                     "shared memory holds only one CTA, so ptxas need not recompute addresses to save registers");
}
