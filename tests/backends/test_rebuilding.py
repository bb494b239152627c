"""An edit compiles what it must and no more, and never leaves a stale module. The steps share one project."""

import re

from projects_support import Project

MODULE = """
    #include <Python.h>
    #include <room.h>
    #include <system.h>
    #include "generated.h"
    int second(void);
    static PyObject *numbers(PyObject *module, PyObject *unused) {
        return Py_BuildValue("iiiii", second(), ROOM, MACRO, GENERATED, SYSTEM);
    }
    static PyMethodDef functions[] = {{"numbers", numbers, METH_NOARGS, NULL}, {NULL}};
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "sample", NULL, -1, functions};
    PyMODINIT_FUNC PyInit_sample(void) { return PyModule_Create(&definition); }
"""
# Like many a generator, it does not notice that its input changed.
SETUP = """
    import os, subprocess
    from setuptools import Extension, setup
    exec(open("sizes.py").read())
    if not os.path.exists("generated.h"):
        subprocess.run("cat tests/table.py > generated.h", shell=True, check=True)
    folders = ["early", "late", {system!r}]
    module = Extension("sample", ["module.c", "out/second.c"], folders, [("MACRO", str(MACRO))])
    setup(name="sample", version="1", py_modules=[], long_description=open("README.md").read(), ext_modules=[module])
"""


def test_each_kind_of_edit(tmp_path):
    project = Project(tmp_path / "project", "tests/projects/backends/common")
    (system := tmp_path / "system.h").write_text("#define SYSTEM 1")
    for name, text in {
        "module.c": MODULE,
        "setup.py": SETUP.format(system=str(tmp_path)),
        "pyproject.toml": '[tool.uv]\nrequired-version = "==0.0.1"\n[tool.sanenv]\ntest-requires = []',
        "out/second.c": "int second(void) { return 1; }",
        "late/room.h": "#define ROOM 1",
        "sizes.py": "MACRO = 1",
        "tests/table.py": "#define GENERATED 1",
        "README.md": "one",
        "docs/guide.md": "one",
    }.items():
        project.write(name, text)

    def run(**env):
        """The module's numbers, and how many files were compiled; None if there was no build."""
        code = "import sample; print('numbers', *sample.numbers(), sep='')"
        done = project.sanenv("run", "--out", "out", "--", "python", "-c", code, env=env)
        assert done.status == 0, done
        compiled = re.search(r"compiled (\d+) file", done.stderr)
        return re.search(r"numbers(\d+)", done.stdout)[1], compiled and int(compiled[1])

    assert run() == ("11111", 2)
    project.write("docs/guide.md", "two")
    assert run() == ("11111", None)
    project.write("README.md", "two")
    assert run() == ("11111", 0)
    project.write("out/second.c", "int second(void) { return 2; }")  # in the folder that --out names
    assert run() == ("21111", 1)
    project.write("late/room.h", "#define ROOM 2")
    assert run() == ("22111", 1)
    project.write("sizes.py", "MACRO = 2")
    assert run() == ("22211", 2)
    project.write("tests/table.py", "#define GENERATED 2")
    assert run() == ("22221", 1)
    system.write_text("#define SYSTEM 2")
    assert run() == ("22222", 1)
    project.write("early/room.h", "#define ROOM 3")
    assert run() == ("23222", 2)
    assert run(SANENV_ASSERTIONS="off") == ("23222", 2)
    assert run() == ("23222", 0)
    assert run(PKG_CONFIG_PATH=str(tmp_path)) == ("23222", 2)


def test_a_file_that_cython_includes(tmp_path):
    project = Project(tmp_path, "tests/projects/backends/cython")
    project.write("sample.pyx", 'include "size.pxi"')
    project.write(
        "setup.py", "from setuptools import *\nsetup(ext_modules=[Extension('sample', ['sample.pyx'])])"
    )
    for size in (9, 8):
        project.write("size.pxi", f"size = {size}")
        run = project.sanenv("run", "--", "python", "-c", f"import sample; assert sample.size == {size}")
        assert run.status == 0, run
