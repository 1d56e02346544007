/* The runtime: settings, the driver and the cache. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/handles.h"
#include "api/stored.h"

static const uint64_t default_cache_limit = (uint64_t)256 << 20;

const char *naiad_version(void)
{
    return NAIAD_VERSION;
}

/* ---- Settings ---- */

/* NULL when unset or empty. */
static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

static bool is_on(const char *name)
{
    const char *value = setting(name);
    return value && strcmp(value, "0") != 0;
}

static const char *default_cache_directory(Context *ctx)
{
    const char *chosen = getenv("NAIAD_CACHE_DIR"), *caches = setting("XDG_CACHE_HOME"), *home = setting("HOME");
    if (chosen)
        return chosen;
    if (setting("TRITON_CACHE_DIR"))
        return format_string(ctx, "%s/naiad", setting("TRITON_CACHE_DIR"));
    if (caches && caches[0] == '/')
        return format_string(ctx, "%s/naiad", caches);
    return home ? format_string(ctx, "%s/.cache/naiad", home) : "";
}

/* So that the cache stays put when the process changes its directory. */
static const char *absolute_path(Context *ctx, const char *path)
{
    char here[PATH_MAX];
    if (path[0] && path[0] != '/' && getcwd(here, sizeof here))
        return format_string(ctx, "%s/%s", here, path);
    return copy_string(ctx, path, strlen(path));
}

static uint64_t read_cache_limit(Context *ctx)
{
    static const char units[] = "KMG";
    const char *text = setting("NAIAD_CACHE_LIMIT");
    if (!text)
        return default_cache_limit;
    char *end = NULL;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, *end) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    if (text[0] < '0' || text[0] > '9' || errno || end[unit != NULL] || number > UINT64_MAX >> shift)
        fail_as(ctx, FAULT_USAGE, NULL, "NAIAD_CACHE_LIMIT is '%s', and should be a size such as 4096, 500M or 2G",
                text);
    return number << shift;
}

static uint32_t read_sim_seed(Context *ctx)
{
    const char *text = setting("NAIAD_SIM_SEED");
    if (text && (text[strspn(text, "0123456789")] || strlen(text) > 9))
        fail_as(ctx, FAULT_USAGE, NULL, "NAIAD_SIM_SEED is '%s', and should be a number of at most 9 digits", text);
    return text ? (uint32_t)strtoul(text, NULL, 10) : 0;
}

/* NAIAD_ARCH holds either the card or the processor back to older instructions. */
static const char *read_arch(Context *ctx)
{
    const char *arch = setting("NAIAD_ARCH");
    if (arch && !target_named(arch) && strcmp(arch, "avx2") != 0 && strcmp(arch, "portable") != 0)
        fail_as(
            ctx, FAULT_USAGE, NULL,
            "NAIAD_ARCH is '%s', and should be a card such as sm_80 or sm_90, or avx2 or portable for the processor",
            arch);
    return arch ? arch : "";
}

static void set_up_processor(Context *ctx, Processor *processor, const char *arch)
{
    const char *compiler = setting("CC"), *temporary = setting("TMPDIR");
    CpuLevel most = !strcmp(arch, "portable") ? CPU_PORTABLE : !strcmp(arch, "avx2") ? CPU_AVX2 : CPU_AVX512;
    processor->toolchain = (CpuToolchain){
        .compiler = compiler ? copy_string(ctx, compiler, strlen(compiler)) : NULL,
        .temporary = absolute_path(ctx, temporary ? temporary : "/tmp"),
        .level = cpu_level() < most ? cpu_level() : most,
    };
    processor->routines = cpu_routines(processor->toolchain.level);
    team_init(&processor->team);
}

static void add_paths(Context *ctx, AssemblerPaths *paths, const char *list, const char *suffix)
{
    for (size_t length; list && *list; list += length + (list[length] == ':')) {
        length = strcspn(list, ":");
        if (length)
            PUSH(ctx, *paths, absolute_path(ctx, format_string(ctx, "%.*s%s", (int)length, list, suffix)));
    }
}

static void list_assemblers(Context *ctx, AssemblerPaths *paths, const char *given)
{
    const char *chosen = getenv("NAIAD_PTXAS") ? getenv("NAIAD_PTXAS") : setting("TRITON_PTXAS_PATH");
    add_paths(ctx, paths, chosen ? chosen : given, "");
    add_paths(ctx, paths, chosen ? NULL : setting("PATH"), "/ptxas");
}

typedef struct {
    naiad_runtime *runtime;
    const naiad_runtime_options *options;
} Setup;

static void set_up(Context *ctx, void *data)
{
    const Setup *setup = data;
    naiad_runtime *runtime = setup->runtime;
    naiad_runtime_options options = {0};
    if (setup->options)
        read_sized(ctx, &options, sizeof options, setup->options, "naiad_runtime_options");

    runtime->verify = is_on("NAIAD_VERIFY");
    runtime->check_hints = is_on("NAIAD_CHECK_HINTS");
    runtime->profile = is_on("NAIAD_PROFILE");
    runtime->sim_seed = read_sim_seed(ctx);
    runtime->overrides = add_overrides(ctx, (Overrides){0}, setting("NAIAD_SCHEDULE"));
    const char *records = setting("NAIAD_RECORD");
    runtime->record_directory = records ? absolute_path(ctx, records) : NULL;
    const char *arch = read_arch(ctx);
    runtime->wanted_target = target_named(arch);
    set_up_processor(ctx, &runtime->processor, arch);
    list_assemblers(ctx, &runtime->assemblers, options.assemblers);
    runtime->keeps_code = options.keep_code;
    runtime->on_message = options.on_message;
    runtime->message_data = options.message_data;
    runtime->cache.directory =
        absolute_path(ctx, options.cache_directory ? options.cache_directory : default_cache_directory(ctx));
    runtime->cache.limit = options.cache_limit ? options.cache_limit : read_cache_limit(ctx);
    runtime->cache.on_entry = options.on_cache_entry;
    runtime->cache.entry_data = options.cache_entry_data;
}

naiad_runtime *naiad_runtime_create(const naiad_runtime_options *options, naiad_error **error)
{
    naiad_runtime *runtime = new_handle(sizeof *runtime, error);
    if (!runtime)
        return NULL;
    if (attempt_in(&runtime->arena, set_up, &(Setup){runtime, options}, error))
        return runtime;
    naiad_runtime_free(runtime);
    return NULL;
}

void naiad_runtime_free(naiad_runtime *runtime)
{
    if (!runtime)
        return;
    residents_free(&runtime->residents);
    context_free(&runtime->arena);
    free(runtime);
}

void runtime_tell(const naiad_runtime *runtime, naiad_message_kind kind, const char *text)
{
    if (runtime->on_message)
        runtime->on_message(runtime->message_data, kind, text);
}

/* ---- The driver ---- */

Driver *runtime_driver(Context *ctx, naiad_runtime *runtime)
{
    if (!runtime->has_driver) {
        Driver driver = driver_load(ctx); /* outside the lock, since it may fail */
        lock_acquire(&runtime->driver_lock);
        if (!runtime->has_driver)
            runtime->driver = driver;
        runtime->has_driver = true;
        lock_release(&runtime->driver_lock);
    }
    return &runtime->driver;
}

typedef struct {
    naiad_runtime *runtime;
    int device, previous;
} Selection;

static void select_device(Context *ctx, void *data)
{
    Selection *selection = data;
    selection->previous = device_select(ctx, runtime_driver(ctx, selection->runtime), selection->device);
}

bool naiad_device_select(naiad_runtime *runtime, int device, int *previous, naiad_error **error)
{
    Selection selection = {runtime, device, -1};
    bool done = require_handle(runtime, "runtime", error) && attempt(select_device, &selection, error);
    if (previous)
        *previous = selection.previous;
    return done;
}

/* A driver that no one has started answers with an error, and has pinned nothing. */
bool naiad_is_pinned(naiad_runtime *runtime, const void *pointer)
{
    if (runtime && !runtime->sought_pointer_query) {
        runtime->pointer_query = driver_pointer_query();
        runtime->sought_pointer_query = true;
    }
    PointerQuery *query = runtime ? runtime->pointer_query : NULL;
    unsigned type = 0;
    return query && !query(1, &(int){POINTER_MEMORY_TYPE}, (void *[]){&type}, (uintptr_t)pointer) &&
           type == MEMORY_ON_HOST;
}

/* ---- The cache ---- */

const char *naiad_cache_directory(const naiad_runtime *runtime)
{
    return runtime ? runtime->cache.directory : "";
}

typedef struct {
    const Cache *cache;
    uint64_t entries, bytes;
} Usage;

static void measure(Context *ctx, void *data)
{
    Usage *usage = data;
    cache_measure(ctx, usage->cache, &usage->entries, &usage->bytes);
}

bool naiad_cache_usage(naiad_runtime *runtime, uint64_t *entries, uint64_t *bytes, naiad_error **error)
{
    if (!require_handle(runtime, "runtime", error))
        return false;
    Usage usage = {.cache = &runtime->cache};
    bool done = attempt(measure, &usage, error);
    if (entries)
        *entries = usage.entries;
    if (bytes)
        *bytes = usage.bytes;
    return done;
}

static void clear(Context *ctx, void *cache)
{
    cache_clear(ctx, cache);
}

bool naiad_cache_clear(naiad_runtime *runtime, naiad_error **error)
{
    return require_handle(runtime, "runtime", error) && attempt(clear, &runtime->cache, error);
}

void warn_of_cache(Context *ctx, naiad_runtime *runtime, int error)
{
    if (error && !atomic_exchange(&runtime->warned_of_cache, true))
        runtime_tell(runtime, NAIAD_MESSAGE_WARNING,
                     format_string(ctx, "cannot write to the cache in %s: %s; later runs will compile again",
                                   runtime->cache.directory, strerror(error)));
}

typedef struct {
    naiad_runtime *runtime;
    const char *key, *text;
    char *recalled;
} Note;

static void keep(Context *ctx, void *data)
{
    const Note *note = data;
    Digest key = text_key(ctx, note->key);
    warn_of_cache(ctx, note->runtime,
                  cache_write(ctx, &note->runtime->cache, &key, (Bytes){note->text, strlen(note->text)}));
}

void naiad_cache_keep(naiad_runtime *runtime, const char *key, const char *text)
{
    if (runtime && key && text)
        attempt(keep, &(Note){runtime, key, text, NULL}, NULL);
}

static void recall(Context *ctx, void *data)
{
    Note *note = data;
    Digest key = text_key(ctx, note->key);
    Bytes found = cache_read(ctx, &note->runtime->cache, &key);
    note->recalled = found.data ? copy_to_heap(ctx, found.data) : NULL;
}

char *naiad_cache_recall(naiad_runtime *runtime, const char *key)
{
    Note note = {.runtime = runtime, .key = key};
    return runtime && key && attempt(recall, &note, NULL) ? note.recalled : NULL;
}

typedef struct {
    naiad_runtime *runtime;
    const char *name;
    Bytes contents;
    char *exported;
} Transfer;

static void export_entry(Context *ctx, void *data)
{
    Transfer *transfer = data;
    Digest key = cache_key_named(ctx, transfer->name);
    Cache unwatched = transfer->runtime->cache;
    unwatched.on_entry = NULL;
    transfer->contents = cache_read(ctx, &unwatched, &key);
    transfer->exported = transfer->contents.data ? bytes_to_heap(ctx, transfer->contents) : NULL;
}

char *naiad_cache_export(naiad_runtime *runtime, const char *name, size_t *size)
{
    Transfer transfer = {.runtime = runtime, .name = name};
    if (!runtime || !name || !size || !attempt(export_entry, &transfer, NULL))
        return NULL;
    *size = transfer.contents.size;
    return transfer.exported;
}

static void import_entry(Context *ctx, void *data)
{
    const Transfer *transfer = data;
    const Cache *cache = &transfer->runtime->cache;
    Digest key = cache_key_named(ctx, transfer->name);
    if (!cache_read(ctx, cache, &key).data)
        warn_of_cache(ctx, transfer->runtime, cache_write(ctx, cache, &key, transfer->contents));
}

bool naiad_cache_import(naiad_runtime *runtime, const char *name, const void *contents, size_t size,
                        naiad_error **error)
{
    return require_handle(runtime, "runtime", error) && require_handle(name, "entry's name", error) &&
           require_handle(contents, "entry", error) &&
           attempt(import_entry, &(Transfer){runtime, name, {contents, size}, NULL}, error);
}
