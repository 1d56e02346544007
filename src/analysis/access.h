/* The structure of loads, stores and atomics. Element (i0, i1, ...) of an access is at
 *
 *     base + gather[i0, i1, ...] + the sum over the axes of index * stride,  where index = (offset + i) % modulus
 *
 * and is touched if `enabled` holds, first <= i < end on every axis, and `residual` holds of it. For
 * `load(A + (rows % M)[:, None] * s + ks[None, :], ks[None, :] < n)` with `rows = top + arange(0, 64)`, the base is A,
 * axis 0 has offset top, modulus M and stride s, and axis 1 has offset 0, stride 1 and an end of n, clamped.
 *
 * The description counts in 64 bits, while the kernel's own indices may wrap at 32, or take a remainder of a negative
 * number. So it holds only where `exact` does. Test that at run time, and else use the instruction's own operands. */
#ifndef NAIAD_ANALYSIS_ACCESS_H
#define NAIAD_ANALYSIS_ACCESS_H

#include "ir/ir.h"
#include "support/map.h"

/* All values are i64 scalars. */
typedef struct {
    Value *offset;        /* in positions along the axis, as the kernel wrote it */
    Value *stride;        /* in elements; may be zero or negative */
    Value *modulus;       /* or NULL. If set it is positive, the offset is not negative, and a tile may wrap often */
    Value *lower, *upper; /* the mask asks for lower <= i < upper; either may be NULL */
    Value *first, *end;   /* the same, never NULL, and clamped so that 0 <= first <= end <= extent */
    bool gathered;        /* `gather` varies along this axis; its offset and stride are then 0 */
} AccessAxis;

typedef struct {
    Type type;   /* of the tile that is loaded or stored; may have rank 0 */
    Value *base; /* a scalar pointer. NULL if the tile has no one base: then only the mask is described */
    AccessAxis axes[MAX_RANK];
    Value *gather;   /* NULL, or i64 counts of elements, with the tile's rank and extent 1 where not gathered */
    Value *enabled;  /* a scalar i1 */
    Value *residual; /* NULL, or i1 of the tile's shape */
    Value *exact;    /* a scalar i1: the constant true where that is proved, as it is for every box */
    Value *value;    /* what is stored, or `other`, which is a scalar for a BOX_LOAD */
} Access;

typedef struct {
    Map by_inst;
} Accesses;

/* Describe every LOAD, STORE, ATOMIC, ATOMIC_CAS, BOX_LOAD and BOX_STORE; best after `simplify` and `carry_scalars`.
 * The values of a description are computed by PURE instructions that this adds in front of the access, along with
 * some that nothing needs. No instruction uses them, so `remove_dead_code` ends the descriptions' life. During a
 * rewrite they are old values like any other. */
Accesses describe_accesses(Kernel *kernel);
/* The same, but an index that reaches its modulus may go anywhere below it, as with `where(i < n, i, 0)`. A gather or a
 * residual then means nothing but that there is one. */
Accesses describe_accesses_loosely(Kernel *kernel);
/* NULL for any other instruction. */
const Access *access_of(const Accesses *accesses, const Inst *inst);
/* Whether the access is known to step through neighbouring elements along that axis. */
bool is_contiguous(const Access *access, int axis);

#endif
