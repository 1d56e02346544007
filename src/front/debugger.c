#include "front/debugger.h"

#include <string.h>

#include "front/describe.h"
#include "front/expression.h"
#include "front/frame.h"
#include "front/host.h"
#include "front/tile.h"
#include "support/text.h"

static bool holds_tile(const Object *object)
{
    bool holds = is_tile(object);
    for (int i = 0; i < object->count && !holds; i++)
        holds = holds_tile(object->items[i]);
    return holds;
}

const char *format_field(Evaluator *ev, Object *object, int conversion, const char *spec)
{
    if (holds_tile(object)) {
        Object *operands[] = {object, new_string(ev, (char[]){(char)conversion, 0}), new_string(ev, spec),
                              new_string(ev, object_str(ev, object))};
        const Object *mark = host_operate(ev, "defer_format", COUNT_OF(operands), operands);
        if (mark && mark->kind == OBJ_STRING)
            return mark->text;
    }
    if (conversion)
        object = new_string(ev, conversion == 's' ? object_str(ev, object) : object_repr(ev, object));
    return object_format(ev, object, spec);
}

const char *static_text(Evaluator *ev, Object *object)
{
    Object *text = new_string(ev, object_str(ev, object)), *settled = host_operate(ev, "settle_format", 1, &text);
    return (settled && settled->kind == OBJ_STRING ? settled : text)->text;
}

void run_import(Evaluator *ev, const Node *node)
{
    bool is_from = node->kind == NODE_IMPORT_FROM;
    for (int i = 0; i < node->items.count; i++) {
        const Node *alias = node->items.nodes[i];
        if ((is_from && node->integer) || !strcmp(alias->text, "*"))
            reject_syntax(ev, node);
        /* `import a.b` binds `a`. */
        const char *name =
            alias->target ? alias->target->text : copy_string(ev->ctx, alias->text, strcspn(alias->text, "."));
        Object *operands[] = {new_string(ev, is_from ? node->text : alias->text),
                              is_from ? new_string(ev, alias->text) : ev->none, new_bool(ev, !alias->target)};
        locate(ev, node);
        Object *imported = host_operate(ev, "import_name", COUNT_OF(operands), operands);
        if (!imported)
            reject_syntax(ev, node);
        bind(ev, declare_variable(ev, name), imported);
    }
}

static Object *probe(Call *call)
{
    Evaluator *ev = call->ev;
    const Object *tiles = call->args[1];
    Value **args = NEW_ARRAY(ev->ctx, Value *, tiles->count);
    for (int i = 0; i < tiles->count; i++)
        args[i] = to_tile(ev, tiles->items[i])->value;
    build_inst(&ev->b, OP_PRINT, tiles->count, args, 0, NULL, &(Attr){.text = " ", .probe = int_argument(call, 0)});
    return ev->none;
}

static Object *describe_frame(Evaluator *ev, const Frame *frame, const Loc *at)
{
    Objects variables = {0};
    for (int i = 0; i < frame->declared.count; i++) {
        const Variable *variable = frame->declared.items[i];
        if (is_readable(variable->object))
            PUSH(ev->ctx, variables, new_pair(ev, new_string(ev, variable->name), variable->object));
    }
    void *handle = frame->function->handle;
    Object *parts[] = {handle ? new_object(ev, (Object){.kind = OBJ_HOST, .handle = handle}) : ev->none,
                       new_string(ev, frame->function->name), new_string(ev, at->source->path), new_int(ev, at->line),
                       new_tuple(ev, variables.count, variables.items)};
    return new_tuple(ev, COUNT_OF(parts), parts);
}

static Object *call_stack(Call *call)
{
    Evaluator *ev = call->ev;
    Objects frames = {0};
    const Loc *at = ev->b.loc;
    for (const Frame *frame = ev->frame; frame && at; at = frame->caller, frame = frame->outer)
        if (!frame->function->is_library)
            PUSH(ev->ctx, frames, describe_frame(ev, frame, at));
    return new_tuple(ev, frames.count, frames.items);
}

static Object *box_parts(Call *call)
{
    static const char *const fields[][PART_COUNT] = {{"base", "shape", "strides", "offsets"},
                                                     {"base", "shape", "strides", "padding"}};
    const Object *box = call->args[0];
    if (box->kind != OBJ_BLOCK_POINTER && box->kind != OBJ_DESCRIPTOR)
        return call->ev->none;
    return new_object(call->ev, (Object){.kind = OBJ_TUPLE,
                                         .count = PART_ROUNDING,
                                         .items = box->items,
                                         .fields = fields[box->kind == OBJ_DESCRIPTOR]});
}

static Object *format(Call *call)
{
    const char *spec = is_none(call->args[1]) ? "" : string_argument(call, 1);
    return new_string(call->ev, format_field(call->ev, call->args[0], 0, spec));
}

static Object *refuse_breakpoint(Call *call)
{
    reject(call->ev, "breakpoint() stops a kernel only if TRITON_INTERPRET=1 was set where the kernel was defined");
}

const Builtin debugger_builtins[] = {
    {"_probe", "number *tiles", probe, 0},         {"_call_stack", "", call_stack, 0},
    {"_box_parts", "value", box_parts, 0},         {"format", "value format_spec?", format, 0},
    {"breakpoint", "*args", refuse_breakpoint, 0}, {0},
};
