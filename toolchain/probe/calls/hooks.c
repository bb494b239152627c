/* Puts thunks in place of the project's functions, methods, getters, setters and slots. */
#include "thunks.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { MOST_MODULES = 4096 };

#define OF_TYPE(field) 0, offsetof(PyTypeObject, field)
#define OF_NUMBER(field) offsetof(PyTypeObject, tp_as_number), offsetof(PyNumberMethods, nb_##field)
#define OF_SEQUENCE(field) offsetof(PyTypeObject, tp_as_sequence), offsetof(PySequenceMethods, sq_##field)
#define OF_MAPPING(field) offsetof(PyTypeObject, tp_as_mapping), offsetof(PyMappingMethods, mp_##field)
#define OPERATOR(name, field) \
    {"__" name "__", OF_NUMBER(field), NUMBER, 1}, { "__i" name "__", OF_NUMBER(inplace_##field), NUMBER, 1 }

static const Slot slots[] = {
    {"__new__", OF_TYPE(tp_new), CALL, 1}, {"__new__", OF_TYPE(tp_vectorcall), VECTOR, 1},
    {"__init__", OF_TYPE(tp_init), CALL, 0}, {"__call__", OF_TYPE(tp_call), CALL, 1},
    {"__repr__", OF_TYPE(tp_repr), UNARY, 1}, {"__str__", OF_TYPE(tp_str), UNARY, 1},
    {"__hash__", OF_TYPE(tp_hash), UNARY, 0}, {"__lt__", OF_TYPE(tp_richcompare), COMPARE, 1},
    {"__iter__", OF_TYPE(tp_iter), UNARY, 1}, {"__next__", OF_TYPE(tp_iternext), UNARY, 1},
    OPERATOR("add", add), OPERATOR("sub", subtract), OPERATOR("mul", multiply), OPERATOR("mod", remainder),
    OPERATOR("pow", power), OPERATOR("lshift", lshift), OPERATOR("rshift", rshift), OPERATOR("and", and),
    OPERATOR("xor", xor), OPERATOR("or", or), OPERATOR("floordiv", floor_divide), OPERATOR("truediv", true_divide),
    OPERATOR("matmul", matrix_multiply), {"__divmod__", OF_NUMBER(divmod), NUMBER, 1},
    {"__neg__", OF_NUMBER(negative), UNARY, 1}, {"__pos__", OF_NUMBER(positive), UNARY, 1},
    {"__abs__", OF_NUMBER(absolute), UNARY, 1}, {"__invert__", OF_NUMBER(invert), UNARY, 1},
    {"__bool__", OF_NUMBER(bool), UNARY, 0}, {"__int__", OF_NUMBER(int), UNARY, 1},
    {"__float__", OF_NUMBER(float), UNARY, 1}, {"__index__", OF_NUMBER(index), UNARY, 1},
    {"__len__", OF_MAPPING(length), UNARY, 0}, {"__getitem__", OF_MAPPING(subscript), BINARY, 1},
    {"__setitem__", OF_MAPPING(ass_subscript), STORE, 0},
    {"__len__", OF_SEQUENCE(length), UNARY, 0}, {"__getitem__", OF_SEQUENCE(item), INDEXED, 1},
    {"__setitem__", OF_SEQUENCE(ass_item), STORE_INDEXED, 0}, {"__contains__", OF_SEQUENCE(contains), BINARY, 0},
    {"__add__", OF_SEQUENCE(concat), BINARY, 1}, {"__iadd__", OF_SEQUENCE(inplace_concat), BINARY, 1},
    {"__mul__", OF_SEQUENCE(repeat), INDEXED, 1}, {"__imul__", OF_SEQUENCE(inplace_repeat), INDEXED, 1},
    {0},
};

Hook *hooks;
static int hook_count, module_count;
static Range own_code[MOST_MODULES];

static Hook *hook_at(const void *function) {
    uintptr_t offset = (uintptr_t)function - (uintptr_t)hook_thunks;
    return offset < (uintptr_t)hook_count * HOOK_SIZE ? &hooks[offset / HOOK_SIZE] : NULL;
}

static int is_own(const void *function) {
    for (int i = 0; i < module_count; i++)
        if (range_holds(own_code[i], (uintptr_t)function)) return 1;
    return hook_at(function) != NULL;
}

/* CPython compares slots by address, so a slot's function has the same thunk in every type. */
static Hook *hook(void **place, Hook wanted) {
    if (!place || !is_own(*place)) return NULL;
    Hook *found = hook_at(*place);
    if (found) return found;
    for (int i = 0; wanted.slot && !found && i < hook_count; i++)
        if (hooks[i].slot == wanted.slot && (void *)hooks[i].original == *place) found = &hooks[i];
    if (!found && hook_count == HOOK_COUNT) return NULL;
    /* The table may be constant. */
    if (syscall(SYS_mprotect, (uintptr_t)place & -(uintptr_t)getpagesize(), 1, PROT_READ | PROT_WRITE)) return NULL;
    wanted.original = *place;
    if (!found) *(found = &hooks[hook_count++]) = wanted;
    *place = thunk_of(found);
    return found;
}

static PyObject *number_of(const Hook *found) { return found ? PyLong_FromSsize_t(found - hooks) : Py_NewRef(Py_None); }

static PyObject *hook_definition(PyMethodDef *method) {
    return number_of(hook((void **)&method->ml_meth, (Hook){.convention = BY_FLAGS, .flags = method->ml_flags, .gives_object = 1}));
}

/* hook_function(any object, whether it is one case of a fused function) gives the number of its hook, or None if it is no function of the project. */
static PyObject *hook_function(PyObject *self, PyObject *args) {
    PyObject *function;
    int is_cythons;
    if (!PyArg_ParseTuple(args, "Op", &function, &is_cythons)) return NULL;
    PyTypeObject *type = Py_TYPE(function);
    if (PyCFunction_Check(function)) return hook_definition(((PyCFunctionObject *)function)->m_ml);
    if (type == &PyMethodDescr_Type || type == &PyClassMethodDescr_Type)
        return hook_definition(((PyMethodDescrObject *)function)->d_method);
    is_cythons |= strstr(type->tp_name, "cython_function_or_method") != NULL;
    if (!is_cythons && !strstr(type->tp_name, "nb_func") && !strstr(type->tp_name, "nb_method")) Py_RETURN_NONE;
    void **call = type->tp_vectorcall_offset > 0 ? (void **)((char *)function + type->tp_vectorcall_offset) : NULL;
    /* Cython shares that function between modules, so it may be a wheel's. */
    if (call && is_own(*call)) return number_of(hook(call, (Hook){.convention = VECTOR, .gives_object = 1}));
    Dl_info module; /* under the limited API, the field is an object on the heap */
    PyMethodDef *method = ((PyCFunctionObject *)function)->m_ml;
    return is_cythons && dladdr(method, &module) ? hook_definition(method) : Py_NewRef(Py_None);
}

static PyObject *hook_attribute(PyObject *self, PyObject *descriptor) {
    PyGetSetDef *attribute = ((PyGetSetDescrObject *)descriptor)->d_getset;
    return Py_BuildValue("NN", number_of(hook((void **)&attribute->get, (Hook){.convention = UNARY, .gives_object = 1})),
                         number_of(hook((void **)&attribute->set, (Hook){.convention = SETTER})));
}

/* hook_slots(type, the values of its dict) gives the number and name of each slot of the project's. */
static PyObject *hook_slots(PyObject *self, PyObject *args) {
    PyTypeObject *type;
    PyObject *members, *hooked;
    if (!PyArg_ParseTuple(args, "O!O!", &PyType_Type, &type, &PyList_Type, &members) || !(hooked = PyList_New(0))) return NULL;
    for (const Slot *slot = slots; slot->name; slot++) {
        Hook *found = hook(place_of(type, slot), (Hook){.convention = slot->convention, .gives_object = slot->gives_object, .slot = slot});
        if (!found) continue;
        for (Py_ssize_t i = 0; i < PyList_GET_SIZE(members); i++) {
            PyWrapperDescrObject *wrapper = (void *)PyList_GET_ITEM(members, i);
            if (!Py_IS_TYPE(wrapper, &PyWrapperDescr_Type) || wrapper->d_wrapped != (void *)found->original) continue;
            /* Its offset is from the start of a heap type, whose tables follow one another. */
            int table = slot->table == offsetof(PyTypeObject, tp_as_number)     ? offsetof(PyHeapTypeObject, as_number)
                        : slot->table == offsetof(PyTypeObject, tp_as_mapping)  ? offsetof(PyHeapTypeObject, as_mapping)
                        : slot->table == offsetof(PyTypeObject, tp_as_sequence) ? offsetof(PyHeapTypeObject, as_sequence)
                                                                                : 0;
            if (wrapper->d_base->offset == table + slot->offset) wrapper->d_wrapped = thunk_of(found);
        }
        PyObject *entry = Py_BuildValue("ns", found - hooks, found->slot->name);
        int failed = !entry || PyList_Append(hooked, entry);
        Py_XDECREF(entry);
        if (failed) return Py_DECREF(hooked), NULL;
    }
    return hooked;
}

static PyObject *has_own_slots(PyObject *self, PyObject *object) {
    PyTypeObject *type = (PyTypeObject *)object;
    int has = is_own(type->tp_dealloc) || (type->tp_methods && is_own(type->tp_methods->ml_meth));
    for (const Slot *slot = slots; slot->name && !has; slot++) has = place_of(type, slot) && is_own(*place_of(type, slot));
    return PyBool_FromLong(has);
}

static PyObject *exports_buffer(PyObject *self, PyObject *type) {
    PyBufferProcs *buffer = ((PyTypeObject *)type)->tp_as_buffer;
    return PyBool_FromLong(buffer && buffer->bf_getbuffer);
}

/* hook_code_of(the path by which a module of the project was loaded) */
static PyObject *hook_code_of(PyObject *self, PyObject *path) {
    if (!hooks && !(hooks = map_memory(HOOK_COUNT * sizeof *hooks))) return PyErr_NoMemory();
    if (module_count < MOST_MODULES) own_code[module_count++] = code_of_module(PyBytes_AsString(path));
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"hook_code_of", hook_code_of, METH_O, NULL},
    {"hook_function", hook_function, METH_VARARGS, NULL},
    {"hook_attribute", hook_attribute, METH_O, NULL},
    {"hook_slots", hook_slots, METH_VARARGS, NULL},
    {"has_own_slots", has_own_slots, METH_O, NULL},
    {"exports_buffer", exports_buffer, METH_O, NULL},
    {0},
};
EXPORT_METHODS(methods)
