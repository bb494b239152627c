/* Follows control into the project's code and out of it. The project's imports of the C API lead through thunks, and
   those of ASan's checks, which it is built to call for each access, lead here. So does the call with which each
   function begins, which shows that a visit has begun.
   To see a visit or a call end, its return address is exchanged. */
#include "references.h"

#include "thunks.h"

#include <dlfcn.h>

__thread Thread *own_thread;

static int is_following, follows_once;
static ApiFunction functions[THUNK_COUNT];
static int function_count;
static unsigned long visit_count;

static inline int is_cpython(uintptr_t address) { return owner_of(address) >= INTERPRETER_CODE; }

/* longjmp and C++ exceptions end calls without a return. */
static void drop_abandoned(Thread *thread, const NativeFrame *running) {
    for (OpenCall *last; (last = innermost(thread)); thread->depth--) {
        if (last->frame >= running && (last->callee || last->frame->saved == (uintptr_t)diverted_return)) break;
        if (!last->callee) thread->pending_count = last->first_pending;
    }
}

static OpenCall *divert(Thread *thread, NativeFrame *frame, const ApiFunction *callee) {
    if (thread->depth == MOST_OPEN_CALLS) return NULL;
    OpenCall *call = &thread->calls[thread->depth++];
    call->frame = frame;
    call->return_address = frame->saved;
    call->callee = callee;
    call->is_marked = 0;
    call->exception = checking_exceptions && holds_gil() ? PyErr_Occurred() : NULL;
    frame->saved = (uintptr_t)diverted_return;
    return call;
}

/* Fills in the place, and gives the frame of the outermost function of the project, or NULL. */
static NativeFrame *climb(NativeFrame *frame, Place *place, uintptr_t *outermost) {
    int depth = 0;
    *place = (Place){{0}};
    for (; frame && project_module_at(saved_address(frame)); frame = caller_of(frame)) {
        *outermost = saved_address(frame);
        if (depth < PLACE_DEPTH) place->returns[depth++] = *outermost;
    }
    return depth ? frame : NULL;
}

/* The visit that the caller of a hook belongs to, brought up to date; NULL if Python did not call it. */
static OpenCall *running_visit(NativeFrame *frame) {
    Thread *thread = own_thread ?: (own_thread = unscanned_memory(sizeof(Thread)));
    Place place;
    uintptr_t outermost = 0;
    NativeFrame *entry = thread ? climb(frame, &place, &outermost) : NULL;
    if (!entry) return NULL;
    drop_abandoned(thread, frame);
    OpenCall *last = innermost(thread), *visit = last && !last->callee ? last : NULL;
    if (visit && is_tracking) ownership_catch_up(thread, visit);
    if (is_cpython(saved_address(entry))) {
        if (!holds_gil() || !(visit = divert(thread, entry, NULL))) return NULL;
        visit->outermost = outermost;
        visit_count++;
        is_following &= !follows_once;
        ownership_begin_visit(thread);
    }
    if (visit) {
        if (visit->frame == entry) visit->outermost = outermost;
        visit->place = place;
        visit->last_frame = frame->caller;
    }
    return visit;
}

/* Unless references or exceptions are followed, only the start of a visit matters. Code that marks it has said so. */
static inline int is_within_marked_visit(void) {
    const OpenCall *visit = innermost(own_thread);
    return visit && visit->is_marked && !is_tracking && !checking_exceptions;
}

static void do_nothing(void) {}

__attribute__((used)) void *begin_call(int number, const uintptr_t *arguments, NativeFrame *frame) {
    const ApiFunction *callee = &functions[number];
    /* The project's own calls may pass wide vectors, which the thunks do not save. */
    if (callee->marks_entry && !is_cpython(saved_address(frame->caller))) return do_nothing;
    OpenCall *visit = is_following && (callee->marks_entry || !is_within_marked_visit()) ? running_visit(frame) : NULL, *call;
    if (callee->marks_entry) {
        if (visit) visit->is_marked = 1;
        return do_nothing;
    }
    if (callee->unmaps) ownership_forget_words();
    int is_wanted = is_tracking ? !callee->acts_for_caller : callee->needs_no_exception && checking_exceptions;
    if (visit && is_wanted && (call = divert(own_thread, frame, callee))) {
        call->place = visit->place;
        memcpy(call->arguments, arguments, sizeof call->arguments);
        ownership_begin_call(call);
    }
    return callee->address;
}

__attribute__((used)) uintptr_t end_open_call(uintptr_t result, const uintptr_t *stack_pointer) {
    Thread *thread = own_thread;
    if (!innermost(thread)) abort(); /* a coroutine library has moved the stack */
    while (thread->depth > 1 && &thread->calls[thread->depth - 2].frame->saved < stack_pointer) thread->depth--;
    OpenCall *ended = innermost(thread);
    if (checking_exceptions && holds_gil()) (ended->callee ? check_ended_call : check_ended_visit)(ended, result);
    (ended->callee ? ownership_end_call : ownership_end_visit)(thread, result);
    thread->depth--;
    return ended->return_address;
}

/* For those who walk the stack while a call is open. */
static uintptr_t undiverted(const NativeFrame *frame) {
    for (int i = own_thread && frame->saved == (uintptr_t)diverted_return ? own_thread->depth : 0; i--;)
        if (own_thread->calls[i].frame >= frame) return own_thread->calls[i].return_address;
    return saved_address(frame);
}

/* These replace ASan's checks, which the plain pass has made. */
static inline void on_access(uintptr_t address, int words, NativeFrame *frame) {
    OpenCall *visit = innermost(own_thread);
    if (!is_following || is_within_marked_visit()) return;
    if (!is_tracking && visit && !visit->callee && visit->last_frame == frame->caller) return;
    if (!(visit = running_visit(frame)) || !is_tracking) return;
    for (int i = 0; i < words; i++) ownership_note_access(visit, address + i * sizeof address);
}

static void on_word_access(uintptr_t address) { on_access(address, 1, HERE); }
static void on_pair_access(uintptr_t address) { on_access(address, 2, HERE); }

static void *hook_for(const Import *import, void *is_project) {
    const char *name = import->symbol, *bare = name + (*name == '_');
    void *target = import->target;
    if (is_project && (!strncmp(name, "__asan_load", 11) || !strncmp(name, "__asan_store", 12))) {
        int size = atoi(name + strcspn(name, "123456789"));
        if (size == 4 || size == 8) return on_word_access;
        if (size == 16) return on_pair_access;
        return do_nothing;
    }
    int is_api = import->only_called && !strncmp(bare, "Py", 2) && strncmp(name, "PyInit_", 7);
    if (!(is_project && (is_api || !strcmp(bare, "mcount"))) && !may_unmap(name)) return NULL;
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

/* follow_module(the path by which it was loaded, whether it is the project's) */
static PyObject *follow_module(PyObject *self, PyObject *args) {
    const char *path;
    int is_project;
    if (!PyArg_ParseTuple(args, "yp", &path, &is_project)) return NULL;
    if (!true_return_address) ownership_start();
    true_return_address = undiverted;
    redirect_imports(path, hook_for, is_project ? self : NULL);
    Py_RETURN_NONE;
}

/* load_early(path, dlopen's flags), so that a module can be followed before its PyInit function runs. */
static PyObject *load_early(PyObject *self, PyObject *args) {
    const char *path;
    int flags;
    if (!PyArg_ParseTuple(args, "yi", &path, &flags)) return NULL;
    dlopen(path, flags); /* if it fails, the import will say why */
    Py_RETURN_NONE;
}

/* follow_project_calls(whether to; None for only as far as the next visit) gives the number of visits so far. */
static PyObject *follow_project_calls(PyObject *self, PyObject *wanted) {
    follows_once = wanted == Py_None;
    is_following = wanted != Py_False;
    return PyLong_FromUnsignedLong(visit_count);
}

static PyMethodDef methods[] = {
    {"load_early", load_early, METH_VARARGS, NULL},
    {"follow_module", follow_module, METH_VARARGS, NULL},
    {"follow_project_calls", follow_project_calls, METH_O, NULL},
    {0},
};
EXPORT_METHODS(methods)
