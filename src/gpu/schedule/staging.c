/* Which pipelined operands get unaligned staging (lower/unaligned.c). */
#include "gpu/schedule/loops.h"
#include "gpu/schedule/misaligned.h"

enum { MAX_MASK_DEPTH = 8 };

/* Whether a bound that the loop does not move, such as that of a padded axis, may cut the rows on every trip. */
static bool cuts_every_trip(const LoopPlan *plan, const ValueFacts *facts, const Value *mask, uint32_t along, int depth)
{
    if (!(along & ~constant_along(&facts[mask->id].proved)))
        return false;
    const Inst *inst = mask->def;
    if (mask->block != plan->body || !inst || !depth)
        return true;
    if (has_flag(inst, VIEW)) {
        IndexMap map = view_map(inst);
        return cuts_every_trip(plan, facts, inst->args[0], map_bits(&map, along), depth - 1);
    }
    return inst->op == OP_AND && (cuts_every_trip(plan, facts, inst->args[0], along, depth - 1) ||
                                  cuts_every_trip(plan, facts, inst->args[1], along, depth - 1));
}

/* The alignment from which a cp.async had better put the rows in place. Both operands of an mma come from registers,
 * but unless the product is thin, several warps read each word. The B of a wgmma is copied once more, which pays only
 * where it lets A be staged too. */
static int sufficient_alignment(const Planner *p, const LoopPlan *plan, const Inst *dot, int operand)
{
    const Type *result = &dot->args[DOT_C]->type;
    const LoadPlan *a = plan_of_load(plan, under_permutes(dot->args[DOT_A], &(int){0}));
    if (dot->attr.unit == DOT_WGMMA)
        return operand == DOT_A || (a && a->is_seen_misaligned && is_only_dot(dot)) ? WIDE_COPY_BYTES : 1;
    bool is_thin = min_int(result->shape[0], result->shape[1]) <= tuning_of(p->s)->misaligned.thin_extent;
    return dot->attr.unit == DOT_MMA && result->rank == 2 && is_thin ? MIN_COPY_BYTES : 1;
}

/* The load's description, if all its tiles can be taken for rectangles, those at an edge too. */
static const Access *as_rectangle(const Planner *p, LoopPlan *plan, LoadPlan *load)
{
    const Access *access = access_of(&p->known.accesses, load->load);
    if (!is_strided_matrix(access, load->inner_axis) || !adopt_description(p, plan, load))
        return NULL;
    for (int i = 0; i < 2; i++)
        if (access->axes[i].modulus && !load->ends_at_wrap[i])
            return NULL;
    return access;
}

/* Unless `lanes_share_rows`, each four lanes read along a row of their own. */
static void lay_out_rows(LoadPlan *load, const ValueFacts *facts, bool lanes_share_rows)
{
    const Value *pointer = load->load->args[ARG_POINTER];
    uint32_t along = axis_mask(&pointer->type, load->inner_axis);
    UnalignedStaging *staging = &load->staging;
    staging->rows_per_read = lanes_share_rows ? MIN_COPY_BYTES / scalar_bytes(pointer->type.pointee) : 1;
    staging->row_alignment = max_int(1 << known_zeros(facts, pointer, along), scalar_bytes(pointer->type.pointee));
    /* Any eight rows may play a fragment's. Those a period apart are shifted alike, and so can share out the banks. */
    int period = VECTOR_BYTES / staging->row_alignment, rows = type_elements(&pointer->type) >> count_ones(along);
    if (!lanes_share_rows && load->is_multiplied && !staging->is_copied && rows >= 8 * period)
        staging->row_spacing = trailing_zeros((uint64_t)period);
}

static void unstage(LoadPlan *load)
{
    load->is_seen_misaligned = false;
    load->staging = (UnalignedStaging){0};
}

/* If its rows may start on fewer than `alignment` bytes. Gives the load, if it is then staged. */
static LoadPlan *stage_operand(Planner *p, LoopPlan *plan, const Inst *dot, int operand, int alignment)
{
    int k = inner_axis_of(dot, operand);
    const Value *tile = under_permutes(dot->args[operand], &k);
    LoadPlan *load = plan_of_load(plan, tile);
    if (!load || load->tma || p->effects->uses[tile->id] > 1 || load->is_hoped_aligned)
        return NULL;
    int axis = load->inner_axis, bytes = scalar_bytes(tile->type.scalar);
    bool is_copied = operand == DOT_B && load->is_multiplied;
    if (tile->type.shape[axis] * bytes < SECTOR_BYTES || (is_copied && axis != k && bytes != 2) ||
        !may_be_misaligned(&p->known, load->load, axis, alignment))
        return NULL;
    const Access *rectangle = as_rectangle(p, plan, load);
    load->is_seen_misaligned =
        rectangle && is_seen_misaligned(&p->known, load->load, axis, max_int(alignment, WIDE_COPY_BYTES));
    /* Unless it is a rectangle, a tile that is cut goes element by element. */
    const Value *mask = load->load->args[ARG_MASK];
    if (!load->is_seen_misaligned &&
        (axis != k || is_copied ||
         cuts_every_trip(plan, p->known.facts, mask, axis_mask(&tile->type, axis), MAX_MASK_DEPTH)))
        return NULL;
    load->staging = (UnalignedStaging){.is_used = true, .is_copied = is_copied, .rectangle = rectangle};
    lay_out_rows(load, p->known.facts, axis != k && !is_copied);
    consider_staging_by_tma(p, plan, load);
    return load;
}

/* TMA beats even the widest cp.async that falls short of a vector. */
static void consider_operand(Planner *p, LoopPlan *plan, const Inst *dot, int operand)
{
    if (stage_operand(p, plan, dot, operand, sufficient_alignment(p, plan, dot, operand)) || operand != DOT_A ||
        dot->attr.unit != DOT_WGMMA || !is_only_dot(dot))
        return;
    LoadPlan *load = stage_operand(p, plan, dot, operand, VECTOR_BYTES);
    if (load && !load->staging.by_tma)
        unstage(load);
}

void consider_staging(Planner *p, LoopPlan *plan)
{
    if (!allows(p->s, USE_UNALIGNED_STAGING) || slice_reads_memory(plan) ||
        p->known.facts[plan->loop->args[FOR_STEP]->id].range.low <= 0)
        return;
    FOR_INSTS(inst, plan->body)
        for (int i = DOT_A; inst->op == OP_DOT && i <= DOT_B; i++)
            consider_operand(p, plan, inst, i);
}

void drop_staging(LoopPlan *plan)
{
    FOR_LOADS(load, plan)
    {
        if (load->is_multiplied)
            unstage(load);
    }
}

static bool pays_with_no_producer(const Schedule *s, const LoopPlan *plan)
{
    if (!plan->first_wgmma || plan->is_ragged || !is_only_dot(plan->first_wgmma))
        return false;
    /* With two warpgroups and a small sum, the registers of the operand would cost the SM a second CTA. */
    bool is_single = s->candidate.warps == WARPGROUP_WARPS;
    int sum = sum_registers(s, plan->first_wgmma);
    bool pays = is_single || sum >= tuning_of(s)->misaligned.large_sum;
    FOR_LOADS(load, plan)
    {
        const UnalignedStaging *staging = &load->staging;
        bool splits_words = staging->row_alignment < MIN_COPY_BYTES;
        pays &= !staging->is_used || (load->is_seen_misaligned && splits_words && (!staging->is_copied || is_single));
    }
    return pays;
}

void settle_staging(const Planner *p, LoopPlan *plan)
{
    Schedule *s = p->s;
    bool pays = s->partitions.has_producer || pays_with_no_producer(s, plan);
    FOR_LOADS(load, plan)
    {
        if (!load->staging.is_used)
            continue;
        const char *drawback = pays || !load->is_multiplied ? NULL : "here it pays only with a producer";
        /* The operands of the trip before must then give up their registers before this is read. */
        int elements = type_elements(&load->load->results[0]->type) >> thread_bit_count(s);
        if (!decide(s, USE_UNALIGNED_STAGING, load->load->loc, NULL, drawback))
            load->staging = (UnalignedStaging){0};
        else if (load->is_multiplied && elements > tuning_of(s)->misaligned.early_elements)
            plan->release_after = NULL;
    }
}
