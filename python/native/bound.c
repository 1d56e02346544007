/* What `launcher[grid]` gives. One is made for each launch, so it is a single small object that takes vectorcalls. */
#include "native.h"

#include <stddef.h>
#include <structmember.h>

/* The stable ABI names this flag from 3.12 on. It has meant the same since 3.8. */
#ifndef Py_TPFLAGS_HAVE_VECTORCALL
#define Py_TPFLAGS_HAVE_VECTORCALL (1UL << 11)
#endif

typedef struct {
    PyObject_HEAD PyObject *launcher, *grid;
    PyObject *(*vectorcall)(PyObject *self, PyObject *const *values, size_t count, PyObject *keywords);
} Bound;

/* The count's top bit is a flag. */
static PyObject *bound_vectorcall(PyObject *object, PyObject *const *values, size_t count, PyObject *keywords)
{
    const Bound *self = (Bound *)object;
    return launch_over_grid(self->launcher, self->grid, values, (Py_ssize_t)(count & SIZE_MAX >> 1), keywords);
}

/* Reached only through `__call__`. */
static PyObject *bound_call(PyObject *self, PyObject *args, PyObject *kwargs)
{
    return PyObject_Call(self, args, kwargs);
}

PyObject *bind_grid(PyObject *launcher, PyObject *grid)
{
    Bound *self = PyObject_GC_New(Bound, bound_type);
    if (!self)
        return NULL;
    self->launcher = Py_NewRef(launcher);
    self->grid = Py_NewRef(grid);
    self->vectorcall = bound_vectorcall;
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

static int bound_traverse(PyObject *object, visitproc visit, void *arg)
{
    Py_VISIT((PyObject *)Py_TYPE(object));
    Py_VISIT(((Bound *)object)->launcher);
    Py_VISIT(((Bound *)object)->grid);
    return 0;
}

static void bound_dealloc(PyObject *object)
{
    PyObject_GC_UnTrack(object);
    Py_DECREF(((Bound *)object)->launcher);
    Py_DECREF(((Bound *)object)->grid);
    free_instance(object);
}

static PyMemberDef bound_members[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Bound, vectorcall), READONLY, NULL},
                                      {0}};

static PyType_Slot bound_slots[] = {
    {Py_tp_call, bound_call},
    {Py_tp_traverse, bound_traverse},
    {Py_tp_dealloc, bound_dealloc},
    {Py_tp_members, bound_members},
    {0},
};

PyType_Spec bound_spec = {"naiad._native.Bound", sizeof(Bound), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                              Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                          bound_slots};
PyTypeObject *bound_type;
