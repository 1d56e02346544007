#include "sim/descriptor.h"

#include <inttypes.h>

#include "sim/memory.h"

SharedOperand sim_shared_operand(const Warp *warp, uint64_t descriptor, int width)
{
    if (descriptor >> 49 & 7)
        sim_fail(warp, SEVERAL_LANES, "the simulator does not model the base offset of descriptor 0x%" PRIx64,
                 descriptor);
    return (SharedOperand){.start = (descriptor & 0x3FFF) * UNIT,
                           .leading = (descriptor >> 16 & 0x3FFF) * UNIT,
                           .stride = (descriptor >> 32 & 0x3FFF) * UNIT,
                           .width = width};
}

/* Of a unit's first element. */
typedef struct {
    int row, k;
} Corner;

/* A unit of a transposed operand has one element of each of several rows. */
static inline Corner corner_of(const SharedOperand *operand, int unit)
{
    int per_unit = operand->per_unit, depth = 2 * per_unit;
    if (operand->is_transposed)
        return (Corner){(unit & -depth) / 2, unit & (depth - 1)};
    return operand->is_narrow ? (Corner){unit, 0} : (Corner){unit / 2, unit % 2 * per_unit};
}

static uint32_t unit_address(const SharedOperand *operand, int unit)
{
    Corner corner = corner_of(operand, unit);
    uint32_t row = (uint32_t)(operand->first + corner.row), k = (uint32_t)corner.k;
    uint32_t width = (uint32_t)operand->width, block = row / (uint32_t)operand->per_unit, offset;
    if (!operand->is_transposed)
        offset = row / 8 * operand->stride + row % 8 * width + (!k ? 0 : width == UNIT ? operand->leading : UNIT);
    else if (width == UNIT)
        offset = block * operand->stride + k / 8 * operand->leading + k % 8 * UNIT;
    else
        offset =
            block * UNIT / width * operand->leading + block * UNIT % width + k / 8 * operand->stride + k % 8 * width;
    return swizzled(operand->start + offset, operand->width);
}

static int unit_count(const SharedOperand *operand)
{
    return operand->is_narrow ? operand->count : 2 * operand->count;
}

const uint8_t *sim_borrow_unit(Warp *warp, int lane, const SharedOperand *operand, int unit)
{
    const Machine *machine = warp->machine;
    uint32_t address = unit_address(operand, unit);
    if (address < SHARED_BEGIN || address + UNIT > machine->shared_end)
        sim_shared_range(warp, lane, SPACE_SHARED, address, UNIT, UNIT);
    uint32_t place = warp->block->shared + address;
    sim_begin_async_read(warp, lane, place, UNIT >> operand->is_padded);
    return machine->shared + place;
}

/* Element k of row 8b + r goes to `out[b * block_step + r * row_step + k * k_step]`. */
typedef struct {
    float *out;
    ptrdiff_t block_step, row_step, k_step;
} Placement;

static void read_operand(Warp *warp, int lane, const SharedOperand *operand, DataType type, Placement to)
{
    for (int unit = 0; unit < unit_count(operand); unit++) {
        float values[MAX_UNIT_ELEMENTS];
        sim_decode_unit(type, sim_borrow_unit(warp, lane, operand, unit), values);
        Corner corner = corner_of(operand, unit);
        float *out = to.out + corner.row / 8 * to.block_step + corner.row % 8 * to.row_step + corner.k * to.k_step;
        for (int i = 0; i < operand->per_unit; i++)
            out[operand->is_transposed ? i / 8 * to.block_step + i % 8 * to.row_step : i * to.k_step] = values[i];
    }
}

void sim_read_shared_a(Warp *warp, int lane, const SharedOperand *operand, DataType type, Product *product)
{
    read_operand(warp, lane, operand, type, (Placement){product->a[0], (ptrdiff_t)8 * MAX_DEPTH, MAX_DEPTH, 1});
}

void sim_read_shared_b(Warp *warp, int lane, const SharedOperand *operand, DataType type, Product *product)
{
    read_operand(warp, lane, operand, type,
                 (Placement){product->b[0][0], (ptrdiff_t)MAX_DEPTH * BLOCK_COLUMNS, 1, BLOCK_COLUMNS});
}

void sim_return_operand(const Warp *warp, const SharedOperand *operand, Stamp stamp)
{
    for (int unit = 0; unit < unit_count(operand); unit++)
        sim_end_async_read(warp->machine, stamp, warp->block->shared + unit_address(operand, unit),
                           UNIT >> operand->is_padded);
}
