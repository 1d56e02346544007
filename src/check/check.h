/* The checking interpreter: the reference meaning of the tile IR, on host memory. */
#ifndef NAIAD_CHECK_CHECK_H
#define NAIAD_CHECK_CHECK_H

#include "ir/ir.h"

/* The memory that an argument may reach. */
typedef struct {
    const char *name;
    int param;      /* the kernel parameter that points into it */
    uint64_t begin; /* the lowest address */
    uint64_t size;  /* in bytes */
} CheckBuffer;

typedef struct {
    int grid[3];
    const uint64_t *args; /* the bits of each parameter; those above its width are ignored */

    /* If there are buffers, an access through a pointer that derives from their parameters must lie in one of them.
     * Any other pointer, such as one loaded from memory, is only tested for being mapped in the process. */
    const CheckBuffer *buffers;
    int nbuffers;

    /* Each may be NULL. `print` gets whole lines, with their newline. `observe` sees each value, parameters of
     * blocks included, whenever it is computed: its elements' bits, zero-extended, in row-major order. It may fail. */
    void (*print)(void *data, const char *text, size_t size);
    void (*observe)(Context *ctx, void *data, const Value *value, const uint64_t *elements);
    /* Gets the report of each hint that is false, once in a launch. Without it, a false hint is an error. */
    void (*warn)(void *data, const char *report);
    /* Computes the results of an ASM from its operands, all laid out as for `observe`. Without it, ASM is an error. */
    void (*run_asm)(Context *ctx, void *data, const Inst *inst, uint64_t *const *operands, uint64_t *const *results);
    /* Stands in for a PRINT that is a probe. It may fail. */
    void (*probe)(Context *ctx, void *data, const Inst *inst, uint64_t *const *operands);
    /* Called before each program and each trip of a loop. It may fail. */
    void (*poll)(Context *ctx, void *data);
    void *data;
} CheckLaunch;

/* Run the programs of the grid one after another, axis 0 fastest. The kernel is only read, and working memory comes
 * from `ctx`, which need not be the kernel's. Fails with FAULT_ASSERTION for a device assertion, and with FAULT_INPUT
 * for a bad access or a false promise. */
void check_run(Context *ctx, const Kernel *kernel, const CheckLaunch *launch);

#endif
