/* This process's threads, as the kernel lists them. Safe in a signal handler. */
#include "probe.h"
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>

enum { MOST_MILLISECONDS = 1000 };

void each_thread(void (*visit)(long thread)) {
    _Alignas(struct dirent64) char entries[2048];
    int fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (long size; fd >= 0 && (size = syscall(SYS_getdents64, fd, entries, sizeof entries)) > 0;)
        for (char *at = entries; at < entries + size; at += ((struct dirent64 *)at)->d_reclen)
            if (*((struct dirent64 *)at)->d_name != '.') visit(strtol(((struct dirent64 *)at)->d_name, NULL, 10));
    if (fd >= 0) syscall(SYS_close, fd);
}

static volatile int pausing_signal, still_running;

static void wait_a_moment(void) { syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 1000000}, NULL); }

static void stand_still(int number) {
    __atomic_sub_fetch(&still_running, 1, __ATOMIC_RELEASE);
    while (pausing_signal) wait_a_moment();
}

static void pause_thread(long thread) {
    if (thread != syscall(SYS_gettid) && !syscall(SYS_tgkill, getpid(), thread, pausing_signal))
        __atomic_add_fetch(&still_running, 1, __ATOMIC_RELAXED);
}

void pause_other_threads(int spare_signal) {
    sigaction(pausing_signal = spare_signal, &(struct sigaction){.sa_handler = stand_still, .sa_flags = SA_RESTART}, NULL);
    each_thread(pause_thread);
    for (int i = 0; i < MOST_MILLISECONDS && still_running; i++) wait_a_moment(); /* one may block the signal */
}

void resume_other_threads(void) { pausing_signal = 0; }
