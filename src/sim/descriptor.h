/* The matrices in shared memory that wgmma and tcgen05 read through descriptors. */
#ifndef NAIAD_SIM_DESCRIPTOR_H
#define NAIAD_SIM_DESCRIPTOR_H

#include "sim/product.h"

/* Rows of A, or columns of B. Each has two units along K, unless it is narrow and has one. */
typedef struct {
    uint32_t start, leading, stride;
    int width;          /* of the swizzle */
    int per_unit;       /* elements */
    bool is_transposed; /* M or N is contiguous, and not K */
    bool is_narrow;
    bool is_padded; /* the second half of each unit is not read */
    int first, count;
} SharedOperand;

/* The fields that both generations share, for the swizzle that the caller has decoded. */
SharedOperand sim_shared_operand(const Warp *warp, uint64_t descriptor, int width);
/* Claim a unit for an asynchronous read, and give its bytes. Unit 2r + h of a K-major operand is half h of row r. */
const uint8_t *sim_borrow_unit(Warp *warp, int lane, const SharedOperand *operand, int unit);
/* Claim all the units, and decode them: 16 rows of A, or all of B. */
void sim_read_shared_a(Warp *warp, int lane, const SharedOperand *operand, DataType type, Product *product);
void sim_read_shared_b(Warp *warp, int lane, const SharedOperand *operand, DataType type, Product *product);
/* The read is over. */
void sim_return_operand(const Warp *warp, const SharedOperand *operand, Stamp stamp);

#endif
