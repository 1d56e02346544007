/* Naiad compiles kernels written in the Triton language, and launches them. This header is the whole C interface.
 *
 *     naiad_error *error = NULL;
 *     naiad_runtime *runtime = naiad_runtime_create(NULL, &error);
 *     naiad_definition definition = {
 *         .size = sizeof definition,
 *         .function = {.name = "add", .source = text, .source_size = strlen(text), .path = "add.py"},
 *         .signature = "*fp32, *fp32, *fp32, i32, 1024",
 *     };
 *     naiad_kernel *kernel = naiad_kernel_create(runtime, &definition, &error);
 *
 *     naiad_argument arguments[] = {{.pointer = x}, {.pointer = y}, {.pointer = sum}, {.integer = n}};
 *     naiad_launch_options launch = {.size = sizeof launch, .grid = {(n + 1023) / 1024, 1, 1}, .stream = stream};
 *     naiad_variant *variant = naiad_variant_get(kernel, NAIAD_TARGET_GPU, arguments, &error);
 *     if (!naiad_launch(variant, arguments, &launch, &error))
 *         fprintf(stderr, "%s\n", error->report);
 *
 * Three handles, each owning or outliving the next:
 *   a runtime  holds the settings, the CUDA driver and the disk cache;
 *   a kernel   is a function with its constants and argument types fixed, already checked and translated;
 *   a variant  is a kernel's code for one target, and for arguments of one alignment.
 *
 * Rules that hold throughout:
 *   - A function that can fail returns NULL or false and, if `error` is not NULL, stores there an error for the caller
 *     to free. Given the NULL handle of an earlier failure, it fails too and keeps the earlier error, so a sequence
 *     of calls needs one test at its end. Set `*error` to NULL before the first.
 *   - A struct that begins with `size` may grow in later versions. Set `size` to its sizeof and zero what you do not
 *     use: zero is always the default. Enums may gain members.
 *   - Nothing passed in is kept after the call returns, unless its comment says so. Strings are UTF-8.
 *   - Any number of threads may use any handle at once, except to free it.
 *   - The library has no global state, never prints, and never ends the process. */
#ifndef NAIAD_H
#define NAIAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NAIAD_API __attribute__((visibility("default")))

/* The version of this header, and that of the library in use. */
#define NAIAD_VERSION "0.1.0"
NAIAD_API const char *naiad_version(void);

/* ---- Errors ---- */

typedef enum {
    NAIAD_ERROR_INPUT = 1, /* a mistake in the kernel or its signature, found in compiling or, on the host, running */
    NAIAD_ERROR_ASSERTION, /* the kernel's own static_assert or device_assert */
    NAIAD_ERROR_RESOURCES, /* the kernel does not fit the hardware; smaller tiles or fewer stages may */
    NAIAD_ERROR_USAGE,     /* a wrong option, grid or launch argument */
    NAIAD_ERROR_DRIVER,    /* no CUDA driver, no suitable card, or a failed driver call */
    NAIAD_ERROR_SYSTEM,    /* a file could not be read or removed */
    NAIAD_ERROR_MEMORY,
    NAIAD_ERROR_INTERNAL, /* a fault in Naiad: please report it */
} naiad_error_kind;

/* Made only by the library. */
typedef struct {
    naiad_error_kind kind;
    const char *message; /* the bare message */
    const char *report;  /* "file:line:column: message", the source line and the chain of calls; else the message */
    const char *path;    /* NULL when the error has no position */
    int line, column;    /* from 1 */
} naiad_error;

NAIAD_API void naiad_error_free(naiad_error *error); /* accepts NULL */

/* ---- The runtime ---- */

typedef struct naiad_runtime naiad_runtime;

typedef enum {
    NAIAD_MESSAGE_OUTPUT,  /* from static_print, and on the host from device_print and the profiler */
    NAIAD_MESSAGE_WARNING, /* such as that the cache cannot be written */
} naiad_message_kind;

typedef struct {
    size_t size;
    /* Default: $NAIAD_CACHE_DIR, else naiad under $TRITON_CACHE_DIR, $XDG_CACHE_HOME or ~/.cache. "" turns it off. */
    const char *cache_directory;
    /* Receives a line or more, without the last newline, on the thread whose call caused it. Both fields are kept.
     * Default: messages are dropped. */
    void (*on_message)(void *data, naiad_message_kind kind, const char *text);
    void *message_data;
    /* The most that the cache may hold. Default: $NAIAD_CACHE_LIMIT, else 256 MiB. */
    uint64_t cache_limit;
    /* Code that is loaded on a card stays there for good, and equal code is loaded only once. A kernel may then be
     * freed at any time, as a garbage collector would. */
    bool keep_code;
    /* Paths at which ptxas may be, with colons between. The PATH is searched too; $NAIAD_PTXAS replaces both. */
    const char *assemblers;
    /* Told the name of each entry that is read from the cache or written to it, perhaps more than once. It is kept, and
     * so is its data. It may run on any thread and under a lock, so it must not wait or call the library. */
    void (*on_cache_entry)(void *data, const char *name);
    void *cache_entry_data;
} naiad_runtime_options;

/* `options` may be NULL. Environment variables are read here and never again. The CUDA driver is loaded at the
 * first use of NAIAD_TARGET_GPU. */
NAIAD_API naiad_runtime *naiad_runtime_create(const naiad_runtime_options *options, naiad_error **error);
NAIAD_API void naiad_runtime_free(naiad_runtime *runtime); /* after its kernels; accepts NULL */

/* The disk cache holds compiled variants. Any number of processes of one user may share it. */
NAIAD_API const char *naiad_cache_directory(const naiad_runtime *runtime); /* "" when off; belongs to the runtime */
NAIAD_API bool naiad_cache_usage(naiad_runtime *runtime, uint64_t *entries, uint64_t *bytes, naiad_error **error);
NAIAD_API bool naiad_cache_clear(naiad_runtime *runtime, naiad_error **error);

/* Keep a text of the caller's there too, such as the outcome of tuning. Only the same build of Naiad finds it again,
 * and it may be dropped at any time: recalling then gives NULL, and otherwise a text for naiad_text_free. */
NAIAD_API void naiad_cache_keep(naiad_runtime *runtime, const char *key, const char *text);
NAIAD_API char *naiad_cache_recall(naiad_runtime *runtime, const char *key);

/* Carry an entry to another cache, by the name that `on_cache_entry` was told. Exporting gives `*size` bytes for
 * naiad_text_free, or NULL if the entry is gone. Entries are code: import only what you would run. */
NAIAD_API char *naiad_cache_export(naiad_runtime *runtime, const char *name, size_t *size);
NAIAD_API bool naiad_cache_import(naiad_runtime *runtime, const char *name, const void *contents, size_t size,
                                  naiad_error **error);

/* ---- Values: what a kernel's parameters are bound to, and what its global names stand for ---- */

typedef struct naiad_value naiad_value;

typedef enum {
    NAIAD_NONE,
    NAIAD_BOOL,
    NAIAD_INT,
    NAIAD_UINT, /* an integer from 2^63 up */
    NAIAD_FLOAT,
    NAIAD_STRING,
    NAIAD_TUPLE,
    NAIAD_BUILTIN,  /* Naiad's own, by its path below the package: "language.float32", "language", "" for the package */
    NAIAD_FUNCTION, /* a jit function */
    NAIAD_OBJECT,   /* anything else of the host's: Naiad only hands it back to the callbacks */
    NAIAD_PRIVATE,  /* anything else of Naiad's, such as a tile: the host only hands it back */
    /* Only as a kernel's argument, or within a tuple that is one: */
    NAIAD_VARIABLE,   /* a scalar or a pointer, given at launch */
    NAIAD_DESCRIPTOR, /* a tensor descriptor, given at launch as a base, `rank` extents and `rank` strides, all i64 */
    NAIAD_AGGREGATE,  /* anywhere: a record. `tuple` has its fields, and `object` is its class, which has its methods */
} naiad_value_kind;

typedef struct {
    const char *name;
    const char *source; /* with a host, the definition, perhaps decorated and indented; without, its whole file */
    size_t source_size;
    const char *path; /* for messages */
    int first_line;   /* the line of `path` on which `source` begins; 0 means 1 */
    void *scope;      /* given to `resolve` for each global name in the function */
} naiad_function;

typedef struct {
    size_t count;
    const naiad_value *items;
    const char *const *fields; /* `count` names for a named tuple, else NULL */
} naiad_tuple;

typedef enum {
    NAIAD_SPECIALIZE,          /* code may depend on the value being 1, or a multiple of 2, 4, 8 or 16 */
    NAIAD_SPECIALIZE_ONLY_ONE, /* Triton's do_not_specialize_on_alignment */
    NAIAD_SPECIALIZE_NEVER,    /* Triton's do_not_specialize */
} naiad_specialization;

typedef struct {
    /* "i1", "i8" to "i64", "u8" to "u64", "fp8e4nv", "fp8e5", "fp16", "bf16", "fp32", "fp64"; "*" in front makes a
     * pointer, and "*k" a pointer to constants. */
    const char *type;
    /* What to assume when compiling with no arguments at hand: an integer is a multiple of this, a pointer is aligned
     * to this many bytes. A launch looks at the real value instead. */
    uint32_t divisor;
    naiad_specialization specialization;
} naiad_variable;

typedef struct {
    const char *element; /* a type, as above */
    const int *block_shape;
    int rank;
    bool nan_padding;    /* what a load gives outside the extents, in place of zero */
    bool rounds_to_tf32; /* a load rounds its fp32 elements to the nearest tf32 */
} naiad_descriptor;

struct naiad_value {
    naiad_value_kind kind;
    /* NAIAD_OBJECT and NAIAD_PRIVATE: the handle. Other kinds: NULL, or the host's own object for this value (a named
     * tuple, say, or a jit function), which Naiad may hand back for its attributes. */
    void *object;
    union {
        bool boolean;
        int64_t integer;
        uint64_t unsigned_integer;
        double real;
        const char *string; /* NAIAD_STRING and NAIAD_BUILTIN */
        naiad_tuple tuple;
        const naiad_function *function;
        naiad_variable variable;
        naiad_descriptor descriptor;
    };
};

/* ---- The host: a live interpreter, which answers for the names and objects that a kernel uses ---- */

typedef enum {
    NAIAD_ANSWERED, /* `*result` is the answer */
    NAIAD_ABSENT,   /* there is no such name or attribute, or the operation does not apply */
    NAIAD_RAISED,   /* it failed, and `*result` is a NAIAD_STRING that says why */
} naiad_answer;

/* A naiad_kernel_create in progress. */
typedef struct naiad_translation naiad_translation;

/* Callbacks run only inside naiad_kernel_create, on its thread, and must return normally. Whatever a result points to
 * must last until naiad_kernel_create returns; whatever an operand points to lasts as long. A NULL callback answers
 * NAIAD_ABSENT. */
typedef struct {
    size_t size;
    void *data;
    /* A name that is not local to the function. Python's built-ins that kernels use (range, min, len, ...) are known
     * to Naiad, and need no answer. */
    naiad_answer (*resolve)(void *data, void *scope, const char *name, naiad_value *result);
    /* A jit function's object is asked for "_defaults", which maps parameters to the values that their defaults had
     * when it was defined. With no answer, those expressions are evaluated anew. */
    naiad_answer (*attribute)(void *data, void *object, const char *name, naiad_value *result);
    /* `keywords` is NULL, or has for each argument its keyword, or NULL if it is positional. */
    naiad_answer (*call)(void *data, void *object, size_t count, const naiad_value *arguments,
                         const char *const *keywords, naiad_value *result);
    /* An operation with a NAIAD_OBJECT among its operands. It is named as in Python's `operator` module ("add", "eq",
     * "is_", "neg", "truth", "getitem", "contains", ...) or else as Python's built-in ("len", "str", "int", "float",
     * "tuple", "isinstance", ...), and takes its operands in that function's order. */
    naiad_answer (*operate)(void *data, const char *operation, size_t count, const naiad_value *operands,
                            naiad_value *result);
    /* Called first, with what naiad_translation_call needs. */
    void (*begin)(void *data, naiad_translation *translation);
} naiad_host;

/* A host may print and debug a kernel while it is interpreted. It calls, as below:
 *     builtins._probe(number, *tiles)  to leave a probe, numbered from 1: see naiad_launch_options;
 *     builtins._box_parts(value)       for a block pointer's or a descriptor's, as a named tuple; else None;
 *     builtins._call_stack()           for each call in progress, innermost first: the function's object or None, its
 *                                      name, path and line, and its variables as pairs of a name and a value.
 * And it may answer these operations, which are otherwise done without it or refused:
 *     defer_format(value, conversion, spec, type)  with a string that stands for a formatted value that holds tiles;
 *     settle_format(text)                          with the text, each such string replaced by its `type`;
 *     import_name(path, member, binds_package)     with what an `import` in a kernel binds; `member` may be None. */

/* From within a callback: call a function of the language, a jit function or a NAIAD_PRIVATE as the kernel would at
 * this point. "builtins.getattr" reaches a tile's attributes, and its operators as methods such as "__add__". */
NAIAD_API naiad_answer naiad_translation_call(naiad_translation *translation, const naiad_value *callee, size_t count,
                                              const naiad_value *arguments, const char *const *keywords,
                                              naiad_value *result);

/* ---- Kernels ---- */

typedef struct naiad_kernel naiad_kernel;

typedef struct {
    size_t size;
    naiad_function function;
    /* NULL: global names are looked up in the top level of `function.source`, which is read and never run. */
    const naiad_host *host;

    /* The function's parameters, in order; those left off take their defaults. Give either a signature or values.
     * A signature is a list of entries with commas between:
     *     a type                      *fp16   i32
     *     a type and a divisor        *fp16:16   i32:8
     *     a descriptor                tensordesc<fp16[128,64]>
     *     a constant                  64   -0.5   True   None   'relu'   tl.float16
     *     a tuple of entries          (i32, i32:16, 4) */
    const char *signature;
    const naiad_value *values;
    size_t value_count;

    int num_warps;     /* a power of two up to 32; default 4 */
    int num_stages;    /* buffers for each pipelined load; default 3, and 1 turns pipelining off */
    int max_registers; /* per thread; default: ptxas's choice */
    bool no_fp_fusion; /* never fuse a product into a sum */
    bool no_line_info; /* leave source positions out of the PTX */
    bool debug;        /* keep device_assert */
    /* "padded" or "swizzled" forces that layout in shared memory wherever the hardware allows; default: the best */
    const char *shared_layout;
    /* The input_precision of each fp32 dot that names none; default "tf32" */
    const char *dot_precision;
    /* On sm_90, a launch may begin before the one ahead of it on the stream has ended. The code waits for that one
     * before it touches memory. This keeps it so even if the schedule switches it off. */
    bool dependent_launch;
    /* With `debug`, also assert that no +, - or * on integers of under 64 bits wraps. */
    bool sanitize_overflow;
    bool no_flush_to_zero; /* exp2, and so exp, must keep subnormal results */
    /* Optimizations to switch off or to force, as in "-tma-stores, +persistence": see docs/schedules.md */
    const char *schedule;
    /* For a launcher other than Naiad's. The PTX then takes just the launch's arguments, each in its type's bytes, and
     * is right for any grid and any overlap. A bare cuLaunchKernel with the variant's threads and shared bytes runs it.
     */
    bool plain_launch;
    /* If not 0, a promise that such a launcher runs no more programs along axis 0. Dividing an index is then quicker.
     */
    int max_programs;
    /* Sources under this folder are cached by their paths within it, so that their code is found after it has moved.
     * Positions in that code then name the folder where it was compiled. */
    const char *movable_folder;
} naiad_definition;

/* Read the function and translate it, which finds every mistake that does not depend on the target. */
NAIAD_API naiad_kernel *naiad_kernel_create(naiad_runtime *runtime, const naiad_definition *definition,
                                            naiad_error **error);
/* Frees its variants and twins too. Unless the runtime has `keep_code`, their CUDA contexts must still exist, their
 * launches must have finished, and no CUDA graph may still hold one. Accepts NULL. */
NAIAD_API void naiad_kernel_free(naiad_kernel *kernel);

/* A launch takes one argument for each NAIAD_VARIABLE and 1 + 2 * rank for each NAIAD_DESCRIPTOR, in the order of the
 * definition with tuples flattened. Constants take none. */
typedef union {
    const void *pointer;
    uint64_t address; /* a pointer, as a CUdeviceptr */
    int64_t integer;  /* every integer type, and i1 */
    double real;      /* every float type: the launch rounds it */
} naiad_argument;

NAIAD_API size_t naiad_kernel_argument_count(const naiad_kernel *kernel);
/* False if argument `index` is not a pointer, or if the kernel is known never to write through it. */
NAIAD_API bool naiad_kernel_may_write(const naiad_kernel *kernel, size_t index);

/* ---- Targets and variants ---- */

typedef enum {
    /* The card of the calling thread's CUDA context. A thread with none is given the primary context of the card that
     * holds the first pointer among the arguments, or else of card 0. Needs compute capability 8.0, CUDA 12.1. */
    NAIAD_TARGET_GPU = 1, /* "gpu" */
    NAIAD_TARGET_CHECK,   /* "check": the checking interpreter, on host memory */
    NAIAD_TARGET_SIM_90,  /* "sim" or "sim:sm_90": the PTX for sm_90, simulated on host memory */
    NAIAD_TARGET_SIM_80,  /* "sim:sm_80" */
    NAIAD_TARGET_SM_90,   /* "sm_90": PTX only, which needs no card and cannot be launched */
    NAIAD_TARGET_SM_80,   /* "sm_80" */
    NAIAD_TARGET_CPU,     /* "cpu": this processor's cores, on host memory, by way of the system's C compiler */
    /* MLIR, which only naiad_emit gives. An access with no structure is a scalar loop, or else an indirect access. */
    NAIAD_TARGET_LINALG,        /* "linalg" */
    NAIAD_TARGET_LINALG_GATHER, /* "linalg:gather" */
    /* More cards, as PTX only ("sm_86") and simulated ("sim:sm_86"). docs/cards.md says what each has. */
    NAIAD_TARGET_SM_86,
    NAIAD_TARGET_SIM_86,
    NAIAD_TARGET_SM_89,
    NAIAD_TARGET_SIM_89,
    NAIAD_TARGET_SM_90_PLAIN,
    NAIAD_TARGET_SIM_90_PLAIN,
    NAIAD_TARGET_SM_100,
    NAIAD_TARGET_SIM_100,
    NAIAD_TARGET_SM_120,
    NAIAD_TARGET_SIM_120,
    NAIAD_TARGET_SM_100A,
    NAIAD_TARGET_SIM_100A,
} naiad_target;

NAIAD_API bool naiad_target_parse(const char *name, naiad_target *target, naiad_error **error);

/* Unless the thread's CUDA context is on card `device` already, make that card's primary context current, as
 * cudaSetDevice would. `previous` may be NULL; it receives the card that the thread was on, or -1. Quick enough to
 * call before every launch. */
NAIAD_API bool naiad_device_select(naiad_runtime *runtime, int device, int *previous, naiad_error **error);

/* Whether this host memory is pinned, so that a card can reach it and work that is queued there may be using it. Quick,
 * and does not start the driver. */
NAIAD_API bool naiad_is_pinned(naiad_runtime *runtime, const void *pointer);

/* Memory that a pointer argument leads to. */
typedef struct {
    const void *begin; /* NULL when unknown */
    size_t bytes;
} naiad_buffer;

/* A kernel's code takes it that no argument which it writes through overlaps another. This gives the kernel whose code
 * is right for these arguments: the same one, or a twin that belongs to it. naiad_launch sees to that by itself; call
 * this to compile, describe or explain the code that it will run. `buffers` and `spans` are the launch's. */
NAIAD_API naiad_kernel *naiad_kernel_select(naiad_kernel *kernel, naiad_target target, const naiad_argument *arguments,
                                            const naiad_buffer *buffers, const naiad_buffer *spans,
                                            naiad_error **error);
/* The first argument whose memory this kernel's code lets argument `index` share. Unless it is a twin, `index`. */
NAIAD_API size_t naiad_kernel_alias_class(const naiad_kernel *kernel, size_t index);

typedef struct naiad_variant naiad_variant;

/* The variant that suits these arguments, compiled and loaded if there is none yet; it belongs to the kernel. One
 * variant serves all arguments that agree on the facts which made a difference to its code. With `arguments` NULL,
 * the definition's divisors stand in for them. Safe during CUDA graph capture. */
NAIAD_API naiad_variant *naiad_variant_get(naiad_kernel *kernel, naiad_target target, const naiad_argument *arguments,
                                           naiad_error **error);
/* The same, told the three extents of the `grid` that will be launched, or NULL. If that calls for another schedule,
 * the two are assembled at once, which shortens the first launch. */
NAIAD_API naiad_variant *naiad_variant_get_for_grid(naiad_kernel *kernel, naiad_target target,
                                                    const naiad_argument *arguments, const int64_t *grid,
                                                    naiad_error **error);
/* As naiad_variant_get, but NULL where that would have to compile. Takes tens of nanoseconds, and never blocks. */
NAIAD_API naiad_variant *naiad_variant_find(naiad_kernel *kernel, naiad_target target, const naiad_argument *arguments);
/* A grid of very many small programs, or of a few long ones, may get another schedule, which gives the same bits and is
 * compiled at the first such launch. This compiles now what the three extents of `grid` and the arguments would need,
 * or with `grid` NULL what any would. */
NAIAD_API bool naiad_variant_prepare(naiad_variant *variant, const naiad_argument *arguments, const int64_t *grid,
                                     naiad_error **error);

/* Made only by the library. What does not apply to the target is zero. */
typedef struct {
    const char *entry; /* the function's name in the PTX */
    const char *ptx;
    int arch; /* the compute capability that the PTX was written for, such as 90 */
    int threads;
    int shared_bytes;
    /* If not 0, this code is for at most so many programs along axis 0, whose indices then fit in 31 bits.
     * naiad_launch compiles other code for a larger grid. */
    int max_programs;
    /* For NAIAD_TARGET_GPU: */
    void *cuda_function; /* the CUfunction */
    int registers;       /* per thread */
    int local_bytes;     /* per thread: spilled registers and stack */
    /* For any target: */
    bool was_cached; /* the code came from the disk cache */
    /* For a GPU, real or not: the name of the target that gives such code with no card, as "sm_90". */
    const char *target;
    int device; /* for NAIAD_TARGET_GPU: the card that it is loaded on */
} naiad_variant_info;

NAIAD_API const naiad_variant_info *naiad_variant_describe(const naiad_variant *variant); /* belongs to the variant */

/* The name of stage `index` in compiling for a target, from 0, or NULL after the last. The first is "front", the tile
 * IR as translated; then come the passes, each standing for the IR after it; GPU targets end in "layouts" and "ptx",
 * NAIAD_TARGET_CPU in "source", and Linalg in "mlir". */
NAIAD_API const char *naiad_stage_name(naiad_target target, size_t index);
/* Compile as naiad_variant_get would, as far as `stage` (NULL for the last), and give that as text. */
NAIAD_API char *naiad_emit(naiad_kernel *kernel, naiad_target target, const naiad_argument *arguments,
                           const char *stage, naiad_error **error);
/* Write C that launches the kernel with nothing but the CUDA driver: a header that declares the function `name`, and a
 * source that defines it. It holds variants for every alignment that the definition's divisors allow, and for arguments
 * that overlap, and picks one at each call. Both texts are the caller's to free; after a failure they are NULL. For
 * NAIAD_TARGET_CPU the source needs only the C library. */
NAIAD_API bool naiad_emit_c(naiad_kernel *kernel, naiad_target target, const char *name, char **header, char **source,
                            naiad_error **error);
/* What the compiler decides for these arguments, and why: for each load, store, dot and loop, its width, instruction
 * and pipelining, and what holds it back. Registers and spills come from the driver for NAIAD_TARGET_GPU, and
 * otherwise from running ptxas if there is one. Only for GPU targets, real or simulated. NAIAD_AS_TEXT gives
 * the costliest lines, up to a screenful, and NAIAD_AS_FULL_TEXT all. */
typedef enum { NAIAD_AS_TEXT, NAIAD_AS_JSON, NAIAD_AS_COLORED_TEXT, NAIAD_AS_SVG, NAIAD_AS_FULL_TEXT } naiad_format;
NAIAD_API char *naiad_explain(naiad_kernel *kernel, naiad_target target, const naiad_argument *arguments,
                              naiad_format format, naiad_error **error);
/* Draw which bank or thread holds each element of a tile such as "fp16[16,64]", as text, coloured or not, or SVG. The
 * layout is one for shared memory ("plain", "swizzled", "64:+8, 512:+16") or for registers, as the stage "layouts"
 * prints it. */
NAIAD_API char *naiad_draw_layout(const char *tile, const char *layout, naiad_format format, naiad_error **error);
/* The path of the ptxas that suits a driver for this version of CUDA (13000 for 13.0; 0 for any), or "" if none does.
 */
NAIAD_API char *naiad_assembler(naiad_runtime *runtime, int cuda_version, naiad_error **error);
/* What it makes of a variant's PTX, for a card of this compute capability (86 for 8.6) or with 0 for the PTX's own
 * target: a cubin of `*size` bytes, for naiad_text_free. */
NAIAD_API char *naiad_assemble(naiad_runtime *runtime, const char *ptx, int capability, int cuda_version, size_t *size,
                               naiad_error **error);
NAIAD_API void naiad_text_free(char *text); /* accepts NULL */

/* ---- Launching ---- */

typedef struct {
    size_t size;
    int64_t grid[3]; /* programs along each axis; if one is 0 or less, the launch succeeds and does nothing */

    /* On a GPU: */
    void *stream;        /* a CUstream or cudaStream_t; default: the legacy default stream */
    bool cooperative;    /* all programs run at once, or the launch fails */
    bool trust_pointers; /* skip asking the driver whether the card can reach each pointer, which takes a while */

    /* NULL, or for each argument the storage that it lies in. On the host, an access that strays from it is then an
     * error, where otherwise it would touch whatever lies there. */
    const naiad_buffer *buffers;
    /* NULL, or for each argument the part of its storage that it stands for, such as a slice. Arguments overlap if
     * their spans do. An unknown span is the buffer; an unknown buffer is the allocation on a GPU, and else anything.
     */
    const naiad_buffer *spans;

    /* In the checking interpreter: called at each probe that the host left in the kernel. A tile's elements are in
     * row-major order, each as its bits in a uint64_t. Giving false fails the launch. */
    bool (*on_probe)(void *data, int number, size_t count, const naiad_buffer *tiles);
    void *probe_data;

    /* On the host: asked every 20 ms or so, on the caller's thread. Giving true ends the launch, with its work part
     * done and NAIAD_ERROR_USAGE. */
    bool (*should_stop)(void *data);
    void *stop_data;

    /* The variant was got in the thread's present context, from the kernel that naiad_kernel_select gave for these very
     * arguments. So the launch need not look at either again. */
    bool trust_variant;
} naiad_launch_options;

/* On a GPU, queue the kernel on the stream and return; the context must be the one the variant was got in. On the
 * host, run it to its end. An integer that does not fit its type is refused, and so is an argument that lacks an
 * alignment which the variant relies on. Arguments that overlap get other code, which may have to be compiled. */
NAIAD_API bool naiad_launch(naiad_variant *variant, const naiad_argument *arguments,
                            const naiad_launch_options *options, naiad_error **error);

#ifdef __cplusplus
}
#endif

#endif
