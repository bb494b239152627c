/* Follows control into the project's code and out of it. The project's imports of the C API lead through thunks, and
   those of ASan's checks, which it is built to call for each access, lead here. So does the call with which each
   function begins, which shows that a visit has begun.
   To see a visit or a call end, its return address is exchanged. */
#include "references.h"

#include "../../error_paths/inside/error_paths.h"
#include "thunks.h"

#include <dlfcn.h>
#include <link.h>

enum { MOST_MODULES = 4096, LARGEST_FRAME = 1 << 20 };

__thread Thread *own_thread;

static Range project_code[MOST_MODULES], interpreter_code[MOST_MODULES];
static int project_count, interpreter_count, is_following;
static ApiFunction functions[THUNK_COUNT];
static int function_count;
static unsigned long visit_count;

static inline int any_holds(const Range *ranges, int count, uintptr_t address) {
    for (int i = 0; i < count; i++)
        if (range_holds(ranges[i], address)) return 1;
    return 0;
}

int is_project_code(uintptr_t address) { return any_holds(project_code, project_count, address); }

/* longjmp and C++ exceptions end crossings without a return. */
static void drop_abandoned(Thread *thread, const void *stack_pointer) {
    for (Crossing *last; (last = innermost(thread)); thread->depth--) {
        if ((void *)last->slot > stack_pointer && (last->callee || *last->slot == diverted_return)) break;
        if (!last->callee) thread->pending_count = last->first_pending;
    }
}

static Crossing *divert(Thread *thread, void **slot, const ApiFunction *callee) {
    if (thread->depth == MOST_CROSSINGS) return NULL;
    Crossing *crossing = &thread->crossings[thread->depth++];
    crossing->slot = slot;
    crossing->return_address = *slot;
    crossing->callee = callee;
    crossing->exception = checking_exceptions && holds_gil() ? PyErr_Occurred() : NULL;
    *slot = (void *)diverted_return;
    return crossing;
}

/* Fills in the place, and gives the frame record of the outermost function of the project, or NULL. */
static void **climb(void **record, Place *place, uintptr_t *outermost) {
    int depth = 0;
    *place = (Place){{0}};
    while (is_project_code((uintptr_t)record[1])) {
        *outermost = (uintptr_t)record[1];
        if (depth < PLACE_DEPTH) place->returns[depth++] = *outermost;
        if ((uintptr_t)record[0] - (uintptr_t)record - 1 >= LARGEST_FRAME) return NULL; /* built without frame pointers */
        record = record[0];
    }
    return depth ? record : NULL;
}

static int follows_once;

/* The visit that the caller of a hook belongs to, brought up to date; NULL if Python did not call it. */
static Crossing *running_visit(void **record) {
    Thread *thread = own_thread ?: (own_thread = unscanned_memory(sizeof(Thread)));
    Place place;
    uintptr_t outermost = 0;
    void **entry = thread ? climb(record, &place, &outermost) : NULL;
    if (!entry) return NULL;
    drop_abandoned(thread, record);
    Crossing *last = innermost(thread), *visit = last && !last->callee ? last : NULL;
    if (visit && ledger_is_open) ledger_catch_up(thread, visit);
    if (any_holds(interpreter_code, interpreter_count, (uintptr_t)entry[1])) {
        if (!holds_gil() || !(visit = divert(thread, entry + 1, NULL))) return NULL;
        visit->outermost = outermost;
        visit_count++;
        is_following &= !follows_once;
        ledger_begin_visit(thread);
    }
    if (visit) {
        if (visit->slot == entry + 1) visit->outermost = outermost;
        visit->place = place;
        visit->last_record = record[0];
    }
    return visit;
}

__attribute__((used)) void *begin_call(int number, const uintptr_t *arguments, void **record) {
    const ApiFunction *callee = &functions[number];
    /* The project's own calls may pass wide vectors, which the thunks do not save. */
    if (callee->marks_entry && !any_holds(interpreter_code, interpreter_count, ((uintptr_t *)record[0])[1]))
        return callee->address;
    Crossing *visit = is_following ? running_visit(record) : NULL, *call;
    int is_wanted = ledger_is_open ? !callee->acts_for_caller : callee->needs_no_exception && checking_exceptions;
    if (visit && is_wanted && (call = divert(own_thread, record + 1, callee))) {
        call->place = visit->place;
        memcpy(call->arguments, arguments, sizeof call->arguments);
        ledger_begin_call(call);
    }
    return callee->address;
}

__attribute__((used)) void *end_crossing(uintptr_t result, void *const *stack_pointer) {
    Thread *thread = own_thread;
    if (!innermost(thread)) abort(); /* a coroutine library has moved the stack */
    while (thread->depth > 1 && thread->crossings[thread->depth - 2].slot < stack_pointer) thread->depth--;
    Crossing *ended = innermost(thread);
    if (checking_exceptions && holds_gil()) (ended->callee ? check_ended_call : check_ended_visit)(ended, result);
    (ended->callee ? ledger_end_call : ledger_end_visit)(thread, result);
    thread->depth--;
    return ended->return_address;
}

/* For those who walk the stack while a crossing lasts. */
static uintptr_t undiverted(void *const *slot) {
    for (int i = own_thread && *slot == diverted_return ? own_thread->depth : 0; i--;)
        if (own_thread->crossings[i].slot >= slot) return (uintptr_t)own_thread->crossings[i].return_address;
    return (uintptr_t)*slot;
}

/* These replace ASan's checks, which the plain pass has made. */
static inline void on_access(uintptr_t address, int words, void **record) {
    Crossing *visit = innermost(own_thread);
    if (!is_following || (!ledger_is_open && visit && !visit->callee && visit->last_record == record[0])) return;
    if (!(visit = running_visit(record)) || !ledger_is_open) return;
    for (int i = 0; i < words; i++) ledger_note_access(visit, address + i * sizeof address);
}

static void on_word_access(uintptr_t address) { on_access(address, 1, __builtin_frame_address(0)); }
static void on_pair_access(uintptr_t address) { on_access(address, 2, __builtin_frame_address(0)); }

static void *hook_for(const Import *import, void *unused) {
    const char *name = import->symbol;
    void *target = import->target;
    if (!strncmp(name, "__asan_load", 11) || !strncmp(name, "__asan_store", 12)) {
        int size = atoi(name + strcspn(name, "123456789"));
        return size == 16 ? on_pair_access : size == 4 || size == 8 ? on_word_access : NULL;
    }
    const char *bare = name + (*name == '_');
    int is_api = import->only_called && !strncmp(bare, "Py", 2) && strncmp(name, "PyInit_", 7);
    if (!is_api && strcmp(bare, "mcount")) return NULL;
    int number = 0;
    while (number < function_count && (functions[number].address != target || strcmp(functions[number].name, name)))
        number++;
    if (number == THUNK_COUNT) return NULL;
    if (number == function_count) {
        functions[number] = (ApiFunction){.address = target, .name = strdup(name)};
        describe_api_function(&functions[function_count++]);
    }
    return (void *)(thunks + number * THUNK_SIZE);
}

/* follow_module(the path by which it was loaded, whether it is the project's or else the standard library's) */
static PyObject *follow_module(PyObject *self, PyObject *args) {
    const char *path;
    int is_project;
    if (!PyArg_ParseTuple(args, "yp", &path, &is_project)) return NULL;
    if (!interpreter_count) {
        interpreter_code[interpreter_count++] = code_holding(_PyEval_EvalFrameDefault);
        true_return_address = undiverted;
        ledger_start();
    }
    if (project_count == MOST_MODULES || interpreter_count == MOST_MODULES)
        return PyErr_Format(PyExc_OverflowError, "too many modules");
    if (is_project) {
        project_code[project_count++] = code_of_module(path);
        redirect_imports(path, hook_for, NULL);
    } else {
        interpreter_code[interpreter_count++] = code_of_module(path);
    }
    Py_RETURN_NONE;
}

/* load_early(path, dlopen's flags), so that a module can be followed before its PyInit function runs.
   Gives the name that it is loaded by. */
static PyObject *load_early(PyObject *self, PyObject *args) {
    const char *path;
    int flags;
    if (!PyArg_ParseTuple(args, "yi", &path, &flags)) return NULL;
    struct link_map *module;
    void *handle = dlopen(path, flags);
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &module)) Py_RETURN_NONE; /* the import will say why */
    return PyUnicode_DecodeFSDefault(module->l_name);
}

/* follow_crossings(whether to; None for only as far as the next visit) gives the number of visits so far. */
static PyObject *follow_crossings(PyObject *self, PyObject *wanted) {
    follows_once = wanted == Py_None;
    is_following = wanted != Py_False;
    return PyLong_FromUnsignedLong(visit_count);
}

PyObject *place_as_tuple(const Place *place) {
    int depth = 0;
    while (depth < PLACE_DEPTH && place->returns[depth]) depth++;
    PyObject *tuple = PyTuple_New(depth);
    for (int i = 0; tuple && i < depth; i++) {
        uintptr_t call = place->returns[i] - 1;
        Dl_info module = {.dli_fname = ""};
        dladdr((void *)call, &module);
        PyObject *frame = Py_BuildValue("Nk", PyUnicode_DecodeFSDefault(module.dli_fname), call - (uintptr_t)module.dli_fbase);
        if (frame) PyTuple_SET_ITEM(tuple, i, frame);
        else Py_CLEAR(tuple);
    }
    return tuple;
}

static PyMethodDef methods[] = {
    {"load_early", load_early, METH_VARARGS, NULL},
    {"follow_module", follow_module, METH_VARARGS, NULL},
    {"follow_crossings", follow_crossings, METH_O, NULL},
    {0},
};
EXPORT_METHODS(methods)
