/* The language's types (`tl.dtype`), and Triton's rules for promoting them. They say more than the IR's types do:
 * a pointer may be constant or point to a pointer, and one 8-bit float is only a byte to the IR. */
#ifndef NAIAD_FRONT_DTYPE_H
#define NAIAD_FRONT_DTYPE_H

#include "ir/type.h"

/* Compile-time integers. Python's have no bound; these hold every value of every type, and overflow is an error. */
__extension__ typedef __int128 Integer;

typedef struct {
    int rank;
    int extents[MAX_RANK];
} Shape;

/* The first three are in order of promotion. */
typedef enum { DTYPE_BOOL, DTYPE_INT, DTYPE_FLOAT, DTYPE_POINTER, DTYPE_BLOCK, DTYPE_VOID } DTypeKind;

typedef struct DType DType;
struct DType {
    DTypeKind kind;
    Scalar scalar;        /* how the IR holds it */
    const char *name;     /* of a number, as it prints: "fp16", "int32" */
    const char *spelling; /* as an attribute of `tl`: "float16" */
    int mantissa_bits, exponent_bias;
    bool is_foreign;      /* exists only on other makers' hardware */
    bool is_const;        /* of a pointer */
    const DType *element; /* of a pointer or a block */
    Shape shape;          /* of a block */
};

const DType *number_dtype(Scalar scalar);
const DType *pointer_dtype(Context *ctx, const DType *element, bool is_const);
/* `element` itself for a shape of rank 0. */
const DType *block_dtype(Context *ctx, const DType *element, Shape shape);
/* By its spelling; NULL if there is none. */
const DType *find_dtype(const char *spelling);
/* As a signature writes it ("i32", "*kfp16"), or by its name; NULL if there is none. */
const DType *parse_dtype(Context *ctx, const char *text);

/* The element of a block, or the type itself. */
const DType *element_dtype(const DType *dtype);
/* The IR's type for one element. A pointer to a pointer points to TY_U64. */
Type stored_type(const DType *dtype);

bool dtype_equal(const DType *a, const DType *b);
bool is_number_dtype(const DType *dtype);
bool is_integer_dtype(const DType *dtype); /* int1 included */
bool is_signed_dtype(const DType *dtype);
bool is_fp8_dtype(const DType *dtype);
/* A float that the IR holds as an integer. */
bool is_emulated_dtype(const DType *dtype);
int dtype_bits(const DType *dtype);
Integer dtype_min(const DType *integer);
Integer dtype_max(const DType *integer);

/* The type in which two numbers are combined; NULL if there is none. */
const DType *promote_numbers(const DType *a, const DType *b);

bool shape_equal(Shape a, Shape b);
int64_t shape_elements(Shape shape);
const char *shape_text(Context *ctx, Shape shape);        /* "[16, 32]" */
const char *dtype_text(Context *ctx, const DType *dtype); /* as Python's str() gives it */

#endif
