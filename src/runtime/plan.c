#include "runtime/plan.h"

#include <inttypes.h>

#include "ir/eval.h"
#include "support/bits.h"
#include "support/floats.h"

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
        if (guard->hold & ~facts_of(arguments[guard->argument].address))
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

Extents program_grid(const naiad_launch_options *options)
{
    return (Extents){{(uint32_t)options->grid[0], (uint32_t)options->grid[1], (uint32_t)options->grid[2]}};
}

static uint64_t count_programs(const naiad_launch_options *options)
{
    return (uint64_t)options->grid[0] * (uint64_t)options->grid[1] * (uint64_t)options->grid[2];
}

static uint64_t resident_blocks(const LaunchPlan *plan, const naiad_launch_options *options, int multiprocessors)
{
    return naiad_resident_blocks(count_programs(options), (uint64_t)multiprocessors, (uint64_t)plan->residents);
}

/* Programs that are to run at once need a block each, or else the driver's refusal. */
bool needs_counter(const LaunchPlan *plan, const naiad_launch_options *options, int multiprocessors)
{
    return plan->residents && !options->cooperative &&
           naiad_needs_counter(count_programs(options), resident_blocks(plan, options, multiprocessors));
}

Extents block_grid(const LaunchPlan *plan, const naiad_launch_options *options, int multiprocessors, uint32_t counter)
{
    if (!plan->residents)
        return program_grid(options);
    uint64_t residents = resident_blocks(plan, options, multiprocessors);
    return (Extents){{naiad_persistent_blocks(count_programs(options), residents, counter), 1, 1}};
}

/* ---- Tensor maps ---- */

enum { MAP_UNIT = 16, PROMOTE_128_BYTES = 2 };

/* Every type of one byte is U8. */
static int data_type_code(Scalar element)
{
    enum { U8, U16, U32, I32, U64, I64, F16, F32, F64, BF16 };
    static const int codes[TY_COUNT] = {
        [TY_I16] = U16, [TY_U16] = U16, [TY_U32] = U32, [TY_I32] = I32, [TY_U64] = U64,
        [TY_I64] = I64, [TY_F16] = F16, [TY_F32] = F32, [TY_F64] = F64, [TY_BF16] = BF16};
    return codes[element];
}

TensorMapping fixed_mapping(const LaunchPlan *plan, const TensorMapPlan *map)
{
    TensorMapping mapping = {
        .data_type = data_type_code(plan->parameters[map->base].pointee),
        .rank = map->rank,
        .swizzle = map->swizzle_bytes ? trailing_zeros((uint64_t)map->swizzle_bytes / MAP_UNIT) : 0,
        .l2_promotion = PROMOTE_128_BYTES,
        .fill = map->nan_fill,
    };
    for (int axis = 0; axis < map->rank; axis++) {
        mapping.box[axis] = (uint32_t)map->box[axis];
        mapping.steps[axis] = 1;
    }
    return mapping;
}

static int64_t evaluate(const LaunchPlan *plan, const HostProduct *product, const uint64_t *words)
{
    uint64_t value = (uint64_t)product->constant;
    for (int i = 0; i < product->count; i++) {
        int index = product->parameters[i];
        Scalar scalar = plan->parameters[index].scalar;
        value *= scalar_is_signed(scalar) ? (uint64_t)sign_extend(words[index], scalar_bits(scalar)) : words[index];
    }
    return (int64_t)value;
}

TensorMapping derive_mapping(Context *ctx, const LaunchPlan *plan, const TensorMapPlan *map, const uint64_t *words)
{
    const Parameter *base = &plan->parameters[map->base];
    int64_t size = scalar_bytes(base->pointee);
    TensorMapping mapping = fixed_mapping(plan, map);
    mapping.base = words[map->base] || !map->optional ? words[map->base] : MAP_UNIT;
    if (mapping.base % MAP_UNIT)
        fail_as(ctx, FAULT_USAGE, NULL, "the base of a tensor descriptor, '%s', must be aligned to 16 bytes",
                base->name);
    for (int axis = 0; axis < map->rank; axis++) {
        int64_t extent = evaluate(plan, &map->extents[axis], words);
        bool is_describable = extent >= 1 && extent <= (int64_t)1 << 32;
        if (map->optional && !is_describable)
            extent = 1;
        else if (!is_describable)
            fail_as(ctx, FAULT_USAGE, NULL,
                    "the tensor descriptor on '%s' has an extent of %" PRId64
                    " along axis %d; it must be from 1 to 2^32",
                    base->name, extent, map->rank - 1 - axis);
        mapping.extents[axis] = (uint64_t)extent;
    }
    for (int axis = 1; axis < map->rank; axis++) {
        int64_t stride = evaluate(plan, &map->strides[axis], words);
        bool is_describable = stride >= 0 && stride < ((int64_t)1 << 40) / size && stride * size % MAP_UNIT == 0;
        if (map->optional && (!is_describable || !stride))
            stride = MAP_UNIT;
        else if (!is_describable)
            fail_as(ctx, FAULT_USAGE, NULL,
                    "the tensor descriptor on '%s' has a stride of %" PRId64
                    " elements along axis %d; it must be a multiple of 16 bytes, from 0 to below 2^40",
                    base->name, stride, map->rank - 1 - axis);
        mapping.strides[axis - 1] = (uint64_t)(stride * size);
    }
    return mapping;
}
