/* One warp's share of a tensor-core product: 16 rows of A, times B. Operands of every type but f64 fit a float, and so
 * do their products, exactly. Columns come in blocks of 8, as the accumulator's registers do. */
#ifndef NAIAD_SIM_PRODUCT_H
#define NAIAD_SIM_PRODUCT_H

#include "sim/decode.h"
#include "sim/machine.h"

enum {
    PRODUCT_ROWS = 16,
    BLOCK_COLUMNS = 8,
    MAX_DEPTH = 64,
    MAX_COLUMNS = 256,
    MAX_SCALES = 4,
    MAX_UNIT_ELEMENTS = 32
};

struct Product {
    float a[PRODUCT_ROWS][MAX_DEPTH];
    float b[MAX_COLUMNS / BLOCK_COLUMNS][MAX_DEPTH][BLOCK_COLUMNS];
    float sums[MAX_COLUMNS / BLOCK_COLUMNS][PRODUCT_ROWS][BLOCK_COLUMNS];
    float a_scales[PRODUCT_ROWS][MAX_SCALES], b_scales[MAX_COLUMNS][MAX_SCALES];
};

/* A step's `from` and `other` are the types of A and B, and its `type` that of the accumulator. */
Product *sim_product_of(Machine *machine);
/* The elements of 16 bytes, in order. */
void sim_decode_unit(DataType type, const uint8_t *bytes, float *out);
/* The same for the unit that lanes 4 * quad to 4 * quad + 3 hold in one register. */
void sim_decode_quad(DataType type, const uint64_t *row, int quad, float *out);
void sim_read_a_registers(const Warp *warp, const Step *step, const Slot *slots, Product *product);
/* The scales in the low `count` bytes, which are ue8m0 if they are not ue4m3. */
void sim_decode_scales(uint64_t bytes, bool are_e4m3, int count, float *out);
/* Set the sums to A times B. K is cut into `scale_count` blocks with a scale each, if that is not 0. */
void sim_sum_products(Product *product, int columns, int depth, int scale_count);
uint64_t sim_add_integer_sum(uint64_t addend, float sum, bool saturates);
uint64_t sim_add_half_sum(uint64_t addend, float sum);
/* Set the step's results to the sums, plus `addends` unless that is NULL. */
void sim_write_sums(Warp *warp, const Step *step, const Product *product, const Slot *addends);

/* Takes a modifier such as m16n8k16. */
void sim_take_shape(Decoder *d);
/* Takes .block_scale and its size, and gives the scales in a row. `is_packed` is for kinds with two e2m1 in a byte. */
int sim_take_scale_count(Decoder *d, bool is_packed, bool may_have_four);
/* Takes the types of the accumulator, of A and of B. */
void sim_take_product_types(Decoder *d, const char *accumulators);

#endif
