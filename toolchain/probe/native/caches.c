/* CPython's caches point to objects without owning them, and LSan would take those objects for reachable. */
#define Py_BUILD_CORE_MODULE
#include "probe.h"

#if PY_VERSION_HEX >= 0x030d0000 && !defined Py_GIL_DISABLED
#include <internal/pycore_interp.h>
#endif

void empty_interpreter_caches(void) {
    PyType_ClearCache(); /* class attributes stay in it even after their class is gone */
#if defined FUNC_VERSION_CACHE_SIZE && !defined Py_GIL_DISABLED
    /* The last function made from each `def` or `lambda`. Only the JIT looks here, and it copes with a miss. */
    struct _py_func_state *functions = &PyInterpreterState_Get()->func_state;
    memset(functions->func_version_cache, 0, sizeof functions->func_version_cache);
#endif
}
