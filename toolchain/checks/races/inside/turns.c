/* Has two threads make one call each, in an order that is fixed and that TSan cannot see.

   This file is not instrumented, so TSan knows nothing of its atomics and futexes: to it the two calls are simultaneous.
   The first caller is the thread that made the objects. An owner counts references without the atomics that TSan takes
   for ordering, so the counting hides no race either. */
#include "turns.h"

#ifdef Py_GIL_DISABLED
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

void __tsan_write8(void *) WEAK;

enum { FIRST, SECOND };
enum { POLL_NANOSECONDS = 100000, MOST_POLLS = 5000, MOST_BLIND_POLLS = 100 };
enum { SPINNING = 50000 }; /* so many steps of the second call may be a wait for the first */

__thread int role __attribute__((tls_model("initial-exec")));
Plan plan;

static _Atomic int turn;
static int second_state = -1; /* its stat file */
static pid_t second_process;
static volatile long second_steps;
static PyObject *second_call, *second_result;
static char beginning, ending; /* the only two things that TSan sees the threads agree on */

static void give_turn(int to) {
    turn = to;
    syscall(SYS_futex, &turn, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static void doze(int during, const struct timespec *time) {
    syscall(SYS_futex, &turn, FUTEX_WAIT_PRIVATE, during, time, NULL, 0);
}

static int is_second_asleep(void) {
    char text[128];
    long size = syscall(SYS_pread64, second_state, text, sizeof text - 1, 0L);
    char *name_end = NULL;
    for (long i = 0; i + 2 < size; i++)
        if (text[i] == ')') name_end = text + i;
    return name_end && name_end[2] == 'S';
}

void let_second_run(void) {
    int saved = errno, polls = second_state < 0 ? MOST_BLIND_POLLS : MOST_POLLS;
    plan.was_overlap = 1;
    give_turn(SECOND);
    /* Asleep, it waits for a lock of ours. Unlike a time limit, that says the same on a busy machine. */
    do doze(SECOND, &(struct timespec){.tv_nsec = POLL_NANOSECONDS});
    while (turn == SECOND && second_steps < SPINNING && !is_second_asleep() && --polls);
    errno = saved;
}

void count_second_step(void) { second_steps++; }

/* The result or the exception. Either stays alive until both calls are over. */
static PyObject *outcome_of(PyObject *call, int as) {
    role = as;
    PyObject *result = PyObject_CallNoArgs(call);
    role = BYSTANDER;
    return result ? result : PyErr_GetRaisedException();
}

static void *serve(void *unused) {
    PyGILState_Ensure();
    PyThreadState *state = PyEval_SaveThread();
    second_state = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/stat", O_RDONLY | O_CLOEXEC);
    for (;;) {
        __tsan_release(&ending);
        give_turn(FIRST);
        while (turn != SECOND) doze(FIRST, NULL);
        __tsan_acquire(&beginning);
        PyEval_RestoreThread(state);
        second_result = outcome_of(second_call, SECOND_CALLER);
        PyEval_SaveThread();
    }
    return NULL;
}

/* Detached, since the other thread may have to stop the world. */
static void await_second(int wakes_it) {
    Py_BEGIN_ALLOW_THREADS
    if (wakes_it) give_turn(SECOND);
    while (turn != FIRST) doze(SECOND, NULL);
    __tsan_acquire(&ending);
    Py_END_ALLOW_THREADS
}

static int start_second(void) {
    pthread_t thread;
    if (second_process == getpid()) return 1;
    turn = SECOND;
    if ((errno = pthread_create(&thread, NULL, serve, NULL))) return 0;
    second_process = getpid();
    await_second(0);
    return 1;
}

/* take_turns(first, second, step, section) -> (steps, sections, what the first call returned or raised)

   The second call comes after the first. With a step or a section, counted from 1, it comes in the middle instead:
   at that step of the project's code, or at the end of that stretch without the GIL. */
static PyObject *take_turns(PyObject *self, PyObject *args) {
    PyObject *first;
    plan = (Plan){0};
    if (!PyArg_ParseTuple(args, "OOll", &first, &second_call, &plan.step, &plan.section)) return NULL;
    if (!__tsan_init) return PyErr_Format(PyExc_RuntimeError, "TSan is not in this process");
    if (!start_second()) return PyErr_SetFromErrno(PyExc_OSError);
    plan.stack_top = (uintptr_t)__builtin_frame_address(0);
    second_steps = 0;
    __tsan_release(&beginning);
    if (plan.section) __tsan_ignore_thread_begin();
    PyObject *result = outcome_of(first, FIRST_CALLER);
    if (plan.section && !plan.is_in_section) __tsan_ignore_thread_end();
    if (plan.section) __tsan_release(&plan); /* as the GIL would be */
    await_second(!plan.was_overlap);
    Py_CLEAR(second_result);
    return Py_BuildValue("llN", plan.steps, plan.sections, result);
}

/* Two threads that call this must get a report. */
static PyObject *write_canary(PyObject *self, PyObject *unused) {
    static long canary;
    __tsan_write8(&canary);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"take_turns", take_turns, METH_VARARGS, NULL},
    {"write_canary", write_canary, METH_NOARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
#endif
