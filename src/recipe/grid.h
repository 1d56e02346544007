/* The part of a recipe that the compiler states itself: how a grid of programs becomes one of CTAs. */
#ifndef NAIAD_RECIPE_GRID_H
#define NAIAD_RECIPE_GRID_H

#include "recipe/coordinates.h"

/* The launches that do better with another schedule of the kernel, which gives the same bits. Zeros ask for nothing. */
typedef struct {
    int least_programs;
    int axis, least_along;     /* programs */
    int ctas_for_each;         /* program, which must leave none without an SM */
    int argument, least_value; /* an integer that makes a loop long */
    int percent;               /* of its speed that the programs have unmerged. They must fill a box */
    bool takes_last_wave;      /* of a larger grid too, in a launch of its own */
} Alternative;

/* Of three, the first two are rivals: a variant compiles whichever a launch wants first, and never the other. */
enum { MAX_ALTERNATIVES = 3, RIVALS = 2 };
enum { GRID_PARAMETERS = 4, BOX_PARAMETERS = 3 + (int)MAX_COORDINATES };

/* How programs become CTAs. At most one of the first three is not 0; with none, each program is a CTA. */
typedef struct {
    int residents; /* so many persistent CTAs for each SM loop over the programs */
    int merged;    /* so many neighbours along `merged_axis` share a CTA */
    int parts;     /* so many CTAs, neighbours along x, share a program */
    int merged_axis;
    int nalternatives;
    Alternative alternatives[MAX_ALTERNATIVES]; /* the first that suits a launch is the best */
    Coordinates coordinates;                    /* if tiles are merged, here or in an alternative */
    bool is_widened;                            /* they are here. The counts above then speak of merged programs */
    bool is_offset;                             /* its programs may start elsewhere than at 0 */
    bool pairs_up;                              /* its CTAs multicast, if they are launched in clusters of two, */
    int odd_maps; /* which pays only if the rows of the first so many tensor maps straddle sectors */
} GridRule;

/* `value` is that of the alternative's argument. */
static inline bool gains_from(const Alternative *alternative, const int64_t *grid, uint64_t value, int multiprocessors)
{
    int64_t programs = grid[0] * grid[1] * grid[2];
    return programs >= alternative->least_programs && grid[alternative->axis] >= alternative->least_along &&
           (!alternative->ctas_for_each || programs <= multiprocessors / alternative->ctas_for_each) &&
           value >= (uint64_t)alternative->least_value;
}

/* Most members must lie inside the box, or nothing is shared. */
static inline bool fills_members(const Coordinates *c, const ProgramBox *box)
{
    bool fills = true;
    for (int i = 0; i < c->count; i++)
        fills = fills && 2 * (int64_t)box->extents[i] > c->merged[i];
    return fills;
}

static inline int64_t count_rounds(const int64_t *grid, int multiprocessors)
{
    return (grid[0] * grid[1] * grid[2] - 1) / multiprocessors + 1;
}

/* Whether a grid takes longer than so many rounds of merged programs, whose members take time even outside the box. */
static inline bool outlasts(const Coordinates *c, int64_t rounds, int percent, const int64_t *grid, int multiprocessors)
{
    return (double)rounds * c->merged[0] * c->merged[1] * percent < 100 * (double)count_rounds(grid, multiprocessors);
}

/* The end of a grid, from `first` on, and the grid before that. */
typedef struct {
    int64_t before[3], first[3], grid[3];
} LastWave;

/* A CTA for each SM takes a grid in waves, and the last may leave most of them idle. That is worth a second launch if
 * the loop is long and the waves are few. Only the grid's last axis is divided. */
static inline bool find_last_wave(const Alternative *when, const int64_t *grid, uint64_t value, int multiprocessors,
                                  LastWave *wave)
{
    enum { MOST_WAVES = 8, LONGER = 4 };
    int64_t programs = grid[0] * grid[1] * grid[2];
    if (!when->takes_last_wave || programs <= multiprocessors || programs / multiprocessors > MOST_WAVES)
        return false;
    int last = grid[2] > 1 ? 2 : grid[1] > 1;
    int64_t whole = programs / multiprocessors * multiprocessors / (programs / grid[last]);
    for (int axis = 0; axis < 3; axis++) {
        wave->first[axis] = axis == last ? whole : 0;
        wave->before[axis] = axis == last ? whole : grid[axis];
        wave->grid[axis] = grid[axis] - wave->first[axis];
    }
    return wave->grid[last] && gains_from(when, wave->grid, value / LONGER, multiprocessors);
}

/* CTAs that cannot tell the grid of programs from their own get it after the arguments, with the number of a counter.
 * If tiles are merged, the grid as it was launched follows, and the extents of its box. Those that may be offset
 * get only their first program. */
static inline int grid_parameters(const GridRule *rule)
{
    if (rule->is_offset)
        return 3;
    return rule->is_widened ? GRID_PARAMETERS + BOX_PARAMETERS : rule->residents || rule->merged ? GRID_PARAMETERS : 0;
}

#endif
