/* Masked work. A tile has no branch for each element, so a case that is long and not always needed is written
 *
 *     if any(mask):                        while any(mask):
 *         x = where(mask, f(y), x)             x = where(mask, f(x), x)
 */
#ifndef NAIAD_ANALYSIS_MASKED_H
#define NAIAD_ANALYSIS_MASKED_H

#include "ir/ir.h"

/* Of an IF or a WHILE that has this form and no effects; else NULL. The others take only such an instruction. */
Value *guarding_mask(const Inst *control);
const Block *masked_work(const Inst *control);
/* What result `i` is where the mask is set, and elsewhere. */
Value *changed_result(const Inst *control, int i);
Value *unchanged_result(const Inst *control, int i);

#endif
