/* Saves the counts of a process that will not reach its modules' finalisers, which do that at an ordinary exit. */
#include "probe.h"

#include <dlfcn.h>
#include <link.h>

enum { MOST_MODULES = 4096 };

static void (*savers[MOST_MODULES])(void);
static int saver_count;

static void save_counts(void) {
    while (saver_count) savers[--saver_count]();
}

/* count_lines_of(the path by which a module of the project was loaded) */
static PyObject *count_lines_of(PyObject *self, PyObject *path) {
    void *handle = dlopen(PyBytes_AsString(path), RTLD_LAZY | RTLD_NOLOAD); /* never closed, so that it stays */
    struct link_map *module;
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &module)) Py_RETURN_NONE;
    for (const ElfW(Dyn) *entry = module->l_ld; entry->d_tag != DT_NULL && saver_count < MOST_MODULES; entry++)
        if (entry->d_tag == DT_FINI) savers[saver_count++] = (void *)(module->l_addr + entry->d_un.d_ptr);
    before_death = save_counts;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"count_lines_of", count_lines_of, METH_O, NULL}, {0}};
EXPORT_METHODS(methods)
