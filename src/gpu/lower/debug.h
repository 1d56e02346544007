/* Prints and assertions. */
#ifndef NAIAD_GPU_LOWER_DEBUG_H
#define NAIAD_GPU_LOWER_DEBUG_H

#include "gpu/lower/lowering.h"

typedef struct DebugState {
    int strings;
    bool declared_printf, declared_assert;
} DebugState;

void lower_print(Lowering *l, const Inst *inst);
void lower_assert(Lowering *l, const Inst *inst);

#endif
