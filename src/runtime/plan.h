/* A launch plan: what compiled code for any target expects of its arguments, and how they become words. */
#ifndef NAIAD_RUNTIME_PLAN_H
#define NAIAD_RUNTIME_PLAN_H

#include "ir/tensor_map.h"
#include "naiad.h"
#include "recipe/recipe.h"

typedef struct {
    const char *name;
    Scalar scalar, pointee;
    uint8_t watched; /* the FACT_ bits that code may depend on */
    uint8_t assumed; /* those that stand in for an argument that is not at hand */
} Parameter;

typedef struct {
    const Parameter *parameters;
    int nparameters;
    const Guard *guards;
    int nguards;
} LaunchPlan;

/* 1 if the facts give none. */
static inline int largest_divisor(uint8_t facts)
{
    int divisor = FACT_BY_16;
    while (divisor > 1 && !(facts & divisor))
        divisor /= 2;
    return divisor;
}

/* Of an integer that has one of the SIZE_FACTS. */
static inline int largest_value(uint8_t facts)
{
    return facts & FACT_SMALL ? SMALL_LIMIT : INT32_MAX;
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

/* The compiler's plans for tensor maps, in the driver's terms. */
const MapRecipe *map_recipes(Context *ctx, const Parameter *parameters, const TensorMapPlan *maps, int count);
/* Fail with the words for a misaligned base. */
_Noreturn void refuse_map(Context *ctx, const LaunchPlan *plan, const MapFlaw *flaw);

#endif
