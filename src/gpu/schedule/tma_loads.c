/* Which pipelined loads TMA makes. A load through pointers qualifies if its tiles are rectangles of one array. */
#include "analysis/roots.h"
#include "gpu/schedule/loops.h"
#include "gpu/schedule/tma.h"

static const char *obstacle_in_shape(const Planner *p, const LoadPlan *load, const Access *access)
{
    const Tuning *tuning = tuning_of(p->s);
    const Type *type = &access->type;
    if (type->rank != 2 || !access->base || access->gather || access->residual)
        return "its tiles are not rectangles of one array";
    if (!is_constant(access->axes[load->inner_axis].stride, 1))
        return "its rows are not contiguous in the order that the dot needs";
    if (type->shape[load->inner_axis] * scalar_bytes(type->scalar) < tuning->tma.row_bytes ||
        type->shape[1 - load->inner_axis] < SWIZZLE_ROWS || type_bytes(type) < tuning->tma.tile_bytes)
        return "its tiles are too small";
    return p->tma_loads == MAX_LOOP_MAPS ? "the kernel has too many tensor maps" : NULL;
}

static bool is_proved_aligned(const Planner *p, const Value *count, int bytes)
{
    return p->known.facts[count->id].proved.zeros + trailing_zeros((uint64_t)bytes) >= trailing_zeros(VECTOR_BYTES);
}

/* Of every `period`-th row. With more than 1, the map starts at the aligned unit in which the array does. */
static const char *obstacle_to_launch_map(const Planner *p, const Inst *load, const Value *array, const Value *stride,
                                          int period)
{
    int bytes = scalar_bytes(load->results[0]->type.scalar);
    if (!is_proved_aligned(p, stride, bytes * period))
        return "its stride is not known to be a multiple of 16 bytes";
    if (scalar_bytes(array->type.pointee) != bytes)
        return "its array has elements of another size";
    return period > 1 || load->attr.descriptor || p->known.kernel->facts[array->index] & FACT_BY_16
               ? NULL
               : "its array is not known to be aligned to 16 bytes";
}

/* Making a map takes microseconds, so for plain pointers it must be likely to serve several tiles. */
static const char *obstacle_to_device_map(const Planner *p, const LoopPlan *plan, const LoadPlan *load,
                                          const Value *array, const Value *stride)
{
    if (array->type.rank || !is_loop_invariant(plan->body, array) || !is_loop_invariant(plan->body, stride))
        return "its array or its stride changes from trip to trip";
    bool may_pay = load->load->attr.descriptor || (is_in_loop(plan->loop) && !is_ragged(p, load));
    return why_no_device_map(p->s, may_pay ? NULL : "the kernel would have to make a tensor map for few tiles");
}

static const char *why_no_tma_at_all(const Planner *p, const LoopPlan *plan, const LoadPlan *load, const Access *access)
{
    const char *drawback = load->load->attr.descriptor                                     ? NULL
                           : !plan->first_wgmma                                            ? "it pays only for wgmma"
                           : most_trips(plan->loop) < (uint64_t)tuning_of(p->s)->tma.trips ? "the loop is short"
                                                                                           : NULL;
    const char *cause = objection(p->s, USE_TMA_LOADS, obstacle_in_shape(p, load, access), drawback);
    return cause || !p->s->fit.is_cluster ? cause
                                          : "a CTA of a cluster makes too few trips to repay fetching a tensor map";
}

static const char *why_no_tma(const Planner *p, const LoopPlan *plan, const LoadPlan *load, const Access *access)
{
    const char *cause = why_no_tma_at_all(p, plan, load, access);
    if (cause)
        return cause;
    const Value *array = pointer_origin(access->base), *stride = access->axes[1 - load->inner_axis].stride;
    return launch_knows_rows(p->known.kernel, array, stride, &(HostProduct){0})
               ? obstacle_to_launch_map(p, load->load, array, stride, 1)
               : obstacle_to_device_map(p, plan, load, array, stride);
}

static bool makes_its_map(const Planner *p, const LoadPlan *load)
{
    const Value *stride = load->tma->axes[1 - load->inner_axis].stride;
    return !launch_knows_rows(p->known.kernel, load->array, stride, &(HostProduct){0});
}

void consider_tma(Planner *p, LoopPlan *plan, LoadPlan *load)
{
    if (!has(p->s->target, HAS_TMA))
        return;
    const Access *access = access_of(&p->known.accesses, load->load);
    load->why_no_tma = why_no_tma(p, plan, load, access);
    if (!load->why_no_tma && !adopt_description(p, plan, load))
        load->why_no_tma = "its bounds cannot be computed ahead";
    if (load->why_no_tma)
        return;
    load->tma = access;
    load->array = pointer_origin(access->base);
    load->starts_aligned =
        is_proved_aligned(p, access->base, 1) &&
        is_proved_aligned(p, access->axes[load->inner_axis].offset, scalar_bytes(access->type.scalar));
    plan->makes_maps |= makes_its_map(p, load);
    plan->needs_producer |= makes_its_map(p, load) && !load->load->attr.descriptor;
    plan->has_tma = true;
    p->tma_loads++;
}

/* Rows that are a period apart have the same shift, and a stride that TMA can take. Each such box must be eight rows or
 * more, to start on 128 bytes. So boxes start in one bank, which rules out a reader whose lanes take neighbouring rows.
 */
void consider_staging_by_tma(Planner *p, LoopPlan *plan, LoadPlan *load)
{
    UnalignedStaging *staging = &load->staging;
    const Access *access = staging->rectangle;
    if (!has(p->s->target, HAS_TMA) || !access || !(staging->row_spacing || staging->is_copied) ||
        why_no_tma_at_all(p, plan, load, access))
        return;
    int period = VECTOR_BYTES / staging->row_alignment;
    int rows = access->type.shape[1 - load->inner_axis] / period;
    Value *array = pointer_origin(access->base);
    const Value *stride = access->axes[1 - load->inner_axis].stride;
    if (rows < SWIZZLE_ROWS || rows > MAX_BOX_EXTENT || access->type.shape[load->inner_axis] >= MAX_BOX_EXTENT ||
        !launch_knows_rows(p->known.kernel, array, stride, &(HostProduct){0}) ||
        obstacle_to_launch_map(p, load->load, array, stride, period))
        return;
    staging->by_tma = plan->has_tma = true;
    load->array = array;
    p->tma_loads++;
}

/* With no producer, every warp tests each tile before TMA takes it. */
static const char *drawback_with_no_producer(const LoopPlan *plan)
{
    int dots = 0;
    bool has_descriptor = false;
    FOR_INSTS(inst, plan->body) {
        dots += inst->op == OP_DOT;
        has_descriptor |= inst->attr.descriptor;
    }
    if (plan->needs_producer)
        return "only a producer has time to make tensor maps";
    return has_descriptor || dots <= 1 ? NULL
                                       : "with no producer, a loop of several dots has no time to test its tiles";
}

static bool is_tma_by_pointers(const LoadPlan *load)
{
    return load->tma && !load->load->attr.descriptor;
}

/* The threads are slow to bring the last tile along K. TMA can, for more arithmetic on every trip. */
static bool has_time_to_cut(const Schedule *s, const LoopPlan *plan)
{
    return s->partitions.takes_turns && plan->first_wgmma && is_only_dot(plan->first_wgmma);
}

void settle_tma(const Planner *p, LoopPlan *plan)
{
    Schedule *s = p->s;
    const char *drawback = s->partitions.has_producer ? NULL : drawback_with_no_producer(plan);
    Effects whole = p->effects->whole;
    plan->has_tma = false;
    FOR_LOADS(load, plan)
    {
        if (load->staging.by_tma) {
            decide(s, USE_TMA_LOADS, load->load->loc, NULL, NULL);
        } else if ((!load->tma && (!load->why_no_tma || load->is_small)) ||
                   !decide(s, USE_TMA_LOADS, load->load->loc, load->why_no_tma, drawback)) {
            load->tma = NULL;
            continue;
        }
        plan->has_tma = true;
        load->cuts_any_trip = has_time_to_cut(s, plan);
        plan->needs_fence |= whole.flags & (WAITS | MEETS) || whole.writes & inst_effects(p->effects, load->load).reads;
        if (load->tma && makes_its_map(p, load))
            decide(s, USE_DEVICE_MAPS, load->load->loc, NULL, NULL);
    }
    /* mma.sync needs the issue slots that tests take, and a descriptor's tiles seldom fail. */
    plan->tests_jointly = plan->has_tma && !plan->first_wgmma && !any_load(plan, is_tma_by_pointers);
    /* Maps that are made together share their wait. */
    plan->tests_jointly |= plan->has_tma && plan->needs_producer && s->multicast_tiles;
}
