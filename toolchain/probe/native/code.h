/* Whose machine code an address is, and how to walk the native stack. */
#pragma once
#include "probe.h"

typedef enum {
    OTHER_CODE, PROBE_CODE, WHEEL_CODE, PROJECT_CODE,
    INTERPRETER_CODE, EVALUATOR_CODE, STANDARD_CODE /* CPython's; the last is its extension modules */
} Owner;
typedef struct { Range code; Owner owner; uint64_t name_hash; /* the same in every checkout */ } Module;

/* The project's fill the table from its start, and the others from its end. */
enum { MOST_MODULES = 1 << 13 };
extern Module module_table[MOST_MODULES];
extern int project_module_count, other_module_count;
extern Range interpreter_code, evaluator_code, probe_code;

static inline const Module *project_module_at(uintptr_t address) {
    for (int i = 0; i < project_module_count; i++)
        if (range_holds(module_table[i].code, address)) return &module_table[i];
    return NULL;
}

static inline Owner owner_of(uintptr_t address) {
    if (range_holds(interpreter_code, address)) return range_holds(evaluator_code, address) ? EVALUATOR_CODE : INTERPRETER_CODE;
    if (range_holds(probe_code, address)) return PROBE_CODE;
    if (project_module_at(address)) return PROJECT_CODE;
    for (int i = MOST_MODULES - other_module_count; i < MOST_MODULES; i++)
        if (range_holds(module_table[i].code, address)) return module_table[i].owner;
    return OTHER_CODE;
}

/* The module and the offset of the call before each return address, as protocol.Calls has them. A 0 ends them. */
PyObject *calls_as_tuple(const uintptr_t *returns, int most);

#define HERE ((NativeFrame *)__builtin_frame_address(0))
enum { SMALL_FRAME = 4096 };

extern uintptr_t (*true_return_address)(const NativeFrame *); /* set by a check that replaces them */
int is_on_own_stack(const void *address);                     /* a thread's first call allocates */

/* Where it will return to. On aarch64 that may be signed; the instruction does nothing on an older processor. */
static inline uintptr_t saved_address(const NativeFrame *frame) {
#ifdef __aarch64__
    register uintptr_t address __asm__("x30") = frame->saved;
    __asm__("hint #7" : "+r"(address)); /* xpaclri */
    return address;
#else
    return frame->saved;
#endif
}

/* Where it was called from. */
static inline uintptr_t return_address(const NativeFrame *frame) {
    return true_return_address ? true_return_address(frame) : saved_address(frame);
}

static inline int is_near_its_caller(const NativeFrame *frame) {
    return (uintptr_t)frame->caller - (uintptr_t)frame - 1 < SMALL_FRAME;
}

/* NULL if the caller was built without frame pointers, and left something else in that register. */
static inline NativeFrame *caller_of(const NativeFrame *frame) {
    int is_sound = is_near_its_caller(frame) || (frame->caller > frame && is_on_own_stack(&frame->caller->saved));
    return is_sound ? frame->caller : NULL;
}

/* A function's locals lie below this, and its caller's above. */
static inline const void *end_of_frame(const NativeFrame *frame) {
#if defined(__aarch64__) && !defined(__clang__)
    return frame->caller;
#else
    return frame;
#endif
}

/* Whether the running Python frame got here by way of the interpreter's code alone. It never allocates. */
static inline int only_interpreter_between(const NativeFrame *frame) {
    for (int i = 0; frame && i < 48 && range_holds(interpreter_code, saved_address(frame)); i++) {
        if (range_holds(evaluator_code, saved_address(frame))) return 1;
        frame = is_near_its_caller(frame) ? frame->caller : NULL;
    }
    return 0;
}

static inline uint64_t mixed(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15u;
    return hash ^ hash >> 29;
}
