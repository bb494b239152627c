/* Switches CPython's free lists off in a running process. An object that goes to one is never freed, so a use after
   free is not seen, and the next object of its type inherits the stack and the test of its first allocation. */
#define Py_BUILD_CORE_MODULE
#include "probe.h"

#if PY_VERSION_HEX < 0x030e0000 && PY_VERSION_HEX >= 0x030b0000 && !defined WITH_FREELISTS
static int switch_off(void) { return 1; } /* built without them */
#elif PY_VERSION_HEX < 0x030d0000 || defined Py_GIL_DISABLED
static int switch_off(void) { return 0; } /* they have no such state, or each thread has its own */
#else
#include <internal/pycore_interp.h>

enum { OFF = -1 }; /* the size that a list has once its interpreter is finalised */

static void empty_them(void) {
    int was_enabled = PyGC_Enable();
    PyGC_Collect();
    if (!was_enabled) PyGC_Disable();
}

#if PY_VERSION_HEX >= 0x030e0000
static int switch_off(void) {
    struct _Py_freelists *all = &PyInterpreterState_Get()->object_state.freelists;
    if (all->floats.size == OFF) return 1;
    empty_them();
    int all_off = 1;
    for (struct _Py_freelist *list = (void *)all; list < (struct _Py_freelist *)(all + 1); list++) {
        if (list->freelist) all_off = 0;
        else list->size = OFF;
    }
    return all_off;
}
#else
/* In 3.13 each full collection switches these two on again. */
static PyObject *after_collection(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    struct _Py_object_freelists *all = &PyInterpreterState_Get()->object_state.freelists;
    if (!all->floats.items) all->floats.numfree = OFF;
    for (int i = 0; i < PyTuple_NFREELISTS; i++)
        if (!all->tuples.items[i]) all->tuples.numfree[i] = OFF;
    Py_RETURN_NONE;
}

static int switch_off(void) {
    static PyMethodDef hook = {"sanenv_free_lists", (PyCFunction)(void (*)(void))after_collection, METH_FASTCALL, NULL};
    PyInterpreterState *state = PyInterpreterState_Get();
    struct _Py_object_freelists *all = &state->object_state.freelists;
    if (all->lists.numfree == OFF) return 1;
    PyObject *callback = PyCFunction_New(&hook, NULL);
    if (!callback) return 0;
    empty_them();
    int *sizes[] = {&all->lists.numfree,    &all->dicts.numfree,      &all->dictkeys.numfree,
                    &all->contexts.numfree, &all->async_gens.numfree, &all->async_gen_asends.numfree};
    int all_off = PyList_Insert(state->gc.callbacks, 0, callback) == 0;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(sizes); i++) {
        if (*sizes[i] > 0) all_off = 0;
        else *sizes[i] = OFF;
    }
    Py_DECREF(callback);
    Py_DECREF(after_collection(NULL, NULL, 0));
    return all_off;
}
#endif
#endif

/* disable_free_lists() -> whether they are known to be off now */
static PyObject *disable_free_lists(PyObject *self, PyObject *unused) {
    int off = switch_off();
    return PyErr_Occurred() ? NULL : PyBool_FromLong(off);
}

static PyMethodDef methods[] = {{"disable_free_lists", disable_free_lists, METH_NOARGS, NULL}, {0}};
EXPORT_METHODS(methods)
