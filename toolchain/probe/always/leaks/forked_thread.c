/* When a second thread forks, LSan goes on looking for it under its old id, and scans no stack in the child. All that
   only running calls hold would look leaked, so the check is given a copy of that stack. */
#include "probe.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { ROOM = 256 << 20 }; /* only what is written takes memory */

void *__asan_get_current_fake_stack(void) WEAK;
void *__asan_addr_is_in_fake_stack(void *, void *, void **, void **) WEAK;
void __lsan_register_root_region(const void *, size_t) WEAK;
void __lsan_unregister_root_region(const void *, size_t) WEAK;

static pthread_t first_thread;
static void **copy;
static size_t count;

__attribute__((constructor)) static void remember_first_thread(void) { first_thread = pthread_self(); }

/* Word by word, since ASan's memcpy would object to the red zones. */
static void append(void *volatile *from, void *volatile *end) {
    while (from < end && count < ROOM / sizeof *copy) copy[count++] = *from++;
}

__attribute__((noinline)) static void append_stack_above(void *end) { append(__builtin_frame_address(0), end); }

void show_forked_stack(void) {
    pthread_attr_t attributes;
    void *start, *end, *fake_stack = __asan_get_current_fake_stack();
    size_t size;
    if (syscall(SYS_gettid) != getpid() || pthread_equal(pthread_self(), first_thread)) return;
    if (pthread_getattr_np(pthread_self(), &attributes)) return;
    pthread_attr_getstack(&attributes, &start, &size);
    pthread_attr_destroy(&attributes);
    if (!(copy = map_memory(ROOM))) return;
    __builtin_unwind_init(); /* callers' registers go to the stack */
    append_stack_above((char *)start + size);
    /* ASan keeps the locals whose address is taken in frames of its own. */
    for (size_t i = 0, on_stack = count; fake_stack && i < on_stack; i++)
        if (__asan_addr_is_in_fake_stack(fake_stack, copy[i], &start, &end)) append(start, end);
    __lsan_register_root_region(copy, count * sizeof *copy);
}

void drop_forked_stack(void) {
    if (!copy) return;
    __lsan_unregister_root_region(copy, count * sizeof *copy);
    munmap(copy, ROOM);
    copy = NULL;
    count = 0;
}
