/* A launch tells which strides are 1, unless they are loaded from memory or the user has said not to specialize on
 * them. Then the stride along an access's last axis is guessed to be 1: from where it is known to the end of its block
 * the kernel is there twice, once for a right guess and once as it was. */
#include "analysis/facts.h"
#include "ir/rewrite.h"
#include "opt/opt.h"

enum { MAX_VISITS = 256 };

typedef struct {
    const Kernel *kernel;
    const ValueFacts *facts;
    VEC(const Value *) strides;
    int visits;
    bool is_general; /* while the copy for a wrong guess is built */
} Guesses;

static bool is_product(const Inst *inst)
{
    return inst->op == OP_DOT;
}

static bool can_guess(const Kernel *kernel, const Value *value)
{
    if (!value->def)
        return value->block == kernel->body && kernel->facts[value->index] & HIDES_ONE;
    /* The test of a WHILE lends its values to the body, and a branch round a loop's dots would stop its pipelining. */
    const Inst *owner = value->block->owner;
    if (value->def->op != OP_LOAD || (owner && owner->op == OP_WHILE && value->block == owner->blocks[0]))
        return false;
    return !is_in_loop(value->def) || any_inst(value->block, is_loop) || !any_inst(value->block, is_product);
}

static void guess(Guesses *g, const Value *stride)
{
    while (defined_by(stride, OP_CAST) && scalar_is_int(stride->def->args[0]->type.scalar))
        stride = stride->def->args[0];
    for (int i = 0; i < g->strides.count; i++)
        if (g->strides.items[i] == stride)
            return;
    if (stride->type.scalar != TY_I1 && can_guess(g->kernel, stride))
        PUSH(g->kernel->ctx, g->strides, stride);
}

/* Looks through sums for the factor of an index that counts up along `bit`. */
static void find_stride(Guesses *g, const Value *value, uint32_t bit)
{
    const Inst *inst = value->def, *owner = value->block->owner;
    if (!bit || constant_along(&g->facts[value->id].hoped) & bit || ++g->visits > MAX_VISITS)
        return;
    if (!inst) {
        find_stride(g, loop_carried(owner).init[value->index - (owner->op == OP_FOR)], bit);
    } else if (has_flag(inst, VIEW)) {
        IndexMap map = view_map(inst);
        find_stride(g, inst->args[0], map_bits(&map, bit));
    } else if (inst->op == OP_MUL) {
        for (int i = 0; i < 2; i++) {
            const Facts *index = &g->facts[inst->args[i]->id].hoped;
            if (index->known & bit && total_step(index, bit) == 1 && uniform_source(inst->args[1 - i]))
                guess(g, uniform_source(inst->args[1 - i]));
        }
    } else if (inst->op == OP_ADD || inst->op == OP_ADDPTR || inst->op == OP_CAST) {
        for (int i = 0; i < inst->nargs; i++)
            find_stride(g, inst->args[i], bit);
    }
}

static void survey_block(Guesses *g, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; (inst->op == OP_IF || is_loop(inst)) && i < inst->nblocks; i++)
            survey_block(g, inst->blocks[i]);
        if (inst->op != OP_LOAD && inst->op != OP_STORE)
            continue;
        const Value *pointer = inst->args[ARG_POINTER];
        g->visits = 0;
        if (!contiguous_chain(&g->facts[pointer->id].hoped, scalar_bytes(pointer->type.pointee)).count)
            find_stride(g, pointer, tile_mask(&pointer->type) & 1);
    }
}

/* ---- The two versions ---- */

/* The last of the strides that the block defines, or NULL. */
static const Value *last_stride(const Guesses *g, const Block *block)
{
    const Value *last = NULL;
    for (int i = 0; i < g->strides.count; i++) {
        const Value *stride = g->strides.items[i];
        if (stride->block == block && (!last || !last->def || (stride->def && stride->def->order > last->def->order)))
            last = stride;
    }
    return last;
}

/* Gives whether the guess is right. What was computed from the strides so far is computed again. */
static Value *assume_ones(Rewriter *r, const Inst *first)
{
    const Guesses *g = r->data;
    Builder *b = &r->b;
    Value *holds = build_int(b, scalar_type(TY_I1), 1);
    for (int i = 0; i < g->strides.count; i++) {
        const Value *stride = g->strides.items[i];
        if (stride->block != first->parent)
            continue;
        holds = build_binary(b, OP_AND, holds, build_with_int(b, OP_EQ, rewritten(r, stride), 1));
        rewrite_as(r, stride, build_int(b, stride->type, 1));
    }
    for (Inst *inst = first->parent->first; inst != first; inst = inst->next)
        if (has_flag(inst, PURE) && !inst->nblocks)
            copy_inst(r, inst);
    return holds;
}

static Block *build_version(Rewriter *r, Inst *first, int count, Value *const *results)
{
    Block *outer = r->b.block, *version = r->b.block = new_block(r->b.kernel, outer, 0, NULL);
    for (Inst *inst = first; inst->op != OP_YIELD; inst = inst->next)
        copy_inst(r, inst);
    build_yield(&r->b, count, rewritten_list(r, count, results, 0));
    r->b.block = outer;
    return version;
}

static void build_versions(Rewriter *r, Inst *first)
{
    Guesses *g = r->data;
    const Inst *yield = first->parent->last;
    Value **results = NEW_ARRAY(g->kernel->ctx, Value *, yield->nargs);
    Type *types = NEW_ARRAY(g->kernel->ctx, Type, yield->nargs);
    int count = 0;
    for (int i = 0; i < yield->nargs; i++) {
        const Inst *def = yield->args[i]->def;
        types[count] = yield->args[i]->type;
        if (def && def->parent == first->parent)
            results[count++] = yield->args[i];
    }
    g->is_general = true;
    Block *general = build_version(r, first, count, results);
    g->is_general = false;
    Value *holds = assume_ones(r, first);
    Block *guessed = build_version(r, first, count, results);
    Inst *choice = build_inst(&r->b, OP_IF, 1, &holds, count, types, &(Attr){.guessed = true});
    attach_block(choice, guessed);
    attach_block(choice, general);
    for (int i = 0; i < count; i++)
        rewrite_as(r, results[i], choice->results[i]);
}

static bool split_block(Rewriter *r, Inst *inst)
{
    const Guesses *g = r->data;
    const Value *stride = g->is_general ? NULL : last_stride(g, inst->parent);
    if (!stride || (stride->def && inst->order <= stride->def->order))
        return false;
    if (inst->prev == stride->def)
        build_versions(r, inst);
    return true;
}

static bool has_loaded_integer(const Inst *inst)
{
    return inst->op == OP_LOAD && !inst->results[0]->type.rank && scalar_is_int(inst->results[0]->type.scalar);
}

void version_strides(Kernel *kernel)
{
    bool may_guess = any_inst(kernel->body, has_loaded_integer);
    for (int i = 0; i < kernel->body->nparams; i++)
        may_guess |= kernel->facts[i] & HIDES_ONE && scalar_is_int(kernel->body->params[i]->type.scalar);
    if (!may_guess)
        return;
    Guesses g = {.kernel = kernel, .facts = analyze_facts(kernel)};
    survey_block(&g, kernel->body);
    if (g.strides.count)
        rewrite_kernel(kernel, split_block, &g);
}
