/* A Schedule holds all that is decided about one kernel for one target, and why.
 *
 * The files of this folder choose, and change nothing but attributes. gpu/transform applies their plans to the IR, and
 * gpu/lower follows it. Each choice goes through `decide`, so it can be overridden, printed and explained. */
#ifndef NAIAD_GPU_SCHEDULE_H
#define NAIAD_GPU_SCHEDULE_H

#include "gpu/layout/layout.h"
#include "gpu/schedule/options.h"
#include "gpu/target/target.h"
#include "recipe/grid.h"

typedef struct {
    Optimization what;
    const Loc *at;      /* NULL for the kernel as a whole */
    const char *cause;  /* why not; NULL if it is used */
    const char *remedy; /* what the user could change, or NULL */
    const char *detail; /* of one that is used, or NULL */
} Decision;

typedef VEC(Decision) Decisions;

/* How much a schedule may spend. What does not fit is known only once it is lowered: see candidates.c. */
typedef struct {
    int warps;
    int most_stages;
    bool has_lean_producer; /* which leaves the consumers all the registers that it can */
    bool is_frugal;         /* it spends no shared memory on padding, or on operands that several warps need */
    Optimizations given_up;
    const char *why; /* the last of those was given up */
} Candidate;

/* Of a warp-specialized CTA: one producer warpgroup fills the rings, and the other warps consume them. */
typedef struct {
    bool has_producer;
    int producer_registers, consumer_registers; /* for each thread; zeros if they need not trade */
    int ctas_per_sm;                            /* that those counts allow */
    bool takes_turns;                           /* the producer's warps, to issue TMA's fills */
    bool has_issuer;                            /* the first warp of one more warpgroup, which starts the products */
    int issuer_registers, sum_buffers;
} Partitions;

typedef enum {
    PROGRAMS_AS_LAUNCHED, /* a CTA for each */
    PROGRAMS_DEALT,       /* persistent CTAs take them in a fixed order, unless the card is shared */
    PROGRAMS_ON_DEMAND,   /* persistent CTAs take them from a counter */
} ProgramMap;

enum { DIVIDENDS_PER_RECIPROCAL = 4 }; /* in a thread, from which on it pays */

typedef struct Cuts Cuts;
typedef struct Widening Widening;

/* What an alternative schedule does for its grids. All zeros, for the kernel as it is launched. */
typedef struct {
    bool is_taken;
    int merged, merged_axis;  /* programs in a CTA, which are neighbours along that */
    int parts;                /* CTAs for a program, */
    const Cuts *cuts;         /* and how they divide its tiles */
    bool is_offset;           /* they may be only the end of the grid */
    bool is_cluster;          /* they exchange results, */
    VEC(Inst *) meetings;     /* and meet in front of these */
    bool is_alone;            /* each CTA has an SM to itself, */
    int ring_bytes;           /* and so many for a loop to load ahead */
    const Widening *widening; /* how the tiles of neighbouring programs become one */
} GridFit;

typedef struct Gates Gates;
typedef struct LoopPlan LoopPlan;
typedef struct RunPlan RunPlan;
typedef struct StorePlan StorePlan;

typedef struct {
    Context *ctx;
    const Target *target;
    const GpuOptions *options;
    Candidate candidate;
    int first_warps; /* that the candidate came with, before an alternative chose its own */

    Alternative alternatives[MAX_ALTERNATIVES];
    int nalternatives;
    Coordinates coordinates; /* if its tiles can be merged */
    bool splits_last_wave;
    GridFit fit;
    Partitions partitions;
    Gates *gates;        /* if the producer may read what is stored */
    int multicast_tiles; /* of a trip, that a CTA offers to share with its neighbour */
    bool pairs_if_odd;   /* only in a launch whose rows straddle sectors */
    ProgramMap programs;
    bool is_dependent;       /* it may be launched before the kernel ahead of it has ended, and waits for that one */
    int wanted_ctas;         /* for which the rings are sized, or 0 */
    int least_ctas;          /* that ptxas must leave registers for on an SM; 0 leaves it to ptxas */
    VEC(RunPlan *) runs;     /* loops whose trips go in runs */
    VEC(LoopPlan *) loops;   /* that are pipelined */
    VEC(StorePlan *) stores; /* that TMA makes */
    Decisions decisions;

    int registers, shared_bytes; /* once it is lowered: about what a consumer needs, and what a CTA does */
    int loop_registers;          /* the same without the epilogue */
    const char *why_no_tcgen05;  /* if this candidate fails for its tensor memory */
} Schedule;

Schedule *new_schedule(Context *ctx, const Target *target, const GpuOptions *options, Candidate candidate);

/* Whether to use an optimization at one place. An `obstacle` makes it illegal, and a `drawback` says that it would not
 * pay. Either may be NULL, and each is a clause that can follow "because". */
bool decide(Schedule *s, Optimization what, const Loc *at, const char *obstacle, const char *drawback);
/* The reason that `decide` would give, or NULL. It records nothing. */
const char *objection(const Schedule *s, Optimization what, const char *obstacle, const char *drawback);
bool allows(const Schedule *s, Optimization what);
bool is_forced(const Schedule *s, Optimization what);
/* The last one made. */
Decision *last_decision(const Schedule *s);
/* NULL if there is none. */
const Decision *find_refusal(const Schedule *s, Optimization what, const Loc *at);
bool is_used(const Schedule *s, Optimization what);

/* As it was given to `new_schedule`. */
Candidate candidate_of(const Schedule *s);

void choose_dependent_launch(Schedule *s);

void print_schedule(Text *out, const Schedule *s);

/* Of the threads that run the program. A producer comes on top. */
int thread_bit_count(const Schedule *s);
int cta_threads(const Schedule *s);
/* For each thread. Warpgroups can trade registers only if that is fixed; otherwise it is the user's limit, or 0. */
int registers_at_entry(const Schedule *s);
/* Less than the card allows, if persistent CTAs must share an SM. */
int smem_budget(const Schedule *s);

static inline bool is_persistent(const Schedule *s)
{
    return s->programs != PROGRAMS_AS_LAUNCHED;
}

/* Whether the CTAs cannot tell the grid of programs from their own. */
static inline bool takes_grid_parameters(const Schedule *s)
{
    return is_persistent(s) || s->fit.merged || s->fit.widening;
}

static inline Optimization async_mma_of(const Schedule *s)
{
    return has(s->target, HAS_TCGEN05) ? USE_TCGEN05 : USE_WGMMA;
}

static inline const Tuning *tuning_of(const Schedule *s)
{
    return s->target->tuning;
}

#endif
