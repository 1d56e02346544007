/* Compile a kernel from a string and run it. It runs on the processor; own_stream.c does the same on a GPU. */
#include <naiad.h>
#include <stdio.h>

static const char source[] = "import triton\n"
                             "import triton.language as tl\n"
                             "\n"
                             "@triton.jit\n"
                             "def add(X, Y, Sum, n, BLOCK: tl.constexpr):\n"
                             "    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n"
                             "    tl.store(Sum + i, tl.load(X + i, i < n) + tl.load(Y + i, i < n), i < n)\n";

int main(void)
{
    enum { N = 1000 };
    static float x[N], y[N], sum[N];
    for (int i = 0; i < N; i++) {
        x[i] = (float)i;
        y[i] = 2 * x[i];
    }

    naiad_error *error = NULL;
    naiad_runtime *runtime = naiad_runtime_create(NULL, &error);
    naiad_definition definition = {
        .size = sizeof definition,
        .function = {.name = "add", .source = source, .source_size = sizeof source - 1, .path = "add.py"},
        .signature = "*fp32, *fp32, *fp32, i32, 256",
    };
    naiad_kernel *kernel = naiad_kernel_create(runtime, &definition, &error);

    naiad_argument arguments[] = {{.pointer = x}, {.pointer = y}, {.pointer = sum}, {.integer = N}};
    naiad_launch_options launch = {.size = sizeof launch, .grid = {(N + 255) / 256, 1, 1}};
    naiad_variant *variant = naiad_variant_get(kernel, NAIAD_TARGET_CPU, arguments, &error);
    if (naiad_launch(variant, arguments, &launch, &error))
        printf("%g + %g = %g\n", x[N - 1], y[N - 1], sum[N - 1]);
    else
        fprintf(stderr, "%s\n", error->report);

    naiad_error_free(error);
    naiad_kernel_free(kernel);
    naiad_runtime_free(runtime);
    return sum[N - 1] != x[N - 1] + y[N - 1];
}
