/* What the parts of the lowering from tile IR to PTX steps share. */
#ifndef NAIAD_GPU_LOWER_H
#define NAIAD_GPU_LOWER_H

#include "gpu/explain/remark.h"
#include "gpu/layout/vectors.h"
#include "gpu/schedule/tma.h"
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

typedef struct Buffer Buffer;
typedef struct Pipe Pipe;
typedef struct Scheduler Scheduler;
typedef struct MapStore MapStore;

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
    SharedTile shared; /* of a RING or a RING_READ */
    SharedTile copy;   /* made for a dot */
    Scope *copy_scope;
    Pipe *pipe;
    Buffer *buffer;
} Lowered;

typedef struct {
    Code *code;
    Context *ctx;
    const Kernel *kernel;
    const Schedule *schedule;
    const Plan *plan;
    const int *uses;
    Lowered *values;
    Reg *thread, *warp; /* numbers within the block; the assembler knows that `warp` is the same in all lanes */
    Reg *counter;       /* of the rolled loop being written, if any */
    Reg *shared_base;
    /* Not NULL in a combiner, where each thread has scalars of its own: whether this thread's are real. */
    Reg *combines;
    Pipe *filling; /* between a PIPE_ACQUIRE and its PIPE_COMMIT */
    Scheduler *scheduler;
    bool in_producer;
    const Scope *consumers;
    Reg *has_turn;
    Reg *hidden_zero; /* that the assembler cannot see through */
    bool has_lingering_store;
    SharedTile staging; /* of the last such store */
    Type staging_type;
    VEC(TensorMapPlan) maps; /* that the launch builds */
    MapStore *map_store;     /* of those that this team of threads makes, if any */
    int tables;
    VEC(SharedTile) allocations;
    int copy_tags, accesses_waited_for; /* see buffers.c */
    Map global_regions, owners, noted_vectors;
    int strings;
    bool explains;
    bool declared_printf, declared_assert;
    bool fetches_b; /* what is now read from shared memory is on its way to be the B of an mma */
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

void lower_block(Lowering *l, const Block *block);

/* ---- lanewise.c, casts.c, division.c ---- */

Tile lower_lanewise(Lowering *l, const Inst *inst, const Layout *layout);
Tile lower_cast(Lowering *l, const Inst *inst, const Tile *operand);
/* One element of an integer DIV or REM. Bytes come extended. */
Reg *lower_division(Lowering *l, const Inst *inst, Reg *x, Reg *y);
const char *type_suffix(Scalar scalar);
/* A byte with its junk replaced by its sign or by zeros; wider elements unchanged. */
Reg *extended(Lowering *l, Reg *x, Scalar scalar);
/* `op` is OP_EQ, OP_NE, OP_LT or OP_LE. */
Reg *lower_comparison(Lowering *l, Op op, Scalar scalar, Reg *x, Reg *y);

/* ---- shared.c, address.c, convert.c ---- */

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

/* ---- guards.c, memory.c, shifted.c, ring.c, atomics.c ---- */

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
/* The index bits that the counter of a loop may stand for, as far as the operands that are not stored allow. */
uint32_t rollable_bits(const Lowering *l, const Inst *access);
/* Store a vector at any alignment. All the lanes of a warp must take part. */
void store_shifted(Lowering *l, const Vectors *v, Reg *address, Reg *guard, Reg *const *data);
/* ld.global or st.global, as the access asks, of `count` registers of `bits` bits. */
void move_global(Lowering *l, const Inst *access, Reg *guard, Reg *address, int bits, int count, Reg *const *data);
/* As far as the attributes of its LOAD say. */
void prefetch_next_trips(Lowering *l, const Vectors *v);
void lower_load(Lowering *l, const Inst *inst);
void lower_store(Lowering *l, const Inst *inst);
void lower_atomic(Lowering *l, const Inst *inst);
void add_acquire_fence(Lowering *l, MemoryScope scope);
void lower_clock(Lowering *l, const Inst *inst);
/* Start a RING_FILL or a BUFFER_COPY; `kind` says what it conflicts with. */
void start_copy(Lowering *l, const Inst *inst, const SharedTile *slot, AccessKind kind);
void lower_buffer_op(Lowering *l, const Inst *inst);
/* How many parts of a buffer are waited for separately. */
int copy_slots(const Lowering *l, const Value *buffer);
void lower_ring_op(Lowering *l, const Inst *inst);
SharedTile slot_of(Lowering *l, const Value *ring, const Value *slot);

bool skips_first_cache(const Vectors *copy);

/* One cp.async. It reads `wanted` of its `bytes`, and makes the rest zero. */
void start_async_copy(Lowering *l, Reg *guard, Reg *to, Reg *from, int bytes, bool skips_l1, Reg *wanted);

/* ---- unaligned.c, unaligned_fill.c ---- */

SharedTile new_unaligned_ring(Lowering *l, const Inst *ring);
/* The caller brackets the accesses. */
void fill_unaligned_slot(Lowering *l, const Inst *fill, const SharedTile *slot);
void fill_unaligned_rectangle(Lowering *l, const Inst *inst, const SharedTile *slot);
Tile read_unaligned_slot(Lowering *l, const Inst *read, const Layout *layout);

/* ---- remarks.c ---- */

/* For the vectors by which an access mostly goes. */
void note_vectors(Lowering *l, const Vectors *v);
Remarks make_remarks(Lowering *l);

/* ---- pipes.c, scheduler.c, teams.c, bulk.c ---- */

enum { MBARRIER_BYTES = 8 };

void lower_pipe_op(Lowering *l, const Inst *inst);
void create_scheduler(Lowering *l);
void lower_next_program(Lowering *l, const Inst *inst);
void lower_ping_pong(Lowering *l, const Inst *inst);
void lower_partitions(Lowering *l, const Inst *choice);
/* Make the slot being filled wait for this thread's cp.async. */
void track_copies(Lowering *l);
/* The mbarrier on which the slot being filled completes. */
Reg *filling_barrier(const Lowering *l);
/* The producer, at its end. */
void wait_for_all_fills(Lowering *l, const Pipe *pipe);
/* `text` has a "[$+$]" for the mbarrier. `guard` may be NULL. */
void on_barrier(Code *c, Reg *guard, const char *text, Reg *barrier);
/* Once for every `pack` threads. */
void arrive(Lowering *l, int pack, Reg *barrier);
void wait_for_phase(Lowering *l, Reg *barrier, Reg *parity);
/* Holds in one lane of each warp. All lanes must ask. */
Reg *elect_lane(Lowering *l);
void lower_tma_fill(Lowering *l, const Inst *inst);

/* ---- maps.c ---- */

typedef struct {
    Reg *extent, *stride, *offset; /* all of 64 bits, in elements */
} MapAxis;

typedef struct {
    TensorMapPlan *plan;
    MapAxis axes[MAX_MAP_RANK]; /* in the order of the map */
    /* The rest is for a map that the kernel makes. */
    Reg *base;
    Scalar element;
    const void *user;     /* names the map, with its box */
    int versions;         /* how many of its uses may be in flight at once */
    int shared_bytes;     /* that a block is sure to occupy */
    bool has_fixed_shape; /* only the base and the stride of axis 1 can change */
} MappedArray;

/* A generic address. All the lanes of the team's first warp must ask, and only with an array that a map can describe.
 */
Reg *tensor_map_address(Lowering *l, const MappedArray *array);
/* Where a team with a `map_store` ends, once its copies have. */
void release_maps(Lowering *l);

/* ---- boxes.c ---- */

void lower_tma_store(Lowering *l, const Inst *inst);
void lower_box_load(Lowering *l, const Inst *inst);
void lower_box_store(Lowering *l, const Inst *inst);
/* Wait until TMA has read all that this thread gave it to store. */
void finish_box_stores(Lowering *l);

/* ---- The other instructions ---- */

void lower_dot(Lowering *l, const Inst *dot);
void lower_wgmma(Lowering *l, const Inst *dot);
/* A dot's operand in shared memory: the ring slot that it is, or else a copy. */
SharedTile shared_operand(Lowering *l, const Inst *dot, int operand);
/* The registers that give one tensor-core instruction its A, whose first element has index `first`. */
void a_fragment(Lowering *l, const Inst *dot, const Tile *a, uint32_t first, Reg **words);
/* The tensor cores keep fp16 sums two to a register, which stands at the index of the first. */
Tile accumulator_words(Lowering *l, const Inst *dot, const Tile *elements);
void define_accumulator(Lowering *l, const Inst *dot, const Tile *words);
/* Tensor-core instructions go along K in steps. */
int step_count(const Inst *dot);
uint32_t step_index(const Inst *dot, int operand, int step);
/* Such as "f32.f16.f16". */
const char *dot_types(Lowering *l, const Inst *dot);
void lower_reduce(Lowering *l, const Inst *inst);
void lower_scan(Lowering *l, const Inst *inst);
void lower_gather(Lowering *l, const Inst *inst);
void lower_histogram(Lowering *l, const Inst *inst);
void lower_asm(Lowering *l, const Inst *inst);
void lower_print(Lowering *l, const Inst *inst);
void lower_assert(Lowering *l, const Inst *inst);

#endif
