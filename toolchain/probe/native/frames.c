/* Reads Python's call stack without running Python, and gives each distinct stack a number.
   Only this file, its header, caches.c and free_lists.c know the interpreter's private structures. */
#include "frames.h"

/* The last chunk of frames that a thread gave up, which it keeps since 3.13.13 and 3.14.4. */
#if PY_VERSION_HEX >= 0x030f00a8 || (PY_MINOR_VERSION == 14 && PY_MICRO_VERSION >= 4) || \
    (PY_MINOR_VERSION == 13 && PY_MICRO_VERSION >= 13)
#define SPARE_CHUNK(thread) ((thread)->datastack_cached_chunk)
#else
#define SPARE_CHUNK(thread) NULL
#endif

enum {
    REMEMBERED_DEPTH = 6,
    LIVE_DEPTH = 100,
    /* Finding a line takes time in proportion to its offset, which adds up in a huge module body. */
    FARTHEST_OFFSET = 8192,
    MOST_ENTRIES = 1 << 22,
};

/* Maps 64-bit hashes to numbers. Readers take no lock: a table that fills up is copied, and never freed. */
typedef struct { uint64_t hash; uint32_t number; } __attribute__((packed, aligned(4))) Entry;
typedef struct { uint32_t mask, count; Entry entries[]; } Table;
typedef struct { const char *code; int line; } Site;

static Table *stack_numbers, *site_numbers, *code_texts;
static uint32_t (*stacks)[REMEMBERED_DEPTH];
static Site *sites;
static Text names;
static char writing;

static Table *new_table(uint32_t size) {
    Table *table = map_memory(sizeof(Table) + size * sizeof(Entry));
    if (table) table->mask = size - 1;
    return table;
}

/* The number is read once: an empty slot may be filled for another hash at any moment. */
static inline Entry *find(Table *table, uint64_t hash, uint32_t *number) {
    for (uint32_t i = hash >> 32;; i++) {
        Entry *entry = &table->entries[i & table->mask];
        if (!(*number = __atomic_load_n(&entry->number, __ATOMIC_ACQUIRE)) || entry->hash == hash) return entry;
    }
}

static inline Entry *slot(Table *table, uint64_t hash) { return find(table, hash, &(uint32_t){0}); } /* for the writer */

static uint32_t insert(Table **home, uint64_t hash, uint32_t number) {
    Table *table = *home;
    if (table->count > table->mask / 2) {
        Table *larger = new_table((table->mask + 1) * 2);
        if (!larger) return 0;
        for (uint32_t i = 0; i <= table->mask; i++)
            if (table->entries[i].number) *slot(larger, table->entries[i].hash) = table->entries[i];
        larger->count = table->count;
        __atomic_store_n(home, table = larger, __ATOMIC_RELEASE);
    }
    Entry *entry = slot(table, hash);
    entry->hash = hash;
    __atomic_store_n(&entry->number, number, __ATOMIC_RELEASE);
    table->count++;
    return number;
}

int frames_start(void) {
    stack_numbers = new_table(1 << 14);
    site_numbers = new_table(1 << 14);
    code_texts = new_table(1 << 12);
    stacks = map_memory(MOST_ENTRIES * sizeof *stacks);
    sites = map_memory(MOST_ENTRIES * sizeof *sites);
    names.start = map_memory(1 << 28);
    names.at = names.start + 1; /* number 0 means "none" */
    names.end = names.start + (1 << 28) - 1;
    return stack_numbers && site_numbers && code_texts && stacks && sites && names.start;
}

void frames_after_fork(void) { writing = 0; }

/* A dead code object's address can be reused, so the address alone does not identify it. */
static inline uint64_t code_identity(PyCodeObject *code) {
    return (uintptr_t)code + ((uintptr_t)code->co_name << 13) + ((uint64_t)code->co_firstlineno << 47);
}

static inline uint64_t site_identity(Frame *frame) {
    return code_identity(CODE(frame)) + OFFSET(frame) * 0xff51afd7ed558ccdu;
}

static inline Frame *visible(Frame *frame) {
    while (frame && HIDDEN(frame)) frame = CALLER(frame);
    return frame;
}

static void put_code(Text *text, PyCodeObject *code) {
    put_string(text, NAME(code));
    put(text, ",");
    put_string(text, code->co_filename);
}

static uint32_t remember_site(Frame *frame) {
    uint64_t site_hash = mixed(0, site_identity(frame)), code_hash = mixed(0, code_identity(CODE(frame)));
    uint32_t number = slot(site_numbers, site_hash)->number;
    if (number || site_numbers->count + 1 >= MOST_ENTRIES || names.end - names.at < 1 << 15) return number;
    uint32_t text = slot(code_texts, code_hash)->number;
    if (!text) {
        text = names.at - names.start;
        put_code(&names, CODE(frame));
        names.at++;
        insert(&code_texts, code_hash, text);
    }
    number = site_numbers->count + 1;
    int offset = OFFSET(frame);
    sites[number] = (Site){names.start + text, offset < FARTHEST_OFFSET ? PyCode_Addr2Line(CODE(frame), offset) : 0};
    return insert(&site_numbers, site_hash, number);
}

/* A thread's own frames stand still while it runs native code, so this needs no GIL. */
uint32_t remember_stack(void) {
    PyThreadState *thread = PyGILState_GetThisThreadState();
    if (!thread) return 0;
    Frame *top = visible(TOP(thread)), *frame = top;
    if (!top) return 0;
    /* This runs for every malloc and free, so of the callers it reads nothing but where they stand. */
    uint64_t hash = site_identity(top);
    for (int i = 1; i < REMEMBERED_DEPTH && (frame = CALLER(frame)); i++) hash = hash * 0x100000001b3u + POSITION(frame);
    hash = mixed(0, hash);
    uint32_t number;
    find(__atomic_load_n(&stack_numbers, __ATOMIC_ACQUIRE), hash, &number);
    if (number || __atomic_test_and_set(&writing, __ATOMIC_ACQUIRE)) return number;
    if (!(number = slot(stack_numbers, hash)->number) && stack_numbers->count + 1 < MOST_ENTRIES) {
        number = stack_numbers->count + 1;
        frame = top;
        for (int i = 0, kept = 0; i < REMEMBERED_DEPTH && frame; i++, frame = CALLER(frame))
            if (!HIDDEN(frame)) stacks[number][kept++] = remember_site(frame);
        number = insert(&stack_numbers, hash, number);
    }
    __atomic_clear(&writing, __ATOMIC_RELEASE);
    return number;
}

enum { OTHER_FILE, HELPER_FILE, DISPATCHER_FILE };
enum { MOST_FRAMES_SEARCHED = 16, FILE_SLOTS = 1 << 14, MOST_PROBES = 4 };

volatile int frames_unreadable;
static PyObject *dispatcher_prefixes, *helper_prefixes;
static PyInterpreterState *runner_interpreter;
/* A name's address is inverted, or LSan would follow it. */
static struct { uintptr_t hidden_name; int kind; } files[FILE_SLOTS + MOST_PROBES];

void name_runner(PyObject *dispatchers, PyObject *helpers) {
    dispatcher_prefixes = Py_NewRef(dispatchers);
    helper_prefixes = Py_NewRef(helpers);
    runner_interpreter = PyInterpreterState_Get();
}

static int starts_with_any(PyObject *name, PyObject *prefixes) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(prefixes); i++)
        if (PyUnicode_Tailmatch(name, PyTuple_GET_ITEM(prefixes, i), 0, PY_SSIZE_T_MAX, -1) > 0) return 1;
    return 0;
}

static inline int kind_of_file(PyObject *name) {
    __typeof__(*files) *known = &files[(mixed(0, (uintptr_t)name) >> 32) % FILE_SLOTS];
    for (int i = 0; i < MOST_PROBES && known->hidden_name && known->hidden_name != ~(uintptr_t)name; i++) known++;
    if (known->hidden_name != ~(uintptr_t)name) {
        known->hidden_name = ~(uintptr_t)name;
        known->kind = starts_with_any(name, dispatcher_prefixes) ? DISPATCHER_FILE
                      : starts_with_any(name, helper_prefixes)   ? HELPER_FILE
                                                                 : OTHER_FILE;
        if (known->kind != OTHER_FILE) Py_INCREF(name); /* so that no other name gets its address */
    }
    return known->kind;
}

/* Whether only helpers have been called since the test runner last dispatched a hook or a message. */
int runner_is_running(void) {
#if PY_VERSION_HEX >= 0x030d0000
    PyThreadState *thread = PyThreadState_GetUnchecked();
#else
    PyThreadState *thread = _PyThreadState_UncheckedGet();
#endif
    Frame *frame = thread && thread->interp == runner_interpreter ? TOP(thread) : NULL;
    for (int i = 0; i < MOST_FRAMES_SEARCHED && (frame = visible(frame)); i++, frame = CALLER(frame)) {
        int kind = kind_of_file(CODE(frame)->co_filename);
        if (kind != HELPER_FILE) return kind == DISPATCHER_FILE;
    }
    return 0;
}

static void put_line(Text *text, int line) {
    put(text, ",");
    put_number(text, line);
    put(text, "]");
}

/* Both kinds of stack are written as [[function, file, line], ...]. */
void put_remembered_stack(Text *text, uint32_t stack) {
    put(text, "[");
    for (int i = 0; stack && i < REMEMBERED_DEPTH && stacks[stack][i]; i++) {
        put(text, i ? ",[" : "[");
        put(text, sites[stacks[stack][i]].code);
        put_line(text, sites[stacks[stack][i]].line);
    }
    put(text, "]");
}

void put_live_stack(Text *text, PyThreadState *thread) {
    put(text, "[");
    Frame *frame = thread ? TOP(thread) : NULL;
    for (int i = 0; i < LIVE_DEPTH && (frame = visible(frame)); i++, frame = CALLER(frame)) {
        put(text, i ? ",[" : "[");
        put_code(text, CODE(frame));
        put_line(text, PyCode_Addr2Line(CODE(frame), OFFSET(frame)));
    }
    put(text, "]");
}

#if PY_VERSION_HEX >= 0x030b0000
static PyObject **top_of(_PyStackChunk *chunk, PyThreadState *thread) {
    return chunk == thread->datastack_chunk ? thread->datastack_top : chunk->data + chunk->top;
}
#endif

/* Without pymalloc the frames are in heap blocks, where the locals of finished calls would hide leaks. */
void erase_finished_frames(PyObject **containers, size_t count) {
#if PY_VERSION_HEX < 0x030b0000
    for (size_t i = 0; i < count; i++) { /* each function keeps the frame of its last call for the next */
        PyCodeObject *code = PyFunction_Check(containers[i]) ? (void *)PyFunction_GET_CODE(containers[i]) : NULL;
        Frame *kept = code ? code->co_zombieframe : NULL;
        if (kept) memset(kept->f_valuestack, 0, code->co_stacksize * sizeof(PyObject *));
    }
#else
    PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    for (; thread; thread = PyThreadState_Next(thread)) {
        for (_PyStackChunk *chunk = thread->datastack_chunk; chunk; chunk = chunk->previous)
            memset(top_of(chunk, thread), 0, (char *)chunk + chunk->size - (char *)top_of(chunk, thread));
        _PyStackChunk *spare = SPARE_CHUNK(thread);
        if (spare) memset(spare->data, 0, (char *)spare + spare->size - (char *)spare->data);
    }
#endif
}

/* With pymalloc they are in mapped memory, which LSan does not scan. */
void each_frame_memory(void (*visit)(const void *, size_t)) {
#if PY_VERSION_HEX >= 0x030b0000
    for (PyInterpreterState *state = PyInterpreterState_Head(); state; state = PyInterpreterState_Next(state))
        for (PyThreadState *thread = PyInterpreterState_ThreadHead(state); thread; thread = PyThreadState_Next(thread))
            for (_PyStackChunk *chunk = thread->datastack_chunk; chunk; chunk = chunk->previous) {
                PyObject **top = top_of(chunk, thread);
                if (top > chunk->data) visit(chunk->data, (char *)top - (char *)chunk->data);
            }
#endif
}
