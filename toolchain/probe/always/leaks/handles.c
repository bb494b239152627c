/* Finds the addresses that live memory holds in a form which LSan does not follow: as a Python int, with a tag in
   the top bits, as NaN-boxed values have, or as a distance from the block that holds it, as in fontconfig. */
#include "probe.h"
#include <link.h>

enum { ADDRESS_BITS = 48, LARGEST_HEADER = 32, LARGEST_HOLDER = 64 /* a larger block may be an array of numbers */ };
typedef struct { PyObject *int_types; int (*is_lost)(uintptr_t, void *); void (*visit)(uintptr_t, void *); void *argument; } Scan;

static void scan_words(uintptr_t start, size_t size, Scan *scan) {
    for (const uintptr_t *word = (void *)((start + 7) & -8ul); (uintptr_t)(word + 1) <= start + size; word++)
        if (*word >> ADDRESS_BITS) scan->visit(*word & ((1ul << ADDRESS_BITS) - 1), scan->argument);
}

/* Blocks of unlike size lie far apart, and all are aligned. A nearer distance could be any count or size. */
static void scan_distances(uintptr_t start, size_t size, Scan *scan) {
    for (const intptr_t *word = (void *)start; (uintptr_t)(word + 1) <= start + size; word++) {
        uintptr_t distance = *word < 0 ? -(uintptr_t)*word : (uintptr_t)*word;
        if (distance % 16 == 0 && distance >> 32 && !(distance >> 44)) scan->visit(start + *word, scan->argument);
    }
}

static int is_int(PyObject *object, PyObject *int_types) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(int_types); i++)
        if (Py_TYPE(object) == PyLong_AsVoidPtr(PyList_GET_ITEM(int_types, i))) return Py_REFCNT(object) > 0 && !((size_t)Py_REFCNT(object) >> 32);
    return 0;
}

static void scan_block(uintptr_t start, size_t size, const Block *block, void *argument) {
    Scan *scan = argument;
    if ((block->tag & CONTEXT_MASK) == PROBE_CONTEXT || scan->is_lost(start, scan->argument)) return;
    /* An address takes two or three digits, so the size alone rules out nearly everything. */
    for (size_t offset = 0; offset <= LARGEST_HEADER && size <= 96 && offset + sizeof(PyVarObject) + 8 <= size; offset += 16) {
        PyObject *object = (PyObject *)(start + offset);
        if (!is_int(object, scan->int_types) || header_size(Py_TYPE(object)) != offset) continue;
        uintptr_t size_field = ((uintptr_t *)(object + 1))[0]; /* a stray type pointer must not lead far */
        if (size_field + 3 < 40) scan->visit(PyLong_AsUnsignedLongMask(object) & ((1ul << ADDRESS_BITS) - 1), scan->argument);
        return;
    }
    scan_words(start, size, scan);
    if (size <= LARGEST_HOLDER) scan_distances(start, size, scan);
}

static int scan_module(struct dl_phdr_info *module, size_t size, void *scan) {
    /* The runtime's own tables are huge, and in the executable under clang. */
    if (!*module->dlpi_name || strstr(module->dlpi_name, "san.so") || strstr(module->dlpi_name, "libclang_rt")) return 0;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            scan_words(module->dlpi_addr + segment->p_vaddr, segment->p_memsz, scan);
    return 0;
}

void each_hidden_pointer(PyObject *int_types, int (*is_lost)(uintptr_t, void *), void (*visit)(uintptr_t, void *), void *argument) {
    Scan scan = {int_types, is_lost, visit, argument};
    each_live_block(scan_block, &scan);
    dl_iterate_phdr(scan_module, &scan);
}
