/* A thunk stands where CPython keeps the address of one of the project's functions. None of those takes more than
   five arguments, so a thunk passes its own number as a sixth. */
#pragma once
#include "probe.h"

#include <stddef.h>

#define HOOK_COUNT 16384
#define HOOK_SIZE 16

typedef enum {
    BY_FLAGS, /* of its PyMethodDef */
    VECTOR,
    UNARY, /* getters too */
    SETTER,
    BINARY,
    NUMBER, /* either operand may be the type's */
    INDEXED,
    STORE,
    STORE_INDEXED,
    COMPARE,
    CALL,
} Convention;

typedef struct { const char *name; short table, offset; Convention convention; int gives_object; } Slot;
typedef intptr_t (*Function)(void *, void *, void *, void *, void *);
typedef struct {
    Function original;
    Convention convention;
    int flags, gives_object;
    const Slot *slot;
    uint32_t test, in_test, shapes, recorded;
} Hook;

extern const char hook_thunks[] __attribute__((visibility("hidden")));
extern Hook *hooks;
/* One more than the number of the hook by which this thread's outermost call came in, or 0 outside any. */
extern __thread int inside_hook __attribute__((tls_model("initial-exec")));
extern volatile char noted_hooks[HOOK_COUNT + 1]; /* by that number: a check saw something happen in such a call */

static inline void *thunk_of(const Hook *hook) { return (void *)(hook_thunks + (hook - hooks) * HOOK_SIZE); }

static inline void **place_of(PyTypeObject *type, const Slot *slot) {
    char *table = slot->table ? *(char **)((char *)type + slot->table) : (char *)type;
    return table ? (void **)(table + slot->offset) : NULL;
}
