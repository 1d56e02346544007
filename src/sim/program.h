/* A decoded kernel: an array of steps over rows, where a row holds one register of every lane of a warp.
 * Every value, predicates included, takes 64 bits and is zero above its register's width. */
#ifndef NAIAD_SIM_PROGRAM_H
#define NAIAD_SIM_PROGRAM_H

#include "sim/sim.h"
#include "support/bits.h"
#include "support/floats.h"

enum { WARP_SIZE = 32, MAX_WARPS = 32, MAX_CLUSTER_BLOCKS = 8 };

typedef uint32_t Lanes;
#define ALL_LANES 0xFFFFFFFFU
#define FOR_LANES(lane, lanes) \
    for (int lane##_rest = (int)(lanes), lane; lane##_rest && (lane = __builtin_ctz((Lanes)lane##_rest), true); \
         lane##_rest = (int)((Lanes)lane##_rest & ((Lanes)lane##_rest - 1)))

typedef uint64_t Row[WARP_SIZE];

/* A row of the warp's registers or, if negative, the complement of an index into the program's constants. */
typedef int32_t Slot;
enum { ZERO_SLOT = -1, SINK_SLOT = 0 };

/* What was never written: a NaN in every float format of up to 32 bits, and no valid address. */
#define JUNK 0x7FA77FA77FA77FA7U

typedef enum { KIND_BITS, KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT, KIND_TF32, KIND_E2M1 } Kind;

typedef struct {
    uint8_t kind;
    uint8_t bits;   /* of the whole value; 1 for a predicate */
    uint8_t parts;  /* 2 for the packed types */
    uint8_t format; /* a FloatFormat */
} DataType;

/* SPACE_CLUSTER is the shared memory of any block of the cluster, and SPACE_SHARED that of the thread's own. */
typedef enum { SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAM, SPACE_DATA, SPACE_GENERIC, SPACE_CLUSTER } Space;

/* A generic address has its space in the top byte. SPACE_DATA holds the module's own .global and .const variables. */
enum { SPACE_SHIFT = 56 };
/* The card keeps the first kilobyte of shared memory for itself. */
enum { SHARED_BEGIN = 1024 };
/* Above this bit, a shared address has 1 + the rank of its block in the cluster, or 0 for the thread's own. */
enum { RANK_SHIFT = 24 };

static inline uint64_t window_of(Space space)
{
    return (uint64_t)(space == SPACE_CLUSTER ? SPACE_SHARED : space) << SPACE_SHIFT;
}

/* Where a block or its cluster lies, each followed by the extent that it lies in. */
typedef enum {
    BLOCK_IN_GRID,
    BLOCKS_IN_GRID,
    CLUSTER_IN_GRID,
    CLUSTERS_IN_GRID,
    BLOCK_IN_CLUSTER,
    BLOCKS_IN_CLUSTER,
    POSITION_COUNT
} Position;

/* Registers that are filled in when a warp starts. */
typedef enum {
    SPECIAL_THREAD,
    SPECIAL_THREADS,
    SPECIAL_LANE,
    SPECIAL_WARP,
    SPECIAL_RANK,
    SPECIAL_RANKS,
    SPECIAL_LANES_EQ,
    SPECIAL_LANES_LT,
    SPECIAL_LANES_LE,
    SPECIAL_LANES_GT,
    SPECIAL_LANES_GE,
    SPECIAL_DYNAMIC_BEGIN,
    SPECIAL_DYNAMIC_SIZE,
    SPECIAL_CLOCK,
    SPECIAL_CARRY,
    SPECIAL_POSITIONS, /* x, y and z of each Position */
    SPECIAL_COUNT = SPECIAL_POSITIONS + 3 * POSITION_COUNT
} Special;

enum {
    STEP_FTZ = 1 << 0,
    STEP_SATURATE = 1 << 1,
    STEP_FINITE = 1 << 2, /* .satfinite */
    STEP_RELU = 1 << 3,
    STEP_NAN = 1 << 4,     /* min and max pass a NaN on */
    STEP_NEGATED = 1 << 5, /* the predicate operand, or a matrix product */
    STEP_TRANSPOSE_A = 1 << 6,
    STEP_TRANSPOSE_B = 1 << 7,
    STEP_STRONG = 1 << 8,      /* an access that other threads may race with */
    STEP_BRANCH = 1 << 9,      /* to `target` */
    STEP_WGMMA = 1 << 10,      /* keeps its registers after it has been issued */
    STEP_GUARDED = 1 << 11,    /* touches a register that some wgmma keeps */
    STEP_ADDRESSES = 1 << 12,  /* the result may be one of the operands, displaced */
    STEP_SELECTS = 1 << 13,    /* the result is one of the first two operands */
    STEP_ALIGNED = 1 << 14,    /* all threads execute this very instruction */
    STEP_MAGNITUDES = 1 << 15, /* min and max with .xorsign.abs */
};

typedef struct Step Step;
typedef struct Warp Warp;

/* Execute a step in `lanes`, which is never empty. */
typedef void Run(Warp *warp, const Step *step, Lanes lanes);
/* Compute every lane of a result. Lanes that are switched off hold anything, so nothing may trap. */
typedef void Compute(const Step *step, uint64_t *restrict out, const uint64_t *const in[4]);

struct Step {
    Run *run;
    Compute *compute;
    Slot *slots; /* the results, then the sources */
    uint64_t result_mask;
    uint16_t result_count, slot_count;
    Slot guard; /* ZERO_SLOT, negated, when there is none */
    bool guard_negated;
    uint8_t mode, submode; /* each family of instructions has its own meanings */
    uint8_t space, rounding;
    uint16_t flags;
    DataType type, from, other;
    int size;   /* bytes, or a count */
    int target; /* a step */
    struct {
        int16_t m, n, k;
    } shape;
    int64_t offsets[4]; /* of the address operands, in order */
    int line;
    const char *text;
    const Loc *at; /* may be NULL */
};

typedef struct {
    int offset, size;
} Param;

typedef struct {
    uint8_t bits;
    bool needs_junk; /* may be read before it is written */
} Register;

struct SimProgram {
    const char *name;
    int arch;
    bool has_suffix; /* as in sm_90a or sm_100f */
    VEC(Step) steps; /* the last one ends the thread */
    VEC(Register) registers;
    VEC(Param) params;
    const Row *constants;
    Slot specials[SPECIAL_COUNT]; /* SINK_SLOT when unused */
    Text data;
    int params_size, local_size;
    int dynamic_begin; /* the address after the static shared variables */
    int required_threads, max_threads;
    bool has_copies; /* asynchronous ones */
    bool has_tensor_memory;
    bool is_lenient;     /* about the order of tcgen05 instructions */
    uint32_t cluster[3]; /* its extents, in blocks */
};

/* The instruction's text on one line, shortened if need be. */
const char *sim_quote(Context *ctx, const char *text);
/* Let registers that live within one basic block share rows, and mark the steps that wgmma must be guarded from. */
void sim_assign_rows(Context *ctx, SimProgram *program);

#endif
