#include "front/expression.h"

#include <string.h>

#include "front/attribute.h"
#include "front/call.h"
#include "front/constant.h"
#include "front/debugger.h"
#include "front/describe.h"
#include "front/flow.h"
#include "front/operators.h"
#include "front/scope.h"
#include "front/statement.h"
#include "front/subscript.h"
#include "front/tile.h"
#include "support/text.h"

void reject_syntax(Evaluator *ev, const Node *node)
{
    locate(ev, node);
    reject(ev, "%s is not supported in a kernel", node_description(node->kind));
}

static Object *evaluate_name(Evaluator *ev, const Node *node)
{
    Object *local = NULL;
    for (const Frame *frame = ev->frame; frame && !local; frame = frame->function->closure) {
        const Variable *variable = find_variable(frame, node->text);
        local = variable ? variable->object : NULL;
    }
    if (is_readable(local))
        return local;
    locate(ev, node);
    if (local && local->kind == OBJ_CONFLICT)
        reject(ev, "Mismatched type for %s after a run-time branch: it is %s", node->text, local->text);
    Object *global = find_global(ev, node->text);
    if (global)
        return global;
    if (local)
        reject(ev, "'%s' is not defined here: it is assigned %s", node->text, local->text);
    reject(ev, "'%s' is not defined", node->text);
}

static Object *evaluate_int(Evaluator *ev, const Node *node)
{
    if (node->is_huge || node->integer_high > INT64_MAX) {
        locate(ev, node);
        reject(ev, "a compile-time integer does not fit in 128 bits");
    }
    return new_int(ev, (Integer)node->integer_high << 64 | node->integer);
}

static Object *evaluate_fstring(Evaluator *ev, const Node *node)
{
    Text text = {.ctx = ev->ctx};
    for (int i = 0; i < node->items.count && text.size <= MAX_STRING_BYTES; i++) {
        const Node *part = node->items.nodes[i];
        if (part->kind == NODE_STRING) {
            text_add(&text, part->text);
            continue;
        }
        Object *object = evaluate(ev, part->value);
        const char *spec = part->right ? evaluate(ev, part->right)->text : "";
        locate(ev, part);
        text_add(&text, format_field(ev, object, (int)part->integer, spec));
    }
    return new_string(ev, text_string(&text));
}

static void append_evaluated(Evaluator *ev, Objects *items, const Node *node)
{
    if (node->kind != NODE_STARRED) {
        Object *item = evaluate(ev, node);
        PUSH(ev->ctx, *items, item);
        return;
    }
    Object *starred = evaluate(ev, node->value);
    locate(ev, node);
    const Object *tuple = iterate(ev, starred);
    spend_steps(ev, tuple->count);
    for (int i = 0; i < tuple->count; i++)
        PUSH(ev->ctx, *items, tuple->items[i]);
}

static Object *evaluate_tuple(Evaluator *ev, const Node *node)
{
    Objects items = {0};
    for (int i = 0; i < node->items.count; i++)
        append_evaluated(ev, &items, node->items.nodes[i]);
    return new_object(ev, (Object){.kind = OBJ_TUPLE, .count = items.count, .items = items.items});
}

static bool passes_filters(Evaluator *ev, const Node *clause)
{
    for (int i = 0; i < clause->items.count; i++)
        if (!constant_truth(ev, evaluate(ev, clause->items.nodes[i])))
            return false;
    return true;
}

static void comprehend(Evaluator *ev, const Node *node, int level, Objects *items)
{
    if (level == node->items.count) {
        append_evaluated(ev, items, node->value);
        return;
    }
    const Node *clause = node->items.nodes[level];
    enter_node(ev, clause);
    Object *source = evaluate(ev, clause->value);
    locate(ev, clause->value);
    const Object *tuple = iterate(ev, source);
    for (int i = 0; i < tuple->count; i++) {
        assign(ev, clause->target, tuple->items[i]);
        if (passes_filters(ev, clause))
            comprehend(ev, node, level + 1, items);
    }
    leave_node(ev);
}

static Object *evaluate_comprehension(Evaluator *ev, const Node *node)
{
    int mark = ev->frame->trail.count;
    Objects items = {0};
    comprehend(ev, node, 0, &items);
    /* Its own targets go out of scope, but those of `:=` do not. */
    Bindings changes = rewind_trail(ev, mark);
    for (int i = 0; i < changes.count; i++)
        if (changes.items[i].variable->name && has_named_expression(node, changes.items[i].variable->name))
            bind(ev, changes.items[i].variable, changes.items[i].object);
    return new_tuple(ev, items.count, items.items);
}

/* Constants cut evaluation short, as in Python. Tiles do not: they are combined lane by lane. */
static Object *evaluate_logical(Evaluator *ev, const Node *node)
{
    Object *combined = NULL, *operand = NULL;
    for (int i = 0; i < node->items.count; i++) {
        operand = evaluate(ev, node->items.nodes[i]);
        locate(ev, node);
        if (is_tile(operand) || (operand->kind == OBJ_AGGREGATE && find_attribute(ev, operand, "logical_and")))
            combined = combined ? apply_binary(ev, node->op, combined, operand) : operand;
        else if (constant_truth(ev, operand) == (node->op == OPER_OR))
            return operand;
    }
    return combined ? combined : operand;
}

static Object *evaluate_comparison(Evaluator *ev, const Node *node)
{
    Object *left = evaluate(ev, node->left);
    Object *result = NULL;
    for (int i = 0; i < node->items.count; i++) {
        if (result && !is_tile(result) && !constant_truth(ev, result))
            break;
        const Node *link = node->items.nodes[i];
        bool in_set = link->value->kind == NODE_SET && (link->op == OPER_IN || link->op == OPER_NOT_IN);
        Object *right = in_set ? evaluate_tuple(ev, link->value) : evaluate(ev, link->value);
        locate(ev, node);
        Object *holds = apply_binary(ev, link->op, left, right);
        result = result && is_tile(result) ? tile_binary(ev, OPER_AND, result, holds) : holds;
        left = right;
    }
    return result;
}

static Object *evaluate_conditional(Evaluator *ev, const Node *node)
{
    Object *test = evaluate(ev, node->test);
    locate(ev, node->test);
    Object *condition = as_condition(ev, test);
    if (!is_tile(condition)) {
        Object *chosen = evaluate(ev, is_known(condition, true) ? node->left : node->right);
        return is_tile(test) ? numbers_to_tiles(ev, chosen) : chosen;
    }
    Variable *result = NEW(ev->ctx, Variable);
    Branch branch;
    open_branch(ev, &branch, condition);
    bind(ev, result, evaluate(ev, node->left));
    switch_arms(ev, &branch);
    bind(ev, result, evaluate(ev, node->right));
    close_branch(ev, &branch);
    if (result->object->kind == OBJ_CONFLICT)
        reject(ev, "Ternary expression with dynamic condition has inconsistent types: it is %s", result->object->text);
    return numbers_to_tiles(ev, result->object);
}

static Object *evaluate_lambda(Evaluator *ev, const Node *node)
{
    Function *function = duplicate(ev->ctx, ev->frame->function, sizeof *function);
    function->name = "<lambda>";
    function->node = node;
    function->closure = ev->frame;
    function->defaults = NEW_ARRAY(ev->ctx, Object *, node->items.count);
    for (int i = 0; i < node->items.count; i++)
        if (node->items.nodes[i]->value)
            function->defaults[i] = evaluate(ev, node->items.nodes[i]->value);
    return new_object(ev, (Object){.kind = OBJ_FUNCTION, .function = function});
}

static Object *evaluate_attribute(Evaluator *ev, const Node *node)
{
    Object *owner = evaluate(ev, node->value);
    /* A name holds a tl.constexpr around the host's object, so this `.value` is not, say, an enum member's own. */
    if (node->value->kind == NODE_NAME && owner->kind == OBJ_HOST && !strcmp(node->text, "value"))
        return owner;
    locate(ev, node);
    return get_attribute(ev, owner, node->text);
}

static Object *evaluate_slice(Evaluator *ev, const Node *node)
{
    const Node *parts[] = {node->left, node->right, node->value};
    Object *items[3];
    for (int i = 0; i < 3; i++)
        items[i] = parts[i] ? evaluate(ev, parts[i]) : ev->none;
    return new_composite(ev, OBJ_SLICE, 3, items);
}

Object *evaluate_call(Evaluator *ev, const Node *node, Object *callee)
{
    Objects values = {0};
    const char **keywords = NULL;
    for (int i = 0; i < node->items.count; i++)
        if (node->items.nodes[i]->kind != NODE_KEYWORD)
            append_evaluated(ev, &values, node->items.nodes[i]);
    for (int i = 0; i < node->items.count; i++) {
        const Node *item = node->items.nodes[i];
        if (item->kind != NODE_KEYWORD)
            continue;
        if (!item->text) {
            locate(ev, item);
            reject(ev, "'**' in a call is not supported in a kernel");
        }
        if (!keywords)
            keywords = NEW_ARRAY(ev->ctx, const char *, values.count + node->items.count);
        keywords[values.count] = item->text;
        append_evaluated(ev, &values, item->value);
    }
    locate(ev, node);
    return call_object(ev, callee, &(Arguments){values.count, values.items, keywords});
}

static Object *evaluate_operation(Evaluator *ev, const Node *node)
{
    Object *first = evaluate(ev, node->kind == NODE_BINARY ? node->left : node->value);
    Object *second = node->kind == NODE_UNARY ? NULL : evaluate(ev, node->right);
    locate(ev, node);
    if (node->kind == NODE_UNARY)
        return apply_unary(ev, node->op, first);
    return node->kind == NODE_BINARY ? apply_binary(ev, node->op, first, second) : subscript(ev, first, second);
}

static Object *dispatch(Evaluator *ev, const Node *node)
{
    switch (node->kind) {
    case NODE_NAME: return evaluate_name(ev, node);
    case NODE_INT: return evaluate_int(ev, node);
    case NODE_FLOAT: return new_float(ev, node->real);
    case NODE_STRING: return new_string(ev, node->text);
    case NODE_BOOL: return new_bool(ev, node->integer != 0);
    case NODE_NONE: return ev->none;
    case NODE_ELLIPSIS: return new_object(ev, (Object){.kind = OBJ_ELLIPSIS});
    case NODE_FSTRING: return evaluate_fstring(ev, node);
    case NODE_TUPLE:
    case NODE_LIST: return evaluate_tuple(ev, node);
    case NODE_LIST_COMP:
    case NODE_GENERATOR: return evaluate_comprehension(ev, node);
    case NODE_UNARY:
    case NODE_BINARY:
    case NODE_SUBSCRIPT: return evaluate_operation(ev, node);
    case NODE_LOGICAL: return evaluate_logical(ev, node);
    case NODE_COMPARE: return evaluate_comparison(ev, node);
    case NODE_CONDITIONAL: return evaluate_conditional(ev, node);
    case NODE_NAMED:
        store_in_target(ev, node->target, evaluate(ev, node->value));
        return evaluate_name(ev, node->target);
    case NODE_LAMBDA: return evaluate_lambda(ev, node);
    case NODE_ATTRIBUTE: return evaluate_attribute(ev, node);
    case NODE_SLICE: return evaluate_slice(ev, node);
    case NODE_CALL: return evaluate_call(ev, node, evaluate(ev, node->value));
    default: reject_syntax(ev, node);
    }
}

Object *evaluate(Evaluator *ev, const Node *node)
{
    enter_node(ev, node);
    Object *object = dispatch(ev, node);
    leave_node(ev);
    return object;
}

Object *evaluate_condition(Evaluator *ev, const Node *node)
{
    Object *test = evaluate(ev, node);
    locate(ev, node);
    return as_condition(ev, test);
}
