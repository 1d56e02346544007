/* How each value differs among the members of a merged program (widening.h). */
#include "gpu/schedule/widening.h"

/* An index that drifts by no more is taken not to wrap between one member and the next. */
enum { SMALL_DRIFT = 1 << 12, MAX_TEST_DEPTH = 4 };

typedef struct {
    Context *ctx;
    Widening *w;
    const ValueFacts *facts;
    const char *obstacle;
} Survey;

static const char *const DIFFERS = "a tile that the programs would share differs among them";

static Drift *find_drift(const Widening *w, const Value *value, Cut cut)
{
    return &w->drifts[value->id][value->type.rank ? find_cut(&w->cuts->wanted[value->id], cut) : 0];
}

const Drift *drift_of(const Widening *w, const Value *value, Cut cut)
{
    return find_drift(w, value, cut);
}

bool drifts_along(const Drift *drift, int direction)
{
    return drift->by[direction] || drift->is_irregular[direction];
}

bool has_drift(const Drift *drift)
{
    return drifts_along(drift, 0) || drifts_along(drift, 1);
}

static const Drift *operand_drift(const Survey *survey, const Inst *inst, int i, Cut cut)
{
    return drift_of(survey->w, inst->args[i], cut_of_operand(survey->w->cuts, inst, i, cut));
}

static void refuse_if(Survey *survey, bool fails, const char *why)
{
    survey->obstacle = fails && !survey->obstacle ? why : survey->obstacle;
}

/* ---- Algebra ---- */

static const Polynomial *constant_drift(Context *ctx, int number)
{
    Polynomial *p = NEW(ctx, Polynomial);
    add_monomial(p, &(Monomial){.coefficient = (uint64_t)number});
    return p;
}

static bool is_small(const Drift *drift, int d, int64_t *number)
{
    const Polynomial *p = drift->by[d];
    *number = p ? (int64_t)p->terms[0].coefficient : 0;
    return !drift->is_irregular[d] && (!p || (p->count == 1 && !p->terms[0].count)) && *number >= -SMALL_DRIFT &&
           *number <= SMALL_DRIFT;
}

static bool is_small_and_signed(const Drift *drift, const Value *value)
{
    int64_t number;
    return scalar_is_signed(value->type.scalar) && scalar_bits(value->type.scalar) >= 32 &&
           is_small(drift, 0, &number) && is_small(drift, 1, &number);
}

static bool is_signed_widening(const Inst *inst)
{
    return inst && inst->op == OP_CAST && inst->args[0]->type.scalar == TY_I32 &&
           inst->results[0]->type.scalar == TY_I64;
}

/* sum += drift * number * scalar, of which the last may be NULL */
static void add_drift(Context *ctx, Drift *sum, const Drift *drift, int64_t number, Value *scalar)
{
    for (int d = 0; d < DIRECTIONS; d++) {
        sum->is_irregular[d] |= drift->is_irregular[d];
        if (!drift->by[d])
            continue;
        Monomial factor = {.coefficient = (uint64_t)number};
        bool fits = !scalar || multiply_by_scalar(&factor, scalar);
        Polynomial *p = sum->by[d] ? duplicate(ctx, sum->by[d], sizeof *p) : NEW(ctx, Polynomial);
        add_multiple(p, drift->by[d], &factor);
        sum->is_irregular[d] |= !fits || p->overflowed;
        sum->by[d] = p->count ? p : NULL;
    }
}

/* ---- Results that follow from plain operands ---- */

static bool scale_drift(const Survey *survey, const Inst *inst, Cut cut, Drift *drift)
{
    uint64_t bits;
    if (inst->op == OP_SHL && constant_bits(inst->args[1], &bits) && bits < 31) {
        add_drift(survey->ctx, drift, operand_drift(survey, inst, 0, cut), (int64_t)1 << bits, NULL);
        return true;
    }
    for (int side = 0; inst->op == OP_MUL && side < 2; side++) {
        Value *factor = uniform_source(inst->args[side]);
        if (factor && !has_drift(operand_drift(survey, inst, side, cut))) {
            add_drift(survey->ctx, drift, operand_drift(survey, inst, !side, cut), 1, factor);
            return true;
        }
    }
    return false;
}

/* Sums and products commute with wrapping. An offset that wraps on its way into a pointer is a wild one. */
static bool derive_drift(const Survey *survey, const Inst *inst, Cut cut, Drift *drift)
{
    const Type *to = &inst->results[0]->type, *from = &inst->args[0]->type;
    bool subtracts = inst->op == OP_SUB || inst->op == OP_NEG || is_comparison(inst->op), keeps = has_flag(inst, VIEW);
    switch (inst->op) {
    case OP_MUL:
    case OP_SHL: return scalar_is_int(to->scalar) && scale_drift(survey, inst, cut, drift);
    case OP_ADD:
    case OP_SUB:
    case OP_NEG: keeps = scalar_is_int(to->scalar); break;
    case OP_ALIGNED:
    case OP_ADDPTR: keeps = true; break;
    case OP_BITCAST:
        keeps =
            from->scalar == TY_PTR && to->scalar == TY_PTR && scalar_bytes(from->pointee) == scalar_bytes(to->pointee);
        break;
    case OP_CAST:
        keeps = (to->scalar == TY_I32 && from->scalar == TY_I64) ||
                (is_signed_widening(inst) && is_small_and_signed(operand_drift(survey, inst, 0, cut), inst->args[0]));
        break;
    case OP_LT:
    case OP_LE:
    case OP_EQ:
    case OP_NE:
        keeps = is_small_and_signed(operand_drift(survey, inst, 0, cut), inst->args[0]) &&
                is_small_and_signed(operand_drift(survey, inst, 1, cut), inst->args[1]);
        break;
    default: break;
    }
    for (int i = 0; keeps && i < inst->nargs; i++)
        add_drift(survey->ctx, drift, operand_drift(survey, inst, i, cut), subtracts && i == inst->nargs - 1 ? -1 : 1,
                  NULL);
    return keeps && !(is_comparison(inst->op) && has_drift(drift));
}

int bound_operand(const Inst *comparison)
{
    return comparison->op == OP_LT;
}

/* Whether `sign` times the scalar falls by `extent` from member to member, and is clamped at most to [0, extent]. */
static bool is_falling_bound(const Widening *w, const Value *scalar, int sign, int extent, int d)
{
    const Drift *drift = drift_of(w, scalar, WHOLE);
    const Inst *def = scalar->def;
    int64_t number;
    if (drifts_along(drift, !d) || (scalar->type.scalar != TY_I32 && scalar->type.scalar != TY_I64))
        return false;
    if (is_small(drift, d, &number) || !def)
        return is_small(drift, d, &number) && sign * number == -extent;
    bool is_clamp = (def->op == OP_MIN || def->op == OP_MAX) && constant_int(def->args[1], &number) &&
                    number == ((def->op == OP_MIN) == (sign > 0) ? sign * extent : 0);
    return (is_clamp || def->op == OP_CAST || def->op == OP_NEG) &&
           is_falling_bound(w, def->args[0], def->op == OP_NEG ? -sign : sign, extent, d);
}

/* A block pointer's masks are `arange < end` and `first <= arange`. */
static bool has_clamped_bound(const Widening *w, const Inst *inst, Cut cut)
{
    int side = bound_operand(inst), d = cut.axes[0] == NO_AXIS;
    return (inst->op == OP_LT || inst->op == OP_LE) && defined_by(inst->args[!side], OP_IOTA) && cut.axes[d] == 0 &&
           cut.axes[!d] == NO_AXIS && uniform_source(inst->args[side]) &&
           is_falling_bound(w, uniform_source(inst->args[side]), 1, inst->args[0]->type.shape[0], d);
}

/* ---- Instructions ---- */

static bool is_irregular(const Drift *drift)
{
    return drift->is_irregular[0] || drift->is_irregular[1];
}

static Drift drift_of_result(Survey *survey, const Inst *inst, Cut cut)
{
    const Type *type = inst->nresults ? &inst->results[0]->type : NULL;
    Drift drift = {0}, operands = {0};
    bool is_scalar = type && !type->rank && !inst->nblocks && inst->nresults == 1, uses_pieces = false;
    for (int i = 0; i < inst->nargs; i++) {
        const Drift *operand = operand_drift(survey, inst, i, cut);
        is_scalar &= !inst->args[i]->type.rank;
        operands.is_lost |= operand->is_lost;
        operands.is_pieced |= operand->is_pieced;
        uses_pieces |= has_drift(operand);
        for (int d = 0; d < DIRECTIONS; d++) {
            operands.is_irregular[d] |= drifts_along(operand, d);
            /* Only a view can make a tile of a scalar. */
            operands.is_lost |= drifts_along(operand, d) && !inst->args[i]->type.rank && cut.axes[d] == NO_AXIS &&
                                (!type || type->rank || inst->nresults > 1);
        }
    }
    if (type && uses_pieces && derive_drift(survey, inst, cut, &drift) && (is_scalar || !is_irregular(&drift))) {
        drift.derivation = FROM_PLAIN_OPERANDS;
        drift.is_lost = operands.is_lost && has_drift(&drift);
        drift.is_pieced = operands.is_pieced;
        return drift;
    }
    if (is_scalar)
        return operands;
    if (type && uses_pieces && has_clamped_bound(survey->w, inst, cut))
        return (Drift){.derivation = FROM_WIDER_BOUND};
    refuse_if(survey, operands.is_lost, DIFFERS);
    return (Drift){.is_pieced = inst->op != OP_LOAD && (operands.is_pieced || uses_pieces)};
}

static void set_drift(Survey *survey, const Value *value, Cut cut, Drift drift)
{
    if (!survey->w->drifts[value->id])
        survey->w->drifts[value->id] =
            NEW_ARRAY(survey->ctx, Drift, max_int(survey->w->cuts->wanted[value->id].count, 1));
    *find_drift(survey->w, value, cut) = drift;
}

static void survey_block(Survey *survey, const Block *block);

/* A combiner, or a block of a WHILE. It is copied as it is. */
static void survey_shared_block(Survey *survey, const Block *block)
{
    for (int i = 0; i < block->nparams; i++)
        refuse_if(survey, block->params[i]->type.rank, "a while loop carries tiles");
    for (int i = 0; !survey->obstacle && i < block->nparams; i++)
        set_drift(survey, block->params[i], WHOLE, (Drift){0});
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            survey_shared_block(survey, inst->blocks[i]);
        for (int i = 0; !survey->obstacle && i < inst->nargs; i++)
            refuse_if(survey, inst->args[i]->type.rank || has_drift(drift_of(survey->w, inst->args[i], WHOLE)),
                      "a while loop or the function of a reduction differs among the programs");
        for (int i = 0; i < inst->nresults; i++)
            refuse_if(survey, inst->results[i]->type.rank, "a while loop has tiles");
        for (int i = 0; !survey->obstacle && i < inst->nresults; i++)
            set_drift(survey, inst->results[i], WHOLE, (Drift){0});
    }
}

static void survey_computation(Survey *survey, const Inst *inst, Cut cut)
{
    const Widening *w = survey->w;
    Drift drift = drift_of_result(survey, inst, cut);
    for (int d = 0; d < DIRECTIONS; d++) {
        if (inst->op == OP_IOTA && cut.axes[d] != NO_AXIS)
            drift.by[d] = constant_drift(survey->ctx, -inst->results[0]->type.shape[0]);
        refuse_if(survey, inst->op == OP_DOT && w->along[d] && cut.axes[d] == NO_AXIS, "a dot would not grow");
    }
    drift = inst->results[0] == w->unmerged ? (Drift){0} : drift;
    for (int d = 0; d < DIRECTIONS; d++) {
        if (inst->results[0] == w->along[d]) {
            drift = (Drift){0};
            drift.by[d] = constant_drift(survey->ctx, 1);
        }
    }
    if (inst->op == OP_LOAD && is_in_loop(inst) && inst->results[0]->type.rank > 1) {
        const Drift *pointers = operand_drift(survey, inst, ARG_POINTER, cut);
        refuse_if(survey, has_drift(pointers) || pointers->is_pieced, "their tiles do not adjoin");
    }
    for (int i = 0; i < inst->nresults; i++)
        set_drift(survey, inst->results[i], cut, drift);
}

/* ---- Branches and loops ---- */

static int direction_of(const Drift *drift)
{
    return drifts_along(drift, 0) ? 0 : drifts_along(drift, 1) ? 1 : -1;
}

int disagreement(const Widening *w, const Inst *loop)
{
    int d = -1;
    for (int i = 0; i < FOR_CARRIED; i++)
        d = max_int(d, direction_of(drift_of(w, loop->args[i], WHOLE)));
    return d;
}

static void require_one_direction(Survey *survey, const Value *value, int d)
{
    const Drift *drift = drift_of(survey->w, value, WHOLE);
    refuse_if(survey, d >= 0 && (drift->is_lost || drifts_along(drift, !d)),
              "they disagree on a branch or a loop in both directions");
}

static void add_tests(Context *ctx, const Widening *w, Tests *tests, const Value *value, bool fails, int depth)
{
    const Inst *def = value->def;
    int d = direction_of(drift_of(w, value, WHOLE));
    if (d >= 0 && depth && defined_by(value, OP_XOR) && is_constant(def->args[1], 1)) {
        add_tests(ctx, w, tests, def->args[0], !fails, depth - 1);
    } else if (d >= 0 && depth && defined_by(value, fails ? OP_OR : OP_AND)) {
        for (int i = 0; i < 2; i++)
            add_tests(ctx, w, tests, def->args[i], fails, depth - 1);
    } else {
        int64_t left, right;
        bool is_for_a_prefix = d >= 0 && (defined_by(value, OP_LT) || defined_by(value, OP_LE)) &&
                               scalar_is_signed(def->args[0]->type.scalar) &&
                               is_small(drift_of(w, def->args[0], WHOLE), d, &left) &&
                               is_small(drift_of(w, def->args[1], WHOLE), d, &right) && (left > right) != fails;
        PUSH(ctx, *tests, (Test){value, fails, d, is_for_a_prefix});
    }
}

Tests list_tests(Context *ctx, const Widening *w, const Inst *choice, int block)
{
    Tests tests = {0};
    if (choice->blocks[block]->first->next)
        add_tests(ctx, w, &tests, choice->args[0], block, MAX_TEST_DEPTH);
    return tests;
}

static Cut only_cut(const Survey *survey, const Value *value)
{
    return survey->w->cuts->wanted[value->id].items[0];
}

/* What is passed to `to`, a result or a parameter, must be right as it stands. */
static void require_passable(Survey *survey, const Value *value, const Value *to)
{
    if (survey->obstacle)
        return;
    const Drift *drift = drift_of(survey->w, value, only_cut(survey, to));
    refuse_if(survey, value->type.rank ? drift->is_lost : has_drift(drift),
              "a branch or a loop gives something that differs among them");
}

static bool is_more_than_arithmetic(const Inst *inst)
{
    return inst->op != OP_YIELD && (!has_flag(inst, PURE) || inst->nblocks || inst->results[0]->type.rank);
}

bool is_selection(const Inst *choice)
{
    bool is_one =
        !any_inst(choice->blocks[0], is_more_than_arithmetic) && !any_inst(choice->blocks[1], is_more_than_arithmetic);
    for (int i = 0; i < choice->nresults; i++)
        is_one &= !choice->results[i]->type.rank;
    return is_one;
}

static void survey_selection(Survey *survey, const Inst *choice)
{
    for (int i = 0; i < 2; i++)
        survey_block(survey, choice->blocks[i]);
    for (int i = 0; !survey->obstacle && i < choice->nresults; i++) {
        Value *args[] = {choice->args[0], choice->blocks[0]->last->args[i], choice->blocks[1]->last->args[i]};
        Inst select = {.op = OP_SELECT, .nargs = 3, .args = args, .nresults = 1, .results = &choice->results[i]};
        survey_computation(survey, &select, WHOLE);
    }
}

static void survey_branches(Survey *survey, const Inst *choice)
{
    refuse_if(survey, choice->nresults && has_drift(drift_of(survey->w, choice->args[0], WHOLE)),
              "they disagree on a branch with results");
    for (int i = 0; i < 2; i++) {
        Tests tests = list_tests(survey->ctx, survey->w, choice, i);
        for (int j = 0; j < tests.count; j++)
            require_one_direction(survey, tests.items[j].value, tests.items[j].direction);
        survey_block(survey, choice->blocks[i]);
        for (int j = 0; j < choice->nresults; j++)
            require_passable(survey, choice->blocks[i]->last->args[j], choice->results[j]);
    }
    for (int i = 0; i < choice->nresults; i++)
        set_drift(survey, choice->results[i], only_cut(survey, choice->results[i]), (Drift){0});
}

/* A scalar that starts differently, or at another index, keeps its drift if every trip adds the same to it. */
static Drift drift_of_counter(Survey *survey, const Inst *loop, int i, int64_t step)
{
    Carried carried = loop_carried(loop);
    Drift drift = *drift_of(survey->w, carried.init[i], WHOLE), trips = {0};
    const Drift *start = drift_of(survey->w, loop->args[FOR_START], WHOLE);
    if (!has_drift(&drift) && !has_drift(start))
        return drift;
    const Inst *sum = carried.next[i]->def;
    bool is_counter = sum && (sum->op == OP_ADD || sum->op == OP_ADDPTR) && sum->args[0] == carried.param[i] &&
                      !scalar_is_float(sum->args[0]->type.scalar) &&
                      !block_within(sum->args[1]->block, loop->blocks[0]) &&
                      !has_drift(drift_of(survey->w, sum->args[1], WHOLE));
    for (int d = 0; d < DIRECTIONS; d++) {
        int64_t number;
        is_counter &= is_small(start, d, &number) && number >= 0;
        trips.by[d] = is_counter && number ? constant_drift(survey->ctx, (int)(number / step)) : NULL;
    }
    refuse_if(survey, !is_counter, "a loop carries a scalar that differs among them");
    if (is_counter)
        add_drift(survey->ctx, &drift, &trips, -1, sum->args[1]);
    drift.is_lost = has_drift(&drift);
    return drift;
}

/* The merged loop makes the trips of all its members, so these must have their indices in common. */
static bool are_in_step(const Survey *survey, const Inst *loop, int d, int64_t *step)
{
    const Value *start = loop->args[FOR_START];
    int64_t number;
    if (!constant_int(loop->args[FOR_STEP], step) || *step <= 0 || !scalar_is_signed(start->type.scalar))
        return false;
    if (is_small(drift_of(survey->w, start, WHOLE), d, &number))
        return number % *step == 0;
    return !(*step & (*step - 1)) && survey->facts[start->id].proved.zeros >= trailing_zeros((uint64_t)*step);
}

static void survey_loop(Survey *survey, const Inst *loop)
{
    Carried carried = loop_carried(loop);
    int d = disagreement(survey->w, loop);
    int64_t step = 1;
    for (int i = 0; i < FOR_CARRIED; i++)
        require_one_direction(survey, loop->args[i], d);
    refuse_if(survey, d >= 0 && !are_in_step(survey, loop, d, &step), "their loops have no trips in common");
    survey->w->stops_later |=
        !survey->w->has_uneven_trips && has_drift(drift_of(survey->w, loop->args[FOR_STOP], WHOLE));
    survey->w->has_uneven_trips |= d >= 0;
    set_drift(survey, loop->blocks[0]->params[0], WHOLE, (Drift){0});
    for (int i = 0; !survey->obstacle && i < carried.count; i++) {
        const Value *param = carried.param[i];
        Cut cut = only_cut(survey, param);
        Drift drift = param->type.rank ? (Drift){0} : drift_of_counter(survey, loop, i, step);
        set_drift(survey, param, cut, drift);
        if (param->type.rank)
            require_passable(survey, carried.init[i], param);
        /* It stops at another value for each member. */
        refuse_if(survey, d >= 0 && param->type.rank && cut.axes[d] == NO_AXIS, DIFFERS);
        if (d >= 0 && !param->type.rank)
            drift.is_irregular[d] = drift.is_lost = true;
        set_drift(survey, loop->results[i], cut, drift);
    }
    survey_block(survey, loop->blocks[0]);
    for (int i = 0; !survey->obstacle && i < carried.count; i++)
        if (carried.param[i]->type.rank || !has_drift(drift_of(survey->w, carried.param[i], WHOLE)))
            require_passable(survey, carried.next[i], carried.param[i]);
}

static void survey_while(Survey *survey, const Inst *loop)
{
    for (int i = 0; i < 2; i++)
        survey_shared_block(survey, loop->blocks[i]);
    /* It would run even if no member got there. */
    refuse_if(survey, is_in_loop(loop), "a while loop lies in another loop");
    for (int i = 0; !survey->obstacle && i < loop->nresults; i++) {
        require_passable(survey, loop->args[i], loop->results[i]);
        set_drift(survey, loop->results[i], WHOLE, (Drift){0});
    }
}

static void survey_inst(Survey *survey, const Inst *inst)
{
    if (inst->op == OP_IF) {
        (is_selection(inst) ? survey_selection : survey_branches)(survey, inst);
    } else if (is_loop(inst)) {
        (inst->op == OP_FOR ? survey_loop : survey_while)(survey, inst);
    } else if (is_cut_as_store(inst)) {
        Cut cut = cut_of_store(survey->w->cuts, inst);
        for (int d = 0; d < DIRECTIONS; d++)
            refuse_if(survey, inst->op == OP_ATOMIC && survey->w->along[d] && cut.axes[d] == NO_AXIS,
                      "each has an atomic of its own, with no axis along which to grow");
        drift_of_result(survey, inst, cut);
    } else if (inst->nresults) {
        const CutList *list = &survey->w->cuts->wanted[inst->results[0]->id];
        for (int i = 0; i < list->count; i++)
            survey_computation(survey, inst, list->items[i]);
        if (inst->nblocks)
            survey_shared_block(survey, inst->blocks[0]);
    }
}

static void survey_block(Survey *survey, const Block *block)
{
    for (const Inst *inst = block->first; inst && !survey->obstacle; inst = inst->next)
        survey_inst(survey, inst);
}

const char *find_drifts(const Kernel *kernel, const ValueFacts *facts, Widening *w)
{
    Survey survey = {kernel->ctx, w, facts, NULL};
    w->drifts = NEW_ARRAY(kernel->ctx, Drift *, kernel->nvalues);
    for (int i = 0; i < kernel->body->nparams; i++)
        set_drift(&survey, kernel->body->params[i], WHOLE, (Drift){0});
    survey_block(&survey, kernel->body);
    return survey.obstacle;
}
