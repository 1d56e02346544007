/* The types of the tile IR: a scalar kind and a shape. Rank 0 is a scalar. */
#ifndef NAIAD_IR_TYPE_H
#define NAIAD_IR_TYPE_H

#include "support/context.h"

enum { MAX_RANK = 12, MAX_TILE_BITS = 20, MAX_TILE_ELEMENTS = 1 << MAX_TILE_BITS };

typedef enum { CLASS_UNSIGNED, CLASS_SIGNED, CLASS_FLOAT, CLASS_POINTER } ScalarClass;

/* clang-format off */
/*    id      text       bits class */
#define SCALARS(X) \
    X(I1,     "i1",      1,  UNSIGNED) /* a byte in memory: any non-zero value loads as true */ \
    X(I8,     "i8",      8,  SIGNED) \
    X(I16,    "i16",     16, SIGNED) \
    X(I32,    "i32",     32, SIGNED) \
    X(I64,    "i64",     64, SIGNED) \
    X(U8,     "u8",      8,  UNSIGNED) \
    X(U16,    "u16",     16, UNSIGNED) \
    X(U32,    "u32",     32, UNSIGNED) \
    X(U64,    "u64",     64, UNSIGNED) \
    X(F8E4M3, "fp8e4nv", 8,  FLOAT) \
    X(F8E5M2, "fp8e5",   8,  FLOAT) \
    X(F16,    "fp16",    16, FLOAT) \
    X(BF16,   "bf16",    16, FLOAT) \
    X(F32,    "fp32",    32, FLOAT) \
    X(F64,    "fp64",    64, FLOAT) \
    X(PTR,    "*",       64, POINTER)
/* clang-format on */

#define AS_ENUM(id, text, bits, class) TY_##id,
typedef enum { SCALARS(AS_ENUM) TY_COUNT } Scalar;
#undef AS_ENUM

typedef struct {
    Scalar scalar;
    Scalar pointee; /* of TY_PTR, and never TY_PTR itself; otherwise 0 */
    int rank;
    int shape[MAX_RANK]; /* any positive extents; 0 beyond the rank */
} Type;

int scalar_bits(Scalar scalar);
int scalar_bytes(Scalar scalar);
const char *scalar_name(Scalar scalar);
bool scalar_is_float(Scalar scalar);
bool scalar_is_int(Scalar scalar);    /* TY_I1 included */
bool scalar_is_signed(Scalar scalar); /* of integers only */
bool scalar_is_fp8(Scalar scalar);
Scalar int_scalar(int bits, bool is_signed);

Type scalar_type(Scalar scalar);
Type pointer_type(Scalar pointee);
Type element_type(Type type);
Type with_scalar(Type type, Scalar scalar); /* the same shape; not for TY_PTR */
Type with_shape(Type type, int rank, const int *shape);
int type_elements(const Type *type);
/* The product of the later extents: the distance between neighbours along `axis` in row-major order. */
int elements_after(const Type *type, int axis);
/* The index along each axis of the element at a row-major `index`. */
void element_position(const Type *type, int index, int *position);
bool type_equal(const Type *a, const Type *b);
bool same_shape(const Type *a, const Type *b);
/* "fp16", "*fp16", "fp16[128,64]". */
const char *type_text(Context *ctx, const Type *type);

static inline int type_bytes(const Type *type)
{
    return type_elements(type) * scalar_bytes(type->scalar);
}

#endif
