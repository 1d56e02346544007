/* Warp specialization. A producer warpgroup goes through the kernel's control flow by itself, and does nothing but fill
 * rings. The consumers then never compute an address or meet at a barrier inside the loop, so they can drift apart and
 * overlap. A persistent CTA takes one program after another, and its producer fills the rings for the next while the
 * consumers store the last. */
#include "analysis/roots.h"
#include "gpu/schedule/dots.h"
#include "gpu/schedule/gates.h"

enum { MAX_BOUND_DEPTH = 8, REGISTER_STEP = 8, LEAST_REGISTERS = 24 };

static const char *const MAY_WRITE = "the kernel may write what a producer would read ahead";

typedef struct {
    int count;
    Inst *last;            /* the first dot of the last */
    int registers, widest; /* for all their results and for the largest, in each thread */
} Products;

static Products products_of(const Schedule *s, const LoopPlan *plan)
{
    Products products = {0};
    FOR_INSTS(inst, plan->body) {
        if (inst->op != OP_DOT)
            continue;
        const Inst *earlier = defined_by(inst->args[DOT_C], OP_DOT);
        if (earlier && earlier->parent == plan->body)
            continue;
        int registers = sum_registers(s, inst);
        products.count++;
        products.last = inst;
        products.registers += registers;
        products.widest = max_int(products.widest, registers);
    }
    return products;
}

static bool is_large_copy_by_threads(const LoadPlan *load)
{
    return !load->tma && !load->is_small;
}

static bool is_small_copy(const LoadPlan *load)
{
    return !load->tma && load->is_small;
}

static bool needs_many_addresses(const LoadPlan *load)
{
    return !load->tma && type_bytes(&load->load->results[0]->type) > 2 * WARPGROUP_SIZE * VECTOR_BYTES;
}

/* Such consumers are short of issue slots, and gain most from being spared the fills and the wait for the first. */
static bool is_decoded_in_parts(Products products)
{
    return products.last->attr.count > 1;
}

static bool is_staged(const LoadPlan *load)
{
    return load->staging.is_used;
}

static bool is_seen_misaligned(const LoadPlan *load)
{
    return load->is_seen_misaligned;
}

static bool has_one_warpgroup(const Schedule *s)
{
    return s->candidate.warps == WARPGROUP_WARPS;
}

/* ---- Whether it is legal ---- */

static bool same_rings(const LoopPlan *a, const LoopPlan *b)
{
    bool same = a->loads.count == b->loads.count;
    for (int i = 0; same && i < a->loads.count; i++) {
        const LoadPlan *x = &a->loads.items[i], *y = &b->loads.items[i];
        same = x->inner_axis == y->inner_axis && is_staged(x) == is_staged(y) &&
               x->staging.by_tma == y->staging.by_tma && x->staging.row_alignment == y->staging.row_alignment &&
               x->staging.is_copied == y->staging.is_copied &&
               type_equal(&x->load->results[0]->type, &y->load->results[0]->type);
    }
    return same;
}

static bool can_run_ahead(const Inst *inst)
{
    return !inst || inst->op == OP_IF || is_loop(inst) || inst->op == OP_LOAD ||
           (has_flag(inst, PURE) && inst->op != OP_DOT && inst->op != OP_ASM);
}

/* Where a store names an array that is read, the producer would mostly wait for it. */
static const char *drawback_of_gates(const Planner *p, const Gates *gates)
{
    for (int i = 0; i < gates->stores.count; i++)
        if (!gates->stores.items[i].access || pointer_root(gates->stores.items[i].access->base) != ANY_ROOT)
            return MAY_WRITE;
    return is_in_loop(p->s->loops.items[0]->loop) && has(p->s->target, HAS_WGMMA) ? NULL : MAY_WRITE;
}

/* It must compute what the consumers would have. */
static const char *obstacle_in_slices(const Planner *p, Gates **gates)
{
    Slice slice = new_slice(p->known.kernel);
    for (int i = 0; i < p->s->loops.count; i++) {
        const LoopPlan *plan = p->s->loops.items[i];
        for (const Inst *around = plan->loop; around; around = around->parent->owner)
            add_conditions(&slice, around);
        FOR_LOADS(load, plan)
        {
            add_to_slice(&slice, load->load->args[ARG_POINTER]);
            add_to_slice(&slice, load->load->args[ARG_MASK]);
        }
    }
    close_slice(&slice);
    *gates = plan_gates(p, &slice);
    if (!*gates || ((*gates)->stores.count && objection(p->s, USE_GATED_STORES, NULL, drawback_of_gates(p, *gates))))
        return MAY_WRITE;
    for (int i = 0; i < slice.values.count; i++)
        if (!can_run_ahead(slice.values.items[i]->def))
            return "the loads depend on what a producer cannot compute for itself";
    return NULL;
}

/* A signal is no obstacle: what the producer has read for the consumers has landed before they send it. */
static const char *obstacle_to_producer(const Planner *p, Gates **gates)
{
    const Schedule *s = p->s;
    unsigned flags = p->effects->whole.flags;
    if (s->options->max_registers)
        return "maxnreg fixes the registers of every warp";
    if (!has_one_warpgroup(s) && s->candidate.warps != 2 * WARPGROUP_WARPS)
        return "it needs 4 or 8 warps";
    for (int i = 0; i < s->loops.count; i++) {
        if (!products_of(s, s->loops.items[i]).count)
            return "a pipelined loop has no dot";
        if (!same_rings(s->loops.items[0], s->loops.items[i]))
            return "the pipelined loops load tiles of different kinds";
    }
    if (s->fit.is_cluster && (s->fit.meetings.count || !has_one_warpgroup(s)))
        return "the CTAs of its cluster meet, or have warps enough";
    if (flags & NAMES_LAUNCH)
        return "inline PTX may ask how the kernel was launched";
    if (flags & (WAITS | MEETS))
        return "the kernel has a barrier, or may wait for another program";
    if (flags & (REPORTS | USES_BUFFERS))
        return "the kernel prints, asserts or has buffers of its own";
    return obstacle_in_slices(p, gates);
}

/* ---- Whether it pays ---- */

static int cta_bytes(const Schedule *s, const LoopPlan *plan)
{
    return plan->stages * plan->stage_bytes + plan->other_bytes + tuning_of(s)->scratch_bytes;
}

/* Whether the CTA would have had the SM to itself anyway. If not, the producer's registers would come out of a second
 * CTA, which overlaps with the first just as well. */
static bool is_alone(const Schedule *s)
{
    const LoopPlan *first = s->loops.items[0];
    const Tuning *tuning = tuning_of(s);
    int crowding =
        any_load(first, is_seen_misaligned) ? tuning->producer.crowding_if_misaligned : tuning->producer.crowding;
    return s->fit.is_alone || (s->fit.widening && !has_one_warpgroup(s)) ||
           2 * cta_bytes(s, first) > s->target->smem_per_sm ||
           (!has_one_warpgroup(s) && products_of(s, first).registers >= crowding);
}

/* ptxas wants each wgmma to fit in the registers that a thread starts with. */
static bool fits_twice(const Schedule *s, const LoopPlan *plan)
{
    Products products = products_of(s, plan);
    bool is_recurrence = products.count == 1 && !plan->release_after; /* its few CTAs gain nothing */
    if (!has_one_warpgroup(s))
        return products.count <= 2 && !is_recurrence && products.registers <= 64 && products.widest <= 32 &&
               !any_load(plan, is_decoded_in_parts(products) ? needs_many_addresses : keeps_addresses);
    return products.count == 1 && products.registers <= 128 && products.last->results[0]->type.shape[1] <= 128 &&
           !any_load(plan, is_large_copy_by_threads) && 3 * cta_bytes(s, plan) > s->target->smem_per_sm;
}

/* What a CTA has for its rings and its operands. */
static int spare_bytes(const Schedule *s, int ctas, bool has_epilogue)
{
    const Tuning *tuning = tuning_of(s);
    return (ctas > 1 ? s->target->smem_per_sm / ctas : s->target->smem_per_cta) - tuning->scratch_bytes -
           (has_epilogue ? tuning->producer.epilogue_bytes / ctas : 0);
}

static bool differs_by_program(const Value *value, int depth)
{
    const Inst *def = value->def;
    if (!def)
        return value->block->owner;
    bool differs = !depth || def->op == OP_PROGRAM_ID || !has_flag(def, PURE);
    for (int i = 0; i < def->nargs && !differs; i++)
        differs = differs_by_program(def->args[i], depth - 1);
    return differs;
}

static bool has_uneven_programs(const Schedule *s)
{
    bool differs = false;
    for (int i = 0; i < s->loops.count; i++) {
        const Inst *loop = s->loops.items[i]->loop;
        differs |= loop->parent->owner != NULL;
        for (int j = 0; j < FOR_CARRIED; j++)
            differs |= differs_by_program(loop->args[j], MAX_BOUND_DEPTH);
    }
    return differs;
}

static const char *drawback_of_persistence(const Schedule *s, int ctas)
{
    const LoopPlan *plan = s->loops.items[0];
    if (s->loops.count > 1 || products_of(s, plan).count > 1)
        return "it pays only for one loop of one product";
    if (is_in_loop(plan->loop))
        return "the kernel has a loop over tiles of its own";
    if (ctas > 1 && !has_one_warpgroup(s))
        return "two CTAs of 8 warps overlap unaided";
    int forgone = is_decoded_in_parts(products_of(s, plan)) ? tuning_of(s)->producer.epilogue_bytes / ctas / 2 : 0;
    if (plan->stages * plan->stage_bytes + plan->other_bytes > spare_bytes(s, ctas, true) + forgone)
        return "the rings leave no shared memory for a store to overlap them";
    return NULL;
}

static const char *drawback_of_two_ctas(const Schedule *s)
{
    if (has(s->target, HAS_TCGEN05))
        return "its registers would cost the SM another CTA, which overlaps as well";
    for (int i = 0; i < s->loops.count; i++)
        if (!fits_twice(s, s->loops.items[i]))
            return "its registers would cost the SM another CTA, which overlaps as well";
    /* Such CTAs gain only by keeping in step with their neighbours, whose reads of L2 are then merged. */
    if (has_one_warpgroup(s) &&
        (has_uneven_programs(s) || objection(s, USE_PERSISTENCE, NULL, drawback_of_persistence(s, 2))))
        return "two CTAs of 4 warps gain from it only if they are persistent, and keep in step";
    return objection(s, USE_TWO_CTAS, NULL, NULL);
}

static const char *drawback_of_producer(const Planner *p)
{
    const Schedule *s = p->s;
    for (int i = 0; i < s->loops.count; i++) {
        if (!s->loops.items[i]->first_wgmma && !s->fit.is_alone)
            return "a pipelined loop has no wgmma";
        if (s->loops.items[i]->is_ragged)
            return "some tiles may not be aligned, and one warpgroup would be slow to shift them";
    }
    return is_alone(s) || may_have_issuer(p) ? NULL : drawback_of_two_ctas(s);
}

/* ---- Resources ---- */

/* All the loops share one set of rings, which spare shared memory may as well lengthen. */
static void share_stages(Schedule *s)
{
    const Tuning *tuning = tuning_of(s);
    int ctas = s->partitions.ctas_per_sm, stages = tuning->producer.stages, asked = INT32_MAX;
    for (int i = 0; i < s->loops.count; i++) {
        const LoopPlan *plan = s->loops.items[i];
        bool has_epilogue = is_persistent(s) || is_in_loop(plan->loop);
        int available = spare_bytes(s, ctas, has_epilogue) - plan->other_bytes;
        /* The threads' copies take longer to land than TMA's, so a slot is worth more than a large staging buffer. */
        if (has_epilogue && ctas == 1 && any_load(plan, is_staged))
            available += tuning->producer.epilogue_bytes / 2;
        stages = min_int(stages, available / plan->stage_bytes);
        Products products = products_of(s, plan);
        if (products.count == 1 && is_constant(products.last->args[DOT_C], 0) && any_load(plan, is_small_copy))
            stages = min_int(stages, tuning->producer.stages_with_scales);
        asked = min_int(asked, s->fit.is_cluster ? min_int(plan->stages, tuning->producer.stages) : plan->stages);
    }
    if (stages <= asked || !decide(s, USE_DEEP_RINGS, NULL, NULL, NULL))
        stages = asked;
    for (int i = 0; i < s->loops.count; i++)
        s->loops.items[i]->stages = stages;
}

static bool is_fetched_by_pointers(const LoadPlan *load)
{
    return !load->tma && !is_staged(load);
}

static int registers_for_producer(const Schedule *s)
{
    const Tuning *tuning = tuning_of(s);
    bool has_addresses = false, has_pointers = false, is_light = !s->candidate.has_lean_producer;
    for (int i = 0; i < s->loops.count; i++) {
        const LoopPlan *plan = s->loops.items[i];
        Products products = products_of(s, plan);
        is_light &= products.count == 1 && products.registers <= 128;
        has_addresses |= any_load(plan, keeps_addresses);
        has_pointers |= any_load(plan, is_fetched_by_pointers);
    }
    if (is_light)
        return has_pointers ? tuning->producer_registers.light_with_addresses : tuning->producer_registers.light;
    return has_addresses ? tuning->producer_registers.heavy_with_addresses : tuning->producer_registers.heavy;
}

/* Two warpgroups alone have all the registers that they can name, and so need not trade. */
static void divide_registers(Schedule *s)
{
    const Tuning *tuning = tuning_of(s);
    Partitions *p = &s->partitions;
    if (p->ctas_per_sm > 1) {
        p->producer_registers = has_one_warpgroup(s) ? tuning->two_small_ctas.producer : tuning->two_ctas.producer;
        p->consumer_registers = has_one_warpgroup(s) ? tuning->two_small_ctas.consumer : tuning->two_ctas.consumer;
    } else if (!has_one_warpgroup(s) || p->has_issuer) {
        int at_entry = s->target->registers_per_sm / cta_threads(s) / REGISTER_STEP * REGISTER_STEP;
        p->issuer_registers = p->has_issuer ? LEAST_REGISTERS : 0;
        int left = cta_threads(s) / WARPGROUP_SIZE * at_entry - p->issuer_registers;
        p->producer_registers = has_one_warpgroup(s) ? left / 2 : registers_for_producer(s);
        p->consumer_registers = (left - p->producer_registers) / (s->candidate.warps / WARPGROUP_WARPS);
    }
}

/* Two CTAs to an SM lose less to a last wave: one that is left alone runs faster. */
static void consider_last_wave(Schedule *s)
{
    bool is_offered = false;
    for (int i = 0; i < s->nalternatives; i++)
        is_offered |= s->alternatives[i].takes_last_wave;
    s->splits_last_wave = is_offered && is_persistent(s) && s->partitions.ctas_per_sm == 1;
    if (s->splits_last_wave && decide(s, USE_SPLITTING, NULL, NULL, NULL))
        last_decision(s)->detail = "a last wave of a few long programs is split likewise, in a second launch";
}

void choose_partitions(const Planner *p)
{
    Schedule *s = p->s;
    if (!has(s->target, HAS_SETMAXNREG))
        return;
    Gates *gates = NULL;
    const char *obstacle = obstacle_to_producer(p, &gates);
    if (!decide(s, USE_WARP_SPECIALIZATION, NULL, obstacle, obstacle ? NULL : drawback_of_producer(p)))
        return;
    s->gates = gates->stores.count && decide(s, USE_GATED_STORES, NULL, NULL, NULL) ? gates : NULL;
    /* A cluster must lie within one GPC, so some would wait for a second wave if each CTA took an SM. */
    bool shares_sm =
        s->fit.is_cluster || (!is_alone(s) && (!drawback_of_two_ctas(s) || !s->loops.items[0]->first_wgmma));
    int ctas = shares_sm && decide(s, USE_TWO_CTAS, NULL, NULL, NULL) ? 2 : 1;
    s->partitions = (Partitions){.has_producer = true, .ctas_per_sm = ctas};
    if (decide(s, USE_PERSISTENCE, NULL, s->fit.is_taken && !s->fit.widening ? "there are few programs" : NULL,
               drawback_of_persistence(s, ctas)))
        s->programs = has_uneven_programs(s) ? PROGRAMS_ON_DEMAND : PROGRAMS_DEALT;
    consider_last_wave(s);
    choose_multicast(p);
    choose_issuer(p);
    divide_registers(s);
    share_stages(s);
    for (int i = 0; i < s->loops.count; i++) {
        LoopPlan *plan = s->loops.items[i];
        Products products = products_of(s, plan);
        /* Finishing the last trip's dots first frees the registers of their operands. */
        if (ctas > 1 && products.count > 1)
            plan->release_after = NULL;
        if (ctas > 1 && !has_one_warpgroup(s) && is_decoded_in_parts(products))
            shrink_parts(s, products.last);
    }
}
