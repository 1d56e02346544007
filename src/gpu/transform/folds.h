/* Joining the results of two runs of a loop's trips (schedule/runs.h). Each list has an entry for each carried value,
 * but nothing is made of a counter's. */
#ifndef NAIAD_GPU_FOLDS_H
#define NAIAD_GPU_FOLDS_H

#include "gpu/schedule/runs.h"
#include "ir/builder.h"

/* What a run but the first starts from, given the loop's `init`. To fold that changes nothing. */
Value *build_neutral(Builder *b, const Recurrence *recurrence, Value *init);
/* A mask may be a huge finite number. While a run has met nothing else, the error of an inexact exponent is huge too,
 * and its sum may be infinite. This makes it 0 once its `own` maximum has given way to a far greater one. */
Value *build_unless_masked(Builder *b, const Recurrence *r, Value *factor, Value *own, Value *greatest, Value *sum);
/* `factors` has the new value of each SCALED_SUM's own, or NULL. Sums may be a share of their tiles. */
Value **build_fold(Builder *b, const RunPlan *plan, Value *const *factors, Value *const *earlier, Value *const *later);

#endif
