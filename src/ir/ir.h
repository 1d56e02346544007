/* The tile IR: SSA values in a tree of blocks. ops.h gives each op's meaning. */
#ifndef NAIAD_IR_IR_H
#define NAIAD_IR_IR_H

#include "ir/ops.h"
#include "ir/type.h"

typedef struct Inst Inst;
typedef struct Block Block;

/* ROUND_ANY is to nearest, but lets a target fuse a product into a sum, and take fp32 DIV and SQRT within 2 ulp. */
typedef enum { ROUND_ANY, ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP } Rounding;
typedef enum { HINT_MULTIPLE_OF, HINT_CONTIGUOUS, HINT_CONSTANT } Hint;
typedef enum { CACHE_DEFAULT, CACHE_CA, CACHE_CG, CACHE_CS, CACHE_CV, CACHE_WB, CACHE_WT } CacheMode;
typedef enum { EVICT_NORMAL, EVICT_FIRST, EVICT_LAST } Eviction;
/* On 32- and 64-bit integers; ATOMIC_ADD also on fp16 to fp64, and ATOMIC_XCHG on fp32 and fp64.
 * The value of ATOMIC_LOAD is zero, and what ATOMIC_STORE gives is unspecified; they take integers of any width. */
typedef enum {
    ATOMIC_ADD,
    ATOMIC_MIN,
    ATOMIC_MAX,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_XCHG,
    ATOMIC_LOAD,
    ATOMIC_STORE
} AtomicKind;
typedef enum { ORDER_ACQ_REL, ORDER_ACQUIRE, ORDER_RELEASE, ORDER_RELAXED } MemoryOrder;
typedef enum { SCOPE_GPU, SCOPE_CTA, SCOPE_SYS } MemoryScope;

typedef enum { DOT_UNCHOSEN, DOT_WGMMA, DOT_MMA, DOT_FMA } DotUnit;
typedef enum { DIVISION_ANY, DIVISION_DIRECT, DIVISION_BY_RECIPROCAL } Division;

/* What an instruction knows at compile time. Fields that its op does not use are zero. */
typedef struct {
    uint64_t bits;
    const char *text, *constraints;
    int list[MAX_RANK]; /* one entry per axis; a scalar's hint uses the first */
    int axis, start, stages, pack, checked, span, probe, multiple;
    Rounding rounding;
    Hint hint;
    CacheMode cache;
    Eviction eviction;
    AtomicKind atomic;
    MemoryOrder order;
    MemoryScope scope;
    bool propagate_nan, reverse, tf32, is_volatile, is_pure, hex, descriptor, likely, guessed, hinted, moderate, seldom;

    /* Set by the GPU back end: see gpu_ops.h. */
    bool divergent, by_tma, transposed, decodes_b, tcgen05, in_place, for_wgmma, fences_proxy, ring, unaligned,
        shifts_repeat, overtakes, has_order, is_early, overlaps;
    DotUnit unit;
    Division division;
    int count, first_bits, next_bits, prefetch_trips, prefetch_programs, rows_per_read, row_spacing, row_alignment,
        threads_per_arrival;
} Attr;

typedef struct {
    Type type;
    int id;           /* unique in the kernel and below Kernel.nvalues, to index side tables */
    int index;        /* among the results of `def`, or the parameters of `block` */
    Inst *def;        /* NULL for a block parameter */
    Block *block;     /* where it is defined */
    const char *name; /* in the source, for messages; may be NULL */
} Value;

struct Inst {
    Op op;
    Attr attr;
    const Loc *loc; /* may be NULL */
    Inst *prev, *next;
    Block *parent;
    uint64_t order; /* grows along the block, with gaps */
    int nargs, nresults, nblocks;
    Value **args, **results;
    Block *blocks[2];
};

struct Block {
    Inst *first, *last;
    Inst *owner;  /* NULL for the kernel's body, and until the block is given to an instruction */
    Block *outer; /* the innermost other block whose values are visible here: for a WHILE's body, its test */
    int nparams;
    Value **params;
};

/* What a launch can know of an argument: a pointer's address, or an integer in its own units. */
enum { FACT_ONE = 1, FACT_BY_2 = 2, FACT_BY_4 = 4, FACT_BY_8 = 8, FACT_BY_16 = 16 };
/* Of an integer: it lies from 1 to INT32_MAX, and from 1 to SMALL_LIMIT. */
enum { FACT_POSITIVE = 32, FACT_SMALL = 64, SIZE_FACTS = FACT_POSITIVE | FACT_SMALL, SMALL_LIMIT = 255 };
/* Beside the facts: those that no launch will tell, because the user has said not to specialize on them. */
enum { HIDES_ONE = 256, HIDES_ALIGNMENT = 512 };

typedef struct {
    Context *ctx;
    const char *name;
    Block *body;     /* its parameters are the run-time arguments, all scalars */
    uint16_t *facts; /* per parameter, every FACT_ that holds */
    /* Per parameter, the first of those whose memory it may share: at first, itself. */
    int *alias_class;
    int nvalues;
} Kernel;

#define FOR_INSTS(inst, block) for (Inst * (inst) = (block)->first; (inst); (inst) = (inst)->next)
#define FOR_INSTS_REVERSE(inst, block) for (Inst * (inst) = (block)->last; (inst); (inst) = (inst)->prev)

/* Operand positions. */
enum { ARG_POINTER, ARG_MASK, ARG_VALUE /* or `other` */, ARG_BUFFER, ARG_SLOT };
enum {
    RECTANGLE_ARRAY,
    RECTANGLE_STRIDE,
    RECTANGLE_OFFSET,
    RECTANGLE_WANTED = ARG_SLOT + 1,
    RECTANGLE_OPERANDS = RECTANGLE_WANTED + 2
};
enum { ROWS_FOLLOWED = RECTANGLE_OPERANDS, ROWS_OPERANDS };
enum { OFFER_HOLDS = RECTANGLE_OPERANDS, OFFER_OPERANDS };
enum { FOR_START, FOR_STOP, FOR_STEP, FOR_CARRIED };
enum { BOX_BASE, BOX_VALUE, BOX_AXES };
enum { BOX_EXTENT, BOX_STRIDE, BOX_OFFSET, BOX_ARGS_PER_AXIS };

enum { DESCRIPTOR_ALIGNMENT = 16 }; /* bytes */

/* A kernel with an empty body and no facts. */
Kernel *new_kernel(Context *ctx, const char *name, int nparams, const Type *params);
Block *new_block(Kernel *kernel, Block *outer, int nparams, const Type *params);
/* An instruction in no block yet. `attr` may be NULL. Passes use the builder instead. */
Inst *new_inst(Kernel *kernel, Op op, int nargs, Value *const *args, int nresults, const Type *results,
               const Attr *attr);
/* Put an instruction that is in no block in front of `before`, or at the end of `block` if that is NULL. */
void insert_inst(Block *block, Inst *before, Inst *inst);
/* Make `block` the next block of `inst`. Build a block first, with `new_block`, and its instruction afterwards. */
void attach_block(Inst *inst, Block *block);
void remove_inst(Inst *inst);
/* Number the values densely, in the order of the text. */
void number_values(Kernel *kernel);

bool is_comparison(Op op);
bool attr_equal(const Attr *a, const Attr *b);
/* Whether any of these flags holds. A pure ASM is PURE and no EFFECT; a volatile load is an EFFECT. */
bool has_flag(const Inst *inst, int flag);
/* Whether the instruction, or anything in its blocks, must run even if no result is used. */
bool has_effects(const Inst *inst);
/* Whether the instruction and everything in its blocks is PURE. */
bool is_pure(const Inst *inst);
/* The instruction that defines `value` if its op is `op`, else NULL. */
Inst *defined_by(const Value *value, Op op);
/* The scalar that fills `value` (itself, if a scalar), or NULL. */
Value *uniform_source(Value *value);
/* Whether every element is one constant, and its bits. */
bool constant_bits(const Value *value, uint64_t *bits);
/* The same for integers, extended as the type's signedness says. */
bool constant_int(const Value *value, int64_t *number);
bool is_constant(const Value *value, uint64_t bits);
/* Whether `test` holds of an instruction of the block, at any depth. */
bool any_inst(const Block *block, bool (*test)(const Inst *inst));
/* Whether `inst` is `first`, or comes later in the same block. */
bool is_at_or_after(const Inst *inst, const Inst *first);
/* Whether `block` is `ancestor` or reaches it through `outer`. */
bool block_within(const Block *block, const Block *ancestor);

/* One view of FOR and WHILE: carried value i starts as init[i], is param[i] inside, and goes on as next[i]. */
typedef struct {
    int count;
    Value **init, **param, **next;
} Carried;
bool is_load(const Inst *inst);
bool is_reduction(const Inst *inst);
bool is_loop(const Inst *inst);
bool is_in_loop(const Inst *inst);

/* The first few values, other than constants, that a condition compares: what to show when it is false. */
typedef struct {
    int count;
    Value *items[4];
} Compared;
Compared compared_in(Value *condition);
Carried loop_carried(const Inst *loop);
/* The trips of a FOR, given the bits of its start, stop and step. */
uint64_t count_trips(Scalar scalar, uint64_t start, uint64_t stop, uint64_t step);
/* Of a FOR: UINT64_MAX unless its bounds are constant. */
uint64_t most_trips(const Inst *loop);

/* The type of the tile that a BOX_LOAD gives or a BOX_STORE takes. */
const Type *box_type(const Inst *inst);
/* The op of a REDUCE or SCAN of one tile whose block does nothing but apply it to its two parameters, or NULL. */
Inst *simple_combiner(const Inst *inst);
/* Whether a REDUCE or SCAN has floats of 16 bits or fewer. Taken one at a time, their sum soon stops growing. */
bool needs_tree_order(const Inst *inst);

/* The number of uses of each value, indexed by id. */
int *count_uses(const Kernel *kernel);

#endif
