/* Remembers the native stack on which the last SystemError was made, and the last other exception. */
#include "probe.h"

#include <dlfcn.h>
#include <unwind.h>

enum { DEEPEST = 48 };
typedef struct { uintptr_t calls[DEEPEST]; int count; } Stack;

static initproc initialise_error;
static Stack of_system_error, of_other_error;

static _Unwind_Reason_Code add_call(struct _Unwind_Context *call, void *argument) {
    Stack *stack = argument;
    if (stack == &of_system_error && _Unwind_GetRegionStart(call) == (uintptr_t)_PyEval_EvalFrameDefault) return _URC_END_OF_STACK;
    stack->calls[stack->count++] = _Unwind_GetIP(call) - 1;
    return stack->count < DEEPEST ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static int on_system_error(PyObject *error, PyObject *args, PyObject *keywords) {
    of_system_error.count = 0;
    _Unwind_Backtrace(add_call, &of_system_error);
    return initialise_error(error, args, keywords);
}

static PyObject *on_other_error(PyTypeObject *type, Py_ssize_t items) {
    of_other_error.count = 0;
    _Unwind_Backtrace(add_call, &of_other_error);
    return PyType_GenericAlloc(type, items);
}

/* note_errors_of(an exception's class) */
static PyObject *note_errors_of(PyObject *self, PyObject *type) {
    if (((PyTypeObject *)type)->tp_alloc == PyType_GenericAlloc) ((PyTypeObject *)type)->tp_alloc = on_other_error;
    Py_RETURN_NONE;
}

static PyObject *note_system_errors(PyObject *self, PyObject *unused) {
    PyTypeObject *type = (PyTypeObject *)PyExc_SystemError;
    if (!initialise_error) {
        initialise_error = type->tp_init;
        type->tp_init = on_system_error;
        type->tp_vectorcall = NULL;
    }
    Py_RETURN_NONE;
}

/* error_stack(whether of the other exception) gives the module and the offset of each call, innermost first. */
static PyObject *error_stack(PyObject *self, PyObject *is_other) {
    const Stack *noted = is_other == Py_True ? &of_other_error : &of_system_error;
    const uintptr_t *calls = noted->calls;
    int call_count = noted->count;
    PyObject *stack = PyTuple_New(call_count);
    for (int i = 0; stack && i < call_count; i++) {
        Dl_info module = {.dli_fname = ""};
        dladdr((void *)calls[i], &module);
        PyObject *call = Py_BuildValue("Nk", PyUnicode_DecodeFSDefault(module.dli_fname), calls[i] - (uintptr_t)module.dli_fbase);
        if (call) PyTuple_SET_ITEM(stack, i, call);
        else Py_CLEAR(stack);
    }
    return stack;
}

static PyMethodDef methods[] = {
    {"note_system_errors", note_system_errors, METH_NOARGS, NULL},
    {"note_errors_of", note_errors_of, METH_O, NULL},
    {"error_stack", error_stack, METH_O, NULL},
    {0},
};
EXPORT_METHODS(methods)
