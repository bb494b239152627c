/* One layout for every planted type. */
#include <Python.h>
#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    PyObject_HEAD
    long sum, size, *slots;
    _Atomic long uses;
    PyObject *title;
    pthread_mutex_t mutex;
} Object;

static void release(Object *self) {
    free(self->slots);
    Py_XDECREF(self->title);
    Py_TYPE(self)->tp_free(self);
}

#define METHOD(name, function) {#name, (PyCFunction)function, METH_NOARGS}
#define METHODS(...) .tp_methods = (PyMethodDef[]){__VA_ARGS__, {NULL}}
#define TYPE(name, ...)                                                                                       \
    static PyTypeObject name = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = MODULE "." #name,                    \
                                .tp_basicsize = sizeof(Object), .tp_new = PyType_GenericNew,                  \
                                .tp_dealloc = (destructor)release, __VA_ARGS__}

static PyObject *make_module(PyModuleDef *definition, PyTypeObject **types) {
    PyObject *module = PyModule_Create(definition);
    for (; module && *types; types++)
        if (PyModule_AddType(module, *types)) Py_CLEAR(module);
    return module;
}
