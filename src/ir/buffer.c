#include "ir/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "support/bits.h"
#include "support/text.h"

enum { MAX_PADDED_BYTES = 1 << 28, SWIZZLE_ROWS = BANK_ROW_BYTES / SWIZZLE_CHUNK };

bool is_ring(const Value *buffer)
{
    return buffer->def->attr.ring;
}

bool is_scratch_buffer(const Inst *inst)
{
    return inst->op == OP_BUFFER && !inst->attr.ring;
}

bool is_buffer_access(const Inst *inst)
{
    return inst->op == OP_BUFFER_LOAD || inst->op == OP_BUFFER_STORE || inst->op == OP_BUFFER_COPY;
}

BufferAccess buffer_access(const Inst *inst)
{
    int position = inst->op == OP_BUFFER_COPY ? ARG_VALUE + 1 : inst->op == OP_BUFFER_STORE;
    const Value *tile = position ? inst->args[position - 1] : inst->results[0];
    const Value *buffer = inst->args[position];
    int end = position + 1 + (defined_by(buffer, OP_BUFFER) ? buffer_type(buffer).rank : 0);
    return (BufferAccess){buffer, inst->args + position + 1, inst->attr.list, &tile->type,
                          end < inst->nargs ? inst->args[end] : NULL};
}

Type buffer_type(const Value *buffer)
{
    const int *extents = buffer->def->attr.list;
    int rank = 0;
    while (rank < MAX_RANK && extents[rank])
        rank++;
    return with_shape(scalar_type(buffer->type.pointee), rank, extents);
}

Type slot_type(const Value *buffer)
{
    Type whole = buffer_type(buffer);
    return with_shape(whole, whole.rank - 1, whole.shape + 1);
}

int extent_in_buffer(const BufferAccess *access, int axis)
{
    for (int i = 0; i < access->tile->rank; i++)
        if (access->axes[i] == axis)
            return access->tile->shape[i];
    return 1;
}

uint32_t offset_stride(const Type *buffer, int axis)
{
    uint32_t stride = (uint32_t)scalar_bytes(buffer->scalar);
    for (int i = axis + 1; i < buffer->rank; i++)
        stride <<= bit_length((uint64_t)buffer->shape[i] - 1);
    return stride;
}

uint32_t offset_of_element(const Type *buffer, int index)
{
    uint32_t offset = 0;
    for (int axis = buffer->rank - 1; axis >= 0; index /= buffer->shape[axis--])
        offset += (uint32_t)(index % buffer->shape[axis]) * offset_stride(buffer, axis);
    return offset;
}

uint32_t with_gaps(const Gaps *gaps, uint32_t x)
{
    uint32_t moved = x;
    for (int i = 0; i < OFFSET_BITS && x >> i; i++)
        moved += (x >> i) * (uint32_t)gaps->after[i];
    return moved;
}

static uint32_t with_swizzle(const Arrangement *arrangement, uint32_t x)
{
    return x ^ (x >> arrangement->swizzle_shift & arrangement->swizzle_mask);
}

uint32_t arranged(const Arrangement *arrangement, uint32_t offset)
{
    return with_swizzle(arrangement, with_gaps(&arrangement->padding, with_gaps(&arrangement->compaction, offset)));
}

int arranged_bytes(const Arrangement *arrangement, const Type *buffer)
{
    int bytes = scalar_bytes(buffer->scalar);
    return (int)with_gaps(&arrangement->padding, (uint32_t)((type_elements(buffer) - 1) * bytes)) + bytes;
}

int longest_run(const Arrangement *arrangement)
{
    uint32_t edges = SWIZZLE_CHUNK;
    for (int i = 0; i < OFFSET_BITS; i++) {
        uint32_t gaps = (uint32_t)arrangement->compaction.after[i] | (uint32_t)arrangement->padding.after[i];
        edges |= gaps ? gaps | 1U << i : 0;
    }
    return 1 << trailing_zeros(edges);
}

const char *padding_text(Context *ctx, const Gaps *padding, int element_bytes)
{
    Text text = {.ctx = ctx};
    for (int i = 0; i < OFFSET_BITS; i++)
        if (padding->after[i])
            text_printf(&text, "%s%u:+%d", text.size ? ", " : "", (1U << i) / (unsigned)element_bytes,
                        padding->after[i] / element_bytes);
    return text_string(&text);
}

static int row_bytes(const Type *buffer)
{
    return buffer->shape[buffer->rank - 1] * scalar_bytes(buffer->scalar);
}

bool can_swizzle(const Type *buffer)
{
    return is_power_of_two((uint64_t)row_bytes(buffer)) && row_bytes(buffer) > SWIZZLE_CHUNK;
}

/* The chunks of a row trade places, so that one column of chunks in eight rows covers all the banks. */
static void swizzle(Arrangement *arrangement, int row)
{
    arrangement->swizzle_shift = trailing_zeros((uint64_t)max_int(row, BANK_ROW_BYTES) / SWIZZLE_CHUNK);
    arrangement->swizzle_mask = (uint32_t)(min_int(row / SWIZZLE_CHUNK, SWIZZLE_ROWS) - 1) * SWIZZLE_CHUNK;
}

static void read_padding(Context *ctx, const Loc *at, const Type *buffer, const char *layout, Gaps *padding)
{
    int bytes = scalar_bytes(buffer->scalar), elements = type_elements(buffer);
    int64_t total = 0;
    for (const char *pair = layout; pair;) {
        char *colon, *end;
        long interval = strtol(pair, &colon, 10), gap = strtol(colon + (*colon == ':'), &end, 10);
        end += strspn(end, " ");
        if (colon == pair || *colon != ':' || end == colon + 1 || (*end && *end != ','))
            fail(ctx, at, "the layout '%s' is not 'plain', 'swizzled' or a list such as '64:+8, 512:+16'", layout);
        if (interval < 1 || interval > MAX_TILE_ELEMENTS || !is_power_of_two((uint64_t)interval))
            fail(ctx, at, "in %ld:%+ld, the interval must be a power of two up to %d", interval, gap,
                 MAX_TILE_ELEMENTS);
        if (gap < 1 || gap > MAX_TILE_ELEMENTS)
            fail(ctx, at, "in %ld:%+ld, the padding must be from 1 to %d", interval, gap, MAX_TILE_ELEMENTS);
        total += (elements - 1) / interval * gap * bytes;
        if (total > MAX_PADDED_BYTES)
            fail(ctx, at, "the layout '%s' pads %s with more than %d bytes", layout, type_text(ctx, buffer),
                 MAX_PADDED_BYTES);
        if (interval < elements)
            padding->after[trailing_zeros((uint64_t)(interval * bytes))] += (int)gap * bytes;
        pair = *end ? end + 1 : NULL;
    }
}

/* Make a step of `from` bytes in an offset one of `to` bytes. Smaller steps must be settled first. */
static void set_stride(Gaps *compaction, uint32_t from, int to)
{
    compaction->after[trailing_zeros(from)] += to - (int)with_gaps(compaction, from);
}

/* For the first `axes` axes. */
static void compact_axes(Gaps *compaction, const Type *buffer, int axes)
{
    int compact = scalar_bytes(buffer->scalar);
    for (int axis = buffer->rank - 1; axis >= 0; compact *= buffer->shape[axis--])
        if (axis < axes && buffer->shape[axis] > 1)
            set_stride(compaction, offset_stride(buffer, axis), compact);
}

Arrangement arrange_buffer(Context *ctx, const Loc *at, const Type *buffer, const char *layout)
{
    Arrangement arrangement = {0};
    compact_axes(&arrangement.compaction, buffer, buffer->rank);
    if (!strcmp(layout, "swizzled")) {
        if (!can_swizzle(buffer))
            fail(ctx, at, "a swizzled buffer needs rows of 32, 64, 128, ... bytes, but those of %s have %d",
                 type_text(ctx, buffer), row_bytes(buffer));
        swizzle(&arrangement, row_bytes(buffer));
    } else if (strcmp(layout, "plain") != 0) {
        read_padding(ctx, at, buffer, layout, &arrangement.padding);
    }
    return arrangement;
}

Arrangement arrange_in_panels(const Type *buffer)
{
    Arrangement arrangement = {0};
    int row = row_bytes(buffer), panel_row = min_int(row, BANK_ROW_BYTES);
    if (row > panel_row) {
        set_stride(&arrangement.compaction, BANK_ROW_BYTES, panel_row * buffer->shape[buffer->rank - 2]);
        set_stride(&arrangement.compaction, (uint32_t)row, panel_row);
    }
    compact_axes(&arrangement.compaction, buffer, buffer->rank - 2);
    swizzle(&arrangement, panel_row);
    return arrangement;
}
