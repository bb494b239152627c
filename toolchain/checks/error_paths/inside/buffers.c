/* Finds views that were open when a call failed and were never released. The leak check sees those only if their
   object is otherwise dead, and a test's bytes are mostly constants. */
#include "error_paths.h"

#include <dlfcn.h>

enum { MOST_VIEWS = 32 };
/* Addresses are inverted, or LSan would follow them. */
typedef struct { uintptr_t hidden_view, hidden_owner; CallChain chain; } View;

void *__asan_region_is_poisoned(void *, size_t) WEAK;
const char *__asan_locate_address(void *, char *, size_t, void **, size_t *) WEAK;

static View views[MOST_VIEWS];
static int view_count;

static void forget(int index) { views[index] = views[--view_count]; }

static int opened(Py_buffer *view, int status, NativeFrame *frame) {
    View *known = &views[view_count];
    if (status || !watching_calls || view_count == MOST_VIEWS || !find_chain(&known->chain, frame)) return status;
    if ((void *)view > (void *)frame && (void *)view < known->chain.callee_end) return status; /* CPython's */
    if (strcmp(__asan_locate_address(view, NULL, 0, NULL, NULL), "stack")) return status; /* it may stay open */
    known->hidden_view = ~(uintptr_t)view;
    known->hidden_owner = ~(uintptr_t)view->obj;
    view_count++;
    return status;
}

#define EXPORTER(name)                                                             \
    static getbufferproc name##_get_buffer;                                        \
    static int watch_##name(PyObject *owner, Py_buffer *view, int flags) {         \
        return opened(view, name##_get_buffer(owner, view, flags), HERE);          \
    }
EXPORTER(bytes)
EXPORTER(bytearray)
EXPORTER(memoryview)

static getbufferproc exchange(PyTypeObject *type, getbufferproc ours) {
    getbufferproc old = type->tp_as_buffer->bf_getbuffer;
    type->tp_as_buffer->bf_getbuffer = ours;
    return old;
}

void watch_buffers(void) {
    view_count = 0;
    if (bytes_get_buffer || !__asan_locate_address) return;
    bytes_get_buffer = exchange(&PyBytes_Type, watch_bytes);
    bytearray_get_buffer = exchange(&PyByteArray_Type, watch_bytearray);
    memoryview_get_buffer = exchange(&PyMemoryView_Type, watch_memoryview);
}

static int was_asked_for(const CallChain *chain) {
    Dl_info callee;
    if (!chain->callee) return 1;
    if (!dladdr((void *)chain->callee, &callee) || !callee.dli_sname) return 0;
    return !strcmp(callee.dli_sname, "PyObject_GetBuffer") || strstr(callee.dli_sname, "PyArg_");
}

/* Leaves on the list what the project has open at the moment of the failure. */
void hold_buffers_to_account(const CallChain *failed) {
    for (int i = view_count; i--;) {
        Py_buffer *view = (Py_buffer *)~views[i].hidden_view;
        int is_open = !__asan_region_is_poisoned(view, sizeof *view) && (uintptr_t)view->obj == ~views[i].hidden_owner;
        if (!is_open || views[i].chain.returns[0] == failed->returns[0] || !was_asked_for(&views[i].chain)) forget(i);
    }
}

static void (*real_PyBuffer_Release)(Py_buffer *);

/* By its owner, since a view may be released through a copy. */
static void wrapped_PyBuffer_Release(Py_buffer *view) {
    int found = -1;
    for (int i = 0; i < view_count; i++)
        if (views[i].hidden_owner == ~(uintptr_t)view->obj && (found < 0 || views[i].hidden_view == ~(uintptr_t)view))
            found = i;
    if (found >= 0) forget(found);
    real_PyBuffer_Release(view);
}

void *buffer_wrapper(const Import *import) {
    WRAP_IF_NAMED(PyBuffer_Release)
    return NULL;
}

/* The calls that opened a view which is still open, or (). */
static PyObject *unreleased_buffer(PyObject *self, PyObject *unused) {
    return calls_as_tuple(views[0].chain.returns, view_count ? views[0].chain.depth : 0);
}

static PyMethodDef methods[] = {{"unreleased_buffer", unreleased_buffer, METH_NOARGS, NULL}, {0}};
EXPORT_METHODS(methods)
