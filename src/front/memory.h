/* Accesses through tiles of pointers. Pointer, mask and value have one shape, and the value the pointee's type. */
#ifndef NAIAD_FRONT_MEMORY_H
#define NAIAD_FRONT_MEMORY_H

#include "front/object.h"

/* The IR keeps a pointer in memory as an integer. */
const DType *memory_dtype(const DType *pointee);
Value *value_for_memory(Evaluator *ev, Object *tile);
Object *tile_from_memory(Evaluator *ev, Value *value, const DType *pointee);

Object *load_tile(Evaluator *ev, Object *pointer, Object *mask, Object *other, const Attr *attr);
void store_tile(Evaluator *ev, Object *pointer, Object *mask, Object *value, const Attr *attr);
/* Gives the old values. NULL if attr->atomic does not apply to the type. */
Object *update_atomically(Evaluator *ev, Object *pointer, Object *mask, Object *value, const Attr *attr);
/* For ATOMIC_LOAD, which takes zeros as its `value`, and ATOMIC_STORE. */
Object *move_atomically(Evaluator *ev, Object *pointer, Object *mask, Object *value, const Attr *attr);
void require_writable(Evaluator *ev, const Object *pointer);

#endif
