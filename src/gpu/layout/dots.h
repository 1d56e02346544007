/* The layouts that a DOT imposes, once its attr.unit is chosen. */
#ifndef NAIAD_GPU_DOTS_H
#define NAIAD_GPU_DOTS_H

#include "gpu/layout/layout.h"
#include "ir/buffer.h"

enum {
    DOT_A,
    DOT_B,
    DOT_C,
    DOT_SCALES /* of A, and then of B */,
    DOT_STEP_BYTES = 32 /* of K, for one tensor-core instruction */
};

static inline bool is_dot(const Inst *inst)
{
    return inst->op == OP_DOT;
}

static inline bool is_tcgen05(const Inst *inst)
{
    return inst->attr.tcgen05;
}

static inline bool is_block_scaled(const Inst *dot)
{
    return dot->nargs > DOT_SCALES;
}

/* In its block. */
bool is_only_dot(const Inst *dot);
/* Whether A is read from a ring that wgmma cannot read, and several rows at once: its M is contiguous, and it is
 * tf32, bytes, or unaligned but aligned to words. */
bool is_turned_in_registers(const Inst *dot);
/* The bit of A or of the result, as `type` says, that is bit `n` of the 16 rows of a fragment. */
uint32_t fragment_row_bit(const Inst *dot, const Type *type, int n);
Layout accumulator_layout(const Inst *dot, int nthread_bits);
/* What the row bits of a tcgen05's A or sums select in tensor memory: a lane of a band of 16, the band of a quarter,
 * the quarter, and a block of columns. With 64 rows, each quarter has one band. */
typedef struct {
    uint32_t fragment[4], band, quarter[2], blocks;
} TensorRows;
/* `dot` may be NULL for one whose A is in shared memory. */
TensorRows tensor_rows(const Inst *dot, const Type *type);
Layout tensor_sums_layout(const Inst *dot, const Type *type, int nthread_bits);
/* Every warp holds them all. */
Layout scales_layout(const Type *type);
/* An operand in registers, as the tensor cores take it. For DOT_FMA, what each thread's results need, without K. */
Layout operand_layout(const Inst *dot, int operand, int nthread_bits);
int inner_axis_of(const Inst *dot, int operand); /* K */
/* From the result's index to the operand's, with K at 0. */
IndexMap operand_map(const Inst *dot, int operand);
/* Whether wgmma can read the operand from shared memory laid out with `axis` contiguous. */
bool wgmma_reads(const Inst *dot, int operand, int axis);

static inline bool is_ring_read(const Inst *inst)
{
    return inst && inst->op == OP_BUFFER_LOAD && is_ring(inst->args[0]);
}

/* Whether it reads a ring that holds rows as they lie in memory (unaligned.c), which only registers can take. */
static inline bool is_unaligned_read(const Inst *inst)
{
    return is_ring_read(inst) && inst->args[0]->def->attr.unaligned;
}

/* The bit of a row's number in the tile that is bit `n` of its number in the slot of such a ring. Those that tell lanes
 * apart come first, so that their rows fall in different banks. */
int unaligned_row_bit(const Inst *ring, int n);

/* The room that each row of a ring has to be shifted in. The threads' copies are quicker if it keeps its place within a
 * sector. */
static inline int row_gap(bool is_unaligned, bool by_tma)
{
    return !is_unaligned ? 0 : by_tma ? VECTOR_BYTES : SECTOR_BYTES;
}

/* Of a ring of such tiles, whose rows run along `axis`. */
static inline int slot_bytes(const Type *type, int axis, int gap)
{
    int elements = type_elements(type);
    return elements * scalar_bytes(type->scalar) + elements / type->shape[axis] * gap;
}

static inline int slot_bytes_of(const Value *ring)
{
    Type type = slot_type(ring);
    const Attr *attr = &ring->def->attr;
    return slot_bytes(&type, attr->axis, row_gap(attr->unaligned, attr->by_tma));
}

enum {
    WGMMA_ROWS = 64,
    MMA_ROWS = 16,
    MMA_COLUMNS = 8,
    PREFETCH_TRIPS = 4 /* how far a fill that waits for its loads looks ahead */
};

/* The value under any PERMUTEs, and which of its axes `axis` is. */
Value *under_permutes(Value *value, int *axis);

#endif
