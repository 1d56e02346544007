#include "front/statement.h"

#include <string.h>

#include "front/constant.h"
#include "front/debugger.h"
#include "front/describe.h"
#include "front/expression.h"
#include "front/flow.h"
#include "front/host.h"
#include "front/library.h"
#include "front/loop.h"
#include "front/operators.h"
#include "front/scope.h"
#include "front/tile.h"
#include "support/text.h"

typedef void Binder(Evaluator *ev, const Node *target, Object *object);

static void unpack(Evaluator *ev, const Node *target, Object *object, Binder *bind_item)
{
    locate(ev, target);
    const Object *tuple = iterate(ev, object);
    NodeList targets = target->items;
    bool has_star = false;
    for (int i = 0; i < targets.count; i++)
        has_star |= targets.nodes[i]->kind == NODE_STARRED;
    int wanted = targets.count - has_star, spare = tuple->count - wanted;
    if (spare < 0 || (spare && !has_star))
        reject(ev, "%d values cannot be unpacked into %d targets: %s values to unpack (expected %d, got %d)",
               tuple->count, wanted, spare < 0 ? "not enough" : "too many", wanted, tuple->count);
    for (int i = 0, next = 0; i < targets.count; i++) {
        if (targets.nodes[i]->kind != NODE_STARRED) {
            bind_item(ev, targets.nodes[i], tuple->items[next++]);
            continue;
        }
        bind_item(ev, targets.nodes[i]->value, new_tuple(ev, spare, tuple->items + next));
        next += spare;
    }
}

static bool is_unpacking(const Node *target)
{
    return target->kind == NODE_TUPLE || target->kind == NODE_LIST;
}

void assign(Evaluator *ev, const Node *target, Object *object)
{
    if (target->kind == NODE_NAME) {
        bind(ev, declare_variable(ev, target->text), object);
    } else if (is_unpacking(target)) {
        unpack(ev, target, object, assign);
    } else {
        locate(ev, target);
        reject(ev, "assigning to %s is not supported: tiles, tuples and aggregates cannot be changed in place",
               node_description(target->kind));
    }
}

void store_in_target(Evaluator *ev, const Node *target, Object *object)
{
    if (is_unpacking(target)) {
        unpack(ev, target, object, store_in_target);
        return;
    }
    Variable *variable = target->kind == NODE_NAME ? find_variable(ev->frame, target->text) : NULL;
    locate(ev, target);
    bool is_constexpr = variable && variable->is_declared_constexpr && !variable->object;
    if (!is_constexpr && !ev->frame->function->keeps_constants)
        object = numbers_to_tiles(ev, object);
    assign(ev, target, object);
}

bool means_constexpr(Evaluator *ev, const Node *annotation)
{
    if (!annotation || !annotation->text)
        return false;
    const char *last_dot = strrchr(annotation->text, '.');
    if (!strcmp(last_dot ? last_dot + 1 : annotation->text, "constexpr"))
        return true;
    const Object *alias = annotation->kind == NODE_NAME ? find_global(ev, annotation->text) : NULL;
    return alias && same_object(alias, require_member(ev, SPACE_LANGUAGE, "constexpr"));
}

static void run_assign(Evaluator *ev, const Node *node)
{
    Object *object = evaluate(ev, node->value);
    for (int i = 0; i < node->items.count; i++)
        store_in_target(ev, node->items.nodes[i], object);
}

static void run_augmented_assign(Evaluator *ev, const Node *node)
{
    Object *left = evaluate(ev, node->target);
    Object *right = evaluate(ev, node->value);
    locate(ev, node);
    store_in_target(ev, node->target, apply_binary(ev, node->op, left, right));
}

static void run_annotated_assign(Evaluator *ev, const Node *node)
{
    bool is_constexpr = means_constexpr(ev, node->annotation);
    if (node->value)
        (is_constexpr ? assign : store_in_target)(ev, node->target, evaluate(ev, node->value));
    else if (node->target->kind == NODE_NAME)
        declare_variable(ev, node->target->text)->is_declared_constexpr = is_constexpr;
}

/* The name at the heart of `tl.multiple_of(tl.max_contiguous(name, 16), 16)`. */
static const Node *hinted_name(const Node *node)
{
    while (node->kind == NODE_CALL && node->items.count)
        node = node->items.nodes[0]->kind == NODE_KEYWORD ? node->items.nodes[0]->value : node->items.nodes[0];
    return node->kind == NODE_NAME ? node : NULL;
}

/* Triton's hints mark their operand itself, so they work as bare statements. Ours give a new value. */
static void keep_hint(Evaluator *ev, const Node *call, Object *result)
{
    const Node *name = hinted_name(call);
    Variable *variable = name ? find_variable(ev->frame, name->text) : NULL;
    if (!variable || !variable->object || !is_tile(variable->object))
        return;
    for (Value *value = result->value; defined_by(value, OP_HINT); value = value->def->args[0]) {
        if (value->def->args[0] == variable->object->value) {
            bind(ev, variable, result);
            return;
        }
    }
}

static const char *callee_text(Evaluator *ev, const Node *node)
{
    if (node->kind == NODE_ATTRIBUTE)
        return format_string(ev->ctx, "%s.%s", callee_text(ev, node->value), node->text);
    return node->kind == NODE_NAME ? node->text : "(...)";
}

static void require_optional_result(Evaluator *ev, const Node *call, Object *callee)
{
    Object *function = callee->kind == OBJ_METHOD ? callee->items[0] : callee;
    Object *note = host_attribute(ev, function, "_must_use_result");
    if (note && constant_truth(ev, note))
        reject(ev, "The result of %s is not being used. %s", callee_text(ev, call->value),
               note->kind == OBJ_STRING ? note->text : "");
}

static void run_expression(Evaluator *ev, const Node *node)
{
    if (node->kind != NODE_CALL) {
        if (node->kind != NODE_STRING)
            evaluate(ev, node);
        return;
    }
    Object *callee = evaluate(ev, node->value);
    locate(ev, node);
    require_optional_result(ev, node, callee);
    Object *result = evaluate_call(ev, node, callee);
    if (is_tile(result))
        keep_hint(ev, node, result);
    if (result->kind == OBJ_BLOCK_POINTER && node->value->text && !strcmp(node->value->text, "advance"))
        reject(ev, "the result of tl.advance is not being used: it gives a new block pointer and moves nothing");
}

static void run_if(Evaluator *ev, const Node *node)
{
    Object *test = evaluate(ev, node->test);
    locate(ev, node->test);
    Object *condition = as_condition(ev, test);
    if (is_tile(test) && !is_tile(condition) && !ev->frame->function->keeps_constants)
        ev->frame->returns_tiles |= has_exit(node->body, false) || has_exit(node->orelse, false);
    if (!is_tile(condition)) {
        run_statements(ev, is_known(condition, true) ? node->body : node->orelse);
        return;
    }
    Branch branch;
    locate(ev, node);
    open_branch(ev, &branch, condition);
    run_statements(ev, node->body);
    switch_arms(ev, &branch);
    run_statements(ev, node->orelse);
    close_branch(ev, &branch);
}

static void run_exit(Evaluator *ev, const Node *node)
{
    Frame *frame = ev->frame;
    if (node->kind == NODE_RETURN) {
        Object *result = node->value ? evaluate(ev, node->value) : ev->none;
        bind(ev, &frame->result, frame->returns_tiles ? numbers_to_tiles(ev, result) : result);
        bind(ev, &frame->returning, new_bool(ev, true));
    } else if (!frame->loop_depth) {
        locate(ev, node);
        reject(ev, "%s is outside a loop", node_description(node->kind));
    }
    if (node->kind != NODE_CONTINUE)
        bind(ev, &frame->stopping, new_bool(ev, true));
    bind(ev, &frame->leaving, new_bool(ev, true));
}

/* In a jit function this is tl.device_assert. */
static void run_assert(Evaluator *ev, const Node *node)
{
    Object *test = evaluate(ev, node->test);
    if (!is_tile(test) && constant_truth(ev, test))
        return;
    Object *arguments[] = {is_tile(test) ? test : new_bool(ev, false),
                           node->value ? evaluate(ev, node->value) : ev->none};
    bool is_static = !is_tile(test) && ev->frame->function->keeps_constants;
    locate(ev, node);
    call_member(ev, SPACE_LANGUAGE, is_static ? "static_assert" : "device_assert", 2, arguments);
}

static _Noreturn void run_raise(Evaluator *ev, const Node *node)
{
    const Node *error = node->value;
    const Node *error_class = error && error->kind == NODE_CALL ? error->value : error;
    const char *name = error_class && error_class->text ? error_class->text : "an exception";
    const char *message = NULL;
    if (error != error_class && error->items.count == 1)
        message = object_str(ev, evaluate(ev, error->items.nodes[0]));
    locate(ev, node);
    if (message && ev->frame->function->is_library)
        reject(ev, "%s", message);
    reject(ev, "%s was raised while compiling%s%s", name, message ? ": " : "", message ? message : "");
}

static void run_delete(Evaluator *ev, const Node *node)
{
    for (int i = 0; i < node->items.count; i++) {
        const Node *target = node->items.nodes[i];
        evaluate(ev, target);
        if (target->kind != NODE_NAME)
            reject(ev, "'del' is supported only on names");
        assign(ev, target, NULL);
    }
}

static void run_statement(Evaluator *ev, const Node *node)
{
    switch (node->kind) {
    case NODE_EXPRESSION: run_expression(ev, node->value); break;
    case NODE_ASSIGN: run_assign(ev, node); break;
    case NODE_AUG_ASSIGN: run_augmented_assign(ev, node); break;
    case NODE_ANN_ASSIGN: run_annotated_assign(ev, node); break;
    case NODE_IF: run_if(ev, node); break;
    case NODE_FOR: run_for(ev, node); break;
    case NODE_WHILE: run_while(ev, node); break;
    case NODE_RETURN:
    case NODE_BREAK:
    case NODE_CONTINUE: run_exit(ev, node); break;
    case NODE_ASSERT: run_assert(ev, node); break;
    case NODE_DELETE: run_delete(ev, node); break;
    case NODE_IMPORT:
    case NODE_IMPORT_FROM: run_import(ev, node); break;
    case NODE_PASS: break;
    case NODE_DEF:
        locate(ev, node);
        reject(ev,
               "a function definition is not supported in a kernel; move the nested function out, under its own @jit");
    case NODE_RAISE: run_raise(ev, node);
    default: reject_syntax(ev, node);
    }
}

void run_statements(Evaluator *ev, NodeList statements)
{
    for (int i = 0; i < statements.count && guard_statement(ev); i++) {
        enter_node(ev, statements.nodes[i]);
        run_statement(ev, statements.nodes[i]);
        leave_node(ev);
    }
}
