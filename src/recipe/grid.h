/* The part of a recipe that the compiler states itself: how a grid of programs becomes one of CTAs. */
#ifndef NAIAD_RECIPE_GRID_H
#define NAIAD_RECIPE_GRID_H

#include <stdbool.h>
#include <stdint.h>

/* The launches that do better with another schedule of the kernel, which gives the same bits. Zeros ask for nothing. */
typedef struct {
    int least_programs, least_along_x;
    int ctas_for_each;         /* program, which must leave none without an SM */
    int argument, least_value; /* an integer that makes a loop long */
} Alternative;

enum { MAX_ALTERNATIVES = 2, GRID_PARAMETERS = 4 };

/* How programs become CTAs. At most one of the first three is not 0; with none, each program is a CTA. */
typedef struct {
    int residents; /* so many persistent CTAs for each SM loop over the programs */
    int merged;    /* so many neighbours along x share a CTA */
    int parts;     /* so many CTAs, neighbours along x, share a program */
    int nalternatives;
    Alternative alternatives[MAX_ALTERNATIVES]; /* the first that suits a launch is the best */
} GridRule;

/* `value` is that of the alternative's argument. */
static inline bool gains_from(const Alternative *alternative, const int64_t *grid, uint64_t value, int multiprocessors)
{
    int64_t programs = grid[0] * grid[1] * grid[2];
    return programs >= alternative->least_programs && grid[0] >= alternative->least_along_x &&
           (!alternative->ctas_for_each || programs <= multiprocessors / alternative->ctas_for_each) &&
           value >= (uint64_t)alternative->least_value;
}

/* CTAs that cannot tell the grid of programs from their own get it after the arguments, with the number of a counter.
 */
static inline int grid_parameters(const GridRule *rule)
{
    return rule->residents || rule->merged ? GRID_PARAMETERS : 0;
}

#endif
