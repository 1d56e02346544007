/* Addresses in shared memory.
 *
 * An element's offset is the sum of a view's origin, a thread's part and a constant. The three are padded or swizzled
 * separately, so that the constant ends up in the instruction, only where their known bits prove that this gives the
 * same as doing it to the sum. */
#include "gpu/lower/shared.h"

typedef struct {
    Reg *part[3];
    int count;
} Sum;

static void add_up(Code *c, Sum *sum)
{
    for (; sum->count > 1; sum->count--)
        sum->part[0] = int_add(c, sum->part[0], sum->part[sum->count - 1]);
}

static uint64_t possible_ones(const Reg *x)
{
    return x->is_constant ? x->bits : x->ones;
}

static bool may_carry_into(const Sum *sum, int bit)
{
    uint64_t largest = 0;
    for (int i = 0; i < sum->count; i++)
        largest += possible_ones(sum->part[i]) & low_mask(bit);
    return largest >> bit;
}

static Reg *padded(Code *c, Reg *offset, const Gaps *gaps)
{
    Reg *moved = offset;
    for (int bit = 0; bit < OFFSET_BITS; bit++)
        if (gaps->after[bit])
            moved = int_add(c, moved, mul_constant(c, shift_by(c, offset, -bit), gaps->after[bit]));
    return moved;
}

/* Taking gaps out by subtraction would lose the known bits, so each field between two of them is scaled instead. */
static Reg *compacted(Code *c, Reg *offset, const Gaps *gaps)
{
    Reg *moved = constant(c, B32, 0);
    for (int low = 0, high = 1; high <= OFFSET_BITS; high++) {
        if (high < OFFSET_BITS && !gaps->after[high])
            continue;
        Reg *field = and_constant(c, shift_by(c, offset, -low), low_mask(high - low));
        moved = int_add(c, moved, mul_constant(c, field, with_gaps(gaps, 1U << low)));
        low = high;
    }
    return moved;
}

static void insert_gaps(Code *c, Sum *sum, const Gaps *gaps, Reg *(*insert)(Code *, Reg *, const Gaps *))
{
    for (int bit = 0; bit < OFFSET_BITS; bit++)
        if (gaps->after[bit] && may_carry_into(sum, bit))
            add_up(c, sum);
    for (int i = 0; i < sum->count; i++)
        sum->part[i] = insert(c, sum->part[i], gaps);
}

static Reg *exclusive_or(Code *c, Reg *x, Reg *y)
{
    if (x->is_constant || y->is_constant)
        return x->is_constant ? xor_constant(c, y, x->bits) : xor_constant(c, x, y->bits);
    Reg *result = compute(c, B32, "xor.b32", x, y, NULL);
    result->ones &= x->ones | y->ones;
    return result;
}

static Reg *swizzled(Code *c, Sum *sum, const Arrangement *arrangement)
{
    uint64_t seen = 0, shared = 0;
    for (int i = 0; i < sum->count; i++) {
        shared |= seen & possible_ones(sum->part[i]);
        seen |= possible_ones(sum->part[i]);
    }
    if (shared)
        add_up(c, sum);
    Reg *result = constant(c, B32, 0);
    for (int i = 0; i < sum->count; i++) {
        Reg *flips = and_constant(c, shift_by(c, sum->part[i], -arrangement->swizzle_shift), arrangement->swizzle_mask);
        result = exclusive_or(c, result, exclusive_or(c, sum->part[i], flips));
    }
    return result;
}

Reg *shared_address(Lowering *l, const SharedTile *shared, Reg *thread_offset, uint32_t index)
{
    Code *c = l->code;
    const Arrangement *arrangement = shared->arrangement;
    uint32_t fixed = map_bits(&shared->offsets, index), flips = fixed & (uint32_t)possible_ones(thread_offset);
    if (!arrangement)
        return int_add(c, shared->base, xor_constant(c, thread_offset, fixed));
    Sum sum = {{shared->origin, xor_constant(c, thread_offset, flips), constant(c, B32, fixed ^ flips)}, 3};
    insert_gaps(c, &sum, &arrangement->compaction, compacted);
    insert_gaps(c, &sum, &arrangement->padding, padded);
    if (arrangement->swizzle_mask)
        return int_add(c, shared->base, swizzled(c, &sum, arrangement));
    Reg *address = shared->base;
    for (int i = 0; i < sum.count; i++)
        address = int_add(c, address, sum.part[i]);
    return address;
}

SharedTile moved_by(Lowering *l, SharedTile shared, Reg *offset)
{
    Reg **moving = shared.arrangement ? &shared.origin : &shared.base;
    *moving = int_add(l->code, *moving, offset);
    return shared;
}
