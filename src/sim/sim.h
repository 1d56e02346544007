/* The simulator: runs PTX text on host memory, and knows nothing of the compiler that wrote it.
 *
 * It is as unforgiving as the ISA allows. An asynchronous operation completes as late as its waits permit, warps run
 * as far apart as barriers permit, and what was never written holds junk. An instruction that is not modelled, a
 * misaligned access and every finding of the sanitizer fail the job with FAULT_INPUT; a failed device assertion or a
 * `trap` fails it with FAULT_ASSERTION. The failure lies at the kernel's source line if the PTX has .file and .loc,
 * and its message quotes the PTX line. */
#ifndef NAIAD_SIM_SIM_H
#define NAIAD_SIM_SIM_H

#include "support/context.h"
#include "support/text.h"

typedef struct SimProgram SimProgram;

/* Decode the kernel called `entry`, or the first one if that is NULL. The program lives in `ctx`, keeps neither
 * string, and never changes: any number of threads may launch it at once, each with a Context of its own. */
const SimProgram *sim_parse(Context *ctx, const char *ptx, const char *entry);

/* The storage behind a pointer argument. */
typedef struct {
    const char *name;
    const void *base;
    size_t size;
    int element_size; /* for messages; may be 0 */
} SimBuffer;

typedef struct {
    uint32_t grid[3];
    int threads;      /* in a block, along x */
    int shared_bytes; /* dynamic */
    int shared_limit; /* of the card; 0 stands for that of the PTX's own target */
    /* The parameters in order, each at the next multiple of its alignment. Pointers are host addresses. */
    const void *params;
    size_t params_size;
    /* A pointer computed from a parameter that points into one of these must stay inside it. */
    const SimBuffer *buffers;
    int buffer_count;
    /* Receives the text of each printf. May be NULL. */
    void (*print)(void *user, const char *text, size_t size);
    /* Called now and then, with `print_user` too. It may fail, and may be NULL. */
    void (*poll)(Context *ctx, void *user);
    void *print_user;
    /* If not NULL, receives a table of bank conflicts and global sectors by source line. */
    Text *profile;
    /* If not 0, the launch fails once its warps have taken this many backward branches in all. */
    uint64_t loop_limit;
    /* If not 0, several clusters run at once, and this picks the order in which their warps take turns. */
    uint32_t seed;
    uint32_t cluster;  /* blocks along x, for code that does not say; may be 0 */
    bool is_dependent; /* the kernel ahead may be running until a `griddepcontrol.wait` */
} SimLaunch;

/* Run the whole grid. Working memory comes from `ctx`, so give each launch a fresh one. */
void sim_launch(Context *ctx, const SimProgram *program, const SimLaunch *launch);

/* The arguments of cuTensorMapEncodeTiled, with the driver's own codes. Axis 0 is the innermost. */
typedef struct {
    int data_type, rank;
    const void *base;
    uint64_t extents[5];
    uint64_t strides[4]; /* of axes 1 and up, in bytes */
    uint32_t box[5], element_strides[5];
    int interleave, swizzle, l2_promotion, oob_fill;
} SimTensor;

enum { SIM_TENSOR_MAP_SIZE = 128 };

/* Write a tensor map that only the simulator can read. Returns NULL, or why the driver would refuse the arguments. */
const char *sim_encode_tensor_map(void *map, const SimTensor *tensor);

#endif
