/* Passes that no target owns. Each leaves a kernel with the same meaning. */
#ifndef NAIAD_OPT_OPT_H
#define NAIAD_OPT_OPT_H

#include "ir/ir.h"

/* Drop unused instructions, and unused or unchanging carried values and results of IF. */
void remove_dead_code(Kernel *kernel);

/* Fold again, inline an IF on a constant and a FOR of at most one trip, load once what is repeated, and turn
 * `c + dot(a, b, 0)` into `dot(a, b, c)`. */
void simplify(Kernel *kernel);

/* Replace the comparisons that the ranges of their operands settle. Extents must be powers of two. */
void decide_comparisons(Kernel *kernel);

/* Move PURE instructions, and loads where nothing is written, in front of the loops in which they do not change. */
void hoist_invariants(Kernel *kernel);

/* Where a loop carries a tile of pointers or integers and adds the same to each element, carry one scalar. */
void carry_scalars(Kernel *kernel);

/* Turn BOX_LOAD and BOX_STORE into LOAD and STORE, unless they are left to TMA. */
void expand_boxes(Kernel *kernel);
/* Replaces one BOX_STORE in place, and gives the STORE. */
Inst *expand_box_store(Kernel *kernel, Inst *inst);

/* Turn BUFFER_LOAD and BUFFER_STORE into LOAD and STORE, through the pointer that BUFFER gives. */
void expand_buffers(Kernel *kernel);

/* Round every extent up to a power of two; the added elements reach no result and no memory. Afterwards every
 * SLICE starts at a multiple of its extent. */
void pad_extents(Kernel *kernel);

/* Replace each HINT by its operand. No later pass or back end knows that op. */
void drop_hints(Kernel *kernel);

/* Add a version of the code for when strides that no launch can see turn out to be 1. Extents must be powers of two. */
void version_strides(Kernel *kernel);

/* The exception: afterwards the kernel is right only for at most this many programs along axis 0. Returns 0, having
 * changed nothing, if no such limit would improve it. */
int bound_grid(Kernel *kernel);
/* The same with a limit of at least `programs`, unless that is 0. */
int bound_grid_to(Kernel *kernel, int programs);

/* Make the kernel fail an assertion where a hint or an assumption is false. */
void check_hints(Kernel *kernel);

/* Forget the argument facts that would not improve the code, and replace arguments known to be 1. Returns, per
 * parameter, the FACT_ bits that matter: the code suits every launch that agrees with this one on those. */
const uint8_t *specialize_arguments(Kernel *kernel);
/* The same for a target to which alignment makes no difference: only FACT_ONE matters. */
const uint8_t *specialize_unit_strides(Kernel *kernel);

#endif
