/* Codes of 4 bits, such as NF4's, are decoded by a tree of selects or by a dozen steps on their fields. Any such
 * function of one small integer is computed once for each value that it can take, and then looked up by a shuffle. */
#include "analysis/facts.h"
#include "gpu/prepare/prepare.h"
#include "ir/rewrite.h"
#include "opt/opt.h"

typedef struct {
    const Value *code; /* of which the tile is a function, or NULL */
    int steps;
    Value *table; /* a new value, once it is built */
} Function;

typedef struct {
    Schedule *s;
    const ValueFacts *facts;
    Function *functions; /* by id */
} Tabulator;

static bool is_code(const Tabulator *t, const Value *value)
{
    Range range = t->facts[value->id].range;
    return scalar_is_int(value->type.scalar) && value->type.scalar != TY_I1 && range.low >= 0 && range.high < WARP_SIZE;
}

static Function function_of(const Tabulator *t, const Inst *inst)
{
    Function function = {.steps = 1}, none = {.code = is_code(t, inst->results[0]) ? inst->results[0] : NULL};
    if (!has_flag(inst, LANEWISE) || inst->op == OP_ASM)
        return none;
    for (int i = 0; i < inst->nargs; i++) {
        const Function *operand = &t->functions[inst->args[i]->id];
        if (uniform_source(inst->args[i]))
            continue;
        if (!operand->code || (function.code && function.code != operand->code))
            return none;
        function.code = operand->code;
        function.steps = min_int(function.steps + operand->steps, tuning_of(t->s)->table_steps);
    }
    return function;
}

static int entries_for(const Tabulator *t, const Value *code)
{
    return 1 << bit_length((uint64_t)t->facts[code->id].range.high);
}

static bool is_worth_a_table(const Tabulator *t, const Inst *inst)
{
    const Value *result = inst->results[0];
    return scalar_is_float(result->type.scalar) && scalar_bytes(result->type.scalar) <= 4 &&
           t->functions[result->id].steps == tuning_of(t->s)->table_steps &&
           type_elements(&result->type) >> thread_bit_count(t->s) > 1;
}

/* Gives whether any tile is worth a table. */
static bool find_functions(const Tabulator *t, const Block *block)
{
    bool found = false;
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            found |= find_functions(t, inst->blocks[i]);
        if (inst->nresults == 1 && inst->results[0]->type.rank) {
            t->functions[inst->results[0]->id] = function_of(t, inst);
            found |= is_worth_a_table(t, inst);
        }
    }
    return found;
}

static Value *build_table(Rewriter *r, const Inst *inst, const Value *code)
{
    const Tabulator *t = r->data;
    const Value *result = inst->results[0];
    int entries = entries_for(t, code);
    if (result == code)
        return build_cast(&r->b, build_iota(&r->b, entries), code->type.scalar);
    Value *args[3];
    for (int i = 0; i < inst->nargs; i++) {
        const Value *scalar = uniform_source(inst->args[i]);
        args[i] =
            scalar ? build_broadcast(&r->b, rewritten(r, scalar), 1, &entries) : t->functions[inst->args[i]->id].table;
    }
    return build(&r->b, inst->op, with_shape(result->type, 1, &entries), inst->nargs, args, &inst->attr);
}

/* The tables and look-ups of all but the last steps will go unused. */
static bool tabulate_inst(Rewriter *r, Inst *inst)
{
    const Tabulator *t = r->data;
    Function *function = inst->nresults == 1 ? &t->functions[inst->results[0]->id] : NULL;
    if (!function || !function->code)
        return false;
    function->table = build_table(r, inst, function->code);
    if (!is_worth_a_table(t, inst) || !decide(t->s, USE_TABLES, inst->loc, NULL, NULL))
        return false;
    Builder *b = &r->b;
    const Type *type = &inst->results[0]->type;
    Value *codes = build_cast(b, rewritten(r, function->code), TY_I32);
    codes = build_reshape(b, codes, 1, (int[]){type_elements(type)});
    Value *found =
        build(b, OP_GATHER, with_scalar(codes->type, type->scalar), 2, (Value *[]){function->table, codes}, NULL);
    rewrite_as(r, inst->results[0], build_reshape(b, found, type->rank, type->shape));
    return true;
}

static bool has_fields(const Inst *inst)
{
    return (inst->op == OP_AND || inst->op == OP_SHR) && inst->results[0]->type.rank;
}

void tabulate_codes(Kernel *kernel, Schedule *s)
{
    if (!any_inst(kernel->body, has_fields))
        return;
    Tabulator t = {s, analyze_facts(kernel), NEW_ARRAY(s->ctx, Function, kernel->nvalues)};
    if (!find_functions(&t, kernel->body))
        return;
    rewrite_kernel(kernel, tabulate_inst, &t);
    remove_dead_code(kernel);
}
