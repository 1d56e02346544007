/* Conveniences of Python's C interface that its stable ABI lacks. */
#ifndef NAIAD_PYTHON_OBJECTS_H
#define NAIAD_PYTHON_OBJECTS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <string.h>

/* Takes the reference to `value`. Either may be NULL. */
static inline void replace(PyObject **place, PyObject *value)
{
    PyObject *old = *place;
    *place = value;
    Py_XDECREF(old);
}

/* Of a tuple or a list. Returns a borrowed reference. */
static inline PyObject *item_of(PyObject *sequence, Py_ssize_t index)
{
    return PyTuple_Check(sequence) ? PyTuple_GetItem(sequence, index) : PyList_GetItem(sequence, index);
}

static inline PyObject *call_method(PyObject *object, PyObject *name)
{
    return PyObject_CallMethodObjArgs(object, name, NULL);
}

static inline PyObject *call_with(PyObject *function, PyObject *argument)
{
    return PyObject_CallFunctionObjArgs(function, argument, NULL);
}

static inline PyObject *tuple_of(PyObject *const *items, Py_ssize_t count)
{
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(items[i]));
    return tuple;
}

/* `keywords` may be NULL. */
static inline PyObject *call_on(PyObject *function, PyObject *const *values, Py_ssize_t count, PyObject *keywords)
{
    PyObject *tuple = tuple_of(values, count), *result = tuple ? PyObject_Call(function, tuple, keywords) : NULL;
    Py_XDECREF(tuple);
    return result;
}

static inline const char *utf8_of(PyObject *text)
{
    return PyUnicode_AsUTF8AndSize(text, NULL);
}

/* Returns a borrowed reference. */
static inline PyObject *set_default(PyObject *dictionary, PyObject *key, PyObject *value)
{
    PyObject *found = PyDict_GetItemWithError(dictionary, key);
    return found || PyErr_Occurred() || PyDict_SetItem(dictionary, key, value) < 0 ? found : value;
}

/* The end of a heap type's tp_dealloc. */
static inline void free_instance(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    PyObject_GC_Del(object);
    Py_DECREF((PyObject *)type);
}

#endif
