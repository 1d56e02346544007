/* Which stores through pointers TMA makes. In a warp-specialized kernel such a store drains from shared memory while
 * the consumers go on to the next tile. */
#include "analysis/window.h"
#include "gpu/layout/vectors.h"
#include "gpu/schedule/tma.h"
#include "ir/builder.h"

static bool describe_store_axis(const Kernel *kernel, StorePlan *plan, int index, const WindowAxis *axis)
{
    TensorMapPlan *map = plan->map;
    plan->axes[index] = (StoreAxis){axis->start, axis->extent, axis->stride, axis->offset};
    map->box[index] = 1;
    map->extents[index].constant = MAX_MAP_EXTENT;
    return !axis->modulus && (index || is_constant(axis->stride, 1)) &&
           as_product(kernel, axis->stride, &map->strides[index]) && map->strides[index].constant > 0 &&
           (!axis->extent || as_product(kernel, axis->extent, &map->extents[index]));
}

/* A block pointer's bound is `extent - offset`, clamped to the tile. Gives the extent, or NULL for any other bound. */
static Value *unclamp(Builder *b, Value *bound, Value **offset)
{
    bool is_clamped = false;
    for (; bound && (defined_by(bound, OP_CAST) || defined_by(bound, OP_MIN) || defined_by(bound, OP_MAX));
         bound = bound->def->args[0])
        is_clamped |= bound->def->op == OP_MIN;
    if (!is_clamped)
        return NULL;
    const Inst *difference = defined_by(bound, OP_SUB);
    *offset = difference ? build_cast(b, difference->args[1], TY_I64) : build_int(b, scalar_type(TY_I64), 0);
    return build_cast(b, difference ? difference->args[0] : bound, TY_I64);
}

/* The clamp hides both from the window. So the offset moves from the base to its axis beforehand, and the extent is put
 * in afterwards, with a test that it masks the same. */
static bool describe_unclamped(Builder *b, Access access, Window *window)
{
    Value *extents[MAX_RANK] = {0};
    for (int i = 0; access.base && i < access.type.rank; i++) {
        AccessAxis *axis = &access.axes[i];
        Value *offset;
        extents[i] = unclamp(b, axis->upper, &offset);
        if (!extents[i])
            continue;
        Value *moved = build_binary(b, OP_MUL, build_binary(b, OP_SUB, axis->offset, offset), axis->stride);
        access.base = build_binary(b, OP_ADDPTR, access.base, moved);
        axis->offset = offset;
    }
    if (access.residual || !describe_window(b->kernel, b->before, &access, window))
        return false;
    for (int i = 0; i < access.type.rank; i++) {
        WindowAxis *axis = &window->axes[i];
        if (!extents[i])
            continue;
        if (axis->offset != access.axes[i].offset &&
            !(is_constant(axis->offset, 0) && is_constant(access.axes[i].offset, 0)))
            return false;
        axis->extent = extents[i];
        Value *end = build_binary(b, OP_SUB, axis->extent, axis->offset);
        end = build_with_int(b, OP_MAX, build_with_int(b, OP_MIN, end, access.type.shape[i]), 0);
        window->exact = build_binary(b, OP_AND, window->exact, build_binary(b, OP_EQ, end, access.axes[i].end));
    }
    return true;
}

static bool seldom_cuts(const Value *bound)
{
    const Inst *cast = defined_by(bound, OP_CAST);
    return cast && defined_by(cast->args[0], OP_MUL) && cast->args[0]->def->attr.likely;
}

/* No tensor map could follow such a bound. Gives whether the access does the same without them. */
static Value *drop_loose_bounds(Builder *b, Access *access)
{
    Value *is_same = build_int(b, scalar_type(TY_I1), 1);
    for (int i = 0; i < access->type.rank; i++) {
        AccessAxis *axis = &access->axes[i];
        const Inst *least = axis->upper ? defined_by(axis->upper, OP_MIN) : NULL;
        if (!axis->upper || !seldom_cuts(least ? least->args[1] : axis->upper))
            continue;
        axis->upper = least ? least->args[0] : NULL;
        Value *end = build_int(b, axis->end->type, access->type.shape[i]);
        end = least ? build_binary(b, OP_MIN, axis->upper, end) : end;
        is_same = build_binary(b, OP_AND, is_same, build_binary(b, OP_LE, end, axis->end));
    }
    return is_same;
}

static StorePlan *describe_store(Kernel *kernel, const Schedule *s, const Accesses *accesses, Inst *store)
{
    const Access *access = access_of(accesses, store);
    Builder b = {.kernel = kernel, .block = store->parent, .before = store, .loc = store->loc};
    Window window;
    Access loosened = *access;
    loosened.exact = build_binary(&b, OP_AND, access->exact, drop_loose_bounds(&b, &loosened));
    if (!describe_unclamped(&b, loosened, &window) || window.rank > MAX_MAP_RANK)
        return NULL;
    const Value *base = window.base;
    bool was_box = store->attr.descriptor && s->fit.widening;
    if (base->def || base->block != kernel->body || !(was_box || kernel->facts[base->index] & FACT_BY_16) ||
        scalar_bytes(base->type.pointee) != scalar_bytes(access->type.scalar))
        return NULL;
    StorePlan *plan = NEW(kernel->ctx, StorePlan);
    *plan = (StorePlan){store, window.exact, access->enabled, .map = NEW(kernel->ctx, TensorMapPlan)};
    plan->map->base = base->index;
    plan->map->rank = window.rank;
    for (int i = 0; i < window.rank; i++)
        if (!describe_store_axis(kernel, plan, i, &window.axes[i < access->type.rank ? access->type.rank - 1 - i : i]))
            return NULL;
    return plan;
}

/* Loads that come first have ended by the barrier in front of TMA's store. Other programs are not ordered with it. */
static const char *obstacle_in_order(const Schedule *s, const EffectAnalysis *analysis, const Insts *accesses,
                                     const Inst *store)
{
    if (analysis->whole.flags & SYNCHRONIZES)
        return "the kernel synchronizes with other programs";
    int loops = 0;
    for (const Inst *around = store->parent->owner; around; around = around->parent->owner)
        loops += is_loop(around);
    bool comes_first = loops == is_persistent(s);
    for (int i = 0; i < accesses->count; i++) {
        const Inst *other = accesses->items[i];
        comes_first &= other != store;
        if (other != store && may_clash(analysis, store, other) && !(comes_first && is_load(other)))
            return "the threads may access the same array";
    }
    return NULL;
}

static void plan_boxes(Kernel *kernel, Schedule *s, const Block *block)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            plan_boxes(kernel, s, inst->blocks[i]);
        if (inst->op != OP_BOX_STORE)
            continue;
        StorePlan *plan = plan_box_store(kernel, inst);
        PUSH(s->ctx, s->stores, plan);
        inst = plan->store;
    }
}

void propose_tma_stores(Kernel *kernel, Schedule *s)
{
    plan_boxes(kernel, s, kernel->body);
    if (!s->partitions.has_producer)
        return;
    const EffectAnalysis *analysis = analyze_effects(kernel);
    Insts accesses = list_accesses(analysis), candidates = {0};
    int spare_maps = MAX_BOX_MAPS - s->stores.count;
    for (int i = 0; i < accesses.count; i++) {
        Inst *store = accesses.items[i];
        if (store->op != OP_STORE || store->attr.by_tma || store->args[ARG_VALUE]->type.rank < 2)
            continue;
        const char *obstacle = !has_box_shape(s, &store->args[ARG_VALUE]->type) ? "its tile is too small"
                               : candidates.count == spare_maps                 ? "the kernel has too many tensor maps"
                                                                : obstacle_in_order(s, analysis, &accesses, store);
        const char *drawback = is_in_loop(store) ? NULL : "no work follows for it to overlap";
        const char *cause = objection(s, USE_TMA_STORES, obstacle, drawback);
        if (cause)
            decide(s, USE_TMA_STORES, store->loc, cause, NULL);
        else
            PUSH(s->ctx, candidates, store);
    }
    Accesses described = candidates.count ? describe_accesses(kernel) : (Accesses){0};
    for (int i = 0; i < candidates.count; i++) {
        StorePlan *plan = describe_store(kernel, s, &described, candidates.items[i]);
        if (plan)
            PUSH(s->ctx, s->stores, plan);
        else
            decide(s, USE_TMA_STORES, candidates.items[i]->loc, "it is not a box of an aligned argument", NULL);
    }
}

/* Without whole vectors TMA would seldom be able, and the threads' way round it is slow. */
static const char *drawback_in_layout(const Plan *layouts, const Inst *store)
{
    Layout layout = access_layout(layouts, store);
    VectorShape shape = register_vectors(layouts, store, &layout);
    uint32_t run = chain_mask(&shape.chain, shape.chain.count);
    bool is_whole = shape.alignment == VECTOR_BYTES;
    for (int i = ARG_POINTER; i <= ARG_MASK; i++)
        is_whole &= !(run & ~layouts->facts[store->args[i]->id].proved.known);
    return is_whole ? NULL : "its rows are not known to start and end on multiples of 16 bytes";
}

/* A store through pointers has its array to itself. */
static bool avoids_earlier_stores(const Schedule *s, const StorePlan *plan)
{
    bool has_any = false;
    for (const Inst *inst = plan->store->prev; inst && !inst->nblocks; inst = inst->prev) {
        const StorePlan *earlier = inst->attr.by_tma ? plan_of_store(s, inst) : NULL;
        if (earlier && plan->box && earlier->box && !lies_after(plan->box, earlier->box))
            return false;
        has_any |= earlier != NULL;
    }
    return has_any;
}

void confirm_tma_stores(Schedule *s, const Plan *layouts)
{
    for (int i = 0; i < s->stores.count; i++) {
        Inst *store = s->stores.items[i]->store;
        const Placement *places = layouts->values;
        bool is_computed =
            !places[store->args[ARG_POINTER]->id].data_bits && !places[store->args[ARG_MASK]->id].data_bits;
        store->attr.by_tma =
            s->stores.items[i]->box ||
            decide(s, USE_TMA_STORES, store->loc, is_computed ? NULL : "its pointers or its mask are loaded",
                   drawback_in_layout(layouts, store));
    }
    for (int i = 0; i < s->stores.count; i++)
        s->stores.items[i]->avoids_earlier = avoids_earlier_stores(s, s->stores.items[i]);
}

const StorePlan *plan_of_store(const Schedule *s, const Inst *store)
{
    for (int i = 0; i < s->stores.count; i++)
        if (s->stores.items[i]->store == store)
            return s->stores.items[i];
    return NULL;
}
