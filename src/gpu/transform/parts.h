/* Building the code of a program that several CTAs share. */
#ifndef NAIAD_GPU_PARTS_H
#define NAIAD_GPU_PARTS_H

#include "gpu/transform/transform.h"
#include "ir/rewrite.h"

Value *build_part(Builder *b, int parts);
/* The mask of a store that all the parts would make alike: only that at `place` 0 does. */
Value *build_first_only(Builder *b, Value *mask, Value *place);
/* Gives `parts` values for each of those `sent`, of the types `received`. */
Value **build_exchange(Builder *b, int parts, int count, Value *const *sent, const Type *received);
/* End to end. Their count is a power of two. */
Value *build_joined(Builder *b, int count, Value *const *tiles, int axis);

#endif
