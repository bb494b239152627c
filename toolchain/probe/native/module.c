/* The module `_native`, which gathers the functions that the other files export. */
#include "probe.h"
#include <pthread.h>

extern int sanenv_leak_switch WEAK;
void __sanitizer_set_report_path(const char *);

Exports *exports;

static void after_fork(void) {
    frames_after_fork();
    run_table_after_fork();
    if (generation != GENERATION_MASK) generation += FIRST_GENERATION;
    if (!__asan_init) open_log();
}

/* start(run_table, journal, log folder, the runtime's own log prefix or b"", remember Python stacks, echo to stderr,
   the status to exit with after a report that the runtime would go on from, or 0) */
static PyObject *start(PyObject *self, PyObject *args) {
    const char *run_table_path, *journal, *logs, *prefix;
    int stacks, echo, status;
    if (!PyArg_ParseTuple(args, "yyyyppi", &run_table_path, &journal, &logs, &prefix, &stacks, &echo, &status)) return NULL;
    if (run_table) Py_RETURN_FALSE; /* a subinterpreter */
    if (!run_table_start(run_table_path)) return PyErr_SetFromErrnoWithFilename(PyExc_OSError, run_table_path);
    if (*prefix) __sanitizer_set_report_path(prefix);
    if (&sanenv_leak_switch) sanenv_leak_switch = 2; /* no check at exit; the probe makes its own */
    files_start(journal, logs);
    reports_start(echo, status);
    symbolizer_start();
    if (!__asan_init) open_log(); /* TSan gives no notice before a report */
    else if (!blocks_start()) return PyErr_Format(PyExc_MemoryError, "cannot watch allocations");
    remembering_stacks = stacks;
    pthread_atfork(NULL, NULL, after_fork);
    Py_RETURN_TRUE;
}

static PyObject *exit_now(PyObject *self, PyObject *args) {
    int status;
    if (!PyArg_ParseTuple(args, "i", &status)) return NULL;
    if (before_death) before_death();
    _exit(status);
}

static PyMethodDef methods[] = {
    {"exit_now", exit_now, METH_VARARGS, NULL},
    {"start", start, METH_VARARGS, NULL},
    {0},
};

static int add_exports(PyObject *module) {
    for (Exports *each = exports; each; each = each->next)
        if (PyModule_AddFunctions(module, each->methods)) return -1;
    return 0;
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, add_exports},
#ifdef Py_mod_multiple_interpreters
    {Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED},
#endif
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods, .m_slots = slots};
PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&module); }
