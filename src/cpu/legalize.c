/* Nests run along the last axis, and the routines multiply only tiles of int8, bf16, fp32 and fp64. */
#include "analysis/access.h"
#include "cpu/cpu.h"
#include "ir/rewrite.h"
#include "opt/opt.h"

static Value *widen_dot(Builder *b, const Inst *dot, Value *const *args)
{
    Scalar sum = args[2]->type.scalar, given = args[0]->type.scalar;
    Scalar wide = sum == TY_I32 ? sum : sum == TY_F64 || given == TY_F64 ? TY_F64 : TY_F32;
    Scalar factor = given == TY_I8 || (given == TY_BF16 && wide == TY_F32) ? given : wide;
    Value *operands[] = {build_cast(b, args[0], factor), build_cast(b, args[1], factor), build_cast(b, args[2], wide)};
    Attr attr = {.tf32 = dot->attr.tf32 && factor == TY_F32};
    return build_cast(b, build(b, OP_DOT, operands[2]->type, COUNT_OF(operands), operands, &attr), sum);
}

static bool computes_in_fp16(const Inst *inst)
{
    bool is_arithmetic = inst->op == OP_ADD || inst->op == OP_SUB || inst->op == OP_MUL || inst->op == OP_DIV ||
                         inst->op == OP_MIN || inst->op == OP_MAX || is_comparison(inst->op);
    return is_arithmetic && inst->args[0]->type.scalar == TY_F16 && inst->args[0]->type.rank &&
           inst->attr.rounding <= ROUND_NEAREST;
}

/* As casts of their own, the conversions can be left to routines, or cancel. */
static Value *widen_arithmetic(Builder *b, const Inst *inst, Value *const *args)
{
    Type type = inst->results[0]->type;
    Value *operands[] = {build_cast(b, args[0], TY_F32), build_cast(b, args[1], TY_F32)};
    Value *wide = build(b, inst->op, type.scalar == TY_I1 ? type : operands[0]->type, 2, operands, &inst->attr);
    return build_cast(b, wide, type.scalar);
}

/* Rounding once is as good as any order of the narrow steps. */
static bool widen_reduction(Rewriter *r, const Inst *reduce)
{
    const Inst *op = simple_combiner(reduce);
    Scalar scalar = reduce->args[0]->type.scalar;
    if (!op || op->op != OP_ADD || op->attr.rounding > ROUND_NEAREST || (scalar != TY_F16 && scalar != TY_BF16))
        return false;
    Value *wide = build_cast(&r->b, rewritten(r, reduce->args[0]), TY_F32);
    rewrite_as(r, reduce->results[0],
               build_cast(&r->b, build_reduction(&r->b, OP_ADD, wide, reduce->attr.axis), scalar));
    return true;
}

/* The axis that should trade places with the last, or -1. */
static int misplaced_axis(const Access *access)
{
    int last = access->type.rank - 1;
    if (last < 1 || !access->base || access->type.shape[last] == 1 || is_contiguous(access, last))
        return -1;
    int axis = last - 1;
    while (axis >= 0 && !is_contiguous(access, axis))
        axis--;
    return axis;
}

static bool turn_access(Rewriter *r, const Inst *inst)
{
    const Access *access = access_of(r->data, inst);
    int axis = misplaced_axis(access), last = access->type.rank - 1, order[MAX_RANK];
    if (axis < 0)
        return false;
    for (int i = 0; i <= last; i++)
        order[i] = i == axis ? last : i == last ? axis : i;
    Value **args = rewritten_list(r, inst->nargs, inst->args, 0);
    for (int i = 0; i < inst->nargs; i++)
        args[i] = build_permute(&r->b, args[i], order);
    Inst *turned = build_inst(&r->b, inst->op, inst->nargs, args, inst->nresults, &args[ARG_VALUE]->type, &inst->attr);
    if (inst->nresults)
        rewrite_as(r, inst->results[0], build_permute(&r->b, turned->results[0], order));
    return true;
}

static bool legalize(Rewriter *r, Inst *inst)
{
    switch (inst->op) {
    case OP_ASM:
        fail(r->b.kernel->ctx, inst->loc, "inline PTX cannot run on the cpu target; the check and sim targets run it");
    case OP_DOT:
        rewrite_as(r, inst->results[0], widen_dot(&r->b, inst, rewritten_list(r, inst->nargs, inst->args, 0)));
        return true;
    case OP_REDUCE: return widen_reduction(r, inst);
    case OP_LOAD:
    case OP_STORE: return turn_access(r, inst);
    default:
        if (!computes_in_fp16(inst))
            return false;
        rewrite_as(r, inst->results[0], widen_arithmetic(&r->b, inst, rewritten_list(r, inst->nargs, inst->args, 0)));
        return true;
    }
}

void cpu_legalize(Kernel *kernel)
{
    Accesses accesses = describe_accesses(kernel);
    rewrite_kernel(kernel, legalize, &accesses);
    remove_dead_code(kernel);
}
