/* Schedules for grids that do not suit the card: very many small programs, or a few long ones.
 *
 * A kernel is first compiled to run as it is launched. That compilation lists its alternatives, each with the launches
 * that would gain from it, and one is compiled when such a launch comes. All give the same bits. */
#ifndef NAIAD_GPU_SCHEDULE_GRIDS_H
#define NAIAD_GPU_SCHEDULE_GRIDS_H

#include "gpu/schedule/schedule.h"

/* Fills in the schedule's alternatives, and takes the one that its options name or force. */
void choose_grid_schedule(Kernel *kernel, Schedule *s);

/* ---- For the files that help to choose ---- */

/* merging.c */
void consider_merging(Kernel *kernel, Schedule *s);
/* widening.c */
void consider_tile_merging(Kernel *kernel, Schedule *s);
/* splitting.c */
void consider_splitting(Kernel *kernel, Schedule *s);

/* Whether the programs may be launched as two grids. */
bool can_divide_grid(const Kernel *kernel, const Schedule *s);
/* Adds one. True if it is this compilation's, by the options or because `what` is forced and none is taken yet. */
bool offer_alternative(Schedule *s, Optimization what, Alternative alternative);
/* Whether the bits of a REDUCE or SCAN depend on the order in which it combines. */
bool depends_on_order(const Inst *inst);
bool is_scan_of_floats(const Inst *inst);
/* Whether wgmma and mma.sync give the same bits, as for integers and for tf32 or 16-bit floats summed in fp32. */
bool sums_alike_on_both(const Inst *dot);
/* Settles what would otherwise follow from the layouts: the tree of each reduction, which products fuse into sums, and
 * how each quotient is taken. */
void fix_rounding(Kernel *kernel, const Schedule *s);

#endif
