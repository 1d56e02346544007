/* An issuing warp, the third role of a warp-specialized CTA on Blackwell. It alone runs the loop of a plain matmul: it
 * waits for a slot, starts the products, and has the tensor cores release the slot. The consumers have only the
 * epilogue, which with two buffers of sums overlaps the next program's loop:
 *
 *     producer    | fills of tile 1  | fills of tile 2  | ...
 *     issuer        | products of 1    | products of 2    | ...
 *     consumers                        | store 1 |        | store 2 |
 */
#include "analysis/slice.h"
#include "gpu/schedule/loops.h"

/* Whether the tensor cores can read the operand in its ring, and nothing else needs it. */
static bool is_only_multiplied(const Planner *p, const LoopPlan *plan, const Inst *dot, int operand)
{
    int k = inner_axis_of(dot, operand);
    const Value *tile = under_permutes(dot->args[operand], &k);
    const LoadPlan *load = plan_of_load(plan, tile);
    if (!load || load->staging.is_used || !is_constant(load->load->args[ARG_VALUE], 0))
        return false;
    int axis = load->inner_axis == k ? inner_axis_of(dot, operand) : !inner_axis_of(dot, operand);
    return p->effects->uses[tile->id] == 1 && p->effects->uses[dot->args[operand]->id] == 1 &&
           wgmma_reads(dot, operand, axis);
}

int summed_by_issuer(const LoopPlan *plan)
{
    int i = 0;
    while (i < plan->carried.count && plan->carried.next[i] != end_of_product(plan->first_wgmma)->results[0])
        i++;
    return i;
}

static const char *obstacle_in_loop(const Planner *p, const LoopPlan *plan)
{
    if (!plan->first_wgmma)
        return "the loop has no product for tcgen05";
    int index = summed_by_issuer(plan), dots = 0;
    if (index == plan->carried.count || !is_constant(plan->carried.init[index], 0))
        return "the loop does not sum its products from zero";
    const Value *sum = plan->carried.param[index];
    FOR_INSTS(inst, plan->body) {
        if (inst->nblocks && (any_inst(inst->blocks[0], is_dot) || any_inst(inst->blocks[inst->nblocks - 1], is_dot)))
            return "the loop has a dot in a branch";
        if (!is_dot(inst))
            continue;
        if (!is_tcgen05(inst) || inst->args[DOT_C] != sum || p->effects->uses[sum->id] != 1 ||
            inst->args[DOT_A]->type.scalar != plan->first_wgmma->args[DOT_A]->type.scalar)
            return "the loop does more with its sums than add products of one type to them";
        if (is_block_scaled(inst) || !is_only_multiplied(p, plan, inst, DOT_A) ||
            !is_only_multiplied(p, plan, inst, DOT_B))
            return "an operand has to pass through registers";
        sum = inst->results[0];
        dots++;
    }
    if (p->effects->uses[sum->id] != 1 || plan->loads.count != 2 * dots)
        return "the loop does more than multiply what it loads";
    return p->effects->uses[plan->loop->results[index]->id] ? NULL : "its sums are not used";
}

static const char *obstacle_to_issuer(const Planner *p)
{
    const Schedule *s = p->s;
    Slice slice = new_slice(p->known.kernel);
    for (int i = 0; i < s->loops.count; i++) {
        const LoopPlan *plan = s->loops.items[i];
        const char *obstacle = obstacle_in_loop(p, plan);
        if (obstacle)
            return obstacle;
        if (!type_equal(&plan->first_wgmma->results[0]->type, &s->loops.items[0]->first_wgmma->results[0]->type))
            return "the pipelined loops have sums of different kinds";
        for (const Inst *around = plan->loop; around; around = around->parent->owner)
            add_conditions(&slice, around);
    }
    close_slice(&slice);
    for (int i = 0; i < slice.values.count; i++)
        if (slice.values.items[i]->type.rank)
            return "one warp cannot compute the tiles that its trips depend on";
    return NULL;
}

bool may_have_issuer(const Planner *p)
{
    return has(p->s->target, HAS_TCGEN05) && !objection(p->s, USE_ISSUER, obstacle_to_issuer(p), NULL);
}

static int other_dots(const Schedule *s, const Block *block)
{
    int count = 0;
    FOR_INSTS(inst, block) {
        count += is_tcgen05(inst);
        for (int i = 0; i < inst->nblocks && !plan_of_loop(s, inst); i++)
            count += other_dots(s, inst->blocks[i]);
    }
    return count;
}

void choose_issuer(const Planner *p)
{
    enum { LANES = 128, COLUMNS = 512 };
    Schedule *s = p->s;
    if (!has(s->target, HAS_TCGEN05) || !decide(s, USE_ISSUER, NULL, obstacle_to_issuer(p), NULL))
        return;
    const LoopPlan *plan = s->loops.items[0];
    const Type *sums = &plan->first_wgmma->results[0]->type;
    bool repeats = is_persistent(s) || is_in_loop(plan->loop);
    bool has_room =
        2 * max_int(sums->shape[0] / LANES, 1) * sums->shape[1] <= COLUMNS && !other_dots(s, p->known.kernel->body);
    s->partitions.has_issuer = true;
    s->partitions.sum_buffers = repeats && has_room ? 2 : 1;
    last_decision(s)->detail = repeats && has_room ? "with two buffers of sums" : NULL;
}
