/* Whether a module has said that it can do without the GIL. CPython keeps that to itself. */
#define Py_BUILD_CORE_MODULE
#include "probe.h"

#ifdef Py_GIL_DISABLED
#include <internal/pycore_moduleobject.h>

static PyObject *asks_for_gil(PyObject *self, PyObject *module) {
    if (!PyModule_Check(module)) Py_RETURN_FALSE;
#if PY_VERSION_HEX >= 0x030f0000
    return PyBool_FromLong(((PyModuleObject *)module)->md_requires_gil);
#else
    return PyBool_FromLong(((PyModuleObject *)module)->md_gil == Py_MOD_GIL_USED);
#endif
}

static PyMethodDef methods[] = {{"asks_for_gil", asks_for_gil, METH_O, NULL}, {0}};
EXPORT_METHODS(methods)
#endif
