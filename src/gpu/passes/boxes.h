/* Accesses as boxes of arrays that the launch describes to the copy engine. */
#ifndef NAIAD_GPU_BOXES_H
#define NAIAD_GPU_BOXES_H

#include "gpu/layout/dots.h"

/* Within a coordinate's 31 bits, and a multiple of any vector. */
enum { MAX_MAP_EXTENT = INT32_MAX / VECTOR_BYTES * VECTOR_BYTES };

enum { MADE_BY_KERNEL = -1 }; /* as the base of a TensorMapPlan */

/* Whether a tensor map can describe the box's array. Fills in all but the box and its swizzle. Where the array starts
 * somewhere inside an argument, the map has one more axis, which leads there in steps of 16 bytes. */
bool describe_box_array(const Kernel *kernel, const Inst *box, TensorMapPlan *plan);

/* Whether the store follows others in its block, and is sure to overlap none of them. */
bool avoids_earlier_stores(const Inst *store);

/* Whether rows that lie `stride` apart in `array` need no more than the launch knows, and then the stride. */
bool launch_knows_rows(const Kernel *kernel, const Value *array, const Value *stride, HostProduct *product);

typedef struct {
    const Value *start, *extent, *stride, *offset; /* i64; the first two are NULL where nothing is masked */
} OutletAxis;

/* A STORE that is a box of an array, wherever `exact` and `enabled` hold. */
typedef struct {
    const Inst *store;
    const Value *exact, *enabled;
    OutletAxis axes[MAX_MAP_RANK]; /* in the order of the map */
    TensorMapPlan *plan;
} Outlet;

/* The one store of a kernel with a producer, if the engine could make it; else NULL. Adds scalars to the kernel. */
const Outlet *find_outlet(Kernel *kernel);

#endif
