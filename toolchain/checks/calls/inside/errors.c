/* Remembers the native stack on which the last SystemError was made. */
#include "probe.h"

#include <dlfcn.h>
#include <unwind.h>

enum { DEEPEST = 16 };

static initproc initialise_error;
static uintptr_t calls[DEEPEST];
static int call_count;

static _Unwind_Reason_Code add_call(struct _Unwind_Context *call, void *unused) {
    if (_Unwind_GetRegionStart(call) == (uintptr_t)_PyEval_EvalFrameDefault) return _URC_END_OF_STACK;
    calls[call_count++] = _Unwind_GetIP(call) - 1;
    return call_count < DEEPEST ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static int on_system_error(PyObject *error, PyObject *args, PyObject *keywords) {
    call_count = 0;
    _Unwind_Backtrace(add_call, NULL);
    return initialise_error(error, args, keywords);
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

/* The module and the offset of each call, innermost first. */
static PyObject *system_error_stack(PyObject *self, PyObject *unused) {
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
    {"system_error_stack", system_error_stack, METH_NOARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
