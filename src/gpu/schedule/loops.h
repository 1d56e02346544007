/* Software pipelining: which loads of a loop start several trips early, into rings of buffers in shared memory, and by
 * what means.
 *
 * The instructions that compute those loads' addresses are the loop's slice. It is run a second time for a later trip,
 * either by the same threads (transform/pipeline.c) or by a producer warpgroup (transform/specialize.c). */
#ifndef NAIAD_GPU_SCHEDULE_LOOPS_H
#define NAIAD_GPU_SCHEDULE_LOOPS_H

#include "analysis/effects.h"
#include "gpu/schedule/dots.h"
#include "ir/loops.h"

/* For a ring that holds rows as they lie in memory, and whose reader shifts them (lower/unaligned.c). */
typedef struct {
    bool is_used;
    bool is_copied;                                /* from there to where wgmma can read it */
    bool by_tma;                                   /* which brings the usual tile, a box for each shift */
    const Access *rectangle;                       /* if most tiles are rectangles */
    int rows_per_read, row_spacing, row_alignment; /* as the RING has them */
} UnalignedStaging;

typedef struct {
    const Inst *load;
    int inner_axis;                            /* of its ring */
    bool is_multiplied;                        /* a wgmma reads it */
    bool is_small;                             /* such as a vector of scales */
    bool is_seen_misaligned, is_hoped_aligned; /* see misaligned.h */
    bool ends_at_wrap[2];                      /* by axis: what lies past its modulus is never used */
    const Access *tma;                         /* if TMA brings most tiles, */
    Value *array;                              /* and then where its offsets count from */
    bool starts_aligned;                       /* each tile is proved to, if the stride is aligned */
    const char *why_no_tma;                    /* NULL if the question does not arise */
    bool is_offered;                           /* for multicast */
    bool cuts_any_trip;                        /* TMA also brings a tile that a mask cuts on this trip alone */
    UnalignedStaging staging;
    Value *ring; /* a new value, once built */
} LoadPlan;

struct LoopPlan {
    Context *ctx;
    Inst *loop;
    Block *body;
    Carried carried;
    Effects effects;
    VEC(LoadPlan) loads; /* in the order of the body */
    Values slice;        /* parameters of the body, and results of its instructions */
    bool *in_slice;      /* by id */
    int stages;
    int stage_bytes, other_bytes; /* of shared memory: one slot of each ring, and operands that are in none */
    const Inst *first_wgmma;      /* that reads a ring, if any */
    const Inst *release_after;    /* the slot of the trip before is given up after this; if NULL, at the top */
    bool has_tma;
    bool tests_jointly;  /* TMA brings all its tiles of a trip, or none */
    bool makes_maps;     /* each stage then takes room in a table in global memory */
    bool needs_producer; /* to hide the making of its tensor maps */
    bool is_ragged;      /* some tile may have to come in pieces of less than 16 bytes, by way of L1 */
    bool is_preloaded;   /* it has a slot for every trip */
    bool needs_fence;    /* TMA may read what threads wrote during this launch */
    Value *pipe;         /* a new value, if mbarriers guard the rings */
};

#define FOR_LOADS(each, plan) \
    for (LoadPlan * (each) = (plan)->loads.items; (each) < (plan)->loads.items + (plan)->loads.count; (each)++)

/* Fills in the schedule's loops, partitions and programs. May add unused instructions to the kernel. */
void choose_pipelining(Kernel *kernel, Schedule *s);

/* Each is NULL if there is none. */
LoopPlan *plan_of_loop(const Schedule *s, const Inst *loop);
LoadPlan *plan_of_load(const LoopPlan *plan, const Value *tile);
/* Whether the slice needs carried value `i`. */
bool slice_carries(const LoopPlan *plan, int i);
/* Whether a fill by the threads is worth the registers that keep its addresses from trip to trip. */
bool keeps_addresses(const LoadPlan *load);

/* ---- For the files that help to choose ---- */

typedef struct {
    Schedule *s;
    KernelFacts known;
    const EffectAnalysis *effects;
    bool *in_slice, *feeds_dot; /* by id */
    int tma_loads;
} Planner;

bool any_load(const LoopPlan *plan, bool (*test)(const LoadPlan *load));
bool slice_reads_memory(const LoopPlan *plan);
/* Lets the fills of a load use its description. False if that cannot be computed ahead. */
bool adopt_description(const Planner *p, LoopPlan *plan, LoadPlan *load);
/* Whether its tiles may have to come in pieces of less than 16 bytes. */
bool is_ragged(const Planner *p, const LoadPlan *load);

/* tma_loads.c */
void consider_tma(Planner *p, LoopPlan *plan, LoadPlan *load);
/* For a load with unaligned staging. */
void consider_staging_by_tma(Planner *p, LoopPlan *plan, LoadPlan *load);
/* Once it is known whether there is a producer. */
void settle_tma(const Planner *p, LoopPlan *plan);

/* staging.c */
void consider_staging(Planner *p, LoopPlan *plan);
/* Give up those that a wgmma reads: at any rate, or else if they pay only where a producer fills them. */
void drop_staging(LoopPlan *plan);
void settle_staging(const Planner *p, LoopPlan *plan);

/* issuer.c */
bool may_have_issuer(const Planner *p);
void choose_issuer(const Planner *p);
/* Which of the carried values. */
int summed_by_issuer(const LoopPlan *plan);
/* multicast.c, once there is a producer */
void choose_multicast(const Planner *p);
/* partitions.c */
void choose_partitions(const Planner *p);

#endif
