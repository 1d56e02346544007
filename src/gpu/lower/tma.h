/* TMA and its tensor maps: maps.c, tma_fill.c and tma_store.c. */
#ifndef NAIAD_GPU_LOWER_TMA_H
#define NAIAD_GPU_LOWER_TMA_H

#include "gpu/lower/lowering.h"
#include "gpu/schedule/tma.h"

typedef struct MapStore MapStore;

typedef struct TmaState {
    VEC(TensorMapPlan) maps; /* that the launch builds */
    MapStore *map_store;     /* of those that this partition makes, if any */
    int tables;
    bool has_lingering_store;
    SharedTile staging;    /* of the last such store */
    const Scope *epilogue; /* that has one */
} TmaState;

typedef struct {
    Reg *extent, *stride, *offset; /* all of 64 bits, in elements */
} MapAxis;

typedef struct {
    TensorMapPlan *plan;
    MapAxis axes[MAX_MAP_RANK]; /* in the order of the map */
    /* The rest is for a map that the kernel makes. */
    Reg *base;
    int element_bytes;
    const void *user;     /* names the map, with its box */
    int versions;         /* how many of its uses may be in flight at once */
    int shared_bytes;     /* that a block is sure to occupy */
    bool has_fixed_shape; /* only the base and the stride of axis 1 can change */
} MappedArray;

/* A generic address. All the lanes of the partition's first warp must ask, and only with an array that a map can
 * describe.
 */
Reg *tensor_map_address(Lowering *l, const MappedArray *array);
/* The same for several. */
void find_tensor_maps(Lowering *l, int count, const MappedArray *const *arrays, Reg **addresses);
/* Where a partition with a `map_store` ends, once its copies have. */
void release_maps(Lowering *l);

void lower_tma_fill(Lowering *l, const Inst *inst);
void lower_tma_store(Lowering *l, const Inst *inst);
/* Whether a store of the block's own drains while the next tile is computed. */
bool has_lingering_store(const Lowering *l, const Block *block);
/* Gives a tile the memory of such stores, once the last has drained. */
SharedTile borrow_staging(Lowering *l, SharedTile shared, int bytes);
/* Wait until TMA has read all that this thread gave it to store. */
void finish_box_stores(Lowering *l);

#endif
