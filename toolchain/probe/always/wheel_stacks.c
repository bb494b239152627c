/* ASan records an allocation's stack by following frame pointers, and so stops at the first function of a wheel that
   was built without them. Where the project's code lies beyond, this has ASan record the stack again, from a chain
   that is made up of the true return addresses. Unwind tables are too slow to read each time, so each return address
   is remembered with the size of its frame. Code for aarch64 keeps its frame pointers. */
#include "probe.h"

#include <sys/mman.h>
#include <unwind.h>

enum { MOST_MODULES = 4096, MOST_FRAMES = 48, KNOWN_BITS = 18, VARIABLE_SIZE = 0, LARGEST_FRAME = 1 << 12 };
typedef enum { OTHER_CODE, WHEEL_CODE, PROJECT_CODE, LAST_CODE } Owner;
typedef struct { uint64_t address : 48, words : 14, owner : 2; } __attribute__((aligned(8))) Known;
typedef struct { void *caller; uintptr_t address; } Record;
typedef struct { int depth, in_wheel, is_wanted; Record records[MOST_FRAMES]; uintptr_t stack_pointer; } Walk;

int __asan_update_allocation_context(void *) WEAK;

int mending_stacks;
static struct { Range code; Owner owner; } modules[MOST_MODULES];
static int module_count;
static Range interpreter, evaluator;
static Known *known;

static inline Known *known_at(uintptr_t address) { return &known[address * 0x9e3779b97f4a7c15u >> (64 - KNOWN_BITS)]; }

static Owner owner_of(uintptr_t address) {
    for (int i = 0; i < module_count; i++)
        if (range_holds(modules[i].code, address)) return modules[i].owner;
    return !address || range_holds(evaluator, address) ? LAST_CODE : OTHER_CODE;
}

/* Whether to go on. */
static inline int add_frame(Walk *walk, uintptr_t address, Owner owner) {
    walk->records[walk->depth] = (Record){&walk->records[walk->depth + 1], address};
    walk->in_wheel |= owner == WHEEL_CODE;
    walk->is_wanted |= owner == PROJECT_CODE && walk->in_wheel;
    return ++walk->depth < MOST_FRAMES && owner != LAST_CODE && (owner != PROJECT_CODE || walk->in_wheel);
}

static void learn(uintptr_t address, size_t words, Owner owner) {
    Known old = *known_at(address);
    int varies = words >= LARGEST_FRAME || (old.address == address && old.words != words);
    *known_at(address) = (Known){address, varies ? VARIABLE_SIZE : words, owner};
}

/* A frame's size shows only at the next one. The walk starts with the stack pointer of its first frame. */
static _Unwind_Reason_Code unwind_frame(struct _Unwind_Context *context, void *argument) {
    Walk *walk = argument;
    uintptr_t address = _Unwind_GetIP(context), stack_pointer = _Unwind_GetCFA(context);
    if (stack_pointer < walk->stack_pointer && !walk->depth) return _URC_NO_REASON;
    if (walk->depth) {
        uintptr_t callee = walk->records[walk->depth - 1].address;
        learn(callee, (stack_pointer - walk->stack_pointer) / sizeof address, owner_of(callee));
    }
    walk->stack_pointer = stack_pointer;
    if (add_frame(walk, address, owner_of(address))) return _URC_NO_REASON;
    if (known_at(address)->address != address) *known_at(address) = (Known){address, 1, owner_of(address)};
    return _URC_END_OF_STACK;
}

/* False if it met a frame that only the unwind tables can pass. */
static inline int walk_known_frames(Walk *walk, const uintptr_t *slot) {
    for (;;) {
        Known frame = *known_at(*slot);
        if (frame.address != *slot) return 0;
        if (!*slot || !add_frame(walk, *slot, frame.owner)) return 1;
        if (frame.words <= 1) return 0;
        slot += frame.words;
    }
}

__attribute__((noinline)) static void record_again(void *block, Record *chain) {
    void *volatile *own = __builtin_frame_address(0), *caller = *own;
    *own = chain;
    __asan_update_allocation_context(block);
    *own = caller;
}

/* The interpreter has frame pointers, and most of its allocations lead straight back to Python code. */
static inline int stays_in_interpreter(const Record *record) {
    for (int i = 0; record && i < MOST_FRAMES && range_holds(interpreter, record->address); i++) {
        if (range_holds(evaluator, record->address)) return 1;
        if ((uintptr_t)record->caller - (uintptr_t)record - 1 >= LARGEST_FRAME * sizeof(void *)) break;
        record = record->caller;
    }
    return 0;
}

__attribute__((noinline)) void mend_stack(void *block, const void *python_caller) {
    if (import_depth || stays_in_interpreter(python_caller)) return;
    const uintptr_t *slot = (uintptr_t *)__builtin_frame_address(0) + 1;
    Walk walk;
    walk.depth = walk.in_wheel = walk.is_wanted = 0;
    if (!walk_known_frames(&walk, slot)) {
        walk.depth = walk.in_wheel = walk.is_wanted = 0;
        walk.stack_pointer = (uintptr_t)(slot + 1);
        _Unwind_Backtrace(unwind_frame, &walk);
    }
    if (!walk.is_wanted) return;
    walk.records[walk.depth - 1].caller = NULL;
    record_again(block, walk.records);
}

/* note_code_for_stacks(the path by which a module was loaded, whether it is the project's and not a wheel's) */
static PyObject *note_code_for_stacks(PyObject *self, PyObject *args) {
    static int owners;
    PyObject *path;
    int is_own;
    if (!PyArg_ParseTuple(args, "O&p", PyUnicode_FSConverter, &path, &is_own)) return NULL;
    Range code = code_of_module(PyBytes_AS_STRING(path));
    Py_DECREF(path);
    if (!known) {
        if (!(known = map_memory(sizeof *known << KNOWN_BITS))) return PyErr_NoMemory();
        interpreter = code_holding(_PyEval_EvalFrameDefault);
        evaluator = code_of_function(_PyEval_EvalFrameDefault);
    }
    if (module_count == MOST_MODULES) Py_RETURN_NONE;
    modules[module_count].code = code;
    modules[module_count].owner = is_own ? PROJECT_CODE : WHEEL_CODE;
    owners |= modules[module_count++].owner;
    madvise(known, sizeof *known << KNOWN_BITS, MADV_DONTNEED); /* its code may have run already, as nobody's */
#ifdef __x86_64__
    mending_stacks = owners == (PROJECT_CODE | WHEEL_CODE) && __asan_update_allocation_context;
#endif
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"note_code_for_stacks", note_code_for_stacks, METH_VARARGS, NULL}, {0}};
EXPORT_METHODS(methods)
