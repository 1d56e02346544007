/* Replace what the target has no instruction for by what it has. */
#include "gpu/prepare/prepare.h"
#include "gpu/schedule/dots.h"
#include "ir/rewrite.h"
#include "opt/soft_casts.h"

static bool is_fp8(Scalar scalar)
{
    return scalar == TY_F8E4M3 || scalar == TY_F8E5M2;
}

/* ---- Conversions ---- */

static Value *fp8_to_fp16(Builder *b, Value *x, const Target *target)
{
    return has(target, HAS_FP8_CVT) ? build_cast(b, x, TY_F16) : build_fp8_to_fp16(b, x);
}

static Value *legal_cast(Builder *b, Value *x, Scalar to, Rounding rounding, const Target *target)
{
    if (x->type.scalar == to)
        return x;
    if (x->type.scalar == TY_I1 && scalar_is_float(to)) {
        Type type = with_scalar(x->type, to);
        Value *one = build_float(b, type, 1), *zero = build_float(b, type, 0);
        return build_select(b, x, one, zero);
    }
    if (scalar_is_int(x->type.scalar) && scalar_bits(x->type.scalar) == 8 && to == TY_BF16)
        return build_cast(b, x, to);
    if (is_fp8(x->type.scalar))
        x = fp8_to_fp16(b, x, target);
    if (x->type.scalar == TY_BF16 || to == TY_BF16 || is_fp8(to))
        x = build_faithful_fp32(b, x);
    if (is_fp8(to) && (!has(target, HAS_FP8_CVT) || rounding > ROUND_NEAREST))
        return build_fp32_to_fp8(b, x, to, rounding);
    return build_rounded_cast(b, x, to, rounding);
}

/* ---- Arithmetic ---- */

static Value *through_fp32(Builder *b, const Inst *inst, Value **args)
{
    Type type = inst->results[0]->type;
    for (int i = 0; i < inst->nargs; i++)
        args[i] = build_cast(b, args[i], TY_F32);
    Value *wide = build(b, inst->op, type.scalar == TY_I1 ? type : args[0]->type, inst->nargs, args, &inst->attr);
    return build_cast(b, wide, type.scalar);
}

static Value *extreme_or_nan(Builder *b, Op op, Value *const *args)
{
    Value *first_is_nan = build_binary(b, OP_NE, args[0], args[0]);
    Value *any_nan = build_binary(b, OP_OR, first_is_nan, build_binary(b, OP_NE, args[1], args[1]));
    Value *sum = build_binary(b, OP_ADD, args[0], args[1]);
    return build_select(b, any_nan, sum, build_binary(b, op, args[0], args[1]));
}

static Value *legal_dot(Builder *b, const Inst *inst, Value **args, const Schedule *s)
{
    Scalar result = inst->results[0]->type.scalar, sum = result;
    Attr attr = inst->attr;
    Inst trial = *inst;
    trial.args = args;
    DotUnit unit = best_unit(s, inst);
    bool takes_fp8 =
        unit == DOT_WGMMA || (unit == DOT_MMA && has(s->target, HAS_FP8_CVT) && !has(s->target, HAS_WGMMA));
    for (int i = DOT_A; i <= DOT_B && is_fp8(inst->args[i]->type.scalar) && !takes_fp8; i++)
        args[i] = fp8_to_fp16(b, args[i], s->target);
    if (sum == TY_F16 && (args[DOT_A]->type.scalar != TY_F16 || best_unit(s, &trial) == DOT_FMA))
        sum = TY_F32;
    if (scalar_is_float(sum) && (sum == TY_F64 || best_unit(s, &trial) == DOT_FMA)) {
        for (int i = DOT_A; i <= DOT_B; i++)
            args[i] = legal_cast(b, args[i], sum, ROUND_ANY, s->target);
        attr.tf32 = false;
    }
    args[DOT_C] = build_cast(b, args[DOT_C], sum);
    return build_cast(b, build(b, OP_DOT, args[DOT_C]->type, 3, args, &attr), result);
}

/* A 16-bit product is fused even if it has other uses: rounding it costs accuracy that programs count on keeping. */
static const Inst *fusible_product(const Inst *sum, int operand, const int *uses)
{
    const Inst *product = defined_by(sum->args[operand], OP_MUL);
    bool pays = uses[sum->args[operand]->id] == 1 || scalar_bytes(sum->args[operand]->type.scalar) == 2;
    return product && product->parent == sum->parent && pays && product->attr.rounding == ROUND_ANY ? product : NULL;
}

/* ptxas would fuse these too, but then the simulator would round differently from the card. */
static Value *fused_sum(Rewriter *r, const Inst *sum, Value *const *args, const int *uses)
{
    for (int i = 0; i < 2 && scalar_is_float(args[0]->type.scalar) && sum->attr.rounding == ROUND_ANY; i++) {
        const Inst *product = fusible_product(sum, i, uses);
        if (!product)
            continue;
        Value *operands[] = {rewritten(r, product->args[0]), rewritten(r, product->args[1]), args[1 - i]};
        if (sum->op == OP_SUB)
            operands[i ? 1 : 2] = build_unary(&r->b, OP_NEG, operands[i ? 1 : 2]);
        return build(&r->b, OP_FMA, args[0]->type, 3, operands, NULL);
    }
    return NULL;
}

static void legal_print(Rewriter *r, const Inst *inst, const Target *target)
{
    Value **args = NEW_ARRAY(r->b.kernel->ctx, Value *, inst->nargs);
    for (int i = 0; i < inst->nargs; i++) {
        args[i] = rewritten(r, inst->args[i]);
        if (scalar_is_float(args[i]->type.scalar))
            args[i] = legal_cast(&r->b, args[i], TY_F64, ROUND_ANY, target);
    }
    build_inst(&r->b, OP_PRINT, inst->nargs, args, 0, NULL, &inst->attr);
}

/* `x - x // n * n`, of which the analyses can say nothing, as `x % n`. */
static Value *as_remainder(Builder *b, Value *x, const Value *subtracted)
{
    const Inst *product = defined_by(subtracted, OP_MUL);
    for (int i = 0; product && scalar_bits(x->type.scalar) >= 32 && i < 2; i++) {
        const Inst *quotient = defined_by(product->args[i], OP_DIV);
        if (quotient && quotient->args[0] == x && quotient->args[1] == product->args[1 - i])
            return build_binary(b, OP_REM, x, quotient->args[1]);
    }
    return NULL;
}

static Value *replacement(Builder *b, const Inst *inst, Value **args, const Schedule *s)
{
    Scalar scalar = args[0]->type.scalar;
    if (inst->op == OP_SUB && scalar_is_int(scalar) && args[0]->type.rank)
        return as_remainder(b, args[0], args[1]);
    switch (inst->op) {
    case OP_CAST: return legal_cast(b, args[0], inst->results[0]->type.scalar, inst->attr.rounding, s->target);
    case OP_DOT: return legal_dot(b, inst, args, s);
    case OP_MIN:
    case OP_MAX: return scalar == TY_F64 && inst->attr.propagate_nan ? extreme_or_nan(b, inst->op, args) : NULL;
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE: return scalar == TY_BF16 && !has(s->target, HAS_BF16_ARITHMETIC) ? through_fp32(b, inst, args) : NULL;
    default: return NULL;
    }
}

typedef struct {
    const Schedule *s;
    const int *uses;
} Legalizer;

static bool legalize_inst(Rewriter *r, Inst *inst)
{
    const Legalizer *legalizer = r->data;
    const Schedule *s = legalizer->s;
    if (inst->op == OP_PRINT) {
        legal_print(r, inst, s->target);
        return true;
    }
    if (!has_flag(inst, PURE) || inst->nblocks || !inst->nargs || (is_dot(inst) && is_block_scaled(inst)))
        return false;
    Value *args[3] = {0};
    for (int i = 0; i < inst->nargs; i++)
        args[i] = rewritten(r, inst->args[i]);
    Value *result = replacement(&r->b, inst, args, s);
    if (!result && s->options->fuse_products && (inst->op == OP_ADD || inst->op == OP_SUB))
        result = fused_sum(r, inst, args, legalizer->uses);
    if (result)
        rewrite_as(r, inst->results[0], result);
    return result;
}

void legalize_for_gpu(Kernel *kernel, Schedule *s)
{
    rewrite_kernel(kernel, legalize_inst, &(Legalizer){s, count_uses(kernel)});
}
