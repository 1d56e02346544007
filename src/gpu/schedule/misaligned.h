/* What is known, seen or hoped of where the rows of a load start. */
#ifndef NAIAD_GPU_SCHEDULE_MISALIGNED_H
#define NAIAD_GPU_SCHEDULE_MISALIGNED_H

#include "gpu/schedule/dots.h"

enum { NO_AXIS = -1 };
enum { WIDE_COPY_BYTES = 8 }; /* the least alignment at which cp.async beats unaligned staging by the threads */

/* The axis along which a load is hoped to be contiguous. */
int contiguous_axis(const ValueFacts *facts, const Inst *load);
/* Whether it is a rectangle, contiguous along `axis`. */
bool is_strided_matrix(const Access *access, int axis);

/* Whether the rows along `axis` are mostly contiguous, and may well start on fewer than `bytes`. */
bool may_be_misaligned(const KernelFacts *known, const Inst *load, int axis, int bytes);
/* Whether it is a rectangle, and the launch has seen its misaligned base, or a stride that is no multiple of `bytes`.
 * Rows that are only not known to be aligned mostly are, and a guarded cp.async is then quicker than unaligned staging.
 */
bool is_seen_misaligned(const KernelFacts *known, const Inst *load, int axis, int bytes);
/* Whether a hint says that its rows are aligned, and the launch has seen nothing to the contrary. */
bool is_hoped_aligned(const KernelFacts *known, const Inst *load, int axis);

#endif
