#include "gpu/layout/layout.h"

#include <string.h>

int register_count(const Layout *layout)
{
    return 1 << count_ones(layout->registers);
}

uint32_t thread_bits(const Layout *layout, int begin, int end)
{
    uint32_t bits = 0;
    for (int i = begin; i < end; i++)
        bits |= layout->thread[i];
    return bits;
}

uint32_t covered_bits(const Layout *layout)
{
    return layout->registers | thread_bits(layout, 0, PLACE_BITS);
}

uint32_t copying_threads(const Layout *layout, int nthread_bits)
{
    uint32_t copying = 0;
    for (int i = 0; i < nthread_bits; i++)
        copying |= (uint32_t)!layout->thread[i] << i;
    return copying;
}

bool layout_equal(const Layout *a, const Layout *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

bool layout_contains(const Layout *have, const Layout *want)
{
    return !(want->registers & ~have->registers) && (want->offset & ~have->registers) == have->offset &&
           memcmp(have->thread, want->thread, sizeof have->thread) == 0;
}

Layout map_layout(const Layout *layout, const IndexMap *map)
{
    Layout mapped = {.registers = map_bits(map, layout->registers),
                     .offset = map_bits(map, layout->offset) | map->offset};
    for (int i = 0; i < PLACE_BITS; i++)
        mapped.thread[i] = map_bits(map, layout->thread[i]);
    return mapped;
}

Layout drop_registers(Layout layout, uint32_t bits)
{
    layout.registers &= ~bits;
    return layout;
}

uint32_t warp_bits(const Layout *layout)
{
    return layout->registers | thread_bits(layout, 0, LANE_BITS);
}

int counter_bits_of(const Layout *layout)
{
    return count_ones(thread_bits(layout, THREAD_BITS, PLACE_BITS));
}

Layout roll_registers(Layout layout, uint32_t bits)
{
    int next = THREAD_BITS + counter_bits_of(&layout);
    FOR_BITS(bit, lowest_bits(bits & layout.registers, PLACE_BITS - next)) {
        layout.thread[next++] = bit;
        layout.registers ^= bit;
    }
    return layout;
}

static void append_bits(Chain *order, uint32_t bits)
{
    FOR_BITS(bit, bits & ~chain_mask(order, order->count))
        order->bit[order->count++] = bit;
}

Layout coalesced_layout(const Type *type, const Chain *chain, int vector_bits, uint32_t unimportant, int nthread_bits)
{
    Chain order = *chain;
    if (chain->count)
        append_bits(&order, axis_mask(type, axis_of_bit(type, chain->bit[0])) & ~unimportant);
    append_bits(&order, tile_mask(type) & ~unimportant);
    append_bits(&order, tile_mask(type));
    vector_bits = max_int(0, min_int(min_int(vector_bits, chain->count), order.count - nthread_bits));

    Layout layout = {.registers = tile_mask(type)};
    for (int i = 0; i < nthread_bits && vector_bits + i < order.count; i++) {
        layout.thread[i] = order.bit[vector_bits + i];
        layout.registers ^= layout.thread[i];
    }
    return layout;
}

Layout blocked_layout(const Type *type, int vector_bits, int nthread_bits)
{
    Chain chain = {0};
    append_bits(&chain, tile_mask(type));
    return coalesced_layout(type, &chain, vector_bits, 0, nthread_bits);
}

static int leading_bits_within(const Chain *chain, uint32_t bits)
{
    int count = 0;
    while (count < chain->count && chain->bit[count] & bits)
        count++;
    return count;
}

int vector_bits_of(const Layout *layout, const Chain *chain)
{
    return leading_bits_within(chain, layout->registers);
}

int warp_run_bits(const Layout *layout, const Chain *chain)
{
    return leading_bits_within(chain,
                               chain_mask(chain, vector_bits_of(layout, chain)) | thread_bits(layout, 0, LANE_BITS));
}

/* As "axis:distance", so 1:8 is the bit worth eight columns. */
static void print_bit(Text *out, const Type *type, uint32_t bit)
{
    if (!bit) {
        text_add(out, " -");
        return;
    }
    int axis = axis_of_bit(type, bit);
    text_printf(out, " %d:%u", axis, gather_bits(bit, axis_mask(type, axis)));
}

void print_layout(Text *out, const Layout *layout, const Type *type, int nthread_bits)
{
    text_add(out, "registers");
    FOR_BITS(bit, layout->registers)
        print_bit(out, type, bit);
    for (int i = 0; i < nthread_bits; i++) {
        text_add(out, i == 0 ? ", lanes" : i == LANE_BITS ? ", warps" : "");
        print_bit(out, type, layout->thread[i]);
    }
}

Layout dealt_layout(uint32_t bits, int nthread_bits)
{
    Layout layout = {.registers = bits};
    for (int i = 0; i < nthread_bits; i++)
        layout.registers ^= layout.thread[i] = lowest_bit(layout.registers);
    return layout;
}
