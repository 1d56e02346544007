/* The language's classes and Python's: calling them, and testing for them. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "front/builtin.h"
#include "front/constant.h"
#include "front/debugger.h"
#include "front/describe.h"
#include "front/frame.h"
#include "front/host.h"
#include "front/operators.h"
#include "front/tile.h"

/* The `variant` of a class. */
typedef enum {
    NOT_A_CLASS,
    CLASS_BOOL,
    CLASS_INT,
    CLASS_REAL,
    CLASS_STRING,
    CLASS_TUPLE,
    CLASS_CONSTEXPR,
    CLASS_CONSTEXPR_TYPE,
    CLASS_TENSOR,
    CLASS_DESCRIPTOR,
    CLASS_DTYPE,
    CLASS_POINTER_TYPE,
    CLASS_BLOCK_TYPE,
    CLASS_RANGE,
    CLASS_STATIC_RANGE,
    CLASS_SLICE,
} Class;

static Object *first_argument(Call *call)
{
    return call->args[0];
}

static Object *not_callable(Call *call)
{
    reject(call->ev, "%s cannot be called in a kernel", call->builtin->name);
}

/* What the host makes of the argument, which is of no kind that is known here. */
static Object *ask_host(Call *call)
{
    Object *result = is_tile(call->args[0]) ? NULL : host_operate(call->ev, call->builtin->name, 1, call->args);
    if (!result)
        reject_argument(call, 0, "a number that is known at compile time");
    return result;
}

static bool is_blank(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return !*text;
}

static Object *make_float(Call *call)
{
    Object *x = known_value(call->ev, call->args[0]);
    if (is_number(x))
        return new_float(call->ev, number_as_double(x));
    char *end = NULL;
    double real = x->kind == OBJ_STRING ? strtod(x->text, &end) : 0;
    return end && end != x->text && is_blank(end) ? new_float(call->ev, real) : ask_host(call);
}

static Object *make_int(Call *call)
{
    enum { SAFE_DIGITS = 18 };
    Object *x = known_value(call->ev, call->args[0]);
    if (is_number(x))
        return is_integer(x) ? new_int(call->ev, x->integer) : float_to_integer(call->ev, x->real);
    char *end = NULL;
    long long number = x->kind == OBJ_STRING && strlen(x->text) <= SAFE_DIGITS ? strtoll(x->text, &end, 10) : 0;
    return end && end != x->text && is_blank(end) ? new_int(call->ev, number) : ask_host(call);
}

static Object *make_bool(Call *call)
{
    Object *x = call->args[0];
    return is_tile(x) ? convert_to(call->ev, x, TY_I1) : new_bool(call->ev, constant_truth(call->ev, x));
}

static Object *make_string(Call *call)
{
    return new_string(call->ev, format_field(call->ev, call->args[0], 's', ""));
}

static Object *make_tuple(Call *call)
{
    const Object *tuple = is_none(call->args[0]) ? NULL : iterate(call->ev, call->args[0]);
    return new_tuple(call->ev, tuple ? tuple->count : 0, tuple ? tuple->items : NULL);
}

/* The type of a constant says only what its value is, so a named tuple of that serves. */
static const char *const constexpr_type_fields[] = {"value"};

static Object *make_constexpr_type(Call *call)
{
    Object *type = new_tuple(call->ev, 1, call->args);
    type->fields = constexpr_type_fields;
    return type;
}

static Object *make_slice(Call *call)
{
    Object *items[] = {call->args[0], call->args[1], call->args[2]};
    return new_composite(call->ev, OBJ_SLICE, 3, items);
}

/* The options after num_stages tune Triton's own passes, and change no result. Triton lets Python's `range` have
 * them all, but pays them no heed there. */
static Object *make_range(Call *call)
{
    enum { NUM_STAGES = 3 };
    Evaluator *ev = call->ev;
    bool from_zero = is_none(call->args[1]);
    Object *bounds[] = {from_zero ? new_int(ev, 0) : call->args[0], call->args[!from_zero],
                        is_none(call->args[2]) ? new_int(ev, 1) : call->args[2]};
    for (int i = 0; i < 3; i++)
        if (!is_integer(bounds[i]) && !is_tile(bounds[i]))
            reject_call(call, "the bounds and step must be integers, but one is %s", describe(ev, bounds[i]));
    const Object *step = known_value(ev, bounds[2]);
    if (is_integer(step) && !step->integer)
        reject_call(call, "the step cannot be zero");
    Object *range = new_composite(ev, OBJ_RANGE, 3, bounds);
    range->range.is_static = call->builtin->variant == CLASS_STATIC_RANGE;
    if (!strcmp(call->builtin->name, "tl.range") && !is_none(call->args[NUM_STAGES])) {
        int stages = int_argument(call, NUM_STAGES);
        range->range.stages = stages > 1 ? stages : 1;
    }
    return range;
}

static Object *make_dtype(Call *call)
{
    const DType *dtype = parse_dtype(call->ev->ctx, string_argument(call, 0));
    if (!dtype)
        reject_argument(call, 0, "the name of a type, such as 'fp16'");
    return new_dtype(call->ev, dtype);
}

static Object *make_pointer_type(Call *call)
{
    const DType *element = dtype_argument(call, 0);
    static const Choice spaces[] = {{"global", false}, {"constant", true}, {NULL, false}};
    bool is_ptx_global = is_integer(call->args[1]) && call->args[1]->integer == 1;
    bool is_const = (!is_ptx_global && choice_argument(call, 1, spaces)) || flag_argument(call, 2);
    int depth = 0;
    for (const DType *inner = element; inner; inner = inner->element)
        if (++depth > MAX_OBJECT_DEPTH)
            reject_call(call, "pointers are nested more than %d deep", MAX_OBJECT_DEPTH);
    return new_dtype(call->ev, pointer_dtype(call->ev->ctx, element, is_const));
}

static Object *make_block_type(Call *call)
{
    return new_dtype(call->ev, block_dtype(call->ev->ctx, dtype_argument(call, 0), shape_argument(call, 1)));
}

static Object *with_element_type(Call *call)
{
    return new_dtype(call->ev, block_dtype(call->ev->ctx, dtype_argument(call, 1), call->args[0]->dtype->shape));
}

static Object *get_int_dtype(Call *call)
{
    int bits = int_argument(call, 0);
    if (bits != 1 && bits != 8 && bits != 16 && bits != 32 && bits != 64)
        reject_argument(call, 0, "1, 8, 16, 32 or 64");
    return new_dtype(call->ev, number_dtype(bits == 1 ? TY_I1 : int_scalar(bits, flag_argument(call, 1))));
}

static Object *decorate(Call *call)
{
    if (call->args[0]->kind != OBJ_FUNCTION)
        reject_argument(call, 0, "a function");
    Function *function = duplicate(call->ev->ctx, call->args[0]->function, sizeof *function);
    function->keeps_constants = strcmp(call->builtin->name, "triton.jit") != 0;
    return new_object(call->ev, (Object){.kind = OBJ_FUNCTION, .function = function});
}

static bool belongs_to(const Object *object, Class class)
{
    ObjectKind kind = object->kind;
    switch (class) {
    case CLASS_BOOL: return kind == OBJ_BOOL;
    case CLASS_INT: return is_integer(object);
    case CLASS_REAL: return kind == OBJ_FLOAT;
    case CLASS_STRING: return kind == OBJ_STRING;
    case CLASS_TUPLE: return kind == OBJ_TUPLE;
    case CLASS_CONSTEXPR: return !is_tile(object) && !object->count && kind != OBJ_TUPLE && kind != OBJ_AGGREGATE;
    case CLASS_CONSTEXPR_TYPE: return kind == OBJ_TUPLE && object->fields == constexpr_type_fields;
    case CLASS_TENSOR: return is_tile(object) || kind == OBJ_BLOCK_POINTER;
    case CLASS_DESCRIPTOR: return kind == OBJ_DESCRIPTOR;
    case CLASS_DTYPE: return kind == OBJ_DTYPE;
    case CLASS_POINTER_TYPE: return kind == OBJ_DTYPE && object->dtype->kind == DTYPE_POINTER;
    case CLASS_BLOCK_TYPE: return kind == OBJ_DTYPE && object->dtype->kind == DTYPE_BLOCK;
    case CLASS_SLICE: return kind == OBJ_SLICE;
    default: return kind == OBJ_RANGE && object->range.is_static == (class == CLASS_STATIC_RANGE);
    }
}

/* NOT_A_CLASS unless it is in the table below. */
static Class class_of(const Object *class)
{
    for (const Builtin *builtin = type_builtins; builtin->name && class->kind == OBJ_BUILTIN; builtin++)
        if (builtin == class->builtin)
            return (Class)builtin->variant;
    return NOT_A_CLASS;
}

static bool is_instance(const Call *call, Object *object, Object *class)
{
    if (class->kind == OBJ_TUPLE) {
        for (int i = 0; i < class->count; i++)
            if (is_instance(call, object, class->items[i]))
                return true;
        return false;
    }
    if (class_of(class))
        return belongs_to(object, class_of(class));
    if (class->kind != OBJ_HOST)
        reject_argument(call, 1, "a class or a tuple of classes");
    Object *answer = host_operate(call->ev, "isinstance", 2, (Object *[]){object, class});
    return answer && constant_truth(call->ev, answer);
}

static Object *isinstance(Call *call)
{
    return new_bool(call->ev, is_instance(call, call->args[0], call->args[1]));
}

#define LOOP_OPTIONS \
    "num_stages? loop_unroll_factor? disallow_acc_multi_buffer? flatten? warp_specialize? disable_licm?"

const Builtin type_builtins[] = {
    {"range", "start stop? step? " LOOP_OPTIONS, make_range, CLASS_RANGE},
    {"tl.range", "arg1 arg2? step? " LOOP_OPTIONS, make_range, CLASS_RANGE},
    {"tl.static_range", "arg1 arg2? step?", make_range, CLASS_STATIC_RANGE},
    {"tl.condition", "arg1 disable_licm?", first_argument, NOT_A_CLASS},
    {"tl.constexpr", "value", first_argument, CLASS_CONSTEXPR},
    {"tl.constexpr_type", "value", make_constexpr_type, CLASS_CONSTEXPR_TYPE},
    {"tl._unwrap_if_constexpr", "o", first_argument, NOT_A_CLASS},
    {"tl.tensor", "*arguments", not_callable, CLASS_TENSOR},
    {"tl.tensor_descriptor", "*arguments", not_callable, CLASS_DESCRIPTOR},
    {"tl.tensor_descriptor_base", "*arguments", not_callable, CLASS_DESCRIPTOR},
    {"tl.const", "*arguments", not_callable, NOT_A_CLASS},
    {"tl.tuple", "args", make_tuple, CLASS_TUPLE},
    {"tl.slice", "start stop step", make_slice, CLASS_SLICE},
    {"tl.dtype", "name", make_dtype, CLASS_DTYPE},
    {"tl.pointer_type", "element_ty address_space? const?", make_pointer_type, CLASS_POINTER_TYPE},
    {"tl.block_type", "element_ty shape", make_block_type, CLASS_BLOCK_TYPE},
    {"dtype.with_element_ty", "self element_ty", with_element_type, NOT_A_CLASS},
    {"tl.tuple_type", "types fields?", make_tuple, NOT_A_CLASS},
    {"tl.get_int_dtype", "bitwidth signed", get_int_dtype, NOT_A_CLASS},
    {"triton.jit", "fn do_not_specialize? do_not_specialize_on_alignment? debug? noinline?", decorate, NOT_A_CLASS},
    {"triton.constexpr_function", "fn", decorate, NOT_A_CLASS},
    {"bool", "x", make_bool, CLASS_BOOL},
    {"int", "x", make_int, CLASS_INT},
    {"float", "x", make_float, CLASS_REAL},
    {"str", "object", make_string, CLASS_STRING},
    {"tuple", "iterable?", make_tuple, CLASS_TUPLE},
    {"list", "iterable?", make_tuple, CLASS_TUPLE},
    {"isinstance", "object class", isinstance, NOT_A_CLASS},
    {0},
};
