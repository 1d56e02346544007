/* The array protocols whose addresses Python code cannot read for itself. */
#include "native.h"

PyObject *buffer_address(PyObject *Py_UNUSED(module), PyObject *object)
{
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_STRIDED_RO) < 0)
        return NULL;
    PyObject *address = PyLong_FromVoidPtr(view.buf);
    PyBuffer_Release(&view);
    return address;
}

/* What a capsule named "dltensor" begins with. */
typedef struct {
    char *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL when dense */
    uint64_t byte_offset;
} DlpackTensor;

/* What a capsule named "dlpack_exchange_api" begins with. */
struct DlpackExchange {
    uint32_t major, minor;
    void *earlier, *allocate, *export_owned, *import_owned;
    int (*describe)(void *array, DlpackTensor *tensor); /* may be NULL */
};

enum { DLPACK_CPU = 1, DLPACK_CUDA = 2 };

const DlpackExchange *open_exchange(PyObject *capsule)
{
    const DlpackExchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    if (!exchange)
        PyErr_Clear();
    return exchange && exchange->major == 1 && exchange->describe ? exchange : NULL;
}

bool exchange_layout(const DlpackExchange *exchange, PyObject *array, Layout *layout)
{
    DlpackTensor tensor;
    if (exchange->describe(array, &tensor))
        return false;
    layout->device = tensor.device_type == DLPACK_CUDA  ? tensor.device_id
                     : tensor.device_type == DLPACK_CPU ? ON_HOST
                                                        : NOWHERE;
    layout->address = (uintptr_t)tensor.data + tensor.byte_offset;
    int64_t size = layout->item_size = (tensor.type_bits * tensor.type_lanes + 7) / 8;
    /* Up to bfloat16's code. Types of less than a byte pose as bytes. */
    bool is_plain = tensor.type_code <= 4 && tensor.type_lanes == 1 && size > 1 && size <= 8;
    layout->element = is_plain ? 9 * tensor.type_code + (int)size : 0;
    layout->span = extent_of(layout->address, tensor.rank, tensor.shape, tensor.strides, size, size);
    return true;
}

static PyObject *integer_tuple(const int64_t *values, int count)
{
    if (!values && count)
        Py_RETURN_NONE;
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        if (item)
            PyTuple_SetItem(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* The capsule is left unconsumed, so its own destructor releases the tensor. */
PyObject *read_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const DlpackTensor *tensor = PyCapsule_GetPointer(capsule, "dltensor");
    if (!tensor)
        return NULL;
    return Py_BuildValue("Nii(iii)NN", PyLong_FromVoidPtr(tensor->data + tensor->byte_offset), tensor->device_type,
                         tensor->device_id, tensor->type_code, tensor->type_bits, tensor->type_lanes,
                         integer_tuple(tensor->shape, tensor->rank), integer_tuple(tensor->strides, tensor->rank));
}
