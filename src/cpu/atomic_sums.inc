/* Atomic sums of fp32, for vector_routines.inc. A locked instruction takes as long as dozens of plain ones, and longer
 * if threads contend. So a thread adds to blocks of its own, and adds those to their arrays once, at its end. */

/* A locked instruction costs the same however wide it is. */
#define DEFINE_ATOMIC_ADD(name, Word) \
    TARGET_INLINE void name(uint64_t address, const float *in) \
    { \
        typedef float Addends VECTOR_OF(sizeof(Word)); \
        for (Word seen = *(volatile Word *)address, found;; seen = found) { \
            found = __sync_val_compare_and_swap((Word *)address, seen, (Word)((Addends)seen + *(const Addends *)in)); \
            if (found == seen) \
                return; \
        } \
    }
DEFINE_ATOMIC_ADD(add_one_atomically, uint32_t)
DEFINE_ATOMIC_ADD(add_several_atomically, WIDEST_ATOMIC)

static TARGET void add_atomically(uint64_t address, const float *in, int count)
{
    enum { SEVERAL = sizeof(WIDEST_ATOMIC) / sizeof(float) };
    for (int done = 0, each; done < count; done += each, address += (uint64_t)each * sizeof(float)) {
        each = count - done >= SEVERAL && address % sizeof(WIDEST_ATOMIC) == 0 ? SEVERAL : 1;
        if (each == 1)
            add_one_atomically(address, in + done);
        else
            add_several_atomically(address, in + done);
    }
}

/* ---- Pending sums: a direct-mapped cache that never evicts ---- */

enum {
    BLOCK_SUMS = 64,
    BLOCK_BYTES = BLOCK_SUMS * sizeof(float),
    SLOTS = 4096,
    WARM_UP = 256, /* so many sums go straight to their arrays, since a few would not pay for clearing the slots */
};

typedef struct {
    int seen, ntaken;
    uint16_t taken[SLOTS];
    uint64_t owners[SLOTS]; /* the address of each slot's block, or 0 */
    _Alignas(CPU_TILE_ALIGNMENT) float sums[SLOTS * BLOCK_SUMS];
} PendingSums;

_Static_assert(sizeof(PendingSums) <= CPU_SUMS_BYTES && offsetof(PendingSums, taken) <= CPU_CLEARED_BYTES, "");

/* Whether the next `count` sums may be left pending. */
TARGET_INLINE bool is_warm(PendingSums *pending, int count)
{
    if (!pending || pending->seen >= WARM_UP)
        return pending != NULL;
    pending->seen += count;
    if (pending->seen >= WARM_UP)
        memset(pending->owners, 0, sizeof pending->owners);
    return pending->seen >= WARM_UP;
}

/* Negative zero is the sum of nothing. */
static __attribute__((noinline)) TARGET bool take_slot(PendingSums *pending, size_t slot, uint64_t block)
{
    if (pending->owners[slot] || block % BLOCK_BYTES)
        return false;
    pending->owners[slot] = block;
    pending->taken[pending->ntaken++] = (uint16_t)slot;
    UNROLLED(v, BLOCK_SUMS / LANES)
        ((Floats *)(pending->sums + slot * BLOCK_SUMS))[v] = -0.0F - (Floats){0};
    return true;
}

/* NULL if another block has its slot, or if the address is misaligned. */
TARGET_INLINE float *pending_sum(PendingSums *pending, uint64_t address)
{
    size_t slot = address / BLOCK_BYTES % SLOTS;
    uint64_t block = address & ~(uint64_t)(BLOCK_BYTES - sizeof(float));
    bool is_held = __builtin_expect(pending->owners[slot] == block, 1) || take_slot(pending, slot, block);
    return is_held ? (float *)((char *)pending->sums + address % sizeof pending->sums) : NULL;
}

TARGET_INLINE void add_element(PendingSums *pending, uint64_t address, const float *in)
{
    float *sum = pending ? pending_sum(pending, address) : NULL;
    if (sum)
        *sum += *in;
    else
        add_one_atomically(address, in);
}

static TARGET void add_run(void *data, uint64_t address, int64_t step, const float *in, int count)
{
    PendingSums *pending = is_warm(data, count) ? data : NULL;
    for (int i = 0; step != sizeof(float) && i < count; i++)
        add_element(pending, address + (uint64_t)i * (uint64_t)step, in + i);
    for (int each; step == sizeof(float) && count; count -= each, in += each, address += (uint64_t)each * sizeof *in) {
        each = min_int(count, BLOCK_SUMS - (int)(address % BLOCK_BYTES / sizeof *in));
        float *sums = pending ? pending_sum(pending, address) : NULL;
        if (!sums) {
            add_atomically(address, in, each);
            continue;
        }
        int done = 0;
        for (; done + LANES <= each; done += LANES)
            *(Floats *)(sums + done) += *(const Floats *)(in + done);
        for (; done < each; done++)
            sums[done] += in[done];
    }
}

/* Whether the addresses lie in a few blocks, all of which are now pending. */
TARGET_INLINE bool holds_all(PendingSums *pending, const uint64_t *addresses, int count)
{
    enum { SUMS_PER_BLOCK = 16 }; /* that repay looking at it */
    typedef int64_t Places VECTOR_OF(VECTOR_BYTES);
    enum { EACH = VECTOR_BYTES / sizeof(int64_t) };
    if (count < SUMS_PER_BLOCK)
        return false;
    Places low = *(const Places *)(addresses + count - EACH), high = low, bits = low;
    for (int i = 0; i + EACH <= count; i += EACH) {
        Places x = *(const Places *)(addresses + i);
        low ^= (low ^ x) & (x < low);
        high ^= (high ^ x) & (x > high);
        bits |= x;
    }
    int64_t first = low[0], last = high[0], odd = 0;
    UNROLLED(lane, EACH) {
        first = low[lane] < first ? low[lane] : first;
        last = high[lane] > last ? high[lane] : last;
        odd |= bits[lane] & (int64_t)(sizeof(float) - 1);
    }
    if (first <= 0 || odd || (last - first) / BLOCK_BYTES >= count / SUMS_PER_BLOCK)
        return false;
    for (first -= first % BLOCK_BYTES; first <= last; first += BLOCK_BYTES)
        if (!pending_sum(pending, (uint64_t)first))
            return false;
    return true;
}

static TARGET void add_scattered(void *data, const uint64_t *addresses, const float *in, int count)
{
    PendingSums *pending = is_warm(data, count) ? data : NULL;
    if (pending && holds_all(pending, addresses, count)) {
#pragma GCC unroll 4
        for (int i = 0; i < count; i++)
            *(float *)((char *)pending->sums + addresses[i] % sizeof pending->sums) += in[i];
        return;
    }
    for (int i = 0; i < count; i++)
        if (addresses[i])
            add_element(pending, addresses[i], in + i);
}

/* Only where something was added: the rest of a block may be no part of the array. */
static TARGET void finish_sums(void *data)
{
    const PendingSums *pending = data;
    for (int i = 0; i < pending->ntaken; i++) {
        size_t slot = pending->taken[i];
        const float *sums = pending->sums + slot * BLOCK_SUMS;
        for (int first = 0, end; first < BLOCK_SUMS; first = end + 1) {
            for (end = first; end < BLOCK_SUMS && bits_of_fp32(sums[end]) != bits_of_fp32(-0.0F);)
                end++;
            if (end > first)
                add_atomically(pending->owners[slot] + (uint64_t)first * sizeof *sums, sums + first, end - first);
        }
    }
}
