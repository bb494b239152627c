/* Passes each call on, and shows a few of each test's to the recorder. It holds no object beyond the call. */
#include "thunks.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>

#define TEXT_(value) #value
#define TEXT(value) TEXT_(value)
#ifdef __aarch64__
#define THUNK "hint #34\n mov w5, #hook_number\n b enter_hook\n"
#else
#define THUNK "endbr64\n mov $hook_number, %r9d\n jmp enter_hook\n"
#endif
__asm__(".pushsection .text\n.balign 16\n.globl hook_thunks\n.hidden hook_thunks\nhook_thunks:\n.set hook_number, 0\n"
        ".rept " TEXT(HOOK_COUNT) "\n" THUNK ".balign 16\n.set hook_number, hook_number + 1\n.endr\n.popsection");

/* How many calls of one function are recorded: in a test, with new argument types in a test, and in a process. */
enum { IN_TEST = 5, SHAPES = 8, PLENTY = 250, MOST = 2000, SHAPE_SLOTS = 1 << 14, OBJECT_SLOTS = 1 << 16 };

typedef struct {
    PyObject *self, *const *items, *names, *keywords, *few[2];
    Py_ssize_t count, index;
    int variant, has_index;
} Arguments;
typedef struct { const void *address, *type; long number; } Known;

static PyObject *before, *after;
static PyInterpreterState *interpreter;
static unsigned long recording_thread;
static int records_everything;
static uint32_t test_number = 1;
static uintptr_t *shapes;
static Known *objects;
static long object_count;
static const Hook *last_left;
__thread int inside_hook __attribute__((tls_model("initial-exec")));
volatile char noted_hooks[HOOK_COUNT + 1];

static void take_tuple(Arguments *given, PyObject *tuple, PyObject *keywords) {
    if (tuple) given->items = &PyTuple_GET_ITEM(tuple, 0), given->count = PyTuple_GET_SIZE(tuple);
    given->keywords = keywords;
}

static void take_vector(Arguments *given, void *items, void *count, PyObject *names) {
    given->items = items, given->count = PyVectorcall_NARGS((size_t)count), given->names = names;
}

static void read_arguments(Arguments *given, const Hook *hook, void **raw) {
    *given = (Arguments){.self = raw[0], .items = given->few, .few = {raw[1], raw[2]}};
    int flags = hook->flags;
    switch (hook->convention) {
    case BY_FLAGS:
        if (flags & METH_METHOD) take_vector(given, raw[2], raw[3], raw[4]);
        else if (flags & METH_FASTCALL) take_vector(given, raw[1], raw[2], flags & METH_KEYWORDS ? raw[3] : NULL);
        else if (flags & METH_VARARGS) take_tuple(given, raw[1], flags & METH_KEYWORDS ? raw[2] : NULL);
        else given->count = !!(flags & METH_O);
        break;
    case VECTOR: take_vector(given, raw[1], raw[2], raw[3]); break;
    case CALL: take_tuple(given, raw[1], raw[2]); break;
    case UNARY: break;
    case SETTER: given->count = raw[1] != NULL; break;
    case COMPARE: given->variant = (int)(intptr_t)raw[2]; /* falls through */
    case NUMBER:
    case BINARY: given->count = 1; break;
    case STORE: given->count = 1 + (raw[2] != NULL); break;
    case STORE_INDEXED: given->items++, given->count = raw[2] != NULL; /* falls through */
    case INDEXED: given->has_index = 1, given->index = (Py_ssize_t)raw[1]; break;
    }
}

static Py_ssize_t name_count(const Arguments *given) { return given->names ? PyTuple_GET_SIZE(given->names) : 0; }

/* A deallocator may call a method of its dying object, and some modules use a type that they never made ready. */
static int is_whole(PyObject *object) {
    return object && Py_REFCNT(object) > 0 && Py_TYPE(object) && PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_READY);
}

static int is_wanted(Hook *hook, const Arguments *given) {
    if (hook->recorded >= MOST) return 0;
    if (hook->test != test_number) hook->test = test_number, hook->in_test = hook->shapes = 0;
    int has_plenty = hook->recorded >= PLENTY;
    uintptr_t shape = ((uintptr_t)test_number << 32) + (hook - hooks) * 8 + given->variant;
    if (given->self && !is_whole(given->self)) return 0;
    for (Py_ssize_t i = 0; i < given->count + name_count(given); i++) {
        if (!is_whole(given->items[i])) return 0;
        shape = shape * 0x100000001b3u + (uintptr_t)Py_TYPE(given->items[i]);
    }
    shape = shape * 31 + name_count(given) + (given->keywords ? PyDict_GET_SIZE(given->keywords) : 0);
    uintptr_t *seen = &shapes[shape * 0x9e3779b97f4a7c15u >> 50];
    int is_new = *seen != shape && hook->shapes < (has_plenty ? 2 : SHAPES);
    *seen = shape;
    if (!records_everything && !is_new && hook->in_test >= (has_plenty ? 1 : IN_TEST)) return 0;
    hook->shapes += is_new, hook->in_test++, hook->recorded++;
    return 1;
}

static PyObject *as_python(const Hook *hook, const Arguments *given) {
    PyObject *items = PyList_New(0), *keywords = given->keywords ? PyDict_Copy(given->keywords) : PyDict_New();
    PyObject *index = given->has_index ? PyLong_FromSsize_t(given->index) : NULL;
    int failed = !items || !keywords || (given->has_index && (!index || PyList_Append(items, index)));
    for (Py_ssize_t i = 0; !failed && i < given->count; i++) failed = PyList_Append(items, given->items[i]);
    for (Py_ssize_t i = 0; !failed && i < name_count(given); i++)
        failed = PyDict_SetItem(keywords, PyTuple_GET_ITEM(given->names, i), given->items[given->count + i]);
    PyObject *all =
        failed ? NULL : Py_BuildValue("niOOO", hook - hooks, given->variant, given->self ?: Py_None, items, keywords);
    Py_XDECREF(items), Py_XDECREF(keywords), Py_XDECREF(index);
    return all;
}

/* Unseen by tracers and the collector. Takes `arguments`. An exception is left set only if a signal's handler raised it. */
static PyObject *tell(PyObject *listener, PyObject *arguments) {
    int saved = errno, was_collecting = PyGC_Disable();
#if PY_VERSION_HEX >= 0x030b0000
    PyThreadState_EnterTracing(PyThreadState_Get());
#endif
    PyObject *answer = arguments && listener ? PyObject_Call(listener, arguments, NULL) : NULL;
#if PY_VERSION_HEX >= 0x030b0000
    PyThreadState_LeaveTracing(PyThreadState_Get());
#endif
    Py_XDECREF(arguments);
    if (!answer && (PyErr_ExceptionMatches(PyExc_RecursionError) || PyErr_ExceptionMatches(PyExc_MemoryError))) PyErr_Clear();
    if (was_collecting) PyGC_Enable();
    errno = saved;
    return answer;
}

static intptr_t call_original(const Hook *hook, void **raw) {
    void **places[2] = {NULL, NULL};
#ifndef Py_GIL_DISABLED
    /* An operator may look for its own address in its operands' types, to learn which of them is its own. */
    for (int i = 0; i < 2 && hook->slot && (hook->convention == NUMBER || hook->convention == COMPARE); i++) {
        void **place = place_of(Py_TYPE((PyObject *)raw[i]), hook->slot);
        if (place && *place == thunk_of(hook)) *(places[i] = place) = hook->original;
    }
#endif
    intptr_t result = hook->original(raw[0], raw[1], raw[2], raw[3], raw[4]);
    for (int i = 0; i < 2; i++)
        if (places[i] && *places[i] == (void *)hook->original) *places[i] = thunk_of(hook);
    return result;
}

static int may_record(void) {
#ifdef Py_GIL_DISABLED
    if (PyThread_get_thread_ident() != recording_thread) return 0; /* our locks would hide the tests' races */
#endif
    return before && holds_gil() && PyInterpreterState_Get() == interpreter && !PyErr_Occurred();
}

__attribute__((noinline)) static intptr_t enter_outermost(Hook *hook, void **raw) {
    Arguments given;
    PyObject *step = NULL, *kind, *error, *traceback;
    intptr_t failure = hook->gives_object ? 0 : -1;
    inside_hook = hook - hooks + 1;
    if (may_record() && (read_arguments(&given, hook, raw), is_wanted(hook, &given)))
        if (!(step = tell(before, as_python(hook, &given))) && PyErr_Occurred()) return inside_hook = 0, failure;
    intptr_t result = call_original(hook, raw);
    last_left = hook;
    if (step && step != Py_None) {
        PyObject *made = hook->gives_object ? (PyObject *)result : NULL;
        PyErr_Fetch(&kind, &error, &traceback);
        int is_alive = is_whole(made), is_fresh = is_alive && Py_REFCNT(made) == 1;
        PyObject *raised = kind ?: hook->gives_object && !made ? PyExc_StopIteration : Py_None;
        Py_XDECREF(tell(after, Py_BuildValue("OOiO", step, is_alive ? made : Py_None, is_fresh, raised)));
        if (kind || !PyErr_Occurred()) PyErr_Restore(kind, error, traceback);
        else {
            Py_XDECREF(made);
            result = failure;
        }
    }
    Py_XDECREF(step);
    inside_hook = 0;
    return result;
}

__attribute__((used)) intptr_t enter_hook(void *a, void *b, void *c, void *d, void *e, int number) {
    Hook *hook = &hooks[number];
    /* What native code calls is no call of the test's. With a tail call, recursion takes no more stack than without us. */
    if (inside_hook && hook->convention != NUMBER && hook->convention != COMPARE) return hook->original(a, b, c, d, e);
    void *raw[] = {a, b, c, d, e};
    return inside_hook ? call_original(hook, raw) : enter_outermost(hook, raw);
}

/* record_calls(before, after, whether every call is wanted); None and None end it. */
static PyObject *record_calls(PyObject *self, PyObject *args) {
    PyObject *first, *second;
    if (!PyArg_ParseTuple(args, "OOp", &first, &second, &records_everything)) return NULL;
    if (!shapes) shapes = map_memory(SHAPE_SLOTS * sizeof *shapes);
    if (!objects) objects = map_memory(OBJECT_SLOTS * sizeof *objects);
    if (!shapes || !objects) return PyErr_NoMemory();
    static PyObject *volatile held; /* another thread may be inside it, and the leak check must find it */
    if (first != Py_None) held = Py_NewRef(first);
    before = first == Py_None ? NULL : held;
    after = second == Py_None ? after : Py_NewRef(second);
    interpreter = PyInterpreterState_Get();
    recording_thread = PyThread_get_thread_ident();
    Py_RETURN_NONE;
}

static PyObject *record_next_test(PyObject *self, PyObject *unused) {
    test_number++;
    inside_hook = 0; /* a longjmp or a coroutine may have left a call unfinished */
    Py_RETURN_NONE;
}

/* The numbers of the hooks that were noted since it was last asked; -1 for the time outside any. */
static PyObject *take_noted_hooks(PyObject *self, PyObject *unused) {
    PyObject *numbers = PyList_New(0);
    for (int index = 0; numbers && index <= HOOK_COUNT; index++) {
        if (!noted_hooks[index]) continue;
        noted_hooks[index] = 0;
        PyObject *number = PyLong_FromLong(index - 1);
        if (!number || PyList_Append(numbers, number)) Py_CLEAR(numbers);
        Py_XDECREF(number);
    }
    return numbers;
}

/* object_number(object, whether to give it a new one); 0 if it has none. LSan does not scan the table. */
static PyObject *object_number(PyObject *self, PyObject *args) {
    PyObject *object;
    int is_new;
    if (!PyArg_ParseTuple(args, "Op", &object, &is_new)) return NULL;
    Known *known = &objects[(uintptr_t)object * 0x9e3779b97f4a7c15u >> 48];
    if (is_new) *known = (Known){object, Py_TYPE(object), ++object_count};
    return PyLong_FromLong(known->address == object && known->type == Py_TYPE(object) ? known->number : 0);
}

/* The hook through which the last outermost call returned: its number, module and offset. */
static PyObject *last_hook_left(PyObject *self, PyObject *unused) {
    Dl_info module;
    if (!last_left || !dladdr(last_left->original, &module)) Py_RETURN_NONE;
    return Py_BuildValue("nNk", last_left - hooks, PyUnicode_DecodeFSDefault(module.dli_fname),
                         (uintptr_t)last_left->original - (uintptr_t)module.dli_fbase);
}

/* Whether a number is an address in use here. A sanitizer's shadow is mapped, but mostly untouched. */
static PyObject *is_address(PyObject *self, PyObject *number) {
    uintptr_t address = PyLong_AsUnsignedLongLongMask(number);
    unsigned char resident = 0;
    int is_mapped = !syscall(SYS_mincore, address & -(uintptr_t)getpagesize(), 1, &resident);
    return PyBool_FromLong(is_mapped && (resident & 1 || address >> 46));
}

/* append_to(path, bytes), with no descriptor left for a test to notice. */
static PyObject *append_to(PyObject *self, PyObject *args) {
    const char *path, *data;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "yy#", &path, &data, &size)) return NULL;
    int fd = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    int is_written = fd >= 0 && syscall(SYS_write, fd, data, size) == size;
    if (fd >= 0) syscall(SYS_close, fd);
    return PyBool_FromLong(is_written);
}

static PyMethodDef methods[] = {
    {"record_calls", record_calls, METH_VARARGS, NULL},
    {"record_next_test", record_next_test, METH_NOARGS, NULL},
    {"take_noted_hooks", take_noted_hooks, METH_NOARGS, NULL},
    {"object_number", object_number, METH_VARARGS, NULL},
    {"last_hook_left", last_hook_left, METH_NOARGS, NULL},
    {"is_address", is_address, METH_O, NULL},
    {"append_to", append_to, METH_VARARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
