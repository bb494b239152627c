/* UBSan reports a place once per process, by overwriting the place's column. Putting the column back before
   each test makes every test that gets there show up. */
#include "probe.h"
#include <dlfcn.h>
#include <link.h>

enum { MOST_SITES = 4096, MOST_REPEATS = 200, MOST_REARMED = 10000 };

typedef struct { const char *file; uint32_t line, column; } Place;
static struct { Place *place; uint32_t column, repeats; } fired[MOST_SITES];
static int fired_count, rearmed_count;
typedef struct { Place place; int is_last; } Search;

static int find_fired_place(struct dl_phdr_info *module, size_t size, void *argument) {
    Search *search = argument;
    int holds_file = 0;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uintptr_t offset = (uintptr_t)search->place.file - module->dlpi_addr - segment->p_vaddr;
        holds_file |= segment->p_type == PT_LOAD && offset < segment->p_memsz;
    }
    for (int i = 0; holds_file && i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W)) continue;
        uintptr_t start = module->dlpi_addr + segment->p_vaddr, end = start + segment->p_filesz;
        for (uintptr_t at = (start + 7) & ~7ul; at + sizeof(Place) <= end; at += 8) {
            Place *place = (Place *)at;
            if (place->file != search->place.file || place->line != search->place.line || ~place->column) continue;
            int known = 0;
            while (known < fired_count && fired[known].place != place) known++;
            if (known == fired_count && known < MOST_SITES) {
                fired[fired_count].place = place;
                fired[fired_count++].column = search->place.column;
            }
            search->is_last |= known == MOST_SITES || fired[known].repeats >= MOST_REPEATS;
        }
    }
    return holds_file;
}

static PyObject *rearm(PyObject *self, PyObject *unused) {
    for (int i = 0; i < fired_count && rearmed_count < MOST_REARMED; i++)
        if (!~fired[i].place->column && fired[i].repeats < MOST_REPEATS) {
            fired[i].place->column = fired[i].column;
            fired[i].repeats++;
            rearmed_count++;
        }
    Py_RETURN_NONE;
}

void put_undefined_behaviour(Text *note, int log_fd) {
    /* gcc's UBSan is a library of its own, with its own idea of where reports go. */
    void *runtime = dlopen("libubsan.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void (*set_fd)(void *) = dlsym(runtime, "__sanitizer_set_report_fd");
    void (*describe)(const char **, const char **, const char **, unsigned *, unsigned *, char **) =
        dlsym(runtime, "__ubsan_get_current_report_data");
    if (set_fd) set_fd((void *)(intptr_t)log_fd);
    if (describe) {
        Search search = {.is_last = rearmed_count >= MOST_REARMED};
        const char *kind, *message;
        char *address;
        describe(&kind, &message, &search.place.file, &search.place.line, &search.place.column, &address);
        int known = fired_count;
        if (search.place.line) dl_iterate_phdr(find_fired_place, &search);
        /* Keeps the place mapped. Within dl_iterate_phdr this would deadlock with a thread that loads a library. */
        Dl_info library;
        if (known < fired_count && dladdr(fired[known].place, &library))
            dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
        if (search.is_last) put(note, ",\"last\":true");
    }
}

static PyMethodDef methods[] = {{"rearm", rearm, METH_NOARGS, NULL}, {0}};
EXPORT_METHODS(methods)
