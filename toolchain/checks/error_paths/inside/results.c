/* Notices what a failure leads to: a sanitizer's report, or what a test may swallow: CPython's complaint of a result,
   and a panic. */
#include "error_paths.h"

#include <sys/syscall.h>

extern void (*sanenv_report_hook)(int) WEAK;

static initproc initialise_error;
static const char *broken_rule;
static CallChain panic;
static char panic_message[200];

static int on_system_error(PyObject *error, PyObject *args, PyObject *keywords) {
    PyObject *first = PyTuple_GET_SIZE(args) ? PyTuple_GET_ITEM(args, 0) : Py_None;
    const char *message = call_was_failed && !broken_rule && PyUnicode_Check(first) ? PyUnicode_AsUTF8(first) : NULL;
    if (message && (strstr(message, "without setting an e") || strstr(message, "without exception set")))
        broken_rule = "null-without-exception";
    else if (message && strstr(message, "returned a result with an e"))
        broken_rule = "result-with-exception";
    else if (message && strstr(message, "bad argument to internal function"))
        broken_rule = "null-argument";
    return initialise_error(error, args, keywords);
}

static int (*real__Unwind_RaiseException)(void *);
static void (*real_PyErr_SetObject)(PyObject *, PyObject *), (*real_PyErr_Restore)(PyObject *, PyObject *, PyObject *);

/* A later call from Python may panic for reasons of its own. */
static int wrapped__Unwind_RaiseException(void *exception) {
    if (call_was_failed && !broken_rule) {
        Instruction running = running_instruction();
        if (!memcmp(&running, &failed_at, sizeof running)) find_chain(&panic, HERE);
    }
    return real__Unwind_RaiseException(exception);
}

/* A panic counts once PyO3 hands it to Python, since the project may catch it itself. */
static void note_if_panic(PyObject *type, PyObject *value) {
    if (!call_was_failed || broken_rule || !panic.depth || !type || !PyType_Check(type)) return;
    if (strcmp(((PyTypeObject *)type)->tp_name, "PanicException")) return;
    broken_rule = "panic";
    if (value && PyTuple_Check(value) && PyTuple_GET_SIZE(value)) value = PyTuple_GET_ITEM(value, 0);
    snprintf(panic_message, sizeof panic_message, "%s", value && PyUnicode_Check(value) ? PyUnicode_AsUTF8(value) ?: "" : "");
}

static void wrapped_PyErr_SetObject(PyObject *type, PyObject *value) {
    note_if_panic(type, value);
    real_PyErr_SetObject(type, value);
}

static void wrapped_PyErr_Restore(PyObject *type, PyObject *value, PyObject *traceback) {
    note_if_panic(type, value);
    real_PyErr_Restore(type, value, traceback);
}

void *panic_wrapper(const Import *import) {
    WRAP_IF_NAMED(_Unwind_RaiseException) WRAP_IF_NAMED(PyErr_SetObject) WRAP_IF_NAMED(PyErr_Restore)
    return NULL;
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
    panic.depth = *panic_message = 0;
}

static PyObject *check_every_result(PyObject *self, PyObject *on) {
    PyEval_SetProfile(on == Py_True ? profile_nothing : NULL, NULL);
    Py_RETURN_NONE;
}

/* The kind of the first complaint since the site was failed, or ""; and a panic's message and calls. */
static PyObject *complaint(PyObject *self, PyObject *unused) {
    int depth = broken_rule && !strcmp(broken_rule, "panic") ? panic.depth : 0;
    return Py_BuildValue("sNN", broken_rule ?: "", PyUnicode_DecodeUTF8(panic_message, strlen(panic_message), "ignore"),
                         calls_as_tuple(panic.returns, depth));
}

static void (*announce_report)(int);
static int ends_at_report;

static void before_report(int kind) {
    int is_ending = ends_at_report && call_was_failed;
    if (is_ending && before_death) before_death();
    if (is_ending) syscall(SYS_exit_group, 1);
    announce_report(kind);
}

static PyObject *watch_reports(PyObject *self, PyObject *unused) {
    if (!&sanenv_report_hook) Py_RETURN_NONE;
    announce_report = sanenv_report_hook;
    sanenv_report_hook = before_report;
    Py_RETURN_NONE;
}

/* For a process whose reports would only be thrown away. Writing one takes longer than most tests. */
static PyObject *end_at_first_report(PyObject *self, PyObject *unused) {
    ends_at_report = 1;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"watch_reports", watch_reports, METH_NOARGS, NULL},
    {"end_at_first_report", end_at_first_report, METH_NOARGS, NULL},
    {"check_every_result", check_every_result, METH_O, NULL},
    {"complaint", complaint, METH_NOARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
