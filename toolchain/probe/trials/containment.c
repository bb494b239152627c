/* Keeps a process, and all that it starts, from changing anything outside its scratch folder. Landlock guards the
   files; seccomp refuses what Landlock does not cover. The kernel's structures are given here, since headers lag. */
#include "probe.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>

enum { CREATE_RULESET = 444, ADD_RULE, RESTRICT_SELF, ASK_VERSION = 1, PATH_BENEATH = 1 };
enum { WRITE_FILE = 1 << 1, MAKE_AND_REMOVE = 0x1ff0, MAKE_DEVICE = 1 << 6 | 1 << 11, REFER = 1 << 13, TRUNCATE = 1 << 14 };

int __asan_report_present(void) WEAK;

/* restrict_files(a list of the paths, as bytes, that stay writable) */
static PyObject *restrict_files(PyObject *self, PyObject *paths) {
    long version = syscall(CREATE_RULESET, NULL, 0, ASK_VERSION);
    if (version < 1) return PyErr_SetFromErrno(PyExc_OSError);
    uint64_t handled = WRITE_FILE | MAKE_AND_REMOVE | (version >= 2 ? REFER : 0) | (version >= 3 ? TRUNCATE : 0);
    int ruleset = syscall(CREATE_RULESET, &handled, sizeof handled, 0), failed = ruleset < 0;
    for (Py_ssize_t i = 0; !failed && i < PyList_GET_SIZE(paths); i++) {
        struct stat found;
        struct __attribute__((packed)) { uint64_t allowed; int32_t fd; } rule = {
            handled & ~MAKE_DEVICE, open(PyBytes_AsString(PyList_GET_ITEM(paths, i)), O_PATH | O_CLOEXEC)};
        if ((failed = rule.fd < 0 || fstat(rule.fd, &found))) break;
        if (!S_ISDIR(found.st_mode)) rule.allowed &= WRITE_FILE | TRUNCATE;
        failed = syscall(ADD_RULE, ruleset, PATH_BENEATH, &rule, 0);
        close(rule.fd);
    }
    failed = failed || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(RESTRICT_SELF, ruleset, 0);
    if (failed) PyErr_SetFromErrno(PyExc_OSError);
    if (ruleset >= 0) close(ruleset);
    return failed ? NULL : Py_NewRef(Py_None);
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF(value, then_skip, else_skip) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, then_skip, else_skip)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define NEVER(call) IF(call, 0, 1), REFUSE
#define ONLY_FOR(call, one, other) IF(call, 0, 5), LOAD(args[0]), IF(one, 2, 0), IF(other, 1, 0), REFUSE, ALLOW
#define NOT_WITH(call, value) IF(call, 0, 4), LOAD(args[1]), IF(value, 0, 1), REFUSE, LOAD(nr)
/* Before its third version, Landlock lets a file that is opened for reading be truncated. */
#define NOT_TRUNCATING(call, flags)                                                                   \
    IF(call, 0, 5), LOAD(args[flags]), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, O_ACCMODE | O_TRUNC), \
        IF(O_RDONLY | O_TRUNC, 0, 1), REFUSE, ALLOW

static PyObject *restrict_system_calls(PyObject *self, PyObject *unused) {
    enum { PIDFD_SEND_SIGNAL = 424, IO_URING_SETUP, FCHMODAT2 = 452, SETXATTRAT = 463, REMOVEXATTRAT = 466, FILE_SETATTR = 469 };
    enum { TYPE_IN = 0x5412, SET_OWNER = 0x8901, SET_GROUP = 0x8902, SET_FLAGS = 0x40086602, SET_ATTRIBUTES = 0x401c5820 };
    uint32_t pid = getpid();
    struct sock_filter rules[] = {
        LOAD(arch),
#ifdef __aarch64__
        IF(AUDIT_ARCH_AARCH64, 1, 0), REFUSE, LOAD(nr),
#else
        IF(AUDIT_ARCH_X86_64, 1, 0), REFUSE, LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 0x40000000, 0, 1), REFUSE,
        NEVER(SYS_chmod), NEVER(SYS_chown), NEVER(SYS_lchown), NEVER(SYS_utime), NEVER(SYS_utimes), NEVER(SYS_futimesat),
        NOT_TRUNCATING(SYS_open, 1),
#endif
        NOT_TRUNCATING(SYS_openat, 2), NEVER(SYS_truncate),
        NEVER(SYS_socket), NEVER(SYS_socketpair), NEVER(SYS_connect), NEVER(IO_URING_SETUP),
        NEVER(SYS_fchmod), NEVER(SYS_fchmodat), NEVER(FCHMODAT2), NEVER(SYS_fchown), NEVER(SYS_fchownat), NEVER(SYS_utimensat),
        NEVER(SYS_setxattr), NEVER(SYS_lsetxattr), NEVER(SYS_fsetxattr), NEVER(SETXATTRAT), NEVER(FILE_SETATTR),
        NEVER(SYS_removexattr), NEVER(SYS_lremovexattr), NEVER(SYS_fremovexattr), NEVER(REMOVEXATTRAT),
        ONLY_FOR(SYS_kill, pid, pid), ONLY_FOR(SYS_tkill, pid, pid), ONLY_FOR(SYS_tgkill, pid, pid),
        ONLY_FOR(SYS_rt_sigqueueinfo, pid, pid), ONLY_FOR(SYS_rt_tgsigqueueinfo, pid, pid), NEVER(PIDFD_SEND_SIGNAL),
        ONLY_FOR(SYS_prlimit64, 0, pid), ONLY_FOR(SYS_sched_setscheduler, 0, pid), ONLY_FOR(SYS_sched_setaffinity, 0, pid),
        NEVER(SYS_setpriority), NEVER(SYS_ioprio_set), NOT_WITH(SYS_fcntl, F_SETOWN), NOT_WITH(SYS_fcntl, F_SETOWN_EX),
        NOT_WITH(SYS_ioctl, TYPE_IN), NOT_WITH(SYS_ioctl, SET_OWNER), NOT_WITH(SYS_ioctl, SET_GROUP),
        NOT_WITH(SYS_ioctl, SET_FLAGS), NOT_WITH(SYS_ioctl, SET_ATTRIBUTES),
        NEVER(SYS_shmget), NEVER(SYS_shmat), NEVER(SYS_shmctl), NEVER(SYS_semget), NEVER(SYS_semop), NEVER(SYS_semtimedop),
        NEVER(SYS_semctl), NEVER(SYS_msgget), NEVER(SYS_msgsnd), NEVER(SYS_msgrcv), NEVER(SYS_msgctl), NEVER(SYS_mq_open),
        NEVER(SYS_mq_unlink), NEVER(SYS_add_key), NEVER(SYS_keyctl),
        ALLOW,
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    /* Of root's powers, such as to set the clock, it keeps only those that it may need to reach the project's files. */
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct powers[2] = {{0}};
    int failed = syscall(SYS_capget, &header, powers);
    uint32_t kept = powers[0].effective & (1 << CAP_DAC_OVERRIDE | 1 << CAP_DAC_READ_SEARCH);
    powers[0] = (struct __user_cap_data_struct){kept, kept, 0}, powers[1] = (struct __user_cap_data_struct){0};
    if (failed || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_capset, &header, powers) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        return PyErr_SetFromErrno(PyExc_OSError);
    Py_RETURN_NONE;
}

/* Limits go by CPU time, so that a busy machine changes no result. RLIMIT_AS is of no use beside a sanitizer's shadow. */
enum { TICK_MICROSECONDS = 25000 };
static volatile long ticks_left, most_kilobytes;

static long peak_kilobytes(void) {
    struct rusage usage;
    return syscall(SYS_getrusage, RUSAGE_SELF, &usage) ? 0 : usage.ru_maxrss;
}

static void on_tick(int number) {
    int saved = errno;
    if (ticks_left && !(__asan_report_present && __asan_report_present())) {
        if (!--ticks_left) syscall(SYS_exit_group, OUT_OF_TIME);
        if (peak_kilobytes() > most_kilobytes) syscall(SYS_exit_group, OUT_OF_MEMORY);
    }
    errno = saved;
}

int start_limit_timer(void) {
    struct itimerval timer = {{0, TICK_MICROSECONDS}, {0, TICK_MICROSECONDS}};
    return setitimer(ITIMER_PROF, &timer, NULL);
}

void allow_cpu_seconds(double seconds) { ticks_left = seconds > 0 ? seconds * 1e6 / TICK_MICROSECONDS + 1 : 0; }

/* start_limits(the megabytes by which the process may grow) */
static PyObject *start_limits(PyObject *self, PyObject *megabytes) {
    struct sigaction action = {.sa_handler = on_tick, .sa_flags = SA_RESTART | SA_ONSTACK};
    most_kilobytes = peak_kilobytes() + PyLong_AsLong(megabytes) * 1024;
    if (sigaction(SIGPROF, &action, NULL) || start_limit_timer()) return PyErr_SetFromErrno(PyExc_OSError);
    Py_RETURN_NONE;
}

/* allow_seconds(of CPU from now on; 0 suspends both limits) */
static PyObject *allow_seconds(PyObject *self, PyObject *seconds) {
    allow_cpu_seconds(PyFloat_AsDouble(seconds));
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"restrict_files", restrict_files, METH_O, NULL},
    {"restrict_system_calls", restrict_system_calls, METH_NOARGS, NULL},
    {"start_limits", start_limits, METH_O, NULL},
    {"allow_seconds", allow_seconds, METH_O, NULL},
    {0},
};
EXPORT_METHODS(methods)
