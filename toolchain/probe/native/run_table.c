/* The run table: shared memory that numbers the processes of a run, and says which test each one serves. */
#include "probe.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define TIMED 0x80000000u

volatile RunTable *run_table;
uint32_t process_serial;
static volatile Row *own_row;

int run_table_start(const char *path) {
    int fd = open(path, O_RDWR | O_CLOEXEC);
    void *memory = fd < 0 ? MAP_FAILED : mmap(NULL, sizeof *run_table, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) return 0;
    close(fd);
    run_table = memory;
    process_serial = count_on_run_table(&run_table->processes);
    return 1;
}

void run_table_after_fork(void) {
    own_row = NULL;
    process_serial = count_on_run_table(&run_table->processes);
}

static PyObject *identity(PyObject *self, PyObject *unused) { return Py_BuildValue("iI", getpid(), process_serial); }

/* follow(process id, time of birth): follow the tests of that process, if it runs any. */
static PyObject *follow(PyObject *self, PyObject *args) {
    unsigned pid, birth;
    if (!PyArg_ParseTuple(args, "II", &pid, &birth)) return NULL;
    for (int i = 0; i < ROWS; i++)
        if (run_table->rows[i].pid == pid && run_table->rows[i].birth == birth) {
            current_context = &run_table->rows[i].context;
            Py_RETURN_TRUE;
        }
    Py_RETURN_FALSE;
}

/* One that nobody has, or whose process has died. Without one, a runner has no time limit and no children follow it. */
static volatile Row *free_row(void) {
    static Row private;
    for (int i = 0; i < ROWS; i++) {
        volatile Row *row = &run_table->rows[count_on_run_table(&run_table->rows_taken) % ROWS];
        uint32_t pid = row->pid;
        if (pid && (!kill(pid, 0) || errno != ESRCH)) continue;
        if (__atomic_compare_exchange_n(&row->pid, &pid, getpid(), 0, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) return row;
    }
    return &private;
}

/* take_row(time of birth, the signal that asks a hung test for its stacks) */
static PyObject *take_row(PyObject *self, PyObject *args) {
    unsigned birth;
    int hang_signal;
    if (!PyArg_ParseTuple(args, "Ii", &birth, &hang_signal)) return NULL;
    own_row = free_row();
    own_row->context = 0;
    own_row->birth = birth;
    current_context = &own_row->context;
    report_hangs_on(hang_signal);
    Py_RETURN_NONE;
}

static PyObject *leave_row(PyObject *self, PyObject *unused) {
    if (own_row) own_row->pid = 0;
    own_row = NULL; /* another may take it */
    Py_RETURN_NONE;
}

static PyObject *new_context(PyObject *self, PyObject *unused) {
    return PyLong_FromLong(count_on_run_table(&run_table->contexts) & CONTEXT_MASK);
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
    if (own_row) own_row->context = context | (timed ? TIMED : 0);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"identity", identity, METH_NOARGS, NULL},     {"follow", follow, METH_VARARGS, NULL},
    {"take_row", take_row, METH_VARARGS, NULL},  {"leave_row", leave_row, METH_NOARGS, NULL},
    {"new_context", new_context, METH_NOARGS, NULL}, {"now", now, METH_NOARGS, NULL},
    {"enter", enter, METH_VARARGS, NULL},          {0},
};
EXPORT_METHODS(methods)
