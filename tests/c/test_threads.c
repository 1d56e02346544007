/* Many threads compile and launch through one runtime, one kernel and one cache. Also run under TSan. */
#include <pthread.h>

#include "api_fixtures.h"

enum { THREADS = 16, ROUNDS = 6, LENGTH = 600 };

static naiad_runtime *runtime;
static naiad_kernel *shared_kernel;
static pthread_barrier_t start;

typedef struct {
    pthread_t thread;
    int number;
    naiad_variant *variant;
    _Alignas(16) float x[LENGTH + 8], y[LENGTH + 8];
} Worker;

static void *work(void *data)
{
    static const naiad_target targets[] = {NAIAD_TARGET_SIM_90, NAIAD_TARGET_CHECK, NAIAD_TARGET_SIM_80,
                                           NAIAD_TARGET_CPU};
    Worker *worker = data;
    naiad_error *error = NULL;
    pthread_barrier_wait(&start);
    worker->variant = naiad_variant_get(shared_kernel, NAIAD_TARGET_SM_90, NULL, &error);
    naiad_kernel *own_kernel = kernel_from(runtime, definition_of(AXPY_SOURCE, AXPY_SIGNATURE));
    for (int round = 0; round < ROUNDS; round++) {
        int turn = worker->number + round;
        CHECK(axpy_is_right(round % 3 ? shared_kernel : own_kernel, targets[turn % 4], worker->x + turn % 3, worker->y,
                            LENGTH - round, &error));
    }
    require_no_error(error);
    naiad_kernel_free(own_kernel);
    return NULL;
}

int main(void)
{
    static Worker workers[THREADS];
    Path cache = temporary_directory();
    runtime = runtime_with_cache(cache.text);
    shared_kernel = kernel_from(runtime, definition_of(AXPY_SOURCE, AXPY_SIGNATURE));
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        workers[i].number = i;
        REQUIRE(!pthread_create(&workers[i].thread, NULL, work, &workers[i]));
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        CHECK(workers[i].variant == workers[0].variant);
    }
    naiad_kernel_free(shared_kernel);
    naiad_runtime_free(runtime);
    remove_tree(cache.text);
    return test_status();
}
