#include "front/dtype.h"

#include <string.h>

#include "support/text.h"

#define INTEGER(id, text) [TY_##id] = {.kind = DTYPE_INT, .scalar = TY_##id, .name = (text), .spelling = (text)}
#define FLOAT(id, text, attribute, mantissa, bias) \
    .kind = DTYPE_FLOAT, .scalar = TY_##id, .name = (text), .spelling = (attribute), .mantissa_bits = (mantissa), \
    .exponent_bias = (bias)

/* Those that the IR has too stand at their Scalar's index. */
static const DType dtypes[] = {
    [TY_I1] = {.kind = DTYPE_BOOL, .scalar = TY_I1, .name = "int1", .spelling = "int1"},
    INTEGER(I8, "int8"),
    INTEGER(I16, "int16"),
    INTEGER(I32, "int32"),
    INTEGER(I64, "int64"),
    INTEGER(U8, "uint8"),
    INTEGER(U16, "uint16"),
    INTEGER(U32, "uint32"),
    INTEGER(U64, "uint64"),
    [TY_F8E4M3] = {FLOAT(F8E4M3, "fp8e4nv", "float8e4nv", 3, 7)},
    [TY_F8E5M2] = {FLOAT(F8E5M2, "fp8e5", "float8e5", 2, 15)},
    [TY_F16] = {FLOAT(F16, "fp16", "float16", 10, 15)},
    [TY_BF16] = {FLOAT(BF16, "bf16", "bfloat16", 7, 127)},
    [TY_F32] = {FLOAT(F32, "fp32", "float32", 23, 127)},
    [TY_F64] = {FLOAT(F64, "fp64", "float64", 52, 1023)},
    {FLOAT(U8, "fp8e4b15", "float8e4b15", 3, 15)},
    {FLOAT(U8, "fp8e4b8", "float8e4b8", 3, 8), .is_foreign = true},
    {FLOAT(U8, "fp8e5b16", "float8e5b16", 2, 16), .is_foreign = true},
    {.kind = DTYPE_VOID, .name = "void", .spelling = "void"},
};

const DType *number_dtype(Scalar scalar)
{
    return &dtypes[scalar];
}

const DType *pointer_dtype(Context *ctx, const DType *element, bool is_const)
{
    DType pointer = {.kind = DTYPE_POINTER, .scalar = TY_PTR, .element = element, .is_const = is_const};
    return duplicate(ctx, &pointer, sizeof pointer);
}

const DType *block_dtype(Context *ctx, const DType *element, Shape shape)
{
    DType block = {.kind = DTYPE_BLOCK, .scalar = element->scalar, .element = element, .shape = shape};
    return shape.rank ? duplicate(ctx, &block, sizeof block) : element;
}

const DType *find_dtype(const char *spelling)
{
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        if (!strcmp(dtypes[i].spelling, spelling))
            return &dtypes[i];
    return NULL;
}

static const DType *parse_number_dtype(const char *text)
{
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        if (!strcmp(dtypes[i].name, text) || (i < TY_PTR && !strcmp(scalar_name((Scalar)i), text)))
            return &dtypes[i];
    return strcmp(text, "u1") ? NULL : number_dtype(TY_I1);
}

const DType *parse_dtype(Context *ctx, const char *text)
{
    enum { MAX_PREFIX = 16 };
    size_t prefix = strspn(text, "*k");
    const DType *dtype = prefix <= MAX_PREFIX ? parse_number_dtype(text + prefix) : NULL;
    while (dtype && prefix) {
        bool is_const = text[--prefix] == 'k';
        if (is_const && (!prefix || text[--prefix] != '*'))
            return NULL;
        dtype = pointer_dtype(ctx, dtype, is_const);
    }
    return dtype;
}

const DType *element_dtype(const DType *dtype)
{
    return dtype->kind == DTYPE_BLOCK ? dtype->element : dtype;
}

Type stored_type(const DType *dtype)
{
    if (dtype->kind != DTYPE_POINTER)
        return scalar_type(dtype->scalar);
    return pointer_type(dtype->element->scalar == TY_PTR ? TY_U64 : dtype->element->scalar);
}

bool dtype_equal(const DType *a, const DType *b)
{
    return a == b || (a->kind == b->kind && a->element && a->is_const == b->is_const &&
                      shape_equal(a->shape, b->shape) && dtype_equal(a->element, b->element));
}

bool is_number_dtype(const DType *dtype)
{
    return dtype->kind <= DTYPE_FLOAT;
}

bool is_integer_dtype(const DType *dtype)
{
    return dtype->kind <= DTYPE_INT;
}

bool is_signed_dtype(const DType *dtype)
{
    return dtype->kind == DTYPE_INT && scalar_is_signed(dtype->scalar);
}

bool is_fp8_dtype(const DType *dtype)
{
    return dtype->kind == DTYPE_FLOAT && dtype_bits(dtype) == 8;
}

bool is_emulated_dtype(const DType *dtype)
{
    return dtype->kind == DTYPE_FLOAT && !scalar_is_float(dtype->scalar);
}

int dtype_bits(const DType *dtype)
{
    return dtype->kind == DTYPE_VOID ? 0 : scalar_bits(dtype->scalar);
}

Integer dtype_min(const DType *integer)
{
    return is_signed_dtype(integer) ? -dtype_max(integer) - 1 : 0;
}

Integer dtype_max(const DType *integer)
{
    return ((Integer)1 << (dtype_bits(integer) - is_signed_dtype(integer))) - 1;
}

/* As in C, but with no widening to 32 bits first. */
static const DType *promote_integers(const DType *a, const DType *b)
{
    if (dtype_bits(a) != dtype_bits(b))
        return dtype_bits(a) > dtype_bits(b) ? a : b;
    return is_signed_dtype(a) ? b : a;
}

const DType *promote_numbers(const DType *a, const DType *b)
{
    static const Scalar dominant[] = {TY_F64, TY_F32, TY_F16};
    if (a == b)
        return a;
    for (int i = 0; i < COUNT_OF(dominant); i++)
        if (a->scalar == dominant[i] || b->scalar == dominant[i])
            return number_dtype(dominant[i]);
    if (a->scalar == TY_BF16 || b->scalar == TY_BF16)
        return number_dtype(TY_F32);
    if (is_fp8_dtype(a) && is_fp8_dtype(b))
        return number_dtype(TY_F16);
    return is_integer_dtype(a) && is_integer_dtype(b) ? promote_integers(a, b) : NULL;
}

bool shape_equal(Shape a, Shape b)
{
    return a.rank == b.rank && !memcmp(a.extents, b.extents, (size_t)a.rank * sizeof a.extents[0]);
}

int64_t shape_elements(Shape shape)
{
    int64_t elements = 1;
    for (int i = 0; i < shape.rank; i++)
        if (__builtin_mul_overflow(elements, shape.extents[i], &elements))
            return INT64_MAX;
    return elements;
}

const char *shape_text(Context *ctx, Shape shape)
{
    Text text = {.ctx = ctx};
    text_add(&text, "[");
    for (int i = 0; i < shape.rank; i++)
        text_printf(&text, "%s%d", i ? ", " : "", shape.extents[i]);
    text_add(&text, "]");
    return text_string(&text);
}

const char *dtype_text(Context *ctx, const DType *dtype)
{
    if (!dtype->element)
        return dtype->name;
    const char *element = dtype_text(ctx, dtype->element);
    if (dtype->kind == DTYPE_BLOCK)
        return format_string(ctx, "%s%s", element, shape_text(ctx, dtype->shape));
    return format_string(ctx, "%spointer<%s>", dtype->is_const ? "const_" : "", element);
}
