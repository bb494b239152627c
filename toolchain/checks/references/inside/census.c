/* Lists the live objects, and compares each one's count with two others: the references that the collector can see,
   which are too few, and the words in memory that point to it, which are too many. Every listed object is pinned, so
   that its address stays good and a missing reference does no harm. */
#include "references.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PIN = 1 << 24, MOST_OBJECTS = 1 << 25, LARGEST_LOOSE_OBJECT = 1 << 16, PAGES_AT_ONCE = 1 << 14 };
#define UNSCANNED_SIZE ((size_t)1 << 36)

void __asan_get_shadow_mapping(size_t *scale, size_t *offset) WEAK;

typedef struct {
    PyObject *object;
    int32_t visible, pointers;
    char is_container, is_mortal;
    char is_loose; /* found only in the heap; its owner may yet free or move it, whatever its count */
    char is_new, is_in_doubt;
    int32_t beyond_visible, beyond_pointers;   /* its count, less each of the two */
    int32_t visible_drift, pointer_drift;      /* how those changed between the last two counts */
} Listed;

static char *unscanned;
static size_t unscanned_used, shadow_offset, listed_count, index_mask;
static Listed *listed;
static uint32_t *index_of; /* a hash table of positions in `listed`, from 1 */
static struct { PyObject *object; Py_ssize_t count; } *samples;
static size_t sample_count;

/* For tables of addresses, which must not count as pointers. */
void *unscanned_memory(size_t size) {
    if (!unscanned) unscanned = map_memory(UNSCANNED_SIZE);
    size = (size + 63) & ~(size_t)63;
    size_t start = __atomic_fetch_add(&unscanned_used, size, __ATOMIC_RELAXED);
    return unscanned && start + size <= UNSCANNED_SIZE ? unscanned + start : NULL;
}

static inline const int8_t *shadow_of(uintptr_t address) { return (int8_t *)((address >> 3) + shadow_offset); }

static inline uint32_t *position_of(const void *object) {
    for (size_t i = mixed(0, (uintptr_t)object);; i++) {
        uint32_t *position = &index_of[i & index_mask];
        if (!*position || listed[*position - 1].object == object) return position;
    }
}

static inline Listed *find(const void *object) {
    uint32_t position = index_of ? *position_of(object) : 0;
    return position ? &listed[position - 1] : NULL;
}

static void grow_index(void) {
    index_mask = index_mask ? index_mask * 2 + 1 : (1 << 18) - 1;
    index_of = unscanned_memory((index_mask + 1) * sizeof *index_of);
    for (size_t i = 0; i < listed_count; i++) *position_of(listed[i].object) = i + 1;
}

static Listed *enlist(PyObject *object, int is_loose) {
    if (listed_count >= index_mask / 2) grow_index();
    uint32_t *position = position_of(object);
    if (*position || listed_count == MOST_OBJECTS) return *position ? &listed[*position - 1] : NULL;
    int is_mortal = Py_REFCNT(object) < 1 << 29;
    if (is_mortal) Py_SET_REFCNT(object, Py_REFCNT(object) + PIN);
    listed[listed_count] = (Listed){.object = object, .is_mortal = is_mortal, .is_loose = is_loose, .is_new = 1};
    *position = ++listed_count;
    return &listed[listed_count - 1];
}

static int is_static_data(const void *address) {
    static struct { uintptr_t inverted; int answer; } known[1 << 12];
    __typeof__(*known) *last = &known[mixed(0, (uintptr_t)address) % Py_ARRAY_LENGTH(known)];
    Dl_info module;
    if (last->inverted != ~(uintptr_t)address) *last = (__typeof__(*known)){~(uintptr_t)address, dladdr(address, &module)};
    return last->answer;
}

/* For any word at all. */
static int is_type(PyTypeObject *candidate) {
    Listed *known = find(candidate);
    if (known) return !known->is_loose && PyType_Check(known->object);
    if (candidate == &PyType_Type) return 1;
    if (!candidate || (uintptr_t)candidate % sizeof candidate) return 0;
    const char *block = (char *)candidate - 2 * sizeof(void *);
    int is_readable = __sanitizer_get_ownership(block) ? __sanitizer_get_allocated_size(block) >= sizeof(PyHeapTypeObject)
                                                       : is_static_data(candidate);
    PyTypeObject *metatype = is_readable ? Py_TYPE(candidate) : NULL;
    if (!metatype || Py_REFCNT(candidate) <= 0 || (size_t)Py_REFCNT(candidate) >> 32) return 0;
    return metatype != candidate && is_type(metatype) && PyType_FastSubclass(metatype, Py_TPFLAGS_TYPE_SUBCLASS);
}

/* For a live block from the object allocator, which also serves other purposes. */
PyObject *object_in_block(const void *block) {
    size_t size = __sanitizer_get_ownership(block) ? __sanitizer_get_allocated_size(block) : 0;
    for (size_t header = 0; header <= 32 && header + sizeof(PyObject) <= size; header += 16) {
        PyObject *object = (PyObject *)((char *)block + header);
        if (Py_REFCNT(object) <= 0 || Py_REFCNT(object) >= 1 << 29) continue;
        PyTypeObject *type = Py_TYPE(object);
        if (is_type(type) && header_size(type) == header) return object;
    }
    return NULL;
}

/* An immortal holder may be one that CPython built into its binary, whose references are not counted. */
static int count_reference(PyObject *object, void *holder) {
    Listed *target = object ? enlist(object, 0) : NULL;
    if (target) target->visible += ((Listed *)holder)->is_mortal;
    return 0;
}

static int is_container(PyObject *object) {
    return PyTuple_CheckExact(object) || PyDict_CheckExact(object) || PyObject_GC_IsTracked(object);
}

static int is_gone(Listed *item) {
    if (item->is_loose && *shadow_of((uintptr_t)item->object)) item->is_mortal = 0;
    if (item->is_mortal && Py_REFCNT(item->object) >= 1 << 29) item->is_mortal = 0; /* interning made it immortal */
    return !item->is_mortal;
}

static inline void count_pointer(const uintptr_t *word) {
    PyObject *object = untagged(*word);
    Listed *target = (uintptr_t)object >> 22 ? find(object) : NULL;
    if (target) target->pointers++;
}

/* Each word of the resident pages that ASan allows a program to read. */
static void scan_range(uintptr_t start, uintptr_t end) {
    static unsigned char resident[PAGES_AT_ONCE];
    size_t page = getpagesize();
    for (size_t size; (size = Py_MIN(end - start, page * PAGES_AT_ONCE)); start += size) {
        if (mincore((void *)start, size, resident)) continue;
        for (size_t i = 0; i < size / page; i++) {
            const uintptr_t *word = (uintptr_t *)(start + i * page);
            const int8_t *shadow = shadow_of((uintptr_t)word);
            for (size_t j = 0; resident[i] & 1 && j < page / sizeof *word; j++)
                if (!shadow[j]) count_pointer(word + j);
        }
    }
}

/* The main stack is left out: most of it is stale, and the rest is the same at every count. */
static void scan_memory(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    uintptr_t start, end, own = (uintptr_t)unscanned, stack = (uintptr_t)&maps;
    uintptr_t shadow_end = (uintptr_t)shadow_of((uintptr_t)-1 >> __builtin_clzl(stack));
    char rights[5];
    while (maps && fscanf(maps, "%lx-%lx %4s%*[^\n]", &start, &end, rights) == 3) {
        if (strcmp(rights, "rw-p") || (start <= stack && stack < end)) continue;
        if (start <= shadow_end && end > shadow_offset) start = Py_MIN(end, shadow_end + 1);
        if (start < own) scan_range(start, Py_MIN(end, own));
        if (end > own + UNSCANNED_SIZE) scan_range(Py_MAX(start, own + UNSCANNED_SIZE), end);
    }
    if (maps) fclose(maps);
}

static void enlist_if_object(uintptr_t start, size_t size, const Block *block, void *unused) {
    int is_likely = block->family == OBJECT_FAMILY && size <= LARGEST_LOOSE_OBJECT && !find((void *)start);
    PyObject *object = is_likely ? object_in_block((void *)start) : NULL;
    if (object) enlist(object, 1);
}

static void conclude(Listed *item) {
    int32_t count = Py_REFCNT(item->object) - PIN;
    /* The table of interned strings is a dict, whose references are not counted. */
    if (PyUnicode_CheckExact(item->object) && PyUnicode_CHECK_INTERNED(item->object)) count += 2;
    item->visible_drift = item->is_new ? 0 : count - item->visible - item->beyond_visible;
    item->pointer_drift = item->is_new ? 0 : count - item->pointers - item->beyond_pointers;
    item->beyond_visible = count - item->visible;
    item->beyond_pointers = count - item->pointers;
    /* Either measure can clear it. But the interpreter's caches gain uncounted pointers to containers as code warms up. */
    item->is_in_doubt = item->is_new ? item->beyond_visible && item->beyond_pointers
                                     : item->visible_drift && (item->pointer_drift || item->is_container);
    item->is_new = 0;
    samples[sample_count].object = item->object;
    samples[sample_count++].count = Py_REFCNT(item->object);
}

/* take_census(a function that lists the roots, whether to search the heap for objects). A tuple of these arguments
   would be an object whose count nothing explains. */
static PyObject *take_census(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    PyObject *list_roots = args[0];
    int with_loose = args[1] == Py_True;
    if (!listed) {
        size_t scale;
        __asan_get_shadow_mapping(&scale, &shadow_offset);
        samples = unscanned_memory(MOST_OBJECTS * sizeof *samples);
        if (!(listed = unscanned_memory(MOST_OBJECTS * sizeof *listed))) return PyErr_NoMemory();
    }
    PyObject *roots = PyObject_CallNoArgs(list_roots);
    if (!roots) return NULL;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(roots); i++) enlist(PyList_GET_ITEM(roots, i), 0);
    Py_DECREF(roots);
    PyType_ClearCache();
    for (size_t i = 0; i < listed_count; i++) listed[i].visible = listed[i].pointers = 0;
    for (size_t i = 0; i < listed_count; i++) {
        PyObject *object = listed[i].object;
        listed[i].is_container = !listed[i].is_loose && is_container(object);
        if (listed[i].is_container) Py_TYPE(object)->tp_traverse(object, count_reference, &listed[i]);
        else if (!listed[i].is_loose && PyCode_Check(object)) count_reference(((PyCodeObject *)object)->co_consts, &listed[i]);
    }
    if (with_loose) each_live_block(enlist_if_object, NULL);
    erase_finished_frames(NULL, 0);
    scan_memory();
    sample_count = 0;
    for (size_t i = 0; i < listed_count; i++)
        if (!is_gone(&listed[i])) conclude(&listed[i]);
    Py_RETURN_NONE;
}

static int append_new(PyObject *list, PyObject *item) {
    int status = item ? PyList_Append(list, item) : -1;
    Py_XDECREF(item);
    return status;
}

static PyObject *balance_of(const Listed *item) {
    return Py_BuildValue("niiii", key_of(item->object), item->beyond_visible, item->beyond_pointers,
                         item->visible_drift, item->pointer_drift);
}

/* The balance of each object that has drifted, or has fewer references than the collector sees. */
static PyObject *unbalanced_objects(PyObject *self, PyObject *unused) {
    PyObject *list = PyList_New(0);
    for (Listed *item = listed; list && item < listed + listed_count; item++)
        if (item->is_mortal && (item->visible_drift || item->beyond_visible < 0) && append_new(list, balance_of(item)))
            Py_CLEAR(list);
    return list;
}

/* The keys of the objects whose counts the last census could not account for. */
static PyObject *doubtful_objects(PyObject *self, PyObject *unused) {
    PyObject *list = PyList_New(0);
    for (Listed *item = listed; list && item < listed + listed_count; item++)
        if (item->is_mortal && item->is_in_doubt && append_new(list, PyLong_FromSsize_t(key_of(item->object)))) Py_CLEAR(list);
    return list;
}

static void mark_context(uintptr_t start, size_t size, const Block *block, void *marks) {
    ((char *)marks)[block->tag & CONTEXT_MASK] = 1;
}

/* For each of the run's contexts so far, a byte that is set if a block which has it is still alive. */
static PyObject *contexts_with_live_blocks(PyObject *self, PyObject *count) {
    char *marks = map_memory(CONTEXT_MASK + 1);
    if (!marks) return PyErr_NoMemory();
    each_live_block(mark_context, marks);
    PyObject *bytes = PyBytes_FromStringAndSize(marks, Py_MIN(PyLong_AsSize_t(count), (size_t)CONTEXT_MASK));
    munmap(marks, CONTEXT_MASK + 1);
    return bytes;
}

static PyObject *balance_at(PyObject *self, PyObject *key) {
    Listed *item = find(object_of(key));
    return item && item->is_mortal ? balance_of(item) : Py_NewRef(Py_None);
}

/* The keys of the objects whose counts have changed since the last call or census. */
static PyObject *changed_counts(PyObject *self, PyObject *unused) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < sample_count; i++) {
        if (i + 16 < sample_count) __builtin_prefetch(samples[i + 16].object);
        if (Py_REFCNT(samples[i].object) == samples[i].count) continue;
        samples[i].count = Py_REFCNT(samples[i].object);
        if (append_new(list, PyLong_FromSsize_t(key_of(samples[i].object)))) Py_CLEAR(list);
    }
    return list;
}

/* listed_object(key) gives a tuple with that object, or an empty one if it is gone. */
static PyObject *listed_object(PyObject *self, PyObject *key) {
    Listed *item = find(object_of(key));
    return item && !is_gone(item) && is_type(Py_TYPE(item->object)) ? PyTuple_Pack(1, item->object) : PyTuple_New(0);
}

static int is_same(PyObject *object, void *wanted) { return object == wanted; }

/* The project's function that tells the collector of a reference to this object, as a place. */
static PyObject *traversal_reaching(PyObject *self, PyObject *key) {
    void *wanted = object_of(key);
    for (Listed *item = listed; item < listed + listed_count; item++) {
        if (!item->is_container) continue;
        PyModuleDef *module = PyModule_Check(item->object) ? PyModule_GetDef(item->object) : NULL;
        traverseproc traverse = module ? module->m_traverse : Py_TYPE(item->object)->tp_traverse;
        if (module && module->m_size > 0 && !PyModule_GetState(item->object)) continue;
        if (project_module_at((uintptr_t)traverse) && traverse(item->object, is_same, wanted))
            return place_as_tuple(&(Place){{(uintptr_t)traverse + 1}});
    }
    return PyTuple_New(0);
}

static PyMethodDef methods[] = {
    {"take_census", (PyCFunction)(void (*)(void))take_census, METH_FASTCALL, NULL},
    {"doubtful_objects", doubtful_objects, METH_NOARGS, NULL},
    {"contexts_with_live_blocks", contexts_with_live_blocks, METH_O, NULL},
    {"unbalanced_objects", unbalanced_objects, METH_NOARGS, NULL},
    {"balance_at", balance_at, METH_O, NULL},
    {"changed_counts", changed_counts, METH_NOARGS, NULL},
    {"listed_object", listed_object, METH_O, NULL},
    {"traversal_reaching", traversal_reaching, METH_O, NULL},
    {0},
};
EXPORT_METHODS(methods)
