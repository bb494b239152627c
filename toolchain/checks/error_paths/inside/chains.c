/* Finds the project's frames between a point inside a call and the Python code that is running. */
#include "error_paths.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <unwind.h>

enum { MOST_MODULES = 4096, MOST_STEPS = 128, KNOWN_STRANGERS = 1 << 12 };
typedef enum { GO_ON, ENDED, NO_SITE, STRANGER } Step;
typedef struct { Range code; uint64_t name_hash; } ProjectModule;

uintptr_t (*true_return_address)(void *const *slot);

static ProjectModule modules[MOST_MODULES];
static int module_count;
static Range interpreter, probe, evaluator, deallocator;
static __thread Range own_stack __attribute__((tls_model("initial-exec")));
static uint64_t strangers[KNOWN_STRANGERS];

static inline uint64_t mixed(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15u;
    return hash ^ hash >> 29;
}

static inline Step step(CallChain *chain, uintptr_t address) {
    if (range_holds(probe, address)) return GO_ON;
    if (range_holds(evaluator, address)) return ENDED;
    if (range_holds(interpreter, address)) {
        if (chain->depth) return GO_ON;
        chain->callee = address;
        return range_holds(deallocator, address) ? NO_SITE : GO_ON; /* no caller hears of a finalizer's error */
    }
    for (int i = 0; i < module_count; i++) {
        if (!range_holds(modules[i].code, address)) continue;
        for (int j = 0; j < chain->depth; j++)
            if (chain->returns[j] == address) return ENDED; /* deeper recursion makes no new site */
        chain->identity = mixed(chain->identity, modules[i].name_hash + address - modules[i].code.start);
        chain->returns[chain->depth++] = address;
        return chain->depth == MOST_SITE_FRAMES ? ENDED : GO_ON;
    }
    if (chain->depth) return ENDED;
    chain->callee = address;
    return STRANGER;
}

static _Unwind_Reason_Code unwind_step(struct _Unwind_Context *context, void *chain) {
    Step outcome = step(chain, _Unwind_GetIP(context));
    return outcome == GO_ON || outcome == STRANGER ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* A wheel such as NumPy's has no frame pointers. Unwinding is slow, so a place that led nowhere is remembered. */
static int find_past_stranger(CallChain *chain, void *const *record) {
    uint64_t place = mixed((uintptr_t)record[1], (uintptr_t)record), *known = &strangers[place % KNOWN_STRANGERS];
    if (*known == place) return 0;
    _Unwind_Backtrace(unwind_step, chain);
    if (!chain->depth) *known = place;
    return chain->depth;
}

static void find_own_stack(void) {
    pthread_attr_t attributes;
    own_stack.start = 1; /* the search allocates, and so comes back here */
    if (pthread_getattr_np(pthread_self(), &attributes)) return;
    pthread_attr_getstack(&attributes, (void **)&own_stack.start, &own_stack.size);
    pthread_attr_destroy(&attributes);
}

int find_chain(CallChain *chain, void *const *record) {
    chain->identity = chain->callee = chain->depth = 0;
    if (import_depth) return 0;
    if (!own_stack.start) find_own_stack();
    for (int i = 0; i < MOST_STEPS && range_holds(own_stack, (uintptr_t)(record + 1)); i++, record = record[0]) {
        if (!chain->depth) chain->callee_frame = record;
        Step outcome = step(chain, true_return_address ? true_return_address(record + 1) : (uintptr_t)record[1]);
        if (outcome == STRANGER) return find_past_stranger(chain, record);
        if (outcome != GO_ON || record[0] <= (void *)record) break;
    }
    return chain->depth;
}

int is_in_project(const void *code) {
    for (int i = 0; i < module_count; i++)
        if (range_holds(modules[i].code, (uintptr_t)code)) return 1;
    return 0;
}

/* (module, offset of the call, the exported function that holds it or "") */
static PyObject *describe_address(uintptr_t address) {
    Dl_info where = {.dli_fname = ""};
    struct link_map *module = NULL;
    if (address) dladdr1((void *)(address - 1), &where, (void **)&module, RTLD_DL_LINKMAP);
    return Py_BuildValue("Nks", PyUnicode_DecodeFSDefault(where.dli_fname), module ? address - 1 - module->l_addr : 0,
                         where.dli_sname ?: "");
}

/* The callee's address, and then the project's, innermost first. */
PyObject *describe_chain(const CallChain *chain) {
    PyObject *addresses = PyTuple_New(chain->depth + 1);
    for (int i = 0; addresses && i <= chain->depth; i++) {
        PyObject *address = describe_address(i ? chain->returns[i - 1] : chain->callee);
        if (address) PyTuple_SET_ITEM(addresses, i, address);
        else Py_CLEAR(addresses);
    }
    return addresses;
}

/* find_sites_in(the path by which a module of the project was loaded, a hash of its name) */
static PyObject *find_sites_in(PyObject *self, PyObject *args) {
    const char *path;
    unsigned name_hash;
    if (!PyArg_ParseTuple(args, "yI", &path, &name_hash)) return NULL;
    if (!module_count) {
        interpreter = code_holding(_PyEval_EvalFrameDefault);
        probe = code_holding(find_chain);
        evaluator = code_of_function(_PyEval_EvalFrameDefault);
        deallocator = code_of_function(_Py_Dealloc);
    }
    if (module_count == MOST_MODULES) return PyErr_Format(PyExc_OverflowError, "too many modules");
    modules[module_count] = (ProjectModule){code_of_module(path), (uint64_t)name_hash << 32};
    __atomic_add_fetch(&module_count, 1, __ATOMIC_RELEASE);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"find_sites_in", find_sites_in, METH_VARARGS, NULL}, {0}};
EXPORT_METHODS(methods)
