/* Cutting a program's tiles into parts that need nothing from one another.
 *
 * The parts form a grid of two directions. A cut says along which of a tile's axes each direction divides it, if along
 * any. Starting from the stores, it is passed back to all that they are computed from. An index may be wanted in
 * several cuts, as the rows of one tile and the columns of another, and is then computed in each.
 *
 * A cluster may also cut the axis that a reduction runs along, if that comes after the loops. */
#ifndef NAIAD_GPU_SCHEDULE_CUTS_H
#define NAIAD_GPU_SCHEDULE_CUTS_H

#include "gpu/schedule/misaligned.h"

enum { DIRECTIONS = 2 };

typedef struct {
    int axes[DIRECTIONS]; /* NO_AXIS where the tile is whole */
} Cut;

#define WHOLE ((Cut){{NO_AXIS, NO_AXIS}})

typedef VEC(Cut) CutList;

typedef struct {
    const Inst *store;
    Cut cut;
} StoreCut;

struct Cuts {
    int parts[DIRECTIONS];
    int crossed;     /* in a cluster, the extent of that axis, */
    int run;         /* which the parts take in turns of so many elements, or each in one piece if this is 0 */
    CutList *wanted; /* by id. What a loop or a branch gives is wanted in one cut, as is a dot. */
    VEC(StoreCut) stores;
};

/* NULL if the kernel cannot be cut into so many parts, or not without repeating a dot or a loop's work. */
const Cuts *find_cuts(const Kernel *kernel, const int *parts);
/* The same for a cluster. */
const Cuts *find_crossing_cuts(const Kernel *kernel, int parts, int crossed, int run);
/* Whether the parts each reduce a share of the axis, if the instruction's results have `cut`. */
bool is_crossed(const Cuts *cuts, const Inst *inst, Cut cut);
/* The neighbours along a cut axis of this extent that fall to one part. */
int run_of_part(const Cuts *cuts, int extent, int parts);

Type cut_type(const Cuts *cuts, Type type, Cut cut);
/* That in which an instruction wants an operand, if its own results or its stored tile have `cut`. */
Cut cut_of_operand(const Cuts *cuts, const Inst *inst, int operand, Cut cut);
bool is_cut_as_store(const Inst *inst);
Cut cut_of_store(const Cuts *cuts, const Inst *store);
/* Its place in the list, or -1. */
int find_cut(const CutList *list, Cut cut);

#endif
