/* One small parser with a choice of missing DECREFs. Each can lose objects that were made at several lines. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

enum { AFTER_TRAILING = 1, AFTER_APPEND = 2, IN_CUT_LIST = 4, IN_CUT_PAIR = 8, DEEPEST = 20 };
typedef struct { const char *at, *end; int faults; } Input;

static PyObject *value(Input *input, int depth);

static PyObject *refuse(void) { return PyErr_Format(PyExc_ValueError, "refused"); }

static PyObject *list(Input *input, int depth) {
    PyObject *items = PyList_New(0);
    while (items && (input->at == input->end || *input->at != ']')) {
        PyObject *item = value(input, depth + 1);
        if (!item) {
            if (!(input->faults & IN_CUT_LIST)) Py_DECREF(items);
            return NULL;
        }
        PyList_Append(items, item);
        if (!(input->faults & AFTER_APPEND)) Py_DECREF(item);
    }
    input->at++;
    return items;
}

static PyObject *pair(Input *input, int depth) {
    PyObject *both = PyTuple_New(2);
    for (int i = 0; both && i < 2; i++) {
        PyObject *item = value(input, depth + 1);
        if (!item) {
            if (!(input->faults & IN_CUT_PAIR)) Py_DECREF(both);
            return NULL;
        }
        PyTuple_SET_ITEM(both, i, item);
    }
    return both;
}

static PyObject *real(void) { return PyFloat_FromDouble(1.5); }
static PyObject *word(void) { return PyUnicode_FromString("word"); }
static PyObject *blob(void) { return PyBytes_FromString("blob"); }

static PyObject *value(Input *input, int depth) {
    if (input->at == input->end || depth > DEEPEST) return refuse();
    switch (*input->at++) {
    case '[': return list(input, depth);
    case '(': return pair(input, depth);
    case 'r': return real();
    case 'w': return word();
    case 'b': return blob();
    case 'n': Py_RETURN_NONE;
    default: return refuse();
    }
}

static PyObject *parse(PyObject *module, PyObject *args) {
    Input input;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#i", &input.at, &size, &input.faults)) return NULL;
    input.end = input.at + size;
    PyObject *result = value(&input, 0);
    if (!result || input.at == input.end) return result;
    if (!(input.faults & AFTER_TRAILING)) Py_DECREF(result);
    return refuse();
}

static PyMethodDef methods[] = {{"parse", parse, METH_VARARGS}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "nest", NULL, -1, methods};

PyMODINIT_FUNC PyInit_nest(void) { return PyModule_Create(&definition); }
