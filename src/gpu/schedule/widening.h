/* Merging the tiles of neighbouring programs, the *members*, into larger ones. It is the inverse of splitting, and uses
 * the same cuts: each direction widens one axis of a tile, or none if the members share that tile.
 *
 * Members differ only in a coordinate for each direction, such as `r` in `rows = r * 64 + arange(0, 64)`. Compute a
 * value *plainly*, with the first member's coordinates and longer aranges, and member j's share of it is off by j times
 * its *drift*:
 *
 *     r: 1        r * 64: 64        arange(0, 64): -64        rows: 0
 *
 * With no drift it is right, and the code is as if the kernel had been written for the larger tile. Any other value
 * that is needed is *pieced* together from each member's own scalars. */
#ifndef NAIAD_GPU_SCHEDULE_WIDENING_H
#define NAIAD_GPU_SCHEDULE_WIDENING_H

#include "analysis/facts.h"
#include "analysis/polynomial.h"
#include "gpu/schedule/cuts.h"
#include "gpu/schedule/schedule.h"

enum { MOST_MEMBERS = 16 }; /* in each direction */

/* How the plain form of a result is computed. */
typedef enum {
    FROM_RIGHT_OPERANDS,
    FROM_PLAIN_OPERANDS, /* its drift follows from theirs, or theirs cancel */
    FROM_WIDER_BOUND,    /* an arange is compared with a scalar that is clamped to its extent */
} Derivation;

typedef struct {
    const Polynomial *by[DIRECTIONS]; /* NULL for none */
    bool is_irregular[DIRECTIONS];    /* a scalar that differs in some other way */
    bool is_lost;                     /* it drifts, and cannot be pieced together */
    bool is_pieced;                   /* even its plain form comes from such pieces */
    Derivation derivation;
} Drift;

struct Widening {
    const Cuts *cuts;
    const Value *along[DIRECTIONS]; /* the coordinate of each; may be NULL */
    const Value *unmerged; /* or NULL: a coordinate that is computed from one of those, but is not to change with it */
    const Value *coordinates[MAX_COORDINATES];
    int members[DIRECTIONS];
    Drift **drifts;        /* by id, one for each cut that is wanted */
    bool has_uneven_trips; /* the members of some loop disagree on its bounds, */
    bool stops_later;      /* and on where the first such stops */
    bool is_tall;          /* the merged tile has more rows than columns */
};

Type wide_type(const Widening *w, Type type, Cut cut);

/* ---- coordinates.c ---- */

typedef VEC(const Value *) Scalars;

/* The scalars that a launch can work out for each program, and that are multiplied by `extent`. */
Scalars list_tile_numbers(const Kernel *kernel, int extent);
/* Those of the directions, and all else that comes from the same axes of the grid. False if they are too many. */
bool find_coordinates(const Kernel *kernel, Widening *w, Coordinates *found);

/* ---- drifts.c ---- */

/* Fills in the drifts. Gives the reason if the members cannot be merged, else NULL. */
const char *find_drifts(const Kernel *kernel, const ValueFacts *facts, Widening *w);
const Drift *drift_of(const Widening *w, const Value *value, Cut cut);
bool drifts_along(const Drift *drift, int direction);
bool has_drift(const Drift *drift);
/* The direction along which the members disagree on a loop's bounds, or -1. */
int disagreement(const Widening *w, const Inst *loop);

/* Whether an IF only chooses between scalars, so that each member can compute both and select. */
bool is_selection(const Inst *choice);

/* One of the tests that a member must pass to run a block of an IF. */
typedef struct {
    const Value *value;
    bool fails;           /* it is passed if the value is false */
    int direction;        /* along which the members disagree, or -1 */
    bool is_for_a_prefix; /* those that pass are the first few */
} Test;

typedef VEC(Test) Tests;

/* None if the block is empty. */
Tests list_tests(Context *ctx, const Widening *w, const Inst *choice, int block);
/* The operand of a comparison that is the bound, for FROM_WIDER_BOUND. */
int bound_operand(const Inst *comparison);

#endif
