/* naiad_host over a Python object. Values cross as (kind, object, payload) triples, so that what Python's objects
 * mean is decided in one place, naiad/_host.py, and this file only repacks. */
#include "native.h"

typedef struct {
    PyObject *host;
    PyObject *kept; /* owns everything that the values given to the library point to */
    naiad_translation *translation;
} Bridge;

/* Takes the reference. */
static bool keep(Bridge *bridge, PyObject *object)
{
    bool kept = object && PyList_Append(bridge->kept, object) == 0;
    Py_XDECREF(object);
    return kept;
}

static void *allocate(Bridge *bridge, Py_ssize_t count, size_t size)
{
    PyObject *block = PyByteArray_FromStringAndSize(NULL, (count + 1) * (Py_ssize_t)size);
    return keep(bridge, block) ? PyByteArray_AsString(block) : NULL;
}

/* ---- From Python ---- */

static bool unpack(Bridge *bridge, PyObject *encoded, naiad_value *value);

static bool unpack_tuple(Bridge *bridge, PyObject *items, PyObject *fields, naiad_tuple *tuple)
{
    Py_ssize_t count = Py_SIZE(items);
    naiad_value *values = allocate(bridge, count, sizeof *values);
    const char **field_names = allocate(bridge, count, sizeof *field_names);
    if (!values || !field_names)
        return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!unpack(bridge, PyTuple_GetItem(items, i), &values[i]))
            return false;
        if (fields == Py_None)
            continue;
        PyObject *field = PyTuple_GetItem(fields, i);
        field_names[i] = field ? utf8_of(field) : NULL;
        if (!field_names[i])
            return false;
    }
    *tuple = (naiad_tuple){(size_t)count, values, fields == Py_None ? NULL : field_names};
    return true;
}

static bool unpack_function(PyObject *payload, naiad_function *function)
{
    Py_ssize_t size;
    PyObject *scope;
    if (!PyArg_ParseTuple(payload, "ss#siO", &function->name, &function->source, &size, &function->path,
                          &function->first_line, &scope))
        return false;
    function->source_size = (size_t)size;
    function->scope = scope;
    return true;
}

static bool unpack_variable(PyObject *payload, naiad_variable *variable)
{
    int specialization;
    if (!PyArg_ParseTuple(payload, "sIi", &variable->type, &variable->divisor, &specialization))
        return false;
    variable->specialization = (naiad_specialization)specialization;
    return true;
}

static bool unpack_descriptor(Bridge *bridge, PyObject *payload, naiad_descriptor *descriptor)
{
    PyObject *shape;
    int nan_padding, rounds;
    if (!PyArg_ParseTuple(payload, "sO!pp", &descriptor->element, &PyTuple_Type, &shape, &nan_padding, &rounds))
        return false;
    int rank = (int)Py_SIZE(shape);
    int *extents = allocate(bridge, rank, sizeof *extents);
    if (!extents)
        return false;
    for (int i = 0; i < rank; i++)
        if (!PyArg_Parse(PyTuple_GetItem(shape, i), "i", &extents[i]))
            return false;
    descriptor->block_shape = extents;
    descriptor->rank = rank;
    descriptor->nan_padding = nan_padding;
    descriptor->rounds_to_tf32 = rounds;
    return true;
}

static bool unpack(Bridge *bridge, PyObject *encoded, naiad_value *value)
{
    int kind;
    PyObject *object, *payload, *items, *fields;
    if (!PyArg_ParseTuple(encoded, "iOO", &kind, &object, &payload))
        return false;
    *value = (naiad_value){.kind = (naiad_value_kind)kind, .object = object == Py_None ? NULL : object};
    switch (value->kind) {
    case NAIAD_BOOL: value->boolean = payload == Py_True; break;
    case NAIAD_INT: value->integer = PyLong_AsLongLong(payload); break;
    case NAIAD_UINT: value->unsigned_integer = PyLong_AsUnsignedLongLong(payload); break;
    case NAIAD_FLOAT: value->real = PyFloat_AsDouble(payload); break;
    case NAIAD_STRING:
    case NAIAD_BUILTIN: value->string = utf8_of(payload); break;
    case NAIAD_PRIVATE: value->object = PyLong_AsVoidPtr(payload); break;
    case NAIAD_TUPLE:
    case NAIAD_AGGREGATE:
        return PyArg_ParseTuple(payload, "O!O", &PyTuple_Type, &items, &fields) &&
               unpack_tuple(bridge, items, fields, &value->tuple);
    case NAIAD_FUNCTION: {
        naiad_function *function = allocate(bridge, 1, sizeof *function);
        value->function = function;
        return function && unpack_function(payload, function);
    }
    case NAIAD_VARIABLE: return unpack_variable(payload, &value->variable);
    case NAIAD_DESCRIPTOR: return unpack_descriptor(bridge, payload, &value->descriptor);
    default: break;
    }
    return !PyErr_Occurred();
}

/* ---- To Python ---- */

static PyObject *pack(const naiad_value *value);

static PyObject *pack_all(size_t count, const naiad_value *values)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *item = pack(&values[i]);
        if (item)
            PyTuple_SetItem(tuple, (Py_ssize_t)i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* NULL, for the list or for one of its strings, becomes None. */
static PyObject *pack_strings(size_t count, const char *const *strings)
{
    if (!strings)
        Py_RETURN_NONE;
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *item = Py_BuildValue("z", strings[i]);
        if (item)
            PyTuple_SetItem(tuple, (Py_ssize_t)i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *pack_payload(const naiad_value *value)
{
    switch (value->kind) {
    case NAIAD_BOOL: return PyBool_FromLong(value->boolean);
    case NAIAD_INT: return PyLong_FromLongLong(value->integer);
    case NAIAD_UINT: return PyLong_FromUnsignedLongLong(value->unsigned_integer);
    case NAIAD_FLOAT: return PyFloat_FromDouble(value->real);
    case NAIAD_STRING:
    case NAIAD_BUILTIN: return PyUnicode_FromString(value->string);
    case NAIAD_PRIVATE: return PyLong_FromVoidPtr(value->object);
    case NAIAD_TUPLE:
    case NAIAD_AGGREGATE:
        return Py_BuildValue("NN", pack_all(value->tuple.count, value->tuple.items),
                             pack_strings(value->tuple.count, value->tuple.fields));
    default: Py_RETURN_NONE;
    }
}

static PyObject *pack(const naiad_value *value)
{
    PyObject *object = value->object && value->kind != NAIAD_PRIVATE ? value->object : Py_None;
    return Py_BuildValue("iON", (int)value->kind, object, pack_payload(value));
}

/* ---- The callbacks ---- */

/* Give the pending exception to the host, which keeps it as the cause of the compilation's failure and words it. */
static const char *explain_exception(Bridge *bridge)
{
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback)
        PyException_SetTraceback(exception, traceback);
    PyObject *text = PyObject_CallMethod(bridge->host, "explain", "(O)", exception);
    Py_XDECREF(type);
    Py_XDECREF(exception);
    Py_XDECREF(traceback);
    const char *explanation = keep(bridge, text) ? utf8_of(text) : NULL;
    PyErr_Clear();
    return explanation ? explanation : "an exception that cannot be shown";
}

/* Takes the reference to `reply`: an encoded value, None for no answer, or NULL with an exception set. */
static naiad_answer answer(Bridge *bridge, PyObject *reply, naiad_value *result)
{
    if (keep(bridge, reply)) {
        if (reply == Py_None)
            return NAIAD_ABSENT;
        if (unpack(bridge, reply, result))
            return NAIAD_ANSWERED;
    }
    *result = (naiad_value){.kind = NAIAD_STRING, .string = explain_exception(bridge)};
    return NAIAD_RAISED;
}

static naiad_answer resolve(void *data, void *scope, const char *name, naiad_value *result)
{
    Bridge *bridge = data;
    return answer(bridge, PyObject_CallMethod(bridge->host, "resolve", "Os", scope, name), result);
}

static naiad_answer attribute(void *data, void *object, const char *name, naiad_value *result)
{
    Bridge *bridge = data;
    return answer(bridge, PyObject_CallMethod(bridge->host, "attribute", "Os", object, name), result);
}

static naiad_answer call(void *data, void *object, size_t count, const naiad_value *arguments,
                         const char *const *keywords, naiad_value *result)
{
    Bridge *bridge = data;
    PyObject *reply = PyObject_CallMethod(bridge->host, "call", "ONN", object, pack_all(count, arguments),
                                          pack_strings(count, keywords));
    return answer(bridge, reply, result);
}

static naiad_answer operate(void *data, const char *operation, size_t count, const naiad_value *operands,
                            naiad_value *result)
{
    Bridge *bridge = data;
    PyObject *reply = PyObject_CallMethod(bridge->host, "operate", "sN", operation, pack_all(count, operands));
    return answer(bridge, reply, result);
}

static void begin(void *data, naiad_translation *translation)
{
    ((Bridge *)data)->translation = translation;
}

/* ---- Calls back into the translation ---- */

/* (callee, arguments, keywords) to (whether it worked, the result or a message). `self` is a capsule whose context is
 * the bridge, for as long as there is one. */
static PyObject *call_back(PyObject *self, PyObject *args)
{
    Bridge *bridge = PyCapsule_GetContext(self);
    PyObject *callee, *items, *keywords;
    if (!bridge)
        return PyErr_Format(PyExc_RuntimeError, "the compilation that this value belongs to has ended");
    if (!PyArg_ParseTuple(args, "OO!O!", &callee, &PyTuple_Type, &items, &PyTuple_Type, &keywords) ||
        !keep(bridge, Py_NewRef(args)))
        return NULL;
    naiad_value function, result = {0};
    naiad_tuple arguments;
    const char **texts = allocate(bridge, Py_SIZE(items), sizeof *texts);
    if (!texts || !unpack(bridge, callee, &function) || !unpack_tuple(bridge, items, Py_None, &arguments))
        return NULL;
    for (size_t i = 0; i < arguments.count; i++) {
        PyObject *keyword = PyTuple_GetItem(keywords, (Py_ssize_t)i);
        if (!keyword || !PyArg_Parse(keyword, "z", &texts[i]))
            return NULL;
    }
    naiad_answer outcome =
        naiad_translation_call(bridge->translation, &function, arguments.count, arguments.items, texts, &result);
    return Py_BuildValue("NN", PyBool_FromLong(outcome == NAIAD_ANSWERED), pack(&result));
}

static bool offer_call_back(PyObject *host, PyObject *capsule)
{
    static PyMethodDef method = {"call_back", call_back, METH_VARARGS, NULL};
    PyObject *function = PyCFunction_New(&method, capsule);
    bool is_set = function && PyObject_SetAttrString(host, "call_back", function) == 0;
    Py_XDECREF(function);
    return is_set;
}

naiad_kernel *create_kernel(naiad_runtime *runtime, naiad_definition definition, PyObject *host, PyObject *function,
                            PyObject *values)
{
    Bridge bridge = {host, PyList_New(0), NULL};
    PyObject *capsule = bridge.kept ? PyCapsule_New(host, NULL, NULL) : NULL;
    if (!keep(&bridge, capsule)) {
        Py_XDECREF(bridge.kept);
        return NULL;
    }
    PyCapsule_SetContext(capsule, &bridge);
    naiad_kernel *kernel = NULL;
    naiad_tuple parameters;
    if (offer_call_back(host, capsule) && unpack_function(function, &definition.function) &&
        unpack_tuple(&bridge, values, Py_None, &parameters)) {
        naiad_host callbacks = {sizeof callbacks, &bridge, resolve, attribute, call, operate, begin};
        definition.host = &callbacks;
        definition.values = parameters.items;
        definition.value_count = parameters.count;
        naiad_error *error = NULL;
        kernel = naiad_kernel_create(runtime, &definition, &error);
        if (!kernel)
            raise_error(error, false);
    }
    PyCapsule_SetContext(capsule, NULL);
    Py_DECREF(bridge.kept);
    return kernel;
}
