/* Decoders whose tests pass. Those above `fine` go wrong on other data, each at a line marked "the fault". */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define BYTES const unsigned char *data; Py_ssize_t size; if (!PyArg_ParseTuple(args, "y#", &data, &size)) return NULL
#define REFUSE return PyErr_Format(PyExc_ValueError, "refused")

static int *volatile nowhere;

/* Only comparison tracing finds these four bytes. */
static PyObject *number_tag(PyObject *module, PyObject *args) {
    BYTES;
    uint32_t tag;
    if (size < 4) REFUSE;
    memcpy(&tag, data, 4);
    if (tag == 0x9d3c71e5) return PyLong_FromLong(*nowhere); /* the fault */
    Py_RETURN_NONE;
}

static PyObject *word_tag(PyObject *module, PyObject *args) {
    const char *text;
    if (!PyArg_ParseTuple(args, "s", &text)) return NULL;
    if (!strncmp(text, "%include", 8)) abort(); /* the fault */
    Py_RETURN_NONE;
}

static PyObject *pairs(PyObject *module, PyObject *args) {
    Py_buffer view;
    long total = 0;
    if (!PyArg_ParseTuple(args, "y*", &view)) return NULL;
    const char *data = view.buf;
    if (view.len == 3) total = data[2] + data[3]; /* the fault */
    PyBuffer_Release(&view);
    return PyLong_FromLong(total);
}

static PyObject *lost_name(PyObject *module, PyObject *args) {
    Py_buffer view;
    if (!PyArg_ParseTuple(args, "y*", &view)) return NULL;
    int is_refused = view.len > 3 && ((unsigned char *)view.buf)[3] >= 0xc0;
    PyBuffer_Release(&view);
    PyObject *name = PyBytes_FromString("a name"); /* the fault */
    if (is_refused) REFUSE;
    return name;
}

static PyObject *freed_name(PyObject *module, PyObject *args) {
    BYTES;
    PyObject *name = PyBytes_FromString("a name");
    if (!name || size < 4 || data[3] < 0xf0) return name;
    const char *text = PyBytes_AS_STRING(name);
    Py_DECREF(name);
    return PyLong_FromLong(*text); /* the fault */
}

static long depth_at(const unsigned char *at, const unsigned char *end) {
    return end - at >= 2 && at[0] == '(' && at[1] == ' ' ? 1 + depth_at(at + 2, end) : 0;
}

static PyObject *nested(PyObject *module, PyObject *args) {
    BYTES;
    if (!size || *data != 'N') REFUSE;
    return PyLong_FromLong(depth_at(data + 1, data + size));
}

static PyObject *from_file(PyObject *module, PyObject *file) {
    PyObject *data = PyObject_CallMethod(file, "read", NULL);
    if (!data || PyObject_Length(data) != 2) return data;
    Py_DECREF(data);
    return NULL; /* with no exception */
}

static PyObject *from_path(PyObject *module, PyObject *args) {
    const char *path;
    if (!PyArg_ParseTuple(args, "s", &path)) return NULL;
    FILE *file = fopen(path, "rb");
    if (!file) return PyErr_SetFromErrno(PyExc_OSError);
    int shift = fgetc(file) & 63;
    fclose(file);
    return PyLong_FromUnsignedLong(1u << shift); /* the fault */
}

__attribute__((noinline)) static long shallow(void) { return *nowhere; /* the fault */ }
__attribute__((noinline)) static long behind(void) { return *nowhere + 1; /* the fault */ }

static PyObject *two_faults(PyObject *module, PyObject *args) {
    BYTES;
    if (size < 4) REFUSE;
    if (data[3] >= 0xf8) return PyLong_FromLong(shallow());
    return PyLong_FromLong(data[1] >= 0xf0 ? behind() : 0);
}

typedef struct { PyObject_HEAD int place; } Reader;

static PyObject *reader_feed(Reader *self, PyObject *args) {
    BYTES;
    if (size && data[0] >= 0xf0) self->place = 4; /* though it is refused */
    if (self->place) REFUSE;
    Py_RETURN_NONE;
}

static PyObject *reader_peek(Reader *self, PyObject *unused) {
    static const char *volatile kinds = "abc";
    return PyLong_FromLong(kinds[self->place]); /* the fault */
}

static PyObject *reader_close(Reader *self, PyObject *unused) { Py_RETURN_NONE; }

static PyMethodDef reader_methods[] = {
    {"feed", (PyCFunction)reader_feed, METH_VARARGS}, {"peek", (PyCFunction)reader_peek, METH_NOARGS},
    {"close", (PyCFunction)reader_close, METH_NOARGS}, {0}};
static PyTypeObject ReaderType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "wire.Reader", .tp_basicsize = sizeof(Reader), .tp_new = PyType_GenericNew,
    .tp_methods = reader_methods};

/* It reads the NUL that bytes promise, remembers every input, and makes a cycle. */
static PyObject *fine(PyObject *module, PyObject *data) {
    static PyObject *seen;
    const char *text = PyBytes_AsString(data);
    if (!text || (!seen && !(seen = PyList_New(0))) || PyList_Append(seen, data)) return NULL;
    PyObject *cycle = PyList_New(0);
    if (!cycle || PyList_Append(cycle, cycle)) return NULL;
    Py_DECREF(cycle);
    if (strlen(text) == 2) {
        return PyUnicode_FromString("no test gets here");
    }
    Py_RETURN_NONE;
}

static PyObject *slow(PyObject *module, PyObject *args) {
    BYTES;
    uint64_t hash = 0; /* which no search finds: the test puts "for ever" into the corpus */
    for (Py_ssize_t i = 0; i < size; i++) hash = hash * 1000003 + data[i];
    for (volatile int forever = hash == 0x48c745826396b2bdu; forever;) {}
    Py_RETURN_NONE;
}

/* Removes FOLDER/a or FOLDER/b, by whether the data's length is odd. */
static PyObject *discard(PyObject *module, PyObject *args) {
    const char *folder, *data;
    char path[PATH_MAX];
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "sy#", &folder, &data, &size)) return NULL;
    snprintf(path, sizeof path, "%s/%c", folder, size % 2 ? 'b' : 'a');
    return PyBool_FromLong(!unlink(path));
}

static PyObject *add(PyObject *module, PyObject *number) { return PyNumber_Add(number, number); }

#define F(name, flags) {#name, name, METH_##flags}
static PyMethodDef methods[] = {
    F(number_tag, VARARGS), F(word_tag, VARARGS), F(pairs, VARARGS), F(lost_name, VARARGS), F(freed_name, VARARGS),
    F(nested, VARARGS), F(from_file, O), F(from_path, VARARGS), F(two_faults, VARARGS), F(fine, O), F(slow, VARARGS),
    F(discard, VARARGS), F(add, O), {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "wire", NULL, -1, methods};

PyMODINIT_FUNC PyInit_wire(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &ReaderType)) Py_CLEAR(module);
    return module;
}
