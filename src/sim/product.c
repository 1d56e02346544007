/* The products of one instruction are summed in f32, in order, and then added to the accumulator. The card's own order
 * and rounding are not documented. */
#include "sim/product.h"

#include <math.h>

#include "sim/arithmetic.h"
#include "sim/memory.h"

Product *sim_product_of(Machine *machine)
{
    if (!machine->product)
        machine->product = NEW(machine->ctx, Product);
    return machine->product;
}

static void decode_bytes(DataType type, const uint8_t *restrict bytes, float *restrict out)
{
    for (int i = 0; i < UNIT; i++) {
        uint32_t byte = bytes[i];
        if (type.kind != KIND_FLOAT)
            out[i] = (float)(int64_t)extend(type, byte);
        else if (type.format == FLOAT_E5M2)
            out[i] = f16_to_float(byte << 8);
        else
            out[i] = 256 * f16_to_float((byte & 0x7F) == 0x7F ? 0x7FFF : (byte & 0x80) << 8 | (byte & 0x7F) << 7);
    }
}

void sim_decode_unit(DataType type, const uint8_t *bytes, float *out)
{
    uint16_t halves[UNIT / 2];
    uint32_t words[UNIT / 4];
    if (type.bits == 4) {
        for (int i = 0; i < 2 * UNIT; i++)
            out[i] = e2m1_to_float(bytes[i / 2] >> i % 2 * 4);
    } else if (type.bits == 8) {
        decode_bytes(type, bytes, out);
    } else if (type.bits == 32) {
        memcpy(words, bytes, UNIT);
        for (int i = 0; i < UNIT / 4; i++)
            out[i] = f32_from_bits(words[i] & 0xFFFFE000); /* tf32 ignores the rest */
    } else if (type.format == FLOAT_F16) {
        memcpy(halves, bytes, UNIT);
        for (int i = 0; i < UNIT / 2; i++)
            out[i] = f16_to_float(halves[i]);
    } else {
        memcpy(halves, bytes, UNIT);
        for (int i = 0; i < UNIT / 2; i++)
            out[i] = f32_from_bits((uint32_t)halves[i] << 16);
    }
}

void sim_decode_quad(DataType type, const uint64_t *row, int quad, float *out)
{
    uint8_t bytes[UNIT];
    for (int i = 0; i < 4; i++)
        store_bytes(&bytes[(ptrdiff_t)4 * i], 4, row[4 * quad + i]);
    sim_decode_unit(type, bytes, out);
}

/* A register of four neighbouring lanes holds one unit of a row. Registers alternate between the two groups of eight
 * rows, and then move along K. */
void sim_read_a_registers(const Warp *warp, const Step *step, const Slot *slots, Product *product)
{
    int per_unit = UNIT * 8 / step->from.bits, groups = step->shape.m == 8 ? 1 : 2;
    for (int i = 0; i < groups * step->shape.k / per_unit; i++) {
        int k = i / groups * per_unit;
        for (int quad = 0; quad < 8; quad++)
            sim_decode_quad(step->from, read_row(warp, slots[i]), quad, &product->a[i % groups * 8 + quad][k]);
    }
}

typedef float Columns __attribute__((vector_size(4 * sizeof(float)), aligned(sizeof(float)), may_alias));

static void multiply_block(Product *product, int block, int first, int end)
{
    enum { ROWS = 4 };
    for (int row = 0; row < PRODUCT_ROWS; row += ROWS) {
        Columns left[ROWS] = {0}, right[ROWS] = {0};
        for (int k = first; k < end; k++) {
            const Columns *b = (const Columns *)product->b[block][k];
#pragma GCC unroll 4
            for (int i = 0; i < ROWS; i++) {
                left[i] += product->a[row + i][k] * b[0];
                right[i] += product->a[row + i][k] * b[1];
            }
        }
        for (int i = 0; i < ROWS; i++) {
            Columns *sums = (Columns *)product->sums[block][row + i];
            sums[0] = left[i];
            sums[1] = right[i];
        }
    }
}

void sim_decode_scales(uint64_t bytes, bool are_e4m3, int count, float *out)
{
    for (int i = 0; i < count; i++, bytes >>= 8) {
        int byte = (uint8_t)bytes;
        out[i] = are_e4m3 ? (float)float_decode(FLOAT_E4M3, bytes & 0x7F) : byte == 0xFF ? NAN : ldexpf(1, byte - 127);
    }
}

/* In doubles, since two scales may cancel where either alone would overflow. */
static void multiply_scaled_block(Product *product, int block, int depth, int scale_count)
{
    double totals[PRODUCT_ROWS][BLOCK_COLUMNS] = {0};
    for (int i = 0, length = depth / scale_count; i < scale_count; i++) {
        multiply_block(product, block, i * length, (i + 1) * length);
        for (int row = 0; row < PRODUCT_ROWS; row++)
            for (int column = 0; column < BLOCK_COLUMNS; column++)
                totals[row][column] += (double)product->sums[block][row][column] * product->a_scales[row][i] *
                                       product->b_scales[block * BLOCK_COLUMNS + column][i];
    }
    for (int row = 0; row < PRODUCT_ROWS; row++)
        for (int column = 0; column < BLOCK_COLUMNS; column++)
            product->sums[block][row][column] = (float)totals[row][column];
}

void sim_sum_products(Product *product, int columns, int depth, int scale_count)
{
    for (int block = 0; block < columns / BLOCK_COLUMNS; block++) {
        if (scale_count)
            multiply_scaled_block(product, block, depth, scale_count);
        else
            multiply_block(product, block, 0, depth);
    }
}

uint64_t sim_add_integer_sum(uint64_t addend, float sum, bool saturates)
{
    uint64_t total = (uint64_t)(sign_extend(addend, 32) + (int64_t)sum);
    return (uint32_t)(saturates ? saturate_32(total) : total);
}

uint64_t sim_add_half_sum(uint64_t addend, float sum)
{
    return float_encode(FLOAT_F16, (double)f16_to_float((uint32_t)addend) + sum, TOWARD_NEAREST, false);
}

/* Each lane holds two neighbouring elements of every 8 x 8 matrix; `sums` is the first of lane 0. */
static void accumulate(const Step *step, uint64_t *out, const uint64_t *addends, const float *sums)
{
    if (step->type.kind != KIND_FLOAT) {
        for (ptrdiff_t lane = 0; lane < WARP_SIZE; lane++)
            out[lane] = sim_add_integer_sum(addends[lane], sums[2 * lane], step->flags & STEP_FINITE);
    } else if (step->type.bits == 16) {
        for (ptrdiff_t lane = 0; lane < WARP_SIZE; lane++)
            out[lane] = sim_add_half_sum(addends[lane], sums[2 * lane]) |
                        sim_add_half_sum(addends[lane] >> 16, sums[2 * lane + 1]) << 16;
    } else {
        for (ptrdiff_t lane = 0; lane < WARP_SIZE; lane++)
            out[lane] = canonical_bits(f32_from_bits((uint32_t)addends[lane]) + sums[2 * lane]);
    }
}

void sim_write_sums(Warp *warp, const Step *step, const Product *product, const Slot *addends)
{
    int per_matrix = step->type.bits / 16;
    const float *sums = &product->sums[0][0][0];
    for (int i = 0; i < step->result_count; i++) {
        int first = i / per_matrix * 2 * WARP_SIZE + i % per_matrix;
        accumulate(step, result_row(warp, step, i), read_row(warp, addends ? addends[i] : ZERO_SLOT), sums + first);
    }
}

static const char *read_extent(const char *text, char letter, int16_t *extent)
{
    if (!text || *text++ != letter)
        return NULL;
    for (*extent = 0; *text >= '0' && *text <= '9' && *extent <= MAX_COLUMNS; text++)
        *extent = (int16_t)(10 * *extent + *text - '0');
    return text;
}

void sim_take_shape(Decoder *d)
{
    Step *step = d->step;
    for (int i = 0; i < d->modifier_count; i++) {
        const PtxToken *word = &d->modifiers[i];
        const char *end = read_extent(word->text, 'm', &step->shape.m);
        if (read_extent(read_extent(end, 'n', &step->shape.n), 'k', &step->shape.k) == word->text + word->size) {
            sim_take(d, copy_string(d->lexer->ctx, word->text, (size_t)word->size));
            return;
        }
    }
    sim_refuse(d->lexer, "%s needs a shape", d->opcode->name);
}

int sim_take_scale_count(Decoder *d, bool is_packed, bool may_have_four)
{
    int usual = is_packed ? 2 : 1;
    const int counts[] = {may_have_four ? 0 : usual, 1, 2, 4, usual, 4};
    sim_take_one(d, "block_scale");
    int count = counts[1 + sim_take_any(d, "scale_vec::1X scale_vec::2X scale_vec::4X block32 block16")];
    if (count != usual && !(count == 4 && may_have_four))
        sim_refuse(d->lexer, "this kind has no such size of block");
    return count;
}

void sim_take_product_types(Decoder *d, const char *accumulators)
{
    Step *step = d->step;
    DataType type = step->type = sim_take_type(d, accumulators);
    const char *operands = type.kind != KIND_FLOAT ? "s8 u8"
                           : type.bits == 64       ? "f64"
                           : type.bits == 16       ? "f16 e4m3 e5m2"
                                                   : "f16 bf16 tf32 e4m3 e5m2 e2m1";
    step->from = sim_take_type(d, operands);
    step->other = sim_take_type(d, operands);
    if (step->from.bits != step->other.bits || (step->from.bits > 8 && step->from.format != step->other.format))
        sim_refuse(d->lexer, "the types of A and B do not go together");
    if (type.kind != KIND_FLOAT)
        sim_take_flag(d, "satfinite", STEP_FINITE);
}
