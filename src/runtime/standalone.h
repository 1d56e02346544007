/* A launch written out as C that needs nothing but the CUDA driver, or for the processor nothing at all. */
#ifndef NAIAD_RUNTIME_STANDALONE_H
#define NAIAD_RUNTIME_STANDALONE_H

#include "cpu/cpu.h"
#include "runtime/plan.h"
#include "support/text.h"

typedef struct {
    const LaunchPlan *plan;
    const naiad_variant_info *info;
    LaunchRecipe recipe;
    bool needs_apart; /* it is wrong for arguments that overlap */
    bool is_large;    /* some cards that run such code may lack the shared memory */
    Alternative when; /* it is wanted, if it is only for some grids */
} StandaloneVariant;

/* A call takes the first variant that is right for its arguments. */
typedef struct {
    const char *name; /* of the function */
    const Kernel *kernel;
    const StandaloneVariant *variants;
    int nvariants;
    const CpuProgram *cpu; /* NULL for a GPU; else there is one variant, with only its plan */
    const int *pointers;   /* those parameters' indices: first the `nwritten` that the kernel may write through */
    int npointers, nwritten;
} Standalone;

/* Each fails with FAULT_USAGE if the name will not do in C. */
void write_standalone_header(Text *out, const Standalone *standalone);
void write_standalone_source(Text *out, const Standalone *standalone);

#endif
