/* From a compilation to the recipe that launches its PTX. */
#ifndef NAIAD_API_RECIPE_H
#define NAIAD_API_RECIPE_H

#include "api/passes.h"
#include "runtime/plan.h"

/* It shares the plan's guards, and nothing of the compilation's. */
LaunchRecipe write_recipe(Context *ctx, const LaunchPlan *plan, const Compilation *c);

#endif
