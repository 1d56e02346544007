#include "front/call.h"

#include <string.h>

#include "front/attribute.h"
#include "front/builtin.h"
#include "front/describe.h"
#include "front/expression.h"
#include "front/flow.h"
#include "front/host.h"
#include "front/statement.h"

static int find_parameter(int count, const Parameter *parameters, const char *keyword)
{
    size_t size = strlen(keyword);
    for (int i = 0; i < count; i++) {
        const Parameter *parameter = &parameters[i];
        bool has_keyword = parameter->passing == PASS_EITHER || parameter->passing == PASS_KEYWORD_ONLY;
        if (has_keyword && (size_t)parameter->name_size == size && !memcmp(parameter->name, keyword, size))
            return i;
    }
    return -1;
}

void match_arguments(Evaluator *ev, const char *callee, int count, const Parameter *parameters,
                     const Arguments *arguments, Object **matched)
{
    int positional = 0, taken = 0;
    while (positional < arguments->count && !(arguments->keywords && arguments->keywords[positional]))
        positional++;
    for (int i = 0; i < count; i++) {
        Passing passing = parameters[i].passing;
        matched[i] = NULL;
        if (passing == PASS_STAR) {
            matched[i] = new_tuple(ev, positional - taken, taken ? arguments->values + taken : arguments->values);
            taken = positional;
        } else if ((passing == PASS_EITHER || passing == PASS_POSITIONAL_ONLY) && taken < positional) {
            matched[i] = arguments->values[taken++];
        }
    }
    if (taken < positional)
        reject(ev, "%s takes at most %d positional argument%s, but was given %d", callee, taken, taken == 1 ? "" : "s",
               positional);
    for (int i = positional; i < arguments->count; i++) {
        int at = find_parameter(count, parameters, arguments->keywords[i]);
        if (at < 0)
            reject(ev, "%s has no parameter '%s'", callee, arguments->keywords[i]);
        if (matched[at])
            reject(ev, "%s was given two values for '%s'", callee, arguments->keywords[i]);
        matched[at] = arguments->values[i];
    }
    for (int i = 0; i < count; i++)
        if (!matched[i] && !parameters[i].is_optional)
            reject(ev, "%s is missing the argument '%.*s'", callee, parameters[i].name_size, parameters[i].name);
}

static Object **match_function_arguments(Evaluator *ev, const Function *function, const Arguments *arguments)
{
    NodeList nodes = function->node->items;
    Parameter *parameters = NEW_ARRAY(ev->ctx, Parameter, nodes.count);
    for (int i = 0; i < nodes.count; i++) {
        const Node *node = nodes.nodes[i];
        if (node->passing == PASS_DOUBLE_STAR)
            reject(ev, "%s takes **%s, which is not supported in a kernel", function->name, node->text);
        parameters[i] = (Parameter){node->text, (int)strlen(node->text), node->passing, node->value != NULL};
    }
    Object **matched = NEW_ARRAY(ev->ctx, Object *, nodes.count);
    match_arguments(ev, function->name, nodes.count, parameters, arguments, matched);
    return matched;
}

/* As in Python, it is what its expression gave where the function was defined. */
static Object *default_value(Evaluator *ev, const Function *function, int index, const Loc *caller)
{
    if (function->defaults)
        return function->defaults[index];
    const Node *parameter = function->node->items.nodes[index];
    /* The host's own lambda could not be given tiles. */
    Object *value = parameter->value->kind == NODE_LAMBDA ? NULL : host_default(ev, function, parameter->text);
    if (value)
        return value;
    Function *definer = duplicate(ev->ctx, function, sizeof *definer);
    if (function->defining_scope && parameter->value->kind != NODE_LAMBDA)
        definer->scope = function->defining_scope;
    Frame *outer = ev->frame;
    ev->frame = new_frame(ev, definer, caller);
    value = evaluate(ev, parameter->value);
    ev->frame = outer;
    return value;
}

static Object *run_function(Evaluator *ev, const Node *node, Object **matched)
{
    for (int i = 0; i < node->items.count; i++)
        bind(ev, declare_variable(ev, node->items.nodes[i]->text), matched[i]);
    if (node->kind == NODE_LAMBDA)
        return evaluate(ev, node->value);
    run_statements(ev, node->body);
    close_guards(ev, 0);
    return ev->frame->result.object ? ev->frame->result.object : ev->none;
}

Object *call_function(Evaluator *ev, const Function *function, const Arguments *arguments, const Loc *caller)
{
    if (function->node->is_async)
        reject(ev, "%s is 'async', which is not supported in a kernel", function->name);
    if (++ev->call_depth > MAX_CALL_DEPTH)
        reject(ev, "calls are nested more than %d deep; recursion must end at compile time", MAX_CALL_DEPTH);
    Object **matched = match_function_arguments(ev, function, arguments);
    Frame *outer = ev->frame;
    const Loc *loc = ev->b.loc;
    for (int i = 0; i < function->node->items.count; i++)
        if (!matched[i])
            matched[i] = default_value(ev, function, i, caller);
    ev->frame = new_frame(ev, function, caller);
    Object *result = run_function(ev, function->node, matched);
    ev->frame = outer;
    ev->b.loc = loc;
    ev->call_depth--;
    return result;
}

static Object *call_method(Evaluator *ev, const Object *method, const Arguments *arguments)
{
    int count = arguments->count + 1;
    Object **values = NEW_ARRAY(ev->ctx, Object *, count);
    const char **keywords = arguments->keywords ? NEW_ARRAY(ev->ctx, const char *, count) : NULL;
    values[0] = method->items[1];
    for (int i = 1; i < count; i++) {
        values[i] = arguments->values[i - 1];
        if (keywords)
            keywords[i] = arguments->keywords[i - 1];
    }
    return call_object(ev, method->items[0], &(Arguments){count, values, keywords});
}

Object *call_object(Evaluator *ev, Object *callee, const Arguments *arguments)
{
    switch (callee->kind) {
    case OBJ_FUNCTION: return call_function(ev, callee->function, arguments, ev->b.loc);
    case OBJ_BUILTIN: return call_builtin(ev, callee->builtin, arguments);
    case OBJ_AGGREGATE: return call_object(ev, get_attribute(ev, callee, "__call__"), arguments);
    case OBJ_METHOD: return call_method(ev, callee, arguments);
    default: break;
    }
    Object *result = callee->kind == OBJ_HOST ? host_call(ev, callee, arguments) : NULL;
    if (!result)
        reject(ev, "%s cannot be called", describe(ev, callee));
    return result;
}
