/* Accesses of global memory by the threads: guards.c, memory.c, shifted.c, prefetch.c and atomics.c. */
#ifndef NAIAD_GPU_LOWER_GLOBAL_H
#define NAIAD_GPU_LOWER_GLOBAL_H

#include "gpu/lower/lowering.h"

typedef struct GlobalState {
    Map regions, owners;
    bool notes_vectors;
    Map noted_vectors; /* by instruction, for `explain` */
} GlobalState;

enum { UNROLLED_VECTOR_BITS = 2 }; /* a rolled loop takes four vectors on each trip, so that their work overlaps */

/* An access, cut into vectors. */
typedef struct {
    const Inst *inst;
    int element_bytes, bytes; /* of an element, and of a vector */
    Layout layout;
    Chain vector;
    uint32_t run;       /* the bits of `vector` */
    Tile address, mask; /* of the first element of each vector */
    int alignment;      /* that is proved of each vector, in bytes; at most its size */
    Tile regular;       /* whether each vector is contiguous, and wholly inside or outside the mask */
    Reg *is_regular;    /* whether all this thread's are */
    bool has_edges;     /* some may fail at a bound, and not only if an index is negative or overflows */
} Vectors;
Vectors cut_into_vectors(Lowering *l, const Inst *access, const Layout *layout, int max_bits);
/* For the rows that start in `starts` and run along these index bits, the same as `regular`. */
Tile regular_rows(Lowering *l, const Inst *access, const Layout *starts, uint32_t along);
Reg *all_of(Code *c, const Tile *truths);
/* Whether each of this thread's vectors is aligned to its size. */
Reg *is_aligned(Lowering *l, const Vectors *v);

/* For the vectors by which an access mostly goes. */
void note_vectors(Lowering *l, const Vectors *v);

Access global_access(Lowering *l, const Inst *access, const Layout *layout, AccessKind kind);
/* A vector on its way from any alignment. Until it is finished, `words` may be set, for one that was not loaded. */
typedef struct {
    Reg *words[4];
    Reg *overhang[3]; /* by the logarithm of a piece's bytes */
    Reg *shift;
} PendingLoad;
/* Unless `guard`, the result is `others`, which may be NULL if it is constant true. */
PendingLoad start_load(Lowering *l, const Vectors *v, uint32_t first, Reg *guard, const Tile *others);
void finish_load(Lowering *l, const Vectors *v, const PendingLoad *load, const Tile *tile, uint32_t first);
/* Element by element, with nothing assumed. */
Tile load_elements(Lowering *l, const Inst *access, const Layout *layout);
void store_elements(Lowering *l, const Inst *access, const Tile *tile);
/* The index bits that the counter of a loop may stand for, as far as the operands that are not stored allow. */
uint32_t rollable_bits(const Lowering *l, const Inst *access);
/* Store a vector at any alignment. All the lanes of a warp must take part. */
void store_shifted(Lowering *l, const Vectors *v, Reg *address, Reg *guard, Reg *const *data);
/* ld.global or st.global, as the access asks, of `count` registers of `bits` bits. */
void move_global(Lowering *l, const Inst *access, Reg *guard, Reg *address, int bits, int count, Reg *const *data);
/* As far as the attributes of its LOAD say. */
void prefetch_next_trips(Lowering *l, const Vectors *v);
void prefetch_irregular(Lowering *l, const Vectors *v);
void lower_load(Lowering *l, const Inst *inst);
void lower_store(Lowering *l, const Inst *inst);
void lower_atomic(Lowering *l, const Inst *inst);
void add_acquire_fence(Lowering *l, MemoryScope scope);
void lower_clock(Lowering *l, const Inst *inst);

#endif
