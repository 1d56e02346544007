/* Reading the Python values of one launch. A single walk gives the key that selects a translation, the arguments
 * for the library, and the place where the kernel must run. */
#ifndef NAIAD_PYTHON_CALL_H
#define NAIAD_PYTHON_CALL_H

#include "native.h"

/* How a parameter takes its value. In step with Role in naiad/_parameters.py. */
typedef enum {
    ROLE_INFERRED, /* by the value's own type */
    ROLE_CONSTANT,
    ROLE_IGNORED, /* a constant of a kernel that is already compiled */
    ROLE_POINTER,
    ROLE_SIGNED,
    ROLE_UNSIGNED,
    ROLE_REAL,
} Role;

typedef struct {
    PyObject *name;
    PyObject *type;     /* the declared one, for the roles from ROLE_POINTER on */
    PyObject *fallback; /* the default, or NULL */
    Role role;
    int bits;       /* of a declared integer */
    bool is_option; /* named like a launch option, so that its keyword sets both */
} Parameter;

/* An entry of hooks.quick_arrays. */
typedef struct {
    const PyTypeObject *kind;
    PyObject *entry; /* owned, and it owns the rest */
    PyObject *types, *get_stream;
    const DlpackExchange *exchange; /* or NULL */
} QuickReader;

enum { MAX_ARGUMENTS = 1024, MAX_KEY_WORDS = 4096 };

typedef struct {
    PyObject *identities;       /* keeps alive the objects whose addresses are in keys */
    const Parameter *parameter; /* the one being read */
    int depth;                  /* of tuples within it */
    bool is_warmup;
    const int64_t *warmup_grid; /* NULL unless a warm-up has named one */
    QuickReader reader;         /* the latest, for the next array is likely to be of the same class */

    int device;              /* of the first array on a card; else ON_HOST if there is any array */
    PyObject *get_stream;    /* owned: that array's stream, as in naiad/_arrays.py */
    PyObject *other_streams; /* owned: NULL, or a list of (device, get_stream) that the launch must be ordered with */
    PyObject *exports;       /* owned: NULL, or a list of what keeps arrays' memory alive */
    bool must_wait;          /* an array on a card belongs to a library that cannot be ordered by streams */
    bool host_must_wait;     /* so does one on the host */
    bool several_devices;
    const Parameter *host_parameter; /* the first that holds an array in host memory */
    size_t host_count;
    const void *host_addresses[MAX_ARGUMENTS + 1];

    PyObject *bound[MAX_ARGUMENTS]; /* each parameter's value */
    size_t key_words, argument_count;
    uint64_t key[MAX_KEY_WORDS];
    naiad_argument arguments[MAX_ARGUMENTS];
    naiad_buffer buffers[MAX_ARGUMENTS], spans[MAX_ARGUMENTS];
} Call;

/* NULL with an exception set. Ending a call frees it. */
Call *call_begin(PyObject *identities);
void call_end(Call *call);

/* These return false with an exception set. Unless `description` is NULL, it receives the value as translation needs
 * it: with a Variable or Descriptor in place of whatever is given at launch. */
bool call_read(Call *call, const Parameter *parameter, PyObject *value, PyObject **description);
bool call_read_option(Call *call, PyObject *name, PyObject *value);
/* Add to the key which of the arguments that were read are 1. */
bool call_key_ones(Call *call);

/* The stream of a call on a card: `given`, or if that is NULL the caller's current one. */
bool call_stream(const Call *call, PyObject *given, void **stream);

/* Compile for the call's place and, unless `options` is NULL, launch there. `stream` is NULL for the caller's current
 * one. Returns the CompiledKernel, or None if a hook forbade compiling it. */
PyObject *call_run(Call *call, Kernel *kernel, PyObject *stream, naiad_launch_options *options);

#endif
