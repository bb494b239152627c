/* What the C API's manual says of each function's references. Names are patterns, with a space after each. */
#include "references.h"

#include <fnmatch.h>

static const char LENDERS[] =
    "PyDict_GetItem PyDict_GetItemString *Dict_GetItem*WithError _PyDict_GetItem_KnownHash PyDict_SetDefault "
    "PyList_GetItem PyTuple_GetItem PyStructSequence_GetItem PyWeakref_GetObject PyErr_Occurred PyEval_GetBuiltins "
    "PyEval_GetGlobals PyEval_GetLocals PyEval_GetFrame PyFunction_Get* PyMethod_Function PyMethod_Self "
    "PyInstanceMethod_Function PyCFunction_GetSelf PyImport_AddModule PyImport_AddModuleObject PyImport_GetModuleDict "
    "PyModule_GetDict PyState_FindModule PySys_GetObject PySys_GetXOptions Py*State_GetDict *PyType_GetModule* "
    "_PyType_Lookup PyType_GetSlot PyObject_Init* PyCapsule_Get* PyLong_As* ";

/* The ledger sees through these: it reads what they do from the counts, and from the blocks that they free. */
static const char AGENTS[] =
    "*Py_IncRef *Py_DecRef Py_NewRef Py_XNewRef PyObject_GetBuffer PyBuffer_Release PyBuffer_FillInfo *PyArg_* "
    "*_GetItemRef PyDict_GetItemStringRef PyDict_SetDefaultRef PyWeakref_GetRef *_GetOptional* _PyObject_LookupAttr* "
    "_PyObject_GetMethod PyContextVar_Get PyIter_NextItem PyUnicode_FS* PyObject_Free PyObject_GC_Del PyMem_*Free ";

/* A debug interpreter asserts that no exception is pending in these, or when their slot has returned. */
static const char STRICT_WITH_OBJECT[] =
    "PyObject_Call PyObject_CallObject PyObject_CallNoArgs PyObject_CallOneArg *PyObject_CallFunction* "
    "*PyObject_CallMethod* PyObject_Vectorcall* PyVectorcall_Call PyObject_Repr PyObject_Str PyObject_ASCII "
    "PyObject_RichCompare PyObject_GetItem PyEval_EvalCode* PySequence_GetItem PySequence_GetSlice PySequence_*Concat "
    "PySequence_*Repeat PyNumber_*Add PyNumber_*Subtract PyNumber_*Multiply PyNumber_*Divide PyNumber_*Remainder "
    "PyNumber_Divmod PyNumber_*Power PyNumber_*shift PyNumber_*And PyNumber_*Or PyNumber_*Xor PyNumber_Negative "
    "PyNumber_Positive PyNumber_Absolute PyNumber_Invert ";
static const char STRICT_WITH_INT[] =
    "PyObject_Size PyObject_Length PyObject_SetItem PyObject_DelItem PyObject_GetBuffer PySequence_Size "
    "PySequence_Length PySequence_SetItem PySequence_DelItem PySequence_SetSlice PySequence_DelSlice "
    "PySequence_Contains PyMapping_Size PyMapping_Length ";

static const struct { const char *names; unsigned stolen; int format; } TAKERS[] = {
    {"PyList_SetItem PyTuple_SetItem PyStructSequence_SetItem PyModule_Add PyModule_AddObject ", 1 << 2, 0},
    {"PyException_SetCause PyException_SetContext PyBytes_ConcatAndDel PyUnicode_AppendAndDel ", 1 << 1, 0},
    {"PyErr_Restore PyErr_SetExcInfo _PyErr_ChainExceptions ", 1 | 1 << 1 | 1 << 2, 0},
    {"PyErr_SetRaisedException _PyErr_ChainExceptions1 ", 1, 0},
    {"*Py_BuildValue* ", 0, 1},
    {"PyObject_CallFunction _PyObject_CallFunction_SizeT ", 0, 2},
    {"PyObject_CallMethod _PyObject_CallMethod_SizeT ", 0, 3},
};

static int is_among(const char *patterns, const char *name) {
    for (const char *end; (end = strchr(patterns, ' ')); patterns = end + 1) {
        char pattern[64] = "";
        memcpy(pattern, patterns, end - patterns);
        if (!fnmatch(pattern, name, 0)) return 1;
    }
    return 0;
}

void describe_api_function(ApiFunction *function) {
    const char *name = function->name;
    function->lends = is_among(LENDERS, name);
    function->marks_entry = is_among("*mcount ", name);
    function->acts_for_caller = function->marks_entry || is_among(AGENTS, name);
    function->returns_int = is_among(STRICT_WITH_INT, name);
    function->needs_no_exception = function->returns_int || is_among(STRICT_WITH_OBJECT, name);
    for (size_t i = 0; i < Py_ARRAY_LENGTH(TAKERS); i++)
        if (is_among(TAKERS[i].names, name)) {
            function->stolen = TAKERS[i].stolen;
            function->format = TAKERS[i].format;
        }
}

void each_stolen_argument(const Crossing *call, void (*visit)(Thread *, PyObject *), Thread *thread) {
    for (int i = 0; i < REGISTER_ARGUMENTS; i++)
        if (call->callee->stolen >> i & 1) visit(thread, (PyObject *)call->arguments[i]);
    int next = call->callee->format;
    for (const char *unit = next ? (char *)call->arguments[next - 1] : NULL; unit && *unit; unit++) {
        if (*unit == 'N') {
            void *const *on_stack = call->slot + 1;
            visit(thread, next < REGISTER_ARGUMENTS ? (void *)call->arguments[next] : on_stack[next - REGISTER_ARGUMENTS]);
        }
        next += !strchr("df()[]{}:, \t", *unit); /* floating-point values have registers of their own */
    }
}
