/* Says that it needs no GIL. Names with "fine" in them are correct; a marked line is where a finding must point. */
#define MODULE "in_c"
#include "types.h"

static PyObject *tally_add(Object *self, PyObject *unused) {
    self->sum += 2; /* race: tally_add */
    self->size++;
    Py_RETURN_NONE;
}
static PyObject *tally_mean(Object *self, PyObject *unused) { return PyLong_FromLong(self->size ? self->sum / self->size : 0); }
TYPE(Tally, METHODS(METHOD(add, tally_add), METHOD(mean, tally_mean)));

static PyObject *fine_push(Object *self, PyObject *unused) {
    Py_BEGIN_CRITICAL_SECTION(self);
    self->size++;
    Py_END_CRITICAL_SECTION();
    Py_RETURN_NONE;
}
static PyObject *fine_depth(Object *self, PyObject *unused) {
    long size;
    Py_BEGIN_CRITICAL_SECTION(self);
    size = self->size;
    Py_END_CRITICAL_SECTION();
    return PyLong_FromLong(size);
}
static PyObject *pile_depth(Object *self, PyObject *unused) {
    return PyLong_FromLong(self->size); /* race: pile_depth */
}
TYPE(Pile, METHODS(METHOD(push, fine_push), METHOD(depth, pile_depth)));
TYPE(FinePile, METHODS(METHOD(push, fine_push), METHOD(depth, fine_depth)));

static PyObject *get_title(Object *self, void *unused) { return Py_NewRef(self->title ? self->title : Py_None); }
static int set_title(Object *self, PyObject *value, void *unused) {
    Py_XSETREF(self->title, Py_XNewRef(value)); /* race: set_title */
    return 0;
}
TYPE(Book, .tp_getset = (PyGetSetDef[]){{"title", (getter)get_title, (setter)set_title}, {NULL}});

static PyObject *countdown_next(Object *self) {
    return self->sum++ < 2 ? Py_NewRef(Py_None) : NULL; /* race: countdown_next */
}
TYPE(Countdown, .tp_iter = PyObject_SelfIter, .tp_iternext = (iternextfunc)countdown_next);

static PyObject *cached_title(Object *self, PyObject *unused) {
    if (!self->title) self->title = PyList_New(0); /* race: cached_title */
    return Py_XNewRef(self->title);
}
TYPE(Cache, METHODS(METHOD(title, cached_title)));

/* The lock on either side orders one whole call before the other, so only an overlap shows this. */
static PyObject *between_locks(Object *self, PyObject *unused) {
    Py_DECREF(fine_push(self, NULL));
    self->sum++; /* race: between_locks */
    return fine_depth(self, NULL);
}
TYPE(Sandwich, METHODS(METHOD(bite, between_locks)));

/* Every access is locked, but the check is stale by the time of the act. */
static PyObject *slot_fill(Object *self, PyObject *unused) {
    pthread_mutex_lock(&self->mutex);
    if (!self->slots) self->slots = calloc(1, sizeof(long));
    pthread_mutex_unlock(&self->mutex);
    Py_RETURN_NONE;
}
static PyObject *slot_take(Object *self, PyObject *unused) {
    pthread_mutex_lock(&self->mutex);
    int is_full = self->slots != NULL;
    pthread_mutex_unlock(&self->mutex);
    if (!is_full) Py_RETURN_NONE;
    pthread_mutex_lock(&self->mutex);
    long value = *self->slots; /* race: slot_take */
    free(self->slots);
    self->slots = NULL;
    pthread_mutex_unlock(&self->mutex);
    return PyLong_FromLong(value);
}
TYPE(Slot, METHODS(METHOD(fill, slot_fill), METHOD(take, slot_take)));

/* Reading after closing is a bug, but one thread is enough for it. */
static PyObject *fine_read(Object *self, PyObject *unused) {
    if (self->uses) abort();
    Py_RETURN_NONE;
}
static PyObject *fine_close(Object *self, PyObject *unused) { return PyLong_FromLong(++self->uses); }
TYPE(FineStream, METHODS(METHOD(read, fine_read), METHOD(close, fine_close)));

static PyObject *fine_refusing(Object *self, PyObject *unused) {
    if (atomic_exchange(&self->uses, 1)) return PyErr_Format(PyExc_RuntimeError, "another thread is here");
    long sum = ++self->sum;
    self->uses = 0;
    return PyLong_FromLong(sum);
}
TYPE(FineRefusal, METHODS(METHOD(add, fine_refusing)));

/* The settings say that a cursor is for one thread. That does not excuse what all cursors share. */
static PyObject *fine_advance(Object *self, PyObject *unused) { return PyLong_FromLong(++self->sum); }
static PyObject *cursor_serial(Object *self, PyObject *unused) {
    static long serials;
    return PyLong_FromLong(++serials); /* race: cursor_serial */
}
TYPE(Cursor, METHODS(METHOD(advance, fine_advance), METHOD(serial, cursor_serial)));

static PyObject *cube(PyObject *module, PyObject *number) {
    static long cubes[32];
    if (!cubes[31])
        for (long i = 0; i < 32; i++) cubes[i] = i * i * i;
    return PyLong_FromLong(cubes[PyLong_AsLong(number) & 31]);
}

static PyObject *last_of(PyObject *module, PyObject *list) {
    Py_ssize_t size = PyList_Size(list);
    if (size < 1) return PyErr_Format(PyExc_ValueError, "no last item");
    return Py_NewRef(PyList_GET_ITEM(list, size - 1)); /* race: last_of */
}

static PyObject *fine_first_of(PyObject *module, PyObject *list) { return PyList_GetItemRef(list, 0); }

static PyObject *count_keys(PyObject *module, PyObject *dict) {
    Py_ssize_t position = 0, count = 0;
    while (PyDict_Next(dict, &position, NULL, NULL)) count++; /* race: count_keys */
    return PyLong_FromSsize_t(count);
}

static PyObject *fine_count_keys(PyObject *module, PyObject *dict) {
    Py_ssize_t position = 0, count = 0;
    Py_BEGIN_CRITICAL_SECTION(dict);
    while (PyDict_Next(dict, &position, NULL, NULL)) count++;
    Py_END_CRITICAL_SECTION();
    return PyLong_FromSsize_t(count);
}

static PyObject *first_byte(PyObject *module, PyObject *array) {
    return PyLong_FromLong(PyByteArray_AS_STRING(array)[0]); /* race: first_byte */
}

static PyObject *fine_first_byte(PyObject *module, PyObject *array) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)) return NULL;
    long byte = view.len ? *(char *)view.buf : 0;
    PyBuffer_Release(&view);
    return PyLong_FromLong(byte);
}

#define FUNCTION(name) {#name, name, METH_O}
static PyMethodDef functions[] = {FUNCTION(cube),       FUNCTION(last_of),         FUNCTION(fine_first_of),
                                  FUNCTION(count_keys), FUNCTION(fine_count_keys), FUNCTION(first_byte),
                                  FUNCTION(fine_first_byte), {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, MODULE, NULL, -1, functions};

PyMODINIT_FUNC PyInit_in_c(void) {
    PyObject *module = make_module(&definition, (PyTypeObject *[]){&Tally, &Pile, &FinePile, &Book, &Countdown, &Cache,
                                                                   &Sandwich, &Slot, &FineStream, &FineRefusal, &Cursor, NULL});
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
    return module;
}
