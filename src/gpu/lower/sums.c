/* Which sums stay in tensor memory. A dot's result is loaded at once, unless its only use is to be added to: by a dot
 * of the same kind, or on the next trip of a FOR. What a FOR carries so is a resident, and is loaded on the trips'
 * behalf only if something else reads it, as the rescaling of attention does.
 *
 * An issuing warp's sums go to the other warps through one or two buffers, each with a full and an empty mbarrier. */
#include "gpu/lower/sync.h"
#include "gpu/lower/tensor_memory.h"

struct Resident {
    const Inst *loop;
    int index; /* among what it carries */
    TensorTile tile;
    const Inst *first, *last; /* of the dots that add to it in a trip */
    bool is_loaded;
};

static bool are_alike(const Lowering *l, const Inst *a, const Inst *b)
{
    Layout first = accumulator_layout(a, l->plan->nthread_bits), second = accumulator_layout(b, l->plan->nthread_bits);
    bool same = a->nargs == b->nargs && a->args[DOT_A]->type.scalar == b->args[DOT_A]->type.scalar;
    for (int i = DOT_SCALES; same && i < a->nargs; i++)
        same = type_equal(&a->args[i]->type, &b->args[i]->type) &&
               type_equal(&a->args[DOT_A]->type, &b->args[DOT_A]->type);
    return same && layout_equal(&first, &second) &&
           tensor_rows(a, &a->results[0]->type).fragment[3] == tensor_rows(b, &b->results[0]->type).fragment[3];
}

/* The dot that this one adds to where it lies, or NULL. The tensor cores keep only products of one shape in order. */
static const Inst *dot_continued(const Lowering *l, const Inst *dot)
{
    const Value *addend = dot->args[DOT_C];
    const Inst *earlier = addend->def;
    bool continues = earlier && is_tcgen05(earlier) && earlier->parent == dot->parent && l->uses[addend->id] == 1;
    return continues && are_alike(l, earlier, dot) ? earlier : NULL;
}

static bool is_continued(const Lowering *l, const Inst *dot)
{
    for (const Inst *inst = dot->next; inst; inst = inst->next)
        if (is_tcgen05(inst) && inst->args[DOT_C] == dot->results[0])
            return dot_continued(l, inst);
    return false;
}

/* The one whose `first` or else `last` dot this is, or NULL. */
static Resident *resident_of(const Lowering *l, const Inst *dot, bool is_first)
{
    for (int i = 0; i < l->tensor->residents.count; i++) {
        Resident *resident = l->tensor->residents.items[i];
        if (dot == (is_first ? resident->first : resident->last))
            return resident;
    }
    return NULL;
}

static Value *param_of(const Resident *resident)
{
    return loop_carried(resident->loop).param[resident->index];
}

static void store_value(Lowering *l, const TensorTile *to, const Value *value)
{
    Tile sums = request(l, value, &to->layout);
    store_sums(l, to, &sums);
}

/* ---- Handing over ---- */

static TensorTile next_handed(Lowering *l, const Type *type)
{
    Code *c = l->code;
    TensorState *t = l->tensor;
    if (!t->handed_count) {
        t->handed_count = l->schedule->partitions.sum_buffers;
        Scope *scope = c->scope;
        c->scope = c->root;
        t->handed = take_sums(l, NULL, type, t->handed_count);
        c->scope = scope;
    }
    TensorTile tile = t->handed;
    Reg *buffer = and_constant(c, variable_from(c, t->handovers), (uint64_t)t->handed_count - 1);
    int columns = count_ones(tile.chunks) * CHUNK_COLUMNS / t->handed_count;
    tile.base = int_add(c, tile.base, mul_constant(c, buffer, columns));
    return tile;
}

/* For the empty mbarrier, the phase before the first counts as over. */
static void wait_for_buffer(Lowering *l, bool for_empty)
{
    Code *c = l->code;
    const TensorState *t = l->tensor;
    Reg *round = shift_by(c, variable_from(c, t->handovers), 1 - t->handed_count);
    Reg *parity = xor_constant(c, and_constant(c, round, 1), for_empty);
    wait_for_phase(l, handover_barrier(l, for_empty), parity);
    add_effect(c, FENCE_AFTER);
}

/* A loop of no trips has written nothing. */
static void receive_sums(Lowering *l, const Inst *inst)
{
    Code *c = l->code;
    TensorTile tile = next_handed(l, &inst->results[0]->type);
    wait_for_buffer(l, false);
    keep_issuers_rings(l);
    Reg *is_empty = negation(c, has_trips(l, inst->args));
    if (!is_truth(is_empty, false)) {
        open_scope(c, SCOPE_COLD);
        Tile zeros = filled_tile(l, &tile.layout, constant(c, B32, 0));
        store_sums(l, &tile, &zeros);
        add_if(c, is_empty, close_scope(c), NULL);
    }
    define(l, inst->results[0], load_sums(l, &tile));
    add_effect(c, FENCE_BEFORE);
    arrive(l, WARP_SIZE, handover_barrier(l, true));
}

void lower_handover(Lowering *l, const Inst *inst)
{
    Code *c = l->code;
    if (inst->op == OP_RECEIVE_SUMS) {
        receive_sums(l, inst);
    } else {
        Reg *full = handover_barrier(l, false);
        commit_to(l, elect_lane(l), full);
    }
    set_variable(c, l->tensor->handovers, add_constant(c, variable_from(c, l->tensor->handovers), 1));
}

/* ---- Loops ---- */

static void add_resident(Lowering *l, const Inst *loop, int index, const Inst *last)
{
    TensorState *t = l->tensor;
    Resident *resident = NEW(l->ctx, Resident);
    *resident = (Resident){.loop = loop, .index = index, .first = last, .last = last};
    while (dot_continued(l, resident->first))
        resident->first = dot_continued(l, resident->first);
    PUSH(l->ctx, t->residents, resident);
    const Type *type = &last->results[0]->type;
    if (l->sync->in_issuer) {
        resident->tile = next_handed(l, type);
        wait_for_buffer(l, true);
        t->adds = variable_from(l->code, truth(l->code, false));
    } else {
        resident->tile = take_sums(l, last, type, 1);
        store_value(l, &resident->tile, loop_carried(loop).init[index]);
    }
}

static Value **copy_of(Lowering *l, Value **values, int count)
{
    return duplicate(l->ctx, (const void *)values, (size_t)count * sizeof(Value *));
}

void keep_sums(Lowering *l, const Inst *loop, Carried *carried, Value ***results)
{
    if (!l->tensor || !any_inst(loop->blocks[0], is_tcgen05))
        return;
    l->tensor->scratch = l->tensor->lent = 0;
    Carried all = *carried;
    *carried = (Carried){0, copy_of(l, all.init, all.count), copy_of(l, all.param, all.count),
                         copy_of(l, all.next, all.count)};
    *results = copy_of(l, *results, all.count);
    for (int i = 0; i < all.count; i++) {
        const Inst *last = all.next[i]->def;
        if (last && is_tcgen05(last) && last->parent == loop->blocks[0] && !resident_of(l, last, false)) {
            add_resident(l, loop, i, last);
            continue;
        }
        int kept = carried->count++;
        carried->init[kept] = all.init[i];
        carried->param[kept] = all.param[i];
        carried->next[kept] = all.next[i];
        (*results)[kept] = loop->results[i];
    }
}

void finish_sums(Lowering *l, const Inst *loop)
{
    TensorState *t = l->tensor;
    while (t && t->residents.count && t->residents.items[t->residents.count - 1]->loop == loop) {
        const Resident *resident = t->residents.items[--t->residents.count];
        if (l->sync->in_issuer)
            continue;
        /* What takes this memory next may be a product of another shape, which would not wait for the last one. */
        wait_for_products(l);
        if (l->uses[loop->results[resident->index]->id])
            define(l, loop->results[resident->index], load_sums(l, &resident->tile));
        t->taken &= ~resident->tile.chunks;
    }
}

static int uses_within(const Inst *inst, const Value *value)
{
    int count = 0;
    for (int i = 0; i < inst->nargs; i++)
        count += inst->args[i] == value;
    for (int i = 0; i < inst->nblocks; i++)
        FOR_INSTS(inner, inst->blocks[i])
            count += uses_within(inner, value);
    return count;
}

void fetch_sums(Lowering *l, const Inst *inst)
{
    for (int i = 0; l->tensor && i < l->tensor->residents.count; i++) {
        Resident *resident = l->tensor->residents.items[i];
        const Value *param = param_of(resident);
        if (resident->is_loaded || inst->parent != param->block)
            continue;
        if (inst == resident->first ? l->uses[param->id] > (inst->args[DOT_C] == param) : uses_within(inst, param)) {
            define(l, param, load_sums(l, &resident->tile));
            resident->is_loaded = true;
        }
    }
}

/* ---- Dots ---- */

const TensorTile *place_addend(Lowering *l, const Inst *dot, Reg **adds)
{
    const Value *addend = dot->args[DOT_C];
    const Resident *resident = resident_of(l, dot, true);
    *adds = truth(l->code, !is_constant(addend, 0));
    if (dot_continued(l, dot))
        return l->values[addend->id].sums;
    if (l->sync->in_issuer) {
        *adds = variable_from(l->code, l->tensor->adds);
        set_variable(l->code, l->tensor->adds, truth(l->code, true));
    }
    TensorTile *tile = NEW(l->ctx, TensorTile);
    *tile = resident ? resident->tile : take_sums(l, dot, &addend->type, 1);
    if (!is_constant(addend, 0) && !(resident && addend == param_of(resident)))
        store_value(l, tile, addend);
    return tile;
}

void define_sums(Lowering *l, const Inst *dot, const TensorTile *sums)
{
    const Value *result = dot->results[0];
    bool is_carried = resident_of(l, dot, false);
    if (is_continued(l, dot)) {
        l->values[result->id].sums = sums;
        return;
    }
    if (l->uses[result->id] > is_carried)
        define(l, result, load_sums(l, sums));
    if (!is_carried)
        l->tensor->taken &= ~sums->chunks;
}
