/* Tests pass True or "text" where a user may pass an object whose __bool__ raises, or text that has no encoding. These
   wrappers note the calls that such an operand would fail. A trial puts one in the place of the test's argument; if
   the project lets it through to the same call, then that call can really fail. Each wrapper ends in a tail call. */
#include "error_paths.h"

#include <stddef.h>

/* symbol, and which of its arguments a, b and c may bring Python code */
#define PROTOCOL_CALLS(X)                                                                                           \
    X(PyObject_IsTrue, a) X(PyObject_Not, a) X(PyObject_Hash, a) X(PyObject_Size, a) X(PyObject_Str, a)             \
    X(PyObject_Repr, a) X(PyObject_RichCompare, a, b) X(PyObject_RichCompareBool, a, b) X(PyObject_GetAttr, a)      \
    X(PyObject_GetAttrString, a) X(PyObject_GetItem, a, b) X(PyObject_SetItem, a, b) X(PyObject_DelItem, a, b)      \
    X(PySequence_Size, a) X(PySequence_GetItem, a) X(PySequence_Contains, a, b) X(PySequence_Fast, a)               \
    X(PySequence_List, a) X(PySequence_Tuple, a) X(PyMapping_Size, a) X(PyDict_GetItemWithError, b)                 \
    X(PyDict_GetItemRef, b) X(PyDict_SetItem, b) X(PyDict_DelItem, b) X(PyDict_Contains, b) X(PySet_Add, b)         \
    X(PySet_Contains, b) X(PySet_Discard, b) X(PyNumber_Index, a) X(PyNumber_Long, a) X(PyNumber_Float, a)          \
    X(PyDict_Pop, b) X(PyDict_SetDefault, b) X(PyLong_AsLongAndOverflow, a) X(PyLong_AsLongLongAndOverflow, a)      \
    X(PyLong_AsUnsignedLongMask, a) X(PyLong_AsUnsignedLongLongMask, a)

#define IS_STRICT(errors) (!(errors) || !strcmp((char *)(errors), "strict"))

/* symbol, its result, the type of `a` of which it refuses some values, whether it does so with these arguments, and
   whether `a` may also bring Python code */
#define CONVERSIONS(X)                                                                                              \
    X(PyUnicode_AsUTF8, void *, PyUnicode_Type, 1, 0) X(PyUnicode_AsUTF8AndSize, void *, PyUnicode_Type, 1, 0)      \
    X(PyUnicode_AsUTF8String, void *, PyUnicode_Type, 1, 0) X(PyUnicode_AsASCIIString, void *, PyUnicode_Type, 1, 0) \
    X(PyUnicode_AsLatin1String, void *, PyUnicode_Type, 1, 0) X(PyUnicode_AsUTF16String, void *, PyUnicode_Type, 1, 0) \
    X(PyUnicode_AsUTF32String, void *, PyUnicode_Type, 1, 0) X(PyUnicode_EncodeFSDefault, void *, PyUnicode_Type, 1, 0) \
    X(PyUnicode_AsEncodedString, void *, PyUnicode_Type, IS_STRICT(c), 0)                                           \
    X(PyLong_AsLong, void *, PyLong_Type, 1, 1) X(PyLong_AsLongLong, void *, PyLong_Type, 1, 1)                     \
    X(PyLong_AsInt, void *, PyLong_Type, 1, 1) X(_PyLong_AsInt, void *, PyLong_Type, 1, 0)                          \
    X(PyLong_AsSsize_t, void *, PyLong_Type, 1, 0) X(PyLong_AsSize_t, void *, PyLong_Type, 1, 0)                    \
    X(PyLong_AsUnsignedLong, void *, PyLong_Type, 1, 0) X(PyLong_AsUnsignedLongLong, void *, PyLong_Type, 1, 0)     \
    X(PyLong_AsVoidPtr, void *, PyLong_Type, 1, 0) X(PyNumber_AsSsize_t, void *, PyLong_Type, b, 1)                 \
    X(PyLong_AsInt32, void *, PyLong_Type, 1, 1) X(PyLong_AsInt64, void *, PyLong_Type, 1, 1)                       \
    X(PyLong_AsUInt32, void *, PyLong_Type, 1, 1) X(PyLong_AsUInt64, void *, PyLong_Type, 1, 1)                     \
    X(PyBytes_AsStringAndSize, void *, PyBytes_Type, !c, 0)                                                         \
    X(PyLong_AsDouble, double, PyLong_Type, 1, 0) X(PyFloat_AsDouble, double, PyLong_Type, 1, 1)

/* symbol, and whether it refuses bytes that are no text. `a` points to the content of what may be a bytes object. */
#define DECODERS(X)                                                                   \
    X(PyUnicode_FromString, 1) X(PyUnicode_FromStringAndSize, b)                      \
    X(PyUnicode_DecodeUTF8, b && IS_STRICT(c)) X(PyUnicode_DecodeASCII, b && IS_STRICT(c))

/* Addresses are inverted, or LSan would follow them. */
static uintptr_t hidden_odd_value, hidden_iterator, hidden_iterable;

#define PROTOCOL_WRAPPER(symbol, ...)                                                 \
    static void *(*real_##symbol)(PyObject *, PyObject *, PyObject *);                \
    static void *wrapped_##symbol(PyObject *a, PyObject *b, PyObject *c) {            \
        PyObject *operands[] = {__VA_ARGS__};                                         \
        for (size_t i = 0; watching_calls && i < sizeof operands / sizeof a; i++)     \
            if (is_plain_value(operands[i])) note_operand(OPERAND, #symbol, operands[i], HERE); \
        return real_##symbol(a, b, c);                                                \
    }
PROTOCOL_CALLS(PROTOCOL_WRAPPER)

static void meet_value(const char *call, PyObject *value, NativeFrame *frame) {
    note_operand(VALUE, call, value, frame);
    if (hidden_odd_value == ~(uintptr_t)value) must_fail(VALUE, call, frame);
}

#define CONVERSION_WRAPPER(symbol, Result, type, refuses, runs_python)                \
    static Result (*real_##symbol)(PyObject *, PyObject *, PyObject *);               \
    static Result wrapped_##symbol(PyObject *a, PyObject *b, PyObject *c) {           \
        if (watching_calls && is_plain_value(a)) {                                    \
            if (runs_python) note_operand(OPERAND, #symbol, a, HERE);                 \
            if (Py_TYPE(a) == &type && (refuses)) meet_value(#symbol, a, HERE);       \
        }                                                                             \
        return real_##symbol(a, b, c);                                                \
    }
CONVERSIONS(CONVERSION_WRAPPER)

#define DECODER_WRAPPER(symbol, refuses)                                              \
    static void *(*real_##symbol)(char *, size_t, char *);                            \
    static void *wrapped_##symbol(char *a, size_t b, char *c) {                       \
        if (watching_calls && a && (refuses))                                         \
            meet_value(#symbol, (PyObject *)(a - offsetof(PyBytesObject, ob_sval)), HERE); \
        return real_##symbol(a, b, c);                                                \
    }
DECODERS(DECODER_WRAPPER)

static PyObject *(*real_PyObject_GetIter)(PyObject *), *(*real_PyIter_Next)(PyObject *);

static PyObject *wrapped_PyObject_GetIter(PyObject *iterable) {
    if (!watching_calls || !is_plain_value(iterable)) return real_PyObject_GetIter(iterable);
    note_operand(OPERAND, "PyObject_GetIter", iterable, HERE);
    PyObject *iterator = real_PyObject_GetIter(iterable);
    hidden_iterator = ~(uintptr_t)iterator;
    hidden_iterable = ~(uintptr_t)iterable;
    return iterator;
}

static PyObject *wrapped_PyIter_Next(PyObject *iterator) {
    if (watching_calls && hidden_iterator == ~(uintptr_t)iterator) {
        hidden_iterator = 0;
        note_operand(OPERAND, "PyIter_Next", (PyObject *)~hidden_iterable, HERE);
    }
    return real_PyIter_Next(iterator);
}

void *operand_wrapper(const Import *import) {
    PROTOCOL_CALLS(WRAP_IF_NAMED)
    CONVERSIONS(WRAP_IF_NAMED)
    DECODERS(WRAP_IF_NAMED)
    WRAP_IF_NAMED(PyObject_GetIter) WRAP_IF_NAMED(PyIter_Next)
    return NULL;
}

/* expect_odd_value(one that each of the conversions of its type refuses, and that the caller keeps alive) */
static PyObject *expect_odd_value(PyObject *self, PyObject *value) {
    hidden_odd_value = ~(uintptr_t)value;
    return Py_NewRef(value);
}

static PyMethodDef methods[] = {{"expect_odd_value", expect_odd_value, METH_O, NULL}, {0}};
EXPORT_METHODS(methods)
