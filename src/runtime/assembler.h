/* NVIDIA's assembler, ptxas, where there is one. Only it gives final machine code to keep: the driver's linker and
 * nvJitLink make relocatable code, which ignores setmaxnreg, and in which one division serialises every wgmma. */
#ifndef NAIAD_RUNTIME_ASSEMBLER_H
#define NAIAD_RUNTIME_ASSEMBLER_H

#include "runtime/cache.h"

/* Where ptxas may be. */
typedef VEC(const char *) AssemblerPaths;

typedef struct {
    const char *path;    /* NULL if there is none */
    const char *release; /* its own words for its version */
    int cuda_version;    /* 12080 for 12.8 */
} Assembler;

/* The one nearest to the driver's version whose code that driver loads, or for a version of 0 the newest. */
Assembler choose_assembler(Context *ctx, const AssemblerPaths *paths, const Cache *cache, int driver_version);

typedef struct {
    Bytes cubin;     /* `data` is NULL if it failed */
    const char *log; /* NULL if it came from the cache */
    int cache_error;
} Assembly;

/* For a card of this compute capability, or with 0 for the PTX's own target. `cache` may be NULL. */
Assembly assemble_ptx(Context *ctx, const Assembler *assembler, const Cache *cache, const char *ptx, int capability);
/* The same for several, in parallel. */
Assembly *assemble_together(Context *ctx, const Assembler *assembler, const Cache *cache, int count,
                            const char *const *ptx, int capability);

/* Per thread. */
typedef struct {
    int registers; /* 0 when unknown */
    int local_bytes;
} RegisterUse;

RegisterUse register_use(Context *ctx, const Assembler *assembler, const char *ptx);

#endif
