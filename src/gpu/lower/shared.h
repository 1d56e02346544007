/* Tiles in shared memory, and changes of layout: shared.c, address.c and convert.c. */
#ifndef NAIAD_GPU_LOWER_SHARED_H
#define NAIAD_GPU_LOWER_SHARED_H

#include "gpu/lower/lowering.h"

typedef struct SharedState {
    VEC(SharedTile) allocations;
    bool has_tags;  /* of groups of copies */
    bool fetches_b; /* what is now read is on its way to be the B of an mma */
} SharedState;

SharedTile give_memory(Lowering *l, SharedTile shared, int bytes, const char *purpose);
/* What wgmma and TMA need, and ldmatrix likes. The first has no memory yet. */
SharedTile swizzled_panels(const Type *type, int inner_axis);
SharedTile new_operand_tile(Lowering *l, const Type *type, int inner_axis, int copies);
SharedTile new_plain_tile(Lowering *l, const Type *type, int element_bytes);
/* A larger tile passes through shared memory in several rounds, so that more blocks fit on an SM, or so that
 * it fits beside a producer's rings. */
int round_bytes(const Lowering *l);
/* Once the regions have their offsets. */
SharedRemarks describe_shared_memory(Lowering *l);
Reg *shared_address(Lowering *l, const SharedTile *shared, Reg *thread_offset, uint32_t index);
/* A view that starts `offset` unpadded bytes further on. With no arrangement, it must be a whole number of tiles. */
SharedTile moved_by(Lowering *l, SharedTile shared, Reg *offset);
/* How many leading bits of the chain lie next to each other in the tile. */
int contiguous_bits(const SharedTile *shared, const Chain *chain);

/* How a layout's registers move to or from a shared tile. */
typedef struct {
    bool is_matrix, is_transposed; /* by ldmatrix or stmatrix */
    Chain vector;                  /* the register bits of one instruction; for a matrix, those of one word first */
    uint32_t phase[LANE_BITS];     /* the index bits that vary among the accesses served together */
} Transfer;
Transfer plain_transfer(const Layout *layout, Chain vector, int element_bytes);
Transfer plan_transfer(const Lowering *l, const Layout *layout, const SharedTile *shared, bool is_write);
/* For `explain`. What only some threads do is a fallback, and is passed over. */
void note_conflicts(const Lowering *l, const SharedTile *shared, const Transfer *transfer);

/* These take and give tiles in storage form. The `move_` ones leave the bracketing of the access to the caller. */
void write_shared(Lowering *l, const SharedTile *shared, const Tile *tile);
Tile read_shared(Lowering *l, const SharedTile *shared, const Layout *layout);
void move_to_shared(Lowering *l, const SharedTile *shared, const Tile *tile);
Tile move_from_shared(Lowering *l, const SharedTile *shared, const Layout *layout);

bool suits_shuffles(const Layout *from, const Layout *to);
Tile convert_layout(Lowering *l, const Tile *tile, const Layout *layout, Scalar scalar);
/* Each thread gets what the owner of its elements has. */
Tile copy_from_owners(Lowering *l, const Tile *tile, Scalar scalar);

#endif
