/* The probe's native half. It is compiled without sanitizers, and much of it runs inside malloc or inside a
   sanitizer's report, where it must not allocate. Its tables are mapped memory, which LSan does not scan. */
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>

#define WEAK __attribute__((weak))

void __asan_init(void) WEAK;
void __tsan_init(void) WEAK;
int __sanitizer_get_ownership(const volatile void *) WEAK;
size_t __sanitizer_get_allocated_size(const volatile void *) WEAK;

/* Makes a file's table of functions part of the module `_native`. */
typedef struct Exports { PyMethodDef *methods; struct Exports *next; } Exports;
extern Exports *exports;
#define EXPORT_METHODS(table)                                       \
    __attribute__((constructor)) static void export_##table(void) { \
        static Exports these = {table, NULL};                       \
        these.next = exports;                                       \
        exports = &these;                                           \
    }

/* A block's tag: the context (test, fixture or phase) in which it was allocated, and two more facts. */
#define CONTEXT_MASK 0x00ffffffu
#define PROBE_CONTEXT CONTEXT_MASK /* the leak check's own work */
#define GENERATION_SHIFT 24 /* how many forks deep its process was */
#define GENERATION_MASK 0x7f000000u
#define FIRST_GENERATION (1u << GENERATION_SHIFT)
#define IMPORTING 0x80000000u

/* Which allocator made a block. A freed block has none. */
typedef enum { NO_FAMILY, UNKNOWN_FAMILY, C_FAMILY, MEMORY_FAMILY, OBJECT_FAMILY } Family;
typedef struct { uint32_t tag, family : 8, allocated : 24, freed; } Block; /* the last two are Python stacks */
typedef struct { uintptr_t start, size; } Range;
typedef struct { char *start, *at, *end; } Text;

static inline int range_holds(Range range, uintptr_t address) { return address - range.start < range.size; }

static inline int holds_gil(void) {
#if PY_VERSION_HEX >= 0x030d0000
    return PyThreadState_GetUnchecked() != NULL;
#elif PY_VERSION_HEX >= 0x030c0000
    return _PyThreadState_UncheckedGet() != NULL;
#else
    return PyGILState_Check(); /* the current state is the process's here, not the thread's */
#endif
}

/* code.c; code.h has the rest */
typedef struct NativeFrame { struct NativeFrame *caller; uintptr_t saved; } NativeFrame; /* what a frame pointer points to */
Range code_of_module(const char *path); /* by the name that it was loaded by */
Range code_holding(const void *address);
Range code_of_function(const void *exported);

/* run_table.c; protocol.py has the same layout */
enum { ROWS = 1022 };
typedef struct { uint32_t pid, context, birth; } Row;
typedef struct { uint32_t contexts, rows_taken, processes, lost_reports, lost_events, unused; Row rows[ROWS]; } RunTable;
extern volatile RunTable *run_table;
extern uint32_t process_serial;
int run_table_start(const char *path);
void run_table_after_fork(void);
static inline uint32_t count_on_run_table(volatile uint32_t *count) { return __atomic_add_fetch(count, 1, __ATOMIC_RELAXED); }

/* files.c */
void files_start(const char *journal, const char *logs);
int open_log(void); /* and send the runtime's reports there */
void write_log(const char *data, size_t size);
void lift_limits(void);

/* redirect.c */
typedef struct {
    const char *symbol;
    void *target;    /* where it leads now, which may be an earlier redirection */
    int only_called; /* else the module may also take its address, and compare that */
} Import;
/* `path` is the name that the module was loaded by. `choose` gives a new target or NULL. Returns how many changed. */
int redirect_imports(const char *path, void *(*choose)(const Import *, void *), void *argument);

/* text.c */
void *map_memory(size_t size);
int text_open(Text *text);
void text_close(Text *text);
void put(Text *text, const char *plain);
void put_number(Text *text, long number);
void put_quoted(Text *text, const char *ascii);
void put_string(Text *text, PyObject *string);

/* frames.c */
extern volatile int frames_unreadable;
int frames_start(void);
void frames_after_fork(void);
uint32_t remember_stack(void);
void put_remembered_stack(Text *text, uint32_t stack);
void put_live_stack(Text *text, PyThreadState *thread);
void name_runner(PyObject *dispatchers, PyObject *helpers);
int runner_is_running(void);
void erase_finished_frames(PyObject **containers, size_t count);
void each_frame_memory(void (*visit)(const void *, size_t));

/* caches.c */
void empty_interpreter_caches(void);

/* blocks.c */
extern const volatile uint32_t *current_context;
extern uint32_t generation;
extern volatile int remembering_stacks;
extern __thread int import_depth __attribute__((tls_model("initial-exec")));
extern Family plain_family; /* of a block that none of Python's allocators has claimed */
/* For one listener at a time. The frame is that of the caller of Python's allocator, or NULL. */
extern void (*after_malloc)(void *block, const NativeFrame *python_caller), (*before_free)(const void *block);
int blocks_start(void);
Block *block_at(uintptr_t address, int create);
int is_inherited(const Block *block);
void each_live_block(void (*visit)(uintptr_t start, size_t size, const Block *, void *), void *argument);

/* pool.c */
extern __thread int pooling_imports __attribute__((tls_model("initial-exec")));
void each_pool_memory(void (*visit)(const void *, size_t));

/* reports.c */
enum { ASAN_REPORT = 1, UBSAN_REPORT, TSAN_REPORT }; /* as in the interpreter's hooks */
extern void (*before_death)(void); /* a check's last turn, where no exit handler will run */
void reports_start(int echo, int status_after_report); /* 0 if the runtime ends the process itself */
void report_hangs_on(int signal_number);
/* A broken rule of the C API, with the native and Python stacks. It needs no GIL, and says each once in a test. */
int report_rule(const char *kind, const char *message);
extern void (*instead_of_rule_report)(const char *kind); /* for a process that only looks for what to run alone */

/* trials/containment.c */
enum { OUT_OF_TIME = 87, OUT_OF_MEMORY = 88 }; /* exit statuses; containment.py has the same */
void allow_cpu_seconds(double seconds); /* from now on; 0 suspends both limits */
int start_limit_timer(void);            /* a fork of a contained process inherits none */

/* threads.c */
void each_thread(void (*visit)(long thread));
void pause_other_threads(int spare_signal);
void resume_other_threads(void);

/* symbolizer.c */
void symbolizer_start(void);

/* undefined.c */
void put_undefined_behaviour(Text *note, int log_fd);

/* allocators.c */
typedef struct { Family family; size_t size; const NativeFrame *caller; } Request;
extern __thread Request python_request __attribute__((tls_model("initial-exec")));
/* A check that makes calls fail sets both. `old` is the block that is to be resized, or NULL. */
extern int (*volatile refuses_allocation)(void *old, size_t size, NativeFrame *frame);
extern volatile int call_was_failed;
void hook_allocators(void);
void report_wrong_family(void *memory, Family maker, Family releaser);

/* always/leaks/forked_thread.c */
void show_forked_stack(void);
void drop_forked_stack(void);

/* always/leaks/check.c, handles.c and preview.c */
void erase_stale_pointers(void);
int preview_leaks(int log_fd);
size_t header_size(PyTypeObject *type);
void each_hidden_pointer(PyObject *int_types, int (*is_lost)(uintptr_t, void *), void (*visit)(uintptr_t, void *), void *argument);
