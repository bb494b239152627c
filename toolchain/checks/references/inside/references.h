/* The audit of reference counts. The census finds objects whose counts drift; tracking their ownership says which line did it.
   All of this runs only in the pass that --references adds. */
#include "code.h"

enum { PLACE_DEPTH = 16, MOST_PENDING = 512, MOST_OPEN_CALLS = 4096 };
#ifdef __aarch64__
enum { REGISTER_ARGUMENTS = 8 };
#else
enum { REGISTER_ARGUMENTS = 6 };
#endif

/* Return addresses in the project's code, innermost first, ended by 0 if there are few. */
typedef struct { uintptr_t returns[PLACE_DEPTH]; } Place;

static inline PyObject *place_as_tuple(const Place *place) { return calls_as_tuple(place->returns, PLACE_DEPTH); }

/* What an API function does with references, and with an exception that is pending. */
typedef struct {
    void *address;
    const char *name;
    unsigned stolen;      /* a bit for each argument whose reference it takes over */
    unsigned given;       /* and for each that points to where it puts a new reference */
    unsigned replaced;    /* and for those of them where it takes over the reference that was there */
    int format;           /* which argument is a Py_BuildValue format, from 1 */
    char lends;           /* its result is borrowed */
    char returns_no_object;
    char steals_on_success;
    char unmaps;          /* it is the C library's, and may take memory away */
    char acts_for_caller; /* the references that it takes or releases are its caller's, as with Py_IncRef */
    char marks_entry;     /* it is mcount, which each function calls first */
    char needs_no_exception, returns_int;
} ApiFunction;

/* A call that has yet to return: a visit, from the interpreter into the project, or the project's call of the API. */
typedef struct {
    NativeFrame *frame; /* which had its return address; it has ended once the stack pointer is above that */
    uintptr_t return_address;
    const ApiFunction *callee; /* NULL for a visit */
    PyObject *exception;       /* the type of the one that was pending when it began */
    Place place;               /* where the project's code was last seen */
    /* Of a call. */
    uintptr_t arguments[REGISTER_ARGUMENTS];
    Py_ssize_t counts[REGISTER_ARGUMENTS];
    PyObject *replaced[REGISTER_ARGUMENTS];
    /* Of a visit. */
    uintptr_t outermost; /* an address in the function that the interpreter called */
    const NativeFrame *last_frame;
    int first_pending, is_spoilt, is_exploring;
    int is_marked; /* its function called mcount */
    PyObject *lent;
    Place lent_at;
} OpenCall;

typedef enum { TAKEN, RELEASED, RETURNED, HANDED_OVER, STORED, FORGOTTEN } Action;

/* References that a visit owns (amount > 0) or owes (amount < 0). */
typedef struct { PyObject *object; long amount; Action action; const ApiFunction *callee; Place place; } Entry;

typedef struct {
    int depth, pending_count;
    OpenCall calls[MOST_OPEN_CALLS];
    Entry pending[MOST_PENDING];
} Thread;

/* A pointer may carry flags in its lowest and highest bits. */
static inline PyObject *untagged(uintptr_t word) { return (PyObject *)(word & 0x0000fffffffffff8u); }

/* Python's side knows an object by its inverted address. As a key of a dict, the plain one would be stored as its own
   hash, and count as a pointer. */
static inline Py_ssize_t key_of(const PyObject *object) { return ~(uintptr_t)object; }
static inline PyObject *object_of(PyObject *key) { return (PyObject *)~PyLong_AsSsize_t(key); }

/* api.c */
int may_unmap(const char *name);
void describe_api_function(ApiFunction *function);
void each_stolen_argument(const OpenCall *call, uintptr_t result, void (*visit)(PyObject *, int is_doubtful));

/* census.c */
void *unscanned_memory(size_t size);
PyObject *object_in_block(const void *block);

/* calls.c */
extern __thread Thread *own_thread __attribute__((tls_model("initial-exec")));

static inline OpenCall *innermost(Thread *thread) {
    return thread && thread->depth ? &thread->calls[thread->depth - 1] : NULL;
}

/* exceptions.c */
extern int checking_exceptions;
void check_ended_visit(const OpenCall *visit, uintptr_t result);
void check_ended_call(const OpenCall *call, uintptr_t result);
int may_return_object(uintptr_t address_in_function);

/* ownership.c */
extern int is_tracking;
void ownership_start(void);
void ownership_begin_visit(Thread *thread);
void ownership_end_visit(Thread *thread, uintptr_t result);
void ownership_catch_up(Thread *thread, OpenCall *visit);
void ownership_note_access(OpenCall *visit, uintptr_t address);
void ownership_forget_words(void);
void ownership_begin_call(OpenCall *call);
void ownership_end_call(Thread *thread, uintptr_t result);
