/* ASan records an allocation's stack by following frame pointers, and so stops at the first function of a wheel, or
   of a system library, that was built without them. Where the project's code lies beyond, this has ASan record the
   stack again, from a chain that is made up of the true return addresses. Unwind tables are too slow to read each
   time, so each return address is remembered with the size of its frame. Code for aarch64 keeps its frame pointers. */
#include "code.h"

#include <sys/mman.h>
#include <unwind.h>

enum { MOST_FRAMES = 48, KNOWN_BITS = 18, VARIABLE_SIZE = 0, NO_SIZE_YET = 1, LARGEST_FRAME = 1 << 12 };
typedef struct { uint64_t address : 48, words : 13, owner : 3; } __attribute__((aligned(8))) Known;
typedef struct { int depth, in_wheel, is_wanted; NativeFrame records[MOST_FRAMES]; uintptr_t stack_pointer; } Walk;

int __asan_update_allocation_context(void *) WEAK;

static Known *known;

static inline Known *known_at(uintptr_t address) { return &known[address * 0x9e3779b97f4a7c15u >> (64 - KNOWN_BITS)]; }

/* Whether to go on. */
static inline int add_frame(Walk *walk, uintptr_t address, Owner owner) {
    walk->records[walk->depth] = (NativeFrame){&walk->records[walk->depth + 1], address};
    walk->in_wheel |= owner == WHEEL_CODE;
    walk->is_wanted |= owner == PROJECT_CODE && walk->in_wheel;
    return ++walk->depth < MOST_FRAMES && address && owner != EVALUATOR_CODE && (owner != PROJECT_CODE || walk->in_wheel);
}

static void learn(uintptr_t address, size_t words, Owner owner) {
    Known old = *known_at(address);
    int varies = words >= LARGEST_FRAME || (old.address == address && old.words != words && old.words != NO_SIZE_YET);
    *known_at(address) = (Known){address, varies ? VARIABLE_SIZE : words, owner};
}

/* A frame's size shows only at the next one. The walk starts with the stack pointer of its first frame. */
static _Unwind_Reason_Code unwind_frame(struct _Unwind_Context *context, void *argument) {
    Walk *walk = argument;
    uintptr_t address = _Unwind_GetIP(context), stack_pointer = _Unwind_GetCFA(context);
    if (stack_pointer < walk->stack_pointer && !walk->depth) return _URC_NO_REASON;
    if (walk->depth) {
        uintptr_t callee = walk->records[walk->depth - 1].saved;
        learn(callee, (stack_pointer - walk->stack_pointer) / sizeof address, owner_of(callee));
    }
    walk->stack_pointer = stack_pointer;
    if (add_frame(walk, address, owner_of(address))) return _URC_NO_REASON;
    if (known_at(address)->address != address) *known_at(address) = (Known){address, NO_SIZE_YET, owner_of(address)};
    return _URC_END_OF_STACK;
}

/* False if it met a frame that only the unwind tables can pass. */
static inline int walk_known_frames(Walk *walk, const uintptr_t *slot) {
    for (;;) {
        Known frame = *known_at(*slot);
        if (frame.address != *slot) return 0;
        if (!*slot || !add_frame(walk, *slot, frame.owner)) return 1;
        if (frame.words <= NO_SIZE_YET) return 0;
        slot += frame.words;
    }
}

__attribute__((noinline)) static void record_again(void *block, NativeFrame *chain) {
    void *volatile *own = __builtin_frame_address(0), *caller = *own;
    *own = chain;
    __asan_update_allocation_context(block);
    *own = caller;
}

static void mend_stack(void *block, const NativeFrame *python_caller) {
    if (import_depth || only_interpreter_between(python_caller)) return; /* as most allocations are */
    const uintptr_t *slot = &HERE->saved;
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

/* For each new module, once the project and a wheel are both loaded. */
static PyObject *mend_stacks(PyObject *self, PyObject *unused) {
    if (!known && !(known = map_memory(sizeof *known << KNOWN_BITS))) return PyErr_NoMemory();
    madvise(known, sizeof *known << KNOWN_BITS, MADV_DONTNEED); /* its code may have run already, as nobody's */
#ifdef __x86_64__
    if (__asan_update_allocation_context) after_malloc = mend_stack;
#endif
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"mend_stacks", mend_stacks, METH_NOARGS, NULL}, {0}};
EXPORT_METHODS(methods)
