/* The front end: runs a kernel's source at compile time, and leaves what must wait for the launch as tile IR. */
#ifndef NAIAD_FRONT_FRONT_H
#define NAIAD_FRONT_FRONT_H

#include "ir/ir.h"
#include "naiad.h"

/* The fields mean what they do in naiad_definition. Nothing here is kept: sources and names are copied. */
typedef struct {
    const naiad_function *function;
    const naiad_host *host; /* may be NULL */
    const naiad_value *values;
    int value_count;
    int num_warps;
    bool no_fp_fusion, no_flush_to_zero, debug;
    bool checks_overflow; /* `sanitize_overflow`, with `debug` */
    const char *dot_precision;
    /* Receives each line of static_print, without its newline. May be NULL. */
    void (*print)(void *data, const char *line);
    void *print_data;
} FrontRequest;

/* One argument of a launch. Its type is that of the kernel's parameter with the same index. */
typedef struct {
    const char *name; /* "x", or for a part of a parameter "pair[0]", "desc.shape[1]" */
    uint32_t divisor; /* as in naiad_variable; at least 1 */
    naiad_specialization specialization;
} LaunchArgument;

typedef struct {
    Kernel *kernel;                  /* with no facts set, and with dead code still in it */
    const LaunchArgument *arguments; /* kernel->body->nparams of them */
} Translation;

/* Fails with FAULT_INPUT, or with FAULT_ASSERTION for a static assertion. */
Translation translate_kernel(Context *ctx, const FrontRequest *request);

/* As naiad_translation_call. The tuple's fields are the keywords. */
naiad_answer call_for_host(naiad_translation *translation, const naiad_value *callee, const naiad_tuple *arguments,
                           naiad_value *result);

#endif
