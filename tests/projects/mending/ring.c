/* One fault in each function. */
#include <Python.h>

static char *volatile last_label;
static int *volatile last_slots;

static PyObject *peek(PyObject *self, PyObject *unused) {
    last_slots = calloc(4, sizeof(int));
    if (!last_slots) return PyErr_NoMemory();
    free(last_slots);
    int *slots = last_slots;
    return PyLong_FromLong(slots[1]);
}

static PyObject *scale(PyObject *self, PyObject *number) {
    volatile int factor = PyLong_AsLong(number);
    if (PyErr_Occurred()) return NULL;
    int scaled = factor * 1000;
    return PyLong_FromLong(scaled);
}

static PyObject *label(PyObject *self, PyObject *args) {
    volatile int size;
    if (!PyArg_ParseTuple(args, "i", &size)) return NULL;
    char *text = malloc(size);
    last_label = text;
    if (size < 50) free(last_label);
    last_label = NULL;
    Py_RETURN_NONE;
}

static PyObject *grow(PyObject *self, PyObject *unused) {
    char *volatile room = PyMem_Malloc(32);
    room[0] = 1;
    PyMem_Free(room);
    Py_RETURN_NONE;
}

static PyObject *keep(PyObject *self, PyObject *item) {
    Py_INCREF(item);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"peek", peek, METH_NOARGS, NULL},    {"scale", scale, METH_O, NULL},
    {"label", label, METH_VARARGS, NULL}, {"grow", grow, METH_NOARGS, NULL},
    {"keep", keep, METH_O, NULL},         {0},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "ring", .m_methods = methods};

PyMODINIT_FUNC PyInit_ring(void) { return PyModuleDef_Init(&module); }
