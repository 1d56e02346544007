/* Stands in for cpu/amx.h. It is for one thread, and aborts where the processor would fault. */
#include "emulated_amx.h"

#ifdef __x86_64__
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/intrinsics.h"

typedef union {
    int8_t bytes[16][64];
    uint16_t halves[16][32];
    uint32_t words[16][16];
    float floats[16][16];
} Tile;

static Tile tiles[8];
static bool is_configured;

static Tile *tile(int number)
{
    if (!is_configured)
        abort();
    return &tiles[number];
}

static void copy_rows(void *to, ptrdiff_t to_pitch, const void *from, ptrdiff_t from_pitch)
{
    for (int r = 0; r < 16; r++)
        memcpy((char *)to + r * to_pitch, (const char *)from + r * from_pitch, 64);
}

static void add_product(Tile *sums, const Tile *a, const Tile *b, int size)
{
    for (int m = 0; m < 16; m++) {
        for (int k = 0; k < 64 / size; k++) {
            for (int n = 0; n < 16 && size == 2; n++)
                sums->floats[m][n] += widen_bf16(a->halves[m][k]) * widen_bf16(b->halves[k / 2][2 * n + k % 2]);
            for (int n = 0; n < 16 && size == 1; n++)
                sums->words[m][n] += (uint32_t)(a->bytes[m][k] * b->bytes[k / 4][4 * n + k % 4]);
        }
    }
}

#define NAIAD_CPU_AMX_H
#define HAS_TILES
#define ZERO_TILE(t) (*tile(t) = (Tile){0})
#define LOAD_TILE(t, data, pitch) copy_rows(tile(t), 64, data, pitch)
#define STREAM_TILE LOAD_TILE
#define STORE_TILE(t, data, pitch) copy_rows(data, pitch, tile(t), 64)
#define ADD_BF16_TILES(sums, a, b) add_product(tile(sums), tile(a), tile(b), 2)
#define ADD_INT8_TILES(sums, a, b) add_product(tile(sums), tile(a), tile(b), 1)
#define can_use_tiles() true
#define configure_tiles() (is_configured = true)
#define release_tiles() (is_configured = false)
#define install_avx512_routines install_emulated_amx_routines
#include "cpu/routines_avx512.c" /* NOLINT(bugprone-suspicious-include) */
#endif
