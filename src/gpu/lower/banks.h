/* Choosing among the ways to lay a tile out in shared memory, by counting the passes over its 32 banks. */
#ifndef NAIAD_GPU_BANKS_H
#define NAIAD_GPU_BANKS_H

#include "gpu/lower/shared.h"

enum { BANKS = 32, BANK_BYTES = 4 };

typedef struct {
    Layout layout;
    bool is_write;
} SharedUse;

/* A tile that has no memory yet, and what will be done with it. */
typedef struct {
    uint32_t bits; /* of the index */
    VEC(SharedUse) uses;
    SharedTile best;
} Contest;

/* How many passes one transaction of a transfer takes: 1 if there is no conflict. */
int conflict_ways(const SharedTile *shared, const Transfer *transfer);
/* Make `rival` the best if it is of the kind that the options force, or takes fewer passes, or as many and less room.
 */
void offer(const Lowering *l, Contest *contest, const SharedTile *rival);
bool has_conflicts(const Lowering *l, const Contest *contest);
/* Whether a padded rival could win. */
bool wants_padding(const Lowering *l, const Contest *contest);
/* The tile with `gap` bytes after every `interval`. */
SharedTile padded_tile(const Lowering *l, SharedTile tile, int interval, int gap);

SharedLayout kind_of_layout(const SharedTile *shared);
/* Nothing is padded after the last element. */
int bytes_needed(const SharedTile *shared, uint32_t bits, int copies);

/* A tile whose rows run along `inner_axis`, for these uses, none of them by wgmma or TMA. */
SharedTile choose_operand_tile(Lowering *l, const Type *type, int inner_axis, int copies, Contest *contest);

/* The layout of a BUFFER: the one that it names, or else the best for its accesses. */
const Arrangement *choose_arrangement(const Lowering *l, const Inst *allocation);
/* A buffer with the axes of one of its views, but not yet moved to its corner. */
SharedTile shape_view(SharedTile whole, const BufferAccess *access);

/* For a BUFFER that is a ring, and not unaligned. */
SharedTile new_ring(Lowering *l, const Inst *allocation);

#endif
