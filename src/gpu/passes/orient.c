/* wgmma reads B only from shared memory, and for tf32 and bytes only with K contiguous, but it takes A from registers
 * in any order. So the transposed product is computed when B lies the wrong way, as in a row-major product, or has to
 * be decoded first, as quantised weights have. */
#include "gpu/layout/dots.h"
#include "ir/rewrite.h"

enum { MAX_DECODING_DEPTH = 12 };

typedef struct {
    const GpuOptions *options;
    const ValueFacts *facts;
} Orienter;

static bool needs_contiguous_k(const Inst *inst)
{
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

/* Whether the tile is computed element by element, on each trip, from what is loaded. */
static bool is_decoded(const Value *value, const Block *body, int depth)
{
    const Inst *def = value->def;
    if (value->block != body || !value->type.rank || defined_by(value, OP_LOAD) || defined_by(value, OP_IOTA))
        return true;
    bool decoded = def && depth && has_flag(def, LANEWISE | VIEW);
    for (int i = 0; decoded && i < def->nargs; i++)
        decoded = is_decoded(def->args[i], body, depth - 1);
    return decoded;
}

static bool decodes_b(const Orienter *o, const Inst *dot)
{
    FOR_INSTS(inst, dot->parent)
        if (inst->op == OP_DOT && inst != dot)
            return false;
    int axis = 0;
    const Value *b = under_permutes(dot->args[DOT_B], &axis);
    /* Each warpgroup needs rows of its own. */
    int columns = dot->results[0]->type.shape[1], warpgroups = o->options->num_warps * WARP_SIZE / WARPGROUP_SIZE;
    return b->block == dot->parent && !defined_by(b, OP_LOAD) && is_decoded(b, dot->parent, MAX_DECODING_DEPTH) &&
           dot_unit(dot, o->options) == DOT_WGMMA && columns >= WGMMA_ROWS * warpgroups;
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
    if (inst->op != OP_DOT || !loop || loop->op != OP_FOR || !fills_wgmma_transposed(inst, o->options) ||
        !is_loaded(o, inst, DOT_A, true) ||
        !((needs_contiguous_k(inst) && is_loaded(o, inst, DOT_B, false)) || decodes_b(o, inst)))
        return false;
    Builder *b = &r->b;
    Value *args[] = {transposed(b, rewritten(r, inst->args[DOT_B])), transposed(b, rewritten(r, inst->args[DOT_A])),
                     transposed(b, rewritten(r, inst->args[DOT_C]))};
    Attr attr = inst->attr;
    attr.reverse = true; /* for `explain` */
    rewrite_as(r, inst->results[0], transposed(b, build(b, OP_DOT, args[DOT_C]->type, 3, args, &attr)));
    return true;
}

void gpu_orient_dots(Kernel *kernel, const GpuOptions *options)
{
    if (options->arch >= 90 && any_inst(kernel->body, is_dot))
        rewrite_kernel(kernel, orient_dot, &(Orienter){options, analyze_facts(kernel)});
}
