/* The GPU target, against the mock driver. */
#include <cuda.h>
#include <pthread.h>

#include "api_fixtures.h"
#include "mock.h"
#include "runtime/driver.h"

_Static_assert(DRIVER_INVALID_VALUE == (int)CUDA_ERROR_INVALID_VALUE &&
                   DRIVER_OUT_OF_MEMORY == (int)CUDA_ERROR_OUT_OF_MEMORY &&
                   DRIVER_OUT_OF_REGISTERS == (int)CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
               "the mock exercises the other constants");

enum { LENGTH = 1000 };

static naiad_runtime *runtime;
static naiad_error *error;

static float *allocate_on(int card, size_t count)
{
    int previous = 0;
    CUcontext before = NULL;
    CUdeviceptr address = 0;
    cuCtxGetCurrent(&before);
    REQUIRE(naiad_device_select(runtime, card, &previous, NULL) && !cuMemAlloc(&address, count * sizeof(float)));
    cuCtxSetCurrent(before);
    return (float *)(uintptr_t)address;
}

static int current_card(void)
{
    int card = 0;
    return cuCtxGetDevice(&card) ? -1 : card;
}

static bool runs_on(int card, naiad_kernel *kernel)
{
    float *x = allocate_on(card, LENGTH + 1), *y = allocate_on(card, LENGTH + 1);
    bool right = axpy_is_right(kernel, NAIAD_TARGET_GPU, x, y, LENGTH, &error);
    cuMemFree((uintptr_t)x);
    cuMemFree((uintptr_t)y);
    return right;
}

static naiad_kernel *new_axpy(void)
{
    return kernel_from(runtime, definition_of(AXPY_SOURCE, AXPY_SIGNATURE));
}

static int arch_in_use(naiad_kernel *kernel)
{
    naiad_variant *variant = naiad_variant_get(kernel, NAIAD_TARGET_GPU, NULL, &error);
    require_no_error(error);
    return naiad_variant_describe(variant)->arch;
}

static void test_unusable_drivers(void)
{
    naiad_kernel *kernel = new_axpy();
    setenv("MOCK_CUDA_CARDS", "", true);
    CHECK(!naiad_variant_get(kernel, NAIAD_TARGET_GPU, NULL, &error));
    CHECK_ERROR(error, DRIVER, "cannot start the CUDA driver: there is no card (CUDA_ERROR_NO_DEVICE)");
    setenv("MOCK_CUDA_CARDS", "75", true);
    setenv("MOCK_CUDA_VERSION", "12000", true);
    CHECK(!naiad_variant_get(kernel, NAIAD_TARGET_GPU, NULL, &error));
    CHECK_ERROR(error, DRIVER, "for CUDA 12.0; CUDA 12.1 or later is needed");
    unsetenv("MOCK_CUDA_VERSION");
    CHECK(!naiad_variant_get(kernel, NAIAD_TARGET_GPU, NULL, &error));
    CHECK_ERROR(error, DRIVER, "compute capability 7.5");
    CHECK(!naiad_device_select(runtime, 1, NULL, &error));
    CHECK_ERROR(error, DRIVER, "CUDA_ERROR_INVALID_DEVICE");
    naiad_kernel_free(kernel);
}

static void test_each_card_gets_its_own_code(void)
{
    static const int arches[] = {90, 86, 120};
    naiad_kernel *kernel = new_axpy();
    int retains = 0;
    for (int turn = 0; turn < 6; turn++) {
        int card = turn % 3, previous = 0, before = current_card();
        CHECK(naiad_device_select(runtime, card, &previous, &error) && previous == before);
        CHECK(runs_on(card, kernel));
        CHECK_INT(arch_in_use(kernel), arches[card]);
        retains = turn < 3 ? mock_cuda()->retains : retains;
    }
    CHECK_INT(mock_cuda()->modules, 6);
    CHECK_INT(mock_cuda()->retains, retains);

    naiad_variant *variant = naiad_variant_find(kernel, NAIAD_TARGET_GPU, NULL);
    naiad_launch_options launch = grid_of(1);
    naiad_device_select(runtime, 0, NULL, &error);
    CHECK(!naiad_launch(variant, (naiad_argument[4]){{0}}, &launch, &error));
    CHECK_ERROR(error, USAGE, "another CUDA context");
    naiad_kernel_free(kernel);
    CHECK_INT(current_card(), 0);
}

#define REVERSE_SOURCE \
    KERNEL_SOURCE("def kernel(X, Y):\n" \
                  "    i = tl.arange(0, 1024)\n" \
                  "    tl.store(Y + (1023 - i), tl.load(X + i))\n")

/* Gives whether it ran the variant's own code. */
static bool reverse(naiad_variant *variant, float *x, float *y, const naiad_buffer *buffers)
{
    for (int i = 0; i < 1024; i++)
        x[i] = (float)i;
    naiad_launch_options launch = grid_of(1);
    launch.buffers = buffers;
    CHECK(naiad_launch(variant, (naiad_argument[]){{.pointer = x}, {.pointer = y}}, &launch, &error));
    int wrong = 0;
    for (int i = 0; i < 1024; i++)
        wrong += y[i] != (float)(1023 - i);
    CHECK_INT(wrong, 0);
    return !strcmp(mock_cuda()->last_ptx, naiad_variant_describe(variant)->ptx);
}

static void test_arguments_that_overlap(void)
{
    naiad_device_select(runtime, 0, NULL, &error);
    naiad_kernel *kernel = kernel_from(runtime, definition_of(REVERSE_SOURCE, "*fp32:16, *fp32:16"));
    naiad_variant *variant = naiad_variant_get(kernel, NAIAD_TARGET_GPU, NULL, &error);
    float *x = allocate_on(0, 2048), *y = allocate_on(0, 1024);
    CHECK(reverse(variant, x, y, NULL));
    CHECK(!reverse(variant, x, x, NULL));
    CHECK(!reverse(variant, x, x + 1024, NULL));
    CHECK(reverse(variant, x, x + 1024, (naiad_buffer[]){{x, 4096}, {x + 1024, 4096}}));
    CHECK(!reverse(variant, x, x + 1020, (naiad_buffer[]){{x, 4096}, {x + 1020, 4096}}));
    naiad_kernel_free(kernel);

    /* Nothing is read, so the twin's code is the same, and is not loaded again. */
    int modules = mock_cuda()->modules;
    kernel =
        kernel_from(runtime, definition_of(KERNEL_SOURCE("def kernel(X, Y):\n    tl.store(Y, 5)\n"), "*fp32, *fp32"));
    naiad_argument twice[] = {{.pointer = x}, {.pointer = x}};
    naiad_kernel *twin = naiad_kernel_select(kernel, NAIAD_TARGET_GPU, twice, NULL, NULL, &error);
    CHECK(twin != kernel && naiad_kernel_alias_class(twin, 1) == 0);
    naiad_launch_options launch = grid_of(1);
    CHECK(naiad_launch(naiad_variant_get(kernel, NAIAD_TARGET_GPU, twice, &error), twice, &launch, &error) && *x == 5);
    CHECK_INT(mock_cuda()->modules, modules + 1);
    naiad_kernel_free(kernel);
    cuMemFree((uintptr_t)x);
    cuMemFree((uintptr_t)y);
}

static void test_portable_code_on_request(void)
{
    setenv("NAIAD_ARCH", "sm_80", true);
    naiad_runtime *portable = runtime_with_cache("");
    setenv("NAIAD_ARCH", "ampere", true);
    CHECK(!naiad_runtime_create(NULL, &error));
    CHECK_ERROR(error, USAGE, "NAIAD_ARCH is 'ampere'");
    unsetenv("NAIAD_ARCH");

    naiad_kernel *kernel = kernel_from(portable, definition_of(AXPY_SOURCE, AXPY_SIGNATURE));
    CHECK(runs_on(0, kernel));
    CHECK_INT(arch_in_use(kernel), 80);
    naiad_kernel_free(kernel);
    naiad_runtime_free(portable);
}

static void *run_with_no_context(void *kernel)
{
    CHECK_INT(current_card(), -1);
    CHECK(runs_on(1, kernel));
    CHECK_INT(current_card(), 1);

    naiad_variant *variant = naiad_variant_get(kernel, NAIAD_TARGET_GPU, NULL, &error);
    naiad_launch_options launch = grid_of(1);
    cuCtxSetCurrent(NULL);
    CHECK(naiad_launch(variant, (naiad_argument[4]){{0}}, &launch, &error));
    return NULL;
}

static void test_new_threads_follow_their_pointers(void)
{
    naiad_kernel *kernel = new_axpy();
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        REQUIRE(!pthread_create(&thread, NULL, run_with_no_context, kernel) && !pthread_join(thread, NULL));
        CHECK_INT(mock_cuda()->modules, 2);
    }
    naiad_kernel_free(kernel);
}

static void test_loading_during_capture(void)
{
    mock_cuda()->capturing = true;
    naiad_kernel *kernel = new_axpy();
    CHECK(runs_on(0, kernel));
    naiad_kernel_free(kernel);
    mock_cuda()->capturing = false;
}

static void test_launch_options(void)
{
    static _Alignas(16) float on_host[4];
    naiad_kernel *kernel = new_axpy();
    naiad_argument arguments[] = {{.pointer = NULL}, {.pointer = on_host}, {.real = 1}, {.integer = 0}};
    naiad_variant *variant = naiad_variant_get(kernel, NAIAD_TARGET_GPU, arguments, &error);
    naiad_launch_options launch = grid_of(1);
    int launches = mock_cuda()->launches;
    CHECK(!naiad_launch(variant, arguments, &launch, &error));
    CHECK_ERROR(error, USAGE, "argument 'Y' points to memory that the GPU cannot reach");

    launch.trust_pointers = launch.cooperative = true;
    launch.stream = &launch;
    CHECK(naiad_launch(variant, arguments, &launch, &error) && mock_cuda()->last_stream == &launch);
    launch.grid[1] = 0;
    CHECK(naiad_launch(variant, arguments, &launch, &error));
    launch.grid[1] = 1000;
    CHECK(!naiad_launch(variant, arguments, &launch, &error));
    CHECK_ERROR(error, RESOURCES, "cannot launch the kernel");
    CHECK_INT(mock_cuda()->launches, launches + 1);
    naiad_kernel_free(kernel);
}

static void test_what_the_assembler_says(void)
{
    naiad_definition definition = definition_of(AXPY_SOURCE, AXPY_SIGNATURE);
    definition.num_warps = 16;
    naiad_kernel *kernel = kernel_from(runtime, definition);
    mock_cuda()->assembler_error = "line 9; error : Unknown symbol";
    CHECK(!naiad_variant_get(kernel, NAIAD_TARGET_GPU, NULL, &error));
    CHECK_ERROR(error, DRIVER, "\nline 9; error : Unknown symbol");
    mock_cuda()->assembler_error = "fatal : Insufficient registers (128) to compile instruction";
    CHECK(!naiad_variant_get(kernel, NAIAD_TARGET_GPU, NULL, &error));
    CHECK_ERROR(error, RESOURCES, "Insufficient registers");
    mock_cuda()->assembler_error = NULL;

    mock_cuda()->registers = 255;
    CHECK(!naiad_variant_get(kernel, NAIAD_TARGET_GPU, NULL, &error));
    CHECK_ERROR(error, RESOURCES, "takes 255 for each thread");
    mock_cuda()->registers = 40, mock_cuda()->local_bytes = 24;
    const naiad_variant_info *info = naiad_variant_describe(naiad_variant_get(kernel, NAIAD_TARGET_GPU, NULL, &error));
    CHECK(info && info->registers == 40 && info->local_bytes == 24 && info->threads == 512 && info->cuda_function);
    naiad_kernel_free(kernel);
}

/* More than a kernel gets without asking. */
static void test_large_shared_memory(void)
{
    enum { SIDE = 64, DEPTH = 512 };
    naiad_kernel *kernel = kernel_from(
        runtime, definition_of(KERNEL_SOURCE("def kernel(A, B, C):\n"
                                             "    i, k = tl.arange(0, 64), tl.arange(0, 512)\n"
                                             "    a = tl.load(A + i[:, None] * 512 + k[None, :]).to(tl.float16)\n"
                                             "    b = tl.load(B + k[:, None] * 64 + i[None, :]).to(tl.float16)\n"
                                             "    tl.store(C + i[:, None] * 64 + i[None, :], tl.dot(a, b))\n"),
                               "*fp32, *fp32, *fp32"));
    float *ones = allocate_on(0, SIDE * DEPTH), *product = allocate_on(0, SIDE * SIDE);
    for (int i = 0; i < SIDE * DEPTH; i++)
        ones[i] = 1;
    naiad_argument arguments[] = {{.pointer = ones}, {.pointer = ones}, {.pointer = product}};
    naiad_launch_options launch = grid_of(1);
    naiad_variant *variant = naiad_variant_get(kernel, NAIAD_TARGET_GPU, arguments, &error);
    naiad_launch(variant, arguments, &launch, &error);
    require_no_error(error);
    CHECK(naiad_variant_describe(variant)->shared_bytes > 48 << 10);
    CHECK(product[0] == DEPTH && product[SIDE * SIDE - 1] == DEPTH);
    cuMemFree((uintptr_t)ones);
    cuMemFree((uintptr_t)product);
    naiad_kernel_free(kernel);
}

/* Last, since it leaves code behind. */
static void test_kept_code_is_loaded_once_in_each_context(void)
{
    naiad_runtime_options options = {.size = sizeof options, .cache_directory = "", .keep_code = true};
    naiad_runtime *keeping = naiad_runtime_create(&options, &error);
    int modules = 0;
    for (int round = 0; round < 6; round++) {
        if (round == 3)
            cuDevicePrimaryCtxReset(0);
        naiad_kernel *kernel = kernel_from(keeping, definition_of(AXPY_SOURCE, AXPY_SIGNATURE));
        CHECK(runs_on(0, kernel));
        naiad_kernel_free(kernel);
        modules += round % 3 == 0;
        CHECK_INT(mock_cuda()->modules, modules);
    }
    naiad_runtime_free(keeping);
}

int main(void)
{
    static void (*const tests[])(void) = {
        test_each_card_gets_its_own_code, test_portable_code_on_request, test_new_threads_follow_their_pointers,
        test_loading_during_capture,      test_launch_options,           test_what_the_assembler_says,
        test_large_shared_memory,         test_arguments_that_overlap,
    };
    unsetenv("NAIAD_ARCH");
    runtime = runtime_with_cache("");
    test_unusable_drivers();
    setenv("MOCK_CUDA_CARDS", "90,86,120", true);
    for (int i = 0; i < COUNT_OF(tests); i++) {
        tests[i]();
        require_no_error(error);
        CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
        cuThreadExchangeStreamCaptureMode(&mode);
        CHECK_INT(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
        CHECK_INT(mock_cuda()->modules, 0);
    }
    test_kept_code_is_loaded_once_in_each_context();
    naiad_runtime_free(runtime);
    return test_status();
}
