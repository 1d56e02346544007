/* Python's built-in functions, a few methods of its strings and integers, and its `math` module. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "front/attribute.h"
#include "front/builtin.h"
#include "front/constant.h"
#include "front/describe.h"
#include "front/host.h"
#include "front/library.h"
#include "front/operators.h"
#include "front/special_methods.h"

static Object *len(Call *call)
{
    Evaluator *ev = call->ev;
    Object *object = call->args[0];
    if (object->kind == OBJ_STRING) {
        int characters = 0;
        for (const char *byte = object->text; *byte; byte++)
            characters += (*byte & 0xC0) != 0x80;
        return new_int(ev, characters);
    }
    Object *length = object->kind == OBJ_HOST ? host_operate(ev, "len", 1, &object)
                                              : call_special_method(ev, object, "__len__", NULL);
    return length ? length : new_int(ev, iterate(ev, object)->count);
}

static Object *extreme(Call *call)
{
    Evaluator *ev = call->ev;
    Operator better = (Operator)call->builtin->variant;
    const Object *items = call->args[0]->count == 1 ? iterate(ev, call->args[0]->items[0]) : call->args[0];
    if (!items->count)
        reject_call(call, "there are no values to choose from");
    Object *best = items->items[0];
    for (int i = 1; i < items->count; i++) {
        Object *arguments[] = {best, items->items[i], call->args[1]};
        if (is_tile(best) || is_tile(items->items[i]))
            best = call_member(ev, SPACE_LANGUAGE, better == OPER_LT ? "minimum" : "maximum", 3, arguments);
        else if (constant_truth(ev, constant_binary(ev, better, items->items[i], best)))
            best = items->items[i];
    }
    return best;
}

static Object *absolute(Call *call)
{
    Evaluator *ev = call->ev;
    Object *x = call->args[0];
    if (is_integer(x))
        return constant_unary(ev, x->integer < 0 ? OPER_NEG : OPER_PLUS, x);
    if (x->kind == OBJ_FLOAT)
        return new_float(ev, fabs(x->real));
    return call_member(ev, SPACE_LANGUAGE, "abs", 1, &x);
}

/* sum and math.prod. */
static Object *total(Call *call)
{
    Evaluator *ev = call->ev;
    Operator op = (Operator)call->builtin->variant;
    const Object *items = iterate(ev, call->args[0]);
    Object *result = is_none(call->args[1]) ? new_int(ev, op == OPER_MUL) : call->args[1];
    for (int i = 0; i < items->count; i++)
        result = apply_binary(ev, op, result, items->items[i]);
    return result;
}

/* all and any. */
static Object *quantify(Call *call)
{
    Evaluator *ev = call->ev;
    Operator op = (Operator)call->builtin->variant;
    const Object *items = iterate(ev, call->args[0]);
    Object *result = new_bool(ev, op == OPER_AND);
    for (int i = 0; i < items->count; i++) {
        if (is_tile(items->items[i]))
            result = tile_binary(ev, op, result, items->items[i]);
        else if (constant_truth(ev, items->items[i]) == (op == OPER_OR))
            return new_bool(ev, op == OPER_OR);
    }
    return result;
}

static Object *zip(Call *call)
{
    Evaluator *ev = call->ev;
    int width = call->args[0]->count, length = 0;
    Object **columns = NEW_ARRAY(ev->ctx, Object *, width), **row = NEW_ARRAY(ev->ctx, Object *, width);
    for (int i = 0; i < width; i++) {
        columns[i] = iterate(ev, call->args[0]->items[i]);
        if (i && columns[i]->count != length && flag_argument(call, 1))
            reject_call(call, "the lengths differ");
        if (!i || columns[i]->count < length)
            length = columns[i]->count;
    }
    Object **rows = NEW_ARRAY(ev->ctx, Object *, length);
    for (int n = 0; n < length; n++) {
        for (int i = 0; i < width; i++)
            row[i] = columns[i]->items[n];
        rows[n] = new_tuple(ev, width, row);
    }
    return new_tuple(ev, length, rows);
}

static Object *enumerate(Call *call)
{
    Evaluator *ev = call->ev;
    const Object *items = iterate(ev, call->args[0]);
    Integer start = is_none(call->args[1]) ? 0 : int_argument(call, 1);
    Object **pairs = NEW_ARRAY(ev->ctx, Object *, items->count);
    for (int i = 0; i < items->count; i++)
        pairs[i] = new_pair(ev, new_int(ev, start + i), items->items[i]);
    return new_tuple(ev, items->count, pairs);
}

static Object *reversed(Call *call)
{
    const Object *tuple = iterate(call->ev, call->args[0]);
    Object **items = NEW_ARRAY(call->ev->ctx, Object *, tuple->count);
    for (int i = 0; i < tuple->count; i++)
        items[i] = tuple->items[tuple->count - 1 - i];
    return new_tuple(call->ev, tuple->count, items);
}

static Object *getattr(Call *call)
{
    const Object *fallback = call->args[2];
    if (!fallback->count)
        return get_attribute(call->ev, call->args[0], string_argument(call, 1));
    Object *attribute = find_attribute(call->ev, call->args[0], string_argument(call, 1));
    return attribute ? attribute : fallback->items[0];
}

/* A number borrows the attributes of a tile, but code that asks wants to tell the two apart. */
static Object *hasattr(Call *call)
{
    const char *name = string_argument(call, 1);
    if (is_number(call->args[0]) && !call->args[0]->handle)
        return new_bool(call->ev, is_integer(call->args[0]) && find_builtin(call->ev, "int.", name));
    return new_bool(call->ev, find_attribute(call->ev, call->args[0], name) != NULL);
}

static Object *bit_length(Call *call)
{
    int bits = 0;
    for (Integer rest = call->args[0]->integer; rest; rest /= 2)
        bits++;
    return new_int(call->ev, bits);
}

/* startswith and endswith. */
static Object *has_affix(Call *call)
{
    const char *text = call->args[0]->text;
    const Object *affixes = tuple_argument(call, 1);
    bool found = false;
    for (int i = 0; i < affixes->count; i++) {
        if (affixes->items[i]->kind != OBJ_STRING)
            reject_argument(call, 1, "a string or a tuple of strings");
        size_t size = strlen(affixes->items[i]->text), length = strlen(text);
        found |= size <= length &&
                 !memcmp(text + (call->builtin->variant ? length - size : 0), affixes->items[i]->text, size);
    }
    return new_bool(call->ev, found);
}

/* lower and upper. */
static Object *change_case(Call *call)
{
    char *text = duplicate(call->ev->ctx, call->args[0]->text, strlen(call->args[0]->text) + 1);
    for (char *letter = text; *letter; letter++) {
        if (*letter & 0x80)
            reject_argument(call, 0, "an ASCII string");
        *letter = (char)(call->builtin->variant ? toupper(*letter) : tolower(*letter));
    }
    return new_string(call->ev, text);
}

static double real_argument(const Call *call, int index)
{
    const Object *x = known_value(call->ev, call->args[index]);
    if (!is_number(x))
        reject_argument(call, index, "a number that is known at compile time");
    return number_as_double(x);
}

typedef enum { MATH_SQRT, MATH_EXP, MATH_LOG, MATH_LOG2, MATH_LOG10, MATH_FLOOR, MATH_CEIL, MATH_ROUND } MathFunction;

static Object *math(Call *call)
{
    static double (*const functions[])(double) = {sqrt, exp, log, log2, log10, floor, ceil, nearbyint};
    MathFunction which = (MathFunction)call->builtin->variant;
    double x = real_argument(call, 0), y = functions[which](x);
    if (which >= MATH_FLOOR)
        return is_integer(call->args[0]) ? new_int(call->ev, call->args[0]->integer) : float_to_integer(call->ev, y);
    if (which == MATH_LOG && !is_none(call->args[1]))
        y /= log(real_argument(call, 1));
    if (isfinite(x) && !isfinite(y))
        reject_call(call, "%s is outside the function's domain", describe(call->ev, call->args[0]));
    return new_float(call->ev, y);
}

static Object *power(Call *call)
{
    return apply_binary(call->ev, OPER_POW, call->args[0], call->args[1]);
}

static Object *divmod(Call *call)
{
    Object *quotient = apply_binary(call->ev, OPER_FLOOR_DIV, call->args[0], call->args[1]);
    return new_pair(call->ev, quotient, apply_binary(call->ev, OPER_MOD, call->args[0], call->args[1]));
}

const Builtin python_builtins[] = {
    {"len", "object", len, 0},
    {"min", "*values propagate_nan?", extreme, OPER_LT},
    {"max", "*values propagate_nan?", extreme, OPER_GT},
    {"abs", "x", absolute, 0},
    {"pow", "base exp", power, 0},
    {"divmod", "a b", divmod, 0},
    {"round", "number", math, MATH_ROUND},
    {"sum", "iterable start?", total, OPER_ADD},
    {"all", "iterable", quantify, OPER_AND},
    {"any", "iterable", quantify, OPER_OR},
    {"zip", "*iterables strict?", zip, 0},
    {"enumerate", "iterable start?", enumerate, 0},
    {"reversed", "sequence", reversed, 0},
    {"getattr", "object name *default", getattr, 0},
    {"hasattr", "object name", hasattr, 0},
    {"int.bit_length", "self", bit_length, 0},
    {"str.startswith", "self prefix", has_affix, 0},
    {"str.endswith", "self suffix", has_affix, 1},
    {"str.lower", "self", change_case, 0},
    {"str.upper", "self", change_case, 1},
    {"math.sqrt", "x", math, MATH_SQRT},
    {"math.exp", "x", math, MATH_EXP},
    {"math.log", "x base?", math, MATH_LOG},
    {"math.log2", "x", math, MATH_LOG2},
    {"math.log10", "x", math, MATH_LOG10},
    {"math.floor", "x", math, MATH_FLOOR},
    {"math.ceil", "x", math, MATH_CEIL},
    {"math.prod", "iterable start?", total, OPER_MUL},
    {0},
};
