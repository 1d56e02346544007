/* What the back end did, in the user's terms. */
#ifndef NAIAD_GPU_REMARKS_H
#define NAIAD_GPU_REMARKS_H

#include "gpu/explain/remark.h"
#include "gpu/lower/lowering.h"

/* Of a finished lowering that has noted its vectors. */
Remarks make_remarks(Lowering *l);

#endif
