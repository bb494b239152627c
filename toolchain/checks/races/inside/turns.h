/* Between turns.c, which runs two calls, and steps.c, which stops the first one in the middle. */
#pragma once
#include "probe.h"

void __tsan_acquire(void *) WEAK;
void __tsan_release(void *) WEAK;
void __tsan_ignore_thread_begin(void) WEAK;
void __tsan_ignore_thread_end(void) WEAK;

enum { BYSTANDER, FIRST_CALLER, SECOND_CALLER };
extern __thread int role __attribute__((tls_model("initial-exec")));

typedef struct {
    long step, section;   /* where the first call stops; 0 for nowhere */
    long steps, sections; /* how many it has come to */
    int is_in_section, was_overlap;
    uintptr_t stack_top;
} Plan;
extern Plan plan;

void let_second_run(void); /* until it has ended, or waits for this thread */
void count_second_step(void);
