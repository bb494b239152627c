/* clang's runtime asks a child process, llvm-symbolizer, for names. Forks inherit the pipes to it, and two that ask at
   once get each other's answers, or wait for ever. So a fork gets pipes that fail, and the runtime starts another. */
#include "probe.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>

void __sanitizer_symbolize_pc(void *, const char *, char *, size_t);

static int is_lent;

#ifdef __clang__
enum { MOST_DESCRIPTORS = 1024 };
static char pipes[2][32]; /* as /proc names them: pipe:[inode] */

static void read_text(const char *path, char *text, size_t size) {
    int fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long length = fd < 0 ? 0 : syscall(SYS_read, fd, text, size - 1);
    text[length < 0 ? 0 : length] = 0;
    if (fd >= 0) syscall(SYS_close, fd);
}

static void name_descriptor(long process, int fd, char name[static sizeof *pipes]) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/fd/%d", process, fd);
    long length = syscall(SYS_readlinkat, AT_FDCWD, path, name, sizeof *pipes - 1);
    name[length < 0 ? 0 : length] = 0;
}

/* The runtime may have started it at any report, in any thread, and tells nobody. */
static void find_pipes_of(long thread) {
    char path[64], children[4096], command[32];
    snprintf(path, sizeof path, "/proc/self/task/%ld/children", thread);
    read_text(path, children, sizeof children);
    char *next = children;
    for (long child; (child = strtol(next, &next, 10));) {
        snprintf(path, sizeof path, "/proc/%ld/comm", child);
        read_text(path, command, sizeof command);
        if (!strcmp(command, "llvm-symbolizer\n"))
            for (int fd = 0; fd < 2; fd++) name_descriptor(child, fd, pipes[fd]);
    }
}

static void find_pipes(void) {
    int saved = errno;
    each_thread(find_pipes_of);
    errno = saved;
}

static void end_loan(void) { is_lent = 0; }

static void break_pipes(void) {
    int saved = errno, left = !is_lent && *pipes[0] ? 2 : 0;
    char name[sizeof *pipes];
    for (int fd = 3; left && fd < MOST_DESCRIPTORS; fd++) {
        name_descriptor(getpid(), fd, name);
        if (!*name || (strcmp(name, pipes[0]) && strcmp(name, pipes[1]))) continue;
        /* Not closed: the runtime would write to whatever got the number next. */
        int unwritable = syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDONLY);
        syscall(SYS_dup3, unwritable, fd, O_CLOEXEC);
        syscall(SYS_close, unwritable);
        left--;
    }
    if (!is_lent) *pipes[0] = *pipes[1] = 0;
    end_loan();
    errno = saved;
}

void symbolizer_start(void) { pthread_atfork(find_pipes, end_loan, break_pipes); }
#else
void symbolizer_start(void) {}
#endif

static PyObject *warm_symbolizer(PyObject *self, PyObject *with_ubsan) {
    char name[64];
    void *ubsan = with_ubsan == Py_True ? dlopen("libubsan.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL; /* gcc has it apart */
    void (*symbolize)(void *, const char *, char *, size_t) = ubsan ? dlsym(ubsan, "__sanitizer_symbolize_pc") : NULL;
    if (symbolize) symbolize((char *)PyObject_Malloc + 8, "%f", name, sizeof name);
    __sanitizer_symbolize_pc((char *)PyObject_Malloc + 8, "%f", name, sizeof name);
    Py_RETURN_NONE;
}

/* The next fork keeps it, with all that it has read. For a parent that only waits until that fork has ended. */
static PyObject *lend_symbolizer(PyObject *self, PyObject *unused) {
    is_lent = 1;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"warm_symbolizer", warm_symbolizer, METH_O, NULL},
    {"lend_symbolizer", lend_symbolizer, METH_NOARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
