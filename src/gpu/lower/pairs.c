/* The tensor cores take two neighbours along K in each register. Whatever computes such an operand two elements at a
 * time should pair the same ones, or every word would have to be sorted again. */
#include "gpu/layout/dots.h"
#include "gpu/lower/arithmetic.h"

static void pair_operands(const Plan *plan, const Inst *dot, uint32_t *pairs)
{
    for (int i = DOT_A; i <= DOT_B; i++) {
        const Value *operand = dot->args[i];
        bool is_in_registers =
            dot->attr.unit == DOT_MMA || (dot->attr.unit == DOT_WGMMA && i == DOT_A && takes_registers(plan, dot));
        if (is_in_registers && scalar_bytes(operand->type.scalar) == 2)
            pairs[operand->id] = axis_bit(&operand->type, inner_axis_of(dot, i), 0);
    }
}

static void pair_in_block(const Plan *plan, const Block *block, uint32_t *pairs)
{
    FOR_INSTS_REVERSE(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            pair_in_block(plan, inst->blocks[i], pairs);
        if (inst->op == OP_DOT)
            pair_operands(plan, inst, pairs);
        uint32_t bit = inst->nresults == 1 ? pairs[inst->results[0]->id] : 0;
        bool moves = has_flag(inst, VIEW) || inst->op == OP_CONCAT;
        if (bit && moves) {
            IndexMap map = view_map(inst);
            bit = map_bits(&map, bit);
        }
        for (int i = 0; bit && (moves || has_flag(inst, LANEWISE)) && i < inst->nargs; i++)
            pairs[inst->args[i]->id] = bit;
    }
}

const uint32_t *choose_pairs(const Kernel *kernel, const Plan *plan)
{
    uint32_t *pairs = NEW_ARRAY(kernel->ctx, uint32_t, kernel->nvalues);
    pair_in_block(plan, kernel->body, pairs);
    return pairs;
}
