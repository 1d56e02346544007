/* TMA outside pipelined loops: stores to tensor descriptors, and those through pointers that are boxes too.
 *
 * Its accesses to global memory are not ordered with the threads' own, so the kernel must have no others that could
 * clash with them, and must not synchronize with other programs. */
#ifndef NAIAD_GPU_SCHEDULE_TMA_H
#define NAIAD_GPU_SCHEDULE_TMA_H

#include "analysis/effects.h"
#include "gpu/layout/placement.h"
#include "gpu/schedule/schedule.h"
#include "ir/tensor_map.h"

/* How the tensor maps of one kernel are shared out. */
enum { MAX_BOX_MAPS = MAX_TENSOR_MAPS / 2, MAX_LOOP_MAPS = MAX_TENSOR_MAPS - MAX_BOX_MAPS };

/* Within a coordinate's 31 bits, and a multiple of any vector. */
enum { MAX_MAP_EXTENT = INT32_MAX / VECTOR_BYTES * VECTOR_BYTES };

enum { MADE_BY_KERNEL = -1 }; /* as the base of a TensorMapPlan */

/* Whether rows that lie `stride` apart in `array` need no more than the launch knows, and then the stride. */
bool launch_knows_rows(const Kernel *kernel, const Value *array, const Value *stride, HostProduct *product);
/* NULL if the kernel is to make a tensor map for itself. `drawback` may be NULL. */
const char *why_no_device_map(const Schedule *s, const char *drawback);
bool has_box_shape(const Schedule *s, const Type *type);

typedef VEC(Inst *) Insts;

/* All that read or write global memory, in the order of the text. */
Insts list_accesses(const EffectAnalysis *analysis);
bool may_clash(const EffectAnalysis *analysis, const Inst *a, const Inst *b);

/* ---- tma_boxes.c ---- */

/* Sets attr.by_tma. */
void choose_tma_boxes(Kernel *kernel, Schedule *s);
/* Turns such a BOX_STORE into a STORE, with a plan. */
StorePlan *plan_box_store(Kernel *kernel, Inst *box);
/* Whether a BOX_STORE is sure to lie past another, as the parts of one tile do. */
bool lies_after(const Inst *store, const Inst *earlier);

/* ---- tma_stores.c ---- */

typedef struct {
    const Value *start, *extent, *stride, *offset; /* i64; the first two are NULL where nothing is masked */
} StoreAxis;

/* A STORE that is a box of an array, wherever `exact` and `enabled` hold. */
struct StorePlan {
    Inst *store;
    const Value *exact, *enabled;
    StoreAxis axes[MAX_MAP_RANK]; /* in the order of the map */
    TensorMapPlan *map;
    const Inst *box;     /* the BOX_STORE that it was, or NULL */
    bool avoids_earlier; /* it follows other such stores in its block, and is sure to overlap none of them */
};

/* Lists the candidates in the schedule, and adds the scalars that describe them to the kernel. */
void propose_tma_stores(Kernel *kernel, Schedule *s);
/* Keeps those that suit their layouts, and sets their attr.by_tma. */
void confirm_tma_stores(Schedule *s, const Plan *layouts);
const StorePlan *plan_of_store(const Schedule *s, const Inst *store);

#endif
