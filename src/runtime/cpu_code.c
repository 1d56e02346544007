#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for memfd_create */
#include "runtime/cpu_code.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/text.h"

/* So that a loop which only copies keeps more loads in flight. Unrolling longer ones would only take time. */
#define UNROLL_SHORT_LOOPS \
    "-funroll-loops --param=max-unroll-times=4 --param=max-unrolled-insns=24 --param=max-completely-peeled-insns=24"
/* Without -fno-builtin, gcc turns loops that fill or copy a tile into string instructions, which are slower.
 * Without -ftree-vectorize, gcc 11 spoils some simd loops before it comes to them. */
#define COMMON_OPTIONS \
    "-std=gnu11 -O2 -w -pipe -shared -fPIC -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno " \
    "-fno-trapping-math -fopenmp-simd -ftree-vectorize -fno-stack-protector -fno-builtin " UNROLL_SHORT_LOOPS
/* With these instructions the code needs no library but the process's memcpy, and linking is quicker without. */
#define AVX2_OPTIONS COMMON_OPTIONS " -nostdlib -mavx2 -mfma -mbmi2"

static const char *const options[] = {
    [CPU_PORTABLE] = COMMON_OPTIONS " -lm",
    [CPU_AVX2] = AVX2_OPTIONS,
    [CPU_AVX512] = AVX2_OPTIONS " -mavx512f -mavx512vl -mavx512bw -mavx512dq -mprefer-vector-width=512",
};

Digest cpu_code_key(Context *ctx, const CpuToolchain *toolchain, const char *source)
{
    const char *whole = format_string(ctx, "cpu %s\n%s\n%s", toolchain->compiler ? toolchain->compiler : "",
                                      options[toolchain->level], source);
    return sha256(whole, strlen(whole));
}

/* ---- A private directory, which goes whether or not the job in it succeeds ---- */

typedef struct {
    const CpuToolchain *toolchain;
    const char *place; /* the directory above */
    const char *source_path, *object_path, *log_path;
    const char *source;
    Bytes object;
    void *library;
} Workshop;

static bool is_full(const char *directory)
{
    enum { ROOM_NEEDED = 8 << 20 };
    struct statvfs disk;
    return !statvfs(directory, &disk) && (uint64_t)disk.f_bavail * disk.f_frsize < ROOM_NEEDED;
}

/* A job whose logs have filled the disk still has memory. */
static const char *choose_place(const CpuToolchain *toolchain)
{
    static const char in_memory[] = "/dev/shm";
    bool moves = is_full(toolchain->temporary) && !access(in_memory, W_OK) && !is_full(in_memory);
    return moves ? in_memory : toolchain->temporary;
}

static void in_workshop(Context *ctx, Workshop *shop, void (*job)(Context *ctx, void *shop))
{
    shop->place = choose_place(shop->toolchain);
    char *directory = (char *)format_string(ctx, "%s/naiad-XXXXXX", shop->place);
    const char **paths[] = {&shop->source_path, &shop->object_path, &shop->log_path};
    char *names[] = {(char *)format_string(ctx, "%s/kernel.c", directory),
                     (char *)format_string(ctx, "%s/kernel.so", directory),
                     (char *)format_string(ctx, "%s/log", directory)};
    if (!mkdtemp(directory))
        fail_as(ctx, FAULT_SYSTEM, NULL, "cannot make a directory in %s: %s; set TMPDIR to a writable one", shop->place,
                strerror(errno));
    for (int i = 0; i < COUNT_OF(paths); i++)
        *paths[i] = memcpy(names[i], directory, strlen(directory));
    bool done = context_run(ctx, job, shop);
    for (int i = 0; i < COUNT_OF(paths); i++)
        unlink(names[i]);
    rmdir(directory);
    if (!done)
        fail_again(ctx);
}

static void write_file(Context *ctx, const char *path, Bytes contents)
{
    FILE *file = fopen(path, "wbe");
    bool written = file && fwrite(contents.data, 1, contents.size, file) == contents.size;
    if (!file || fclose(file) || !written)
        fail_as(ctx, FAULT_SYSTEM, NULL, "cannot write %s: %s", path, strerror(errno));
}

/* Empty if it cannot be read. */
static Bytes read_file(Context *ctx, const char *path)
{
    struct stat status;
    size_t size = stat(path, &status) ? 0 : (size_t)status.st_size;
    char *data = allocate(ctx, size + 1, 1);
    FILE *file = fopen(path, "rbe");
    size = file ? fread(data, 1, size, file) : 0;
    if (file)
        fclose(file);
    return (Bytes){data, size};
}

/* ---- Compiling ---- */

typedef VEC(char *) Words;

static void add_words(Context *ctx, Words *words, const char *text)
{
    for (text += strspn(text, " \t"); *text; text += strspn(text, " \t")) {
        size_t length = strcspn(text, " \t");
        PUSH(ctx, *words, (char *)copy_string(ctx, text, length));
        text += length;
    }
}

/* The compiler makes temporary files of its own. */
static char **compiler_environment(Context *ctx, const Workshop *shop)
{
    static const char prefix[] = "TMPDIR=";
    Words variables = {0};
    PUSH(ctx, variables, (char *)format_string(ctx, "%s%s", prefix, shop->place));
    for (char **variable = environ; variable && *variable; variable++)
        if (strncmp(*variable, prefix, strlen(prefix)) != 0)
            PUSH(ctx, variables, *variable);
    PUSH(ctx, variables, NULL);
    return variables.items;
}

/* Returns 0 once the compiler has run, or the errno of why it could not start. */
static int run_compiler(Context *ctx, const Workshop *shop, const char *command, int *status)
{
    Words words = {0};
    add_words(ctx, &words, command);
    PUSH(ctx, words, (char *)shop->source_path);
    PUSH(ctx, words, "-o");
    PUSH(ctx, words, (char *)shop->object_path);
    add_words(ctx, &words, options[shop->toolchain->level]);
    PUSH(ctx, words, NULL);
    char **environment = compiler_environment(ctx, shop);

    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, shop->log_path, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    error = posix_spawnp(&child, words.items[0], &actions, NULL, words.items, environment);
    posix_spawn_file_actions_destroy(&actions);
    /* A process that ignores SIGCHLD gets no status, and then the object alone tells. */
    while (!error && waitpid(child, status, 0) < 0 && errno == EINTR)
        continue;
    return error;
}

static void compile_source(Context *ctx, void *data)
{
    static const char *const usual[] = {"cc", "gcc", "clang"};
    Workshop *shop = data;
    write_file(ctx, shop->source_path, (Bytes){shop->source, strlen(shop->source)});
    const char *chosen = shop->toolchain->compiler, *command = chosen;
    int status = 0, error = chosen ? run_compiler(ctx, shop, chosen, &status) : ENOENT;
    for (int i = 0; !chosen && error == ENOENT && i < COUNT_OF(usual); i++)
        error = run_compiler(ctx, shop, command = usual[i], &status);
    if (error)
        fail_as(ctx, FAULT_SYSTEM, NULL,
                "the cpu target needs a C compiler, but %s: %s; install gcc or clang, name one in CC, or use the check "
                "target, which needs none",
                chosen ? format_string(ctx, "CC, which is '%s', cannot run", chosen) : "none of cc, gcc and clang runs",
                strerror(error));
    shop->object = read_file(ctx, shop->object_path);
    if (status || !shop->object.size)
        fail_as(ctx, FAULT_SYSTEM, NULL,
                "the C compiler '%s' failed; it must take the options of gcc or clang\n%.4000s", command,
                read_file(ctx, shop->log_path).data);
}

Bytes cpu_compile(Context *ctx, const CpuToolchain *toolchain, const char *source)
{
    Workshop shop = {.toolchain = toolchain, .source = source};
    in_workshop(ctx, &shop, compile_source);
    return shop.object;
}

/* ---- Loading ---- */

/* For a place where no code may run. The loader knows a library by its path, so the link gives it one of its own. */
static void *open_from_memory(const Workshop *shop)
{
    int file = memfd_create("kernel.so", MFD_CLOEXEC);
    if (file < 0)
        return NULL;
    char path[sizeof "/proc/self/fd/" + sizeof "2147483647"];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    bool is_linked = write(file, shop->object.data, shop->object.size) == (ssize_t)shop->object.size &&
                     !unlink(shop->object_path) && !symlink(path, shop->object_path);
    void *library = is_linked ? dlopen(shop->object_path, RTLD_NOW | RTLD_LOCAL) : NULL;
    close(file);
    return library;
}

static void open_object(Context *ctx, void *data)
{
    Workshop *shop = data;
    write_file(ctx, shop->object_path, shop->object);
    shop->library = dlopen(shop->object_path, RTLD_NOW | RTLD_LOCAL);
    if (shop->library)
        return;
    const char *reason = format_string(ctx, "%s", dlerror());
    shop->library = open_from_memory(shop);
    if (!shop->library)
        fail_as(ctx, FAULT_SYSTEM, NULL, "cannot load a compiled kernel: %s; set TMPDIR to a place where code may run",
                reason);
}

CpuCode cpu_describe(Context *ctx, const CpuProgram *program)
{
    CpuCode code = {.program = *program};
    code.program.source = NULL;
    code.program.assertions = duplicate(ctx, program->assertions, (size_t)program->nassertions * sizeof(CpuAssertion));
    return code;
}

void cpu_load(Context *ctx, const CpuToolchain *toolchain, CpuCode *code, Bytes object)
{
    Workshop shop = {.toolchain = toolchain, .object = object};
    in_workshop(ctx, &shop, open_object);
    code->library = shop.library;
    void *entry = dlsym(code->library, CPU_ENTRY_NAME);
    if (!entry)
        fail_as(ctx, FAULT_SYSTEM, NULL, "the C compiler left no function " CPU_ENTRY_NAME " in a kernel");
    memcpy(&code->entry, &entry, sizeof entry);
}

void cpu_unload(CpuCode *code)
{
    if (code->library)
        dlclose(code->library);
}
