/* Changes where a loaded module's calls into other modules go, by rewriting its global offset table. */
#include "probe.h"
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
enum { JUMP_SLOT = R_X86_64_JUMP_SLOT, GLOBAL_DATA = R_X86_64_GLOB_DAT };
#else
enum { JUMP_SLOT = R_AARCH64_JUMP_SLOT, GLOBAL_DATA = R_AARCH64_GLOB_DAT };
#endif

typedef struct { const char *path; struct dl_phdr_info module; } Search;

static int find_module(struct dl_phdr_info *module, size_t size, void *argument) {
    Search *search = argument;
    if (strcmp(module->dlpi_name, search->path)) return 0;
    search->module = *module;
    return 1;
}

static const ElfW(Phdr) *segment_at(const struct dl_phdr_info *module, ElfW(Word) type, uintptr_t address) {
    for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
        if (segment->p_type == type && (!address || address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz))
            return segment;
    return NULL;
}

static int overwrite(const struct dl_phdr_info *module, void **slot, void *target) {
    uintptr_t page_size = getpagesize(), page = (uintptr_t)slot & -page_size;
    const ElfW(Phdr) *sealed = segment_at(module, PT_GNU_RELRO, (uintptr_t)slot);
    /* The loader seals only the whole pages of that segment. */
    int is_sealed = sealed && page + page_size <= module->dlpi_addr + sealed->p_vaddr + sealed->p_memsz;
    if (is_sealed && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE)) return 0;
    *slot = target;
    if (is_sealed) mprotect((void *)page, page_size, PROT_READ);
    return 1;
}

int redirect_imports(const char *path, void *(*choose)(const Import *, void *), void *argument) {
    Search search = {.path = path};
    if (!dl_iterate_phdr(find_module, &search)) return -1;
    const struct dl_phdr_info *module = &search.module;
    const ElfW(Phdr) *dynamic = segment_at(module, PT_DYNAMIC, 0);
    uintptr_t values[DT_NUM] = {0}, base = module->dlpi_addr;
    for (const ElfW(Dyn) *entry = dynamic ? (void *)(base + dynamic->p_vaddr) : NULL; entry && entry->d_tag; entry++)
        if (entry->d_tag < DT_NUM) values[entry->d_tag] = entry->d_un.d_val;
    /* glibc has added the base to these, and musl has not. */
#define TABLE(tag) ((void *)(values[tag] < base ? values[tag] + base : values[tag]))
    const ElfW(Sym) *symbols = TABLE(DT_SYMTAB);
    const char *names = TABLE(DT_STRTAB);
    int changed = 0;
    for (int is_plt = 0; is_plt < 2; is_plt++) {
        const ElfW(Rela) *entry = is_plt ? TABLE(DT_JMPREL) : TABLE(DT_RELA);
        for (size_t left = values[is_plt ? DT_PLTRELSZ : DT_RELASZ] / sizeof *entry; left; left--, entry++) {
            int type = ELF64_R_TYPE(entry->r_info);
            if (type != JUMP_SLOT && type != GLOBAL_DATA) continue;
            void **slot = (void **)(base + entry->r_offset);
            const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(entry->r_info)];
            if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT) continue;
            Import import = {names + symbol->st_name, *slot, type == JUMP_SLOT};
            int is_unbound = import.only_called && segment_at(module, PT_LOAD, (uintptr_t)*slot) &&
                             (uintptr_t)*slot != base + symbol->st_value;
            /* Looking every name up would cost milliseconds for each library of the system. */
            if (is_unbound && !strncmp(import.symbol, "_Z", 2) && strncmp(import.symbol, "_Zn", 3)) continue;
            if (is_unbound) import.target = dlsym(RTLD_DEFAULT, import.symbol);
            void *target = import.target ? choose(&import, argument) : NULL;
            if (target) changed += overwrite(module, slot, target);
        }
    }
    return changed;
}
