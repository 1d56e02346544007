/* Finds a program's coordinates among the kernel's scalars, and writes their formulas for the launch
 * (recipe/coordinates.h). Nothing here need be sure that they are independent: the launch tests that. */
#include "analysis/slice.h"
#include "gpu/schedule/widening.h"

enum { ALL_AXES = 7, COMPUTABLE = 8 };

typedef struct {
    const Kernel *kernel;
    uint8_t *sources; /* by id: a bit for each axis of the grid that it comes from, and COMPUTABLE by a launch */
    VEC(const Inst *) insts;
} Survey;

/* -1 if there is none. */
static int formula_for(Op op)
{
    static const struct {
        Op op;
        FormulaOp formula;
    } table[] = {{OP_CONST, FORMULA_CONSTANT},
                 {OP_NUM_PROGRAMS, FORMULA_PROGRAMS},
                 {OP_PROGRAM_ID, FORMULA_PROGRAM},
                 {OP_ADD, FORMULA_ADD},
                 {OP_SUB, FORMULA_SUB},
                 {OP_MUL, FORMULA_MUL},
                 {OP_DIV, FORMULA_DIV},
                 {OP_REM, FORMULA_REM},
                 {OP_MIN, FORMULA_MIN},
                 {OP_MAX, FORMULA_MAX},
                 {OP_AND, FORMULA_AND},
                 {OP_OR, FORMULA_OR},
                 {OP_XOR, FORMULA_XOR},
                 {OP_SHL, FORMULA_SHL},
                 {OP_SHR, FORMULA_SHR},
                 {OP_EQ, FORMULA_EQ},
                 {OP_NE, FORMULA_NE},
                 {OP_LT, FORMULA_LT},
                 {OP_LE, FORMULA_LE},
                 {OP_SELECT, FORMULA_SELECT}};
    for (int i = 0; i < COUNT_OF(table); i++)
        if (table[i].op == op)
            return (int)table[i].formula;
    return -1;
}

static bool is_whole_number(const Value *value)
{
    return !value->type.rank && (value->type.scalar == TY_I32 || value->type.scalar == TY_I64);
}

static bool has_formula(const Inst *inst)
{
    const Value *result = inst->results[0];
    int64_t number;
    if (inst->op == OP_CAST)
        return is_whole_number(result);
    return formula_for(inst->op) >= 0 &&
           (is_whole_number(result) || (!result->type.rank && result->type.scalar == TY_I1)) &&
           (!constant_int(result, &number) || number == (int32_t)number);
}

static void survey_block(Survey *survey, const Block *block)
{
    FOR_INSTS(inst, block) {
        PUSH(survey->kernel->ctx, survey->insts, inst);
        for (int i = 0; i < inst->nblocks; i++)
            survey_block(survey, inst->blocks[i]);
        bool is_computable = inst->nresults == 1 && has_formula(inst);
        int sources = inst->op == OP_PROGRAM_ID ? 1 << inst->attr.axis : 0;
        for (int i = 0; i < inst->nargs; i++) {
            is_computable &= survey->sources[inst->args[i]->id] != 0;
            sources |= survey->sources[inst->args[i]->id];
        }
        if (is_computable)
            survey->sources[inst->results[0]->id] = (uint8_t)(sources | COMPUTABLE);
    }
}

static Survey survey_kernel(const Kernel *kernel)
{
    Survey survey = {.kernel = kernel, .sources = NEW_ARRAY(kernel->ctx, uint8_t, kernel->nvalues)};
    for (int i = 0; i < kernel->body->nparams; i++)
        survey.sources[kernel->body->params[i]->id] = is_whole_number(kernel->body->params[i]) ? COMPUTABLE : 0;
    survey_block(&survey, kernel->body);
    return survey;
}

static bool is_listed(const Scalars *list, const Value *value)
{
    for (int i = 0; i < list->count; i++)
        if (list->items[i] == value)
            return true;
    return false;
}

static void add_once(Context *ctx, Scalars *list, const Value *value)
{
    if (!is_listed(list, value))
        PUSH(ctx, *list, value);
}

Scalars list_tile_numbers(const Kernel *kernel, int extent)
{
    Survey survey = survey_kernel(kernel);
    Scalars numbers = {0};
    for (int i = 0; i < survey.insts.count; i++) {
        const Inst *inst = survey.insts.items[i];
        if (!(inst->op == OP_MUL && is_constant(inst->args[1], (uint64_t)extent)) &&
            !(inst->op == OP_SHL && is_constant(inst->args[1], (uint64_t)trailing_zeros((uint64_t)extent))))
            continue;
        const Value *number = inst->args[0];
        while (defined_by(number, OP_CAST))
            number = number->def->args[0];
        if (survey.sources[number->id] & ALL_AXES && is_whole_number(number))
            add_once(kernel->ctx, &numbers, number);
    }
    return numbers;
}

/* ---- The other coordinates ---- */

static bool takes_digit(const Survey *survey, const Inst *inst)
{
    return (inst->op == OP_DIV || inst->op == OP_REM || inst->op == OP_SHR || inst->op == OP_AND) &&
           survey->sources[inst->results[0]->id] && is_whole_number(inst->results[0]);
}

/* Whatever else the kernel takes from the arithmetic of the directions' coordinates, such as a batch. That is a value
 * itself if it is used as it is, and else its quotient or remainder. */
static void add_others(const Survey *survey, const Slice *arithmetic, Scalars *coordinates)
{
    for (int digits = 0; digits < 2; digits++) {
        for (int i = 0; i < survey->insts.count; i++) {
            const Inst *inst = survey->insts.items[i];
            if ((inst->nresults && arithmetic->has[inst->results[0]->id]) || inst->op == OP_ASSUME ||
                takes_digit(survey, inst) != digits)
                continue;
            for (int j = 0; j < inst->nargs; j++) {
                const Value *arg = inst->args[j];
                if (arithmetic->has[arg->id] && survey->sources[arg->id] & ALL_AXES && !is_listed(coordinates, arg))
                    add_once(survey->kernel->ctx, coordinates, digits ? inst->results[0] : arg);
            }
        }
    }
}

/* Whether it is only a step towards the other coordinates, as `pid % group` is in `pid % group // rows`. */
static bool is_intermediate(const Survey *survey, const Scalars *coordinates, const Value *value)
{
    Slice others = new_slice(survey->kernel);
    for (int i = 0; i < coordinates->count; i++)
        if (coordinates->items[i] != value)
            add_to_slice(&others, coordinates->items[i]);
    close_slice(&others);
    for (int i = 0; i < survey->insts.count; i++) {
        const Inst *inst = survey->insts.items[i];
        for (int j = 0; j < inst->nargs; j++)
            if (inst->args[j] == value && !(inst->nresults && others.has[inst->results[0]->id]))
                return false;
    }
    return true;
}

static void drop_intermediates(const Survey *survey, Scalars *coordinates, int first)
{
    for (int i = coordinates->count - 1; i >= first; i--)
        if (is_intermediate(survey, coordinates, coordinates->items[i]))
            coordinates->items[i] = coordinates->items[--coordinates->count];
}

/* The number of a tile along a direction that does not merge. */
static void add_unmerged(const Survey *survey, const Widening *w, int axes, Slice *arithmetic, Scalars *coordinates)
{
    const Type *stored = &w->cuts->stores.items[0].store->args[ARG_VALUE]->type;
    for (int axis = 0; axis < stored->rank && coordinates->count < DIRECTIONS; axis++) {
        Scalars numbers = list_tile_numbers(survey->kernel, stored->shape[axis]);
        for (int i = 0; i < numbers.count && coordinates->count < DIRECTIONS; i++) {
            const Value *number = numbers.items[i];
            if (arithmetic->has[number->id] || survey->sources[number->id] & ALL_AXES & ~axes ||
                has_drift(drift_of(w, number, WHOLE)))
                continue;
            PUSH(survey->kernel->ctx, *coordinates, number);
            add_to_slice(arithmetic, number);
            close_slice(arithmetic);
        }
    }
}

/* Programs of uneven lengths are put in order across the other axes of the grid too. */
static void add_other_axes(const Survey *survey, int *axes, Slice *arithmetic, Scalars *coordinates)
{
    for (int axis = 0; axis < 3 && coordinates->count < MAX_COORDINATES; axis++) {
        Scalars numbers = {0};
        for (int i = 0; i < survey->insts.count; i++)
            if (survey->insts.items[i]->op == OP_PROGRAM_ID && survey->insts.items[i]->attr.axis == axis)
                PUSH(survey->kernel->ctx, numbers, survey->insts.items[i]->results[0]);
        if (*axes >> axis & 1 || numbers.count != 1)
            continue;
        *axes |= 1 << axis;
        PUSH(survey->kernel->ctx, *coordinates, numbers.items[0]);
        add_to_slice(arithmetic, numbers.items[0]);
    }
}

/* ---- Formulas ---- */

static bool add_formula(Coordinates *c, uint8_t *places, const Value *value)
{
    const Inst *def = value->def;
    Formula f = {0};
    int64_t number = 0;
    if (def && def->op == OP_CAST) {
        places[value->id] = places[def->args[0]->id];
        return true;
    }
    if (c->nformulas == MAX_FORMULAS || (!def && c->ninputs == MAX_FORMULA_INPUTS))
        return false;
    if (def) {
        uint8_t operands[3] = {0};
        for (int i = 0; i < def->nargs; i++)
            operands[i] = places[def->args[i]->id];
        number = constant_int(value, &number) ? number : def->attr.axis;
        f = (Formula){(uint8_t)formula_for(def->op), operands[0], operands[1], operands[2], (int32_t)number};
    } else {
        f = (Formula){.op = value->type.scalar == TY_I32 ? FORMULA_INPUT_32 : FORMULA_INPUT_64, .number = c->ninputs};
        c->inputs[c->ninputs++] = value->index;
    }
    places[value->id] = (uint8_t)c->nformulas;
    c->formulas[c->nformulas++] = f;
    return true;
}

static bool write_formulas(const Survey *survey, const Slice *arithmetic, const Widening *w, Coordinates *c)
{
    const Block *body = survey->kernel->body;
    uint8_t *places = NEW_ARRAY(survey->kernel->ctx, uint8_t, survey->kernel->nvalues);
    bool fits = true;
    for (int i = 0; i < body->nparams; i++)
        fits = fits && (!arithmetic->has[body->params[i]->id] || add_formula(c, places, body->params[i]));
    for (int varies = 0; varies < 2; varies++) {
        c->nfixed = c->nformulas;
        for (int i = 0; fits && i < survey->insts.count; i++) {
            const Value *result = survey->insts.items[i]->nresults ? survey->insts.items[i]->results[0] : NULL;
            if (result && arithmetic->has[result->id] && !!(survey->sources[result->id] & ALL_AXES) == varies)
                fits = add_formula(c, places, result);
        }
    }
    for (int i = 0; i < c->count; i++)
        c->results[i] = places[w->coordinates[i]->id];
    return fits;
}

bool find_coordinates(const Kernel *kernel, Widening *w, Coordinates *found)
{
    Survey survey = survey_kernel(kernel);
    Slice arithmetic = new_slice(kernel);
    Scalars list = {0};
    *found = (Coordinates){.merged = {1, 1, 1, 1}};
    for (int d = 0; d < DIRECTIONS; d++) {
        if (!w->along[d])
            continue;
        found->merged[list.count] = w->members[d];
        found->axes |= survey.sources[w->along[d]->id] & ALL_AXES;
        PUSH(kernel->ctx, list, w->along[d]);
        add_to_slice(&arithmetic, w->along[d]);
    }
    if (w->unmerged) {
        PUSH(kernel->ctx, list, w->unmerged);
        found->axes |= survey.sources[w->unmerged->id] & ALL_AXES;
        add_to_slice(&arithmetic, w->unmerged);
    }
    close_slice(&arithmetic);
    add_unmerged(&survey, w, found->axes, &arithmetic, &list);
    /* A program's number is computed again in a block that cannot see the first. */
    for (int i = 0; i < survey.insts.count; i++) {
        const Inst *inst = survey.insts.items[i];
        if (inst->op == OP_PROGRAM_ID && found->axes >> inst->attr.axis & 1)
            add_to_slice(&arithmetic, inst->results[0]);
    }
    int directions = list.count;
    add_others(&survey, &arithmetic, &list);
    drop_intermediates(&survey, &list, directions);
    if (w->has_uneven_trips)
        add_other_axes(&survey, &found->axes, &arithmetic, &list);
    if (list.count > MAX_COORDINATES)
        return false;
    for (; found->count < list.count; found->count++) {
        const Value *coordinate = w->coordinates[found->count] = list.items[found->count];
        add_to_slice(&arithmetic, coordinate);
        bool is_other = coordinate != w->along[0] && coordinate != w->along[1];
        if (!is_whole_number(coordinate) || (is_other && has_drift(drift_of(w, coordinate, WHOLE))) ||
            survey.sources[coordinate->id] & ALL_AXES & ~found->axes)
            return false;
    }
    close_slice(&arithmetic);
    return write_formulas(&survey, &arithmetic, w, found);
}
