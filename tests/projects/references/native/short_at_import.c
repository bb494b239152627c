/* The module's state and its dict share one reference to each of two lists. */
#include <Python.h>

typedef struct { PyObject *hooks[2]; } State;

static int shares_references(PyObject *module) {
    State *state = PyModule_GetState(module);
    for (int i = 0; i < 2; i++) {
        if (!(state->hooks[i] = PyList_New(0))) return -1;
        if (PyModule_AddObject(module, i ? "after" : "before", state->hooks[i])) return -1; /* fault: shares_references */
    }
    return 0;
}

static int traverse(PyObject *module, visitproc visit, void *arg) {
    State *state = PyModule_GetState(module);
    for (int i = 0; i < 2; i++) Py_VISIT(state->hooks[i]);
    return 0;
}

static PyModuleDef_Slot slots[] = {{Py_mod_exec, shares_references}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "short_at_import", NULL, sizeof(State), NULL, slots, traverse};

PyMODINIT_FUNC PyInit_short_at_import(void) { return PyModuleDef_Init(&definition); }
