/* What LSan's report leaves out: each block's Python type, and the leak that holds it. There may be millions. */
#include "probe.h"
#include <sys/mman.h>

enum { UNCLAIMED = -3, HANDLE = -2, ALIVE = -1, NO_TYPE = -1 };
enum { NO_EXCUSE, IS_OWNED, IS_HANDLE, IS_IMMORTAL, IS_FORMER_ROOT }; /* as in leaks.py */
enum { HUGE_REPORT = 1 << 24 };

void __sanitizer_purge_allocator(void) WEAK;

typedef struct {
    uintptr_t start;
    size_t size, held_bytes;
    int32_t position, record, type;
    int32_t root;       /* the block that it hangs from, or ALIVE or HANDLE */
    int32_t usual_root; /* the same, with no regard to tp_traverse */
    int32_t held, references;
    uint8_t header, is_direct, is_immortal, is_in_cycle;
} Lost;
typedef struct { PyTypeObject *type; int is_seen, rank, is_untraversed; } Kind;

static Lost *lost; /* by address */
static Kind *kinds;
static int32_t *order, *pending, *starts, lost_count;
static size_t mapped_size;

#define COMPARE(a, b) if ((a) != (b)) return (a) < (b) ? -1 : 1

static inline PyObject *object_of(const Lost *block) { return (PyObject *)(block->start + block->header); }

static int by_first_word(const void *left, const void *right) {
    COMPARE(*(const uintptr_t *)left, *(const uintptr_t *)right);
    return 0;
}

static void find_type(Lost *block, size_t kind_count) {
    block->type = NO_TYPE;
    for (size_t header = 0; header <= 32 && header + sizeof(PyObject) <= block->size; header += 16) {
        PyObject *object = (PyObject *)(block->start + header);
        Kind *kind = bsearch(&object->ob_type, kinds, kind_count, sizeof *kinds, by_first_word);
        if (!kind || header_size(kind->type) != header || (size_t)Py_REFCNT(object) >> 32) continue;
        kind->is_seen = 1;
        block->type = kind - kinds;
        block->header = header;
        block->is_immortal = Py_REFCNT(object) >> 31 != 0;
        return;
    }
}

static inline int starts_with(const char *line, const char *words) {
    while (*words && *line == *words) line++, words++;
    return !*words;
}

static uintptr_t read_number(const char **text, int base) {
    uintptr_t number = 0;
    for (char c; c = **text, (c >= '0' && c <= '9') || (base == 16 && c >= 'a' && c <= 'f'); ++*text)
        number = number * base + (c <= '9' ? c - '0' : c - 'a' + 10);
    return number;
}

/* Each record ends with lines such as "0x602000000010 (8 bytes)". */
static void read_report(const char *line, const char *end) {
    int record = -1, is_direct = 0;
    for (; line < end; line++) {
        if (starts_with(line, "Direct leak of") || starts_with(line, "Indirect leak of")) {
            record++;
            is_direct = *line == 'D';
        } else if (starts_with(line, "0x")) {
            line += 2;
            Lost block = {read_number(&line, 16), .position = lost_count, .record = record, .is_direct = is_direct};
            line += starts_with(line, " (") ? 2 : 0;
            block.size = read_number(&line, 10);
            if (starts_with(line, " bytes)\n")) lost[lost_count++] = block;
        }
        while (line < end && *line != '\n') line++;
    }
}

/* list_lost_blocks(LSan's report, the sorted ids of all types) gives {its index there: type} for those that it met. */
static PyObject *list_lost_blocks(PyObject *self, PyObject *args) {
    PyObject *report, *types;
    if (!PyArg_ParseTuple(args, "SO!", &report, &PyList_Type, &types)) return NULL;
    if (PyBytes_GET_SIZE(report) > HUGE_REPORT) __sanitizer_purge_allocator(); /* room for the tables */
    size_t most = PyBytes_GET_SIZE(report) / strlen("0x0 (0 bytes)") + 1, kind_count = PyList_GET_SIZE(types);
    if (!(lost = map_memory(mapped_size = most * (sizeof *lost + 3 * sizeof *order) + kind_count * sizeof *kinds)))
        return PyErr_NoMemory();
    kinds = (Kind *)(lost + most);
    order = (int32_t *)(kinds + kind_count), pending = order + most, starts = pending + most;
    for (size_t i = 0; i < kind_count; i++) kinds[i].type = PyLong_AsVoidPtr(PyList_GET_ITEM(types, i));
    lost_count = 0;
    read_report(PyBytes_AS_STRING(report), PyBytes_AS_STRING(report) + PyBytes_GET_SIZE(report));
    for (int32_t i = 0; i < lost_count; i++) find_type(&lost[i], kind_count);
    PyObject *seen = PyDict_New();
    for (size_t i = 0; seen && i < kind_count; i++) {
        PyObject *index = kinds[i].is_seen ? PyLong_FromSize_t(i) : NULL;
        if (kinds[i].is_seen && (!index || PyDict_SetItem(seen, index, (PyObject *)kinds[i].type))) Py_CLEAR(seen);
        Py_XDECREF(index);
    }
    return seen;
}

/* The last block that starts at or below the address. */
static inline Lost *block_from(uintptr_t address) {
    if (!lost_count || address < lost->start) return NULL;
    Lost *block = lost;
    for (int32_t count = lost_count; count > 1; count -= count / 2)
        if (block[count / 2].start <= address) block += count / 2;
    return block;
}

/* The collector's links, which point to an object's header, hold nothing. */
static inline Lost *block_holding(uintptr_t address) {
    Lost *block = block_from(address);
    return block && address >= block->start + block->header && address < block->start + block->size ? block : NULL;
}

static void claim_reachable(Lost *start, int32_t root) {
    int32_t waiting = 0;
    start->root = root;
    for (pending[waiting++] = start - lost; waiting;) {
        const Lost *block = &lost[pending[--waiting]];
        for (size_t i = 0; i < block->size / sizeof(uintptr_t); i++) {
            Lost *target = block_holding(((const uintptr_t *)block->start)[i]);
            if (target && target->root == UNCLAIMED) {
                target->root = root;
                pending[waiting++] = target - lost;
            }
        }
    }
}

static int claim_as_alive(PyObject *object, void *unused) {
    Lost *block = block_holding((uintptr_t)object);
    if (block && block->root == UNCLAIMED) claim_reachable(block, ALIVE);
    return 0;
}

static int is_lost(uintptr_t start, void *unused) {
    Lost *block = block_from(start);
    return block && block->start == start && block->root != ALIVE;
}

static void claim_as_handle(uintptr_t address, void *unused) {
    Lost *block = block_holding(address);
    /* Its start, give or take a tag in the low bits: any number at all may fall inside a large block. */
    if (block && address - (uintptr_t)object_of(block) < 16 && block->root == UNCLAIMED) claim_reachable(block, HANDLE);
}

typedef int Comparison(const Lost *, const Lost *);

static int compare_indices(const void *left, const void *right, void *compare) {
    return ((Comparison *)compare)(&lost[*(const int32_t *)left], &lost[*(const int32_t *)right]);
}

static void sort_order(int32_t count, Comparison *compare) { qsort_r(order, count, sizeof *order, compare_indices, compare); }

/* Which member stands for a cycle must not depend on addresses. */
static int by_precedence(const Lost *a, const Lost *b) {
    COMPARE(b->is_direct, a->is_direct);
    COMPARE(b->is_in_cycle, a->is_in_cycle);
    COMPARE(a->type == NO_TYPE ? INT_MAX : kinds[a->type].rank, b->type == NO_TYPE ? INT_MAX : kinds[b->type].rank);
    return a->position - b->position;
}

/* A cycle, which LSan calls indirect throughout, hangs from its member that has precedence. */
static void find_roots(void) {
    int32_t start_count = 0;
    for (int32_t i = 0; i < lost_count; i++) order[i] = i;
    sort_order(lost_count, by_precedence);
    for (int round = 0; round < 2; round++) {
        for (int32_t i = 0; i < lost_count; i++)
            if (lost[i].root >= 0) lost[i].root = UNCLAIMED;
        /* An early start may itself hang from a later one, never the reverse; so go again, from the last. */
        for (int32_t i = 0, count = round ? start_count : lost_count; i < count; i++) {
            int32_t start = round ? starts[count - 1 - i] : order[i];
            if (lost[start].root != UNCLAIMED) continue;
            claim_reachable(&lost[start], start);
            if (!round) starts[start_count++] = start;
        }
    }
}

static int count_if_root(PyObject *object, void *root) {
    ((Lost *)root)->references += object == object_of(root);
    return 0;
}

static void count_references(const Lost *holder, Lost *root) {
    PyObject *object = object_of(holder);
    if (PyObject_GC_IsTracked(object) || PyTuple_CheckExact(object) || PyDict_CheckExact(object))
        Py_TYPE(object)->tp_traverse(object, count_if_root, root);
    else
        for (size_t i = 0; i < (holder->size - holder->header) / sizeof object; i++) count_if_root(((PyObject **)object)[i], root);
}

/* Hangs each cycle that runs through a type without tp_traverse from the object of that type. If the cycle does not
   account for that object's whole count, then a surplus reference keeps it, cycle or no cycle. */
static void find_untraversed_cycles(void) {
    Lost *end = lost + lost_count;
    int any = 0;
    for (Lost *block = lost; block < end; block++) {
        block->usual_root = block->root;
        any |= block->is_in_cycle = !block->is_direct && block->type != NO_TYPE && kinds[block->type].is_untraversed;
    }
    if (!any) return;
    find_roots();
    for (Lost *block = lost; block < end; block++)
        if (block->root >= 0 && lost[block->root].is_in_cycle && block->type != NO_TYPE) count_references(block, &lost[block->root]);
    for (Lost *block = lost; block < end; block++)
        if (block->is_in_cycle) block->is_in_cycle = block->root == block - lost && block->references >= Py_REFCNT(object_of(block));
    for (Lost *block = lost; block < end; block++) {
        if (block->root < 0 || lost[block->root].is_in_cycle) continue;
        int32_t above = lost[block->usual_root].root;
        block->root = lost[above].is_in_cycle ? above : block->usual_root;
    }
}

static int excuse_of(const Lost *head) {
    if (head->root < 0) return head->root == ALIVE ? IS_OWNED : IS_HANDLE;
    return head->root != head - lost ? IS_FORMER_ROOT : head->is_immortal ? IS_IMMORTAL : NO_EXCUSE;
}

static int32_t untraversed_type(const Lost *head) {
    return head->root >= 0 && lost[head->root].is_in_cycle ? lost[head->root].type : NO_TYPE;
}

static Block origin_of(const Lost *head) {
    Block *found = block_at(head->start, 0);
    return found ? *found : (Block){0};
}

static int by_group(const Lost *a, const Lost *b) {
    COMPARE(a->record, b->record);
    COMPARE(a->type, b->type);
    Block from_a = origin_of(a), from_b = origin_of(b);
    COMPARE(from_a.tag, from_b.tag);
    COMPARE(from_a.allocated, from_b.allocated);
    COMPARE(excuse_of(a), excuse_of(b));
    COMPARE(untraversed_type(a), untraversed_type(b));
    return 0;
}

static PyObject *list_groups(void) {
    int32_t head_count = 0;
    for (int32_t i = 0; i < lost_count; i++) {
        Lost *block = &lost[i];
        if (block->root < 0 || block->root == i || block->usual_root == i) order[head_count++] = i;
        if (block->root < 0 || block->root == i) continue;
        lost[block->root].held++;
        lost[block->root].held_bytes += block->size;
    }
    sort_order(head_count, by_group);
    PyObject *groups = PyList_New(0);
    for (int32_t first = 0, next = 0; groups && first < head_count; first = next) {
        const Lost *head = &lost[order[first]];
        Py_ssize_t roots = 0, held = 0, bytes = 0, held_bytes = 0;
        for (; next < head_count && !by_group(head, &lost[order[next]]); next++) {
            const Lost *one = &lost[order[next]];
            if (excuse_of(one) == IS_FORMER_ROOT) continue;
            roots++, held += one->held, bytes += one->size + one->held_bytes, held_bytes += one->held_bytes;
        }
        Block origin = origin_of(head);
        PyObject *group = Py_BuildValue("iiiiiIiInnnn", head->record, head->type, untraversed_type(head), excuse_of(head),
                                        is_inherited(&origin), origin.tag & CONTEXT_MASK, !origin.tag || origin.tag & IMPORTING,
                                        (unsigned)origin.allocated, roots, held, bytes, held_bytes);
        if (!group || PyList_Append(groups, group)) Py_CLEAR(groups);
        Py_XDECREF(group);
    }
    return groups;
}

/* group_lost_blocks([(a type's index, its rank, whether it lacks tp_traverse), ...], all containers, the ids of int
   types). What a live container owns through memory that LSan does not scan, as cffi's callbacks do, is excused; and
   so is what a live int, a tagged pointer or a distance leads to. */
static PyObject *group_lost_blocks(PyObject *self, PyObject *args) {
    PyObject *ranks, *containers, *int_types;
    if (!PyArg_ParseTuple(args, "O!O!O!", &PyList_Type, &ranks, &PyList_Type, &containers, &PyList_Type, &int_types))
        return NULL;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(ranks); i++) {
        int index, rank, is_untraversed;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(ranks, i), "iip", &index, &rank, &is_untraversed)) return NULL;
        kinds[index].rank = rank;
        kinds[index].is_untraversed = is_untraversed;
    }
    qsort(lost, lost_count, sizeof *lost, by_first_word);
    for (int32_t i = 0; i < lost_count; i++) lost[i].root = UNCLAIMED;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(containers); i++) {
        PyObject *container = PyList_GET_ITEM(containers, i);
        if (!block_holding((uintptr_t)container)) Py_TYPE(container)->tp_traverse(container, claim_as_alive, NULL);
    }
    each_hidden_pointer(int_types, is_lost, claim_as_handle, NULL);
    find_roots();
    find_untraversed_cycles();
    PyObject *groups = list_groups();
    munmap(lost, mapped_size);
    return groups;
}

static PyMethodDef methods[] = {
    {"list_lost_blocks", list_lost_blocks, METH_VARARGS, NULL},
    {"group_lost_blocks", group_lost_blocks, METH_VARARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
