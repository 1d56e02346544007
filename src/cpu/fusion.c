/* Walking backwards, each tile learns which loop nests use it. It is computed within its user if that is one nest in
 * the same block, which asks for each element once. A load must also meet no write that could reach it. Index
 * arithmetic is computed again by every user, because a nest can only find the runs in an address that it sees being
 * made. So is what takes a few ops from long contiguous loads: that is quicker than storing it, and shows each user the
 * padding. */
#include "cpu/fusion.h"

#include "analysis/roots.h"
#include "support/bits.h"

enum { NO_NEST = 0, SEVERAL_NESTS = -1, CHEAP_OPS = 4, CHEAP_OPS_IN_ADDRESS = 200, LONGEST_CHAIN = 250 };

/* In units of a simple op on a vector. */
enum { READING_COST = 1, MOST_REPEATED_COST = 6 };

/* How a tile goes along its rows. A steady one may change from run to run. */
typedef enum { ANY_COURSE, STEADY, COUNTING } Course;

typedef struct {
    int nest;      /* its position */
    bool is_inner; /* some use is in a block within the tile's own */
    bool is_kept;  /* some nest that uses it keeps its results in a tile */
    int effects;   /* how many follow the latest use */
    int last;
} Use;

typedef struct {
    Context *ctx;
    Fusion fusion;
    Use *uses;       /* by value id */
    int *ops;        /* by value id: how many make it from an IOTA, or 0 if it is no index arithmetic */
    int *chains;     /* by value id: the longest chain of fusible instructions that ends in it */
    int *costs;      /* by value id: of computing it for each user, or 0 if that is not done */
    Course *courses; /* by value id */
    uint64_t written;
    bool may_signal;
    int position, effects;
} Planner;

int position_of(const Fusion *fusion, const Inst *inst)
{
    return (int)(intptr_t)map_get(&fusion->positions, &inst, sizeof inst);
}

int end_of(const Fusion *fusion, const Inst *inst)
{
    return position_of(fusion, inst->nblocks ? inst->blocks[inst->nblocks - 1]->last : inst);
}

bool is_fusible(const Inst *inst)
{
    return inst->nresults == 1 && inst->results[0]->type.rank &&
           (has_flag(inst, LANEWISE | VIEW) || inst->op == OP_IOTA || inst->op == OP_GATHER ||
            (inst->op == OP_LOAD && !inst->attr.is_volatile));
}

int enclosing_axis(const Inst *reshape, int axis)
{
    const Type *from = &reshape->args[0]->type, *to = &reshape->results[0]->type;
    for (int i = 0; i < from->rank; i++)
        if (elements_after(to, axis) % elements_after(from, i) == 0 &&
            elements_after(from, i - 1) % elements_after(to, axis - 1) == 0)
            return i;
    return -1;
}

bool only_splits_axes(const Inst *reshape)
{
    const Type *to = &reshape->results[0]->type;
    for (int axis = 0; axis < to->rank; axis++)
        if (to->shape[axis] > 1 && enclosing_axis(reshape, axis) < 0)
            return false;
    return true;
}

bool is_transposition(const Fusion *fusion, const Inst *inst)
{
    if (inst->op != OP_PERMUTE || fusion->tiles[inst->args[0]->id].recomputed)
        return false;
    int rank = inst->results[0]->type.rank;
    for (int axis = 0; axis < rank; axis++)
        if ((inst->attr.list[axis] == axis) != (axis < rank - 2))
            return false;
    return true;
}

/* One tiny sum, or many tiny rows. */
static bool is_quicker_inline(const Inst *reduce)
{
    enum { MANY = 16 };
    int extent = reduce->args[0]->type.shape[reduce->attr.axis], rows = type_elements(&reduce->results[0]->type);
    return extent < LEAST_SHORT_ROW && is_power_of_two((uint64_t)extent) &&
           (rows >= MANY || (rows == 1 && simple_combiner(reduce)->op == OP_ADD));
}

static bool suits_routine(const Inst *combination)
{
    const Inst *op = simple_combiner(combination);
    const Type *type = &combination->args[0]->type;
    if (!op || type->scalar != TY_F32 || elements_after(type, combination->attr.axis) > 1)
        return false;
    if (op->op == OP_ADD)
        return op->attr.rounding <= ROUND_NEAREST && !combination->attr.reverse &&
               (combination->op == OP_REDUCE || type->shape[combination->attr.axis] > 1);
    return combination->op == OP_REDUCE && (op->op == OP_MAX || op->op == OP_MIN) && !op->attr.propagate_nan;
}

bool has_routine(const Inst *combination)
{
    return suits_routine(combination) && (combination->op == OP_SCAN || !is_quicker_inline(combination));
}

static int row_length(const Type *type)
{
    return type->rank ? type->shape[type->rank - 1] : 1;
}

bool has_whole_rows(const Fusion *fusion, const Type *type)
{
    int length = row_length(type);
    return length > 1 && length <= LONGEST_SHORT_ROW && fusion->is_reduced[length] &&
           (length >= LEAST_SHORT_ROW || length == type_elements(type));
}

bool loads_whole_rows(const Fusion *fusion, const Inst *inst)
{
    return inst->op == OP_LOAD && has_whole_rows(fusion, &inst->results[0]->type) &&
           !is_constant(inst->args[ARG_MASK], 1);
}

bool reduces_runs(const Inst *inst)
{
    const Inst *op = inst->op == OP_REDUCE ? simple_combiner(inst) : NULL;
    if (!op || elements_after(&inst->args[0]->type, inst->attr.axis) > 1)
        return false;
    const Value *tile = inst->args[0];
    int extent = tile->type.shape[inst->attr.axis];
    return extent > LONGEST_SHORT_ROW &&
           (scalar_is_int(tile->type.scalar) ? reduction_operator(op) != NULL : suits_routine(inst));
}

const char *reduction_operator(const Inst *op)
{
    static const char *const operators[OP_COUNT] = {
        [OP_ADD] = "+", [OP_MIN] = "min", [OP_MAX] = "max", [OP_AND] = "&", [OP_OR] = "|", [OP_XOR] = "^"};
    return scalar_bits(op->results[0]->type.scalar) >= 32 ? operators[op->op] : NULL;
}

static TilePlan *plan_of(const Planner *p, const Value *value)
{
    return &p->fusion.tiles[value->id];
}

static void note_addressing(Planner *p, const Value *value)
{
    plan_of(p, value)->addressing |= value->type.rank && !scalar_is_float(value->type.scalar);
}

static void mark_addressing(Planner *p, const Block *block)
{
    FOR_INSTS_REVERSE(inst, block) {
        for (int i = inst->nblocks - 1; i >= 0; i--)
            mark_addressing(p, inst->blocks[i]);
        if (inst->op == OP_LOAD || inst->op == OP_STORE || inst->op == OP_ATOMIC) {
            note_addressing(p, inst->args[ARG_POINTER]);
            note_addressing(p, inst->args[ARG_MASK]);
        } else if (has_flag(inst, LANEWISE | VIEW) && plan_of(p, inst->results[0])->addressing) {
            for (int i = 0; i < inst->nargs; i++)
                note_addressing(p, inst->args[i]);
        }
    }
}

static void number_block(Planner *p, const Block *block)
{
    FOR_INSTS(inst, block) {
        *map_slot(p->ctx, &p->fusion.positions, &inst, sizeof inst) = (void *)(intptr_t)++p->position;
        const Type *reduced = inst->op == OP_REDUCE ? &inst->args[0]->type : NULL;
        if (reduced && inst->attr.axis == reduced->rank - 1 && row_length(reduced) <= LONGEST_SHORT_ROW)
            p->fusion.is_reduced[row_length(reduced)] = true;
        for (int i = 0; i < inst->nblocks; i++)
            number_block(p, inst->blocks[i]);
    }
}

/* A nest computes an element by recursion, so a long chain is cut by storing a tile. Returns whether this is one. */
static bool cut_long_chain(Planner *p, const Inst *inst)
{
    int length = 0;
    for (int i = 0; i < inst->nargs; i++)
        length = max_int(length, p->chains[inst->args[i]->id]);
    p->chains[inst->results[0]->id] = length < LONGEST_CHAIN ? length + 1 : 0;
    return plan_of(p, inst->results[0])->stored = length == LONGEST_CHAIN;
}

/* A mask that is used as a factor, in rows that go run by run. */
static bool is_long_mask(const Inst *inst)
{
    return inst->op == OP_CAST && inst->args[0]->type.scalar == TY_I1 &&
           row_length(&inst->args[0]->type) > LONGEST_SHORT_ROW;
}

static void choose_if_recomputed(Planner *p, const Inst *inst)
{
    const Value *result = inst->results[0];
    TilePlan *plan = plan_of(p, result);
    int ops = inst->op == OP_IOTA;
    for (int i = 0; i < inst->nargs; i++)
        ops += p->ops[inst->args[i]->id];
    if (has_flag(inst, VIEW)) {
        plan->recomputed = !is_transposition(&p->fusion, inst);
    } else if (ops && has_flag(inst, PURE) && inst->op != OP_GATHER &&
               (!scalar_is_float(result->type.scalar) || is_long_mask(inst))) {
        ops += inst->op != OP_IOTA;
        plan->recomputed = ops <= (plan->addressing ? CHEAP_OPS_IN_ADDRESS : CHEAP_OPS);
    }
    p->ops[result->id] = plan->recomputed ? ops : 0;
}

static Course course_of(const Planner *p, const Value *value)
{
    return row_length(&value->type) == 1 ? STEADY : p->courses[value->id];
}

static Course result_course(const Planner *p, const Inst *inst)
{
    const Value *result = inst->results[0];
    if (inst->op == OP_IOTA)
        return COUNTING;
    int steady = 0, counting = 0;
    for (int i = 0; i < inst->nargs; i++) {
        steady += course_of(p, inst->args[i]) == STEADY;
        counting += course_of(p, inst->args[i]) == COUNTING;
    }
    if (inst->op == OP_BROADCAST ||
        (inst->op == OP_RESHAPE && row_length(&result->type) == row_length(&inst->args[0]->type)))
        return course_of(p, inst->args[0]);
    if (!has_flag(inst, LANEWISE) || steady + counting < inst->nargs || counting > 1)
        return ANY_COURSE;
    if (!counting || inst->op == OP_LT || inst->op == OP_LE)
        return STEADY;
    bool only_moves = inst->op == OP_ADD || inst->op == OP_ADDPTR || inst->op == OP_CAST;
    return only_moves && !scalar_is_float(result->type.scalar) ? COUNTING : ANY_COURSE;
}

/* A load is repeated only from an array that the kernel does not write. */
static int repeated_cost(const Planner *p, const Inst *inst)
{
    const Value *result = inst->results[0];
    switch (inst->op) {
    case OP_LOAD: {
        bool is_plain = course_of(p, inst->args[ARG_POINTER]) == COUNTING && result->type.scalar != TY_F16 &&
                        course_of(p, inst->args[ARG_MASK]) == STEADY && course_of(p, inst->args[ARG_VALUE]) == STEADY;
        return is_plain && !(root_bit(pointer_root(inst->args[ARG_POINTER])) & (p->written | LATER_ROOTS))
                   ? READING_COST
                   : 0;
    }
    case OP_CAST:
        if (inst->args[0]->type.scalar != TY_BF16 && inst->args[0]->type.scalar != TY_I1)
            return 0;
        /* fall through */
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_SELECT: break;
    default: return 0;
    }
    if (result->type.scalar != TY_F32 || inst->attr.rounding > ROUND_NEAREST)
        return 0;
    int cost = 1;
    for (int i = 0; i < inst->nargs; i++) {
        const Value *operand = inst->args[i];
        if (course_of(p, operand) == STEADY)
            continue;
        bool is_at_hand = !operand->def || !is_fusible(operand->def) || plan_of(p, operand)->recomputed;
        if (!is_at_hand && !p->costs[operand->id])
            return 0; /* it would be stored instead */
        cost += max_int(p->costs[operand->id], READING_COST);
    }
    return cost <= MOST_REPEATED_COST ? cost : 0;
}

static void choose_recomputed(Planner *p, const Block *block)
{
    FOR_INSTS(inst, block) {
        if (is_fusible(inst) && !cut_long_chain(p, inst)) {
            const Value *result = inst->results[0];
            choose_if_recomputed(p, inst);
            p->courses[result->id] = result_course(p, inst);
            p->costs[result->id] = row_length(&result->type) > LONGEST_SHORT_ROW ? repeated_cost(p, inst) : 0;
        }
        for (int i = 0; i < inst->nblocks; i++)
            choose_recomputed(p, inst->blocks[i]);
    }
}

static bool reads_from_memory(const Planner *p, const Inst *user, int operand)
{
    switch (user->op) {
    case OP_DOT: return operand < 2 || !is_constant(user->args[operand], 0);
    case OP_GATHER: return operand == 0;
    case OP_RESHAPE: return !only_splits_axes(user);
    case OP_PERMUTE: return is_transposition(&p->fusion, user);
    case OP_REDUCE: return has_routine(user) && !reduces_runs(user);
    default: return false;
    }
}

static bool rearranges(const Inst *user, int operand)
{
    return has_flag(user, VIEW) || (user->op == OP_GATHER && operand == 0) || (user->op == OP_DOT && operand < 2);
}

static void note_use(Planner *p, const Inst *user, int operand, Use use)
{
    const Value *value = user->args[operand];
    if (!value->type.rank)
        return;
    for (const Block *block = user->parent; block != value->block; block = block->outer) {
        use.nest = SEVERAL_NESTS;
        use.is_inner = true;
        if (block->owner->op != OP_IF && block->outer->owner != block->owner)
            use.last = max_int(use.last, end_of(&p->fusion, block->owner));
    }
    Use *known = &p->uses[value->id];
    if (known->nest != NO_NEST && known->nest != use.nest)
        use.nest = SEVERAL_NESTS;
    *known = (Use){use.nest, known->is_inner || use.is_inner, known->is_kept || use.is_kept,
                   known->nest ? min_int(known->effects, use.effects) : use.effects, max_int(known->last, use.last)};

    TilePlan *plan = plan_of(p, value);
    plan->last_use = known->last;
    plan->stored |= reads_from_memory(p, user, operand);
    plan->rearranged |= rearranges(user, operand);
    if (user->nresults == 1 && is_fusible(user) && plan_of(p, user->results[0])->recomputed)
        plan->rearranged |= plan_of(p, user->results[0])->rearranged;
}

/* How the operands of a fusible instruction are used: where it is defined, by its users, or both. */
static Use place(Planner *p, const Inst *inst, Use here)
{
    TilePlan *plan = plan_of(p, inst->results[0]);
    Use use = p->uses[inst->results[0]->id];
    if (plan->recomputed)
        return plan->stored ? (Use){SEVERAL_NESTS, use.is_inner, true, use.effects, use.last} : use;
    bool may_repeat = p->costs[inst->results[0]->id] && !use.is_inner;
    plan->stored |=
        (use.nest == SEVERAL_NESTS && !may_repeat) || plan->rearranged || is_transposition(&p->fusion, inst);
    plan->stored |= use.is_kept && loads_whole_rows(&p->fusion, inst);
    if (!plan->stored && inst->op == OP_LOAD && use.effects != here.effects) {
        plan->deferred = may_repeat && !p->may_signal;
        plan->stored = !plan->deferred;
        use.nest = SEVERAL_NESTS;
    }
    return plan->stored ? here : use;
}

/* A tile that a loop's block yields is made where it is defined, so that it may overwrite the one it succeeds. */
static void store_successors(Planner *p, const Inst *loop)
{
    Carried carried = loop_carried(loop);
    for (int i = 0; i < carried.count; i++) {
        TilePlan *plan = plan_of(p, carried.next[i]);
        plan->stored |= carried.next[i]->type.rank && !plan->recomputed;
    }
}

static void place_block(Planner *p, const Block *block)
{
    for (int i = 0; i < block->nparams; i++)
        plan_of(p, block->params[i])->stored = true;
    FOR_INSTS_REVERSE(inst, block) {
        if (is_loop(inst))
            store_successors(p, inst);
        int position = position_of(&p->fusion, inst);
        Use use = {position, false, inst->op != OP_STORE && !reduces_runs(inst), p->effects, position};
        for (int i = inst->nblocks - 1; i >= 0; i--)
            place_block(p, inst->blocks[i]);
        p->effects += has_flag(inst, EFFECT);
        if (is_fusible(inst))
            use = place(p, inst, use);
        for (int i = 0; i < inst->nresults && !is_fusible(inst); i++)
            plan_of(p, inst->results[i])->stored = true;
        for (int i = 0; i < inst->nargs; i++) {
            if (inst->op == OP_STORE && i == ARG_VALUE) /* it takes care to read before it writes */
                use.effects = p->effects;
            note_use(p, inst, i, use);
        }
    }
}

static void find_fused_loads(Planner *p, const Block *block)
{
    FOR_INSTS(inst, block) {
        TilePlan *plan = is_fusible(inst) ? plan_of(p, inst->results[0]) : NULL;
        for (int i = 0; plan && (plan->recomputed || !plan->stored) && i < inst->nargs; i++)
            plan->loads |= (inst->op == OP_LOAD && !plan->deferred) || plan_of(p, inst->args[i])->loads;
        for (int i = 0; i < inst->nblocks; i++)
            find_fused_loads(p, inst->blocks[i]);
    }
}

/* It may tell somebody that an array has been read, and can be written. */
static bool may_signal(const Inst *inst)
{
    return inst->op == OP_ATOMIC || inst->op == OP_ATOMIC_CAS || inst->op == OP_BARRIER;
}

Fusion plan_fusion(const Kernel *kernel)
{
    Context *ctx = kernel->ctx;
    Planner p = {.ctx = ctx,
                 .fusion = {.tiles = NEW_ARRAY(ctx, TilePlan, kernel->nvalues)},
                 .uses = NEW_ARRAY(ctx, Use, kernel->nvalues),
                 .ops = NEW_ARRAY(ctx, int, kernel->nvalues),
                 .chains = NEW_ARRAY(ctx, int, kernel->nvalues),
                 .costs = NEW_ARRAY(ctx, int, kernel->nvalues),
                 .courses = NEW_ARRAY(ctx, Course, kernel->nvalues),
                 .written = written_roots(kernel->body),
                 .may_signal = any_inst(kernel->body, may_signal)};
    number_block(&p, kernel->body);
    mark_addressing(&p, kernel->body);
    choose_recomputed(&p, kernel->body);
    place_block(&p, kernel->body);
    find_fused_loads(&p, kernel->body);
    return p.fusion;
}
