/* Balances each visit's references to the watched objects. A reference that is taken must be released, stored, handed
   over or returned before the visit ends, and the reverse; what is left over goes into the totals, with its place.
   The balance is not exact, so it only explains a drift that the census has measured. The GIL guards all of it. */
#include "references.h"

enum { MOST_WATCHED = 512, RECENT_WORDS = 8, MOST_BORN = 256, NURSERY = 1 << 16, MOST_TOTALS = 1 << 16 };
enum { LARGEST_SCANNED = 1 << 16, EXPLORED_FUNCTIONS = 1 << 16 };
/* Effort is counted in reads of a watched object. */
enum { EFFORT_OF_HOOK = 30, EFFORT_PER_TEST = 300000000, EFFORT_PER_IMPORT = 100000000, EFFORT_PER_FIRST_CALL = 200000 };

/* `pointers` is how many more pointers to the object there are than when `count` was read. */
typedef struct { PyObject *object; Py_ssize_t count; long pointers; } Watched;
/* `last_seen` and `raised` tell where and how the first of its visits ended. */
typedef struct { Entry entry; long visits; uint32_t python_stack; Place last_seen; int raised; } Total;

static struct {
    Watched watched[MOST_WATCHED];
    /* The compiler checks a word once, however often the next lines write it. */
    struct { const uintptr_t *address; uintptr_t value; } recent[RECENT_WORDS];
    const void *born[MOST_BORN];  /* since the project's code was last seen */
    const void *nursery[NURSERY]; /* made by Python code, and perhaps of a wanted type */
    Total totals[MOST_TOTALS];
    uintptr_t explored[EXPLORED_FUNCTIONS];
} *tables;

int is_tracking;
static int watched_count, born_count, total_count;
static size_t recent_count, nursery_count;
static long effort_left;
static PyObject *wanted_types; /* their bare names, as bytes */
/* To explore is to watch whatever the project's code meets, which explains what goes wrong only once. */
static int may_explore, is_exploring;
static long explored_count;
static int awaits_failure; /* a visit that ends before a call is made to fail owes nothing to that failure */

static Watched *watched_as(const void *object) {
    for (int i = 0; i < watched_count; i++)
        if (tables->watched[i].object == object) return &tables->watched[i];
    return NULL;
}

static Watched *add_watched(PyObject *object) {
    if (watched_count == MOST_WATCHED) return NULL;
    tables->watched[watched_count] = (Watched){object, Py_REFCNT(object), 0};
    return &tables->watched[watched_count++];
}

static int seems_an_object(const char *address) {
    if ((uintptr_t)address % 16) return 0;
    for (int header = 0; header <= 32; header += 16) {
        const Block *block = block_at((uintptr_t)address - header, 0);
        if (block && block->family == OBJECT_FAMILY && __sanitizer_get_ownership(address - header))
            return object_in_block(address - header) == (PyObject *)address;
    }
    return 0;
}

static Watched *meet(const void *value) {
    return watched_as(value) ?: is_exploring && seems_an_object(value) ? add_watched((PyObject *)value) : NULL;
}

static void enter(Thread *thread, OpenCall *visit, Entry entry) {
    for (int i = thread->pending_count; i-- > visit->first_pending && entry.amount;) {
        Entry *earlier = &thread->pending[i];
        if (earlier->object != entry.object) continue;
        if ((earlier->amount > 0) != (entry.amount > 0)) {
            long settled = labs(entry.amount) < labs(earlier->amount) ? entry.amount : -earlier->amount;
            earlier->amount += settled;
            entry.amount -= settled;
            if (!earlier->amount) memmove(earlier, earlier + 1, (--thread->pending_count - i) * sizeof entry);
        } else if (earlier->action == entry.action && !memcmp(&earlier->place, &entry.place, sizeof entry.place)) {
            earlier->amount += entry.amount;
            return;
        }
    }
    if (!entry.amount) return;
    if (thread->pending_count == MOST_PENDING) visit->is_spoilt = 1;
    else thread->pending[thread->pending_count++] = entry;
}

static void count_pointers_in(const void *block, int change) {
    size_t words = Py_MIN(__sanitizer_get_allocated_size(block), (size_t)LARGEST_SCANNED) / sizeof(uintptr_t);
    for (size_t i = 0; i < words; i++) {
        Watched *target = watched_as(untagged(((const uintptr_t *)block)[i]));
        if (target) target->pointers += change;
    }
    effort_left -= words * watched_count;
}

static int is_wanted(PyObject *object) {
    const char *name = Py_TYPE(object)->tp_name, *dot = strrchr(name, '.');
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(wanted_types); i++)
        if (!strcmp(dot ? dot + 1 : name, PyBytes_AS_STRING(PyTuple_GET_ITEM(wanted_types, i)))) return 1;
    return 0;
}

static int has_entries(const PyObject *object) {
    for (int i = 0; i < total_count; i++)
        if (tables->totals[i].entry.object == object) return 1;
    return 0;
}

/* The youngest objects are the likeliest to be passed in, so older ones give way if nothing is known against them. */
static void adopt_nursery(Py_ssize_t permanent) {
    static size_t victim;
    for (size_t i = nursery_count > NURSERY ? nursery_count - NURSERY : 0; i < nursery_count; i++) {
        const void *block = tables->nursery[i % NURSERY];
        PyObject *object = block_at((uintptr_t)block, 0)->family == OBJECT_FAMILY ? object_in_block(block) : NULL;
        if (!object || !is_wanted(object) || watched_as(object) || add_watched(object)) continue;
        Watched *old = &tables->watched[permanent + victim++ % (MOST_WATCHED - permanent)];
        if (!has_entries(old->object)) *old = (Watched){object, Py_REFCNT(object), 0};
    }
    nursery_count = 0;
}

/* What has happened since the last look was not the project's doing. */
static void start_afresh(void) {
    for (int i = 0; i < watched_count; i++) {
        tables->watched[i].count = Py_REFCNT(tables->watched[i].object);
        tables->watched[i].pointers = 0;
    }
    recent_count = born_count = 0;
    effort_left -= watched_count;
}

static int is_tracked(OpenCall *visit) {
    visit->is_spoilt |= effort_left < 0;
    return is_tracking && !visit->is_spoilt && holds_gil();
}

/* What has happened since the last look happened at the visit's last place. */
void ownership_catch_up(Thread *thread, OpenCall *visit) {
    if (!is_tracked(visit)) return;
    for (size_t i = 0; i < Py_MIN(recent_count, (size_t)RECENT_WORDS); i++) {
        __typeof__(*tables->recent) *word = &tables->recent[i];
        if (!word->address || *word->address == word->value) continue;
        Watched *old = watched_as(untagged(word->value)), *new = meet(untagged(word->value = *word->address));
        if (old) old->pointers--;
        if (new) new->pointers++;
    }
    while (born_count) count_pointers_in(tables->born[--born_count], 1);
    for (int i = 0; i < watched_count; i++) {
        Watched *watched = &tables->watched[i];
        long rise = Py_REFCNT(watched->object) - watched->count, amount = rise - watched->pointers;
        watched->count += rise;
        watched->pointers = 0;
        Action action = amount > 0 ? (rise > 0 ? TAKEN : FORGOTTEN) : (rise < 0 ? RELEASED : STORED);
        if (amount) enter(thread, visit, (Entry){watched->object, amount, action, NULL, visit->place});
    }
    effort_left -= watched_count + EFFORT_OF_HOOK;
}

static int is_local(uintptr_t address) {
    return address > (uintptr_t)&address && address < (uintptr_t)end_of_frame(own_thread->calls[0].frame);
}

void ownership_forget_words(void) { recent_count = 0; }

void ownership_note_access(OpenCall *visit, uintptr_t address) {
    if (address % sizeof address || is_local(address) || !is_tracked(visit)) return;
    if (is_exploring) meet((void *)address);
    for (size_t i = 0; i < Py_MIN(recent_count, (size_t)RECENT_WORDS); i++)
        if ((uintptr_t)tables->recent[i].address == address) return;
    tables->recent[recent_count % RECENT_WORDS].address = (uintptr_t *)address;
    tables->recent[recent_count++ % RECENT_WORDS].value = *(uintptr_t *)address;
}

static int is_first_visit(uintptr_t address) {
    uintptr_t *known = &tables->explored[mixed(0, address) % EXPLORED_FUNCTIONS], before = *known;
    return (*known = address) != before;
}

static Py_ssize_t permanent_count;

void ownership_begin_visit(Thread *thread) {
    OpenCall *visit = innermost(thread);
    visit->first_pending = thread->pending_count;
    visit->is_spoilt = 0;
    visit->lent = NULL;
    visit->is_exploring = may_explore && is_first_visit(visit->outermost) && !is_tracking;
    if (visit->is_exploring) {
        is_tracking = is_exploring = 1;
        explored_count++;
        effort_left = import_depth ? EFFORT_PER_IMPORT : EFFORT_PER_FIRST_CALL;
    }
    if (!is_tracked(visit)) return;
    if (thread->depth == 1) adopt_nursery(permanent_count);
    start_afresh();
}

static void add_to_totals(const Entry *entry, const OpenCall *visit) {
    Total *total = tables->totals + total_count;
    while (total-- > tables->totals && !is_exploring)
        if (total->entry.object == entry->object && total->entry.action == entry->action &&
            !memcmp(&total->entry.place, &entry->place, sizeof entry->place)) {
            total->entry.amount += entry->amount;
            total->visits++;
            return;
        }
    if (total_count < MOST_TOTALS && (entry->amount < 0 || !is_exploring))
        tables->totals[total_count++] =
            (Total){*entry, 1, frames_unreadable ? 0 : remember_stack(), visit->place, PyErr_Occurred() != NULL};
}

void ownership_end_visit(Thread *thread, uintptr_t result) {
    OpenCall *visit = innermost(thread), *outer = thread->depth > 1 ? visit - 1 : NULL;
    PyObject *returned = (PyObject *)result;
    ownership_catch_up(thread, visit);
    if (is_tracked(visit)) {
        if (!meet(returned) || !may_return_object(visit->outermost)) returned = NULL;
        Place place = visit->lent == returned ? visit->lent_at : (Place){{visit->outermost}};
        if (returned) enter(thread, visit, (Entry){returned, -1, RETURNED, NULL, place});
        awaits_failure &= !call_was_failed;
        for (int i = visit->first_pending; i < thread->pending_count && !awaits_failure; i++)
            if (watched_as(thread->pending[i].object)) add_to_totals(&thread->pending[i], visit);
    }
    thread->pending_count = visit->first_pending;
    if (outer && !outer->callee && is_tracked(visit) && returned)
        enter(thread, outer, (Entry){returned, 1, TAKEN, NULL, outer->place});
    if (visit->is_exploring) is_tracking = is_exploring = watched_count = 0;
}

void ownership_begin_call(OpenCall *call) {
    int is_kept = is_tracked(call - 1);
    for (int i = 0; i < REGISTER_ARGUMENTS; i++) {
        Watched *argument = is_kept ? meet((void *)call->arguments[i]) : NULL;
        call->counts[i] = argument ? argument->count : 0;
        call->replaced[i] = call->callee->replaced >> i & 1 && is_local(call->arguments[i]) ? *(PyObject **)call->arguments[i] : NULL;
    }
}

static void hand_over(PyObject *object, int is_doubtful) {
    OpenCall *call = innermost(own_thread);
    Watched *watched = watched_as(object);
    if (watched && !(is_doubtful && Py_REFCNT(object) >= watched->count))
        enter(own_thread, call - 1, (Entry){object, -1, HANDED_OVER, call->callee, call->place});
}

/* A function without a result may leave one of its arguments in the register. */
static int is_left_in_register(const OpenCall *call, PyObject *result) {
    for (int i = 0; i < REGISTER_ARGUMENTS; i++)
        if (call->arguments[i] == (uintptr_t)result && call->counts[i] >= Py_REFCNT(result)) return 1;
    return 0;
}

void ownership_end_call(Thread *thread, uintptr_t value) {
    OpenCall *call = innermost(thread), *visit = call - 1;
    PyObject *result = (PyObject *)value;
    if (!is_tracked(visit)) return;
    each_stolen_argument(call, value, hand_over);
    start_afresh();
    for (int i = 0; i < REGISTER_ARGUMENTS; i++) {
        if (!(call->callee->given >> i & 1) || !is_local(call->arguments[i])) continue; /* elsewhere, it is stored at once */
        PyObject *given = *(PyObject **)call->arguments[i];
        if (given == call->replaced[i]) continue;
        hand_over(call->replaced[i], 0);
        if (meet(given)) enter(thread, visit, (Entry){given, 1, TAKEN, call->callee, call->place});
    }
    if (call->callee->returns_no_object || !meet(result)) return;
    if (call->callee->lends) {
        visit->lent = result;
        visit->lent_at = call->place;
    } else if (call->callee->format || !is_left_in_register(call, result)) {
        enter(thread, visit, (Entry){result, 1, TAKEN, call->callee, call->place});
    }
}

static void on_malloc(void *block, const NativeFrame *unused) {
    OpenCall *last = innermost(own_thread);
    /* What keeps its context is what the project's code made, or had made. */
    if (may_explore && !last) block_at((uintptr_t)block, 0)->tag &= ~CONTEXT_MASK;
    if (!is_tracking || !holds_gil()) return;
    if (!last && wanted_types) tables->nursery[nursery_count++ % NURSERY] = block;
    else if (last && !last->callee && born_count < MOST_BORN) tables->born[born_count++] = block;
}

static void forget(Watched *dead) {
    Thread *thread = own_thread;
    for (int i = 0; thread && i < thread->pending_count; i++)
        if (thread->pending[i].object == dead->object) thread->pending[i].object = NULL;
    for (int i = is_exploring ? 0 : total_count; i--;)
        if (tables->totals[i].entry.object == dead->object) tables->totals[i] = tables->totals[--total_count];
    *dead = tables->watched[--watched_count];
}

static void on_free(const void *block) {
    if (!is_tracking || !holds_gil() || !__sanitizer_get_ownership(block)) return;
    size_t size = __sanitizer_get_allocated_size(block);
    OpenCall *last = innermost(own_thread);
    int born = born_count;
    while (born-- && tables->born[born] != block) continue;
    if (born >= 0) tables->born[born] = tables->born[--born_count];
    else if (last && !last->callee && is_tracked(last)) count_pointers_in(block, -1);
    for (int i = 0; i < RECENT_WORDS; i++)
        if ((uintptr_t)tables->recent[i].address - (uintptr_t)block < size) tables->recent[i].address = NULL;
    for (int i = watched_count; i-- > permanent_count;)
        if ((uintptr_t)tables->watched[i].object - (uintptr_t)block < size) forget(&tables->watched[i]);
}

void ownership_start(void) {
    tables = unscanned_memory(sizeof *tables);
    may_explore = 1;
    after_malloc = on_malloc;
    before_free = on_free;
}

/* start_tracking_references(the keys of pinned objects, the bare names of types whose new objects are watched too,
   whether a call will be made to fail) */
static PyObject *start_tracking_references(PyObject *self, PyObject *args) {
    PyObject *keys, *types;
    if (!PyArg_ParseTuple(args, "O!O!p", &PyList_Type, &keys, &PyTuple_Type, &types, &awaits_failure)) return NULL;
    if (PyList_GET_SIZE(keys) > MOST_WATCHED / 2) return PyErr_Format(PyExc_ValueError, "too many objects");
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(keys); i++) add_watched(object_of(PyList_GET_ITEM(keys, i)));
    permanent_count = watched_count;
    Py_XSETREF(wanted_types, PyTuple_GET_SIZE(types) ? Py_NewRef(types) : NULL);
    effort_left = EFFORT_PER_TEST;
    is_tracking = 1;
    Py_RETURN_NONE;
}

/* Gives the totals since the last call: (the object's key and type, amount, visits, action, API function, place,
   Python stack, last place, whether it raised). What exploring met may be dead by now, so it gives no types. */
static PyObject *stop_tracking_references(PyObject *self, PyObject *unused) {
    is_tracking = is_exploring = watched_count = permanent_count = nursery_count = awaits_failure = 0;
    PyObject *totals = PyList_New(total_count);
    for (int i = 0; totals && i < total_count; i++) {
        const Total *total = &tables->totals[i];
        const Entry *entry = &total->entry;
        const char *type = may_explore || !Py_REFCNT(entry->object) ? "" : Py_TYPE(entry->object)->tp_name;
        PyObject *item = Py_BuildValue("nsllisNINN", key_of(entry->object), type, entry->amount, total->visits, entry->action,
                                       entry->callee ? entry->callee->name : "", place_as_tuple(&entry->place),
                                       total->python_stack, place_as_tuple(&total->last_seen), PyBool_FromLong(total->raised));
        if (item) PyList_SET_ITEM(totals, i, item);
        else Py_CLEAR(totals);
    }
    total_count = 0;
    return totals;
}

static PyObject *watch_if_wanted(PyObject *self, PyObject *objects) {
    for (Py_ssize_t i = 0; is_tracking && wanted_types && i < PyList_GET_SIZE(objects); i++) {
        PyObject *object = PyList_GET_ITEM(objects, i);
        if (is_wanted(object) && !watched_as(object)) add_watched(object);
    }
    Py_RETURN_NONE;
}

static PyObject *stop_exploring(PyObject *self, PyObject *unused) {
    may_explore = 0;
    Py_RETURN_NONE;
}

static PyObject *explored_functions(PyObject *self, PyObject *unused) { return PyLong_FromLong(explored_count); }

static PyMethodDef methods[] = {
    {"explored_functions", explored_functions, METH_NOARGS, NULL},
    {"start_tracking_references", start_tracking_references, METH_VARARGS, NULL},
    {"stop_tracking_references", stop_tracking_references, METH_NOARGS, NULL},
    {"watch_if_wanted", watch_if_wanted, METH_O, NULL},
    {"stop_exploring", stop_exploring, METH_NOARGS, NULL},
    {0},
};
EXPORT_METHODS(methods)
