#include "front/describe.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "front/builtin.h"
#include "front/frame.h"
#include "front/host.h"
#include "front/library.h"
#include "front/tile.h"
#include "support/text.h"

static const char *integer_text(Context *ctx, Integer integer)
{
    char digits[48];
    char *begin = digits + sizeof digits;
    for (Integer rest = integer; rest || begin == digits + sizeof digits; rest /= 10)
        *--begin = (char)('0' + abs((int)(rest % 10)));
    if (integer < 0)
        *--begin = '-';
    return copy_string(ctx, begin, (size_t)(digits + sizeof digits - begin));
}

/* The fewest digits that read back as the same number. */
static const char *float_text(Context *ctx, double real)
{
    if (!isfinite(real))
        return isnan(real) ? "nan" : real < 0 ? "-inf" : "inf";
    int decimals = 0;
    const char *scientific = format_string(ctx, "%.0e", real);
    while (decimals < 16 && strtod(scientific, NULL) != real)
        scientific = format_string(ctx, "%.*e", ++decimals, real);
    int exponent = (int)strtol(strchr(scientific, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        return scientific;
    return format_string(ctx, "%.*f", decimals > exponent ? decimals - exponent : 1, real);
}

static const char *tuple_text(Evaluator *ev, const Object *tuple)
{
    Text text = {.ctx = ev->ctx};
    text_add(&text, "(");
    for (int i = 0; i < tuple->count && text.size <= MAX_STRING_BYTES; i++) {
        text_add(&text, i ? ", " : "");
        if (tuple->fields)
            text_printf(&text, "%s=", tuple->fields[i]);
        text_add(&text, object_repr(ev, tuple->items[i]));
    }
    text_add(&text, tuple->count == 1 && tuple->kind == OBJ_TUPLE ? ",)" : ")");
    return text_string(&text);
}

static const char *host_text(Evaluator *ev, const char *operation, int count, Object *const *operands)
{
    const Object *text = host_operate(ev, operation, count, operands);
    return text && text->kind == OBJ_STRING ? text->text : NULL;
}

const char *object_str(Evaluator *ev, Object *object)
{
    Context *ctx = ev->ctx;
    switch (object->kind) {
    case OBJ_NONE: return "None";
    case OBJ_BOOL: return object->integer ? "True" : "False";
    case OBJ_INT: return integer_text(ctx, object->integer);
    case OBJ_FLOAT: return float_text(ctx, object->real);
    case OBJ_ELLIPSIS: return "...";
    case OBJ_DTYPE: return dtype_text(ctx, object->dtype);
    case OBJ_TILE: return dtype_text(ctx, tile_type(ev, object));
    case OBJ_TUPLE: return tuple_text(ev, object);
    case OBJ_AGGREGATE: {
        const Object *name = host_attribute(ev, object, "__name__");
        return format_string(ctx, "%s%s", name && name->kind == OBJ_STRING ? name->text : "", tuple_text(ev, object));
    }
    case OBJ_BLOCK_POINTER: return format_string(ctx, "pointer<%s>", dtype_text(ctx, object->dtype));
    case OBJ_DESCRIPTOR: return format_string(ctx, "tensor_descriptor<%s>", dtype_text(ctx, object->dtype));
    case OBJ_VIEW:
        return format_string(ctx, "view<%s> of the buffer from line %d", dtype_text(ctx, object->dtype),
                             object->view->buffer->def->loc->line);
    case OBJ_SLICE: return "slice";
    case OBJ_RANGE: return "range";
    case OBJ_FUNCTION: return object->function->name;
    case OBJ_BUILTIN: return object->builtin->name;
    case OBJ_METHOD: return object_str(ev, object->items[0]);
    case OBJ_NAMESPACE: return namespace_name(object->space);
    case OBJ_HOST: {
        const char *text = host_text(ev, "str", 1, &object);
        return text ? text : "object";
    }
    default: return object->text;
    }
}

const char *object_repr(Evaluator *ev, Object *object)
{
    const char *text = object->kind == OBJ_HOST ? host_text(ev, "repr", 1, &object) : NULL;
    if (object->kind == OBJ_STRING)
        return format_string(ev->ctx, strchr(object->text, '\'') ? "\"%s\"" : "'%s'", object->text);
    return text ? text : object_str(ev, object);
}

static const char *format_number(Evaluator *ev, const Object *number, const char *spec)
{
    enum { MAX_DIGITS = 1000 };
    char *rest = (char *)spec;
    long width = *spec >= '1' && *spec <= '9' ? strtol(spec, &rest, 10) : 0;
    long precision = *rest == '.' ? strtol(rest + 1, &rest, 10) : 6;
    if (width > MAX_DIGITS || precision < 0 || precision > MAX_DIGITS || strlen(rest) != 1)
        return NULL;
    double real = number_as_double(number);
    switch (*rest) {
    case 'f': return format_string(ev->ctx, "%*.*f", (int)width, (int)precision, real);
    case 'e': return format_string(ev->ctx, "%*.*e", (int)width, (int)precision, real);
    case 'g': return format_string(ev->ctx, "%*.*g", (int)width, (int)precision, real);
    case 'd':
        return is_integer(number) ? format_string(ev->ctx, "%*s", (int)width, integer_text(ev->ctx, number->integer))
                                  : NULL;
    default: return NULL;
    }
}

const char *object_format(Evaluator *ev, Object *object, const char *spec)
{
    if (!*spec)
        return object_str(ev, object);
    const char *text = is_number(object) ? format_number(ev, object, spec) : NULL;
    if (!text)
        text = host_text(ev, "format", 2, (Object *[]){object, new_string(ev, spec)});
    if (!text)
        reject(ev, "the format '%s' is not supported for %s", spec, describe(ev, object));
    return text;
}

const char *describe(Evaluator *ev, Object *object)
{
    static const char *const introductions[OBJ_CONFLICT + 1] = {
        [OBJ_INT] = "the integer ",
        [OBJ_FLOAT] = "the float ",
        [OBJ_STRING] = "the string ",
        [OBJ_DTYPE] = "the type ",
        [OBJ_TILE] = "a tile of ",
        [OBJ_TUPLE] = "the tuple ",
        [OBJ_AGGREGATE] = "the aggregate ",
        [OBJ_BLOCK_POINTER] = "a block ",
        [OBJ_DESCRIPTOR] = "a ",
        [OBJ_VIEW] = "a shared ",
        [OBJ_SLICE] = "a ",
        [OBJ_RANGE] = "a ",
        [OBJ_FUNCTION] = "the function ",
        [OBJ_BUILTIN] = "the function ",
        [OBJ_METHOD] = "the method ",
        [OBJ_NAMESPACE] = "the module ",
        [OBJ_HOST] = "the Python object ",
    };
    const char *introduction = is_scalar_tile(object) ? "a run-time " : introductions[object->kind];
    return format_string(ev->ctx, "%s%.200s", introduction ? introduction : "", object_repr(ev, object));
}
