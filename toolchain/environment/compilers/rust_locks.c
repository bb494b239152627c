/* Tells TSan of the ordering that it cannot see in Rust code. shell/rust_linker.sh links this in.

   Rust's standard library comes compiled. The fast paths of its locks are inlined into the project, and so instrumented,
   but the slow paths are not. Each lock's address is that of the word which its fast path works on. */
#include <stdint.h>

void __tsan_acquire(void *);
void __tsan_release(void *);

#if __has_attribute(musttail)
#define TAIL_CALL __attribute__((musttail)) return
#else
#define TAIL_CALL return
#endif

/* The script defines each symbol that this version of the library has, as a string. */
#define WRAP(type, name, symbol, ...)                                           \
    type real_##name(__VA_ARGS__) __asm__("__real_" symbol);                    \
    __attribute__((visibility("hidden"))) type name(__VA_ARGS__) __asm__("__wrap_" symbol); \
    type name(__VA_ARGS__)

#define WRAP_LOCKING(name, symbol)                          \
    WRAP(void, name, symbol, void *lock, intptr_t more) {   \
        real_##name(lock, more);                            \
        __tsan_acquire(lock);                               \
    }

#define WRAP_WAITING(name, symbol)                                                                    \
    WRAP(intptr_t, name, symbol, void *condition, void *mutex, intptr_t seconds, intptr_t fraction) { \
        __tsan_release(mutex);                                                                        \
        intptr_t result = real_##name(condition, mutex, seconds, fraction);                           \
        __tsan_acquire(mutex);                                                                        \
        return result;                                                                                \
    }

#ifdef MUTEX_LOCK
WRAP_LOCKING(mutex_lock, MUTEX_LOCK)
#endif
#ifdef READ_LOCK
WRAP_LOCKING(read_lock, READ_LOCK)
#endif
#ifdef WRITE_LOCK
WRAP_LOCKING(write_lock, WRITE_LOCK)
#endif
#ifdef ONCE_WAIT
WRAP_LOCKING(once_wait, ONCE_WAIT)
#endif
#ifdef WAIT
WRAP_WAITING(wait, WAIT)
#endif
#ifdef WAIT_TIMEOUT
WRAP_WAITING(wait_timeout, WAIT_TIMEOUT)
#endif

#ifdef BARRIER
WRAP(intptr_t, barrier_wait, BARRIER, void *barrier) {
    __tsan_release(barrier);
    intptr_t is_leader = real_barrier_wait(barrier);
    __tsan_acquire(barrier);
    return is_leader;
}
#endif

#ifdef SCOPE_END
/* The scope reads its count of threads, which is one of these words. */
WRAP(void, scope_end, SCOPE_END, void **scope, intptr_t has_panicked) {
    for (int word = 0; word < 3; word++) __tsan_release(scope + word);
    real_scope_end(scope, has_panicked);
}
#endif

#ifdef ONCE_CALL
/* The release must come between the closure and the store that lets other threads in, so the closure is wrapped. */
typedef struct { void *drop; uintptr_t size, alignment; void (*calls[2])(void *, void *); } ClosureMethods;
typedef struct { void *once, *closure; const ClosureMethods *methods; } Initialiser;

static void release_once(Initialiser **self) { __tsan_release((*self)->once); }

static void initialise(void *data, void *state) {
    Initialiser *self __attribute__((cleanup(release_once))) = data; /* after a panic too */
    __tsan_acquire(self->once);                                      /* an earlier one may have panicked */
    self->methods->calls[1](self->closure, state);                   /* FnMut::call_mut */
}

WRAP(void, once_call, ONCE_CALL, void *once, intptr_t forces, void *closure, const ClosureMethods *methods, void *caller) {
    static const ClosureMethods ours = {0, sizeof(Initialiser), _Alignof(Initialiser), {initialise, initialise}};
    real_once_call(once, forces, &(Initialiser){once, closure, methods}, &ours, caller);
    __tsan_acquire(once);
}
#endif

/* TSan ignores fences, on which Arc and others rely. A fence acquires what the last atomic read before it saw. */
static __thread void *last_read;

#define WRAP_READING(name)                                                                          \
    WRAP(intptr_t, name, "__tsan_" #name, void *word, intptr_t a, intptr_t b, intptr_t c, intptr_t d) { \
        last_read = word;                                                                           \
        TAIL_CALL real_##name(word, a, b, c, d); /* so that TSan still sees who called */           \
    }
#define WRAP_READINGS(bits) \
    WRAP_READING(atomic##bits##_load) WRAP_READING(atomic##bits##_fetch_sub) WRAP_READING(atomic##bits##_compare_exchange_val)
WRAP_READINGS(32)
WRAP_READINGS(64)

WRAP(void, fence, "__tsan_atomic_thread_fence", int order) {
    real_fence(order);
    if (last_read && order != __ATOMIC_RELEASE) __tsan_acquire(last_read);
}

/* The library's own code may drop the last Arc, as when a thread ends. An Arc's count is the first word of its block. */
WRAP(void, release_block, "free", void *block) {
    if (block) __tsan_acquire(block);
    real_release_block(block);
}
