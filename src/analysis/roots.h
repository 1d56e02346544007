/* Which argument a pointer was derived from. As in Triton, different arguments are taken not to overlap. */
#ifndef NAIAD_ANALYSIS_ROOTS_H
#define NAIAD_ANALYSIS_ROOTS_H

#include "ir/ir.h"

enum { ANY_ROOT = -1 };

/* The index of the kernel's parameter, or ANY_ROOT. */
int pointer_root(const Value *pointer);
/* Whether anything in the block may write to what `root` points into. It may be ANY_ROOT. */
bool may_write(const Block *block, int root);

#endif
