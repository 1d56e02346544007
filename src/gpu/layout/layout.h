/* Which thread holds which element of a tile.
 *
 * Every bit of an element's index is supplied by a bit of the thread's number, or else picks one of the thread's
 * registers. For 128 threads and fp16[16,64], with row bits r0-r3 and column bits c0-c5, the coalesced layout is
 *
 *     registers: c0 c1 c2     lanes: c3 c4 c5 r0 r1     warps: r2 r3
 *
 * A thread bit that supplies nothing makes copies. Registers need no order, since they are found by index.
 *
 * A layout may also leave index bits out, fixing them as in `offset`. That is how the lowering asks for a part of a
 * tile, such as the first element of each vector, and computes nothing else. */
#ifndef NAIAD_GPU_LAYOUT_H
#define NAIAD_GPU_LAYOUT_H

#include "analysis/facts.h"
#include "support/text.h"

enum {
    LANE_BITS = 5,
    WARP_SIZE = 1 << LANE_BITS,
    WARPGROUP_BITS = LANE_BITS + 2,
    WARPGROUP_SIZE = 1 << WARPGROUP_BITS,
    THREAD_BITS = 10,
    /* The counter of a rolled loop acts as further bits of the thread's number. */
    COUNTER_BITS = 10,
    PLACE_BITS = THREAD_BITS + COUNTER_BITS,
    VECTOR_BYTES = 16,
    SECTOR_BYTES = 32,
    WARPGROUP_WARPS = 4,
    THREAD_REGISTERS = 255,
    MIN_COPY_BYTES = 4, /* of a cp.async */
    SWIZZLE_ROWS = 8,
};

typedef struct {
    uint32_t registers;
    uint32_t offset;
    uint32_t thread[PLACE_BITS]; /* each a single bit, or 0 */
} Layout;

static inline int size_bits(const Type *type)
{
    return count_ones(tile_mask(type));
}

int register_count(const Layout *layout);
/* The index bits that thread bits `begin` to `end` supply. */
uint32_t thread_bits(const Layout *layout, int begin, int end);
/* Those that vary within a warp. */
uint32_t warp_bits(const Layout *layout);
uint32_t covered_bits(const Layout *layout);
/* The bits of the thread's number that only make copies. */
uint32_t copying_threads(const Layout *layout, int nthread_bits);
bool layout_equal(const Layout *a, const Layout *b);
/* Whether each thread already has, in `have`, all that `want` would give it. */
bool layout_contains(const Layout *have, const Layout *want);

Layout map_layout(const Layout *layout, const IndexMap *map);
Layout drop_registers(Layout layout, uint32_t bits);
int counter_bits_of(const Layout *layout);
/* The register bits `bits` go to the next bits of the counter, as many as it has room for. */
Layout roll_registers(Layout layout, uint32_t bits);

/* The first `vector_bits` of the chain go to registers, as far as that leaves no thread idle, and what follows them in
 * memory to lanes and warps. The `unimportant` bits are dealt out last. */
Layout coalesced_layout(const Type *type, const Chain *chain, int vector_bits, uint32_t unimportant, int nthread_bits);
/* The same for a row-major tile. */
Layout blocked_layout(const Type *type, int vector_bits, int nthread_bits);
/* How many leading bits of the chain are in registers, and how many are within a warp. */
int vector_bits_of(const Layout *layout, const Chain *chain);
int warp_run_bits(const Layout *layout, const Chain *chain);

void print_layout(Text *out, const Layout *layout, const Type *type, int nthread_bits);

/* The elements along these index bits go to the threads in turn. */
Layout dealt_layout(uint32_t bits, int nthread_bits);

#endif
