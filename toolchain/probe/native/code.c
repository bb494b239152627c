/* The table of loaded modules, and where a function's machine code lies. */
#include "code.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

Module module_table[MOST_MODULES];
int project_module_count, other_module_count;
Range interpreter_code, evaluator_code, probe_code;
uintptr_t (*true_return_address)(const NativeFrame *);

typedef struct { const char *path; uintptr_t address; Range code; } Search;

static int find_code(struct dl_phdr_info *module, size_t size, void *argument) {
    Search *search = argument;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        Range code = {module->dlpi_addr + segment->p_vaddr, segment->p_memsz};
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
        if (search->path ? strcmp(search->path, module->dlpi_name) : !range_holds(code, search->address)) continue;
        search->code = code;
        return 1;
    }
    return 0;
}

Range code_of_module(const char *path) {
    Search search = {.path = path};
    dl_iterate_phdr(find_code, &search);
    return search.code;
}

Range code_holding(const void *address) {
    Search search = {.address = (uintptr_t)address};
    dl_iterate_phdr(find_code, &search);
    return search.code;
}

Range code_of_function(const void *exported) {
    Dl_info where;
    const ElfW(Sym) *symbol = NULL;
    dladdr1(exported, &where, (void **)&symbol, RTLD_DL_SYMENT);
    return (Range){(uintptr_t)exported, symbol ? symbol->st_size : 0};
}

__attribute__((constructor)) static void find_interpreter(void) {
    interpreter_code = code_holding(_PyEval_EvalFrameDefault);
    evaluator_code = code_of_function(_PyEval_EvalFrameDefault);
    probe_code = code_holding(find_interpreter);
}

int is_on_own_stack(const void *address) {
    static __thread Range stack __attribute__((tls_model("initial-exec")));
    pthread_attr_t attributes;
    /* The search allocates, and so may come back here. */
    if (!stack.start && ++stack.start && !pthread_getattr_np(pthread_self(), &attributes)) {
        pthread_attr_getstack(&attributes, (void **)&stack.start, &stack.size);
        pthread_attr_destroy(&attributes);
    }
    return range_holds(stack, (uintptr_t)address);
}

PyObject *calls_as_tuple(const uintptr_t *returns, int most) {
    int count = 0;
    while (count < most && returns[count]) count++;
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        Dl_info where = {.dli_fname = ""};
        struct link_map *module = NULL;
        dladdr1((void *)(returns[i] - 1), &where, (void **)&module, RTLD_DL_LINKMAP);
        PyObject *call = Py_BuildValue("Nk", PyUnicode_DecodeFSDefault(where.dli_fname), module ? returns[i] - 1 - module->l_addr : 0);
        if (call) PyTuple_SET_ITEM(tuple, i, call);
        else Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *add_module(Module module) {
    int is_own = module.owner == PROJECT_CODE;
    if (project_module_count + other_module_count == MOST_MODULES) return PyErr_Format(PyExc_OverflowError, "too many modules");
    int earlier = __atomic_fetch_add(is_own ? &project_module_count : &other_module_count, 1, __ATOMIC_RELAXED);
    module_table[is_own ? earlier : MOST_MODULES - 1 - earlier] = module;
    Py_RETURN_NONE;
}

/* note_module(the path by which it was loaded, its real path, whether it is the project's) */
static PyObject *note_module(PyObject *self, PyObject *args) {
    const char *path, *real;
    int is_own, slashes = 0;
    if (!PyArg_ParseTuple(args, "yyp", &path, &real, &is_own)) return NULL;
    Owner owner = is_own ? PROJECT_CODE : strstr(path, "/lib-dynload/") ? STANDARD_CODE : WHEEL_CODE;
    if (owner == WHEEL_CODE && !strstr(path, "/site-packages/")) Py_RETURN_NONE;
    Module module = {code_of_module(path), owner, 0};
    for (size_t i = strlen(real); i-- && (slashes += real[i] == '/') < 2;) module.name_hash = mixed(module.name_hash, real[i]);
    return add_module(module);
}

/* One of the system's that the project links. It counts as a wheel's code. */
static PyObject *note_library(PyObject *self, PyObject *args) {
    const char *path;
    return PyArg_ParseTuple(args, "y", &path) ? add_module((Module){code_of_module(path), WHEEL_CODE, 0}) : NULL;
}

static PyMethodDef methods[] = {
    {"note_module", note_module, METH_VARARGS, NULL}, {"note_library", note_library, METH_VARARGS, NULL}, {0}};
EXPORT_METHODS(methods)
