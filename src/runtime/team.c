#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for RTLD_DEFAULT and sched_getaffinity */
#include "runtime/team.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/bits.h"

/* As GCC calls it; the libraries of LLVM and Intel have it too. */
typedef void Parallel(void (*work)(void *data), void *data, unsigned threads, unsigned flags);
typedef int Query(void);
typedef int Pause(int kind);

/* Whether this process came from a fork with no exec since. OpenMP may then count on threads that are gone. */
static bool was_forked(void)
{
    enum { FIELDS_BEFORE_FLAGS = 7, FORKED_WITHOUT_EXEC = 0x40 };
    char line[256];
    FILE *file = fopen("/proc/self/stat", "re");
    const char *at = file && fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    if (file)
        fclose(file);
    for (int i = 0; at && i < FIELDS_BEFORE_FLAGS; i++)
        at = strchr(at + 1, ' ');
    return at && strtoul(at, NULL, 10) & FORKED_WITHOUT_EXEC;
}

void team_init(Team *team)
{
    const char *limit = getenv("OMP_NUM_THREADS");
    team->limit = limit ? (int)strtol(limit, NULL, 10) : 0;
}

/* From the library that the process has loaded, or else the system's. That stays open, for its threads' sake. */
static void *openmp_function(const char *name)
{
    static const char *const libraries[] = {"libgomp.so.1", "libomp.so.5"};
    if (dlsym(RTLD_DEFAULT, "GOMP_parallel"))
        return dlsym(RTLD_DEFAULT, name);
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_LOCAL);
        if (library)
            return dlsym(library, name);
    }
    return NULL;
}

/* Before a fork. Otherwise the threads that a launch started would hang the child's own use of OpenMP. */
static void dismiss_threads(void)
{
    enum { SOFT = 1 };
    void *pause = openmp_function("omp_pause_resource_all");
    if (pause)
        ((Pause *)pause)(SOFT);
}

static void find_openmp(Team *team)
{
    team->max_threads = openmp_function("omp_get_max_threads");
    team->thread_number = openmp_function("omp_get_thread_num");
    team->parallel = openmp_function("GOMP_parallel");
    team->process = was_forked() ? 0 : getpid();
    if (!atomic_exchange(&team->searched, true) && team->parallel)
        pthread_atfork(dismiss_threads, NULL, NULL);
}

int team_size(Team *team)
{
    if (!team->searched)
        find_openmp(team);
    if (team->max_threads)
        return max_int(((Query *)team->max_threads)(), 1);
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
    return team->limit > 0 ? team->limit : cores;
}

typedef struct {
    const Team *team;
    void (*work)(void *data, int thread);
    void *data;
    int threads, thread;
} Crew;

/* Each thread starts the next. One that cannot start is not missed: the others do its share. */
static void *work_in_crew(void *data)
{
    Crew rest = *(const Crew *)data;
    int thread = rest.thread++;
    pthread_t next;
    bool started = rest.thread < rest.threads && !pthread_create(&next, NULL, work_in_crew, &rest);
    rest.work(rest.data, thread);
    if (started)
        pthread_join(next, NULL);
    return NULL;
}

static void work_in_openmp(void *data)
{
    const Crew *crew = data;
    crew->work(crew->data, ((Query *)crew->team->thread_number)());
}

void team_run(Team *team, int threads, void (*work)(void *data, int thread), void *data)
{
    Crew crew = {team, work, data, threads, 0};
    /* The whole team, however little work there is: OpenMP would end the threads that a smaller one leaves out. */
    if (threads > 1 && team->parallel && team->thread_number && getpid() == team->process)
        ((Parallel *)team->parallel)(work_in_openmp, &crew, 0, 0);
    else
        work_in_crew(&crew);
}
