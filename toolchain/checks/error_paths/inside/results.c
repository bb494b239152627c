/* Notices what a failure leads to: a sanitizer's report, or CPython's complaint of a result, which a test may swallow. */
#include "error_paths.h"

#include <dlfcn.h>
#include <sys/syscall.h>

extern void (*sanenv_report_hook)(int) WEAK;

static initproc initialise_error;
static const char *broken_rule;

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

/* Forks inherit the debug information that a runtime has read. gcc's UBSan is a runtime of its own. */
static PyObject *read_debug_information(PyObject *self, PyObject *unused) {
    void *runtimes[] = {RTLD_DEFAULT, dlopen("libubsan.so.1", RTLD_LAZY | RTLD_NOLOAD)};
    for (int i = 0; i < 2; i++) {
        void (*symbolize)(void *, const char *, char *, size_t) = dlsym(runtimes[i], "__sanitizer_symbolize_pc");
        char name[64];
        if (symbolize) symbolize((char *)_PyEval_EvalFrameDefault + 8, "%f", name, sizeof name);
    }
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"watch_reports", watch_reports, METH_NOARGS, NULL},
    {"end_at_first_report", end_at_first_report, METH_NOARGS, NULL},
    {"read_debug_information", read_debug_information, METH_NOARGS, NULL},
    {"check_every_result", check_every_result, METH_O, NULL},
    {"complaint", complaint, METH_NOARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
