/* Makes calls fail from within: an allocator refuses, or Python code raises. The real function then does what it
   does on any failure, such as releasing a reference that it steals, and one that cannot fail never does. */
#include "error_paths.h"

#include <dlfcn.h>
#include <errno.h>

/* Watched Python calls use the C stack, of which CPython allows little. */
enum { DEEPEST_WATCHED_CALL = 100 };

void _ZSt17__throw_bad_allocv(void) WEAK;

/* No allocator in use refuses to shrink a block. */
static int grows(void *block, size_t size) {
    if (!block || !__sanitizer_get_ownership || !__sanitizer_get_ownership(block)) return size > 0;
    return size > __sanitizer_get_allocated_size(block);
}

static int refuses(void *old, size_t size, NativeFrame *frame) {
    return watching_calls && (!old || grows(old, size)) && must_fail(MEMORY, NULL, frame);
}

static __thread int call_depth __attribute__((tls_model("initial-exec")));

static PyObject *raise_in(PyThreadState *thread, void *frame) {
    PyErr_SetString(PyExc_RuntimeError, "sanenv made this call fail");
#if PY_VERSION_HEX >> 16 == 0x030b
    PyThreadState_EnterTracing(thread); /* or it looks up the line of a frame that has not begun */
    PyObject *result = _PyEval_EvalFrameDefault(thread, frame, 1);
    PyThreadState_LeaveTracing(thread);
    return result;
#else
    return _PyEval_EvalFrameDefault(thread, frame, 1);
#endif
}

static PyObject *evaluate(PyThreadState *thread, void *frame, int throwing) {
    if (watching_calls && !throwing && !PyErr_Occurred() && must_fail(EXCEPTION, NULL, HERE))
        return raise_in(thread, frame);
    int is_deep = ++call_depth == DEEPEST_WATCHED_CALL;
    if (is_deep) _PyInterpreterState_SetEvalFrameFunc(thread->interp, _PyEval_EvalFrameDefault);
    PyObject *result = _PyEval_EvalFrameDefault(thread, frame, throwing);
    if (is_deep && watching_calls) _PyInterpreterState_SetEvalFrameFunc(thread->interp, (_PyFrameEvalFunction)evaluate);
    call_depth--;
    return result;
}

void start_watching(void) {
    hook_allocators();
    refuses_allocation = refuses;
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    if (_PyInterpreterState_GetEvalFrameFunc(interpreter) == _PyEval_EvalFrameDefault) /* or the project has its own */
        _PyInterpreterState_SetEvalFrameFunc(interpreter, (_PyFrameEvalFunction)evaluate);
    watching_calls = 1;
}

void stop_watching(void) {
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    watching_calls = 0;
    if (_PyInterpreterState_GetEvalFrameFunc(interpreter) == (_PyFrameEvalFunction)evaluate)
        _PyInterpreterState_SetEvalFrameFunc(interpreter, _PyEval_EvalFrameDefault);
}

static void *no_memory(void) {
    errno = ENOMEM;
    return NULL;
}

static void *throw_bad_alloc(void) {
    _ZSt17__throw_bad_allocv();
    return NULL;
}

/* symbol, name, the test on the arguments a, b and c, and how it fails */
#define C_ALLOCATORS(X)                                                       \
    X(malloc, "malloc", a, no_memory())                                       \
    X(calloc, "calloc", a && b, no_memory())                                  \
    X(realloc, "realloc", grows((void *)a, b), no_memory())                   \
    X(reallocarray, "reallocarray", grows((void *)a, b * c), no_memory())     \
    X(aligned_alloc, "aligned_alloc", b, no_memory())                         \
    X(memalign, "memalign", b, no_memory())                                   \
    X(posix_memalign, "posix_memalign", c, (void *)ENOMEM)                    \
    X(strdup, "strdup", 1, no_memory())                                       \
    X(strndup, "strndup", 1, no_memory())                                     \
    X(wcsdup, "wcsdup", 1, no_memory())                                       \
    X(_Znwm, "operator new", 1, throw_bad_alloc())                            \
    X(_Znam, "operator new[]", 1, throw_bad_alloc())                          \
    X(_ZnwmSt11align_val_t, "operator new", 1, throw_bad_alloc())             \
    X(_ZnamSt11align_val_t, "operator new[]", 1, throw_bad_alloc())           \
    X(_ZnwmRKSt9nothrow_t, "operator new(nothrow)", 1, NULL)                  \
    X(_ZnamRKSt9nothrow_t, "operator new[](nothrow)", 1, NULL)                \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, "operator new(nothrow)", 1, NULL)   \
    X(_ZnamSt11align_val_tRKSt9nothrow_t, "operator new[](nothrow)", 1, NULL)

#define WRAPPER(symbol, name, can_fail, failure)                              \
    static void *(*real_##symbol)(size_t, size_t, size_t);                    \
    static void *wrapped_##symbol(size_t a, size_t b, size_t c) {             \
        if (watching_calls && (can_fail) && must_fail(MEMORY, name, HERE))    \
            return failure;                                                   \
        return real_##symbol(a, b, c);                                        \
    }
C_ALLOCATORS(WRAPPER)

static void *choose_operator_new(const Import *import, void *unused) {
    if (strncmp(import->symbol, "_Zn", 3)) return NULL;
    C_ALLOCATORS(WRAP_IF_NAMED)
    return NULL;
}

static void *choose_python_calls(const Import *import, void *unused) {
    return buffer_wrapper(import) ?: operand_wrapper(import) ?: panic_wrapper(import);
}

static void *choose_all(const Import *import, void *unused) {
    C_ALLOCATORS(WRAP_IF_NAMED)
    return choose_python_calls(import, NULL);
}

/* intercept_calls(path, whether the module is meant to survive a failed malloc) */
static PyObject *intercept_calls(PyObject *self, PyObject *args) {
    const char *path;
    int with_malloc;
    if (!PyArg_ParseTuple(args, "yp", &path, &with_malloc)) return NULL;
    redirect_imports(path, with_malloc ? choose_all : choose_python_calls, NULL);
    /* A std::string grows in there. */
    Dl_info library;
    if (dladdr(_ZSt17__throw_bad_allocv, &library))
        redirect_imports(library.dli_fname, choose_operator_new, NULL);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"intercept_calls", intercept_calls, METH_VARARGS, NULL}, {0}};
EXPORT_METHODS(methods)
