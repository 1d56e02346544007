/* Vectors of 128 bits, which every 64-bit processor has, in 16 registers. */
#include "cpu/intrinsics.h"

#define TARGET
#define INSTALL install_portable_routines
#define VECTOR_BYTES 16
#define BLOCK_VECTORS 2
#define ADD_PRODUCT_F32(sum, x, y) ((sum) += (x) * (y))
#define ADD_PRODUCT_F64 ADD_PRODUCT_F32
#define WIDEST_ATOMIC uint64_t
#define GREATER(x, y) ((Floats)((((x) > (y)) & (Words)(x)) | (~((x) > (y)) & (Words)(y))))
#define NARROW_FP16(x) ((Halves){narrow_fp16((x)[0]), narrow_fp16((x)[1]), narrow_fp16((x)[2]), narrow_fp16((x)[3])})
#define WIDEN_FP16(x) ((Floats){widen_fp16((x)[0]), widen_fp16((x)[1]), widen_fp16((x)[2]), widen_fp16((x)[3])})

#include "cpu/vector_routines.inc"
