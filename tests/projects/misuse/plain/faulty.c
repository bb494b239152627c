/* Right for what its tests do. Each fault is in a function that is named for it. */
#include <Python.h>

typedef struct { PyObject_HEAD PyObject **items; Py_ssize_t size; char *label; } Shelf;

static int label_lost(Shelf *self, PyObject *args, PyObject *keywords) {
    const char *label;
    if (!PyArg_ParseTuple(args, "s", &label)) return -1;
    self->label = strdup(label);
    return self->label ? 0 : (PyErr_NoMemory(), -1);
}

static PyObject *initial_of_bare(Shelf *self, PyObject *unused) { return PyLong_FromLong(self->label[0]); }
static PyObject *second_of_bare(Shelf *self, void *unused) { return PyBool_FromLong(self->label[0] && self->label[1]); }

static PyObject *shelf_clear(Shelf *self, PyObject *unused) {
    PyObject **items = self->items;
    Py_ssize_t size = self->size;
    self->items = NULL, self->size = 0;
    while (size--) Py_DECREF(items[size]);
    free(items);
    Py_RETURN_NONE;
}

static PyObject *shelf_put(Shelf *self, PyObject *item) {
    if (!PyBytes_CheckExact(item)) return PyErr_Format(PyExc_TypeError, "bytes only");
    PyObject **items = realloc(self->items, (self->size + 1) * sizeof *items);
    if (!items) return PyErr_NoMemory();
    (self->items = items)[self->size++] = Py_NewRef(item);
    Py_RETURN_NONE;
}

static PyObject *cleared_by_callback(Shelf *self, PyObject *callback) {
    PyObject **items = self->items;
    for (Py_ssize_t i = 0, size = self->size; i < size; i++) {
        PyObject *item = Py_NewRef(items[i]), *answer = PyObject_CallOneArg(callback, item);
        Py_DECREF(item);
        if (!answer) return NULL;
        Py_DECREF(answer);
    }
    Py_RETURN_NONE;
}

static void shelf_dealloc(Shelf *self) {
    Py_DECREF(shelf_clear(self, NULL));
    free(self->label);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject ShelfType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "faulty.Shelf", .tp_basicsize = sizeof(Shelf), .tp_new = PyType_GenericNew,
    .tp_init = (initproc)label_lost, .tp_dealloc = (destructor)shelf_dealloc,
    .tp_getset = (PyGetSetDef[]){{"has_second", (getter)second_of_bare}, {NULL}},
    .tp_methods = (PyMethodDef[]){{"initial", (PyCFunction)initial_of_bare, METH_NOARGS}, {"put", (PyCFunction)shelf_put, METH_O},
                                  {"clear", (PyCFunction)shelf_clear, METH_NOARGS}, {"each", (PyCFunction)cleared_by_callback, METH_O}, {NULL}}};

static PyObject *offset_unchecked(PyObject *module, PyObject *args) {
    const char *data;
    Py_ssize_t size, offset;
    if (!PyArg_ParseTuple(args, "y#n", &data, &size, &offset)) return NULL;
    if (offset >= size) return PyErr_Format(PyExc_IndexError, "outside");
    return PyLong_FromLong(data[offset]);
}

static PyObject *cut_message_leaks(PyObject *module, PyObject *message) {
    char *data, *copy;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(message, &data, &size) < 0) return NULL;
    if (!(copy = strdup(data))) return PyErr_NoMemory();
    if (size && data[size - 1] != ';') return PyErr_Format(PyExc_ValueError, "cut short");
    free(copy);
    Py_RETURN_NONE;
}

static PyObject *error_ignored(PyObject *module, PyObject *number) { return PyFloat_FromDouble(PyFloat_AsDouble(number) / 2); }

static PyObject *untested_item(PyObject *module, PyObject *items) {
    if (!PyList_CheckExact(items)) return PyErr_Format(PyExc_TypeError, "a list, please");
    return Py_NewRef(PySequence_Fast_ITEMS(items)[0]);
}

/* In these two a sum overflows. What follows never ends, or asks for more memory than a trial is granted. */
static PyObject *overflows_then_runs_on(PyObject *module, PyObject *args) {
    int width;
    if (!PyArg_ParseTuple(args, "i", &width)) return NULL;
    if (width < 0) return PyErr_Format(PyExc_ValueError, "negative");
    volatile size_t needed = (size_t)(width + 1), size = 1;
    while (size < needed) size *= 2;
    return PyLong_FromSize_t(size);
}

static PyObject *overflows_then_starves(PyObject *module, PyObject *args) {
    int width;
    if (!PyArg_ParseTuple(args, "i", &width)) return NULL;
    if (width < 0) return PyErr_Format(PyExc_ValueError, "negative");
    void *volatile row = malloc((unsigned)(width + 1));
    if (!row) return PyErr_NoMemory();
    free(row);
    Py_RETURN_NONE;
}

/* Dies when the row is refused. The overflow shows only when it is granted. */
static PyObject *overflows_if_granted(PyObject *module, PyObject *args) {
    int width;
    if (!PyArg_ParseTuple(args, "i", &width)) return NULL;
    if (width < 0 || width > 1 << 30) return PyErr_Format(PyExc_ValueError, "no such width");
    volatile char *row = malloc(width + 1);
    row[0] = 0;
    free((char *)row);
    return PyLong_FromLong(width * 2);
}

/* The first block is more than a trial is granted, and the second more than a script is. */
static PyObject *refusal_ignored(PyObject *module, PyObject *args) {
    int width;
    if (!PyArg_ParseTuple(args, "i", &width)) return NULL;
    if (width < 0 || width > 1 << 30) return PyErr_Format(PyExc_ValueError, "no such width");
    for (size_t rows = 1; rows <= 4; rows *= 4) {
        volatile char *table = malloc(rows * width + 1);
        table[0] = 0;
        free((char *)table);
    }
    Py_RETURN_NONE;
}

/* One fault for two callers: the largest number is taken for an error. */
static int offset_of(PyObject *number) { return PyLong_AsUnsignedLong(number) == (unsigned long)-1 ? -1 : 0; }
static PyObject *largest_is_error(PyObject *module, PyObject *number) { return offset_of(number) ? NULL : Py_NewRef(Py_True); }
static PyObject *largest_is_error_too(PyObject *module, PyObject *number) { return offset_of(number) ? NULL : Py_NewRef(Py_False); }

typedef struct { PyObject_HEAD const char *text; } Tag;
static PyObject *tag_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    const char *text;
    Tag *self = PyArg_ParseTuple(args, "s", &text) ? (Tag *)type->tp_alloc(type, 0) : NULL;
    if (self) self->text = text;
    return (PyObject *)self;
}
static PyObject *text_borrowed(Tag *self, PyObject *unused) { return PyLong_FromLong(self->text[0]); }
static PyTypeObject TagType = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "faulty.Tag", .tp_basicsize = sizeof(Tag), .tp_new = tag_new,
                               .tp_methods = (PyMethodDef[]){{"initial", (PyCFunction)text_borrowed, METH_NOARGS}, {NULL}}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "faulty", NULL, -1, (PyMethodDef[]){
    {"byte_at", offset_unchecked, METH_VARARGS}, {"parse", cut_message_leaks, METH_O}, {"half", error_ignored, METH_O},
    {"first", untested_item, METH_O}, {"room", overflows_then_runs_on, METH_VARARGS},
    {"reserve", overflows_then_starves, METH_VARARGS}, {"twice", overflows_if_granted, METH_VARARGS},
    {"table", refusal_ignored, METH_VARARGS}, {"seek", largest_is_error, METH_O}, {"skip_to", largest_is_error_too, METH_O}, {NULL}}};

PyMODINIT_FUNC PyInit_faulty(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &ShelfType) || PyModule_AddType(module, &TagType))) Py_CLEAR(module);
    return module;
}
