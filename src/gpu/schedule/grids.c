#include "gpu/schedule/grids.h"

#include "gpu/layout/placement.h"
#include "gpu/schedule/dots.h"
#include "ir/builder.h"

bool offer_alternative(Schedule *s, Optimization what, Alternative alternative)
{
    if (is_forced(s, what) && !s->options->alternative) {
        bool is_first = !s->fit.is_taken;
        s->fit.is_taken = true;
        return is_first;
    }
    ENSURE(s->ctx, s->nalternatives < MAX_ALTERNATIVES);
    s->alternatives[s->nalternatives++] = alternative;
    s->fit.is_taken |= s->nalternatives == s->options->alternative;
    return s->nalternatives == s->options->alternative;
}

static bool starts_dependents(const Inst *inst)
{
    return inst->op == OP_LAUNCH_DEPENDENTS;
}

static bool counts_programs(const Inst *inst)
{
    return inst->op == OP_NUM_PROGRAMS;
}

/* Only a kernel with a dot is ever persistent. */
bool can_divide_grid(const Kernel *kernel, const Schedule *s)
{
    return has(s->target, HAS_SETMAXNREG) && any_inst(kernel->body, is_dot) &&
           !any_inst(kernel->body, counts_programs) && !s->options->is_dependent &&
           !any_inst(kernel->body, starts_dependents);
}

bool depends_on_order(const Inst *inst)
{
    if (inst->op != OP_REDUCE && inst->op != OP_SCAN)
        return false;
    const Inst *combiner = simple_combiner(inst);
    bool has_floats = false;
    for (int i = 0; i < inst->nargs; i++)
        has_floats |= scalar_is_float(inst->args[i]->type.scalar);
    return has_floats && !(combiner && (combiner->op == OP_MIN || combiner->op == OP_MAX));
}

bool is_scan_of_floats(const Inst *inst)
{
    return inst->op == OP_SCAN && depends_on_order(inst);
}

bool sums_alike_on_both(const Inst *dot)
{
    Scalar sum = dot->results[0]->type.scalar;
    return sum == TY_I32 || (sum == TY_F32 && (scalar_bytes(dot->args[DOT_A]->type.scalar) == 2 || dot->attr.tf32));
}

/* The order that is cheapest as the kernel is launched: registers, then lanes, then warps. */
static void fix_order(Inst *reduce, const Plan *layouts)
{
    Layout layout = combining_layout_of(layouts, reduce);
    uint32_t axis = axis_mask(&reduce->args[0]->type, reduce->attr.axis);
    reduce->attr.has_order = true;
    reduce->attr.first_bits = (int)gather_bits(layout.registers, axis);
    reduce->attr.next_bits = (int)gather_bits(thread_bits(&layout, 0, LANE_BITS), axis);
}

static void fix_division(Inst *division, int nthread_bits)
{
    Type divisors = narrowest_shape(1, &division->args[1]);
    int elements = type_elements(&division->results[0]->type);
    bool is_shared = min_int(elements / type_elements(&divisors), elements >> nthread_bits) >= DIVIDENDS_PER_RECIPROCAL;
    division->attr.division =
        is_shared && !constant_bits(division->args[1], &(uint64_t){0}) ? DIVISION_BY_RECIPROCAL : DIVISION_DIRECT;
}

/* Legalizing has fused what is to be. ptxas would fuse more, wherever a product and a sum meet in one thread. */
static void fix_in_block(const Block *block, const Plan *layouts, int nthread_bits)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            fix_in_block(inst->blocks[i], layouts, nthread_bits);
        if ((inst->op == OP_ADD || inst->op == OP_SUB) && scalar_is_float(inst->results[0]->type.scalar) &&
            inst->attr.rounding == ROUND_ANY)
            inst->attr.rounding = ROUND_NEAREST;
        if (inst->op == OP_DIV && inst->results[0]->type.scalar == TY_F32)
            fix_division(inst, nthread_bits);
        if (inst->op == OP_REDUCE && depends_on_order(inst))
            fix_order(inst, layouts);
    }
}

/* The layouts follow from them. They are chosen again once the dots have their last form. */
static void assume_dot_units(const Schedule *s, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            assume_dot_units(s, inst->blocks[i]);
        if (is_dot(inst))
            inst->attr.unit = best_unit(s, inst);
    }
}

void fix_rounding(Kernel *kernel, const Schedule *s)
{
    int nthread_bits = LANE_BITS + trailing_zeros((uint64_t)s->options->num_warps);
    bool has_order = any_inst(kernel->body, depends_on_order);
    if (has_order)
        assume_dot_units(s, kernel->body);
    fix_in_block(kernel->body, has_order ? plan_layouts(kernel, tuning_of(s), nthread_bits) : NULL, nthread_bits);
}

void choose_grid_schedule(Kernel *kernel, Schedule *s)
{
    /* With more warps than were asked for, a dot may get another instruction than it would in an alternative. */
    if (s->candidate.warps != s->options->num_warps)
        return;
    consider_splitting(kernel, s);
    if (!s->fit.is_taken)
        (any_inst(kernel->body, is_dot) ? consider_tile_merging : consider_merging)(kernel, s);
    if (s->fit.is_taken)
        s->nalternatives = 0;
}
