/* A run-time loop carries every tile in every variable that its text assigns to, so its body is evaluated only once.
 * What turns out not to change, such as the base of a block pointer, is dropped with the dead code.
 *
 * The flags of an early exit are false whenever a trip begins, so the body never reads them and they are added to what
 * is carried afterwards. A `for` that needs them becomes a WHILE.
 *
 * The body is evaluated again only if it changed a variable that held a compile-time constant, which Triton refuses. */
#include "front/loop.h"

#include "front/constant.h"
#include "front/describe.h"
#include "front/expression.h"
#include "front/flow.h"
#include "front/operators.h"
#include "front/statement.h"
#include "front/tile.h"

typedef VEC(Value *) Values;

typedef struct {
    Evaluator *ev;
    const Node *node;
    const Loc *loc;
    Bindings carried; /* with their objects on entry */

    /* Of a `for`: */
    Object *start, *stop, *step;
    const DType *index_dtype;
    int stages;
    Variable *target;

    /* Of a `while` whose test has a `:=`. Its outcome is found before the loop and after each trip, and carried, so
     * that what the test assigns outlives the loop. */
    Variable *outcome;

    /* `head` has the parameters. It is `body` itself in a FOR, and the test in a WHILE. */
    Block *head, *body;
    Values initial, next; /* one for each parameter, but for the index of a FOR */
} Loop;

static void carry(Evaluator *ev, Loop *loop, Variable *variable)
{
    if (variable && is_readable(variable->object) && first_visit(ev, variable))
        PUSH(ev->ctx, loop->carried, (Binding){variable, variable->object});
}

static void carry_target(Evaluator *ev, Loop *loop, const Node *target)
{
    if (target->kind == NODE_NAME)
        carry(ev, loop, find_variable(ev->frame, target->text));
    else if (target->kind == NODE_STARRED)
        carry_target(ev, loop, target->value);
    for (int i = 0; i < target->items.count; i++)
        carry_target(ev, loop, target->items.nodes[i]);
}

static void carry_named(const Node *target, void *data)
{
    Loop *loop = data;
    carry_target(loop->ev, loop, target);
}

static void carry_assigned(Evaluator *ev, Loop *loop, NodeList statements)
{
    for (int i = 0; i < statements.count; i++) {
        const Node *node = statements.nodes[i];
        if (node->target)
            carry_target(ev, loop, node->target);
        for (int j = 0; j < node->items.count && (node->kind == NODE_ASSIGN || node->kind == NODE_DELETE); j++)
            carry_target(ev, loop, node->items.nodes[j]);
        visit_named_targets(node, carry_named, loop);
        carry_assigned(ev, loop, node->body);
        carry_assigned(ev, loop, node->orelse);
    }
}

bool has_exit(NodeList statements, bool counts_break)
{
    for (int i = 0; i < statements.count; i++) {
        const Node *node = statements.nodes[i];
        if (node->kind == NODE_RETURN || (node->kind == NODE_BREAK && counts_break) ||
            has_exit(node->body, counts_break && node->kind == NODE_IF) || has_exit(node->orelse, counts_break))
            return true;
    }
    return false;
}

static void find_carried(Evaluator *ev, Loop *loop)
{
    begin_visits(ev);
    carry_assigned(ev, loop, loop->node->body);
    visit_named_targets(loop->node->test, carry_named, loop);
    carry(ev, loop, loop->target);
    carry(ev, loop, loop->outcome);
    /* The test of a `while` reads this, and is evaluated before the body. */
    if (!loop->target && has_exit(loop->node->body, true))
        PUSH(ev->ctx, loop->carried, (Binding){&ev->frame->stopping, int_tile(ev, TY_I1, 0)});
}

/* Append the values of the tiles in `object`, which has been found to fit `entry`. */
static void flatten(Evaluator *ev, Values *values, const Object *entry, Object *object)
{
    if (is_tile(entry))
        PUSH(ev->ctx, *values, broadcast_tile(ev, convert(ev, object, entry->dtype), tile_shape(entry))->value);
    for (int i = 0; i < entry->count; i++)
        flatten(ev, values, entry->items[i], object->items[i]);
}

static Object *take_value(Evaluator *ev, Object *leaf, void *data)
{
    Value ***next = data;
    return is_tile(leaf) ? new_tile(ev, *(*next)++, leaf->dtype) : leaf;
}

static void bind_carried(Evaluator *ev, const Loop *loop, Value **values)
{
    for (int i = 0; i < loop->carried.count; i++) {
        Binding entry = loop->carried.items[i];
        bind(ev, entry.variable, map_leaves(ev, entry.object, take_value, &values));
    }
}

/* What must enter the loop if `next` is to go round it: `entry` itself, a wider object, or NULL if none will do. */
static Object *widen(Evaluator *ev, Object *entry, Object *next)
{
    if (same_object(entry, next))
        return entry;
    if (is_tile(entry) && is_tile(next)) {
        if (ev->lanes && dtype_equal(entry->dtype, next->dtype))
            return broadcast_tile(ev, entry, common_shape(ev, tile_shape(entry), tile_shape(next)));
        return same_tile_type(entry, next) ? entry : NULL;
    }
    if (is_tile(entry) && is_number(next))
        return number_like(ev, next, entry) ? entry : NULL;
    if (is_number(entry) && is_number(next))
        return convert(ev, entry, common_dtype(ev, NUMBERS_STRONG, 2, (Object *[]){entry, next}));
    if (is_number(entry) && is_tile(next))
        return number_like(ev, entry, next);
    if (!same_form(entry, next))
        return NULL;
    Object **items = NEW_ARRAY(ev->ctx, Object *, entry->count);
    bool changed = false;
    for (int i = 0; i < entry->count; i++) {
        items[i] = widen(ev, entry->items[i], next->items[i]);
        if (!items[i])
            return NULL;
        changed |= items[i] != entry->items[i];
    }
    return changed ? with_items(ev, entry, items) : entry;
}

static _Noreturn void reject_change(Evaluator *ev, Binding entry, Object *next)
{
    const char *after = !next ? "deleted" : next->kind == OBJ_CONFLICT ? next->text : describe(ev, next);
    reject(ev, "the loop-carried variable '%s' must keep its type, but it is %s before the loop and %s in it",
           entry.variable->name, describe(ev, entry.object), after);
}

/* Call in the block around the loop, with the variables as the body left them. Returns whether any was widened. */
static bool widen_carried(Evaluator *ev, Loop *loop)
{
    bool widened = false;
    for (int i = 0; i < loop->carried.count; i++) {
        Binding *entry = &loop->carried.items[i];
        Object *next = entry->variable->object;
        Object *wide = next ? widen(ev, entry->object, next) : NULL;
        if (!wide)
            reject_change(ev, *entry, next);
        widened |= wide != entry->object;
        entry->object = wide;
    }
    return widened;
}

/* One trip. Afterwards `leaving` is what `stopping` is. */
static void run_body(Evaluator *ev, NodeList body)
{
    Frame *frame = ev->frame;
    int guards = frame->guards.count;
    frame->loop_depth++;
    run_statements(ev, body);
    frame->loop_depth--;
    close_guards(ev, guards);
    bind(ev, &frame->leaving, frame->stopping.object);
}

/* Only a `return` reaches beyond the loop. */
static void finish_loop(Evaluator *ev)
{
    Frame *frame = ev->frame;
    bind(ev, &frame->leaving, frame->returning.object);
    bind(ev, &frame->stopping, frame->returning.object);
}

static void check_loop_syntax(Evaluator *ev, const Node *node)
{
    locate(ev, node);
    if (node->is_async || node->orelse.count)
        reject(ev, "'%s' on a loop is not supported in a kernel", node->is_async ? "async" : "else");
}

/* Computed without overflow, whatever the bounds. */
static Object *trip_count(Evaluator *ev, const Loop *loop)
{
    const DType *counter = number_dtype(int_scalar(dtype_bits(loop->start->dtype), false));
    Object *zero = new_int(ev, 0), *one = new_int(ev, 1);
    Object *upward = tile_binary(ev, OPER_GT, loop->step, zero);
    Object *low = tile_select(ev, upward, loop->start, loop->stop);
    Object *high = tile_select(ev, upward, loop->stop, loop->start);
    Object *stride =
        convert(ev, tile_select(ev, upward, loop->step, tile_binary(ev, OPER_SUB, zero, loop->step)), counter);
    Object *last = tile_binary(ev, OPER_SUB, tile_binary(ev, OPER_SUB, convert(ev, high, counter), low), one);
    Object *trips = tile_binary(ev, OPER_ADD, tile_binary(ev, OPER_FLOOR_DIV, last, stride), one);
    Object *has_room = tile_binary(ev, OPER_LT, low, high), *moves = tile_binary(ev, OPER_NE, stride, zero);
    Object *runs = tile_binary(ev, OPER_AND, has_room, moves);
    return tile_select(ev, runs, trips, zero);
}

/* After an early exit the test is not evaluated: it may have effects. */
static Object *evaluate_test(Evaluator *ev, const Node *node)
{
    Object *stopping = ev->frame->stopping.object;
    if (!is_tile(stopping))
        return is_known(stopping, true) ? new_bool(ev, false) : evaluate_condition(ev, node);
    Variable *test = NEW(ev->ctx, Variable);
    Branch branch;
    open_branch(ev, &branch, stopping);
    bind(ev, test, new_bool(ev, false));
    switch_arms(ev, &branch);
    bind(ev, test, evaluate_condition(ev, node));
    close_branch(ev, &branch);
    return test->object;
}

static void require_uniform(Evaluator *ev, const Object *condition)
{
    if (is_tile(condition) && tile_rank(condition))
        reject(ev, "in a function of single elements, all must make the same number of trips round a loop");
}

static Type *types_from(Evaluator *ev, const Values *values, int first)
{
    Type *types = NEW_ARRAY(ev->ctx, Type, values->count - first);
    for (int i = first; i < values->count; i++)
        types[i - first] = values->items[i]->type;
    return types;
}

/* Append the parameters of `from`, which is left with none, to those of `to`. */
static void take_params(Evaluator *ev, Block *to, Block *from)
{
    Value **params = NEW_ARRAY(ev->ctx, Value *, to->nparams + from->nparams);
    for (int i = 0; i < to->nparams + from->nparams; i++) {
        params[i] = i < to->nparams ? to->params[i] : from->params[i - to->nparams];
        params[i]->block = to;
        params[i]->index = i;
    }
    to->params = params;
    to->nparams += from->nparams;
    from->nparams = 0;
}

/* One for each initial value from `first` on. */
static void add_params(Evaluator *ev, Loop *loop, int first)
{
    const Type *types = types_from(ev, &loop->initial, first);
    take_params(ev, loop->head, new_block(ev->b.kernel, NULL, loop->initial.count - first, types));
}

/* Returns whether the body can run. */
static bool fill_test(Evaluator *ev, Loop *loop)
{
    Block *outer = enter_block(ev, loop->head);
    Object *test = loop->outcome ? loop->outcome->object : evaluate_test(ev, loop->node->test);
    require_uniform(ev, test);
    build_yield(&ev->b, 1, &to_tile(ev, test)->value);
    leave_block(ev, outer);
    return !is_known(test, false);
}

static void fill_body(Evaluator *ev, Loop *loop)
{
    Frame *frame = ev->frame;
    Block *outer = enter_block(ev, loop->body);
    bind(ev, &frame->stopping, new_bool(ev, false));
    Object *index = NULL;
    if (loop->target) {
        index = convert(ev, new_tile(ev, loop->head->params[0], loop->start->dtype), loop->index_dtype);
        bind(ev, loop->target, index);
    }
    run_body(ev, loop->node->body);
    require_uniform(ev, frame->stopping.object);
    if (loop->outcome)
        bind(ev, loop->outcome, to_tile(ev, evaluate_test(ev, loop->node->test)));
    /* The body may use the target for a value of another type, since the next trip does not read it. */
    const Object *last = index ? loop->target->object : NULL;
    if (index && !(last && is_tile(last) && same_tile_type(last, index)))
        bind(ev, loop->target, index);
    leave_block(ev, outer);
}

/* Build the loop's blocks, and leave the variables as its body does. */
static void fill_loop(Evaluator *ev, Loop *loop)
{
    loop->initial = (Values){0};
    loop->head =
        new_block(ev->b.kernel, ev->b.block, loop->target != NULL, loop->target ? &loop->start->value->type : NULL);
    loop->body = loop->target ? loop->head : new_block(ev->b.kernel, loop->head, 0, NULL);
    for (int i = 0; i < loop->carried.count; i++)
        flatten(ev, &loop->initial, loop->carried.items[i].object, loop->carried.items[i].object);
    add_params(ev, loop, 0);
    bind_carried(ev, loop, loop->head->params + (loop->target != NULL));
    bind(ev, &ev->frame->result, NULL);
    if (loop->target || fill_test(ev, loop))
        fill_body(ev, loop);
    ev->b.loc = loop->loc;
}

/* Carry one of the frame's own variables too, if the body set it. Returns the parameter for its first tile. */
static Value *carry_exit(Evaluator *ev, Loop *loop, Variable *variable)
{
    bool is_flag = variable != &ev->frame->result;
    if (!variable->object || (is_flag && is_known(variable->object, false)))
        return NULL;
    Object *entry = is_flag ? int_tile(ev, TY_I1, 0) : stand_in(ev, variable->object);
    int first = loop->initial.count, first_param = loop->head->nparams;
    PUSH(ev->ctx, loop->carried, (Binding){variable, entry});
    flatten(ev, &loop->initial, entry, entry);
    add_params(ev, loop, first);
    return first < loop->initial.count ? loop->head->params[first_param] : NULL;
}

/* Move the parameters to a test that counts the trips. The index is then carried like the rest, and comes first. */
static void turn_into_while(Evaluator *ev, Loop *loop, Value *stopping)
{
    Object *trips = trip_count(ev, loop);
    Values initial = {0}, next = {0};
    PUSH(ev->ctx, initial, loop->start->value);
    PUSH(ev->ctx, next, NULL);
    for (int i = 0; i < loop->initial.count; i++) {
        PUSH(ev->ctx, initial, loop->initial.items[i]);
        PUSH(ev->ctx, next, loop->next.items[i]);
    }
    PUSH(ev->ctx, initial, trips->value);
    loop->initial = initial;
    loop->head = loop->body->outer = new_block(ev->b.kernel, ev->b.block, 0, NULL);
    take_params(ev, loop->head, loop->body);
    add_params(ev, loop, initial.count - 1);
    Object *left = new_tile(ev, loop->head->params[initial.count - 1], trips->dtype);

    Block *outer = enter_block(ev, loop->head);
    Object *going = apply_unary(ev, OPER_NOT, new_tile(ev, stopping, number_dtype(TY_I1)));
    build_yield(&ev->b, 1, &tile_binary(ev, OPER_AND, going, left)->value);
    ev->b.block = loop->body;
    next.items[0] = build_binary(&ev->b, OP_ADD, loop->head->params[0], loop->step->value);
    PUSH(ev->ctx, next, tile_binary(ev, OPER_SUB, left, new_int(ev, 1))->value);
    loop->next = next;
    leave_block(ev, outer);
}

static void close_body(Evaluator *ev, Loop *loop)
{
    Frame *frame = ev->frame;
    Value *stopping = loop->target ? carry_exit(ev, loop, &frame->stopping) : NULL;
    carry_exit(ev, loop, &frame->returning);
    carry_exit(ev, loop, &frame->result);
    Block *outer = enter_block(ev, loop->body);
    for (int i = 0; i < loop->carried.count; i++)
        flatten(ev, &loop->next, loop->carried.items[i].object, loop->carried.items[i].variable->object);
    leave_block(ev, outer);
    if (stopping)
        turn_into_while(ev, loop, stopping);
    outer = enter_block(ev, loop->body);
    build_yield(&ev->b, loop->next.count, loop->next.items);
    leave_block(ev, outer);
}

/* Returns the results that belong to the carried variables. */
static Value **build_loop(Evaluator *ev, const Loop *loop)
{
    bool is_for = loop->head == loop->body;
    Values args = {0};
    if (is_for) {
        PUSH(ev->ctx, args, loop->start->value);
        PUSH(ev->ctx, args, loop->stop->value);
        PUSH(ev->ctx, args, loop->step->value);
    }
    for (int i = 0; i < loop->initial.count; i++)
        PUSH(ev->ctx, args, loop->initial.items[i]);
    Inst *inst = build_inst(&ev->b, is_for ? OP_FOR : OP_WHILE, args.count, args.items, loop->initial.count,
                            types_from(ev, &loop->initial, 0), &(Attr){.stages = is_for ? loop->stages : 0});
    attach_block(inst, loop->head);
    if (is_for)
        return inst->results;
    attach_block(inst, loop->body);
    return inst->results + (loop->target != NULL);
}

static void run_loop(Evaluator *ev, Loop *loop)
{
    find_carried(ev, loop);
    int mark = ev->frame->trail.count;
    for (fill_loop(ev, loop); widen_carried(ev, loop); fill_loop(ev, loop))
        rewind_trail(ev, mark);
    close_body(ev, loop);
    Bindings changes = rewind_trail(ev, mark);
    bind_carried(ev, loop, build_loop(ev, loop));
    Object *gone = new_object(ev, (Object){.kind = OBJ_OUT_OF_SCOPE, .text = "only inside a run-time loop"});
    for (int i = 0; i < changes.count; i++) {
        Variable *variable = changes.items[i].variable;
        if (variable->name && !is_readable(variable->object))
            bind(ev, variable, gone);
    }
}

static void set_bounds(Evaluator *ev, Loop *loop, const Object *range)
{
    Object *bounds[3];
    for (int i = 0; i < 3; i++) {
        Object *bound = to_tile(ev, range->items[i]);
        if (!is_integer_dtype(bound->dtype) || shape_elements(tile_shape(bound)) != 1)
            reject(ev, "the bounds and step of a loop must be integer scalars, but one is %s", describe(ev, bound));
        bounds[i] = reshape_tile(ev, bound, (Shape){0});
    }
    const DType *dtype = loop->index_dtype = common_dtype(ev, NUMBERS_STRONG, 3, bounds);
    const Object *step = known_value(ev, bounds[2]);
    if (dtype_bits(dtype) < 32)
        dtype = number_dtype(TY_I32);
    else if (!is_signed_dtype(dtype) && is_signed_dtype(bounds[2]->dtype) && !(is_integer(step) && step->integer > 0))
        dtype = number_dtype(TY_I64); /* so that the step keeps its sign */
    loop->start = convert(ev, bounds[0], dtype);
    loop->stop = convert(ev, bounds[1], dtype);
    loop->step = convert(ev, bounds[2], dtype);
    loop->stages = range->range.stages;
}

static void run_counted_loop(Evaluator *ev, const Node *node, const Object *range)
{
    if (node->target->kind != NODE_NAME)
        reject(ev, "the target of a loop over a range must be a name");
    Loop *loop = NEW(ev->ctx, Loop);
    *loop = (Loop){.ev = ev, .node = node, .loc = ev->b.loc, .target = declare_variable(ev, node->target->text)};
    set_bounds(ev, loop, range);
    Object *first = convert(ev, loop->start, loop->index_dtype);
    const Object *before = loop->target->object;
    if (!before || !is_tile(before) || !same_tile_type(before, first))
        bind(ev, loop->target, first);
    run_loop(ev, loop);
}

static void unroll(Evaluator *ev, const Node *node, const Object *tuple)
{
    for (int i = 0; i < tuple->count; i++) {
        /* A guard for each trip, so that they follow one another and do not nest. */
        int guards = ev->frame->guards.count;
        if (!guard_statement(ev))
            break;
        assign(ev, node->target, tuple->items[i]);
        run_body(ev, node->body);
        close_guards(ev, guards);
    }
}

/* A function that Python would have run, had there been a host. */
static bool is_plain_python(const Function *function)
{
    return function->keeps_constants && !function->is_library;
}

void run_for(Evaluator *ev, const Node *node)
{
    check_loop_syntax(ev, node);
    Object *items = evaluate(ev, node->value);
    locate(ev, node);
    if (items->kind == OBJ_RANGE && !items->range.is_static && !is_plain_python(ev->frame->function))
        run_counted_loop(ev, node, items);
    else
        unroll(ev, node, iterate(ev, items));
    finish_loop(ev);
}

/* Evaluate the test where its instructions do no harm, since it is evaluated again if it is not known. */
static Object *try_test(Evaluator *ev, const Node *test)
{
    Block *outer = enter_block(ev, new_block(ev->b.kernel, ev->b.block, 0, NULL));
    int mark = ev->frame->trail.count;
    Object *condition = evaluate(ev, test);
    leave_block(ev, outer);
    if (is_tile(condition))
        rewind_trail(ev, mark);
    return is_tile(condition) ? condition : as_condition(ev, condition);
}

/* Make the trips that are known at compile time. Returns whether that was all of them. */
static bool unroll_while(Evaluator *ev, const Node *node)
{
    const Variable *stopping = &ev->frame->stopping;
    while (!is_known(stopping->object, true)) {
        const Object *test = try_test(ev, node->test);
        if (is_known(test, false))
            break;
        if (is_tile(stopping->object))
            reject(ev,
                   "a loop whose test is known at compile time cannot be left at run time, except in a jit function");
        if (is_tile(test))
            return false;
        run_body(ev, node->body);
    }
    return true;
}

void run_while(Evaluator *ev, const Node *node)
{
    check_loop_syntax(ev, node);
    if (!ev->frame->function->keeps_constants || !unroll_while(ev, node)) {
        locate(ev, node);
        Loop *loop = NEW(ev->ctx, Loop);
        *loop = (Loop){.ev = ev, .node = node, .loc = ev->b.loc};
        if (has_named_expression(node->test, NULL)) {
            loop->outcome = NEW(ev->ctx, Variable);
            bind(ev, loop->outcome, to_tile(ev, evaluate_condition(ev, node->test)));
        }
        run_loop(ev, loop);
    }
    finish_loop(ev);
}
