/* One CTA runs several programs on larger tiles (schedule/widening.h). An instruction is built once for each cut in
 * which it is wanted, plainly and, if it drifts, in pieces too. Removing dead code leaves what is needed.
 *
 * Members are masked off if they lie outside the box, or would not have taken a branch or made a trip. */
#include "gpu/schedule/widening.h"
#include "gpu/transform/rings.h"
#include "opt/opt.h"

enum { MAX_OFFSET_DEPTH = 8 };

/* Which members of one direction are running. */
typedef struct {
    Value *each[MOST_MEMBERS];
    Value *count; /* an i32, if they are the first so many; else NULL */
    Value *any;
} Active;

/* A value in one cut. */
typedef struct {
    Value *plain;
    Value *right;    /* of a tile; NULL if it is lost */
    Value **members; /* of a scalar that drifts, row by row; likewise */
} Forms;

typedef struct {
    const Schedule *s;
    const Widening *w;
    Forms **forms;                  /* by id, one for each cut that is wanted */
    Value *firsts[MAX_COORDINATES]; /* the first member's coordinates, */
    Value *has_box;                 /* unless this is false, and the program is as it was launched */
    Active active[DIRECTIONS];
} Widener;

static Forms *forms_of(const Rewriter *r, const Value *old, Cut cut)
{
    const Widener *p = r->data;
    const CutList *list = &p->w->cuts->wanted[old->id];
    if (!p->forms[old->id])
        p->forms[old->id] = NEW_ARRAY(p->s->ctx, Forms, max_int(list->count, 1));
    Forms *forms = &p->forms[old->id][old->type.rank ? find_cut(list, cut) : 0];
    if (!old->type.rank)
        forms->plain = forms->right = r->replacement[old->id];
    return forms;
}

static void define(Rewriter *r, const Value *old, Cut cut, Value *plain, Value *right)
{
    rewrite_as(r, old, plain);
    *forms_of(r, old, cut) = (Forms){plain, right, NULL};
}

static Value *member_of(const Rewriter *r, const Value *old, int row, int column)
{
    const Forms *forms = forms_of(r, old, WHOLE);
    return forms->members ? forms->members[row * ((Widener *)r->data)->w->members[1] + column] : forms->plain;
}

static Value *member_along(const Rewriter *r, const Value *old, int d, int j)
{
    return member_of(r, old, d ? 0 : j, d ? j : 0);
}

static Value *spread(Builder *b, Value *x, const Type *type)
{
    return build_broadcast(b, x, type->rank, type->shape);
}

/* ---- Pieces and masks ---- */

/* A tile whose `count` runs along the axis are those of the `pieces`, which are scalars or tiles like it. */
static Value *piece_together(Builder *b, Value *const *pieces, int count, const Type *type, int axis)
{
    Value *tile = spread(b, pieces[0], type), *index = build_iota(b, type->shape[axis]);
    for (int j = 1; j < count; j++) {
        Value *is_earlier = build_with_int(b, OP_LT, index, j * type->shape[axis] / count);
        is_earlier = build_along_axis(b, is_earlier, axis, type->rank, type->shape);
        tile = build_select(b, is_earlier, tile, spread(b, pieces[j], type));
    }
    return tile;
}

static Value *piece_scalar(Rewriter *r, const Value *old, const Type *type, Cut cut)
{
    const Widening *w = ((Widener *)r->data)->w;
    Value *rows[MOST_MEMBERS], *row[MOST_MEMBERS];
    int counts[DIRECTIONS];
    for (int d = 0; d < DIRECTIONS; d++)
        counts[d] = cut.axes[d] == NO_AXIS ? 1 : w->members[d];
    for (int i = 0; i < counts[0]; i++) {
        for (int j = 0; j < counts[1]; j++)
            row[j] = member_of(r, old, i, j);
        rows[i] = piece_together(&r->b, row, counts[1], type, max_int(cut.axes[1], 0));
    }
    return piece_together(&r->b, rows, counts[0], type, max_int(cut.axes[0], 0));
}

static Value *active_elements(Rewriter *r, int d, const Type *type, int axis)
{
    const Widener *p = r->data;
    const Active *active = &p->active[d];
    Builder *b = &r->b;
    int members = p->w->members[d];
    if (axis == NO_AXIS || members == 1)
        return spread(b, active->any, type);
    if (!active->count)
        return piece_together(b, active->each, members, type, axis);
    Value *factors[] = {active->count, build_int(b, active->count->type, type->shape[axis] / members)};
    Value *end = build(b, OP_MUL, factors[0]->type, 2, factors, &(Attr){.likely = true});
    Value *index = build_iota(b, type->shape[axis]);
    return build_along_axis(b, build_binary(b, OP_LT, index, spread(b, end, &index->type)), axis, type->rank,
                            type->shape);
}

static void mask_inactive(Rewriter *r, const Inst *inst, Value **args, Cut cut)
{
    for (int d = 0; d < DIRECTIONS && (inst->op == OP_LOAD || is_cut_as_store(inst)); d++) {
        Value *active = active_elements(r, d, &args[ARG_MASK]->type, cut.axes[d]);
        args[ARG_MASK] = build_binary(&r->b, OP_AND, args[ARG_MASK], active);
    }
}

/* Those that are running and have their condition. */
static Active restricted(Builder *b, const Active *outer, int members, Value *const *conditions, bool are_first)
{
    Active active = {.any = build_int(b, scalar_type(TY_I1), 0)};
    Value *count = build_int(b, scalar_type(TY_I32), 0);
    for (int j = 0; j < members; j++) {
        active.each[j] = build_binary(b, OP_AND, outer->each[j], conditions[j]);
        active.any = build_binary(b, OP_OR, active.any, active.each[j]);
        count = build_binary(b, OP_ADD, count, build_cast(b, active.each[j], TY_I32));
    }
    active.count = are_first && outer->count ? count : NULL;
    return active;
}

/* ---- Scalars ---- */

static void build_members(Rewriter *r, const Inst *inst, const Drift *drift)
{
    const Widener *p = r->data;
    const Value *old = inst->results[0];
    Builder *b = &r->b;
    int columns = p->w->members[1], count = p->w->members[0] * columns;
    Value **members = NEW_ARRAY(p->s->ctx, Value *, count), **args = NEW_ARRAY(p->s->ctx, Value *, inst->nargs);
    for (int n = 0; n < count; n++) {
        int at[] = {drifts_along(drift, 0) ? n / columns : 0, drifts_along(drift, 1) ? n % columns : 0};
        if (at[0] * columns + at[1] < n) {
            members[n] = members[at[0] * columns + at[1]];
            continue;
        }
        for (int i = 0; i < inst->nargs; i++)
            args[i] = member_of(r, inst->args[i], at[0], at[1]);
        for (int d = 0; inst->op == OP_LOAD && d < DIRECTIONS; d++)
            args[ARG_MASK] = build_binary(b, OP_AND, args[ARG_MASK],
                                          drifts_along(drift, d) ? p->active[d].each[at[d]] : p->active[d].any);
        members[n] = build(b, inst->op, old->type, inst->nargs, args, &inst->attr);
    }
    define(r, old, WHOLE, members[0], members[0]);
    forms_of(r, old, WHOLE)->members = members;
}

static bool define_coordinate(Rewriter *r, Inst *inst)
{
    const Widener *p = r->data;
    const Value *old = inst->results[0];
    Builder *b = &r->b;
    int i = 0, columns = p->w->members[1];
    while (i < p->s->coordinates.count && p->w->coordinates[i] != old)
        i++;
    if (i == p->s->coordinates.count)
        return false;
    Value *first = build_select(b, p->has_box, build_cast(b, p->firsts[i], old->type.scalar), rewritten(r, old));
    Value **members = NEW_ARRAY(p->s->ctx, Value *, p->w->members[0] * columns);
    for (int n = 0; n < p->w->members[0] * columns; n++)
        members[n] = build_with_int(b, OP_ADD, first,
                                    old == p->w->along[0]   ? n / columns
                                    : old == p->w->along[1] ? n % columns
                                                            : 0);
    define(r, old, WHOLE, first, first);
    forms_of(r, old, WHOLE)->members = members;
    return true;
}

/* ---- Tiles ---- */

/* An offset from the first member's pointer may need more bits than that from each member's own. */
static Value *wide_offset(Rewriter *r, const Value *old, Cut cut, int depth)
{
    const Widening *w = ((Widener *)r->data)->w;
    const Inst *def = old->def;
    Value *plain = forms_of(r, old, cut)->plain, *args[2];
    if (!depth || !old->type.rank || old->type.scalar == TY_I64 || !has_drift(drift_of(w, old, cut)) ||
        def->op == OP_IOTA || def->op == OP_CAST)
        return build_cast(&r->b, plain, TY_I64);
    for (int i = 0; i < def->nargs; i++)
        args[i] = wide_offset(r, def->args[i], cut_of_operand(w->cuts, def, i, cut), depth - 1);
    return build(&r->b, def->op, with_scalar(plain->type, TY_I64), def->nargs, args, &def->attr);
}

static Value *wider_bound(Rewriter *r, const Value *old, int d)
{
    const Widening *w = ((Widener *)r->data)->w;
    const Inst *def = old->def;
    if (!drift_of(w, old, WHOLE)->is_irregular[d])
        return rewritten(r, old);
    Value *args[] = {wider_bound(r, def->args[0], d), NULL};
    if (def->nargs > 1)
        args[1] = build_with_int(&r->b, OP_MUL, rewritten(r, def->args[1]), w->members[d]);
    return build(&r->b, def->op, old->type, def->nargs, args, &def->attr);
}

static Value *build_plainly(Rewriter *r, const Inst *inst, Cut cut, Derivation derivation)
{
    const Widening *w = ((Widener *)r->data)->w;
    Type type = wide_type(w, inst->results[0]->type, cut);
    Value **args = NEW_ARRAY(r->b.kernel->ctx, Value *, inst->nargs);
    for (int i = 0; i < inst->nargs; i++)
        args[i] = forms_of(r, inst->args[i], cut_of_operand(w->cuts, inst, i, cut))->plain;
    if (inst->op == OP_ADDPTR && type.rank && has_drift(drift_of(w, inst->args[1], cut)))
        args[1] = wide_offset(r, inst->args[1], cut, MAX_OFFSET_DEPTH);
    if (derivation == FROM_WIDER_BOUND) {
        int side = bound_operand(inst);
        args[side] = spread(&r->b, wider_bound(r, uniform_source(inst->args[side]), cut.axes[0] == NO_AXIS), &type);
    }
    return build(&r->b, inst->op, type, inst->nargs, args, &inst->attr);
}

static Value **right_operands(Rewriter *r, const Inst *inst, Cut cut)
{
    const Widening *w = ((Widener *)r->data)->w;
    Value **args = NEW_ARRAY(r->b.kernel->ctx, Value *, inst->nargs);
    for (int i = 0; i < inst->nargs; i++)
        args[i] = forms_of(r, inst->args[i], cut_of_operand(w->cuts, inst, i, cut))->right;
    mask_inactive(r, inst, args, cut);
    return args;
}

static Value *build_rightly(Rewriter *r, const Inst *inst, Cut cut)
{
    const Widening *w = ((Widener *)r->data)->w;
    const Type *old = &inst->results[0]->type;
    Type type = wide_type(w, *old, cut);
    if (inst->op == OP_IOTA)
        return build_with_int(&r->b, OP_AND, build_iota(&r->b, type.shape[0]), old->shape[0] - 1);
    if (has_flag(inst, VIEW) && !inst->args[0]->type.rank && has_drift(drift_of(w, inst->args[0], WHOLE)))
        return piece_scalar(r, inst->args[0], &type, cut);
    return build(&r->b, inst->op, type, inst->nargs, right_operands(r, inst, cut), &inst->attr);
}

static Block *copy_shared_block(Rewriter *r, const Block *old, Block *outer)
{
    RewriteRule *rule = r->rule;
    r->rule = NULL;
    Block *block = copy_block(r, old, outer);
    r->rule = rule;
    return block;
}

static void build_several_results(Rewriter *r, const Inst *inst, Cut cut)
{
    const Widening *w = ((Widener *)r->data)->w;
    Type *types = NEW_ARRAY(r->b.kernel->ctx, Type, inst->nresults);
    for (int i = 0; i < inst->nresults; i++)
        types[i] = wide_type(w, inst->results[i]->type, cut);
    Block *blocks[2] = {0};
    for (int i = 0; i < inst->nblocks; i++)
        blocks[i] = copy_shared_block(r, inst->blocks[i], i ? blocks[0] : r->b.block);
    Inst *made =
        build_inst(&r->b, inst->op, inst->nargs, right_operands(r, inst, cut), inst->nresults, types, &inst->attr);
    for (int i = 0; i < inst->nblocks; i++)
        attach_block(made, blocks[i]);
    for (int i = 0; i < inst->nresults; i++)
        define(r, inst->results[i], cut, made->results[i], made->results[i]);
}

static void build_in_cut(Rewriter *r, const Inst *inst, Cut cut)
{
    const Value *old = inst->results[0];
    const Drift *drift = drift_of(((Widener *)r->data)->w, old, cut);
    if (inst->nblocks || inst->nresults > 1) {
        build_several_results(r, inst, cut);
    } else if (!old->type.rank && has_drift(drift) && !drift->is_lost) {
        build_members(r, inst, drift);
    } else if (!has_drift(drift) && (inst->op != OP_IOTA && drift->derivation == FROM_RIGHT_OPERANDS)) {
        Value *right = build_rightly(r, inst, cut);
        define(r, old, cut, right, right);
    } else {
        Value *plain = build_plainly(r, inst, cut, drift->derivation);
        define(r, old, cut, plain, !has_drift(drift) ? plain : drift->is_lost ? NULL : build_rightly(r, inst, cut));
    }
}

/* ---- Branches ---- */

static Cut only_cut(const Rewriter *r, const Value *old)
{
    return ((const Widener *)r->data)->w->cuts->wanted[old->id].items[0];
}

/* The values that become the results of `control`. */
static Values passed_values(const Rewriter *r, Value *const *old, const Inst *control)
{
    Values values = {0};
    for (int i = 0; i < control->nresults; i++)
        PUSH(r->b.kernel->ctx, values, forms_of(r, old[i], only_cut(r, control->results[i]))->right);
    return values;
}

static void define_all(Rewriter *r, int count, Value *const *old, Value *const *made)
{
    for (int i = 0; i < count; i++)
        define(r, old[i], only_cut(r, old[i]), made[i], made[i]);
}

/* Either block may be NULL. */
static void build_branches(Rewriter *r, const Inst *choice, Value *condition, const Block *const *old)
{
    Builder *b = &r->b;
    Block *outer = b->block, *blocks[2];
    Values yielded = {0};
    for (int i = 0; i < 2; i++) {
        b->block = blocks[i] = new_block(b->kernel, outer, 0, NULL);
        if (old[i]) {
            rewrite_contents(r, old[i]);
            yielded = passed_values(r, old[i]->last->args, choice);
        }
        build_yield(b, yielded.count, yielded.items);
    }
    b->block = outer;
    Inst *made = build_inst(b, OP_IF, 1, &condition, yielded.count, types_of(b->kernel->ctx, &yielded), &choice->attr);
    attach_block(made, blocks[0]);
    attach_block(made, blocks[1]);
    define_all(r, choice->nresults, choice->results, made->results);
}

static void widen_selection(Rewriter *r, const Inst *choice)
{
    for (int i = 0; i < 2; i++)
        rewrite_contents(r, choice->blocks[i]);
    for (int i = 0; i < choice->nresults; i++) {
        Value *args[] = {choice->args[0], choice->blocks[0]->last->args[i], choice->blocks[1]->last->args[i]};
        build_in_cut(r,
                     &(Inst){.op = OP_SELECT, .nargs = 3, .args = args, .nresults = 1, .results = &choice->results[i]},
                     WHOLE);
    }
}

/* Masks off the members that fail, and gives whether any is left. */
static Value *apply_test(Rewriter *r, const Test *test)
{
    Widener *p = r->data;
    int d = test->direction;
    if (d < 0)
        return build_with_int(&r->b, OP_XOR, rewritten(r, test->value), test->fails);
    Value *conditions[MOST_MEMBERS];
    for (int j = 0; j < p->w->members[d]; j++)
        conditions[j] = build_with_int(&r->b, OP_XOR, member_along(r, test->value, d, j), test->fails);
    p->active[d] = restricted(&r->b, &p->active[d], p->w->members[d], conditions, test->is_for_a_prefix);
    Value *any = p->active[d].any;
    p->active[d].any = build_int(&r->b, any->type, 1);
    return any;
}

/* Where members disagree, each block runs if any of them would run it. */
static void widen_branches(Rewriter *r, const Inst *choice)
{
    Widener *p = r->data, outer = *p;
    if (!has_drift(drift_of(p->w, choice->args[0], WHOLE))) {
        build_branches(r, choice, rewritten(r, choice->args[0]),
                       (const Block *[]){choice->blocks[0], choice->blocks[1]});
        return;
    }
    for (int i = 0; i < 2; i++) {
        Tests tests = list_tests(p->s->ctx, p->w, choice, i);
        Value *runs = build_int(&r->b, scalar_type(TY_I1), 1);
        for (int j = 0; j < tests.count; j++)
            runs = build_binary(&r->b, OP_AND, runs, apply_test(r, &tests.items[j]));
        if (tests.count)
            build_branches(r, choice, runs, (const Block *[]){choice->blocks[i], NULL});
        *p = outer;
    }
}

/* ---- Loops ---- */

static void mask_trip(Rewriter *r, const Inst *loop, int d, Value *index)
{
    Widener *p = r->data;
    Builder *b = &r->b;
    bool starts_together = !has_drift(drift_of(p->w, loop->args[FOR_START], WHOLE));
    Value *conditions[MOST_MEMBERS], *any = p->active[d].any;
    for (int j = 0; j < p->w->members[d]; j++) {
        conditions[j] = build_binary(b, OP_LT, index, member_along(r, loop->args[FOR_STOP], d, j));
        if (!starts_together)
            conditions[j] = build_binary(b, OP_AND, conditions[j],
                                         build_binary(b, OP_LE, member_along(r, loop->args[FOR_START], d, j), index));
    }
    p->active[d] = restricted(b, &p->active[d], p->w->members[d], conditions, false);
    p->active[d].any = starts_together ? any : p->active[d].any;
}

/* With a direction, members that would not have made a trip keep what they carry. */
static Values build_trips(Rewriter *r, const Inst *loop, Value *start, Value *stop, Values state, int d)
{
    Widener *p = r->data, outer = *p;
    Builder *b = &r->b;
    Carried carried = loop_carried(loop);
    Values args = {0};
    for (int i = 0; i < loop->nargs; i++)
        PUSH(p->s->ctx, args,
             i == FOR_START  ? start
             : i == FOR_STOP ? stop
             : i == FOR_STEP ? rewritten(r, loop->args[i])
                             : state.items[i - FOR_CARRIED]);
    Value **params = open_for(b, &args)->params;
    define_all(r, 1 + carried.count, loop->blocks[0]->params, params);
    if (d >= 0)
        mask_trip(r, loop, d, params[0]);
    rewrite_contents(r, loop->blocks[0]);
    Values next = passed_values(r, carried.next, loop);
    for (int i = 0; d >= 0 && i < carried.count; i++) {
        if (!next.items[i]->type.rank)
            continue;
        Value *is_made = active_elements(r, d, &next.items[i]->type, only_cut(r, carried.param[i]).axes[d]);
        next.items[i] = build_select(b, is_made, next.items[i], params[1 + i]);
    }
    *p = outer;
    return (Values){.items = close_for(b, &args, &next, loop->attr.stages), .count = carried.count};
}

/* The least or the greatest bound of the running members. `none` stands for that of any other. */
static Value *extreme_bound(Rewriter *r, const Value *old, int d, Op op, Value *none)
{
    const Widener *p = r->data;
    Value *extreme = none;
    for (int j = 0; j < p->w->members[d]; j++)
        extreme = build_binary(&r->b, op, extreme,
                               build_select(&r->b, p->active[d].each[j], member_along(r, old, d, j), none));
    return extreme;
}

/* If the members start together, the trips that all of them make need no masks. */
static void widen_loop(Rewriter *r, const Inst *loop)
{
    const Widening *w = ((Widener *)r->data)->w;
    Builder *b = &r->b;
    const Drift *starts = drift_of(w, loop->args[FOR_START], WHOLE);
    int d = disagreement(w, loop);
    Value *start = rewritten(r, loop->args[FOR_START]), *stop = rewritten(r, loop->args[FOR_STOP]);
    Values state = passed_values(r, loop->args + FOR_CARRIED, loop);
    if (d >= 0)
        stop = extreme_bound(r, loop->args[FOR_STOP], d, OP_MAX, start);
    if (d >= 0 && has_drift(starts)) {
        start = extreme_bound(r, loop->args[FOR_START], d, OP_MIN, start);
    } else if (d >= 0) {
        Value *step = rewritten(r, loop->args[FOR_STEP]);
        Value *common = build_binary(b, OP_MAX, extreme_bound(r, loop->args[FOR_STOP], d, OP_MIN, stop), start);
        Value *trips = build_binary(b, OP_SUB, common, start);
        trips = build_binary(b, OP_DIV, build_binary(b, OP_ADD, trips, build_with_int(b, OP_SUB, step, 1)), step);
        state = build_trips(r, loop, start, common, state, -1);
        start = build_binary(b, OP_ADD, start, build_binary(b, OP_MUL, trips, step));
    }
    define_all(r, loop->nresults, loop->results, build_trips(r, loop, start, stop, state, d).items);
}

/* ---- The merged program's place in the box ---- */

static Value *launched(Builder *b, int axis)
{
    return build(b, OP_LAUNCHED, scalar_type(TY_I32), 0, NULL, &(Attr){.axis = axis});
}

/* Gives `*number % by`, and leaves the quotient. */
static Value *take_digit(Builder *b, Value **number, Value *by)
{
    Value *quotient = build_binary(b, OP_DIV, *number, by);
    Value *digit = build_binary(b, OP_SUB, *number, build_binary(b, OP_MUL, quotient, by));
    *number = quotient;
    return digit;
}

/* Which of the first two coordinates changes from one merged program to the next. Neighbours share the larger operand,
 * or if they are uneven, have the same length. */
static int fastest_coordinate(const Widening *w)
{
    return w->has_uneven_trips || (w->along[0] ? w->is_tall : !w->is_tall);
}

/* Tiles go across narrow bands, so that those which run at once share operands in L2. The longest go first. */
static void place_in_box(Builder *b, const Widener *p, Value *const *counts, Value **places)
{
    const Coordinates *c = &p->s->coordinates;
    Value *number =
        build(b, OP_PROGRAM_ID, scalar_type(TY_I32), 0, NULL, &(Attr){.axis = trailing_zeros((uint64_t)c->axes)});
    number = build_cast(b, number, TY_U32);
    if (c->count > 1) {
        int width = tuning_of(p->s)->widen.band, fast = fastest_coordinate(p->w), slow = !fast;
        Value *band = c->count > 2 ? take_digit(b, &number, build_binary(b, OP_MUL, counts[0], counts[1])) : number;
        places[slow] = take_digit(b, &band, build_with_int(b, OP_MUL, counts[slow], width));
        Value *first = build_with_int(b, OP_MUL, band, width);
        Value *across = build_with_int(b, OP_MIN, build_binary(b, OP_SUB, counts[fast], first), width);
        places[fast] = build_binary(b, OP_ADD, first, take_digit(b, &places[slow], across));
    }
    for (int i = c->count > 1 ? 2 : 0; i < c->count; i++)
        places[i] = i == c->count - 1 ? number : take_digit(b, &number, counts[i]);
    if (p->w->stops_later)
        places[0] = build_binary(b, OP_SUB, build_with_int(b, OP_SUB, counts[0], 1), places[0]);
}

/* A launch takes an alternative only if it has a box. Where this schedule is forced, there may be none. */
static void locate_members(Builder *b, Widener *p)
{
    const Coordinates *c = &p->s->coordinates;
    Value *counts[MAX_COORDINATES], *yes = build_int(b, scalar_type(TY_I1), 1);
    p->has_box = p->s->options->alternative ? yes : build_with_int(b, OP_NE, launched(b, 3), 0);
    for (int i = 0; i < c->count; i++) {
        Value *last = build_with_int(b, OP_ADD, build_cast(b, launched(b, 3 + i), TY_U32), c->merged[i] - 1);
        counts[i] = build_with_int(b, OP_SHR, last, trailing_zeros((uint64_t)c->merged[i]));
    }
    place_in_box(b, p, counts, p->firsts);
    for (int i = 0; i < c->count; i++) {
        Value *place = build_cast(b, build_with_int(b, OP_AND, p->firsts[i], MAX_BOX_PROGRAMS - 1), TY_I32);
        p->firsts[i] = build_with_int(b, OP_MUL, place, c->merged[i]);
    }
    for (int d = 0, i = 0; d < DIRECTIONS; i += p->w->along[d++] != NULL) {
        Value *count = build_int(b, scalar_type(TY_I32), 1);
        if (p->w->along[d]) {
            Value *left = build_binary(b, OP_SUB, launched(b, 3 + i), p->firsts[i]);
            count = build_binary(b, OP_MAX, build_with_int(b, OP_MIN, left, p->w->members[d]), count);
        }
        p->active[d] = (Active){.each = {yes}, .count = count, .any = yes};
        for (int j = 1; j < p->w->members[d]; j++)
            p->active[d].each[j] = build_binary(b, OP_LT, build_int(b, count->type, j), count);
    }
}

static bool widen_inst(Rewriter *r, Inst *inst)
{
    Widener *p = r->data;
    if (!p->has_box)
        locate_members(&r->b, p);
    if (inst->op == OP_IF || inst->op == OP_FOR) {
        (inst->op == OP_FOR ? widen_loop : is_selection(inst) ? widen_selection : widen_branches)(r, inst);
    } else if (inst->op == OP_WHILE) {
        build_several_results(r, inst, WHOLE);
    } else if (is_cut_as_store(inst)) {
        Value **args = right_operands(r, inst, cut_of_store(p->w->cuts, inst));
        build_inst(&r->b, inst->op, inst->nargs, args, inst->nresults, &args[ARG_VALUE]->type, &inst->attr);
    } else if (inst->op == OP_NUM_PROGRAMS) {
        rewrite_as(r, inst->results[0], launched(&r->b, inst->attr.axis));
    } else if (inst->nresults) {
        const CutList *list = &p->w->cuts->wanted[inst->results[0]->id];
        for (int i = 0; i < list->count; i++)
            build_in_cut(r, inst, list->items[i]);
        define_coordinate(r, inst);
    }
    return true;
}

void widen_programs(Kernel *kernel, Schedule *s)
{
    if (!s->fit.widening)
        return;
    rewrite_kernel(kernel, widen_inst,
                   &(Widener){s, s->fit.widening, .forms = NEW_ARRAY(s->ctx, Forms *, kernel->nvalues)});
    remove_dead_code(kernel);
    transpose_dots(kernel, s);
    hoist_invariants(kernel);
    remove_dead_code(kernel);
}
