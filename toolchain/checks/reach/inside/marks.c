/* Notes which marked functions are entered. Each function of the project calls mcount as it begins. */
#include "../../../probe/calls/thunks.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

enum { MOST_MODULES = 1024, MARKS = 256 };

static struct { Range code; const uint8_t *marks; } modules[MOST_MODULES]; /* a mark for each byte of code */
static int module_count;
static volatile uint8_t *entered; /* shared with forks, whose doings are their test's */

#if defined(__x86_64__) && !defined(__clang__) /* where gcc expects mcount to keep every register */
__attribute__((no_caller_saved_registers, target("general-regs-only")))
#endif
static void on_entry(void) {
    uintptr_t caller = (uintptr_t)__builtin_return_address(0);
    for (int index = __atomic_load_n(&module_count, __ATOMIC_ACQUIRE); index--;) {
        uintptr_t offset = caller - modules[index].code.start;
        if (offset >= modules[index].code.size || !modules[index].marks[offset]) continue;
        entered[modules[index].marks[offset]] = 1;
        noted_hooks[inside_hook] = 1;
    }
}

static void *choose(const Import *import, void *unused) {
    return strcmp(import->symbol + (*import->symbol == '_'), "mcount") ? NULL : (void *)on_entry;
}

/* mark_functions(the path by which a module was loaded, [(start, size, mark), ...]) gives whether it could. */
static PyObject *mark_functions(PyObject *self, PyObject *args) {
    const char *path;
    PyObject *functions;
    if (!PyArg_ParseTuple(args, "yO!", &path, &PyList_Type, &functions)) return NULL;
    if (!entered) {
        void *shared = mmap(NULL, MARKS, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (shared == MAP_FAILED) Py_RETURN_FALSE;
        entered = shared;
    }
    void *handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD); /* never closed, so that it stays */
    struct link_map *module;
    Range code = code_of_module(path);
    uint8_t *marks = map_memory(code.size);
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &module) || !marks || module_count == MOST_MODULES) Py_RETURN_FALSE;
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(functions); index++) {
        unsigned long start, size;
        uint8_t mark;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(functions, index), "kkb", &start, &size, &mark)) return NULL;
        start += module->l_addr;
        if (!range_holds(code, start) || !range_holds(code, start + size - 1)) Py_RETURN_FALSE;
        memset(marks + (start - code.start), mark, size);
    }
    modules[module_count].code = code;
    modules[module_count].marks = marks;
    __atomic_add_fetch(&module_count, 1, __ATOMIC_RELEASE);
    redirect_imports(path, choose, NULL);
    Py_RETURN_TRUE;
}

/* entered_marks(whether to start afresh) */
static PyObject *entered_marks(PyObject *self, PyObject *forget) {
    char marks[MARKS];
    int count = 0;
    for (int mark = 1; entered && mark < MARKS; mark++) {
        if (!entered[mark]) continue;
        marks[count++] = (char)mark;
        entered[mark] = forget != Py_True;
    }
    return PyBytes_FromStringAndSize(marks, count);
}

static PyMethodDef methods[] = {
    {"mark_functions", mark_functions, METH_VARARGS, NULL},
    {"entered_marks", entered_marks, METH_O, NULL},
    {0},
};
EXPORT_METHODS(methods)
