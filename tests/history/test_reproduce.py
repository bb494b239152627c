"""`reproduce`, for findings that come with no script."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from projects_support import Project

from toolchain.checks.calls.unwrapping import unwrap
from toolchain.jobs.reproducing.stock import on_stock
from toolchain.jobs.rerun import open_case
from toolchain.output.issue import without_local_paths

MORE = r"""
static int steps;

/* On the third step after a reset, it writes to the given file and dies. */
static PyObject *advance(PyObject *self, PyObject *path) {
    if (steps && ++steps > 3) {
        FILE *file = fopen(PyUnicode_AsUTF8(path), "r+");
        if (file) fputs("overwritten", file), fclose(file);
        *(volatile int *)(intptr_t)(steps * 4) = 1;
    }
    Py_RETURN_NONE;
}

static PyObject *reset(PyObject *self, PyObject *unused) {
    steps = 1;
    Py_RETURN_NONE;
}

static PyObject *describe(PyObject *self, PyObject *item) {
    char *volatile room = malloc(16);
    PyObject *text = PyObject_Repr(item);
    if (!text) return NULL;
    free(room);
    return text;
}

static PyMethodDef methods[] = {
    {"advance", advance, METH_O, NULL}, {"reset", reset, METH_NOARGS, NULL}, {"describe", describe, METH_O, NULL},
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("reproduce") / "stock", "history")
    project.edit("stock.c", "static PyMethodDef methods[] = {\n", MORE)
    project.victim = project.folder.with_name("victim.txt")
    project.write(
        "tests/test_more.py",
        f"""
        import stock
        def test_describe(): stock.describe(12345)
        def test_steps():
            stock.reset()
            for number in range(30):
                stock.pair(number)
                if number % 10 == 9:
                    stock.advance({str(project.victim)!r})
        """,
    )
    project.run = project.test("--error-paths")
    return project


def reproduce(project, function, *args):
    return project.sanenv("reproduce", project.run.finding(function)["id"], *args)


def statements(script):
    return [line for line in script.splitlines() if line and not line.startswith(("#", "import "))]


def test_an_error_path_gets_an_argument_that_raises(project):
    done = reproduce(project, "describe")
    assert done.status == 0 and "def __repr__" in done.stdout and "raise ValueError" in done.stdout, done
    project.write("script.py", done.stdout)
    alone = project.sanenv("run", "--out", project.folder / "alone", "--", "python", "script.py")
    assert alone.status == 1 and "leak in describe" in alone.stdout, alone


def test_what_takes_running_out_of_memory_gets_the_reason_and_the_rerun_line(project):
    done = reproduce(project, "wrap")
    assert (done.status, done.stdout) == (3, "")
    assert "running out of memory" in done.stderr and project.run.finding("wrap")["reproduce"] in done.stderr


def test_a_report_has_the_shrunk_calls_and_what_they_do_contained_on_a_stock_interpreter(project):
    done = reproduce(project, "advance", "--format", "issue")
    script = done.stdout.partition("```python\n")[2].partition("```")[0]
    script = re.sub(r"advance\('[^']*'\)", "advance(PATH)", script)  # a long one is shrunk too
    assert statements(script) == ["stock.reset()", *["stock.advance(PATH)"] * 3], done
    assert "with an ordinary build, the script dies of SIGSEGV" in done.stdout
    assert "- stock 1\n" in done.stdout and "advance  stock.c:" in done.stdout
    assert str(project.folder.parent) not in done.stdout

    project.victim.write_text("mine")
    case = open_case(project.run.finding("advance")["id"], project.folder, None)
    assert "SIGSEGV" in on_stock(case, script.replace("PATH", repr(str(project.victim))))
    assert project.victim.read_text() == "mine"


@pytest.mark.quick
@given(st.sampled_from(["", " ", "'", "(", "=", "at `"]), st.sampled_from(["", " x", "'", ":12", ")"]))
def test_no_path_of_this_machine_stays(tmp_path, before, after):
    root = tmp_path / "a project"
    for path, wanted in ((root / "src/a.c", "src/a.c"), (tmp_path / "data/b.bin", ".../b.bin"), (root, ".")):
        assert without_local_paths(f"{before}{path}{after}", [str(root)]) == f"{before}{wanted}{after}"
    kept = f"{before}/dev/null a/b/c https://example.org/usr/x /no-such-folder/key /* a / b */"
    assert without_local_paths(kept, [str(root)]) == kept


@pytest.mark.quick
def test_a_test_s_text_becomes_plain_statements():
    text = """
import pytest, unittest, stock
from stock import pair, unused
LIMIT = 3
def odd(): return LIMIT
def other(): pass
class TestIt(unittest.TestCase):
    def setUp(self): self.size = 2
    @pytest.mark.parametrize("a, b", [(1, 2), (3, 4)])
    def test_it(self, a, b):
        "Words."
        assert pair(odd()) == 1
        with pytest.raises(ValueError) as caught: stock.wrap(a)
        self.assertRaises(KeyError, stock.wrap, b)
        self.assertEqual(stock.label(), 5)
        return
"""
    cases, modules = unwrap(text, "test_a.py::TestIt::test_it[3-4]")
    assert (modules, len(cases)) == (["stock"], 2)
    assert [" ".join(line.split()).replace("(a, b)", "a, b") for line in cases[1]] == [
        *("from stock import pair", "LIMIT = 3", "def odd(): return LIMIT", "a, b = (3, 4)"),
        *("self = type('Self', (), {})()", "self.size = 2", "pair(odd())"),
        *(f"with contextlib.suppress(Exception): stock.wrap({name})" for name in "ab"),
        "stock.label()",
    ]
    assert unwrap("def (", "a.py::test") == unwrap(text, "README.rst") == ([], [])
