/* Rewrites that carry out what gpu/schedule chooses. Each file says what its own does. */
#ifndef NAIAD_GPU_TRANSFORM_H
#define NAIAD_GPU_TRANSFORM_H

#include "gpu/schedule/schedule.h"

void deepen_loops(Kernel *kernel, Schedule *s);
void deepen_lone_loops(Kernel *kernel, Schedule *s);
void make_loads_early(Kernel *kernel, Schedule *s);
void unroll_loops(Kernel *kernel, Schedule *s);
void transpose_dots(Kernel *kernel, Schedule *s);
void merge_programs(Kernel *kernel, Schedule *s);
void widen_programs(Kernel *kernel, Schedule *s);
void split_programs(Kernel *kernel, Schedule *s);
void split_trips(Kernel *kernel, Schedule *s);
void group_trips(Kernel *kernel, Schedule *s);
/* One of these applies the schedule's loops, as it has a producer or not. */
void pipeline_loops(Kernel *kernel, Schedule *s);
void specialize_warps(Kernel *kernel, Schedule *s);
void make_async_copies(Kernel *kernel, Schedule *s);

/* Of an instruction whose tiles get a new first axis. */
Attr with_axes_moved(const Inst *inst);

#endif
