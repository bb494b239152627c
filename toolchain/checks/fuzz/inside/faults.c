/* Notices what went wrong in a call, and hands its input over unless that fault is known. A fault's signature only
   saves time: findings are told apart later, by their reports. */
#include "fuzz.h"

#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <sys/time.h>
#include <unistd.h>

enum { TICKS_OF_A_HANG = 4, TRACKED = 1 << 14, ONE_IN = 512 };

extern void (*sanenv_report_hook)(int) WEAK;
const char *__asan_get_report_description(void) WEAK;
int __asan_get_report_access_type(void) WEAK; /* 0 for a read */
size_t __asan_get_report_access_size(void) WEAK;
void *__asan_get_report_pc(void) WEAK;
void __asan_set_error_report_callback(void (*)(const char *)) WEAK;
void __sanitizer_set_report_fd(void *);
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *)) WEAK;

long live_blocks;

static uint64_t hash_of(const char *text) {
    uint64_t hash = 1;
    while (text && *text) hash = mix(hash, *text++);
    return hash;
}

static int is_new(uint64_t signature) {
    for (uint32_t i = 0; i < shared->signature_count; i++)
        if (shared->signatures[i] == signature) return 0;
    if (shared->signature_count >= MOST_SIGNATURES) return 0;
    shared->signatures[shared->signature_count++] = signature;
    return 1;
}

void hand_over(Reason reason, uint64_t signature) {
    Handed head = {signature, reason, shared->current.size};
    if (head.size > LONGEST_INPUT || shared->used + sizeof head + head.size > ROOM_FOR_INPUTS) return;
    if (reason != GAINED && !is_new(signature)) return;
    memcpy(shared->handed + shared->used, &head, sizeof head);
    memcpy(shared->handed + shared->used + sizeof head, shared->input, head.size);
    shared->used += sizeof head + head.size;
}

/* By whoever waited for the worker. */
void note_death(int status) {
    if (!shared->is_calling) return;
    if (status == OUT_OF_TIME || status == OUT_OF_MEMORY) hand_over(HUNG, mix(HUNG, status));
    else if (shared->current.reason) hand_over(shared->current.reason, shared->current.signature);
    else hand_over(DIED, mix(DIED, status));
    shared->deaths++;
    shared->is_calling = shared->current.reason = 0;
}

void end_worker(void) {
    if (before_death) before_death();
    _exit(0);
}

static _Noreturn void die_of(Reason reason, const char *what, int depth) {
    shared->current.reason = reason;
    shared->current.signature = hash_of(what); /* walking a damaged stack may end the process */
    if (depth) shared->current.signature = mix(shared->current.signature, own_frames_signature(depth));
    end_worker();
}

static void on_report(int kind) {
    if (kind != ASAN_REPORT) return hand_over(REPORTED, mix(REPORTED, own_frames_signature(1)));
    const char *what = __asan_get_report_description();
    if (what && !strcmp(what, "stack-overflow")) die_of(TOO_DEEP, what, 0); /* which frame meets the end is chance */
    if (__asan_get_report_access_type() || !__asan_get_report_access_size() || !is_own_code(__asan_get_report_pc()))
        die_of(DIED, what, 2);
    /* A read has damaged nothing, so the call goes on if the build lets it. The runtime says no more of that place. */
    shared->current.reason = DIED;
    hand_over(DIED, shared->current.signature = mix(hash_of(what), own_frames_signature(2)));
}

static void on_rule(const char *kind) { hand_over(REPORTED, mix(hash_of(kind), own_frames_signature(1))); }

static void on_abort(int number) { die_of(DIED, "abort", 3); }

/* The containment's limits see a call that computes. This sees one that waits. */
static void on_tick(int number) {
    static uint64_t calls, ticks;
    ticks = shared->is_calling && calls == shared->calls ? ticks + 1 : 0;
    calls = shared->calls;
    if (ticks >= TICKS_OF_A_HANG) _exit(OUT_OF_TIME);
}

/* A fork inherits no timer, and the runtime would open a log for it. */
void watch_this_fork(void) {
    struct timeval tick = {2, 500000};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART | SA_ONSTACK}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){tick, tick}, NULL);
    start_limit_timer();
    __sanitizer_set_report_fd((void *)(intptr_t)open("/dev/null", O_WRONLY));
}

/* The blocks that one call has allocated and not freed, oldest first. */
static struct Tracked { const volatile void *block; uint64_t site; } *tracked;
static __thread int is_tracking __attribute__((tls_model("initial-exec")));
static int tracked_count, lists_freed_blocks;

void count_malloc(const volatile void *block, size_t size) {
    live_blocks++;
    if (is_tracking != 1 || tracked_count == TRACKED) return;
    is_tracking = 2;
    tracked[tracked_count++] = (struct Tracked){block, own_frames_signature(1)};
    is_tracking = 1;
}

void count_free(const volatile void *block) {
    live_blocks--;
    for (int i = is_tracking ? tracked_count : 0; i--;)
        if (tracked[i].block == block) {
            tracked[i].block = NULL;
            while (!lists_freed_blocks && tracked_count && !tracked[tracked_count - 1].block) tracked_count--;
            return;
        }
}

static void track_blocks(long (*call)(void)) {
    tracked_count = 0;
    is_tracking = 1;
    long left = call();
    is_tracking = 2;
    if (left > 0) {
        PyGC_Collect();
        empty_interpreter_caches();
    }
    is_tracking = 0;
}

static uint8_t *growing_edges, *counters_before;

/* After a call that left more blocks than it found. A cache has settled when the call is made again, and garbage goes
   with a collection. Once a path is known to grow, few calls that keep to it are looked at. */
void look_for_leak(long (*call)(void), int is_thorough) {
    if (!is_thorough && shared->calls % ONE_IN && !has_edges_beyond(growing_edges)) return;
    save_counters(counters_before);
    if (call() > 0) {
        track_blocks(call);
        uint64_t oldest = 0;
        for (int i = 0; i < tracked_count; i++) {
            if (!tracked[i].block) continue;
            /* A site may first be seen as what another leak holds, and later be one of its own. */
            if (!oldest) hand_over(LEAKED, oldest = mix(mix(LEAKED, 1), tracked[i].site));
            hand_over(LEAKED, mix(LEAKED, tracked[i].site));
        }
        restore_counters(counters_before);
        add_edges_to(growing_edges);
    }
    restore_counters(counters_before);
}

/* A byte for each edge of the call; and for each block that it allocated, the site and whether it is still there. */
PyObject *trace_of(long (*call)(void)) {
    call();
    restore_counters(NULL);
    lists_freed_blocks = 1;
    track_blocks(call);
    lists_freed_blocks = 0;
    save_counters(counters_before);
    PyObject *blocks = PyList_New(tracked_count);
    for (int i = 0; blocks && i < tracked_count; i++)
        PyList_SET_ITEM(blocks, i, Py_BuildValue("Ki", tracked[i].site, tracked[i].block != NULL));
    return Py_BuildValue("y#N", counters_before, (Py_ssize_t)edge_count, blocks);
}

void watch_for_faults(void) {
    tracked = map_memory(TRACKED * sizeof *tracked);
    growing_edges = map_memory(edge_count);
    counters_before = map_memory(edge_count);
    __sanitizer_install_malloc_and_free_hooks(count_malloc, count_free);
#ifndef Py_GIL_DISABLED
    use_small_blocks();
#endif
    if (&sanenv_report_hook) sanenv_report_hook = on_report;
    __asan_set_error_report_callback(NULL);
    instead_of_rule_report = on_rule;
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = on_abort, .sa_flags = SA_ONSTACK}, NULL);
    watch_this_fork();
}

/* note_fault(what tells it from others), for one that shows as an exception */
static PyObject *note_fault(PyObject *self, PyObject *what) {
    hand_over(REPORTED, hash_of(PyBytes_AsString(what)));
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* expect_worker(the edges that are known, the signatures that are) */
static PyObject *expect_worker(PyObject *self, PyObject *args) {
    const char *edges, *signatures;
    Py_ssize_t edges_size, signatures_size;
    if (!PyArg_ParseTuple(args, "y#y#", &edges, &edges_size, &signatures, &signatures_size)) return NULL;
    memset(shared, 0, offsetof(Shared, input));
    memset(shared->edges, 0, edge_count);
    memcpy(shared->edges, edges, Py_MIN((size_t)edges_size, edge_count));
    shared->signature_count = Py_MIN(signatures_size / sizeof(uint64_t), MOST_SIGNATURES);
    memcpy(shared->signatures, signatures, shared->signature_count * sizeof(uint64_t));
    Py_RETURN_NONE;
}

/* worker_ended(its status) gives the calls, the deaths, the edges, what it handed over, and the input that it died in. */
static PyObject *worker_ended(PyObject *self, PyObject *status) {
    const uint8_t *fatal = shared->is_calling ? shared->input : NULL;
    note_death(PyLong_AsLong(status));
    return Py_BuildValue("KKy#y#y#", shared->calls, shared->deaths, shared->edges, (Py_ssize_t)edge_count, shared->handed,
                         (Py_ssize_t)Py_MIN(shared->used, ROOM_FOR_INPUTS), fatal,
                         (Py_ssize_t)Py_MIN(shared->current.size, LONGEST_INPUT));
}

/* For whoever waits for a worker: its calls so far, and its edges. */
static PyObject *worker_so_far(PyObject *self, PyObject *unused) {
    return Py_BuildValue("Ky#", shared->calls, shared->edges, (Py_ssize_t)edge_count);
}

static PyObject *has_met(PyObject *self, PyObject *signature) {
    uint64_t wanted = PyLong_AsUnsignedLongLong(signature);
    for (uint32_t i = 0; i < shared->signature_count; i++)
        if (shared->signatures[i] == wanted) Py_RETURN_TRUE;
    Py_RETURN_FALSE;
}

static PyMethodDef methods[] = {
    {"note_fault", note_fault, METH_O, NULL},
    {"expect_worker", expect_worker, METH_VARARGS, NULL},
    {"worker_ended", worker_ended, METH_O, NULL},
    {"worker_so_far", worker_so_far, METH_NOARGS, NULL},
    {"has_met", has_met, METH_O, NULL},
    {0},
};
EXPORT_METHODS(methods)
