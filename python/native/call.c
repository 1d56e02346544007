#include "call.h"

/* A key is a sequence of these tags, each followed by a word, and of the addresses of the variables' type names. */
enum { TAG_INTEGER, TAG_REAL, TAG_OBJECT, TAG_TUPLE, TAG_OPTION, TAG_DESCRIPTOR, TAG_ONE };

/* What hooks.adapt makes of a value. In step with naiad/_hooks.py. */
enum { ADAPTED_ARRAY, ADAPTED_NUMBER, ADAPTED_CONSTANT, ADAPTED_DESCRIPTOR };

/* A longer constant tuple is keyed as one object. */
enum { MAX_KEYED_ITEMS = 64 };
enum { MAX_DEPTH = 64 };

/* A call is too large for the stack, each page of which a hardened build would touch at every launch. */
static Call *swap_spare(Call *call)
{
#ifdef Py_GIL_DISABLED
    static Call *_Atomic spare;
    return atomic_exchange(&spare, call);
#else
    static Call *spare;
    Call *old = spare;
    spare = call;
    return old;
#endif
}

Call *call_begin(PyObject *identities)
{
    Call *call = swap_spare(NULL);
    if (!call)
        call = PyMem_Malloc(sizeof *call);
    if (!call)
        return (Call *)PyErr_NoMemory();
    call->identities = identities;
    call->parameter = call->host_parameter = NULL;
    call->reader = (QuickReader){0};
    call->device = NOWHERE;
    call->get_stream = call->other_streams = call->exports = NULL;
    call->host_count = 0;
    call->warmup_grid = NULL;
    call->is_warmup = call->must_wait = call->host_must_wait = call->several_devices = false;
    call->key[0] = generation;
    call->key_words = 1;
    call->argument_count = 0;
    call->depth = 0;
    return call;
}

void call_end(Call *call)
{
    Py_CLEAR(call->get_stream);
    Py_CLEAR(call->other_streams);
    Py_CLEAR(call->exports);
    Py_CLEAR(call->reader.entry);
    Call *surplus = swap_spare(call);
    if (surplus)
        PyMem_Free(surplus);
}

static bool too_many(void)
{
    PyErr_Format(PyExc_ValueError, "too many arguments: a launch takes at most %d values", MAX_ARGUMENTS);
    return false;
}

/* ---- Constants ---- */

static bool add_word(Call *call, uint64_t word)
{
    if (call->key_words == MAX_KEY_WORDS)
        return too_many();
    call->key[call->key_words++] = word;
    return true;
}

static bool add_tagged(Call *call, int tag, uint64_t word)
{
    return add_word(call, (uint64_t)tag) && add_word(call, word);
}

/* The one object that stands for all those of the same type and value. Returns a borrowed reference. */
static PyObject *identity(Call *call, PyObject *object)
{
    if (PyUnicode_CheckExact(object) || PyType_Check(object))
        return set_default(call->identities, object, object);
    PyObject *pair = PyType_GetSlot(Py_TYPE(object), Py_tp_hash) == PyObject_HashNotImplemented
                         ? NULL
                         : PyTuple_Pack(2, (PyObject *)Py_TYPE(object), object);
    PyObject *found = pair ? set_default(call->identities, pair, pair) : NULL;
    if (!found) { /* it cannot be hashed, so its text has to do */
        PyErr_Clear();
        replace(&pair, Py_BuildValue("ON", Py_TYPE(object), PyObject_Repr(object)));
        found = pair ? set_default(call->identities, pair, pair) : NULL;
    }
    Py_XDECREF(pair);
    return found;
}

static bool add_identity(Call *call, int tag, PyObject *object)
{
    PyObject *found = identity(call, object);
    return found && add_tagged(call, tag, (uintptr_t)found);
}

/* The caller lowers `depth` again after the items. */
static bool enter_tuple(Call *call, PyObject *tuple, Py_ssize_t count)
{
    if (++call->depth > MAX_DEPTH) {
        PyErr_Format(PyExc_ValueError, "an argument is nested too deeply: the limit is %d levels", MAX_DEPTH);
        return false;
    }
    return add_tagged(call, TAG_TUPLE, (uint64_t)count) &&
           (PyTuple_CheckExact(tuple) || add_identity(call, TAG_OBJECT, (PyObject *)Py_TYPE(tuple)));
}

static bool add_constant(Call *call, PyObject *value);

static bool add_constant_items(Call *call, PyObject *sequence)
{
    PyObject *items = snapshot(sequence);
    if (!items)
        return false;
    bool added = enter_tuple(call, sequence, Py_SIZE(items));
    for (Py_ssize_t i = 0; added && i < Py_SIZE(items); i++)
        added = add_constant(call, PyTuple_GetItem(items, i));
    call->depth--;
    Py_DECREF(items);
    return added;
}

static bool add_constant(Call *call, PyObject *value)
{
    if (PyLong_CheckExact(value)) {
        int overflow;
        long long integer = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (!overflow)
            return add_tagged(call, TAG_INTEGER, (uint64_t)integer);
    } else if (value == Py_None || PyBool_Check(value)) {
        return add_tagged(call, TAG_OBJECT, (uintptr_t)value);
    } else if (PyFloat_Check(value)) {
        naiad_argument bits = {.real = PyFloat_AsDouble(value)};
        return add_tagged(call, TAG_REAL, bits.address);
    } else if ((PyTuple_Check(value) || PyList_Check(value)) && Py_SIZE(value) <= MAX_KEYED_ITEMS) {
        return add_constant_items(call, value);
    } else if (Py_IS_TYPE(value, (PyTypeObject *)hooks.constexpr)) {
        PyObject *inner = PyObject_GetAttr(value, names.value);
        bool added = inner && add_constant(call, inner);
        Py_XDECREF(inner);
        return added;
    }
    return add_identity(call, TAG_OBJECT, value);
}

static bool read_constant(Call *call, PyObject *value, PyObject **description)
{
    if (!add_constant(call, value))
        return false;
    if (description)
        *description = Py_NewRef(value);
    return true;
}

bool call_read_option(Call *call, PyObject *name, PyObject *value)
{
    return add_identity(call, TAG_OPTION, name) && add_constant(call, value);
}

/* ---- Variables ---- */

bool call_key_ones(Call *call)
{
    for (size_t i = 0; i < call->argument_count; i++)
        if (call->arguments[i].integer == 1 && !add_tagged(call, TAG_ONE, i))
            return false;
    return true;
}

static bool add_argument(Call *call, naiad_argument argument)
{
    if (call->argument_count == MAX_ARGUMENTS)
        return too_many();
    call->buffers[call->argument_count] = call->spans[call->argument_count] = (naiad_buffer){0};
    call->arguments[call->argument_count++] = argument;
    return true;
}

/* `type` must live as long as the launcher's cache. */
static bool add_variable(Call *call, PyObject *type, naiad_argument argument, PyObject **description)
{
    if (!add_word(call, (uintptr_t)type) || !add_argument(call, argument))
        return false;
    if (description)
        *description = call_with(hooks.Variable, type);
    return !description || *description;
}

static bool mismatch(const Call *call, const char *given)
{
    PyErr_Format(PyExc_TypeError, "argument '%U' is declared as %U, but was given %s", call->parameter->name,
                 call->parameter->type, given);
    return false;
}

static bool out_of_range(const Call *call, PyObject *value)
{
    const Parameter *parameter = call->parameter;
    PyErr_Format(PyExc_OverflowError, "argument '%U' is %S, which does not fit in %V", parameter->name, value,
                 parameter->role == ROLE_INFERRED ? NULL : parameter->type, "64 bits");
    return false;
}

/* A signed type also takes the values of its unsigned twin, and the reverse: callers pass bit patterns either way. */
static bool fits(int64_t value, int bits)
{
    return bits == 64 || (value >= -(INT64_C(1) << (bits - 1)) && value < INT64_C(1) << bits);
}

static int64_t wrap(int64_t value, const Parameter *parameter)
{
    int spare = 64 - parameter->bits;
    uint64_t raised = (uint64_t)value << spare;
    return parameter->role == ROLE_SIGNED ? (int64_t)raised >> spare : (int64_t)(raised >> spare);
}

static bool read_real(Call *call, PyObject *value, PyObject **description)
{
    const Parameter *parameter = call->parameter;
    if (parameter->role != ROLE_INFERRED && parameter->role != ROLE_REAL)
        return mismatch(call, "a float");
    naiad_argument argument = {.real = PyFloat_AsDouble(value)};
    if (argument.real == -1 && PyErr_Occurred())
        return false;
    return add_variable(call, parameter->role == ROLE_REAL ? parameter->type : names.fp32, argument, description);
}

static bool read_integer(Call *call, PyObject *value, PyObject **description)
{
    const Parameter *parameter = call->parameter;
    if (parameter->role == ROLE_REAL)
        return read_real(call, value, description);
    int overflow;
    naiad_argument argument = {.integer = PyLong_AsLongLongAndOverflow(value, &overflow)};
    if (overflow) {
        argument.address = PyLong_AsUnsignedLongLong(value);
        if (PyErr_Occurred() || (parameter->role != ROLE_INFERRED && parameter->bits < 64))
            return out_of_range(call, value);
    }
    if (parameter->role == ROLE_INFERRED) {
        PyObject *type = argument.integer == (int32_t)argument.integer ? names.i32 : names.i64;
        return add_variable(call, PyBool_Check(value) ? names.i1 : overflow ? names.u64 : type, argument, description);
    }
    if (parameter->bits == 1)
        argument.integer = argument.integer != 0;
    if (!fits(argument.integer, parameter->bits))
        return out_of_range(call, value);
    argument.integer = wrap(argument.integer, parameter);
    return add_variable(call, parameter->type, argument, description);
}

/* ---- Arrays ---- */

typedef struct {
    uint64_t address;
    PyObject *type;
    int device;
    PyObject *get_stream;
    int must_wait;
    naiad_buffer storage, span;
} Array;

/* Takes the reference to `item`, which may be NULL with an exception set. */
static bool append_to(PyObject **list, PyObject *item)
{
    if (item && !*list)
        *list = PyList_New(0);
    bool appended = item && *list && PyList_Append(*list, item) == 0;
    Py_XDECREF(item);
    return appended;
}

static bool note_placement(Call *call, const Array *array)
{
    if (array->device == ON_HOST) {
        if (call->device == NOWHERE)
            call->device = ON_HOST;
        if (!call->host_parameter && array->address)
            call->host_parameter = call->parameter;
        call->host_addresses[call->host_count] = (const void *)(uintptr_t)array->address;
        call->host_count += array->address != 0;
        call->host_must_wait |= array->must_wait;
    }
    if (array->device < 0)
        return true;
    if (call->device < 0) {
        call->device = array->device;
        call->get_stream = Py_NewRef(array->get_stream);
    }
    call->must_wait |= array->must_wait;
    call->several_devices |= array->device != call->device;
    /* A stream that an array names counts even if the caller gives the launch another. */
    return (array->get_stream == call->get_stream && !PyLong_CheckExact(array->get_stream)) ||
           append_to(&call->other_streams, Py_BuildValue("iO", array->device, array->get_stream));
}

static bool add_array(Call *call, const Array *array, PyObject **description)
{
    const Parameter *parameter = call->parameter;
    if (parameter->role != ROLE_INFERRED && parameter->role != ROLE_POINTER)
        return mismatch(call, "an array");
    if (!note_placement(call, array) ||
        !add_variable(call, parameter->role == ROLE_POINTER ? parameter->type : array->type,
                      (naiad_argument){.address = array->address}, description))
        return false;
    call->buffers[call->argument_count - 1] = array->storage;
    call->spans[call->argument_count - 1] = array->span;
    return true;
}

/* Take the reference to an integer, or NULL. Any failure gives -1. */
static int64_t take_integer(PyObject *object)
{
    int64_t integer = object ? PyLong_AsLongLong(object) : -1;
    Py_XDECREF(object);
    return integer;
}

static bool read_storage(PyObject *tensor, naiad_buffer *buffer)
{
    PyObject *storage = call_method(tensor, names.untyped_storage);
    int64_t begin = storage ? take_integer(call_method(storage, names.data_ptr)) : -1;
    int64_t bytes = begin >= 0 ? take_integer(call_method(storage, names.nbytes)) : -1;
    Py_XDECREF(storage);
    *buffer = (naiad_buffer){(const void *)(uintptr_t)begin, (size_t)bytes};
    return bytes >= 0;
}

static int read_device(PyObject *tensor)
{
    int device = (int)take_integer(call_method(tensor, names.get_device));
    if (device >= 0)
        return device;
    PyObject *is_cpu = PyErr_Occurred() ? NULL : PyObject_GetAttr(tensor, names.is_cpu);
    Py_XDECREF(is_cpu);
    return is_cpu == Py_True ? ON_HOST : NOWHERE;
}

static bool read_layout(PyObject *tensor, Layout *layout)
{
    int device = read_device(tensor);
    int64_t address = device == NOWHERE ? -1 : take_integer(call_method(tensor, names.data_ptr));
    int64_t size = address >= 0 ? take_integer(call_method(tensor, names.element_size)) : -1;
    PyObject *shape = size >= 0 ? PyObject_GetAttr(tensor, names.shape) : NULL;
    PyObject *strides = shape ? call_method(tensor, names.stride) : NULL;
    *layout = (Layout){.device = device, .address = (uint64_t)address, .item_size = size};
    bool read = strides && read_extent(layout->address, shape, strides, size, size, &layout->span);
    Py_XDECREF(shape);
    Py_XDECREF(strides);
    return read;
}

/* Borrowed from `types`, which never drops one. */
static PyObject *read_pointer_type(PyObject *tensor, PyObject *types, int element)
{
    static PyObject *_Atomic known[ELEMENT_KINDS];
    PyObject *type = known[element];
    if (type)
        return type;
    PyObject *dtype = PyObject_GetAttr(tensor, names.dtype);
    type = dtype ? PyDict_GetItemWithError(types, dtype) : NULL;
    Py_XDECREF(dtype);
    if (element)
        known[element] = type;
    return type;
}

/* Whether the class has a reader, which is then the call's. */
static bool find_reader(Call *call, PyTypeObject *kind)
{
    QuickReader *reader = &call->reader;
    if (kind == reader->kind)
        return true;
    PyObject *entry = dictionary_item(hooks.quick_arrays, (PyObject *)kind);
    if (!entry) {
        PyErr_Clear();
        return false;
    }
    PyObject *capsule = PyTuple_GetItem(entry, 2);
    Py_XDECREF(reader->entry);
    *reader = (QuickReader){kind, entry, PyTuple_GetItem(entry, 0), PyTuple_GetItem(entry, 1),
                            capsule == Py_None ? NULL : open_exchange(capsule)};
    return true;
}

/* A tensor, read by a few calls into its library. Anything unusual is left to hooks.adapt to explain. */
static bool read_quickly(PyObject *value, const QuickReader *reader, Array *array)
{
    Layout layout = {0};
    bool read = reader->exchange ? exchange_layout(reader->exchange, value, &layout) : read_layout(value, &layout);
    *array = (Array){.device = layout.device, .get_stream = reader->get_stream};
    bool is_placed = read && (array->device == ON_HOST || (array->device >= 0 && array->get_stream != Py_None));
    array->type = is_placed ? read_pointer_type(value, reader->types, layout.element) : NULL;
    read = array->type;
    array->address = layout.span.bytes ? layout.address : 0; /* as data_ptr has it */
    if (layout.span.bytes > (size_t)layout.item_size)        /* as _span in naiad/_arrays.py */
        array->span = layout.span;
    if (read && (array->device == ON_HOST || (array->address && !array->span.begin)))
        read = read_storage(value, &array->storage);
    if (!read)
        PyErr_Clear();
    return read;
}

static bool read_adapted_array(Call *call, PyObject *fields, PyObject **description)
{
    Array array;
    unsigned long long begin, span_begin;
    Py_ssize_t bytes, span_bytes;
    PyObject *export;
    if (!PyArg_ParseTuple(fields, "KUiOpKn(Kn)O", &array.address, &array.type, &array.device, &array.get_stream,
                          &array.must_wait, &begin, &bytes, &span_begin, &span_bytes, &export))
        return false;
    if (export != Py_None && !append_to(&call->exports, Py_NewRef(export)))
        return false;
    array.storage = (naiad_buffer){(const void *)(uintptr_t)begin, (size_t)bytes};
    array.span = (naiad_buffer){(const void *)(uintptr_t)span_begin, (size_t)span_bytes};
    array.type = identity(call, array.type);
    return array.type && add_array(call, &array, description);
}

static bool read_descriptor(Call *call, PyObject *fields, PyObject **description)
{
    PyObject *base, *sizes, *layout, *variable = NULL;
    if (!PyArg_ParseTuple(fields, "OO!O", &base, &PyTuple_Type, &sizes, &layout) ||
        !add_identity(call, TAG_DESCRIPTOR, layout) || !read_adapted_array(call, base, description ? &variable : NULL))
        return false;
    bool added = true;
    for (Py_ssize_t i = 0; added && i < Py_SIZE(sizes); i++) {
        naiad_argument size = {.integer = PyLong_AsLongLong(PyTuple_GetItem(sizes, i))};
        added = !PyErr_Occurred() && add_argument(call, size);
    }
    if (added && description) {
        *description = PyObject_CallFunctionObjArgs(hooks.Descriptor, variable, layout, NULL);
        added = *description;
    }
    Py_XDECREF(variable);
    return added;
}

/* ---- Any value ---- */

static bool read_value(Call *call, PyObject *value, PyObject **description);

static bool read_tuple(Call *call, PyObject *tuple, PyObject **description)
{
    if (!enter_tuple(call, tuple, Py_SIZE(tuple)))
        return false;
    PyObject *items = description ? PyTuple_New(Py_SIZE(tuple)) : NULL;
    bool read = !description || items;
    for (Py_ssize_t i = 0; read && i < Py_SIZE(tuple); i++) {
        PyObject *item = NULL;
        read = read_value(call, PyTuple_GetItem(tuple, i), items ? &item : NULL);
        if (item)
            PyTuple_SetItem(items, i, item);
    }
    call->depth--;
    if (read && description) {
        *description = PyObject_CallFunctionObjArgs(hooks.rebuild_tuple, tuple, items, NULL);
        read = *description;
    }
    Py_XDECREF(items);
    return read;
}

static bool read_adapted(Call *call, PyObject *value, PyObject **description)
{
    PyObject *adapted = PyObject_CallFunctionObjArgs(hooks.adapt, call->parameter->name, value, NULL);
    int kind;
    PyObject *payload;
    bool read = adapted && PyArg_ParseTuple(adapted, "iO", &kind, &payload);
    if (read && kind == ADAPTED_ARRAY)
        read = read_adapted_array(call, payload, description);
    else if (read && kind == ADAPTED_NUMBER)
        read = read_value(call, payload, description);
    else if (read && kind == ADAPTED_CONSTANT)
        read = read_constant(call, payload, description);
    else if (read)
        read = read_descriptor(call, payload, description);
    Py_XDECREF(adapted);
    return read;
}

static bool read_value(Call *call, PyObject *value, PyObject **description)
{
    unsigned long flags = Py_TYPE(value) == call->reader.kind ? 0
                          : PyLong_CheckExact(value)          ? Py_TPFLAGS_LONG_SUBCLASS
                                                              : PyType_GetFlags(Py_TYPE(value));
    if (flags & Py_TPFLAGS_LONG_SUBCLASS)
        return read_integer(call, value, description);
    if (value == Py_None)
        return read_constant(call, value, description);
    if (flags & Py_TPFLAGS_TUPLE_SUBCLASS)
        return read_tuple(call, value, description);
    Array array;
    if (!PyFloat_CheckExact(value) && find_reader(call, Py_TYPE(value)) && read_quickly(value, &call->reader, &array))
        return add_array(call, &array, description);
    if (PyFloat_Check(value))
        return read_real(call, value, description);
    return read_adapted(call, value, description);
}

bool call_read(Call *call, const Parameter *parameter, PyObject *value, PyObject **description)
{
    call->parameter = parameter;
    if (parameter->role == ROLE_CONSTANT)
        return read_constant(call, value, description);
    return read_value(call, parameter->role == ROLE_IGNORED ? Py_None : value, description);
}
