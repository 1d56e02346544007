/* Quantised weights are small integers that become 16-bit floats. The hardware converts slowly and one at a time. But
 * an integer set into the fraction of 1024 in fp16, or of 128 in bf16, is added to it, and a subtraction then takes off
 * both that and the zero point. Each of these steps works on two elements at once, and all are exact. */
#include "analysis/facts.h"
#include "gpu/prepare/prepare.h"
#include "ir/eval.h"
#include "ir/rewrite.h"

enum { MAX_DEPTH = 8, EXACT_IN_FP32 = 1 << 24 };

typedef struct {
    Rewriter *r;
    Schedule *s;
    const ValueFacts *facts;
    Scalar half; /* that is being made */
} Decoder;

static const Range NOT_WHOLE = {INT64_MIN, INT64_MAX};

static bool is_half(Scalar scalar)
{
    return scalar == TY_F16 || scalar == TY_BF16;
}

/* The power of two whose last place is worth 1. The type holds all integers up to twice that. */
static int64_t magic_number(Scalar half)
{
    return half == TY_F16 ? 1024 : 128;
}

static bool is_within(Range range, int64_t low, int64_t high)
{
    return range.low >= low && range.high <= high;
}

static bool is_exact_in(Range range, Scalar scalar)
{
    int64_t limit = is_half(scalar) ? 2 * magic_number(scalar) : scalar == TY_F32 ? EXACT_IN_FP32 : -1;
    return is_within(range, -limit, limit);
}

/* ---- Whole numbers, held as integers or as floats ---- */

static Range range_of_float_constant(Scalar scalar, uint64_t bits)
{
    double number = element_as_double(scalar, bits);
    bool is_whole = number >= -EXACT_IN_FP32 && number <= EXACT_IN_FP32 && number == (double)(int64_t)number;
    /* Minus zero is no integer. */
    return is_whole && (number != 0 || !bits) ? (Range){(int64_t)number, (int64_t)number} : NOT_WHOLE;
}

static Range range_of_sum(Op op, Range a, Range b)
{
    return op == OP_ADD ? (Range){a.low + b.low, a.high + b.high} : (Range){a.low - b.high, a.high - b.low};
}

static Range whole_range(const Decoder *d, const Value *value, int depth)
{
    Scalar scalar = value->type.scalar;
    const Inst *def = value->def;
    uint64_t bits;
    if (!scalar_is_float(scalar))
        return scalar == TY_I1 ? NOT_WHOLE : d->facts[value->id].range;
    Range range = NOT_WHOLE;
    if (constant_bits(value, &bits)) {
        range = range_of_float_constant(scalar, bits);
    } else if (def && depth && (def->op == OP_CAST || has_flag(def, VIEW))) {
        range = whole_range(d, def->args[0], depth - 1);
    } else if (def && depth && (def->op == OP_ADD || def->op == OP_SUB) && def->attr.rounding <= ROUND_NEAREST) {
        Range a = whole_range(d, def->args[0], depth - 1), b = whole_range(d, def->args[1], depth - 1);
        if (is_exact_in(a, scalar) && is_exact_in(b, scalar))
            range = range_of_sum(def->op, a, b);
    }
    return is_exact_in(range, scalar) ? range : NOT_WHOLE;
}

static Range range_of(const Decoder *d, const Value *value)
{
    return whole_range(d, value, MAX_DEPTH);
}

/* The low 16 bits of a whole number. A mask is applied to those, where it serves two elements. */
static Value *low_bits(const Decoder *d, const Value *value)
{
    Builder *b = &d->r->b;
    const Inst *def = value->def;
    Type type = with_scalar(value->type, TY_U16);
    Range range = range_of(d, value);
    int64_t mask;
    if (range.low == range.high)
        return build_int(b, type, range.low);
    if (def && has_flag(def, VIEW)) {
        Value *operand = low_bits(d, def->args[0]);
        return build(b, def->op, type, 1, &operand, &def->attr);
    }
    if (scalar_is_float(value->type.scalar)) {
        Value *first = low_bits(d, def->args[0]);
        return def->op == OP_CAST ? first : build_binary(b, def->op, first, low_bits(d, def->args[1]));
    }
    if (defined_by(value, OP_AND) && scalar_bits(value->type.scalar) > 8 && constant_int(def->args[1], &mask))
        return build_with_int(b, OP_AND, build_cast(b, rewritten(d->r, def->args[0]), TY_U16), mask);
    return build_cast(b, rewritten(d->r, value), TY_U16);
}

/* ---- As halves ---- */

static Value *arithmetic(const Decoder *d, Op op, Value *x, Value *y)
{
    Builder *b = &d->r->b;
    if (d->half == TY_F16 || has(d->s->target, HAS_BF16_ARITHMETIC))
        return build(b, op, x->type, 2, (Value *[]){x, y}, &(Attr){.rounding = ROUND_NEAREST});
    Value *neutral = build_float(b, x->type, op == OP_SUB ? -1 : -0.0);
    return build(b, OP_FMA, x->type, 3, op == OP_SUB ? (Value *[]){y, neutral, x} : (Value *[]){x, y, neutral}, NULL);
}

static bool fits_fraction(const Decoder *d, Range range)
{
    return is_within(range, 0, magic_number(d->half) - 1);
}

/* The magic number plus `value` plus `addend`, which together must fit the fraction. */
static Value *biased(const Decoder *d, const Value *value, int64_t addend)
{
    Builder *b = &d->r->b;
    Type type = with_scalar(value->type, d->half);
    Value *fraction = build_with_int(b, OP_ADD, low_bits(d, value), addend);
    Value *magic = build_bitcast(b, build_int(b, type, magic_number(d->half)), fraction->type);
    return build_bitcast(b, build_binary(b, OP_OR, fraction, magic), type);
}

static const Value *before_casts(const Decoder *d, const Value *value)
{
    while (defined_by(value, OP_CAST) && is_exact_in(range_of(d, value->def->args[0]), value->type.scalar))
        value = value->def->args[0];
    return value;
}

/* `value` plus `addend`, or NULL. */
static Value *by_magic(const Decoder *d, const Value *value, int64_t addend)
{
    Range range = range_of(d, value);
    int64_t lift = range.low < 0 ? -range.low : 0, bias = magic_number(d->half) + lift - addend;
    if (!fits_fraction(d, (Range){range.low + lift, range.high + lift}) || !is_exact_in((Range){bias, bias}, d->half))
        return NULL;
    Value *sum = biased(d, value, lift);
    return arithmetic(d, OP_SUB, sum, build_int(&d->r->b, sum->type, bias));
}

static bool may_wrap(const Inst *sum, Range a, Range b)
{
    Range full = full_range(sum->results[0]->type.scalar);
    return !is_within(range_of_sum(sum->op, a, b), sum->results[0]->type.scalar == TY_U64 ? 0 : full.low, full.high);
}

static Value *difference_by_magic(const Decoder *d, const Inst *sum)
{
    Range a = range_of(d, sum->args[0]), b = range_of(d, sum->args[1]);
    if (!is_exact_in(a, d->half) || !is_exact_in(b, d->half) || may_wrap(sum, a, b))
        return NULL;
    if (b.low == b.high)
        return by_magic(d, sum->args[0], sum->op == OP_ADD ? b.low : -b.low);
    if (sum->op != OP_SUB || !fits_fraction(d, a) || !fits_fraction(d, b))
        return NULL;
    Value *first = biased(d, sum->args[0], 0);
    return arithmetic(d, OP_SUB, first, biased(d, sum->args[1], 0));
}

/* A whole number as a half, or NULL if there is no quick way. */
static Value *decoded(const Decoder *d, const Value *value)
{
    if (!is_exact_in(range_of(d, value), d->half))
        return NULL;
    value = before_casts(d, value);
    bool is_sum = defined_by(value, OP_ADD) || defined_by(value, OP_SUB);
    Value *result = is_sum ? difference_by_magic(d, value->def) : NULL;
    return result ? result : by_magic(d, value, 0);
}

/* The half of which an fp32 tile is made, or NULL. */
static Value *before_widening(const Decoder *d, const Value *value)
{
    const Inst *def = value->def;
    if (def && has_flag(def, VIEW)) {
        Value *half = before_widening(d, def->args[0]);
        return half ? build(&d->r->b, def->op, with_scalar(value->type, d->half), 1, &half, &def->attr) : NULL;
    }
    return defined_by(value, OP_CAST) && def->args[0]->type.scalar == d->half ? rewritten(d->r, def->args[0]) : NULL;
}

/* In fp32 the product of a half and such a number is exact, so multiplying halves rounds in the same way. */
static Value *scaled_in_halves(const Decoder *d, const Value *value)
{
    const Inst *product = value->type.scalar == TY_F32 ? defined_by(value, OP_MUL) : NULL;
    for (int i = 0; product && product->attr.rounding <= ROUND_NEAREST && i < 2; i++) {
        Value *scale = before_widening(d, product->args[1 - i]), *weight = scale ? decoded(d, product->args[i]) : NULL;
        if (weight)
            return arithmetic(d, OP_MUL, weight, scale);
    }
    return NULL;
}

static Value *quick_halves(const Decoder *d, const Inst *inst)
{
    if (inst->attr.rounding > ROUND_NEAREST || !allows(d->s, USE_PACKED_DECODING))
        return NULL;
    Value *result = decoded(d, inst->results[0]);
    return result || inst->op != OP_CAST ? result : scaled_in_halves(d, inst->args[0]);
}

/* An arbitrary int32 takes several more steps, so as to be rounded only once. */
static Value *bf16_through_fp32(const Decoder *d, const Inst *cast)
{
    const Value *x = cast->args[0];
    if (cast->op != OP_CAST || d->half != TY_BF16 || !scalar_is_int(x->type.scalar) ||
        scalar_bits(x->type.scalar) <= 8 || !is_exact_in(range_of(d, x), TY_F32))
        return NULL;
    Value *wide = build_cast(&d->r->b, rewritten(d->r, x), TY_F32);
    return build(&d->r->b, OP_CAST, cast->results[0]->type, 1, &wide, &cast->attr);
}

static bool makes_halves(const Inst *inst)
{
    return (inst->op == OP_CAST || inst->op == OP_ADD || inst->op == OP_SUB) && inst->results[0]->type.rank &&
           is_half(inst->results[0]->type.scalar);
}

static bool decode_inst(Rewriter *r, Inst *inst)
{
    if (!makes_halves(inst))
        return false;
    Decoder d = *(const Decoder *)r->data;
    d.r = r;
    d.half = inst->results[0]->type.scalar;
    Value *result = quick_halves(&d, inst);
    if (result)
        decide(d.s, USE_PACKED_DECODING, inst->loc, NULL, NULL);
    else
        result = bf16_through_fp32(&d, inst);
    if (result)
        rewrite_as(r, inst->results[0], result);
    return result;
}

static bool converts_integers(const Inst *inst)
{
    return inst->op == OP_CAST && inst->results[0]->type.rank && scalar_is_float(inst->results[0]->type.scalar) &&
           scalar_is_int(inst->args[0]->type.scalar);
}

void decode_small_integers(Kernel *kernel, Schedule *s)
{
    if (any_inst(kernel->body, converts_integers) && any_inst(kernel->body, makes_halves))
        rewrite_kernel(kernel, decode_inst, &(Decoder){.s = s, .facts = analyze_facts(kernel)});
}
