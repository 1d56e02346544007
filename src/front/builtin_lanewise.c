/* Functions that work element by element. */
#include <string.h>

#include "front/builtin.h"
#include "front/constant.h"
#include "front/describe.h"
#include "front/operators.h"
#include "front/tile.h"

static Object *to_tensor(Call *call)
{
    return tile_argument(call, 0);
}

static Object *cast(Call *call)
{
    static const Choice roundings[] = {{"rtne", ROUND_NEAREST}, {"rtz", ROUND_ZERO}, {NULL, ROUND_ANY}};
    Evaluator *ev = call->ev;
    const DType *from = tile_argument(call, 0)->dtype, *to = dtype_argument(call, 1);
    if (flag_argument(call, 3))
        return reinterpret(ev, call->args[0], to);
    Rounding rounding = (Rounding)choice_argument(call, 2, roundings);
    bool narrows = from->kind == DTYPE_FLOAT && to->kind == DTYPE_FLOAT && dtype_bits(to) < dtype_bits(from);
    if (rounding != ROUND_ANY && !narrows && from != to)
        reject_call(call, "fp_downcast_rounding is only for conversions to a narrower float, not from %s to %s",
                    dtype_text(ev->ctx, from), dtype_text(ev->ctx, to));
    return convert_rounding(ev, call->args[0], to, rounding == ROUND_NEAREST ? ROUND_ANY : rounding);
}

static Object *where(Call *call)
{
    for (int i = 1; i <= 2; i++)
        if (!is_tile(call->args[i]) && !is_number(call->args[i]))
            reject_argument(call, i, "a tile or a number");
    return tile_select(call->ev, tile_argument(call, 0), call->args[1], call->args[2]);
}

static Object *seldom_where(Call *call)
{
    Object *chosen = where(call);
    const Inst *select = defined_by(chosen->value, OP_SELECT);
    if (!select)
        return chosen;
    Value *marked = build(&call->ev->b, OP_SELECT, chosen->value->type, 3, select->args, &(Attr){.seldom = true});
    return new_tile(call->ev, marked, chosen->dtype);
}

static Object *arithmetic(Call *call)
{
    Object *result = tile_binary(call->ev, (Operator)call->builtin->variant, call->args[0], call->args[1]);
    if (is_none(call->args[2]) || flag_argument(call, 2))
        check_overflow(call->ev, (Operator)call->builtin->variant, call->args[0], call->args[1], result);
    return result;
}

/* Of the first `count` arguments. */
static const DType *ordered_dtype(const Call *call, int count)
{
    for (int i = 0; i < count; i++)
        if (!is_number_dtype(tile_argument(call, i)->dtype))
            reject_argument(call, i, "numbers");
    return common_dtype(call->ev, NUMBERS_WEAK, count, call->args);
}

static Object *extreme(Call *call)
{
    Attr attr = {.propagate_nan = flag_argument(call, 2)};
    return apply_lanewise(call->ev, (Op)call->builtin->variant, ordered_dtype(call, 2), call->args, &attr);
}

static Object *clamp(Call *call)
{
    const DType *dtype = ordered_dtype(call, 3);
    Attr attr = {.propagate_nan = flag_argument(call, 3)};
    Object *raised = apply_lanewise(call->ev, OP_MAX, dtype, call->args, &attr);
    return apply_lanewise(call->ev, OP_MIN, dtype, (Object *[]){raised, call->args[2]}, &attr);
}

static Object *hint(Call *call)
{
    Evaluator *ev = call->ev;
    Shape values = shape_argument(call, 1);
    if (is_number(call->args[0]))
        return call->args[0];
    Object *tile = tile_argument(call, 0);
    if (values.rank != (tile_rank(tile) ? tile_rank(tile) : 1))
        reject_call(call, "%s needs one value for each axis, but was given %d", describe(ev, tile), values.rank);
    Attr attr = {.hint = (Hint)call->builtin->variant};
    memcpy(attr.list, values.extents, sizeof attr.list);
    return new_tile(ev, build(&ev->b, OP_HINT, tile->value->type, 1, &tile->value, &attr), tile->dtype);
}

static Object *inline_asm(Call *call)
{
    Evaluator *ev = call->ev;
    const Object *operands = tuple_argument(call, 2), *dtypes = tuple_argument(call, 3);
    Attr attr = {.text = string_argument(call, 0), .constraints = string_argument(call, 1)};
    attr.is_pure = flag_argument(call, 4);
    attr.pack = int_argument(call, 5);
    Shape shape = common_shape_of(ev, operands->count, operands->items);
    if (attr.pack < 1)
        reject_argument(call, 5, "positive");

    Value **args = NEW_ARRAY(ev->ctx, Value *, operands->count);
    for (int i = 0; i < operands->count; i++)
        args[i] = broadcast_tile(ev, operands->items[i], shape)->value;
    Type *types = NEW_ARRAY(ev->ctx, Type, dtypes->count);
    for (int i = 0; i < dtypes->count; i++) {
        if (dtypes->items[i]->kind != OBJ_DTYPE)
            reject_argument(call, 3, "a type or a tuple of types");
        types[i] = shaped_type(ev, dtypes->items[i]->dtype, shape);
    }
    const Inst *inst = build_inst(&ev->b, OP_ASM, operands->count, args, dtypes->count, types, &attr);
    Object **results = NEW_ARRAY(ev->ctx, Object *, dtypes->count);
    for (int i = 0; i < dtypes->count; i++)
        results[i] = new_tile(ev, inst->results[i], dtypes->items[i]->dtype);
    return call->args[3]->kind == OBJ_DTYPE ? results[0] : new_tuple(ev, dtypes->count, results);
}

/* The prelude's way to the IR's lanewise ops. It checks types itself. */
static Object *raw_op(Call *call)
{
    static const Choice roundings[] = {
        {"nearest", ROUND_NEAREST}, {"zero", ROUND_ZERO}, {"down", ROUND_DOWN}, {"up", ROUND_UP}, {NULL, ROUND_ANY},
    };
    Evaluator *ev = call->ev;
    const Object *operands = call->args[1];
    Op op = 0;
    while (op < OP_COUNT && strcmp(op_info[op].text, string_argument(call, 0)) != 0)
        op++;
    ENSURE(ev->ctx, op < OP_COUNT && (op_info[op].flags & LANEWISE) && op_info[op].nargs == operands->count);
    Attr attr = {.rounding = (Rounding)choice_argument(call, 2, roundings), .propagate_nan = flag_argument(call, 3)};
    attr.moderate = flag_argument(call, 5);
    if (op == OP_CAST)
        return convert_rounding(ev, operands->items[0], dtype_argument(call, 4), attr.rounding);
    const DType *dtype = common_dtype(ev, NUMBERS_WEAK, operands->count, operands->items);
    if (!is_number_dtype(dtype))
        reject(ev, "expected numbers, but found %s", describe(ev, operands->items[0]));
    return apply_lanewise(ev, op, dtype, operands->items, &attr);
}

static Object *num_warps(Call *call)
{
    return new_int(call->ev, call->ev->request->num_warps);
}

static Object *await_earlier(Call *call)
{
    build_inst(&call->ev->b, OP_AWAIT_EARLIER, 0, NULL, 0, NULL, NULL);
    return call->ev->none;
}

static Object *start_dependents(Call *call)
{
    build_inst(&call->ev->b, OP_LAUNCH_DEPENDENTS, 0, NULL, 0, NULL, NULL);
    return call->ev->none;
}

static Object *read_clock(Call *call)
{
    Type type = scalar_type(TY_I64);
    return new_tile(call->ev, build_inst(&call->ev->b, OP_CLOCK, 0, NULL, 1, &type, NULL)->results[0],
                    number_dtype(TY_I64));
}

const Builtin lanewise_builtins[] = {
    {"tl.cast", "input dtype fp_downcast_rounding? bitcast?", cast, 0},
    {"tl.to_tensor", "x", to_tensor, 0},
    {"tl.where", "condition x y", where, 0},
    {"tl.add", "x y sanitize_overflow?", arithmetic, OPER_ADD},
    {"tl.sub", "x y sanitize_overflow?", arithmetic, OPER_SUB},
    {"tl.mul", "x y sanitize_overflow?", arithmetic, OPER_MUL},
    {"tl.minimum", "x y propagate_nan?", extreme, OP_MIN},
    {"tl.maximum", "x y propagate_nan?", extreme, OP_MAX},
    {"tl.clamp", "x min max propagate_nan?", clamp, 0},
    {"tl.multiple_of", "input values", hint, HINT_MULTIPLE_OF},
    {"tl.max_contiguous", "input values", hint, HINT_CONTIGUOUS},
    {"tl.max_constancy", "input values", hint, HINT_CONSTANT},
    {"tl.inline_asm_elementwise", "asm constraints args dtype is_pure pack", inline_asm, 0},
    {"prelude._op", "op *operands rounding? propagate_nan? dtype? moderate?", raw_op, 0},
    {"prelude._seldom_where", "condition x y", seldom_where, 0},
    {"prelude._clock", "", read_clock, 0},
    {"prelude._num_warps", "", num_warps, 0},
    {"prelude._await_earlier", "", await_earlier, 0},
    {"prelude._start_dependents", "", start_dependents, 0},
    {0},
};
