/* The GPU IR: the ops and attributes that gpu/schedule and gpu/transform add to the tile IR. With the layouts, they say
 * all that gpu/lower is to do. No other back end meets them.
 *
 *     DOT                   attr.unit computes it. If attr.transposed, the source asked for its transpose.
 *                           With attr.decodes_b, each warp computes the elements of B that it needs.
 *                           A wgmma with attr.count is issued in so many parts of K, each decoded in its turn.
 *                           With attr.tcgen05, it is scheduled as a wgmma, but Blackwell's tensor cores compute it.
 *                           They also take a and b as a BLOCK_SCALED has them, with the two scales after c.
 *     BOX_STORE, STORE      attr.by_tma. Such a box becomes a STORE before the layouts are chosen.
 *     LOAD                  It prefetches attr.prefetch_trips ahead, in grids of at most attr.prefetch_programs unless
 *                           that is 0. If attr.is_early, it is made a trip ahead already.
 *                           With attr.overlaps it need not wait for the kernel ahead; nor need such a
 *                           LAUNCH_DEPENDENTS.
 *     BUFFER                Copies into each of attr.stages slots, along its first axis, are waited for separately.
 *                           attr.for_wgmma says that wgmma reads it. An attr.ring is the compiler's own: it is
 *                           accessed by whole slots, whose axis attr.axis is contiguous. If attr.unaligned, they hold
 *                           rows as they lie in memory. Those start on multiples of attr.row_alignment bytes, and a
 *                           thread reads attr.rows_per_read neighbours together, or a warp rows that are
 *                           2^attr.row_spacing apart. With attr.shifts_repeat, each row is placed as if all were a
 *                           stride apart, so that a thread which reads many has few shifts. With attr.by_tma, the
 *                           slots are laid out for RING_TMA, which must bring whole tiles, and reads 16 bytes past
 * them. BUFFER_LOAD           attr.in_place leaves the tile where it is, for its users to read; attr.for_wgmma says
 * that wgmma does. From an unaligned ring, it takes the copy's pointer last. DIV                   attr.division says
 * whether a loose one of fp32 multiplies by a reciprocal. MUL                   With attr.likely, it is a bound in a
 * mask that seldom cuts off more than the others do. REDUCE                With attr.has_order, it combines along the
 * bits attr.first_bits of an element's place on the axis, then attr.next_bits, then the rest, each from the lowest up.
 *     BARRIER               With attr.fences_proxy, TMA too sees what was stored.
 *     IF                    With attr.count, it is taken only on the last of each so many trips of its loop.
 *     FOR                   With attr.count, each trip is so many of the source's, whose loads start together.
 *     IF, FOR, WHILE        attr.divergent: inline PTX names a thread, and so threads may go different ways. */
#ifndef NAIAD_IR_GPU_OPS_H
#define NAIAD_IR_GPU_OPS_H

/* clang-format off */
#define GPU_OPS(X) \
    /* Its operand, which each thread has fetched for itself: all get one thread's copy. */ \
    X(AGREE,        "agree",        1,        READS) \
    /* A mask, a tile for each result, and one for each of the block's scalar parameters, all of one shape. Where the \
     * mask is set, the results are what the block yields for those elements. Elsewhere they are the given tiles. \
     * With attr.seldom, the block should be short to assemble rather than quick to run. */ \
    X(PATCH,        "patch",        VARIADIC, PURE) \
    \
    /* Pointer, mask, zeros, and a box of a buffer: starts a LOAD into the box, which is not to be touched until it has \
     * landed. For an unaligned ring an i1 tile follows: where that is set, the array goes on for 16 bytes past the \
     * element. For other rings a scalar i1 may: whether to prefetch. With attr.overtakes, no wgmma of this trip reads \
     * the box. */ \
    X(BUFFER_COPY,  "buffer_copy",  VARIADIC, EFFECT) \
    /* Scalar pointer, i64 row stride, i64 offset, ring, slot, and an i32 count for each of the two axes: TMA fills \
     * that much of the slot, and the rest with zeros. It reads the last so many rows and columns of a whole tile that \
     * starts at the offset, in elements past the pointer. */ \
    X(RING_TMA,     "ring_tma",     7,        EFFECT) \
    /* The same operands, and whether there is to be such a fill. A trip has up to MAX_OFFERS in a row, in front of its \
     * fills. If the other CTA of a pair offers the same tile, they share one fill. */ \
    X(OFFER_TILE,   "offer_tile",   8,        EFFECT) \
    /* A RING_TMA for an unaligned ring, by the threads, which read the first rows and columns. Rows are at least 16 bytes \
     * apart. A last i1 says whether the array goes on for 16 bytes past all that is read. */ \
    X(RING_ROWS,    "ring_rows",    8,        EFFECT) \
    \
    /* A copy is waited for in one of two ways. The first is by groups. A commit closes one, and may take an i32 tag for \
     * it, from FIRST_TAG on. A wait takes buffers and then tags: in those buffers, all but the last attr.stages groups \
     * have landed, and so has each that has one of the tags. With tags, attr.stages is TAGGED_GROUPS. */ \
    X(COPY_COMMIT,  "copy_commit",  VARIADIC, EFFECT) \
    X(COPY_WAIT,    "copy_wait",    VARIADIC, EFFECT) \
    /* The other is a pipe: the full and empty mbarriers of the attr.stages slots of some rings. The other ops take it and then the rings. \
     * Readers start by holding the last slot. attr.threads_per_arrival threads arrive as one. With \
     * attr.fences_proxy, TMA or the tensor cores touch them. */ \
    X(PIPE,         "pipe",         0,        EFFECT) \
    X(PIPE_ACQUIRE, "pipe_acquire", VARIADIC, EFFECT) /* gives the next slot, once it is released */ \
    X(PIPE_COMMIT,  "pipe_commit",  VARIADIC, EFFECT) /* all its fills are started */ \
    X(PIPE_WAIT,    "pipe_wait",    VARIADIC, EFFECT) /* gives the next slot, once its fills have landed */ \
    X(PIPE_RELEASE, "pipe_release", VARIADIC, EFFECT) /* gives back the slot before that one */ \
    \
    /* A gate orders one STORE with a producer's reads. The other ops take it, and OPEN and AWAIT then the u64 addresses \
     * of a first byte and past a last. The producer opens it in the store's place, and awaits it before a read. */ \
    X(GATE,         "gate",         0,        EFFECT) \
    X(GATE_OPEN,    "gate_open",    3,        EFFECT) \
    X(GATE_PENDING, "gate_pending", 1,        EFFECT) /* an i1: false once the producer has seen it closed */ \
    X(GATE_AWAIT,   "gate_await",   3,        EFFECT) /* if the addresses overlap, waits until it is closed */ \
    X(GATE_ENTER,   "gate_enter",   1,        EFFECT) /* the consumers wait until it is open */ \
    X(GATE_CLOSE,   "gate_close",   1,        EFFECT) \
    \
    /* An i1 that holds in the producer warpgroup, and steers the one IF of a warp-specialized kernel's body. */ \
    X(IS_PRODUCER,  "is_producer",  0,        PURE) \
    /* Within the producer's block, one more IF may set an issuing warp apart. It sends the sums of each of its loops. \
     * The consumers receive them in the same order, given that loop's start, stop and step. */ \
    X(IS_ISSUER,    "is_issuer",    0,        PURE) \
    X(SEND_SUMS,    "send_sums",    1,        EFFECT) \
    X(RECEIVE_SUMS, "receive_sums", 3,        EFFECT) \
    \
    /* The CTA runs attr.count programs that are neighbours along attr.axis, and this is the first. Some may lie past \
     * the grid. */ \
    X(FIRST_PROGRAM, "first_program", 0,      PURE) \
    /* Where tiles are merged, the grid is one of merged programs. For attr.axis below 3, the extents of the one that was \
     * launched; then those of the box that it fills (recipe/coordinates.h), or 0 if it is still as it was launched. */ \
    X(LAUNCHED,     "launched",     0,        PURE) \
    X(PART,         "part",         0,        PURE) /* which of the attr.count CTAs of its program this is */ \
    /* Those CTAs are a cluster, and all come here. For each operand in turn there are attr.count results: what each of \
     * the CTAs has sent to this one. An operand with one more axis than they have, in front, has a row for each CTA. */ \
    X(EXCHANGE,     "exchange",     VARIADIC, EFFECT) \
    X(CLUSTER_BARRIER, "cluster_barrier", 0,  EFFECT) /* orders their accesses to global memory */ \
    \
    /* A persistent kernel is launched with as many CTAs as fit at once, and runs the programs itself. */ \
    X(CTA_ID,       "cta_id",       0,        PURE) \
    X(NUM_CTAS,     "num_ctas",     0,        PURE) \
    /* After a SCHEDULER, NEXT_PROGRAM gives as a u32 the linear number of the CTA's next program, or 0 for the one \
     * that is NUM_CTAS after the last. */ \
    X(SCHEDULER,    "scheduler",    0,        EFFECT) \
    X(NEXT_PROGRAM, "next_program", 0,        EFFECT)
/* clang-format on */

enum { FIRST_TAG = 0x80, TAG_COUNT = 0x80, TAGGED_GROUPS = 8, MAX_OFFERS = 2 };

#endif
