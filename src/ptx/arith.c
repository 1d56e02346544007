#include "ptx/arith.h"

#include "support/bits.h"

#define BY_WIDTH(prefix) ((const char *const[]){NULL, prefix "16", prefix "32", prefix "64"})

static uint64_t all_ones(const Reg *x)
{
    return low_mask(width_bits(x->width));
}

static Reg *operand(Code *c, Reg *x)
{
    return x->is_constant ? literal(c, x->width, x->bits) : x;
}

static Reg *binary(Code *c, const char *const *texts, Reg *x, Reg *y, uint64_t ones)
{
    Reg *result = compute(c, x->width, texts[x->width], x, operand(c, y), NULL);
    result->ones &= ones;
    return result;
}

static Reg *plain_sum(Code *c, Reg *x, Reg *y)
{
    uint64_t ones = x->ones | y->ones;
    if (x->ones & y->ones)
        ones = low_mask(65 - __builtin_clzll(ones)) & ~low_mask(trailing_zeros(ones));
    Reg *sum = binary(c, BY_WIDTH("add.s"), x, y, ones);
    sum->terms[0] = x;
    sum->terms[1] = y;
    return sum;
}

static Reg *base_of(Reg *x)
{
    return x->base ? x->base : x;
}

Reg *add_constant(Code *c, Reg *x, int64_t number)
{
    if (x->is_constant)
        return constant(c, x->width, x->bits + (uint64_t)number);
    uint64_t addend = (x->addend + (uint64_t)number) & all_ones(x);
    if (!addend)
        return base_of(x);
    Reg *sum = plain_sum(c, base_of(x), literal(c, x->width, addend));
    sum->base = base_of(x);
    sum->addend = addend;
    return sum;
}

Reg *int_add(Code *c, Reg *x, Reg *y)
{
    if (x->is_constant || y->is_constant)
        return x->is_constant ? add_constant(c, y, (int64_t)x->bits) : add_constant(c, x, (int64_t)y->bits);
    return add_constant(c, plain_sum(c, base_of(x), base_of(y)), (int64_t)(x->addend + y->addend));
}

Reg *int_sub(Code *c, Reg *x, Reg *y)
{
    if (y->is_constant)
        return add_constant(c, x, (int64_t)(0 - y->bits));
    if (base_of(x) == base_of(y))
        return constant(c, x->width, x->addend - y->addend);
    Reg *difference = binary(c, BY_WIDTH("sub.s"), base_of(x), base_of(y), UINT64_MAX);
    return add_constant(c, difference, (int64_t)(x->addend - y->addend));
}

static void note_product(Reg *product, Reg *multiplicand, uint64_t power_of_two)
{
    product->multiplicand = multiplicand;
    product->factor = power_of_two;
}

/* Of two numbers that fit in 32 bits. */
static Reg *wide_product(Code *c, Reg *x, uint64_t factor)
{
    Reg *product = compute(c, B64, "mul.wide.u32", resize(c, x, B32, false), literal(c, B32, factor), NULL);
    product->ones &= ~low_mask(trailing_zeros(factor) + trailing_zeros(x->ones));
    return product;
}

Reg *mul_constant(Code *c, Reg *x, int64_t number)
{
    uint64_t factor = (uint64_t)number & all_ones(x);
    if (x->is_constant || !factor)
        return constant(c, x->width, x->bits * factor);
    if (factor == 1)
        return x;
    Reg *base = base_of(x), *product;
    int zeros = trailing_zeros(factor);
    if (is_power_of_two(factor))
        product = binary(c, BY_WIDTH("shl.b"), base, literal(c, B32, (uint64_t)zeros), base->ones << zeros);
    else if (x->width == B64 && !((base->ones | factor) >> 32))
        product = wide_product(c, base, factor);
    else
        product = binary(c, BY_WIDTH("mul.lo.s"), base, literal(c, x->width, factor),
                         ~low_mask(zeros + trailing_zeros(base->ones)));
    if (is_power_of_two(factor))
        note_product(product, base, factor);
    return add_constant(c, product, (int64_t)(x->addend * factor));
}

Reg *int_mul(Code *c, Reg *x, Reg *y)
{
    if (x->is_constant || y->is_constant)
        return x->is_constant ? mul_constant(c, y, (int64_t)x->bits) : mul_constant(c, x, (int64_t)y->bits);
    Reg *product = binary(c, BY_WIDTH("mul.lo.s"), x, y, ~low_mask(trailing_zeros(x->ones) + trailing_zeros(y->ones)));
    product->factors[0] = x;
    product->factors[1] = y;
    return product;
}

Reg *and_constant(Code *c, Reg *x, uint64_t mask)
{
    if (x->is_constant || !(x->ones & mask))
        return constant(c, x->width, x->bits & mask);
    if (!(x->ones & ~mask))
        return x;
    /* An addend stays outside if it sends no carry across the edge of the mask. */
    if (x->base && !(x->addend & low_mask(64 - __builtin_clzll(mask))))
        return and_constant(c, x->base, mask);
    bool rounds_down = is_power_of_two((~mask & all_ones(x)) + 1) && !(x->addend & ~mask);
    if (x->base && (rounds_down || !(x->addend & x->base->ones)))
        return add_constant(c, and_constant(c, x->base, mask), (int64_t)(x->addend & mask));
    Reg *masked = binary(c, BY_WIDTH("and.b"), x, literal(c, x->width, mask), x->ones & mask);
    masked->unmasked = x;
    return masked;
}

Reg *or_constant(Code *c, Reg *x, uint64_t bits)
{
    if (x->is_constant)
        return constant(c, x->width, x->bits | bits);
    if (!x->unmasked || x->width != B32)
        return binary(c, BY_WIDTH("or.b"), x, literal(c, x->width, bits), x->ones | bits);
    /* ptxas does not join two steps that each have an immediate. */
    Reg *mask = literal(c, B32, x->ones);
    return compute(c, B32, "lop3.b32 $, $, $, $, 0xEA", x->unmasked, mask, constant(c, B32, bits));
}

Reg *xor_constant(Code *c, Reg *x, uint64_t mask)
{
    if (x->is_constant)
        return constant(c, x->width, x->bits ^ mask);
    uint64_t flips = mask & x->ones;
    Reg *flipped = flips ? binary(c, BY_WIDTH("xor.b"), x, literal(c, x->width, flips), x->ones) : x;
    return add_constant(c, flipped, (int64_t)(mask ^ flips));
}

Reg *shift_by(Code *c, Reg *x, int count)
{
    if (count >= 0)
        return mul_constant(c, x, (int64_t)((uint64_t)1 << count));
    if (x->is_constant || !(x->ones >> -count))
        return constant(c, x->width, x->bits >> -count);
    return binary(c, BY_WIDTH("shr.u"), x, literal(c, B32, (uint64_t)-count), x->ones >> -count);
}

/* Whether adding the addend carries nothing, and so means the same at any greater width. */
static bool addend_extends(const Reg *x)
{
    return x->base && !(x->addend & x->base->ones) && x->addend <= all_ones(x) >> 1;
}

Reg *resize(Code *c, Reg *x, Width to, bool is_signed)
{
    int from_bits = width_bits(x->width);
    if (to == x->width)
        return x;
    if (x->is_constant)
        return constant(c, to, is_signed ? (uint64_t)sign_extend(x->bits, from_bits) : x->bits);
    if (to < x->width ? x->base != NULL : addend_extends(x))
        return add_constant(c, resize(c, x->base, to, is_signed), (int64_t)x->addend);
    char sign = is_signed && to > x->width ? 's' : 'u';
    Reg *result = compute(c, to, spell(c, "cvt.%c%d.%c%d", sign, width_bits(to), sign, from_bits), x, NULL, NULL);
    result->ones &= sign == 's' ? (uint64_t)sign_extend(x->ones, from_bits) : x->ones;
    if (to > x->width)
        note_product(result, x, 1);
    if (to == B16 && x->width == B32) {
        result->shifted = x->shifted;
        result->distance = x->distance;
    }
    return result;
}

static Reg *low_bits_within(Code *c, Reg *x, int count, int depth)
{
    if (x->base && !(x->addend & low_mask(count)))
        return low_bits_within(c, x->base, count, depth);
    /* A term that is a multiple of 2^count does not matter. It is often all that changes from trip to trip, or from
     * one of a thread's rows to the next. */
    for (int i = 0; i < 2 && x->terms[i]; i++)
        if (!(x->terms[i]->ones & low_mask(count)))
            return low_bits_within(c, x->terms[1 - i], count, depth);
    int zeros = trailing_zeros(x->factor);
    if (x->multiplicand && zeros < count)
        return shift_by(c, low_bits_within(c, x->multiplicand, count - zeros, depth), zeros);
    Reg *const *parts = x->factors[0] ? x->factors : x->terms;
    if (!parts[0] || x->base || !depth)
        return resize(c, x, B32, false);
    Reg *first = low_bits_within(c, parts[0], count, depth - 1);
    return (x->factors[0] ? int_mul : int_add)(c, first, low_bits_within(c, parts[1], count, depth - 1));
}

Reg *low_bits_of(Code *c, Reg *x, int count)
{
    enum { MAX_DEPTH = 4 };
    return low_bits_within(c, x, count, MAX_DEPTH);
}

Reg *step_address(Code *c, Reg *address, Reg *count, int element_bytes)
{
    if (count->width == B64 || count->is_constant)
        return int_add(c, address, mul_constant(c, resize(c, count, B64, true), element_bytes));
    if (addend_extends(count))
        return add_constant(c, step_address(c, address, count->base, element_bytes),
                            (int64_t)count->addend * element_bytes);
    Reg *bytes = compute(c, B64, "mul.wide.s32", count, literal(c, B32, (uint64_t)element_bytes), NULL);
    bytes->ones &= (uint64_t)sign_extend(count->ones, 32) * (uint64_t)element_bytes;
    note_product(bytes, count, (uint64_t)element_bytes);
    return int_add(c, address, bytes);
}

Reg *linear_image(Code *c, Reg *x, int count, const uint32_t *image)
{
    /* Bits that move by the same distance move together. */
    Reg *result = NULL;
    for (int distance = 1 - count; distance < 32; distance++) {
        uint32_t moving = 0;
        for (int i = max_int(0, -distance); i < count && i + distance < 32; i++)
            moving |= (image[i] >> (i + distance) & 1) << i;
        if (!(moving & x->ones))
            continue;
        Reg *term = shift_by(c, and_constant(c, x, moving), distance);
        result = result ? binary(c, BY_WIDTH("xor.b"), result, term, result->ones | term->ones) : term;
    }
    return result ? result : constant(c, B32, 0);
}

Reg *truth(Code *c, bool value)
{
    return constant(c, PRED, value);
}

bool is_truth(const Reg *predicate, bool value)
{
    return predicate->is_constant && predicate->bits == value;
}

/* False if it may be negative. */
static bool find_bounds(const Reg *x, uint64_t *low, uint64_t *high)
{
    uint64_t limit = all_ones(x) >> 1, varying = x->is_constant ? 0 : x->base ? x->base->ones : x->ones;
    *low = x->is_constant ? x->bits : x->addend;
    *high = *low + varying;
    return *low <= limit && varying <= limit && *high <= limit;
}

Reg *decided_order(Code *c, const Reg *x, const Reg *y, bool or_equal)
{
    uint64_t x_low, x_high, y_low, y_high;
    if (!find_bounds(x, &x_low, &x_high) || !find_bounds(y, &y_low, &y_high))
        return NULL;
    return x_high < y_low + or_equal ? truth(c, true) : x_low >= y_high + or_equal ? truth(c, false) : NULL;
}

Reg *compare(Code *c, const char *test, Reg *x, Reg *y)
{
    return compute(c, PRED, spell(c, "setp.%s%d", test, width_bits(x->width)), x, operand(c, y), NULL);
}

static Reg *test_bits(Code *c, Reg *x, uint64_t mask, bool any)
{
    Reg *bits = and_constant(c, mask >> 32 || x->width != B64 ? x : resize(c, x, B32, false), mask);
    if (bits->is_constant)
        return truth(c, (bits->bits != 0) == any);
    return compare(c, any ? "ne.b" : "eq.b", bits, literal(c, bits->width, 0));
}

Reg *any_bit_of(Code *c, Reg *x, uint64_t mask)
{
    return test_bits(c, x, mask, true);
}

Reg *no_bit_of(Code *c, Reg *x, uint64_t mask)
{
    return test_bits(c, x, mask, false);
}

Reg *both(Code *c, Reg *p, Reg *q)
{
    if (p == q || is_truth(q, true) || is_truth(p, false))
        return p;
    return is_truth(p, true) || is_truth(q, false) ? q : compute(c, PRED, "and.pred", p, q, NULL);
}

Reg *either(Code *c, Reg *p, Reg *q)
{
    if (p == q || is_truth(q, false) || is_truth(p, true))
        return p;
    return is_truth(p, false) || is_truth(q, true) ? q : compute(c, PRED, "or.pred", p, q, NULL);
}

Reg *negation(Code *c, Reg *p)
{
    return p->is_constant ? truth(c, !p->bits) : compute(c, PRED, "not.pred", p, NULL, NULL);
}

Reg *choose(Code *c, Reg *p, Reg *if_true, Reg *if_false)
{
    if (p->is_constant || if_true == if_false)
        return p->is_constant && !p->bits ? if_false : if_true;
    if (if_true->width == PRED) {
        Reg *by_true = both(c, p, if_true);
        return either(c, by_true, both(c, negation(c, p), if_false));
    }
    Width width = if_true->width;
    return compute(c, width, BY_WIDTH("selp.b")[width], operand(c, if_true), operand(c, if_false), p);
}

Width element_width(int bytes)
{
    return bytes == 8 ? B64 : bytes == 2 ? B16 : B32;
}

static Reg *permute_bytes(Code *c, Reg *x, Reg *y, uint64_t selector)
{
    return compute(c, B32, "prmt.b32", x, y, literal(c, B32, selector));
}

/* Two bytes in the low half of a word, straight from the words that they are fields of. */
static Reg *pack_bytes(Code *c, Reg *const *bytes)
{
    Reg *words[2];
    int parts[2];
    for (int i = 0; i < 2; i++) {
        words[i] = bytes[i]->whole ? bytes[i]->whole : bytes[i];
        parts[i] = bytes[i]->part;
    }
    if (words[0] == words[1] && parts[0] == 0 && parts[1] == 1)
        return words[0];
    return permute_bytes(c, words[0], words[1], (uint64_t)(parts[0] | (4 + parts[1]) << 4));
}

Reg *pack(Code *c, int bytes, int count, Reg *const *elements)
{
    if (count == 1)
        return elements[0];
    bool is_whole = elements[0]->whole, is_constant = true;
    uint64_t bits = 0;
    for (int i = 0; i < count; i++) {
        is_whole &= elements[i]->whole == elements[0]->whole && elements[i]->part == i;
        is_constant &= elements[i]->is_constant;
        bits |= (elements[i]->bits & low_mask(8 * bytes)) << (8 * bytes * i);
    }
    if (is_whole || is_constant)
        return is_whole ? elements[0]->whole : constant(c, B32, bits);
    if (bytes == 2)
        return compute(c, B32, "mov.b32 $, {$, $}", elements[0], elements[1], NULL);
    Reg *low = pack_bytes(c, elements);
    return count == 2 ? low : permute_bytes(c, low, pack_bytes(c, elements + 2), 0x5410);
}

Reg *unpack(Code *c, int bytes, Reg *word, int part)
{
    if (bytes >= 4 || word->width == B16)
        return word;
    if (word->is_constant)
        return constant(c, element_width(bytes), word->bits >> (8 * bytes * part) & low_mask(8 * bytes));
    Reg *field = bytes == 2 ? compute(c, B16, part ? "mov.b32 {_, $}, $" : "mov.b32 {$, _}, $", word, NULL, NULL)
                            : permute_bytes(c, word, literal(c, B32, 0), 0x4440U | (unsigned)part);
    field->whole = word;
    field->part = part;
    return field;
}

void split_address(Code *c, Reg *address, Reg **operands)
{
    int64_t offset = sign_extend(address->addend, width_bits(address->width));
    bool fits = offset > -(1 << 23) && offset < 1 << 23;
    operands[0] = fits ? base_of(address) : address;
    operands[1] = literal(c, B32, fits ? (uint64_t)offset : 0);
}

const char *vector_text(Code *c, int count)
{
    Text text = {.ctx = c->ctx};
    for (int i = 0; i < count; i++)
        text_add(&text, i ? ", $" : "{$");
    text_add(&text, "}");
    return text_string(&text);
}

Reg *shuffle(Code *c, const char *mode, Reg *x, Reg *lane)
{
    if (x->is_constant)
        return x;
    if (x->width == PRED)
        return any_bit_of(c, shuffle(c, mode, choose(c, x, constant(c, B32, 1), constant(c, B32, 0)), lane), 1);
    if (x->width == B16)
        return resize(c, shuffle(c, mode, resize(c, x, B32, false), lane), B16, false);
    if (x->width == B64) {
        Reg *low = shuffle(c, mode, resize(c, x, B32, false), lane);
        Reg *high = shuffle(c, mode, resize(c, shift_by(c, x, -32), B32, false), lane);
        return compute(c, B64, "mov.b64 $, {$, $}", low, high, NULL);
    }
    Reg *result = variable(c, B32);
    const char *text = spell(c, "shfl.sync.%s.b32 $, $, $, %d, -1", mode, mode[0] == 'u' ? 0 : 31);
    add_step(c, STEP_VALUE, NULL, text, 1, 3, (Reg *[]){result, x, operand(c, lane)})->is_pure = true;
    return result;
}

Reg *vote_all(Code *c, Reg *p)
{
    if (p->is_constant)
        return p;
    /* A vote may be shared and hoisted like arithmetic, since it only ever moves to where more threads pass. */
    return compute(c, PRED, "vote.sync.all.pred $, $, -1", p, NULL, NULL);
}

Reg *vote_ballot(Code *c, Reg *p)
{
    Reg *lanes = variable(c, B32);
    add_step(c, STEP_VALUE, NULL, "vote.sync.ballot.b32 $, $, -1", 1, 2, (Reg *[]){lanes, p});
    return lanes;
}
