/* A site is a call that the project's native code makes, together with the project's frames that led to it. */
#include "code.h"

/* What happened inside the call, and can be made to fail. An OPERAND is a built-in value in a place where an object
   of another type would have run Python code. A VALUE is one in a place where another of its own type is refused. */
typedef enum { MEMORY, EXCEPTION, OPERAND, VALUE } Cause;

enum { MOST_SITE_FRAMES = 24, LONGEST_PATH = 4, MOST_ARGUMENTS = 3 };
typedef struct {
    uint64_t identity; /* the same in every process */
    uintptr_t callee, returns[MOST_SITE_FRAMES];
    const void *callee_end; /* the project's locals lie above it */
    int depth;
} CallChain;

typedef struct { int name_sum, first_line, offset; } Instruction;

/* Where an operand lay in a Python call. A path is a slot of the frame's stack of values, and then an index for each
   list, tuple or dict inside it. */
typedef struct { Instruction call; int count; struct { int length, steps[LONGEST_PATH]; } paths[MOST_ARGUMENTS]; } Arguments;

/* chains.c */
int find_chain(CallChain *chain, NativeFrame *frame);

/* sites.c */
extern volatile int watching_calls;
extern Instruction failed_at;
int must_fail(Cause cause, const char *call, NativeFrame *frame);
void note_operand(Cause cause, const char *call, PyObject *operand, NativeFrame *frame);

/* failures.c */
void start_watching(void);
void stop_watching(void);

/* results.c */
void watch_system_errors(void);
void *panic_wrapper(const Import *import);

/* buffers.c */
void watch_buffers(void);
void hold_buffers_to_account(const CallChain *failed);
void *buffer_wrapper(const Import *import);

/* arguments.c */
Instruction running_instruction(void);
int is_plain_value(PyObject *object);
void find_arguments(PyObject *operand, Arguments *found);

/* operands.c */
void *operand_wrapper(const Import *import);

/* If `import` is that symbol, keeps its target and returns the wrapper. A module's own operator new stays. */
#define WRAP_IF_NAMED(name, ...)                                                            \
    if (!strcmp(import->symbol, #name) && import->target != (void *)wrapped_##name &&       \
        !project_module_at((uintptr_t)import->target))                                      \
        return real_##name = import->target, (void *)wrapped_##name;
