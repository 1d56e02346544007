#include "runtime/device.h"

#include <string.h>

#include "gpu/target/target.h"

enum { LOG_BYTES = 8192, PARAMETERS_ON_STACK = 144 };

static int card_holding(const Driver *driver, const LaunchPlan *plan, const naiad_argument *arguments)
{
    for (int i = 0; arguments && i < plan->nparameters; i++) {
        int ordinal = 0;
        if (plan->parameters[i].scalar == TY_PTR && arguments[i].address &&
            !driver->pointer_attribute(&ordinal, POINTER_CARD, arguments[i].address) && ordinal >= 0)
            return ordinal;
    }
    return 0;
}

static CudaContext *current_context(Context *ctx, const Driver *driver)
{
    CudaContext *context = NULL;
    driver_check(ctx, driver, driver->current_context(&context), "find the CUDA context");
    return context;
}

/* The primary context is the one that the CUDA runtime, and so PyTorch, uses. Like them we never release it: the
 * caller may come to keep memory in it. */
static CudaContext *enter_primary_context(Context *ctx, Driver *driver, int ordinal)
{
    bool known = ordinal >= 0 && ordinal < KNOWN_CARDS;
    CudaContext *context = known ? __atomic_load_n(&driver->retained[ordinal], __ATOMIC_ACQUIRE) : NULL;
    if (!context) {
        int card = 0;
        driver_check(ctx, driver, driver->card(&card, ordinal), "find the GPU");
        driver_check(ctx, driver, driver->primary_context(&context, card), "create a CUDA context");
        if (known)
            __atomic_store_n(&driver->retained[ordinal], context, __ATOMIC_RELEASE);
    }
    driver_check(ctx, driver, driver->set_context(context), "enter the CUDA context");
    return context;
}

int device_select(Context *ctx, Driver *driver, int ordinal)
{
    int previous = -1;
    /* compute-sanitizer would report the error of asking with no context. */
    if (!current_context(ctx, driver) || driver->current_card(&previous))
        previous = -1;
    if (previous < 0 || previous != ordinal)
        enter_primary_context(ctx, driver, ordinal);
    return previous;
}

static int card_attribute(Context *ctx, const Driver *driver, int card, int attribute)
{
    int value = 0;
    driver_check(ctx, driver, driver->card_attribute(&value, attribute, card), "read the GPU's properties");
    return value;
}

Device device_open(Context *ctx, Driver *driver, const LaunchPlan *plan, const naiad_argument *arguments)
{
    Device device = {.driver = driver, .context = current_context(ctx, driver)};
    if (!device.context)
        device.context = enter_primary_context(ctx, driver, card_holding(driver, plan, arguments));

    int card = 0;
    driver_check(ctx, driver, driver->current_card(&card), "find the GPU");
    device.card = card;
    int major = card_attribute(ctx, driver, card, CARD_MAJOR), minor = card_attribute(ctx, driver, card, CARD_MINOR);
    device.capability = 10 * major + minor;
    if (!is_supported_card(device.capability))
        fail_as(ctx, FAULT_DRIVER, NULL, "GPU %d has compute capability %d.%d; 8.0 or later is needed", card, major,
                minor);
    device.shared_limit = card_attribute(ctx, driver, card, CARD_SHARED_LIMIT);
    device.multiprocessors = card_attribute(ctx, driver, card, CARD_MULTIPROCESSORS);
    return device;
}

void device_prepare(Context *arena, DeviceCode *code, const LaunchRecipe *recipe)
{
    code->recipe = recipe;
    code->memos = NEW_ARRAY(arena, MapMemo, recipe->nmaps * MEMOS_PER_MAP);
    code->function.counters = recipe->grid.residents ? NEW(arena, Counters) : NULL;
}

/* The driver assembles libraries in parallel, but only one module at a time. */
static bool load_as_library(DeviceCode *code, const void *image)
{
    const Driver *driver = code->device.driver;
    CudaLibrary *library = NULL;
    CudaModule *module = NULL;
    if (driver->load_library(&library, image, NULL, NULL, 0, NULL, NULL, 0))
        return false;
    if (driver->library_module(&module, library)) {
        driver->unload_library(library);
        return false;
    }
    code->library = library;
    code->module = module;
    return true;
}

/* This way has a log of errors. A library would hold on to the log's buffer, for contexts that it enters later. */
static void load_as_module(Context *ctx, DeviceCode *code, const char *ptx, const char *entry)
{
    const Driver *driver = code->device.driver;
    char log[LOG_BYTES] = "";
    int options[] = {JIT_ERROR_LOG, JIT_ERROR_LOG_SIZE};
    void *values[] = {log, (void *)(sizeof log - 1)};
    CudaModule *module = NULL;
    int status = driver->load_module(&module, ptx, COUNT_OF(options), options, values);
    if (status && log[0]) {
        size_t length = strlen(log);
        bool too_large = strstr(log, "nsufficient registers") || strstr(log, "egister allocation failed");
        fail_as(ctx, too_large ? FAULT_RESOURCES : FAULT_DRIVER, NULL, "the CUDA driver cannot assemble '%s':\n%.*s",
                entry, (int)length - (log[length - 1] == '\n'), log);
    }
    driver_check(ctx, driver, status, "load the kernel");
    code->module = module;
}

/* If the driver refuses the cubin, the PTX is still there. */
static void assemble(Context *ctx, DeviceCode *code, const CodeImages *images)
{
    const Driver *driver = code->device.driver;
    if (!(images->cubin && load_as_library(code, images->cubin)) && !load_as_library(code, images->ptx))
        load_as_module(ctx, code, images->ptx, images->entry);
    driver_check(ctx, driver, driver->module_function(&code->function.handle, code->module, images->entry),
                 "load the kernel");
}

static int function_attribute(Context *ctx, const DeviceCode *code, int attribute)
{
    const Driver *driver = code->device.driver;
    int value = 0;
    driver_check(ctx, driver, driver->function_attribute(&value, attribute, code->function.handle),
                 "inspect the kernel");
    return value;
}

typedef struct {
    DeviceCode *code;
    const CodeImages *images;
} Loading;

static void load(Context *ctx, void *data)
{
    const Loading *loading = data;
    DeviceCode *code = loading->code;
    const Driver *driver = code->device.driver;
    assemble(ctx, code, loading->images);

    code->function.registers = function_attribute(ctx, code, FUNCTION_REGISTERS);
    code->function.local_bytes = function_attribute(ctx, code, FUNCTION_LOCAL_BYTES);
    int max_threads = function_attribute(ctx, code, FUNCTION_MAX_THREADS);
    if (code->recipe->threads > max_threads)
        fail_as(ctx, FAULT_RESOURCES, NULL,
                "out of registers: '%s' takes %d for each thread, which allows %d threads and not %d",
                loading->images->entry, code->function.registers, max_threads, code->recipe->threads);
    if (code->recipe->shared_bytes)
        driver_check(
            ctx, driver,
            driver->configure_function(code->function.handle, FUNCTION_DYNAMIC_SHARED, code->recipe->shared_bytes),
            "reserve the kernel's shared memory");
}

/* While any thread captures a CUDA graph, a call that may allocate would spoil the capture unless we say that it is
 * none of the graph's business. */
void device_load(Context *ctx, DeviceCode *code, const CodeImages *images)
{
    const Driver *driver = code->device.driver;
    int mode = CAPTURE_RELAXED;
    driver_check(ctx, driver, driver->swap_capture_mode(&mode), "load the kernel");
    bool loaded = context_run(ctx, load, &(Loading){code, images});
    driver->swap_capture_mode(&mode);
    if (!loaded)
        fail_again(ctx);
}

/* Failures are ignored: they mean that the driver has shut down, and has taken the module with it. */
void device_unload(DeviceCode *code)
{
    const Driver *driver = code->device.driver;
    if (!code->module || driver->push_context(code->device.context))
        return;
    int mode = CAPTURE_RELAXED;
    if (!driver->swap_capture_mode(&mode)) {
        if (code->library)
            driver->unload_library(code->library);
        else
            driver->unload_module(code->module);
        driver->swap_capture_mode(&mode);
    }
    CudaContext *popped = NULL;
    driver->pop_context(&popped);
    code->module = NULL;
}

void device_enter(Context *ctx, const Device *device)
{
    CudaContext *context = current_context(ctx, device->driver);
    if (!context)
        driver_check(ctx, device->driver, device->driver->set_context(device->context), "enter the CUDA context");
    else if (context != device->context)
        fail_as(ctx, FAULT_USAGE, NULL, "this variant was loaded in another CUDA context than the thread's");
}

/* Registered host memory may have another address on the card. */
static void map_pointers(Context *ctx, const Driver *driver, const LaunchPlan *plan, uint64_t *words)
{
    for (int i = 0; i < plan->nparameters; i++) {
        if (plan->parameters[i].scalar != TY_PTR || !words[i])
            continue;
        int status = driver->pointer_attribute(&words[i], POINTER_ON_DEVICE, words[i]);
        if (status == DRIVER_INVALID_VALUE)
            fail_as(ctx, FAULT_USAGE, NULL,
                    "argument '%s' points to memory that the GPU cannot reach; is it a host array?",
                    plan->parameters[i].name);
        driver_check(ctx, driver, status, "look up a pointer");
    }
}

bool device_launch(Context *ctx, const DeviceCode *code, const LaunchPlan *plan, const naiad_argument *arguments,
                   const naiad_launch_options *options, const int64_t *first)
{
    const Driver *driver = code->device.driver;
    uint64_t few_words[PARAMETERS_ON_STACK];
    void *few_addresses[PARAMETERS_ON_STACK];
    int most = plan->nparameters + EXTRA_PARAMETERS;
    bool few = most <= PARAMETERS_ON_STACK;
    uint64_t *words = few ? few_words : NEW_ARRAY(ctx, uint64_t, plan->nparameters);
    void **addresses = few ? few_addresses : NEW_ARRAY(ctx, void *, most);

    encode_arguments(ctx, plan, arguments, words);
    if (!options->trust_variant)
        device_enter(ctx, &code->device);
    if (!options->trust_pointers)
        map_pointers(ctx, driver, plan, words);

    CardCode card = {driver, code->function.handle, code->device.multiprocessors, code->function.counters, code->memos};
    LaunchOrder order = {code->recipe, words, options->grid, options->stream, options->cooperative, addresses, first};
    MapFlaw flaw = {0};
    int status = launch_on_card(&card, &order, &flaw);
    if (flaw.map && !flaw.status)
        refuse_map(ctx, plan, &flaw);
    if (status != DRIVER_CLUSTER_TOO_LARGE)
        driver_check(ctx, driver, status, flaw.map ? "encode a tensor map" : "launch the kernel");
    return !status;
}
