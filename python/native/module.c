/* The module's entry point, its runtime, and the way from the library's errors and messages to Python's. */
#include "native.h"

#include <stdlib.h>
#include <string.h>

Hooks hooks;
Names names;
uint64_t generation;
bool launches_are_watched;

/* Never freed: kernels may be running, or held by CUDA graphs, until the process ends. */
static naiad_runtime *runtime;

PyObject *lenient_text(const char *text)
{
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace") : Py_NewRef(Py_None);
}

bool load_hooks(void)
{
    static bool loaded;
    PyObject *source = loaded ? NULL : PyImport_ImportModule("naiad._hooks");
    if (!source)
        return loaded;
    bool whole = true;
#define FETCH(name) \
    if (whole && !hooks.name) \
        hooks.name = PyObject_GetAttrString(source, #name); \
    whole = whole && hooks.name;
    HOOKS(FETCH)
#undef FETCH
    Py_DECREF(source);
    loaded = whole;
    return loaded;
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

naiad_runtime *current_runtime(void)
{
    if (!load_hooks())
        return NULL;
    follow_cache_variable();
    if (!runtime) {
        naiad_runtime_options options = {.size = sizeof options, .on_message = on_message, .keep_code = true};
        PyObject *assemblers = PyObject_CallNoArgs(hooks.assemblers);
        options.assemblers = assemblers ? PyBytes_AsString(assemblers) : NULL;
        if (!options.assemblers) {
            Py_XDECREF(assemblers);
            return NULL;
        }
        naiad_error *error = NULL;
        if (!runtime) /* another thread may have run meanwhile */
            runtime = naiad_runtime_create(&options, &error);
        Py_DECREF(assemblers);
        if (!runtime)
            raise_error(error, false);
    }
    return runtime;
}

static PyObject *invalidate(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    generation++;
    Py_RETURN_NONE;
}

static PyObject *restart(PyObject *module, PyObject *unused)
{
    runtime = NULL;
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
    if (!PyArg_ParseTuple(args, "ss", &key, &text) || !current_runtime())
        return NULL;
    naiad_cache_keep(runtime, key, text);
    Py_RETURN_NONE;
}

static PyObject *cache_recall(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *key;
    if (!PyArg_ParseTuple(args, "s", &key) || !current_runtime())
        return NULL;
    char *text = naiad_cache_recall(runtime, key);
    PyObject *result = lenient_text(text);
    naiad_text_free(text);
    return result;
}

static PyObject *cache_directory(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return current_runtime() ? PyUnicode_DecodeFSDefault(naiad_cache_directory(runtime)) : NULL;
}

static PyObject *assembler(PyObject *Py_UNUSED(module), PyObject *args)
{
    int cuda_version;
    if (!PyArg_ParseTuple(args, "i", &cuda_version) || !current_runtime())
        return NULL;
    naiad_error *error = NULL;
    char *path = naiad_assembler(runtime, cuda_version, &error);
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
    if (!PyArg_ParseTuple(args, "i", &device) || !current_runtime())
        return NULL;
    naiad_error *error = NULL;
    return naiad_device_select(runtime, device, &previous, &error) ? PyLong_FromLong(previous)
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
    {"invalidate", invalidate, METH_NOARGS, "Translate every kernel afresh at its next launch."},
    {"parse_target", parse_target, METH_O, "The number of a named target."},
    {"read_dlpack", read_dlpack, METH_O, "The fields of the tensor in a DLPack capsule."},
    {"restart", restart, METH_NOARGS, "Invalidate, and read the environment again."},
    {"select_device", select_device, METH_VARARGS, "Make a card current, and return the previous one or -1."},
    {"stage_name", stage_name, METH_VARARGS, "The name of a target's n-th stage, or None after the last."},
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
    if (!kernel_type || !add_type(module, &launcher_spec) ||
        PyModule_AddStringConstant(module, "version", naiad_version()) < 0)
        Py_CLEAR(module);
    return module;
}
