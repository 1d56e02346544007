/* A launch plan: what compiled code expects of its arguments, and how they become its parameters. */
#ifndef NAIAD_RUNTIME_PLAN_H
#define NAIAD_RUNTIME_PLAN_H

#include "ir/tensor_map.h"
#include "naiad.h"
#include "support/persistent.inc"

typedef struct {
    const char *name;
    Scalar scalar, pointee;
    uint8_t watched; /* the FACT_ bits that code may depend on */
    uint8_t assumed; /* those that stand in for an argument that is not at hand */
} Parameter;

/* Code suits the arguments that have, of the facts that `matter`, just those that `hold`. It is right, though perhaps
 * slower than need be, for those that have more. */
typedef struct {
    int argument;
    uint8_t matter, hold;
} Guard;

typedef struct {
    const Parameter *parameters;
    int nparameters;
    const Guard *guards;
    int nguards;
    const TensorMapPlan *maps;
    int nmaps;
    /* If not 0, so many blocks for each multiprocessor loop over the programs. They take the grid and the number
     * of a counter as four parameters before the maps. */
    int residents;
} LaunchPlan;

static inline uint8_t facts_of(uint64_t value)
{
    uint64_t capped = value | FACT_BY_16;
    return (uint8_t)((capped & -capped) * 2 - 2) | (value == 1 ? FACT_ONE : 0);
}

/* 1 if the facts give none. */
static inline int largest_divisor(uint8_t facts)
{
    int divisor = FACT_BY_16;
    while (divisor > 1 && !(facts & divisor))
        divisor /= 2;
    return divisor;
}

/* `arguments` may be NULL, here and below. */
static inline uint8_t argument_facts(const Parameter *parameters, const naiad_argument *arguments, int index)
{
    return parameters[index].watched & (arguments ? facts_of(arguments[index].address) : parameters[index].assumed);
}

static inline bool plan_suits(const LaunchPlan *plan, const naiad_argument *arguments)
{
    for (const Guard *guard = plan->guards; guard != plan->guards + plan->nguards; guard++)
        if ((argument_facts(plan->parameters, arguments, guard->argument) & guard->matter) != guard->hold)
            return false;
    return true;
}

/* Fails for arguments that lack a fact which the code relies on. */
void check_guards(Context *ctx, const LaunchPlan *plan, const naiad_argument *arguments);
/* One word for each parameter, its bits at the low end. Fails for arguments that the code would get wrong. */
void encode_arguments(Context *ctx, const LaunchPlan *plan, const naiad_argument *arguments, uint64_t *words);

typedef struct {
    uint32_t along[3];
} Extents;

Extents program_grid(const naiad_launch_options *options);
/* On a card with this many multiprocessors: whether the launch can use a counter, and the blocks to launch. */
bool needs_counter(const LaunchPlan *plan, const naiad_launch_options *options, int multiprocessors);
Extents block_grid(const LaunchPlan *plan, const naiad_launch_options *options, int multiprocessors, uint32_t counter);

/* The arguments of cuTensorMapEncodeTiled, with its codes. */
typedef struct {
    int data_type, rank;
    uint64_t base;
    uint64_t extents[MAX_MAP_RANK];
    uint64_t strides[MAX_MAP_RANK - 1]; /* of axes 1 and up, in bytes */
    uint32_t box[MAX_MAP_RANK], steps[MAX_MAP_RANK];
    int swizzle, l2_promotion, fill;
} TensorMapping;

/* The part that does not depend on the arguments: all but the base, extents and strides. */
TensorMapping fixed_mapping(const LaunchPlan *plan, const TensorMapPlan *map);
/* Fails for arguments that no tensor map can describe. */
TensorMapping derive_mapping(Context *ctx, const LaunchPlan *plan, const TensorMapPlan *map, const uint64_t *words);

#endif
