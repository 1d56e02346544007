/* Compile a kernel from a string, and launch it in a CUDA context and on a stream that are the program's own. */
#include <naiad.h>
#include <stdio.h>

#include "driver_calls.h"

enum { N = 1000, BLOCK = 256, LAUNCHES = 10 };

static const char source[] = "import triton\n"
                             "import triton.language as tl\n"
                             "\n"
                             "@triton.jit\n"
                             "def double(X, n, BLOCK: tl.constexpr):\n"
                             "    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n"
                             "    tl.store(X + i, 2 * tl.load(X + i, i < n), i < n)\n";

static bool double_repeatedly(uint64_t address, void *stream)
{
    naiad_error *error = NULL;
    naiad_runtime *runtime = naiad_runtime_create(NULL, &error);
    naiad_definition definition = {
        .size = sizeof definition,
        .function = {.name = "double", .source = source, .source_size = sizeof source - 1, .path = "double.py"},
        .signature = "*fp32, i32, 256",
    };
    naiad_kernel *kernel = naiad_kernel_create(runtime, &definition, &error);

    naiad_argument arguments[] = {{.address = address}, {.integer = N}};
    naiad_launch_options launch = {.size = sizeof launch, .grid = {(N + BLOCK - 1) / BLOCK, 1, 1}, .stream = stream};
    for (int i = 0; i < LAUNCHES && !error; i++)
        naiad_launch(naiad_variant_get(kernel, NAIAD_TARGET_GPU, arguments, &error), arguments, &launch, &error);
    if (error)
        fprintf(stderr, "%s\n", error->report);
    bool done = !cuda.wait_for_stream(stream) && !error;

    /* After its launches have finished, and before its context goes. */
    naiad_kernel_free(kernel);
    naiad_runtime_free(runtime);
    naiad_error_free(error);
    return done;
}

int main(void)
{
    static float x[N];
    for (int i = 0; i < N; i++)
        x[i] = (float)i;

    void *context = NULL, *stream = NULL;
    uint64_t address = 0;
    if (!find_driver_calls() || cuda.init(0) || cuda.create_context(&context, 0, 0) || cuda.create_stream(&stream, 0) ||
        cuda.allocate(&address, sizeof x) || cuda.upload(address, x, sizeof x)) {
        fputs("this example needs a GPU\n", stderr);
        return 1;
    }
    bool done = double_repeatedly(address, stream) && !cuda.download(x, address, sizeof x);
    cuda.destroy_context(context);

    int wrong = 0;
    for (int i = 0; i < N; i++)
        wrong += x[i] != (float)(i << LAUNCHES);
    printf("%d of %d elements are wrong\n", wrong, N);
    return !done || wrong;
}
