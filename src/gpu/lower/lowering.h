/* The core of the lowering from the GPU IR to PTX steps: tiles in registers and in shared memory, and control flow. */
#ifndef NAIAD_GPU_LOWER_LOWERING_H
#define NAIAD_GPU_LOWER_LOWERING_H

#include "gpu/layout/vectors.h"
#include "gpu/lower/allocations.h"
#include "gpu/schedule/schedule.h"
#include "ir/buffer.h"
#include "ptx/arith.h"

/* One thread's part of a tile. A scalar is a tile with an empty layout. */
typedef struct {
    Layout layout;
    Reg **regs; /* in the order of FOR_SUBSETS over the layout's registers */
} Tile;

/* A tile in shared memory. */
typedef struct {
    Region *region;
    Reg *base;
    IndexMap offsets; /* from an element's index to its distance in bytes from `base` */
    int element_bytes;
    int inner_axis;    /* if laid out for the tensor cores: the contiguous axis */
    int swizzle_bytes; /* and the length of a row of one panel */
    /* If there is an arrangement, it applies to `origin` plus the distance, and `base` is that of the whole region. */
    const Arrangement *arrangement;
    Reg *origin;
    int longest_run; /* the most bytes that one access may take, or 0 for no limit */
    SharedRemark *remark;
} SharedTile;

typedef struct Pipe Pipe;
typedef struct Gate Gate;
typedef struct TensorTile TensorTile;

typedef struct KnownTile {
    Tile tile;
    Scope *scope;
    struct KnownTile *next;
} KnownTile;

typedef struct {
    Reg *scalar;
    Tile home;         /* of an anchored tile */
    Scope *scope;      /* where it was defined */
    KnownTile *known;  /* in other layouts */
    SharedTile shared; /* of a BUFFER, or of a load that stays in it */
    SharedTile copy;   /* made for a dot */
    Scope *copy_scope;
    Gate *gate;
    Pipe *pipe;
    const TensorTile *sums; /* of a dot that another adds to in tensor memory */
} Lowered;

typedef struct {
    Code *code;
    Context *ctx;
    const Kernel *kernel;
    const Schedule *schedule;
    const Plan *plan;
    const int *uses;
    const uint32_t *pairs; /* by value: the index bit along which its halves should share a register, or 0 */
    Lowered *values;
    Reg *thread, *warp; /* numbers within the partition; ptxas knows that `warp` is the same in all lanes */
    Reg *counter;       /* of the rolled loop being written, if any */
    Reg *shared_base;
    /* Not NULL in a combiner or a PATCH, where each thread has scalars of its own: whether this thread's are real. */
    Reg *combines;
    /* Each area keeps its own, which its header defines. */
    struct SharedState *shared;
    struct GlobalState *global;
    struct SyncState *sync;
    struct TmaState *tma;
    struct DebugState *debug;
    struct TensorState *tensor; /* NULL if no dot is a tcgen05 */
} Lowering;

/* ---- values.c ---- */

Width width_of(Scalar scalar);
Tile blank_tile(Lowering *l, const Layout *layout);
Tile filled_tile(Lowering *l, const Layout *layout, Reg *reg);
/* The same along the register bits that `layout` adds. */
Tile repeated_tile(Lowering *l, const Tile *distinct, const Layout *layout);
/* The register for the element with these register bits; other bits of `index` are ignored. */
static inline Reg **element(const Tile *tile, uint32_t index)
{
    return &tile->regs[gather_bits(index, tile->layout.registers)];
}
/* A value in any layout, by computing or converting it. */
Tile request(Lowering *l, const Value *value, const Layout *layout);
/* The result of an IOTA, a view, a CONCAT or a lanewise instruction, from its operands. */
Tile compute_tile(Lowering *l, const Inst *inst, const Layout *layout);
Reg *scalar_of(const Lowering *l, const Value *value);
void define(Lowering *l, const Value *value, Tile tile);
void define_scalar(Lowering *l, const Value *value, Reg *reg);
/* The innermost scope in which all threads can work on the value once, and not on every trip of a loop. */
Scope *scope_for_sharing(const Lowering *l, const Value *value);
/* The part of `map`'s image of an element's index that comes from the thread; `map` may be NULL for the index itself.
 */
Reg *thread_image(Lowering *l, const Layout *layout, const IndexMap *map);
/* Whether this thread is the first of those that hold the same elements. */
Reg *is_owner(Lowering *l, const Layout *layout);
/* The `index`-th group of four bytes, or the one element, of the vector whose index bits are `chain`. */
Reg *word_of(Lowering *l, const Tile *tile, int element_bytes, uint32_t first, const Chain *chain, int index);
void set_word(Lowering *l, const Tile *tile, int element_bytes, uint32_t first, const Chain *chain, int index,
              Reg *word);
uint32_t chain_index(const Chain *chain, int position);
int words_in(const Chain *chain, int element_bytes);
Width word_width(const Chain *chain, int element_bytes);
/* Such as ".v4.b32", for ld and st. */
const char *vector_suffix(Lowering *l, const Chain *chain, int element_bytes);
/* Booleans as bytes, and back; other tiles unchanged. */
Tile to_storage(Lowering *l, Tile tile, Scalar scalar);
Tile from_storage(Lowering *l, Tile tile, Scalar scalar);

/* A loop whose counter stands for the `rolled` register bits of a layout. With none, it is no loop. */
typedef struct {
    Reg *counter, *outer_counter;
    int trips;
} RolledLoop;
RolledLoop open_rolled_loop(Lowering *l, const Layout *layout, int flags);
void close_rolled_loop(Lowering *l, const RolledLoop *loop);

/* A loop over the set bits of a word, which has some. Their `number` is less than 2^`bits`, and joins the counter above
 * the `taken` bits of an outer loop. */
typedef struct {
    Reg *number, *left, *outer_counter;
} BitLoop;
BitLoop open_bit_loop(Lowering *l, Reg *word, int bits, int taken);
void close_bit_loop(Lowering *l, const BitLoop *loop);

/* ---- control.c ---- */

/* Whether a FOR with this start, stop and step has any. */
Reg *has_trips(Lowering *l, Value *const *bounds);
void lower_block(Lowering *l, const Block *block);

#endif
