/* A process that a dead trial leaves becomes this one's child, so that it can be found and ended. */
#include "probe.h"
#include <sys/prctl.h>

static PyObject *adopt_orphans(PyObject *self, PyObject *unused) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"adopt_orphans", adopt_orphans, METH_NOARGS, NULL}, {0}};
EXPORT_METHODS(methods)
