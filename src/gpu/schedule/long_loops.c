#include "gpu/schedule/long_loops.h"

#include "gpu/schedule/prefetches.h"

enum { MAX_BOUND_DEPTH = 8 };

const Inst *heaviest_loop(const Schedule *s, const Block *block, const Inst *heaviest)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            heaviest = heaviest_loop(s, inst->blocks[i], heaviest);
        if (inst->op == OP_FOR && !any_inst(inst->blocks[0], is_loop) &&
            bytes_per_trip(s, inst) > (heaviest ? bytes_per_trip(s, heaviest) : 1))
            heaviest = inst;
    }
    return heaviest;
}

/* Adds the test by which a launch can tell that `value` is at least about `least`. False if it is not, or it cannot. */
static bool require_at_least(Alternative *alternative, const Value *value, int64_t least, int depth)
{
    const Inst *def = value->def;
    int64_t number;
    if (constant_int(value, &number))
        return number >= least;
    if (least > INT32_MAX || least < 1 || !depth)
        return false;
    if (!def) {
        alternative->argument = value->index;
        alternative->least_value = (int)least;
        return !value->block->owner && scalar_is_int(value->type.scalar);
    }
    if (def->op == OP_CAST)
        return require_at_least(alternative, def->args[0], least, depth - 1);
    if (def->nargs != 2 || def->nblocks || !constant_int(def->args[1], &number) || number != (int32_t)number)
        return false;
    least = def->op == OP_ADD                                 ? least - number
            : def->op == OP_SUB                               ? least + number
            : def->op == OP_DIV                               ? least * number
            : def->op == OP_SHR && number >= 0 && number < 31 ? least << number
            : def->op == OP_MUL && number > 0                 ? (least + number - 1) / number
                                                              : 0;
    return least > 0 && require_at_least(alternative, def->args[0], least, depth - 1);
}

bool require_trips(Alternative *alternative, const Inst *loop, int trips)
{
    int64_t start, step;
    return constant_int(loop->args[FOR_START], &start) && constant_int(loop->args[FOR_STEP], &step) &&
           start == (int32_t)start && step > 0 && step <= INT32_MAX &&
           require_at_least(alternative, loop->args[FOR_STOP], start + step * (trips - 1) + 1, MAX_BOUND_DEPTH);
}

bool has_misaligned_loads(const Schedule *s, const ValueFacts *facts, const Block *block)
{
    FOR_INSTS(inst, block) {
        if (inst->op != OP_LOAD || type_elements(&inst->results[0]->type) == 1)
            continue;
        const Value *pointer = inst->args[ARG_POINTER];
        Chain chain = contiguous_chain(&facts[pointer->id].hoped, scalar_bytes(pointer->type.pointee));
        int zeros = known_zeros(facts, pointer, chain_mask(&chain, chain.count));
        if (type_elements(&pointer->type) >= tuning_of(s)->small_elements &&
            (!chain.count || zeros < trailing_zeros(VECTOR_BYTES)))
            return true;
    }
    return false;
}
