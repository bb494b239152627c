/* The leak check. */
#include "probe.h"
#include <sys/mman.h>

enum { CHECK = 1, DO_NOT_CHECK }; /* as in the interpreter's hooks */

extern int sanenv_leak_switch WEAK;
int __lsan_do_recoverable_leak_check(void) WEAK;
void __lsan_register_root_region(const void *, size_t) WEAK;
void __lsan_unregister_root_region(const void *, size_t) WEAK;
const char *__asan_locate_address(void *, char *, size_t, void **, size_t *) WEAK;

/* With pymalloc or mimalloc LSan scans no object, so all that objects own would look leaked. */
static PyObject *sees_objects(PyObject *self, PyObject *unused) {
    void *oldest = PyImport_GetModuleDict();
    return PyBool_FromLong(__asan_locate_address && !strcmp(__asan_locate_address(oldest, NULL, 0, NULL, NULL), "heap"));
}

/* Blocks that the check must report. There are several, because a stale pointer may hide one. */
enum { CANARIES = 4, CANARY_SIZE = 1237 };
static uintptr_t canaries[CANARIES];
static const volatile uint32_t *tests_context;

/* From here to end_leak_check, what is allocated is the probe's own. */
static PyObject *plant_canaries(PyObject *self, PyObject *unused) {
    static const uint32_t probe_context = PROBE_CONTEXT;
    tests_context = current_context;
    current_context = &probe_context;
    lift_limits();
    for (volatile int i = 0; i < CANARIES; i++) canaries[i] = ~(uintptr_t)PyMem_Malloc(CANARY_SIZE);
    Py_RETURN_NONE;
}

static PyObject *canary_size(PyObject *self, PyObject *unused) { return PyLong_FromLong(CANARY_SIZE); }

static PyObject *end_leak_check(PyObject *self, PyObject *unused) {
    for (int i = 0; i < CANARIES; i++) PyMem_Free((void *)~canaries[i]);
    current_context = tests_context;
    Py_RETURN_NONE;
}

/* LSan's own frames will lie here, and it scans what they leave unwritten. */
__attribute__((noinline)) static void erase_stack_below(void) {
    char unused[16 << 10];
    explicit_bzero(unused, sizeof unused);
}

/* clang's LSan scans these too, and memcpy leaves pointers in the upper ones for a very long time. */
#ifdef __x86_64__
__attribute__((target("avx"), noinline)) static void erase_avx_registers(void) { __builtin_ia32_vzeroall(); }
#endif

static void erase_vector_registers(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx")) erase_avx_registers();
    if (__builtin_cpu_supports("avx512f"))
        __asm__ volatile(".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
                         "vpxord %zmm\\n, %zmm\\n, %zmm\\n\n"
                         ".endr");
#endif
}

void erase_stale_pointers(void) {
    erase_stack_below();
    erase_vector_registers();
}

/* check_leaks(gc.get_objects, only as a preview) says whether it wrote a report. The collector's lists make every
   container reachable, so the containers leave them for the check. */
static PyObject *check_leaks(PyObject *self, PyObject *args) {
    PyObject *get_objects;
    int is_preview, log_fd;
    if (!PyArg_ParseTuple(args, "Op", &get_objects, &is_preview)) return NULL;
    if ((log_fd = open_log()) < 0) return PyErr_SetFromErrno(PyExc_OSError);
    empty_interpreter_caches();
    PyObject *list = PyObject_CallNoArgs(get_objects);
    if (!list) return NULL;
    size_t count = 0, size = (PyList_GET_SIZE(list) + 1) * sizeof(PyObject *);
    PyObject **containers = map_memory(size);
    for (Py_ssize_t i = 0; containers && i < PyList_GET_SIZE(list); i++)
        if (Py_REFCNT(PyList_GET_ITEM(list, i)) > 1) containers[count++] = PyList_GET_ITEM(list, i);
    Py_DECREF(list);
    if (!containers) return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++) PyObject_GC_UnTrack(containers[i]);
    each_frame_memory(__lsan_register_root_region);
    each_pool_memory(__lsan_register_root_region);
    if (&sanenv_leak_switch) sanenv_leak_switch = CHECK;
    erase_finished_frames(containers, count);
    erase_stale_pointers();
    show_forked_stack();
    int found = is_preview ? preview_leaks(log_fd) : __lsan_do_recoverable_leak_check();
    if (&sanenv_leak_switch) sanenv_leak_switch = DO_NOT_CHECK;
    drop_forked_stack();
    each_frame_memory(__lsan_unregister_root_region);
    each_pool_memory(__lsan_unregister_root_region);
    for (size_t i = 0; i < count; i++) PyObject_GC_Track(containers[i]);
    munmap(containers, size);
    return PyBool_FromLong(found);
}

/* What the interpreter keeps in front of an object: the collector's links, and a managed dict. */
size_t header_size(PyTypeObject *type) {
    unsigned long managed = 0;
#ifdef Py_TPFLAGS_MANAGED_DICT
    managed |= Py_TPFLAGS_MANAGED_DICT;
#endif
#ifdef Py_TPFLAGS_MANAGED_WEAKREF
    managed |= Py_TPFLAGS_MANAGED_WEAKREF;
#endif
    return 2 * sizeof(void *) * (!!PyType_IS_GC(type) + !!(type->tp_flags & managed));
}

/* Those of the listed objects that were allocated before this process was forked. */
static PyObject *inherited_objects(PyObject *self, PyObject *objects) {
    PyObject *inherited = PyList_New(0);
    for (Py_ssize_t i = 0; inherited && i < PyList_GET_SIZE(objects); i++) {
        PyObject *object = PyList_GET_ITEM(objects, i);
        if (is_inherited(block_at((uintptr_t)object - header_size(Py_TYPE(object)), 0)) &&
            PyList_Append(inherited, object))
            Py_CLEAR(inherited);
    }
    return inherited;
}

static PyMethodDef methods[] = {
    {"sees_objects", sees_objects, METH_NOARGS, NULL},
    {"plant_canaries", plant_canaries, METH_NOARGS, NULL},
    {"canary_size", canary_size, METH_NOARGS, NULL},
    {"check_leaks", check_leaks, METH_VARARGS, NULL},
    {"end_leak_check", end_leak_check, METH_NOARGS, NULL},
    {"inherited_objects", inherited_objects, METH_O, NULL},
    {0},
};
EXPORT_METHODS(methods)
