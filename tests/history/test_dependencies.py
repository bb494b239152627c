"""`--dependencies`, on a program that is only a requirements file, a module and its tests."""

from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st
from index_support import BROKEN, CORRECT, LEAKING, add_sdist, add_wheels
from projects_support import Outcome
from support import sanenv

from toolchain.environment.dependencies.application import is_application
from toolchain.environment.suspects.imports import imported_names, imports_in

PINNED, LATE, CLOSED, ROTTEN, UNUSED = (
    f"sanenv_{name}" for name in ("pinned", "late", "closed", "rotten", "unused")
)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    # The store remembers, by its path, what a program has loaded.
    index, folder = tmp_path_factory.mktemp("index"), tmp_path_factory.mktemp(f"program-{uuid4().hex}")
    add_wheels(index, *((name, "1.0") for name in (PINNED, LATE, CLOSED, ROTTEN, UNUSED)))
    add_sdist(index, PINNED, "2.0", CORRECT)
    for name, clean_up in ((PINNED, LEAKING), (LATE, LEAKING), (ROTTEN, BROKEN), (UNUSED, BROKEN)):
        add_sdist(index, name, "1.0", clean_up)
    lines = f"--find-links {index}", f"{PINNED}==1.0", LATE, CLOSED, ROTTEN, UNUSED
    (folder / "requirements.txt").write_text("\n".join(lines))
    (folder / "plot.py").write_text(f"import {UNUSED}\n")
    (folder / "app.py").write_text(
        f"import {PINNED}, {CLOSED}, {ROTTEN}\n"
        f"def main(): {PINNED}.work(); __import__(str('{LATE}')).work()\n"
    )
    (folder / "test_app.py").write_text("import app\ndef test_main(): app.main()\n")
    return folder


def run(program, *args):
    return Outcome(sanenv(*args, cwd=program), program / ".sanenv/last")


def test_the_refusal_names_the_candidates_and_the_flag(program):
    done = run(program, "test")
    assert done.status == 3 and "--dependencies" in done.stderr, done
    assert "sanenv-closed 1.0, sanenv-late 1.0, sanenv-pinned 1.0" in done.stderr


def test_what_is_loaded_is_built_at_its_pin_and_the_rest_is_named(program):
    done = run(program, "run", "--dependencies", "--", "python", "-c", "import app; app.main()")
    assert (done.status, done.problems) == (1, ["dependency-overlooked"]), done

    done = run(program, "test", "--dependencies")
    owners = {finding["details"]["distribution"] for finding in done.findings}
    assert (done.status, done.problems, owners) == (1, [], {"sanenv-pinned 1.0", "sanenv-late 1.0"}), done
    assert "sanenv-closed 1.0 (it has no source release" in done.notes and "sanenv-rotten 1.0 (" in done.notes
    assert "unused" not in done.notes + done.stderr


@pytest.mark.quick
def test_imports_are_followed_from_the_tests_or_the_command(tmp_path):
    files = {
        "tests/test_a.py": "import pytest, app.core as core  # import not_this\nhelper = pytest.importorskip('extra')",
        "src/app/__init__.py": "from . import (\n  lazy,\n)",
        "src/app/core.py": "from .sub.deep import name\ntype Newer[T] = T",
        "src/app/lazy.py": "def f():\n    import one",
        "src/app/sub/deep.py": "from .. import other; import two.inner",
        "src/app/other.py": "try: import three\nexcept ImportError: pass",
        "tool.py": "import four",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def found(*command):
        tops = {name.partition(".")[0] for name in imported_names(tmp_path, files, command)}
        return tops - {"app", "pytest", "tool"}

    assert found() == {"extra", "one", "two", "three"}
    assert found("python", "-m", "tool") == found("python", str(tmp_path / "tool.py")) == {"four"}
    assert found("python", "-c", "import app") == {"one"}
    assert found("./start.sh") == {"extra", "one", "two", "three", "four"}


@pytest.mark.quick
@given(st.lists(st.sampled_from(["import ", "from ", "a", ".", "(", ")", ",", "\n", "#", "\\", " as ", "*"])))
def test_any_text_can_be_read_for_imports(pieces):
    assert "last" in set(imports_in("".join(pieces) + ")\n\nimport last"))


@pytest.mark.quick
@pytest.mark.parametrize(
    ("pyproject", "expected"),
    [
        ("[tool.ruff]", True),
        ("[project]\nname = 'a'", True),
        ("[build-system]\n[tool.poetry]\npackage-mode = false", True),
        ("[build-system]", False),
        ("[project]\nname = 'a'\n[tool.setuptools]", False),
    ],
)
def test_an_application_is_told_from_a_package(tmp_path, pyproject, expected):
    (tmp_path / "pyproject.toml").write_text(pyproject)
    assert is_application(tmp_path) == expected


@pytest.mark.quick
@pytest.mark.parametrize("switch", ["[tool.uv]\npackage = false", "[tool.poetry]\npackage-mode = false"])
@pytest.mark.parametrize(
    ("build", "script", "expected"),
    [
        ("", None, True),
        ("[build-system]\nrequires = ['poetry_core>=1']", None, True),
        ("[build-system]\nrequires = ['hatchling', 'hatch-vcs']", None, True),
        ("[build-system]\nrequires = ['meson-python >= 0.16']", None, False),
        ("[build-system]\nrequires = ['maturin']", None, False),
        ("[build-system]\nrequires = ['hatchling', 'hatch-mypyc']", None, False),
        ("[build-system]\nrequires = ['hatchling']", "hatch_build.py", False),
        ("[[tool.setuptools.ext-modules]]\nname = 'a'", None, False),
        ("", "setup.py", False),
    ],
)
def test_an_extension_is_built_though_uv_or_poetry_would_not(tmp_path, switch, build, script, expected):
    (tmp_path / "pyproject.toml").write_text(f"{switch}\n{build}")
    if script:
        (tmp_path / script).touch()
    assert is_application(tmp_path) == expected
