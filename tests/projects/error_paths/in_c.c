/* Each function without `ok_` goes wrong only when one of its calls fails. A "fails" comment marks that call. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define FUNCTION(name) static PyObject *name(PyObject *module, PyObject *argument)

FUNCTION(label_unchecked) {
    char *label = strdup("label"); /* fails: label_unchecked */
    label[0] = 'L';
    PyObject *result = PyUnicode_FromString(label);
    free(label);
    return result;
}

FUNCTION(key_lost) {
    PyObject *key = PyFloat_FromDouble(0.5);
    if (!key) return NULL;
    PyObject *table = PyDict_New(); /* fails: key_lost */
    if (!table) return NULL;
    if (PyDict_SetItem(table, key, argument) < 0) return Py_DECREF(table), NULL;
    Py_DECREF(key);
    return table;
}

FUNCTION(stolen_and_released) {
    PyObject *number = PyFloat_FromDouble(1.5);
    if (!number) return NULL;
    PyObject *boxed = Py_BuildValue("(N)", number); /* fails: stolen_and_released */
    if (!boxed) Py_DECREF(number);
    return boxed;
}

static char *new_room(void) { return PyMem_Calloc(4, 1); } /* fails: new_room */

FUNCTION(ok_careful_caller) {
    char *room = new_room();
    if (!room) return PyErr_NoMemory();
    PyMem_Free(room);
    Py_RETURN_NONE;
}

FUNCTION(silent_caller) {
    char *room = new_room();
    if (!room) return NULL;
    PyMem_Free(room);
    Py_RETURN_NONE;
}

/* The test passes a plain string, whose hash cannot fail. */
FUNCTION(hash_unchecked) { return PyBool_FromLong(PyObject_Hash(argument) & 1); } /* fails: hash_unchecked */

FUNCTION(ok_hash_of_exact_string) {
    if (!PyUnicode_CheckExact(argument)) return PyErr_Format(PyExc_TypeError, "a plain string");
    return PyBool_FromLong(PyObject_Hash(argument) & 1);
}

FUNCTION(answer_unchecked) {
    PyObject *answer = PyObject_CallNoArgs(argument); /* fails: answer_unchecked */
    Py_DECREF(answer);
    Py_RETURN_NONE;
}

FUNCTION(item_unchecked) {
    PyObject *item = PyFloat_FromDouble(3.5); /* fails: item_unchecked */
    int status = PyList_Append(argument, item);
    Py_XDECREF(item);
    return status < 0 ? NULL : Py_NewRef(argument);
}

FUNCTION(view_left_open) {
    Py_buffer view;
    if (!PyArg_Parse(argument, "y*", &view)) return NULL;
    PyObject *text = PyUnicode_DecodeLatin1(view.buf, view.len, NULL); /* fails: view_left_open */
    if (text) PyBuffer_Release(&view);
    return text;
}

FUNCTION(ok_view_closed) {
    Py_buffer view;
    if (!PyArg_Parse(argument, "y*", &view)) return NULL;
    PyObject *text = PyUnicode_DecodeLatin1(view.buf, view.len, NULL);
    PyBuffer_Release(&view);
    return text;
}

FUNCTION(ok_shrinks) {
    char *room = malloc(64);
    if (!room) return PyErr_NoMemory();
    room = realloc(room, 8);
    room[0] = 'x';
    PyObject *result = PyBytes_FromStringAndSize(room, 1);
    free(room);
    return result;
}

/* The test releases a handle itself, and so does not when it is cut short. */
FUNCTION(ok_open) {
    void *handle = malloc(24);
    PyObject *capsule = handle ? PyCapsule_New(handle, NULL, NULL) : PyErr_NoMemory();
    if (!capsule) free(handle);
    return capsule;
}

FUNCTION(ok_use) { return PyList_New(0); }

FUNCTION(ok_close) {
    free(PyCapsule_GetPointer(argument, NULL));
    Py_RETURN_NONE;
}

/* So does this one, with an object that Python code made. */
FUNCTION(ok_retain) {
    PyObject *handle = PyLong_FromVoidPtr(argument);
    if (handle) Py_INCREF(argument);
    return handle;
}

FUNCTION(ok_release) {
    PyObject *held = PyLong_AsVoidPtr(argument);
    if (!held) return NULL;
    Py_DECREF(held);
    Py_RETURN_NONE;
}

FUNCTION(retained_too_early) {
    Py_INCREF(argument);
    return PyLong_FromVoidPtr(argument); /* fails: retained_too_early */
}

FUNCTION(text_unchecked) {
    PyObject *first = PyList_Check(argument) && PyList_GET_SIZE(argument) ? PyList_GET_ITEM(argument, 0) : Py_None;
    if (!PyUnicode_CheckExact(first)) return PyErr_Format(PyExc_TypeError, "a list of text");
    return PyBool_FromLong(*PyUnicode_AsUTF8(first)); /* fails: text_unchecked */
}

FUNCTION(ok_ascii_text) {
    if (!PyUnicode_CheckExact(argument) || !PyUnicode_IS_ASCII(argument)) return PyErr_Format(PyExc_TypeError, "ASCII");
    static PyObject *constant;
    if (!constant && !(constant = PyUnicode_FromString("constant"))) return NULL;
    return PyBool_FromLong(*PyUnicode_AsUTF8(argument) == *PyUnicode_AsUTF8(constant));
}

FUNCTION(decoding_unchecked) {
    if (!PyBytes_Check(argument)) return PyErr_Format(PyExc_TypeError, "bytes");
    Py_DECREF(PyUnicode_FromString(PyBytes_AS_STRING(argument))); /* fails: decoding_unchecked */
    Py_RETURN_NONE;
}

FUNCTION(size_unchecked) {
    if (!PyLong_CheckExact(argument)) return PyErr_Format(PyExc_TypeError, "a number");
    return PyBool_FromLong(PyLong_AsSsize_t(argument)); /* fails: size_unchecked */
}

FUNCTION(ok_new_type) {
    return PyType_FromSpec(&(PyType_Spec){"in_c.N", 0, 0, Py_TPFLAGS_DEFAULT, (PyType_Slot[]){{0}}});
}

FUNCTION(always_leaks) {
    PyFloat_FromDouble(2.5);
    PyErr_Clear();
    return PyTuple_Pack(1, argument);
}

FUNCTION(spins) {
    PyObject *list = PyList_New(0);
    while (!list) sleep(1);
    return list;
}

FUNCTION(never_called) {
    return PyLong_FromLong(7); /* never runs */
}

#define ENTRY(name) {#name, name, METH_O, NULL}
static PyMethodDef methods[] = {
    ENTRY(label_unchecked), ENTRY(key_lost), ENTRY(stolen_and_released), ENTRY(ok_careful_caller),
    ENTRY(silent_caller), ENTRY(hash_unchecked), ENTRY(ok_hash_of_exact_string), ENTRY(answer_unchecked),
    ENTRY(view_left_open), ENTRY(ok_view_closed), ENTRY(ok_shrinks), ENTRY(ok_open), ENTRY(ok_use), ENTRY(ok_close),
    ENTRY(item_unchecked), ENTRY(always_leaks), ENTRY(spins), ENTRY(never_called), ENTRY(ok_retain), ENTRY(ok_release),
    ENTRY(retained_too_early), ENTRY(text_unchecked), ENTRY(ok_ascii_text), ENTRY(size_unchecked), ENTRY(ok_new_type),
    ENTRY(decoding_unchecked), {NULL},
};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "in_c", NULL, -1, methods};

PyMODINIT_FUNC PyInit_in_c(void) { return PyModule_Create(&definition); }
