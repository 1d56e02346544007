/* What tells the targets apart. */
#ifndef NAIAD_API_TARGETS_H
#define NAIAD_API_TARGETS_H

#include "api/handles.h"
#include "api/passes.h"

typedef enum { RUNS_NOWHERE, RUNS_ON_CARD, RUNS_INTERPRETED, RUNS_SIMULATED, RUNS_NATIVELY } Runner;

typedef struct {
    const char *name;
    Backend backend;
    Runner runner;
    const char *row; /* in the table of cards, for a fixed GPU */
} TargetInfo;

/* Fails for a number that is no target. */
const TargetInfo *target_info(Context *ctx, naiad_target target);

/* A copy of the kernel in `ctx`, ready to be compiled for these arguments. For a card, also sets `device`. */
Compilation prepare_compilation(Context *ctx, const naiad_kernel *kernel, naiad_target target,
                                const naiad_argument *arguments, bool any_grid, Device *device);
/* For the results of that compilation. It lives in `ctx`, and points to the kernel's parameters. */
LaunchPlan plan_launch(Context *ctx, const naiad_kernel *kernel, const Compilation *c, const naiad_argument *arguments);
/* For a GPU. Its strings live in `ctx`, and what only a card can tell is zero. */
naiad_variant_info describe_program(Context *ctx, const Compilation *c);

#endif
