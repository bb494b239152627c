/* The places at which a call can be stopped for another thread's.

   A step is an access to memory, an atomic operation or the taking of a lock, in the project's own code.
   A section is a stretch in which that code has released the GIL. */
#include "turns.h"

#ifdef Py_GIL_DISABLED
#if __has_attribute(musttail)
#define TAIL_CALL __attribute__((musttail)) return
#else
#define TAIL_CALL return
#endif

static long changes;

static void step(int is_change) {
    if (role == SECOND_CALLER) return count_second_step();
    changes += is_change;
    PyThreadState *thread = PyThreadState_GetUnchecked();
    /* In a critical section the other call could only wait, or make an access that plain turns show too. */
    if (thread && thread->critical_section) return;
    if (++plan.steps == plan.step) let_second_run();
}

static int is_local(void *address) {
    return (uintptr_t)address < plan.stack_top && address > __builtin_frame_address(0);
}

/* The stop comes when TSan knows of the access, and before a later unlock can order it. */
#define ACCESSES(X) X(read1) X(read2) X(read4) X(read8) X(write1) X(write2) X(write4) X(write8)
#define DEFINE_ACCESS(name)                                       \
    void __tsan_##name##_pc(void *, void *) WEAK;                 \
    static void at_##name(void *address) {                        \
        __tsan_##name##_pc(address, __builtin_return_address(0)); \
        if (role && !is_local(address)) step(*#name == 'w');      \
    }
ACCESSES(DEFINE_ACCESS)

/* These are passed on by a jump, so that TSan still sees who called. None has more than five arguments. */
#define READINGS(X) X(__tsan_atomic8_load) X(__tsan_atomic32_load) X(__tsan_atomic64_load) X(Py_IncRef) X(_Py_IncRef)
#define ATOMIC_CHANGES(X, bits)                                                                       \
    X(__tsan_atomic##bits##_exchange) X(__tsan_atomic##bits##_fetch_add) X(__tsan_atomic##bits##_fetch_sub) \
    X(__tsan_atomic##bits##_compare_exchange_val)
/* A store of 32 bits is mostly a reference count's, which follows a load. */
#define CHANGES(X)                                                                                              \
    ATOMIC_CHANGES(X, 8) ATOMIC_CHANGES(X, 32) ATOMIC_CHANGES(X, 64) X(__tsan_atomic8_store) X(__tsan_atomic64_store) \
    X(PyCriticalSection_Begin) X(PyCriticalSection2_Begin) X(PyThread_acquire_lock) X(pthread_mutex_lock)       \
    X(pthread_rwlock_rdlock) X(pthread_rwlock_wrlock)
#define DEFINE_OPERATION(name, is_change)                           \
    static long (*real_##name)(long, long, long, long, long);       \
    static long at_##name(long a, long b, long c, long d, long e) { \
        if (role) step(is_change);                                  \
        TAIL_CALL real_##name(a, b, c, d, e);                       \
    }
#define DEFINE_READING(name) DEFINE_OPERATION(name, 0)
#define DEFINE_CHANGE(name) DEFINE_OPERATION(name, 1)
READINGS(DEFINE_READING)
CHANGES(DEFINE_CHANGE)

/* Under the GIL, another thread can get in only while it is released. So TSan is shown that one section of the first
   call, and the second call runs before the first takes the GIL back. */
static void before_taking_gil(void) {
    if (role != FIRST_CALLER || !plan.is_in_section) return;
    plan.is_in_section = 0;
    __tsan_ignore_thread_begin();
    let_second_run();
    __tsan_release(&plan);
}

static void after_change_of_gil(void) {
    if (role == SECOND_CALLER && plan.section) __tsan_acquire(&plan);
    if (role != FIRST_CALLER || holds_gil() || ++plan.sections != plan.section) return;
    plan.is_in_section = 1;
    __tsan_ignore_thread_end();
}

#define GIL_CHANGES(X)                                                               \
    X(PyEval_SaveThread) X(PyEval_ReleaseThread) X(PyGILState_Release) X(PyEval_RestoreThread) \
    X(PyEval_AcquireThread) X(PyGILState_Ensure)
#define DEFINE_GIL_CHANGE(name)            \
    static long (*real_##name)(long);      \
    static long at_##name(long argument) { \
        before_taking_gil();               \
        long result = real_##name(argument); \
        after_change_of_gil();             \
        return result;                     \
    }
GIL_CHANGES(DEFINE_GIL_CHANGE)

static void *choose(const Import *import, void *unused) {
#define CHOOSE_ACCESS(name) \
    if (!strcmp(import->symbol, "__tsan_" #name) && __tsan_##name##_pc) return at_##name;
#define CHOOSE(name)                                                       \
    if (!strcmp(import->symbol, #name) && import->target != at_##name) {   \
        real_##name = import->target;                                      \
        return at_##name;                                                  \
    }
    ACCESSES(CHOOSE_ACCESS) READINGS(CHOOSE) CHANGES(CHOOSE) GIL_CHANGES(CHOOSE)
    return NULL;
}

/* watch_steps_of(the path by which a module of the project was loaded) */
static PyObject *watch_steps_of(PyObject *self, PyObject *path) {
    const char *name = PyBytes_AsString(path);
    return name ? PyLong_FromLong(redirect_imports(name, choose, NULL)) : NULL;
}

/* How many steps of first calls have written something or taken a lock. */
static PyObject *changes_so_far(PyObject *self, PyObject *unused) { return PyLong_FromLong(changes); }

static PyMethodDef methods[] = {
    {"watch_steps_of", watch_steps_of, METH_O, NULL},
    {"changes_so_far", changes_so_far, METH_NOARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
#endif
