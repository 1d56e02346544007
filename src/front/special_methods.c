#include "front/special_methods.h"

#include <string.h>

#include "front/attribute.h"
#include "front/builtin.h"
#include "front/constant.h"
#include "front/describe.h"
#include "front/operators.h"
#include "front/subscript.h"
#include "support/text.h"

/* NULL if there is none. */
static const char *method_name(Evaluator *ev, Operator op, bool is_reflected)
{
    static const Operator mirrored[] = {[OPER_EQ] = OPER_EQ, [OPER_NE] = OPER_NE, [OPER_LT] = OPER_GT,
                                        [OPER_LE] = OPER_GE, [OPER_GT] = OPER_LT, [OPER_GE] = OPER_LE};
    if (op == OPER_NOT || op == OPER_AND || op == OPER_OR)
        return op == OPER_NOT ? "__not__" : op == OPER_AND ? "logical_and" : "logical_or";
    bool compares = op >= OPER_EQ && op <= OPER_GE;
    const char *name = host_operations[compares && is_reflected ? mirrored[op] : op];
    const char *prefix = is_reflected && !compares ? "r" : "";
    return name ? format_string(ev->ctx, "__%s%.*s__", prefix, (int)strcspn(name, "_"), name) : NULL;
}

Object *call_special_method(Evaluator *ev, Object *owner, const char *name, Object *argument)
{
    Object *method = name && owner->kind == OBJ_AGGREGATE ? find_attribute(ev, owner, name) : NULL;
    Object *result = method ? call_object(ev, method, &(Arguments){argument != NULL, &argument, NULL}) : NULL;
    bool declines = result && result->kind == OBJ_HOST && !strcmp(object_repr(ev, result), "NotImplemented");
    return declines ? NULL : result;
}

Object *apply_overloaded(Evaluator *ev, Operator op, Object *left, Object *right)
{
    if (left->kind != OBJ_AGGREGATE && !(right && right->kind == OBJ_AGGREGATE))
        return NULL;
    Object *result = call_special_method(ev, left, method_name(ev, op, false), right);
    return result || !right ? result : call_special_method(ev, right, method_name(ev, op, true), left);
}

enum { SUBSCRIPT = OPER_COUNT, REFLECTED /* and on, for each operator */ };

static Object *operate(Call *call)
{
    int which = int_argument(call, 0);
    Object *self = call->args[1], *other = call->args[2];
    if (which == SUBSCRIPT)
        return subscript(call->ev, self, other);
    if (which >= REFLECTED)
        return apply_binary(call->ev, (Operator)(which - REFLECTED), other, self);
    if (which >= OPER_PLUS && which <= OPER_NOT)
        return apply_unary(call->ev, (Operator)which, self);
    return apply_binary(call->ev, (Operator)which, self, other);
}

Object *find_operator_method(Evaluator *ev, const char *name)
{
    static const Builtin builtin = {"tensor.operator", "which self other?", operate, 0};
    int which = strcmp(name, "__getitem__") ? -1 : SUBSCRIPT;
    for (Operator op = 0; op <= OPER_GE && which < 0; op++) {
        if (!strcmp(name, method_name(ev, op, false)))
            which = (int)op;
        else if (op < OPER_PLUS && !strcmp(name, method_name(ev, op, true)))
            which = REFLECTED + (int)op;
    }
    Object *callee = new_object(ev, (Object){.kind = OBJ_BUILTIN, .builtin = &builtin});
    return which < 0 ? NULL : new_composite(ev, OBJ_METHOD, 2, (Object *[]){callee, new_int(ev, which)});
}
