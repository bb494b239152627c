/* Faults that an interpreter must be seen to report before it enters the store. */
#include <Python.h>
#include <pthread.h>
#include <stdlib.h>

static char *volatile block;
static volatile int shared_count;

static PyObject *planted_overflow(PyObject *self, PyObject *arg) {
    block = malloc(8);
    block[PyLong_AsLong(arg)] = 1;
    Py_RETURN_NONE;
}

static PyObject *planted_leak(PyObject *self, PyObject *arg) {
    for (long left = PyLong_AsLong(arg); left; left--) block = malloc(100);
    block = NULL;
    Py_RETURN_NONE;
}

static void *planted_race_thread(void *unused) {
    shared_count++;
    return unused;
}

static PyObject *planted_race(PyObject *self, PyObject *arg) {
    pthread_t threads[8];
    for (int i = 0; i < 8; i++) pthread_create(&threads[i], NULL, planted_race_thread, NULL);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    Py_RETURN_NONE;
}

int __lsan_do_recoverable_leak_check(void) __attribute__((weak));

static PyObject *check_leaks(PyObject *self, PyObject *arg) {
    return PyLong_FromLong(__lsan_do_recoverable_leak_check());
}

static PyMethodDef methods[] = {
    {"planted_overflow", planted_overflow, METH_O, NULL},
    {"planted_leak", planted_leak, METH_O, NULL},
    {"planted_race", planted_race, METH_O, NULL},
    {"check_leaks", check_leaks, METH_NOARGS, NULL},
    {NULL},
};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "selftest", NULL, -1, methods};
PyMODINIT_FUNC PyInit_selftest(void) { return PyModule_Create(&module); }
