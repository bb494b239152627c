/* The probe's containment alone, as a module for an interpreter that has no sanitizer. */
#include "probe.h"

Exports *exports;

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_containment", .m_size = -1};

PyMODINIT_FUNC PyInit__containment(void) {
    PyObject *module = PyModule_Create(&definition);
    for (Exports *each = exports; module && each; each = each->next)
        if (PyModule_AddFunctions(module, each->methods)) Py_CLEAR(module);
    return module;
}
