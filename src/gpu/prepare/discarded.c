/* `where(c, load(p), x)` loads all and keeps a part. torch.compile writes the gradient of a selection or a split so,
 * with one such load for each of the pieces. Where `c` is index arithmetic that cuts no vector, it joins the mask. */
#include "analysis/facts.h"
#include "gpu/layout/dots.h"
#include "gpu/prepare/prepare.h"
#include "ir/rewrite.h"

enum { MAX_FUEL = 64 };

typedef struct {
    Schedule *s;
    const ValueFacts *facts;
    const int *uses;
    const Inst **user;  /* by id: the last */
    const Value **kept; /* by the id of a selection that the mask has made needless: what it comes to */
} Pass;

static void list_users(Pass *pass, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            list_users(pass, inst->blocks[i]);
        for (int i = 0; i < inst->nargs; i++)
            pass->user[inst->args[i]->id] = inst;
    }
}

/* The one instruction that takes the value, if that works element by element. */
static const Inst *sole_user(const Pass *pass, const Value *value)
{
    const Inst *user = pass->uses[value->id] == 1 ? pass->user[value->id] : NULL;
    return user && user->parent == value->block && has_flag(user, LANEWISE) && has_flag(user, PURE) && !user->nblocks
               ? user
               : NULL;
}

/* Whether it can be had in front of the load, and makes that wait for no other. */
static bool is_index_arithmetic(const Value *value, int *fuel)
{
    const Inst *inst = value->def;
    if (!inst)
        return !value->block->owner || (value->block->owner->op == OP_FOR && !value->index);
    bool is_arithmetic = --*fuel >= 0 && has_flag(inst, PURE) && !inst->nblocks && !is_dot(inst);
    for (int i = 0; is_arithmetic && i < inst->nargs; i++)
        is_arithmetic = is_index_arithmetic(inst->args[i], fuel);
    return is_arithmetic;
}

static void build_early(Rewriter *r, const Value *value, const Block *block)
{
    if (value->block != block || !value->def)
        return;
    for (int i = 0; i < value->def->nargs; i++)
        build_early(r, value->def->args[i], block);
    copy_inst(r, value->def);
}

static bool has_term(const Value *mask, const Value *term, int *fuel)
{
    const Inst *both = --*fuel > 0 ? defined_by(mask, OP_AND) : NULL;
    return mask == term || (both && (has_term(both->args[0], term, fuel) || has_term(both->args[1], term, fuel)));
}

/* A mask that changed within a vector, or among the copies of an element, would make more accesses and not fewer. */
static bool suits_as_mask(const Pass *pass, const Inst *load, const Value *condition)
{
    const Facts *pointer = &pass->facts[load->args[ARG_POINTER]->id].hoped;
    int bytes = scalar_bytes(load->results[0]->type.scalar);
    Chain run = contiguous_chain(pointer, bytes);
    uint32_t together = chain_mask(&run, min_int(run.count, trailing_zeros((uint64_t)(VECTOR_BYTES / bytes))));
    together |= constant_along(pointer) & tile_mask(&condition->type);
    return !(together & ~constant_along(&pass->facts[condition->id].proved)) &&
           !has_term(load->args[ARG_MASK], condition, &(int){MAX_FUEL}) &&
           is_index_arithmetic(condition, &(int){MAX_FUEL});
}

/* Whether the value is 0 wherever the load that it converts is masked off. */
static bool pads_with_zeros(const Value *value)
{
    while (value->def->op == OP_CAST)
        value = value->def->args[0];
    const Inst *load = defined_by(value, OP_LOAD);
    return load && is_constant(load->args[ARG_VALUE], 0);
}

static bool mask_load(Rewriter *r, Inst *load)
{
    const Pass *pass = r->data;
    Builder *b = &r->b;
    Value **args = rewritten_list(r, load->nargs, load->args, 0);
    const Value *value = load->results[0];
    const Inst *user;
    bool is_masked = false;
    for (int fuel = MAX_FUEL; fuel && (user = sole_user(pass, value)); value = user->results[0], fuel--) {
        if (user->op != OP_SELECT || user->args[0] == value || !suits_as_mask(pass, load, user->args[0]) ||
            !decide(pass->s, USE_DISCARDED_LOADS, load->loc, NULL, NULL))
            continue;
        bool is_second = user->args[2] == value;
        build_early(r, user->args[0], load->parent);
        b->loc = load->loc;
        Value *wanted = build_with_int(b, OP_XOR, rewritten(r, user->args[0]), is_second);
        args[ARG_MASK] = build_binary(b, OP_AND, args[ARG_MASK], wanted);
        if (pads_with_zeros(value) && is_constant(user->args[2 - is_second], 0))
            pass->kept[user->results[0]->id] = value;
        is_masked = true;
    }
    if (is_masked)
        rewrite_as(r, load->results[0], build(b, OP_LOAD, load->results[0]->type, load->nargs, args, &load->attr));
    return is_masked;
}

static bool discard_in(Rewriter *r, Inst *inst)
{
    const Pass *pass = r->data;
    const Value *kept = inst->op == OP_SELECT ? pass->kept[inst->results[0]->id] : NULL;
    if (kept)
        rewrite_as(r, inst->results[0], rewritten(r, kept));
    return kept ||
           (inst->op == OP_LOAD && !inst->attr.is_volatile && inst->results[0]->type.rank && mask_load(r, inst));
}

static bool is_selection(const Inst *inst)
{
    return inst->op == OP_SELECT && inst->results[0]->type.rank && is_index_arithmetic(inst->args[0], &(int){MAX_FUEL});
}

/* Beside a dot, a further mask could cost a load its TMA. */
void mask_discarded_loads(Kernel *kernel, Schedule *s)
{
    if (any_inst(kernel->body, is_dot) || !any_inst(kernel->body, is_selection))
        return;
    Pass pass = {s, analyze_facts(kernel), count_uses(kernel), NEW_ARRAY(s->ctx, const Inst *, kernel->nvalues),
                 NEW_ARRAY(s->ctx, const Value *, kernel->nvalues)};
    list_users(&pass, kernel->body);
    rewrite_kernel(kernel, discard_in, &pass);
}
