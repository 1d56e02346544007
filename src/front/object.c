#include "front/object.h"

#include <string.h>

#include "support/bits.h"
#include "support/floats.h"

Object *new_object(Evaluator *ev, Object model)
{
    /* Items may be shared, so a small tuple can stand for a huge tree. Charging for the tree bounds every walk. */
    int64_t weight = 0;
    model.depth = 0;
    for (int i = 0; i < model.count; i++) {
        model.depth = max_int(model.depth, model.items[i]->depth + 1);
        weight += model.items[i]->weight + 1;
    }
    if (model.depth > MAX_OBJECT_DEPTH)
        reject(ev, "tuples are nested more than %d deep", MAX_OBJECT_DEPTH);
    if (weight)
        spend_steps(ev, weight);
    model.weight = (int)weight;
    return duplicate(ev->ctx, &model, sizeof model);
}

Object *new_bool(Evaluator *ev, bool truth)
{
    return ev->booleans[truth];
}

Object *new_int(Evaluator *ev, Integer integer)
{
    return new_object(ev, (Object){.kind = OBJ_INT, .integer = integer});
}

Object *new_float(Evaluator *ev, double real)
{
    return new_object(ev, (Object){.kind = OBJ_FLOAT, .real = real});
}

Object *new_string(Evaluator *ev, const char *text)
{
    enum { BYTES_PER_STEP = 32 };
    size_t size = strlen(text);
    if (size > MAX_STRING_BYTES)
        reject(ev, "a string is longer than %d bytes", MAX_STRING_BYTES);
    spend_steps(ev, (int64_t)size / BYTES_PER_STEP);
    return new_object(ev, (Object){.kind = OBJ_STRING, .text = text});
}

Object *new_dtype(Evaluator *ev, const DType *dtype)
{
    return new_object(ev, (Object){.kind = OBJ_DTYPE, .dtype = dtype});
}

Object *new_tile(Evaluator *ev, Value *value, const DType *dtype)
{
    return new_object(ev, (Object){.kind = OBJ_TILE, .value = value, .dtype = dtype});
}

Object *new_composite(Evaluator *ev, ObjectKind kind, int count, Object *const *items)
{
    Object **copy = duplicate(ev->ctx, items, (size_t)count * sizeof(Object *));
    return new_object(ev, (Object){.kind = kind, .count = count, .items = copy});
}

Object *new_tuple(Evaluator *ev, int count, Object *const *items)
{
    return new_composite(ev, OBJ_TUPLE, count, items);
}

Object *new_pair(Evaluator *ev, Object *first, Object *second)
{
    return new_tuple(ev, 2, (Object *[]){first, second});
}

Object *shape_tuple(Evaluator *ev, Shape shape)
{
    Object *extents[MAX_RANK] = {0};
    for (int i = 0; i < shape.rank; i++)
        extents[i] = new_int(ev, shape.extents[i]);
    return new_tuple(ev, shape.rank, extents);
}

Object *with_items(Evaluator *ev, const Object *model, Object **items)
{
    Object changed = *model;
    changed.items = items;
    return new_object(ev, changed);
}

bool is_none(const Object *object)
{
    return object->kind == OBJ_NONE;
}

bool is_integer(const Object *object)
{
    return object->kind == OBJ_BOOL || object->kind == OBJ_INT;
}

bool is_number(const Object *object)
{
    return is_integer(object) || object->kind == OBJ_FLOAT;
}

bool is_tile(const Object *object)
{
    return object->kind == OBJ_TILE;
}

double number_as_double(const Object *number)
{
    return number->kind == OBJ_FLOAT ? number->real : (double)number->integer;
}

static bool same_fields(const Object *a, const Object *b)
{
    if (!a->fields || !b->fields)
        return a->fields == b->fields;
    for (int i = 0; i < a->count; i++)
        if (strcmp(a->fields[i], b->fields[i]) != 0)
            return false;
    return true;
}

bool same_form(const Object *a, const Object *b)
{
    if (a->kind != b->kind || a->count != b->count)
        return false;
    switch (a->kind) {
    case OBJ_TUPLE: return same_fields(a, b);
    case OBJ_AGGREGATE: return a->handle == b->handle;
    case OBJ_BLOCK_POINTER:
    case OBJ_DESCRIPTOR: return dtype_equal(a->dtype, b->dtype);
    case OBJ_VIEW: return dtype_equal(a->dtype, b->dtype) && !memcmp(a->view, b->view, sizeof *a->view);
    case OBJ_RANGE: return a->range.is_static == b->range.is_static && a->range.stages == b->range.stages;
    case OBJ_SLICE:
    case OBJ_METHOD: return true;
    default: return false;
    }
}

bool same_object(const Object *a, const Object *b)
{
    if (a == b || a->kind != b->kind)
        return a == b;
    switch (a->kind) {
    case OBJ_NONE:
    case OBJ_ELLIPSIS: return true;
    case OBJ_BOOL:
    case OBJ_INT: return a->integer == b->integer;
    case OBJ_FLOAT: return f64_to_bits(a->real) == f64_to_bits(b->real);
    case OBJ_STRING: return !strcmp(a->text, b->text);
    case OBJ_DTYPE: return dtype_equal(a->dtype, b->dtype);
    case OBJ_TILE: return a->value == b->value && dtype_equal(a->dtype, b->dtype);
    case OBJ_FUNCTION: return a->function == b->function;
    case OBJ_BUILTIN: return a->builtin == b->builtin;
    case OBJ_NAMESPACE: return a->space == b->space;
    case OBJ_HOST: return a->handle == b->handle;
    default: break;
    }
    if (!same_form(a, b))
        return false;
    for (int i = 0; i < a->count; i++)
        if (!same_object(a->items[i], b->items[i]))
            return false;
    return true;
}

Object *map_leaves(Evaluator *ev, Object *object, LeafChange *change, void *data)
{
    if (!object->count)
        return change(ev, object, data);
    Object **items = NEW_ARRAY(ev->ctx, Object *, object->count);
    bool changed = false;
    for (int i = 0; i < object->count; i++) {
        items[i] = map_leaves(ev, object->items[i], change, data);
        changed |= items[i] != object->items[i];
    }
    return changed ? with_items(ev, object, items) : object;
}
