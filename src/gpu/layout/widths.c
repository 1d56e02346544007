#include "gpu/layout/widths.h"

#include "gpu/layout/dots.h"

enum { SHORT_ROW_BITS = 6, SHORT_ROW_BYTES = 128, MIN_SHIFTED_BYTES = 8, MAX_RUN_BITS = 4, MAX_WEIGHT = 4096 };

/* An access of neighbouring elements, or with an empty chain, a scatter. Its addresses are often in order, as after a
 * prefix sum, so that neighbours share sectors all the same. */
typedef struct Member {
    struct Member *next;
    const Inst *access;
    Chain chain;
    int weight; /* how often it is taken to run */
} Member;

/* Tiles that meet, with the narrowest and widest elements, in bytes, of their contiguous accesses. */
typedef struct Group {
    struct Group *merged_into;
    int narrowest, widest;
    int longest; /* if not 0, the most elements that one of those accesses can take at once */
    Member *members;
    bool is_settled;
    int bits; /* of the run, once it is settled */
} Group;

struct Widths {
    Context *ctx;
    const ValueFacts *facts;
    const Tuning *tuning;
    bool has_dots;  /* which choose how rings are read */
    int weight;     /* of the block being surveyed */
    Group **groups; /* by value; NULL for one that holds no data */
    Group by_size[MAX_TILE_BITS + 1];
};

int widest_vector_bits(const ValueFacts *facts, const Inst *access, const Chain *chain)
{
    uint32_t steady = constant_along(&facts[access->args[ARG_MASK]->id].hoped);
    int limit = trailing_zeros(VECTOR_BYTES / (uint64_t)scalar_bytes(access->args[ARG_POINTER]->type.pointee)),
        bits = 0;
    while (bits < min_int(chain->count, limit) && chain->bit[bits] & steady)
        bits++;
    return bits;
}

/* Shifting pays only for vectors of several words made of narrow elements. */
bool can_shift(const Inst *access, int bytes)
{
    return bytes >= MIN_SHIFTED_BYTES && scalar_bytes(access->args[ARG_POINTER]->type.pointee) < 8 &&
           !access->attr.is_volatile;
}

bool adds_floats(const Inst *access)
{
    Scalar scalar = access->args[ARG_POINTER]->type.pointee;
    return access->op == OP_ATOMIC && access->attr.atomic == ATOMIC_ADD && scalar_is_float(scalar) && scalar != TY_F64;
}

/* ---- Groups ---- */

static void include(Group *group, Group other)
{
    if (!other.widest)
        return;
    group->narrowest = group->widest ? min_int(group->narrowest, other.narrowest) : other.narrowest;
    group->widest = max_int(group->widest, other.widest);
    if (other.longest)
        group->longest = group->longest ? min_int(group->longest, other.longest) : other.longest;
    Member **end = &other.members;
    while (*end)
        end = &(*end)->next;
    *end = group->members;
    group->members = other.members;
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
    if (!chain.count) {
        if (access->op == OP_STORE && pointer->type.rank == 1 && !(w->facts[pointer->id].hoped.known & 1))
            own.members = duplicate(w->ctx, &(Member){.access = access, .weight = w->weight}, sizeof(Member));
        include(group, own.members ? own : (Group){0});
        return;
    }
    Group joining = without_shifting(w, access, &chain, own);
    /* Whether a sum of floats goes in vectors depends on the card. */
    if (!adds_floats(access))
        joining.members =
            duplicate(w->ctx, &(Member){.access = access, .chain = chain, .weight = w->weight}, sizeof(Member));
    own.members = joining.members ? duplicate(w->ctx, joining.members, sizeof(Member)) : NULL;
    include(group, joining);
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
    int outer_weight = w->weight;
    if (is_loop(inst))
        w->weight = min_int(w->weight * w->tuning->access_cost.trips, MAX_WEIGHT);
    for (int b = 0; b < inst->nblocks; b++) {
        survey_block(w, inst->blocks[b]);
        for (int i = 0; inst->op == OP_IF && i < inst->nresults; i++)
            flow(w, inst->blocks[b]->last->args[i], inst->results[i]);
    }
    w->weight = outer_weight;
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
        } else if (inst->op == OP_SCAN) {
            continue; /* it wants long runs, whatever becomes of its results */
        } else if (inst->op == OP_BUFFER_COPY && is_ring(inst->args[ARG_BUFFER]) && !w->has_dots) {
            include(&w->by_size[size_bits(&inst->args[ARG_POINTER]->type)], elements_of(inst));
        } else {
            for (int r = 0; r < inst->nresults; r++) {
                for (int i = is_dot(inst) ? DOT_C : 0; i < (is_dot(inst) ? DOT_SCALES : inst->nargs); i++)
                    flow(w, inst->args[i], inst->results[r]);
                if (is_dot(inst) || inst->op == OP_RECEIVE_SUMS)
                    ensure_group(w, inst->results[r]);
            }
        }
    }
}

Widths *survey_widths(const Kernel *kernel, const ValueFacts *facts, const Tuning *tuning)
{
    Widths *w = NEW(kernel->ctx, Widths);
    *w = (Widths){.ctx = kernel->ctx,
                  .facts = facts,
                  .tuning = tuning,
                  .has_dots = any_inst(kernel->body, is_dot),
                  .weight = 1,
                  .groups = NEW_ARRAY(kernel->ctx, Group *, kernel->nvalues)};
    survey_block(w, kernel->body);
    return w;
}

/* ---- Costs ---- */

/* What one instruction moves of a run of 2^`bits` elements. */
static int piece_bytes(const Widths *w, const Member *m, int bits)
{
    const Value *pointer = m->access->args[ARG_POINTER];
    int element = scalar_bytes(pointer->type.pointee);
    if (m->access->op != OP_LOAD && m->access->op != OP_STORE)
        return element;
    bits = min_int(bits, widest_vector_bits(w->facts, m->access, &m->chain));
    int aligned = 1 << min_int(known_zeros(w->facts, pointer, chain_mask(&m->chain, bits)), MAX_RUN_BITS);
    return can_shift(m->access, element << bits) ? element << bits
                                                 : max_int(element, min_int(aligned, element << bits));
}

/* If each thread takes runs of 2^`bits` elements. Sectors that any layout must move are left out. */
static int64_t access_cost(const Widths *w, const Member *m, int bits)
{
    const Inst *access = m->access;
    const Type *type = &access->args[ARG_POINTER]->type;
    int element = scalar_bytes(type->pointee), piece = piece_bytes(w, m, bits);
    int visits = min_int(element << (m->chain.count ? min_int(bits, m->chain.count) : bits), SECTOR_BYTES) / piece;
    bool is_cached = access->op == OP_LOAD && !access->attr.is_volatile && access->attr.cache != CACHE_CG &&
                     access->attr.cache != CACHE_CV;
    /* For 16 bytes in each lane of a warp, which are 16 sectors and 4 words. A shuffle keeps one word of two. */
    int waste = (visits - 1) * VECTOR_BYTES *
                (is_cached ? w->tuning->access_cost.cached_sector : w->tuning->access_cost.sector);
    if (access->op == OP_STORE && piece == VECTOR_BYTES)
        waste = min_int(waste, 2 * 4 * w->tuning->access_cost.shuffle);
    int issue = VECTOR_BYTES / piece * w->tuning->access_cost.instruction;
    return (int64_t)(issue + waste) * element * m->weight << size_bits(type);
}

static int64_t group_cost(const Widths *w, const Group *group, int bits)
{
    int64_t cost = 0;
    for (const Member *m = group->members; m; m = m->next)
        cost += access_cost(w, m, bits);
    return cost;
}

/* Enough for a whole vector of the widest elements, and for the narrowest to be shifted. */
static int longest_run_bits(const Group *group)
{
    if (!group->widest)
        return 0;
    int elements = max_int(VECTOR_BYTES / group->widest, MIN_SHIFTED_BYTES / group->narrowest);
    return trailing_zeros((uint64_t)(group->longest ? min_int(elements, group->longest) : elements));
}

static Group *settled_group(const Widths *w, const Inst *access)
{
    Group *group = group_of(w, data_of(access));
    if (group->is_settled)
        return group;
    group->is_settled = true;
    group->bits = longest_run_bits(group);
    for (int bits = group->bits - 1; bits >= 0; bits--)
        if (group_cost(w, group, bits) < group_cost(w, group, group->bits))
            group->bits = bits;
    return group;
}

int access_vector_bits(const Widths *widths, const Inst *access)
{
    return settled_group(widths, access)->bits;
}

int default_vector_bits(const Widths *widths, const Type *type)
{
    const Group *all = &widths->by_size[size_bits(type)];
    int bits = -1;
    for (const Member *m = all->members; m; m = m->next)
        bits = max_int(bits, access_vector_bits(widths, m->access));
    return bits < 0 ? longest_run_bits(all) : min_int(bits, longest_run_bits(all));
}

bool shorten_run(Widths *widths, const Inst *load, int loaded_bits, const Inst *store, int stored_bits)
{
    Group *source = settled_group(widths, load), *target = settled_group(widths, store);
    const Member *member = target->members;
    while (member && member->access != store)
        member = member->next;
    if (!member || source == target)
        return false;
    int best = 0;
    int64_t least = INT64_MAX;
    for (int cut = 0; cut <= min_int(loaded_bits, stored_bits); cut++) {
        int64_t cost = group_cost(widths, source, loaded_bits - cut) + access_cost(widths, member, stored_bits - cut);
        if (cost < least) {
            best = cut;
            least = cost;
        }
    }
    if (best)
        source->bits = loaded_bits - best;
    return best;
}
