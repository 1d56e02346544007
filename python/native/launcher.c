/* _native.Launcher, the base of JITFunction: bind a call, find its translation and launch it, all without entering
 * Python code. Only a call that has not been seen before goes to the subclass's `_translate`. */
#include "call.h"

#include <stddef.h>
#include <structmember.h>

typedef struct {
    PyObject_HEAD PyObject *name;
    PyObject *table; /* owns what `parameters` points to */
    Parameter *parameters;
    Py_ssize_t parameter_count;
    PyObject *positions; /* a parameter's name to its index */
    PyObject *identities;
    PyObject *kernels;  /* a key's bytes to its Kernel */
    PyObject *last_key; /* of the latest launch, with its kernel */
    PyObject *last_kernel;
    PyObject *pre_run_hooks;
    int keys_ones; /* the translation depends on which arguments are 1 */
} Launcher;

/* A call in vectorcall's form, and what to do with it. */
typedef struct {
    PyObject *const *values;
    Py_ssize_t positional;
    PyObject *keywords; /* or NULL */
    bool is_run;        /* `grid` and `warmup` are among the keywords, but are not the kernel's */
    PyObject *grid;
    bool warmup;
    PyObject *stream; /* or NULL for the caller's current one */
} Request;

static Py_ssize_t keyword_count(const Request *request)
{
    return request->keywords ? Py_SIZE(request->keywords) : 0;
}

static bool same_name(PyObject *name, PyObject *interned)
{
    return name == interned ||
           (PyUnicode_GetLength(name) == PyUnicode_GetLength(interned) && !PyUnicode_Compare(name, interned));
}

static bool is_run_keyword(const Request *request, PyObject *name)
{
    return request->is_run && (same_name(name, names.grid) || same_name(name, names.warmup));
}

static PyObject *keyword_dictionary(const Request *request)
{
    PyObject *dictionary = PyDict_New();
    for (Py_ssize_t i = 0; dictionary && i < keyword_count(request); i++) {
        PyObject *name = PyTuple_GetItem(request->keywords, i);
        if (!is_run_keyword(request, name) &&
            PyDict_SetItem(dictionary, name, request->values[request->positional + i]) < 0)
            Py_CLEAR(dictionary);
    }
    return dictionary;
}

/* ---- Binding ---- */

/* A keyword that names no parameter is an option. It only enters the key here; translation checks it. */
static bool bind_keyword(const Launcher *self, Call *call, Py_ssize_t index, PyObject *name, PyObject *value)
{
    /* Most calls name the parameters in their order. */
    if (index >= self->parameter_count || self->parameters[index].name != name) {
        PyObject *position = PyDict_GetItemWithError(self->positions, name);
        if (!position)
            return !PyErr_Occurred() && call_read_option(call, name, value);
        index = PyLong_AsSsize_t(position);
    }
    if (call->bound[index]) {
        PyErr_Format(PyExc_TypeError, "%U() got multiple values for argument '%U'", self->name, name);
        return false;
    }
    call->bound[index] = value;
    return !self->parameters[index].is_option || call_read_option(call, name, value);
}

static bool bind(const Launcher *self, const Request *request, Call *call)
{
    if (request->positional > self->parameter_count) {
        PyErr_Format(PyExc_TypeError, "%U() takes %zd arguments but %zd were given", self->name, self->parameter_count,
                     request->positional);
        return false;
    }
    for (Py_ssize_t i = 0; i < self->parameter_count; i++)
        call->bound[i] = i < request->positional ? request->values[i] : NULL;
    for (Py_ssize_t i = 0; i < keyword_count(request); i++) {
        PyObject *name = PyTuple_GetItem(request->keywords, i);
        Py_ssize_t index = request->positional + i;
        if (!is_run_keyword(request, name) && !bind_keyword(self, call, index, name, request->values[index]))
            return false;
    }
    for (Py_ssize_t i = 0; i < self->parameter_count; i++) {
        const Parameter *parameter = &self->parameters[i];
        if (!call->bound[i])
            call->bound[i] = parameter->fallback;
        if (!call->bound[i]) {
            PyErr_Format(PyExc_TypeError, "%U() missing required argument '%U'", self->name, parameter->name);
            return false;
        }
        if (!call_read(call, parameter, call->bound[i], NULL))
            return false;
    }
    return !self->keys_ones || call_key_ones(call);
}

/* ---- Finding the kernel ---- */

/* The values as translation needs them, the packed arguments, and the key without the options. */
static PyObject *describe(const Launcher *self, PyObject *const *bound)
{
    Call *call = call_begin(self->identities);
    if (!call)
        return NULL;
    PyObject *values = PyTuple_New(self->parameter_count);
    for (Py_ssize_t i = 0; values && i < self->parameter_count; i++) {
        PyObject *value = NULL;
        if (call_read(call, &self->parameters[i], bound[i], &value))
            PyTuple_SetItem(values, i, value);
        else
            Py_CLEAR(values);
    }
    PyObject *description = NULL;
    if (values && (!self->keys_ones || call_key_ones(call)))
        description = Py_BuildValue("Oy#y#", values, (const char *)call->arguments,
                                    (Py_ssize_t)(call->argument_count * sizeof call->arguments[0]),
                                    (const char *)call->key, (Py_ssize_t)(call->key_words * sizeof call->key[0]));
    Py_XDECREF(values);
    call_end(call);
    return description;
}

static PyObject *translate(Launcher *self, const Request *request, const Call *call)
{
    PyObject *description = describe(self, call->bound);
    PyObject *kernel = description ? PyObject_CallMethod((PyObject *)self, "_translate", "NN", description,
                                                         keyword_dictionary(request))
                                   : NULL;
    if (!kernel)
        return NULL;
    const naiad_kernel *handle = PyObject_TypeCheck(kernel, kernel_type) ? ((Kernel *)kernel)->handle : NULL;
    if (handle && naiad_kernel_argument_count(handle) == call->argument_count)
        return kernel;
    Py_DECREF(kernel);
    return PyErr_Format(PyExc_TypeError, "%U() was compiled for other arguments", self->name);
}

/* Takes both references, or two NULLs. */
static void remember(Launcher *self, PyObject *key, PyObject *kernel)
{
    BEGIN_EXCLUSIVE(self);
    replace(&self->last_key, key); /* freeing bytes lets no other thread in */
    replace(&self->last_kernel, kernel);
    END_EXCLUSIVE();
}

static PyObject *find_kernel(Launcher *self, const Request *request, const Call *call)
{
    Py_ssize_t bytes = (Py_ssize_t)(call->key_words * sizeof call->key[0]);
    PyObject *last = NULL;
    BEGIN_EXCLUSIVE(self);
    if (self->last_key && Py_SIZE(self->last_key) == bytes &&
        memcmp(PyBytes_AsString(self->last_key), call->key, (size_t)bytes) == 0)
        last = Py_NewRef(self->last_kernel);
    END_EXCLUSIVE();
    if (last && kernel_is_current((Kernel *)last))
        return last;
    Py_XDECREF(last);

    PyObject *key = PyBytes_FromStringAndSize((const char *)call->key, bytes);
    if (!key)
        return NULL;
    PyObject *kernel = dictionary_item(self->kernels, key);
    if (!kernel || !kernel_is_current((Kernel *)kernel)) {
        replace(&kernel, translate(self, request, call));
        if (!kernel || PyDict_SetItem(self->kernels, key, kernel) < 0) {
            Py_DECREF(key);
            Py_XDECREF(kernel);
            return NULL;
        }
    }
    remember(self, key, Py_NewRef(kernel));
    return kernel;
}

/* ---- The grid ---- */

static bool bad_grid(const Launcher *self, PyObject *grid)
{
    PyErr_Clear();
    PyErr_Format(PyExc_TypeError, "the grid of %U() must be a tuple of one to three integers, not %R", self->name,
                 grid);
    return false;
}

static bool read_extents(const Launcher *self, PyObject *grid, int64_t *extents)
{
    PyObject *items = PyTuple_Check(grid) || PyList_Check(grid) ? snapshot(grid) : NULL;
    bool read = items && Py_SIZE(items);
    extents[1] = extents[2] = 1;
    for (Py_ssize_t axis = 0; read && axis < Py_SIZE(items); axis++) {
        int64_t extent = PyLong_AsLongLong(PyTuple_GetItem(items, axis));
        /* Triton ignores axes beyond the third, and libraries pad their grids with them. */
        read = axis < 3 ? extent != -1 || !PyErr_Occurred() : extent == 1;
        if (axis < 3)
            extents[axis] = extent;
    }
    Py_XDECREF(items);
    return read || bad_grid(self, grid);
}

static PyObject *name_arguments(const Launcher *self, PyObject *const *bound)
{
    PyObject *arguments = PyDict_Copy(self->positions); /* already of the right size */
    for (Py_ssize_t i = 0; arguments && i < self->parameter_count; i++)
        if (PyDict_SetItem(arguments, self->parameters[i].name, bound[i]) < 0)
            Py_CLEAR(arguments);
    return arguments;
}

static bool read_grid(const Launcher *self, PyObject *grid, PyObject *const *bound, int64_t *extents)
{
    if (PyTuple_CheckExact(grid) || !PyCallable_Check(grid))
        return read_extents(self, grid, extents);
    PyObject *arguments = name_arguments(self, bound);
    PyObject *result = arguments ? call_with(grid, arguments) : NULL;
    bool read = result && read_extents(self, result, extents);
    Py_XDECREF(arguments);
    Py_XDECREF(result);
    return read;
}

/* ---- Launching ---- */

static bool run_hooks(const Launcher *self, const Request *request)
{
    PyObject *keywords = keyword_dictionary(request);
    bool ran = keywords;
    PyObject *hook;
    for (Py_ssize_t i = 0; ran && (hook = list_item(self->pre_run_hooks, i)); i++) {
        PyObject *result = call_on(hook, request->values, request->positional, keywords);
        ran = result;
        Py_XDECREF(result);
        Py_DECREF(hook);
    }
    Py_XDECREF(keywords);
    return ran;
}

/* Returns what `after_launch` takes, or None if nothing will be launched. */
static PyObject *announce(const Launcher *self, const Request *request, Call *call, Kernel *kernel, const int64_t *grid)
{
    void *stream = NULL;
    PyObject *compiled = call_run(call, kernel, NULL, NULL), *arguments = NULL, *notice = NULL;
    if (compiled == Py_None)
        return compiled;
    if (compiled && (call->device == ON_HOST || call_stream(call, request->stream, &stream)))
        arguments = name_arguments(self, call->bound);
    if (arguments)
        notice = PyObject_CallFunction(hooks.before_launch, "O(LLL)NO", compiled, (long long)grid[0],
                                       (long long)grid[1], (long long)grid[2], PyLong_FromVoidPtr(stream), arguments);
    Py_XDECREF(compiled);
    Py_XDECREF(arguments);
    return notice;
}

/* The hooks hear of the end of a launch that fails too, so that they can close what they opened. */
static PyObject *run_watched(const Launcher *self, const Request *request, Call *call, Kernel *kernel,
                             naiad_launch_options *options)
{
    PyObject *notice = announce(self, request, call, kernel, options->grid);
    if (!notice || notice == Py_None)
        return notice;
    PyObject *compiled = call_run(call, kernel, request->stream, options), *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *result = call_with(hooks.after_launch, notice);
    if (!compiled)
        PyErr_Restore(type, value, traceback);
    else if (!result)
        Py_CLEAR(compiled);
    Py_XDECREF(result);
    Py_DECREF(notice);
    return compiled;
}

static PyObject *launch_bound(Launcher *self, const Request *request, Call *call)
{
    Kernel *kernel = (Kernel *)find_kernel(self, request, call);
    if (!kernel)
        return NULL;
    naiad_launch_options options = {.size = sizeof options};
    PyObject *compiled = NULL;
    call->is_warmup = request->warmup;
    if (request->warmup) {
        /* As under Triton, a warm-up calls no function for its grid, and minds no fault in it. */
        if (PyTuple_Check(request->grid) && read_grid(self, request->grid, call->bound, options.grid))
            call->warmup_grid = options.grid;
        PyErr_Clear();
        compiled = call_run(call, kernel, request->stream, NULL);
    } else if (read_grid(self, request->grid, call->bound, options.grid)) {
        compiled = launches_are_watched ? run_watched(self, request, call, kernel, &options)
                                        : call_run(call, kernel, request->stream, &options);
    }
    Py_DECREF(kernel);
    return compiled;
}

static bool is_set_up(const Launcher *self)
{
    if (!self->kernels)
        PyErr_Format(PyExc_TypeError, "the __init__ of %R was not called", (PyObject *)Py_TYPE((PyObject *)self));
    return self->kernels;
}

static PyObject *launch(Launcher *self, const Request *request)
{
    if (!is_set_up(self))
        return NULL;
    if (PyList_Size(self->pre_run_hooks) && !run_hooks(self, request))
        return NULL;
    Call *call = call_begin(self->identities);
    if (!call)
        return NULL;
    PyObject *compiled = bind(self, request, call) ? launch_bound(self, request, call) : NULL;
    call_end(call);
    return compiled;
}

/* run(*args, grid, warmup, **kwargs) */
static PyObject *launcher_run(PyObject *self, PyObject *const *values, Py_ssize_t positional, PyObject *keywords)
{
    Request request = {values, positional, keywords, .is_run = true, .grid = Py_None};
    for (Py_ssize_t i = 0; i < keyword_count(&request); i++) {
        PyObject *name = PyTuple_GetItem(keywords, i), *value = values[positional + i];
        if (same_name(name, names.grid))
            request.grid = value;
        else if (same_name(name, names.warmup))
            request.warmup = PyObject_IsTrue(value) > 0;
    }
    return PyErr_Occurred() ? NULL : launch((Launcher *)self, &request);
}

/* Triton's CompiledKernel.run: three extents, the stream, five values of its own launcher's, then the arguments. */
static PyObject *launcher_run_on_stream(PyObject *self, PyObject *const *values, Py_ssize_t count)
{
    enum { STREAM = 3, ARGUMENTS = 9 };
    if (count < ARGUMENTS)
        return PyErr_Format(PyExc_TypeError, "run() takes at least %d arguments but %zd were given", ARGUMENTS, count);
    if (count - ARGUMENTS < ((Launcher *)self)->parameter_count) {
        PyObject *run = PyObject_GetAttrString(self, "_run_without_constants");
        PyObject *result = run ? call_on(run, values, count, NULL) : NULL;
        Py_XDECREF(run);
        return result;
    }
    Request request = {.values = values + ARGUMENTS,
                       .positional = count - ARGUMENTS,
                       .grid = PyTuple_Pack(3, values[0], values[1], values[2]),
                       .stream = values[STREAM] == Py_None ? NULL : values[STREAM]};
    PyObject *compiled = request.grid ? launch((Launcher *)self, &request) : NULL;
    Py_XDECREF(request.grid);
    return compiled;
}

static PyObject *launcher_bind(PyObject *object, PyObject *const *values, Py_ssize_t positional, PyObject *keywords)
{
    Launcher *self = (Launcher *)object;
    if (!is_set_up(self))
        return NULL;
    Request request = {.values = values, .positional = positional, .keywords = keywords};
    Call *call = call_begin(self->identities);
    if (!call)
        return NULL;
    PyObject *description = bind(self, &request, call) ? describe(self, call->bound) : NULL;
    PyObject *result = description ? Py_BuildValue("NN", name_arguments(self, call->bound), description) : NULL;
    call_end(call);
    return result;
}

static PyObject *launcher_forget(PyObject *object, PyObject *Py_UNUSED(unused))
{
    Launcher *self = (Launcher *)object;
    if (!is_set_up(self))
        return NULL;
    remember(self, NULL, NULL);
    PyDict_Clear(self->kernels);
    Py_RETURN_NONE;
}

/* ---- launcher[grid] ---- */

PyObject *launch_over_grid(PyObject *launcher, PyObject *grid, PyObject *const *values, Py_ssize_t positional,
                           PyObject *keywords)
{
    return launch((Launcher *)launcher, &(Request){values, positional, keywords, .grid = grid});
}

PyObject *own_run;

/* Programs replace `run`, in the class or in the instance. Asking the instance for it would make a bound method. */
static PyObject *launcher_subscript(PyObject *self, PyObject *grid)
{
    PyObject *run = PyObject_GetAttr((PyObject *)Py_TYPE(self), names.run);
    PyObject *attributes = run ? PyObject_GenericGetDict(self, NULL) : NULL;
    int is_replaced = !attributes ? -1 : run != own_run ? 1 : PyDict_Contains(attributes, names.run);
    Py_XDECREF(run);
    Py_XDECREF(attributes);
    if (is_replaced < 0)
        return NULL;
    return is_replaced ? PyObject_CallMethod(self, "_bind_grid", "(O)", grid) : bind_grid(self, grid);
}

/* ---- The type ---- */

static bool read_table(Launcher *self)
{
    for (Py_ssize_t i = 0; i < self->parameter_count; i++) {
        Parameter *parameter = &self->parameters[i];
        int role, is_option;
        if (!PyArg_ParseTuple(PyTuple_GetItem(self->table, i), "UiUip|O", &parameter->name, &role, &parameter->type,
                              &parameter->bits, &is_option, &parameter->fallback))
            return false;
        parameter->role = (Role)role;
        parameter->is_option = is_option;
        PyObject *position = PyLong_FromSsize_t(i);
        bool added = position && PyDict_SetItem(self->positions, parameter->name, position) == 0;
        Py_XDECREF(position);
        if (!added)
            return false;
    }
    return true;
}

static int launcher_init(PyObject *object, PyObject *args, PyObject *Py_UNUSED(kwargs))
{
    Launcher *self = (Launcher *)object;
    PyObject *name, *table;
    if (!PyArg_ParseTuple(args, "UO!|p", &name, &PyTuple_Type, &table, &self->keys_ones) || !load_hooks())
        return -1;
    if (self->table) {
        PyErr_SetString(PyExc_TypeError, "a launcher is set up only once");
        return -1;
    }
    self->parameter_count = Py_SIZE(table);
    if (self->parameter_count > MAX_ARGUMENTS) {
        PyErr_Format(PyExc_ValueError, "%U() has %zd parameters, and the limit is %d", name, self->parameter_count,
                     MAX_ARGUMENTS);
        return -1;
    }
    self->name = Py_NewRef(name);
    self->table = Py_NewRef(table);
    self->parameters = PyMem_Calloc((size_t)self->parameter_count, sizeof *self->parameters);
    self->positions = PyDict_New();
    self->identities = PyDict_New();
    self->pre_run_hooks = PyList_New(0);
    if (!self->parameters || !self->positions || !self->identities || !self->pre_run_hooks) {
        PyErr_NoMemory();
        return -1;
    }
    self->kernels = read_table(self) ? PyDict_New() : NULL;
    return self->kernels ? 0 : -1;
}

static int launcher_traverse(PyObject *object, visitproc visit, void *arg)
{
    Launcher *self = (Launcher *)object;
    Py_VISIT((PyObject *)Py_TYPE(object));
    Py_VISIT(self->table);
    Py_VISIT(self->identities);
    Py_VISIT(self->kernels);
    Py_VISIT(self->last_kernel);
    Py_VISIT(self->pre_run_hooks);
    return 0;
}

static int launcher_clear(PyObject *object)
{
    Launcher *self = (Launcher *)object;
    Py_CLEAR(self->kernels);
    Py_CLEAR(self->last_key);
    Py_CLEAR(self->last_kernel);
    Py_CLEAR(self->identities);
    Py_CLEAR(self->positions);
    Py_CLEAR(self->pre_run_hooks);
    Py_CLEAR(self->table);
    Py_CLEAR(self->name);
    return 0;
}

static void launcher_dealloc(PyObject *object)
{
    PyObject_GC_UnTrack(object);
    launcher_clear(object);
    PyMem_Free(((Launcher *)object)->parameters);
    free_instance(object);
}

static PyMethodDef launcher_methods[] = {
    {"run", AS_METHOD(launcher_run), METH_FASTCALL | METH_KEYWORDS,
     "run($self, /, *args, grid, warmup, **kwargs)\n--\n\nLaunch over `grid`, or with `warmup` only compile."},
    {"_run_on_stream", AS_METHOD(launcher_run_on_stream), METH_FASTCALL, "Launch as CompiledKernel.run does."},
    {"_bind", AS_METHOD(launcher_bind), METH_FASTCALL | METH_KEYWORDS,
     "A call's arguments by name, and its description."},
    {"_forget", launcher_forget, METH_NOARGS, "Ask `_translate` again at each next kind of call."},
    {0},
};

static PyMemberDef launcher_members[] = {
    {"pre_run_hooks", T_OBJECT_EX, offsetof(Launcher, pre_run_hooks), READONLY,
     "Functions that are called with the arguments of each launch."},
    {0},
};

static PyType_Slot launcher_slots[] = {
    {Py_tp_new, PyType_GenericNew},    {Py_tp_init, launcher_init},           {Py_tp_traverse, launcher_traverse},
    {Py_tp_clear, launcher_clear},     {Py_tp_dealloc, launcher_dealloc},     {Py_tp_methods, launcher_methods},
    {Py_tp_members, launcher_members}, {Py_mp_subscript, launcher_subscript}, {0},
};

PyType_Spec launcher_spec = {"naiad._native.Launcher", sizeof(Launcher), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, launcher_slots};
