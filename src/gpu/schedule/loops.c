#include "gpu/schedule/loops.h"

#include "analysis/wraps.h"
#include "gpu/schedule/misaligned.h"

LoopPlan *plan_of_loop(const Schedule *s, const Inst *loop)
{
    for (int i = 0; loop->op == OP_FOR && i < s->loops.count; i++)
        if (s->loops.items[i]->loop == loop)
            return s->loops.items[i];
    return NULL;
}

LoadPlan *plan_of_load(const LoopPlan *plan, const Value *tile)
{
    FOR_LOADS(load, plan)
    if (load->load == tile->def)
        return load;
    return NULL;
}

bool any_load(const LoopPlan *plan, bool (*test)(const LoadPlan *load))
{
    FOR_LOADS(load, plan)
    if (test(load))
        return true;
    return false;
}

/* A remainder for each row is too expensive to compute afresh on each trip, even for the tiles at an edge. */
bool keeps_addresses(const LoadPlan *load)
{
    int across = 1 - load->inner_axis;
    return load->tma ? load->tma->axes[across].modulus && !load->ends_at_wrap[across] : !load->is_small;
}

/* ---- The slice ---- */

bool slice_carries(const LoopPlan *plan, int i)
{
    return plan->in_slice[plan->carried.param[i]->id];
}

bool slice_reads_memory(const LoopPlan *plan)
{
    for (int i = 0; i < plan->slice.count; i++)
        if (plan->slice.items[i]->def && !has_flag(plan->slice.items[i]->def, PURE))
            return true;
    return false;
}

/* The copies into a user's buffers would upset a ring's count of groups. */
static bool may_run_ahead(const Planner *p, const LoopPlan *plan, const Inst *load)
{
    return !(plan->effects.flags & (WAITS | MEETS | USES_BUFFERS)) &&
           !(plan->effects.writes & inst_effects(p->effects, load).reads);
}

static bool is_repeatable(const Planner *p, const LoopPlan *plan, const Inst *inst)
{
    if (inst->op == OP_LOAD)
        return !plan_of_load(plan, inst->results[0]) && may_run_ahead(p, plan, inst);
    if (inst->op != OP_IF)
        return has_flag(inst, PURE) && inst->op != OP_DOT;
    for (int i = 0; i < 2; i++)
        FOR_INSTS(inner, inst->blocks[i])
            if (inner->op != OP_YIELD && !is_repeatable(p, plan, inner))
                return false;
    return true;
}

static void want(LoopPlan *plan, Value *value)
{
    if (value && value->block == plan->body && !plan->in_slice[value->id]) {
        plan->in_slice[value->id] = true;
        PUSH(plan->ctx, plan->slice, value);
    }
}

static void want_operands(LoopPlan *plan, const Inst *inst)
{
    for (int i = 0; i < inst->nargs; i++)
        want(plan, inst->args[i]);
    for (int i = 0; i < inst->nblocks; i++)
        FOR_INSTS(inner, inst->blocks[i])
            want_operands(plan, inner);
}

/* Add `roots` and all that they depend on, unless some of it cannot run ahead of `load`. Roots may be NULL. */
static bool extend_slice(const Planner *p, LoopPlan *plan, const Inst *load, int count, Value *const *roots)
{
    int before = plan->slice.count;
    bool possible = true;
    for (int i = 0; i < count; i++)
        want(plan, roots[i]);
    for (int i = before; possible && i < plan->slice.count; i++) {
        const Value *value = plan->slice.items[i];
        if (!value->def && value->index > 0) {
            want(plan, plan->carried.next[value->index - 1]);
        } else if (value->def) {
            possible = value->def != load && is_repeatable(p, plan, value->def);
            want_operands(plan, value->def);
            for (int j = 0; j < value->def->nresults; j++)
                want(plan, value->def->results[j]);
        }
    }
    while (!possible && plan->slice.count > before)
        plan->in_slice[plan->slice.items[--plan->slice.count]->id] = false;
    return possible;
}

bool adopt_description(const Planner *p, LoopPlan *plan, LoadPlan *load)
{
    const Access *access = access_of(&p->known.accesses, load->load);
    const AccessAxis *x = access->axes, *y = x + 1;
    Value *roots[] = {access->base, access->enabled, access->exact, x->offset,  x->stride, x->modulus, x->lower,
                      x->upper,     y->offset,       y->stride,     y->modulus, y->lower,  y->upper};
    if (!extend_slice(p, plan, load->load, COUNT_OF(roots), roots))
        return false;
    for (int i = 0; i < 2; i++) {
        const AccessAxis *axis = &access->axes[i];
        load->ends_at_wrap[i] = axis->modulus && is_loop_invariant(plan->body, axis->modulus) &&
                                is_loop_invariant(plan->body, axis->offset) &&
                                discards_wrapped(p->known.kernel, &p->known.accesses, load->load, i);
    }
    return true;
}

/* ---- The loads ---- */

static void mark_dot_inputs(const Planner *p, const Block *block)
{
    FOR_INSTS_REVERSE(inst, block) {
        bool feeds = false;
        for (int i = 0; i < inst->nresults; i++)
            feeds |= p->feeds_dot[inst->results[i]->id];
        for (int i = 0; i < inst->nargs && inst->op != OP_LOAD; i++)
            p->feeds_dot[inst->args[i]->id] |= feeds || (inst->op == OP_DOT && i != DOT_C);
        for (int i = 0; inst->op == OP_IF && i < 2; i++)
            mark_dot_inputs(p, inst->blocks[i]);
    }
}

static bool is_small(const Planner *p, const Value *tile)
{
    return type_elements(&tile->type) <= tuning_of(p->s)->small_elements;
}

/* A vector that meets the result of a loop's one dot, as the scales of a quantised product do. Loaded where it is used,
 * each thread would hold an address for every one of its columns. */
static bool is_scale(const Planner *p, const LoopPlan *plan, const Value *tile)
{
    int dots = 0;
    FOR_INSTS(inst, plan->body)
        dots += inst->op != OP_DOT ? 0 : inst->attr.unit == DOT_WGMMA ? 1 : 2;
    return dots == 1 && type_elements(&tile->type) >= WARP_SIZE && is_small(p, tile) &&
           scalar_bytes(tile->type.scalar) == 4;
}

static bool pipelines_all_loads(const Schedule *s, const Inst *loop)
{
    return loop->attr.stages || is_forced(s, USE_PIPELINING) || (s->fit.is_alone && !any_inst(loop->blocks[0], is_dot));
}

/* Later loads are taken first: one that only serves their addresses then stays in the slice. */
static void choose_loads(const Planner *p, LoopPlan *plan)
{
    mark_dot_inputs(p, plan->body);
    FOR_INSTS_REVERSE(inst, plan->body) {
        const Value *tile = inst->op == OP_LOAD ? inst->results[0] : NULL;
        if (!tile || type_elements(&tile->type) == 1 || tile->type.scalar == TY_I1 || tile->type.rank == MAX_RANK ||
            p->in_slice[tile->id] || inst->attr.is_early ||
            !(p->feeds_dot[tile->id] || pipelines_all_loads(p->s, plan->loop) || is_scale(p, plan, tile)) ||
            !is_repeatable(p, plan, inst) || !extend_slice(p, plan, inst, ARG_VALUE, inst->args))
            continue;
        int axis = contiguous_axis(p->known.facts, inst);
        axis = axis == NO_AXIS ? axis_of_bit(&tile->type, 1) : axis;
        PUSH(plan->ctx, plan->loads, (LoadPlan){0});
        for (int i = plan->loads.count - 1; i > 0; i--)
            plan->loads.items[i] = plan->loads.items[i - 1];
        plan->loads.items[0] = (LoadPlan){.load = inst,
                                          .inner_axis = axis,
                                          .is_small = is_small(p, tile),
                                          .is_hoped_aligned = is_hoped_aligned(&p->known, inst, axis)};
    }
}

/* A ring lies as its tile does in global memory, unless wgmma needs it the other way and the copy can turn it, which
 * takes elements of 4 bytes. An A can go through registers instead. */
static void serve_operand(const Planner *p, LoopPlan *plan, const Inst *dot, int operand)
{
    int k = inner_axis_of(dot, operand);
    Value *value = dot->args[operand];
    LoadPlan *load = plan_of_load(plan, under_permutes(value, &k));
    if (!load && (operand == DOT_B || value->block != plan->body))
        plan->other_bytes += type_bytes(&value->type);
    if (!load || dot->attr.unit != DOT_WGMMA)
        return;
    load->is_multiplied = true;
    plan->first_wgmma = plan->first_wgmma ? plan->first_wgmma : dot;
    int bytes = scalar_bytes(value->type.scalar);
    if (contiguous_axis(p->known.facts, load->load) == NO_AXIS || (operand == DOT_B && bytes == 4))
        load->inner_axis = k;
    else if (operand == DOT_B && bytes == 1 && load->inner_axis != k && !wgmma_reads(dot, DOT_B, 1))
        plan->other_bytes += type_bytes(&value->type);
}

bool is_ragged(const Planner *p, const LoadPlan *load)
{
    const Type *type = &load->load->results[0]->type;
    const Facts *hoped = &p->known.facts[load->load->args[ARG_POINTER]->id].hoped;
    Chain chain = contiguous_chain(hoped, scalar_bytes(type->scalar));
    bool is_aligned = alignment_zeros(hoped, chain_mask(&chain, chain.count)) >= trailing_zeros(VECTOR_BYTES);
    return type_bytes(type) >= tuning_of(p->s)->misaligned.tile_bytes &&
           (!chain.count || (!is_aligned && !load->is_hoped_aligned));
}

/* ---- The loops ---- */

/* Whether the sums of its wgmmas leave an SM no registers for a second CTA, and so no other use for shared memory. */
static bool crowds_out_others(const Schedule *s, const Inst *loop)
{
    int registers = 0;
    FOR_INSTS(inst, loop->blocks[0])
        if (is_dot(inst) && inst->attr.unit == DOT_WGMMA && end_of_product(inst) == inst)
            registers += sum_registers(s, inst);
    return s->candidate.warps > WARPGROUP_WARPS && registers >= tuning_of(s)->producer.crowding;
}

static int stages_asked(const Schedule *s, const Inst *loop)
{
    return max_int(loop->attr.stages ? loop->attr.stages : s->options->num_stages,
                   s->fit.is_alone || s->fit.widening || (allows(s, USE_DEEP_RINGS) && crowds_out_others(s, loop)) ? 2
                                                                                                                   : 1);
}

/* Whether anything but a dot's sum takes `value` before the first wgmma of a trip has started. */
static bool is_read_early(const LoopPlan *plan, const Block *block, const Value *value)
{
    for (const Inst *inst = block->first; inst && inst != plan->first_wgmma->next; inst = inst->next) {
        for (int i = 0; i < inst->nargs; i++)
            if (inst->args[i] == value && !(inst->op == OP_DOT && i == DOT_C))
                return true;
        for (int i = 0; i < inst->nblocks; i++)
            if (is_read_early(plan, inst->blocks[i], value))
                return true;
    }
    return false;
}

/* If a trip's wgmmas may run on into the next, that starts its own first before it waits for them. */
static const Inst *inst_before_release(const LoopPlan *plan)
{
    const Inst *last = plan->body->last;
    while (last && last->op != OP_DOT && last->op != OP_IF)
        last = last->prev;
    if (!plan->first_wgmma || last->op == OP_IF || last->attr.count)
        return plan->first_wgmma;
    for (int i = 0; i < plan->carried.count; i++)
        if (plan->carried.next[i] == last->results[0] && !is_read_early(plan, plan->body, plan->carried.param[i]))
            return plan->first_wgmma;
    return NULL;
}

/* As with `where(i < n, i, 0)` along its rows, which hides their alignment from the threads' copies alone. */
static bool seldom_misses_tma(const LoadPlan *load)
{
    return load->tma && load->starts_aligned && load->ends_at_wrap[load->inner_axis];
}

/* `num_stages` is advice: a ring that does not fit is shortened. */
static void size_rings(const Planner *p, LoopPlan *plan, int operand_bytes)
{
    const Schedule *s = p->s;
    plan->stage_bytes = 0;
    plan->other_bytes = operand_bytes;
    plan->is_ragged = false;
    FOR_LOADS(load, plan)
    {
        const Type *type = &load->load->results[0]->type;
        plan->stage_bytes += slot_bytes(type, load->inner_axis, row_gap(load->staging.is_used, load->staging.by_tma));
        plan->other_bytes += load->staging.is_copied ? type_bytes(type) : 0;
        plan->is_ragged |=
            is_ragged(p, load) && !load->staging.is_used && !(s->fit.widening && seldom_misses_tma(load));
    }
    int available = s->target->smem_per_cta - tuning_of(s)->scratch_bytes - plan->other_bytes;
    int stages = stages_asked(s, plan->loop);
    if (s->fit.is_alone && !plan->is_ragged && !plan->makes_maps)
        stages = max_int(stages, min_int(tuning_of(s)->split.stages, s->fit.ring_bytes / plan->stage_bytes));
    plan->stages = min_int(min_int(stages, s->candidate.most_stages), available / plan->stage_bytes);
}

static void plan_rings(Planner *p, LoopPlan *plan)
{
    want(plan, plan->body->params[0]); /* a fill looks at the trips that follow */
    FOR_INSTS(inst, plan->body)
        for (int i = DOT_A; inst->op == OP_DOT && i <= DOT_B; i++)
            serve_operand(p, plan, inst, i);
    FOR_LOADS(load, plan)
    consider_tma(p, plan, load);
    consider_staging(p, plan);
    int operand_bytes = plan->other_bytes;
    size_rings(p, plan, operand_bytes);
    if (plan->stages < 2) {
        drop_staging(plan);
        size_rings(p, plan, operand_bytes);
    }
    /* ptxas would serialise the wgmmas of a product that had a wait in its midst. */
    const Inst *first = inst_before_release(plan);
    plan->release_after = first ? end_of_product(first) : NULL;
}

static bool refuse(Schedule *s, const Inst *loop, const char *cause, const char *remedy)
{
    decide(s, USE_PIPELINING, loop->loc, cause, NULL);
    last_decision(s)->remedy = remedy;
    return false;
}

/* All that can be told without analysis. */
static bool is_candidate(Schedule *s, const Inst *loop)
{
    const Block *body = loop->blocks[loop->nblocks - 1];
    if (any_inst(body, is_loop) || !any_inst(body, is_load))
        return false;
    if (loop->op == OP_WHILE)
        return refuse(s, loop, "the next trip of a while loop is not known in advance", "write it as a for loop");
    if (!pipelines_all_loads(s, loop) && !any_inst(body, is_dot))
        return refuse(s, loop, "no load in it feeds a dot", "ask with tl.range(..., num_stages=3)");
    if (stages_asked(s, loop) < 2)
        return refuse(s, loop, "num_stages is 1", "raise num_stages");
    return allows(s, USE_PIPELINING) || refuse(s, loop, NULL, NULL);
}

static bool refuse_for_no_loads(const Planner *p, const LoopPlan *plan)
{
    FOR_INSTS(inst, plan->body)
        if (inst->op == OP_LOAD && !may_run_ahead(p, plan, inst))
            return refuse(p->s, plan->loop, "it has a write, a barrier or a volatile access that a load may not pass",
                          "write to another array than the one that is read");
    return refuse(p->s, plan->loop,
                  "each load is under an `if`, or its address waits for the results of the trip before",
                  "mask the loads, and compute their addresses from the loop's index");
}

static bool plan_loop(Planner *p, LoopPlan *plan)
{
    Schedule *s = p->s;
    choose_loads(p, plan);
    if (!plan->loads.count)
        return refuse_for_no_loads(p, plan);
    plan_rings(p, plan);
    if (plan->stages < 2)
        return refuse(s, plan->loop, "more buffers would not fit in shared memory", "use smaller tiles");
    uint64_t trips = most_trips(plan->loop);
    plan->is_preloaded =
        !plan->has_tma && trips <= (uint64_t)plan->stages && decide(s, USE_PRELOADING, plan->loop->loc, NULL, NULL);
    if (plan->is_preloaded)
        plan->stages = (int)trips;
    return plan->stages >= 2;
}

static bool is_operand_from_threads(const LoadPlan *load)
{
    return load->is_multiplied && !load->tma;
}

/* A lone warpgroup that scales each trip's product leaves the tensor cores idle meanwhile. As many CTAs as possible
 * should then share the SM, each with just enough stages to hide its loads. */
static void crowd_the_sm(Schedule *s, LoopPlan *plan)
{
    enum { STAGES = 3, PIPE_BYTES = 256 };
    const Inst *dot = plan->first_wgmma;
    if (!dot || s->loops.count > 1 || s->candidate.warps != WARPGROUP_WARPS || s->fit.is_taken || is_tcgen05(dot) ||
        s->options->max_registers || !is_only_dot(dot) || !is_constant(dot->args[DOT_C], 0) ||
        any_inst(plan->body, is_reduction) || plan->is_ragged || plan->is_preloaded ||
        s->candidate.most_stages < STAGES || !allows(s, USE_OCCUPANCY))
        return;
    int ctas =
        s->target->registers_per_sm / cta_threads(s) / (2 * sum_registers(s, dot) + tuning_of(s)->scaling_registers);
    int bytes = STAGES * plan->stage_bytes + plan->other_bytes + s->target->smem_reserved + PIPE_BYTES;
    if (ctas < 2 || ctas * bytes > s->target->smem_per_sm)
        return;
    plan->stages = STAGES;
    s->wanted_ctas = ctas;
}

/* A trip that waits for its own product can at least issue the next copies while the tensor cores work. Copies do
 * better to start early if the wgmma has to wait for a decoding. */
static void choose_late_fills(Schedule *s, LoopPlan *plan)
{
    if (!plan->first_wgmma || plan->release_after || !is_only_dot(plan->first_wgmma) || plan->is_preloaded)
        return;
    int from_rings = 0;
    FOR_LOADS(load, plan)
    from_rings += load->is_multiplied;
    const char *drawback = from_rings < 2 ? "the trip computes an operand of the wgmma first"
                           : plan->stages > 2 || any_load(plan, is_operand_from_threads)
                               ? NULL
                               : "with two stages, TMA would start too late";
    if (decide(s, USE_LATE_FILLS, plan->loop->loc, NULL, drawback))
        plan->release_after = plan->first_wgmma;
}

typedef VEC(Inst *) Loops;

static void list_candidates(Schedule *s, const Block *block, Loops *loops)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            list_candidates(s, inst->blocks[i], loops);
        if (is_loop(inst) && is_candidate(s, inst))
            PUSH(s->ctx, *loops, inst);
    }
}

void choose_pipelining(Kernel *kernel, Schedule *s)
{
    Loops loops = {0};
    list_candidates(s, kernel->body, &loops);
    if (!loops.count)
        return;
    Planner p = {.s = s, .known = gather_facts(kernel)};
    p.effects = analyze_effects(kernel);
    p.in_slice = NEW_ARRAY(s->ctx, bool, kernel->nvalues);
    p.feeds_dot = NEW_ARRAY(s->ctx, bool, kernel->nvalues);
    for (int i = 0; i < loops.count; i++) {
        Inst *loop = loops.items[i];
        LoopPlan *plan = NEW(s->ctx, LoopPlan);
        *plan = (LoopPlan){.ctx = s->ctx,
                           .loop = loop,
                           .body = loop->blocks[0],
                           .carried = loop_carried(loop),
                           .effects = inst_effects(p.effects, loop),
                           .in_slice = p.in_slice};
        if (plan_loop(&p, plan))
            PUSH(s->ctx, s->loops, plan);
    }
    if (s->loops.count)
        choose_partitions(&p);
    for (int i = 0; i < s->loops.count; i++) {
        LoopPlan *plan = s->loops.items[i];
        if (!s->partitions.has_producer)
            crowd_the_sm(s, plan);
        decide(s, USE_PIPELINING, plan->loop->loc, NULL, NULL);
        last_decision(s)->detail = format_string(s->ctx, "%d stages of %d bytes", plan->stages, plan->stage_bytes);
        settle_staging(&p, plan);
        settle_tma(&p, plan);
        if (!s->partitions.has_producer)
            choose_late_fills(s, plan);
    }
}
