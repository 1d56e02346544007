/* Element-wise instructions. Legalisation has left only those that the target has for the type. */
#include "gpu/lower/arithmetic.h"
#include "support/floats.h"

const char *type_suffix(Scalar scalar)
{
    static const char *const suffixes[TY_COUNT] = {
        [TY_I1] = "pred",     [TY_I8] = "s32",      [TY_I16] = "s16",   [TY_I32] = "s32",
        [TY_I64] = "s64",     [TY_U8] = "u32",      [TY_U16] = "u16",   [TY_U32] = "u32",
        [TY_U64] = "u64",     [TY_PTR] = "u64",     [TY_F16] = "f16",   [TY_F32] = "f32",
        [TY_F8E4M3] = "e4m3", [TY_F8E5M2] = "e5m2", [TY_BF16] = "bf16", [TY_F64] = "f64",
    };
    return suffixes[scalar];
}

Reg *extended(Lowering *l, Reg *x, Scalar scalar)
{
    if (scalar == TY_U8)
        return and_constant(l->code, x, 0xFF);
    if (scalar != TY_I8)
        return x;
    return x->is_constant ? constant(l->code, B32, (uint64_t)sign_extend(x->bits, 8))
                          : compute(l->code, B32, "cvt.s32.s8", x, NULL, NULL);
}

Reg *lower_comparison(Lowering *l, Op op, Scalar scalar, Reg *x, Reg *y)
{
    Code *c = l->code;
    if (scalar == TY_I1 && (op == OP_LT || op == OP_LE))
        return (op == OP_LT ? both : either)(c, negation(c, x), y);
    if (scalar == TY_I1)
        return compute(c, PRED, "xor.pred", op == OP_EQ ? negation(c, x) : x, y, NULL);
    x = extended(l, x, scalar);
    y = extended(l, y, scalar);
    Reg *decided = scalar_is_int(scalar) && (op == OP_LT || op == OP_LE) ? decided_order(c, x, y, op == OP_LE) : NULL;
    if (decided)
        return decided;
    const char *test = op == OP_NE && scalar_is_float(scalar) ? "neu" : op_info[op].text;
    return compute(c, PRED, spell(c, "setp.%s.%s", test, type_suffix(scalar)), x, y, NULL);
}

/* ---- Integers ---- */

/* The hardware clamps a count of 32 bits to the width. */
static Reg *shift_count(Lowering *l, Reg *count, Scalar scalar)
{
    if (scalar_bits(scalar) == 8)
        return and_constant(l->code, count, 0xFF);
    if (count->width == B64 && count->ones >> 32)
        count = compute(l->code, B64, "min.u64", count, literal(l->code, B64, 64), NULL);
    return resize(l->code, count, B32, false);
}

static Reg *integer_shift(Lowering *l, Op op, Scalar scalar, Reg *x, Reg *y)
{
    Code *c = l->code;
    Reg *count = shift_count(l, y, scalar);
    bool is_small = count->is_constant && count->bits < (uint64_t)width_bits(x->width);
    if (op == OP_SHL)
        return is_small ? shift_by(c, x, (int)count->bits)
                        : compute(c, x->width, spell(c, "shl.b%d", width_bits(x->width)), x, count, NULL);
    x = extended(l, x, scalar);
    Reg *result = compute(c, x->width, spell(c, "shr.%s", type_suffix(scalar)), x, count, NULL);
    if (x->width == B32) {
        result->shifted = x;
        result->distance = count;
    }
    return result;
}

static Reg *bitwise(Lowering *l, Op op, Reg *x, Reg *y)
{
    Code *c = l->code;
    if (x->width == PRED)
        return op == OP_XOR ? compute(c, PRED, "xor.pred", x, y, NULL) : (op == OP_AND ? both : either)(c, x, y);
    if (op == OP_AND && y->is_constant)
        return and_constant(c, x, y->bits);
    return compute(c, x->width, spell(c, "%s.b%d", op_info[op].text, width_bits(x->width)), x, y, NULL);
}

static Reg *integer_op(Lowering *l, Op op, Scalar scalar, Reg *x, Reg *y)
{
    Code *c = l->code;
    switch (op) {
    case OP_ADD: return int_add(c, x, y);
    case OP_SUB: return int_sub(c, x, y);
    case OP_MUL: return int_mul(c, x, y);
    case OP_NEG: return int_sub(c, constant(c, x->width, 0), x);
    case OP_AND:
    case OP_OR:
    case OP_XOR: return bitwise(l, op, x, y);
    case OP_SHL:
    case OP_SHR: return integer_shift(l, op, scalar, x, y);
    case OP_CLZ:
    case OP_POPCOUNT: {
        const char *text = spell(c, "%s.b%d", op == OP_CLZ ? "clz" : "popc", scalar_bits(scalar));
        return resize(c, compute(c, B32, text, x, NULL, NULL), x->width, false);
    }
    default:
        if (op == OP_ABS && !scalar_is_signed(scalar))
            return x;
        y = y ? extended(l, y, scalar) : NULL;
        return compute(c, x->width,
                       spell(c, "%s.%s", op == OP_MULHI ? "mul.hi" : op_info[op].text, type_suffix(scalar)),
                       extended(l, x, scalar), y, NULL);
    }
}

static bool fills_word(Reg *const *elements, int count)
{
    bool fills = true;
    for (int i = 0; i < count; i++)
        fills &= elements[0]->whole ? elements[i]->whole == elements[0]->whole && elements[i]->part == i
                                    : elements[i]->is_constant;
    return fills;
}

/* Narrow elements that came packed, as quantized weights do, are masked and shifted a word at a time. Gives the word
 * that holds element `i` of the result, or NULL. */
static Reg *packed_integer_op(Lowering *l, Op op, Scalar scalar, const Tile *operands, int i)
{
    Code *c = l->code;
    int bits = scalar_bits(scalar), count = bits == 8 ? 4 : 2, first = i - i % count;
    bool is_shift = op == OP_SHL || (op == OP_SHR && !scalar_is_signed(scalar));
    if ((bits != 8 && bits != 16) || register_count(&operands[0].layout) < count ||
        !(is_shift || op == OP_AND || op == OP_OR || op == OP_XOR))
        return NULL;
    Reg *const *xs = operands[0].regs + first, *const *ys = operands[1].regs + first;
    bool is_packed = xs[0]->whole && fills_word(xs, count);
    bool masks_halves = bits == 16 && !is_shift && ys[0]->is_constant;
    if (!(is_packed || masks_halves) || !fills_word(ys, count))
        return NULL;
    Reg *y = pack(c, bits / 8, count, ys);
    if (op == OP_AND && !is_packed && y->is_constant)
        return and_constant(c, pack_fields(c, xs, ys[0]->bits | ys[1]->bits), y->bits);
    if (op == OP_OR && y->is_constant)
        return or_constant(c, pack(c, bits / 8, count, xs), y->bits);
    if (!is_shift)
        return bitwise(l, op, pack(c, bits / 8, count, xs), y);
    uint64_t each = UINT32_MAX / low_mask(bits), distance = y->bits & low_mask(bits);
    if (!y->is_constant || y->bits != distance * each || distance >= (uint64_t)bits)
        return NULL;
    uint64_t kept = low_mask(bits - (int)distance) * each;
    if (op == OP_SHL)
        return shift_by(c, and_constant(c, xs[0]->whole, kept), (int)distance);
    return and_constant(c, shift_by(c, xs[0]->whole, -(int)distance), kept);
}

/* ---- Floats ---- */

static const char *float_opcode(Lowering *l, const Inst *inst, Scalar scalar)
{
    static const char *const roundings[] = {"rn", "rn", "rz", "rm", "rp"};
    const char *name = op_info[inst->op].text, *rounding = roundings[inst->attr.rounding];
    bool is_loose = inst->attr.rounding == ROUND_ANY;
    switch (inst->op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
        /* With no rounding named, ptxas may fuse. */
        return is_loose && l->schedule->options->fuse_products ? name : spell(l->code, "%s.%s", name, rounding);
    case OP_DIV: return is_loose && scalar == TY_F32 ? "div.full" : spell(l->code, "div.%s", rounding);
    case OP_SQRT: return is_loose && scalar == TY_F32 ? "sqrt.approx" : spell(l->code, "sqrt.%s", rounding);
    case OP_FMA: return spell(l->code, "fma.%s", rounding);
    case OP_RSQRT: return "rsqrt.approx";
    case OP_EXP2: return is_loose ? "ex2.approx.ftz" : "ex2.approx";
    case OP_LOG2: return inst->attr.moderate ? "lg2.approx.ftz" : "lg2.approx";
    case OP_ROUND: return spell(l->code, "cvt.%si.%s", rounding, type_suffix(scalar));
    case OP_MIN:
    case OP_MAX: return inst->attr.propagate_nan ? spell(l->code, "%s.NaN", name) : name;
    default: return name;
    }
}

/* The register bits along which the tile holds the very same registers. */
static uint32_t repeating_bits(const Tile *tile)
{
    uint32_t bits = tile->layout.registers;
    FOR_SUBSETS(index, tile->layout.registers)
        FOR_BITS(bit, index & bits)
            if (*element(tile, index) != *element(tile, index ^ bit))
                bits ^= bit;
    return bits;
}

/* What brings a divisor into the range where its reciprocal is a normal number. */
static Reg *scale_for(Code *c, Reg *y)
{
    Reg *size = compute(c, B32, "abs.f32", y, NULL, NULL);
    Reg *is_huge = compute(c, PRED, "setp.gt.f32", size, constant(c, B32, f32_to_bits(0x1p126F)), NULL);
    Reg *is_tiny = compute(c, PRED, "setp.lt.f32", size, constant(c, B32, f32_to_bits(0x1p-126F)), NULL);
    Reg *scale = choose(c, is_tiny, constant(c, B32, f32_to_bits(0x1p24F)), constant(c, B32, f32_to_bits(1)));
    return choose(c, is_huge, constant(c, B32, f32_to_bits(0.25F)), scale);
}

/* As div.full does it, but with one reciprocal for all that a divisor divides, and the scaling out of the way. */
static void divide_by_reciprocals(Code *c, const Tile *x, const Tile *y, const Tile *result)
{
    int count = register_count(&result->layout);
    Reg *any_scaled = truth(c, false);
    FOR_SUBSETS(index, y->layout.registers & ~repeating_bits(y))
        any_scaled = either(c, any_scaled,
                            compare(c, "ne.b", scale_for(c, *element(y, index)), constant(c, B32, f32_to_bits(1))));
    for (int i = 0; i < count; i++)
        result->regs[i] = variable_from(c, x->regs[i]);
    open_scope(c, SCOPE_DIVERGENT | SCOPE_COLD);
    for (int i = 0; i < count; i++)
        add_step(c, STEP_VALUE, NULL, "mul.rn.f32", 1, 3,
                 (Reg *[]){result->regs[i], result->regs[i], scale_for(c, y->regs[i])});
    add_if(c, any_scaled, close_scope(c), NULL);
    for (int i = 0; i < count; i++) {
        Reg *divisor = compute(c, B32, "mul.rn.f32", y->regs[i], scale_for(c, y->regs[i]), NULL);
        result->regs[i] = compute(c, B32, "mul.rn.f32", result->regs[i],
                                  compute(c, B32, "rcp.approx.ftz.f32", divisor, NULL, NULL), NULL);
    }
}

static bool takes_reciprocals(const Inst *division, const Tile *divisor)
{
    if (division->attr.division)
        return division->attr.division == DIVISION_BY_RECIPROCAL;
    return 1 << count_ones(repeating_bits(divisor)) >= DIVIDENDS_PER_RECIPROCAL && !divisor->regs[0]->is_constant;
}

static Reg *fused(Code *c, Reg *x, Reg *y, Reg *z)
{
    return compute(c, B32, "fma.rn.f32", x, y, z);
}

/* The hardware's approximation with no scaling around it, and to round to nearest, one step of Newton's method. */
static Reg *moderate_quotient(Code *c, Reg *x, Reg *y, bool is_refined)
{
    Reg *inverse = compute(c, B32, "rcp.approx.ftz.f32", y, NULL, NULL);
    Reg *guess =
        x->is_constant && x->bits == f32_to_bits(1) ? inverse : compute(c, B32, "mul.rn.f32", x, inverse, NULL);
    if (!is_refined)
        return guess;
    return fused(c, fused(c, compute(c, B32, "neg.f32", guess, NULL, NULL), y, x), inverse, guess);
}

static Reg *moderate_root(Code *c, Reg *x, bool is_refined)
{
    if (!is_refined)
        return compute(c, B32, "sqrt.approx.ftz.f32", x, NULL, NULL);
    Reg *inverse = compute(c, B32, "rsqrt.approx.ftz.f32", x, NULL, NULL);
    inverse = compute(c, B32, "min.NaN.f32", inverse, constant(c, B32, f32_to_bits(0x1p63F)), NULL); /* for zero */
    Reg *guess = compute(c, B32, "mul.rn.f32", x, inverse, NULL);
    Reg *residual = fused(c, compute(c, B32, "neg.f32", guess, NULL, NULL), guess, x);
    return fused(c, residual, compute(c, B32, "mul.rn.f32", inverse, constant(c, B32, f32_to_bits(0.5F)), NULL), guess);
}

static void moderate_op(Code *c, const Inst *inst, const Tile *operands, const Tile *result)
{
    bool is_refined = inst->attr.rounding == ROUND_NEAREST;
    for (int i = 0; i < register_count(&result->layout); i++)
        result->regs[i] = inst->op == OP_DIV
                              ? moderate_quotient(c, operands[0].regs[i], operands[1].regs[i], is_refined)
                              : moderate_root(c, operands[0].regs[i], is_refined);
}

static void float_op(Lowering *l, const Inst *inst, const Tile *operands, const Tile *result)
{
    Scalar scalar = inst->results[0]->type.scalar;
    int bytes = scalar_bytes(scalar);
    if (inst->attr.moderate && scalar == TY_F32 && (inst->op == OP_DIV || inst->op == OP_SQRT)) {
        moderate_op(l->code, inst, operands, result);
        return;
    }
    if (inst->op == OP_DIV && scalar == TY_F32 && inst->attr.rounding == ROUND_ANY &&
        takes_reciprocals(inst, &operands[1])) {
        divide_by_reciprocals(l->code, &operands[0], &operands[1], result);
        return;
    }
    Chain pair = {bytes == 2 && result->layout.registers, {lowest_bit(result->layout.registers)}};
    const char *text =
        spell(l->code, "%s.%s%s", float_opcode(l, inst, scalar), type_suffix(scalar), pair.count ? "x2" : "");
    FOR_SUBSETS(index, result->layout.registers & ~chain_mask(&pair, pair.count)) {
        Reg *words[3] = {0};
        for (int i = 0; i < inst->nargs; i++)
            words[i] = word_of(l, &operands[i], bytes, index, &pair, 0);
        set_word(l, result, bytes, index, &pair, 0,
                 compute(l->code, word_width(&pair, bytes), text, words[0], words[1], words[2]));
    }
}

/* Halves that came packed are chosen a word at a time. */
static Reg *select_element(Lowering *l, const Tile *operands, int i)
{
    Reg *const *condition = operands[0].regs, *x = operands[1].regs[i], *y = operands[2].regs[i];
    bool is_paired = x->width == B16 && x->whole && operands[0].layout.registers && condition[i] == condition[i ^ 1];
    if (!is_paired)
        return choose(l->code, condition[i], x, y);
    int first = i & ~1;
    Reg *x_pair = pack(l->code, 2, 2, operands[1].regs + first),
        *y_pair = pack(l->code, 2, 2, operands[2].regs + first);
    return unpack(l->code, 2, choose(l->code, condition[i], x_pair, y_pair), i & 1);
}

static bool fits_word(const Lowering *l, const Value *value)
{
    Range range = l->plan->facts[value->id].range;
    return value->type.scalar == TY_I64 && range.low >= INT32_MIN && range.high <= INT32_MAX;
}

static Reg *compare_elements(Lowering *l, const Inst *inst, Reg *x, Reg *y)
{
    if (fits_word(l, inst->args[0]) && fits_word(l, inst->args[1])) {
        Reg *x_word = resize(l->code, x, B32, true), *y_word = resize(l->code, y, B32, true);
        return lower_comparison(l, inst->op, TY_I32, x_word, y_word);
    }
    return lower_comparison(l, inst->op, inst->args[0]->type.scalar, x, y);
}

static Reg *divide_elements(Lowering *l, const Inst *inst, Reg *x, Reg *y)
{
    Scalar scalar = inst->args[0]->type.scalar;
    Reg *dividend = extended(l, x, scalar), *divisor = extended(l, y, scalar);
    return lower_division(l, inst, dividend, divisor);
}

/* Widened all at once, a large tile would take half of a thread's registers. So each element waits for its use. */
static Tile cast_when_needed(Lowering *l, const Inst *inst, const Tile *operand)
{
    int count = register_count(&operand->layout);
    Scalar from = inst->args[0]->type.scalar;
    if (2 * count < THREAD_REGISTERS || !scalar_is_float(from) || scalar_bytes(from) != 2 ||
        inst->results[0]->type.scalar != TY_F32 || l->plan->values[inst->results[0]->id].is_anchored)
        return lower_cast(l, inst, operand);
    Tile late = blank_tile(l, &operand->layout);
    for (int i = 0; i < count; i++)
        late.regs[i] = unhurried(l->code, operand->regs[i]);
    return lower_cast(l, inst, &late);
}

static Tile apply(Lowering *l, const Inst *inst, const Layout *layout, const Tile *operands)
{
    if (inst->op == OP_CAST)
        return cast_when_needed(l, inst, &operands[0]);

    Tile result = blank_tile(l, layout);
    const Type *type = &inst->args[0]->type;
    bool compares = is_comparison(inst->op);
    if (scalar_is_float(type->scalar) && !compares) {
        float_op(l, inst, operands, &result);
        return result;
    }
    for (int i = 0; i < register_count(layout); i++) {
        Reg *x = operands[0].regs[i], *y = inst->nargs > 1 ? operands[1].regs[i] : NULL;
        Reg *word = packed_integer_op(l, inst->op, type->scalar, operands, i);
        if (word)
            result.regs[i] = unpack(l->code, scalar_bytes(type->scalar), word, i % (4 / scalar_bytes(type->scalar)));
        else if (inst->op == OP_SELECT)
            result.regs[i] = select_element(l, operands, i);
        else if (inst->op == OP_ADDPTR)
            result.regs[i] = step_address(l->code, x, y, scalar_bytes(type->pointee));
        else if (inst->op == OP_DIV || inst->op == OP_REM)
            result.regs[i] = divide_elements(l, inst, x, y);
        else if (compares)
            result.regs[i] = compare_elements(l, inst, x, y);
        else
            result.regs[i] = integer_op(l, inst->op, type->scalar, x, y);
    }
    return result;
}

/* The distance in `regs` from the first element to the one that is field `part` of the same word, or 0. */
static int distance_in_word(const Tile *tile, int part)
{
    const Reg *first = tile->regs[0];
    for (int distance = 1; first->whole && distance < register_count(&tile->layout); distance *= 2)
        if (tile->regs[distance]->whole == first->whole && tile->regs[distance]->part == first->part + part)
            return distance;
    return 0;
}

static Tile with_distances_swapped(Lowering *l, const Tile *tile, int a, int b)
{
    Tile swapped = blank_tile(l, &tile->layout);
    for (int i = 0; i < register_count(&tile->layout); i++)
        swapped.regs[i] = tile->regs[!(i & a) == !(i & b) ? i : i ^ a ^ b];
    return swapped;
}

/* Narrow elements are worked on a word of neighbours at a time. Where an operand came packed along another axis, as a
 * transposed one does, its words are made the neighbours for a while. Failing that, the pairs that a dot wants are. */
static Tile apply_by_words(Lowering *l, const Inst *inst, const Layout *layout, Tile *operands, int part)
{
    const Value *value = inst->results[0];
    uint32_t pair = part == 1 && scalar_bits(value->type.scalar) == 16 ? l->pairs[value->id] & layout->registers : 0;
    int distance = 0;
    for (int i = 0; i < inst->nargs && !distance; i++)
        if (!pair || *element(&operands[i], pair) != operands[i].regs[0])
            distance = distance_in_word(&operands[i], part);
    distance = distance ? distance : (int)gather_bits(pair, layout->registers);
    if (distance < part)
        return apply(l, inst, layout, operands);
    for (int i = 0; i < inst->nargs; i++)
        operands[i] = with_distances_swapped(l, &operands[i], part, distance);
    Tile result = apply_by_words(l, inst, layout, operands, 2 * part);
    return with_distances_swapped(l, &result, part, distance);
}

static Tile compute_all(Lowering *l, const Inst *inst, const Layout *layout)
{
    Tile operands[3] = {0};
    for (int i = 0; i < inst->nargs; i++)
        operands[i] = request(l, inst->args[i], layout);
    if (inst->op == OP_ALIGNED || inst->op == OP_BITCAST)
        return operands[0];
    return apply_by_words(l, inst, layout, operands, 1);
}

/* Where a quotient, a remainder or a comparison is proved to step evenly, one element gives its neighbours. */
Tile lower_lanewise(Lowering *l, const Inst *inst, const Layout *layout)
{
    const Value *result = inst->results[0];
    const Facts *facts = &l->plan->facts[result->id].proved;
    bool divides = (inst->op == OP_DIV || inst->op == OP_REM) && scalar_is_int(result->type.scalar) &&
                   scalar_bits(result->type.scalar) >= 32;
    uint32_t even = layout->registers & (divides ? facts->known : is_comparison(inst->op) ? constant_along(facts) : 0);
    if (!even)
        return compute_all(l, inst, layout);
    Layout firsts = drop_registers(*layout, even);
    Tile computed = compute_all(l, inst, &firsts), tile = blank_tile(l, layout);
    FOR_SUBSETS(index, layout->registers) {
        int64_t step = total_step(facts, index & even);
        *element(&tile, index) =
            step ? add_constant(l->code, *element(&computed, index), step) : *element(&computed, index);
    }
    return tile;
}
