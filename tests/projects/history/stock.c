/* `label` leaks, and `wrap` leaks when a call fails. The rest is correct. */
#include <Python.h>

static char *volatile last_label;

static PyObject *label(PyObject *self, PyObject *unused) {
    last_label = malloc(24);
    last_label = NULL;
    Py_RETURN_NONE;
}

static PyObject *wrap(PyObject *self, PyObject *item) {
    PyObject *list = PyList_New(0);
    if (!list || PyList_Append(list, item)) return NULL;
    return list;
}

static PyObject *twice(PyObject *item) {
    PyObject *text = PyObject_Repr(item);
    if (!text) return NULL;
    PyObject *pair = PyTuple_Pack(2, text, text);
    Py_DECREF(text);
    return pair;
}

static PyObject *pair(PyObject *self, PyObject *item) { return twice(item); }

static PyObject *total(PyObject *self, PyObject *data) {
    char *bytes;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(data, &bytes, &size)) return NULL;
    char *volatile copy = malloc(size);
    if (!copy) return PyErr_NoMemory();
    memcpy(copy, bytes, size);
    long sum = 0;
    for (Py_ssize_t index = 0; index < size; index++) sum += copy[index];
    free(copy);
    return PyLong_FromLong(sum);
}

static PyMethodDef methods[] = {
    {"label", label, METH_NOARGS, NULL}, {"wrap", wrap, METH_O, NULL},
    {"pair", pair, METH_O, NULL},        {"total", total, METH_O, NULL},
    {0},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "stock", .m_methods = methods};

PyMODINIT_FUNC PyInit_stock(void) { return PyModuleDef_Init(&module); }
