#include "analysis/masked.h"

/* The mask of which a condition says that some element is set, or NULL. */
static Value *tested_mask(const Value *condition)
{
    const Inst *test = defined_by(condition, OP_NE);
    const Inst *inst = test && is_constant(test->args[1], 0) ? defined_by(test->args[0], OP_REDUCE) : NULL;
    while (inst && (inst->op == OP_RESHAPE || inst->op == OP_REDUCE)) {
        const Inst *combiner = inst->op == OP_REDUCE ? simple_combiner(inst) : NULL;
        if (inst->op == OP_REDUCE && !(combiner && (combiner->op == OP_OR || combiner->op == OP_MAX)))
            return NULL;
        inst = inst->args[0]->def;
    }
    return inst && inst->op == OP_CAST && inst->args[0]->type.scalar == TY_I1 ? inst->args[0] : NULL;
}

const Block *masked_work(const Inst *control)
{
    return control->blocks[control->op == OP_WHILE];
}

Value *unchanged_result(const Inst *control, int i)
{
    return control->op == OP_WHILE ? loop_carried(control).param[i] : control->blocks[1]->last->args[i];
}

Value *guarding_mask(const Inst *control)
{
    bool is_if = control->op == OP_IF;
    if (is_if ? control->blocks[1]->first->op != OP_YIELD : control->op != OP_WHILE)
        return NULL;
    Value *mask = tested_mask(is_if ? control->args[0] : control->blocks[0]->last->args[0]);
    for (int i = 0; mask && i < control->nresults; i++) {
        const Inst *select = defined_by(masked_work(control)->last->args[i], OP_SELECT);
        if (!select || select->args[0] != mask || select->args[2] != unchanged_result(control, i))
            return NULL;
    }
    return control->nresults && !has_effects(control) ? mask : NULL;
}

Value *changed_result(const Inst *control, int i)
{
    return masked_work(control)->last->args[i]->def->args[1];
}
