/* What a user, a test or a tuner asks of the GPU back end. */
#ifndef NAIAD_GPU_OPTIONS_H
#define NAIAD_GPU_OPTIONS_H

#include "support/context.h"

/* Each can be switched off. Each can also be forced, and is then used wherever it is legal, whether or not it pays. */
/* clang-format off */
#define OPTIMIZATIONS(X) \
    X(UNROLLING,           "unrolling") \
    X(DISCARDED_LOADS,     "discarded-loads") \
    X(THIN_LOADS,          "thin-loads") \
    X(DEEPENING,           "deepening") \
    X(PACKED_DECODING,     "packed-decoding") \
    X(TABLES,              "tables") \
    X(SCALE_FOLDING,       "scale-folding") \
    X(PARTIAL_SUMS,        "partial-sums") \
    X(EARLY_LOADS,         "early-loads") \
    X(STEPWISE_DECODING,   "stepwise-decoding") \
    X(SCALED_MAXIMA,       "scaled-maxima") \
    X(WGMMA,               "wgmma") \
    X(TRANSPOSITION,       "transposition") \
    X(PIPELINING,          "pipelining") \
    X(PRELOADING,          "preloading") \
    X(LATE_FILLS,          "late-fills") \
    X(TMA_LOADS,           "tma-loads") \
    X(TMA_BOXES,           "tma-boxes") \
    X(TMA_STORES,          "tma-stores") \
    X(DEVICE_MAPS,         "device-maps") \
    X(UNALIGNED_STAGING,   "unaligned-staging") \
    X(WARP_SPECIALIZATION, "warp-specialization") \
    X(GATED_STORES,        "gated-stores") \
    X(MULTICAST,           "multicast") \
    X(TWO_CTAS,            "two-ctas") \
    X(PERSISTENCE,         "persistence") \
    X(DEEP_RINGS,          "deep-rings") \
    X(ASYNC_COPIES,        "async-copies") \
    X(IN_PLACE_OPERANDS,   "in-place-operands") \
    X(PREFETCHING,         "prefetching") \
    X(MORE_WARPS,          "more-warps") \
    X(OCCUPANCY,           "occupancy") \
    X(DEPENDENT_LAUNCH,    "dependent-launch") \
    X(MERGING,             "merging") \
    X(TILE_MERGING,        "tile-merging") \
    X(SPLITTING,           "splitting") \
    X(CLUSTERS,            "clusters") \
    X(LONE_PIPELINING,     "lone-pipelining") \
    X(TCGEN05,             "tcgen05") \
    X(ISSUER,              "issuing-warp") \
    X(BLOCK_SCALING,       "block-scaling")
/* clang-format on */

#define AS_ENUM(id, name) USE_##id,
typedef enum { OPTIMIZATIONS(AS_ENUM) OPTIMIZATION_COUNT } Optimization;
#undef AS_ENUM

extern const char *const optimization_names[OPTIMIZATION_COUNT];

typedef unsigned long long Optimizations; /* a bit for each */
_Static_assert(OPTIMIZATION_COUNT <= 64, "the sets of optimizations need more bits");

#define ONLY(what) ((Optimizations)1 << (what))
/* Without these, a kernel runs exactly as it is launched. */
#define GRID_SCHEDULES \
    (ONLY(USE_MERGING) | ONLY(USE_TILE_MERGING) | ONLY(USE_SPLITTING) | ONLY(USE_CLUSTERS) | ONLY(USE_LONE_PIPELINING))

typedef struct {
    Optimizations off, forced;
} Overrides;

/* From a list such as "-tma-stores, +persistence" or "-grid-schedules". `text` may be NULL. */
Overrides add_overrides(Context *ctx, Overrides earlier, const char *text);

typedef enum { SHARED_ANY, SHARED_SWIZZLED, SHARED_PADDED, SHARED_PLAIN } SharedLayout;

typedef struct {
    int num_warps, num_stages;
    int max_registers;          /* per thread; 0 leaves it to ptxas */
    SharedLayout shared_layout; /* to force, wherever the hardware allows */
    Overrides overrides;
    int alternative;    /* counted from 1, among those that the kernel lists when this is 0: see grids.h */
    bool fuse_products; /* whether ROUND_ANY lets a product fuse into a sum */
    bool line_info;
    bool is_dependent; /* the user asks for a programmatic dependent launch */
} GpuOptions;

#endif
