/* The board: shared memory that numbers the processes of a run, and says which test each one serves. */
#include "probe.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define TIMED 0x80000000u

volatile Board *board;
uint32_t process_serial;
static volatile Seat *own_seat;

int board_start(const char *path) {
    int fd = open(path, O_RDWR | O_CLOEXEC);
    void *memory = fd < 0 ? MAP_FAILED : mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) return 0;
    close(fd);
    board = memory;
    process_serial = count_on_board(&board->processes);
    return 1;
}

void board_after_fork(void) {
    own_seat = NULL;
    process_serial = count_on_board(&board->processes);
}

static PyObject *identity(PyObject *self, PyObject *unused) { return Py_BuildValue("iI", getpid(), process_serial); }

/* follow(process id, time of birth): follow the tests of that process, if it runs any. */
static PyObject *follow(PyObject *self, PyObject *args) {
    unsigned pid, birth;
    if (!PyArg_ParseTuple(args, "II", &pid, &birth)) return NULL;
    for (int i = 0; i < SEATS; i++)
        if (board->seats[i].pid == pid && board->seats[i].birth == birth) {
            current_context = &board->seats[i].context;
            Py_RETURN_TRUE;
        }
    Py_RETURN_FALSE;
}

/* One that nobody has, or whose process has died. Without one, a runner has no time limit and no children follow it. */
static volatile Seat *free_seat(void) {
    static Seat private;
    for (int i = 0; i < SEATS; i++) {
        volatile Seat *seat = &board->seats[count_on_board(&board->seats_taken) % SEATS];
        uint32_t pid = seat->pid;
        if (pid && (!kill(pid, 0) || errno != ESRCH)) continue;
        if (__atomic_compare_exchange_n(&seat->pid, &pid, getpid(), 0, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) return seat;
    }
    return &private;
}

/* take_seat(time of birth, the signal that asks a hung test for its stacks) */
static PyObject *take_seat(PyObject *self, PyObject *args) {
    unsigned birth;
    int hang_signal;
    if (!PyArg_ParseTuple(args, "Ii", &birth, &hang_signal)) return NULL;
    own_seat = free_seat();
    own_seat->context = 0;
    own_seat->birth = birth;
    current_context = &own_seat->context;
    report_hangs_on(hang_signal);
    Py_RETURN_NONE;
}

static PyObject *leave_seat(PyObject *self, PyObject *unused) {
    if (own_seat) own_seat->pid = 0;
    own_seat = NULL; /* another may take it */
    Py_RETURN_NONE;
}

static PyObject *new_context(PyObject *self, PyObject *unused) {
    return PyLong_FromLong(count_on_board(&board->contexts) & CONTEXT_MASK);
}

/* Tests freeze and fake Python's clocks. */
static PyObject *now(PyObject *self, PyObject *unused) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return PyLong_FromLongLong(time.tv_sec * 1000000000LL + time.tv_nsec);
}

/* enter(context, whether the time-out applies) */
static PyObject *enter(PyObject *self, PyObject *args) {
    unsigned context;
    int timed;
    if (!PyArg_ParseTuple(args, "Ip", &context, &timed)) return NULL;
    if (own_seat) own_seat->context = context | (timed ? TIMED : 0);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"identity", identity, METH_NOARGS, NULL},     {"follow", follow, METH_VARARGS, NULL},
    {"take_seat", take_seat, METH_VARARGS, NULL},  {"leave_seat", leave_seat, METH_NOARGS, NULL},
    {"new_context", new_context, METH_NOARGS, NULL}, {"now", now, METH_NOARGS, NULL},
    {"enter", enter, METH_VARARGS, NULL},          {0},
};
EXPORT_METHODS(methods)
