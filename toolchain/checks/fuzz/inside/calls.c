/* Calls a harness with libFuzzer's inputs, or with given ones. */
#include "fuzz.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 64, STIRS_PER_CALL = 4, SECONDS_PER_CALL = 1, BURST = 16 };
enum { CALLS_PER_DEATH = 500 };  /* what a death costs; sharing.py has the same */

static PyObject *harness;
static size_t (*mutate)(uint8_t *, size_t, size_t);
static uint8_t *seen_counts;
static int takes_text, checks_leaks, hands_over_gains;
static struct { uint64_t to_load, most_calls; double began, seconds, end, last_end; int least_times_loading, expects_deaths, is_loaded; } round_;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* harnesses.py's `as_text` does the same. An error handler that CPython has built in costs no exception. */
static PyObject *text_of(const char *data, size_t size) {
    PyObject *text = memchr(data, 0xed, size) ? PyUnicode_DecodeUTF8(data, size, "surrogatepass") : NULL;
    if (text) return text;
    PyErr_Clear();
    return PyUnicode_DecodeUTF8(data, size, "ignore");
}

/* Gives the number of blocks that the call left behind. */
static long call_harness(void) {
    long before = live_blocks;
    const char *data = (const char *)shared->input;
    size_t size = shared->current.size;
    PyObject *value = takes_text ? text_of(data, size) : PyBytes_FromStringAndSize(data, size);
    PyObject *result = value ? PyObject_CallOneArg(harness, value) : NULL;
    if (!result) PyErr_Clear();
    Py_XDECREF(result);
    Py_XDECREF(value);
    return live_blocks - before;
}

static void take_input(const void *data, size_t size) {
    memcpy(shared->input, data, shared->current.size = Py_MIN(size, LONGEST_INPUT));
    shared->calls++;
    shared->is_calling = 1;
    allow_cpu_seconds(SECONDS_PER_CALL);
}

static void end_call(void) {
    allow_cpu_seconds(0);
    shared->is_calling = shared->current.reason = 0;
}

/* Whether it took an edge a new number of times. */
static int try_input(const void *data, size_t size, int is_thorough) {
    take_input(data, size);
    if (call_harness() > 0 && checks_leaks) look_for_leak(call_harness, is_thorough);
    end_call();
    if (!has_edges_beyond(seen_counts)) return 0;
    add_counts_to(seen_counts);
    if (!has_edges_beyond(shared->edges)) return 1;
    add_edges_to(shared->edges);
    shared->gains++;
    if (hands_over_gains) hand_over(GAINED, 0);
    return 1;
}

static int is_over(void) {
    return shared->calls + shared->deaths * CALLS_PER_DEATH >= round_.most_calls || now() > round_.end;
}

/* Returns in a fork, again after each one that dies, so that a crash costs no new start and no loading of the corpus.
   Each lacks what the others have gained, so the round ends early if they have. */
static void go_on_in_forks(double soonest_end) {
    uint64_t gains = shared->gains;
    for (;;) {
        uint64_t calls = shared->calls;
        int status = 0;
        pid_t child = fork();
        if (child <= 0) return watch_this_fork();
        while (waitpid(child, &status, 0) < 0 && errno == EINTR) {}
        int has_died = shared->is_calling;
        note_death(WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
        if (!has_died || (shared->gains != gains && now() > soonest_end) || is_over()) _exit(0);
        /* Takes the engine's random numbers past those that the fork drew, or the next would draw the same. */
        for (uint64_t left = STIRS_PER_CALL * (shared->calls - calls + 4); left; left--) mutate((uint8_t[8]){0}, 4, 8);
    }
}

static int on_input(const uint8_t *data, size_t size) {
    if (round_.to_load ? now() > round_.last_end : is_over()) end_worker();
    if (round_.to_load) {
        round_.to_load--;
    } else if (!round_.is_loaded) {
        round_.is_loaded = 1;
        double loading = now() - round_.began;
        round_.end = Py_MIN(now() + Py_MAX(round_.seconds, loading * round_.least_times_loading), round_.last_end);
        if (round_.expects_deaths) return go_on_in_forks(now() + 3 * loading), 0; /* each would meet this input */
    }
    try_input(data, size, 0);
    return 0;
}

/* The engine's own mutations, several at a time. Weighing a call's edges, which UBSan's checks triple, costs the engine
   as much as a short call. So it gets the first that brings something, or else the last, by which it rates its inputs. */
__attribute__((visibility("default"))) size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    static uint8_t *original;
    if (!original) original = map_memory(LONGEST_INPUT);
    memcpy(original, data, size);
    size_t mutated = mutate(data, size, most);
    is_in_burst = 1;
    for (int left = round_.is_loaded && !hands_over_gains ? BURST - 1 : 0; left; left--) {
        restore_counters(NULL);
        if (try_input(data, mutated, 0)) break;
        memcpy(data, original, size);
        mutated = mutate(data, size, most);
    }
    is_in_burst = 0;
    return mutated;
}

/* become_worker(harness, it takes text, check for leaks, hand over the inputs that reach new edges) */
static PyObject *become_worker(PyObject *self, PyObject *args) {
    if (!PyArg_ParseTuple(args, "Oppp", &harness, &takes_text, &checks_leaks, &hands_over_gains)) return NULL;
    Py_INCREF(harness);
    seen_counts = map_memory(edge_count);
    watch_for_faults();
    Py_RETURN_NONE;
}

/* run_engine(libFuzzer's arguments, the inputs that it will load, most calls, seconds after the loading, most
   seconds in all, how many times as long as the loading it goes on at least, deaths are expected) ends the process. */
static PyObject *run_engine(PyObject *self, PyObject *args) {
    PyObject *words;
    double most_seconds;
    if (!PyArg_ParseTuple(args, "O!KKddip", &PyList_Type, &words, &round_.to_load, &round_.most_calls, &round_.seconds,
                          &most_seconds, &round_.least_times_loading, &round_.expects_deaths))
        return NULL;
    char *list[MOST_ARGUMENTS + 1] = {0}, **arguments = list;
    int count = Py_MIN(PyList_GET_SIZE(words), MOST_ARGUMENTS);
    for (int i = 0; i < count; i++)
        if (!(list[i] = PyBytes_AsString(PyList_GET_ITEM(words, i)))) return NULL;
    round_.most_calls += ++round_.to_load; /* it begins with an empty input */
    round_.end = round_.last_end = (round_.began = now()) + most_seconds;
    int (*drive)(int *, char ***, int (*)(const uint8_t *, size_t)) = engine_function("LLVMFuzzerRunDriver");
    if (drive && (mutate = engine_function("LLVMFuzzerMutate"))) drive(&count, &arguments, on_input);
    return PyErr_Format(PyExc_RuntimeError, "libFuzzer did not start");
}

/* call_with(data) gives the bytes of stack that the project's code went down. */
static PyObject *call_with(PyObject *self, PyObject *data) {
    static uintptr_t *lowest;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (!PyBytes_AsString(data)) return NULL;
    if (!lowest && !(lowest = dlsym(RTLD_DEFAULT, "__sancov_lowest_stack"))) return PyErr_Format(PyExc_RuntimeError, "%s", dlerror());
    *lowest = here;
    restore_counters(NULL);
    try_input(PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data), 1);
    return PyLong_FromSize_t(here - *lowest);
}

/* trace_with(data) gives what faults.c's `trace_of` does. */
static PyObject *trace_with(PyObject *self, PyObject *data) {
    if (!PyBytes_AsString(data)) return NULL;
    take_input(PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data));
    PyObject *trace = trace_of(call_harness);
    end_call();
    return trace;
}

/* exact_copy(an array of one byte, data) gives what harnesses.py's EXACT does, with one array instead of two. */
static PyObject *exact_copy(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    Py_buffer view;
    PyObject *copy = PySequence_Repeat(args[0], PyBytes_GET_SIZE(args[1]));
    if (!copy || PyObject_GetBuffer(copy, &view, PyBUF_WRITABLE)) return Py_XDECREF(copy), NULL;
    memcpy(view.buf, PyBytes_AS_STRING(args[1]), view.len);
    PyBuffer_Release(&view);
    return copy;
}

static PyMethodDef methods[] = {
    {"become_worker", become_worker, METH_VARARGS, NULL},
    {"run_engine", run_engine, METH_VARARGS, NULL},
    {"call_with", call_with, METH_O, NULL},
    {"trace_with", trace_with, METH_O, NULL},
    {"exact_copy", (PyCFunction)(void (*)(void))exact_copy, METH_FASTCALL, NULL},
    {0},
};
EXPORT_METHODS(methods)
