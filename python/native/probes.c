/* The checking interpreter's probes, passed on to Python. */
#include "native.h"

bool call_probe(void *function, int number, size_t count, const naiad_buffer *tiles)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *contents = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; contents && i < count; i++) {
        PyObject *bytes = PyBytes_FromStringAndSize(tiles[i].begin, (Py_ssize_t)tiles[i].bytes);
        if (bytes)
            PyTuple_SetItem(contents, (Py_ssize_t)i, bytes);
        else
            Py_CLEAR(contents);
    }
    PyObject *result = PyObject_CallFunction(function, "iN", number, contents);
    bool goes_on = result != NULL;
    Py_XDECREF(result);
    PyGILState_Release(state);
    return goes_on;
}
