/* A quick allocator for what no test makes: pytest's own bookkeeping, and the modules of pytest and the standard
   library. Its blocks have red zones, and are poisoned when freed, but have no stacks, and LSan takes them for roots.
   A block comes from here only if no native code but the interpreter's has a hand in making it. The GIL guards it. */
#include "code.h"

enum { GRAIN = 16, LARGEST = 512, MOST_GRAINS = LARGEST / GRAIN + 1, PAGE = 1 << 14, PAGES = 1 << 16 };
enum { RED_ZONE = 0xfa, FREED = 0xfd }; /* ASan's marks, by which it names a fault */
enum { BOOKKEEPING, IMPORTS, USES };

void __asan_get_shadow_mapping(size_t *scale, size_t *offset) WEAK;

/* The last grain of a block is a red zone, and holds this. */
typedef struct Tail { struct Tail *next_unused; size_t size; } Tail;
typedef struct { uintptr_t low, high; } Grain;

__thread int pooling_imports;
static Range pool;
static size_t shadow_offset;
static Tail *unused_blocks[USES][MOST_GRAINS + 1];
static struct { uint8_t grains, use; } pages[PAGES];

/* These loops must not become calls of memset, which ASan would check. */
static inline void mark(const void *start, size_t size, uint8_t value) {
    volatile uint8_t *shadow = (uint8_t *)(((uintptr_t)start >> 3) + shadow_offset);
    for (size_t i = 0; i < size / 8; i++) shadow[i] = value;
}

static inline void erase(volatile Grain *grain, size_t count) {
    for (; count--; grain++) grain->low = grain->high = 0;
}

static void add_page(int use, size_t grains) {
    if (pool.size == (size_t)PAGE * PAGES) return;
    Grain *page = (Grain *)(pool.start + pool.size);
    pages[pool.size / PAGE] = (__typeof__(*pages)){grains, use};
    pool.size += PAGE;
    mark(page, PAGE, RED_ZONE);
    for (size_t index = (PAGE / GRAIN - 1) / grains; index; index--) { /* the first grain is a red zone too */
        Tail *tail = (Tail *)&page[index * grains];
        tail->next_unused = unused_blocks[use][grains];
        unused_blocks[use][grains] = tail;
    }
}

/* A zeroed block, or NULL if this one is ASan's to give. */
static inline void *take(size_t size, NativeFrame *frame) {
    if (size - 1 >= LARGEST || frames_unreadable) return NULL;
    if (pooling_imports ? !holds_gil() : import_depth || !runner_is_running()) return NULL;
    if (!only_interpreter_between(frame)) return NULL;
    int use = pooling_imports ? IMPORTS : BOOKKEEPING;
    size_t grains = (size + GRAIN - 1) / GRAIN + 1;
    if (!unused_blocks[use][grains]) add_page(use, grains);
    Tail *tail = unused_blocks[use][grains];
    if (!tail) return NULL;
    unused_blocks[use][grains] = tail->next_unused;
    *tail = (Tail){NULL, size};
    char *block = (char *)tail - (grains - 1) * GRAIN;
    mark((char *)tail - 8, 8, RED_ZONE);
    mark(block, size, 0);
    if (size % 8) mark(block + size, 8, size % 8);
    return block;
}

static inline int is_pooled(const void *block) { return range_holds(pool, (uintptr_t)block); }
static inline __typeof__(*pages) page_of(const void *block) { return pages[((uintptr_t)block - pool.start) / PAGE]; }
static inline Tail *tail_of(void *block) { return (Tail *)((Grain *)block + page_of(block).grains - 1); }

static void give_back(void *block) {
    Tail *tail = tail_of(block);
    size_t grains = page_of(block).grains, use = page_of(block).use;
    if (!tail->size) return free(block); /* freed twice, which ASan now reports */
    tail->size = 0;
    erase(block, grains - 1); /* a stale pointer would hide a leak */
    mark(block, (grains - 1) * GRAIN, FREED);
    if (use == IMPORTS && !pooling_imports) return; /* an extension may have let it go, and may use it yet */
    tail->next_unused = unused_blocks[use][grains];
    unused_blocks[use][grains] = tail;
}

/* The context is the allocator that the pool stands in front of. */
#define BENEATH(function, ...) ((PyMemAllocatorEx *)context)->function(((PyMemAllocatorEx *)context)->ctx, __VA_ARGS__)

static void *pool_malloc(void *context, size_t size) {
    return take(size, HERE) ?: BENEATH(malloc, size);
}

static void *pool_calloc(void *context, size_t count, size_t size) {
    return take(count * size, HERE) ?: BENEATH(calloc, count, size);
}

static void *pool_realloc(void *context, void *old, size_t size) {
    if (old && !is_pooled(old)) return BENEATH(realloc, old, size);
    void *block = take(size, HERE);
    if (!old) return block ?: BENEATH(realloc, NULL, size);
    if (!block && !(block = BENEATH(malloc, size))) return NULL;
    memcpy(block, old, Py_MIN(size, tail_of(old)->size));
    give_back(old);
    return block;
}

static void pool_free(void *context, void *block) {
    if (is_pooled(block)) give_back(block);
    else BENEATH(free, block);
}

static PyObject *start_pool(PyObject *self, PyObject *unused) {
    static PyMemAllocatorEx for_buffers, for_objects;
    if (pool.start) Py_RETURN_FALSE;
    PyMem_GetAllocator(PYMEM_DOMAIN_MEM, &for_buffers);
    if (for_buffers.ctx) Py_RETURN_FALSE; /* tracemalloc and its like set one */
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &for_objects);
    if (!(pool.start = (uintptr_t)map_memory((size_t)PAGE * PAGES))) Py_RETURN_FALSE;

    size_t scale;
    __asan_get_shadow_mapping(&scale, &shadow_offset);
    PyMemAllocatorEx ours = {&for_buffers, pool_malloc, pool_calloc, pool_realloc, pool_free};
    PyMem_SetAllocator(PYMEM_DOMAIN_MEM, &ours);
    ours.ctx = &for_objects;
    PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &ours);
    Py_RETURN_TRUE;
}

/* pool_bookkeeping(how the file names of the runner's dispatchers start, and those of its helpers) */
static PyObject *pool_bookkeeping(PyObject *self, PyObject *args) {
    PyObject *dispatchers, *helpers;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &dispatchers, &PyTuple_Type, &helpers)) return NULL;
    name_runner(dispatchers, helpers);
    Py_RETURN_NONE;
}

void each_pool_memory(void (*visit)(const void *, size_t)) {
    if (pool.size) visit((void *)pool.start, pool.size);
}

static PyMethodDef methods[] = {
    {"start_pool", start_pool, METH_NOARGS, NULL},
    {"pool_bookkeeping", pool_bookkeeping, METH_VARARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
