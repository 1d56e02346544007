#include "front/builtin.h"

#include <limits.h>
#include <string.h>

#include "front/constant.h"
#include "front/debugger.h"
#include "front/describe.h"
#include "front/tile.h"
#include "support/text.h"

Object *find_builtin(Evaluator *ev, const char *prefix, const char *name)
{
    const Builtin *const tables[] = {memory_builtins, shape_builtins,  lanewise_builtins, type_builtins,
                                     dot_builtins,    reduce_builtins, box_builtins,      debug_builtins,
                                     python_builtins, shared_builtins, debugger_builtins};
    const char *wanted = format_string(ev->ctx, "%s%s", prefix, name);
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const Builtin *builtin = tables[i]; builtin->name; builtin++)
            if (!strcmp(builtin->name, wanted))
                return new_object(ev, (Object){.kind = OBJ_BUILTIN, .builtin = builtin});
    return NULL;
}

static int read_parameters(const char *text, Parameter *parameters)
{
    int count = 0;
    for (bool after_star = false; *text; text += strspn(text, "? ")) {
        bool is_star = *text == '*';
        text += is_star;
        int size = (int)strcspn(text, "? ");
        Passing passing = is_star ? PASS_STAR : after_star ? PASS_KEYWORD_ONLY : PASS_EITHER;
        parameters[count++] = (Parameter){text, size, passing, text[size] == '?'};
        after_star |= is_star;
        text += size;
    }
    return count;
}

Object *call_builtin(Evaluator *ev, const Builtin *builtin, const Arguments *arguments)
{
    Call call = {.ev = ev, .builtin = builtin};
    int count = read_parameters(builtin->parameters, call.parameters);
    match_arguments(ev, builtin->name, count, call.parameters, arguments, call.args);
    for (int i = 0; i < count; i++)
        if (!call.args[i])
            call.args[i] = ev->none;
    return builtin->run(&call);
}

void reject_call(const Call *call, const char *format, ...)
{
    Text text = {.ctx = call->ev->ctx};
    va_list args;
    va_start(args, format);
    text_vprintf(&text, format, args);
    va_end(args);
    reject(call->ev, "%s: %s", call->builtin->name, text_string(&text));
}

void reject_argument(const Call *call, int index, const char *wanted)
{
    const Parameter *parameter = &call->parameters[index];
    Object *given = call->args[index];
    if (parameter->passing == PASS_STAR && given->count == 1)
        given = given->items[0];
    reject_call(call, "'%.*s' must be %s, not %s", parameter->name_size, parameter->name, wanted,
                describe(call->ev, given));
}

Object *tile_argument(const Call *call, int index)
{
    if (!is_tile(call->args[index]) && !is_number(call->args[index]))
        reject_argument(call, index, "a tile or a number");
    return to_tile(call->ev, call->args[index]);
}

Object *mask_argument(const Call *call, int index)
{
    if (is_none(call->args[index]))
        return int_tile(call->ev, TY_I1, 1);
    Object *mask = tile_argument(call, index);
    if (mask->dtype->kind != DTYPE_BOOL)
        reject_argument(call, index, "of type int1");
    return mask;
}

static bool known_int(Evaluator *ev, Object *object, int *number)
{
    object = known_value(ev, object);
    if (!is_integer(object) || object->integer < INT_MIN || object->integer > INT_MAX)
        return false;
    *number = (int)object->integer;
    return true;
}

int int_argument(const Call *call, int index)
{
    int number;
    if (!known_int(call->ev, call->args[index], &number))
        reject_argument(call, index, "a 32-bit integer that is known at compile time (a tl.constexpr)");
    return number;
}

bool flag_argument(const Call *call, int index)
{
    if (is_tile(known_value(call->ev, call->args[index])))
        reject_argument(call, index, "known at compile time (a tl.constexpr)");
    return constant_truth(call->ev, call->args[index]);
}

const char *string_argument(const Call *call, int index)
{
    if (call->args[index]->kind != OBJ_STRING)
        reject_argument(call, index, "a string");
    return call->args[index]->text;
}

const DType *dtype_argument(const Call *call, int index)
{
    if (call->args[index]->kind != OBJ_DTYPE)
        reject_argument(call, index, "a type such as tl.float32");
    return element_dtype(call->args[index]->dtype);
}

int axis_argument(const Call *call, int index, int rank)
{
    int axis = int_argument(call, index);
    if (axis < -rank || axis >= rank)
        reject_call(call, "invalid axis %d for a tile of %d ax%cs", axis, rank, rank == 1 ? 'i' : 'e');
    return axis < 0 ? axis + rank : axis;
}

static bool is_sequence(const Object *object)
{
    return object->kind == OBJ_TUPLE || object->kind == OBJ_RANGE || object->kind == OBJ_HOST;
}

Object *tuple_argument(const Call *call, int index)
{
    Object *object = call->args[index];
    if (call->parameters[index].passing == PASS_STAR && object->count == 1)
        object = object->items[0];
    return is_sequence(object) ? iterate(call->ev, object) : new_tuple(call->ev, 1, &object);
}

Shape integers_argument(const Call *call, int index)
{
    const Object *tuple = tuple_argument(call, index);
    if (tuple->count > MAX_RANK)
        reject_call(call, "a tile cannot have more than %d axes", MAX_RANK);
    Shape integers = {.rank = tuple->count};
    for (int i = 0; i < tuple->count; i++)
        if (!known_int(call->ev, tuple->items[i], &integers.extents[i]))
            reject_argument(call, index, "32-bit integers that are known at compile time (tl.constexpr)");
    return integers;
}

Shape shape_argument(const Call *call, int index)
{
    Shape shape = integers_argument(call, index);
    for (int i = 0; i < shape.rank; i++)
        if (shape.extents[i] < 1)
            reject_argument(call, index, "positive extents");
    return shape;
}

Shape permutation_argument(const Call *call, int index, int rank)
{
    Shape order = {.rank = rank};
    for (int i = 0; i < rank; i++)
        order.extents[i] = rank - 1 - i;
    if (!is_none(call->args[index]))
        order = integers_argument(call, index);
    unsigned seen = 0;
    for (int i = 0; i < order.rank; i++)
        if (order.extents[i] >= 0 && order.extents[i] < rank)
            seen |= 1U << order.extents[i];
    if (order.rank != rank || seen != (1U << rank) - 1)
        reject_argument(call, index, format_string(call->ev->ctx, "a permutation of the %d axes", rank));
    return order;
}

int choice_argument(const Call *call, int index, const Choice *choices)
{
    const char *given = is_none(call->args[index]) ? "" : string_argument(call, index);
    const Choice *choice = choices;
    while (choice->text && strcmp(choice->text, given) != 0)
        choice++;
    if (choice->text || !*given)
        return choice->value;
    Text wanted = {.ctx = call->ev->ctx};
    for (choice = choices; choice->text; choice++)
        text_printf(&wanted, "%s'%s'", choice == choices ? "" : choice[1].text ? ", " : " or ", choice->text);
    reject_argument(call, index, text_string(&wanted));
}
