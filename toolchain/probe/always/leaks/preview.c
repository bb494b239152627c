/* To print even one leak, gcc's runtime reads the debug information of every module, which takes longer than the
   check. So the check is first made in a copy of the process, whose runtime can open no file. */
#include "probe.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROOM_FOR_CANARIES = 1 << 15, LARGEST_HEAP = 1 << 27 }; /* a larger one is slow to copy */;

void __sanitizer_set_report_fd(void *);
size_t __sanitizer_get_heap_size(void) WEAK;
int __lsan_do_recoverable_leak_check(void) WEAK;

static int refuse_to_open(void) {
    errno = ENOENT;
    return -1;
}

static void *choose_open(const Import *import, void *unused) {
    return strcmp(import->symbol, "open") ? NULL : (void *)refuse_to_open;
}

static void give_up(int signal_number) { syscall(SYS_exit_group, 1); }

/* A copy would lack the other threads, and might wait for ever on a lock that one of them held. */
static int is_only_thread(void) {
    struct stat threads;
    return !stat("/proc/self/task", &threads) && threads.st_nlink == 3;
}

/* Whether the log now holds a whole report, without names. */
int preview_leaks(int log_fd) {
    Dl_info runtime;
    if (!dladdr(__asan_init, &runtime) || !strstr(runtime.dli_fname, "/libasan.")) return 0;
    if (__sanitizer_get_heap_size() > LARGEST_HEAP || !is_only_thread()) return 0;
    /* Not fork: neither its handlers nor SIGCHLD's are to run. */
    long copy = syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);
    if (!copy) {
        rlim_t most = lseek(log_fd, 0, SEEK_END) + ROOM_FOR_CANARIES;
        sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = give_up}, NULL);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){most, most});
        __sanitizer_set_report_fd((void *)(intptr_t)log_fd);
        redirect_imports(runtime.dli_fname, choose_open, NULL);
        erase_stale_pointers();
        __lsan_do_recoverable_leak_check();
        syscall(SYS_exit_group, (rlim_t)lseek(log_fd, 0, SEEK_END) >= most);
    }
    int status = 1;
    while (copy > 0 && waitpid(copy, &status, __WCLONE) < 0 && errno == EINTR) continue;
    return !status;
}
