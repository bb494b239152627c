/* Sends every report to this process's own log, between lines that say who caused it:
   ==sanenv== {"event": ..., "context": ..., "python": [...]} */
#include "probe.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

enum { COULD_NOT_CHECK = 3 }; /* sanenv's exit code */
enum { MOST_RULE_SITES = 64, MOST_HARMLESS = 100, SITE_DEPTH = 10, SIGNAL_STACK_SIZE = 1 << 20 };

extern void (*sanenv_report_hook)(int) WEAK;
void __sanitizer_print_stack_trace(void);
void __asan_set_error_report_callback(void (*)(const char *)) WEAK;

static int echo_fd = -1, status_after_report;
static struct { unsigned size; char text[]; } **assertion; /* glibc's */
void (*before_death)(void);

static void write_plain(const char *plain) { write_log(plain, strlen(plain)); }

static int begin_note(Text *note, const char *event) {
    if (open_log() < 0 || !text_open(note)) {
        count_on_run_table(&run_table->lost_reports);
        return 0;
    }
    put(note, "\n==sanenv== {\"event\":\"");
    put(note, event);
    put(note, "\",\"serial\":");
    put_number(note, process_serial);
    put(note, ",\"context\":");
    put_number(note, *current_context & CONTEXT_MASK);
    return 1;
}

static void end_note(Text *note) {
    put(note, "}\n");
    write_log(note->start, note->at - note->start);
    text_close(note);
}

static void put_whereabouts(Text *note) {
    put(note, import_depth ? ",\"importing\":true,\"python\":" : ",\"python\":");
    put_live_stack(note, PyGILState_GetThisThreadState());
}

/* TSan calls this after its report, the others before. Little is safe to do while TSan or ASan is reporting. */
static void on_report(int kind) {
    Text note;
    int saved = errno;
    if (kind == ASAN_REPORT) lift_limits();
    if (begin_note(&note, kind == ASAN_REPORT ? "address" : kind == UBSAN_REPORT ? "undefined" : "thread")) {
        if (kind == UBSAN_REPORT) {
            put_undefined_behaviour(&note, open_log());
            put_whereabouts(&note);
        }
        end_note(&note);
    }
    errno = saved;
}

/* After a report that corrupts nothing the test goes on, unless it makes report upon report. */
static int can_go_on(const char *report) {
    static const char *const harmless[] = {"-param-overlap", "alloc-dealloc-mismatch", "new-delete-type-mismatch", "odr-violation"};
    static uint32_t context, count;
    const char *title = strstr(report, "ERROR: AddressSanitizer: "), *end = title ? strchr(title, '\n') : NULL;
    count = context == *current_context ? count + 1 : 1;
    context = *current_context;
    for (size_t i = 0; end && count <= MOST_HARMLESS && i < Py_ARRAY_LENGTH(harmless); i++)
        if (memmem(title, end - title, harmless[i], strlen(harmless[i]))) return status_after_report != 0;
    return 0;
}

static void end_after_report(void) {
    if (before_death) before_death();
    if (status_after_report) syscall(SYS_exit_group, status_after_report);
}

/* Reading Python's frames could fault in turn, so it waits until ASan's report is safely written. */
static void after_asan_report(const char *report) {
    Text note;
    if (echo_fd >= 0) syscall(SYS_write, echo_fd, report, strlen(report));
    int goes_on = can_go_on(report);
    if (!begin_note(&note, "stacks")) return end_after_report();
    if (goes_on) put(&note, ",\"went_on\":true");
    put_whereabouts(&note);
    const char *region = strstr(report, " region [0x");
    Block *block = region ? block_at(strtoull(strchr(region, '[') + 1, NULL, 16), 0) : NULL;
    if (block) {
        put(&note, ",\"allocation\":");
        put_remembered_stack(&note, block->allocated);
        put(&note, ",\"free\":");
        put_remembered_stack(&note, block->freed);
    }
    end_note(&note);
    if (!goes_on) end_after_report();
}

/* In the runtime's own form, which every reader of such logs knows. */
static void write_native_stack(const char *kind) {
    write_plain("==0==ERROR: AddressSanitizer: ");
    write_plain(kind);
    write_plain(" on unknown address 0x0 (pc 0x0 bp 0x0 sp 0x0 T0)\n");
    __sanitizer_print_stack_trace();
}

static int is_first_in_context(uintptr_t site) {
    static uintptr_t sites[MOST_RULE_SITES];
    static uint32_t context, count;
    if (context != *current_context) count = 0;
    context = *current_context;
    for (uint32_t i = 0; i < count && i < MOST_RULE_SITES; i++)
        if (sites[i] == site) return 0;
    sites[count++ % MOST_RULE_SITES] = site;
    return 1;
}

typedef struct { uintptr_t hash; int calls_left; } Site;

static _Unwind_Reason_Code add_call(struct _Unwind_Context *call, void *argument) {
    Site *site = argument;
    site->hash = site->hash * 0x100000001b3u + _Unwind_GetIP(call);
    return --site->calls_left ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void (*instead_of_rule_report)(const char *kind);

int report_rule(const char *kind, const char *message) {
    if (instead_of_rule_report) return instead_of_rule_report(kind), 0;
    Text note;
    int saved = errno;
    Site site = {(uintptr_t)kind, SITE_DEPTH};
    _Unwind_Backtrace(add_call, &site);
    int is_reported = is_first_in_context(site.hash) && begin_note(&note, "rule");
    if (is_reported) {
        put(&note, ",\"kind\":");
        put_quoted(&note, kind);
        put(&note, ",\"message\":");
        put_quoted(&note, message);
        put_whereabouts(&note);
        end_note(&note);
        write_native_stack(kind);
    }
    errno = saved;
    return is_reported;
}

/* Unlike the runtime's handle_abort, this leaves the process to die of its own signal, as it would have. */
static void report_signal(int number) {
    Text note;
    remembering_stacks = 0;
    lift_limits();
    if (begin_note(&note, number == SIGABRT ? "abort" : "hang")) {
        if (number != SIGABRT) pause_other_threads(number); /* their frames are about to be read */
        put_whereabouts(&note);
        put(&note, ",\"threads\":[");
        PyThreadState *own = PyGILState_GetThisThreadState();
        PyThreadState *thread = number != SIGABRT && own ? PyInterpreterState_ThreadHead(own->interp) : NULL;
        for (int first = 1; thread; thread = PyThreadState_Next(thread)) {
            if (thread == own) continue;
            if (!first) put(&note, ",");
            put_live_stack(&note, thread);
            first = 0;
        }
        resume_other_threads(); /* one may hold a lock of the runtime's */
        put(&note, "]");
        end_note(&note);
        if (number == SIGABRT && assertion && *assertion) write_plain((*assertion)->text);
        write_native_stack("ABRT");
    }
    if (before_death) before_death();
    signal(SIGABRT, SIG_DFL);
    raise(number == SIGABRT ? SIGABRT : SIGKILL);
}

static void handle(int number) {
    struct sigaction action = {.sa_handler = report_signal, .sa_flags = SA_NODEFER | SA_RESETHAND};
    sigaction(number, &action, NULL);
}

void report_hangs_on(int signal_number) { handle(signal_number); }

/* faulthandler installs a signal stack too small for ASan to report a SEGV on. */
static PyObject *large_signal_stack(PyObject *self, PyObject *unused) {
    stack_t stack = {.ss_sp = map_memory(SIGNAL_STACK_SIZE), .ss_size = SIGNAL_STACK_SIZE};
    if (stack.ss_sp) sigaltstack(&stack, NULL);
    Py_RETURN_NONE;
}

/* Under `sanenv env` nobody else would notice native code that ends pytest with exit(0). */
static pid_t owing_verdict;

static PyObject *owe_verdict(PyObject *self, PyObject *owes) {
    owing_verdict = owes == Py_True ? getpid() : 0;
    Py_RETURN_NONE;
}

static void refuse_unjudged_exit(void) {
    static const char message[] = "\nsanenv: native code ended pytest; see `sanenv report \"$SANENV_SESSION\"`\n";
    if (owing_verdict != getpid()) return;
    syscall(SYS_write, echo_fd, message, sizeof message - 1);
    fflush(NULL);
    _exit(COULD_NOT_CHECK);
}

void reports_start(int echo, int status) {
    status_after_report = status;
    assertion = dlsym(RTLD_DEFAULT, "__abort_msg");
    if (echo) atexit(refuse_unjudged_exit);
    if (echo) echo_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 200);
    if (&sanenv_report_hook) sanenv_report_hook = on_report;
    if (__asan_set_error_report_callback) __asan_set_error_report_callback(after_asan_report);
    handle(SIGABRT);
}

static PyMethodDef methods[] = {
    {"large_signal_stack", large_signal_stack, METH_NOARGS, NULL},
    {"owe_verdict", owe_verdict, METH_O, NULL},
    {0},
};
EXPORT_METHODS(methods)
