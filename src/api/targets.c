#include "api/targets.h"

#include <string.h>

#include "ir/rewrite.h"
#include "opt/opt.h"
#include "support/bits.h"

static const TargetInfo targets[] = {
    [NAIAD_TARGET_GPU] = {"gpu", FOR_GPU, RUNS_ON_CARD, NULL},
    [NAIAD_TARGET_CHECK] = {"check", FOR_CHECK, RUNS_INTERPRETED, NULL},
    [NAIAD_TARGET_SIM_90] = {"sim:sm_90", FOR_GPU, RUNS_SIMULATED, "sm_90"},
    [NAIAD_TARGET_SIM_80] = {"sim:sm_80", FOR_GPU, RUNS_SIMULATED, "sm_80"},
    [NAIAD_TARGET_SM_90] = {"sm_90", FOR_GPU, RUNS_NOWHERE, "sm_90"},
    [NAIAD_TARGET_SM_80] = {"sm_80", FOR_GPU, RUNS_NOWHERE, "sm_80"},
    [NAIAD_TARGET_CPU] = {"cpu", FOR_CPU, RUNS_NATIVELY, NULL},
    [NAIAD_TARGET_LINALG] = {"linalg", FOR_LINALG, RUNS_NOWHERE, NULL},
    [NAIAD_TARGET_LINALG_GATHER] = {"linalg:gather", FOR_LINALG, RUNS_NOWHERE, NULL},
    [NAIAD_TARGET_SM_86] = {"sm_86", FOR_GPU, RUNS_NOWHERE, "sm_86"},
    [NAIAD_TARGET_SIM_86] = {"sim:sm_86", FOR_GPU, RUNS_SIMULATED, "sm_86"},
    [NAIAD_TARGET_SM_89] = {"sm_89", FOR_GPU, RUNS_NOWHERE, "sm_89"},
    [NAIAD_TARGET_SIM_89] = {"sim:sm_89", FOR_GPU, RUNS_SIMULATED, "sm_89"},
    [NAIAD_TARGET_SM_90_PLAIN] = {"sm_90_plain", FOR_GPU, RUNS_NOWHERE, "sm_90_plain"},
    [NAIAD_TARGET_SIM_90_PLAIN] = {"sim:sm_90_plain", FOR_GPU, RUNS_SIMULATED, "sm_90_plain"},
    [NAIAD_TARGET_SM_100] = {"sm_100", FOR_GPU, RUNS_NOWHERE, "sm_100"},
    [NAIAD_TARGET_SIM_100] = {"sim:sm_100", FOR_GPU, RUNS_SIMULATED, "sm_100"},
    [NAIAD_TARGET_SM_120] = {"sm_120", FOR_GPU, RUNS_NOWHERE, "sm_120"},
    [NAIAD_TARGET_SIM_120] = {"sim:sm_120", FOR_GPU, RUNS_SIMULATED, "sm_120"},
    [NAIAD_TARGET_SM_100A] = {"sm_100a", FOR_GPU, RUNS_NOWHERE, "sm_100a"},
    [NAIAD_TARGET_SIM_100A] = {"sim:sm_100a", FOR_GPU, RUNS_SIMULATED, "sm_100a"},
};

static bool is_target(naiad_target target)
{
    return (int)target >= NAIAD_TARGET_GPU && (int)target < COUNT_OF(targets);
}

const TargetInfo *target_info(Context *ctx, naiad_target target)
{
    if (!is_target(target))
        fail_as(ctx, FAULT_USAGE, NULL, "%d is not a target", (int)target);
    return &targets[target];
}

typedef struct {
    const char *name;
    naiad_target *target;
} Naming;

static void find_target(Context *ctx, void *data)
{
    const Naming *naming = data;
    const char *name = strcmp(naming->name, "sim") ? naming->name : targets[NAIAD_TARGET_SIM_90].name;
    int prefix = strncmp(name, "sim:", 4) ? 0 : 4;
    const Target *row = target_named(name + prefix);
    if (row)
        name = format_string(ctx, "%.*s%s", prefix, name, row->name);
    for (naiad_target target = NAIAD_TARGET_GPU; is_target(target); target++) {
        if (!strcmp(name, targets[target].name)) {
            *naming->target = target;
            return;
        }
    }
    Text known = {.ctx = ctx};
    for (naiad_target target = NAIAD_TARGET_GPU; is_target(target); target++)
        text_printf(&known, "%s%s", known.size ? ", " : "", targets[target].name);
    fail_as(ctx, FAULT_USAGE, NULL, "unknown target '%s'; the targets are %s", name, text_string(&known));
}

bool naiad_target_parse(const char *name, naiad_target *target, naiad_error **error)
{
    return require_handle(name, "target's name", error) && require_handle(target, "place for the target", error) &&
           attempt(find_target, &(Naming){name, target}, error);
}

const char *naiad_stage_name(naiad_target target, size_t index)
{
    return is_target(target) ? stage_name(targets[target].backend, index) : NULL;
}

static bool is_inline_ptx(const Inst *inst)
{
    return inst->op == OP_ASM;
}

Compilation prepare_compilation(Context *ctx, const naiad_kernel *kernel, naiad_target target,
                                const naiad_argument *arguments, bool any_grid, Device *device)
{
    const TargetInfo *info = target_info(ctx, target);
    Compilation c = {
        .kernel = clone_kernel(ctx, kernel->ir), .backend = info->backend, .verify = kernel->runtime->verify};
    c.unstructured = target == NAIAD_TARGET_LINALG_GATHER ? UNSTRUCTURED_GATHER : UNSTRUCTURED_LOOP;
    if (info->backend == FOR_CHECK || info->backend == FOR_LINALG)
        return c;

    if (kernel->runtime->check_hints) /* here, so that the cache's key covers it */
        check_hints(c.kernel);
    for (int i = 0; i < kernel->nparameters; i++)
        c.kernel->facts[i] = argument_facts(kernel->parameters, arguments, i);
    if (info->backend != FOR_GPU)
        return c;
    for (int i = 0; i < kernel->nparameters; i++) {
        unsigned watched = kernel->parameters[i].watched;
        c.kernel->facts[i] |= (watched & FACT_ONE ? 0 : HIDES_ONE) | (watched & FACT_BY_16 ? 0 : HIDES_ALIGNMENT);
    }
    c.gpu = duplicate(ctx, &kernel->options, sizeof *c.gpu);
    if (info->runner == RUNS_ON_CARD) {
        LaunchPlan plan = {.parameters = kernel->parameters, .nparameters = kernel->nparameters};
        *device = device_open(ctx, runtime_driver(ctx, kernel->runtime), &plan, arguments);
        Card card = {device->capability, device->shared_limit, device->driver->cuda_version,
                     kernel->runtime->wanted_target};
        c.target = target_for_card(&card, any_inst(c.kernel->body, is_inline_ptx));
    } else {
        c.target = *target_named(info->row);
    }
    /* Only where larger grids are ruled out, or naiad_launch is there to see to them. */
    const naiad_kernel *original = kernel->original;
    if (!any_grid && (original->max_programs || (info->runner != RUNS_NOWHERE && !original->is_plain)))
        c.max_programs = bound_grid_to(c.kernel, original->max_programs);
    return c;
}

LaunchPlan plan_launch(Context *ctx, const naiad_kernel *kernel, const Compilation *c, const naiad_argument *arguments)
{
    const GpuProgram *program = &c->program;
    ENSURE(ctx, program->nmaps <= MAX_TENSOR_MAPS);
    ENSURE(ctx,
           !kernel->original->is_plain || !(program->nmaps || program->grid.residents || program->grid.nalternatives));
    Guard *guards = NEW_ARRAY(ctx, Guard, kernel->nparameters);
    LaunchPlan plan = {
        .parameters = kernel->parameters,
        .nparameters = kernel->nparameters,
        .guards = guards,
    };
    for (int i = 0; c->matter && i < kernel->nparameters; i++) {
        uint8_t facts = c->matter[i] & kernel->parameters[i].watched;
        if (facts)
            guards[plan.nguards++] = (Guard){i, facts, facts & argument_facts(kernel->parameters, arguments, i)};
    }
    return plan;
}

naiad_variant_info describe_program(Context *ctx, const Compilation *c)
{
    const GpuProgram *program = &c->program;
    return (naiad_variant_info){
        .entry = copy_string(ctx, program->entry, strlen(program->entry)),
        .ptx = copy_string(ctx, program->ptx, strlen(program->ptx)),
        .arch = c->target.arch,
        .threads = program->threads,
        .shared_bytes = program->shared_bytes,
        .max_programs = c->max_programs,
        .target = c->target.name,
    };
}
