/* A block-scaled product goes to tcgen05 as it is stored, where that has an instruction for it. Elsewhere drop_hints
 * leaves the dot of the decoded operands. */
#include "gpu/prepare/prepare.h"
#include "gpu/schedule/dots.h"
#include "ir/rewrite.h"

static bool is_marked(const Inst *inst)
{
    return inst->op == OP_BLOCK_SCALED;
}

static const char *obstacle_to_scaling(const Schedule *s, const Inst *dot)
{
    enum { ROWS = 128, MX_BLOCK = 32 };
    const Type *a = &dot->args[DOT_A]->type, *b = &dot->args[DOT_B]->type, *scales = &dot->args[DOT_SCALES]->type;
    bool is_packed = a->scalar == TY_U8;
    if (is_packed != (b->scalar == TY_U8))
        return "one operand is e2m1, and the other is not";
    if (!is_power_of_two((uint64_t)a->shape[1]) || !is_power_of_two((uint64_t)type_elements(&dot->args[DOT_C]->type)))
        return "its extents are not powers of two";
    int block = (a->shape[1] << is_packed) / scales->shape[1];
    if (scales->scalar != dot->args[DOT_SCALES + 1]->type.scalar ||
        (block == MX_BLOCK ? scales->scalar != TY_U8 : !is_packed))
        return "the tensor cores have no such scales for these elements";
    if (a->shape[0] < ROWS)
        return "it needs 128 rows";
    return best_unit(s, dot) == DOT_WGMMA ? NULL : "the dot cannot have tcgen05";
}

static bool scale_dot(Rewriter *r, Inst *inst)
{
    const Inst *decoded = is_marked(inst) ? defined_by(inst->args[0], OP_DOT) : NULL;
    if (!decoded)
        return false;
    Value *args[] = {inst->args[1], inst->args[2], decoded->args[DOT_C], inst->args[3], inst->args[4]};
    Inst trial = {.op = OP_DOT, .nargs = COUNT_OF(args), .args = args};
    if (!decide(r->data, USE_BLOCK_SCALING, inst->loc, obstacle_to_scaling(r->data, &trial), NULL))
        return false;
    Value **operands = rewritten_list(r, COUNT_OF(args), args, 0);
    rewrite_as(r, inst->results[0], build(&r->b, OP_DOT, args[DOT_C]->type, COUNT_OF(args), operands, NULL));
    return true;
}

void scale_dots(Kernel *kernel, Schedule *s)
{
    if (has(s->target, HAS_TCGEN05) && any_inst(kernel->body, is_marked))
        rewrite_kernel(kernel, scale_dot, s);
}
