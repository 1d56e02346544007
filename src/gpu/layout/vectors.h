/* The vectors into which a layout cuts an access of global memory. */
#ifndef NAIAD_GPU_VECTORS_H
#define NAIAD_GPU_VECTORS_H

#include "gpu/layout/placement.h"

typedef struct {
    Chain chain; /* the index bits along one */
    int bytes;
    int alignment; /* that is proved of each, in bytes; at most its size */
} VectorShape;

/* Of at most 2^`max_bits` elements. */
VectorShape vector_shape(const Plan *plan, const Inst *access, const Layout *layout, int max_bits);
/* As wide as ld and st take. */
VectorShape register_vectors(const Plan *plan, const Inst *access, const Layout *layout);
/* That of a LOAD, less the registers that would repeat others. */
Layout distinct_load_layout(const Plan *plan, const Inst *load);

#endif
