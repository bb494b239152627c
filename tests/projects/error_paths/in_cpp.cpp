// Each function without `ok_` goes wrong only when one of its calls fails. A "fails" comment marks that call.
#include <Python.h>

#include <memory>
#include <string>

#define FUNCTION(name) static PyObject *name(PyObject *, PyObject *argument)

static int *volatile seen;

FUNCTION(exception_escapes) {
    std::string text(PyBytes_GET_SIZE(argument), 'x'); // fails: exception_escapes
    return PyUnicode_FromString(text.c_str());
}

FUNCTION(first_array_lost) try {
    int *first = seen = new int[4];
    seen = nullptr;
    int *second = seen = new int[8]; // fails: first_array_lost
    delete[] first;
    delete[] second;
    Py_RETURN_NONE;
} catch (const std::bad_alloc &) {
    return PyErr_NoMemory(); // only on failure
}

FUNCTION(nothrow_unchecked) {
    int *number = seen = new (std::nothrow) int; // fails: nothrow_unchecked
    *number = 1;
    delete seen;
    Py_RETURN_NONE;
}

FUNCTION(ok_owned) try {
    std::unique_ptr<int> number(seen = new int);
    std::string text(PyBytes_GET_SIZE(argument), 'x');
    return PyUnicode_FromString(text.c_str());
} catch (const std::bad_alloc &) {
    return PyErr_NoMemory();
}

#define ENTRY(name) {#name, name, METH_O, nullptr}
static PyMethodDef methods[] = {
    ENTRY(exception_escapes), ENTRY(first_array_lost), ENTRY(nothrow_unchecked), ENTRY(ok_owned), {nullptr},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "in_cpp", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_in_cpp() { return PyModule_Create(&definition); }
