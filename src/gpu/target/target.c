#include "gpu/target/target.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/bits.h"
#include "support/context.h"

/* Measured on an H100. No other card has been, so all use these. */
static const Tuning hopper_tuning = {
    .unroll =
        {
            .trips = 4,           /* a loop of so few is unrolled whole, */
            .work = 1024,         /* if that is at most so many operations in each thread */
            .grouped_trips = 256, /* in a longer loop, the registers are better spent on more programs */
            .grouped_work = 512,  /* likewise in a busier one */
            .few_bytes = 8,       /* loaded by a thread in one trip: trips then go several at once, */
            .wanted_bytes = 32,   /* until so many are in flight, which keeps memory busy */
        },
    .deepen =
        {
            .trips = 4,
            .depth = 256,     /* along K: more gains nothing */
            .share = 11,      /* of an SM's shared memory for a trip's loads: about four CTAs have three stages each, */
            .heavy_share = 8, /* and large sums leave registers for only two */
            .decoded = 128,   /* elements in a thread, which bounds the code */
        },
    .prefetch =
        {
            .trips = 8, /* a shorter loop has ended before a prefetch lands */
            .bytes_ahead = 16384,
            .trips_ahead = 4,
            .vectors = 4,               /* of one load in one thread: each prefetch costs as much to issue */
            .warps = 1536,              /* a dozen for each SM: a grid of fewer cannot hide a load's latency, */
            .bytes_in_flight = 2 << 20, /* nor can one that loads less than memory delivers in that time */
            .few_bytes = 8,             /* for each thread: too few even with every SM full */
            .sharers = 16, /* programs that ask for one line: L1 serves their loads, but prefetches all queue at L2 */
        },
    .tma =
        {
            .trips = 8, /* fewer do not repay fetching a tensor map, or assembling a second way to fill */
            .row_bytes = 32,
            .tile_bytes = 1024,
        },
    .misaligned =
        {
            .tile_bytes = 4096,      /* a smaller tile costs little, however it comes */
            .thin_extent = 32,       /* in a wider mma.sync product, several warps would shift each word */
            .early_elements = 32,    /* of an operand: with more, two trips' do not fit in registers */
            .large_sum = 128,        /* registers, with which a CTA has the SM to itself anyway */
            .bytes_in_words = 16384, /* a lone warpgroup copies so much by words before it runs out of addresses */
        },
    .producer =
        {
            .stages = 6,                  /* more gain nothing */
            .stages_with_scales = 4,      /* a block-scaled product is up to 7% slower with a fifth */
            .epilogue_bytes = 32768,      /* kept from the rings, for the store of a tile */
            .crowding = 128,              /* registers of sums that leave no room for a second CTA of 8 warps */
            .crowding_if_misaligned = 64, /* such an operand takes registers too */
        },
    .two_ctas = {.producer = 32, .consumer = 104},       /* with two consumer warpgroups, */
    .two_small_ctas = {.producer = 80, .consumer = 176}, /* and with one */
    /* By whether the consumers' sums are light, and whether the producer keeps addresses from trip to trip. */
    .producer_registers = {.light = 104, .light_with_addresses = 152, .heavy = 40, .heavy_with_addresses = 72},
    .merge =
        {
            .small_bytes =
                2048, /* that a program moves: CTAs that move more start quickly enough to keep memory busy */
            .wanted_bytes = 6144, /* for a merged CTA, which leaves a margin */
            .programs = 128,      /* more would rule out many grids of two axes */
            .warps = 4,
            .elements = 32,              /* of a tile in one thread: more would cost occupancy, */
            .work = 1024,                /* and more operations would cost time to assemble */
            .least_programs = 2048,      /* fewer start in about a microsecond */
            .starts_per_instruction = 2, /* of CTAs, while a lone warp runs one */
            .most_warps = 16,            /* which still leaves each thread 128 registers */
            .column_rows = 64,           /* in a tile, before its wasted sectors matter, */
            .ctas_for_columns = 64,      /* and then they cost more than half of the SMs would, */
            .programs_for_columns = 256, /* unless only half of each is wasted */
            .row_elements = 8,           /* that a thread holds before it takes another row */
            .rows = 8,                   /* that share a vector: more gain nothing, */
            .ctas_for_rows = 256,        /* and need two CTAs for each SM to hide their loads */
            .repeats_to_reorder = 3,     /* shared work, as a multiple of a row's, that pays for a dearer sum */
        },
    .widen =
        {
            .extent = 256,        /* the most columns that one wgmma takes */
            .sums = 128,          /* in a thread's registers, */
            .sums_and_kept = 208, /* and with the copies that a masked trip keeps */
            .stage_bytes = 65536, /* leaves three stages */
            .band = 8,            /* rows of tiles: a round of the card is then about square */
            .short_bytes = 16384, /* in a trip of attention, whose waits only several CTAs to an SM can hide */
            .straddling = 75,     /* percent of its share that a small tile keeps if its rows straddle sectors */
            /* Of a tile of 128 by 256, that which one reaches with up to so many products for each element loaded. */
            .speeds = {{10, 10}, {16, 20}, {25, 40}, {32, 55}, {51, 82}, {64, 93}, {85, 100}},
        },
    .split =
        {
            .trips = 8,               /* a shorter loop takes little longer than a launch */
            .parts = 16,              /* smaller parts spend their trips on waits */
            .spared_share = 8,        /* halving must spare one in so many of the bytes that a CTA loads */
            .bytes_in_flight = 32768, /* with more, one SM comes near all that it can load */
            .ring_bytes = 98304,      /* leaves room for the kernel behind */
            .stages = 16,             /* of the shortest trips outlast a load from memory */
            .grouped_trips = 4,
            .grouped_bytes = 20000,  /* leaves five stages or more */
            .deepened_bytes = 32768, /* outlast the 400 cycles that a producer needs for a trip */
            .most_tiny_trips = 16,   /* go together, if each loads */
            .tiny_bytes = 512,       /* no more than this: the stages alone would keep too little in flight */
        },
    .cluster =
        {
            .ctas = 8,           /* the most that every card and every part of one can place */
            .warps = 64,         /* in all of them: more would spend their time at barriers */
            .thread_bytes = 128, /* of one load, up to which a CTA gives up warps for that */
            .thin_bytes = 2048,  /* in a trip: parts of its tiles would spend all their time on the trips themselves */
            .sms_for_tiles = 2,  /* for each program: several of the CTAs can share an SM, */
            .sms_for_runs =
                3, /* but all must fit at once, since a short loop leaves some with no run; one more with a dot */
            .tile_bytes = 65536,  /* that a program with no loop must load, to repay the exchanges */
            .blind_bytes = 16384, /* in a trip, which repay them though the launch cannot tell the trips */
            .ring_bytes = 32768,  /* leaves room for several CTAs on an SM */
            .run_bytes = 65536,   /* loaded between two folds, */
            .least_run = 4,       /* in so many trips or more, since a fold costs about as much as one; */
            .usual_run = 16,      /* with longer runs, most loops would have too few, */
            .most_run = 64,       /* unless their trips are tiny */
            .sums = 32,           /* in each thread, which holds them twice */
        },
    /* For a warp, in the time that L1 takes to deliver a sector. */
    .access_cost =
        {
            .instruction = 16,  /* with its address and mask, and its place in the queue */
            .sector = 4,        /* to or from L2, which takes as long over a part of one as over the whole */
            .cached_sector = 1, /* that an earlier load has brought to L1 */
            .shuffle = 4,       /* as 128 bytes from L1 */
            .trips = 8,         /* that a loop is taken to make */
        },
    .scratch_bytes = 2048,     /* for mbarriers, reductions and the system's share */
    .small_elements = 256,     /* such as a vector of scales: an element or two for each thread */
    .partial_sums = 4,         /* in a thread: with more, reducing them is a small part of a trip */
    .part_registers = 16,      /* of an A that is decoded in parts; beside large sums, ptxas allows only half */
    .scaling_registers = 40,   /* that a block-scaled product needs besides its two sums */
    .few_sums = 16,            /* in a thread: folding their scales saves little, and keeps tiles from merging */
    .widened_bytes = 32,       /* for a thread to store, where it would have had four times as many */
    .table_steps = 10,         /* more than packed decoding takes, which does two elements in each */
    .hopeless_registers = 320, /* by an estimate that ptxas often beats by a fifth */
    .round_registers = 64,     /* with which 1,024 threads fit in an SM */
    .register_margin = 16,     /* by which that estimate may exceed a budget */
    .heavy_loop_bytes = 65536, /* in each trip: enough for one CTA to keep memory busy */
};

enum {
    ADA_FEATURES = HAS_FP8_CVT | HAS_FP8_MMA,
    /* What Hopper brought and later cards kept. */
    LASTING_FEATURES = HAS_TMA | HAS_STMATRIX | HAS_FP8_CVT | HAS_BF16_ARITHMETIC | HAS_VECTOR_ATOMICS |
                       HAS_DEPENDENT_LAUNCH | HAS_CLUSTERS,
    HOPPER_FEATURES = LASTING_FEATURES | HAS_DEVICE_MAPS | HAS_WGMMA | HAS_SETMAXNREG,
    PLAIN_FEATURES = LASTING_FEATURES | HAS_LOCAL_TMA,
    TCGEN05_FEATURES = PLAIN_FEATURES | HAS_DEVICE_MAPS | HAS_SETMAXNREG | HAS_TCGEN05,
};

#define RESOURCES(kib) \
    .smem_per_sm = ((kib) + 1) << 10, .smem_per_cta = (kib) << 10, .smem_reserved = 1024, .registers_per_sm = 65536, \
    .tuning = &hopper_tuning

/* A card takes the last row that is not for a later one, and whose instructions it has. So sm_100a, which no
 * card has run, is taken only by name. */
/* clang-format off */
static const Target rows[] = {
    /* name         arch oldest newest  PTX        version */
    {"sm_80",        80,    80,     0,  "sm_80",   0,  0,               RESOURCES(163)},
    {"sm_86",        86,    80,     0,  "sm_86",   0,  0,               RESOURCES(99)},
    {"sm_89",        89,    89,     0,  "sm_89",   0,  ADA_FEATURES,    RESOURCES(99)},
    {"sm_90_plain",  90,    90,     0,  "sm_90",   0,  PLAIN_FEATURES,  RESOURCES(227)},
    {"sm_90",        90,    90,    90,  "sm_90a",  0,  HOPPER_FEATURES, RESOURCES(227)},
    {"sm_100a",     100,   100,   100,  "sm_100a", 87, TCGEN05_FEATURES, RESOURCES(227)},
    {"sm_100",      100,    90,     0,  "sm_100",  86, PLAIN_FEATURES,  RESOURCES(227)},
    {"sm_120",      120,    90,     0,  "sm_120",  87, PLAIN_FEATURES | HAS_FP8_MMA, RESOURCES(99)},
};
/* clang-format on */

static bool runs_on(const Target *row, int capability)
{
    return capability >= row->oldest && (!row->newest || capability <= row->newest);
}

const Target *target_row(int capability)
{
    for (int i = COUNT_OF(rows) - 1; i >= 0; i--)
        if (rows[i].arch <= capability && runs_on(&rows[i], capability))
            return &rows[i];
    return NULL;
}

const Target *target_named(const char *name)
{
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (!strcmp(name, rows[i].name))
            return &rows[i];
    size_t digits = strncmp(name, "sm_", 3) ? 0 : strspn(name + 3, "0123456789");
    return digits && digits <= 3 && !name[3 + digits] ? target_row((int)strtol(name + 3, NULL, 10)) : NULL;
}

static void set_shared_memory(Target *target, int per_cta)
{
    target->smem_per_cta = per_cta;
    target->smem_per_sm = per_cta + target->smem_reserved;
}

Target on_smallest_card(const Target *target)
{
    Target smallest = *target;
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].arch >= target->arch && runs_on(target, rows[i].arch))
            set_shared_memory(&smallest, min_int(smallest.smem_per_cta, rows[i].smem_per_cta));
    return smallest;
}

bool is_supported_card(int capability)
{
    return capability >= rows[0].arch;
}

/* CUDA 12.0 brought PTX 8.0, and each release the next, except that 12.6 brought none. */
static int newest_ptx_version(int cuda_version)
{
    int major = cuda_version / 1000, minor = min_int(cuda_version % 1000 / 10, 9);
    return 10 * (major - 4) + minor - (major == 12 && minor >= 6);
}

Target target_for_card(const Card *card, bool has_inline_ptx)
{
    enum { DEVICE_MAPS_PTX = 85, FIRST_WITH_OWN_INSTRUCTIONS = 90 };
    const Target *own = target_row(card->capability);
    int version = newest_ptx_version(card->cuda_version);
    bool is_held_back = card->wanted && card->wanted != own && runs_on(card->wanted, card->capability) &&
                        (!card->wanted->newest || card->wanted->ptx_version <= version);
    Target target = is_held_back ? *card->wanted : *own;
    set_shared_memory(&target, is_held_back ? min_int(target.smem_per_cta, card->smem_per_cta) : card->smem_per_cta);
    if (version < DEVICE_MAPS_PTX)
        target.features &= ~HAS_DEVICE_MAPS;
    if (version < FP8_MMA_PTX)
        target.features &= ~HAS_FP8_MMA;
    if (version < LOCAL_TMA_PTX)
        target.features &= ~HAS_LOCAL_TMA;
    if (version >= ACQUIRE_FENCE_PTX && target.arch >= FIRST_WITH_OWN_INSTRUCTIONS)
        target.features |= HAS_ACQUIRE_FENCE;
    if (target.arch > card->capability || target.ptx_version > version) {
        snprintf(target.ptx_target, sizeof target.ptx_target, "sm_%u", (uint16_t)target.oldest);
        target.ptx_version = 0;
    }
    if (has_inline_ptx)
        target.ptx_version = version;
    if (has_inline_ptx && !is_held_back)
        snprintf(target.ptx_target, sizeof target.ptx_target, "sm_%u%s", (uint16_t)card->capability,
                 card->capability >= FIRST_WITH_OWN_INSTRUCTIONS ? "a" : "");
    return target;
}
