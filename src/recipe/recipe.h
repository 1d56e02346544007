/* A LaunchRecipe is all that a launcher must know of compiled code, and pack_launch is its one interpreter. The JIT,
 * the simulator and ahead-of-time C all go through it. A persistent matmul with two TMA operands comes out as
 *
 *     parameters:  A B C M N K | grid_x grid_y grid_z counter | map of A, map of B
 *     CTAs:        `residents` for each SM, along x
 *
 * Ahead-of-time C contains the text of this folder. So it is all headers, uses nothing of the library, and compiles as
 * C99 and as C++. An argument is a word here: 64 bits, with its own at the low end and the rest zero. */
#ifndef NAIAD_RECIPE_RECIPE_H
#define NAIAD_RECIPE_RECIPE_H

#include "recipe/grid.h"

enum { TMA_RANK = 5, TMA_MAP_BYTES = 128, TMA_ALIGNMENT = 16, RECIPE_MAPS = 16, L2_SECTOR_BYTES = 32 };

/* Code suits the arguments that have, of the facts that `matter`, just those that `hold`. It is right, though perhaps
 * slower than need be, for those that have more. */
typedef struct {
    int argument;
    uint8_t matter, hold;
} Guard;

/* The arguments of cuTensorMapEncodeTiled, with its codes. Axis 0 is the innermost. */
typedef struct {
    uint64_t base;
    uint64_t extents[TMA_RANK], strides[TMA_RANK]; /* the strides are in bytes, from axis 1 on */
    uint32_t box[TMA_RANK], rank;
    int data_type, swizzle;
} TensorMapping;

/* An integer argument that multiplies one extent or stride. */
typedef struct {
    int argument;
    int sign_shift; /* the word's bits above the argument's, if it is signed */
    int axis;
    bool is_stride;
} MapFactor;

typedef struct {
    TensorMapping start; /* with no base, and the constant factor of each extent and stride, in elements */
    const MapFactor *factors;
    int nfactors;
    int base, element_bytes; /* the first is a pointer argument */
    uint64_t cleared_bits;   /* of its address */
} MapRecipe;

typedef struct {
    int narguments;
    const Guard *guards;
    int nguards;
    int max_programs; /* along x, or 0 for no limit */
    const MapRecipe *maps;
    int nmaps;
    GridRule grid;
    int threads, shared_bytes;
    bool is_dependent;  /* programmatic dependent launch: the code waits by itself for the kernel ahead of it */
    BoxMemo *box_memos; /* if it has coordinates */
} LaunchRecipe;

/* ---- Whether a launch may use the code ---- */

/* Bit 0 says that the value is 1, and each of the bits 2, 4, 8 and 16 that it divides the value. Bit 32
 * says that it lies from 1 to INT32_MAX, and 64 from 1 to 255. */
static inline uint8_t facts_of(uint64_t value)
{
    uint64_t capped = value | 16;
    uint64_t size = (value - 1 < INT32_MAX ? 32 : 0) | (value - 1 < 255 ? 64 : 0);
    return (uint8_t)(((capped & -capped) * 2 - 2) | (value == 1) | size);
}

static inline bool guard_holds(const Guard *guard, uint64_t value)
{
    return !(guard->hold & ~facts_of(value));
}

static inline bool is_empty_grid(const int64_t *grid)
{
    return grid[0] <= 0 || grid[1] <= 0 || grid[2] <= 0;
}

/* A card's, on the programs along one axis. */
static inline int grid_limit(int axis)
{
    return axis ? UINT16_MAX : INT32_MAX;
}

static inline bool takes_grid(const LaunchRecipe *recipe, const int64_t *grid)
{
    return !recipe->max_programs || grid[0] <= recipe->max_programs;
}

/* The recipe may be the alternative's own, or that of the code which lists it. `words` may be NULL. */
static inline bool wants_alternative(const LaunchRecipe *recipe, const Alternative *when, const uint64_t *words,
                                     const int64_t *grid, int multiprocessors)
{
    const Coordinates *c = &recipe->grid.coordinates;
    if (!gains_from(when, grid, words && when->least_value ? words[when->argument] : 0, multiprocessors))
        return false;
    /* Too few programs for one round of merged ones are not worth a survey. */
    if (!when->percent || (c->ninputs && !words) || !outlasts(c, 1, when->percent, grid, multiprocessors))
        return !when->percent;
    ProgramBox box = find_box(c, recipe->box_memos, words, grid);
    int64_t merged[3];
    merge_grid(c, &box, grid, merged);
    return fills_members(c, &box) &&
           outlasts(c, count_rounds(merged, multiprocessors), when->percent, grid, multiprocessors);
}

/* ---- Tensor maps ---- */

enum { PROMOTE_128_BYTES = 2 }; /* what L2 fetches at once */

/* Why an array got no tensor map. */
typedef struct {
    const MapRecipe *map; /* NULL if all is well */
    int status;           /* the encoder's, or 0 if the base is misaligned */
} MapFlaw;

/* The kernel tests the extents and strides too, and the base for null, and does without the map if they fail. So any
 * valid value can stand in. */
static inline void derive_mapping(const MapRecipe *map, const uint64_t *words, TensorMapping *m)
{
    *m = map->start;
    for (int i = 0; i < map->nfactors; i++) {
        const MapFactor *f = &map->factors[i];
        int64_t value = (int64_t)(words[f->argument] << f->sign_shift) >> f->sign_shift;
        (f->is_stride ? m->strides : m->extents)[f->axis] *= (uint64_t)value;
    }
    uint64_t base = words[map->base] & ~map->cleared_bits;
    m->base = base ? base : (uint64_t)TMA_ALIGNMENT;
    for (uint32_t axis = 0; axis < m->rank; axis++)
        m->extents[axis] = m->extents[axis] - 1 < UINT64_C(1) << 32 ? m->extents[axis] : 1;
    for (uint32_t axis = 1; axis < m->rank; axis++) {
        uint64_t stride = m->strides[axis], size = (uint64_t)map->element_bytes;
        bool fits = stride && !((stride | stride * size) >> 40) && stride * size % TMA_ALIGNMENT == 0;
        m->strides[axis] = (fits ? stride : (uint64_t)TMA_ALIGNMENT) * size;
    }
}

/* ---- The interpreter ---- */

/* One launch. Its grid is not empty, and is within the limits. */
typedef struct {
    const LaunchRecipe *recipe;
    uint64_t *words;
    const int64_t *grid;
    void *stream;
    bool cooperative;
    void **parameters;    /* room for the arguments and EXTRA_PARAMETERS more, which pack_launch fills */
    const int64_t *first; /* program of a last wave, or NULL */
} LaunchOrder;

enum { EXTRA_PARAMETERS = GRID_PARAMETERS + BOX_PARAMETERS + (int)RECIPE_MAPS };

/* What differs between a card and the simulator. */
typedef struct {
    int multiprocessors;
    uint32_t (*choose_counter)(const void *data, void *stream); /* 0 if there is none to be had */
    int (*encode_map)(const void *data, int index, const TensorMapping *mapping, void *encoded); /* 0 if it could */
    const void *data;
} LaunchSite;

/* The grid of CTAs, and the values of the parameters that are not arguments. */
typedef struct {
    __attribute__((__aligned__(TMA_MAP_BYTES))) char maps[RECIPE_MAPS][TMA_MAP_BYTES];
    uint32_t grid[GRID_PARAMETERS + BOX_PARAMETERS];
    uint32_t ctas[3];
    bool in_pairs; /* clusters of two along x */
    MapFlaw flaw;  /* if packing failed */
} PackedLaunch;

/* Neighbouring SMs that read the same tile at the same time share one trip to L2. They go on doing so round after round
 * if the CTAs are a round number, which is worth 4% of the card. */
static inline uint64_t resident_ctas(uint64_t programs, uint64_t multiprocessors, uint64_t residents)
{
    uint64_t all = multiprocessors * residents, even = multiprocessors / 16 * 16 * residents;
    return even && 25 * ((programs + even - 1) / even) <= 26 * ((programs + all - 1) / all) ? even : all;
}

/* With no counter, each program gets a CTA if it can, and the card deals them out. Programs that are to run at once
 * need that, or else the driver's refusal. */
static inline void pack_persistent(const LaunchOrder *order, const LaunchSite *site, PackedLaunch *packed)
{
    uint64_t programs = (uint64_t)packed->grid[0] * packed->grid[1] * packed->grid[2];
    uint64_t residents =
        resident_ctas(programs, (uint64_t)site->multiprocessors, (uint64_t)order->recipe->grid.residents);
    bool counts = !order->cooperative && programs > residents && programs <= INT32_MAX;
    uint32_t counter = counts ? site->choose_counter(site->data, order->stream) : 0;
    packed->grid[3] = counter;
    packed->ctas[0] = (uint32_t)(counter ? residents : programs < INT32_MAX ? programs : INT32_MAX);
    packed->ctas[1] = packed->ctas[2] = 1;
}

static inline void pack_box(const LaunchOrder *order, PackedLaunch *packed)
{
    const Coordinates *c = &order->recipe->grid.coordinates;
    ProgramBox box = find_box(c, order->recipe->box_memos, order->words, order->grid);
    int64_t merged[3];
    merge_grid(c, &box, order->grid, merged);
    for (int axis = 0; axis < 3; axis++) {
        packed->grid[GRID_PARAMETERS + axis] = packed->grid[axis];
        packed->ctas[axis] = packed->grid[axis] = (uint32_t)merged[axis];
    }
    memcpy(&packed->grid[GRID_PARAMETERS + 3], box.extents, sizeof box.extents);
}

/* Points the order's parameters at their values, in its words and in `packed`. False if a tensor map has a flaw. */
static inline bool pack_launch(const LaunchOrder *order, const LaunchSite *site, PackedLaunch *packed)
{
    const LaunchRecipe *recipe = order->recipe;
    void **next = order->parameters;
    for (int i = 0; i < recipe->narguments; i++)
        *next++ = &order->words[i];
    for (int axis = 0; axis < 3; axis++)
        packed->ctas[axis] = packed->grid[axis] = (uint32_t)order->grid[axis];
    packed->grid[3] = 0;
    for (int axis = 0; recipe->grid.is_offset && axis < 3; axis++)
        packed->grid[axis] = order->first ? (uint32_t)order->first[axis] : 0;
    if (recipe->grid.is_widened)
        pack_box(order, packed);
    if (recipe->grid.residents)
        pack_persistent(order, site, packed);
    uint32_t *along = &packed->ctas[recipe->grid.merged_axis];
    if (recipe->grid.merged)
        *along = (*along - 1) / (uint32_t)recipe->grid.merged + 1;
    if (recipe->grid.parts)
        packed->ctas[0] *= (uint32_t)recipe->grid.parts;
    /* A few CTAs cannot keep L2 busy. */
    packed->in_pairs =
        recipe->grid.pairs_up && !order->cooperative && packed->ctas[0] % 2 == 0 &&
        2 * (uint64_t)packed->ctas[0] * packed->ctas[1] * packed->ctas[2] > (uint64_t)site->multiprocessors;
    for (int i = 0; i < grid_parameters(&recipe->grid); i++)
        *next++ = &packed->grid[i];
    for (int i = 0; i < recipe->nmaps; i++) {
        TensorMapping mapping;
        derive_mapping(&recipe->maps[i], order->words, &mapping);
        packed->in_pairs = packed->in_pairs && (i >= recipe->grid.odd_maps || mapping.strides[1] % L2_SECTOR_BYTES);
        bool is_aligned = mapping.base % TMA_ALIGNMENT == 0;
        MapFlaw flaw = {&recipe->maps[i], is_aligned ? site->encode_map(site->data, i, &mapping, packed->maps[i]) : 0};
        if (!is_aligned || flaw.status) {
            packed->flaw = flaw;
            return false;
        }
        *next++ = packed->maps[i];
    }
    return true;
}

#endif
