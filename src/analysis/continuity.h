/* Indices and pointers whose tiles on successive trips of a loop continue one another along an axis.
 *
 * Compute such a value *plainly*, with one trip's scalars and a longer arange. The share of the j-th trip from there is
 * then off by j times the value's *drift*, which is 0 for `k + arange(0, BK)`. */
#ifndef NAIAD_ANALYSIS_CONTINUITY_H
#define NAIAD_ANALYSIS_CONTINUITY_H

#include "ir/ir.h"

enum { NOT_ALONG = -1 };

/* Whether it has no drift. Invariants must have been hoisted. */
bool continues_along(const Inst *loop, const Value *value, int axis);
/* That of the operands which is `axis` of the result, or NOT_ALONG if they repeat along it. */
int continued_axis(const Inst *inst, int axis);

#endif
