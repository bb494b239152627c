/* Finds an operand among the arguments of the running Python call, so that a trial can put another in its place. */
#include "frames.h"

#include "error_paths.h"

#include <dlfcn.h>

enum { MOST_ITEMS_SEARCHED = 256 };

/* A thread's own frames stand still while it runs native code, so this needs no GIL. */
static Frame *running_frame(void) {
    PyThreadState *thread = frames_unreadable ? NULL : PyGILState_GetThisThreadState();
    Frame *frame = thread ? TOP(thread) : NULL;
    return frame && !HIDDEN(frame) ? frame : NULL;
}

/* The sum of its name's letters and its first line tell a function from the others that a test runs. */
Instruction running_instruction(void) {
    Frame *frame = running_frame();
    if (!frame) return (Instruction){0};
    PyCodeObject *code = CODE(frame);
    Instruction running = {0, code->co_firstlineno, OFFSET(frame)};
    for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(NAME(code)); i++) running.name_sum += PyUnicode_READ_CHAR(NAME(code), i);
    return running;
}

int is_plain_value(PyObject *object) {
    PyTypeObject *type = object ? Py_TYPE(object) : NULL;
    return object == Py_None || type == &PyBool_Type || type == &PyLong_Type || type == &PyFloat_Type ||
           type == &PyUnicode_Type || type == &PyBytes_Type || type == &PyTuple_Type || type == &PyList_Type ||
           type == &PyDict_Type || type == &PySet_Type || type == &PyFrozenSet_Type || type == &PyBaseObject_Type;
}

/* A frame does not say how full its stack is, so this may be stale. */
static PyObject *value_in(Frame *frame, int slot) { return (PyObject *)(VALUES(frame)[slot] & ~(uintptr_t)1); }

static int is_in_heap(PyObject *value, size_t header) {
    return __sanitizer_get_ownership && __sanitizer_get_ownership((char *)value - header) && Py_REFCNT(value) > 0;
}

typedef struct { PyObject *operand; Arguments *found; int steps[LONGEST_PATH], items_left; } Search;

static void add_path(Search *search, int length) {
    if (search->found->count == MOST_ARGUMENTS) return;
    search->found->paths[search->found->count].length = length;
    memcpy(search->found->paths[search->found->count++].steps, search->steps, sizeof search->steps);
}

/* A dict's keys and values are counted in turn. */
static void search_inside(Search *search, PyObject *holder, int depth) {
    PyObject *item, *value = NULL;
    Py_ssize_t position = 0;
    int is_sequence = PyList_CheckExact(holder) || PyTuple_CheckExact(holder);
    for (int i = 0; depth < LONGEST_PATH && (is_sequence || PyDict_CheckExact(holder)) && search->items_left-- > 0; i++) {
        if (is_sequence) item = i < Py_SIZE(holder) ? PySequence_Fast_GET_ITEM(holder, i) : NULL;
        else if (i % 2) item = value;
        else if (!PyDict_Next(holder, &position, &item, &value)) item = NULL;
        if (!item) return;
        search->steps[depth] = i;
        if (item == search->operand) add_path(search, depth + 1);
        else search_inside(search, item, depth + 1);
    }
}

/* The arguments themselves come first. */
void find_arguments(PyObject *operand, Arguments *found) {
    Frame *frame = running_frame();
    Search search = {operand, found, {0}, MOST_ITEMS_SEARCHED};
    int *slot = &search.steps[0], slots = frame ? CODE(frame)->co_stacksize : 0;
    found->call = running_instruction();
    for (*slot = 0; *slot < slots; ++*slot)
        if (value_in(frame, *slot) == operand) add_path(&search, 1);
    for (*slot = 0; *slot < slots; ++*slot)
        if (is_in_heap(value_in(frame, *slot), 2 * sizeof(void *))) search_inside(&search, value_in(frame, *slot), 1);
}

/* replace_argument(a frame that is being traced, slot, a function from the old value to the new)
   The slot's reference may be none to release. */
static PyObject *replace_argument(PyObject *self, PyObject *args) {
    PyObject *traced, *change;
    int slot;
    Dl_info module;
    if (!PyArg_ParseTuple(args, "OiO", &traced, &slot, &change)) return NULL;
    Frame *frame = FRAME_IN(traced);
    PyObject *old = slot < CODE(frame)->co_stacksize ? value_in(frame, slot) : NULL;
    int is_readable = old && (is_in_heap(old, 0) || is_in_heap(old, 2 * sizeof(void *)) || dladdr(old, &module));
    if (!is_readable || !is_plain_value(old)) Py_RETURN_NONE;
    PyObject *substitute = PyObject_CallOneArg(change, old);
    if (!substitute) return NULL;
    if (substitute != Py_None) VALUES(frame)[slot] = (uintptr_t)substitute;
    else Py_DECREF(substitute);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"replace_argument", replace_argument, METH_VARARGS, NULL}, {0}};
EXPORT_METHODS(methods)
