"""A folder of releases that stands in for a package index."""

import io
import subprocess
import tarfile
import zipfile

from projects_support import default_prefix
from support import need

MODULE = """
#include <Python.h>
static char *volatile last;
static PyObject *work(PyObject *self, PyObject *unused) {
    last = malloc(24);
    CLEAN_UP;
    last = NULL;
    Py_RETURN_NONE;
}
static PyMethodDef methods[] = {{"work", work, METH_NOARGS, NULL}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "NAME", .m_methods = methods};
PyMODINIT_FUNC PyInit_NAME(void) { return PyModuleDef_Init(&module); }
"""
PYPROJECT = """
[build-system]
requires = ["setuptools>=74.1"]
build-backend = "setuptools.build_meta"
[project]
name = "NAME"
version = "VERSION"
[tool.setuptools]
py-modules = []
ext-modules = [{ name = "NAME", sources = ["NAME.c"] }]
"""
CORRECT, LEAKING, BROKEN = "free(last)", "", "no C at all"


def source_of(name, clean_up):
    return MODULE.replace("NAME", name).replace("CLEAN_UP", clean_up)


def metadata(name, version):
    return f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n"


def add_sdist(index, name, version, clean_up):
    files = {
        "pyproject.toml": PYPROJECT.replace("NAME", name).replace("VERSION", version),
        f"{name}.c": source_of(name, clean_up),
        "PKG-INFO": metadata(name, version),
    }
    with tarfile.open(index / f"{name}-{version}.tar.gz", "w:gz") as archive:
        for file, text in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{file}")
            member.size, member.mtime = len(text), 1_700_000_000
            archive.addfile(member, io.BytesIO(text.encode()))


def add_wheels(index, *releases):
    """Correct ones, built with no sanitizer."""
    include = next(default_prefix().glob("include/python3*"))
    for name, version in releases:
        command = [need("gcc", "cc"), "-shared", "-fPIC", f"-I{include}", "-xc", "-", "-o", index / "module"]
        subprocess.run(command, input=source_of(name, CORRECT), text=True, check=True)
        info = f"{name}-{version}.dist-info"
        files = {
            f"{name}.so": (index / "module").read_bytes(),
            f"{info}/METADATA": metadata(name, version),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in (*files, f"{info}/RECORD"))
        with zipfile.ZipFile(index / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for file, content in files.items():
                wheel.writestr(file, content)
        (index / "module").unlink()
