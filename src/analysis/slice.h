/* Backward slices: some values, and all that they are computed from. */
#ifndef NAIAD_ANALYSIS_SLICE_H
#define NAIAD_ANALYSIS_SLICE_H

#include "ir/ir.h"

typedef struct {
    Context *ctx;
    bool *has; /* by id */
    VEC(const Value *) values;
} Slice;

Slice new_slice(const Kernel *kernel);
/* `value` may be NULL. */
void add_to_slice(Slice *slice, const Value *value);
/* Add what decides whether, and how often, the blocks of an IF or a loop run. Other instructions have nothing such. */
void add_conditions(Slice *slice, const Inst *inst);
/* Add what the value is directly computed from, through branches and loops too. */
void add_sources(Slice *slice, const Value *value);
/* The same for all its values, until nothing is new. */
void close_slice(Slice *slice);

/* Those conditions, as a list. */
int list_conditions(const Inst *inst, Value *const **conditions);

#endif
