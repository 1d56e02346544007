/* The memory that an array's shape and strides reach. */
#include "native.h"

enum { MAX_RANK = 64 };

naiad_buffer extent_of(uint64_t address, int rank, const int64_t *shape, const int64_t *strides, int64_t unit,
                       int64_t item_size)
{
    /* Doubles cannot overflow, and are exact for any array that fits in memory. */
    double below = 0, above = 0, items = 1;
    for (int i = 0; i < rank; i++) {
        double reach = strides ? (double)(shape[i] - 1) * (double)strides[i] * (double)unit : 0;
        *(reach < 0 ? &below : &above) += reach;
        items *= (double)shape[i];
    }
    double bytes = strides && items ? above - below + (double)item_size : items * (double)item_size;
    if (!items)
        below = 0;
    if (bytes < 0 || bytes > 0x1p52 || -below > (double)address)
        return (naiad_buffer){0};
    return (naiad_buffer){(const void *)(uintptr_t)(address - (uint64_t)-below), (size_t)bytes};
}

/* Returns the count, or -1 with an exception set. */
static int read_integers(PyObject *object, int64_t *integers)
{
    PyObject *items = PyTuple_Check(object) ? Py_NewRef(object) : PySequence_Tuple(object);
    Py_ssize_t count = items ? Py_SIZE(items) : -1;
    if (count > MAX_RANK)
        PyErr_Format(PyExc_ValueError, "an array may have at most %d dimensions", MAX_RANK);
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++)
        integers[i] = PyLong_AsLongLong(PyTuple_GetItem(items, i));
    Py_XDECREF(items);
    return PyErr_Occurred() ? -1 : (int)count;
}

bool read_extent(uint64_t address, PyObject *shape, PyObject *strides, int64_t unit, int64_t item_size,
                 naiad_buffer *extent)
{
    int64_t lengths[MAX_RANK], steps[MAX_RANK];
    int rank = read_integers(shape, lengths);
    if (rank >= 0 && strides != Py_None && read_integers(strides, steps) != rank && !PyErr_Occurred())
        PyErr_SetString(PyExc_ValueError, "an array's shape and strides must have one length");
    if (PyErr_Occurred())
        return false;
    *extent = extent_of(address, rank, lengths, strides == Py_None ? NULL : steps, unit, item_size);
    return true;
}

PyObject *array_extent(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long address;
    PyObject *shape, *strides;
    long long item_size, unit = 1;
    naiad_buffer extent;
    if (!PyArg_ParseTuple(args, "KOOL|L", &address, &shape, &strides, &item_size, &unit) ||
        !read_extent(address, shape, strides, unit, item_size, &extent))
        return NULL;
    return Py_BuildValue("Kn", (unsigned long long)(uintptr_t)extent.begin, (Py_ssize_t)extent.bytes);
}
