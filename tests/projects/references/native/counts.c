/* Wrong counts and exceptions that a plain run cannot place, and correct code that looks like them (fine_*). */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <dlfcn.h>
#include <sys/mman.h>

#define METHOD(name) static PyObject *name(PyObject *module, PyObject *given)

METHOD(keeps_argument) {
    PyObject *pair = PyTuple_Pack(2, given, given);
    Py_INCREF(given); /* fault: keeps_argument */
    return pair;
}

METHOD(keeps_item) {
    PyObject *first = PySequence_GetItem(given, 0); /* fault: keeps_item */
    return first ? PyObject_Repr(first) : NULL;
}

METHOD(releases_borrowed) {
    PyObject *first = PyList_GetItem(given, 0);
    Py_XDECREF(first); /* fault: releases_borrowed */
    Py_RETURN_NONE;
}

METHOD(returns_borrowed) {
    PyObject *first = PyTuple_GetItem(given, 0); /* fault: returns_borrowed */
    return first;
}

METHOD(returns_argument) { return given; } /* fault: returns_argument */

METHOD(gives_borrowed_away) {
    return Py_BuildValue("(dN)", 0.5, given); /* fault: gives_borrowed_away */
}

METHOD(keeps_new_one) {
    Py_INCREF(given); /* fault: keeps_new_one */
    Py_RETURN_NONE;
}

METHOD(keeps_another) {
    PyObject *text = PyObject_Repr(given);
    if (text) Py_INCREF(given); /* fault: keeps_another */
    return text;
}

METHOD(keeps_fixture) {
    Py_INCREF(given); /* fault: keeps_fixture */
    Py_RETURN_NONE;
}

METHOD(keeps_when_failing) {
    PyObject *held = Py_NewRef(given); /* fault: keeps_when_failing */
    PyObject *text = PyUnicode_FromFormat("%p is held", held);
    if (!text) return NULL; /* forgets: keeps_when_failing */
    Py_DECREF(held);
    return text;
}

METHOD(keeps_sent) {
    PyObject *sent;
    if (PyIter_Send(given, Py_None, &sent) == PYGEN_ERROR) /* fault: keeps_sent */
        return NULL;
    Py_RETURN_NONE; /* forgets: keeps_sent */
}

METHOD(keeps_raised) {
    PyObject *type, *value, *traceback;
    PyErr_SetNone(given);
    PyErr_Fetch(&type, &value, &traceback); /* fault: keeps_raised */
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    Py_RETURN_NONE; /* forgets: keeps_raised */
}

/* The next two go wrong only when a call is repeated. */
METHOD(lends_cached) {
    static PyObject *cache;
    if (!cache && !(cache = PyDict_New())) return NULL;
    if (given == Py_None) Py_RETURN_NONE;
    PyObject *known = PyDict_GetItem(cache, given); /* fault: lends_cached */
    if (known) return known;
    return PyDict_SetItem(cache, given, given) ? NULL : Py_NewRef(given);
}

METHOD(keeps_later) {
    static int calls;
    if (calls++) Py_INCREF(given); /* fault: keeps_later */
    Py_RETURN_NONE;
}

METHOD(keeps_newcomer) {
    if (given != Py_None) Py_INCREF(given); /* fault: keeps_newcomer */
    Py_RETURN_NONE;
}

METHOD(keeps_elder) {
    if (given != Py_None) Py_INCREF(given); /* fault: keeps_elder */
    return PyObject_Repr(Py_None);
}

METHOD(fine_fetching) {
    PyObject *type, *value, *traceback;
    PyErr_SetNone(given);
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyErr_Restore(type, value, traceback);
    return NULL;
}

METHOD(keeps_unpassed) {
    return PyObject_CallMethod(module, "absent", "N", Py_NewRef(given)); /* fault: keeps_unpassed */
}

METHOD(keeps_unadded) {
    if (PyModule_AddObject(Py_None, "name", Py_NewRef(given)) < 0) PyErr_Clear(); /* fault: keeps_unadded */
    Py_RETURN_NONE;
}

METHOD(fine_unmapping) {
    volatile long *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return PyErr_NoMemory();
    long value = page[0] = 7;
    int (*unmap)(void *, size_t) = given == Py_True ? dlsym(RTLD_DEFAULT, "munmap") : NULL; /* which the audit cannot see */
    if (unmap) unmap((void *)page, 4096);
    else munmap((void *)page, 4096);
    return PyLong_FromLong(value);
}

METHOD(fine_retaining) { return Py_INCREF(given), Py_NewRef(Py_None); }
METHOD(fine_describing) { return PyUnicode_FromFormat("%p is retained", given); }
METHOD(fine_releasing) { return Py_DECREF(given), Py_NewRef(Py_None); }

METHOD(calls_too_early) {
    PyErr_SetString(PyExc_KeyError, "no such shelf");
    PySequence_DelItem(given, 0); /* fault: calls_too_early */
    return NULL;
}

METHOD(fine_passing_failure_on) { return PyObject_CallFunction(given, "N", PyObject_GetAttrString(given, "absent")); }

METHOD(fine_registering) {
    static PyObject *registered[256];
    static int count;
    if (count < 256) registered[count++] = Py_NewRef(given);
    return Py_NewRef(registered[0]);
}

METHOD(fine_tagging) {
    uintptr_t *node = malloc(2 * sizeof *node);
    static uintptr_t *head;
    if (!node) return PyErr_NoMemory();
    node[0] = (uintptr_t)head;
    node[1] = (uintptr_t)Py_NewRef(given) | 3;
    head = node;
    Py_RETURN_NONE;
}

METHOD(fine_pinning) {
    static int is_pinned;
    if (!is_pinned++) Py_INCREF(given);
    Py_RETURN_NONE;
}

METHOD(fine_with_many_arguments) {
    return PyObject_CallFunction(given, "idididididid", 1, .1, 2, .2, 3, .3, 4, .4, 5, .5, 6, 1.);
}

typedef struct { PyObject_HEAD PyObject *content; } Box;

static int box_init(Box *self, PyObject *args, PyObject *keywords) {
    PyObject *content;
    if (!PyArg_ParseTuple(args, "O", &content)) return -1;
    Py_XSETREF(self->content, Py_NewRef(content));
    return 0;
}

static void fine_dealloc(Box *self) {
    PyTypeObject *type = Py_TYPE(self);
    Py_XDECREF(self->content);
    type->tp_free(self);
    Py_DECREF(type);
}

static void forgets_type(Box *self) {
    Py_CLEAR(self->content);
    Py_TYPE(self)->tp_free(self); /* fault: forgets_type */
}

static void forgets_content(Box *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self); /* fault: forgets_content */
    Py_DECREF(type);
}

static Py_ssize_t fails_silently(Box *self) { return self->content == Py_None ? -1 : 0; } /* fault: fails_silently */

static PyObject *ignores_failure(Box *self) {
    long number = PyLong_AsLong(self->content);
    return PyLong_FromLong(-number); /* fault: ignores_failure */
}

static int add_box(PyObject *module, const char *name, void *dealloc) {
    PyType_Slot slots[] = {
        {Py_tp_init, box_init}, {Py_tp_dealloc, dealloc}, {Py_sq_length, fails_silently}, {Py_nb_negative, ignores_failure}, {0}};
    PyObject *type = PyType_FromSpec(&(PyType_Spec){name, sizeof(Box), 0, Py_TPFLAGS_DEFAULT, slots});
    int status = type ? PyModule_AddType(module, (PyTypeObject *)type) : -1;
    Py_XDECREF(type);
    return status;
}

#define LISTED(name) {#name, name, METH_O, NULL}
static PyMethodDef methods[] = {
    LISTED(keeps_argument), LISTED(keeps_item), LISTED(releases_borrowed), LISTED(returns_borrowed),
    LISTED(gives_borrowed_away), LISTED(keeps_new_one), LISTED(keeps_another), LISTED(keeps_fixture),
    LISTED(keeps_when_failing), LISTED(calls_too_early), LISTED(fine_passing_failure_on), LISTED(fine_registering),
    LISTED(fine_tagging), LISTED(fine_pinning), LISTED(returns_argument), LISTED(fine_with_many_arguments),
    LISTED(keeps_sent), LISTED(keeps_raised), LISTED(fine_fetching), LISTED(keeps_unpassed), LISTED(keeps_unadded),
    LISTED(fine_unmapping), LISTED(fine_retaining), LISTED(fine_describing), LISTED(fine_releasing),
    LISTED(lends_cached), LISTED(keeps_later), LISTED(keeps_newcomer), LISTED(keeps_elder), {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "counts", NULL, -1, methods};

PyMODINIT_FUNC PyInit_counts(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && (add_box(module, "counts.Box", fine_dealloc) || add_box(module, "counts.TypeKeeper", forgets_type) ||
                   add_box(module, "counts.ContentKeeper", forgets_content)))
        Py_CLEAR(module);
    return module;
}
