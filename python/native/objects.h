/* Conveniences of Python's C interface that its stable ABI lacks, and what differs where there is no GIL. There another
 * thread may change a list or a dictionary at any instant, so nothing is borrowed from one that drops its items. */
#ifndef NAIAD_PYTHON_OBJECTS_H
#define NAIAD_PYTHON_OBJECTS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

/* Between these, no other thread is between them for the same object. Like the GIL, they let go while Python waits. */
#ifdef Py_GIL_DISABLED
#define BEGIN_EXCLUSIVE(object) Py_BEGIN_CRITICAL_SECTION(object)
#define END_EXCLUSIVE() Py_END_CRITICAL_SECTION()
#else
#define BEGIN_EXCLUSIVE(object) {
#define END_EXCLUSIVE() }
#endif

/* Takes the reference to `value`. Either may be NULL. */
static inline void replace(PyObject **place, PyObject *value)
{
    PyObject *old = *place;
    *place = value;
    Py_XDECREF(old);
}

/* A tuple itself, or one with a list's present items. */
static inline PyObject *snapshot(PyObject *sequence)
{
    return PyTuple_CheckExact(sequence) || PyTuple_Check(sequence) ? Py_NewRef(sequence) : PyList_AsTuple(sequence);
}

/* NULL, with no exception, past the end. */
static inline PyObject *list_item(PyObject *list, Py_ssize_t index)
{
#ifdef Py_GIL_DISABLED
    if (index >= PyList_GET_SIZE(list))
        return NULL;
    PyObject *item = PyList_GetItemRef(list, index);
    if (!item)
        PyErr_Clear();
    return item;
#else
    return index < Py_SIZE(list) ? Py_NewRef(PyList_GetItem(list, index)) : NULL;
#endif
}

/* NULL if there is no such item, or with an exception set. */
static inline PyObject *dictionary_item(PyObject *dictionary, PyObject *key)
{
#ifdef Py_GIL_DISABLED
    PyObject *item = NULL;
    PyDict_GetItemRef(dictionary, key, &item);
    return item;
#else
    return Py_XNewRef(PyDict_GetItemWithError(dictionary, key));
#endif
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
#ifdef Py_GIL_DISABLED
    return found || PyErr_Occurred() ? found : PyDict_SetDefault(dictionary, key, value);
#else
    return found || PyErr_Occurred() || PyDict_SetItem(dictionary, key, value) < 0 ? found : value;
#endif
}

/* The end of a heap type's tp_dealloc. */
static inline void free_instance(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    PyObject_GC_Del(object);
    Py_DECREF((PyObject *)type);
}

#endif
