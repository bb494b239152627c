/* A plain allocator for pytest's own bookkeeping, which is most of a quick test's allocations. A block comes from
   here only if nothing but the interpreter and the test runner has a hand in making it. The GIL guards the pool. */
#include "probe.h"

#include <dlfcn.h>
#include <link.h>

enum { GRAIN = 16, LARGEST = 512, PAGE = 1 << 14, PAGES = 1 << 16 };
enum { MOST_NATIVE_FRAMES = 24, LARGEST_NATIVE_FRAME = 4096 };

static Range pool, interpreter_code, evaluator_code;
static void *unused_blocks[LARGEST / GRAIN + 1];
static uint8_t grains_in_page[PAGES];

static inline int holds(Range range, const void *address) { return (uintptr_t)address - range.start < range.size; }

/* Whether the running Python frame got here by way of the interpreter's code alone. */
static inline int only_interpreter_between(void *const *record) {
    for (int i = 0; i < MOST_NATIVE_FRAMES && holds(interpreter_code, record[1]); i++) {
        if (holds(evaluator_code, record[1])) return 1;
        if ((uintptr_t)record[0] - (uintptr_t)record - 1 >= LARGEST_NATIVE_FRAME) break;
        record = record[0];
    }
    return 0;
}

static void add_page(size_t grains) {
    if (pool.size == (size_t)PAGE * PAGES) return;
    char *page = (char *)pool.start + pool.size;
    grains_in_page[pool.size / PAGE] = grains;
    pool.size += PAGE;
    for (size_t index = PAGE / (grains * GRAIN); index--;) {
        void **block = (void **)(page + index * grains * GRAIN);
        *block = unused_blocks[grains];
        unused_blocks[grains] = block;
    }
}

/* A zeroed block, or NULL if this one is ASan's to give. */
static inline void *take(size_t size, void *const *frame_record) {
    if (size - 1 >= LARGEST || frames_unreadable || import_depth || !runner_is_running()) return NULL;
    if (!only_interpreter_between(frame_record)) return NULL;
    size_t grains = (size + GRAIN - 1) / GRAIN;
    if (!unused_blocks[grains]) add_page(grains);
    void **block = unused_blocks[grains];
    if (block) {
        unused_blocks[grains] = *block;
        *block = NULL;
    }
    return block;
}

static inline size_t grains_of(const void *block) { return grains_in_page[((uintptr_t)block - pool.start) / PAGE]; }

static void give_back(void **block) {
    size_t grains = grains_of(block);
    memset(block, 0, grains * GRAIN); /* the pool is a root, and a stale pointer would hide a leak */
    *block = unused_blocks[grains];
    unused_blocks[grains] = block;
}

/* The context is the allocator that the pool stands in front of. */
#define BENEATH(function, ...) ((PyMemAllocatorEx *)context)->function(((PyMemAllocatorEx *)context)->ctx, __VA_ARGS__)

static void *pool_malloc(void *context, size_t size) {
    return take(size, __builtin_frame_address(0)) ?: BENEATH(malloc, size);
}

static void *pool_calloc(void *context, size_t count, size_t size) {
    return take(count * size, __builtin_frame_address(0)) ?: BENEATH(calloc, count, size);
}

static void *pool_realloc(void *context, void *old, size_t size) {
    if (old && !holds(pool, old)) return BENEATH(realloc, old, size);
    void *block = take(size, __builtin_frame_address(0));
    if (!old) return block ?: BENEATH(realloc, NULL, size);
    if (!block && !(block = BENEATH(malloc, size))) return NULL;
    memcpy(block, old, Py_MIN(size, grains_of(old) * GRAIN));
    give_back(old);
    return block;
}

static void pool_free(void *context, void *block) {
    if (holds(pool, block)) give_back(block);
    else BENEATH(free, block);
}

static int find_interpreter(struct dl_phdr_info *module, size_t size, void *unused) {
    for (int i = 0; i < module->dlpi_phnum; i++) {
        Range segment = {module->dlpi_addr + module->dlpi_phdr[i].p_vaddr, module->dlpi_phdr[i].p_memsz};
        if (holds(segment, (void *)evaluator_code.start)) interpreter_code = segment;
    }
    return interpreter_code.size != 0;
}

/* start_pool(how the file names of the runner's dispatchers start, and those of its helpers) */
static PyObject *start_pool(PyObject *self, PyObject *args) {
    PyObject *dispatchers, *helpers;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &dispatchers, &PyTuple_Type, &helpers)) return NULL;
    static PyMemAllocatorEx for_buffers, for_objects;
    if (pool.start) Py_RETURN_FALSE;
    PyMem_GetAllocator(PYMEM_DOMAIN_MEM, &for_buffers);
    if (for_buffers.ctx) Py_RETURN_FALSE; /* tracemalloc and its like set one */
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &for_objects);

    Dl_info where;
    const ElfW(Sym) *symbol = NULL;
    if (!dladdr1(_PyEval_EvalFrameDefault, &where, (void **)&symbol, RTLD_DL_SYMENT) || !symbol) Py_RETURN_FALSE;
    evaluator_code = (Range){(uintptr_t)where.dli_saddr, symbol->st_size};
    if (!dl_iterate_phdr(find_interpreter, NULL)) Py_RETURN_FALSE;
    if (!(pool.start = (uintptr_t)map_memory((size_t)PAGE * PAGES))) Py_RETURN_FALSE;

    name_runner(dispatchers, helpers);
    PyMemAllocatorEx ours = {&for_buffers, pool_malloc, pool_calloc, pool_realloc, pool_free};
    PyMem_SetAllocator(PYMEM_DOMAIN_MEM, &ours);
    ours.ctx = &for_objects;
    PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &ours);
    Py_RETURN_TRUE;
}

void each_pool_memory(void (*visit)(const void *, size_t)) {
    if (pool.size) visit((void *)pool.start, pool.size);
}

static PyMethodDef methods[] = {{"start_pool", start_pool, METH_VARARGS, NULL}, {0}};
EXPORT_METHODS(methods)
