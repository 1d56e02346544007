/* The part of a recipe that the compiler states itself: how a grid of programs becomes one of CTAs. */
#ifndef NAIAD_RECIPE_GRID_H
#define NAIAD_RECIPE_GRID_H

#include "recipe/coordinates.h"

/* The launches that do better with another schedule of the kernel, which gives the same bits. Zeros ask for nothing. */
typedef struct {
    int least_programs, least_along_x;
    int ctas_for_each;         /* program, which must leave none without an SM */
    int argument, least_value; /* an integer that makes a loop long */
    int percent;               /* of its speed that the programs have unmerged. They must fill a box */
} Alternative;

/* Of three, the first two are rivals: a variant compiles whichever a launch wants first, and never the other. */
enum { MAX_ALTERNATIVES = 3, RIVALS = 2 };
enum { GRID_PARAMETERS = 4, BOX_PARAMETERS = 3 + (int)MAX_COORDINATES };

/* How programs become CTAs. At most one of the first three is not 0; with none, each program is a CTA. */
typedef struct {
    int residents; /* so many persistent CTAs for each SM loop over the programs */
    int merged;    /* so many neighbours along x share a CTA */
    int parts;     /* so many CTAs, neighbours along x, share a program */
    int nalternatives;
    Alternative alternatives[MAX_ALTERNATIVES]; /* the first that suits a launch is the best */
    Coordinates coordinates;                    /* if tiles are merged, here or in an alternative */
    bool is_widened;                            /* they are here. The counts above then speak of merged programs */
} GridRule;

/* Whether an alternative is left out where all are compiled at once, as the second rival serves more grids. */
static inline bool yields_to_rival(const GridRule *rule, int index)
{
    return rule->nalternatives == MAX_ALTERNATIVES && index == 0;
}

/* `value` is that of the alternative's argument. */
static inline bool gains_from(const Alternative *alternative, const int64_t *grid, uint64_t value, int multiprocessors)
{
    int64_t programs = grid[0] * grid[1] * grid[2];
    return programs >= alternative->least_programs && grid[0] >= alternative->least_along_x &&
           (!alternative->ctas_for_each || programs <= multiprocessors / alternative->ctas_for_each) &&
           value >= (uint64_t)alternative->least_value;
}

/* Merged programs take whole rounds of the card, and members that lie outside the box take time too. */
static inline bool gains_from_box(const Coordinates *c, const ProgramBox *box, int percent, const int64_t *grid,
                                  int multiprocessors)
{
    int64_t merged[3];
    merge_grid(c, box, grid, merged);
    int64_t places = ((merged[0] * merged[1] * merged[2] - 1) / multiprocessors + 1) * multiprocessors;
    int64_t programs = ((grid[0] * grid[1] * grid[2] - 1) / multiprocessors + 1) * multiprocessors;
    return box->extents[0] && (double)places * c->merged[0] * c->merged[1] * percent < 100 * (double)programs;
}

/* CTAs that cannot tell the grid of programs from their own get it after the arguments, with the number of a counter.
 * If tiles are merged, the grid as it was launched follows, and the extents of its box. */
static inline int grid_parameters(const GridRule *rule)
{
    return rule->is_widened ? GRID_PARAMETERS + BOX_PARAMETERS : rule->residents || rule->merged ? GRID_PARAMETERS : 0;
}

#endif
