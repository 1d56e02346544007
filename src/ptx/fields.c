/* Two bit fields as the halves of one word, in fewer steps than shifting each out and packing them. */
#include "ptx/arith.h"
#include "support/bits.h"

/* Whether the field lies in an aligned place of its word, so that it crosses no byte. */
static bool is_aligned_field(const Reg *half, int width)
{
    return half->shifted &&
           !((half->distance->is_constant ? half->distance->bits : half->distance->ones) & ~(uint64_t)(32 - width));
}

static Reg *shift_within(Code *c, Reg *word, Reg *distance, int part_bits)
{
    Reg *rest = and_constant(c, distance, (uint64_t)part_bits - 1);
    return rest->is_constant ? shift_by(c, word, -(int)rest->bits) : compute(c, B32, "shr.u32", word, rest, NULL);
}

/* `first`, plus `step` for each whole part that the distance spans. */
static Reg *selector(Code *c, Reg *distance, int part_bits, int64_t first, int64_t step)
{
    Reg *parts = shift_by(c, distance, -trailing_zeros((uint64_t)part_bits));
    return add_constant(c, mul_constant(c, parts, step), first);
}

static Reg *at_one_place(Code *c, Reg *const *halves)
{
    Reg *distance = halves[0]->distance, *which = selector(c, distance, 16, 0x5410, 0x2222);
    return shift_within(c, compute(c, B32, "prmt.b32", halves[0]->shifted, halves[1]->shifted, which), distance, 16);
}

/* Whether nothing has happened since that could change the word or its address, or let another thread do so. */
static bool can_be_repeated(const Code *c, const Reg *word)
{
    const Step *step = word->shared_read;
    for (; step && step->next; step = step->next) {
        bool is_access = step->next->kind == STEP_BEGIN_ACCESS || step->next->kind == STEP_END_ACCESS;
        if (is_access ? step->next->access.kind != ACCESS_READ : step->next->kind != STEP_VALUE)
            return false;
    }
    return step && step == c->scope->last;
}

/* Reading the byte by itself takes no step to pick it out. */
static Reg *read_byte(Code *c, const Step *read, Reg *distance)
{
    Reg *byte = shift_by(c, distance, -3);
    const void *const key[] = {read, byte};
    void **known = map_slot(c->ctx, &c->shared_steps, (const void *)key, sizeof key);
    if (*known)
        return *known;
    Reg *operands[3] = { *known = variable(c, B32)};
    Reg *address = add_constant(c, int_add(c, read->operands[1], byte), (int64_t)read->operands[2]->bits);
    split_address(c, address, operands + 1);
    begin_access(c, read->access);
    add_step(c, STEP_VALUE, NULL, "ld.shared.u8 $, [$+$]", 1, COUNT_OF(operands), operands);
    end_access(c, read->access);
    operands[0]->ones = UINT8_MAX;
    return operands[0];
}

/* A product makes the second copy, and leaves the busier logic unit alone. */
static Reg *in_one_byte(Code *c, Reg *word, Reg *distance, int apart)
{
    if (!distance->is_constant && can_be_repeated(c, word))
        word = read_byte(c, word->shared_read, distance);
    else if (word->ones > UINT8_MAX || !is_truth(no_bit_of(c, distance, 24), true))
        word = compute(c, B32, "prmt.b32", word, literal(c, B32, 0), selector(c, distance, 8, 0x4440, 1));
    return shift_within(c, mul_constant(c, word, 1 + (1 << (16 - apart))), distance, 8);
}

Reg *pack_fields(Code *c, Reg *const *halves, uint64_t mask)
{
    int width = 1 << bit_length((uint64_t)max_int(bit_length(mask), 1) - 1);
    if (width > 8 || !is_aligned_field(halves[0], width) || !is_aligned_field(halves[1], width))
        return pack(c, 2, 2, halves);
    Reg *word = halves[0]->shifted, *distance = halves[0]->distance, *apart = int_sub(c, halves[1]->distance, distance);
    uint64_t most = distance->is_constant ? distance->bits : distance->ones;
    if (apart->is_constant && !apart->bits)
        return at_one_place(c, halves);
    if (apart->is_constant && word == halves[1]->shifted) {
        if (apart->bits == 16 && most < 16)
            return shift_within(c, word, distance, 16);
        if (most % 8 + apart->bits + (uint64_t)width <= 8)
            return in_one_byte(c, word, distance, (int)apart->bits);
    }
    return pack(c, 2, 2, halves);
}
