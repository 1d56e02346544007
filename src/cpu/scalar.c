/* The C for one element of a lanewise op. Integers wrap, since the file is compiled with -fwrapv and each result is
 * assigned to a variable of its own type. Narrow floats are held as their bits, and computed in fp32. */
#include <inttypes.h>
#include <math.h>

#include "cpu/emitter.h"
#include "ir/eval.h"
#include "support/bits.h"

static bool is_native_float(Scalar scalar)
{
    return scalar == TY_F32 || scalar == TY_F64;
}

static bool is_narrow_float(Scalar scalar)
{
    return scalar_is_float(scalar) && !is_native_float(scalar);
}

const char *bits_text(Emitter *e, Scalar scalar, const char *x)
{
    return is_native_float(scalar) ? TEXT(e, "bits_of_%s(%s)", c_type(scalar), x) : x;
}

const char *from_bits_text(Emitter *e, Scalar scalar, const char *bits)
{
    return TEXT(e, is_native_float(scalar) ? "%s_of_bits(%s)" : "(%s)%s", c_type(scalar), bits);
}

const char *constant_text(Emitter *e, Scalar scalar, uint64_t bits)
{
    if (scalar == TY_I32 && bits <= INT32_MAX)
        return TEXT(e, "%" PRIu64, bits);
    return from_bits_text(e, scalar, TEXT(e, bits < 10 ? "%" PRIu64 : "0x%" PRIx64, bits));
}

const char *least_text(Emitter *e, Scalar scalar)
{
    return scalar_is_signed(scalar) ? TEXT(e, "INT%d_MIN", scalar_bits(scalar)) : "0";
}

const char *greatest_text(Emitter *e, Scalar scalar)
{
    return TEXT(e, "%sINT%d_MAX", scalar_is_signed(scalar) ? "" : "U", scalar_bits(scalar));
}

const char *widened_text(Emitter *e, Scalar scalar, const char *x)
{
    return is_narrow_float(scalar) ? TEXT(e, "widen_%s(%s)", c_type(scalar), x) : x;
}

static const char *narrowed_text(Emitter *e, Scalar scalar, const char *x)
{
    return is_narrow_float(scalar) ? TEXT(e, "narrow_%s(%s)", c_type(scalar), x) : x;
}

static const char *infix(Op op)
{
    static const char *const signs[OP_COUNT] = {
        [OP_ADD] = "+", [OP_SUB] = "-", [OP_MUL] = "*", [OP_DIV] = "/", [OP_AND] = "&", [OP_OR] = "|",
        [OP_XOR] = "^", [OP_EQ] = "==", [OP_NE] = "!=", [OP_LT] = "<",  [OP_LE] = "<="};
    return signs[op];
}

/* ---- Integers ---- */

static const char *division_text(Emitter *e, const Inst *inst, const char *x, const char *y)
{
    bool is_div = inst->op == OP_DIV;
    const char *plain = TEXT(e, "%s %c %s", x, is_div ? '/' : '%', y);
    int64_t divisor;
    if (constant_int(inst->args[1], &divisor) && divisor > 0)
        return plain;
    if (scalar_is_signed(inst->args[0]->type.scalar)) /* the least number over -1 would trap */
        plain = TEXT(e, "%s == -1 ? %s : %s", y, is_div ? TEXT(e, "-%s", x) : "0", plain);
    return TEXT(e, "%s == 0 ? %s : %s", y, is_div ? "-1" : x, plain);
}

static const char *shift_text(Emitter *e, const Inst *inst, const char *x, const char *y)
{
    Scalar scalar = inst->args[0]->type.scalar;
    int bits = scalar_bits(scalar);
    const char *fits = TEXT(e, "(u%d)%s < %d", bits, y, bits);
    if (inst->op == OP_SHL)
        return TEXT(e, "%s ? (u%d)%s << %s : 0", fits, max_int(bits, 32), x, y);
    if (scalar_is_signed(scalar))
        return TEXT(e, "%s >> (%s ? %s : %d)", x, fits, y, bits - 1);
    return TEXT(e, "%s ? %s >> %s : 0", fits, x, y);
}

static const char *integer_text(Emitter *e, const Inst *inst, const char *x, const char *y)
{
    Scalar scalar = inst->args[0]->type.scalar;
    int bits = scalar_bits(scalar);
    bool is_signed = scalar_is_signed(scalar);
    const char *suffix = bits == 64 ? "ll" : "";
    switch (inst->op) {
    case OP_MULHI:
        if (bits == 64)
            return TEXT(e, "(__%sint128_t)%s * %s >> 64", is_signed ? "" : "u", x, y);
        return TEXT(e, "(%c64)%s * %s >> 32", is_signed ? 'i' : 'u', x, y);
    case OP_DIV:
    case OP_REM: return division_text(e, inst, x, y);
    case OP_MIN: return TEXT(e, "%s < %s ? %s : %s", x, y, x, y);
    case OP_MAX: return TEXT(e, "%s < %s ? %s : %s", x, y, y, x);
    case OP_SHL:
    case OP_SHR: return shift_text(e, inst, x, y);
    case OP_CLZ: return TEXT(e, "%s ? __builtin_clz%s(%s) : %d", x, suffix, x, bits);
    case OP_POPCOUNT: return TEXT(e, "__builtin_popcount%s(%s)", suffix, x);
    case OP_NEG: return TEXT(e, "-%s", x);
    case OP_ABS: return is_signed ? TEXT(e, "%s < 0 ? -%s : %s", x, x, x) : x;
    default: return TEXT(e, "%s %s %s", x, infix(inst->op), y);
    }
}

/* ---- Floats ---- */

static const char *builtin(Emitter *e, const char *name, Scalar scalar)
{
    return TEXT(e, "__builtin_%s%s", name, scalar == TY_F64 ? "" : "f");
}

static const char *exact_text(Emitter *e, Op op, Scalar scalar, Rounding rounding, const char *const *operands)
{
    static const FloatOp ops[OP_COUNT] = {[OP_ADD] = FLOAT_ADD, [OP_SUB] = FLOAT_SUB, [OP_MUL] = FLOAT_MUL,
                                          [OP_DIV] = FLOAT_DIV, [OP_FMA] = FLOAT_FMA, [OP_SQRT] = FLOAT_SQRT};
    Text call = {.ctx = e->ctx};
    text_printf(&call, "routines->compute(%d, %d, %d", float_format(scalar), ops[op], float_rounding(rounding));
    for (int i = 0; i < 3; i++)
        text_printf(&call, ", %s", i < op_info[op].nargs ? bits_text(e, scalar, operands[i]) : "0");
    text_add(&call, ")");
    return from_bits_text(e, scalar, text_string(&call));
}

/* fp32 has over twice the digits of a narrow float, so rounding twice does no harm, except to an FMA. */
const char *arithmetic_text(Emitter *e, Op op, Scalar scalar, const char *const *operands)
{
    const char *x = widened_text(e, scalar, operands[0]);
    if (op == OP_SQRT)
        return TEXT(e, "%s(%s)", builtin(e, "sqrt", scalar), x);
    const char *y = widened_text(e, scalar, operands[1]);
    if (op != OP_FMA)
        return narrowed_text(e, scalar, TEXT(e, "%s %s %s", x, infix(op), y));
    const char *z = widened_text(e, scalar, operands[2]);
    if (scalar == TY_F16)
        return TEXT(e, "narrow_fp16(round_to_odd((fp64)%s * %s + %s))", x, y, z);
    if (scalar == TY_BF16)
        return exact_text(e, op, scalar, ROUND_NEAREST, operands);
    return TEXT(e, "%s(%s, %s, %s)", builtin(e, "fma", scalar), x, y, z);
}

/* One comparison settles NaN and the sign of zero too. NULL unless the second operand is a constant and a number. */
static const char *clamp_text(Emitter *e, const Inst *inst, const char *x, const char *y)
{
    uint64_t bits;
    if (!constant_bits(inst->args[1], &bits))
        return NULL;
    double bound = float_decode(float_format(inst->args[1]->type.scalar), bits);
    if (isnan(bound))
        return NULL;
    bool is_max = inst->op == OP_MAX, wins_ties = bound == 0 && !signbit(bound) == is_max;
    bool loses_ties = bound == 0 && !wins_ties;
    const char *beats = is_max ? ">" : "<";
    if (inst->attr.propagate_nan)
        return TEXT(e, "%s %s%s %s ? %s : %s", y, beats, wins_ties ? "=" : "", x, y, x);
    return TEXT(e, "%s %s%s %s ? %s : %s", x, beats, loses_ties ? "=" : "", y, x, y);
}

static const char *extreme_text(Emitter *e, const Inst *inst, const char *x, const char *y)
{
    Scalar scalar = inst->args[0]->type.scalar;
    const char *clamped = clamp_text(e, inst, x, y);
    if (clamped)
        return narrowed_text(e, scalar, clamped);
    const char *best = TEXT(e, "%s_%s(%s, %s)", op_info[inst->op].text, scalar == TY_F64 ? "fp64" : "fp32", x, y);
    if (inst->attr.propagate_nan)
        best = TEXT(e, "__builtin_isunordered(%s, %s) ? %s + %s : %s", x, y, x, y, best);
    return narrowed_text(e, scalar, best);
}

static const char *float_text(Emitter *e, const Inst *inst, const char *const *operands)
{
    static const char *const roundings[] = {"rint", "rint", "trunc", "floor", "ceil"};
    Scalar scalar = inst->args[0]->type.scalar;
    Rounding rounding = inst->attr.rounding;
    const char *x = widened_text(e, scalar, operands[0]), *y = widened_text(e, scalar, operands[inst->nargs > 1]);
    unsigned sign = is_narrow_float(scalar) ? 1U << (scalar_bits(scalar) - 1) : 0;
    if (is_comparison(inst->op))
        return TEXT(e, "%s %s %s", x, infix(inst->op), y);
    switch (inst->op) {
    case OP_MIN:
    case OP_MAX: return extreme_text(e, inst, x, y);
    case OP_NEG: return sign ? TEXT(e, "%s ^ %#x", operands[0], sign) : TEXT(e, "-%s", x);
    case OP_ABS:
        return sign ? TEXT(e, "%s & %#x", operands[0], sign - 1) : TEXT(e, "%s(%s)", builtin(e, "fabs", scalar), x);
    case OP_RSQRT: return TEXT(e, "1 / __builtin_sqrtf(%s)", x);
    case OP_EXP2: return TEXT(e, "exp2_%s(%s)", rounding == ROUND_ANY ? "flushing" : "gradual", x);
    case OP_LOG2: return TEXT(e, "log2_fp32(%s)", x);
    case OP_ROUND: return TEXT(e, "%s(%s)", builtin(e, roundings[rounding], scalar), x);
    default:
        return rounding > ROUND_NEAREST ? exact_text(e, inst->op, scalar, rounding, operands)
                                        : arithmetic_text(e, inst->op, scalar, operands);
    }
}

/* ---- Casts ---- */

static const char *float_to_int_text(Emitter *e, Scalar to, const char *x)
{
    int digits = scalar_bits(to) - scalar_is_signed(to);
    const char *lowest = scalar_is_signed(to) ? TEXT(e, "-0x1p%dF", digits) : "0";
    return TEXT(e, "%s >= 0x1p%dF ? %s : %s > %s ? (%s)%s : %s == %s ? %s : 0", x, digits, greatest_text(e, to), x,
                lowest, c_type(to), x, x, x, least_text(e, to));
}

static const char *to_float_text(Emitter *e, Scalar from, Scalar to, Rounding rounding, const char *x)
{
    bool is_exact = to == TY_F64 ? scalar_bits(from) < 64 : to == TY_F32 && scalar_bits(from) < 32;
    bool from_int = !scalar_is_float(from);
    if ((rounding > ROUND_NEAREST && !is_exact) || (is_narrow_float(to) && from_int && scalar_bits(from) == 64)) {
        const char *signedness = from_int ? TEXT(e, ", %d", scalar_is_signed(from)) : "";
        return from_bits_text(e, to,
                              TEXT(e, "routines->from_%s(%d, %d, %s%s)", from_int ? "int" : "float", float_format(to),
                                   float_rounding(rounding), x, signedness));
    }
    bool fits_fp32 = from == TY_F32 || scalar_bits(from) < 32;
    return narrowed_text(e, to, is_narrow_float(to) && !fits_fp32 ? TEXT(e, "round_to_odd(%s)", x) : x);
}

static const char *cast_text(Emitter *e, const Inst *inst, const char *x)
{
    Scalar from = inst->args[0]->type.scalar, to = inst->results[0]->type.scalar;
    x = widened_text(e, from, x);
    if (to == TY_I1)
        return TEXT(e, "%s != 0", x);
    if (from == TY_I1 && to == TY_F32) /* GCC 12 would not vectorise the conversion */
        return TEXT(e, "%s ? 1.0F : 0.0F", x);
    if (scalar_is_float(to))
        return to_float_text(e, from, to, inst->attr.rounding, x);
    return scalar_is_float(from) ? float_to_int_text(e, to, x) : x;
}

const char *lanewise_text(Emitter *e, const Inst *inst, const char *const *operands)
{
    const Type *first = &inst->args[0]->type;
    switch (inst->op) {
    case OP_ALIGNED: return operands[0];
    case OP_SELECT: return TEXT(e, "%s ? %s : %s", operands[0], operands[1], operands[2]);
    case OP_CAST: return cast_text(e, inst, operands[0]);
    case OP_BITCAST: return from_bits_text(e, inst->results[0]->type.scalar, bits_text(e, first->scalar, operands[0]));
    case OP_ADDPTR: return TEXT(e, "%s + (i64)%s * %d", operands[0], operands[1], scalar_bytes(first->pointee));
    default:
        return scalar_is_float(first->scalar) ? float_text(e, inst, operands)
                                              : integer_text(e, inst, operands[0], operands[inst->nargs > 1]);
    }
}
