/* Printing, assertions and assumptions. */
#include <string.h>

#include "front/builtin.h"
#include "front/debugger.h"
#include "front/operators.h"
#include "front/tile.h"
#include "support/text.h"

static Object *static_print(Call *call)
{
    Evaluator *ev = call->ev;
    const Object *values = call->args[0];
    const char *separator = is_none(call->args[1]) ? " " : string_argument(call, 1);
    if (!is_none(call->args[3]))
        reject_call(call, "'file' is not supported");
    Text line = {.ctx = ev->ctx};
    for (int i = 0; i < values->count && line.size <= MAX_STRING_BYTES; i++)
        text_printf(&line, "%s%s", i ? separator : "", static_text(ev, values->items[i]));
    if (!is_none(call->args[2]))
        text_append(&line, string_argument(call, 2), strcspn(string_argument(call, 2), "\n"));
    if (ev->request->print)
        ev->request->print(ev->request->print_data, text_string(&line));
    return ev->none;
}

static bool tests_arguments_for_one(Evaluator *ev, const Value *value, int depth)
{
    spend_steps(ev, 1);
    const Inst *both = defined_by(value, OP_AND), *equal = defined_by(value, OP_EQ);
    if (both)
        return depth < MAX_OBJECT_DEPTH && tests_arguments_for_one(ev, both->args[0], depth + 1) &&
               tests_arguments_for_one(ev, both->args[1], depth + 1);
    int64_t number;
    return equal && !equal->args[0]->def && !equal->args[0]->block->outer && constant_int(equal->args[1], &number) &&
           number == 1;
}

static Object *static_assertion(Call *call)
{
    Evaluator *ev = call->ev;
    const char *message = is_none(call->args[1]) ? "" : static_text(ev, call->args[1]);
    /* To Triton an argument that equals 1 is a constant. Here that is known only at the launch. */
    if (is_scalar_tile(call->args[0]) && tests_arguments_for_one(ev, call->args[0]->value, 0)) {
        build_inst(&ev->b, OP_ASSERT, 1, &call->args[0]->value, 0, NULL,
                   &(Attr){.text = *message ? message : "an argument must be 1"});
        return ev->none;
    }
    if (flag_argument(call, 0))
        return ev->none;
    fail_as(ev->ctx, FAULT_ASSERTION, ev->b.loc, "static assertion failed%s%s", *message ? ": " : "", message);
}

/* As Triton punctuates it. */
static const char *print_prefix(Context *ctx, const char *prefix, bool has_values)
{
    size_t size = strlen(prefix);
    if (has_values) {
        size -= size && prefix[size - 1] == ' ';
        size -= size && prefix[size - 1] == ':';
        prefix = format_string(ctx, "%.*s: ", (int)size, prefix);
    }
    return strlen(prefix) > 2 && prefix[0] != ' ' ? format_string(ctx, " %s", prefix) : prefix;
}

static Object *device_print(Call *call)
{
    Evaluator *ev = call->ev;
    const Object *values = call->args[1];
    const char *prefix = static_text(ev, new_string(ev, string_argument(call, 0)));
    Attr attr = {.text = print_prefix(ev->ctx, prefix, values->count), .hex = flag_argument(call, 2)};
    Value **args = NEW_ARRAY(ev->ctx, Value *, values->count);
    for (int i = 0; i < values->count; i++) {
        Object *tile = to_tile(ev, values->items[i]);
        args[i] = (is_emulated_dtype(tile->dtype) ? convert_to(ev, tile, TY_F16) : tile)->value;
    }
    build_inst(&ev->b, OP_PRINT, values->count, args, 0, NULL, &attr);
    return ev->none;
}

enum { WHEN_DEBUGGING, ALWAYS };

static Object *device_assert(Call *call)
{
    Evaluator *ev = call->ev;
    Object *holds = convert_to(ev, tile_argument(call, 0), TY_I1);
    if (!ev->request->debug && call->builtin->variant == WHEN_DEBUGGING)
        return ev->none;
    Object *applies = ev->lanes ? tile_binary(ev, OPER_AND, ev->lanes, mask_argument(call, 2)) : mask_argument(call, 2);
    holds = tile_binary(ev, OPER_OR, holds, apply_unary(ev, OPER_NOT, applies));
    Attr attr = {.text = is_none(call->args[1]) ? "" : static_text(ev, call->args[1])};
    build_inst(&ev->b, OP_ASSERT, 1, &holds->value, 0, NULL, &attr);
    return ev->none;
}

static Object *assume(Call *call)
{
    Evaluator *ev = call->ev;
    Object *holds = convert_to(ev, tile_argument(call, 0), TY_I1);
    if (shape_elements(tile_shape(holds)) != 1)
        reject_argument(call, 0, "a scalar");
    build_inst(&ev->b, OP_ASSUME, 1, &reshape_tile(ev, holds, (Shape){0})->value, 0, NULL, NULL);
    return ev->none;
}

const Builtin debug_builtins[] = {
    {"tl.static_print", "*values sep? end? file? flush?", static_print, 0},
    {"tl.static_assert", "cond msg?", static_assertion, 0},
    {"tl.device_print", "prefix *args hex?", device_print, 0},
    {"print", "prefix *args hex?", device_print, 0},
    {"tl.device_assert", "cond msg? mask?", device_assert, WHEN_DEBUGGING},
    {"_always_assert", "cond msg? mask?", device_assert, ALWAYS},
    {"tl.assume", "cond", assume, 0},
    {0},
};
