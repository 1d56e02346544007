/* Which argument a pointer was derived from. As in Triton, different arguments are taken not to overlap. */
#ifndef NAIAD_ANALYSIS_ROOTS_H
#define NAIAD_ANALYSIS_ROOTS_H

#include "ir/ir.h"

enum { ANY_ROOT = -1 };

/* The index of the kernel's parameter, or ANY_ROOT. */
int pointer_root(const Value *pointer);
/* Whether anything in the block may write to what `root` points into. It may be ANY_ROOT. */
bool may_write(const Block *block, int root);

/* A set of roots has a bit for each parameter. The last bit stands for all later ones too. */
#define LATER_ROOTS ((uint64_t)1 << 63)
/* The set of one root, or of all for ANY_ROOT. */
uint64_t root_bit(int root);
/* All that may_write holds of. */
uint64_t written_roots(const Block *block);

#endif
