/* The module's entry point, its runtime, and the way from the library's errors and messages to Python's. */
#include "native.h"

#include <stdlib.h>
#include <string.h>

Hooks hooks;
Names names;
_Atomic uint64_t generation;
atomic_bool launches_are_watched;

/* The hooks and the runtime are set while this object is held. */
static PyObject *this_module;

/* Never freed: kernels may be running, or held by CUDA graphs, until the process ends. */
static naiad_runtime *runtime;

PyObject *lenient_text(const char *text)
{
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace") : Py_NewRef(Py_None);
}

bool load_hooks(void)
{
    static atomic_bool loaded;
    PyObject *source = loaded ? NULL : PyImport_ImportModule("naiad._hooks");
    if (!source)
        return loaded;
    bool whole = true;
    BEGIN_EXCLUSIVE(this_module);
#define FETCH(name) \
    if (whole && !hooks.name) \
        hooks.name = PyObject_GetAttrString(source, #name); \
    whole = whole && hooks.name;
    HOOKS(FETCH)
#undef FETCH
    END_EXCLUSIVE();
    Py_DECREF(source);
    if (whole)
        loaded = true;
    return whole;
}

PyObject *raise_error(naiad_error *error, bool while_running)
{
    if (!error)
        return PyErr_NoMemory();
    if (!load_hooks()) {
        naiad_error_free(error);
        return NULL;
    }
    PyObject *exception = PyObject_CallFunction(
        hooks.make_error, "iNNNiii", (int)error->kind, lenient_text(error->message), lenient_text(error->report),
        lenient_text(error->path), error->line, error->column, (int)while_running);
    naiad_error_free(error);
    if (exception) {
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_DECREF(exception);
    }
    return NULL;
}

static void on_message(void *Py_UNUSED(data), naiad_message_kind kind, const char *text)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result =
        PyObject_CallFunction(hooks.on_message, "Ni", lenient_text(text), (int)(kind == NAIAD_MESSAGE_WARNING));
    if (!result)
        PyErr_WriteUnraisable(hooks.on_message);
    Py_XDECREF(result);
    PyGILState_Release(state);
}

/* Programs move Triton's cache as they run, as Helion does to a folder that it then deletes. Kernels that exist keep
 * their runtime, so the old one is never freed. */
static void follow_cache_variable(void)
{
    static char *last;
    const char *now = getenv("NAIAD_CACHE_DIR") ? NULL : getenv("TRITON_CACHE_DIR");
    if (strcmp(now ? now : "", last ? last : "") == 0)
        return;
    free(last);
    last = now ? strdup(now) : NULL;
    runtime = NULL;
}

static naiad_runtime *create_runtime(const char *assemblers)
{
    naiad_runtime **place = malloc(sizeof(naiad_runtime *));
    if (!place)
        return (naiad_runtime *)PyErr_NoMemory();
    naiad_runtime_options options = {.size = sizeof options,
                                     .on_message = on_message,
                                     .keep_code = true,
                                     .assemblers = assemblers,
                                     .on_cache_entry = note_entry,
                                     .cache_entry_data = (void *)place};
    naiad_error *error = NULL;
    naiad_runtime *created = runtime = *place = naiad_runtime_create(&options, &error);
    if (created)
        return import_given_entries(created) ? created : NULL;
    free((void *)place);
    raise_error(error, false);
    return NULL;
}

static naiad_runtime *obtain_runtime(void)
{
    follow_cache_variable();
    if (runtime)
        return runtime;
    PyObject *assemblers = PyObject_CallNoArgs(hooks.assemblers);
    const char *paths = assemblers ? PyBytes_AsString(assemblers) : NULL;
    /* Another thread may have run meanwhile. */
    naiad_runtime *obtained = !paths ? NULL : runtime ? runtime : create_runtime(paths);
    Py_XDECREF(assemblers);
    return obtained;
}

naiad_runtime *current_runtime(void)
{
    if (!load_hooks())
        return NULL;
    naiad_runtime *current;
    BEGIN_EXCLUSIVE(this_module);
    current = obtain_runtime();
    END_EXCLUSIVE();
    return current;
}

static PyObject *invalidate(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    generation++;
    Py_RETURN_NONE;
}

static PyObject *restart(PyObject *module, PyObject *unused)
{
    BEGIN_EXCLUSIVE(this_module);
    runtime = NULL;
    END_EXCLUSIVE();
    return invalidate(module, unused);
}

static PyObject *watch_launches(PyObject *Py_UNUSED(module), PyObject *flag)
{
    launches_are_watched = flag == Py_True;
    Py_RETURN_NONE;
}

static PyObject *cache_keep(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *key, *text;
    naiad_runtime *current = PyArg_ParseTuple(args, "ss", &key, &text) ? current_runtime() : NULL;
    if (!current)
        return NULL;
    naiad_cache_keep(current, key, text);
    Py_RETURN_NONE;
}

static PyObject *cache_recall(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *key;
    naiad_runtime *current = PyArg_ParseTuple(args, "s", &key) ? current_runtime() : NULL;
    if (!current)
        return NULL;
    char *text = naiad_cache_recall(current, key);
    PyObject *result = lenient_text(text);
    naiad_text_free(text);
    return result;
}

static PyObject *cache_directory(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    naiad_runtime *current = current_runtime();
    return current ? PyUnicode_DecodeFSDefault(naiad_cache_directory(current)) : NULL;
}

static PyObject *assembler(PyObject *Py_UNUSED(module), PyObject *args)
{
    int cuda_version;
    naiad_runtime *current = PyArg_ParseTuple(args, "i", &cuda_version) ? current_runtime() : NULL;
    if (!current)
        return NULL;
    naiad_error *error = NULL;
    char *path = naiad_assembler(current, cuda_version, &error);
    PyObject *result = path ? PyUnicode_DecodeFSDefault(path) : raise_error(error, false);
    naiad_text_free(path);
    return result;
}

static PyObject *assemble(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *ptx;
    int capability, cuda_version;
    naiad_runtime *current = PyArg_ParseTuple(args, "sii", &ptx, &capability, &cuda_version) ? current_runtime() : NULL;
    if (!current)
        return NULL;
    naiad_error *error = NULL;
    size_t size = 0;
    PyThreadState *thread = PyEval_SaveThread();
    char *cubin = naiad_assemble(current, ptx, capability, cuda_version, &size, &error);
    PyEval_RestoreThread(thread);
    PyObject *result = cubin ? PyBytes_FromStringAndSize(cubin, (Py_ssize_t)size) : raise_error(error, false);
    naiad_text_free(cubin);
    return result;
}

static PyObject *parse_target(PyObject *Py_UNUSED(module), PyObject *name)
{
    const char *text = utf8_of(name);
    if (!text)
        return NULL;
    naiad_target target;
    naiad_error *error = NULL;
    return naiad_target_parse(text, &target, &error) ? PyLong_FromLong(target) : raise_error(error, false);
}

static PyObject *stage_name(PyObject *Py_UNUSED(module), PyObject *args)
{
    int target;
    Py_ssize_t index;
    if (!PyArg_ParseTuple(args, "in", &target, &index))
        return NULL;
    return lenient_text(naiad_stage_name((naiad_target)target, (size_t)index));
}

static PyObject *select_device(PyObject *Py_UNUSED(module), PyObject *args)
{
    int device, previous;
    naiad_runtime *current = PyArg_ParseTuple(args, "i", &device) ? current_runtime() : NULL;
    if (!current)
        return NULL;
    naiad_error *error = NULL;
    return naiad_device_select(current, device, &previous, &error) ? PyLong_FromLong(previous)
                                                                   : raise_error(error, false);
}

static PyMethodDef functions[] = {
    {"assemble", assemble, METH_VARARGS, "The cubin of PTX, for a compute capability and a driver's version, or 0."},
    {"assembler", assembler, METH_VARARGS, "The path of the ptxas for a driver's version, or ''."},
    {"buffer_address", buffer_address, METH_O, "The address of a buffer's first item."},
    {"cache_directory", cache_directory, METH_NOARGS, "The folder of the disk cache, or '' if it is off."},
    {"cache_keep", cache_keep, METH_VARARGS, "Keep a text in the disk cache, under a key."},
    {"cache_recall", cache_recall, METH_VARARGS, "The text kept under a key, or None."},
    {"call_driver", call_driver, METH_VARARGS,
     "Make a named call of the CUDA driver on integers, and give its result."},
    {"extent", array_extent, METH_VARARGS,
     "extent(address, shape, strides, item_size, stride_unit=1): an array's lowest address and its bytes."},
    {"give_cache_entry", give_cache_entry, METH_VARARGS, "Put an entry in the disk cache, by its name and contents."},
    {"invalidate", invalidate, METH_NOARGS, "Translate every kernel afresh at its next launch."},
    {"note_cache_entries", note_cache_entries, METH_NOARGS, "From now on, note which entries of the cache are used."},
    {"parse_target", parse_target, METH_O, "The number of a named target."},
    {"read_dlpack", read_dlpack, METH_O, "The fields of the tensor in a DLPack capsule."},
    {"restart", restart, METH_NOARGS, "Invalidate, and read the environment again."},
    {"select_device", select_device, METH_VARARGS, "Make a card current, and return the previous one or -1."},
    {"stage_name", stage_name, METH_VARARGS, "The name of a target's n-th stage, or None after the last."},
    {"take_cache_entries", take_cache_entries, METH_NOARGS, "The entries noted since the last call, by their names."},
    {"watch_launches", watch_launches, METH_O, "Whether to report each launch to the hooks."},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "naiad._native", .m_size = -1,
                                 .m_methods = functions};

static bool intern_names(void)
{
#define INTERN(name) \
    names.name = PyUnicode_InternFromString(#name); \
    if (!names.name) \
        return false;
    NAMES(INTERN)
#undef INTERN
    return true;
}

/* Returns a reference that the module holds, or NULL. */
static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec)
{
    PyObject *type = PyType_FromSpec(spec);
    bool added = type && PyModule_AddType(module, (PyTypeObject *)type) == 0;
    Py_XDECREF(type);
    return added ? (PyTypeObject *)type : NULL;
}

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = intern_names() ? PyModule_Create(&definition) : NULL;
    kernel_type = module ? add_type(module, &kernel_spec) : NULL;
    bound_type = kernel_type ? add_type(module, &bound_spec) : NULL;
    PyTypeObject *launcher_type = bound_type ? add_type(module, &launcher_spec) : NULL;
    own_run = launcher_type ? PyObject_GetAttr((PyObject *)launcher_type, names.run) : NULL;
    if (!own_run || PyModule_AddStringConstant(module, "version", naiad_version()) < 0)
        Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
    if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) < 0)
        Py_CLEAR(module);
#endif
    this_module = Py_XNewRef(module);
    return module;
}
