#include "gpu/layout/widths.h"

#include "gpu/layout/dots.h"

enum { SHORT_ROW_BITS = 6, SHORT_ROW_BYTES = 128 };

/* Tiles that meet, with the narrowest and widest elements, in bytes, of their contiguous accesses. */
typedef struct Group {
    struct Group *merged_into;
    int narrowest, widest;
    int longest; /* if not 0, the most elements that one of those accesses can take at once */
} Group;

struct Widths {
    Context *ctx;
    const ValueFacts *facts;
    Group **groups; /* by value; NULL for one that holds no data */
    Group by_size[MAX_TILE_BITS + 1];
};

static void include(Group *group, Group other)
{
    if (!other.widest)
        return;
    group->narrowest = group->widest ? min_int(group->narrowest, other.narrowest) : other.narrowest;
    group->widest = max_int(group->widest, other.widest);
    if (other.longest)
        group->longest = group->longest ? min_int(group->longest, other.longest) : other.longest;
}

static Group *group_of(const Widths *w, const Value *value)
{
    Group *group = w->groups[value->id];
    while (group && group->merged_into)
        group = group->merged_into;
    return w->groups[value->id] = group;
}

static void flow(Widths *w, const Value *from, const Value *to)
{
    Group *source = group_of(w, from), *target = group_of(w, to);
    if (!source || source == target || size_bits(&from->type) != size_bits(&to->type))
        return;
    if (target) {
        include(source, *target);
        target->merged_into = source;
    }
    w->groups[to->id] = source;
}

static Group *ensure_group(Widths *w, const Value *value)
{
    Group *group = group_of(w, value);
    return group ? group : (w->groups[value->id] = NEW(w->ctx, Group));
}

static const Value *data_of(const Inst *access)
{
    return access->nresults ? access->results[0] : access->args[ARG_VALUE];
}

static Group elements_of(const Inst *access)
{
    int bytes = scalar_bytes(access->args[ARG_POINTER]->type.pointee);
    return (Group){.narrowest = bytes, .widest = bytes};
}

/* What is not to be shifted into place had better go to neighbouring lanes than to neighbouring registers. */
static Group without_shifting(const Widths *w, const Inst *access, const Chain *chain, Group own)
{
    const Value *pointer = access->args[ARG_POINTER];
    int element_bits = trailing_zeros((uint64_t)own.widest);
    int wanted = min_int(chain->count, trailing_zeros(VECTOR_BYTES) - element_bits);
    int bits = min_int(wanted, known_zeros(w->facts, pointer, chain_mask(chain, wanted)) - element_bits);
    /* Each end of a shifted row is stored in pieces, and in a short row those are most of the work. */
    if (access->op == OP_STORE && bits < wanted && chain->count <= SHORT_ROW_BITS &&
        own.widest << chain->count <= SHORT_ROW_BYTES)
        own.longest = 1 << max_int(bits, 0);
    if (access->op == OP_LOAD || access->op == OP_STORE)
        return own.widest == 8 && bits < wanted ? (Group){.narrowest = VECTOR_BYTES, .widest = VECTOR_BYTES} : own;
    uint32_t steady = constant_along(&w->facts[access->args[ARG_MASK]->id].proved);
    while (bits > 0 && chain_mask(chain, bits) & ~steady)
        bits--;
    own.longest = bits < wanted ? 1 << max_int(bits, 0) : 0;
    return own;
}

static void survey_access(Widths *w, const Inst *access)
{
    const Value *pointer = access->args[ARG_POINTER];
    for (int i = 0; i < access->nargs; i++)
        flow(w, access->args[i], data_of(access));
    Group *group = ensure_group(w, data_of(access)), own = elements_of(access);
    Chain chain = contiguous_chain(&w->facts[pointer->id].hoped, own.widest);
    if (!chain.count)
        return;
    include(group, without_shifting(w, access, &chain, own));
    include(&w->by_size[size_bits(&pointer->type)], own);
}

static void survey_block(Widths *w, const Block *block);

static void survey_control(Widths *w, const Inst *inst)
{
    Carried carried = is_loop(inst) ? loop_carried(inst) : (Carried){0};
    for (int i = 0; i < carried.count; i++) {
        if (carried.param[i]->type.scalar != TY_PTR)
            ensure_group(w, carried.param[i]);
        flow(w, carried.init[i], carried.param[i]);
    }
    for (int b = 0; b < inst->nblocks; b++) {
        survey_block(w, inst->blocks[b]);
        for (int i = 0; inst->op == OP_IF && i < inst->nresults; i++)
            flow(w, inst->blocks[b]->last->args[i], inst->results[i]);
    }
    for (int i = 0; i < carried.count; i++) {
        flow(w, carried.next[i], carried.param[i]);
        flow(w, carried.param[i], inst->results[i]);
    }
}

static void survey_block(Widths *w, const Block *block)
{
    FOR_INSTS(inst, block) {
        if (inst->op == OP_IF || is_loop(inst)) {
            survey_control(w, inst);
        } else if (inst->op == OP_LOAD || inst->op == OP_STORE || inst->op == OP_ATOMIC || inst->op == OP_ATOMIC_CAS) {
            survey_access(w, inst);
        } else if (inst->op == OP_BOX_LOAD || inst->op == OP_BOX_STORE) {
            include(&w->by_size[size_bits(box_type(inst))], elements_of(inst));
        } else {
            for (int r = 0; r < inst->nresults; r++) {
                for (int i = inst->op == OP_DOT ? DOT_C : 0; i < inst->nargs; i++)
                    flow(w, inst->args[i], inst->results[r]);
                if (inst->op == OP_DOT)
                    ensure_group(w, inst->results[r]);
            }
        }
    }
}

const Widths *survey_widths(const Kernel *kernel, const ValueFacts *facts)
{
    Widths *w = NEW(kernel->ctx, Widths);
    *w = (Widths){.ctx = kernel->ctx, .facts = facts, .groups = NEW_ARRAY(kernel->ctx, Group *, kernel->nvalues)};
    survey_block(w, kernel->body);
    return w;
}

static int vector_bits(const Group *group)
{
    if (!group->widest)
        return 0;
    int elements = max_int(VECTOR_BYTES / group->widest, VECTOR_BYTES / 2 / group->narrowest);
    return trailing_zeros((uint64_t)(group->longest ? min_int(elements, group->longest) : elements));
}

int access_vector_bits(const Widths *widths, const Inst *access)
{
    return vector_bits(group_of(widths, data_of(access)));
}

int default_vector_bits(const Widths *widths, const Type *type)
{
    return vector_bits(&widths->by_size[size_bits(type)]);
}
