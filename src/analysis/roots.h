/* Which argument a pointer was derived from. effects.h says which of them may overlap. */
#ifndef NAIAD_ANALYSIS_ROOTS_H
#define NAIAD_ANALYSIS_ROOTS_H

#include "ir/ir.h"

enum { ANY_ROOT = -1 };

/* What is left with all arithmetic taken off, that of loops too. It may be a tile. */
Value *pointer_origin(const Value *pointer);
/* The index of the kernel's parameter, or ANY_ROOT. */
int pointer_root(const Value *pointer);

/* Whether an instruction, at any depth of the block, may write through `root` itself. */
bool may_be_written(const Block *block, int root);

/* A set of roots has a bit for each parameter. The last bit stands for all later ones too. */
#define LATER_ROOTS ((uint64_t)1 << 63)
/* The set of one root, or of all for ANY_ROOT. */
uint64_t root_bit(int root);
/* All that may_be_written holds of. */
uint64_t written_roots(const Block *block);

#endif
