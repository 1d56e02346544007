/* Some loads of a pipelined loop can have no ring: a page's number, from which the addresses of a fill are computed,
 * and scales that are too narrow for cp.async. A trip would wait for each. So it loads those of the next trip. */
#include "gpu/schedule/early_loads.h"

#include "gpu/schedule/dots.h"
#include "gpu/schedule/misaligned.h"

enum { MAX_SLICE = 256 };

bool may_load_early(const Inst *loop)
{
    const Block *body = loop->op == OP_FOR ? loop->blocks[0] : NULL;
    int64_t step;
    return body && any_inst(body, is_dot) && !any_inst(body, is_loop) && !has_effects(loop) &&
           constant_int(loop->args[FOR_STEP], &step) && step > 0;
}

/* Whether it follows from the index and from carried scalars, whose next values need no load either. */
static bool is_foreseen(const Inst *loop, const Value *value, bool is_update, int *fuel)
{
    const Inst *def = value->def;
    if (value->block != loop->blocks[0] || (!def && (!value->index || is_update)))
        return true;
    if (--*fuel < 0)
        return false;
    if (!def)
        return !value->type.rank && is_foreseen(loop, loop_carried(loop).next[value->index - 1], true, fuel);
    bool foreseen = has_flag(def, PURE) && !def->nblocks && def->nresults == 1 && !is_dot(def);
    for (int i = 0; foreseen && i < def->nargs; i++)
        foreseen = is_foreseen(loop, def->args[i], is_update, fuel);
    return foreseen;
}

static bool *find_address_inputs(const Kernel *kernel, const Block *body)
{
    bool *is_input = NEW_ARRAY(kernel->ctx, bool, kernel->nvalues);
    FOR_INSTS_REVERSE(inst, body) {
        bool passes = inst->nresults && is_input[inst->results[0]->id];
        for (int i = 0; i < inst->nargs; i++)
            is_input[inst->args[i]->id] |= passes || (inst->op == OP_LOAD && i == ARG_POINTER);
    }
    return is_input;
}

static bool can_have_no_ring(const Schedule *s, const ValueFacts *facts, const Inst *load, bool is_index)
{
    const Type *type = &load->results[0]->type;
    bool is_narrow = scalar_bytes(type->scalar) < MIN_COPY_BYTES && contiguous_axis(facts, load) == NO_AXIS;
    return type_elements(type) <= tuning_of(s)->small_elements && (is_index || is_narrow || type_elements(type) == 1);
}

static const char *drawback_of(const Schedule *s, const Inst *load, bool is_index)
{
    int sums = 0;
    FOR_INSTS(inst, load->parent)
        sums += is_dot(inst) ? sum_registers(s, inst) : 0;
    bool is_crowded = sums && sums <= tuning_of(s)->few_sums && !s->fit.is_alone;
    return is_crowded && !is_index && !load->results[0]->type.rank ? "the SM's other CTAs hide one scale's wait" : NULL;
}

Values choose_early_loads(Schedule *s, const Kernel *kernel, const ValueFacts *facts, const Inst *loop)
{
    const Block *body = loop->blocks[0];
    Values loads = {0};
    const bool *is_index = find_address_inputs(kernel, body);
    FOR_INSTS(inst, body) {
        if (inst->op != OP_LOAD || !can_have_no_ring(s, facts, inst, is_index[inst->results[0]->id]))
            continue;
        bool foreseen = true;
        for (int i = 0; i < inst->nargs; i++)
            foreseen &= is_foreseen(loop, inst->args[i], false, &(int){MAX_SLICE});
        if (decide(s, USE_EARLY_LOADS, inst->loc, foreseen ? NULL : "its address is not known a trip ahead",
                   drawback_of(s, inst, is_index[inst->results[0]->id])))
            PUSH(s->ctx, loads, inst->results[0]);
    }
    return loads;
}
