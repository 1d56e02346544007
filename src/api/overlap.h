/* Which of a launch's arguments share memory, and the kernel that is right for that. */
#ifndef NAIAD_API_OVERLAP_H
#define NAIAD_API_OVERLAP_H

#include "api/handles.h"

typedef struct {
    naiad_target target;
    const naiad_argument *arguments;
    const naiad_buffer *buffers, *spans; /* as in naiad_launch_options */
} Arrays;

/* `kernel` itself if its code is right for these arrays, and otherwise a twin of it whose code is. */
naiad_kernel *select_twin(Context *ctx, naiad_kernel *kernel, const Arrays *arrays);
/* The twin with these alias classes, which may be the original. */
naiad_kernel *obtain_twin(Context *ctx, naiad_kernel *kernel, const int *classes);
/* The classes that are right for any arguments. */
const int *one_alias_class(Context *ctx, const naiad_kernel *kernel);

#endif
