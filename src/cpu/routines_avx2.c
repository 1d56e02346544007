#include "cpu/routines.h"

#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,fma,f16c,cx16")))
#define INSTALL install_avx2_routines
#define VECTOR_BYTES 32
#define BLOCK_VECTORS 2
#define GREATER _mm256_max_ps
#define NARROW_FP16(x) _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)
#define WIDEN_FP16(x) _mm256_cvtph_ps((__m128i)(x))

#include "cpu/x86.h"

#include "cpu/vector_routines.inc"
#endif
