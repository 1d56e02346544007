/* naiad._native: what a cached launch needs, in C, and the rest of naiad.h for the package to build on.
 * Whatever is rare, such as an unfamiliar array or a failure, is handed to Python through `hooks`. */
#ifndef NAIAD_PYTHON_NATIVE_H
#define NAIAD_PYTHON_NATIVE_H

#include "objects.h"

#include "naiad.h"

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* The names in naiad/_hooks.py, which documents them. */
#define HOOKS(X) \
    X(adapt) \
    X(after_launch) \
    X(assemblers) \
    X(before_launch) \
    X(constexpr) \
    X(default_placement) \
    X(Descriptor) \
    X(given_entries) \
    X(make_error) \
    X(on_message) \
    X(order_streams) \
    X(quick_arrays) \
    X(rebuild_tuple) \
    X(Variable) \
    X(wait) \
    X(wait_for_card)

/* Strings that the launch path needs interned. */
#define NAMES(X) \
    X(data_ptr) \
    X(dtype) \
    X(element_size) \
    X(fp32) \
    X(get_device) \
    X(grid) \
    X(i1) \
    X(i32) \
    X(i64) \
    X(is_cpu) \
    X(nbytes) \
    X(run) \
    X(shape) \
    X(stride) \
    X(u64) \
    X(untyped_storage) \
    X(value) \
    X(warmup)

#define AS_FIELD(name) PyObject *name;
typedef struct {
    HOOKS(AS_FIELD)
} Hooks;
typedef struct {
    NAMES(AS_FIELD)
} Names;
#undef AS_FIELD

extern Hooks hooks;
/* Every way into the extension that may reach a hook passes here first. False with an exception. */
bool load_hooks(void);
extern Names names;

/* ---- module.c ---- */

/* Counts the events that make every cached translation stale. */
extern _Atomic uint64_t generation;
/* Whether launches are reported to `before_launch` and `after_launch`. */
extern atomic_bool launches_are_watched;

/* The runtime for new kernels, made on first use. NULL with an exception set. */
naiad_runtime *current_runtime(void);

/* Free `error` and set the matching exception. Returns NULL. */
PyObject *raise_error(naiad_error *error, bool while_running);
/* None for NULL; bytes that are not UTF-8 are replaced. */
PyObject *lenient_text(const char *text);

/* ---- entries.c ---- */

/* An `on_cache_entry`, whose data is where the runtime's address is kept. */
void note_entry(void *runtime_place, const char *name);
/* Into a new runtime's cache. False with an exception set. */
bool import_given_entries(naiad_runtime *runtime);

PyObject *note_cache_entries(PyObject *module, PyObject *unused);
PyObject *take_cache_entries(PyObject *module, PyObject *unused);
PyObject *give_cache_entry(PyObject *module, PyObject *entry);

/* ---- host.c ---- */

/* Create a kernel from the encoded `function` and `values` (see naiad/_host.py), asking `host` for what it names.
 * `definition` brings the options. NULL with an exception set. */
naiad_kernel *create_kernel(naiad_runtime *runtime, naiad_definition definition, PyObject *host, PyObject *function,
                            PyObject *values);

/* ---- kernel.c ---- */

typedef struct {
    PyObject_HEAD naiad_kernel *handle;
    naiad_runtime *runtime;
    naiad_kernel *_Atomic overlapping; /* once there are general variants: the twin whose pointers all overlap */
    bool cooperative;
    PyObject *watched;  /* the checks of naiad/_dependencies.py */
    PyObject *on_probe; /* NULL unless it was translated for debugging */
    PyObject *compiled; /* a variant's address to its CompiledKernel */
    const naiad_variant *last_variant;
    PyObject *last_compiled; /* borrowed from `compiled` */
} Kernel;

extern PyType_Spec kernel_spec;
extern PyTypeObject *kernel_type;

/* Whether all that the kernel read is unchanged. This may run Python code. */
bool kernel_is_current(const Kernel *kernel);

/* The CompiledKernel and variant for these arguments. `handle` is the kernel's, or a twin. A warm-up, and whatever
 * needs compiling, goes through the kernel's `prepare`, and gives None if that does. */
PyObject *kernel_select(Kernel *kernel, naiad_kernel *handle, naiad_target target, const naiad_argument *arguments,
                        const int64_t *grid, bool is_warmup, naiad_variant **variant);
/* naiad_variant_prepare, without the GIL. */
bool prepare_variant(naiad_variant *variant, const naiad_argument *arguments, const int64_t *grid);

/* The CompiledKernel of a variant that `handle` has for these arguments. */
PyObject *kernel_compiled(Kernel *kernel, const naiad_kernel *handle, naiad_target target,
                          const naiad_argument *arguments, naiad_variant *variant);

/* ---- probes.c ---- */

/* An `on_probe` whose data is a Python function. If that raises, the exception is left set. */
bool call_probe(void *function, int number, size_t count, const naiad_buffer *tiles);

/* ---- launcher.c ---- */

extern PyType_Spec launcher_spec;
extern PyObject *own_run; /* that type's method `run` */

PyObject *launch_over_grid(PyObject *launcher, PyObject *grid, PyObject *const *values, Py_ssize_t positional,
                           PyObject *keywords);

/* ---- bound.c ---- */

extern PyType_Spec bound_spec;
extern PyTypeObject *bound_type;

PyObject *bind_grid(PyObject *launcher, PyObject *grid);

/* ---- extent.c ---- */

/* Unknown if it is too large to exist. `strides` count `unit` bytes each, and are NULL for a dense array. */
naiad_buffer extent_of(uint64_t address, int rank, const int64_t *shape, const int64_t *strides, int64_t unit,
                       int64_t item_size);
/* The same from Python's sequences, with None for NULL. False with an exception set. */
bool read_extent(uint64_t address, PyObject *shape, PyObject *strides, int64_t unit, int64_t item_size,
                 naiad_buffer *extent);
PyObject *array_extent(PyObject *module, PyObject *args);

/* ---- driver.c ---- */

PyObject *call_driver(PyObject *module, PyObject *args);

/* ---- foreign.c ---- */

enum { ON_HOST = -1, NOWHERE = -2 }; /* in place of a card's index */

enum { ELEMENT_KINDS = 5 * 9 };

/* Where an array lies. */
typedef struct {
    int device;
    uint64_t address;
    int64_t item_size;
    int element; /* below ELEMENT_KINDS: a number that only this element type has, or else 0 */
    naiad_buffer span;
} Layout;

/* DLPack's C functions for a class of arrays. */
typedef struct DlpackExchange DlpackExchange;

/* Those in a capsule. NULL, with no exception, if it has none that will serve. */
const DlpackExchange *open_exchange(PyObject *capsule);
/* False, perhaps with an exception set. */
bool exchange_layout(const DlpackExchange *exchange, PyObject *array, Layout *layout);

PyObject *buffer_address(PyObject *module, PyObject *object);
PyObject *read_dlpack(PyObject *module, PyObject *capsule);

#endif
