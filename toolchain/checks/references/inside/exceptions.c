/* What a debug interpreter asserts about exceptions: that a slot's result agrees with the error indicator, and that
   some functions are not called while one is pending. */
#include "references.h"

#include <unwind.h>

enum { SLOTS = 1 << 16, MOST_PROBES = 64, MOST_BREACHES = 1 << 12 };

/* How a function tells of failure. One that serves in two ways is held to the later of them. */
typedef enum { UNKNOWN, BY_NULL, BY_NEGATIVE_INT, BY_NEGATIVE_SIZE, BY_MINUS_ONE, BY_NULL_OR_END, NEVER } Convention;
typedef enum { NO_EXCEPTION, NEEDLESS_EXCEPTION, LOST_EXCEPTION, PENDING_EXCEPTION } Fault;
typedef struct { uintptr_t address, value; } Slot;

int checking_exceptions;
static Slot *conventions, *function_starts;
static struct { Fault fault; const char *name; Place place; uint32_t python_stack; } breaches[MOST_BREACHES];
static int breach_count;

static Slot *slot_for(Slot *table, uintptr_t address) {
    static Slot spare;
    for (uint64_t i = mixed(0, address), end = i + MOST_PROBES; table && i != end; i++) {
        Slot *slot = &table[i % SLOTS];
        if (slot->address && slot->address != address) continue;
        slot->address = address;
        return slot;
    }
    spare = (Slot){0, 0};
    return &spare;
}

static Convention convention_at(uintptr_t address) {
    Slot *start = slot_for(function_starts, address);
    if (!start->value) start->value = (uintptr_t)_Unwind_FindEnclosingFunction((void *)address);
    return slot_for(conventions, start->value)->value;
}

int may_return_object(uintptr_t address) {
    Convention convention = convention_at(address);
    return convention == UNKNOWN || convention == BY_NULL || convention == BY_NULL_OR_END;
}

static void note_breach(Fault fault, const char *name, Place place) {
    for (int i = 0; i < breach_count; i++)
        if (breaches[i].fault == fault && breaches[i].place.returns[0] == place.returns[0]) return;
    if (breach_count < MOST_BREACHES)
        breaches[breach_count++] = (__typeof__(*breaches)){fault, name, place, frames_unreadable ? 0 : remember_stack()};
}

static const char *name_of(PyObject *exception) { return strdup(((PyTypeObject *)exception)->tp_name); }

void check_ended_visit(const OpenCall *visit, uintptr_t result) {
    PyObject *exception = PyErr_Occurred();
    Convention convention = convention_at(visit->outermost);
    Place place = {{visit->outermost}};
    if (convention == UNKNOWN || (visit->exception && convention != NEVER)) return;
    int failed = convention == BY_NEGATIVE_INT    ? (int)result < 0
                 : convention == BY_NEGATIVE_SIZE ? (Py_ssize_t)result < 0
                 : convention == BY_MINUS_ONE     ? (Py_ssize_t)result == -1
                                                  : convention != NEVER && !result;
    if (visit->exception) {
        if (exception != visit->exception) note_breach(LOST_EXCEPTION, name_of(visit->exception), place);
    } else if (exception && !failed) {
        note_breach(NEEDLESS_EXCEPTION, name_of(exception), place);
    } else if (!exception && failed && convention != BY_NULL_OR_END) {
        note_breach(NO_EXCEPTION, "", place);
    }
}

/* Given NULL by a call that failed, most of these fail at once and leave its exception alone. That is allowed. */
void check_ended_call(const OpenCall *call, uintptr_t result) {
    if (!call->exception || !call->callee->needs_no_exception) return;
    int failed = call->callee->returns_int ? (int)result == -1 : !result;
    if (!failed || PyErr_Occurred() != call->exception) note_breach(PENDING_EXCEPTION, call->callee->name, call->place);
}

static void learn(void *function, Convention convention) {
    Slot *slot = project_module_at((uintptr_t)function) ? slot_for(conventions, (uintptr_t)function) : NULL;
    if (slot && slot->value < convention) slot->value = convention;
}

static Convention convention_of_slot(int slot) {
    switch (slot) {
    case Py_bf_getbuffer: case Py_mp_ass_subscript: case Py_nb_bool: case Py_sq_ass_item: case Py_sq_contains:
    case Py_tp_descr_set: case Py_tp_init: case Py_tp_setattr: case Py_tp_setattro: case Py_am_send:
        return BY_NEGATIVE_INT;
    case Py_mp_length: case Py_sq_length:
        return BY_NEGATIVE_SIZE;
    case Py_tp_hash:
        return BY_MINUS_ONE;
    case Py_tp_iternext:
        return BY_NULL_OR_END;
    case Py_tp_dealloc: case Py_tp_finalize:
        return NEVER;
    case Py_bf_releasebuffer: case Py_tp_base: case Py_tp_bases: case Py_tp_clear: case Py_tp_del: case Py_tp_doc:
    case Py_tp_free: case Py_tp_getset: case Py_tp_is_gc: case Py_tp_members: case Py_tp_methods: case Py_tp_traverse:
        return UNKNOWN;
    default:
        return BY_NULL;
    }
}

/* learn_conventions(objects), of which types and built-in functions say how their native functions fail. */
static PyObject *learn_conventions(PyObject *self, PyObject *objects) {
    if (!conventions) conventions = unscanned_memory(SLOTS * sizeof(Slot));
    if (!function_starts) function_starts = unscanned_memory(SLOTS * sizeof(Slot));
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(objects); i++) {
        PyObject *object = PyList_GET_ITEM(objects, i);
        if (PyCFunction_Check(object)) learn(PyCFunction_GET_FUNCTION(object), BY_NULL);
        if (!PyType_Check(object)) continue;
        PyTypeObject *type = (PyTypeObject *)object;
        for (int slot = Py_bf_getbuffer; slot <= Py_am_send; slot++) learn(PyType_GetSlot(type, slot), convention_of_slot(slot));
        for (PyMethodDef *method = type->tp_methods; method && method->ml_name; method++) learn(method->ml_meth, BY_NULL);
        for (PyGetSetDef *attribute = type->tp_getset; attribute && attribute->name; attribute++) {
            learn(attribute->get, BY_NULL);
            learn(attribute->set, BY_NEGATIVE_INT);
        }
    }
    Py_RETURN_NONE;
}

static PyObject *check_exceptions(PyObject *self, PyObject *wanted) {
    checking_exceptions = wanted == Py_True;
    Py_RETURN_NONE;
}

/* Those since the last call: (fault, the name of an exception or of an API function, place, Python stack). */
static PyObject *take_breaches(PyObject *self, PyObject *unused) {
    PyObject *list = PyList_New(breach_count);
    for (int i = 0; list && i < breach_count; i++) {
        PyObject *item = Py_BuildValue("isNI", breaches[i].fault, breaches[i].name, place_as_tuple(&breaches[i].place),
                                       breaches[i].python_stack);
        if (item) PyList_SET_ITEM(list, i, item);
        else Py_CLEAR(list);
    }
    breach_count = 0;
    return list;
}

static PyMethodDef methods[] = {
    {"learn_conventions", learn_conventions, METH_O, NULL},
    {"check_exceptions", check_exceptions, METH_O, NULL},
    {"take_breaches", take_breaches, METH_NOARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
