/* For tf32 and bytes, wgmma can only read tiles whose K is contiguous, but it takes A from registers in any order. So
 * when B is the operand that lies the wrong way, as in a row-major product, the transposed product is computed instead.
 */
#include "gpu/dots.h"
#include "ir/rewrite.h"

typedef struct {
    const GpuOptions *options;
    const ValueFacts *facts;
} Orienter;

static bool needs_contiguous_k(const Inst *inst)
{
    if (inst->op != OP_DOT)
        return false;
    Scalar scalar = inst->args[DOT_A]->type.scalar;
    return scalar_bytes(scalar) == 1 || (inst->attr.tf32 && scalar == TY_F32);
}

/* Whether the operand is loaded in the dot's block, and is contiguous along K or else across it. */
static bool is_loaded(const Orienter *o, const Inst *dot, int operand, bool along_k)
{
    int k = inner_axis_of(dot, operand);
    const Value *tile = under_permutes(dot->args[operand], &k);
    const Inst *load = defined_by(tile, OP_LOAD);
    if (!load || load->parent != dot->parent)
        return false;
    Chain chain = contiguous_chain(&o->facts[load->args[ARG_POINTER]->id].hoped, scalar_bytes(tile->type.scalar));
    return chain.count && (axis_of_bit(&tile->type, chain.bit[0]) == k) == along_k;
}

static bool fills_wgmma_transposed(const Inst *dot, const GpuOptions *options)
{
    const Type *c = &dot->args[DOT_C]->type;
    return dot_unit(dot, options) != DOT_FMA && c->rank == 2 && fills_wgmma(c->shape[1], c->shape[0], options);
}

static Value *transposed(Builder *b, Value *x)
{
    return build_permute(b, x, (const int[]){1, 0});
}

static bool orient_dot(Rewriter *r, Inst *inst)
{
    const Orienter *o = r->data;
    const Inst *loop = inst->parent->owner;
    if (!needs_contiguous_k(inst) || !fills_wgmma_transposed(inst, o->options) || !loop || loop->op != OP_FOR ||
        !is_loaded(o, inst, DOT_A, true) || !is_loaded(o, inst, DOT_B, false))
        return false;
    Builder *b = &r->b;
    Value *args[] = {transposed(b, rewritten(r, inst->args[DOT_B])), transposed(b, rewritten(r, inst->args[DOT_A])),
                     transposed(b, rewritten(r, inst->args[DOT_C]))};
    rewrite_as(r, inst->results[0], transposed(b, build(b, OP_DOT, args[DOT_C]->type, 3, args, &inst->attr)));
    return true;
}

void gpu_orient_dots(Kernel *kernel, const GpuOptions *options)
{
    if (options->arch >= 90 && any_inst(kernel->body, needs_contiguous_k))
        rewrite_kernel(kernel, orient_dot, &(Orienter){options, analyze_facts(kernel)});
}
