#include <Python.h>

#include "switch.h"

int in_archive(void), in_object(void), in_own_library(void), rotten(void), heavy(int index, int added);

static PyObject *positive(PyObject *module, PyObject *number) {
    assert(PyLong_AsLong(number) > 0);
    return PyLong_FromLong(in_archive() + in_object() + in_own_library() + rotten());
}

static PyObject *length(PyObject *module, PyObject *list) { return PyLong_FromSsize_t(PyList_GET_SIZE(list)); }

static PyObject *unset(PyObject *module, PyObject *unused) {
    char local[4];
    MOVE_STACK(0L);
    return PyBytes_FromStringAndSize(local, sizeof local);
}

static PyObject *light(PyObject *module, PyObject *args) {
    int index, added;
    return PyArg_ParseTuple(args, "ii", &index, &added) ? PyLong_FromLong(heavy(index, added)) : NULL;
}

static PyMethodDef functions[] = {
    {"positive", positive, METH_O}, {"length", length, METH_O}, {"unset", unset, METH_NOARGS},
    {"light", light, METH_VARARGS}, {NULL},
};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "sample", NULL, -1, functions};
PyMODINIT_FUNC PyInit_sample(void) { return PyModule_Create(&definition); }
