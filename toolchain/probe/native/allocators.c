/* The hooks on Python's allocators. They make the two checks of Python's debug allocator, without its padding, which
   would hide small overflows: that the GIL is held, and that a block goes back to the family that made it. */
#include "code.h"

size_t __asan_get_alloc_stack(void *, void **, size_t, int *) WEAK;
void __sanitizer_symbolize_pc(void *, const char *, char *, size_t);

/* The hooks pass this to the malloc hook and end in a tail call, so as to add no frame to the stacks. */
__thread Request python_request = {.size = -1};

int (*volatile refuses_allocation)(void *, size_t, NativeFrame *);
volatile int call_was_failed;

static int checks_rules;
static PyMemAllocatorEx beneath[OBJECT_FAMILY + 1];
static const char *const MAKERS[] = {
    [C_FAMILY] = "malloc, new or PyMem_RawMalloc", [MEMORY_FAMILY] = "PyMem_Malloc", [OBJECT_FAMILY] = "PyObject_Malloc"};
static const char *const RELEASERS[] = {
    [C_FAMILY] = "free, realloc, delete or PyMem_RawFree", [MEMORY_FAMILY] = "PyMem_Free or PyMem_Realloc",
    [OBJECT_FAMILY] = "PyObject_Free or PyObject_Realloc"};

/* In the runtime's own form. Where the interpreter or a wheel frees the block, only this shows the project. */
static void write_allocation_stack(void *memory) {
    static const char heading[] = "allocated by thread T0 here:\n";
    void *calls[30];
    char frames[2048], line[2100];
    write_log(heading, sizeof heading - 1);
    for (size_t i = 0, number = 0, count = __asan_get_alloc_stack(memory, calls, Py_ARRAY_LENGTH(calls), NULL); i < count; i++) {
        if (range_holds(probe_code, (uintptr_t)calls[i])) continue;
        memset(frames, 0, sizeof frames);
        __sanitizer_symbolize_pc((char *)calls[i] + 1, "%p %F %S (%m+%o)", frames, sizeof frames - 2);
        for (const char *frame = frames; *frame; frame += strlen(frame) + 1) /* one for each inlined call */
            write_log(line, snprintf(line, sizeof line, "    #%zu %s\n", number++, frame));
    }
    write_log("\n", 1);
}

__attribute__((noinline)) void report_wrong_family(void *memory, Family maker, Family releaser) {
    char message[160];
    snprintf(message, sizeof message, "A block from %s was given to %s.", MAKERS[maker], RELEASERS[releaser]);
    if (report_rule("wrong-allocator-family", message)) write_allocation_stack(memory);
}

/* PyGILState_Check has the last word, since it knows when the question cannot be answered. */
__attribute__((noinline)) static void report_missing_gil(void) {
    if (!PyGILState_Check() && Py_IsInitialized())
        report_rule("allocator-without-gil", "Python's allocator was used by a thread that did not hold the GIL.");
}

__attribute__((always_inline)) static inline int is_refused(void *old, size_t size) {
    int (*refuses)(void *, size_t, NativeFrame *) = refuses_allocation;
    return refuses && refuses(old, size, HERE);
}

/* The raw family is malloc's, which blocks.c checks. */
static inline int is_checked(Family family) { return family != C_FAMILY && checks_rules; }

__attribute__((always_inline)) static inline void announce(Family family, size_t size) {
    if (!is_checked(family)) return;
    if (!holds_gil()) report_missing_gil();
    python_request = (Request){family, size ?: 1, HERE->caller};
}

static inline void take_back(Family family, void *memory) {
    Block *block = memory && is_checked(family) ? block_at((uintptr_t)memory, 0) : NULL;
    if (!block || block->family < C_FAMILY) return;
    if (block->family != family && __sanitizer_get_ownership(memory)) report_wrong_family(memory, block->family, family);
    block->family = UNKNOWN_FAMILY;
}

#define ALLOCATOR(name, family)                                               \
    static void *name##_malloc(void *context, size_t size) {                  \
        if (is_refused(NULL, size)) return NULL;                              \
        announce(family, size);                                               \
        return beneath[family].malloc(beneath[family].ctx, size);             \
    }                                                                         \
    static void *name##_calloc(void *context, size_t count, size_t size) {    \
        if (is_refused(NULL, count * size)) return NULL;                      \
        announce(family, count * size);                                       \
        return beneath[family].calloc(beneath[family].ctx, count, size);      \
    }                                                                         \
    static void *name##_realloc(void *context, void *memory, size_t size) {   \
        if (is_refused(memory, size)) return NULL;                            \
        take_back(family, memory);                                            \
        announce(family, size);                                               \
        return beneath[family].realloc(beneath[family].ctx, memory, size);    \
    }                                                                         \
    static void name##_free(void *context, void *memory) {                    \
        if (memory && is_checked(family) && !holds_gil()) report_missing_gil(); \
        take_back(family, memory);                                            \
        beneath[family].free(beneath[family].ctx, memory);                    \
    }                                                                         \
    static void hook_##name(PyMemAllocatorDomain domain) {                    \
        PyMem_GetAllocator(domain, &beneath[family]);                         \
        PyMemAllocatorEx ours = {beneath[family].ctx, name##_malloc, name##_calloc, name##_realloc, name##_free}; \
        PyMem_SetAllocator(domain, &ours);                                    \
    }
ALLOCATOR(raw, C_FAMILY)
ALLOCATOR(memory, MEMORY_FAMILY)
ALLOCATOR(object, OBJECT_FAMILY)

void hook_allocators(void) {
    if (beneath[C_FAMILY].malloc) return;
    hook_raw(PYMEM_DOMAIN_RAW);
    hook_memory(PYMEM_DOMAIN_MEM);
    hook_object(PYMEM_DOMAIN_OBJ);
}

/* Python's allocators must lead straight to malloc. */
static PyObject *watch_allocators(PyObject *self, PyObject *unused) {
    hook_allocators();
    checks_rules = 1;
    plain_family = C_FAMILY;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"watch_allocators", watch_allocators, METH_NOARGS, NULL}, {0}};
EXPORT_METHODS(methods)
