/* Lanewise instructions: lanewise.c, casts.c, division.c, pairs.c, patches.c and asm.c. */
#ifndef NAIAD_GPU_LOWER_ARITHMETIC_H
#define NAIAD_GPU_LOWER_ARITHMETIC_H

#include "gpu/lower/lowering.h"

Tile lower_lanewise(Lowering *l, const Inst *inst, const Layout *layout);
Tile lower_cast(Lowering *l, const Inst *inst, const Tile *operand);
/* One element of an integer DIV or REM. Bytes come extended. */
Reg *lower_division(Lowering *l, const Inst *inst, Reg *x, Reg *y);
const char *type_suffix(Scalar scalar);
/* A byte with its junk replaced by its sign or by zeros; wider elements unchanged. */
Reg *extended(Lowering *l, Reg *x, Scalar scalar);
/* `op` is OP_EQ, OP_NE, OP_LT or OP_LE. */
Reg *lower_comparison(Lowering *l, Op op, Scalar scalar, Reg *x, Reg *y);
/* For `Lowering.pairs`. */
const uint32_t *choose_pairs(const Kernel *kernel, const Plan *plan);
void lower_patch(Lowering *l, const Inst *inst);
void lower_asm(Lowering *l, const Inst *inst);
/* From 16 bits to a word of two fp16. */
Reg *widen_fp8_pair(Code *c, Scalar from, Reg *bytes);

#endif
