/* A trial after which the heap is no larger has leaked nothing. */
#include "probe.h"

size_t __sanitizer_get_current_allocated_bytes(void) WEAK;

static size_t marked;

static size_t heap_size(void) { return __sanitizer_get_current_allocated_bytes ? __sanitizer_get_current_allocated_bytes() : 0; }

static PyObject *mark_heap(PyObject *self, PyObject *unused) {
    marked = heap_size();
    Py_RETURN_NONE;
}

static PyObject *heap_has_grown(PyObject *self, PyObject *unused) { return PyBool_FromLong(heap_size() > marked); }

static PyMethodDef methods[] = {
    {"mark_heap", mark_heap, METH_NOARGS, NULL},
    {"heap_has_grown", heap_has_grown, METH_NOARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
