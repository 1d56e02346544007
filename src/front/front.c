#include "front/front.h"

#include <string.h>

#include "front/box.h"
#include "front/describe.h"
#include "front/frame.h"
#include "front/host.h"
#include "front/library.h"
#include "front/scope.h"
#include "front/statement.h"
#include "front/tile.h"
#include "support/text.h"

/* The run-time arguments, gathered before there is a kernel: their tiles get values once it is made. */
typedef struct {
    VEC(LaunchArgument) arguments;
    VEC(Type) types;
    Objects tiles;
    Objects descriptors; /* each with a bool for its padding, until finish_descriptor */
} Signature;

static Object *add_argument(Evaluator *ev, Signature *signature, const DType *dtype, LaunchArgument argument)
{
    Object *tile = new_tile(ev, NULL, dtype);
    PUSH(ev->ctx, signature->arguments, argument);
    PUSH(ev->ctx, signature->types, shaped_type(ev, dtype, (Shape){0}));
    PUSH(ev->ctx, signature->tiles, tile);
    return tile;
}

static const DType *argument_dtype(Evaluator *ev, const char *name, const char *text)
{
    const DType *dtype = text ? parse_dtype(ev->ctx, text) : NULL;
    if (!dtype)
        reject(ev, "the argument '%s' has the unknown type '%s'", name, text ? text : "");
    return dtype;
}

static Object *add_axis_arguments(Evaluator *ev, Signature *signature, const char *name, const char *field, int rank)
{
    Object *items[MAX_RANK];
    for (int i = 0; i < rank; i++) {
        LaunchArgument argument = {format_string(ev->ctx, "%s.%s[%d]", name, field, i), 1, NAIAD_SPECIALIZE};
        items[i] = add_argument(ev, signature, number_dtype(TY_I64), argument);
    }
    return new_tuple(ev, rank, items);
}

static Object *add_descriptor(Evaluator *ev, Signature *signature, const naiad_descriptor *descriptor, const char *name)
{
    const DType *element = argument_dtype(ev, name, descriptor->element);
    if (descriptor->rank < 1 || descriptor->rank > MAX_DESCRIPTOR_RANK || !descriptor->block_shape)
        reject(ev, "the descriptor '%s' must have 1 to %d axes", name, MAX_DESCRIPTOR_RANK);
    Shape shape = {.rank = descriptor->rank};
    for (int i = 0; i < shape.rank; i++) {
        shape.extents[i] = descriptor->block_shape[i];
        if (shape.extents[i] < 1)
            reject(ev, "the block shape of the descriptor '%s' must be positive", name);
    }
    LaunchArgument base = {name, DESCRIPTOR_ALIGNMENT, NAIAD_SPECIALIZE};
    Object *parts[PART_COUNT];
    parts[PART_BASE] = add_argument(ev, signature, pointer_dtype(ev->ctx, element, false), base);
    parts[PART_EXTENTS] = add_axis_arguments(ev, signature, name, "shape", shape.rank);
    parts[PART_STRIDES] = add_axis_arguments(ev, signature, name, "strides", shape.rank);
    parts[PART_PADDING] = new_bool(ev, descriptor->nan_padding);
    parts[PART_ROUNDING] = descriptor->rounds_to_tf32 ? new_bool(ev, true) : ev->none;
    if (descriptor->rounds_to_tf32 && element->scalar != TY_F32)
        reject(ev, "the descriptor '%s' can round only fp32 to tf32", name);
    Object *box = new_box(ev, OBJ_DESCRIPTOR, parts, shape);
    PUSH(ev->ctx, signature->descriptors, box);
    return box;
}

static void finish_descriptor(Evaluator *ev, Object *descriptor)
{
    Object **parts = descriptor->items;
    parts[PART_PADDING] = padding_value(ev, descriptor->dtype->element, parts[PART_PADDING]->integer != 0);
    parts[PART_STRIDES]->items[descriptor->dtype->shape.rank - 1] = int_tile(ev, TY_I64, 1);
}

static Object *make_argument(Evaluator *ev, const naiad_value *value, const char *name, void *data)
{
    if (value->kind == NAIAD_DESCRIPTOR)
        return add_descriptor(ev, data, &value->descriptor, name);
    const naiad_variable *variable = &value->variable;
    const DType *dtype = argument_dtype(ev, name, variable->type);
    if (is_emulated_dtype(dtype))
        reject(ev, "the argument '%s' cannot be a scalar of type %s", name, dtype->name);
    return add_argument(ev, data, dtype,
                        (LaunchArgument){name, variable->divisor ? variable->divisor : 1, variable->specialization});
}

static Object **import_arguments(Evaluator *ev, const Function *function, Signature *signature)
{
    const FrontRequest *request = ev->request;
    NodeList parameters = function->node->items;
    const Node *parameter = NULL;
    Object **objects = NEW_ARRAY(ev->ctx, Object *, request->value_count);
    for (int i = 0; i < request->value_count; i++) {
        if (!parameter || parameter->passing != PASS_STAR)
            parameter = i < parameters.count ? parameters.nodes[i] : NULL;
        ev->b.loc = parameter ? &parameter->loc : &function->node->loc;
        if (!parameter)
            reject(ev, "%s has %d parameter%s, but was given %d arguments", function->name, parameters.count,
                   parameters.count == 1 ? "" : "s", request->value_count);
        ArgumentMaker *make = means_constexpr(ev, parameter->annotation) ? NULL : make_argument;
        objects[i] = import_value(ev, &request->values[i], parameter->text, make, signature);
    }
    return objects;
}

/* Values are given in the order of the parameters, even for those that take only a keyword. */
static const char **keywords_for(Evaluator *ev, NodeList parameters, int count)
{
    const char **keywords = NEW_ARRAY(ev->ctx, const char *, count);
    for (int i = 0; i < count && i < parameters.count && parameters.nodes[i]->passing != PASS_STAR; i++)
        if (parameters.nodes[i]->passing == PASS_KEYWORD_ONLY)
            keywords[i] = parameters.nodes[i]->text;
    return keywords;
}

static const Function *find_kernel(Evaluator *ev, const naiad_function *wanted)
{
    if (ev->request->host)
        return import_function(ev, wanted, NULL);
    const Source *source = import_source(ev, wanted);
    const char *name = wanted->name ? wanted->name : "";
    Object *found = find_in_scope(ev, file_scope(ev, parse_module(ev->ctx, source), name), name);
    if (!found || found->kind != OBJ_FUNCTION || found->function->is_library)
        fail(ev->ctx, NULL, "%s has no function '%s' at its top level, nor a single one further in", source->path,
             name);
    Function *kernel = duplicate(ev->ctx, found->function, sizeof *kernel);
    kernel->name = copy_string(ev->ctx, name, strlen(name));
    kernel->keeps_constants = false;
    return kernel;
}

static void begin_kernel(Evaluator *ev, const char *name, const Signature *signature)
{
    Kernel *kernel = new_kernel(ev->ctx, name, signature->types.count, signature->types.items);
    ev->b = (Builder){.kernel = kernel, .block = kernel->body, .loc = ev->b.loc};
    for (int i = 0; i < signature->tiles.count; i++) {
        signature->tiles.items[i]->value = kernel->body->params[i];
        kernel->body->params[i]->name = signature->arguments.items[i].name;
    }
    for (int i = 0; i < signature->descriptors.count; i++)
        finish_descriptor(ev, signature->descriptors.items[i]);
}

static Evaluator *new_evaluator(Context *ctx, const FrontRequest *request)
{
    Evaluator *ev = NEW(ctx, Evaluator);
    ev->ctx = ctx;
    ev->request = request;
    ev->none = new_object(ev, (Object){.kind = OBJ_NONE});
    for (int truth = 0; truth < 2; truth++)
        ev->booleans[truth] = new_object(ev, (Object){.kind = OBJ_BOOL, .integer = truth});
    open_library(ev);
    /* Somewhere to build, should the file's top level make a tile before there is a kernel. */
    ev->b.kernel = new_kernel(ctx, "", 0, NULL);
    ev->b.block = ev->b.kernel->body;
    return ev;
}

Translation translate_kernel(Context *ctx, const FrontRequest *request)
{
    Evaluator *ev = new_evaluator(ctx, request);
    greet_host(ev);
    const Function *function = find_kernel(ev, request->function);
    ev->frame = new_frame(ev, function, NULL);
    Signature signature = {0};
    Object **values = import_arguments(ev, function, &signature);
    ev->b.loc = &function->node->loc;
    begin_kernel(ev, function->name, &signature);
    Arguments arguments = {request->value_count, values, keywords_for(ev, function->node->items, request->value_count)};
    call_function(ev, function, &arguments, NULL);
    build_yield(&ev->b, 0, NULL);
    return (Translation){ev->b.kernel, signature.arguments.items};
}
