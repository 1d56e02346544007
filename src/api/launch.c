/* Launching a variant. */
#include <inttypes.h>
#include <string.h>

#include "api/overlap.h"
#include "api/targets.h"
#include "runtime/host.h"

/* A card's limits hold on the host too, so that a launch that passes there will pass on a card. */
static bool has_programs(Context *ctx, const int64_t grid[3])
{
    if (is_empty_grid(grid))
        return false;
    for (int axis = 0; axis < 3; axis++) {
        int limit = grid_limit(axis);
        if (grid[axis] > limit)
            fail_as(ctx, FAULT_USAGE, NULL, "the grid has %" PRId64 " programs along axis %d, and may have at most %d",
                    grid[axis], axis, limit);
    }
    return true;
}

typedef struct {
    naiad_variant *variant;
    const naiad_argument *arguments;
    const naiad_launch_options *options;
} Request;

/* The variant itself, unless the arguments overlap, or the grid is beyond its limit. */
static naiad_variant *right_variant(Context *ctx, naiad_variant *variant, const naiad_argument *arguments,
                                    const naiad_launch_options *options)
{
    Arrays arrays = {variant->target, arguments, options->buffers, options->spans};
    naiad_kernel *kernel = options->trust_variant ? variant->kernel : select_twin(ctx, variant->kernel, &arrays);
    if (kernel != variant->kernel) {
        /* What is refused must not depend on overlap. */
        check_guards(ctx, &variant->plan, arguments);
        if (variant->target == NAIAD_TARGET_GPU)
            device_enter(ctx, &variant->code.device);
        variant = obtain_variant(ctx, kernel, variant->target, arguments, false);
    }
    if (!takes_grid(&variant->recipe, options->grid))
        variant = obtain_variant(ctx, kernel, variant->target, arguments, true);
    return variant;
}

/* False if the card cannot place its clusters. */
static bool run(Context *ctx, const naiad_variant *variant, const naiad_argument *arguments,
                const naiad_launch_options *options, const int64_t *first)
{
    Runner runner = target_info(ctx, variant->target)->runner;
    if (runner == RUNS_ON_CARD)
        return device_launch(ctx, &variant->code, &variant->plan, arguments, options, first);
    HostLaunch host = {&variant->plan,
                       arguments,
                       options,
                       variant->runtime->on_message,
                       variant->runtime->message_data,
                       variant->runtime->profile,
                       variant->runtime->sim_seed,
                       variant->runtime->check_hints,
                       first};
    if (runner == RUNS_NATIVELY)
        cpu_launch(ctx, &variant->runtime->processor, &variant->native, &host);
    else if (runner == RUNS_SIMULATED)
        host_simulate(ctx, variant->simulated, &variant->recipe, &host);
    else
        host_interpret(ctx, variant->interpreted, &host);
    return true;
}

static void launch(Context *ctx, void *data)
{
    const Request *request = data;
    naiad_variant *variant = request->variant;
    naiad_launch_options options;
    read_sized(ctx, &options, sizeof options, request->options, "naiad_launch_options");
    const TargetInfo *target = target_info(ctx, variant->target);
    if (target->runner == RUNS_NOWHERE)
        fail_as(ctx, FAULT_USAGE, NULL, "a variant for %s cannot be launched; get one for gpu, cpu, sim or check",
                target->name);
    if (!has_programs(ctx, options.grid))
        return;
    variant = right_variant(ctx, request->variant, request->arguments, &options);
    naiad_variant *as_launched = variant;
    LastWave wave;
    const naiad_variant *last = NULL;
    /* Another schedule's CTAs might not all fit at once. */
    if (variant->recipe.grid.nalternatives && !options.cooperative) {
        variant = variant_for_grid(ctx, variant, request->arguments, options.grid);
        last = variant_for_last_wave(ctx, variant, request->arguments, options.grid, &wave);
    }
    if (last)
        memcpy(options.grid, wave.before, sizeof options.grid);
    if (!run(ctx, variant, request->arguments, &options, NULL) &&
        (variant == as_launched || !run(ctx, as_launched, request->arguments, &options, NULL)))
        fail_as(ctx, FAULT_RESOURCES, NULL, "this context cannot place the clusters that the schedule forces");
    if (last) {
        memcpy(options.grid, wave.grid, sizeof options.grid);
        run(ctx, last, request->arguments, &options, wave.first);
    }
}

bool naiad_launch(naiad_variant *variant, const naiad_argument *arguments, const naiad_launch_options *options,
                  naiad_error **error)
{
    return require_handle(variant, "variant", error) && attempt(launch, &(Request){variant, arguments, options}, error);
}
