/* Still asks for the GIL. */
#define MODULE "unported"
#include "types.h"

static PyObject *under_gil(Object *self, PyObject *unused) {
    return PyLong_FromLong(++self->sum); /* race: under_gil */
}
TYPE(Clicker, METHODS(METHOD(click, under_gil)));

static PyObject *gil_released(Object *self, PyObject *unused) {
    Py_BEGIN_ALLOW_THREADS
    self->sum = self->sum * 31 + 1; /* race: gil_released */
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}
TYPE(Mixer, METHODS(METHOD(mix, gil_released)));

/* The GIL guards the flag, and the flag guards the rest. */
static PyObject *behind_flag(Object *self, PyObject *unused) {
    if (self->size++) return self->size--, PyErr_Format(PyExc_RuntimeError, "busy"); /* race: behind_flag */
    Py_BEGIN_ALLOW_THREADS
    self->sum = self->sum * 31 + 1;
    Py_END_ALLOW_THREADS
    self->size--;
    Py_RETURN_NONE;
}
TYPE(Booth, METHODS(METHOD(use, behind_flag)));

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, MODULE, NULL, -1};

PyMODINIT_FUNC PyInit_unported(void) { return make_module(&definition, (PyTypeObject *[]){&Clicker, &Mixer, &Booth, NULL}); }
