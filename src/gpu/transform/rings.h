/* Building the GPU IR of a pipelined loop, during a rewrite. */
#ifndef NAIAD_GPU_RINGS_H
#define NAIAD_GPU_RINGS_H

#include "gpu/schedule/loops.h"
#include "gpu/transform/transform.h"
#include "ir/rewrite.h"

/* ---- fills.c ---- */

void build_pipe(Builder *b, LoopPlan *plan);
void build_rings(Builder *b, LoopPlan *plan);
/* Once the parameters that it needs are mapped. */
void copy_slice(Rewriter *r, const LoopPlan *plan);
/* The slice and the fills, once the parameters that the slice needs are mapped. With a pipe, it names the slot. */
void build_fills(Rewriter *r, const LoopPlan *plan, Value *slot);
/* An op on all the loop's rings, after its pipe if it has one. */
Value *build_ring_op(Builder *b, const LoopPlan *plan, Op op, const Attr *attr);
/* An instruction of the body, a pipelined load becoming a read of `slot`. */
void build_consumer_inst(Rewriter *r, const LoopPlan *plan, Inst *inst, Value *slot);

/* ---- continued.c ---- */

/* So many `times` as long along the axis, once the loop's parameters are mapped. */
Value *build_continued(Rewriter *r, const Inst *loop, const Value *value, int axis, int times);

/* ---- gates.c ---- */

void build_gates(Builder *b, Gates *gates);
/* In the producer, once the parameters that the slice needs are mapped. */
void await_before_fills(Rewriter *r, const Gates *gates, const LoopPlan *plan);
/* As a rule of the rewrite: false if the instruction is still to be copied. */
bool copy_through_gate(Rewriter *r, const Gates *gates, Inst *inst, bool is_producer);

/* ---- rectangles.c ---- */

/* The values of the slice as they are mapped now, and the way back to them. */
Value **this_trip(const Rewriter *r, const LoopPlan *plan);
void return_to_trip(Rewriter *r, const LoopPlan *plan, Value *const *own);

/* After the slice: these set the operands of a RING_TMA or a RING_ROWS, but for its slot, and give whether it can stand
 * for the load. */
Value *plan_tma_fill(Rewriter *r, const LoadPlan *load, Value **args);
/* For all the loop's loads by TMA at once. `args` has RECTANGLE_OPERANDS for each load. */
Value *plan_tma_fills(Rewriter *r, const LoopPlan *plan, Value **args);
/* The usual tile is whole, and so is that of the next trip, which lies further on. */
Value *plan_rows_fill(Rewriter *r, const LoopPlan *plan, const LoadPlan *load, bool is_usual, Value **args);
/* After the slice: for each element, whether the next trip reads one at least 16 bytes further on. */
Value *build_is_followed(Rewriter *r, const LoopPlan *plan, const LoadPlan *load);

/* scalar_loads.c */
void start_scalar_loads(Kernel *kernel, Schedule *s);

#endif
