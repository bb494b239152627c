/* Notices when CPython complains of a result, even if the test goes on to swallow the complaint. */
#include "error_paths.h"

static initproc initialise_error;
static const char *broken_rule;

static int on_system_error(PyObject *error, PyObject *args, PyObject *keywords) {
    PyObject *first = PyTuple_GET_SIZE(args) ? PyTuple_GET_ITEM(args, 0) : Py_None;
    const char *message = call_was_failed && !broken_rule && PyUnicode_Check(first) ? PyUnicode_AsUTF8(first) : NULL;
    if (message && (strstr(message, "without setting an e") || strstr(message, "without exception set")))
        broken_rule = "null-without-exception";
    else if (message && strstr(message, "returned a result with an e"))
        broken_rule = "result-with-exception";
    return initialise_error(error, args, keywords);
}

/* Specialised instructions skip CPython's check of a result, and a profiled call is never specialised. */
static int profile_nothing(PyObject *unused, PyFrameObject *frame, int event, PyObject *argument) { return 0; }

void watch_system_errors(void) {
    PyTypeObject *type = (PyTypeObject *)PyExc_SystemError;
    if (!initialise_error) {
        initialise_error = type->tp_init;
        type->tp_init = on_system_error;
        type->tp_vectorcall = NULL;
    }
    broken_rule = NULL;
}

static PyObject *check_every_result(PyObject *self, PyObject *on) {
    PyEval_SetProfile(on == Py_True ? profile_nothing : NULL, NULL);
    Py_RETURN_NONE;
}

/* The kind of the first complaint since the site was failed, or "". */
static PyObject *complaint(PyObject *self, PyObject *unused) { return PyUnicode_FromString(broken_rule ?: ""); }

static PyMethodDef methods[] = {
    {"check_every_result", check_every_result, METH_O, NULL},
    {"complaint", complaint, METH_NOARGS, NULL},
    {NULL},
};
EXPORT_METHODS(methods)
