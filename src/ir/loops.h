/* Building a FOR around its body. */
#ifndef NAIAD_IR_LOOPS_H
#define NAIAD_IR_LOOPS_H

#include "ir/builder.h"

typedef VEC(Value *) Values;

/* `args` are a FOR's operands. */
Block *open_for(Builder *b, const Values *args);
Value **close_for(Builder *b, const Values *args, const Values *next, int stages);
Type *types_of(Context *ctx, const Values *values);

#endif
