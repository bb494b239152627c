"""Suites written for unittest and zope.testrunner run case by case, each under its own name."""

import os
import re
import subprocess
import sys
import textwrap

import pytest
from support import ROOT

HEADER = "import doctest, unittest\n"
FILES = {
    "tests.py": """
        class Plain(unittest.TestCase):
            def test_a(self): pass
    """,
    "testCamel.py": """
        class Camel(unittest.TestCase):
            def testB(self): pass
    """,
    "testdata.py": "raise SystemExit('a script, with no tests')",
    "test_loaded.py": """
        def double(n):
            '''
            >>> double(2)
            5
            '''
            return 2 * n
        class Base(unittest.TestCase):
            def test_c(self): self.value
        class Real(Base):
            value = 1
        class Sized(unittest.TestCase):
            @classmethod
            def setUpClass(cls): cls.limit = 2
            def __init__(self, name, size=0):
                super().__init__(name)
                self.size = size
            def test_d(self):
                with self.subTest(): self.assertLess(self.size, self.limit)
        def load_tests(loader, tests, pattern):
            sized = [Sized("test_d", size) for size in (1, 2)]
            return unittest.TestSuite([Real("test_c"), doctest.DocTestSuite(), *sized])
    """,
    "test_zope.py": """
        state = []
        class Outer:
            @classmethod
            def setUp(cls): state.append(cls.__name__)
            @classmethod
            def tearDown(cls): state.remove(cls.__name__)
        class Inner(Outer): pass
        class Wrapping(unittest.TestSuite):
            def run(self, result):
                state.append("wrapped")
                super().run(result)
                state.pop()
        class Layered(unittest.TestCase):
            layer = Inner
            def test_e(self): assert state == ["Outer", "Inner"]
        class Bare(unittest.TestCase):
            def test_f(self): assert state == []
        def in_layer(): assert state == ["Outer", "wrapped"]
        def test_suite():
            suite = Wrapping([unittest.FunctionTestCase(in_layer)])
            suite.layer = Outer
            return unittest.TestSuite([unittest.defaultTestLoader.loadTestsFromName(__name__), suite])
    """,
    "test_returning.py": """
        def test_more(): return unittest.TestSuite()
        def test_suite():
            def helper(): return unittest.TestSuite()
            assert helper
    """,
    "test_broken.py": """
        class Still(unittest.TestCase):
            def test_g(self): pass
        def test_suite(): return missing
    """,
    "pack/tests/__init__.py": """
        def load_tests(loader, tests, pattern):
            from . import check_h
            tests.addTests([loader.discover(__path__[0], pattern), loader.loadTestsFromModule(check_h)])
            return tests
    """,
    "pack/tests/check_h.py": "class H(unittest.TestCase):\n def test_h(self): pass",
    "pack/tests/test_i.py": "from . import check_h\nclass I(unittest.TestCase):\n def test_i(self): pass",
    "pack/__init__.py": "",
}
OUTCOMES = {
    "ERROR test_broken.py::test_suite",
    "FAILED test_loaded.py::load_tests::Sized.test_d[2]",
    "FAILED test_loaded.py::load_tests::double",
    "PASSED pack/tests/__init__.py::load_tests::check_h.H.test_h",
    "PASSED pack/tests/test_i.py::I::test_i",
    "PASSED testCamel.py::Camel::testB",
    "PASSED test_broken.py::Still::test_g",
    "PASSED test_loaded.py::Real::test_c",
    "PASSED test_loaded.py::load_tests::Sized.test_d",
    "PASSED test_returning.py::test_suite",
    "PASSED test_zope.py::Bare::test_f",
    "PASSED test_zope.py::Layered::test_e",
    "PASSED test_zope.py::test_suite::in_layer",
    "PASSED tests.py::Plain::test_a",
}
RUN = "import pytest, sys, toolchain.probe.pytest.suites as s; pytest.main(sys.argv[1:], [s.Suites()])"


def outcomes(folder, *args):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(HEADER + textwrap.dedent(text))
    command = [sys.executable, "-c", RUN, "-rA", "--continue-on-collection-errors", *args]
    env = {**os.environ, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True).stdout
    return set(re.findall(r"^(?:PASSED|FAILED|ERROR) \S+\.py\S*", output, re.MULTILINE)), output


@pytest.mark.quick
def test_each_case_is_run_once_under_its_name(tmp_path):
    found, output = outcomes(tmp_path)
    assert found == OUTCOMES, output
    assert "left out by load_tests or test_suite(): 1" in output


@pytest.mark.quick
def test_each_name_selects_its_test(tmp_path):
    chosen = {line for line in OUTCOMES if not line.startswith("ERROR")}
    found, output = outcomes(tmp_path, *(line.split()[1] for line in sorted(chosen)))
    assert found == chosen, output


@pytest.mark.quick
def test_a_project_with_settings_for_pytest_keeps_what_pytest_finds(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\n")
    found, output = outcomes(tmp_path)
    assert found - OUTCOMES == {"FAILED test_loaded.py::Base::test_c"}, output
    assert {line.split("::")[-1] for line in OUTCOMES - found} == {"testB", "check_h.H.test_h"}
