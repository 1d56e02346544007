/* Which tiles are kept in memory. All others are computed, element by element, inside the loops that use them. */
#ifndef NAIAD_CPU_FUSION_H
#define NAIAD_CPU_FUSION_H

#include "ir/ir.h"
#include "support/map.h"

typedef struct {
    bool stored;     /* has a place in scratch memory, which is filled where the tile is defined */
    bool recomputed; /* a view or index arithmetic: each user computes it afresh, even if it is stored too */
    bool addressing; /* helps to make the pointers or the mask of an access */
    bool rearranged; /* some user reads it at other indices than that user's own */
    bool deferred;   /* a load that its users do after a store; it is stored instead if its array may overlap another */
    bool loads;      /* computing it, as a user does, reads arrays that a store may change */
    int last_use;    /* the position of the last instruction that needs it; one in a loop needs it to the loop's end */
} TilePlan;

/* Only in longer rows does it pay to skip padding, or to reduce run by run. */
enum { LONGEST_SHORT_ROW = 256, LEAST_SHORT_ROW = 16 /* that fills a vector of fp32 */ };

typedef struct {
    TilePlan *tiles; /* by value id */
    Map positions;
    bool is_reduced[LONGEST_SHORT_ROW + 1]; /* by the length of a row */
} Fusion;

Fusion plan_fusion(const Kernel *kernel);

/* Instructions are numbered in the order of the text. */
int position_of(const Fusion *fusion, const Inst *inst);
/* The position of the last instruction within `inst`, or its own. */
int end_of(const Fusion *fusion, const Inst *inst);

/* Whether each element of the result can be computed on its own. */
bool is_fusible(const Inst *inst);
/* For a RESHAPE: the axis of the operand in which the result's `axis` lies, or -1 if it spans several. */
int enclosing_axis(const Inst *reshape, int axis);
bool only_splits_axes(const Inst *reshape);
/* Whether a PERMUTE swaps the last two axes of a tile in memory, which a routine does faster than a loop. */
bool is_transposition(const Fusion *fusion, const Inst *inst);
/* Whether the rows of such a tile are short, and of a length that the kernel reduces. They are computed whole, padding
 * and all: a loop that ended inside a vector would stall the next one that reads it. */
bool has_whole_rows(const Fusion *fusion, const Type *type);
/* Whether it is a masked LOAD of such rows. */
bool loads_whole_rows(const Fusion *fusion, const Inst *inst);
/* Whether a routine does a SCAN or a REDUCE. */
bool has_routine(const Inst *combination);
/* Whether a REDUCE takes its operand run by run, as that is computed. Otherwise a routine needs it stored. */
bool reduces_runs(const Inst *combination);
/* OpenMP's name for a combining op on integers, or NULL. */
const char *reduction_operator(const Inst *op);

#endif
