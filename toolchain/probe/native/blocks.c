/* Notes, for every heap block, which test and which Python code allocated and freed it. */
#include "probe.h"
#include <errno.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

/* ASan's blocks start at least 32 bytes apart, so an address indexes a sparse two-level table directly. */
enum { GRAIN_BITS = 5, LEAF_BITS = 28, ADDRESS_BITS = 48 };

static const uint32_t no_context;
const volatile uint32_t *current_context = &no_context;
uint32_t generation = FIRST_GENERATION;
volatile int remembering_stacks;
__thread int import_depth;
Family plain_family = UNKNOWN_FAMILY;
void (*after_malloc)(void *, const NativeFrame *), (*before_free)(const void *);

static Block **leaves;

int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *)) WEAK;

void __lsan_ignore_object(const void *) WEAK;

Block *block_at(uintptr_t address, int create) {
    if (!leaves || address >> ADDRESS_BITS) return NULL;
    Block **home = &leaves[address >> LEAF_BITS], *leaf = *home;
    if (!leaf && create) {
        int saved = errno;
        Block *fresh = map_memory(sizeof(Block) << (LEAF_BITS - GRAIN_BITS));
        if (__atomic_compare_exchange_n(home, &leaf, fresh, 0, __ATOMIC_RELEASE, __ATOMIC_ACQUIRE)) leaf = fresh;
        errno = saved;
    }
    return leaf ? &leaf[(address & ((1ul << LEAF_BITS) - 1)) >> GRAIN_BITS] : NULL;
}

int is_inherited(const Block *block) {
    return (block && block->tag ? block->tag & GENERATION_MASK : FIRST_GENERATION) != generation;
}

static void on_malloc(const volatile void *pointer, size_t size) {
    Block *block = block_at((uintptr_t)pointer, 1);
    int is_pythons = python_request.size == size; /* else it is left from one that failed */
    python_request.size = -1;
    if (!block) return;
    /* After its long quarantine the entry is in no cache. Written whole, it need not be waited for. */
    __builtin_prefetch(block, 1);
    *block = (Block){
        .tag = (*current_context & CONTEXT_MASK) | generation | (import_depth ? IMPORTING : 0),
        .family = is_pythons ? python_request.family : plain_family,
        .allocated = remembering_stacks ? remember_stack() : 0,
    };
    if (after_malloc) after_malloc((void *)pointer, is_pythons ? python_request.caller : NULL);
}

static void on_free(const volatile void *pointer) {
    if (before_free) before_free((const void *)pointer);
    Block *block = block_at((uintptr_t)pointer, 0);
    if (!block || block->family == NO_FAMILY) return; /* a double free keeps the first stack */
    if (block->family > C_FAMILY && __sanitizer_get_ownership(pointer)) report_wrong_family((void *)pointer, block->family, C_FAMILY);
    block->family = NO_FAMILY;
    if (remembering_stacks) block->freed = remember_stack();
}

int blocks_start(void) {
    leaves = map_memory(sizeof(Block *) << (ADDRESS_BITS - LEAF_BITS));
    return leaves && frames_start() && __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
}

static void visit_leaf(size_t index, void (*visit)(uintptr_t, size_t, const Block *, void *), void *argument) {
    enum { LEAF_SIZE = sizeof(Block) << (LEAF_BITS - GRAIN_BITS) };
    static unsigned char touched[LEAF_SIZE / 4096];
    size_t page_size = getpagesize();
    if (mincore(leaves[index], LEAF_SIZE, touched)) return;
    for (size_t page = 0; page < LEAF_SIZE / page_size; page++) {
        if (!(touched[page] & 1)) continue;
        size_t first = (page * page_size + sizeof(Block) - 1) / sizeof(Block);
        for (size_t entry = first; entry * sizeof(Block) < (page + 1) * page_size; entry++) {
            const Block *block = &leaves[index][entry];
            uintptr_t grain = index << LEAF_BITS | entry << GRAIN_BITS;
            for (uintptr_t start = grain; block->family && start < grain + (1 << GRAIN_BITS); start += 16)
                if (__sanitizer_get_ownership((void *)start))
                    visit(start, __sanitizer_get_allocated_size((void *)start), block, argument);
        }
    }
}

/* Those allocated since the probe started. Other threads must not be freeing any. */
void each_live_block(void (*visit)(uintptr_t, size_t, const Block *, void *), void *argument) {
    for (size_t index = 0; leaves && index < 1 << (ADDRESS_BITS - LEAF_BITS); index++)
        if (leaves[index]) visit_leaf(index, visit, argument);
}

static PyObject *stack_json(PyObject *self, PyObject *number) {
    Text text;
    if (!text_open(&text)) return PyErr_NoMemory();
    put_remembered_stack(&text, PyLong_AsLong(number));
    PyObject *json = PyUnicode_FromStringAndSize(text.start, text.at - text.start);
    text_close(&text);
    return json;
}

static PyObject *forget_stacks(PyObject *self, PyObject *unused) {
    remembering_stacks = 0;
    Py_RETURN_NONE;
}

/* For a forked runner, which answers for its parent's blocks. */
static PyObject *inherit_blocks(PyObject *self, PyObject *unused) {
    generation -= FIRST_GENERATION;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"stack_json", stack_json, METH_O, NULL},
    {"forget_stacks", forget_stacks, METH_NOARGS, NULL},
    {"inherit_blocks", inherit_blocks, METH_NOARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
