/* Kernels: a definition, checked and translated. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/roots.h"
#include "api/overlap.h"
#include "api/signature.h"
#include "front/front.h"
#include "support/bits.h"

enum { DEFAULT_WARPS = 4, MAX_WARPS = 32, DEFAULT_STAGES = 3, MAX_STAGES = 1024, MAX_REGISTERS = 256 };

static SharedLayout read_shared_layout(Context *ctx, const char *name)
{
    if (name && strcmp(name, "padded") != 0 && strcmp(name, "swizzled") != 0)
        fail_as(ctx, FAULT_USAGE, NULL, "shared_layout must be 'padded' or 'swizzled', not '%s'", name);
    return !name ? SHARED_ANY : name[0] == 'p' ? SHARED_PADDED : SHARED_SWIZZLED;
}

static GpuOptions read_options(Context *ctx, const naiad_runtime *runtime, const naiad_definition *definition)
{
    GpuOptions options = {
        .num_warps = definition->num_warps ? definition->num_warps : DEFAULT_WARPS,
        .num_stages = definition->num_stages ? definition->num_stages : DEFAULT_STAGES,
        .max_registers = definition->max_registers,
        .shared_layout = read_shared_layout(ctx, definition->shared_layout),
        .overrides = add_overrides(ctx, runtime->overrides, definition->schedule),
        .fuse_products = !definition->no_fp_fusion,
        .line_info = !definition->no_line_info,
        .is_dependent = definition->dependent_launch,
    };
    if (options.num_warps < 1 || options.num_warps > MAX_WARPS || !is_power_of_two((uint64_t)options.num_warps))
        fail_as(ctx, FAULT_USAGE, NULL, "num_warps must be a power of two up to %d, not %d", MAX_WARPS,
                options.num_warps);
    if (options.num_stages < 1 || options.num_stages > MAX_STAGES)
        fail_as(ctx, FAULT_USAGE, NULL, "num_stages must be from 1 to %d, not %d", MAX_STAGES, options.num_stages);
    if (options.max_registers < 0 || options.max_registers > MAX_REGISTERS)
        fail_as(ctx, FAULT_USAGE, NULL, "a thread can have at most %d registers, not %d", MAX_REGISTERS,
                options.max_registers);
    return options;
}

static naiad_tuple read_values(Context *ctx, const naiad_definition *definition)
{
    if (definition->signature && definition->value_count)
        fail_as(ctx, FAULT_USAGE, NULL, "a definition takes either a signature or values, not both");
    if (definition->value_count > INT_MAX || (definition->value_count && !definition->values))
        fail_as(ctx, FAULT_USAGE, NULL, "the definition's values do not match its value_count");
    if (definition->signature)
        return parse_signature(ctx, definition->signature);
    return (naiad_tuple){.count = definition->value_count, .items = definition->values};
}

static uint8_t watched_facts(Scalar scalar, naiad_specialization specialization)
{
    bool counts = scalar_is_int(scalar) && scalar != TY_I1;
    uint8_t one = counts ? FACT_ONE : 0;
    uint8_t alignment = counts || scalar == TY_PTR ? FACT_BY_2 | FACT_BY_4 | FACT_BY_8 | FACT_BY_16 : 0;
    switch (specialization) {
    case NAIAD_SPECIALIZE: return one | alignment | (counts ? SIZE_FACTS : 0);
    case NAIAD_SPECIALIZE_ONLY_ONE: return one;
    default: return 0;
    }
}

static const Parameter *list_parameters(Context *ctx, const Translation *translation)
{
    const Block *body = translation->kernel->body;
    Parameter *parameters = NEW_ARRAY(ctx, Parameter, body->nparams);
    for (int i = 0; i < body->nparams; i++) {
        const LaunchArgument *argument = &translation->arguments[i];
        Scalar scalar = body->params[i]->type.scalar;
        parameters[i] = (Parameter){
            .name = argument->name,
            .scalar = scalar,
            .pointee = body->params[i]->type.pointee,
            .watched = watched_facts(scalar, argument->specialization),
            .assumed = facts_of(argument->divisor) & ~(FACT_ONE | SIZE_FACTS),
        };
    }
    return parameters;
}

static void list_pointers(Context *ctx, naiad_kernel *kernel)
{
    int *pointers = NEW_ARRAY(ctx, int, kernel->nparameters);
    for (int i = 0; i < kernel->nparameters; i++) {
        if (kernel->parameters[i].scalar != TY_PTR)
            continue;
        int place = may_be_written(kernel->ir->body, i) ? kernel->nwritten++ : kernel->npointers;
        pointers[kernel->npointers++] = pointers[place];
        pointers[place] = i;
    }
    kernel->pointers = pointers;
}

/* A bare launch passes no counter and no tensor map, sets no attribute, and has no twin to turn to. */
static void constrain_to_plain_launch(Context *ctx, naiad_kernel *kernel)
{
    kernel->is_plain = true;
    kernel->options.overrides.off |= ONLY(USE_PERSISTENCE) | ONLY(USE_TMA_LOADS) | ONLY(USE_TMA_BOXES) |
                                     ONLY(USE_TMA_STORES) | ONLY(USE_DEPENDENT_LAUNCH) | GRID_SCHEDULES;
    memcpy(kernel->ir->alias_class, one_alias_class(ctx, kernel), (size_t)kernel->nparameters * sizeof(int));
}

static void print_line(void *runtime, const char *line)
{
    runtime_tell(runtime, NAIAD_MESSAGE_OUTPUT, line);
}

typedef struct {
    naiad_kernel *kernel;
    const naiad_definition *definition;
} Creation;

static void translate(Context *ctx, void *data)
{
    const Creation *creation = data;
    naiad_kernel *kernel = creation->kernel;
    naiad_definition definition;
    read_sized(ctx, &definition, sizeof definition, creation->definition, "naiad_definition");
    if (!definition.function.name || !definition.function.source)
        fail_as(ctx, FAULT_USAGE, NULL, "the definition's function needs a name and a source");
    if (!definition.function.path)
        definition.function.path = "<source>";
    naiad_host host;
    if (definition.host)
        read_sized(ctx, &host, sizeof host, definition.host, "naiad_host");

    kernel->options = read_options(ctx, kernel->runtime, &definition);
    naiad_tuple values = read_values(ctx, &definition);
    FrontRequest request = {
        .function = &definition.function,
        .host = definition.host ? &host : NULL,
        .values = values.items,
        .value_count = (int)values.count,
        .num_warps = kernel->options.num_warps,
        .no_fp_fusion = definition.no_fp_fusion,
        .no_flush_to_zero = definition.no_flush_to_zero,
        .debug = definition.debug,
        .checks_overflow = definition.debug && definition.sanitize_overflow,
        .dot_precision = definition.dot_precision,
        .print = print_line,
        .print_data = kernel->runtime,
    };
    Translation translation = translate_kernel(ctx, &request);
    kernel->ir = translation.kernel;
    kernel->parameters = list_parameters(ctx, &translation);
    kernel->nparameters = translation.kernel->body->nparams;
    list_pointers(ctx, kernel);
    if (definition.max_programs < 0)
        fail_as(ctx, FAULT_USAGE, NULL, "max_programs must not be negative, and is %d", definition.max_programs);
    kernel->max_programs = definition.max_programs;
    if (definition.plain_launch)
        constrain_to_plain_launch(ctx, kernel);
    if (definition.movable_folder && definition.movable_folder[0])
        kernel->movable_folder = format_string(ctx, "%s/", definition.movable_folder);
}

naiad_kernel *naiad_kernel_create(naiad_runtime *runtime, const naiad_definition *definition, naiad_error **error)
{
    naiad_kernel *kernel = require_handle(runtime, "runtime", error) ? new_handle(sizeof *kernel, error) : NULL;
    if (!kernel)
        return NULL;
    kernel->runtime = runtime;
    kernel->original = kernel;
    if (attempt_in(&kernel->arena, translate, &(Creation){kernel, definition}, error))
        return kernel;
    naiad_kernel_free(kernel);
    return NULL;
}

void naiad_kernel_free(naiad_kernel *kernel)
{
    if (!kernel || kernel != kernel->original)
        return;
    for (naiad_kernel *twin = kernel, *next_twin; twin; twin = next_twin) {
        for (naiad_variant *variant = twin->variants, *next; variant; variant = next) {
            next = variant->next;
            free_variant(variant);
        }
        next_twin = twin->next_twin;
        context_free(&twin->arena);
        free(twin);
    }
}

size_t naiad_kernel_argument_count(const naiad_kernel *kernel)
{
    return kernel ? (size_t)kernel->nparameters : 0;
}

bool naiad_kernel_may_write(const naiad_kernel *kernel, size_t index)
{
    for (int i = 0; kernel && i < kernel->nwritten; i++)
        if ((size_t)kernel->pointers[i] == index)
            return true;
    return false;
}

naiad_answer naiad_translation_call(naiad_translation *translation, const naiad_value *callee, size_t count,
                                    const naiad_value *arguments, const char *const *keywords, naiad_value *result)
{
    if (!translation || !callee || !result || (count && !arguments))
        return NAIAD_ABSENT;
    return call_for_host(translation, callee, &(naiad_tuple){count, arguments, keywords}, result);
}
