/* Tests of the sanitizers themselves, and a way round Python's debug allocator, whose padding hides overflows. */
#include "probe.h"

int __asan_address_is_poisoned(const volatile void *) WEAK;

static int ends_at_red_zone(void *(*allocate)(size_t), void (*release)(void *)) {
    char *block = allocate(8);
    int guarded = block && !__asan_address_is_poisoned(block + 7) && __asan_address_is_poisoned(block + 8);
    release(block);
    return guarded;
}

/* has_red_zones(ask Python's allocators, and not malloc) */
static PyObject *has_red_zones(PyObject *self, PyObject *of_python) {
    if (!__asan_address_is_poisoned) Py_RETURN_FALSE;
    if (of_python != Py_True) return PyBool_FromLong(ends_at_red_zone(malloc, free));
    return PyBool_FromLong(ends_at_red_zone(PyMem_Malloc, PyMem_Free) &&
                           ends_at_red_zone(PyObject_Malloc, PyObject_Free));
}

static PyObject *has_thread_runtime(PyObject *self, PyObject *unused) { return PyBool_FromLong(__tsan_init != NULL); }

/* A block from before the switch does not start where one of ASan's does, and goes back to where it came from. */
static int is_old(void *block) { return block && !__sanitizer_get_ownership(block) && !__asan_address_is_poisoned(block); }

static void *plain_malloc(void *old, size_t size) { return malloc(size ?: 1); }
static void *plain_calloc(void *old, size_t count, size_t size) { return count && size ? calloc(count, size) : calloc(1, 1); }

static void *plain_realloc(void *context, void *block, size_t size) {
    PyMemAllocatorEx *old = context;
    return is_old(block) ? old->realloc(old->ctx, block, size) : realloc(block, size ?: 1);
}

static void plain_free(void *context, void *block) {
    PyMemAllocatorEx *old = context;
    if (is_old(block)) old->free(old->ctx, block);
    else free(block);
}

static PyObject *use_plain_allocators(PyObject *self, PyObject *unused) {
    static PyMemAllocatorEx old[PYMEM_DOMAIN_OBJ + 1];
    for (int domain = PYMEM_DOMAIN_RAW; domain <= PYMEM_DOMAIN_OBJ; domain++) {
        PyMem_GetAllocator(domain, &old[domain]);
        PyMemAllocatorEx plain = {&old[domain], plain_malloc, plain_calloc, plain_realloc, plain_free};
        PyMem_SetAllocator(domain, &plain);
    }
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"has_red_zones", has_red_zones, METH_O, NULL},
    {"has_thread_runtime", has_thread_runtime, METH_NOARGS, NULL},
    {"use_plain_allocators", use_plain_allocators, METH_NOARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
