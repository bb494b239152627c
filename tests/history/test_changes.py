"""What `--since` reads from git and from the sources, with no build."""

import pytest
from history_support import Clone, git
from hypothesis import given
from hypothesis import strategies as st
from support import sanenv

from toolchain.checks.reach.functions import Unbalanced, items_in
from toolchain.checks.reach.sources import Doubt, callers_of, changed_functions
from toolchain.history.changes import Changes
from toolchain.history.checkout import check_out
from toolchain.history.repository import Repository

pytestmark = pytest.mark.quick


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path / "a project")


def test_a_changed_function_and_those_that_may_call_it(clone):
    clone.edit("stock.c", "Py_DECREF(text);", "Py_CLEAR(text);")
    clone.edit("stock.c", "long sum = 0;", "long  sum  =  0; /* } */")
    clone.write("docs/guide.rst", "Words.")
    clone.write("build.log", "Left over.")
    changed = changed_functions(Changes(clone.folder, "main"))
    assert [(span.name, span.lines) for span in changed] == [("twice", range(18, 25))]
    callers = {span.name for span in callers_of(changed, clone.folder)}
    assert "pair" in callers and callers.isdisjoint({"label", "wrap", "total", "PyInit_stock"})


@pytest.mark.parametrize(
    ("name", "old", "new", "reason"),
    [
        ("stock.c", "    long sum", "#define malloc calloc\n    long sum", "outside its functions"),
        ("stock.c", '"pair", pair', '"pair", wrap', "outside its functions"),
        ("stock.c", "static char *volatile", "static char *", "outside its functions"),
        ("stock.c", "    long sum", "#if A\nif (1) {\n#else\nif (2) {\n#endif\n}\n    long sum", "braces"),
        ("stock.c", "return PyModuleDef_Init", "puts(0); return PyModuleDef_Init", "during an import"),
        ("tests/test_stock.py", "[1]", "[2]", "tests/test_stock.py changed"),
        ("pyproject.toml", "74.1", "75", "pyproject.toml changed"),
        ("stock.h", None, "", "stock.h changed"),
        ("requirements.txt", None, "six", "requirements.txt changed"),
        ("tests/sample.md", None, "input", "tests/sample.md changed"),
    ],
)
def test_in_doubt_nothing_is_narrowed(clone, name, old, new, reason):
    clone.edit(name, old, new) if old else clone.write(name, new)
    with pytest.raises(Doubt, match=reason):
        callers_of(changed_functions(Changes(clone.folder, "main")), clone.folder)


def test_lines_are_followed_through_edits_and_a_rename(clone):
    clone.git("checkout", "-qb", "work")
    clone.git("mv", "stock.c", "stöck.c")
    clone.edit("stöck.c", "#include <Python.h>\n", "#include <Python.h>\nint one;\nint two;\n")
    clone.commit("Rename")
    clone.edit("stöck.c", "    last_label = NULL;\n", "")
    clone.edit("stöck.c", "    return list;", "\t\treturn  list;")
    changes = Changes(clone.folder, "main")
    assert [line for line in range(1, 50) if changes.is_added("stöck.c", line)] == [3, 4]
    places = [changes.place_now("stock.c", line) for line in (2, 3, 8, 15)]
    assert places == [("stöck.c", 2), ("stöck.c", 5), None, ("stöck.c", 16)]


def test_a_shallow_clone_gets_a_command_that_mends_it(clone, tmp_path):
    clone.git("checkout", "-qb", "work")
    clone.commit("One")
    clone.commit("Two")
    git(tmp_path, "clone", "-q", "--depth=1", clone.folder.as_uri(), "shallow")
    done = sanenv("test", "--since", "origin/main", cwd=tmp_path / "shallow")
    assert done.returncode == 2 and "shallow" in done.stderr
    git(tmp_path / "shallow", *done.stderr.split("`")[1].split()[1:])
    assert Changes(tmp_path / "shallow", "main").base == clone.first


def test_a_ref_that_is_none_and_a_folder_without_git(clone, tmp_path):
    for folder, ref, words in (
        (clone.folder, "--all", "no commit '--all'"),
        (tmp_path, "main", "not in a git"),
    ):
        done = sanenv("test", f"--since={ref}", cwd=folder)
        assert done.returncode == 2 and words in done.stderr, done.stderr


def test_a_checkout_has_its_own_submodules_and_tags_and_leaves_the_clone_alone(clone, tmp_path):
    library = Clone(tmp_path / "library")
    clone.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.folder), "vendor")
    old = clone.commit("Vendor")
    clone.git("tag", "-a", "-m", "One", "v1")
    (clone.folder / "vendor/stock.c").write_text("newer")
    git(clone.folder / "vendor", "commit", "-qam", "Newer")
    new = clone.commit("Update")
    before, tree = clone.snapshot(), tmp_path / "tree"
    for commit, is_newer in ((new, True), (old, False)):
        check_out(Repository(clone.folder, "--since"), commit, tree)
        assert ((tree / "vendor/stock.c").read_text() == "newer") == is_newer
    assert git(tree, "describe") == "v1"
    assert clone.snapshot() == before


def test_functions_of_cxx():
    text = """
    extern "C" { namespace a { struct __attribute__((packed)) Row { int x; }; enum class Kind { one };
    class Table : public Base { public:
        Table(int size) : rows(size) { fill(R"(})"); }
        bool operator==(const Table &other) const { return '}'; }
    };
    static int sizes[] = {1, 2}; auto later = [](int x) { return x; };
    template <class T> T Table::at(int index) noexcept(true) { return 1'000; } } }
    """
    assert [item.names[0] for item in items_in(text) if item.body] == ["Table", "operator", "at"]


PIECES = [
    "{",
    "}",
    "(",
    ")",
    ";",
    "=",
    "f",
    " ",
    "\n",
    "#define a ",
    "#if",
    '"',
    "'",
    "/*",
    "*/",
    "//",
    "\\",
    "struct",
]


@given(st.lists(st.sampled_from(PIECES)))
def test_any_text_is_split_or_refused(pieces):
    text = "".join(pieces)
    try:
        items = items_in(text)
    except Unbalanced:
        return
    assert all(1 <= item.lines.start < item.lines.stop <= text.count("\n") + 2 for item in items)
