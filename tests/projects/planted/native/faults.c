/* Each function is named after what is wrong with it; those that start with "fine" are correct. */
#include <Python.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#undef NDEBUG
#include <assert.h>

#include "room.h"

#define FUNCTION(name) static PyObject *name(PyObject *module, PyObject *argument)

static volatile int eight = 8;
static void *volatile passing;
static PyObject *remembered;

static void *launder(void *pointer) {
    passing = pointer;
    pointer = passing;
    passing = NULL;
    return pointer;
}

FUNCTION(overflow) {
    volatile char *bytes = launder(malloc(ROOM));
    bytes[eight] = 0; /* the overflow */
    free((void *)bytes);
    Py_RETURN_NONE;
}

FUNCTION(underflow) {
    volatile char *bytes = launder(malloc(8));
    long value = bytes[7 - eight];
    free((void *)bytes);
    return PyLong_FromLong(value);
}

FUNCTION(borrow) {
    remembered = argument;
    Py_RETURN_NONE;
}

FUNCTION(use_borrowed) { return PyLong_FromSsize_t(Py_SIZE(remembered)); }

FUNCTION(read_null_field) { return PyLong_FromLong(*(volatile int *)launder((void *)0x40)); }

FUNCTION(recurse) {
    PyObject *volatile result = eight ? recurse(module, argument) : Py_None;
    return result;
}

FUNCTION(fail_assertion) {
    assert(eight == 9);
    Py_RETURN_NONE;
}

FUNCTION(wait_forever) {
    while (eight) pause();
    Py_RETURN_NONE;
}

FUNCTION(add_past_int_max) { return PyLong_FromLong(INT_MAX - 1 + eight); }

FUNCTION(pass_null_to_memcpy) {
    char room[1];
    memcpy(room, launder(NULL), eight - 8);
    Py_RETURN_NONE;
}

FUNCTION(lose_buffer) {
    launder(malloc(100));
    Py_RETURN_NONE;
}

FUNCTION(lose_chain) {
    void **head = launder(malloc(16));
    *head = malloc(1000);
    Py_RETURN_NONE;
}

FUNCTION(lose_text) {
    launder(PyUnicode_FromString("some lost text"));
    Py_RETURN_NONE;
}

FUNCTION(lose_cycle) {
    PyObject *list = PyList_New(0);
    PyList_Append(list, list);
    Py_RETURN_NONE;
}

FUNCTION(keep_reference) {
    Py_INCREF(argument);
    Py_RETURN_NONE;
}

FUNCTION(read_past_pymem) {
    volatile char *bytes = launder(PyMem_Calloc(8, 1));
    long value = bytes[eight];
    PyMem_Free((void *)bytes);
    return PyLong_FromLong(value);
}

FUNCTION(give_up) { Py_FatalError("given up"); }

/* Correct while the caller keeps the number. */
FUNCTION(fine_handle) { return PyLong_FromVoidPtr(malloc(64)); }

FUNCTION(fine_tagged_pointer) {
    static volatile uintptr_t boxed;
    if (!boxed) boxed = (uintptr_t)malloc(64) | (uintptr_t)0xfff9 << 48;
    Py_RETURN_NONE;
}

FUNCTION(fine_offset) {
    static intptr_t *volatile holder;
    if (holder) Py_RETURN_NONE;
    holder = malloc(48);
    holder[1] = (intptr_t)malloc(256) - (intptr_t)holder;
    holder[2] = (intptr_t)malloc(8) - (intptr_t)holder;
    Py_RETURN_NONE;
}

/* Each number equals the distance to a lost block, and none may count as holding it. */
FUNCTION(lose_beside_offsets) {
    static intptr_t *volatile near, *volatile large;
    near = malloc(48), large = malloc(128);
    near[1] = (intptr_t)malloc(48) - (intptr_t)near;
    large[1] = (intptr_t)malloc(256) - (intptr_t)large;
    volatile intptr_t *lost = malloc(32);
    lost[1] = (intptr_t)malloc(512) - (intptr_t)lost;
    Py_RETURN_NONE;
}

static long tally;
static pthread_mutex_t tally_lock = PTHREAD_MUTEX_INITIALIZER;

/* The pause lets calls overlap; between calls the interpreter's own atomics can order the threads. */
FUNCTION(count_unlocked) { ++tally; usleep(200); return PyLong_FromLong(++tally); }

FUNCTION(fine_count_locked) {
    pthread_mutex_lock(&tally_lock);
    long now = ++tally;
    pthread_mutex_unlock(&tally_lock);
    return PyLong_FromLong(now);
}

FUNCTION(fine) { return Py_BuildValue("[Oi]", argument, eight); }

FUNCTION(fine_cache) {
    static PyObject *cache;
    if (!cache && !(cache = Py_BuildValue("{s[i]}", "kept", eight))) return NULL;
    return Py_NewRef(cache);
}

#define ENTRY(name) {#name, name, METH_O, NULL}
#define PLAIN(name) {#name, name, METH_NOARGS, NULL}
static PyMethodDef functions[] = {
    PLAIN(overflow), PLAIN(underflow), ENTRY(borrow), PLAIN(use_borrowed), PLAIN(read_null_field), PLAIN(recurse),
    PLAIN(fail_assertion), PLAIN(wait_forever), PLAIN(add_past_int_max), PLAIN(pass_null_to_memcpy),
    PLAIN(lose_buffer), PLAIN(lose_chain), PLAIN(lose_text), PLAIN(lose_cycle), ENTRY(keep_reference),
    PLAIN(count_unlocked), PLAIN(fine_count_locked), ENTRY(fine), PLAIN(fine_cache),
    PLAIN(read_past_pymem), PLAIN(give_up), PLAIN(fine_handle), PLAIN(fine_tagged_pointer),
    PLAIN(fine_offset), PLAIN(lose_beside_offsets), {NULL},
};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_c", NULL, -1, functions};

PyMODINIT_FUNC PyInit__c(void) {
    if (getenv("PLANTED_IMPORT_LEAK")) launder(malloc(64));
    return PyModule_Create(&definition);
}
