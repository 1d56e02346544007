/* Integer bounds. Whatever might wrap has the full range of its type. */
#include "analysis/facts.h"

static const Range UNKNOWN = {INT64_MIN, INT64_MAX};

Range full_range(Scalar scalar)
{
    int bits = scalar_bits(scalar);
    if (!scalar_is_int(scalar) || bits == 64)
        return UNKNOWN;
    int64_t size = (int64_t)1 << bits;
    return scalar_is_signed(scalar) ? (Range){-size / 2, size / 2 - 1} : (Range){0, size - 1};
}

Range range_hull(Range a, Range b)
{
    return (Range){a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
}

static bool is_small(Range r)
{
    return r.low >= INT32_MIN && r.high <= INT32_MAX;
}

static Range product(Range a, Range b)
{
    Range corner = {a.low * b.low, a.low * b.low};
    const int64_t others[] = {a.low * b.high, a.high * b.low, a.high * b.high};
    for (int i = 0; i < COUNT_OF(others); i++)
        corner = range_hull(corner, (Range){others[i], others[i]});
    return corner;
}

/* A signed one by zero is -1. */
static Range quotient(Range a, Range b)
{
    if (b.low > 0)
        return (Range){a.low / (a.low < 0 ? b.low : b.high), a.high / (a.high < 0 ? b.high : b.low)};
    return a.low == INT64_MIN ? UNKNOWN : range_hull(range_hull(a, (Range){-a.high, -a.low}), (Range){-1, 0});
}

/* It lies between 0 and the dividend, even by zero. */
static Range remainder_of(Range a, Range b)
{
    Range r = range_hull(a, (Range){0, 0});
    if (b.low <= 0)
        return r;
    return (Range){r.low > -b.high ? r.low : 1 - b.high, r.high < b.high ? r.high : b.high - 1};
}

/* By `least` bits or more. */
static Range shifted_right(Range a, int64_t least)
{
    return (Range){a.low < 0 ? ~(~a.low >> least) : 0, a.high < 0 ? -1 : a.high >> least};
}

static Range binary_range(Op op, Range a, Range b, Scalar scalar)
{
    Range r;
    bool is_signed = scalar_is_signed(scalar), takes_zero = is_signed && scalar_bits(scalar) >= 32;
    bool natural = a.low >= 0 && b.low >= 0;
    switch (op) {
    case OP_ADD:
        if (__builtin_add_overflow(a.low, b.low, &r.low) || __builtin_add_overflow(a.high, b.high, &r.high))
            return UNKNOWN;
        return r;
    case OP_SUB:
        if (__builtin_sub_overflow(a.low, b.high, &r.low) || __builtin_sub_overflow(a.high, b.low, &r.high))
            return UNKNOWN;
        return r;
    case OP_MUL: return is_small(a) && is_small(b) ? product(a, b) : UNKNOWN;
    case OP_DIV: return takes_zero || ((is_signed || natural) && b.low > 0) ? quotient(a, b) : UNKNOWN;
    case OP_REM: return takes_zero || ((is_signed || natural) && b.low > 0) ? remainder_of(a, b) : UNKNOWN;
    case OP_SHR: return (is_signed || natural) && b.low >= 0 && b.low < 63 ? shifted_right(a, b.low) : UNKNOWN;
    case OP_AND: return b.low >= 0 ? (Range){0, b.high} : UNKNOWN;
    case OP_OR:
    case OP_XOR: return natural ? (Range){0, (int64_t)low_mask(bit_length((uint64_t)(a.high | b.high)))} : UNKNOWN;
    case OP_CONCAT: return range_hull(a, b);
    case OP_MIN:
        return is_signed || natural ? (Range){range_hull(a, b).low, a.high < b.high ? a.high : b.high} : UNKNOWN;
    case OP_MAX: return is_signed || natural ? (Range){a.low > b.low ? a.low : b.low, range_hull(a, b).high} : UNKNOWN;
    default: return UNKNOWN;
    }
}

static Range unclamped_range(const Inst *inst, const ValueFacts *values)
{
    const Value *result = inst->results[0];
    int64_t number;
    switch (inst->op) {
    case OP_CONST: return constant_int(result, &number) ? (Range){number, number} : UNKNOWN;
    case OP_PROGRAM_ID:
    case OP_NUM_PROGRAMS: return (Range){inst->op == OP_NUM_PROGRAMS, inst->attr.axis ? UINT16_MAX : INT32_MAX};
    case OP_LAUNCHED: return (Range){0, INT32_MAX};
    case OP_IOTA: return (Range){0, result->type.shape[0] - 1};
    case OP_SELECT: return range_hull(values[inst->args[1]->id].range, values[inst->args[2]->id].range);
    case OP_CAST:
    case OP_HINT:
    case OP_ALIGNED: return values[inst->args[0]->id].range;
    default:
        if (has_flag(inst, VIEW))
            return values[inst->args[0]->id].range;
        if (inst->nargs != 2)
            return UNKNOWN;
        return binary_range(inst->op, values[inst->args[0]->id].range, values[inst->args[1]->id].range,
                            result->type.scalar);
    }
}

Range result_range(const Inst *inst, const ValueFacts *values)
{
    Scalar scalar = inst->results[0]->type.scalar;
    Range full = full_range(scalar);
    if (!scalar_is_int(scalar))
        return full;
    Range r = unclamped_range(inst, values);
    return r.low >= (scalar == TY_U64 ? 0 : full.low) && r.high <= full.high ? r : full;
}
