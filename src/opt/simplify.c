/* Rules that the builder cannot apply, because they need use counts, blocks or memory. */
#include "ir/rewrite.h"
#include "opt/opt.h"

typedef struct {
    const int *uses;
    Map loads;        /* by operands and `period` */
    uintptr_t period; /* counts effects: between two, memory is taken not to change */
} Simplifier;

static void results_are(Rewriter *r, const Inst *inst, Value *const *old)
{
    for (int i = 0; i < inst->nresults; i++)
        rewrite_as(r, inst->results[i], rewritten(r, old[i]));
}

static void inline_block(Rewriter *r, const Inst *inst, const Block *block)
{
    rewrite_contents(r, block);
    results_are(r, inst, block->last->args);
}

static bool is_cheap(const Block *block)
{
    enum { MOST_INSTS = 4 };
    int count = 0;
    for (const Inst *inst = block->first; inst != block->last; inst = inst->next) {
        count += inst->op != OP_CONST;
        bool is_simple = inst->op == OP_CONST || inst->op == OP_ADD || inst->op == OP_SUB || inst->op == OP_MUL ||
                         inst->op == OP_CAST;
        if (!is_simple || inst->results[0]->type.rank || count > MOST_INSTS)
            return false;
    }
    return true;
}

/* `if x > best: best, place = x, i` is then the same as with `where`. */
static bool select_results(Rewriter *r, const Inst *inst)
{
    bool selects = is_in_loop(inst) && !inst->attr.guessed && is_cheap(inst->blocks[0]) && is_cheap(inst->blocks[1]);
    for (int i = 0; i < inst->nresults; i++)
        selects &= !inst->results[i]->type.rank;
    for (int i = 0; selects && i < 2; i++)
        rewrite_contents(r, inst->blocks[i]);
    for (int i = 0; selects && i < inst->nresults; i++) {
        Value *if_true = rewritten(r, inst->blocks[0]->last->args[i]),
              *if_false = rewritten(r, inst->blocks[1]->last->args[i]);
        rewrite_as(r, inst->results[i], build_select(&r->b, rewritten(r, inst->args[0]), if_true, if_false));
    }
    return selects;
}

static bool inline_if(Rewriter *r, const Inst *inst)
{
    uint64_t holds;
    if (!constant_bits(rewritten(r, inst->args[0]), &holds))
        return select_results(r, inst);
    inline_block(r, inst, inst->blocks[!holds]);
    return true;
}

static bool inline_short_loop(Rewriter *r, const Inst *loop)
{
    uint64_t bounds[FOR_CARRIED];
    for (int i = 0; i < FOR_CARRIED; i++)
        if (!constant_bits(rewritten(r, loop->args[i]), &bounds[i]))
            return false;
    const Value *index = loop->blocks[0]->params[0];
    uint64_t trips = count_trips(index->type.scalar, bounds[FOR_START], bounds[FOR_STOP], bounds[FOR_STEP]);
    Carried carried = loop_carried(loop);
    if (trips == 0) {
        results_are(r, loop, carried.init);
    } else if (trips == 1) {
        rewrite_as(r, index, rewritten(r, loop->args[FOR_START]));
        for (int i = 0; i < carried.count; i++)
            rewrite_as(r, carried.param[i], rewritten(r, carried.init[i]));
        inline_block(r, loop, loop->blocks[0]);
    }
    return trips <= 1;
}

/* Tensor cores keep fewer bits of an fp8 product's running sum, so a kernel that adds it separately means to. */
static bool accumulate_in_dot(Rewriter *r, const Inst *add)
{
    const int *uses = ((Simplifier *)r->data)->uses;
    for (int side = 1; side >= 0; side--) {
        const Inst *dot = defined_by(add->args[side], OP_DOT);
        if (!dot || dot->parent != add->parent || uses[dot->results[0]->id] > 1 || add->attr.rounding != ROUND_ANY ||
            (scalar_is_fp8(dot->args[0]->type.scalar) && dot->nargs == 3) ||
            !is_constant(rewritten(r, dot->args[2]), 0))
            continue;
        Value **args = rewritten_list(r, dot->nargs, dot->args, 0);
        args[2] = rewritten(r, add->args[!side]);
        r->b.loc = dot->loc;
        rewrite_as(r, add->results[0], build(&r->b, OP_DOT, args[2]->type, dot->nargs, args, &dot->attr));
        return true;
    }
    return false;
}

/* Only within a block, so that a loop which polls keeps loading. */
static Value *share_load(Rewriter *r, Value *const *args, const Attr *attr)
{
    Simplifier *s = r->data;
    const uintptr_t key[] = {s->period,          (uintptr_t)r->b.block, (uintptr_t)args[0], (uintptr_t)args[1],
                             (uintptr_t)args[2], attr->cache,           attr->overlaps};
    void **slot = map_slot(r->b.kernel->ctx, &s->loads, key, sizeof key);
    if (!*slot || attr->is_volatile)
        *slot = build(&r->b, OP_LOAD, args[ARG_VALUE]->type, op_info[OP_LOAD].nargs, args, attr);
    return *slot;
}

/* Load once what would be loaded again for every position along an axis. */
static bool simplify_load(Rewriter *r, const Inst *load)
{
    Value *args[] = {rewritten(r, load->args[ARG_POINTER]), rewritten(r, load->args[ARG_MASK]),
                     rewritten(r, load->args[ARG_VALUE])};
    const Type *type = &load->results[0]->type;
    if (is_constant(args[ARG_MASK], 0)) {
        rewrite_as(r, load->results[0], args[ARG_VALUE]);
        return true;
    }
    if (is_constant(args[ARG_MASK], 1))
        args[ARG_VALUE] = build_bits(&r->b, *type, 0);
    Type shape = narrowest_shape(COUNT_OF(args), args);
    for (int i = 0; i < COUNT_OF(args) && !load->attr.is_volatile; i++)
        args[i] = build_narrowed(&r->b, args[i], &shape);
    Value *loaded = share_load(r, args, &load->attr);
    rewrite_as(r, load->results[0], build_broadcast(&r->b, loaded, type->rank, type->shape));
    return true;
}

static bool skip_combining_one(Rewriter *r, const Inst *inst)
{
    if (inst->args[0]->type.shape[inst->attr.axis] != 1)
        return false;
    for (int i = 0; i < inst->nargs; i++) {
        const Type *type = &inst->results[i]->type;
        rewrite_as(r, inst->results[i], build_reshape(&r->b, rewritten(r, inst->args[i]), type->rank, type->shape));
    }
    return true;
}

static bool simplify_inst(Rewriter *r, Inst *inst)
{
    ((Simplifier *)r->data)->period += has_effects(inst);
    switch (inst->op) {
    case OP_IF: return inline_if(r, inst);
    case OP_FOR: return inline_short_loop(r, inst);
    case OP_ADD: return accumulate_in_dot(r, inst);
    case OP_LOAD: return simplify_load(r, inst);
    case OP_REDUCE:
    case OP_SCAN: return skip_combining_one(r, inst);
    case OP_STORE: return is_constant(rewritten(r, inst->args[ARG_MASK]), 0);
    case OP_ASSERT:
    case OP_ASSUME: return is_constant(rewritten(r, inst->args[0]), 1);
    default: return false;
    }
}

void simplify(Kernel *kernel)
{
    remove_dead_code(kernel); /* dead uses must not count, and an unchanging carried value may be a constant */
    rewrite_kernel(kernel, simplify_inst, &(Simplifier){.uses = count_uses(kernel)});
    remove_dead_code(kernel);
}
