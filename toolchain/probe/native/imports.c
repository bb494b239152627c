/* Watches imports, and lists the ELF files that they brought. */
#include "probe.h"
#include <link.h>

static PyObject *watchers, *pooled_names;
static int pooling_every_import;
static PyInterpreterState *watching_interpreter;

/* after_import(a module's name, the function that is given the module) */
static PyObject *after_import(PyObject *self, PyObject *args) {
    PyObject *name, *watcher;
    if (!PyArg_ParseTuple(args, "UO", &name, &watcher)) return NULL;
    if ((!watchers && !(watchers = PyDict_New())) || PyDict_SetItem(watchers, name, watcher)) return NULL;
    watching_interpreter = PyInterpreterState_Get();
    Py_RETURN_NONE;
}

/* pool_imports_of(a set of top-level names) */
static PyObject *pool_imports_of(PyObject *self, PyObject *names) {
    pooled_names = Py_NewRef(names);
    Py_RETURN_NONE;
}

static PyObject *pool_every_import(PyObject *self, PyObject *wanted) {
    pooling_imports = pooling_every_import = wanted == Py_True;
    Py_RETURN_NONE;
}

static int is_pooled_name(PyObject *name) {
    Py_ssize_t length = PyUnicode_GET_LENGTH(name), dot = PyUnicode_FindChar(name, '.', 0, length, 1);
    PyObject *top = pooled_names ? PyUnicode_Substring(name, 0, dot < 0 ? length : dot) : NULL;
    int is_pooled = top && PySet_Contains(pooled_names, top) > 0;
    PyErr_Clear();
    Py_XDECREF(top);
    return is_pooled;
}

/* importing(function, *args): native, so that tracebacks and warnings see no extra frame. */
static PyObject *importing(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    PyObject *name = count > 1 && PyUnicode_Check(args[1]) ? args[1] : NULL;
    if (name && !PyUnicode_CompareWithASCIIString(name, "greenlet")) {
        frames_unreadable = 1; /* it allocates while they are half switched */
        remembering_stacks = 0;
    }
    int was_pooling = pooling_imports, was_starting = pooling_every_import;
    if (name && !was_starting) pooling_imports = is_pooled_name(name);
    import_depth++;
    PyObject *result = PyObject_Vectorcall(args[0], args + 1, count - 1, keywords);
    int may_be_watched = result && name && watching_interpreter == PyInterpreterState_Get();
    PyObject *watcher = may_be_watched ? PyDict_GetItem(watchers, name) : NULL;
    if (watcher) {
        PyObject *done = PyObject_CallOneArg(watcher, result);
        if (!done) Py_CLEAR(result);
        Py_XDECREF(done);
    }
    import_depth--;
    pooling_imports = was_pooling && was_starting == pooling_every_import;
    return result;
}

static int append_name(struct dl_phdr_info *module, size_t size, void *names) {
    PyObject *name = PyUnicode_DecodeFSDefault(module->dlpi_name);
    int failed = !name || PyList_Append(names, name);
    Py_XDECREF(name);
    return failed;
}

static int count_loads(struct dl_phdr_info *module, size_t size, void *count) {
    *(unsigned long long *)count = module->dlpi_adds;
    return 1;
}

/* Every ELF file in the process, or nothing if none has come since the last call. */
static PyObject *loaded_modules(PyObject *self, PyObject *unused) {
    static unsigned long long seen;
    unsigned long long before = seen;
    dl_iterate_phdr(count_loads, &seen);
    PyObject *names = PyList_New(0);
    if (names && seen != before && dl_iterate_phdr(append_name, names)) Py_CLEAR(names);
    return names;
}

static PyMethodDef methods[] = {
    {"pool_imports_of", pool_imports_of, METH_O, NULL},
    {"pool_every_import", pool_every_import, METH_O, NULL},
    {"after_import", after_import, METH_VARARGS, NULL},
    {"importing", (PyCFunction)(void (*)(void))importing, METH_FASTCALL | METH_KEYWORDS, NULL},
    {"loaded_modules", loaded_modules, METH_NOARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
