/* Machine code for its own sake. */
#include "api/handles.h"

Assembler runtime_assembler(Context *ctx, const naiad_runtime *runtime, int driver_version)
{
    return choose_assembler(ctx, &runtime->assemblers, &runtime->cache, driver_version);
}

typedef struct {
    naiad_runtime *runtime;
    int cuda_version, capability;
    const char *ptx;
    char *result;
    size_t size;
} Request;

static void name_assembler(Context *ctx, void *data)
{
    Request *request = data;
    const char *path = runtime_assembler(ctx, request->runtime, request->cuda_version).path;
    request->result = copy_to_heap(ctx, path ? path : "");
}

char *naiad_assembler(naiad_runtime *runtime, int cuda_version, naiad_error **error)
{
    Request request = {.runtime = runtime, .cuda_version = cuda_version};
    return require_handle(runtime, "runtime", error) && attempt(name_assembler, &request, error) ? request.result
                                                                                                 : NULL;
}

static void make_cubin(Context *ctx, void *data)
{
    Request *request = data;
    Assembler assembler = runtime_assembler(ctx, request->runtime, request->cuda_version);
    if (!assembler.path)
        fail_as(ctx, FAULT_SYSTEM, NULL,
                "a cubin needs a ptxas that suits the driver: install naiad[ptxas], or name one in NAIAD_PTXAS");
    Assembly assembly = assemble_ptx(ctx, &assembler, &request->runtime->cache, request->ptx, request->capability);
    if (!assembly.cubin.data)
        fail_as(ctx, FAULT_SYSTEM, NULL, "%s failed:\n%.4000s", assembler.path, assembly.log);
    warn_of_cache(ctx, request->runtime, assembly.cache_error);
    request->size = assembly.cubin.size;
    request->result = bytes_to_heap(ctx, assembly.cubin);
}

char *naiad_assemble(naiad_runtime *runtime, const char *ptx, int capability, int cuda_version, size_t *size,
                     naiad_error **error)
{
    Request request = {.runtime = runtime, .cuda_version = cuda_version, .capability = capability, .ptx = ptx};
    if (!require_handle(runtime, "runtime", error) || !require_handle(ptx, "PTX", error) ||
        !require_handle(size, "place for the size", error) || !attempt(make_cubin, &request, error))
        return NULL;
    *size = request.size;
    return request.result;
}
