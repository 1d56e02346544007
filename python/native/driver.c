/* The driver's calls that _cuda.py needs, through the library's binding. They do not start the driver. */
#include "native.h"

#include <pthread.h>

#include "recipe/cuda_calls.h"

static Driver driver;

typedef union {
    int number;
    void *handle;
    CudaContext *context;
    unsigned long long address;
    float real;
} Result;

/* Makes the call, and says in `format` what it gave, as for Py_BuildValue. -1 if there is none of that name. */
static int dispatch(const char *name, const unsigned long long *given, Result *r, char *format)
{
#define NUMBER(i) ((int)given[i])
#define HANDLE(i) ((void *)(uintptr_t)given[i])
#define CALL(field, gives, ...) \
    if (!strcmp(name, #field)) \
        return *format = gives, driver.field ? driver.field(__VA_ARGS__) : DRIVER_MISSING;
    /* clang-format off */
    CALL(init,              0,   0)
    CALL(version,           'i', &r->number)
    CALL(card_count,        'i', &r->number)
    CALL(card,              'i', &r->number, NUMBER(0))
    CALL(card_attribute,    'i', &r->number, NUMBER(0), NUMBER(1))
    CALL(is_card_active,    'i', NUMBER(0), &(unsigned){0}, &r->number)
    CALL(current_context,   'K', &r->context)
    CALL(current_card,      'i', &r->number)
    CALL(pointer_attribute, 'i', &r->number, NUMBER(0), given[1])
    CALL(allocate,          'K', &r->address, given[0])
    CALL(release,           0,   given[0])
    CALL(fill,              0,   given[0], (unsigned)given[1], given[2], HANDLE(3))
    CALL(capture_status,    'i', HANDLE(0), &r->number)
    CALL(wait_for_stream,   0,   HANDLE(0))
    CALL(queue_wait,        0,   HANDLE(0), HANDLE(1), 0)
    CALL(create_event,      'K', &r->handle, (unsigned)given[0])
    CALL(destroy_event,     0,   HANDLE(0))
    CALL(record_event,      0,   HANDLE(0), HANDLE(1))
    CALL(wait_for_event,    0,   HANDLE(0))
    CALL(elapsed_time,      'f', &r->real, HANDLE(0), HANDLE(1))
    /* clang-format on */
    if (!strcmp(name, "wait_for_context"))
        return driver.wait_for_context ? driver.wait_for_context() : DRIVER_MISSING;
    return -1;
}

static void seek_driver(void)
{
    void *library = open_driver();
    if (library)
        bind_driver(&driver, library);
}

PyObject *call_driver(PyObject *Py_UNUSED(module), PyObject *args)
{
    static pthread_once_t sought = PTHREAD_ONCE_INIT;
    const char *name = NULL, *error = NULL;
    unsigned long long given[4] = {0};
    if (!PyArg_ParseTuple(args, "s|KKKK", &name, &given[0], &given[1], &given[2], &given[3]))
        return NULL;
    pthread_once(&sought, seek_driver);
    if (!driver.init)
        return PyErr_Format(PyExc_RuntimeError, "there is no CUDA driver: libcuda.so.1 cannot be loaded");

    Result result = {.address = 0};
    char format = 0;
    PyThreadState *thread = PyEval_SaveThread();
    int status = dispatch(name, given, &result, &format);
    PyEval_RestoreThread(thread);
    if (status < 0)
        return PyErr_Format(PyExc_ValueError, "the CUDA driver has no call '%s'", name);
    if (status)
        return PyErr_Format(PyExc_RuntimeError, "the CUDA driver's call '%s' failed with error %d (%s)", name, status,
                            driver.error_name && !driver.error_name(status, &error) ? error : "unknown");
    switch (format) {
    case 'i': return PyLong_FromLong(result.number);
    case 'K': return PyLong_FromUnsignedLongLong(result.address);
    case 'f': return PyFloat_FromDouble(result.real);
    default: Py_RETURN_NONE;
    }
}
