/* The runtimes' nothrow forms of operator new do return NULL, so large requests go through those. */
#include "probe.h"

enum { LARGE = 1 << 20 };

void _ZSt17__throw_bad_allocv(void) WEAK;
static const char nothrow;

static void *or_throw(void *block) {
    if (!block) _ZSt17__throw_bad_allocv();
    return block;
}

#define PLAIN_NEW(name)                                                                  \
    void *name(size_t) WEAK, *name##RKSt9nothrow_t(size_t, const void *) WEAK;           \
    static void *throwing##name(size_t size) {                                           \
        return size < LARGE ? name(size) : or_throw(name##RKSt9nothrow_t(size, &nothrow)); \
    }
#define ALIGNED_NEW(name)                                                                                  \
    void *name(size_t, size_t) WEAK, *name##RKSt9nothrow_t(size_t, size_t, const void *) WEAK;             \
    static void *throwing##name(size_t size, size_t alignment) {                                           \
        return size < LARGE ? name(size, alignment) : or_throw(name##RKSt9nothrow_t(size, alignment, &nothrow)); \
    }
PLAIN_NEW(_Znwm)
PLAIN_NEW(_Znam)
ALIGNED_NEW(_ZnwmSt11align_val_t)
ALIGNED_NEW(_ZnamSt11align_val_t)

static void *choose(const Import *import, void *unused) {
    if (strncmp(import->symbol, "_Zn", 3)) return NULL;
    /* A module that brings its own operator new keeps it. */
#define CHOOSE(name) \
    if (!strcmp(import->symbol, #name)) return import->target == (void *)name ? (void *)throwing##name : NULL;
    CHOOSE(_Znwm) CHOOSE(_Znam) CHOOSE(_ZnwmSt11align_val_t) CHOOSE(_ZnamSt11align_val_t)
    return NULL;
}

static PyObject *let_new_throw(PyObject *self, PyObject *name) {
    PyObject *path;
    if (!PyUnicode_FSConverter(name, &path)) return NULL;
    if (_ZSt17__throw_bad_allocv) redirect_imports(PyBytes_AS_STRING(path), choose, NULL);
    Py_DECREF(path);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"let_new_throw", let_new_throw, METH_O, NULL}, {0}};
EXPORT_METHODS(methods)
