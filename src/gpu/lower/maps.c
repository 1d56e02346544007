/* Tensor maps: those that the launch builds, and those that the kernel makes because only it knows the array.
 *
 * A made map must lie in global memory. The module has a table for each, and a partition of threads claims one row of
 * its tables for as long as it runs, so launches need no allocator and may overlap. A map is made again only when its
 * array changes, and then in the next of the row's versions, since copies in flight may still read the last. */
#include <string.h>

#include "gpu/lower/sync.h"
#include "gpu/lower/tma.h"

enum {
    MOST_MULTIPROCESSORS = 144,
    MULTIPROCESSOR_THREADS = 2048,
    PROBE_STEP = 157, /* odd, and further than the rows that another launch took in one run */
    MAX_MAP_FIELDS = 2 * MAX_MAP_RANK,
    TENSORMAP_PTX_VERSION = 85, /* the first whose assembler takes strides in bytes */
};

typedef struct {
    const void *user;
    const int *box;
    int number;                  /* of its table */
    Reg *fields[MAX_MAP_FIELDS]; /* variables: what it was last made of */
    Reg *version, *address;      /* variables; the address is 0 until then */
} MadeMap;

struct MapStore {
    int number, rows;
    Reg *row; /* a variable, -1 until it is claimed */
    Region *draft;
    VEC(MadeMap) maps;
};

static Reg *parameter_address(Code *c, int index)
{
    Reg *address = compute(c, B64, spell(c, "mov.u64 $, __map_%d", index), NULL, NULL, NULL);
    return compute(c, B64, "cvta.param.u64", address, NULL, NULL);
}

/* A map is fetched from memory, which can overlap with working out where the first tile is. */
static void prefetch_map(Lowering *l, int index)
{
    Code *c = l->code;
    Scope *scope = c->scope;
    c->scope = c->root;
    Reg *thread = compute(c, B32, "mov.u32 $, %tid.x", NULL, NULL, NULL), *address = parameter_address(c, index);
    add_step(c, STEP_EFFECT, no_bit_of(c, thread, UINT32_MAX), "prefetch.tensormap [$]", 0, 1, &address);
    c->scope = scope;
}

static Reg *launch_map(Lowering *l, const TensorMapPlan *plan)
{
    int index = 0;
    while (index < l->tma->maps.count && memcmp(&l->tma->maps.items[index], plan, sizeof *plan) != 0)
        index++;
    ENSURE(l->ctx, index < MAX_TENSOR_MAPS);
    if (index == l->tma->maps.count) {
        PUSH(l->ctx, l->tma->maps, *plan);
        if (l->schedule->partitions.has_producer)
            prefetch_map(l, index);
    }
    return parameter_address(l->code, index);
}

/* ---- Room ---- */

static Reg *lasting_variable(Code *c, Width width, uint64_t bits)
{
    Scope *scope = c->scope;
    c->scope = c->root;
    Reg *reg = variable_from(c, constant(c, width, bits));
    c->scope = scope;
    return reg;
}

static Reg *table_entry(Code *c, int table, Reg *index, int entry_bytes)
{
    Reg *start = compute(c, B64, spell(c, "mov.u64 $, __table_%d", table), NULL, NULL, NULL);
    return step_address(c, start, index, entry_bytes);
}

static int declare_table(Lowering *l, int bytes)
{
    text_printf(&l->code->declarations, ".global .align %d .b8 __table_%d[%d];\n", TENSOR_MAP_BYTES, l->tma->tables,
                bytes);
    return l->tma->tables++;
}

/* Warps that take turns each make maps of their own. */
static int makers_of_maps(const Lowering *l)
{
    return l->sync->in_producer && l->schedule->partitions.takes_turns ? WARPGROUP_WARPS : 1;
}

static Reg *maker_number(Lowering *l)
{
    return and_constant(l->code, l->warp, (uint64_t)makers_of_maps(l) - 1);
}

/* There is a row for every block that a card can hold, so no claim waits long. */
static MapStore *open_store(Lowering *l, int shared_bytes)
{
    Code *c = l->code;
    int blocks =
        min_int(MULTIPROCESSOR_THREADS >> l->plan->nthread_bits, l->schedule->target->smem_per_cta / shared_bytes + 1);
    int makers = makers_of_maps(l);
    Region *draft = shared_region(c, makers * TENSOR_MAP_BYTES, TENSOR_MAP_BYTES);
    draft->is_permanent = true;
    MapStore *store = NEW(l->ctx, MapStore);
    store->rows = 1 << bit_length((uint64_t)blocks * makers * MOST_MULTIPROCESSORS - 1);
    store->number = declare_table(l, store->rows * (int)sizeof(uint32_t));
    store->row = lasting_variable(c, B32, UINT32_MAX);
    store->draft = draft;
    c->version = max_int(c->version, TENSORMAP_PTX_VERSION);
    return store;
}

static Reg *block_number(Code *c)
{
    Reg *number = constant(c, B32, 0);
    for (const char *axis = "zyx"; *axis; axis++) {
        Reg *extent = compute(c, B32, spell(c, "mov.u32 $, %%nctaid.%c", *axis), NULL, NULL, NULL);
        Reg *index = compute(c, B32, spell(c, "mov.u32 $, %%ctaid.%c", *axis), NULL, NULL, NULL);
        number = compute(c, B32, "mad.lo.s32", number, extent, index);
    }
    return number;
}

static void claim_row(Lowering *l, const MapStore *store)
{
    Code *c = l->code;
    Reg *is_unclaimed = compare(c, "lt.s", variable_from(c, store->row), literal(c, B32, 0));
    open_scope(c, SCOPE_DIVERGENT);
    Reg *first = mul_constant(c, block_number(c), makers_of_maps(l));
    Reg *probe = variable_from(c, int_add(c, first, maker_number(l)));
    open_scope(c, SCOPE_REPEATS | SCOPE_DIVERGENT);
    rescope(c, 1, &probe);
    Reg *row = and_constant(c, probe, (uint64_t)store->rows - 1), *taken = variable_from(c, constant(c, B32, 0));
    Reg *claim = table_entry(c, store->number, row, sizeof(uint32_t));
    add_step(c, STEP_EFFECT, no_bit_of(c, l->thread, WARP_SIZE - 1), "atom.acquire.gpu.global.exch.b32 $, [$], 1", 1, 2,
             (Reg *[]){taken, claim});
    Reg *again = any_bit_of(c, shuffle(c, "idx", taken, constant(c, B32, 0)), 1);
    set_variable(c, store->row, row);
    set_variable(c, probe, add_constant(c, probe, PROBE_STEP));
    add_loop(c, close_scope(c), again, NULL);
    add_if(c, is_unclaimed, close_scope(c), NULL);
}

void release_maps(Lowering *l)
{
    Code *c = l->code;
    Reg *row = variable_from(c, l->tma->map_store->row);
    Reg *is_first_lane = no_bit_of(c, l->thread, WARP_SIZE - 1);
    Reg *releases = both(c, is_first_lane, compare(c, "ge.s", row, literal(c, B32, 0)));
    Reg *claim = table_entry(c, l->tma->map_store->number, row, sizeof(uint32_t));
    add_effect(c, "bar.warp.sync -1");
    add_step(c, STEP_EFFECT, releases, "st.release.gpu.global.b32 [$], 0", 0, 1, &claim);
    l->tma->map_store = NULL;
}

/* ---- Making ---- */

/* The base, the extents, and the strides in bytes of all axes but the first. */
static int list_fields(Code *c, const MappedArray *array, Reg **fields)
{
    int count = 0;
    fields[count++] = array->base;
    for (int i = 0; i < array->plan->rank; i++)
        fields[count++] = resize(c, array->axes[i].extent, B32, false);
    for (int i = 1; i < array->plan->rank; i++)
        fields[count++] = mul_constant(c, array->axes[i].stride, array->element_bytes);
    return count;
}

/* `axis` is negative for a field that has none. */
static void set_field(Code *c, Reg *draft, const char *field, int axis, Reg *value)
{
    const char *text = spell(c, "tensormap.replace.tile.%s.shared::cta.b1024.b%d [$], %s$", field,
                             width_bits(value->width), axis < 0 ? "" : spell(c, "%d, ", axis));
    add_step(c, STEP_EFFECT, NULL, text, 0, 2, (Reg *[]){draft, value});
}

static void write_draft(Lowering *l, const MappedArray *array, Reg *draft, Reg *const *fields)
{
    Code *c = l->code;
    const TensorMapPlan *plan = array->plan;
    Reg *word = int_add(c, draft, mul_constant(c, and_constant(c, l->thread, WARP_SIZE - 1), sizeof(uint32_t)));
    add_step(c, STEP_EFFECT, NULL, "st.shared.b32 [$], 0", 0, 1, &word);
    add_effect(c, "bar.warp.sync -1");
    Reg *writes = no_bit_of(c, l->thread, WARP_SIZE - 1);
    open_scope(c, SCOPE_DIVERGENT);
    set_field(c, draft, "global_address", -1, fields[0]);
    set_field(c, draft, "rank", -1, literal(c, B32, (uint64_t)plan->rank - 1));
    for (int i = 0; i < plan->rank; i++) {
        set_field(c, draft, "box_dim", i, literal(c, B32, (uint64_t)plan->box[i]));
        set_field(c, draft, "global_dim", i, fields[1 + i]);
        set_field(c, draft, "element_stride", i, literal(c, B32, 1));
        if (i)
            set_field(c, draft, "global_stride", i - 1, fields[plan->rank + i]);
    }
    /* The type matters only for its size. These are the codes of the unsigned ones. */
    int type = array->element_bytes / 2;
    int swizzle = plan->swizzle_bytes ? trailing_zeros((uint64_t)plan->swizzle_bytes / VECTOR_BYTES) : 0;
    set_field(c, draft, "elemtype", -1, literal(c, B32, (uint64_t)type));
    set_field(c, draft, "swizzle_mode", -1, literal(c, B32, (uint64_t)swizzle));
    set_field(c, draft, "fill_mode", -1, literal(c, B32, 0));
    add_if(c, writes, close_scope(c), NULL);
    add_effect(c, "bar.warp.sync -1");
}

static Reg *publish_map(Lowering *l, const MappedArray *array, const MadeMap *map, Reg *const *fields)
{
    Code *c = l->code;
    const MapStore *store = l->tma->map_store;
    claim_row(l, store);
    Reg *draft = compute(c, B32, "add.s32", l->shared_base, store->draft->offset, NULL);
    draft = int_add(c, draft, mul_constant(c, maker_number(l), TENSOR_MAP_BYTES));
    write_draft(l, array, draft, fields);
    end_access(c, (Access){.region = store->draft, .kind = ACCESS_READ});

    Reg *version = variable_from(c, map->version), *next = add_constant(c, version, 1);
    Reg *index = int_add(c, mul_constant(c, variable_from(c, store->row), array->versions), version);
    Reg *place = table_entry(c, map->number, index, TENSOR_MAP_BYTES);
    Reg *address = compute(c, B64, "cvta.global.u64", place, NULL, NULL);
    add_step(c, STEP_EFFECT, NULL,
             "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [$], [$], 128", 0,
             2, (Reg *[]){place, draft});
    add_effect(c, "bar.warp.sync -1");
    Reg *wraps = compare(c, "eq.b", next, literal(c, B32, (uint64_t)array->versions));
    set_variable(c, map->version, choose(c, wraps, constant(c, B32, 0), next));
    set_variable(c, map->address, address);
    return address;
}

static MadeMap *made_map_of(Lowering *l, const MappedArray *array, int count, Reg *const *fields)
{
    MapStore *store = l->tma->map_store = l->tma->map_store ? l->tma->map_store : open_store(l, array->shared_bytes);
    for (int i = 0; i < store->maps.count; i++)
        if (store->maps.items[i].user == array->user &&
            !memcmp(store->maps.items[i].box, array->plan->box, sizeof array->plan->box))
            return &store->maps.items[i];
    MadeMap map = {.user = array->user, .box = array->plan->box};
    map.number = declare_table(l, store->rows * array->versions * TENSOR_MAP_BYTES);
    map.version = lasting_variable(l->code, B32, 0);
    map.address = lasting_variable(l->code, B64, 0);
    /* No map has a base of 1. */
    for (int i = 0; i < count; i++)
        map.fields[i] = lasting_variable(l->code, fields[i]->width, 1);
    PUSH(l->ctx, store->maps, map);
    return &store->maps.items[store->maps.count - 1];
}

typedef struct {
    MadeMap map;
    Reg *fields[MAX_MAP_FIELDS], *address;
    int count;
} Wanted;

static Reg *is_stale(Code *c, const MappedArray *array, const Wanted *w)
{
    Reg *differs = truth(c, false);
    for (int i = 0; i < w->count; i++)
        if (!array->has_fixed_shape || !i || i == array->plan->rank + 1)
            differs = either(c, differs, compare(c, "ne.b", variable_from(c, w->map.fields[i]), w->fields[i]));
    return differs;
}

/* If one is stale all are made, and wait for memory together. */
void find_tensor_maps(Lowering *l, int count, const MappedArray *const *arrays, Reg **addresses)
{
    Code *c = l->code;
    Wanted *wanted = NEW_ARRAY(l->ctx, Wanted, count);
    Reg *any_is_stale = truth(c, false);
    for (int i = 0; i < count; i++) {
        if (arrays[i]->plan->base != MADE_BY_KERNEL)
            continue;
        wanted[i].count = list_fields(c, arrays[i], wanted[i].fields);
        wanted[i].map = *made_map_of(l, arrays[i], wanted[i].count, wanted[i].fields);
        any_is_stale = either(c, any_is_stale, is_stale(c, arrays[i], &wanted[i]));
    }
    if (!is_truth(any_is_stale, false)) {
        open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
        for (Wanted *w = wanted; w < wanted + count; w++) {
            if (!w->count)
                continue;
            w->address = publish_map(l, arrays[w - wanted], &w->map, w->fields);
            set_variables(c, w->count, w->map.fields, w->fields);
        }
        for (Wanted *w = wanted; w < wanted + count; w++)
            if (w->count)
                add_step(c, STEP_EFFECT, NULL, "fence.proxy.tensormap::generic.acquire.gpu [$], 128", 0, 1,
                         &w->address);
        /* Some assemblers do not wait for that fence. */
        add_effect(c, "cp.async.bulk.commit_group");
        finish_box_stores(l);
        add_effect(c, "bar.warp.sync -1");
        add_if(c, any_is_stale, close_scope(c), NULL);
    }
    for (int i = 0; i < count; i++)
        addresses[i] = wanted[i].count ? variable_from(c, wanted[i].map.address) : launch_map(l, arrays[i]->plan);
}

Reg *tensor_map_address(Lowering *l, const MappedArray *array)
{
    Reg *address = NULL;
    find_tensor_maps(l, 1, &array, &address);
    return address;
}
