/* Many threads load equal code, and launch one variant with tensor maps of their own. Also run under TSan. */
#include <cuda.h>
#include <pthread.h>

#include "api_fixtures.h"
#include "mock.h"

enum { THREADS = 16, ROUNDS = 8, ROWS = 8, COLUMNS = 32 };

static const char source[] = KERNEL_SOURCE("def kernel(source, target):\n"
                                           "    target.store([0, 0], source.load([0, 0]) + 1)\n");
static const char signature[] = "tensordesc<i32[8,32]>, tensordesc<i32[8,32]>";

static naiad_runtime *runtime;
static naiad_kernel *shared_kernel;
static pthread_barrier_t start;

typedef struct {
    pthread_t thread;
    _Alignas(16) int32_t arrays[2][ROWS * COLUMNS];
} Worker;

/* Each round adds one, from either array to the other. */
static void *work(void *data)
{
    Worker *worker = data;
    naiad_error *error = NULL;
    naiad_launch_options launch = grid_of(1);
    launch.trust_pointers = true;
    pthread_barrier_wait(&start);
    naiad_kernel *own_kernel = kernel_from(runtime, definition_of(source, signature));
    for (int round = 0; round < ROUNDS; round++) {
        naiad_argument arguments[2][5];
        naiad_buffer buffers[2][5] = {0};
        for (int i = 0; i < 2; i++) {
            const naiad_argument descriptor[] = {{.pointer = worker->arrays[(round + i) % 2]},
                                                 {.integer = ROWS},
                                                 {.integer = COLUMNS},
                                                 {.integer = COLUMNS},
                                                 {.integer = 1}};
            memcpy(arguments[i], descriptor, sizeof descriptor);
            buffers[i][0] = (naiad_buffer){descriptor[0].pointer, sizeof worker->arrays[0]};
        }
        const naiad_argument *all = (const naiad_argument *)arguments;
        launch.buffers = (const naiad_buffer *)buffers;
        naiad_kernel *kernel = round % 3 ? shared_kernel : own_kernel;
        naiad_launch(naiad_variant_get(kernel, NAIAD_TARGET_GPU, all, &error), all, &launch, &error);
    }
    require_no_error(error);
    naiad_kernel_free(own_kernel);
    return NULL;
}

int main(void)
{
    static Worker workers[THREADS];
    naiad_runtime_options options = {.size = sizeof options, .cache_directory = "", .keep_code = true};
    runtime = naiad_runtime_create(&options, NULL);
    shared_kernel = kernel_from(runtime, definition_of(source, signature));
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        workers[i].arrays[0][ROWS * COLUMNS - 1] = 100 * i;
        REQUIRE(!pthread_create(&workers[i].thread, NULL, work, &workers[i]));
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        CHECK_INT(workers[i].arrays[0][ROWS * COLUMNS - 1], 100 * i + ROUNDS);
    }
    CHECK(mock_cuda()->encoded_maps > 0);
    naiad_kernel_free(shared_kernel);
    naiad_runtime_free(runtime);
    return test_status();
}
