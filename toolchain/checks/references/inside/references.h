/* The audit of reference counts. The census finds objects whose counts drift; the ledger says which line did it.
   All of this runs only in the pass that --references adds. */
#include "probe.h"

enum { PLACE_DEPTH = 12, MOST_PENDING = 512, MOST_CROSSINGS = 4096 };
#ifdef __aarch64__
enum { REGISTER_ARGUMENTS = 8 };
#else
enum { REGISTER_ARGUMENTS = 6 };
#endif

/* Return addresses in the project's code, innermost first, ended by 0 if there are few. */
typedef struct { uintptr_t returns[PLACE_DEPTH]; } Place;

/* What an API function does with references, and with an exception that is pending. */
typedef struct {
    void *address;
    const char *name;
    unsigned stolen;      /* a bit for each argument whose reference it takes over */
    int format;           /* which argument is a Py_BuildValue format, from 1 */
    char lends;           /* its result is borrowed */
    char acts_for_caller; /* the references that it takes or releases are its caller's, as with Py_IncRef */
    char marks_entry;     /* it is mcount, which each function calls first */
    char needs_no_exception, returns_int;
} ApiFunction;

/* One passage between the interpreter and the project: a visit leads in, and a call of the API leads out. */
typedef struct {
    void *const *slot; /* where its return address lay; it has ended once the stack pointer is above that */
    void *return_address;
    const ApiFunction *callee; /* NULL for a visit */
    PyObject *exception;       /* the type of the one that was pending when it began */
    Place place;               /* where the project's code was last seen */
    /* Of a call. */
    uintptr_t arguments[REGISTER_ARGUMENTS];
    Py_ssize_t counts[REGISTER_ARGUMENTS];
    /* Of a visit. */
    uintptr_t outermost; /* an address in the function that the interpreter called */
    void *const *last_record;
    int first_pending, is_spoilt, is_exploring;
    PyObject *lent;
    Place lent_at;
} Crossing;

typedef enum { TAKEN, RELEASED, RETURNED, HANDED_OVER, STORED, FORGOTTEN } Deed;

/* References that a visit owns (amount > 0) or owes (amount < 0). */
typedef struct { PyObject *object; long amount; Deed deed; const ApiFunction *callee; Place place; } Entry;

typedef struct {
    int depth, pending_count;
    Crossing crossings[MOST_CROSSINGS];
    Entry pending[MOST_PENDING];
} Thread;

static inline uint64_t scrambled(uint64_t value) {
    value *= 0x9e3779b97f4a7c15u;
    return value ^ value >> 32;
}

/* A pointer may carry flags in its lowest and highest bits. */
static inline PyObject *untagged(uintptr_t word) { return (PyObject *)(word & 0x0000fffffffffff8u); }

/* Python's side knows an object by its inverted address. As a key of a dict, the plain one would be stored as its own
   hash, and count as a pointer. */
static inline Py_ssize_t key_of(const PyObject *object) { return ~(uintptr_t)object; }
static inline PyObject *object_of(PyObject *key) { return (PyObject *)~PyLong_AsSsize_t(key); }

/* api.c */
void describe_api_function(ApiFunction *function);
void each_stolen_argument(const Crossing *call, void (*visit)(Thread *, PyObject *), Thread *thread);

/* census.c */
void *unscanned_memory(size_t size);
PyObject *object_in_block(const void *block);

/* crossings.c */
extern __thread Thread *own_thread __attribute__((tls_model("initial-exec")));
int is_project_code(uintptr_t address);
PyObject *place_as_tuple(const Place *place);

static inline Crossing *innermost(Thread *thread) {
    return thread && thread->depth ? &thread->crossings[thread->depth - 1] : NULL;
}

/* exceptions.c */
extern int checking_exceptions;
void check_ended_visit(const Crossing *visit, uintptr_t result);
void check_ended_call(const Crossing *call, uintptr_t result);
int may_return_object(uintptr_t address_in_function);

/* ledger.c */
extern int ledger_is_open;
void ledger_start(void);
void ledger_begin_visit(Thread *thread);
void ledger_end_visit(Thread *thread, uintptr_t result);
void ledger_catch_up(Thread *thread, Crossing *visit);
void ledger_note_access(Crossing *visit, uintptr_t address);
void ledger_begin_call(Crossing *call);
void ledger_end_call(Thread *thread, uintptr_t result);
