/* tcgen05.mma and tcgen05.cp, which one thread issues for its whole block. Their shapes and types are data, in
 * descriptors that no assembler checks, so all the ISA's rules for those are checked here. */
#include <inttypes.h>

#include "sim/arithmetic.h"
#include "sim/tensor_memory.h"

/* The `mode` of a product. Its `submode` is 1 if A is in tensor memory, and its `size` counts a row's scales. */
enum { MMA_F16, MMA_TF32, MMA_F8F6F4, MMA_I8, MMA_MXF8F6F4, MMA_MXF4, MMA_MXF4NVF4 };
enum { SOURCE_D, SOURCE_A, SOURCE_B, SOURCE_FORM, SOURCE_A_SCALES, SOURCE_B_SCALES };
enum { ROW_COLUMNS = 8 }; /* of an A in tensor memory */

static const DataType F16 = {KIND_FLOAT, 16, 1, FLOAT_F16}, F32 = {KIND_FLOAT, 32, 1, FLOAT_F32};

/* What an instruction descriptor says. Each pair is for A and B. */
typedef struct {
    DataType sum, types[2];
    int m, n, scale_bytes[2];
    bool transposes[2], negates, saturates, has_e4m3_scales;
} ProductForm;

static DataType element_type(int kind, uint32_t code)
{
    static const DataType types[][8] = {
        [MMA_F16] = {{KIND_FLOAT, 16, 1, FLOAT_F16}, {KIND_FLOAT, 16, 1, FLOAT_BF16}},
        [MMA_TF32] = {[2] = {KIND_TF32, 32, 1, FLOAT_F32}},
        [MMA_F8F6F4] = {{KIND_FLOAT, 8, 1, FLOAT_E4M3}, {KIND_FLOAT, 8, 1, FLOAT_E5M2}, [5] = {KIND_E2M1, 4, 1, 0}},
        [MMA_I8] = {{KIND_UNSIGNED, 8, 1, 0}, {KIND_SIGNED, 8, 1, 0}},
        [MMA_MXF4] = {[1] = {KIND_E2M1, 4, 1, 0}},
    };
    return types[kind == MMA_MXF8F6F4 ? MMA_F8F6F4 : min_int(kind, MMA_MXF4)][code & 7];
}

static const char *flaw_of_types(const Step *step, const ProductForm *form, uint32_t bits)
{
    const DataType *types = form->types;
    int kind = step->mode, sum = (int)(bits >> 4 & 3);
    if (!types[0].bits || !types[1].bits)
        return "its kind has no such element type, or the simulator does not model it";
    if (kind == MMA_F16 && types[0].format != types[1].format)
        return "the types of A and B do not go together";
    bool may_be_half = kind == MMA_F8F6F4 || (kind == MMA_F16 && types[0].format == FLOAT_F16);
    if (!step->size && (kind == MMA_I8 ? sum != 2 : sum != 1 && !(may_be_half && !sum)))
        return "the type of D does not go with those of A and B";
    if (kind == MMA_I8 ? bits >> 13 & 3 : form->saturates)
        return "only floats can be negated, and only integers saturate";
    if (step->size && (form->scale_bytes[0] % step->size || form->scale_bytes[1] % step->size))
        return "a row's scales are misaligned in their cell";
    if (form->has_e4m3_scales && step->size != 4)
        return "only blocks of 16 can have ue4m3 scales";
    if (step->submode && types[0].bits == 4 && kind < MMA_MXF4)
        return "the simulator does not model a padded A in tensor memory";
    return NULL;
}

static const char *flaw_of_shape(const Step *step, const ProductForm *form)
{
    int kind = step->mode;
    bool is_coarse = (kind == MMA_I8 && form->n > 32) || (form->transposes[1] && form->types[1].bits <= 8);
    if ((form->m != TENSOR_LANES && (step->size || form->m != TENSOR_LANES / 2)) || !form->n || form->n > MAX_COLUMNS ||
        form->n % (is_coarse ? 16 : 8))
        return "there is no such shape";
    if (form->transposes[0] && step->submode)
        return "an A in tensor memory cannot be transposed";
    if ((form->transposes[0] || form->transposes[1]) && (kind >= MMA_MXF4 || kind == MMA_TF32))
        return kind == MMA_TF32 ? "the simulator does not model transposed tf32" : "packed e2m1 cannot be transposed";
    return NULL;
}

static ProductForm read_form(const Warp *warp, const Step *step, int lane)
{
    uint32_t bits = (uint32_t)source_row(warp, step, SOURCE_FORM)[lane];
    bool is_scaled = step->size;
    ProductForm form = {
        .sum = step->mode == MMA_I8           ? U32_TYPE
               : is_scaled || (bits >> 4 & 3) ? F32
                                              : F16,
        .types = {element_type(step->mode, bits >> 7), element_type(step->mode, bits >> 10)},
        .m = (int)(bits >> 24 & 31) * 16,
        .n = (int)(bits >> 17 & 63) * 8,
        .scale_bytes = {(int)(bits >> 29 & 3), (int)(bits >> 4 & 3)},
        .transposes = {bits >> 15 & 1, bits >> 16 & 1},
        .negates = (bits >> 13 ^ bits >> 14) & 1,
        .saturates = bits >> 3 & 1,
        .has_e4m3_scales = is_scaled && !(bits >> 23 & 1),
    };
    const char *flaw = bits & (is_scaled ? 0x8000004F : 0xE0800047) ? "it is sparse, or sets a reserved bit"
                                                                    : flaw_of_types(step, &form, bits);
    if (flaw || (flaw = flaw_of_shape(step, &form)))
        sim_fail(warp, lane, "invalid instruction descriptor 0x%08x: %s", bits, flaw);
    return form;
}

static SharedOperand read_descriptor(const Warp *warp, int lane, int source)
{
    static const int widths[] = {UNIT, 0, 128, 0, 64, 0, 32, 0};
    uint64_t descriptor = source_row(warp, warp->step, source)[lane];
    if ((descriptor >> 46 & 0x7FC7) != 1 || !widths[descriptor >> 61])
        sim_fail(warp, lane,
                 "invalid matrix descriptor 0x%" PRIx64 ": bits 46 to 60 must be 1, and the swizzle 0, 2, 4 or 6",
                 descriptor);
    return sim_shared_operand(warp, descriptor, widths[descriptor >> 61]);
}

static SharedOperand product_operand(const Warp *warp, int lane, const ProductForm *form, int side)
{
    SharedOperand operand = read_descriptor(warp, lane, SOURCE_A + side);
    int bits = form->types[side].bits;
    operand.is_padded = bits == 4 && warp->step->mode < MMA_MXF4;
    operand.per_unit = UNIT * 8 / bits >> operand.is_padded;
    operand.is_transposed = form->transposes[side];
    operand.count = side ? form->n : form->m;
    return operand;
}

/* An address operand's offset is at the same index as it, but for the scales, which follow those of D and A. */
static uint32_t tensor_address(const TensorOperation *operation, int source)
{
    const Step *step = operation->step;
    int ordinal = source < SOURCE_A_SCALES ? source : source - SOURCE_A_SCALES + 1 + step->submode;
    return (uint32_t)sim_address_in(operation->warp, step, source, ordinal, operation->lane);
}

/* The scales of row r are in lane r % 32 and column r / 32, and again in each other quarter of the lanes. */
static void read_scales(const TensorOperation *operation, const ProductForm *form, int side, float (*out)[MAX_SCALES])
{
    uint32_t address = tensor_address(operation, SOURCE_A_SCALES + side);
    int rows = side ? form->n : form->m, columns = (rows + WARP_SIZE - 1) / WARP_SIZE, count = operation->step->size;
    const uint32_t *cells = sim_tensor_cells(operation, address, columns, ACCESS_READ);
    for (uint32_t lane = BAND; lane < TENSOR_LANES; lane += BAND)
        sim_tensor_cells(operation, address + (lane << LANE_SHIFT), columns, ACCESS_READ);
    for (int row = 0; row < rows; row++) {
        const uint32_t *cell = &cells[row % WARP_SIZE * TENSOR_COLUMNS + row / WARP_SIZE];
        int shift = 8 * form->scale_bytes[side];
        for (int lane = WARP_SIZE; lane < TENSOR_LANES; lane += WARP_SIZE)
            if ((cell[(ptrdiff_t)lane * TENSOR_COLUMNS] ^ *cell) >> shift & low_mask(8 * count))
                sim_fail(operation->warp, operation->lane,
                         "the scales of row %d of %c differ between the quarters of tensor memory", row, "AB"[side]);
        sim_decode_scales(*cell >> shift, form->has_e4m3_scales, count, out[row]);
    }
}

static void read_a_band(const TensorOperation *operation, DataType type, uint32_t address, Product *product)
{
    const uint32_t *cells = sim_tensor_cells(operation, address, ROW_COLUMNS, ACCESS_READ);
    for (ptrdiff_t row = 0; row < BAND; row++)
        for (ptrdiff_t half = 0; half < 2; half++)
            sim_decode_unit(type, (const uint8_t *)&cells[row * TENSOR_COLUMNS + half * ROW_COLUMNS / 2],
                            &product->a[row][half * UNIT * 8 / type.bits]);
}

static uint32_t add_to_cell(const ProductForm *form, uint32_t cell, float sum)
{
    if (form->sum.kind != KIND_FLOAT)
        return (uint32_t)sim_add_integer_sum(cell, sum, form->saturates);
    return form->sum.bits == 16 ? (uint32_t)sim_add_half_sum(cell, sum) : canonical_bits(f32_from_bits(cell) + sum);
}

static void write_band(const TensorOperation *operation, const ProductForm *form, uint32_t address,
                       const Product *product)
{
    const Step *step = operation->step;
    bool adds = source_row(operation->warp, step, source_count(step) - 1)[operation->lane] & 1;
    uint32_t *cells = sim_tensor_cells(operation, address, form->n, adds ? ACCESS_UPDATE : ACCESS_WRITE);
    for (ptrdiff_t row = 0; row < BAND; row++) {
        for (int column = 0; column < form->n; column++) {
            uint32_t *cell = &cells[row * TENSOR_COLUMNS + column];
            float sum = product->sums[column / BLOCK_COLUMNS][row][column % BLOCK_COLUMNS];
            *cell = add_to_cell(form, adds ? *cell : 0, form->negates ? -sum : sum);
        }
    }
}

/* With 64 rows, each quarter of the lanes has one band of them. */
static void multiply(Warp *warp, const Step *step, int lane)
{
    ProductForm form = read_form(warp, step, lane);
    Product *product = sim_product_of(warp->machine);
    TensorOperation *operation = sim_begin_tensor_operation(warp, lane, TENSOR_PRODUCT);
    uint32_t sums = tensor_address(operation, SOURCE_D),
             rows = step->submode ? tensor_address(operation, SOURCE_A) : sums;
    if (sums >> LANE_SHIFT != rows >> LANE_SHIFT || sums >> LANE_SHIFT > (form.m == TENSOR_LANES ? 0 : BAND))
        sim_fail(warp, lane, "misaligned access: D and A must both start at lane 0, or with 64 rows both at lane 16");
    operation->chain = (uint64_t)sums << 32 | (uint32_t)(form.m << 20 | form.n << 8 | step->mode);
    operation->b = product_operand(warp, lane, &form, 1);
    if (!step->submode)
        operation->a = product_operand(warp, lane, &form, 0);
    sim_read_shared_b(warp, lane, &operation->b, form.types[1], product);
    float a_scales[TENSOR_LANES][MAX_SCALES];
    if (step->size) {
        read_scales(operation, &form, 0, a_scales);
        read_scales(operation, &form, 1, product->b_scales);
    }
    SharedOperand band = operation->a;
    for (band.count = BAND; band.first < form.m; band.first += BAND) {
        uint32_t offset = (uint32_t)(band.first * (TENSOR_LANES / form.m)) << LANE_SHIFT;
        if (step->submode)
            read_a_band(operation, form.types[0], rows + offset, product);
        else
            sim_read_shared_a(warp, lane, &band, form.types[0], product);
        if (step->size)
            memcpy(product->a_scales, a_scales[band.first], sizeof product->a_scales);
        sim_sum_products(product, form.n, 2 * operation->b.per_unit, step->size);
        write_band(operation, &form, sums + offset, product);
    }
}

static void run_product(Warp *warp, const Step *step, Lanes lanes)
{
    FOR_LANES(lane, lanes)
        multiply(warp, step, lane);
}

void sim_decode_tensor_product(Decoder *d)
{
    Step *step = d->step;
    int kind = sim_take_one(d, "kind::f16 kind::tf32 kind::f8f6f4 kind::i8 kind::mxf8f6f4 kind::mxf4 kind::mxf4nvf4");
    step->mode = (uint8_t)kind;
    step->run = run_product;
    if (kind >= MMA_MXF8F6F4)
        step->size = sim_take_scale_count(d, kind >= MMA_MXF4, kind == MMA_MXF4NVF4);
    sim_address(d, SPACE_SHARED, 0);
    step->submode = sim_peek(d) && sim_peek(d)->form == FORM_ADDRESS;
    if (step->submode)
        sim_address(d, SPACE_SHARED, 0);
    else
        sim_source(d, U64_TYPE);
    sim_source(d, U64_TYPE);
    sim_source(d, U32_TYPE);
    for (int i = 0; step->size && i < 2; i++)
        sim_address(d, SPACE_SHARED, 0);
    sim_source(d, PRED_TYPE);
}

/* `shape.m` rows of `size` units each. Where there are 32, each quarter of the lanes gets them all. */
static void run_copy(Warp *warp, const Step *step, Lanes lanes)
{
    enum { UNIT_COLUMNS = UNIT / 4 };
    FOR_LANES(lane, lanes) {
        TensorOperation *operation = sim_begin_tensor_operation(warp, lane, TENSOR_COPY);
        SharedOperand *source = &operation->a;
        *source = read_descriptor(warp, lane, 1);
        source->per_unit = UNIT;
        source->is_narrow = step->size == 1;
        source->count = step->shape.m;
        uint32_t address = tensor_address(operation, 0), *cells = NULL;
        for (int first = TENSOR_LANES - BAND; first >= 0; first -= BAND)
            cells = sim_tensor_cells(operation, address + ((uint32_t)first << LANE_SHIFT), step->size * UNIT_COLUMNS,
                                     ACCESS_WRITE);
        for (int unit = 0; unit < source->count * step->size; unit++) {
            const uint8_t *bytes = sim_borrow_unit(warp, lane, source, unit);
            for (int row = unit / step->size; row < TENSOR_LANES; row += source->count)
                memcpy(&cells[row * TENSOR_COLUMNS + unit % step->size * UNIT_COLUMNS], bytes, UNIT);
        }
    }
}

void sim_decode_tensor_copy(Decoder *d)
{
    enum { WIDE, NARROW, REPEATED };
    Step *step = d->step;
    int shape = sim_take_one(d, "128x256b 128x128b 32x128b");
    if (shape == REPEATED)
        sim_take_one(d, "warpx4");
    step->shape.m = shape == REPEATED ? WARP_SIZE : TENSOR_LANES;
    step->size = shape == WIDE ? 2 : 1;
    step->run = run_copy;
    sim_address(d, SPACE_SHARED, 0);
    sim_source(d, U64_TYPE);
}
