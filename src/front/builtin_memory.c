/* Loads, stores and atomics. */
#include <string.h>

#include "front/box.h"
#include "front/builtin.h"
#include "front/describe.h"
#include "front/memory.h"
#include "front/tile.h"
#include "support/text.h"

static const Choice evictions[] = {
    {"evict_first", EVICT_FIRST}, {"evict_last", EVICT_LAST}, {"evict_normal", EVICT_NORMAL}, {NULL, EVICT_NORMAL}};

static Object *pointer_argument(const Call *call)
{
    if (!is_tile(call->args[0]) || call->args[0]->dtype->kind != DTYPE_POINTER)
        reject_argument(call, 0, "a pointer or a tile of pointers");
    return call->args[0];
}

static Object *fit_to(const Call *call, int index, Object *tile, Shape shape)
{
    const Parameter *parameter = &call->parameters[index];
    if (!broadcasts_to(tile_shape(tile), shape))
        reject_call(call, "'%.*s' has the shape %s, which does not fit pointers of shape %s", parameter->name_size,
                    parameter->name, shape_text(call->ev->ctx, tile_shape(tile)), shape_text(call->ev->ctx, shape));
    return broadcast_tile(call->ev, tile, shape);
}

static Object *value_argument(const Call *call, int index, const DType *dtype, Shape shape)
{
    tile_argument(call, index);
    return fit_to(call, index, convert(call->ev, call->args[index], dtype), shape);
}

static int checked_axes(const Call *call, int index, const Object *box)
{
    Shape axes = is_none(call->args[index]) ? (Shape){0} : integers_argument(call, index);
    int set = 0;
    for (int i = 0; i < axes.rank; i++) {
        int axis = axes.extents[i];
        if (axis < 0 || axis >= box->dtype->shape.rank || set >> axis & 1)
            reject_argument(call, index, "distinct axes of the block");
        set |= 1 << axis;
    }
    return set;
}

static void refuse_block_option(const Call *call, int index)
{
    const Parameter *parameter = &call->parameters[index];
    if (call->args[index]->kind == OBJ_INT || flag_argument(call, index))
        reject_call(call, "'%.*s' is only for block pointers; use a mask", parameter->name_size, parameter->name);
}

/* The dot may be left off, and "none" is the default. */
static CacheMode cache_argument(Call *call, int index, const Choice *caches)
{
    const char *given = is_none(call->args[index]) ? "" : string_argument(call, index);
    given += *given == '.';
    if (!*given || !strcmp(given, "none"))
        return CACHE_DEFAULT;
    call->args[index] = new_string(call->ev, format_string(call->ev->ctx, ".%s", given));
    return (CacheMode)choice_argument(call, index, caches);
}

static Object *load(Call *call)
{
    enum { POINTER, MASK, OTHER, BOUNDARY_CHECK, PADDING, CACHE, EVICTION, VOLATILE };
    static const Choice caches[] = {
        {".ca", CACHE_CA}, {".cg", CACHE_CG}, {".cs", CACHE_CS}, {".cv", CACHE_CV}, {NULL, CACHE_DEFAULT}};
    Evaluator *ev = call->ev;
    Attr attr = {.cache = cache_argument(call, CACHE, caches)};
    attr.eviction = (Eviction)choice_argument(call, EVICTION, evictions);
    attr.is_volatile = flag_argument(call, VOLATILE);
    Object *pointer = call->args[POINTER];
    if (pointer->kind == OBJ_BLOCK_POINTER) {
        if (!is_none(call->args[MASK]) || !is_none(call->args[OTHER]))
            reject_call(call, "'mask' and 'other' are not for block pointers; use boundary_check");
        attr.checked = checked_axes(call, BOUNDARY_CHECK, pointer);
        Object *padding = padding_argument(call, PADDING, pointer->dtype->element);
        return load_box(ev, pointer, pointer->items[PART_OFFSETS], padding, &attr);
    }

    const DType *dtype = pointer_argument(call)->dtype->element;
    refuse_block_option(call, BOUNDARY_CHECK);
    refuse_block_option(call, PADDING);
    if (is_none(call->args[MASK]) && !is_none(call->args[OTHER]))
        reject_call(call, "'other' cannot be given without 'mask'");
    Shape shape = tile_rank(pointer) ? common_shape_of(ev, 3, call->args) : (Shape){0};
    Object *mask = fit_to(call, MASK, mask_argument(call, MASK), shape);
    Object *other =
        is_none(call->args[OTHER]) ? zero_tile(ev, dtype, shape) : value_argument(call, OTHER, dtype, shape);
    return load_tile(ev, broadcast_tile(ev, pointer, shape), mask, other, &attr);
}

static Object *store(Call *call)
{
    enum { POINTER, VALUE, MASK, BOUNDARY_CHECK, CACHE, EVICTION };
    static const Choice caches[] = {
        {".wb", CACHE_WB}, {".cg", CACHE_CG}, {".cs", CACHE_CS}, {".wt", CACHE_WT}, {NULL, CACHE_DEFAULT},
    };
    Evaluator *ev = call->ev;
    Attr attr = {.cache = cache_argument(call, CACHE, caches)};
    attr.eviction = (Eviction)choice_argument(call, EVICTION, evictions);
    Object *pointer = call->args[POINTER];
    if (pointer->kind == OBJ_BLOCK_POINTER) {
        if (!is_none(call->args[MASK]))
            reject_call(call, "'mask' is not for block pointers; use boundary_check");
        attr.checked = checked_axes(call, BOUNDARY_CHECK, pointer);
        store_box(ev, pointer, pointer->items[PART_OFFSETS], block_argument(call, VALUE, pointer->dtype), &attr);
        return ev->none;
    }

    Shape shape = tile_shape(pointer_argument(call));
    refuse_block_option(call, BOUNDARY_CHECK);
    Object *value = value_argument(call, VALUE, pointer->dtype->element, shape);
    store_tile(ev, pointer, fit_to(call, MASK, mask_argument(call, MASK), shape), value, &attr);
    return ev->none;
}

/* From the parameters "sem scope", the first of which is at `index`. */
static Attr atomic_attributes(const Call *call, int index)
{
    static const Choice updates[] = {{"acq_rel", ORDER_ACQ_REL},
                                     {"acquire", ORDER_ACQUIRE},
                                     {"release", ORDER_RELEASE},
                                     {"relaxed", ORDER_RELAXED},
                                     {NULL, ORDER_ACQ_REL}};
    static const Choice loads[] = {{"acquire", ORDER_ACQUIRE}, {"relaxed", ORDER_RELAXED}, {NULL, ORDER_ACQUIRE}};
    static const Choice stores[] = {{"release", ORDER_RELEASE}, {"relaxed", ORDER_RELAXED}, {NULL, ORDER_RELEASE}};
    static const Choice scopes[] = {{"gpu", SCOPE_GPU}, {"cta", SCOPE_CTA}, {"sys", SCOPE_SYS}, {NULL, SCOPE_GPU}};
    Attr attr = {.atomic = (AtomicKind)call->builtin->variant};
    const Choice *orders = attr.atomic == ATOMIC_LOAD ? loads : attr.atomic == ATOMIC_STORE ? stores : updates;
    attr.order = (MemoryOrder)choice_argument(call, index, orders);
    attr.scope = (MemoryScope)choice_argument(call, index + 1, scopes);
    return attr;
}

static Object *atomic_move(Call *call)
{
    Evaluator *ev = call->ev;
    Object *pointer = pointer_argument(call);
    const DType *dtype = pointer->dtype->element;
    if (!is_number_dtype(dtype))
        reject_argument(call, 0, "a pointer to numbers");
    bool stores = call->builtin->variant == ATOMIC_STORE;
    Shape shape = stores || !tile_rank(pointer) ? tile_shape(pointer) : common_shape_of(ev, 2, call->args);
    Attr attr = atomic_attributes(call, 2 + stores);
    Object *value = stores ? value_argument(call, 1, dtype, shape) : zero_tile(ev, dtype, shape);
    Object *mask = fit_to(call, 1 + stores, mask_argument(call, 1 + stores), shape);
    Object *found = move_atomically(ev, broadcast_tile(ev, pointer, shape), mask, value, &attr);
    return stores ? ev->none : found;
}

static Object *atomic(Call *call)
{
    Object *pointer = pointer_argument(call);
    const DType *dtype = pointer->dtype->element;
    Shape shape = tile_shape(pointer);
    Attr attr = atomic_attributes(call, 3);
    Object *value = value_argument(call, 1, dtype, shape);
    Object *old = update_atomically(call->ev, pointer, fit_to(call, 2, mask_argument(call, 2), shape), value, &attr);
    if (!old)
        reject(call->ev, "%s does not support %s", call->builtin->name, dtype_text(call->ev->ctx, dtype));
    return old;
}

static Object *atomic_cas(Call *call)
{
    Evaluator *ev = call->ev;
    Object *pointer = pointer_argument(call);
    const DType *dtype = pointer->dtype->element;
    if (dtype_bits(dtype) < 16)
        reject_call(call, "elements must have 16, 32 or 64 bits, but %s has %d", dtype->name, dtype_bits(dtype));
    require_writable(ev, pointer);
    Shape shape = tile_shape(pointer);
    Attr attr = atomic_attributes(call, 3);
    Object *mask = broadcast_tile(ev, call->builtin->variant ? mask_argument(call, 5) : new_bool(ev, true), shape);
    Value *args[] = {pointer->value, mask->value, NULL, NULL};
    args[2] = value_for_memory(ev, value_argument(call, 2, dtype, shape));
    args[3] = value_for_memory(ev, value_argument(call, 1, dtype, shape));
    return tile_from_memory(ev, build_inst(&ev->b, OP_ATOMIC_CAS, 4, args, 1, &args[2]->type, &attr)->results[0],
                            dtype);
}

static Object *barrier(Call *call)
{
    build_inst(&call->ev->b, OP_BARRIER, 0, NULL, 0, NULL, NULL);
    return call->ev->none;
}

/* Give the relaxed atomic loads before it the order that `sem` asks for. */
static Object *order_loads(Call *call)
{
    Attr asked = atomic_attributes(call, 0);
    if (asked.order == ORDER_ACQUIRE)
        build_inst(&call->ev->b, OP_BARRIER, 0, NULL, 0, NULL, &(Attr){.order = asked.order, .scope = asked.scope});
    return call->ev->none;
}

const Builtin memory_builtins[] = {
    {"tl.load", "pointer mask? other? boundary_check? padding_option? cache_modifier? eviction_policy? volatile?", load,
     0},
    {"tl.store", "pointer value mask? boundary_check? cache_modifier? eviction_policy?", store, 0},
    {"tl.atomic_add", "pointer val mask? sem? scope?", atomic, ATOMIC_ADD},
    {"tl.atomic_min", "pointer val mask? sem? scope?", atomic, ATOMIC_MIN},
    {"tl.atomic_max", "pointer val mask? sem? scope?", atomic, ATOMIC_MAX},
    {"tl.atomic_and", "pointer val mask? sem? scope?", atomic, ATOMIC_AND},
    {"tl.atomic_or", "pointer val mask? sem? scope?", atomic, ATOMIC_OR},
    {"tl.atomic_xor", "pointer val mask? sem? scope?", atomic, ATOMIC_XOR},
    {"tl.atomic_xchg", "pointer val mask? sem? scope?", atomic, ATOMIC_XCHG},
    {"tl.atomic_load", "pointer mask? sem? scope?", atomic_move, ATOMIC_LOAD},
    {"tl.atomic_store", "pointer val mask? sem? scope?", atomic_move, ATOMIC_STORE},
    {"tl.atomic_cas", "pointer cmp val sem? scope?", atomic_cas, 0},
    {"prelude._atomic_cas", "pointer cmp val sem? scope? mask?", atomic_cas, 1},
    {"prelude._order_loads", "sem scope", order_loads, ATOMIC_LOAD},
    {"tl.debug_barrier", "", barrier, 0},
    {0},
};
