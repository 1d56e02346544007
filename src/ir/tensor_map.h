/* Tensor maps that a launch derives from the kernel's arguments, for the bulk tensor copies of sm_90. */
#ifndef NAIAD_IR_TENSOR_MAP_H
#define NAIAD_IR_TENSOR_MAP_H

#include "ir/ir.h"

enum { MAX_MAP_RANK = 5, MAX_FACTORS = 5, MAX_TENSOR_MAPS = 16, TENSOR_MAP_BYTES = 128, TENSOR_MAP_ALIGNMENT = 64 };

enum { MAX_BOX_EXTENT = 256 };

/* A constant times some of the kernel's integer parameters, in 64 bits. */
typedef struct {
    int64_t constant;
    int count;
    int parameters[MAX_FACTORS];
} HostProduct;

/* Whether a scalar integer is such a product, short of an overflow, and which. */
bool as_product(const Kernel *kernel, const Value *value, HostProduct *product);

/* Axis 0 is the innermost, as the copy instructions have it, and its stride is 1. The launch fails if the base is no
 * multiple of 16 bytes. The kernel must test the rest, and the base for null.
 * Holds no pointers: the cache stores it as it is. */
typedef struct {
    int base; /* a pointer parameter, whose pointee is the element */
    int rank;
    uint64_t cleared_bits;                                    /* of the base, to round it down */
    HostProduct extents[MAX_MAP_RANK], strides[MAX_MAP_RANK]; /* in elements */
    int box[MAX_MAP_RANK];
    int swizzle_bytes; /* 0, 32, 64 or 128 */
} TensorMapPlan;

#endif
