/* Which accesses the copy engine makes outside streams: those of tensor descriptors, and the store that ends each
 * tile of a persistent kernel.
 *
 * The engine's accesses to global memory are not ordered with the threads' own, so the kernel must have no others that
 * could clash with them, and must not signal to other programs. */
#include <math.h>

#include "analysis/effects.h"
#include "analysis/roots.h"
#include "analysis/window.h"
#include "gpu/passes/boxes.h"
#include "ir/builder.h"
#include "ir/eval.h"

enum { MIN_BOX_BYTES = 1024, MAX_LOADED_BYTES = 65536 };

typedef VEC(Inst *) Insts;

static bool describe_fill(const Inst *load, TensorMapPlan *plan)
{
    uint64_t bits;
    Scalar scalar = box_type(load)->scalar;
    if (!constant_bits(load->args[BOX_VALUE], &bits))
        return false;
    plan->nan_fill =
        scalar_is_float(scalar) && !scalar_is_fp8(scalar) && isnan(float_decode(float_format(scalar), bits));
    return !bits || plan->nan_fill;
}

static bool describe_for_launch(const Kernel *kernel, const Inst *box, TensorMapPlan *plan)
{
    const Value *base = box->args[BOX_BASE];
    int root = pointer_root(base), rank = plan->rank;
    for (int axis = 0; axis < rank; axis++) {
        Value *const *args = box->args + BOX_AXES + (rank - 1 - axis) * BOX_ARGS_PER_AXIS;
        if (!as_product(kernel, args[BOX_EXTENT], &plan->extents[axis]) ||
            (axis && !as_product(kernel, args[BOX_STRIDE], &plan->strides[axis])))
            return false;
    }
    plan->strides[0].constant = 1;
    plan->base = root;
    if (root == ANY_ROOT || kernel->body->params[root]->type.pointee != base->type.pointee)
        return false;
    if (base == kernel->body->params[root])
        return true;
    if (rank == MAX_MAP_RANK || !(kernel->facts[root] & FACT_BY_16))
        return false;
    plan->extents[rank].constant = MAX_MAP_EXTENT;
    plan->strides[rank].constant = VECTOR_BYTES / scalar_bytes(base->type.pointee);
    plan->box[rank] = 1;
    plan->rank++;
    return true;
}

bool describe_box_array(const Kernel *kernel, const Inst *box, TensorMapPlan *plan)
{
    int rank = box_type(box)->rank;
    if (rank > MAX_MAP_RANK || box->attr.checked != (1 << rank) - 1)
        return false;
    for (int axis = 0; axis < rank; axis++)
        if (scalar_bits(box->args[BOX_AXES + axis * BOX_ARGS_PER_AXIS + BOX_OFFSET]->type.scalar) != 32)
            return false;
    plan->rank = rank;
    plan->optional = true;
    if (!describe_for_launch(kernel, box, plan))
        plan->base = MADE_BY_KERNEL;
    return box->op == OP_BOX_STORE || describe_fill(box, plan);
}

bool launch_knows_rows(const Kernel *kernel, const Value *array, const Value *stride, HostProduct *product)
{
    return !array->def && array->block == kernel->body && as_product(kernel, stride, product) && product->constant > 0;
}

static bool has_engine_shape(const Type *type)
{
    int element_bytes = scalar_bytes(type->scalar), bytes = type_elements(type) * element_bytes;
    return type->scalar != TY_I1 && is_power_of_two((uint64_t)bytes) && bytes >= MIN_BOX_BYTES &&
           type->shape[type->rank - 1] * element_bytes >= VECTOR_BYTES;
}

static bool suits_engine(const Kernel *kernel, const GpuOptions *options, const Inst *inst)
{
    if ((inst->op != OP_BOX_LOAD && inst->op != OP_BOX_STORE) || !inst->attr.descriptor)
        return false;
    const Type *type = box_type(inst);
    if (!has_engine_shape(type) ||
        (inst->op == OP_BOX_LOAD &&
         (type_elements(type) * scalar_bytes(type->scalar) > MAX_LOADED_BYTES || is_in_loop(inst))))
        return false;
    TensorMapPlan plan = {0};
    return describe_box_array(kernel, inst, &plan) && !(plan.base == MADE_BY_KERNEL && options->is_for_old_driver);
}

static void list_accesses(const EffectAnalysis *analysis, const Block *block, Insts *accesses)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            list_accesses(analysis, inst->blocks[i], accesses);
        Effects effects = inst->nblocks ? (Effects){0} : inst_effects(analysis, inst);
        if (effects.reads | effects.writes)
            PUSH(analysis->kernel->ctx, *accesses, inst);
    }
}

static bool clash(const EffectAnalysis *analysis, const Inst *a, const Inst *b)
{
    Effects x = inst_effects(analysis, a), y = inst_effects(analysis, b);
    return x.writes & (y.reads | y.writes) || x.reads & y.writes;
}

/* The engine's stores wait for one another, and so do not clash. But all of those that overlap must then be its own. */
static bool is_safe_for_engine(const EffectAnalysis *analysis, const GpuOptions *options, const Insts *accesses,
                               const Inst *box)
{
    for (int i = 0; i < accesses->count; i++) {
        const Inst *other = accesses->items[i];
        if (!clash(analysis, box, other))
            continue;
        if (box->op != OP_BOX_STORE || other->op != OP_BOX_STORE || !suits_engine(analysis->kernel, options, other) ||
            inst_effects(analysis, other).writes != inst_effects(analysis, box).writes)
            return false;
    }
    return true;
}

static bool is_descriptor_access(const Inst *inst)
{
    return inst->attr.descriptor;
}

void gpu_choose_boxes(Kernel *kernel, const GpuOptions *options)
{
    if (options->arch < 90 || options->thrift > THRIFT_NO_PRODUCER || !any_inst(kernel->body, is_descriptor_access))
        return;
    const EffectAnalysis *analysis = analyze_effects(kernel);
    if (analysis->whole.flags & (SYNCHRONIZES | MEETS | USES_BUFFERS))
        return;
    Insts accesses = {0}, chosen = {0};
    list_accesses(analysis, kernel->body, &accesses);
    for (int i = 0; i < accesses.count; i++)
        if (suits_engine(kernel, options, accesses.items[i]) &&
            is_safe_for_engine(analysis, options, &accesses, accesses.items[i]))
            PUSH(kernel->ctx, chosen, accesses.items[i]);
    for (int i = 0; i < chosen.count && chosen.count <= MAX_BOX_MAPS; i++)
        chosen.items[i]->attr.by_engine = true;
}

/* As the parts of one tile are. */
static bool lies_after(const Inst *store, const Inst *earlier)
{
    if (store->nargs != earlier->nargs || store->args[BOX_BASE] != earlier->args[BOX_BASE])
        return false;
    const int last = store->nargs - BOX_ARGS_PER_AXIS + BOX_OFFSET;
    for (int i = BOX_AXES; i < store->nargs; i++)
        if (i != last && store->args[i] != earlier->args[i])
            return false;
    const Inst *sum = defined_by(store->args[last], OP_ADD);
    const Type *type = box_type(earlier);
    int64_t distance;
    return sum && sum->args[0] == earlier->args[last] && constant_int(sum->args[1], &distance) &&
           distance >= type->shape[type->rank - 1];
}

bool avoids_earlier_stores(const Inst *store)
{
    bool has_any = false;
    for (const Inst *inst = store->prev; inst && !inst->nblocks; inst = inst->prev) {
        if (inst->op != OP_BOX_STORE)
            continue;
        if (store->op != OP_BOX_STORE || !lies_after(store, inst))
            return false;
        has_any = true;
    }
    return has_any;
}

/* ---- A store through pointers ---- */

static bool describe_outlet_axis(const Kernel *kernel, Outlet *outlet, int index, const WindowAxis *axis)
{
    TensorMapPlan *plan = outlet->plan;
    outlet->axes[index] = (OutletAxis){axis->start, axis->extent, axis->stride, axis->offset};
    plan->box[index] = 1;
    plan->extents[index].constant = MAX_MAP_EXTENT;
    return !axis->modulus && (index || is_constant(axis->stride, 1)) &&
           as_product(kernel, axis->stride, &plan->strides[index]) && plan->strides[index].constant > 0 &&
           (!axis->extent || as_product(kernel, axis->extent, &plan->extents[index]));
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

static const Outlet *describe_outlet(Kernel *kernel, Inst *store)
{
    Accesses accesses = describe_accesses(kernel);
    const Access *access = access_of(&accesses, store);
    Builder b = {.kernel = kernel, .block = store->parent, .before = store, .loc = store->loc};
    Window window;
    if (!describe_unclamped(&b, *access, &window) || window.rank > MAX_MAP_RANK)
        return NULL;
    const Value *base = window.base;
    if (base->def || base->block != kernel->body || !(kernel->facts[base->index] & FACT_BY_16) ||
        scalar_bytes(base->type.pointee) != scalar_bytes(access->type.scalar))
        return NULL;
    Outlet *outlet = NEW(kernel->ctx, Outlet);
    *outlet = (Outlet){store, window.exact, access->enabled, .plan = NEW(kernel->ctx, TensorMapPlan)};
    outlet->plan->base = base->index;
    outlet->plan->rank = window.rank;
    outlet->plan->optional = true;
    for (int i = 0; i < window.rank; i++)
        if (!describe_outlet_axis(kernel, outlet, i,
                                  &window.axes[i < access->type.rank ? access->type.rank - 1 - i : i]))
            return NULL;
    return outlet;
}

static void list_tile_stores(Context *ctx, const Block *block, Insts *stores)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            list_tile_stores(ctx, inst->blocks[i], stores);
        if (inst->op == OP_BOX_STORE || (inst->op == OP_STORE && inst->args[ARG_VALUE]->type.rank > 1))
            PUSH(ctx, *stores, inst);
    }
}

static bool is_alone_in_its_array(const Kernel *kernel, const Inst *store)
{
    const EffectAnalysis *analysis = analyze_effects(kernel);
    Insts accesses = {0};
    list_accesses(analysis, kernel->body, &accesses);
    for (int i = 0; i < accesses.count; i++)
        if (accesses.items[i] != store && clash(analysis, store, accesses.items[i]))
            return false;
    return !(analysis->whole.flags & SYNCHRONIZES);
}

static bool is_role(const Inst *inst)
{
    return inst->op == OP_IS_PRODUCER;
}

const Outlet *find_outlet(Kernel *kernel)
{
    Insts stores = {0};
    if (any_inst(kernel->body, is_role))
        list_tile_stores(kernel->ctx, kernel->body, &stores);
    Inst *store = stores.count == 1 ? stores.items[0] : NULL;
    if (!store || store->op != OP_STORE || store->attr.cache || store->attr.eviction || !is_in_loop(store) ||
        !has_engine_shape(&store->args[ARG_VALUE]->type) || !is_alone_in_its_array(kernel, store))
        return NULL;
    return describe_outlet(kernel, store);
}
