#include "runtime/plan.h"

#include <inttypes.h>

#include "ir/eval.h"
#include "support/bits.h"
#include "support/floats.h"

_Static_assert(FACT_ONE == 1 && FACT_BY_2 == 2 && FACT_BY_16 == 16 && FACT_POSITIVE == 32 && FACT_SMALL == 64 &&
                   SMALL_LIMIT == 255,
               "as facts_of gives them");
_Static_assert((int)MAX_MAP_RANK == TMA_RANK && (int)TENSOR_MAP_BYTES == TMA_MAP_BYTES &&
                   (int)MAX_TENSOR_MAPS <= RECIPE_MAPS,
               "a recipe holds any maps that the compiler plans");

static uint64_t encode_integer(Context *ctx, const Parameter *parameter, int64_t number)
{
    int bits = scalar_bits(parameter->scalar);
    uint64_t word = (uint64_t)number & low_mask(bits);
    if ((scalar_is_signed(parameter->scalar) ? sign_extend(word, bits) : (int64_t)word) != number)
        fail_as(ctx, FAULT_USAGE, NULL, "argument '%s' is %" PRId64 ", which does not fit its type, %s",
                parameter->name, number, scalar_name(parameter->scalar));
    return word;
}

static uint64_t encode(Context *ctx, const Parameter *parameter, naiad_argument argument)
{
    switch (parameter->scalar) {
    case TY_PTR: return argument.address;
    case TY_I1: return argument.integer != 0;
    case TY_F8E4M3:
    case TY_F8E5M2: return float_encode(float_format(parameter->scalar), argument.real, TOWARD_NEAREST, true);
    case TY_F16:
    case TY_BF16: return float_encode(float_format(parameter->scalar), argument.real, TOWARD_NEAREST, false);
    case TY_F32: return f32_to_bits((float)argument.real);
    case TY_F64: return f64_to_bits(argument.real);
    default: return encode_integer(ctx, parameter, argument.integer);
    }
}

static _Noreturn void refuse(Context *ctx, const Parameter *parameter, const Guard *guard, naiad_argument argument)
{
    if (guard->hold & FACT_ONE)
        fail_as(ctx, FAULT_USAGE, NULL, "argument '%s' is %" PRId64 ", but this variant is for 1", parameter->name,
                argument.integer);
    if (guard->hold & SIZE_FACTS & ~facts_of(argument.address))
        fail_as(ctx, FAULT_USAGE, NULL, "argument '%s' is %" PRId64 ", but this variant is for 1 to %d",
                parameter->name, argument.integer, largest_value(guard->hold));
    int divisor = largest_divisor(guard->hold);
    if (parameter->scalar == TY_PTR)
        fail_as(ctx, FAULT_USAGE, NULL, "argument '%s' is %#" PRIx64 ", but this variant needs it aligned to %d bytes",
                parameter->name, argument.address, divisor);
    fail_as(ctx, FAULT_USAGE, NULL, "argument '%s' is %" PRId64 ", but this variant is for multiples of %d",
            parameter->name, argument.integer, divisor);
}

void check_guards(Context *ctx, const LaunchPlan *plan, const naiad_argument *arguments)
{
    for (int i = 0; i < plan->nguards; i++) {
        const Guard *guard = &plan->guards[i];
        if (!guard_holds(guard, arguments[guard->argument].address))
            refuse(ctx, &plan->parameters[guard->argument], guard, arguments[guard->argument]);
    }
}

void encode_arguments(Context *ctx, const LaunchPlan *plan, const naiad_argument *arguments, uint64_t *words)
{
    if (plan->nparameters && !arguments)
        fail_as(ctx, FAULT_USAGE, NULL, "the launch has no arguments, but the kernel takes %d", plan->nparameters);
    for (int i = 0; i < plan->nparameters; i++)
        words[i] = encode(ctx, &plan->parameters[i], arguments[i]);
    check_guards(ctx, plan, arguments);
}

/* ---- Tensor maps ---- */

/* Every type of one byte is U8. */
static int data_type_code(Scalar element)
{
    enum { U8, U16, U32, I32, U64, I64, F16, F32, F64, BF16 };
    static const int codes[TY_COUNT] = {
        [TY_I16] = U16, [TY_U16] = U16, [TY_U32] = U32, [TY_I32] = I32, [TY_U64] = U64,
        [TY_I64] = I64, [TY_F16] = F16, [TY_F32] = F32, [TY_F64] = F64, [TY_BF16] = BF16};
    return codes[element];
}

static MapRecipe map_recipe(Context *ctx, const Parameter *parameters, const TensorMapPlan *map)
{
    Scalar element = parameters[map->base].pointee;
    TensorMapping start = {
        .rank = (uint32_t)map->rank,
        .data_type = data_type_code(element),
        .swizzle = map->swizzle_bytes ? trailing_zeros((uint64_t)map->swizzle_bytes / TMA_ALIGNMENT) : 0,
    };
    VEC(MapFactor) factors = {0};
    for (int axis = 0; axis < map->rank; axis++) {
        start.box[axis] = (uint32_t)map->box[axis];
        for (int is_stride = 0; is_stride <= (axis > 0); is_stride++) {
            const HostProduct *product = is_stride ? &map->strides[axis] : &map->extents[axis];
            (is_stride ? start.strides : start.extents)[axis] = (uint64_t)product->constant;
            for (int i = 0; i < product->count; i++) {
                Scalar scalar = parameters[product->parameters[i]].scalar;
                int sign_shift = scalar_is_signed(scalar) ? 64 - scalar_bits(scalar) : 0;
                PUSH(ctx, factors, (MapFactor){product->parameters[i], sign_shift, axis, is_stride});
            }
        }
    }
    return (MapRecipe){start, factors.items, factors.count, map->base, scalar_bytes(element), map->cleared_bits};
}

const MapRecipe *map_recipes(Context *ctx, const Parameter *parameters, const TensorMapPlan *maps, int count)
{
    MapRecipe *recipes = NEW_ARRAY(ctx, MapRecipe, count);
    for (int i = 0; i < count; i++)
        recipes[i] = map_recipe(ctx, parameters, &maps[i]);
    return recipes;
}

void refuse_map(Context *ctx, const LaunchPlan *plan, const MapFlaw *flaw)
{
    const char *name = plan->parameters[flaw->map->base].name;
    fail_as(ctx, FAULT_USAGE, NULL, "the base of a tensor descriptor, '%s', must be aligned to 16 bytes", name);
}
