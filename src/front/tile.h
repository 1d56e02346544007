/* Making tiles, and changing their types and shapes. Where a function takes an operand, a number will do. */
#ifndef NAIAD_FRONT_TILE_H
#define NAIAD_FRONT_TILE_H

#include "front/object.h"

Shape tile_shape(const Object *tile);
int tile_rank(const Object *tile);
/* A block type, or for a scalar its dtype. */
const DType *tile_type(Evaluator *ev, const Object *tile);
bool is_scalar_tile(const Object *object);
bool same_tile_type(const Object *a, const Object *b);
/* Fails unless the shape is within the limits. */
Type shaped_type(Evaluator *ev, const DType *dtype, Shape shape);

/* That of a tile, or the one that Triton gives a number on its own. */
const DType *operand_dtype(Evaluator *ev, Object *operand);
Shape operand_shape(const Object *operand);
Object *to_tile(Evaluator *ev, Object *operand);
Object *int_tile(Evaluator *ev, Scalar scalar, int64_t number);
Object *zero_tile(Evaluator *ev, const DType *dtype, Shape shape);
/* What assignment does: a number becomes a tile, as does each one in a tuple. */
Object *numbers_to_tiles(Evaluator *ev, Object *object);

Object *convert(Evaluator *ev, Object *operand, const DType *to);
Object *convert_rounding(Evaluator *ev, Object *operand, const DType *to, Rounding rounding);
Object *convert_to(Evaluator *ev, Object *operand, Scalar to);
Object *reinterpret(Evaluator *ev, Object *operand, const DType *to);

/* NumPy's rule. */
Shape common_shape(Evaluator *ev, Shape a, Shape b);
Shape common_shape_of(Evaluator *ev, int count, Object *const *operands);
bool broadcasts_to(Shape from, Shape to);
Object *broadcast_tile(Evaluator *ev, Object *operand, Shape shape);
Object *reshape_tile(Evaluator *ev, Object *tile, Shape shape);
Object *permute_tile(Evaluator *ev, Object *tile, const int *order);
Object *slice_tile(Evaluator *ev, Object *tile, int axis, int start, int extent);
Object *concat_tiles(Evaluator *ev, Object *first, Object *second, int axis);
Shape insert_axis(Evaluator *ev, Shape shape, int axis);
Shape remove_axis(Shape shape, int axis);

#endif
