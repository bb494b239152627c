/* Where a module's or a function's machine code lies. */
#include "probe.h"

#include <dlfcn.h>
#include <link.h>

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
