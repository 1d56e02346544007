/* Decide which facts about the arguments are worth a variant of their own. Wishes flow backwards from each access: its
 * address would like to be aligned, and its mask to be constant over a vector. An argument that no wish reaches is
 * compiled as unknown, which is always right, since the back end tests at run time what it cannot prove. */
#include "analysis/roots.h"
#include "ir/rewrite.h"
#include "opt/opt.h"
#include "support/bits.h"

enum {
    VECTOR_BYTES = 16,
    DIVISIBILITY = FACT_BY_2 | FACT_BY_4 | FACT_BY_8 | FACT_BY_16, /* FACT_BY_n is n */
    OF_THE_VALUE = FACT_ONE | SIZE_FACTS,                          /* which say nothing of the terms of a sum */
    IN_ADDRESS = 128, /* not a fact: the value helps to make a tile of addresses */
};

typedef struct {
    uint8_t *wishes; /* by value id */
    bool changed, has_dots;
    bool has_strided_tile; /* whose elements are a multiple of an index apart */
} Wishes;

static void wish(Wishes *w, const Value *value, int facts)
{
    w->changed |= (facts & ~w->wishes[value->id]) != 0;
    w->wishes[value->id] |= (uint8_t)facts;
}

/* What is left to wish of a number that will be multiplied by `factor`. */
static int divided(int facts, uint64_t factor)
{
    int zeros = min_int(trailing_zeros(factor), 8);
    return ((facts & DIVISIBILITY) >> zeros & DIVISIBILITY) | (facts & IN_ADDRESS);
}

/* Only an asynchronous copy has a use for alignment short of a whole vector, and only loads in loops become one. */
static int address_wishes(const Inst *access, bool in_loop)
{
    bool may_copy = in_loop && (access->op == OP_LOAD || access->op == OP_BOX_LOAD);
    return IN_ADDRESS | FACT_BY_16 | (may_copy ? FACT_BY_8 | FACT_BY_4 : 0);
}

static void wish_for_access(Wishes *w, const Inst *inst, bool in_loop)
{
    const Type *pointer = &inst->args[ARG_POINTER]->type;
    if (pointer->rank == 0)
        return;
    wish(w, inst->args[ARG_POINTER], address_wishes(inst, in_loop));
    wish(w, inst->args[ARG_MASK], divided(FACT_BY_16, (uint64_t)scalar_bytes(pointer->pointee)));
}

static void wish_for_box(Wishes *w, const Inst *inst, bool in_loop)
{
    uint64_t size = (uint64_t)scalar_bytes(inst->args[BOX_BASE]->type.pointee);
    int address = inst->attr.descriptor ? 0 : address_wishes(inst, in_loop);
    wish(w, inst->args[BOX_BASE], address);
    /* A descriptor that starts inside an argument can use that argument's tensor map, if it is aligned too. */
    if (inst->attr.descriptor && pointer_origin(inst->args[BOX_BASE]) != inst->args[BOX_BASE])
        wish(w, pointer_origin(inst->args[BOX_BASE]), FACT_BY_16);
    for (int i = BOX_AXES; i < inst->nargs; i += BOX_ARGS_PER_AXIS) {
        wish(w, inst->args[i + BOX_EXTENT], divided(FACT_BY_16, size));
        wish(w, inst->args[i + BOX_STRIDE], address ? divided(address, size) | FACT_ONE : 0);
        bool is_last = i + BOX_ARGS_PER_AXIS == inst->nargs;
        wish(w, inst->args[i + BOX_OFFSET], divided(is_last ? address_wishes(inst, in_loop) : address, size));
    }
}

static bool counts_programs(const Value *value, int depth)
{
    const Inst *inst = value->def;
    if (!inst || !depth || inst->op == OP_PROGRAM_ID)
        return inst && depth;
    if (inst->op == OP_ADD && counts_programs(inst->args[1], depth - 1))
        return true;
    return (inst->op == OP_ADD || inst->op == OP_REM || inst->op == OP_CAST) &&
           counts_programs(inst->args[0], depth - 1);
}

/* A stride of 1 makes a tile of indices contiguous, or else the columns that neighbouring programs take. */
static bool may_be_stride(const Wishes *w, Value *factor, const Value *index)
{
    enum { DEPTH = 4 };
    if (factor->type.rank)
        return uniform_source(factor);
    return w->has_strided_tile && !w->has_dots && counts_programs(index, DEPTH);
}

static void wish_for_product(Wishes *w, const Inst *inst, int wanted)
{
    uint64_t factor;
    if (wanted & IN_ADDRESS && inst->results[0]->type.rank && !w->has_strided_tile)
        w->changed = w->has_strided_tile = true;
    if (constant_bits(inst->args[1], &factor)) {
        wish(w, inst->args[0], divided(wanted, inst->op == OP_MUL ? factor : (uint64_t)1 << (factor & 63)));
        return;
    }
    for (int i = 0; i < 2; i++) {
        bool is_stride = wanted & IN_ADDRESS && inst->op == OP_MUL && may_be_stride(w, inst->args[i], inst->args[!i]);
        wish(w, inst->args[i], is_stride ? wanted | FACT_ONE : wanted);
    }
}

/* An index is taken apart with fewer instructions if the divisors are positive, and a small one changes the quotient
 * within most vectors. Beside a dot, that would not repay more variants. */
static void wish_for_division(Wishes *w, const Inst *inst, int wanted)
{
    bool is_of_index = inst->results[0]->type.rank > 0 && wanted;
    if (inst->op == OP_REM) {
        wish(w, inst->args[0], wanted);
        wish(w, inst->args[1], wanted | (is_of_index && !w->has_dots ? FACT_POSITIVE : 0));
    } else if (is_of_index) {
        wish(w, inst->args[0], wanted & IN_ADDRESS);
        wish(w, inst->args[1], w->has_dots ? 0 : (wanted & DIVISIBILITY) | FACT_BY_16 | OF_THE_VALUE);
    }
}

static void wish_for_operands(Wishes *w, const Inst *inst)
{
    const Type *type = &inst->results[0]->type;
    int wanted = w->wishes[inst->results[0]->id], sums = wanted & ~OF_THE_VALUE;
    switch (inst->op) {
    case OP_ADDPTR:
        wish(w, inst->args[0], sums);
        wish(w, inst->args[1], divided(sums, (uint64_t)scalar_bytes(type->pointee)));
        break;
    case OP_MUL:
    case OP_SHL: wish_for_product(w, inst, wanted & ~SIZE_FACTS); break;
    case OP_DIV:
    case OP_REM: wish_for_division(w, inst, sums); break;
    case OP_SELECT:
        wish(w, inst->args[1], wanted);
        wish(w, inst->args[2], wanted);
        break;
    case OP_EQ:
    case OP_NE: break;
    case OP_LT:
    case OP_LE:
        if (type->rank == 0)
            break;
        /* fall through */
    default:
        if (has_flag(inst, LANEWISE | VIEW))
            for (int i = 0; i < inst->nargs; i++)
                wish(w, inst->args[i], inst->nargs == 1 ? wanted : sums);
    }
}

static void wish_for_control(Wishes *w, const Inst *inst)
{
    if (inst->op == OP_IF) {
        for (int i = 0; i < inst->nresults; i++)
            for (int branch = 0; branch < 2; branch++)
                wish(w, inst->blocks[branch]->last->args[i], w->wishes[inst->results[i]->id]);
        return;
    }
    Carried carried = loop_carried(inst);
    for (int i = 0; i < carried.count; i++) {
        int wanted = (w->wishes[carried.param[i]->id] | w->wishes[inst->results[i]->id]) & ~OF_THE_VALUE;
        wish(w, carried.init[i], wanted);
        wish(w, carried.next[i], wanted);
    }
    if (inst->op == OP_FOR) {
        int wanted = w->wishes[inst->blocks[0]->params[0]->id] & ~OF_THE_VALUE;
        wish(w, inst->args[FOR_START], wanted);
        wish(w, inst->args[FOR_STEP], wanted);
    }
}

static void wish_in_block(Wishes *w, const Block *block, bool in_loop)
{
    FOR_INSTS_REVERSE(inst, block) {
        if (inst->op == OP_IF || is_loop(inst)) {
            wish_for_control(w, inst);
            for (int i = inst->nblocks - 1; i >= 0; i--)
                wish_in_block(w, inst->blocks[i], in_loop || is_loop(inst));
        } else if (inst->op == OP_LOAD || inst->op == OP_STORE || inst->op == OP_ATOMIC) {
            wish_for_access(w, inst, in_loop);
        } else if (inst->op == OP_BOX_LOAD || inst->op == OP_BOX_STORE) {
            wish_for_box(w, inst, in_loop);
        } else if (inst->nresults == 1 && !scalar_is_float(inst->results[0]->type.scalar)) {
            wish_for_operands(w, inst);
        }
    }
}

static bool substitute_ones(Rewriter *r, Inst *inst)
{
    const Block *body = r->data;
    if (inst != body->first)
        return false;
    for (int i = 0; i < body->nparams; i++)
        if (r->b.kernel->facts[i] & FACT_ONE)
            rewrite_as(r, body->params[i], build_int(&r->b, body->params[i]->type, 1));
    return false;
}

static bool multiplies_matrices(const Inst *inst)
{
    return inst->op == OP_DOT;
}

const uint8_t *specialize_arguments(Kernel *kernel)
{
    Wishes w = {.wishes = NEW_ARRAY(kernel->ctx, uint8_t, kernel->nvalues),
                .has_dots = any_inst(kernel->body, multiplies_matrices)};
    do {
        w.changed = false;
        wish_in_block(&w, kernel->body, false);
    } while (w.changed);

    uint8_t *relevant = NEW_ARRAY(kernel->ctx, uint8_t, kernel->body->nparams);
    bool any_one = false;
    for (int i = 0; i < kernel->body->nparams; i++) {
        const Value *param = kernel->body->params[i];
        if (param->type.scalar == TY_PTR)
            relevant[i] = w.wishes[param->id] & DIVISIBILITY;
        else if (scalar_is_int(param->type.scalar) && param->type.scalar != TY_I1)
            relevant[i] = w.wishes[param->id] & (DIVISIBILITY | OF_THE_VALUE);
        kernel->facts[i] &= relevant[i] | HIDES_ONE | HIDES_ALIGNMENT;
        any_one |= kernel->facts[i] & FACT_ONE;
    }
    if (any_one)
        rewrite_kernel(kernel, substitute_ones, kernel->body);
    return relevant;
}

const uint8_t *specialize_unit_strides(Kernel *kernel)
{
    uint8_t *relevant = duplicate(kernel->ctx, specialize_arguments(kernel), (size_t)kernel->body->nparams);
    for (int i = 0; i < kernel->body->nparams; i++) {
        relevant[i] &= FACT_ONE;
        kernel->facts[i] &= FACT_ONE;
    }
    return relevant;
}
