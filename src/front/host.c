#include "front/host.h"

#include <limits.h>
#include <string.h>

#include "front/frame.h"
#include "front/library.h"
#include "front/scope.h"
#include "support/text.h"

static const char *import_text(Evaluator *ev, const char *text)
{
    return text ? copy_string(ev->ctx, text, strlen(text)) : "";
}

const Source *import_source(Evaluator *ev, const naiad_function *function)
{
    Source *source = NEW(ev->ctx, Source);
    source->path = function->path ? import_text(ev, function->path) : "<source>";
    source->size = function->source ? function->source_size : 0;
    source->text = source->size ? copy_string(ev->ctx, function->source, source->size) : "";
    source->first_line = function->first_line ? function->first_line : 1;
    return source;
}

const Function *import_function(Evaluator *ev, const naiad_function *function, void *handle)
{
    const void *key[] = {function->source, function->scope, handle};
    Function *imported = map_get(&ev->host_functions, key, sizeof key);
    if (imported)
        return imported;
    imported = NEW(ev->ctx, Function);
    imported->node = parse_function(ev->ctx, import_source(ev, function));
    imported->name = function->name ? import_text(ev, function->name) : imported->node->text;
    imported->handle = handle;
    imported->scope = host_scope(ev, function->scope);
    *map_slot(ev->ctx, &ev->host_functions, key, sizeof key) = imported;
    return imported;
}

static Object import_tuple(Evaluator *ev, const naiad_tuple *tuple, const char *name, ArgumentMaker *make, void *data)
{
    spend_steps(ev, tuple->count < INT_MAX ? (int64_t)tuple->count : INT_MAX);
    if (++ev->evaluation_depth > MAX_EVALUATION_DEPTH)
        reject(ev, "tuples are nested more than %d deep", MAX_OBJECT_DEPTH);
    Object **items = NEW_ARRAY(ev->ctx, Object *, tuple->count);
    const char **fields = tuple->fields ? NEW_ARRAY(ev->ctx, const char *, tuple->count) : NULL;
    for (size_t i = 0; i < tuple->count; i++) {
        const char *item_name = name;
        if (fields)
            fields[i] = import_text(ev, tuple->fields[i]);
        if (make)
            item_name =
                fields ? format_string(ev->ctx, "%s.%s", name, fields[i]) : format_string(ev->ctx, "%s[%zu]", name, i);
        items[i] = import_value(ev, &tuple->items[i], item_name, make, data);
    }
    ev->evaluation_depth--;
    return (Object){.kind = OBJ_TUPLE, .count = (int)tuple->count, .items = items, .fields = fields};
}

static Object *require_visible(Evaluator *ev, Object *leaf, void *data)
{
    (void)data;
    if (is_tile(leaf) && !block_within(ev->b.block, leaf->value->block))
        reject(ev, "Python code has kept a tile from a branch or a loop that has ended");
    return leaf;
}

Object *import_value(Evaluator *ev, const naiad_value *value, const char *name, ArgumentMaker *make, void *data)
{
    Object object;
    switch (value->kind) {
    case NAIAD_NONE: return ev->none;
    case NAIAD_BOOL: return new_bool(ev, value->boolean);
    case NAIAD_PRIVATE: return map_leaves(ev, value->object, require_visible, NULL);
    case NAIAD_INT: object = (Object){.kind = OBJ_INT, .integer = value->integer}; break;
    case NAIAD_UINT: object = (Object){.kind = OBJ_INT, .integer = value->unsigned_integer}; break;
    case NAIAD_FLOAT: object = (Object){.kind = OBJ_FLOAT, .real = value->real}; break;
    case NAIAD_STRING: object = *new_string(ev, import_text(ev, value->string)); break;
    case NAIAD_TUPLE: object = import_tuple(ev, &value->tuple, name, make, data); break;
    case NAIAD_AGGREGATE:
        if (!value->object || (value->tuple.count && !value->tuple.fields))
            reject(ev, "the aggregate '%s' needs a class, and a name for each field", name);
        object = import_tuple(ev, &value->tuple, name, make, data);
        object.kind = OBJ_AGGREGATE;
        break;
    case NAIAD_BUILTIN: object = *object_at_path(ev, import_text(ev, value->string)); break;
    case NAIAD_FUNCTION:
        object = (Object){.kind = OBJ_FUNCTION, .function = import_function(ev, value->function, value->object)};
        break;
    case NAIAD_OBJECT: object = (Object){.kind = OBJ_HOST}; break;
    default:
        if (!make || (value->kind != NAIAD_VARIABLE && value->kind != NAIAD_DESCRIPTOR))
            reject(ev, "'%s' must be known at compile time", name);
        return make(ev, value, name, data);
    }
    object.handle = value->object;
    return new_object(ev, object);
}

static naiad_value *export_values(Evaluator *ev, int count, Object *const *objects);

static naiad_value export_value(Evaluator *ev, Object *object)
{
    naiad_value value = {.object = object->handle};
    const char *path = path_of_object(ev, object);
    if (path) {
        value.kind = NAIAD_BUILTIN;
        value.string = path;
    } else if (object->kind == OBJ_NONE) {
        value.kind = NAIAD_NONE;
    } else if (object->kind == OBJ_BOOL) {
        value.kind = NAIAD_BOOL;
        value.boolean = object->integer != 0;
    } else if (object->kind == OBJ_INT && object->integer >= INT64_MIN && object->integer <= UINT64_MAX) {
        value.kind = object->integer > INT64_MAX ? NAIAD_UINT : NAIAD_INT;
        value.unsigned_integer = (uint64_t)object->integer;
    } else if (object->kind == OBJ_FLOAT) {
        value.kind = NAIAD_FLOAT;
        value.real = object->real;
    } else if (object->kind == OBJ_STRING) {
        value.kind = NAIAD_STRING;
        value.string = object->text;
    } else if (object->kind == OBJ_TUPLE || object->kind == OBJ_AGGREGATE) {
        value.kind = object->kind == OBJ_TUPLE ? NAIAD_TUPLE : NAIAD_AGGREGATE;
        value.tuple =
            (naiad_tuple){(size_t)object->count, export_values(ev, object->count, object->items), object->fields};
    } else {
        value.kind = object->handle || object->kind == OBJ_HOST ? NAIAD_OBJECT : NAIAD_PRIVATE;
        value.object = value.kind == NAIAD_OBJECT ? object->handle : object;
    }
    return value;
}

static naiad_value *export_values(Evaluator *ev, int count, Object *const *objects)
{
    naiad_value *values = NEW_ARRAY(ev->ctx, naiad_value, count);
    for (int i = 0; i < count; i++)
        values[i] = export_value(ev, objects[i]);
    return values;
}

static Object *take_answer(Evaluator *ev, naiad_answer answer, const naiad_value *result, const char *name)
{
    if (answer == NAIAD_RAISED)
        reject(ev, "%s", result->kind == NAIAD_STRING && result->string ? result->string : "the host failed");
    return answer == NAIAD_ANSWERED ? import_value(ev, result, name, NULL, NULL) : NULL;
}

Object *host_resolve(Evaluator *ev, void *scope, const char *name)
{
    const naiad_host *host = ev->request->host;
    naiad_value result = {0};
    if (!host || !host->resolve)
        return NULL;
    return take_answer(ev, host->resolve(host->data, scope, name, &result), &result, name);
}

Object *host_attribute(Evaluator *ev, const Object *owner, const char *name)
{
    const naiad_host *host = ev->request->host;
    naiad_value result = {0};
    if (!host || !host->attribute || (!owner->handle && owner->kind != OBJ_HOST))
        return NULL;
    return take_answer(ev, host->attribute(host->data, owner->handle, name, &result), &result, name);
}

Object *host_default(Evaluator *ev, const Function *function, const char *parameter)
{
    const Object owner = {.kind = OBJ_FUNCTION, .handle = function->handle};
    Object *defaults = host_attribute(ev, &owner, "_defaults");
    return defaults ? host_operate(ev, "getitem", 2, (Object *[]){defaults, new_string(ev, parameter)}) : NULL;
}

Object *host_call(Evaluator *ev, const Object *callee, const Arguments *arguments)
{
    const naiad_host *host = ev->request->host;
    naiad_value result = {0};
    if (!host || !host->call)
        return NULL;
    const naiad_value *values = export_values(ev, arguments->count, arguments->values);
    naiad_answer answer =
        host->call(host->data, callee->handle, (size_t)arguments->count, values, arguments->keywords, &result);
    return take_answer(ev, answer, &result, "the result of a call");
}

Object *host_operate(Evaluator *ev, const char *operation, int count, Object *const *operands)
{
    const naiad_host *host = ev->request->host;
    naiad_value result = {0};
    if (!host || !host->operate)
        return NULL;
    const naiad_value *values = export_values(ev, count, operands);
    return take_answer(ev, host->operate(host->data, operation, (size_t)count, values, &result), &result, operation);
}

/* ---- Calls from the host ---- */

struct naiad_translation {
    Evaluator *ev;
};

void greet_host(Evaluator *ev)
{
    const naiad_host *host = ev->request->host;
    if (host && host->begin)
        host->begin(host->data, duplicate(ev->ctx, &(naiad_translation){ev}, sizeof(naiad_translation)));
}

typedef struct {
    Evaluator *ev;
    const naiad_value *callee;
    const naiad_tuple *arguments;
    naiad_value *result;
} Callback;

static void run_callback(Context *ctx, void *data)
{
    const Callback *callback = data;
    Evaluator *ev = callback->ev;
    const naiad_tuple *given = callback->arguments;
    if (!ev->frame)
        reject(ev, "the language cannot be called before the kernel's body has begun");
    if (++ev->call_depth > MAX_CALL_DEPTH)
        reject(ev, "calls are nested more than %d deep; recursion must end at compile time", MAX_CALL_DEPTH);
    Object values = import_tuple(ev, &(naiad_tuple){given->count, given->items, NULL}, "an argument", NULL, NULL);
    const char **keywords = NEW_ARRAY(ctx, const char *, given->count);
    for (size_t i = 0; i < given->count && given->fields; i++) {
        keywords[i] = given->fields[i] ? import_text(ev, given->fields[i]) : NULL;
        if (i && keywords[i - 1] && !keywords[i])
            reject(ev, "a positional argument follows a keyword");
    }
    Object *callee = import_value(ev, callback->callee, "a callee", NULL, NULL);
    *callback->result = export_value(ev, call_object(ev, callee, &(Arguments){values.count, values.items, keywords}));
    ev->call_depth--;
}

/* A failure must not jump across the host's own frames. The host may even go on, so the evaluator is put back. */
naiad_answer call_for_host(naiad_translation *translation, const naiad_value *callee, const naiad_tuple *arguments,
                           naiad_value *result)
{
    Evaluator *ev = translation->ev, before = *ev;
    if (context_run(ev->ctx, run_callback, &(Callback){ev, callee, arguments, result}))
        return NAIAD_ANSWERED;
    ev->frame = before.frame;
    ev->lanes = before.lanes;
    ev->b.block = before.b.block;
    ev->b.loc = before.b.loc;
    ev->call_depth = before.call_depth;
    ev->evaluation_depth = before.evaluation_depth;
    ev->block_depth = before.block_depth;
    *result = (naiad_value){.kind = NAIAD_STRING, .string = ev->ctx->message};
    return NAIAD_RAISED;
}
