/* Notes the sites that each test reaches or, in a trial, says when the chosen one has come. */
#include "error_paths.h"

#include <pthread.h>
#include <sys/syscall.h>

enum { MOST_SITES = 1 << 18, SLOTS = 2 * MOST_SITES };
typedef struct { CallChain chain; Cause cause; const char *call; Argument argument; int is_listed; } Site;

volatile int watching_calls, call_was_failed;
static Site *sites;
static uint32_t *slots, *listed, site_count, listed_count, overflowed;
static char noting;
static int announcement_fd = -1;
static uint64_t chosen; /* 0 while sites are being noted */

static inline uint64_t number_of(const CallChain *chain, Cause cause) { return (chain->identity & ~3ul) | cause; }

static void note(const CallChain *chain, Cause cause, const char *call, const Argument *argument) {
    uint64_t number = number_of(chain, cause);
    uint32_t *slot = &slots[(number >> 8) % SLOTS];
    while (__atomic_test_and_set(&noting, __ATOMIC_ACQUIRE))
        if (!watching_calls) return;
    while (*slot && number_of(&sites[*slot].chain, sites[*slot].cause) != number)
        slot = slot == &slots[SLOTS - 1] ? slots : slot + 1;
    if (!*slot && site_count + 1 < MOST_SITES) sites[*slot = ++site_count] = (Site){*chain, cause, call, {0}, 0};
    Site *site = &sites[*slot];
    overflowed |= !*slot;
    if (*slot && !site->is_listed) {
        site->is_listed = 1;
        site->argument = (Argument){0};
        listed[listed_count++] = *slot;
    }
    if (argument && !site->argument.slot) site->argument = *argument;
    __atomic_clear(&noting, __ATOMIC_RELEASE);
}

int must_fail(Cause cause, const char *call, void *const *frame_record) {
    CallChain chain;
    if (!find_chain(&chain, frame_record)) return 0;
    if (!chosen) note(&chain, cause, call, NULL);
    if (chosen != number_of(&chain, cause) || __atomic_exchange_n(&call_was_failed, 1, __ATOMIC_ACQ_REL)) return 0;
    watching_calls = 0;
    hold_buffers_to_account(&chain);
    syscall(SYS_write, announcement_fd, "!\n", 2); /* at once, since this process may not live to tell */
    return 1;
}

void note_operand(const char *call, const Argument *argument, void *const *frame_record) {
    CallChain chain;
    if (!chosen && find_chain(&chain, frame_record)) note(&chain, OPERAND, call, argument);
}

static void stop_in_child(void) {
    watching_calls = 0;
    noting = 0;
}

static PyObject *note_sites(PyObject *self, PyObject *unused) {
    if (!sites) {
        slots = map_memory(SLOTS * sizeof *slots);
        listed = map_memory(MOST_SITES * sizeof *listed);
        if (!slots || !listed || !(sites = map_memory(MOST_SITES * sizeof *sites))) return PyErr_NoMemory();
        pthread_atfork(NULL, NULL, stop_in_child);
    }
    chosen = 0;
    start_watching();
    Py_RETURN_NONE;
}

/* Stops noting. Gives {a site's number: its index} for those reached since the last call, or None if some were lost. */
static PyObject *take_sites(PyObject *self, PyObject *unused) {
    stop_watching();
    PyObject *reached = overflowed ? Py_NewRef(Py_None) : PyDict_New();
    while (reached && !overflowed && listed_count) {
        Site *site = &sites[listed[--listed_count]];
        site->is_listed = 0;
        PyObject *number = PyLong_FromUnsignedLongLong(number_of(&site->chain, site->cause));
        PyObject *index = PyLong_FromLong(site - sites);
        if (!number || !index || PyDict_SetItem(reached, number, index)) Py_CLEAR(reached);
        Py_XDECREF(number);
        Py_XDECREF(index);
    }
    return reached;
}

/* describe_site(index) gives the cause, the call's name or "", and the addresses. */
static PyObject *describe_site(PyObject *self, PyObject *index) {
    Site *site = &sites[PyLong_AsLong(index)];
    const char *cause = site->cause == MEMORY ? "memory" : site->cause == EXCEPTION ? "exception" : "operand";
    return Py_BuildValue("ssN", cause, site->call ?: "", describe_chain(&site->chain));
}

/* argument_of_site(index) gives (name's sum, first line of the code, offset, slot) in the last test, or None. */
static PyObject *argument_of_site(PyObject *self, PyObject *index) {
    Argument *argument = &sites[PyLong_AsLong(index)].argument;
    if (!argument->slot) Py_RETURN_NONE;
    return Py_BuildValue("Iiii", argument->name_sum, argument->code_line, argument->offset, argument->slot - 1);
}

/* fail_site(number, the pipe that is told when it has been failed) */
static PyObject *fail_site(PyObject *self, PyObject *args) {
    unsigned long long number;
    if (!PyArg_ParseTuple(args, "Ki", &number, &announcement_fd)) return NULL;
    if (!chosen) pthread_atfork(NULL, NULL, stop_in_child);
    /* An operand's site is failed by the exception that a stand-in for the operand raises. */
    chosen = (number & 3) == OPERAND ? number - OPERAND + EXCEPTION : number;
    call_was_failed = 0;
    watch_buffers();
    watch_system_errors();
    start_watching();
    Py_RETURN_NONE;
}

/* Gives whether the site was failed. */
static PyObject *spare_site(PyObject *self, PyObject *unused) {
    stop_watching();
    return PyBool_FromLong(__atomic_exchange_n(&call_was_failed, 0, __ATOMIC_ACQ_REL));
}

static PyMethodDef methods[] = {
    {"note_sites", note_sites, METH_NOARGS, NULL},
    {"take_sites", take_sites, METH_NOARGS, NULL},
    {"describe_site", describe_site, METH_O, NULL},
    {"argument_of_site", argument_of_site, METH_O, NULL},
    {"fail_site", fail_site, METH_VARARGS, NULL},
    {"spare_site", spare_site, METH_NOARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
