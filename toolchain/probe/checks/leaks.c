/* The leak check, and what LSan's report leaves out: each block's Python type, and the leak that holds it. */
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

/* The collector's lists make every container reachable, so the containers leave them for the check. */
static PyObject *check_leaks(PyObject *self, PyObject *get_objects) {
    if (open_log() < 0) return PyErr_SetFromErrno(PyExc_OSError);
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
    erase_stack_below();
    erase_vector_registers();
    int found = __lsan_do_recoverable_leak_check();
    if (&sanenv_leak_switch) sanenv_leak_switch = DO_NOT_CHECK;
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

/* type_of_block(address, size, the ids of all types) gives the type or None, where in the block the object starts,
   and whether it is immortal. */
static PyObject *type_of_block(PyObject *self, PyObject *args) {
    unsigned long address, size;
    PyObject *types;
    if (!PyArg_ParseTuple(args, "kkO!", &address, &size, &PySet_Type, &types)) return NULL;
    for (size_t offset = 0; offset <= 32 && offset + sizeof(PyObject) <= size; offset += 16) {
        PyObject *object = (PyObject *)(address + offset), *key = PyLong_FromVoidPtr(object->ob_type);
        if (!key) return NULL;
        PyTypeObject *type = PySet_Contains(types, key) > 0 ? object->ob_type : NULL;
        Py_DECREF(key);
        if (type && header_size(type) == offset && (size_t)Py_REFCNT(object) >> 32 == 0)
            return Py_BuildValue("Oni", type, (Py_ssize_t)offset, Py_REFCNT(object) >> 31 != 0);
    }
    return Py_BuildValue("Oii", Py_None, 0, 0);
}

enum { UNCLAIMED = -3, HANDLE = -2, ALIVE = -1 };
typedef struct { uintptr_t start, end; Py_ssize_t index; } Span;
typedef struct { Py_ssize_t count, *root, *pending; Span *given, *sorted; } Graph;

static int by_start(const void *left, const void *right) {
    uintptr_t a = ((const Span *)left)->start, b = ((const Span *)right)->start;
    return (a > b) - (a < b);
}

static int holding(const void *pointer, const void *span) {
    uintptr_t address = *(const uintptr_t *)pointer;
    return (address >= ((const Span *)span)->end) - (address < ((const Span *)span)->start);
}

static Span *block_holding(Graph *graph, const void *place_of_pointer) {
    return bsearch(place_of_pointer, graph->sorted, graph->count, sizeof(Span), holding);
}

static void claim_reachable(Graph *graph, Py_ssize_t start, Py_ssize_t root) {
    Py_ssize_t waiting = 0;
    graph->root[graph->pending[waiting++] = start] = root;
    while (waiting) {
        Span *block = &graph->given[graph->pending[--waiting]];
        for (uintptr_t at = block->start; at + sizeof at <= block->end; at += sizeof at) {
            Span *target = block_holding(graph, (void *)at);
            if (target && graph->root[target->index] == UNCLAIMED) {
                graph->root[target->index] = root;
                graph->pending[waiting++] = target->index;
            }
        }
    }
}

static int claim_as_alive(PyObject *object, void *graph) {
    Span *block = block_holding(graph, &object);
    if (block && ((Graph *)graph)->root[block->index] == UNCLAIMED) claim_reachable(graph, block->index, ALIVE);
    return 0;
}

static int is_lost(uintptr_t start, void *graph) {
    uintptr_t inside[] = {start, start + 16, start + 32}; /* the sorted spans begin behind an object's header */
    for (int i = 0; i < 3; i++) {
        Span *block = block_holding(graph, &inside[i]);
        if (block && ((Graph *)graph)->given[block->index].start == start) return ((Graph *)graph)->root[block->index] != ALIVE;
    }
    return 0;
}

static void claim_as_handle(uintptr_t address, void *graph) {
    Span *block = block_holding(graph, &address);
    /* Its start, give or take a tag in the low bits: any number at all may fall inside a large block. */
    if (block && address - block->start < 16 && ((Graph *)graph)->root[block->index] == UNCLAIMED)
        claim_reachable(graph, block->index, HANDLE);
}

/* roots_of_blocks([(address, size, header size, ...), ...], all containers, the ids of int types) gives the index
   of the block that each one hangs from. A cycle, which LSan calls indirect throughout, hangs from its member that is listed first.
   The index is -1 for what a live container owns through memory that LSan does not scan, as cffi's callbacks do,
   and -2 for what a live int or a tagged pointer leads to. */
static PyObject *roots_of_blocks(PyObject *self, PyObject *args) {
    PyObject *blocks, *containers, *int_types;
    if (!PyArg_ParseTuple(args, "O!O!O!", &PyList_Type, &blocks, &PyList_Type, &containers, &PyList_Type, &int_types))
        return NULL;
    Py_ssize_t count = PyList_GET_SIZE(blocks), start_count = 0;
    size_t size = (count + 1) * (2 * sizeof(Span) + 3 * sizeof(Py_ssize_t));
    Span *memory = map_memory(size);
    if (!memory) return PyErr_NoMemory();
    Py_ssize_t *numbers = (Py_ssize_t *)(memory + 2 * count), *starts = numbers + 2 * count;
    Graph graph = {count, numbers, numbers + count, memory, memory + count};
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *block = PyList_GET_ITEM(blocks, i);
        uintptr_t start = PyLong_AsSize_t(PyTuple_GET_ITEM(block, 0));
        graph.given[i] = graph.sorted[i] = (Span){start, start + PyLong_AsSize_t(PyTuple_GET_ITEM(block, 1)), i};
        graph.sorted[i].start += PyLong_AsSize_t(PyTuple_GET_ITEM(block, 2)); /* the collector's links hold nothing */
        graph.root[i] = UNCLAIMED;
    }
    qsort(graph.sorted, count, sizeof(Span), by_start);
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(containers); i++) {
        PyObject *container = PyList_GET_ITEM(containers, i);
        if (!block_holding(&graph, &container)) Py_TYPE(container)->tp_traverse(container, claim_as_alive, &graph);
    }
    each_hidden_pointer(int_types, is_lost, claim_as_handle, &graph);
    for (Py_ssize_t i = 0; i < count; i++)
        if (graph.root[i] == UNCLAIMED) claim_reachable(&graph, starts[start_count++] = i, i);
    /* An early start may itself hang from a later one, never the reverse; so go again, from the last. */
    for (Py_ssize_t i = 0; i < count; i++)
        if (graph.root[i] >= 0) graph.root[i] = UNCLAIMED;
    while (start_count--) {
        Py_ssize_t start = starts[start_count];
        if (graph.root[start] == UNCLAIMED) claim_reachable(&graph, start, start);
    }
    PyObject *roots = PyList_New(count);
    for (Py_ssize_t i = 0; roots && i < count; i++) PyList_SET_ITEM(roots, i, PyLong_FromSsize_t(graph.root[i]));
    munmap(memory, size);
    return roots;
}

typedef struct { PyObject *object; Py_ssize_t references; } Tally;

static int count_if_same(PyObject *object, void *tally) {
    ((Tally *)tally)->references += object == ((Tally *)tally)->object;
    return 0;
}

/* is_held_only_by(an object's address, [(a leaked object's address, its size), ...]): whether those account for its
   whole count. If they do not, a surplus reference keeps it, cycle or no cycle. */
static PyObject *is_held_only_by(PyObject *self, PyObject *args) {
    unsigned long address, start, size;
    PyObject *holders;
    if (!PyArg_ParseTuple(args, "kO!", &address, &PyList_Type, &holders)) return NULL;
    Tally tally = {(PyObject *)address, 0};
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(holders); i++) {
        if (!PyArg_ParseTuple(PyList_GET_ITEM(holders, i), "kk", &start, &size)) return NULL;
        PyObject *holder = (PyObject *)start;
        if (PyObject_GC_IsTracked(holder) || PyTuple_CheckExact(holder) || PyDict_CheckExact(holder))
            Py_TYPE(holder)->tp_traverse(holder, count_if_same, &tally);
        else
            for (size_t word = 0; word < size / sizeof holder; word++) count_if_same(((PyObject **)holder)[word], &tally);
    }
    return PyBool_FromLong(tally.references >= Py_REFCNT(tally.object));
}

static PyMethodDef methods[] = {
    {"sees_objects", sees_objects, METH_NOARGS, NULL},
    {"plant_canaries", plant_canaries, METH_NOARGS, NULL},
    {"canary_size", canary_size, METH_NOARGS, NULL},
    {"check_leaks", check_leaks, METH_O, NULL},
    {"end_leak_check", end_leak_check, METH_NOARGS, NULL},
    {"inherited_objects", inherited_objects, METH_O, NULL},
    {"type_of_block", type_of_block, METH_VARARGS, NULL},
    {"is_held_only_by", is_held_only_by, METH_VARARGS, NULL},
    {"roots_of_blocks", roots_of_blocks, METH_VARARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
