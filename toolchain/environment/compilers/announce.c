/* Linked into the project's own programs, such as native tests, so that a run knows that they ran, for whom, with
   which options, and how they ended. The events are those of probe/protocol.py. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST = 4096, SANITIZER_STATUS = 86 };
static char journal[LONGEST], line[6 * 6 * LONGEST];
static int used;

static void put_field(const char *before, const char *text) {
    used += sprintf(line + used, "%s\"", before);
    for (int i = 0; text && text[i] && i < LONGEST; i++) {
        unsigned char byte = text[i];
        used += sprintf(line + used, byte < ' ' || byte == '"' || byte == '\\' ? "\\u%04x" : "%c", byte);
    }
    line[used++] = '"';
}

static void write_line(void) {
    int fd = open(journal, O_WRONLY | O_APPEND);
    if (fd >= 0 && write(fd, line, used) >= 0) close(fd);
}

static void announce_exit(int status, void *unused) {
    (void)unused;
    used = sprintf(line, "{\"event\":\"exited\",\"process\":%d,\"status\":%d}\n", (int)getpid(), status & 0xff);
    write_line();
}

void __asan_set_error_report_callback(void (*)(const char *)) __attribute__((weak));

/* With halt_on_error=0 the probe says which reports end a process, and a program has no probe. */
static void end_after_report(const char *report) {
    (void)report;
    _exit(SANITIZER_STATUS);
}

__attribute__((constructor)) static void announce(void) {
    const char *folder = getenv("SANENV_SESSION"), *runner = getenv("SANENV_PYTEST");
    char path[LONGEST] = "";
    if (!folder || readlink("/proc/self/exe", path, sizeof path - 1) <= 0) return;
    const char *options = getenv("ASAN_OPTIONS");
    if (__asan_set_error_report_callback && options && strstr(options, "halt_on_error=0"))
        __asan_set_error_report_callback(end_after_report);
    snprintf(journal, sizeof journal, "%s/journal.jsonl", folder);
    used = sprintf(line, "{\"event\":\"program\",\"pid\":%d,\"process\":%d", (int)getpid(), runner ? atoi(runner) : 0);
    put_field(",\"path\":", path);
    put_field(",\"folder\":", getcwd(path, sizeof path));
    put_field(",\"options\":{\"ASAN_OPTIONS\":", getenv("ASAN_OPTIONS"));
    put_field(",\"LSAN_OPTIONS\":", getenv("LSAN_OPTIONS"));
    put_field(",\"UBSAN_OPTIONS\":", getenv("UBSAN_OPTIONS"));
    put_field(",\"TSAN_OPTIONS\":", getenv("TSAN_OPTIONS"));
    used += sprintf(line + used, "}}\n");
    write_line();
#ifdef __GLIBC__
    on_exit(announce_exit, NULL);
#else
    (void)announce_exit;
#endif
}
