#include "support/sha256.h"

#include <stdbool.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

enum { BLOCK_BYTES = 64, LENGTH_BYTES = 8, ROUNDS = 64 };

/* The fractions of the cube roots of the first primes. */
static const uint32_t round_constants[ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static uint32_t rotate(uint32_t x, int count)
{
    return x >> count | x << (32 - count);
}

static void compress(uint32_t state[8], const uint8_t *block)
{
    uint32_t w[ROUNDS];
    for (int i = 0; i < 16; i++, block += 4)
        w[i] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 | block[3];
    for (int i = 16; i < ROUNDS; i++) {
        uint32_t far = w[i - 15], near = w[i - 2];
        w[i] = w[i - 16] + (rotate(far, 7) ^ rotate(far, 18) ^ far >> 3) + w[i - 7] +
               (rotate(near, 17) ^ rotate(near, 19) ^ near >> 10);
    }
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (int i = 0; i < ROUNDS; i++) {
        uint32_t choice = (e & f) ^ (~e & g), majority = (a & b) ^ (a & c) ^ (b & c);
        uint32_t mixed = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + choice + round_constants[i] + w[i];
        h = g, g = f, f = e, e = d + mixed, d = c, c = b, b = a;
        a = mixed + (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + majority;
    }
    const uint32_t sums[8] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; i++)
        state[i] += sums[i];
}

#ifdef __x86_64__
/* Hashing a cached kernel's PTX and cubin would otherwise be most of the work of loading it. The processor keeps the
 * state as two vectors, and makes two rounds at a time. */
__attribute__((target("sha,ssse3"))) static void compress_in_hardware(uint32_t state[8], const uint8_t *block,
                                                                      size_t blocks)
{
    static const int order[8] = {5, 4, 1, 0, 7, 6, 3, 2};
    const __m128i big_endian = _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12);
    uint32_t lanes[8];
    for (int i = 0; i < 8; i++)
        lanes[i] = state[order[i]];
    __m128i halves[2];
    memcpy(halves, lanes, sizeof halves);
    for (; blocks; blocks--, block += BLOCK_BYTES) {
        __m128i abef = halves[0], cdgh = halves[1], w[4];
        for (size_t i = 0; i < 4; i++)
            w[i] = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)block + i), big_endian);
        for (size_t i = 0; i < ROUNDS / 4; i++) {
            __m128i words = _mm_add_epi32(w[0], _mm_loadu_si128((const __m128i *)round_constants + i));
            cdgh = _mm_sha256rnds2_epu32(cdgh, abef, words);
            abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_srli_si128(words, 8));
            __m128i partial = _mm_add_epi32(_mm_sha256msg1_epu32(w[0], w[1]), _mm_alignr_epi8(w[3], w[2], 4));
            w[0] = w[1], w[1] = w[2], w[2] = w[3], w[3] = _mm_sha256msg2_epu32(partial, w[3]);
        }
        halves[0] = _mm_add_epi32(halves[0], abef);
        halves[1] = _mm_add_epi32(halves[1], cdgh);
    }
    memcpy(lanes, halves, sizeof lanes);
    for (int i = 0; i < 8; i++)
        state[order[i]] = lanes[i];
}

/* Asking takes a virtual machine as long as hashing some kilobytes. */
static bool hardware_pays(size_t blocks)
{
    unsigned a = 0, features = 0, c = 0, d = 0;
    return blocks >= 256 && __get_cpuid_count(7, 0, &a, &features, &c, &d) && features & bit_SHA;
}
#endif

static void compress_blocks(uint32_t state[8], const uint8_t *block, size_t blocks)
{
#ifdef __x86_64__
    if (hardware_pays(blocks)) {
        compress_in_hardware(state, block, blocks);
        return;
    }
#endif
    for (; blocks; blocks--, block += BLOCK_BYTES)
        compress(state, block);
}

Digest sha256(const void *data, size_t size)
{
    uint32_t state[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                         0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    size_t left = size % BLOCK_BYTES;
    compress_blocks(state, data, size / BLOCK_BYTES);

    uint8_t tail[2 * BLOCK_BYTES] = {0};
    size_t tail_size = left + 1 + LENGTH_BYTES <= BLOCK_BYTES ? BLOCK_BYTES : 2 * BLOCK_BYTES;
    if (left)
        memcpy(tail, (const uint8_t *)data + size - left, left);
    tail[left] = 0x80;
    for (int i = 0; i < LENGTH_BYTES; i++)
        tail[tail_size - 1 - i] = (uint8_t)((uint64_t)size * 8 >> 8 * i);
    compress_blocks(state, tail, tail_size / BLOCK_BYTES);

    Digest digest;
    for (int i = 0; i < 32; i++)
        digest.bytes[i] = (uint8_t)(state[i / 4] >> (24 - i % 4 * 8));
    return digest;
}
