/* Variants: finding one for a set of arguments, and making it when there is none. */
#include <stdlib.h>
#include <string.h>

#include "api/recipe.h"
#include "api/record.h"
#include "api/stored.h"
#include "api/targets.h"
#include "ir/rewrite.h"
#include "runtime/host.h"

static naiad_variant *find_variant(naiad_kernel *kernel, naiad_target target, const naiad_argument *arguments,
                                   bool any_grid)
{
    CudaContext *context = NULL;
    if (target == NAIAD_TARGET_GPU && kernel->runtime->has_driver && kernel->runtime->driver.current_context(&context))
        return NULL;
    for (naiad_variant *variant = kernel->variants; variant; variant = variant->next)
        if (variant->target == target && variant->code.device.context == context && !variant->is_alternative &&
            !(any_grid && variant->info.max_programs) && plan_suits(&variant->plan, arguments))
            return variant;
    return NULL;
}

naiad_variant *naiad_variant_find(naiad_kernel *kernel, naiad_target target, const naiad_argument *arguments)
{
    return kernel ? find_variant(kernel, target, arguments, false) : NULL;
}

const naiad_variant_info *naiad_variant_describe(const naiad_variant *variant)
{
    return variant ? &variant->info : NULL;
}

void free_variant(naiad_variant *variant)
{
    if (!variant)
        return;
    device_unload(&variant->code);
    cpu_unload(&variant->native);
    context_free(&variant->arena);
    free(variant);
}

typedef struct {
    naiad_kernel *kernel;
    naiad_target target;
    const naiad_argument *arguments;
    bool any_grid;
    const int64_t *grid;     /* if it is about to be launched */
    naiad_variant *original; /* if what is wanted is an alternative to it, */
    int alternative;         /* and then which */
    Compilation compilation;
    naiad_variant *unfinished, *result;
    Bytes object; /* for the processor */
    bool was_cached;
    int cache_error;
} Request;

/* Verifying is for finding faults in the passes, so then they have to run. */
static void compile_or_recall(Context *ctx, Request *request)
{
    Compilation *c = &request->compilation;
    const Cache *cache = &request->kernel->runtime->cache;
    if (!c->gpu || !cache->directory[0]) {
        compile(c);
        return;
    }
    Digest key = compilation_key(c, request->kernel->original->movable_folder);
    request->was_cached = !c->verify && unpack_results(c, cache_read(ctx, cache, &key));
    if (request->was_cached)
        return;
    compile(c);
    request->cache_error = cache_write(ctx, cache, &key, pack_results(c));
}

/* A variant of the kernel, or of a twin, that has loaded the code which `variant` has come to. */
static const naiad_variant *find_same_code(const naiad_variant *variant)
{
    for (const naiad_kernel *twin = variant->kernel->original; twin; twin = twin->next_twin)
        for (const naiad_variant *other = twin->variants; other; other = other->next)
            if (other->target == variant->target && other->code.device.context == variant->code.device.context &&
                (variant->info.ptx ? !strcmp(other->info.ptx, variant->info.ptx) &&
                                         other->info.shared_bytes == variant->info.shared_bytes
                                   : !memcmp(&other->native_key, &variant->native_key, sizeof(Digest))))
                return other;
    return NULL;
}

/* The passes take far less time than the C compiler, so only its work is kept. */
static void build_or_recall(Context *ctx, Request *request)
{
    const naiad_runtime *runtime = request->kernel->runtime;
    const char *source = request->compilation.cpu.source;
    Digest key = cpu_code_key(ctx, &runtime->processor.toolchain, source);
    request->unfinished->native_key = key;
    if (find_same_code(request->unfinished))
        return;
    request->object = cache_read(ctx, &runtime->cache, &key);
    request->was_cached = request->object.data;
    if (request->was_cached)
        return;
    request->object = cpu_compile(ctx, &runtime->processor.toolchain, source);
    request->cache_error = cache_write(ctx, &runtime->cache, &key, request->object);
}

static void take_alternative(Context *ctx, Compilation *c, int index)
{
    GpuOptions *options = duplicate(ctx, c->gpu, sizeof *options);
    options->alternative = 1 + index;
    c->gpu = options;
}

static bool has_lost_to_rival(const naiad_variant *variant, int index)
{
    return variant->recipe.grid.nalternatives == MAX_ALTERNATIVES && index < RIVALS && !variant->alternatives[index] &&
           variant->alternatives[!index];
}

static int multiprocessors_for(const naiad_variant *variant)
{
    return variant->target == NAIAD_TARGET_GPU ? variant->code.device.multiprocessors : SIMULATED_MULTIPROCESSORS;
}

/* Or -1. */
static int alternative_for(const naiad_variant *variant, const naiad_argument *arguments, const int64_t *grid)
{
    const GridRule *rule = &variant->recipe.grid;
    _Static_assert(sizeof *arguments == sizeof(uint64_t), "an integer argument is read as a word");
    const uint64_t *words = arguments ? &arguments->address : NULL;
    for (int i = 0; i < rule->nalternatives; i++)
        if (!has_lost_to_rival(variant, i) &&
            wants_alternative(&variant->recipe, &rule->alternatives[i], words, grid, multiprocessors_for(variant)))
            return i;
    return -1;
}

static bool can_launch(const naiad_variant *variant, const int64_t *grid)
{
    bool is_legal = grid && !is_empty_grid(grid);
    for (int axis = 0; is_legal && axis < 3; axis++)
        is_legal = grid[axis] <= grid_limit(axis);
    return is_legal && takes_grid(&variant->recipe, grid);
}

static void compile_alternative(Context *ctx, void *data)
{
    Request *request = data;
    request->compilation =
        prepare_compilation(ctx, request->kernel, request->target, request->arguments, request->any_grid, &(Device){0});
    take_alternative(ctx, &request->compilation, request->alternative);
    compile_or_recall(ctx, request);
}

/* The PTX that the coming launch will ask for next, or NULL. It and its cubin wait in the cache, so that the two
 * schedules are assembled at once. A fault is left for that request to meet. */
static const char *next_ptx(Context *ctx, const Request *request)
{
    const naiad_variant *variant = request->unfinished;
    if (request->was_cached || request->cache_error || !can_launch(variant, request->grid))
        return NULL;
    Request next = *request;
    next.alternative = alternative_for(variant, request->arguments, request->grid);
    return next.alternative >= 0 && context_run(ctx, compile_alternative, &next) ? next.compilation.program.ptx : NULL;
}

/* With no cache of ours to keep a cubin in, the driver may as well assemble, for it has one of its own. */
static void assemble_and_load(Context *ctx, void *data)
{
    Request *request = data;
    naiad_variant *variant = request->unfinished;
    const Cache *cache = &variant->runtime->cache;
    const Device *device = &variant->code.device;
    CodeImages images = {.ptx = variant->info.ptx, .entry = variant->info.entry};
    Assembler assembler =
        cache->directory[0] ? runtime_assembler(ctx, variant->runtime, device->driver->cuda_version) : (Assembler){0};
    if (assembler.path) {
        const char *ptx[] = {images.ptx, next_ptx(ctx, request)};
        Assembly assembly = *assemble_together(ctx, &assembler, cache, ptx[1] ? 2 : 1, ptx, device->capability);
        images.cubin = assembly.cubin.data;
        request->cache_error = request->cache_error ? request->cache_error : assembly.cache_error;
    }
    device_load(ctx, &variant->code, &images);
}

static void load_on_card(Context *ctx, Request *request)
{
    naiad_variant *variant = request->unfinished;
    naiad_variant_info *info = &variant->info;
    DeviceCode *code = &variant->code;
    const naiad_variant *same = find_same_code(variant);
    if (same)
        code->function = same->code.function;
    else if (variant->runtime->keeps_code)
        resident_load(ctx, &variant->runtime->residents, code, info->ptx, assemble_and_load, request);
    else
        assemble_and_load(ctx, request);
    info->device = code->device.card;
    info->cuda_function = code->function.handle;
    info->registers = code->function.registers;
    info->local_bytes = code->function.local_bytes;
}

/* Move what a launch needs into the variant's own arena. */
static void install(Context *arena, void *data)
{
    const Request *request = data;
    naiad_variant *variant = request->unfinished;
    const Compilation *c = &request->compilation;
    variant->plan = plan_launch(arena, request->kernel, c, request->arguments);
    if (c->backend == FOR_CPU) {
        const naiad_variant *same = find_same_code(variant);
        variant->native = cpu_describe(arena, &c->cpu);
        if (same)
            variant->native.entry = same->native.entry;
        else
            cpu_load(arena, &variant->runtime->processor.toolchain, &variant->native, request->object);
        return;
    }
    if (c->backend == FOR_CHECK) {
        variant->interpreted = clone_kernel(arena, c->kernel);
        return;
    }

    naiad_variant_info *info = &variant->info;
    *info = describe_program(arena, c);
    variant->recipe = write_recipe(arena, &variant->plan, c);
    if (request->original)
        variant->recipe.box_memos = request->original->recipe.box_memos;
    variant->any_grid = request->any_grid;
    variant->is_alternative = request->original;
    if (request->arguments && variant->recipe.grid.nalternatives)
        variant->arguments =
            duplicate(arena, request->arguments, (size_t)request->kernel->nparameters * sizeof *request->arguments);
    Runner runner = target_info(arena, variant->target)->runner;
    if (runner == RUNS_SIMULATED)
        variant->simulated = sim_parse(arena, info->ptx, info->entry);
    if (runner == RUNS_ON_CARD)
        device_prepare(arena, &variant->code, &variant->recipe);
}

static void make_variant(Context *ctx, void *data)
{
    Request *request = data;
    naiad_kernel *kernel = request->kernel;
    naiad_variant *variant = request->unfinished;
    request->compilation =
        prepare_compilation(ctx, kernel, request->target, request->arguments, request->any_grid, &variant->code.device);

    /* Another thread may have made it meanwhile, or this one has only now been given the context that holds it. */
    request->result = request->original ? request->original->alternatives[request->alternative]
                                        : find_variant(kernel, request->target, request->arguments, request->any_grid);
    if (request->result)
        return;

    if (request->original)
        take_alternative(ctx, &request->compilation, request->alternative);
    else if (request->compilation.gpu && kernel->runtime->record_directory)
        record_compilation(ctx, kernel, request->arguments);
    compile_or_recall(ctx, request);
    if (request->compilation.backend == FOR_CPU)
        build_or_recall(ctx, request);
    Context *arena = &variant->arena;
    if (!context_run(arena, install, request)) /* a position would point into an arena that is about to go */
        fail_as(ctx, arena->fault, NULL, "%s", context_report(arena));
    if (request->target == NAIAD_TARGET_GPU)
        load_on_card(ctx, request);
    variant->info.was_cached = request->was_cached;
    variant->next = kernel->variants;
    kernel->variants = request->result = variant;
    request->unfinished = NULL;
    if (request->original)
        request->original->alternatives[request->alternative] = variant;
}

/* NULL if it fails, and then the context has the fault. */
static naiad_variant *fulfil(Context *ctx, Request request)
{
    naiad_kernel *kernel = request.kernel;
    request.unfinished = calloc(1, sizeof *request.unfinished);
    if (!request.unfinished)
        fail_as(ctx, FAULT_MEMORY, NULL, "out of memory");
    request.unfinished->runtime = kernel->runtime;
    request.unfinished->kernel = kernel;
    request.unfinished->target = request.target;

    lock_acquire(&kernel->original->compile_lock);
    bool made = context_run(ctx, make_variant, &request);
    lock_release(&kernel->original->compile_lock);
    free_variant(request.unfinished);

    /* Only now, for the callback may wait for a thread that waits for the lock. */
    if (made)
        warn_of_cache(ctx, kernel->runtime, request.cache_error);
    return made ? request.result : NULL;
}

static naiad_variant *obtain(Context *ctx, Request request)
{
    naiad_variant *variant = find_variant(request.kernel, request.target, request.arguments, request.any_grid);
    if (variant)
        return variant;
    if (target_info(ctx, request.target)->backend == FOR_LINALG)
        fail_as(ctx, FAULT_USAGE, NULL, "Linalg is only written as text, and cannot be launched");
    variant = fulfil(ctx, request);
    if (!variant)
        fail_again(ctx);
    return variant;
}

naiad_variant *obtain_variant(Context *ctx, naiad_kernel *kernel, naiad_target target, const naiad_argument *arguments,
                              bool any_grid)
{
    return obtain(ctx, (Request){.kernel = kernel, .target = target, .arguments = arguments, .any_grid = any_grid});
}

/* ---- Alternatives ---- */

static naiad_variant *obtain_alternative(Context *ctx, naiad_variant *original, int index)
{
    naiad_variant *variant = original->alternatives[index];
    if (variant)
        return variant;
    if (original->target == NAIAD_TARGET_GPU)
        device_enter(ctx, &original->code.device);
    variant = fulfil(ctx, (Request){.kernel = original->kernel,
                                    .target = original->target,
                                    .arguments = original->arguments,
                                    .any_grid = original->any_grid,
                                    .original = original,
                                    .alternative = index});
    if (variant)
        return variant;
    if (ctx->fault != FAULT_RESOURCES)
        fail_again(ctx);
    original->alternatives[index] = original;
    return original;
}

naiad_variant *variant_for_grid(Context *ctx, naiad_variant *variant, const naiad_argument *arguments,
                                const int64_t *grid)
{
    int index = alternative_for(variant, arguments, grid);
    return index < 0 ? variant : obtain_alternative(ctx, variant, index);
}

naiad_variant *variant_for_last_wave(Context *ctx, naiad_variant *variant, const naiad_argument *arguments,
                                     const int64_t *grid, LastWave *wave)
{
    for (int i = 0; i < variant->recipe.grid.nalternatives; i++) {
        const Alternative *when = &variant->recipe.grid.alternatives[i];
        uint64_t value = arguments && when->least_value ? arguments[when->argument].address : 0;
        if (!find_last_wave(when, grid, value, multiprocessors_for(variant), wave) || has_lost_to_rival(variant, i))
            continue;
        naiad_variant *last = obtain_alternative(ctx, variant, i);
        return last == variant ? NULL : last;
    }
    return NULL;
}

typedef struct {
    naiad_variant *variant;
    const naiad_argument *arguments;
    const int64_t *grid;
} Preparation;

static void prepare(Context *ctx, void *data)
{
    const Preparation *p = data;
    if (can_launch(p->variant, p->grid))
        variant_for_last_wave(ctx, variant_for_grid(ctx, p->variant, p->arguments, p->grid), p->arguments, p->grid,
                              &(LastWave){0});
    for (int i = first_alternative(&p->variant->recipe.grid); !p->grid && i < p->variant->recipe.grid.nalternatives;
         i++)
        if (!has_lost_to_rival(p->variant, i))
            obtain_alternative(ctx, p->variant, i);
}

bool naiad_variant_prepare(naiad_variant *variant, const naiad_argument *arguments, const int64_t *grid,
                           naiad_error **error)
{
    return require_handle(variant, "variant", error) &&
           attempt(prepare, &(Preparation){variant, arguments, grid}, error);
}

/* ---- Getting a variant ---- */

static void get_variant(Context *ctx, void *data)
{
    Request *request = data;
    request->result = obtain(ctx, *request);
}

naiad_variant *naiad_variant_get_for_grid(naiad_kernel *kernel, naiad_target target, const naiad_argument *arguments,
                                          const int64_t *grid, naiad_error **error)
{
    naiad_variant *variant = naiad_variant_find(kernel, target, arguments);
    if (variant || !require_handle(kernel, "kernel", error))
        return variant;
    Request request = {.kernel = kernel, .target = target, .arguments = arguments, .grid = grid};
    attempt(get_variant, &request, error);
    return request.result;
}

naiad_variant *naiad_variant_get(naiad_kernel *kernel, naiad_target target, const naiad_argument *arguments,
                                 naiad_error **error)
{
    return naiad_variant_get_for_grid(kernel, target, arguments, NULL, error);
}
