"""After random edits, a rebuild gives what a fresh copy does.

Each input of these projects decides one number that they print. REBUILD_SEEDS and REBUILD_EDITS make the test longer.
"""

import os
import random
import re
import shutil
import subprocess
import sys

import pytest
from projects_support import Project

SEEDS, EDITS = int(os.environ.get("REBUILD_SEEDS", 1)), int(os.environ.get("REBUILD_EDITS", 2))

# The name of each number, with the file that sets it and that file's text.
INPUTS = {
    "source": ("part.c", "int part(void) {{ return {}; }}"),
    "header": ("late/header.h", "#define HEADER {}"),
    "feeder": ("feeder.c", "int feeder(void) {{ return {}; }}"),
    "once": ("once.def", "{}"),
    "timed": ("timed.def", "{}"),
    "plain": ("pkg/plain.py", "VALUE = {}"),
    "helper": ("support/support.py", "VALUE = {}"),
    "manual": ("docs/guide.md", "{}"),
}
CYTHON_INPUTS = {
    "pyx": ("pkg/fast.pyx", "include 'size.pxi'\nVALUE = {}"),
    "pxi": ("pkg/size.pxi", "SIZE = {}"),
}
# Files that come and go.
OPTIONAL = {
    "joined": ("parts/more.def", "{}"),
    "shipped": ("pkg/test_new.py", "VALUE = {}"),
    "hiding": ("early/header.h", "#define HEADER {}"),
}

GENERATOR = """
import glob, os, re
os.chdir(os.path.dirname(os.path.abspath(__file__)))
if not os.path.exists("once.h"):
    joined = sum(int(open(name).read()) for name in glob.glob("parts/*.def"))
    fed = re.search(r"return (\\d+)", open("feeder.c").read())[1]
    open("once.h", "w").write(f"#define MADE {open('once.def').read()}, {joined}, {fed}\\n")
if not os.path.exists("timed.h") or %s:
    open("timed.h", "w").write(f"#define TIMED {open('timed.def').read()}\\n")
"""
IS_OLDER = 'os.path.getmtime("timed.h") < os.path.getmtime("timed.def")'
MODULE = """
    #include <Python.h>
    #include <header.h>
    #include "once.h"
    #include "timed.h"
    int part(void);
    static PyObject *numbers(PyObject *module, PyObject *unused) {
        return Py_BuildValue("iiiiii", part(), HEADER, MADE, TIMED);
    }
    static PyMethodDef functions[] = {{"numbers", numbers, METH_NOARGS, NULL}, {NULL}};
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "sample", NULL, -1, functions};
    PyMODINIT_FUNC PyInit_sample(void) { return PyModule_Create(&definition); }
"""
SETUP = """
import os, runpy
from setuptools import Extension, setup
runpy.run_path("generate.py")
modules = [Extension("sample", ["sample.c", "part.c", "feeder.c"], ["early", "late"])]
if os.path.exists("pkg/fast.pyx"):
    modules.append(Extension("pkg.fast", ["pkg/fast.c" if os.path.exists("pkg/fast.c") else "pkg/fast.pyx"]))
setup(packages=["pkg"], ext_modules=modules)
"""
MESON = """
    project('sample', 'c')
    python = import('python').find_installation(pure: false)
    run_command(python, 'generate.py', check: true)
    folders = include_directories('early', 'late')
    python.extension_module('sample', 'sample.c', 'part.c', 'feeder.c', include_directories: folders, install: true)
    install_subdir('pkg', install_dir: python.get_install_dir())
"""
BUILD_SYSTEMS = {
    "setuptools": 'requires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"',
    "cython": 'requires = ["setuptools", "cython"]\nbuild-backend = "setuptools.build_meta"',
    "meson": 'requires = ["meson-python", "ninja"]\nbuild-backend = "mesonpy"',
}
SHOW = """
import importlib, sample
def value(module, name="VALUE"):
    try: return getattr(importlib.import_module(module), name)
    except ModuleNotFoundError: return 0
more = value("pkg.plain"), value("support"), value("pkg.test_new"), value("pkg.fast"), value("pkg.fast", "SIZE")
print("numbers", *sample.numbers(), *more)
"""
SHOWN = ("source", "header", "once", "joined", "feeder", "timed", "plain", "helper", "shipped", "pyx", "pxi")


class Sample(Project):
    def __init__(self, folder, kind, keeps_output):
        self.folder, self.values, self.keeps_output = folder, {}, keeps_output
        self.inputs = INPUTS | (CYTHON_INPUTS if kind == "cython" else {})
        for name, text in {
            "pyproject.toml": f'[project]\nname = "sample"\nversion = "1"\n[build-system]\n{BUILD_SYSTEMS[kind]}',
            "meson.build" if kind == "meson" else "setup.py": MESON if kind == "meson" else SETUP,
            "generate.py": GENERATOR % (IS_OLDER if keeps_output else False),
            "sample.c": MODULE,
            "requirements-test.txt": "./support",
            "support/setup.py": "import setuptools; setuptools.setup(name='support', version='1')",
            "pkg/__init__.py": "",
            "early/.keep": "",
            "parts/.keep": "",
        }.items():
            self.write(name, text)
        for name in self.inputs:
            self.change(name, 1)
        self.generate()

    def change(self, name, value):
        file, text = (self.inputs | OPTIONAL)[name]
        if name in OPTIONAL and self.values.pop(name, None):
            (self.folder / file).unlink()
        else:
            self.write(file, text.format(value))
            self.values[name] = value

    def generate(self):
        """As the user's own build does."""
        if self.keeps_output:
            subprocess.run([sys.executable, self.folder / "generate.py"], check=True)
            (self.folder / "once.h").unlink()

    def expected(self):
        values = self.values | {"header": self.values.get("hiding", self.values["header"])}
        return [values.get(name, 0) for name in SHOWN]

    def numbers(self):
        run = self.sanenv("run", "--", "python", "-I", "-c", SHOW)
        assert run.status == 0, run
        return list(map(int, re.search("numbers (.*)", run.stdout)[1].split()))


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", BUILD_SYSTEMS)
def test_a_rebuild_gives_what_a_fresh_copy_does(tmp_path, kind, seed):
    chance = random.Random(f"{kind} {seed}")
    sample = Sample(tmp_path / "edited", kind, keeps_output=(seed + (kind == "setuptools")) % 2)
    names, edits, waiting = [*sample.inputs, *OPTIONAL], [], []
    assert sample.numbers() == sample.expected()
    for value in range(2, 2 + EDITS):
        waiting = waiting or chance.sample(names, len(names))  # so that a long test edits everything
        edits.append([waiting.pop(), *chance.sample(names, chance.random() < 0.2)])
        for name in edits[-1]:
            sample.change(name, value)
        if chance.random() < 0.3:
            sample.generate()
        assert sample.numbers() == sample.expected(), edits
    rebuilt = sample.expected()
    sample.folder = shutil.copytree(sample.folder, tmp_path / "fresh")
    assert sample.numbers() == rebuilt, edits
