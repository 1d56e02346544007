/* Blackwell's tensor memory: 128 lanes by 512 columns of 32 bits in each block. An address is lane << 16 | column. */
#ifndef NAIAD_SIM_TENSOR_MEMORY_H
#define NAIAD_SIM_TENSOR_MEMORY_H

#include "sim/descriptor.h"
#include "sim/memory.h"

/* Every access covers whole bands of 16 lanes. */
enum { TENSOR_LANES = 128, TENSOR_COLUMNS = 512, BAND = 16, LANE_SHIFT = 16 };

typedef enum { TENSOR_LOAD, TENSOR_STORE, TENSOR_PRODUCT, TENSOR_COPY, TENSOR_FREE } TensorAction;

/* One asynchronous instruction. Its data move as it is issued, but it keeps its memory until it is waited for. */
typedef struct {
    TensorAction action;
    const Step *step;
    Warp *warp;
    int lane;
    uint64_t chain; /* a product's accumulator and shape */
    SharedOperand a, b;
    bool is_complete;
    Stamp completion;   /* what must be in a History for it to know that */
    uint32_t fenced_at; /* the warp's clock at its next fence::before_thread_sync, or 0 */
} TensorOperation;

TensorOperation *sim_begin_tensor_operation(Warp *warp, int lane, TensorAction action);
/* Check an access to `columns` of the band at `address`. Gives its first cell; lanes lie TENSOR_COLUMNS apart. */
uint32_t *sim_tensor_cells(const TensorOperation *operation, uint32_t address, int columns, AccessKind kind);

/* tensor_products.c */
void sim_decode_tensor_product(Decoder *d);
void sim_decode_tensor_copy(Decoder *d);
/* tensor_moves.c */
void sim_decode_tensor_move(Decoder *d, bool stores);

#endif
