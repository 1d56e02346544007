/* Running out of memory is an ordinary error, and nothing is left behind. The linker sends the library's calls to the
 * heap through this file. Under ASan each object of an arena is an allocation of its own. */
#include "api_fixtures.h"

static struct {
    long calls, live;
    long first_failure, last_failure;
} heap = {.first_failure = LONG_MAX};

static bool may_allocate(void)
{
    heap.calls++;
    return heap.calls < heap.first_failure || heap.calls > heap.last_failure;
}

static void *counted(void *block)
{
    heap.live += block != NULL;
    return block;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
void *__real_calloc(size_t count, size_t size);
void *__real_malloc(size_t size);
void __real_free(void *block);

void *__wrap_calloc(size_t count, size_t size)
{
    return may_allocate() ? counted(__real_calloc(count, size)) : NULL;
}

void *__wrap_malloc(size_t size)
{
    return may_allocate() ? counted(__real_malloc(size)) : NULL;
}

void __wrap_free(void *block)
{
    heap.live -= block != NULL;
    __real_free(block);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static _Alignas(16) float x[64], y[64];

static bool compile_and_launch(const char *cache, naiad_error **error)
{
    naiad_runtime_options options = {.size = sizeof options, .cache_directory = cache};
    naiad_definition definition = definition_of(AXPY_SOURCE, AXPY_SIGNATURE);
    definition.num_warps = 1;
    naiad_runtime *runtime = naiad_runtime_create(&options, error);
    naiad_kernel *kernel = naiad_kernel_create(runtime, &definition, error);
    bool right = axpy_is_right(kernel, NAIAD_TARGET_SIM_90, x, y, 48, error) &&
                 axpy_is_right(kernel, NAIAD_TARGET_CHECK, x, y, 48, error) && naiad_cache_clear(runtime, error);
    naiad_kernel_free(kernel);
    naiad_runtime_free(runtime);
    return right;
}

static bool emit_text(naiad_kernel *kernel, naiad_target target, naiad_error **error)
{
    char *text = naiad_emit(kernel, target, NULL, NULL, error);
    bool written = text;
    naiad_text_free(text);
    return written;
}

/* A pipelined product for each back end, and a function to call. */
static bool write_texts(const char *cache, naiad_error **error)
{
    static const char product[] =
        KERNEL_SOURCE("def kernel(A, n):\n"
                      "    at = A + tl.arange(0, 64)[:, None] * n + tl.arange(0, 64)[None, :]\n"
                      "    total = tl.zeros((64, 64), tl.float32)\n"
                      "    for k in range(0, n, 64):\n"
                      "        total += tl.dot(tl.load(at + k), tl.load(at + k * n))\n"
                      "    tl.store(at, total)\n");
    naiad_runtime_options options = {.size = sizeof options, .cache_directory = cache};
    naiad_definition definitions[] = {definition_of(product, "*fp16:16, i32:16"),
                                      definition_of(AXPY_SOURCE, "*fp32:16, *fp32:16, fp32, i32, 512")};
    naiad_runtime *runtime = naiad_runtime_create(&options, error);
    naiad_kernel *kernel = naiad_kernel_create(runtime, &definitions[0], error);
    bool written = emit_text(kernel, NAIAD_TARGET_SM_90, error) && emit_text(kernel, NAIAD_TARGET_CPU, error) &&
                   emit_text(kernel, NAIAD_TARGET_LINALG, error);
    naiad_kernel_free(kernel);

    char *header = NULL, *source = NULL;
    kernel = written ? naiad_kernel_create(runtime, &definitions[1], error) : NULL;
    written = naiad_emit_c(kernel, NAIAD_TARGET_SM_80, "axpy", &header, &source, error);
    naiad_text_free(header);
    naiad_text_free(source);
    naiad_kernel_free(kernel);
    naiad_runtime_free(runtime);
    return written;
}

static void clear(const char *cache)
{
    naiad_runtime *runtime = runtime_with_cache(cache);
    CHECK(naiad_cache_clear(runtime, NULL));
    naiad_runtime_free(runtime);
}

typedef bool Work(const char *cache, naiad_error **error);

/* Fail one allocation, or it and all later ones. Only under ASan are there more than `most_runs`. */
static void test_each_allocation_failing(Work *work, int most_runs, const char *cache, bool for_good)
{
    naiad_error *error = NULL;
    heap.calls = 0;
    REQUIRE(work(cache, &error));
    long total = heap.calls;
    for (long failing = 1; failing <= total; failing += 1 + total / most_runs) {
        heap.calls = 0;
        heap.first_failure = failing;
        heap.last_failure = for_good ? LONG_MAX : failing;
        CHECK_THAT(!work(cache, &error), "allocation %ld failed unnoticed", failing);
        heap.first_failure = LONG_MAX;
        CHECK_ERROR(error, MEMORY, "out of memory");
        REQUIRE(heap.live == 0);
        clear(cache);
    }
}

static void test_launches_keep_nothing(void)
{
    naiad_runtime *runtime = runtime_with_cache("");
    naiad_kernel *kernel = kernel_from(runtime, definition_of(AXPY_SOURCE, AXPY_SIGNATURE));
    long settled = 0;
    for (int round = 0; round < 20; round++) {
        CHECK(axpy_is_right(kernel, round % 2 ? NAIAD_TARGET_SIM_90 : NAIAD_TARGET_CHECK, x, y, 48, NULL));
        settled = round < 2 ? heap.live : settled;
        CHECK_INT(heap.live, settled);
    }
    naiad_kernel_free(kernel);
    naiad_runtime_free(runtime);
    CHECK_INT(heap.live, 0);
}

int main(void)
{
    Path cache = temporary_directory();
    test_each_allocation_failing(compile_and_launch, 1500, cache.text, false);
    test_each_allocation_failing(compile_and_launch, 1500, cache.text, true);
    test_each_allocation_failing(write_texts, 300, cache.text, false);
    test_launches_keep_nothing();
    remove_tree(cache.text);
    return test_status();
}
