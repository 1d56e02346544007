/* wgmma reads B only from shared memory, and for tf32 and bytes only with K contiguous, but it takes A from registers
 * in any order. So the transposed product is computed when B lies the wrong way, as in a row-major product, has to
 * be decoded first, as quantised weights have, or has rows that must be shifted into place. */
#include "gpu/passes/streams.h"

enum { MAX_DECODING_DEPTH = 12, ALIGNED_ROW_ZEROS = 4, MAX_BYTES_IN_WORDS = 16384 };

typedef struct {
    const Kernel *kernel;
    const GpuOptions *options;
    Accesses accesses;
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

/* Whether B may as well come in registers: each warpgroup needs rows of its own. */
static bool can_share_out_b(const Orienter *o, const Inst *dot)
{
    int columns = dot->results[0]->type.shape[1], warpgroups = o->options->num_warps * WARP_SIZE / WARPGROUP_SIZE;
    return is_only_dot(dot) && dot_unit(dot, o->options) == DOT_WGMMA && columns >= WGMMA_ROWS * warpgroups;
}

static bool decodes_b(const Orienter *o, const Inst *dot)
{
    int axis = 0;
    const Value *b = under_permutes(dot->args[DOT_B], &axis);
    return b->block == dot->parent && !defined_by(b, OP_LOAD) && is_decoded(b, dot->parent, MAX_DECODING_DEPTH) &&
           can_share_out_b(o, dot);
}

/* The axis along which a load is contiguous, as one is. */
static int row_axis(const Orienter *o, const Inst *load)
{
    const Type *type = &load->results[0]->type;
    Chain chain = contiguous_chain(&o->facts[load->args[ARG_POINTER]->id].hoped, scalar_bytes(type->scalar));
    return axis_of_bit(type, chain.bit[0]);
}

/* Whether B would get a raw ring, and A needs none. A lone warpgroup does better with cp.async of words, until it runs
 * out of registers for their addresses. */
static bool shifts_b(const Orienter *o, const Inst *dot)
{
    for (int i = DOT_A; i <= DOT_B; i++)
        if (!is_loaded(o, dot, i, true) && (!is_loaded(o, dot, i, false) || (i == DOT_A && needs_contiguous_k(dot))))
            return false;
    const Inst *a = under_permutes(dot->args[DOT_A], &(int){0})->def,
               *b = under_permutes(dot->args[DOT_B], &(int){0})->def;
    const Type *type = &dot->args[DOT_B]->type;
    bool copies_words =
        o->options->num_warps == 4 && type_elements(type) * scalar_bytes(type->scalar) <= MAX_BYTES_IN_WORDS;
    return can_share_out_b(o, dot) && !has_odd_rows(o->kernel, o->facts, a, row_axis(o, a), ALIGNED_ROW_ZEROS) &&
           has_odd_rows(o->kernel, o->facts, b, row_axis(o, b), copies_words ? WORD_ZEROS : COPIED_ROW_ZEROS) &&
           is_seen_odd(o->kernel, o->facts, &o->accesses, b, row_axis(o, b));
}

static bool needs_b_in_registers(const Orienter *o, const Inst *dot)
{
    if (shifts_b(o, dot))
        return true;
    return is_loaded(o, dot, DOT_A, true) &&
           ((needs_contiguous_k(dot) && is_loaded(o, dot, DOT_B, false)) || decodes_b(o, dot));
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
        !needs_b_in_registers(o, inst))
        return false;
    Builder *b = &r->b;
    Value *args[3];
    args[DOT_A] = transposed(b, rewritten(r, inst->args[DOT_B]));
    args[DOT_B] = transposed(b, rewritten(r, inst->args[DOT_A]));
    args[DOT_C] = transposed(b, rewritten(r, inst->args[DOT_C]));
    Attr attr = inst->attr;
    attr.reverse = true; /* for `explain` */
    rewrite_as(r, inst->results[0], transposed(b, build(b, OP_DOT, args[DOT_C]->type, 3, args, &attr)));
    return true;
}

void gpu_orient_dots(Kernel *kernel, const GpuOptions *options)
{
    if (options->arch < 90 || !any_inst(kernel->body, is_dot))
        return;
    Orienter o = {.kernel = kernel, .options = options, .accesses = describe_accesses_loosely(kernel)};
    o.facts = analyze_facts(kernel);
    rewrite_kernel(kernel, orient_dot, &o);
}
