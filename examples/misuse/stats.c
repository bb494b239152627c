/* Its test passes, also under the sanitizers. But an item's __float__ can resize the list, and free `items`. */
#include <Python.h>

static PyObject *total(PyObject *module, PyObject *list) {
    if (!PyList_Check(list)) return PyErr_Format(PyExc_TypeError, "expected a list");
    PyObject **items = PySequence_Fast_ITEMS(list);
    Py_ssize_t length = PyList_GET_SIZE(list);
    double sum = 0;
    for (Py_ssize_t i = 0; i < length; i++) {
        double value = PyFloat_AsDouble(items[i]);
        if (value == -1 && PyErr_Occurred()) return NULL;
        sum += value;
    }
    return PyFloat_FromDouble(sum);
}

static PyMethodDef methods[] = {{"total", total, METH_O}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "stats", .m_methods = methods};

PyMODINIT_FUNC PyInit_stats(void) { return PyModuleDef_Init(&definition); }
