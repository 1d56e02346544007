/* The disk cache as kernels use it, from one process and from many. */
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

#include "api_fixtures.h"
#include "support/bits.h"

static naiad_error *error;
static _Alignas(16) float x[1100], y[1100];

/* With a runtime of its own, as a new process would. Gives the number of entries afterwards. */
static uint64_t compile_into(const char *cache, naiad_definition definition, naiad_target target)
{
    naiad_runtime *fresh = runtime_with_cache(cache);
    naiad_kernel *kernel = kernel_from(fresh, definition);
    const naiad_variant_info *info = naiad_variant_describe(naiad_variant_get(kernel, target, NULL, &error));
    char *uncached = naiad_emit(kernel, target, NULL, "ptx", &error);
    uint64_t entries = 0;
    naiad_cache_usage(fresh, &entries, NULL, &error);
    require_no_error(error);
    CHECK_STRING(info->ptx, uncached);
    naiad_text_free(uncached);
    naiad_kernel_free(kernel);
    naiad_runtime_free(fresh);
    return entries;
}

/* clang-format off */
#define CALLING_SOURCE(constant, operation) \
    KERNEL_SOURCE("def callee(x):\n" \
                  "    return x " operation " SCALE\n" \
                  "SCALE = tl.constexpr(" constant ")\n" \
                  "@triton.jit\n" \
                  "def kernel(X):\n" \
                  "    i = tl.arange(0, 512)\n" \
                  "    tl.store(X + i, callee(tl.load(X + i)))\n")
/* clang-format on */

static void test_key_covers_what_shapes_the_code(const char *cache)
{
    const naiad_definition first = definition_of(CALLING_SOURCE("2.5", "*"), "*fp32");
    naiad_definition others[] = {definition_of(CALLING_SOURCE("3.5", "*"), "*fp32"),
                                 definition_of(CALLING_SOURCE("2.5", "+"), "*fp32"),
                                 definition_of("\n" CALLING_SOURCE("2.5", "*"), "*fp32"),
                                 definition_of(CALLING_SOURCE("2.5", "*"), "*fp32:16"),
                                 first,
                                 first,
                                 first,
                                 first,
                                 first,
                                 first};
    others[4].num_warps = 2;
    others[5].num_stages = 2;
    others[6].max_registers = 64;
    others[7].no_fp_fusion = true;
    others[8].no_line_info = true;
    others[9].function.path = "elsewhere.py";
    CHECK_INT(compile_into(cache, first, NAIAD_TARGET_SM_90), 1);
    CHECK_INT(compile_into(cache, first, NAIAD_TARGET_SIM_90), 1);
    CHECK_INT(compile_into(cache, first, NAIAD_TARGET_SM_80), 2);
    for (int i = 0; i < COUNT_OF(others); i++)
        CHECK_INT(compile_into(cache, others[i], NAIAD_TARGET_SM_90), 3 + i);
}

static void add_inode(const char *path, const struct stat *status, void *sum)
{
    (void)path;
    *(uint64_t *)sum += status->st_ino;
}

static void truncate_file(const char *path, const struct stat *status, void *data)
{
    (void)data;
    CHECK(!S_ISREG(status->st_mode) || !truncate(path, status->st_size / 2));
}

/* Gives a number that changes when any entry is written anew. */
static uint64_t run_from_cache(const char *cache)
{
    naiad_runtime *fresh = runtime_with_cache(cache);
    naiad_kernel *kernel = kernel_from(fresh, definition_of(AXPY_SOURCE, AXPY_SIGNATURE));
    CHECK(axpy_is_right(kernel, NAIAD_TARGET_SIM_90, x, y, 1024, &error));
    CHECK(axpy_is_right(kernel, NAIAD_TARGET_SIM_90, x + 1, y, 1001, &error));
    naiad_kernel_free(kernel);
    naiad_runtime_free(fresh);
    uint64_t inodes = 0;
    walk_tree(cache, add_inode, &inodes);
    return inodes;
}

static void test_entries_are_used_and_mended(const char *cache)
{
    uint64_t written = run_from_cache(cache);
    CHECK(run_from_cache(cache) == written);
    walk_tree(cache, truncate_file, NULL);
    uint64_t mended = run_from_cache(cache);
    CHECK(run_from_cache(cache) == mended);
}

static void test_callers_keep_texts(const char *cache)
{
    naiad_runtime *writer = runtime_with_cache(cache), *reader = runtime_with_cache(cache);
    naiad_cache_keep(writer, "best", "64");
    naiad_cache_keep(writer, "best", "128");
    char *text = naiad_cache_recall(reader, "best");
    CHECK_STRING(text, "128");
    CHECK(!naiad_cache_recall(reader, "worst"));
    CHECK(naiad_cache_clear(writer, &error) && !naiad_cache_recall(reader, "best"));
    naiad_text_free(text);
    naiad_runtime_free(writer);
    naiad_runtime_free(reader);
}

enum { NAME_BYTES = 100 };

static void keep_name(void *place, const char *name)
{
    snprintf(place, NAME_BYTES, "%s", name);
}

static void test_entries_are_carried(const char *cache)
{
    char name[NAME_BYTES] = "";
    naiad_runtime_options options = {
        .size = sizeof options, .cache_directory = cache, .on_cache_entry = keep_name, .cache_entry_data = name};
    naiad_runtime *here = naiad_runtime_create(&options, &error);
    naiad_runtime *there = runtime_with_cache(path_in(cache, "there").text);
    naiad_cache_keep(here, "best", "64");
    size_t size = 0;
    CHECK(!naiad_cache_export(there, name, &size));
    char *contents = naiad_cache_export(here, name, &size);
    CHECK(naiad_cache_import(there, name, contents, size, &error));
    char *text = naiad_cache_recall(there, "best");
    CHECK_STRING(text, "64");
    CHECK(!naiad_cache_import(there, "../best", contents, size, NULL));
    naiad_text_free(text);
    naiad_text_free(contents);
    naiad_runtime_free(here);
    naiad_runtime_free(there);
}

/* ---- Many processes ---- */

enum { PROCESSES = 32, SHARED_KERNELS = 4, OWN_KERNELS = 2, ELEMENTS = 256 };

/* The kernels differ only in a constant, so that an entry taken for another's gives a wrong answer. */
static void run_numbered_kernel(const char *cache, int number, naiad_target target)
{
    static const char source[] = KERNEL_SOURCE("def kernel(X, NUMBER: tl.constexpr):\n"
                                               "    i = tl.arange(0, 256)\n"
                                               "    tl.store(X + i, i * NUMBER)\n");
    char signature[32];
    snprintf(signature, sizeof signature, "*fp32, %d", number);
    naiad_runtime *fresh = runtime_with_cache(cache);
    naiad_kernel *kernel = kernel_from(fresh, definition_of(source, signature));
    naiad_argument argument = {.pointer = x};
    naiad_launch_options launch = grid_of(1);
    memset(x, 0, sizeof x);
    naiad_launch(naiad_variant_get(kernel, target, &argument, &error), &argument, &launch, &error);
    require_no_error(error);
    for (int i = 0; i < ELEMENTS; i++)
        REQUIRE(x[i] == (float)(i * number));
    naiad_kernel_free(kernel);
    naiad_runtime_free(fresh);
}

static void run_kernels_of(const char *cache, int process, int round)
{
    for (int i = 0; i < SHARED_KERNELS; i++)
        run_numbered_kernel(cache, 1 + (process + i) % SHARED_KERNELS + round * SHARED_KERNELS, NAIAD_TARGET_SIM_90);
    for (int i = 0; i < OWN_KERNELS; i++)
        run_numbered_kernel(cache, -1 - process * OWN_KERNELS - i - round * PROCESSES * OWN_KERNELS,
                            NAIAD_TARGET_SIM_80);
}

/* Every other one goes on to new kernels until it is killed, so that it dies at work. */
static void test_processes_killed_while_compiling(const char *cache)
{
    enum { MOST_ROUNDS = 100 };
    pid_t children[PROCESSES];
    for (int i = 0; i < PROCESSES; i++) {
        children[i] = fork();
        REQUIRE(children[i] >= 0);
        for (int round = 0; !children[i] && round < (i % 2 ? MOST_ROUNDS : 2); round++)
            run_kernels_of(cache, i, round);
        if (!children[i])
            _exit(test_status());
    }
    for (int i = 1; i < PROCESSES; i += 2) {
        nanosleep(&(struct timespec){.tv_nsec = (long)(hash_mix(0, (uint64_t)i) % 20000000)}, NULL);
        kill(children[i], SIGKILL);
    }
    for (int i = 0; i < PROCESSES; i++) {
        int status = 0;
        waitpid(children[i], &status, 0);
        CHECK(status == 0 || (i % 2 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    }
    for (int i = 1; i < PROCESSES; i += 2)
        run_kernels_of(cache, i, 0);
}

int main(void)
{
    static void (*const tests[])(const char *) = {test_key_covers_what_shapes_the_code,
                                                  test_entries_are_used_and_mended, test_callers_keep_texts,
                                                  test_entries_are_carried, test_processes_killed_while_compiling};
    unsetenv("NAIAD_VERIFY");
    for (int i = 0; i < COUNT_OF(tests); i++) {
        Path cache = temporary_directory();
        tests[i](cache.text);
        require_no_error(error);
        remove_tree(cache.text);
    }
    return test_status();
}
