/* What the C API's manual says of each function's references. Names are patterns, with a space after each. */
#include "references.h"

#include <fnmatch.h>

static const char LENDERS[] =
    "PyDict_GetItem PyDict_GetItemString *Dict_GetItem*WithError _PyDict_GetItem_KnownHash PyDict_SetDefault "
    "PyList_GetItem PyTuple_GetItem PyStructSequence_GetItem PyWeakref_GetObject PyErr_Occurred PyEval_GetBuiltins "
    "PyEval_GetGlobals PyEval_GetLocals PyEval_GetFrame PyFunction_Get* PyMethod_Function PyMethod_Self "
    "PyInstanceMethod_Function PyCFunction_GetSelf PyImport_AddModule PyImport_AddModuleObject PyImport_GetModuleDict "
    "PyModule_GetDict PyState_FindModule PySys_GetObject PySys_GetXOptions Py*State_GetDict PyType_GetModule "
    "*PyType_GetModuleByDef* _PyType_Lookup PyType_GetSlot PyObject_Init* PyCapsule_Get* PyCapsule_Import PyLong_As* "
    "*PyObject_GC_Resize PyModuleDef_Init Py_TYPE Py_GetConstantBorrowed ";

/* These return nothing, and may leave any object in the register. */
static const char PROCEDURES[] =
    "PyErr_Set* PyErr_Clear PyErr_Restore PyErr_Print* PyErr_*Unraisable _PyErr_ChainExceptions* PyObject_GC_*Track "
    "PyObject_Clear* PyObject_CallFinalizer PyDict_Clear PyException_SetC* _Py_Dealloc PyType_Modified Py_ReprLeave "
    "PyGILState_Release PyEval_*Thread _PyTrash_* PyStructSequence_SetItem _Py_NewReference PyTraceBack_* ";

/* What these do is read from the counts, and from the blocks that they free. */
static const char AGENTS[] =
    "*Py_IncRef *Py_DecRef Py_NewRef Py_XNewRef PyObject_GetBuffer PyBuffer_Release PyBuffer_FillInfo *PyArg_* "
    "PyUnicode_FS* PyObject_Free PyObject_GC_Del PyMem_*Free ";

static const char UNMAPPERS[] = "munmap mremap mmap mmap64 mprotect shmdt dlclose ftruncate ftruncate64 syscall ";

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

enum { FIRST = 1, SECOND = 2, THIRD = 4, FOURTH = 8, FIFTH = 16, ALL_THREE = 7 };
static const struct { const char *names; unsigned stolen, given, replaced; int format; } TRANSFERS[] = {
    {"PyList_SetItem PyTuple_SetItem PyStructSequence_SetItem PyModule_Add PyModule_AddObject ", .stolen = THIRD},
    {"PyException_SetCause PyException_SetContext PyBytes_ConcatAndDel PyUnicode_AppendAndDel ", .stolen = SECOND},
    {"PyErr_Restore PyErr_SetExcInfo _PyErr_ChainExceptions ", .stolen = ALL_THREE},
    {"PyErr_SetRaisedException _PyErr_ChainExceptions1 PyGen_New* PyCoro_New PyAsyncGen_New ", .stolen = FIRST},
    {"_PyGen_FetchStopIterationValue ", .given = FIRST},
    {"PyIter_NextItem PyWeakref_GetRef PySys_GetOptionalAttr* ", .given = SECOND},
    {"PyIter_Send PyDict_GetItem*Ref PyDict_Pop* PyObject_GetOptionalAttr* PyMapping_GetOptionalItem* "
     "_PyObject_LookupAttr* _PyObject_GetMethod PyContextVar_Get PyType_GetBaseByToken ", .given = THIRD},
    {"PyDict_SetDefaultRef ", .given = FOURTH},
    {"PyErr_Fetch PyErr_GetExcInfo ", .given = ALL_THREE},
    {"_PySlice_GetLongIndices ", .given = THIRD | FOURTH | FIFTH},
    {"PyBytes_Concat* PyUnicode_Append* PyUnicode_Resize PyUnicode_InternInPlace _PyBytes_Resize _PyTuple_Resize ",
     .given = FIRST, .replaced = FIRST},
    {"PyErr_NormalizeException ", .given = ALL_THREE, .replaced = ALL_THREE},
    {"*Py_BuildValue* ", .format = 1},
    {"PyObject_CallFunction _PyObject_CallFunction_SizeT ", .format = 2},
    {"PyObject_CallMethod _PyObject_CallMethod_SizeT ", .format = 3},
};

static int is_among(const char *patterns, const char *name) {
    for (const char *end; (end = strchr(patterns, ' ')); patterns = end + 1) {
        char pattern[64] = "";
        memcpy(pattern, patterns, end - patterns);
        if (!fnmatch(pattern, name, 0)) return 1;
    }
    return 0;
}

int may_unmap(const char *name) { return strchr("msdf", *name) && is_among(UNMAPPERS, name); }

void describe_api_function(ApiFunction *function) {
    const char *name = function->name;
    function->lends = is_among(LENDERS, name);
    function->marks_entry = is_among("*mcount ", name);
    function->unmaps = may_unmap(name);
    function->steals_on_success = !strcmp(name, "PyModule_AddObject");
    function->acts_for_caller = function->marks_entry || function->unmaps || is_among(AGENTS, name);
    function->returns_int = is_among(STRICT_WITH_INT, name);
    function->needs_no_exception = function->returns_int || is_among(STRICT_WITH_OBJECT, name);
    for (size_t i = 0; i < Py_ARRAY_LENGTH(TRANSFERS); i++) {
        if (!is_among(TRANSFERS[i].names, name)) continue;
        function->stolen |= TRANSFERS[i].stolen;
        function->given |= TRANSFERS[i].given;
        function->replaced |= TRANSFERS[i].replaced;
        function->format |= TRANSFERS[i].format;
    }
    function->returns_no_object = function->given || is_among(PROCEDURES, name);
}

static int python_code_raised(void) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    int has_traceback = traceback != NULL;
    PyErr_Restore(type, value, traceback);
    return has_traceback;
}

/* A call that finds nothing to call never reads its format, and so leaves an "N" with its caller. */
void each_stolen_argument(const OpenCall *call, uintptr_t result, void (*visit)(PyObject *, int)) {
    const ApiFunction *callee = call->callee;
    for (int i = 0; i < REGISTER_ARGUMENTS && !(callee->steals_on_success && (int)result); i++)
        if (callee->stolen >> i & 1) visit((PyObject *)call->arguments[i], 0);
    int next = callee->format, is_doubtful = next > 1 && !result && !python_code_raised();
    for (const char *unit = next ? (char *)call->arguments[next - 1] : NULL; unit && *unit; unit++) {
        const uintptr_t *on_stack = (uintptr_t *)(call->frame + 1);
        if (*unit == 'N')
            visit((PyObject *)(next < REGISTER_ARGUMENTS ? call->arguments[next] : on_stack[next - REGISTER_ARGUMENTS]), is_doubtful);
        next += !strchr("df()[]{}:, \t", *unit); /* floating-point values have registers of their own */
    }
}
