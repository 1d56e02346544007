#include "cpu/routines.h"

#ifdef __x86_64__
#define TARGET __attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,fma,cx16")))
#define INSTALL install_avx512_routines
#define VECTOR_BYTES 64
#define BLOCK_VECTORS 4
#define HAS_NARROW_DOTS
#define GREATER _mm512_max_ps
#define NARROW_FP16(x) _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)
#define WIDEN_FP16(x) _mm512_cvtph_ps((__m256i)(x))

#include "cpu/amx.h"
#include "cpu/x86.h"

#include "cpu/vector_routines.inc"
#endif
