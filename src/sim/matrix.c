/* The matrix instructions of one warp: ldmatrix, stmatrix, movmatrix and mma.sync. */
#include <math.h>

#include "sim/memory.h"
#include "sim/product.h"

enum { MATRIX_ROWS = 8 };

/* Where the low or high half of a lane's register lies in an 8 x 8 matrix of 16-bit elements. */
static void place_half(const Step *step, int lane, int half, int *row, int *column)
{
    int major = lane / 4, minor = lane % 4 * 2 + half;
    *row = step->flags & STEP_TRANSPOSE_A ? minor : major;
    *column = step->flags & STEP_TRANSPOSE_A ? major : minor;
}

/* Lane 8i + r gives the address of row r of matrix i. The row is shared out among several lanes. */
static bool locate_rows(Warp *warp, const Step *step, Lanes lanes, Access *access, AccessKind kind)
{
    if (!sim_converge_whole(warp, lanes))
        return false;
    access->kind = kind;
    access->size = UNIT;
    access->lanes = (Lanes)low_mask(MATRIX_ROWS * step->size);
    sim_locate(warp, access, step->space, 0, 0);
    if (access->shared != access->lanes)
        sim_fail(warp, first_lane(access->lanes & ~access->shared), "the address is not in shared memory");
    return true;
}

static void run_ldmatrix(Warp *warp, const Step *step, Lanes lanes)
{
    Access access;
    if (!locate_rows(warp, step, lanes, &access, ACCESS_READ))
        return;
    FOR_LANES(lane, access.lanes)
        sim_note_read(warp, SEVERAL_LANES, (uint32_t)access.addresses[lane], UNIT);
    for (int i = 0; i < step->size; i++) {
        uint64_t *result = result_row(warp, step, i);
        for (int lane = 0; lane < WARP_SIZE; lane++) {
            result[lane] = 0;
            for (int half = 0, row, column; half < 2; half++) {
                place_half(step, lane, half, &row, &column);
                result[lane] |= load_bytes(&access.bytes[MATRIX_ROWS * i + row][(ptrdiff_t)2 * column], 2) << 16 * half;
            }
        }
    }
}

static void gather_matrix(const Step *step, const uint64_t *values, uint16_t matrix[MATRIX_ROWS][MATRIX_ROWS])
{
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        for (int half = 0, row, column; half < 2; half++) {
            place_half(step, lane, half, &row, &column);
            matrix[row][column] = (uint16_t)(values[lane] >> 16 * half);
        }
    }
}

static void run_stmatrix(Warp *warp, const Step *step, Lanes lanes)
{
    Access access;
    if (!locate_rows(warp, step, lanes, &access, ACCESS_WRITE))
        return;
    for (int i = 0; i < step->size; i++) {
        uint16_t matrix[MATRIX_ROWS][MATRIX_ROWS];
        gather_matrix(step, source_row(warp, step, 1 + i), matrix);
        for (int row = 0, lane = MATRIX_ROWS * i; row < MATRIX_ROWS; row++, lane++) {
            sim_note_write(warp, SEVERAL_LANES, (uint32_t)access.addresses[lane], UNIT, (const uint8_t *)matrix[row]);
            memcpy(access.bytes[lane], matrix[row], UNIT);
        }
    }
}

static void run_movmatrix(Warp *warp, const Step *step, Lanes lanes)
{
    if (!sim_converge_whole(warp, lanes))
        return;
    uint16_t matrix[MATRIX_ROWS][MATRIX_ROWS];
    gather_matrix(step, source_row(warp, step, 0), matrix);
    for (int lane = 0; lane < WARP_SIZE; lane++)
        result_row(warp, step, 0)[lane] = load_bytes((const uint8_t *)matrix + (ptrdiff_t)4 * lane, 4);
}

static int a_registers(const Step *step)
{
    return step->shape.m * step->shape.k * step->from.bits / (WARP_SIZE * max_int(step->from.bits, 32));
}

static int b_registers(const Step *step)
{
    return a_registers(step) * BLOCK_COLUMNS / step->shape.m;
}

/* After C come the scales of A and of B, each a register and its two selectors, of a byte and of a thread. A pair of
 * threads in each quad has those of A's two rows, and one thread those of B's column. `mode` is 1 for ue4m3. */
static void read_scales(const Warp *warp, const Step *step, Product *product)
{
    for (int side = 0; side < 2; side++) {
        int source = source_count(step) - 6 + 3 * side;
        const uint64_t *scales = source_row(warp, step, source);
        uint64_t byte = sim_uniform_source(warp, step, source + 1), thread = sim_uniform_source(warp, step, source + 2);
        if (byte > 3 || byte % (uint64_t)step->size || thread > (side ? 3 : 1))
            sim_fail(warp, SEVERAL_LANES, "the selectors of the scales of %c are out of range", "AB"[side]);
        for (uint64_t row = 0; row < (side ? BLOCK_COLUMNS : PRODUCT_ROWS); row++)
            sim_decode_scales(scales[row % 8 * 4 + (side ? thread : 2 * thread + row / 8)] >> 8 * byte, step->mode,
                              step->size, side ? product->b_scales[row] : product->a_scales[row]);
    }
}

/* `size` counts the scales of a row. */
static void run_mma(Warp *warp, const Step *step, Lanes lanes)
{
    if (!sim_converge_whole(warp, lanes))
        return;
    Product *product = sim_product_of(warp->machine);
    const Slot *a = step->slots + step->result_count, *b = a + a_registers(step);
    sim_read_a_registers(warp, step, a, product);
    int per_unit = UNIT * 8 / step->other.bits;
    for (int i = 0; i < b_registers(step); i++) {
        for (int column = 0; column < BLOCK_COLUMNS; column++) {
            float values[MAX_UNIT_ELEMENTS];
            sim_decode_quad(step->other, read_row(warp, b[i]), column, values);
            for (int k = 0; k < per_unit; k++)
                product->b[0][i * per_unit + k][column] = values[k];
        }
    }
    if (step->size)
        read_scales(warp, step, product);
    sim_sum_products(product, step->shape.n, step->shape.k, step->size);
    sim_write_sums(warp, step, product, b + b_registers(step));
}

static void run_mma_f64(Warp *warp, const Step *step, Lanes lanes)
{
    if (!sim_converge_whole(warp, lanes))
        return;
    const Slot *a = step->slots + step->result_count, *b = a + a_registers(step), *c = b + b_registers(step);
    int groups = step->shape.m / MATRIX_ROWS;
    Row results[4];
    for (int i = 0; i < step->result_count; i++) {
        for (int lane = 0; lane < WARP_SIZE; lane++) {
            int column = lane % 4 * 2 + i % 2;
            double sum = f64_from_bits(read_row(warp, c[i])[lane]);
            for (int k = 0; k < step->shape.k; k++)
                sum = fma(f64_from_bits(read_row(warp, a[k / 4 * groups + i / 2])[lane / 4 * 4 + k % 4]),
                          f64_from_bits(read_row(warp, b[k / 4])[4 * column + k % 4]), sum);
            results[i][lane] = f64_to_bits(sum);
        }
    }
    for (int i = 0; i < step->result_count; i++)
        sim_write_row(warp, step, i, results[i], lanes);
}

static void decode_matrix_move(Decoder *d)
{
    sim_take_aligned(d);
    sim_take_one(d, "m8n8");
    sim_take_type(d, "b16");
    sim_take_flag(d, "trans", STEP_TRANSPOSE_A);
}

static void decode_ldmatrix(Decoder *d)
{
    decode_matrix_move(d);
    d->step->size = 1 << sim_take_one(d, "x1 x2 x4");
    d->step->run = run_ldmatrix;
    sim_results(d, d->step->size, 32);
    d->step->space = (uint8_t)sim_address(d, sim_take_space(d), 0);
}

static void decode_stmatrix(Decoder *d)
{
    sim_require_arch(d, 90);
    decode_matrix_move(d);
    d->step->size = 1 << sim_take_one(d, "x1 x2 x4");
    d->step->run = run_stmatrix;
    d->step->space = (uint8_t)sim_address(d, sim_take_space(d), 0);
    sim_sources(d, d->step->size, U32_TYPE);
}

static void decode_movmatrix(Decoder *d)
{
    decode_matrix_move(d);
    if (!(d->step->flags & STEP_TRANSPOSE_A))
        sim_refuse(d->lexer, "movmatrix needs .trans");
    d->step->run = run_movmatrix;
    sim_result(d, 32);
    sim_source(d, U32_TYPE);
}

static void check_mma_shape(const Decoder *d)
{
    const Step *step = d->step;
    int m = step->shape.m, k = step->shape.k, row_bytes = k * step->from.bits / 8;
    bool is_f64 = step->from.bits == 64, is_integer = step->type.kind != KIND_FLOAT;
    bool fits_16 = is_f64 ? k == 4 || k == 8 || k == 16 : row_bytes == UNIT || row_bytes == 2 * UNIT;
    bool fits_8 = is_f64 ? k == 4 : is_integer && row_bytes == UNIT;
    if (step->shape.n != BLOCK_COLUMNS || !(m == 16 ? fits_16 : m == 8 && fits_8))
        sim_refuse(d->lexer, "the simulator does not model this shape for these types");
    sim_require_arch(d, is_f64 && m == 16 ? 90 : !is_integer && step->from.bits == 8 ? 89 : 80);
}

static void take_block_scaling(Decoder *d)
{
    enum { BYTES, NIBBLES, NIBBLES_OF_16 };
    Step *step = d->step;
    int kind = sim_take_any(d, "kind::mxf8f6f4 kind::mxf4 kind::mxf4nvf4");
    if ((kind >= NIBBLES) != (step->from.bits == 4) || (kind == BYTES && step->from.bits != 8))
        sim_refuse(d->lexer, "the simulator models e2m1 only in the packed kinds, and fp8 in the others");
    if (kind < 0)
        return;
    sim_require_arch(d, 120);
    sim_require_suffix(d);
    step->size = sim_take_scale_count(d, kind >= NIBBLES, kind == NIBBLES_OF_16);
    step->mode = (uint8_t)sim_take_one(d, step->size == 4 ? "ue8m0 ue4m3" : "ue8m0");
}

static void decode_mma(Decoder *d)
{
    Step *step = d->step;
    sim_take_aligned(d);
    sim_take_one(d, "row");
    sim_take_one(d, "col");
    sim_take_shape(d);
    sim_take_product_types(d, "f32 f16 s32 f64");
    DataType addend = sim_take_type(d, "f32 f16 s32 f64"), word = step->type.bits == 64 ? U64_TYPE : U32_TYPE;
    if (memcmp(&addend, &step->type, sizeof addend) != 0)
        sim_refuse(d->lexer, "the simulator models mma only with C and D of one type");
    check_mma_shape(d);
    take_block_scaling(d);
    step->run = step->type.bits == 64 ? run_mma_f64 : run_mma;
    int accumulators = step->shape.m * BLOCK_COLUMNS * step->type.bits / (WARP_SIZE * word.bits);
    sim_results(d, accumulators, word.bits);
    sim_sources(d, a_registers(step), word);
    sim_sources(d, b_registers(step), word);
    sim_sources(d, accumulators, word);
    for (int i = 0; step->size && i < 2; i++) {
        sim_source(d, U32_TYPE);
        sim_sources(d, 2, (DataType){KIND_UNSIGNED, 16, 1, 0});
    }
}

const Opcode sim_matrix_opcodes[] = {
    {.name = "ldmatrix", .decode = decode_ldmatrix},
    {.name = "stmatrix", .decode = decode_stmatrix},
    {.name = "movmatrix", .decode = decode_movmatrix},
    {.name = "mma", .decode = decode_mma},
    {0},
};
