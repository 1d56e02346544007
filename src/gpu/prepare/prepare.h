/* Rewrites within the tile IR that ready a kernel for a GPU. Each file says what its own does. */
#ifndef NAIAD_GPU_PREPARE_H
#define NAIAD_GPU_PREPARE_H

#include "gpu/schedule/schedule.h"

void mark_overlap(Kernel *kernel, Schedule *s);
void scale_dots(Kernel *kernel, Schedule *s);
void mask_discarded_loads(Kernel *kernel, Schedule *s);
void squeeze_loads(Kernel *kernel);
void thin_packed_loads(Kernel *kernel, Schedule *s);
void decode_small_integers(Kernel *kernel, Schedule *s);
void fold_scales(Kernel *kernel, Schedule *s);
void defer_sums(Kernel *kernel, Schedule *s);
void scale_maxima(Kernel *kernel, Schedule *s);
void legalize_for_gpu(Kernel *kernel, Schedule *s);
void tabulate_codes(Kernel *kernel, Schedule *s);
void make_patches(Kernel *kernel);
void agree_on_scalars(Kernel *kernel);

#endif
