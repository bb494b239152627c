/* Misuse of Python's allocators and of NumPy, which a plain run finds, and correct twins (fine_*). */
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>

#define METHOD(name) static PyObject *name(PyObject *module, PyObject *given)

METHOD(makes_bytes_unlocked) {
    PyObject *bytes;
    Py_BEGIN_ALLOW_THREADS
    bytes = PyBytes_FromString("made without the GIL"); /* fault: makes_bytes_unlocked */
    Py_END_ALLOW_THREADS
    return bytes;
}

METHOD(frees_wide_string) {
    wchar_t *wide = PyUnicode_AsWideCharString(given, NULL);
    if (!wide) return NULL;
    free(wide); /* fault: frees_wide_string */
    Py_RETURN_NONE;
}

METHOD(mixes_python_families) {
    PyObject_Free(PyMem_Malloc(24)); /* fault: mixes_python_families */
    Py_RETURN_NONE;
}

METHOD(gives_numpy_wrong_block) {
    npy_intp size = 4;
    void *data = PyMem_Calloc(size, 1); /* fault: gives_numpy_wrong_block */
    PyObject *array = data ? PyArray_SimpleNewFromData(1, &size, NPY_UINT8, data) : PyErr_NoMemory();
    if (array) PyArray_ENABLEFLAGS((PyArrayObject *)array, NPY_ARRAY_OWNDATA);
    else PyMem_Free(data);
    return array;
}

METHOD(loses_range) {
    return PyArray_Arange(0, 3, 1, NPY_INT) ? Py_NewRef(Py_None) : NULL; /* fault: loses_range */
}

METHOD(loses_copy) {
    PyObject *copy = PyArray_NewCopy((PyArrayObject *)given, NPY_CORDER); /* fault: loses_copy */
    return copy ? Py_NewRef(Py_None) : NULL;
}

METHOD(keeps_array) {
    PyObject *same = PyArray_FROM_O(given); /* fault: keeps_array */
    return same ? Py_NewRef(Py_None) : NULL;
}

METHOD(reads_dead_array) {
    PyObject *array = PyArray_Arange(0, 3, 1, NPY_INT);
    if (!array) return NULL;
    int *numbers = PyArray_DATA((PyArrayObject *)array);
    Py_DECREF(array);
    return PyLong_FromLong(numbers[1]); /* fault: reads_dead_array */
}

METHOD(fine_allocating) {
    if (PyMem_Malloc(PY_SSIZE_T_MAX / 2)) abort();
    void *raw, *block = PyMem_Malloc(8), *larger = block ? PyMem_Realloc(block, 800) : NULL;
    PyMem_Free(larger ? larger : block);
    Py_BEGIN_ALLOW_THREADS
    raw = PyMem_RawMalloc(800);
    PyMem_RawFree(raw);
    PyMem_Free(NULL);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

METHOD(fine_converting) {
    PyArrayObject *array = (PyArrayObject *)PyArray_FROM_OTF(given, NPY_DOUBLE, NPY_ARRAY_IN_ARRAY);
    PyObject *total = array ? PyArray_Sum(array, 0, NPY_DOUBLE, NULL) : NULL;
    Py_XDECREF(array);
    return total;
}

/* A type that holds an object, and has no tp_traverse. */
typedef struct { PyObject_HEAD PyObject *held; } Holder;

static void holder_dealloc(Holder *self) {
    Py_DECREF(self->held);
    PyObject_Free(self);
}

static PyTypeObject HolderType = {PyVarObject_HEAD_INIT(NULL, 0) "rules.Holder", sizeof(Holder), 0, (destructor)holder_dealloc};

METHOD(holds_unseen) {
    Holder *self = PyObject_New(Holder, &HolderType); /* fault: holds_unseen */
    if (self) self->held = Py_NewRef(given);
    return (PyObject *)self;
}

METHOD(loses_cycle) {
    PyObject *list = PyList_New(0); /* fault: loses_cycle */
    return list && !PyList_Append(list, list) && !PyList_Append(list, given) ? Py_NewRef(Py_None) : NULL;
}

#define LISTED(name) {#name, name, METH_O, NULL}
static PyMethodDef methods[] = {
    LISTED(makes_bytes_unlocked), LISTED(frees_wide_string), LISTED(mixes_python_families), LISTED(gives_numpy_wrong_block),
    LISTED(loses_range), LISTED(loses_copy), LISTED(keeps_array), LISTED(reads_dead_array), LISTED(fine_allocating),
    LISTED(fine_converting), LISTED(holds_unseen), LISTED(loses_cycle), {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "rules", NULL, -1, methods};

PyMODINIT_FUNC PyInit_rules(void) {
    import_array();
    return PyType_Ready(&HolderType) ? NULL : PyModule_Create(&definition);
}
