#include <Python.h>
static PyObject *lose_raw(PyObject *self, PyObject *unused) { return PyBool_FromLong(!PyMem_RawMalloc(40)); }
static PyObject *call(PyObject *self, PyObject *function) { return PyObject_CallNoArgs(function); }
static PyMethodDef methods[] = {{"lose_raw", lose_raw, METH_NOARGS, NULL}, {"call", call, METH_O, NULL}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "odd", .m_methods = methods};
PyMODINIT_FUNC PyInit_odd(void) { return PyModuleDef_Init(&module); }
