/* A site is a call that the project's native code makes, together with the project's frames that led to it. */
#include "probe.h"

int __sanitizer_get_ownership(const volatile void *) WEAK;

/* What happened inside the call, and can be made to fail. An OPERAND is a built-in value in a place where an object
   of another type would have run Python code. */
typedef enum { MEMORY, EXCEPTION, OPERAND } Cause;

enum { MOST_SITE_FRAMES = 24 };
typedef struct {
    uint64_t identity; /* the same in every process */
    uintptr_t callee, returns[MOST_SITE_FRAMES];
    const void *callee_frame; /* the project's locals lie above it */
    int depth;
} CallChain;

/* Where on a Python frame's stack of values an operand lay. Slots count from 1; 0 is nowhere. */
typedef struct { int code_line, offset, slot; uint32_t name_sum; } Argument;

/* chains.c */
extern uintptr_t (*true_return_address)(void *const *slot); /* for a check that replaces them */
int find_chain(CallChain *chain, void *const *frame_record);
int is_in_project(const void *code);
PyObject *describe_chain(const CallChain *chain);

/* sites.c */
extern volatile int watching_calls, call_was_failed;
int must_fail(Cause cause, const char *call, void *const *frame_record);
void note_operand(const char *call, const Argument *argument, void *const *frame_record);

/* failures.c */
void start_watching(void);
void stop_watching(void);

/* results.c */
void watch_system_errors(void);

/* buffers.c */
void watch_buffers(void);
void hold_buffers_to_account(const CallChain *failed);
void *buffer_wrapper(const Import *import);

/* operands.c */
void *operand_wrapper(const Import *import);

#define HERE ((void *const *)__builtin_frame_address(0))

/* If `import` is that symbol, keeps its target and returns the wrapper. A module's own operator new stays. */
#define WRAP_IF_NAMED(name)                                                                                         \
    if (!strcmp(import->symbol, #name) && import->target != (void *)wrapped_##name && !is_in_project(import->target)) \
        return real_##name = import->target, (void *)wrapped_##name;
