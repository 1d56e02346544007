/* Where a kernel's time goes, by a rough count of its finished code. */
#ifndef NAIAD_GPU_COSTS_H
#define NAIAD_GPU_COSTS_H

#include "gpu/explain/remark.h"
#include "ptx/code.h"

/* In no order, and perhaps several for one place. */
Costs estimate_costs(const Code *code, const Remarks *remarks);

#endif
