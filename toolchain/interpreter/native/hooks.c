/* Linked into the interpreter, so that these hold even in a child with an empty environment. */
#include <stdlib.h>

#define EXPORT __attribute__((visibility("default"), used))
#define SHARED "print_summary=1:print_suppressions=0:stack_trace_format='    #%n %p %F %S (%m+%o)'"

enum { ASAN_REPORT = 1, UBSAN_REPORT, TSAN_REPORT };
enum { UNDECIDED, CHECK, DO_NOT_CHECK };

/* The probe sets these two. */
EXPORT void (*sanenv_report_hook)(int);
EXPORT int sanenv_leak_switch;

EXPORT const char *__asan_default_options(void) {
    return "detect_stack_use_after_return=1:allocator_may_return_null=1:handle_segv=2:handle_sigill=1:"
           "intercept_tls_get_addr=0:" SHARED;
}
EXPORT const char *__ubsan_default_options(void) { return "print_stacktrace=1:report_error_type=1:" SHARED; }
EXPORT const char *__tsan_default_options(void) { return "die_after_fork=0:" SHARED; }

/* The check at exit comes after the interpreter has dropped its roots, and is all noise. It runs only for
   someone who uses this interpreter outside sanenv and sets options of their own. */
EXPORT int __lsan_is_turned_off(void) {
    if (sanenv_leak_switch != UNDECIDED) return sanenv_leak_switch == DO_NOT_CHECK;
    return getenv("SANENV_SESSION") || !(getenv("ASAN_OPTIONS") || getenv("LSAN_OPTIONS"));
}

static void announce(int report) {
    if (sanenv_report_hook) sanenv_report_hook(report);
}
EXPORT void __asan_on_error(void) { announce(ASAN_REPORT); }
EXPORT void __ubsan_on_report(void) { announce(UBSAN_REPORT); }
EXPORT void __tsan_on_report(const void *report) { (void)report; announce(TSAN_REPORT); }
