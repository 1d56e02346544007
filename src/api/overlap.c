/* One array under two names. Code is compiled for given alias classes, so a kernel has a twin for each way in which its
 * launches' arguments have overlapped. Arguments that are only read may overlap freely. */
#include "api/overlap.h"

#include <stdlib.h>
#include <string.h>

#include "api/targets.h"

/* With more twins than this, or more arguments than the stack should hold, everything is taken to overlap. */
enum { MOST_TWINS = 6, MOST_COMPARED = 1024 };

/* ---- What each argument reaches ---- */

static AddressRange range_of(const naiad_buffer *buffer)
{
    uint64_t begin = (uintptr_t)buffer->begin;
    return (AddressRange){begin, buffer->bytes > UINT64_MAX - begin ? UINT64_MAX : begin + buffer->bytes};
}

static bool is_known(const naiad_buffer *buffers, int index)
{
    return buffers && buffers[index].begin;
}

static AddressRange reach_of(Context *ctx, const naiad_kernel *kernel, const Arrays *arrays, int index)
{
    uint64_t address = arrays->arguments[index].address;
    if (!address)
        return (AddressRange){0, 0};
    bool has_buffer = is_known(arrays->buffers, index);
    AddressRange buffer = has_buffer ? range_of(&arrays->buffers[index]) : (AddressRange){0, UINT64_MAX};
    /* The processor's code loses next to nothing by going by the whole buffer. */
    if (is_known(arrays->spans, index) && !(has_buffer && arrays->target == NAIAD_TARGET_CPU)) {
        AddressRange span = range_of(&arrays->spans[index]);
        return (AddressRange){span.begin > buffer.begin ? span.begin : buffer.begin,
                              span.end < buffer.end ? span.end : buffer.end};
    }
    if (!has_buffer && arrays->target == NAIAD_TARGET_GPU)
        return allocation_of(runtime_driver(ctx, kernel->runtime), address);
    return buffer;
}

/* ---- Classes ---- */

static void join_classes(int *classes, int count, int a, int b)
{
    int first = classes[a] < classes[b] ? classes[a] : classes[b], other = classes[a] + classes[b] - first;
    for (int i = other; i < count; i++)
        classes[i] = classes[i] == other ? first : classes[i];
}

static int *own_classes(Context *ctx, const naiad_kernel *kernel)
{
    int *classes = NEW_ARRAY(ctx, int, kernel->nparameters);
    for (int i = 0; i < kernel->nparameters; i++)
        classes[i] = i;
    return classes;
}

const int *one_alias_class(Context *ctx, const naiad_kernel *kernel)
{
    int *classes = own_classes(ctx, kernel);
    for (int i = 1; kernel->nwritten && i < kernel->npointers; i++)
        join_classes(classes, kernel->nparameters, kernel->pointers[0], kernel->pointers[i]);
    return classes;
}

/* Joins the classes of the arguments that overlap. With `joins` false it only tells whether it would have to. */
static bool meet(const naiad_kernel *kernel, const AddressRange *reaches, int *classes, bool joins)
{
    for (int i = 0; i < kernel->nwritten; i++) {
        for (int j = i + 1; j < kernel->npointers; j++) {
            int a = kernel->pointers[i], b = kernel->pointers[j];
            if (!ranges_meet(reaches[i], reaches[j]) || classes[a] == classes[b])
                continue;
            if (!joins)
                return true;
            join_classes(classes, kernel->nparameters, a, b);
        }
    }
    return false;
}

/* ---- Twins ---- */

/* The twin and its IR, which differs from the original's only in its classes. */
typedef struct {
    naiad_kernel kernel;
    Kernel ir;
    int classes[];
} Twin;

static naiad_kernel *find_twin(naiad_kernel *original, const int *classes)
{
    naiad_kernel *twin = original;
    while (twin && memcmp(twin->ir->alias_class, classes, (size_t)original->nparameters * sizeof *classes) != 0)
        twin = twin->next_twin;
    return twin;
}

/* Twins are only ever added, at the end, so no one needs a lock. */
naiad_kernel *obtain_twin(Context *ctx, naiad_kernel *kernel, const int *classes)
{
    naiad_kernel *original = kernel->original, *last = original;
    size_t bytes = (size_t)kernel->nparameters * sizeof *classes;
    while (last->next_twin)
        last = last->next_twin;
    naiad_kernel *found = find_twin(original, classes);
    if (found)
        return found;
    Twin *twin = calloc(1, sizeof *twin + bytes);
    if (!twin)
        fail_as(ctx, FAULT_MEMORY, NULL, "out of memory");
    twin->ir = *original->ir;
    twin->ir.alias_class = memcpy(twin->classes, classes, bytes);
    twin->kernel = (naiad_kernel){.runtime = original->runtime,
                                  .ir = &twin->ir,
                                  .parameters = original->parameters,
                                  .nparameters = original->nparameters,
                                  .pointers = original->pointers,
                                  .npointers = original->npointers,
                                  .nwritten = original->nwritten,
                                  .options = original->options,
                                  .original = original};
    if (atomic_compare_exchange_strong(&last->next_twin, &found, &twin->kernel))
        return &twin->kernel;
    free(twin);
    return obtain_twin(ctx, kernel, classes);
}

static int count_twins(const naiad_kernel *original)
{
    int count = 0;
    for (const naiad_kernel *twin = original->next_twin; twin; twin = twin->next_twin)
        count++;
    return count;
}

naiad_kernel *select_twin(Context *ctx, naiad_kernel *kernel, const Arrays *arrays)
{
    if (!kernel->nwritten || kernel->npointers < 2 || !arrays->arguments || arrays->target == NAIAD_TARGET_CHECK)
        return kernel;
    if (kernel->nparameters > MOST_COMPARED)
        return obtain_twin(ctx, kernel, one_alias_class(ctx, kernel));
    AddressRange reaches[kernel->npointers];
    for (int i = 0; i < kernel->npointers; i++)
        reaches[i] = reach_of(ctx, kernel, arrays, kernel->pointers[i]);
    if (!meet(kernel, reaches, kernel->ir->alias_class, false))
        return kernel;

    int classes[kernel->nparameters];
    for (int i = 0; i < kernel->nparameters; i++)
        classes[i] = i;
    meet(kernel, reaches, classes, true);
    naiad_kernel *twin = find_twin(kernel->original, classes);
    if (twin)
        return twin;
    return obtain_twin(ctx, kernel,
                       count_twins(kernel->original) < MOST_TWINS ? classes : one_alias_class(ctx, kernel));
}

/* ---- The interface ---- */

typedef struct {
    naiad_kernel *kernel;
    Arrays arrays;
} Selection;

static void select_kernel(Context *ctx, void *data)
{
    Selection *selection = data;
    target_info(ctx, selection->arrays.target);
    selection->kernel = select_twin(ctx, selection->kernel->original, &selection->arrays);
}

naiad_kernel *naiad_kernel_select(naiad_kernel *kernel, naiad_target target, const naiad_argument *arguments,
                                  const naiad_buffer *buffers, const naiad_buffer *spans, naiad_error **error)
{
    Selection selection = {kernel, {target, arguments, buffers, spans}};
    bool done = require_handle(kernel, "kernel", error) && attempt(select_kernel, &selection, error);
    return done ? selection.kernel : NULL;
}

size_t naiad_kernel_alias_class(const naiad_kernel *kernel, size_t index)
{
    return index < naiad_kernel_argument_count(kernel) ? (size_t)kernel->ir->alias_class[index] : index;
}
