"""An edit that only the compiler sees goes without the back end; any other takes it. Neither leaves a stale module."""

import base64
import csv
import hashlib
import re
from pathlib import Path

import pytest
from projects_support import Project, need_recipe, wait_for

MODULE = """
    #include <Python.h>
    #include "shared.h"
    int part(void);
    static PyObject *numbers(PyObject *module, PyObject *unused) {{ return Py_BuildValue("ii", part(), SHARED); }}
    static PyMethodDef functions[] = {{{{"numbers", numbers, METH_NOARGS, NULL}}, {{NULL}}}};
    static struct PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{0}", NULL, -1, functions}};
    PyMODINIT_FUNC PyInit_{0}(void) {{ return PyModule_Create(&definition); }}
"""
SETUP = """
import os, shutil, subprocess, sys
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

def sh(line): subprocess.run(line, shell=True, check=True)
one, two, more = Extension("one", ["one.c", "part.c"]), Extension("two", ["two.c", "other.c"]), {{}}
{before}

class Build(build_ext):
    def run(self):
        super().run()
        module = self.get_ext_fullpath("one")
        {after}

setup(name="sample", version="1", py_modules=[], ext_modules=[one, two], cmdclass={{"build_ext": Build}}, **more)
"""
SHOW = "import one, two; print('numbers', *one.numbers(), *two.numbers(), sep=''); print('at', one.__file__)"


class Sample(Project):
    def __init__(self, folder, before="", after="pass"):
        super().__init__(folder, "tests/projects/backends/common")
        self.write("setup.py", SETUP.format(before=before, after=after))
        self.write("pyproject.toml", "[tool.sanenv]\ntest-requires = []")
        self.write("shared.h", "#define SHARED 1")
        self.write("other.c", "int part(void) { return 1; }")
        for name in ("one", "two"):
            self.write(f"{name}.c", MODULE.format(name))
        self.set_part(1)

    def set_part(self, value, head=""):
        self.write("part.c", f"{head}\nint part(void) {{ return {value}; }}\n")

    def run(self, code=SHOW, **env):
        """The modules' numbers, and whether the back end ran."""
        self.last = self.sanenv("run", "--", "python", "-c", code, env=env)
        assert self.last.status == 0, self.last
        return re.search(r"numbers(\d+)", self.last.stdout)[1], "building the project" in self.last.stderr

    @property
    def module(self):
        return Path(re.search(r"(?m)^at (.*)", self.last.stdout)[1])


@pytest.mark.parametrize("recipe", ["asan", "asan-clang"])
def test_edits_of_sources_and_headers_go_without_the_back_end(tmp_path, recipe):
    need_recipe(recipe)
    sample = Sample(tmp_path / "a project", before="os.environ['CPATH'] = 'found by variable'")
    sample.write("pyproject.toml", f"[tool.sanenv]\ntest-requires = []\nrecipe = '{recipe}'")
    sample.write("found by variable/late.h", "#define LATE 3")
    assert sample.run() == ("1111", True)
    sample.set_part(2)
    assert sample.run() == ("2111", False)
    assert "compiled 1 file\n" in sample.last.stderr
    sample.write("shared.h", "#define SHARED 2")
    assert sample.run() == ("2212", False)
    assert "compiled 2 files\n" in sample.last.stderr
    sample.set_part("LATE", "#include <late.h>")
    assert sample.run() == ("3212", False)
    sample.write("found by variable/late.h", "#define LATE 4")  # which no build of the back end has read
    assert sample.run() == ("4212", False)

    content = sample.module.read_bytes()
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    listing = (sample.module.parent / "sample-1.dist-info/RECORD").read_text().splitlines()
    assert [sample.module.name, f"sha256={digest}", str(len(content))] in csv.reader(listing)
    assert sample.run() == ("4212", False)
    assert "compil" not in sample.last.stderr
    # A new venv must not be filled from the wheel of before the edits.
    assert sample.run(SANENV_TEST_REQUIRES="iniconfig") == ("4212", True)


def test_a_replayed_module_is_instrumented_and_a_bad_edit_is_the_builds_to_report(tmp_path):
    sample = Sample(tmp_path)
    sample.write("test_one.py", "import one\ndef test_one(): one.numbers()")
    assert sample.test().status == 0
    sample.set_part("((volatile char *)calloc(1, 1))[1]", "#include <stdlib.h>")
    found = sample.test()
    assert "building the project" not in found.stderr
    assert (found.finding("part")["kind"], found.finding("part")["line"]) == ("heap-buffer-overflow", 2)
    sample.set_part("misspelt")
    for _ in range(2):
        broken = sample.test()
        assert broken.status == 3 and "misspelt" in broken.stderr, broken
    sample.set_part(2)
    assert sample.run() == ("2111", True)
    sample.set_part(3)
    assert sample.run() == ("3111", False)
    sample.set_part(4, "#ifndef NDEBUG\n#error no assertions here\n#endif")
    assert sample.run() == ("4111", True)
    assert "built without assertions" in sample.last.notes


def test_a_replay_that_is_killed_leaves_nothing_stale(tmp_path):
    sample = Sample(tmp_path / "project")
    assert sample.run() == ("1111", True)
    journal = next(parent for parent in sample.module.parents if parent.name == "venv").with_name("work")
    journal /= "record/journal"
    started = journal.read_text().count("started")
    slow = "".join(f"int slow{n}(int *p) {{ return p[{n}] * p[0] << p[1]; }}\n" for n in range(1500))
    sample.set_part(2, slow)
    with sample.start("run", "--", "true", env={"CCACHE_DIR": str(tmp_path / "ccache")}) as process:
        wait_for(lambda: journal.read_text().count("started") > started)
        process.kill()
    sample.set_part(3)
    assert sample.run() == ("3111", True)


DIGIT = "grep -o 'return [0-9]' part.c | cut -c8"
UNUSUAL = {
    "a script reads the source": {"before": f"""sh("echo '#define SHARED' $({DIGIT}) > shared.h")"""},
    "a program is made from it": {
        "before": """sh("echo 'int part(void); int main(void) { return part(); }' > main.c && $CC -c part.c -o p.o && "
   "$CC main.c p.o -o tool && { ./tool; echo '#define SHARED' $? > shared.h; }")"""
    },
    "an archive holds it": {
        "before": """sh("$CC -fPIC -c part.c -o p.o && rm -f libp.a && ar rcs libp.a p.o && $CC -shared p.o -o p.so")
two.sources, two.extra_objects = ["two.c"], ["libp.a"]"""
    },
    "it is compiled in two ways": {
        "before": "two.sources, two.define_macros = ['two.c', 'part.c'], [('SECOND', '1')]"
    },
    "the module is changed after linking": {"after": "sh(f'objcopy --add-section .extra=setup.py {module}')"},
    "the objects are removed": {"after": "shutil.rmtree(self.build_temp)"},
    "the build loads the module": {
        "after": """sh(f"cd {self.build_lib} && {sys.executable} -c 'import one; print(one.numbers()[0])' > made")"""
    },
}
AFTER_THE_EDIT = {
    "a script reads the source": "2212",
    "a program is made from it": "2212",
    "an archive holds it": "2121",
    "it is compiled in two ways": "2121",
}


@pytest.mark.parametrize("case", UNUSUAL)
def test_an_unusual_build_is_run_again(tmp_path, case):
    sample = Sample(tmp_path, **UNUSUAL[case])
    assert sample.run() == ("1111", True)
    sample.set_part(2)
    assert sample.run() == (AFTER_THE_EDIT.get(case, "2111"), True)


def test_a_generator_that_goes_by_timestamps(tmp_path):
    make = f"echo '#define SHARED' $({DIGIT}) '// Do not edit' > shared.h"
    sample = Sample(tmp_path, before=f'sh("if [ part.c -nt shared.h ]; then {make}; fi")')
    sample.write("shared.h", "#define SHARED 1 // Do not edit")
    assert sample.run() == ("1111", True)
    sample.set_part(2)
    assert sample.run() == ("2212", True)


def test_an_optional_module_that_an_edit_mends(tmp_path):
    sample = Sample(tmp_path, before="two.optional = True")
    sample.write("other.c", '#include "shared.h"\nint part(void) { return NEEDED; }')
    assert sample.run("print('numbers0'); import one") == ("0", True)
    sample.write("shared.h", "#define SHARED 1\n#define NEEDED 2")
    assert sample.run() == ("1121", True)


def test_a_project_built_by_cmake(tmp_path):
    project = Project(tmp_path, "tests/projects/backends/common")
    Project(tmp_path, "tests/projects/backends/cmake")
    assert project.test().status == 1
    project.edit("sum.c", "index <= count", "index < count")
    mended = project.test()
    assert mended.status == 0 and "building the project" not in mended.stderr, mended
    project.edit("CMakeLists.txt", "enable_testing()", "enable_testing() # edited")
    rebuilt = project.test()
    assert rebuilt.status == 0 and "building the project" in rebuilt.stderr, rebuilt
