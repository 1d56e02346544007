#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for memfd_create */
#include "runtime/assembler.h"

#include <ctype.h>
#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/text.h"

enum { OLDEST_ASSEMBLER = 12010, STREAMS = 3 };

/* ---- Running it, on files in memory ---- */

typedef struct {
    const char *const *words; /* NULL if there is nothing to run */
    int files[STREAMS];
    Bytes streams[STREAMS]; /* standard input, output and error */
    pid_t child;
    bool succeeded;
} Run;

typedef struct {
    int count;
    Run *items;
} Runs;

static Run new_run(const char *const *words, const char *input)
{
    return (Run){words, {-1, -1, -1}, {{input, strlen(input)}, {"", 0}, {"", 0}}, 0, false};
}

static Bytes read_whole(Context *ctx, int file)
{
    off_t size = lseek(file, 0, SEEK_END);
    char *data = allocate(ctx, size > 0 ? (size_t)size + 1 : 1, 1);
    return (Bytes){data, size > 0 && pread(file, data, (size_t)size, 0) == size ? (size_t)size : 0};
}

static bool spawn(Run *run)
{
    Bytes input = run->streams[STDIN_FILENO];
    for (int i = 0; i < STREAMS; i++) {
        run->files[i] = memfd_create("ptxas", MFD_CLOEXEC);
        if (run->files[i] < 0)
            return false;
    }
    posix_spawn_file_actions_t actions;
    if (!may_write_file_of(input.size) ||
        pwrite(run->files[STDIN_FILENO], input.data, input.size, 0) != (ssize_t)input.size ||
        posix_spawn_file_actions_init(&actions))
        return false;
    int error = 0;
    for (int i = 0; i < STREAMS && !error; i++)
        error = posix_spawn_file_actions_adddup2(&actions, run->files[i], i);
    if (!error)
        error = posix_spawn(&run->child, run->words[0], &actions, NULL, (char *const *)run->words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return !error;
}

/* A process that ignores SIGCHLD gets no status, and then the output alone tells. */
static bool ends_well(const Run *run)
{
    int status = 0;
    while (waitpid(run->child, &status, 0) < 0 && errno == EINTR)
        continue;
    return !status;
}

static void collect(Context *ctx, void *data)
{
    const Runs *runs = data;
    for (Run *run = runs->items; run < runs->items + runs->count; run++) {
        for (int i = STDOUT_FILENO; run->child && i < STREAMS; i++)
            run->streams[i] = read_whole(ctx, run->files[i]);
        run->succeeded = run->succeeded && run->streams[STDOUT_FILENO].size;
    }
}

/* All at once. */
static void run_programs(Context *ctx, int count, Run *runs)
{
    for (int i = 0; i < count; i++)
        runs[i].succeeded = runs[i].words && spawn(&runs[i]);
    for (int i = 0; i < count; i++)
        runs[i].succeeded = runs[i].succeeded && ends_well(&runs[i]);
    bool returned = context_run(ctx, collect, &(Runs){count, runs});
    for (int i = 0; i < count; i++)
        for (int j = 0; j < STREAMS; j++)
            if (runs[i].files[j] >= 0)
                close(runs[i].files[j]);
    if (!returned)
        fail_again(ctx);
}

/* ---- Choosing it ---- */

static Digest key_of(const Text *text)
{
    return sha256(text->data, text->size);
}

/* Such as "release 12.8, V12.8.93", or "". Starting each candidate would take longer than loading a kernel. */
static const char *release_of(Context *ctx, const char *path, const Cache *cache)
{
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode) || access(path, X_OK))
        return "";
    Text identity = {.ctx = ctx};
    text_printf(&identity, "release of %s %lld %lld %ld", path, (long long)status.st_size,
                (long long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    Digest key = key_of(&identity);
    Bytes known = cache_read(ctx, cache, &key);
    if (known.data)
        return known.data;
    Run run = new_run((const char *[]){path, "--version", NULL}, "");
    run_programs(ctx, 1, &run);
    const char *start = strstr(run.streams[STDOUT_FILENO].data, "release ");
    if (!start)
        return "";
    size_t length = strcspn(start, "\n");
    cache_write(ctx, cache, &key, (Bytes){start, length});
    return copy_string(ctx, start, length);
}

static int version_in(const char *release)
{
    char *end = NULL;
    long major = strtol(release + strcspn(release, " "), &end, 10), minor = *end == '.' ? strtol(end + 1, NULL, 10) : 0;
    return major > 0 && major < 100 && minor >= 0 && minor < 100 ? (int)(1000 * major + 10 * minor) : 0;
}

/* A driver loads the code of any release up to the last of its own major version. Those that it knows come first. */
static int preference(int version, int driver_version)
{
    if (version < OLDEST_ASSEMBLER || (driver_version && version / 1000 > driver_version / 1000))
        return 0;
    return !driver_version || version <= driver_version ? version : 1000 - version % 1000;
}

Assembler choose_assembler(Context *ctx, const AssemblerPaths *paths, const Cache *cache, int driver_version)
{
    Assembler best = {0};
    for (int i = 0; i < paths->count && !(best.path && best.cuda_version == driver_version); i++) {
        const char *release = release_of(ctx, paths->items[i], cache);
        int version = version_in(release);
        if (preference(version, driver_version) > preference(best.cuda_version, driver_version))
            best = (Assembler){paths->items[i], release, version};
    }
    return best;
}

/* ---- Assembling ---- */

/* A target with a suffix, such as sm_90a, is for one card only. */
static const char *architecture(Context *ctx, const char *ptx, int capability)
{
    static const char directive[] = ".target ";
    const char *found = strstr(ptx, directive), *target = found ? found + strlen(directive) : "";
    size_t length = strcspn(target, ", \t\n");
    if (capability && length && isdigit((unsigned char)target[length - 1]))
        return format_string(ctx, "-arch=sm_%d", capability);
    return format_string(ctx, "-arch=%.*s", (int)length, target);
}

Assembly *assemble_together(Context *ctx, const Assembler *assembler, const Cache *cache, int count,
                            const char *const *ptx, int capability)
{
    Assembly *assemblies = NEW_ARRAY(ctx, Assembly, count);
    Digest *keys = NEW_ARRAY(ctx, Digest, count);
    Run *runs = NEW_ARRAY(ctx, Run, count);
    for (int i = 0; i < count; i++) {
        const char *arch = architecture(ctx, ptx[i], capability);
        const char *words[] = {assembler->path, "-v", arch, "-o", "/dev/fd/1", "-", NULL};
        Text identity = {.ctx = ctx};
        text_printf(&identity, "cubin %s %s\n%s", assembler->release, arch, ptx[i]);
        keys[i] = key_of(&identity);
        assemblies[i].cubin = cache ? cache_read(ctx, cache, &keys[i]) : (Bytes){0};
        runs[i] = new_run(assemblies[i].cubin.data ? NULL : duplicate(ctx, (const void *)words, sizeof words), ptx[i]);
    }
    run_programs(ctx, count, runs);
    for (int i = 0; i < count; i++) {
        assemblies[i].log = runs[i].words ? runs[i].streams[STDERR_FILENO].data : NULL;
        if (!runs[i].succeeded)
            continue;
        assemblies[i].cubin = runs[i].streams[STDOUT_FILENO];
        assemblies[i].cache_error = cache ? cache_write(ctx, cache, &keys[i], assemblies[i].cubin) : 0;
    }
    return assemblies;
}

Assembly assemble_ptx(Context *ctx, const Assembler *assembler, const Cache *cache, const char *ptx, int capability)
{
    return *assemble_together(ctx, assembler, cache, 1, &ptx, capability);
}

/* The last that the log has, since the entry comes after the functions that it calls. */
static int number_before(const char *log, const char *unit)
{
    int number = 0;
    for (const char *end = strstr(log, unit); end; end = strstr(end + 1, unit)) {
        const char *digits = end;
        while (digits > log && isdigit((unsigned char)digits[-1]))
            digits--;
        number = digits < end ? (int)strtol(digits, NULL, 10) : number;
    }
    return number;
}

RegisterUse register_use(Context *ctx, const Assembler *assembler, const char *ptx)
{
    const char *log = assembler->path ? assemble_ptx(ctx, assembler, NULL, ptx, 0).log : "";
    return (RegisterUse){number_before(log, " registers,"), number_before(log, " bytes stack frame")};
}
