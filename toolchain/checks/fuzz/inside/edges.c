/* Connects the project's modules to libFuzzer. They were loaded without it, and call the empty hooks of the sanitizer's
   runtime, so no other pass needs the engine. */
#include "fuzz.h"

#include <dlfcn.h>
#include <link.h>
#include <strings.h>
#include <sys/mman.h>
#include <unwind.h>

enum { MOST_MODULES = 1024, DEEPEST_WALK = 128 };

/* `place` is where its edges start in a map of all. */
static struct { Range code; uint8_t *counters; size_t size, place; } modules[MOST_MODULES];
static int module_count;
static void *engine;
size_t edge_count;
int is_in_burst;
Shared *shared;

void *engine_function(const char *name) { return dlsym(engine, name); }

/* Whether the top bit of any counter is not in the map. Of two parts of a number, the greater has that bit. */
__attribute__((always_inline)) static inline int scan(const uint8_t *map) {
    uint8_t beyond = 0;
    for (int m = 0; m < module_count; m++) {
        const uint8_t *counters = modules[m].counters, *known = map + modules[m].place;
        for (size_t i = 0, size = modules[m].size; i < size; i++) {
            uint8_t unseen = counters[i] & ~known[i], seen = counters[i] & known[i];
            beyond |= unseen > seen ? unseen - seen : 0;
        }
    }
    return beyond != 0;
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static int scan_widely(const uint8_t *map) { return scan(map); }
int has_edges_beyond(const uint8_t *map) { return __builtin_cpu_supports("avx2") ? scan_widely(map) : scan(map); }
#else
int has_edges_beyond(const uint8_t *map) { return scan(map); }
#endif

void add_edges_to(uint8_t *map) {
    for (int m = 0; m < module_count; m++)
        for (size_t i = 0; i < modules[m].size; i++)
            if (modules[m].counters[i]) map[modules[m].place + i] = 0xff;
}

/* The top bit of each: much as the engine does, it tells counts apart by their power of two. */
void add_counts_to(uint8_t *map) {
    for (int m = 0; m < module_count; m++)
        for (size_t i = 0; i < modules[m].size; i++)
            if (modules[m].counters[i]) map[modules[m].place + i] |= 1 << (31 - __builtin_clz(modules[m].counters[i]));
}

void save_counters(uint8_t *copy) {
    for (int m = 0; m < module_count; m++) memcpy(copy + modules[m].place, modules[m].counters, modules[m].size);
}

void restore_counters(const uint8_t *copy) {
    for (int m = 0; m < module_count; m++)
        if (copy) memcpy(modules[m].counters, copy + modules[m].place, modules[m].size);
        else memset(modules[m].counters, 0, modules[m].size);
}

int is_own_code(const void *address) {
    for (int m = 0; m < module_count; m++)
        if (range_holds(modules[m].code, (uintptr_t)address)) return 1;
    return 0;
}

typedef struct { uint64_t hash; int wanted, steps; } Walk;

static _Unwind_Reason_Code add_own_frame(struct _Unwind_Context *frame, void *argument) {
    Walk *walk = argument;
    uintptr_t address = _Unwind_GetIP(frame);
    for (int m = 0; m < module_count; m++)
        if (range_holds(modules[m].code, address)) {
            walk->hash = mix(mix(walk->hash, modules[m].place), address - modules[m].code.start);
            walk->wanted--;
        }
    return walk->wanted > 0 && ++walk->steps < DEEPEST_WALK ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Of the project's innermost frames. It is the same in every process. */
uint64_t own_frames_signature(int depth) {
    Walk walk = {.wanted = depth};
    _Unwind_Backtrace(add_own_frame, &walk);
    return walk.hash;
}

/* The runtime's interceptors are bound to its own empty hooks, so these tell the engine what was compared. */
#define TRACED(name, hook, result_type, parameters, ...)                \
    static void (*name##_hook)(void *, HOOK_##hook, result_type);       \
    static result_type traced_##name parameters {                       \
        result_type result = (result_type)name(__VA_ARGS__);            \
        name##_hook(__builtin_return_address(0), __VA_ARGS__, result);  \
        return result;                                                  \
    }
#define HOOK_TWO const void *, const void *
#define HOOK_SIZED const void *, const void *, size_t
#define HOOK_BOTH_SIZED const void *, size_t, const void *, size_t
TRACED(memcmp, SIZED, int, (const void *a, const void *b, size_t size), a, b, size)
TRACED(strncmp, SIZED, int, (const char *a, const char *b, size_t size), a, b, size)
TRACED(strncasecmp, SIZED, int, (const char *a, const char *b, size_t size), a, b, size)
TRACED(strcmp, TWO, int, (const char *a, const char *b), a, b)
TRACED(strcasecmp, TWO, int, (const char *a, const char *b), a, b)
TRACED(strstr, TWO, char *, (const char *a, const char *b), a, b)
TRACED(strcasestr, TWO, char *, (const char *a, const char *b), a, b)
TRACED(memmem, BOTH_SIZED, void *, (const void *a, size_t a_size, const void *b, size_t b_size), a, a_size, b, b_size)

/* The engine reads its return address, so these end in a jump. */
#define GATED(name, first_type, second_type)               \
    static void (*name##_hook)(first_type, second_type);   \
    static void gated_##name(first_type a, second_type b) { \
        if (!is_in_burst) name##_hook(a, b);               \
    }
#define GATED_PAIR(size, type) GATED(cmp##size, type, type) GATED(const_cmp##size, type, type)
GATED_PAIR(1, uint8_t) GATED_PAIR(2, uint16_t) GATED_PAIR(4, uint32_t) GATED_PAIR(8, uint64_t)
GATED(switch, uint64_t, uint64_t *)

#define COMPARISON(symbol, name) {symbol, "__sanitizer_weak_hook_" #name, (void **)&name##_hook, traced_##name}
#define OF_NUMBERS(name) {"__sanitizer_cov_trace_" #name, "__sanitizer_cov_trace_" #name, (void **)&name##_hook, gated_##name}
static const struct { const char *symbol, *hook_name; void **hook, *traced; } comparisons[] = {
    COMPARISON("memcmp", memcmp), COMPARISON("bcmp", memcmp), COMPARISON("memmem", memmem),
    COMPARISON("strcmp", strcmp), COMPARISON("strncmp", strncmp), COMPARISON("strstr", strstr),
    COMPARISON("strcasecmp", strcasecmp), COMPARISON("strncasecmp", strncasecmp), COMPARISON("strcasestr", strcasestr),
    OF_NUMBERS(cmp1), OF_NUMBERS(cmp2), OF_NUMBERS(cmp4), OF_NUMBERS(cmp8), OF_NUMBERS(switch),
    OF_NUMBERS(const_cmp1), OF_NUMBERS(const_cmp2), OF_NUMBERS(const_cmp4), OF_NUMBERS(const_cmp8),
};

static void *to_engine(const Import *import, void *unused) {
    for (size_t i = 0; i < Py_ARRAY_LENGTH(comparisons); i++)
        if (!strcmp(import->symbol, comparisons[i].symbol) && (*comparisons[i].hook = engine_function(comparisons[i].hook_name)))
            return comparisons[i].traced;
    return NULL;
}

/* load_engine(its path, how many edges all modules have) */
static PyObject *load_engine(PyObject *self, PyObject *args) {
    const char *path;
    if (!PyArg_ParseTuple(args, "yn", &path, &edge_count)) return NULL;
    Dl_info own; /* the engine looks for LLVMFuzzerCustomMutator among the global symbols */
    if (!dladdr(load_engine, &own) || !dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL) || !(engine = dlopen(path, RTLD_NOW)))
        return PyErr_Format(PyExc_OSError, "%s", dlerror());
    shared = mmap(NULL, sizeof *shared + edge_count, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (shared == MAP_FAILED) return PyErr_SetFromErrno(PyExc_OSError);
    Py_RETURN_NONE;
}

/* watch_edges(the path that a module was loaded by, its counters' address in the file, their number, their place) */
static PyObject *watch_edges(PyObject *self, PyObject *args) {
    const char *path;
    Py_ssize_t address, size, place;
    struct link_map *module;
    if (!PyArg_ParseTuple(args, "ynnn", &path, &address, &size, &place)) return NULL;
    void *handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD); /* never closed, so that it stays */
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &module) || module_count == MOST_MODULES) Py_RETURN_FALSE;
    uint8_t *counters = (uint8_t *)module->l_addr + address;
    modules[module_count++] = (__typeof__(*modules)){code_of_module(path), counters, size, place};
    ((void (*)(uint8_t *, uint8_t *))engine_function("__sanitizer_cov_8bit_counters_init"))(counters, counters + size);
    redirect_imports(path, to_engine, NULL);
    Py_RETURN_TRUE;
}

static PyMethodDef methods[] = {
    {"load_engine", load_engine, METH_VARARGS, NULL},
    {"watch_edges", watch_edges, METH_VARARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
