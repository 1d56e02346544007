#include "api/recipe.h"

LaunchRecipe write_recipe(Context *ctx, const LaunchPlan *plan, const Compilation *c)
{
    const GpuProgram *program = &c->program;
    return (LaunchRecipe){
        .narguments = plan->nparameters,
        .guards = plan->guards,
        .nguards = plan->nguards,
        .max_programs = c->max_programs,
        .maps = map_recipes(ctx, plan->parameters, program->maps, program->nmaps),
        .nmaps = program->nmaps,
        .grid = program->grid,
        .threads = program->threads,
        .shared_bytes = program->shared_bytes,
        .is_dependent = program->is_dependent,
        .box_memos = program->grid.coordinates.count ? NEW_ARRAY(ctx, BoxMemo, BOX_MEMOS) : NULL,
    };
}
