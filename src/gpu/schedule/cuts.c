#include "gpu/schedule/cuts.h"

enum { CANNOT_CUT = -2, MAX_CUTS = 6, MAX_STORES = 8 };

Type cut_type(const Cuts *cuts, Type type, Cut cut)
{
    for (int d = 0; d < DIRECTIONS; d++)
        if (cut.axes[d] != NO_AXIS)
            type.shape[cut.axes[d]] /= cuts->parts[d];
    return type;
}

int find_cut(const CutList *list, Cut cut)
{
    for (int i = 0; i < list->count; i++)
        if (list->items[i].axes[0] == cut.axes[0] && list->items[i].axes[1] == cut.axes[1])
            return i;
    return -1;
}

bool is_cut_as_store(const Inst *inst)
{
    return inst->op == OP_STORE || inst->op == OP_ATOMIC;
}

Cut cut_of_store(const Cuts *cuts, const Inst *store)
{
    int i = 0;
    while (cuts->stores.items[i].store != store)
        i++;
    return cuts->stores.items[i].cut;
}

int run_of_part(const Cuts *cuts, int extent, int parts)
{
    return cuts->run ? min_int(cuts->run, extent / parts) : extent / parts;
}

bool is_crossed(const Cuts *cuts, const Inst *inst, Cut cut)
{
    return inst->op == OP_REDUCE && inst->args[0]->type.shape[inst->attr.axis] == cuts->crossed &&
           cut.axes[1] == NO_AXIS && !is_in_loop(inst);
}

/* ---- Through one instruction ---- */

/* The bits of the index that choose the part must be the same ones before. */
static int axis_before_reshape(const Cuts *cuts, const Inst *reshape, int axis, int parts)
{
    const Type *to = &reshape->results[0]->type, *from = &reshape->args[0]->type;
    for (int i = 0; i < from->rank; i++)
        if (from->shape[i] >= parts && run_of_part(cuts, from->shape[i], parts) * elements_after(from, i) ==
                                           run_of_part(cuts, to->shape[axis], parts) * elements_after(to, axis))
            return i;
    return CANNOT_CUT;
}

static int axis_of_operand(const Cuts *cuts, const Inst *inst, int operand, int axis, int parts)
{
    const Type *type = &inst->args[operand]->type;
    switch (inst->op) {
    case OP_BROADCAST: return type->rank && type->shape[axis] > 1 ? axis : NO_AXIS;
    case OP_RESHAPE: return axis_before_reshape(cuts, inst, axis, parts);
    case OP_PERMUTE: return inst->attr.list[axis];
    case OP_REDUCE: return axis + (axis >= inst->attr.axis);
    case OP_SLICE:
    case OP_CONCAT:
    case OP_GATHER:
    case OP_SCAN: return axis == inst->attr.axis ? CANNOT_CUT : axis;
    case OP_DOT: return operand != DOT_C && axis == inner_axis_of(inst, operand) ? NO_AXIS : axis;
    case OP_PATCH: return axis;
    case OP_ASM:
        return axis == type->rank - 1 && run_of_part(cuts, type->shape[axis], parts) < inst->attr.pack ? CANNOT_CUT
                                                                                                       : axis;
    default: return has_flag(inst, LANEWISE) || inst->op == OP_LOAD || is_cut_as_store(inst) ? axis : CANNOT_CUT;
    }
}

Cut cut_of_operand(const Cuts *cuts, const Inst *inst, int operand, Cut cut)
{
    if (is_crossed(cuts, inst, cut))
        return (Cut){{NO_AXIS, inst->attr.axis}};
    for (int d = 0; d < DIRECTIONS; d++)
        if (cut.axes[d] != NO_AXIS)
            cut.axes[d] = axis_of_operand(cuts, inst, operand, cut.axes[d], cuts->parts[d]);
    return cut;
}

/* ---- Through the kernel ---- */

typedef struct {
    const Value *value;
    Cut cut;
} Want;

typedef struct {
    Context *ctx;
    Cuts *cuts;
    VEC(Want) pending;
    bool has_failed;
} Cutter;

static void want(Cutter *c, const Value *value, Cut cut)
{
    CutList *list = &c->cuts->wanted[value->id];
    const Inst *def = value->def;
    if (find_cut(list, cut) >= 0)
        return;
    bool is_single = !def || def->op == OP_DOT || def->op == OP_IF || is_loop(def);
    c->has_failed |=
        list->count == (is_single ? 1 : MAX_CUTS) || cut.axes[0] == CANNOT_CUT || cut.axes[1] == CANNOT_CUT;
    if (c->has_failed)
        return;
    PUSH(c->ctx, *list, cut);
    PUSH(c->ctx, c->pending, (Want){value, cut});
}

static void want_carried(Cutter *c, const Inst *loop, int i, Cut cut)
{
    Carried carried = loop_carried(loop);
    const Value *all[] = {carried.init[i], carried.param[i], carried.next[i], loop->results[i]};
    for (int j = 0; j < COUNT_OF(all); j++)
        want(c, all[j], cut);
}

static void want_operands(Cutter *c, const Inst *inst, Cut cut)
{
    for (int i = 0; i < inst->nresults; i++)
        want(c, inst->results[i], cut);
    for (int i = 0; i < inst->nargs; i++)
        want(c, inst->args[i], cut_of_operand(c->cuts, inst, i, cut));
}

static void pass_back(Cutter *c, Want w)
{
    const Inst *def = w.value->def, *owner = w.value->block->owner;
    if (!def && owner && is_loop(owner) && w.value->index >= (owner->op == OP_FOR))
        want_carried(c, owner, w.value->index - (owner->op == OP_FOR), w.cut);
    else if (def && is_loop(def))
        want_carried(c, def, w.value->index, w.cut);
    else if (def && def->op != OP_IF)
        want_operands(c, def, w.cut);
    for (int i = 0; def && def->op == OP_IF && i < 2; i++)
        want(c, def->blocks[i]->last->args[w.value->index], w.cut);
}

/* Every part computes all the scalars. */
static void want_scalars(Cutter *c, const Block *block)
{
    for (int i = 0; i < block->nparams; i++)
        if (!block->params[i]->type.rank)
            want(c, block->params[i], WHOLE);
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            want_scalars(c, inst->blocks[i]);
        for (int i = 0; i < inst->nresults; i++)
            if (!inst->results[i]->type.rank)
                want(c, inst->results[i], WHOLE);
    }
}

/* For the stores so far. */
static bool spread_cuts(const Kernel *kernel, Cuts *cuts)
{
    Cutter c = {.ctx = kernel->ctx, .cuts = cuts};
    cuts->wanted = NEW_ARRAY(kernel->ctx, CutList, kernel->nvalues);
    want_scalars(&c, kernel->body);
    for (int i = 0; i < cuts->stores.count; i++)
        want_operands(&c, cuts->stores.items[i].store, cuts->stores.items[i].cut);
    while (c.pending.count && !c.has_failed)
        pass_back(&c, c.pending.items[--c.pending.count]);
    return !c.has_failed;
}

/* ---- The stores ---- */

typedef VEC(const Inst *) Stores;

static const Type *stored_type(const Inst *store)
{
    return &store->args[ARG_VALUE]->type;
}

/* The largest first. */
static void list_stores(Context *ctx, const Block *block, Stores *stores)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            list_stores(ctx, inst->blocks[i], stores);
        if (!is_cut_as_store(inst))
            continue;
        PUSH(ctx, *stores, inst);
        const Inst **place = &stores->items[stores->count - 1];
        for (; place > stores->items && type_elements(stored_type(place[-1])) < type_elements(stored_type(inst));
             place--)
            place[0] = place[-1];
        *place = inst;
    }
}

/* The directions run along the last two axes of the largest store. */
static bool cut_first_store(const Kernel *kernel, Cuts *cuts, const Inst *store)
{
    const Type *type = stored_type(store);
    Cut cut = WHOLE;
    for (int d = DIRECTIONS - 1, axis = type->rank - 1; d >= 0; d--, axis--) {
        while (axis >= 0 && type->shape[axis] == 1)
            axis--;
        if (cuts->parts[d] > (axis < 0 ? 1 : type->shape[axis]))
            return false;
        cut.axes[d] = cuts->parts[d] > 1 ? axis : NO_AXIS;
    }
    PUSH(kernel->ctx, cuts->stores, (StoreCut){store, cut});
    return spread_cuts(kernel, cuts);
}

/* In any way that agrees with the stores before. What a direction does not divide, only its first part stores. */
static bool cut_other_store(const Kernel *kernel, Cuts *cuts, const Inst *store)
{
    const Type *type = stored_type(store);
    StoreCut largest = cuts->stores.items[0];
    PUSH(kernel->ctx, cuts->stores, (StoreCut){store, largest.cut});
    if (same_shape(type, stored_type(largest.store)) && spread_cuts(kernel, cuts))
        return true;
    for (int second = type->rank - 1; second >= NO_AXIS; second--) {
        for (int first = type->rank - 1; first >= NO_AXIS; first--) {
            Cut cut = cuts->stores.items[cuts->stores.count - 1].cut = (Cut){{first, second}};
            bool fits = first != second || first == NO_AXIS;
            for (int d = 0; d < DIRECTIONS; d++)
                fits &= cut.axes[d] == NO_AXIS || (cuts->parts[d] > 1 && type->shape[cut.axes[d]] >= cuts->parts[d]);
            if (fits && spread_cuts(kernel, cuts))
                return true;
        }
    }
    return false;
}

/* Along an axis as long as the crossed one, if it can be. */
static bool cut_store_of_cluster(const Kernel *kernel, Cuts *cuts, const Inst *store)
{
    const Type *type = stored_type(store);
    PUSH(kernel->ctx, cuts->stores, (StoreCut){store, WHOLE});
    for (int axis = type->rank - 1; axis >= NO_AXIS; axis--) {
        cuts->stores.items[cuts->stores.count - 1].cut.axes[1] = axis;
        if ((axis == NO_AXIS || type->shape[axis] == cuts->crossed) && spread_cuts(kernel, cuts))
            return true;
    }
    return false;
}

static const Cuts *cut_stores(const Kernel *kernel, Cuts wanted)
{
    Cuts *cuts = duplicate(kernel->ctx, &wanted, sizeof wanted);
    Stores stores = {0};
    list_stores(kernel->ctx, kernel->body, &stores);
    bool is_cut = stores.count && stores.count <= MAX_STORES;
    for (int i = 0; is_cut && i < stores.count; i++)
        is_cut = (cuts->crossed ? cut_store_of_cluster
                  : i           ? cut_other_store
                                : cut_first_store)(kernel, cuts, stores.items[i]);
    return is_cut ? cuts : NULL;
}

const Cuts *find_cuts(const Kernel *kernel, const int *parts)
{
    return cut_stores(kernel, (Cuts){.parts = {parts[0], parts[1]}});
}

const Cuts *find_crossing_cuts(const Kernel *kernel, int parts, int crossed, int run)
{
    return cut_stores(kernel, (Cuts){.parts = {1, parts}, .crossed = crossed, .run = run});
}
