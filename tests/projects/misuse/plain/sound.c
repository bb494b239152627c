/* Correct twins, and correct code that is slow, blocks, takes an address, or reaches outside the process. */
#include <Python.h>
#include <netinet/in.h>
#include <signal.h>

typedef struct { PyObject_HEAD PyObject *items; } Shelf;

static int shelf_traverse(Shelf *self, visitproc visit, void *arg) { Py_VISIT(self->items); return 0; }
static int shelf_drop(Shelf *self) { Py_CLEAR(self->items); return 0; }
static void shelf_dealloc(Shelf *self) { PyObject_GC_UnTrack(self); shelf_drop(self); Py_TYPE(self)->tp_free(self); }
static PyObject *items_of(Shelf *self) { return self->items ? Py_NewRef(self->items) : PyErr_Format(PyExc_ValueError, "no items"); }

static int shelf_init(Shelf *self, PyObject *args, PyObject *keywords) {
    PyObject *source, *items;
    if (!PyArg_ParseTuple(args, "O", &source) || !(items = PySequence_List(source))) return -1;
    Py_XSETREF(self->items, items);
    return 0;
}

static PyObject *shelf_close(Shelf *self, PyObject *unused) { shelf_drop(self); Py_RETURN_NONE; }

static PyObject *shelf_item(Shelf *self, PyObject *index) {
    PyObject *items = items_of(self), *item = items ? PyObject_GetItem(items, index) : NULL;
    Py_XDECREF(items);
    return item;
}

/* Learns which operand is its own from the slot's address, as NumPy does. */
static PyObject *shelf_add(PyObject *left, PyObject *right) {
    PyNumberMethods *numbers = Py_TYPE(left)->tp_as_number;
    return PyUnicode_FromString(numbers && numbers->nb_add == shelf_add ? "left" : "right");
}

static PyTypeObject ShelfType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "sound.Shelf", .tp_basicsize = sizeof(Shelf), .tp_new = PyType_GenericNew,
    .tp_flags = Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE, .tp_init = (initproc)shelf_init, .tp_dealloc = (destructor)shelf_dealloc,
    .tp_traverse = (traverseproc)shelf_traverse, .tp_clear = (inquiry)shelf_drop, .tp_as_number = &(PyNumberMethods){shelf_add},
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = (binaryfunc)shelf_item},
    .tp_methods = (PyMethodDef[]){{"close", (PyCFunction)shelf_close, METH_NOARGS}, {NULL}}};

static PyObject *peek(PyObject *module, PyObject *address) {
    const char *byte = PyLong_AsVoidPtr(address);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(*byte);
}

static PyObject *peek_untested(PyObject *module, PyObject *address) { return peek(module, address); }

static PyObject *spin(PyObject *module, PyObject *count) {
    long long turns = PyLong_AsLongLong(count);
    for (volatile long long i = 0; i < turns; i++) continue;
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *wait_if_seven(PyObject *module, PyObject *number) {
    while (PyLong_CheckExact(number) && PyLong_AsLong(number) == 7) pause();
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *zeros(PyObject *module, PyObject *count) { return PyObject_CallOneArg((PyObject *)&PyBytes_Type, count); }

static PyObject *imports_late(PyObject *module, PyObject *unused) { return PyImport_ImportModule("slow_to_import"); }

/* Given anything but True, it acts on the file, the process and the listener that the variables name. */
static PyObject *reach_out(PyObject *module, PyObject *stays_in) {
    if (stays_in == Py_True || !getenv("SHELVES_FILE")) Py_RETURN_NONE;
    unlink(getenv("SHELVES_FILE"));
    kill(atoi(getenv("SHELVES_PROCESS")), SIGTERM);
    struct sockaddr_in listener = {AF_INET, htons(atoi(getenv("SHELVES_PORT"))), {htonl(INADDR_LOOPBACK)}};
    int connection = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (connection >= 0) connect(connection, (struct sockaddr *)&listener, sizeof listener), close(connection);
    Py_RETURN_NONE;
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "sound", NULL, -1, (PyMethodDef[]){
    {"peek", peek, METH_O}, {"peek_untested", peek_untested, METH_O}, {"spin", spin, METH_O}, {"wait", wait_if_seven, METH_O},
    {"zeros", zeros, METH_O}, {"reach_out", reach_out, METH_O}, {"helper", imports_late, METH_NOARGS}, {NULL}}};

PyMODINIT_FUNC PyInit_sound(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &ShelfType)) Py_CLEAR(module);
    return module;
}
