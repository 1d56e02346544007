/* What lies behind the handles of naiad.h, and what its entry points share. */
#ifndef NAIAD_API_HANDLES_H
#define NAIAD_API_HANDLES_H

#include <stdatomic.h>

#include "gpu/gpu.h"
#include "naiad.h"
#include "runtime/assembler.h"
#include "runtime/cache.h"
#include "runtime/cpu_launch.h"
#include "runtime/resident.h"
#include "sim/sim.h"
#include "support/lock.h"

/* Each handle owns an arena, which is only read once the handle is published. */
struct naiad_runtime {
    Context arena;
    void (*on_message)(void *data, naiad_message_kind kind, const char *text);
    void *message_data;
    bool verify, check_hints, profile;
    const Target *wanted_target; /* by NAIAD_ARCH, or NULL */
    uint32_t sim_seed;
    Overrides overrides;
    const char *record_directory; /* or NULL */
    Cache cache;
    atomic_bool warned_of_cache;
    Processor processor;
    AssemblerPaths assemblers;

    Lock driver_lock;
    atomic_bool has_driver;
    Driver driver;
    atomic_bool sought_pointer_query;
    PointerQuery *_Atomic pointer_query;
    bool keeps_code;
    Residents residents;
};

struct naiad_kernel {
    Context arena;
    naiad_runtime *runtime;
    const Kernel *ir; /* as translated; each compilation works on a copy */
    const Parameter *parameters;
    int nparameters;
    const int *pointers; /* those parameters' indices: first the `nwritten` that it may write through */
    int npointers, nwritten;
    GpuOptions options;
    bool is_plain;              /* for a plain launch; this and the next two are set only in the original */
    int max_programs;           /* as promised, or 0 */
    const char *movable_folder; /* with a final slash, or NULL */

    /* A twin differs only in its IR's alias classes and in its variants. The original heads their list. */
    naiad_kernel *original, *_Atomic next_twin;

    /* Variants are only ever added, at the front, so readers need no lock. */
    Lock compile_lock; /* the original's serves its twins too */
    naiad_variant *_Atomic variants;
};

struct naiad_variant {
    naiad_variant *next;
    naiad_kernel *kernel;
    naiad_target target;
    bool is_alternative; /* to another variant, through which alone it is found */
    /* Once they are compiled: the recipe's alternatives, or this variant itself for one that does not fit the card. */
    naiad_variant *_Atomic alternatives[MAX_ALTERNATIVES];
    const naiad_argument *arguments; /* that it was compiled for, if it has alternatives; may be NULL */
    bool any_grid;
    LaunchPlan plan;
    LaunchRecipe recipe;         /* of PTX */
    DeviceCode code;             /* NAIAD_TARGET_GPU */
    const SimProgram *simulated; /* NAIAD_TARGET_SIM_ */
    const Kernel *interpreted;   /* NAIAD_TARGET_CHECK */
    CpuCode native;              /* NAIAD_TARGET_CPU */
    Digest native_key;
    naiad_variant_info info;
    naiad_runtime *runtime;
    Context arena;
};

typedef void Job(Context *ctx, void *data);

/* Run `job` in `ctx`, and turn its failure into an error. */
bool attempt_in(Context *ctx, Job *job, void *data, naiad_error **error);
/* The same in a context of its own. */
bool attempt(Job *job, void *data, naiad_error **error);
/* Whether there is a handle. If not, an error says so, unless an earlier one is waiting. */
bool require_handle(const void *handle, const char *what, naiad_error **error);
/* Zeroed memory from the heap, or NULL and an error. */
void *new_handle(size_t size, naiad_error **error);
/* For the caller to give to naiad_text_free. */
char *copy_to_heap(Context *ctx, const char *text);
char *bytes_to_heap(Context *ctx, Bytes bytes);
/* Copy a caller's struct that begins with its size, and may come from an older or a newer header. */
void read_sized(Context *ctx, void *copy, size_t size, const void *given, const char *type);

/* Loaded at the first call. */
Driver *runtime_driver(Context *ctx, naiad_runtime *runtime);
/* For a driver of this version, or with 0 for none in particular. */
Assembler runtime_assembler(Context *ctx, const naiad_runtime *runtime, int driver_version);
void runtime_tell(const naiad_runtime *runtime, naiad_message_kind kind, const char *text);
/* Of the first write that fails; `error` is what cache_write gave. */
void warn_of_cache(Context *ctx, naiad_runtime *runtime, int error);

/* naiad_variant_get, for a job. With `any_grid`, the variant has no limit on its programs. */
naiad_variant *obtain_variant(Context *ctx, naiad_kernel *kernel, naiad_target target, const naiad_argument *arguments,
                              bool any_grid);
/* The first to compile, where all are compiled at once: of two rivals, the second serves more grids. */
static inline int first_alternative(const GridRule *rule)
{
    return rule->nalternatives == MAX_ALTERNATIVES;
}
/* The variant itself, or the alternative that does best with this grid, which is compiled if need be. */
naiad_variant *variant_for_grid(Context *ctx, naiad_variant *variant, const naiad_argument *arguments,
                                const int64_t *grid);
/* The alternative that is to run the end of this grid, or NULL. */
naiad_variant *variant_for_last_wave(Context *ctx, naiad_variant *variant, const naiad_argument *arguments,
                                     const int64_t *grid, LastWave *wave);
void free_variant(naiad_variant *variant);

#endif
