/* NumPy keeps the data of small arrays in a cache of its own, where ASan sees no free. This gives its default handler
   plain functions, in place: a handler set through its API would not reach other threads. */
#include "probe.h"

/* From NumPy's C API, whose table only ever grows. */
enum { FEATURE_VERSION_SLOT = 211, DEFAULT_HANDLER_SLOT = 306, FIRST_WITH_HANDLERS = 0xf };
typedef struct {
    char name[127];
    uint8_t version;
    void *context;
    void *(*allocate)(void *, size_t);
    void *(*allocate_zeroed)(void *, size_t, size_t);
    void *(*resize)(void *, void *, size_t);
    void (*release)(void *, void *, size_t);
} Handler;

static void *allocate(void *context, size_t size) { return malloc(size); }
static void *allocate_zeroed(void *context, size_t count, size_t size) { return calloc(count, size); }
static void release(void *context, void *data, size_t size) { free(data); }

/* bypass_array_cache(NumPy's _ARRAY_API) */
static PyObject *bypass_array_cache(PyObject *self, PyObject *capsule) {
    void **api = PyCapsule_IsValid(capsule, NULL) ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    if (!api || ((unsigned (*)(void))api[FEATURE_VERSION_SLOT])() < FIRST_WITH_HANDLERS) Py_RETURN_NONE;
    PyObject *wrapped = *(PyObject **)api[DEFAULT_HANDLER_SLOT];
    Handler *handler = PyCapsule_IsValid(wrapped, "mem_handler") ? PyCapsule_GetPointer(wrapped, "mem_handler") : NULL;
    if (handler) {
        handler->allocate = allocate;
        handler->allocate_zeroed = allocate_zeroed;
        handler->release = release;
    }
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"bypass_array_cache", bypass_array_cache, METH_O, NULL}, {0}};
EXPORT_METHODS(methods)
