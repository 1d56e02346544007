/* Each thread begins with a range of programs of its own, the same in every launch, and so finds in its caches what it
 * or PyTorch left there. Then it helps with the others. Programs that may wait form one range, which is claimed in
 * order, so that one may wait for an earlier one, as it may on a GPU. */
#include "runtime/cpu_launch.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "analysis/roots.h"
#include "ir/print.h"
#include "runtime/stopping.h"
#include "support/bits.h"

enum {
    LEAST_SHARED_WORK = 1 << 15, /* less is done before another thread would wake */
    SHARES_PER_THREAD = 4,       /* a claim takes this fraction of a thread's share of what is left */
    STACK_SCRATCH_BYTES = 16 << 10,
    STACK_ARGUMENTS = 64,
    MOST_RANGES = 64,
    PROGRAMS_PER_POLL = 16,
    SPINS = 1 << 15, /* before a waiting thread naps: about a millisecond */
};

typedef struct {
    _Alignas(CPU_TILE_ALIGNMENT) _Atomic uint64_t next;
    uint64_t end;
} Range;

typedef struct {
    CpuCall call; /* first, so that its functions can find the rest */
    const CpuCode *code;
    const HostLaunch *launch;
    Range *ranges;
    int nranges, threads;
    uint64_t shares;
    pthread_t caller;
    Stopper stopper;
    atomic_int helpers; /* threads other than the caller's that are at work */
    atomic_bool stopped;
    CpuOutcome outcome; /* of the program that stopped the launch, if one did */
    int culprit[3];
} Grid;

static void print(const CpuCall *call, const char *format, ...)
{
    const HostLaunch *launch = ((const Grid *)call)->launch;
    char *line = NULL;
    size_t size = 0;
    FILE *stream = launch->on_message ? open_memstream(&line, &size) : NULL;
    if (!stream)
        return;
    va_list args;
    va_start(args, format);
    vfprintf(stream, format, args);
    va_end(args);
    if (!fclose(stream))
        launch->on_message(launch->message_data, NAIAD_MESSAGE_OUTPUT, line);
    free(line);
}

static int is_stopped(const CpuCall *call)
{
    Grid *grid = (Grid *)call;
    if (!grid->stopped && pthread_equal(pthread_self(), grid->caller) && is_asked_to_stop(&grid->stopper))
        grid->stopped = true;
    return grid->stopped;
}

/* Only the caller's thread can ask whether to stop, so it must not go to sleep at the team's barrier. */
static void await_helpers(Grid *grid)
{
    for (int spins = 0; grid->helpers && !is_stopped(&grid->call); spins += spins < SPINS) {
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
        if (spins == SPINS)
            nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
}

/* Returns how many it claimed, from `*first` on. Claims shrink towards the end, so that all finish together. */
static uint64_t claim(const Grid *grid, Range *range, uint64_t *first)
{
    *first = range->next;
    while (*first < range->end) {
        uint64_t count = (range->end - *first - 1) / grid->shares + 1;
        if (atomic_compare_exchange_weak(&range->next, first, *first + count))
            return count;
    }
    return 0;
}

/* The programs of a matmul go to and fro along x, so that each row begins with what the caches still hold. */
static void run_programs(Grid *grid, char *scratch, uint64_t first, uint64_t count)
{
    const int *extents = grid->call.grid;
    const CpuProgram *program = &grid->code->program;
    bool turns = program->has_dots && !program->may_wait && !program->prints;
    uint64_t row = first / (uint64_t)extents[0];
    int at[] = {(int)(first % (uint64_t)extents[0]), (int)(row % (uint64_t)extents[1]),
                (int)(row / (uint64_t)extents[1])};
    for (; count && !(count % PROGRAMS_PER_POLL ? grid->stopped : is_stopped(&grid->call)); count--) {
        int x = turns && at[1] % 2 ? extents[0] - 1 - at[0] : at[0];
        CpuOutcome outcome = grid->code->entry(&grid->call, scratch, x, at[1], at[2]);
        if (outcome.assertion && !atomic_exchange(&grid->stopped, true)) {
            grid->outcome = outcome;
            for (int axis = 0; axis < 3; axis++)
                grid->culprit[axis] = axis ? at[axis] : x;
        }
        for (int axis = 0; axis < 3 && ++at[axis] == extents[axis]; axis++)
            at[axis] = 0;
    }
}

/* A thread that gets no memory leaves the work to the others. */
static void work(void *data, int thread)
{
    Grid *grid = data;
    _Alignas(CPU_TILE_ALIGNMENT) char small[STACK_SCRATCH_BYTES];
    const CpuProgram *program = &grid->code->program;
    size_t bytes = program->scratch_bytes;
    char *large = bytes > sizeof small ? malloc(bytes + CPU_TILE_ALIGNMENT) : NULL;
    if (bytes > sizeof small && !large)
        return;
    char *scratch = large ? large + (-(uintptr_t)large & (CPU_TILE_ALIGNMENT - 1)) : small;
    memset(scratch, 0, CPU_CLEARED_BYTES);
    memset(scratch + program->sums_offset, 0, CPU_CLEARED_BYTES);
    if (thread)
        grid->helpers++;
    int own = (int)((int64_t)thread * grid->nranges / grid->threads);
    for (int i = 0; i < grid->nranges; i++)
        for (uint64_t first, count; (count = claim(grid, &grid->ranges[(own + i) % grid->nranges], &first));)
            run_programs(grid, scratch, first, count);
    if (program->keeps_sums)
        grid->call.routines->finish_sums(scratch + program->sums_offset);
    free(large);
    if (thread)
        grid->helpers--;
    else if (grid->stopper.options->should_stop)
        await_helpers(grid);
}

/* A kernel that prints stays on the caller's thread, for the sake of its callback and of the order of its lines. */
static int count_threads(Team *team, const CpuProgram *program, uint64_t programs)
{
    if (programs <= 1 || program->prints || (double)programs * (double)(program->work + 1) < LEAST_SHARED_WORK)
        return 1;
    int size = team_size(team);
    return programs < (uint64_t)size ? (int)programs : size;
}

static bool may_overlap(const naiad_buffer *a, const naiad_buffer *b)
{
    return !a || !b || (uintptr_t)a->begin - (uintptr_t)b->begin < b->bytes ||
           (uintptr_t)b->begin - (uintptr_t)a->begin < a->bytes;
}

static uint64_t find_apart(const HostLaunch *launch, const CpuProgram *program)
{
    uint64_t apart = program->asked;
    for (uint64_t left = program->asked; left; left &= left - 1) {
        int index = trailing_zeros(left);
        for (int i = 0; i < launch->plan->nparameters; i++)
            if (i != index && launch->plan->parameters[i].scalar == TY_PTR &&
                program->written & (root_bit(index) | root_bit(i)) &&
                may_overlap(buffer_of(launch, index), buffer_of(launch, i)))
                apart &= ~root_bit(index);
    }
    return apart;
}

static void divide_programs(Grid *grid, Team *team, uint64_t programs)
{
    const CpuProgram *program = &grid->code->program;
    grid->threads = count_threads(team, program, programs);
    grid->nranges = program->may_wait ? 1 : min_int(grid->threads, MOST_RANGES);
    grid->shares = grid->threads > 1 ? (uint64_t)(grid->threads / grid->nranges) * SHARES_PER_THREAD : 1;
    uint64_t each = programs / (uint64_t)grid->nranges, spare = programs % (uint64_t)grid->nranges, next = 0;
    for (int i = 0; i < grid->nranges; i++) {
        atomic_init(&grid->ranges[i].next, next);
        grid->ranges[i].end = next += each + ((uint64_t)i < spare);
    }
}

void cpu_launch(Context *ctx, Processor *processor, const CpuCode *code, const HostLaunch *launch)
{
    uint64_t few[STACK_ARGUMENTS];
    int count = launch->plan->nparameters;
    uint64_t *arguments = count <= COUNT_OF(few) ? few : NEW_ARRAY(ctx, uint64_t, count);
    encode_arguments(ctx, launch->plan, launch->arguments, arguments);
    const int64_t *extents = launch->options->grid;
    Range ranges[MOST_RANGES];
    Grid grid = {
        .call = {arguments,
                 {(int)extents[0], (int)extents[1], (int)extents[2]},
                 find_apart(launch, &code->program),
                 &processor->routines,
                 print,
                 is_stopped},
        .code = code,
        .launch = launch,
        .ranges = ranges,
        .caller = pthread_self(),
        .stopper = {.options = launch->options},
    };
    divide_programs(&grid, &processor->team, (uint64_t)(extents[0] * extents[1] * extents[2]));
    team_run(&processor->team, grid.threads, work, &grid);

    if (ranges[0].next < ranges[0].end) /* a thread that ran at all left nothing */
        fail_as(ctx, FAULT_MEMORY, NULL, "out of memory for the %zu bytes of a program's tiles",
                code->program.scratch_bytes);
    if (grid.stopped && !grid.outcome.assertion)
        fail_as_stopped(ctx);
    if (grid.stopped) {
        const CpuAssertion *failed = &code->program.assertions[grid.outcome.assertion - 1];
        fail_as(ctx, FAULT_ASSERTION, failed->loc, "%s (in %s)", assertion_text(ctx, failed->text),
                element_text(ctx, &failed->type, grid.outcome.element, grid.culprit));
    }
}
