/* Running a call where its arrays are: on their card and stream, or on the host as the environment says. */
#include "call.h"

#include <stdlib.h>

/* A launch blocks when the card's queue is full, and throughout on the host. */
static bool launch_variant(naiad_variant *variant, const Call *call, const naiad_launch_options *options,
                           naiad_error **error)
{
    PyThreadState *thread = PyEval_SaveThread();
    bool launched = naiad_launch(variant, call->arguments, options, error);
    PyEval_RestoreThread(thread);
    return launched;
}

static PyObject *run_on_target(Kernel *kernel, naiad_target target, const Call *call,
                               const naiad_launch_options *options, naiad_error **error)
{
    naiad_variant *variant;
    naiad_kernel *handle =
        naiad_kernel_select(kernel->handle, target, call->arguments, call->buffers, call->spans, error);
    const int64_t *grid = options ? options->grid : call->warmup_grid;
    PyObject *compiled =
        handle ? kernel_select(kernel, handle, target, call->arguments, grid, call->is_warmup, &variant) : NULL;
    if (!compiled || compiled == Py_None)
        return compiled;
    if (options ? !launch_variant(variant, call, options, error)
                : call->warmup_grid && !prepare_variant(variant, call->arguments, call->warmup_grid))
        Py_CLEAR(compiled);
    return compiled;
}

/* As naiad/knobs.py reads a flag. */
static bool is_set(const char *variable)
{
    static const char *const truths[] = {"1", "true", "on", "y", "yes", NULL};
    const char *value = getenv(variable);
    for (const char *const *truth = truths; value && *truth; truth++)
        if (PyOS_stricmp(value, *truth) == 0)
            return true;
    return false;
}

static bool read_host_target(naiad_target *target)
{
    const char *name = getenv("NAIAD_TARGET");
    bool interprets = is_set("TRITON_INTERPRET");
    *target = interprets ? NAIAD_TARGET_CHECK : NAIAD_TARGET_CPU;
    if (!name || !*name || interprets)
        return true;
    if (naiad_target_parse(name, target, NULL) && *target != NAIAD_TARGET_GPU && strncmp(name, "sm_", 3) != 0)
        return true;
    PyErr_Format(
        PyExc_ValueError,
        "NAIAD_TARGET is '%s', but arrays in host memory run on cpu, check, sim, or a simulated card such as sim:sm_80",
        name);
    return false;
}

/* Runs the handlers of pending signals, such as Ctrl-C's, and leaves their exception set. */
static bool is_interrupted(void *Py_UNUSED(data))
{
    PyGILState_STATE state = PyGILState_Ensure();
    bool raised = PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return raised;
}

static PyObject *run_on_host(Kernel *kernel, const Call *call, naiad_launch_options *options)
{
    naiad_target target = NAIAD_TARGET_CHECK;
    if (!kernel->on_probe && !read_host_target(&target))
        return NULL;
    if (options)
        options->should_stop = is_interrupted;
    if (options && kernel->on_probe) {
        options->on_probe = call_probe;
        options->probe_data = kernel->on_probe;
    }
    naiad_error *error = NULL;
    PyObject *compiled = run_on_target(kernel, target, call, options, &error);
    if (error && PyErr_Occurred()) {
        naiad_error_free(error);
        return NULL;
    }
    return error ? raise_error(error, true) : compiled;
}

bool call_stream(const Call *call, PyObject *given, void **stream)
{
    PyObject *handle = Py_XNewRef(!given && PyLong_CheckExact(call->get_stream) ? call->get_stream : given);
    if (!handle) {
        PyObject *device = PyLong_FromLong(call->device);
        handle = device ? call_with(call->get_stream, device) : NULL;
        Py_XDECREF(device);
    }
    *stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
    Py_XDECREF(handle);
    return *stream || !PyErr_Occurred();
}

/* Takes the reference to what a hook returned. */
static bool succeeded(PyObject *result)
{
    Py_XDECREF(result);
    return result;
}

static bool order_streams(const Call *call, void *stream, bool is_launched)
{
    return !call->other_streams ||
           succeeded(PyObject_CallFunction(hooks.order_streams, "OiNi", call->other_streams, call->device,
                                           PyLong_FromVoidPtr(stream), is_launched));
}

static bool follow_launch(const Call *call, void *stream)
{
    if (!order_streams(call, stream, true))
        return false;
    return !(call->must_wait || call->exports) ||
           succeeded(PyObject_CallFunction(hooks.wait, "NO", PyLong_FromVoidPtr(stream),
                                           call->exports ? call->exports : Py_None));
}

static PyObject *run_in_context(Kernel *kernel, const Call *call, const naiad_launch_options *options)
{
    if (options && !order_streams(call, options->stream, false))
        return NULL;
    naiad_error *error = NULL;
    PyObject *compiled = run_on_target(kernel, NAIAD_TARGET_GPU, call, options, &error);
    if (error && error->kind == NAIAD_ERROR_USAGE && call->host_parameter) {
        PyErr_Format(PyExc_ValueError, "argument '%U' is in host memory, but the kernel's other arrays are on a GPU",
                     call->host_parameter->name);
        naiad_error_free(error);
    } else if (error) {
        raise_error(error, true);
    } else if (compiled && options && !follow_launch(call, options->stream)) {
        Py_CLEAR(compiled);
    }
    return compiled;
}

/* The usual launch: its code is loaded in the thread's context, which is on its card, and it is ordered with nothing.
 * False if this is another. */
static bool run_directly(Kernel *kernel, const Call *call, naiad_launch_options *options, PyObject **compiled)
{
    if (!options->trust_pointers || call->other_streams || call->must_wait || call->exports)
        return false;
    naiad_kernel *handle =
        naiad_kernel_select(kernel->handle, NAIAD_TARGET_GPU, call->arguments, call->buffers, call->spans, NULL);
    naiad_variant *variant = naiad_variant_find(handle, NAIAD_TARGET_GPU, call->arguments);
    if (!variant || naiad_variant_describe(variant)->device != call->device)
        return false;
    naiad_error *error = NULL;
    options->trust_variant = true;
    *compiled = launch_variant(variant, call, options, &error)
                    ? kernel_compiled(kernel, handle, NAIAD_TARGET_GPU, call->arguments, variant)
                    : raise_error(error, true);
    return true;
}

static PyObject *run_on_card(Kernel *kernel, PyObject *stream, const Call *call, naiad_launch_options *options)
{
    if (options) {
        if (!call_stream(call, stream, &options->stream))
            return NULL;
        options->cooperative = kernel->cooperative;
        /* Pinned host memory and a peer's memory may be within the card's reach: only the driver knows. */
        options->trust_pointers = !call->host_parameter && !call->several_devices;
    }
    PyObject *compiled;
    if (options && run_directly(kernel, call, options, &compiled))
        return compiled;
    int previous;
    naiad_error *error = NULL;
    if (!naiad_device_select(kernel->runtime, call->device, &previous, &error))
        return raise_error(error, true);
    compiled = run_in_context(kernel, call, options);
    if (previous >= 0 && previous != call->device)
        naiad_device_select(kernel->runtime, previous, &previous, NULL);
    return compiled;
}

static bool place_by_default(Call *call)
{
    PyObject *placement = PyObject_CallNoArgs(hooks.default_placement), *get_stream;
    bool placed = placement && PyArg_ParseTuple(placement, "iO", &call->device, &get_stream);
    if (placed)
        replace(&call->get_stream, Py_NewRef(get_stream));
    Py_XDECREF(placement);
    return placed;
}

/* Pinned arrays belong to the card's stream. A launch that has others too runs on the host, once that has drained. */
static bool place_pinned(Call *call, naiad_runtime *runtime, bool launches)
{
    size_t pinned = 0;
    for (size_t i = 0; i < call->host_count; i++)
        pinned += naiad_is_pinned(runtime, call->host_addresses[i]);
    if (!pinned)
        return true;
    if (pinned == call->host_count && !place_by_default(call))
        return false;
    call->must_wait = call->host_must_wait;
    return call->device != ON_HOST || !launches || succeeded(PyObject_CallNoArgs(hooks.wait_for_card));
}

PyObject *call_run(Call *call, Kernel *kernel, PyObject *stream, naiad_launch_options *options)
{
    if (call->device == NOWHERE && !place_by_default(call))
        return NULL;
    if (call->device == ON_HOST && !place_pinned(call, kernel->runtime, options))
        return NULL;
    if (options) {
        options->buffers = call->buffers;
        options->spans = call->spans;
    }
    return call->device == ON_HOST ? run_on_host(kernel, call, options) : run_on_card(kernel, stream, call, options);
}
