/* The table of cards. Nothing else tests an architecture's number: code asks for a feature. */
#ifndef NAIAD_GPU_TARGET_H
#define NAIAD_GPU_TARGET_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    HAS_TMA = 1 << 0,
    HAS_DEVICE_MAPS = 1 << 1, /* a kernel can make its own tensor maps */
    HAS_WGMMA = 1 << 2,
    HAS_SETMAXNREG = 1 << 3,
    HAS_STMATRIX = 1 << 4,
    HAS_FP8_CVT = 1 << 5,
    HAS_BF16_ARITHMETIC = 1 << 6, /* sums, products, comparisons and atomic sums */
    HAS_VECTOR_ATOMICS = 1 << 7,
    HAS_DEPENDENT_LAUNCH = 1 << 8,
    HAS_ACQUIRE_FENCE = 1 << 9, /* one that does not also release */
    HAS_FP8_MMA = 1 << 10,      /* mma.sync multiplies fp8; for sm_90 and sm_100, ptxas only emulates that, slowly */
    HAS_LOCAL_TMA = 1 << 11,    /* a load can name the CTA's own memory, for want of which sm_120 calls a subroutine */
    HAS_TCGEN05 = 1 << 12,      /* products that sum in tensor memory */
    HAS_CLUSTERS = 1 << 13,
    HAS_ASYNC_MMA = HAS_WGMMA | HAS_TCGEN05, /* either */
} Feature;

enum { FP8_MMA_PTX = 84, ACQUIRE_FENCE_PTX = 86, LOCAL_TMA_PTX = 86 }; /* the versions that have them */

/* What was measured. target.c gives the reason for each. Registers are for one thread. */
typedef struct {
    struct {
        int trips, work, grouped_trips, grouped_work, few_bytes, wanted_bytes;
    } unroll;
    struct {
        int trips, depth, share, heavy_share, decoded;
    } deepen;
    struct {
        int trips, bytes_ahead, trips_ahead, vectors, warps, bytes_in_flight, few_bytes, sharers;
    } prefetch;
    struct {
        int trips, row_bytes, tile_bytes;
    } tma;
    struct {
        int tile_bytes, thin_extent, early_elements, large_sum, bytes_in_words;
    } misaligned;
    struct {
        int stages, stages_with_scales, epilogue_bytes, crowding, crowding_if_misaligned;
    } producer;
    struct {
        int producer, consumer;
    } two_ctas, two_small_ctas;
    struct {
        int light, light_with_addresses, heavy, heavy_with_addresses;
    } producer_registers;
    struct {
        int small_bytes, wanted_bytes, programs, warps, elements, work, least_programs, starts_per_instruction,
            most_warps, column_rows, ctas_for_columns, programs_for_columns, row_elements, rows, ctas_for_rows,
            repeats_to_reorder;
    } merge;
    struct {
        int extent, sums, sums_and_kept, stage_bytes, band, short_bytes, straddling;
        struct {
            int reuse, percent;
        } speeds[7];
    } widen;
    struct {
        int trips, parts, spared_share, bytes_in_flight, ring_bytes, stages, grouped_trips, grouped_bytes,
            deepened_bytes, most_tiny_trips, tiny_bytes;
    } split;
    struct {
        int ctas, warps, thread_bytes, thin_bytes, sms_for_tiles, sms_for_runs, tile_bytes, blind_bytes, ring_bytes,
            run_bytes, least_run, usual_run, most_run, sums;
    } cluster;
    struct {
        int instruction, sector, cached_sector, shuffle, trips;
    } access_cost;
    int scratch_bytes, small_elements, partial_sums, few_sums, widened_bytes, table_steps, part_registers,
        scaling_registers, hopeless_registers, round_registers, register_margin, heavy_loop_bytes;
} Tuning;

typedef struct {
    const char *name;    /* of the row, as users write it */
    int arch;            /* the capability that the row is for, */
    int oldest, newest;  /* and those that have its instructions; the latter is 0 if all later ones do */
    char ptx_target[12]; /* such as "sm_90a" */
    int ptx_version;     /* to claim even if the code needs less, 86 for 8.6; or 0 */
    uint32_t features;
    int smem_per_sm, smem_per_cta, smem_reserved; /* in bytes; the last is the system's, for each CTA */
    int registers_per_sm;
    const Tuning *tuning;
} Target;

static inline bool has(const Target *target, Feature feature)
{
    return target->features & feature;
}

/* The row of a card with this capability, known or not. NULL if it is too old. */
const Target *target_row(int capability);
/* By a row's name, or by any card's, such as "sm_121". NULL if it is neither. */
const Target *target_named(const char *name);
/* The same, with the least shared memory of the cards that run its PTX. */
Target on_smallest_card(const Target *target);

typedef struct {
    int capability; /* 86 for compute capability 8.6 */
    int smem_per_cta;
    int cuda_version;     /* of its driver: 12010 for 12.1 */
    const Target *wanted; /* or NULL: in place of its own row, if it has the instructions */
} Card;

bool is_supported_card(int capability);
/* Inline PTX may use whatever the card and its driver have, so the code then names both. */
Target target_for_card(const Card *card, bool has_inline_ptx);

#endif
