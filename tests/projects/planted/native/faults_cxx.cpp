#include <Python.h>
#include <stdexcept>
#include <string>
#include <vector>

static volatile int eight = 8;

static PyObject *delete_array_as_object(PyObject *, PyObject *) {
    char *volatile array = new char[eight];
    delete array;
    Py_RETURN_NONE;
}

static PyObject *index_spare_capacity(PyObject *, PyObject *) {
    std::vector<double> values(2);
    values.reserve(20);
    return PyFloat_FromDouble(values[eight]);
}

static PyObject *fine_throw(PyObject *, PyObject *) {
    try {
        if (eight) throw std::out_of_range("caught");
    } catch (const std::logic_error &error) {
        return PyUnicode_FromString(error.what());
    }
    Py_RETURN_NONE;
}

/* The second allocation is made inside libstdc++. */
static PyObject *fine_catch_bad_alloc(PyObject *, PyObject *number) {
    long caught = 0;
    size_t size = PyLong_AsSize_t(number);
    try {
        std::vector<char> bytes(size);
        caught += bytes[eight];
    } catch (const std::bad_alloc &) {
        caught++;
    }
    try {
        std::string text;
        text.reserve(size);
    } catch (const std::bad_alloc &) {
        caught++;
    }
    return PyLong_FromLong(caught);
}

static PyMethodDef functions[] = {
    {"delete_array_as_object", delete_array_as_object, METH_NOARGS, nullptr},
    {"index_spare_capacity", index_spare_capacity, METH_NOARGS, nullptr},
    {"fine_throw", fine_throw, METH_NOARGS, nullptr},
    {"fine_catch_bad_alloc", fine_catch_bad_alloc, METH_O, nullptr},
    {},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_cxx", nullptr, -1, functions};
PyMODINIT_FUNC PyInit__cxx() { return PyModule_Create(&definition); }
