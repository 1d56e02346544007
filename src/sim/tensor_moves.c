/* tcgen05.ld and tcgen05.st: between a warp's registers and its own quarter of the lanes of tensor memory. */
#include "sim/tensor_memory.h"

/* The `mode` of a step. Its `submode` is 1 if a register holds the low halves of two cells. */
enum { SHAPE_32X32, SHAPE_16X32X2, SHAPE_16X64, SHAPE_16X128, SHAPE_16X256 };

typedef struct {
    int lane, column;
} Offset;

/* For the second half of a warp, 16x32bx2 adds an offset of its own. */
static Offset cell_of(int shape, int thread, int reg)
{
    switch (shape) {
    case SHAPE_32X32: return (Offset){thread, reg};
    case SHAPE_16X32X2: return (Offset){thread % BAND, reg};
    case SHAPE_16X64: return (Offset){thread / 4 + thread % 2 * 8, thread / 2 % 2 + 2 * reg};
    case SHAPE_16X128: return (Offset){thread / 4 + reg % 2 * 8, thread % 4 + reg / 2 * 4};
    default: return (Offset){thread / 4 + reg / 2 % 2 * 8, thread % 4 * 2 + reg % 2 + reg / 4 * 8};
    }
}

/* The first cell that each half of the warp reaches. */
static void claim_halves(Warp *warp, const Step *step, bool stores, uint32_t *halves[2])
{
    uint32_t address = (uint32_t)(sim_uniform_source(warp, step, 0) + (uint64_t)step->offsets[0]);
    int lane = (int)(address >> LANE_SHIFT), own = warp->index % 4 * WARP_SIZE;
    if (lane < own || lane + (step->mode == SHAPE_32X32 ? WARP_SIZE : BAND) > own + WARP_SIZE)
        sim_fail(warp, SEVERAL_LANES,
                 "out of bounds: this warp reaches lanes %d to %d of tensor memory, and starts at %d", own,
                 own + WARP_SIZE - 1, lane);
    const TensorOperation *operation =
        sim_begin_tensor_operation(warp, SEVERAL_LANES, stores ? TENSOR_STORE : TENSOR_LOAD);
    AccessKind kind = stores ? ACCESS_WRITE : ACCESS_READ;
    int columns = step->size << step->submode << (step->mode > SHAPE_16X32X2);
    halves[0] = halves[1] = sim_tensor_cells(operation, address, columns, kind);
    if (step->mode == SHAPE_32X32)
        sim_tensor_cells(operation, address + (BAND << LANE_SHIFT), columns, kind);
    else if (step->mode == SHAPE_16X32X2)
        halves[1] = sim_tensor_cells(operation, address + (uint32_t)step->offsets[1], columns, kind);
}

static void run_move(Warp *warp, const Step *step, Lanes lanes)
{
    if (!sim_converge_whole(warp, lanes))
        return;
    bool stores = !step->result_count, packs = step->submode;
    uint32_t *halves[2];
    claim_halves(warp, step, stores, halves);
    for (int reg = 0; reg < step->size; reg++) {
        const uint64_t *from = stores ? source_row(warp, step, 1 + reg) : NULL;
        uint64_t *to = stores ? NULL : result_row(warp, step, reg);
        for (int thread = 0; thread < WARP_SIZE; thread++) {
            Offset at = cell_of(step->mode, thread, reg);
            uint32_t *cell = &halves[thread / BAND][at.lane * TENSOR_COLUMNS + (at.column << packs)];
            if (!stores) {
                to[thread] = packs ? (cell[0] & 0xFFFF) | cell[1] << 16 : cell[0];
            } else if (packs) {
                cell[0] = (uint16_t)from[thread];
                cell[1] = (uint16_t)(from[thread] >> 16);
            } else {
                cell[0] = (uint32_t)from[thread];
            }
        }
    }
}

void sim_decode_tensor_move(Decoder *d, bool stores)
{
    enum { MAX_REGISTERS = 128 };
    Step *step = d->step;
    sim_take_aligned(d);
    sim_take_type(d, "b32");
    step->mode = (uint8_t)sim_take_one(d, "32x32b 16x32bx2 16x64b 16x128b 16x256b");
    step->submode = sim_take(d, stores ? "unpack::16b" : "pack::16b");
    step->size = 1 << sim_take_one(d, "x1 x2 x4 x8 x16 x32 x64 x128") << max_int(step->mode - SHAPE_16X64, 0);
    if (step->size > MAX_REGISTERS)
        sim_refuse(d->lexer, "one instruction moves at most %d registers, not %d", MAX_REGISTERS, step->size);
    step->run = run_move;
    if (!stores)
        sim_results(d, step->size, 32);
    sim_address(d, SPACE_SHARED, 0);
    if (step->mode == SHAPE_16X32X2)
        step->offsets[1] = sim_immediate(d, 0, TENSOR_COLUMNS);
    if (stores)
        sim_sources(d, step->size, U32_TYPE);
}
