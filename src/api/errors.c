/* The border between the library's jumps and its callers' error values. */
#include <stdlib.h>
#include <string.h>

#include "api/handles.h"

static const naiad_error no_memory = {
    .kind = NAIAD_ERROR_MEMORY, .message = "out of memory", .report = "out of memory"};

static const naiad_error_kind error_kinds[] = {
    [FAULT_NONE] = NAIAD_ERROR_INTERNAL,       [FAULT_INPUT] = NAIAD_ERROR_INPUT,
    [FAULT_ASSERTION] = NAIAD_ERROR_ASSERTION, [FAULT_RESOURCES] = NAIAD_ERROR_RESOURCES,
    [FAULT_USAGE] = NAIAD_ERROR_USAGE,         [FAULT_DRIVER] = NAIAD_ERROR_DRIVER,
    [FAULT_SYSTEM] = NAIAD_ERROR_SYSTEM,       [FAULT_MEMORY] = NAIAD_ERROR_MEMORY,
    [FAULT_INTERNAL] = NAIAD_ERROR_INTERNAL,
};

/* One block of the heap holds the error and its strings. */
static naiad_error *make_error(Context *ctx)
{
    const Loc *at = ctx->fault_at;
    naiad_error draft = {.kind = error_kinds[ctx->fault], .message = ctx->message};
    if (at)
        draft.path = at->source->path, draft.line = at->line, draft.column = at->column;
    draft.report = context_report(ctx);

    const char **strings[] = {&draft.message, &draft.report, &draft.path};
    size_t size = sizeof draft;
    for (int i = 0; i < COUNT_OF(strings); i++)
        size += *strings[i] ? strlen(*strings[i]) + 1 : 0;
    naiad_error *error = malloc(size);
    if (!error)
        return (naiad_error *)&no_memory;
    char *next = (char *)(error + 1);
    for (int i = 0; i < COUNT_OF(strings); i++) {
        if (!*strings[i])
            continue;
        size_t bytes = strlen(*strings[i]) + 1;
        *strings[i] = memcpy(next, *strings[i], bytes);
        next += bytes;
    }
    *error = draft;
    return error;
}

void naiad_error_free(naiad_error *error)
{
    if (error != &no_memory)
        free(error);
}

bool attempt_in(Context *ctx, Job *job, void *data, naiad_error **error)
{
    if (context_run(ctx, job, data))
        return true;
    if (error && !*error)
        *error = make_error(ctx);
    return false;
}

bool attempt(Job *job, void *data, naiad_error **error)
{
    Context ctx = {0};
    bool done = attempt_in(&ctx, job, data, error);
    context_free(&ctx);
    return done;
}

static void report_missing(Context *ctx, void *what)
{
    fail_as(ctx, FAULT_USAGE, NULL, "the %s is NULL", (const char *)what);
}

bool require_handle(const void *handle, const char *what, naiad_error **error)
{
    if (!handle)
        attempt(report_missing, (void *)what, error);
    return handle;
}

void *new_handle(size_t size, naiad_error **error)
{
    void *handle = calloc(1, size);
    if (!handle && error && !*error)
        *error = (naiad_error *)&no_memory;
    return handle;
}

char *bytes_to_heap(Context *ctx, Bytes bytes)
{
    char *copy = malloc(bytes.size + 1);
    if (!copy)
        fail_as(ctx, FAULT_MEMORY, NULL, "out of memory");
    copy[bytes.size] = '\0';
    return memcpy(copy, bytes.data, bytes.size);
}

char *copy_to_heap(Context *ctx, const char *text)
{
    return bytes_to_heap(ctx, (Bytes){text, strlen(text)});
}

void read_sized(Context *ctx, void *copy, size_t size, const void *given, const char *type)
{
    if (!given)
        fail_as(ctx, FAULT_USAGE, NULL, "the %s is NULL", type);
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size)
        fail_as(ctx, FAULT_USAGE, NULL, "the size field of the %s is not set", type);
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i])
            fail_as(ctx, FAULT_USAGE, NULL, "the %s has a field that Naiad " NAIAD_VERSION " does not know", type);
    if (given_size < size)
        memset(copy, 0, size);
    memcpy(copy, given, given_size < size ? given_size : size);
}
