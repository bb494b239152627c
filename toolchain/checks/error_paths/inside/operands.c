/* Tests pass True or "text" where a user may pass an object whose __bool__ or __hash__ raises. This notes where such
   an operand lay among the arguments of a Python call, so that a trial can put a stand-in in its place. If the
   project lets the stand-in through to the same call, then that call can really fail. */
#define Py_BUILD_CORE_MODULE
#include "error_paths.h"

#include <dlfcn.h>
#include <frameobject.h>

#if PY_VERSION_HEX >= 0x030b0000 && PY_VERSION_HEX < 0x030e0000
#include <internal/pycore_frame.h>
#if PY_VERSION_HEX < 0x030d0000
#define RUNNING(thread) ((thread)->cframe->current_frame)
#define CODE(frame) ((frame)->f_code)
#else
#define RUNNING(thread) ((thread)->current_frame)
#define CODE(frame) _PyFrame_GetCode(frame)
#endif

/* With its first line, this tells a function from the others that a test runs. */
static uint32_t sum_of_name(PyCodeObject *code) {
    uint32_t sum = 0;
    for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(code->co_qualname); i++)
        sum += PyUnicode_READ_CHAR(code->co_qualname, i);
    return sum;
}

static void find_argument(PyObject *operand, Argument *argument) {
    _PyInterpreterFrame *frame = RUNNING(PyThreadState_Get());
    if (!frame || frames_unreadable || _PyFrame_IsIncomplete(frame)) return;
    PyCodeObject *code = CODE(frame);
    for (int slot = code->co_nlocalsplus; slot < code->co_nlocalsplus + code->co_stacksize; slot++) {
        if (frame->localsplus[slot] != operand) continue;
        argument->slot = slot + 1;
        argument->offset = _PyInterpreterFrame_LASTI(frame) * 2;
        argument->code_line = code->co_firstlineno;
        argument->name_sum = sum_of_name(code);
        return;
    }
}

static PyObject **slot_of(PyObject *frame, int slot) {
    _PyInterpreterFrame *data = ((PyFrameObject *)frame)->f_frame;
    return slot < CODE(data)->co_nlocalsplus + CODE(data)->co_stacksize ? &data->localsplus[slot] : NULL;
}
#else
static void find_argument(PyObject *operand, Argument *argument) {}
static PyObject **slot_of(PyObject *frame, int slot) { return NULL; }
#endif

static inline int is_plain_value(PyObject *object) {
    PyTypeObject *type = object ? Py_TYPE(object) : NULL;
    return object == Py_None || type == &PyBool_Type || type == &PyLong_Type || type == &PyFloat_Type ||
           type == &PyUnicode_Type || type == &PyBytes_Type || type == &PyTuple_Type || type == &PyList_Type ||
           type == &PyDict_Type || type == &PySet_Type;
}

/* Whether a word that may be stale can be read as an object. */
static int is_readable(char *address) {
    Dl_info module;
    if (!__sanitizer_get_ownership) return 0;
    return __sanitizer_get_ownership(address) || __sanitizer_get_ownership(address - 2 * sizeof(void *)) ||
           dladdr(address, &module);
}

/* replace_argument(a frame that is being traced, slot, a function from the old value to the new)
   The frame does not say how full its stack is, so the slot's reference may be none to release. */
static PyObject *replace_argument(PyObject *self, PyObject *args) {
    PyObject *frame, *change;
    int slot;
    if (!PyArg_ParseTuple(args, "O!iO", &PyFrame_Type, &frame, &slot, &change)) return NULL;
    PyObject **place = slot_of(frame, slot);
    if (!place || !*place || !is_readable((char *)*place) || !is_plain_value(*place)) Py_RETURN_NONE;
    PyObject *stand_in = PyObject_CallOneArg(change, *place);
    if (!stand_in) return NULL;
    *place = stand_in;
    Py_RETURN_NONE;
}

static void note_if_plain(const char *call, PyObject *operand, void *const *frame_record) {
    Argument argument = {0};
    if (!is_plain_value(operand)) return;
    find_argument(operand, &argument);
    note_operand(call, &argument, frame_record);
}

/* symbol, and which of its arguments a, b and c may bring Python code */
#define PROTOCOL_CALLS(X)                                                                                           \
    X(PyObject_IsTrue, a) X(PyObject_Not, a) X(PyObject_Hash, a) X(PyObject_Size, a) X(PyObject_Str, a)             \
    X(PyObject_Repr, a) X(PyObject_RichCompare, a, b) X(PyObject_RichCompareBool, a, b) X(PyObject_GetAttr, a)      \
    X(PyObject_GetAttrString, a) X(PyObject_GetItem, a, b) X(PyObject_SetItem, a, b) X(PyObject_DelItem, a, b)      \
    X(PySequence_Size, a) X(PySequence_GetItem, a) X(PySequence_Contains, a, b) X(PySequence_Fast, a)               \
    X(PySequence_List, a) X(PySequence_Tuple, a) X(PyMapping_Size, a) X(PyDict_GetItemWithError, b)                 \
    X(PyDict_GetItemRef, b) X(PyDict_SetItem, b) X(PyDict_DelItem, b) X(PyDict_Contains, b) X(PySet_Add, b)         \
    X(PySet_Contains, b) X(PySet_Discard, b) X(PyNumber_Index, a) X(PyNumber_Long, a) X(PyNumber_Float, a)          \
    X(PyNumber_AsSsize_t, a) X(PyLong_AsLong, a) X(PyLong_AsLongLong, a) X(PyLong_AsInt, a)

#define WRAPPER(symbol, ...)                                                          \
    static void *(*real_##symbol)(PyObject *, PyObject *, PyObject *);                \
    static void *wrapped_##symbol(PyObject *a, PyObject *b, PyObject *c) {            \
        PyObject *operands[] = {__VA_ARGS__};                                         \
        for (size_t i = 0; watching_calls && i < sizeof operands / sizeof a; i++)     \
            note_if_plain(#symbol, operands[i], HERE);                                \
        return real_##symbol(a, b, c);                                                \
    }
PROTOCOL_CALLS(WRAPPER)

static double (*real_PyFloat_AsDouble)(PyObject *);
static PyObject *(*real_PyObject_GetIter)(PyObject *), *(*real_PyIter_Next)(PyObject *);

static double wrapped_PyFloat_AsDouble(PyObject *number) {
    if (watching_calls) note_if_plain("PyFloat_AsDouble", number, HERE);
    return real_PyFloat_AsDouble(number);
}

/* The last iterator over an argument. Its address is inverted, or LSan would follow it. */
static uintptr_t hidden_iterator;
static Argument iterated;

static PyObject *wrapped_PyObject_GetIter(PyObject *iterable) {
    if (!watching_calls || !is_plain_value(iterable)) return real_PyObject_GetIter(iterable);
    Argument argument = {0};
    find_argument(iterable, &argument);
    note_operand("PyObject_GetIter", &argument, HERE);
    PyObject *iterator = real_PyObject_GetIter(iterable);
    hidden_iterator = ~(uintptr_t)iterator;
    iterated = argument;
    return iterator;
}

static PyObject *wrapped_PyIter_Next(PyObject *iterator) {
    if (watching_calls && hidden_iterator == ~(uintptr_t)iterator) {
        hidden_iterator = 0;
        note_operand("PyIter_Next", &iterated, HERE);
    }
    return real_PyIter_Next(iterator);
}

#define CHOOSE(symbol, ...) WRAP_IF_NAMED(symbol)

void *operand_wrapper(const Import *import) {
    PROTOCOL_CALLS(CHOOSE)
    CHOOSE(PyFloat_AsDouble) CHOOSE(PyObject_GetIter) CHOOSE(PyIter_Next)
    return NULL;
}

static PyMethodDef methods[] = {{"replace_argument", replace_argument, METH_VARARGS, NULL}, {0}};
EXPORT_METHODS(methods)
