#include "runtime/host.h"

#include <string.h>

#include "check/check.h"
#include "runtime/host_assembly.h"
#include "runtime/stopping.h"
#include "support/bits.h"

/* Few, so that the blocks of a persistent kernel get several programs each from a small grid. */
typedef struct {
    const HostLaunch *launch;
    Text line;
    VEC(naiad_buffer) tiles; /* of a probe */
    Stopper stopper;
} Output;

static Output *new_output(Context *ctx, const HostLaunch *launch)
{
    Output *output = NEW(ctx, Output);
    *output = (Output){.launch = launch, .line = {.ctx = ctx}, .stopper = {.options = launch->options}};
    return output;
}

static void poll_caller(Context *ctx, void *output)
{
    if (is_asked_to_stop(&((Output *)output)->stopper))
        fail_as_stopped(ctx);
}

static void print(void *data, const char *text, size_t size)
{
    Output *output = data;
    if (!output->launch->on_message || !size)
        return;
    output->line.size = 0;
    text_append(&output->line, text, size - (text[size - 1] == '\n'));
    output->launch->on_message(output->launch->message_data, NAIAD_MESSAGE_OUTPUT, text_string(&output->line));
}

static void probe(Context *ctx, void *data, const Inst *inst, uint64_t *const *operands)
{
    Output *output = data;
    const naiad_launch_options *options = output->launch->options;
    output->tiles.count = 0;
    for (int i = 0; i < inst->nargs; i++)
        PUSH(ctx, output->tiles,
             (naiad_buffer){operands[i], (size_t)type_elements(&inst->args[i]->type) * sizeof(uint64_t)});
    if (!options->on_probe(options->probe_data, inst->attr.probe, (size_t)inst->nargs, output->tiles.items))
        fail(ctx, inst->loc, "the host stopped the launch here");
}

static void warn(void *data, const char *report)
{
    const HostLaunch *launch = ((const Output *)data)->launch;
    if (launch->on_message)
        launch->on_message(launch->message_data, NAIAD_MESSAGE_WARNING, report);
}

static uint64_t *encoded_arguments(Context *ctx, const HostLaunch *launch)
{
    uint64_t *words = NEW_ARRAY(ctx, uint64_t, launch->plan->nparameters);
    encode_arguments(ctx, launch->plan, launch->arguments, words);
    return words;
}

const naiad_buffer *buffer_of(const HostLaunch *launch, int index)
{
    const naiad_buffer *buffers = launch->options->buffers;
    return buffers && launch->plan->parameters[index].scalar == TY_PTR && buffers[index].begin ? &buffers[index] : NULL;
}

void host_interpret(Context *ctx, const Kernel *kernel, const HostLaunch *launch)
{
    const LaunchPlan *plan = launch->plan;
    const int64_t *grid = launch->options->grid;
    CheckBuffer *buffers = NEW_ARRAY(ctx, CheckBuffer, plan->nparameters);
    CheckLaunch run = {
        .grid = {(int)grid[0], (int)grid[1], (int)grid[2]},
        .args = encoded_arguments(ctx, launch),
        .buffers = buffers,
        .print = print,
        .warn = launch->refuses_false_hints ? NULL : warn,
        .run_asm = simulate_assembly,
        .probe = launch->options->on_probe ? probe : NULL,
        .poll = poll_caller,
        .data = new_output(ctx, launch),
    };
    for (int i = 0; i < plan->nparameters; i++) {
        const naiad_buffer *buffer = buffer_of(launch, i);
        if (buffer)
            buffers[run.nbuffers++] = (CheckBuffer){
                .name = plan->parameters[i].name, .param = i, .begin = (uintptr_t)buffer->begin, .size = buffer->bytes};
    }
    check_run(ctx, kernel, &run);
}

/* Launches run one at a time, so one counter serves them all. */
static uint32_t first_counter(const void *data, void *stream)
{
    (void)data, (void)stream;
    return 1;
}

static int encode_map(const void *ctx, int index, const TensorMapping *mapping, void *encoded)
{
    (void)index;
    SimTensor tensor = {
        .data_type = mapping->data_type,
        .rank = (int)mapping->rank,
        .base = (const void *)(uintptr_t)mapping->base,
        .swizzle = mapping->swizzle,
        .l2_promotion = PROMOTE_128_BYTES,
        .element_strides = {1, 1, 1, 1, 1},
    };
    memcpy(tensor.extents, mapping->extents, sizeof tensor.extents);
    memcpy(tensor.strides, mapping->strides + 1, sizeof tensor.strides);
    memcpy(tensor.box, mapping->box, sizeof tensor.box);
    const char *problem = sim_encode_tensor_map(memset(encoded, 0, TMA_MAP_BYTES), &tensor);
    if (problem)
        fail_as((Context *)ctx, FAULT_USAGE, NULL, "cannot encode a tensor map: %s", problem);
    return 0;
}

static void add_parameter(Text *params, const void *data, int size, int alignment)
{
    static const char padding[TENSOR_MAP_ALIGNMENT];
    text_append(params, padding, (size_t)round_up((int64_t)params->size, alignment) - params->size);
    text_append(params, data, (size_t)size);
}

/* As the driver lays them out: the arguments, the grid, and the maps. */
static Text parameter_space(Context *ctx, const LaunchPlan *plan, const LaunchOrder *order)
{
    Text params = {.ctx = ctx};
    void **next = order->parameters;
    for (int i = 0; i < plan->nparameters; i++) {
        int bytes = scalar_bytes(plan->parameters[i].scalar);
        add_parameter(&params, *next++, bytes, bytes);
    }
    for (int i = 0; i < grid_parameters(&order->recipe->grid); i++)
        add_parameter(&params, *next++, sizeof(uint32_t), sizeof(uint32_t));
    for (int i = 0; i < order->recipe->nmaps; i++)
        add_parameter(&params, *next++, TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT);
    return params;
}

void host_simulate(Context *ctx, const SimProgram *program, const LaunchRecipe *recipe, const HostLaunch *launch)
{
    const LaunchPlan *plan = launch->plan;
    LaunchOrder order = {recipe,
                         encoded_arguments(ctx, launch),
                         launch->options->grid,
                         .cooperative = launch->options->cooperative,
                         .first = launch->first,
                         .parameters = NEW_ARRAY(ctx, void *, plan->nparameters + EXTRA_PARAMETERS)};
    PackedLaunch packed;
    if (!pack_launch(&order, &(LaunchSite){SIMULATED_MULTIPROCESSORS, first_counter, encode_map, ctx}, &packed))
        refuse_map(ctx, plan, &packed.flaw);
    Text params = parameter_space(ctx, plan, &order), profile = {.ctx = ctx};
    SimBuffer *buffers = NEW_ARRAY(ctx, SimBuffer, plan->nparameters);
    SimLaunch run = {
        .grid = {packed.ctas[0], packed.ctas[1], packed.ctas[2]},
        .cluster = packed.in_pairs ? 2 : 0,
        .threads = recipe->threads,
        .shared_bytes = recipe->shared_bytes,
        .params = text_string(&params),
        .params_size = params.size,
        .buffers = buffers,
        .print = print,
        .poll = poll_caller,
        .print_user = new_output(ctx, launch),
        .profile = launch->profile ? &profile : NULL,
        .seed = launch->seed,
        .is_dependent = recipe->is_dependent,
    };
    for (int i = 0; i < plan->nparameters; i++) {
        const naiad_buffer *buffer = buffer_of(launch, i);
        if (buffer)
            buffers[run.buffer_count++] = (SimBuffer){plan->parameters[i].name, buffer->begin, buffer->bytes,
                                                      scalar_bytes(plan->parameters[i].pointee)};
    }
    sim_launch(ctx, program, &run);
    print(run.print_user, profile.data, profile.size);
}
