/* _native.Kernel: a naiad_kernel, the globals it was made from, and a CompiledKernel for each of its variants. */
#include "call.h"

static int kernel_init(PyObject *object, PyObject *args, PyObject *kwargs)
{
    static char *keywords[] = {"host",          "function",    "values",        "watched",
                               "num_warps",     "num_stages",  "max_registers", "fp_fusion",
                               "debug",         "cooperative", "shared_layout", "schedule",
                               "dot_precision", "dependent",   "line_info",     "sanitize_overflow",
                               "flush_to_zero", "plain",       "max_programs",  "movable_folder",
                               "on_probe",      NULL};
    Kernel *self = (Kernel *)object;
    PyObject *host, *function, *values, *watched, *on_probe;
    naiad_definition definition = {.size = sizeof definition};
    int fp_fusion, debug, cooperative, dependent, line_info, sanitize_overflow, flush_to_zero, plain;
    if (!PyArg_ParseTupleAndKeywords(
            args, kwargs, "OO!O!O!iiipppzzzpppppiyO", keywords, &host, &PyTuple_Type, &function, &PyTuple_Type, &values,
            &PyList_Type, &watched, &definition.num_warps, &definition.num_stages, &definition.max_registers,
            &fp_fusion, &debug, &cooperative, &definition.shared_layout, &definition.schedule,
            &definition.dot_precision, &dependent, &line_info, &sanitize_overflow, &flush_to_zero, &plain,
            &definition.max_programs, &definition.movable_folder, &on_probe))
        return -1;
    if (self->handle) {
        PyErr_SetString(PyExc_TypeError, "a kernel is translated only once");
        return -1;
    }
    definition.no_fp_fusion = !fp_fusion;
    definition.no_line_info = !line_info;
    definition.no_flush_to_zero = !flush_to_zero;
    definition.debug = debug;
    definition.sanitize_overflow = sanitize_overflow;
    definition.dependent_launch = dependent;
    definition.plain_launch = plain;
    self->cooperative = cooperative;
    replace(&self->watched, Py_NewRef(watched));
    replace(&self->on_probe, on_probe == Py_None ? NULL : Py_NewRef(on_probe));
    replace(&self->compiled, PyDict_New());
    self->runtime = self->compiled ? current_runtime() : NULL;
    self->handle = self->runtime ? create_kernel(self->runtime, definition, host, function, values) : NULL;
    return self->handle ? 0 : -1;
}

static int kernel_traverse(PyObject *object, visitproc visit, void *arg)
{
    Kernel *self = (Kernel *)object;
    Py_VISIT((PyObject *)Py_TYPE(object));
    Py_VISIT(self->watched);
    Py_VISIT(self->on_probe);
    Py_VISIT(self->compiled);
    return 0;
}

static int kernel_clear(PyObject *object)
{
    Kernel *self = (Kernel *)object;
    self->last_variant = NULL;
    Py_CLEAR(self->watched);
    Py_CLEAR(self->on_probe);
    Py_CLEAR(self->compiled);
    return 0;
}

static void kernel_dealloc(PyObject *object)
{
    Kernel *self = (Kernel *)object;
    PyObject_GC_UnTrack(object);
    kernel_clear(object);
    naiad_kernel_free(self->handle);
    free_instance(object);
}

static bool check_holds(PyObject *check)
{
    PyObject *holder = PyTuple_GetItem(check, 0), *name = PyTuple_GetItem(check, 1);
    PyObject *value = PyTuple_GetItem(check, 2);
    if (PyDict_CheckExact(holder))
        return PyDict_GetItemWithError(holder, name) == value;
    PyObject *now = name == Py_None ? PyObject_CallNoArgs(holder) : PyObject_GetAttr(holder, name);
    bool holds = now == value;
    if (!now)
        PyErr_Clear();
    Py_XDECREF(now);
    return holds;
}

bool kernel_is_current(const Kernel *kernel)
{
    bool holds = true;
    PyObject *check;
    for (Py_ssize_t i = 0; holds && (check = list_item(kernel->watched, i)); i++) {
        holds = check_holds(check);
        Py_DECREF(check);
    }
    return holds;
}

static naiad_variant *get_variant(naiad_kernel *handle, naiad_target target, const naiad_argument *arguments,
                                  const int64_t *grid)
{
    naiad_variant *variant = naiad_variant_find(handle, target, arguments);
    if (variant)
        return variant;
    naiad_error *error = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    variant = naiad_variant_get_for_grid(handle, target, arguments, grid, &error);
    PyEval_RestoreThread(thread);
    if (!variant)
        raise_error(error, false);
    return variant;
}

enum { GRID_BYTES = 3 * sizeof(int64_t) };

/* Python keeps a grid and a variant's arguments as bytes. The latter are followed by made-up spans that overlap as the
 * real ones did. */
static size_t packed_size(const naiad_kernel *handle)
{
    return naiad_kernel_argument_count(handle) * (sizeof(naiad_argument) + sizeof(naiad_buffer));
}

static PyObject *pack_arguments(const naiad_kernel *handle, const naiad_argument *arguments)
{
    if (!arguments)
        Py_RETURN_NONE;
    size_t count = naiad_kernel_argument_count(handle);
    PyObject *packed = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)packed_size(handle));
    if (!packed)
        return NULL;
    naiad_argument *copy = memcpy(PyBytes_AsString(packed), arguments, count * sizeof *arguments);
    naiad_buffer *spans = (naiad_buffer *)(copy + count);
    for (size_t i = 0; i < count; i++)
        spans[i] = (naiad_buffer){(const void *)(1 + naiad_kernel_alias_class(handle, i)), 1};
    return packed;
}

/* The handle that packed arguments call for, or NULL with an exception set. */
static naiad_kernel *unpack_handle(const Kernel *kernel, naiad_target target, const char *packed, Py_ssize_t bytes)
{
    if (!kernel->handle || (packed && (size_t)bytes != packed_size(kernel->handle))) {
        PyErr_SetString(PyExc_ValueError, "these are not the kernel's arguments");
        return NULL;
    }
    if (!packed)
        return kernel->handle;
    const naiad_argument *arguments = (const naiad_argument *)packed;
    const naiad_buffer *spans = (const naiad_buffer *)(arguments + naiad_kernel_argument_count(kernel->handle));
    naiad_error *error = NULL;
    naiad_kernel *handle = naiad_kernel_select(kernel->handle, target, arguments, NULL, spans, &error);
    if (!handle)
        raise_error(error, false);
    return handle;
}

static PyObject *wrap_variant(Kernel *kernel, const naiad_kernel *handle, naiad_target target,
                              const naiad_argument *arguments, const naiad_variant *variant)
{
    const naiad_variant_info *info = naiad_variant_describe(variant);
    return PyObject_CallMethod((PyObject *)kernel, "wrap", "iN(zziiiKiiiz)", (int)target,
                               pack_arguments(handle, arguments), info->entry, info->ptx, info->arch, info->threads,
                               info->shared_bytes, (unsigned long long)(uintptr_t)info->cuda_function, info->registers,
                               info->local_bytes, (int)info->was_cached, info->target);
}

/* Returns a borrowed reference. */
static PyObject *find_compiled(Kernel *kernel, const naiad_kernel *handle, naiad_target target,
                               const naiad_argument *arguments, naiad_variant *variant)
{
    PyObject *address = PyLong_FromVoidPtr(variant);
    if (!address)
        return NULL;
    PyObject *compiled = PyDict_GetItem(kernel->compiled, address);
    if (!compiled) {
        PyObject *fresh = wrap_variant(kernel, handle, target, arguments, variant);
        compiled = fresh ? set_default(kernel->compiled, address, fresh) : NULL;
        Py_XDECREF(fresh);
    }
    Py_DECREF(address);
    return compiled;
}

PyObject *kernel_compiled(Kernel *kernel, const naiad_kernel *handle, naiad_target target,
                          const naiad_argument *arguments, naiad_variant *variant)
{
    if (!variant)
        return NULL;
    PyObject *compiled;
    BEGIN_EXCLUSIVE(kernel);
    compiled = variant == kernel->last_variant ? kernel->last_compiled
                                               : find_compiled(kernel, handle, target, arguments, variant);
    kernel->last_variant = compiled ? variant : NULL;
    kernel->last_compiled = compiled;
    END_EXCLUSIVE();
    return Py_XNewRef(compiled);
}

static PyObject *compile(Kernel *kernel, naiad_kernel *handle, naiad_target target, const naiad_argument *arguments,
                         const int64_t *grid)
{
    return kernel_compiled(kernel, handle, target, arguments, get_variant(handle, target, arguments, grid));
}

/* ---- General variants ----
 * Triton tells apart 1, the multiples of 16 and the rest, and takes no notice of overlap. A program that has warmed up
 * one call expects no compilation for any other that is the same to Triton. */

/* An odd value stands for all the rest, and 16 for 0, which as a pointer would overlap nothing. */
static void generalize(const Kernel *kernel, const naiad_argument *arguments, naiad_argument *general)
{
    for (size_t i = 0, count = naiad_kernel_argument_count(kernel->handle); i < count; i++)
        general[i].address = arguments[i].address ? arguments[i].address | (arguments[i].address % 16 != 0) : 16;
}

/* Kept apart, so that other launches do not pay for its frame. */
__attribute__((noinline)) static naiad_variant *find_general(const Kernel *kernel, naiad_kernel *handle,
                                                             naiad_target target, const naiad_argument *arguments)
{
    naiad_argument general[MAX_ARGUMENTS];
    generalize(kernel, arguments, general);
    naiad_variant *variant = naiad_variant_find(handle, target, general);
    return variant ? variant : naiad_variant_find(kernel->overlapping, target, general);
}

bool prepare_variant(naiad_variant *variant, const naiad_argument *arguments, const int64_t *grid)
{
    naiad_error *error = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    bool is_prepared = naiad_variant_prepare(variant, arguments, grid, &error);
    PyEval_RestoreThread(thread);
    if (!is_prepared)
        raise_error(error, false);
    return is_prepared;
}

static PyObject *compile_for_all_grids(Kernel *kernel, naiad_kernel *handle, naiad_target target,
                                       const naiad_argument *arguments)
{
    naiad_variant *variant = get_variant(handle, target, arguments, NULL);
    return variant && prepare_variant(variant, NULL, NULL) ? kernel_compiled(kernel, handle, target, arguments, variant)
                                                           : NULL;
}

static PyObject *compile_general(Kernel *kernel, naiad_kernel *handle, naiad_target target,
                                 const naiad_argument *arguments)
{
    if (!arguments)
        return compile(kernel, handle, target, NULL, NULL);
    naiad_argument general[MAX_ARGUMENTS];
    naiad_buffer one_span[MAX_ARGUMENTS];
    generalize(kernel, arguments, general);
    for (size_t i = 0; i < MAX_ARGUMENTS; i++)
        one_span[i] = (naiad_buffer){one_span, 1};
    naiad_error *error = NULL;
    naiad_kernel *overlapping = naiad_kernel_select(kernel->handle, target, general, NULL, one_span, &error);
    if (!overlapping)
        return raise_error(error, false);
    for (int is_general = 0; is_general < 2; is_general++) {
        PyObject *compiled =
            compile_for_all_grids(kernel, is_general ? overlapping : handle, target, is_general ? general : arguments);
        if (!compiled)
            return NULL;
        Py_DECREF(compiled);
    }
    kernel->overlapping = overlapping;
    return compile_for_all_grids(kernel, handle, target, general);
}

/* ---- Selecting ---- */

PyObject *kernel_select(Kernel *kernel, naiad_kernel *handle, naiad_target target, const naiad_argument *arguments,
                        const int64_t *grid, bool is_warmup, naiad_variant **variant)
{
    *variant = is_warmup ? NULL : naiad_variant_find(handle, target, arguments);
    if (!*variant && !is_warmup && kernel->overlapping)
        *variant = find_general(kernel, handle, target, arguments);
    if (!*variant) {
        PyObject *prepared =
            PyObject_CallMethod((PyObject *)kernel, "prepare", "iNy#O", (int)target, pack_arguments(handle, arguments),
                                grid, (Py_ssize_t)GRID_BYTES, is_warmup ? Py_True : Py_False);
        if (!prepared || prepared == Py_None)
            return prepared;
        Py_DECREF(prepared);
        *variant = get_variant(handle, target, arguments, NULL);
    }
    return kernel_compiled(kernel, handle, target, arguments, *variant);
}

static PyObject *is_compiled(Kernel *Py_UNUSED(kernel), naiad_kernel *handle, naiad_target target,
                             const naiad_argument *arguments)
{
    return PyBool_FromLong(naiad_variant_find(handle, target, arguments) != NULL);
}

/* A method that takes a target and packed arguments, or None. */
static PyObject *with_arguments(PyObject *self, PyObject *args,
                                PyObject *(*method)(Kernel *, naiad_kernel *, naiad_target, const naiad_argument *))
{
    int target;
    const char *arguments;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "iz#", &target, &arguments, &bytes))
        return NULL;
    naiad_kernel *handle = unpack_handle((Kernel *)self, (naiad_target)target, arguments, bytes);
    return handle ? method((Kernel *)self, handle, (naiad_target)target, (const naiad_argument *)arguments) : NULL;
}

static PyObject *kernel_compile(PyObject *self, PyObject *args)
{
    int target;
    const char *arguments, *grid = NULL;
    Py_ssize_t bytes, grid_bytes = 0;
    if (!PyArg_ParseTuple(args, "iz#|z#", &target, &arguments, &bytes, &grid, &grid_bytes))
        return NULL;
    naiad_kernel *handle = unpack_handle((Kernel *)self, (naiad_target)target, arguments, bytes);
    return handle ? compile((Kernel *)self, handle, (naiad_target)target, (const naiad_argument *)arguments,
                            grid_bytes == GRID_BYTES ? (const int64_t *)grid : NULL)
                  : NULL;
}

static PyObject *kernel_compile_general(PyObject *self, PyObject *args)
{
    return with_arguments(self, args, compile_general);
}

static PyObject *kernel_is_compiled(PyObject *self, PyObject *args)
{
    return with_arguments(self, args, is_compiled);
}

static PyObject *take_text(char *text, naiad_error *error)
{
    if (!text)
        return raise_error(error, false);
    PyObject *result = lenient_text(text);
    naiad_text_free(text);
    return result;
}

static PyObject *kernel_emit(PyObject *object, PyObject *args)
{
    Kernel *self = (Kernel *)object;
    int target;
    const char *arguments, *stage;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "iz#s", &target, &arguments, &bytes, &stage))
        return NULL;
    naiad_kernel *handle = unpack_handle(self, (naiad_target)target, arguments, bytes);
    if (!handle)
        return NULL;
    naiad_error *error = NULL;
    char *text = naiad_emit(handle, (naiad_target)target, (const naiad_argument *)arguments, stage, &error);
    return take_text(text, error);
}

static PyObject *kernel_explain(PyObject *object, PyObject *args)
{
    Kernel *self = (Kernel *)object;
    int target, as_json, is_full;
    const char *arguments;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "iz#pp", &target, &arguments, &bytes, &as_json, &is_full))
        return NULL;
    naiad_kernel *handle = unpack_handle(self, (naiad_target)target, arguments, bytes);
    if (!handle)
        return NULL;
    naiad_error *error = NULL;
    char *text = naiad_explain(handle, (naiad_target)target, (const naiad_argument *)arguments,
                               as_json   ? NAIAD_AS_JSON
                               : is_full ? NAIAD_AS_FULL_TEXT
                                         : NAIAD_AS_TEXT,
                               &error);
    return take_text(text, error);
}

static PyObject *kernel_may_write(PyObject *object, PyObject *index)
{
    size_t number = PyLong_AsSize_t(index);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(naiad_kernel_may_write(((Kernel *)object)->handle, number));
}

static PyMethodDef kernel_methods[] = {
    {"compile", kernel_compile, METH_VARARGS,
     "The CompiledKernel for a target, and packed arguments and a grid or None."},
    {"compile_general", kernel_compile_general, METH_VARARGS, "Compile for all arguments that are the same to Triton."},
    {"is_compiled", kernel_is_compiled, METH_VARARGS, "Whether `compile` would find its work done."},
    {"explain", kernel_explain, METH_VARARGS,
     "The explanation, for a target and packed arguments, as JSON or in full."},
    {"emit", kernel_emit, METH_VARARGS, "The text of a stage, for a target and packed arguments, or None."},
    {"may_write", kernel_may_write, METH_O, "Whether it may write through the launch's argument of this index."},
    {0},
};

static PyType_Slot kernel_slots[] = {
    {Py_tp_new, PyType_GenericNew},
    {Py_tp_init, kernel_init},
    {Py_tp_traverse, kernel_traverse},
    {Py_tp_clear, kernel_clear},
    {Py_tp_dealloc, kernel_dealloc},
    {Py_tp_methods, kernel_methods},
    {0},
};

PyType_Spec kernel_spec = {"naiad._native.Kernel", sizeof(Kernel), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, kernel_slots};
PyTypeObject *kernel_type;
