/* Buffers, and the threads' copies into them: buffers.c, copies.c, unaligned.c and unaligned_fill.c. */
#ifndef NAIAD_GPU_LOWER_COPIES_H
#define NAIAD_GPU_LOWER_COPIES_H

#include "gpu/lower/global.h"

void lower_buffer_op(Lowering *l, const Inst *inst);
void lower_copy(Lowering *l, const Inst *inst, const SharedTile *view);
void lower_rows_copy(Lowering *l, const Inst *inst);
SharedTile slot_of(Lowering *l, const Value *ring, const Value *slot);

bool skips_first_cache(const Vectors *copy);

/* One cp.async. It reads `wanted` of its `bytes`, and makes the rest zero. */
void start_async_copy(Lowering *l, Reg *guard, Reg *to, Reg *from, int bytes, bool skips_l1, Reg *wanted);

SharedTile new_unaligned_ring(Lowering *l, const Inst *ring);
/* The caller brackets the accesses. */
void fill_unaligned_slot(Lowering *l, const Inst *fill, const SharedTile *slot);
void fill_unaligned_rectangle(Lowering *l, const Inst *inst, const SharedTile *slot);
Tile read_unaligned_slot(Lowering *l, const Inst *read, const Layout *layout);

#endif
