/* The journal and this process's log. Tests close descriptors, lower limits and drop privileges, so both are held
   open out of the way, and what still cannot be written is counted on the run table. Raw system calls keep the
   sanitizers' interceptors out of it. */
#include "probe.h"
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { OUT_OF_THE_WAY = 200 };
typedef struct { int fd; pid_t owner; dev_t device; ino_t inode; char path[PATH_MAX + 32]; } File;

void __sanitizer_set_report_fd(void *);
void __sanitizer_set_death_callback(void (*)(void));

static File journal_file = {.fd = -1}, log_file = {.fd = -1};
static char log_folder[PATH_MAX];
static int holding;

void files_start(const char *journal, const char *logs) {
    strncpy(journal_file.path, journal, PATH_MAX);
    strncpy(log_folder, logs, sizeof log_folder - 1);
}

static int is_open(const File *file) {
    struct stat now;
    return file->fd >= 0 && !syscall(SYS_fstat, file->fd, &now) && now.st_ino == file->inode && now.st_dev == file->device;
}

static void close_file(File *file) {
    if (is_open(file)) syscall(SYS_close, file->fd);
    file->fd = -1;
}

static struct rlimit lift(int resource) {
    struct rlimit before, lifted;
    syscall(SYS_prlimit64, 0, resource, NULL, &before);
    lifted = (struct rlimit){before.rlim_max, before.rlim_max};
    syscall(SYS_prlimit64, 0, resource, &lifted, NULL);
    return before;
}

static void lower(int resource, struct rlimit limit) { syscall(SYS_prlimit64, 0, resource, &limit, NULL); }

/* For a process that is about to end: the runtime needs descriptors, and room, for its report. */
void lift_limits(void) {
    lift(RLIMIT_NOFILE);
    lift(RLIMIT_FSIZE);
    lift(RLIMIT_AS);
}

static int open_file(File *file, int create) {
    if (is_open(file)) return file->fd;
    struct rlimit limit = lift(RLIMIT_NOFILE);
    int fd = syscall(SYS_openat, AT_FDCWD, file->path, O_RDWR | O_APPEND | O_CLOEXEC | (create ? O_CREAT : 0), 0666);
    file->fd = fd < 0 ? fd : syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, OUT_OF_THE_WAY);
    if (file->fd < 0) file->fd = fd;
    else syscall(SYS_close, fd);
    lower(RLIMIT_NOFILE, limit);
    struct stat found;
    if (file->fd < 0 || syscall(SYS_fstat, file->fd, &found)) return -1;
    file->device = found.st_dev;
    file->inode = found.st_ino;
    return file->fd;
}

static int write_all(int fd, const char *data, size_t size) {
    long done = syscall(SYS_write, fd, data, size);
    if (done == (long)size) return 1;
    if (done < 0) done = 0;
    struct rlimit limit = lift(RLIMIT_FSIZE);
    done += syscall(SYS_write, fd, data + done, size - done);
    lower(RLIMIT_FSIZE, limit);
    return done == (long)size;
}

static int own_log(void) {
    if (log_file.owner != getpid()) {
        close_file(&log_file);
        Text name = {log_file.path, log_file.path, log_file.path + sizeof log_file.path - 1};
        put(&name, log_folder);
        put(&name, "/python.");
        put_number(&name, log_file.owner = getpid());
        put(&name, ".log");
        *name.at = 0;
    }
    return open_file(&log_file, 1);
}

int open_log(void) {
    int fd = own_log();
    if (fd >= 0) __sanitizer_set_report_fd((void *)(intptr_t)fd);
    return fd;
}

void write_log(const char *data, size_t size) {
    if (!write_all(log_file.fd, data, size)) count_on_run_table(&run_table->lost_reports);
}

/* The runtime writes a report's first line before it says that one is coming, and dies if it cannot. */
static void count_mute_death(void) {
    if (!is_open(&log_file)) count_on_run_table(&run_table->lost_reports);
}

static PyObject *hold_files(PyObject *self, PyObject *unused) {
    holding = 1;
    open_file(&journal_file, 0);
    open_log();
    __sanitizer_set_death_callback(count_mute_death);
    Py_RETURN_NONE;
}

/* What a test has taken from this process for good, without which LSan would end it; or "". */
static PyObject *lacking(PyObject *self, PyObject *unused) {
    enum { DESCRIPTORS = 6, ROOM = 1 << 28 };
    lift_limits();
    void *room = map_memory(ROOM);
    if (room) syscall(SYS_munmap, room, (size_t)ROOM);
    int fds[DESCRIPTORS], opened = 0;
    while (opened < DESCRIPTORS && (fds[opened] = syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY)) >= 0) opened++;
    const char *missing = opened == DESCRIPTORS ? "" : errno == EMFILE ? "no descriptor was left" : "/proc was out of reach";
    while (opened) syscall(SYS_close, fds[--opened]);
    return PyUnicode_FromString(room ? missing : "no address space was left");
}

static PyObject *write_journal(PyObject *self, PyObject *line) {
    int fd = open_file(&journal_file, 0);
    if (fd < 0 || !write_all(fd, PyBytes_AS_STRING(line), PyBytes_GET_SIZE(line))) count_on_run_table(&run_table->lost_events);
    if (!holding) close_file(&journal_file);
    Py_RETURN_NONE;
}

/* append_log(bytes) gives the log's new size. */
static PyObject *append_log(PyObject *self, PyObject *data) {
    if (open_log() < 0 || !write_all(log_file.fd, PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data)))
        return PyErr_SetFromErrno(PyExc_OSError);
    return PyLong_FromLong(lseek(log_file.fd, 0, SEEK_END));
}

/* read_log(position) gives all that follows it. */
static PyObject *read_log(PyObject *self, PyObject *position) {
    off_t start = PyLong_AsLong(position), size = lseek(log_file.fd, 0, SEEK_END) - start;
    PyObject *data = size < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyBytes_FromStringAndSize(NULL, size);
    for (off_t done = 0, more; data && done < size; done += more)
        if ((more = pread(log_file.fd, PyBytes_AS_STRING(data) + done, size - done, start + done)) <= 0) {
            Py_DECREF(data);
            return PyErr_SetFromErrno(PyExc_OSError);
        }
    return data;
}

static PyObject *cut_log(PyObject *self, PyObject *size) {
    if (ftruncate(log_file.fd, PyLong_AsLong(size))) return PyErr_SetFromErrno(PyExc_OSError);
    Py_RETURN_NONE;
}

static PyObject *real_path(PyObject *self, PyObject *name) {
    PyObject *path;
    char resolved[PATH_MAX];
    if (!PyUnicode_FSConverter(name, &path)) return NULL;
    PyObject *real = realpath(PyBytes_AS_STRING(path), resolved) ? PyUnicode_DecodeFSDefault(resolved) : Py_NewRef(name);
    Py_DECREF(path);
    return real;
}

static PyMethodDef methods[] = {
    {"hold_files", hold_files, METH_NOARGS, NULL}, {"write_journal", write_journal, METH_O, NULL},
    {"append_log", append_log, METH_O, NULL},      {"read_log", read_log, METH_O, NULL},
    {"cut_log", cut_log, METH_O, NULL},            {"real_path", real_path, METH_O, NULL},
    {"lacking", lacking, METH_NOARGS, NULL},       {0},
};
EXPORT_METHODS(methods)
