/* Buffers, which are a kernel's own scratch arrays or the compiler's rings; the views through which they are accessed,
 * and where their elements lie in shared memory.
 *
 * A view never moves a base. It keeps an element's offset in the whole buffer, which is padded or swizzled once, at the
 * access. Padding a base and an offset separately is wrong whenever their sum carries across an interval: with 8:+2,
 * element 8 lies at 10, and element 4 at 4. */
#ifndef NAIAD_IR_BUFFER_H
#define NAIAD_IR_BUFFER_H

#include "ir/ir.h"

/* The operands of a BUFFER_LOAD, BUFFER_STORE or BUFFER_COPY. */
typedef struct {
    const Value *buffer;
    Value *const *corner; /* an i32 scalar for each axis of the buffer */
    const int *axes;      /* for each axis of the tile, the buffer's */
    const Type *tile;
    const Value *extra; /* an operand after the corner, or NULL */
} BufferAccess;

bool is_ring(const Value *buffer);
/* A BUFFER that is no ring. */
bool is_scratch_buffer(const Inst *inst);
bool is_buffer_access(const Inst *inst);
BufferAccess buffer_access(const Inst *inst);
/* The element type and the extents of a BUFFER's result. */
Type buffer_type(const Value *buffer);
/* The tile that one index of the first axis holds. */
Type slot_type(const Value *buffer);
/* How far the tile reaches along an axis of the buffer. */
int extent_in_buffer(const BufferAccess *access, int axis);

enum { OFFSET_BITS = 32, SWIZZLE_CHUNK = 16, BANK_ROW_BYTES = 128 };

/* after[i] bytes are inserted after every 2^i bytes, or taken out if it is negative. */
typedef struct {
    int after[OFFSET_BITS];
} Gaps;

/* An element's `offset` is its distance in bytes from the first, were every extent a power of two. Then each axis has
 * bits of its own. These steps, in order, make an address of it. */
typedef struct {
    Gaps compaction; /* takes out what rounding up the extents added */
    Gaps padding;
    int swizzle_shift; /* x ^= x >> swizzle_shift & swizzle_mask */
    uint32_t swizzle_mask;
} Arrangement;

/* `layout` is "plain", "swizzled" or a list of "interval:+padding" in elements; anything else fails the context. */
Arrangement arrange_buffer(Context *ctx, const Loc *at, const Type *buffer, const char *layout);
/* Swizzled as wgmma needs: rows longer than 128 bytes are cut up, and each matrix is stored panel after panel. */
Arrangement arrange_in_panels(const Type *buffer);
bool can_swizzle(const Type *buffer);
/* What one step along an axis adds to an offset. */
uint32_t offset_stride(const Type *buffer, int axis);
uint32_t offset_of_element(const Type *buffer, int index);
uint32_t with_gaps(const Gaps *gaps, uint32_t x);
uint32_t arranged(const Arrangement *arrangement, uint32_t offset);
/* Nothing is padded after the last element. */
int arranged_bytes(const Arrangement *arrangement, const Type *buffer);
/* Aligned runs of up to this many bytes, at most 16, stay whole and aligned. */
int longest_run(const Arrangement *arrangement);
/* As `arrange_buffer` takes it. */
const char *padding_text(Context *ctx, const Gaps *padding, int element_bytes);

#endif
