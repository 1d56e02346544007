/* The matrix product. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "front/builtin.h"
#include "front/describe.h"
#include "front/operators.h"
#include "front/tile.h"
#include "support/text.h"

enum { INPUT, OTHER, ACC, INPUT_PRECISION, ALLOW_TF32, MAX_IMPRECISE, OUT_DTYPE };
enum { SHORTEST_SPAN = 32 /* the products of one tensor-core instruction */ };
enum { MAX_TERMS = 3, TF32_DROPPED_BITS = 13 };

typedef enum { PRECISION_IEEE, PRECISION_TF32, PRECISION_TF32X3, PRECISION_BF16X3, PRECISION_BF16X6 } Precision;

static Precision read_precision(Call *call)
{
    static const Choice precisions[] = {
        {"ieee", PRECISION_IEEE},     {"tf32", PRECISION_TF32},     {"tf32x3", PRECISION_TF32X3},
        {"bf16x3", PRECISION_BF16X3}, {"bf16x6", PRECISION_BF16X6}, {NULL, PRECISION_TF32},
    };
    bool is_named = !is_none(call->args[INPUT_PRECISION]);
    if (is_named && !is_none(call->args[ALLOW_TF32]))
        reject_call(call, "only one of input_precision and allow_tf32 can be given");
    const char *given = is_named ? string_argument(call, INPUT_PRECISION) : call->ev->request->dot_precision;
    if (!given)
        return is_none(call->args[ALLOW_TF32]) || flag_argument(call, ALLOW_TF32) ? PRECISION_TF32 : PRECISION_IEEE;
    char *lower = duplicate(call->ev->ctx, given, strlen(given) + 1);
    for (char *letter = lower; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    call->args[INPUT_PRECISION] = new_string(call->ev, lower);
    return (Precision)choice_argument(call, INPUT_PRECISION, precisions);
}

static Shape product_shape(const Call *call, Shape a, Shape b)
{
    Context *ctx = call->ev->ctx;
    const char *fault = NULL;
    int last = a.rank - 1;
    if (a.rank < 2 || a.rank != b.rank)
        fault = "the operands must have equal ranks of 2 or more";
    else if (a.extents[last] != b.extents[last - 1])
        fault = "the inner dimensions differ";
    else if (memcmp(a.extents, b.extents, (size_t)(a.rank - 2) * sizeof a.extents[0]) != 0)
        fault = "the batch dimensions differ";
    if (fault)
        reject_call(call, "%s: %s times %s", fault, shape_text(ctx, a), shape_text(ctx, b));
    a.extents[last] = b.extents[last];
    return a;
}

static const DType *product_dtype(const Call *call, const DType *a, const DType *b)
{
    if (a != b && !(is_fp8_dtype(a) && is_fp8_dtype(b)))
        reject_call(call, "both operands must have the same type, not %s and %s", dtype_text(call->ev->ctx, a),
                    dtype_text(call->ev->ctx, b));
    if (a->kind != DTYPE_FLOAT && a->scalar != TY_I8)
        reject_argument(call, INPUT, "a tile of floats or of int8");
    if (a->scalar == TY_I8 || a->scalar == TY_F64)
        return number_dtype(a->scalar == TY_I8 ? TY_I32 : TY_F64);
    const DType *asked = number_dtype(TY_F32);
    if (!is_none(call->args[OUT_DTYPE]))
        asked = dtype_argument(call, OUT_DTYPE);
    else if (is_tile(call->args[ACC]) && call->args[ACC]->dtype->scalar == TY_F16)
        asked = call->args[ACC]->dtype;
    if (asked->scalar != TY_BF16 && (a->scalar == TY_F32 || a->scalar == TY_BF16))
        return number_dtype(TY_F32);
    if (asked->scalar != TY_F16 && asked->scalar != TY_F32)
        reject_call(call, "out_dtype=%s is unsupported; use tl.float32 or tl.float16 and convert the result",
                    asked->spelling ? asked->spelling : dtype_text(call->ev->ctx, asked));
    return asked;
}

/* The IR has at most one batch axis. */
static Object *merge_batches(Evaluator *ev, Object *tile)
{
    Shape shape = tile_shape(tile);
    while (shape.rank > 3) {
        shape.extents[1] *= shape.extents[0];
        shape = remove_axis(shape, 0);
    }
    return reshape_tile(ev, tile, shape);
}

static Object *multiply(Evaluator *ev, Object *a, Object *b, Object *c, Attr attr)
{
    Value *args[] = {a->value, b->value, c->value};
    attr.tf32 &= a->dtype->scalar == TY_F32;
    return new_tile(ev, build(&ev->b, OP_DOT, c->value->type, 3, args, &attr), c->dtype);
}

static Object *is_finite(Evaluator *ev, Object *x)
{
    return tile_binary(ev, OPER_LT, apply_lanewise(ev, OP_ABS, x->dtype, &x, NULL), new_float(ev, INFINITY));
}

/* An fp32 tile rounded to its leading bits; cut short instead where rounding up would overflow. */
static Object *leading_part(Evaluator *ev, Object *x, int dropped_bits)
{
    const DType *bits_dtype = number_dtype(TY_I32);
    Object *bits = reinterpret(ev, x, bits_dtype), *kept = new_int(ev, -(1 << dropped_bits));
    Object *raised = tile_binary(ev, OPER_ADD, bits, new_int(ev, 1 << (dropped_bits - 1)));
    Object *rounded = reinterpret(ev, tile_binary(ev, OPER_BIT_AND, raised, kept), x->dtype);
    Object *cut = reinterpret(ev, tile_binary(ev, OPER_BIT_AND, bits, kept), x->dtype);
    Object *was_finite = is_finite(ev, x), *stays_finite = is_finite(ev, rounded);
    return tile_select(ev, tile_binary(ev, OPER_AND, stays_finite, was_finite), rounded, cut);
}

/* Split each operand into terms that the tensor cores take exactly, and sum the products that matter, smallest first.
 */
static Object *multiply_in_terms(Evaluator *ev, Object *const *operands, Precision precision)
{
    int count = precision == PRECISION_BF16X6 ? 3 : 2;
    bool is_tf32 = precision == PRECISION_TF32X3;
    Object *terms[2][MAX_TERMS];
    for (int side = 0; side < 2; side++) {
        Object *rest = operands[side];
        for (int i = 0; i < count; i++) {
            Object *term = i < count - 1 ? leading_part(ev, rest, is_tf32 ? TF32_DROPPED_BITS : 16) : rest;
            terms[side][i] = is_tf32 ? term : convert_to(ev, term, TY_BF16);
            rest = tile_binary(ev, OPER_SUB, rest, term);
        }
    }
    Object *sum = zero_tile(ev, operands[ACC]->dtype, tile_shape(operands[ACC]));
    for (int order = count - 1; order > 0; order--)
        for (int i = 0; i <= order; i++)
            sum = multiply(ev, terms[0][i], terms[1][order - i], sum, (Attr){.tf32 = true});
    /* An infinite operand makes the small terms NaN, and the leading product alone decides. */
    sum = tile_select(ev, is_finite(ev, sum), sum, new_float(ev, 0));
    sum = multiply(ev, terms[0][0], terms[1][0], sum, (Attr){.tf32 = true});
    /* Tensor cores round their sums towards zero, which would undo the gain over a long loop. */
    return apply_lanewise(ev, OP_ADD, sum->dtype, (Object *[]){operands[ACC], sum}, &(Attr){.rounding = ROUND_NEAREST});
}

/* Tensor cores sum products of fp8 with fewer bits than fp32 has. How many they may sum so, or 0 for any number. */
static int read_span(const Call *call, const Object *a)
{
    if (!is_fp8_dtype(a->dtype) || is_none(call->args[MAX_IMPRECISE]))
        return 0;
    int depth = tile_shape(a).extents[tile_rank(a) - 1], span = int_argument(call, MAX_IMPRECISE);
    if (span > depth)
        reject_call(call, "max_num_imprecise_acc (%d) must be at most K (%d)", span, depth);
    return span < 1 ? 1 : span;
}

static Object *dot(Call *call)
{
    Evaluator *ev = call->ev;
    Object *a = tile_argument(call, INPUT), *b = tile_argument(call, OTHER);
    Shape shape = product_shape(call, tile_shape(a), tile_shape(b));
    const DType *dtype = product_dtype(call, a->dtype, b->dtype);
    Precision precision = read_precision(call);
    Object *c = is_none(call->args[ACC]) ? zero_tile(ev, dtype, shape) : tile_argument(call, ACC);
    if (c->dtype != dtype || !shape_equal(tile_shape(c), shape))
        reject_argument(call, ACC, format_string(ev->ctx, "a tile of %s%s", dtype->name, shape_text(ev->ctx, shape)));
    Attr attr = {.tf32 = precision == PRECISION_TF32, .span = read_span(call, a)};
    /* Products of fp16 are exact. */
    bool is_too_coarse = attr.span && (attr.span < SHORTEST_SPAN || dtype->scalar != TY_F32);
    if (is_too_coarse || is_emulated_dtype(a->dtype) || is_emulated_dtype(b->dtype)) {
        a = convert_to(ev, a, TY_F16);
        b = convert_to(ev, b, TY_F16);
    }
    Object *operands[] = {a, b, c};
    for (int i = 0; i < 3; i++)
        operands[i] = merge_batches(ev, operands[i]);
    if (a->dtype->scalar == TY_F32 && precision >= PRECISION_TF32X3)
        return reshape_tile(ev, multiply_in_terms(ev, operands, precision), shape);
    return reshape_tile(ev, multiply(ev, operands[0], operands[1], operands[2], attr), shape);
}

/* For the prelude, which has checked the operands. */
static Object *block_scaled(Call *call)
{
    Value *args[5];
    for (int i = 0; i < COUNT_OF(args); i++)
        args[i] = tile_argument(call, i)->value;
    Value *marked = build(&call->ev->b, OP_BLOCK_SCALED, args[0]->type, COUNT_OF(args), args, NULL);
    return new_tile(call->ev, marked, call->args[0]->dtype);
}

const Builtin dot_builtins[] = {
    {"tl.dot", "input other acc? input_precision? allow_tf32? max_num_imprecise_acc? out_dtype?", dot, 0},
    {"_block_scaled", "product a b a_scales b_scales", block_scaled, 0},
    {0},
};
