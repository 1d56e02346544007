/* From a translated kernel to a target's code. */
#ifndef NAIAD_API_PASSES_H
#define NAIAD_API_PASSES_H

#include "cpu/cpu.h"
#include "gpu/gpu.h"
#include "linalg/linalg.h"

typedef enum { FOR_CHECK, FOR_GPU, FOR_CPU, FOR_LINALG } Backend;

typedef struct {
    Kernel *kernel; /* with its facts set; the passes change it */
    Backend backend;
    const GpuOptions *gpu;     /* NULL unless FOR_GPU, */
    Target target;             /* and then this too */
    bool explains;             /* whether to make remarks */
    Unstructured unstructured; /* FOR_LINALG */
    bool verify;               /* after every pass */

    int max_programs; /* along axis 0, if the kernel has been through bound_grid; else 0 */

    /* Results: */
    const uint8_t *matter; /* per parameter, the facts that the code depends on */
    Schedule *schedule;    /* NULL if the results came from the cache */
    GpuProgram program;
    CpuProgram cpu;
} Compilation;

void compile(Compilation *c);

/* NULL after the last. */
const char *stage_name(Backend backend, size_t index);
/* Compile as far as `stage`, or to the end if that is NULL, and give the result as text. */
const char *compile_to_text(Compilation *c, const char *stage);

#endif
