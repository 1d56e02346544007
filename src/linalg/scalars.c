/* Lanewise ops on one element. Where arith leaves a case undefined that the tile IR defines, a select covers it. */
#include <math.h>
#include <string.h>

#include "ir/eval.h"
#include "linalg/writer.h"
#include "support/bits.h"

/* For signed integers, unsigned ones and floats. */
static const char *const plain_ops[OP_COUNT][3] = {
    [OP_ADD] = {"arith.addi", "arith.addi", "arith.addf"},
    [OP_SUB] = {"arith.subi", "arith.subi", "arith.subf"},
    [OP_MUL] = {"arith.muli", "arith.muli", "arith.mulf"},
    [OP_DIV] = {"arith.divsi", "arith.divui", "arith.divf"},
    [OP_REM] = {"arith.remsi", "arith.remui"},
    [OP_MIN] = {"arith.minsi", "arith.minui", "arith.minnumf"},
    [OP_MAX] = {"arith.maxsi", "arith.maxui", "arith.maxnumf"},
    [OP_AND] = {"arith.andi", "arith.andi"},
    [OP_OR] = {"arith.ori", "arith.ori"},
    [OP_XOR] = {"arith.xori", "arith.xori"},
    [OP_SHL] = {"arith.shli", "arith.shli"},
    [OP_SHR] = {"arith.shrsi", "arith.shrui"},
    [OP_MULHI] = {"arith.mulsi_extended", "arith.mului_extended"},
    [OP_CLZ] = {"math.ctlz", "math.ctlz"},
    [OP_POPCOUNT] = {"math.ctpop", "math.ctpop"},
    [OP_NEG] = {NULL, NULL, "arith.negf"},
    [OP_ABS] = {"math.absi", NULL, "math.absf"},
    [OP_FMA] = {NULL, NULL, "math.fma"},
    [OP_SQRT] = {NULL, NULL, "math.sqrt"},
    [OP_RSQRT] = {NULL, NULL, "math.rsqrt"},
    [OP_EXP2] = {NULL, NULL, "math.exp2"},
    [OP_LOG2] = {NULL, NULL, "math.log2"},
    [OP_EQ] = {"arith.cmpi eq,", "arith.cmpi eq,", "arith.cmpf oeq,"},
    [OP_NE] = {"arith.cmpi ne,", "arith.cmpi ne,", "arith.cmpf une,"},
    [OP_LT] = {"arith.cmpi slt,", "arith.cmpi ult,", "arith.cmpf olt,"},
    [OP_LE] = {"arith.cmpi sle,", "arith.cmpi ule,", "arith.cmpf ole,"},
};

static const char *apply(Writer *w, const char *op, Scalar scalar, int count, const char *const *operands)
{
    Text list = {.ctx = w->ctx};
    for (int i = 0; i < count; i++)
        add_listed(&list, "%s", operands[i]);
    return format_string(w->ctx, "%s %s : %s", op, text_string(&list), mlir_scalar(scalar));
}

const char *binary_op(Writer *w, Op op, Scalar scalar, const char *x, const char *y)
{
    int column = scalar_is_float(scalar) ? 2 : !scalar_is_signed(scalar);
    return apply(w, plain_ops[op][column], scalar, op_info[op].nargs, (const char *[]){x, y});
}

static const char *write_binary(Writer *w, Op op, Scalar scalar, const char *x, const char *y)
{
    return write_named(w, NULL, binary_op(w, op, scalar, x, y));
}

static const char *select_op(Writer *w, Scalar scalar, const char *condition, const char *yes, const char *no)
{
    return apply(w, "arith.select", scalar, 3, (const char *[]){condition, yes, no});
}

static const char *conversion(Writer *w, const char *op, const char *x, Scalar from, Scalar to)
{
    return format_string(w->ctx, "arith.%s %s : %s to %s", op, x, mlir_scalar(from), mlir_scalar(to));
}

/* ---- Integers ---- */

/* A masked lane may well divide by zero, and must not trap. */
static const char *division(Writer *w, const Inst *inst, const char *x, const char *y)
{
    Scalar scalar = inst->args[0]->type.scalar, as_unsigned = int_scalar(scalar_bits(scalar), false);
    int64_t divisor;
    if (constant_int(inst->args[1], &divisor) && divisor != 0 && divisor != -1)
        return binary_op(w, inst->op, scalar, x, y);
    const char *one = constant_name(w, scalar, 1);
    if (scalar == as_unsigned)
        return binary_op(w, inst->op, scalar, x, write_binary(w, OP_MAX, scalar, y, one));
    const char *zero_or_minus_one = write_binary(w, OP_LE, as_unsigned, write_binary(w, OP_ADD, scalar, y, one), one);
    const char *safe = write_named(w, NULL, select_op(w, scalar, zero_or_minus_one, one, y));
    if (inst->op == OP_REM)
        return binary_op(w, OP_REM, scalar, x, safe);
    const char *quotient = write_binary(w, OP_DIV, scalar, x, safe);
    return select_op(w, scalar, zero_or_minus_one, write_binary(w, OP_MUL, scalar, x, y), quotient);
}

static const char *shift(Writer *w, const Inst *inst, const char *x, const char *count)
{
    Scalar scalar = inst->args[0]->type.scalar, as_unsigned = int_scalar(scalar_bits(scalar), false);
    uint64_t bits, most = (uint64_t)scalar_bits(scalar) - 1;
    if (constant_bits(inst->args[1], &bits) && bits <= most)
        return binary_op(w, inst->op, scalar, x, count);
    const char *limit = constant_name(w, scalar, most);
    if (inst->op == OP_SHR && scalar != as_unsigned)
        return binary_op(w, OP_SHR, scalar, x, write_binary(w, OP_MIN, as_unsigned, count, limit));
    const char *in_range = write_binary(w, OP_LE, as_unsigned, count, limit);
    return select_op(w, scalar, in_range, write_binary(w, inst->op, scalar, x, count), constant_name(w, scalar, 0));
}

static const char *high_product(Writer *w, Scalar scalar, const char *x, const char *y)
{
    const char *low = fresh_name(w, "low"), *high = fresh_name(w, "high");
    write_line(w, "%s, %s = %s", low, high, binary_op(w, OP_MULHI, scalar, x, y));
    return high;
}

/* ---- Conversions ---- */

static const char *saturated_int(Writer *w, const char *x, Scalar from, Scalar to)
{
    bool is_signed = scalar_is_signed(to);
    int bits = scalar_bits(to) - is_signed;
    double limits[] = {is_signed ? -ldexp(1, bits) : 0, ldexp(1, bits)};
    const char *result = write_named(w, NULL, conversion(w, is_signed ? "fptosi" : "fptoui", x, from, to));
    for (int high = 0; high < 2; high++) {
        const char *limit =
            constant_name(w, from, float_encode(float_format(from), limits[high], TOWARD_NEAREST, false));
        const char *beyond = write_binary(w, OP_LE, from, high ? limit : x, high ? x : limit);
        const char *extreme = constant_name(w, to, high ? low_mask(bits) : ~low_mask(bits));
        result = write_named(w, NULL, select_op(w, to, beyond, extreme, result));
    }
    return select_op(w, to, write_binary(w, OP_NE, from, x, x), constant_name(w, to, 0), result);
}

static const char *cast_op(Writer *w, const char *x, Scalar from, Scalar to)
{
    int growth = scalar_bits(to) - scalar_bits(from);
    if (to == TY_I1)
        return binary_op(w, OP_NE, from, x, constant_name(w, from, 0));
    if (scalar_is_float(from))
        return scalar_is_float(to) ? conversion(w, growth > 0 ? "extf" : "truncf", x, from, to)
                                   : saturated_int(w, x, from, to);
    if (scalar_is_float(to))
        return conversion(w, scalar_is_signed(from) ? "sitofp" : "uitofp", x, from, to);
    return !growth ? x : conversion(w, growth < 0 ? "trunci" : scalar_is_signed(from) ? "extsi" : "extui", x, from, to);
}

const char *reinterpret_scalar(Writer *w, const char *x, Scalar from, Scalar to)
{
    if (!strcmp(mlir_scalar(from), mlir_scalar(to)))
        return x;
    if (from == TY_I1)
        return reinterpret_scalar(w, write_named(w, NULL, cast_op(w, x, from, TY_U8)), TY_U8, to);
    if (to == TY_I1)
        return write_named(w, NULL, cast_op(w, reinterpret_scalar(w, x, from, TY_U8), TY_U8, to));
    return write_named(w, NULL, conversion(w, "bitcast", x, from, to));
}

/* ---- Pointers ---- */

static const char *address_of(Writer *w, const Value *pointer, const char *offset)
{
    Memory memory = memory_of(w, pointer);
    const char *start =
        write_op(w, "memref.extract_aligned_pointer_as_index %s : %s -> index", memory.name, memory_type(w, memory));
    const char *size = index_constant(w, scalar_bytes(memory.stored));
    return write_binary(w, OP_ADD, TY_PTR, start, write_binary(w, OP_MUL, TY_PTR, offset, size));
}

static const char *bitcast_op(Writer *w, const Inst *inst, const char *x)
{
    const Type *from = &inst->args[0]->type, *to = &inst->results[0]->type;
    if (to->scalar == TY_PTR)
        return x;
    if (from->scalar != TY_PTR)
        return reinterpret_scalar(w, x, from->scalar, to->scalar);
    const char *address =
        write_named(w, NULL, conversion(w, "index_cast", address_of(w, inst->args[0], x), TY_PTR, TY_I64));
    return reinterpret_scalar(w, address, TY_I64, to->scalar);
}

static const char *advanced(Writer *w, const Inst *inst, const char *offset, const char *count)
{
    const char *step = inst->results[0]->type.rank
                           ? conversion(w, "index_cast", count, inst->args[1]->type.scalar, TY_PTR)
                           : index_of(w, inst->args[1]);
    return offset == index_constant(w, 0) ? step : binary_op(w, OP_ADD, TY_PTR, offset, write_named(w, NULL, step));
}

/* ---- Instructions ---- */

static const char *float_op(Writer *w, const Inst *inst, const char *const *operands)
{
    static const char *const rounders[] = {
        [ROUND_ANY] = "math.roundeven", [ROUND_NEAREST] = "math.roundeven", [ROUND_ZERO] = "math.trunc",
        [ROUND_DOWN] = "math.floor",    [ROUND_UP] = "math.ceil",
    };
    const char *op = plain_ops[inst->op][2];
    if (inst->op == OP_ROUND)
        op = rounders[inst->attr.rounding];
    else if (inst->attr.rounding > ROUND_NEAREST)
        refuse_export(w, inst, "arithmetic with a directed rounding");
    else if (inst->attr.propagate_nan)
        op = inst->op == OP_MIN ? "arith.minimumf" : "arith.maximumf";
    return apply(w, op, inst->args[0]->type.scalar, inst->nargs, operands);
}

const char *scalar_op(Writer *w, const Inst *inst, const char *const *operands)
{
    Scalar scalar = inst->args[0]->type.scalar, result = inst->results[0]->type.scalar;
    const char *x = operands[0], *y = operands[1];
    switch (inst->op) {
    case OP_ALIGNED: return x;
    case OP_SELECT: return select_op(w, result, x, y, operands[2]);
    case OP_CAST: return cast_op(w, x, scalar, result);
    case OP_BITCAST: return bitcast_op(w, inst, x);
    case OP_ADDPTR: return advanced(w, inst, x, y);
    default: break;
    }
    if (scalar_is_float(scalar))
        return float_op(w, inst, operands);
    if (scalar == TY_PTR) {
        x = address_of(w, inst->args[0], x);
        y = address_of(w, inst->args[1], y);
    }
    switch (inst->op) {
    case OP_DIV:
    case OP_REM: return division(w, inst, x, y);
    case OP_SHL:
    case OP_SHR: return shift(w, inst, x, y);
    case OP_MULHI: return high_product(w, scalar, x, y);
    case OP_NEG: return binary_op(w, OP_SUB, scalar, constant_name(w, scalar, 0), x);
    default: return binary_op(w, inst->op, scalar, x, y);
    }
}
