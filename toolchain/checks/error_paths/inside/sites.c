/* Notes the sites that each test reaches or, in a trial, says when the chosen one has come. */
#include "error_paths.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>

enum { MOST_SITES = 1 << 18, SLOTS = 2 * MOST_SITES, MOST_SEARCHES = 64 };
typedef struct { CallChain chain; Cause cause; const char *call; Arguments arguments; int is_listed, searches; } Site;

volatile int watching_calls;
Instruction failed_at;
static Site *sites;
static uint32_t *slots, *listed, site_count, listed_count, overflowed;
static char noting;
static int announcement_fd = -1;
static uint64_t chosen; /* 0 while sites are being noted */

static inline uint64_t number_of(const CallChain *chain, Cause cause) { return (chain->identity & ~3ul) | cause; }

static void note(const CallChain *chain, Cause cause, const char *call, PyObject *operand) {
    uint64_t number = number_of(chain, cause);
    uint32_t *slot = &slots[(number >> 8) % SLOTS];
    while (__atomic_test_and_set(&noting, __ATOMIC_ACQUIRE))
        if (!watching_calls) return;
    while (*slot && number_of(&sites[*slot].chain, sites[*slot].cause) != number)
        slot = slot == &slots[SLOTS - 1] ? slots : slot + 1;
    if (!*slot && site_count + 1 < MOST_SITES) sites[*slot = ++site_count] = (Site){.chain = *chain, .cause = cause, .call = call};
    Site *site = &sites[*slot];
    overflowed |= !*slot;
    if (*slot && !site->is_listed) {
        site->is_listed = 1;
        site->arguments.count = site->searches = 0;
        listed[listed_count++] = *slot;
    }
    if (operand && !site->arguments.count && site->searches++ < MOST_SEARCHES) find_arguments(operand, &site->arguments);
    __atomic_clear(&noting, __ATOMIC_RELEASE);
}

int must_fail(Cause cause, const char *call, NativeFrame *frame) {
    CallChain chain;
    if (!find_chain(&chain, frame)) return 0;
    if (!chosen) note(&chain, cause, call, NULL);
    if (chosen != number_of(&chain, cause) || __atomic_exchange_n(&call_was_failed, 1, __ATOMIC_ACQ_REL)) return 0;
    watching_calls = 0;
    failed_at = running_instruction();
    hold_buffers_to_account(&chain);
    syscall(SYS_write, announcement_fd, "!\n", 2); /* at once, since this process may not live to tell */
    return 1;
}

void note_operand(Cause cause, const char *call, PyObject *operand, NativeFrame *frame) {
    CallChain chain;
    if (!chosen && find_chain(&chain, frame)) note(&chain, cause, call, operand);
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

/* describe_site(index) gives the cause, the call's name or "", the callee's own call if it made one, and the project's. */
static PyObject *describe_site(PyObject *self, PyObject *index) {
    static const char *const causes[] = {"memory", "exception", "operand", "value"};
    Site *site = &sites[PyLong_AsLong(index)];
    Dl_info callee = {0};
    if (!site->call && site->chain.callee) dladdr((char *)site->chain.callee - 1, &callee);
    return Py_BuildValue("ssNN", causes[site->cause], site->call ?: callee.dli_sname ?: "",
                         calls_as_tuple(&site->chain.callee, 1), calls_as_tuple(site->chain.returns, site->chain.depth));
}

/* arguments_of_site(index) gives the instruction and the paths, in the last test. */
static PyObject *arguments_of_site(PyObject *self, PyObject *index) {
    Arguments *found = &sites[PyLong_AsLong(index)].arguments;
    PyObject *paths = PyList_New(found->count);
    for (int i = 0; paths && i < found->count; i++) {
        int *steps = found->paths[i].steps;
        PyObject *path = Py_BuildValue("(iiii)", steps[0], steps[1], steps[2], steps[3]);
        PyList_SET_ITEM(paths, i, path ? PyTuple_GetSlice(path, 0, found->paths[i].length) : NULL);
        Py_XDECREF(path);
    }
    return Py_BuildValue("(iii)N", found->call.name_sum, found->call.first_line, found->call.offset, paths);
}

/* fail_site(number, the pipe that is told when it has been failed) */
static PyObject *fail_site(PyObject *self, PyObject *args) {
    unsigned long long number;
    if (!PyArg_ParseTuple(args, "Ki", &number, &announcement_fd)) return NULL;
    if (!chosen) pthread_atfork(NULL, NULL, stop_in_child);
    /* An operand's site is failed by the exception that a substitute for the operand raises. */
    chosen = (number & 3) == OPERAND ? number - OPERAND + EXCEPTION : number;
    call_was_failed = 0;
    failed_at = (Instruction){0};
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

/* The instruction that was running when the site was failed, or None. */
static PyObject *failed_instruction(PyObject *self, PyObject *unused) {
    if (!failed_at.name_sum) Py_RETURN_NONE;
    return Py_BuildValue("iii", failed_at.name_sum, failed_at.first_line, failed_at.offset);
}

static PyMethodDef methods[] = {
    {"failed_instruction", failed_instruction, METH_NOARGS, NULL},
    {"note_sites", note_sites, METH_NOARGS, NULL},
    {"take_sites", take_sites, METH_NOARGS, NULL},
    {"describe_site", describe_site, METH_O, NULL},
    {"arguments_of_site", arguments_of_site, METH_O, NULL},
    {"fail_site", fail_site, METH_VARARGS, NULL},
    {"spare_site", spare_site, METH_NOARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
