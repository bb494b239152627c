/* A worker's allocator for small Python objects, on which ASan's own would spend a third of the search. Blocks have
   red zones, are filled with junk, and stay poisoned for a while after they are freed. They have no stacks: a fault
   is explained later, when its input runs alone. The GIL guards it. */
#include "fuzz.h"

enum { GRAIN = 16, LARGEST = 512, KEPT_GRAINS = 1024, ROOM = 1 << 30 };
enum { RED_ZONE = 0xfa, FREED = 0xfd }; /* ASan's marks, by which it names a fault */

void __asan_get_shadow_mapping(size_t *scale, size_t *offset) WEAK;

/* It lies in the red zone before its block. `maker` is 0 once the block is freed. */
typedef struct Head { struct Head *next_freed; uint32_t size, maker; } Head;
typedef struct { PyMemAllocatorEx beneath; Family family; } Domain;
typedef uint64_t Grain __attribute__((vector_size(GRAIN)));

static Range used;
static size_t shadow_offset;
static struct { Head *oldest, *newest; size_t count; } freed[LARGEST / GRAIN + 1];

/* Volatile, since these loops must not become calls of memset, which ASan would check. */
static inline volatile uint8_t *shadow_of(const void *start) { return (uint8_t *)(((uintptr_t)start >> 3) + shadow_offset); }

static inline void mark(const void *start, size_t grains, uint8_t value) {
    for (size_t i = 0; i < grains; i++) ((volatile uint16_t *)shadow_of(start))[i] = value * 0x101;
}

static inline void *take(const Domain *domain, size_t size, uint64_t filling) {
    size_t grains = (size + GRAIN - 1) / GRAIN;
    if (size - 1 >= LARGEST || !holds_gil()) return NULL;
    Head *head = freed[grains].oldest;
    if (freed[grains].count * grains > KEPT_GRAINS) {
        freed[grains].oldest = head->next_freed;
        freed[grains].count--;
    } else if (used.size < ROOM - 2 * LARGEST) {
        head = (Head *)(used.start + used.size);
        used.size += (grains + 1) * GRAIN;
        mark(head, grains + 1 + LARGEST / GRAIN / 2, RED_ZONE);
    } else {
        return NULL;
    }
    *head = (Head){NULL, size, domain->family};
    char *block = (char *)(head + 1);
    for (size_t i = 0; i < grains; i++) ((volatile Grain *)block)[i] = (Grain){filling, filling};
    mark(block, grains, 0);
    if (size % 8) *shadow_of(block + size) = size % 8;
    if ((size - 1) % GRAIN < 8) *shadow_of(block + grains * GRAIN - 8) = RED_ZONE;
    count_malloc(block, size);
    return block;
}

static inline int is_ours(const void *block) { return range_holds(used, (uintptr_t)block); }

static void give_back(const Domain *domain, void *block) {
    Head *head = (Head *)block - 1;
    if ((uintptr_t)block % GRAIN || *shadow_of(head) != RED_ZONE || !head->maker) return free(block); /* ASan objects */
    if (!holds_gil()) return (void)report_rule("allocator-without-gil", "");
    if (head->maker != domain->family) report_rule("wrong-allocator-family", "");
    size_t grains = (head->size + GRAIN - 1) / GRAIN;
    head->maker = 0;
    mark(block, grains, FREED);
    *(freed[grains].count++ ? &freed[grains].newest->next_freed : &freed[grains].oldest) = head;
    freed[grains].newest = head;
    count_free(block);
}

#define BENEATH(function, ...) ((Domain *)domain)->beneath.function(((Domain *)domain)->beneath.ctx, __VA_ARGS__)

static void *small_malloc(void *domain, size_t size) { return take(domain, size, 0xbebebebebebebebe) ?: BENEATH(malloc, size); }

static void *small_calloc(void *domain, size_t count, size_t size) {
    return take(domain, count * size, 0) ?: BENEATH(calloc, count, size);
}

static void *small_realloc(void *domain, void *old, size_t size) {
    if (old && !is_ours(old)) return BENEATH(realloc, old, size);
    void *block = small_malloc(domain, size);
    if (!block || !old) return block;
    memcpy(block, old, Py_MIN(size, ((Head *)old - 1)->size));
    give_back(domain, old);
    return block;
}

static void small_free(void *domain, void *block) {
    if (is_ours(block)) give_back(domain, block);
    else BENEATH(free, block);
}

void use_small_blocks(void) {
    static Domain domains[] = {{.family = MEMORY_FAMILY}, {.family = OBJECT_FAMILY}};
    size_t scale;
    if (!(used.start = (uintptr_t)map_memory(ROOM))) return;
    __asan_get_shadow_mapping(&scale, &shadow_offset);
    for (int i = 0; i < 2; i++) {
        PyMemAllocatorDomain which = i ? PYMEM_DOMAIN_OBJ : PYMEM_DOMAIN_MEM;
        PyMem_GetAllocator(which, &domains[i].beneath);
        PyMem_SetAllocator(which, &(PyMemAllocatorEx){&domains[i], small_malloc, small_calloc, small_realloc, small_free});
    }
}
