/* Carrying entries of the disk cache to another machine: which the process has used, and which it has been given. */
#include "native.h"

#include <stdlib.h>

typedef struct Use {
    struct Use *earlier;
    naiad_runtime *runtime;
    char name[];
} Use;

static atomic_bool notes_uses;
static Use *_Atomic latest_use;

/* The library calls this on any thread, and perhaps under a lock, so it cannot wait for Python. */
void note_entry(void *runtime_place, const char *name)
{
    size_t size = strlen(name) + 1;
    Use *use = notes_uses ? malloc(sizeof *use + size) : NULL;
    if (!use)
        return;
    use->earlier = latest_use;
    use->runtime = *(naiad_runtime **)runtime_place;
    memcpy(use->name, name, size);
    while (!atomic_compare_exchange_weak(&latest_use, &use->earlier, use))
        continue;
}

PyObject *note_cache_entries(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    notes_uses = true;
    Py_RETURN_NONE;
}

static bool export_entry(PyObject *entries, const Use *use)
{
    if (PyDict_GetItemString(entries, use->name))
        return true;
    size_t size = 0;
    char *contents = naiad_cache_export(use->runtime, use->name, &size);
    if (!contents)
        return true;
    PyObject *bytes = PyBytes_FromStringAndSize(contents, (Py_ssize_t)size);
    bool added = bytes && PyDict_SetItemString(entries, use->name, bytes) == 0;
    Py_XDECREF(bytes);
    naiad_text_free(contents);
    return added;
}

PyObject *take_cache_entries(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    PyObject *entries = PyDict_New();
    for (Use *use = atomic_exchange(&latest_use, NULL), *earlier; use; use = earlier) {
        earlier = use->earlier;
        if (entries && !export_entry(entries, use))
            Py_CLEAR(entries);
        free(use);
    }
    return entries;
}

static bool import_entry(naiad_runtime *runtime, PyObject *entry)
{
    const char *name, *contents;
    Py_ssize_t size;
    naiad_error *error = NULL;
    return PyArg_ParseTuple(entry, "sy#", &name, &contents, &size) &&
           (naiad_cache_import(runtime, name, contents, (size_t)size, &error) || raise_error(error, false));
}

PyObject *give_cache_entry(PyObject *Py_UNUSED(module), PyObject *entry)
{
    naiad_runtime *runtime = current_runtime();
    if (!runtime || !import_entry(runtime, entry) || PySet_Add(hooks.given_entries, entry) < 0)
        return NULL;
    Py_RETURN_NONE;
}

bool import_given_entries(naiad_runtime *runtime)
{
    PyObject *entries = PySequence_List(hooks.given_entries);
    bool imported = entries;
    for (Py_ssize_t i = 0; imported && i < Py_SIZE(entries); i++)
        imported = import_entry(runtime, PyList_GetItem(entries, i));
    Py_XDECREF(entries);
    return imported;
}
