/* What is known of the elements of each value, for a kernel whose extents are all powers of two.
 *
 * Facts are stated on the bits of the element's index. Setting a `known` bit adds its step to the element, so
 *
 *     element(i) = element(i & ~known) + the sum of step[b] over the bits b of i & known
 *
 * with wrapping arithmetic. `tl.arange(0, 8)` has steps 1, 2, 4, and a step of 0 means constant along that bit. Steps
 * of pointers are in bytes. Floats and booleans only ever have steps of 0.
 *
 * Each value has two sets. The `proved` ones always hold. The `hoped` ones hold on all but the odd tile:
 * `i % n` mostly counts up as `i` does, and `i < n` is mostly the same for neighbours. Their steps may be relied on
 * only behind a run-time guard, but the alignment that follows from them always holds. */
#ifndef NAIAD_ANALYSIS_FACTS_H
#define NAIAD_ANALYSIS_FACTS_H

#include "analysis/indices.h"

typedef struct {
    uint32_t known;
    int zeros; /* 2^zeros divides each element whose known bits are all clear */
    int64_t step[MAX_TILE_BITS];
} Facts;

/* Bounds on every element of an integer, as its signedness reads it. The whole of int64_t means unknown. */
typedef struct {
    int64_t low, high;
} Range;

typedef struct {
    Facts proved, hoped;
    uint32_t leap; /* the hoped bits that do not follow from the operands' hoped facts */
    Range range;
} ValueFacts;

/* Indexed by value id. */
const ValueFacts *analyze_facts(const Kernel *kernel);

uint32_t constant_along(const Facts *facts);
/* The logarithm of a power of two that divides each element whose `run` bits are all clear. */
int alignment_zeros(const Facts *facts, uint32_t run);
/* The same for a value, from whichever of its two sets of facts says more. */
int known_zeros(const ValueFacts *facts, const Value *value, uint32_t run);
int64_t total_step(const Facts *facts, uint32_t bits);

/* Index bits, in the order in which they count through consecutive elements. */
typedef struct {
    int count;
    uint32_t bit[MAX_TILE_BITS];
} Chain;

/* The bits whose steps are `unit`, twice that, and so on. */
Chain contiguous_chain(const Facts *facts, int unit);
uint32_t chain_mask(const Chain *chain, int count);

/* Whether it is hoped that the access is contiguous along these bits, in their order, and its mask constant. */
bool may_have_regular_rows(const ValueFacts *facts, const Inst *access, uint32_t along);

Range full_range(Scalar scalar);
Range range_hull(Range a, Range b);
/* The range of an instruction's one result, from those of its operands. */
Range result_range(const Inst *inst, const ValueFacts *values);

#endif
