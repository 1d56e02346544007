/* Intel's AMX: eight tile registers, here of 16 rows of 64 bytes each, which are named by literal numbers. */
#ifndef NAIAD_CPU_AMX_H
#define NAIAD_CPU_AMX_H

/* Older compilers come with assemblers that lack the instructions. */
#if defined(__linux__) && (__GNUC__ >= 11 || __clang_major__ >= 12)
#include <cpuid.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HAS_TILES

#define ZERO_TILE(t) __asm__ volatile("tilezero %%tmm" #t ::)
#define LOAD_TILE(t, data, pitch) \
    __asm__ volatile("tileloadd (%0,%1), %%tmm" #t : : "r"(data), "r"((ptrdiff_t)(pitch)) : "memory")
/* For data that should not stay in the first-level cache. */
#define STREAM_TILE(t, data, pitch) \
    __asm__ volatile("tileloaddt1 (%0,%1), %%tmm" #t : : "r"(data), "r"((ptrdiff_t)(pitch)) : "memory")
#define STORE_TILE(t, data, pitch) \
    __asm__ volatile("tilestored %%tmm" #t ", (%0,%1)" : : "r"(data), "r"((ptrdiff_t)(pitch)) : "memory")
#define ADD_BF16_TILES(sums, a, b) __asm__ volatile("tdpbf16ps %%tmm" #b ", %%tmm" #a ", %%tmm" #sums ::)
#define ADD_INT8_TILES(sums, a, b) __asm__ volatile("tdpbssd %%tmm" #b ", %%tmm" #a ", %%tmm" #sums ::)

/* Linux saves the tiles only for a process that has asked. C11 and POSIX have no name for that call. */
static inline bool ask_for_tiles(void)
{
    enum { BF16_TILE_AND_INT8 = 1 << 22 | 1 << 24 | 1 << 25, ARCH_PRCTL = 158, REQUEST = 0x1023, TILE_DATA = 18 };
    unsigned a, b, c, d;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || (d & BF16_TILE_AND_INT8) != BF16_TILE_AND_INT8)
        return false;
    long status = ARCH_PRCTL;
    __asm__ volatile("syscall" : "+a"(status) : "D"((long)REQUEST), "S"((long)TILE_DATA) : "rcx", "r11", "memory");
    return status == 0;
}

static inline bool can_use_tiles(void)
{
    static atomic_int answer; /* 0 until it is known */
    if (!answer)
        answer = ask_for_tiles() ? 1 : -1;
    return answer > 0;
}

static inline void configure_tiles(void)
{
    static const struct {
        uint8_t palette, reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes = {1, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    __asm__ volatile("ldtilecfg %0" : : "m"(shapes));
}

/* Tiles in use make each switch of threads slower, and keep the core from sleeping. */
static inline void release_tiles(void)
{
    __asm__ volatile("tilerelease");
}
#endif

#endif
