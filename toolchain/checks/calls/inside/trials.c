/* The steps of a trial that Python code cannot take safely, or at all. */
#include "probe.h"

size_t __sanitizer_get_current_allocated_bytes(void) WEAK;

/* A trial after which the heap is no larger has leaked nothing. */
static size_t marked;

static size_t heap_size(void) { return __sanitizer_get_current_allocated_bytes ? __sanitizer_get_current_allocated_bytes() : 0; }

static PyObject *mark_heap(PyObject *self, PyObject *unused) {
    marked = heap_size();
    Py_RETURN_NONE;
}

static PyObject *heap_has_grown(PyObject *self, PyObject *unused) { return PyBool_FromLong(heap_size() > marked); }

/* run_code(code, globals). CPython does not check what a slot returns, so its exception may be left set. */
static PyObject *run_code(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    PyObject *result = PyEval_EvalCode(args[0], args[1], args[1]);
    if (!result || !PyErr_Occurred()) return result;
    Py_DECREF(result);
    PyErr_Clear();
    return PyErr_Format(PyExc_SystemError, "a call returned a result with an exception set");
}

/* forget_names(globals, how many to keep): the newest goes first. A deallocator may leave an exception set too. */
static PyObject *forget_names(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    PyObject *names = PyDict_Keys(args[0]);
    if (!names) return NULL;
    for (Py_ssize_t i = PyList_GET_SIZE(names), kept = PyLong_AsSsize_t(args[1]); i-- > kept; PyErr_Clear())
        PyDict_DelItem(args[0], PyList_GET_ITEM(names, i));
    Py_DECREF(names);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"mark_heap", mark_heap, METH_NOARGS, NULL},
    {"heap_has_grown", heap_has_grown, METH_NOARGS, NULL},
    {"run_code", (PyCFunction)(void (*)(void))run_code, METH_FASTCALL, NULL},
    {"forget_names", (PyCFunction)(void (*)(void))forget_names, METH_FASTCALL, NULL},
    {0},
};
EXPORT_METHODS(methods)
