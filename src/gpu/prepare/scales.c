/* A block-scaled matmul adds `dot * a_scale * b_scale` to its sum. Where the product of the scales has fewer elements
 * than the dot, it is taken first, which leaves one fma for each element. That rounds differently, by far less than
 * operands of 8 bits do, and so is done only for those.
 *
 * Scales that are loaded from `columns // group` are mostly one and the same. If the group is an argument, a test in
 * front of the loop finds that out. */
#include "analysis/effects.h"
#include "analysis/facts.h"
#include "gpu/layout/dots.h"
#include "gpu/prepare/prepare.h"
#include "ir/rewrite.h"
#include "opt/opt.h"

typedef struct {
    Schedule *s;
    const int *uses;
    const ValueFacts *facts;
} Folder;

static bool is_quantised_product(const Value *value)
{
    const Inst *dot = defined_by(defined_by(value, OP_CAST) ? value->def->args[0] : value, OP_DOT);
    return dot && scalar_bytes(dot->args[DOT_A]->type.scalar) == 1;
}

static bool is_loose_product(const Inst *inst)
{
    return inst && inst->op == OP_MUL && inst->attr.rounding == ROUND_ANY && inst->results[0]->type.scalar == TY_F32;
}

/* Finds the dot and then the two scales. */
static bool match_factors(const Inst *outer, const int *uses, Value **factors)
{
    for (int i = 0; i < 2 && is_loose_product(outer); i++) {
        const Inst *inner = outer->args[i]->def;
        for (int j = 0; j < 2 && is_loose_product(inner) && uses[outer->args[i]->id] == 1; j++) {
            factors[0] = inner->args[j];
            factors[1] = inner->args[!j];
            factors[2] = outer->args[!i];
            if (is_quantised_product(factors[0]))
                return true;
        }
    }
    return false;
}

static Value *folded(Builder *b, Value *product, Value *scale, Value *other)
{
    return build_binary(b, OP_MUL, product, build_binary(b, OP_MUL, scale, other));
}

/* ---- Scales that are hoped to be one ---- */

/* The load of such a vector, whose pointers are a fixed tile plus a scalar; or NULL. */
static const Inst *load_of_like_scales(const Folder *f, const Value *scales, const Block *body)
{
    while (scales->def && has_flag(scales->def, VIEW))
        scales = scales->def->args[0];
    const Inst *load = defined_by(scales, OP_LOAD), *sum = load ? defined_by(load->args[ARG_POINTER], OP_ADDPTR) : NULL;
    bool matches = sum && load->parent == body && !load->attr.is_volatile && is_constant(load->args[ARG_MASK], 1) &&
                   scales->type.rank == 1 && uniform_source(sum->args[1]) && is_loop_invariant(body, sum->args[0]) &&
                   constant_along(&f->facts[sum->results[0]->id].hoped) == tile_mask(&scales->type);
    return matches ? load : NULL;
}

static Value *first_of(Builder *b, Value *vector)
{
    Value *first = build(b, OP_SLICE, with_shape(vector->type, 1, (int[]){1}), 1, &vector, NULL);
    return build_reshape(b, first, 0, NULL);
}

static Value *are_all_equal(Builder *b, Value *pointers)
{
    const Type *type = &pointers->type;
    Value *differs = build_binary(b, OP_NE, pointers, build_broadcast(b, first_of(b, pointers), 1, type->shape));
    return build_with_int(b, OP_EQ, build_reduction(b, OP_OR, build_cast(b, differs, TY_I32), 0), 0);
}

/* Not the equal one in front of the branches, which is about to go unused. */
static Value *own_product(Builder *b, Value *x, Value *y)
{
    return build_inst(b, OP_MUL, 2, (Value *[]){x, y}, 1, &x->type, NULL)->results[0];
}

/* `factors` are the dot, the scale that is kept and the one that `load` gives. */
static Value *add_by_cases(Rewriter *r, const Inst *sum, int side, Value *const *factors, const Inst *load)
{
    Builder *b = &r->b;
    const Type *type = &sum->results[0]->type;
    const Inst *step = load->args[ARG_POINTER]->def;
    Value *fixed = rewritten(r, step->args[0]), *is_one = are_all_equal(b, fixed), *args[ARG_VALUE + 1];
    args[ARG_POINTER] = build_binary(b, OP_ADDPTR, first_of(b, fixed), rewritten(r, uniform_source(step->args[1])));
    args[ARG_MASK] = build_bits(b, scalar_type(TY_I1), 1);
    args[ARG_VALUE] = build_bits(b, element_type(*type), 0);
    Value *one = build(b, OP_LOAD, args[ARG_VALUE]->type, COUNT_OF(args), args, &load->attr);
    Value *both = build_binary(b, OP_MUL, rewritten(r, factors[1]), build_broadcast(b, one, type->rank, type->shape));

    Block *around = b->block, *branches[2];
    for (int i = 0; i < 2; i++) {
        b->block = branches[i] = new_block(b->kernel, around, 0, NULL);
        Value *term = own_product(b, rewritten(r, factors[0]), i ? rewritten(r, factors[1]) : both);
        term = i ? own_product(b, term, rewritten(r, factors[2])) : term;
        build_yield(b, 1, (Value *[]){build_binary(b, OP_ADD, rewritten(r, sum->args[!side]), term)});
    }
    b->block = around;
    Inst *choice = build_inst(b, OP_IF, 1, &is_one, 1, type, &(Attr){.likely = true});
    attach_block(choice, branches[0]);
    attach_block(choice, branches[1]);
    return choice->results[0];
}

/* ---- The pass ---- */

static bool have_fewer_elements(Value *const *scales)
{
    Type both = narrowest_shape(2, scales);
    return !same_shape(&both, &scales[0]->type);
}

static bool decide_on_folding(Schedule *s, const Inst *product)
{
    bool is_small = type_elements(&product->results[0]->type) >> thread_bit_count(s) <= tuning_of(s)->few_sums;
    return decide(s, USE_SCALE_FOLDING, product->loc, NULL, is_small ? "a thread has few sums to scale" : NULL);
}

static Value *fold_in_sum(Rewriter *r, const Inst *sum, int side)
{
    const Folder *f = r->data;
    Value *factors[3];
    if (f->uses[sum->args[side]->id] > 1 || !match_factors(sum->args[side]->def, f->uses, factors) ||
        have_fewer_elements(factors + 1) || has_effects(sum->parent->owner))
        return NULL;
    for (int i = 2; i > 0; i--) {
        const Inst *load = load_of_like_scales(f, factors[i], sum->parent);
        if (!load || !decide_on_folding(f->s, sum->args[side]->def))
            continue;
        last_decision(f->s)->detail = "where a test finds that the columns or the rows share a scale";
        return add_by_cases(r, sum, side, (Value *[]){factors[0], factors[3 - i], factors[i]}, load);
    }
    return NULL;
}

static bool fold_inst(Rewriter *r, Inst *inst)
{
    const Folder *f = r->data;
    Value *factors[3], *result = NULL;
    if (!inst->parent->owner || inst->parent->owner->op != OP_FOR)
        return false;
    for (int side = 0; side < 2 && !result && inst->op == OP_ADD && inst->attr.rounding == ROUND_ANY; side++)
        result = fold_in_sum(r, inst, side);
    if (match_factors(inst, f->uses, factors) && have_fewer_elements(factors + 1) && decide_on_folding(f->s, inst))
        result = folded(&r->b, rewritten(r, factors[0]), rewritten(r, factors[1]), rewritten(r, factors[2]));
    if (result)
        rewrite_as(r, inst->results[0], result);
    return result;
}

static bool multiplies_bytes(const Inst *inst)
{
    return is_dot(inst) && is_quantised_product(inst->results[0]);
}

void fold_scales(Kernel *kernel, Schedule *s)
{
    if (!s->options->fuse_products || !any_inst(kernel->body, multiplies_bytes))
        return;
    rewrite_kernel(kernel, fold_inst, &(Folder){s, count_uses(kernel), analyze_facts(kernel)});
    remove_dead_code(kernel);
}
