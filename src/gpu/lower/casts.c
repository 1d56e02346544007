/* CAST, for the pairs of types that legalisation leaves. */
#include "gpu/lower/arithmetic.h"

static const char *rounding_of(const Inst *inst)
{
    static const char *const names[] = {".rn", ".rn", ".rz", ".rm", ".rp"};
    return names[inst->attr.rounding];
}

static Reg *from_float(Lowering *l, const Inst *inst, Scalar from, Scalar to, Reg *x)
{
    Code *c = l->code;
    if (from == TY_BF16 && to == TY_F32 && x->whole)
        return x->part ? and_constant(c, x->whole, 0xFFFF0000)
                       : compute(c, B32, "shl.b32", x->whole, literal(c, B32, 16), NULL);
    if (scalar_is_float(to)) {
        const char *rounding = scalar_bits(to) < scalar_bits(from) ? rounding_of(inst) : "";
        return compute(c, width_of(to), spell(c, "cvt%s.%s.%s", rounding, type_suffix(to), type_suffix(from)), x, NULL,
                       NULL);
    }
    const char *text =
        spell(c, "cvt.rzi.%c%d.%s", scalar_is_signed(to) ? 's' : 'u', scalar_bits(to), type_suffix(from));
    Reg *number = compute(c, width_of(to), text, x, NULL, NULL);
    /* With 64 bits on either side, the hardware turns NaN into the sign bit. */
    if (from == TY_F64 || scalar_bits(to) == 64)
        number = choose(c, lower_comparison(l, OP_EQ, from, x, x), number, constant(c, number->width, 0));
    return number;
}

static Reg *cast_element(Lowering *l, const Inst *inst, Scalar from, Scalar to, Reg *x)
{
    Code *c = l->code;
    if (to == TY_I1)
        return lower_comparison(l, OP_NE, from, x, constant(c, x->width, 0));
    if (from == TY_I1)
        return choose(c, x, constant(c, width_of(to), 1), constant(c, width_of(to), 0));
    if (scalar_is_float(from))
        return from_float(l, inst, from, to, x);
    if (scalar_is_float(to))
        return compute(c, width_of(to), spell(c, "cvt%s.%s.%s", rounding_of(inst), type_suffix(to), type_suffix(from)),
                       extended(l, x, from), NULL, NULL);
    x = scalar_bits(to) > 8 ? extended(l, x, from) : x;
    /* A high word that ptxas knows to be zero drops out of sums and products. */
    bool may_be_negative = scalar_is_signed(from) && (x->is_constant || x->ones >> (width_bits(x->width) - 1));
    return resize(c, x, width_of(to), may_be_negative);
}

Reg *widen_fp8_pair(Code *c, Scalar from, Reg *bytes)
{
    return compute(c, B32, spell(c, "cvt.rn.f16x2.%sx2", type_suffix(from)), bytes, NULL, NULL);
}

/* Conversions that the hardware does two at a time. The first operand goes to the high half. */
static Reg *cast_pair(Lowering *l, const Inst *inst, Scalar from, Scalar to, Reg *const *pair)
{
    Code *c = l->code;
    if (to == TY_F16 && from != TY_F32)
        return widen_fp8_pair(c, from, resize(c, pack(c, 1, 2, pair), B16, false));
    if (scalar_bits(to) == 16)
        return compute(c, B32, spell(c, "cvt%s.%sx2.f32", rounding_of(inst), type_suffix(to)), pair[1], pair[0], NULL);
    Reg *bytes = compute(c, B16, spell(c, "cvt.rn.satfinite.%sx2.f32", type_suffix(to)), pair[1], pair[0], NULL);
    return resize(c, bytes, B32, false);
}

/* ---- From bytes. The hardware's conversion of them is slow, but a byte can be set into a float's fraction. ---- */

/* Two bytes as the halves of a word, each under `high`, or under its own sign if that is NULL. */
static Reg *spread_bytes(Code *c, Reg *const *pair, uint32_t flip, Reg *high)
{
    bool is_packed = pair[0]->whole && pair[0]->whole == pair[1]->whole;
    Reg *word = is_packed ? pair[0]->whole : pack(c, 1, 2, pair);
    uint64_t selector = 0;
    for (int i = 0; i < 2; i++) {
        uint64_t part = (uint64_t)(is_packed ? pair[i]->part : i);
        selector |= (part | (high ? 4 : part | 8) << 4) << 8 * i;
    }
    word = flip ? compute(c, B32, "xor.b32", word, literal(c, B32, flip), NULL) : word;
    return compute(c, B32, "prmt.b32", word, high ? high : word, literal(c, B32, selector));
}

static Reg *twice(Code *c, uint32_t half)
{
    return constant(c, B32, half << 16 | half);
}

static Reg *widen_byte_pair(Code *c, bool is_signed, Scalar to, Reg *const *pair)
{
    enum { F16_1024 = 0x6400, BF16_128 = 0x4300, BF16_ONE = 0x3F80, BF16_256 = 0x4380, SIGN = 0x8000 };
    if (to == TY_F16) {
        Reg *biased = spread_bytes(c, pair, is_signed ? 0x80808080 : 0, constant(c, B32, F16_1024 >> 8));
        return compute(c, B32, "sub.rn.f16x2", biased, twice(c, F16_1024 + (is_signed ? 128 : 0)), NULL);
    }
    if (to != TY_BF16)
        return spread_bytes(c, pair, 0, is_signed ? NULL : constant(c, B32, 0));
    /* The fraction holds seven bits. The eighth, left in the exponent, turns 128 into 256. */
    Reg *word = spread_bytes(c, pair, 0, constant(c, B32, BF16_128 >> 8));
    Reg *low = and_constant(c, word, 0xFF7FFF7F), *top = and_constant(c, word, 0xFF80FF80);
    if (!is_signed)
        top = compute(c, B32, "fma.rn.bf16x2", top, twice(c, BF16_ONE), twice(c, BF16_256 | SIGN));
    return compute(c, B32, "fma.rn.bf16x2", top, twice(c, BF16_ONE | (is_signed ? SIGN : 0)), low);
}

static Reg *byte_to_fp32(Code *c, bool is_signed, Reg *byte)
{
    enum { TWO_TO_23 = 0x4B000000 };
    Reg *word = byte->whole ? byte->whole : byte;
    word = is_signed ? compute(c, B32, "xor.b32", word, literal(c, B32, 0x80808080), NULL) : word;
    Reg *biased =
        compute(c, B32, "prmt.b32", word, constant(c, B32, TWO_TO_23), literal(c, B32, 0x7440U | (unsigned)byte->part));
    return compute(c, B32, "sub.rn.f32", biased, constant(c, B32, TWO_TO_23 + (is_signed ? 128 : 0)), NULL);
}

Tile lower_cast(Lowering *l, const Inst *inst, const Tile *operand)
{
    Scalar from = inst->args[0]->type.scalar, to = inst->results[0]->type.scalar;
    int count = register_count(&operand->layout);
    bool from_byte = from == TY_I8 || from == TY_U8;
    /* Converting straight to fp16 is several times slower. What fp32 cannot hold is out of fp16's range anyway. */
    Tile widened;
    if (to == TY_F16 && scalar_is_int(from) && !from_byte && scalar_bits(from) <= 32) {
        widened = blank_tile(l, &operand->layout);
        for (int i = 0; i < count; i++)
            widened.regs[i] = cast_element(l, inst, from, TY_F32, operand->regs[i]);
        operand = &widened;
        from = TY_F32;
    }
    bool has_fp8 = from == TY_F8E4M3 || from == TY_F8E5M2 || to == TY_F8E4M3 || to == TY_F8E5M2;
    bool halves = from == TY_F32 && (to == TY_F16 || to == TY_BF16) && inst->attr.rounding <= ROUND_ZERO;
    Tile result = blank_tile(l, &operand->layout);
    for (int i = 0; i < count; i++) {
        Reg *pair[] = {operand->regs[i & ~1], operand->regs[min_int(i | 1, count - 1)]};
        if (from_byte && scalar_bits(to) == 16 && (scalar_is_float(to) || pair[0]->whole)) {
            result.regs[i] = unpack(l->code, 2, widen_byte_pair(l->code, from == TY_I8, to, pair), i & 1);
        } else if (from_byte && to == TY_F32) {
            result.regs[i] = byte_to_fp32(l->code, from == TY_I8, operand->regs[i]);
        } else if (has_fp8 || (halves && count > 1)) {
            result.regs[i] = unpack(l->code, scalar_bytes(to), cast_pair(l, inst, from, to, pair), i & 1);
        } else {
            result.regs[i] = cast_element(l, inst, from, to, operand->regs[i]);
        }
    }
    return result;
}
