/* Blackwell's tensor memory, and the tcgen05 products that sum in it: tensor_memory.c and sums.c. */
#ifndef NAIAD_GPU_LOWER_TENSOR_MEMORY_H
#define NAIAD_GPU_LOWER_TENSOR_MEMORY_H

#include "gpu/lower/lowering.h"

enum { TENSOR_COLUMNS = 512, CHUNK_COLUMNS = 8, TENSOR_CHUNKS = TENSOR_COLUMNS / CHUNK_COLUMNS };

#define FENCE_BEFORE "tcgen05.fence::before_thread_sync"
#define FENCE_AFTER "tcgen05.fence::after_thread_sync"

/* A tile in tensor memory, whose addresses are lane << 16 | column. */
struct TensorTile {
    Reg *base;
    uint64_t chunks;  /* a bit for each that it takes */
    IndexMap offsets; /* from an element's index to its address, but for what lies within a warp's fragment */
    Layout layout;    /* of the registers that go to and from it */
    Type type;
    uint32_t row; /* the bit that moves eight lanes down a fragment */
};

typedef struct Resident Resident;

typedef struct TensorState {
    Reg *base, *columns; /* the latter is a literal, filled in at the end */
    Region *barriers;
    /* Stand-ins for the chunks, by which `synchronize` sees what waits for a product. They are never printed. */
    Reg *tokens[TENSOR_CHUNKS];
    uint64_t taken, used;   /* chunks: now, and ever */
    uint64_t scratch, lent; /* that have held sums, and operands, since the last loop began */
    bool overflows;         /* so the code is void */
    bool warps_share_lanes;
    bool has_groups; /* of products, which all threads wait for */
    VEC(Resident *) residents;
    /* The sums that an issuing warp hands over. */
    TensorTile handed;
    int handed_count;
    Reg *handovers; /* a variable: how many there have been */
    Reg *adds;      /* a variable of the issuing warp: whether its loop has had a product */
} TensorState;

/* ---- tensor_memory.c ---- */

/* At the kernel's entry. It leaves `l->tensor` NULL if no dot needs it. */
void allocate_tensor_memory(Lowering *l);
/* By the threads that run the program, at their end. */
void free_tensor_memory(Lowering *l);
/* Once `synchronize` has placed them. */
void spell_tensor_waits(const Lowering *l, Scope *scope);

/* `dot` is NULL for sums that are handed over. `copies` of them lie one after another. */
TensorTile take_sums(Lowering *l, const Inst *dot, const Type *type, int copies);
/* `end_products` gives their memory back. */
TensorTile store_a(Lowering *l, const Inst *dot);
TensorTile store_scales(Lowering *l, const Value *scales);
void store_sums(Lowering *l, const TensorTile *to, const Tile *sums);
Tile load_sums(Lowering *l, const TensorTile *from);
Reg *tensor_address(Lowering *l, const TensorTile *tile, uint32_t index);

/* All threads bracket a group of products, which writes some chunks, and reads others and up to two regions. One warp
 * issues and commits it in between. */
void begin_products(Lowering *l, uint64_t written, uint64_t read, Region *const *regions);
void commit_products(Lowering *l, Reg *elected);
void end_products(Lowering *l, uint64_t read, Region *const *regions);
void wait_for_products(Lowering *l);
/* An arrival on the mbarrier, once this lane's products are done. */
void commit_to(Lowering *l, Reg *elected, Reg *barrier);
/* Of the buffer of sums that is next to be handed over. */
Reg *handover_barrier(Lowering *l, bool is_empty);

/* ---- sums.c ---- */

/* Leave in tensor memory the sums that a FOR carries, and take them out of `carried` and `results`. */
void keep_sums(Lowering *l, const Inst *loop, Carried *carried, Value ***results);
void finish_sums(Lowering *l, const Inst *loop);
/* Bring to registers the carried sums that the instruction needs, or is about to overwrite. */
void fetch_sums(Lowering *l, const Inst *inst);
/* The tile that holds the dot's C, unless that is zero and `*adds` false. */
const TensorTile *place_addend(Lowering *l, const Inst *dot, Reg **adds);
void define_sums(Lowering *l, const Inst *dot, const TensorTile *sums);
void lower_handover(Lowering *l, const Inst *inst);

#endif
