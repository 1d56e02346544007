#include "front/flow.h"

#include "front/constant.h"
#include "front/describe.h"
#include "front/operators.h"
#include "front/tile.h"
#include "support/text.h"

Object *as_condition(Evaluator *ev, Object *test)
{
    if (!is_tile(test))
        return new_bool(ev, constant_truth(ev, test));
    if (shape_elements(tile_shape(test)) == 1)
        test = reshape_tile(ev, test, (Shape){0});
    else if (!ev->lanes)
        reject(ev, "a condition must be a scalar, but this is %s, whose truth is ambiguous; use tl.where",
               describe(ev, test));
    return known_value(ev, convert_to(ev, test, TY_I1));
}

bool is_known(const Object *condition, bool truth)
{
    return condition->kind == OBJ_BOOL && (condition->integer != 0) == truth;
}

static bool is_visible(const Evaluator *ev, const Value *value)
{
    return block_within(ev->b.block, value->block);
}

static Object *stand_in_leaf(Evaluator *ev, Object *leaf, void *data)
{
    (void)data;
    return is_tile(leaf) && !is_visible(ev, leaf->value) ? zero_tile(ev, leaf->dtype, tile_shape(leaf)) : leaf;
}

Object *stand_in(Evaluator *ev, Object *object)
{
    return map_leaves(ev, object, stand_in_leaf, NULL);
}

Object *number_like(Evaluator *ev, Object *number, const Object *model)
{
    const DType *dtype = model->dtype;
    if (!is_number_dtype(dtype) || operand_dtype(ev, number)->kind > dtype->kind)
        return NULL;
    if (is_integer_dtype(dtype) && (number->integer < dtype_min(dtype) || number->integer > dtype_max(dtype)))
        return NULL;
    return broadcast_tile(ev, convert(ev, number, dtype), tile_shape(model));
}

static void begin_arm(Evaluator *ev, Branch *branch, ArmSide side)
{
    branch->blocks[side] = ev->lanes ? ev->b.block : new_block(ev->b.kernel, ev->b.block, 0, NULL);
    branch->outer = enter_block(ev, branch->blocks[side]);
    branch->outer_lanes = ev->lanes;
    if (ev->lanes) {
        Object *taken = side == ARM_THEN ? branch->condition : apply_unary(ev, OPER_NOT, branch->condition);
        ev->lanes = tile_binary(ev, OPER_AND, ev->lanes, taken);
    }
    branch->trail_mark = ev->frame->trail.count;
    branch->guard_mark = ev->frame->guards.count;
}

static void end_arm(Evaluator *ev, Branch *branch, ArmSide side)
{
    close_guards(ev, branch->guard_mark);
    branch->leaves[side] = is_known(ev->frame->leaving.object, true);
    branch->returns[side] = is_known(ev->frame->returning.object, true);
    branch->changes[side] = rewind_trail(ev, branch->trail_mark);
    ev->lanes = branch->outer_lanes;
    leave_block(ev, branch->outer);
}

void open_branch(Evaluator *ev, Branch *branch, Object *condition)
{
    *branch = (Branch){.condition = condition, .loc = ev->b.loc};
    begin_arm(ev, branch, ARM_THEN);
}

void switch_arms(Evaluator *ev, Branch *branch)
{
    end_arm(ev, branch, ARM_THEN);
    begin_arm(ev, branch, ARM_ELSE);
}

/* The results of a branch. Their tiles lack a value until the IF is built. */
typedef struct {
    Evaluator *ev;
    const Branch *branch;
    Objects results;
    VEC(Value *) yields[2];
} Join;

static Value *without_hints(Value *value)
{
    while (defined_by(value, OP_HINT))
        value = value->def->args[0];
    return value;
}

static Object *merge_tiles(Join *join, Object *a, Object *b)
{
    Evaluator *ev = join->ev;
    if (!dtype_equal(a->dtype, b->dtype))
        return NULL;
    if (without_hints(a->value) == without_hints(b->value))
        return new_tile(ev, without_hints(a->value), a->dtype);
    if (ev->lanes)
        return tile_select(ev, join->branch->condition, a, b);
    if (!same_tile_type(a, b))
        return NULL;
    if (is_scalar_tile(a) && is_visible(ev, a->value) && is_visible(ev, b->value))
        return tile_select(ev, join->branch->condition, a, b);
    Object *result = new_tile(ev, NULL, a->dtype);
    PUSH(ev->ctx, join->results, result);
    PUSH(ev->ctx, join->yields[ARM_THEN], a->value);
    PUSH(ev->ctx, join->yields[ARM_ELSE], b->value);
    return result;
}

/* NULL if no one object can stand for both. */
static Object *merge(Join *join, Object *a, Object *b)
{
    Evaluator *ev = join->ev;
    Object *condition = join->branch->condition;
    if (same_object(a, b))
        return a;
    if (a->kind == OBJ_BOOL && b->kind == OBJ_BOOL)
        return a->integer ? condition : apply_unary(ev, OPER_NOT, condition);
    if (is_number(a) && is_number(b))
        return tile_select(ev, condition, a, b);
    if (is_number(a) && is_tile(b))
        a = number_like(ev, a, b);
    else if (is_tile(a) && is_number(b))
        b = number_like(ev, b, a);
    if (!a || !b)
        return NULL;
    if (is_tile(a) && is_tile(b))
        return merge_tiles(join, a, b);
    if (!same_form(a, b))
        return NULL;
    Object **items = NEW_ARRAY(ev->ctx, Object *, a->count);
    for (int i = 0; i < a->count; i++) {
        items[i] = merge(join, a->items[i], b->items[i]);
        if (!items[i])
            return NULL;
    }
    return with_items(ev, a, items);
}

/* Whether nothing can read what this arm left in the variable. */
static bool is_unseen(const Join *join, ArmSide side, const Variable *variable, const Object *object)
{
    if (variable == &join->ev->frame->result)
        return !object;
    return variable->name && (join->branch->returns[side] || (join->branch->leaves[side] && !is_readable(object)));
}

static Object *merge_variable(Join *join, const Variable *variable, Object *a, Object *b)
{
    Evaluator *ev = join->ev;
    if (is_readable(b) && is_unseen(join, ARM_THEN, variable, a))
        a = stand_in(ev, b);
    else if (is_readable(a) && is_unseen(join, ARM_ELSE, variable, b))
        b = stand_in(ev, a);
    if (a && a->kind == OBJ_CONFLICT)
        return a;
    if (b && b->kind == OBJ_CONFLICT)
        return b;
    if (!is_readable(a) || !is_readable(b))
        return new_object(ev, (Object){.kind = OBJ_OUT_OF_SCOPE, .text = "in only one arm of a run-time 'if'"});
    /* A jit function's returned number is a scalar, and does not stretch to a tile that another path returns. */
    bool is_strict = variable == &ev->frame->result && !ev->frame->function->keeps_constants && !ev->lanes;
    Object *merged = is_strict && operand_shape(a).rank != operand_shape(b).rank ? NULL : merge(join, a, b);
    if (merged)
        return merged;
    const char *types = format_string(ev->ctx, "%s on one path and %s on another", describe(ev, a), describe(ev, b));
    if (variable == &ev->frame->result)
        reject(ev, "Return type mismatch: the result is %s. Inconsistent return types need converting", types);
    return new_object(ev, (Object){.kind = OBJ_CONFLICT, .text = types});
}

static Bindings merge_changes(Join *join)
{
    Evaluator *ev = join->ev;
    const Bindings *first = &join->branch->changes[ARM_THEN], *second = &join->branch->changes[ARM_ELSE];
    for (int i = 0; i < first->count; i++)
        first->items[i].variable->other = first->items[i].variable->object;
    for (int i = 0; i < second->count; i++)
        second->items[i].variable->other = second->items[i].object;

    Bindings merged = {0};
    begin_visits(ev);
    for (int i = 0; i < first->count + second->count; i++) {
        Variable *variable = (i < first->count ? first->items[i] : second->items[i - first->count]).variable;
        Object *in_first = i < first->count ? first->items[i].object : variable->object;
        if (first_visit(ev, variable))
            PUSH(ev->ctx, merged, (Binding){variable, merge_variable(join, variable, in_first, variable->other)});
    }
    return merged;
}

static void build_if(Join *join)
{
    Evaluator *ev = join->ev;
    const Branch *branch = join->branch;
    int count = join->results.count;
    if (ev->lanes || (!count && !branch->blocks[ARM_THEN]->first && !branch->blocks[ARM_ELSE]->first))
        return;
    Type *types = NEW_ARRAY(ev->ctx, Type, count);
    for (int i = 0; i < count; i++)
        types[i] = join->yields[ARM_THEN].items[i]->type;
    Inst *inst = build_inst(&ev->b, OP_IF, 1, &branch->condition->value, count, types, NULL);
    for (int side = ARM_THEN; side <= ARM_ELSE; side++) {
        Block *outer = enter_block(ev, branch->blocks[side]);
        build_yield(&ev->b, count, join->yields[side].items);
        leave_block(ev, outer);
        attach_block(inst, branch->blocks[side]);
    }
    for (int i = 0; i < count; i++)
        join->results.items[i]->value = inst->results[i];
}

void close_branch(Evaluator *ev, Branch *branch)
{
    end_arm(ev, branch, ARM_ELSE);
    ev->b.loc = branch->loc;
    Join join = {.ev = ev, .branch = branch};
    Bindings merged = merge_changes(&join);
    build_if(&join);
    for (int i = 0; i < merged.count; i++)
        bind(ev, merged.items[i].variable, merged.items[i].object);
}

bool guard_statement(Evaluator *ev)
{
    Frame *frame = ev->frame;
    Object *leaving = known_value(ev, frame->leaving.object);
    if (!is_tile(leaving))
        return is_known(leaving, false);

    Variable *flags[] = {&frame->leaving, &frame->stopping, &frame->returning};
    Branch *guard = NEW(ev->ctx, Branch);
    open_branch(ev, guard, leaving);
    for (int i = 0; i < COUNT_OF(flags); i++)
        if (same_object(flags[i]->object, leaving))
            bind(ev, flags[i], new_bool(ev, true));
    switch_arms(ev, guard);
    for (int i = 0; i < COUNT_OF(flags); i++)
        bind(ev, flags[i], new_bool(ev, false));
    PUSH(ev->ctx, frame->guards, guard);
    guard->guard_mark = frame->guards.count;
    return true;
}

void close_guards(Evaluator *ev, int mark)
{
    Frame *frame = ev->frame;
    while (frame->guards.count > mark)
        close_branch(ev, frame->guards.items[--frame->guards.count]);
}
