"""One small buggy project for each back end. Each strips, drops debug information or has -Werror."""

import subprocess
import tarfile

import pytest
from projects_support import Project, need_recipe
from support import need

from toolchain.checks.registry import load_settings


def sample(folder, backend):
    Project(folder, "tests/projects/backends/common")
    return Project(folder, f"tests/projects/backends/{backend}")


def assert_found(run, project):
    (finding,) = (finding for finding in run.findings if finding["sanitizer"] == "address")
    assert run.status == 1 and finding["function"].endswith("sum_one_too_many"), run
    assert "the fault" in (project.folder / finding["file"]).read_text().splitlines()[finding["line"] - 1]
    assert finding["tests"] == ["test_sample.py::test_sum"]


@pytest.mark.parametrize(
    ("backend", "recipe"),
    [
        ("cython", "asan"),
        ("cffi", "asan"),
        ("pybind11", "asan-clang"),
        ("nanobind", "asan"),
        ("rust", "asan"),
    ],
)
def test_the_fault_is_found_with_function_and_line(tmp_path, backend, recipe):
    need_recipe(recipe)
    if backend == "rust":
        need("cargo")
    project = sample(tmp_path, backend)
    run = project.test("--recipe", recipe)
    assert len(run.findings) == 1, run
    assert_found(run, project)


IN_A_TEMPORARY_FOLDER = """
import tempfile
from Cython.Build import cythonize
from setuptools import setup

with tempfile.TemporaryDirectory() as folder:
    setup(ext_modules=cythonize("sample.pyx", build_dir=folder), py_modules=[])
"""


@pytest.mark.parametrize("recipe", ["asan", "asan-clang"])
def test_cython_lines_outlast_a_temporary_build_folder(tmp_path, recipe):
    need_recipe(recipe)
    project = sample(tmp_path, "cython")
    project.write("setup.py", IN_A_TEMPORARY_FOLDER)
    assert_found(project.test("--recipe", recipe), project)


@pytest.mark.parametrize(
    ("backend", "recipe", "command"),
    [
        ("meson", "asan-clang", 'meson test -C "$SANENV_BUILD_DIR"'),
        ("cmake", "asan", 'ctest --test-dir "$SANENV_BUILD_DIR"'),
    ],
)
def test_native_tests_join_the_findings(tmp_path, backend, recipe, command):
    need_recipe(recipe)
    project = sample(tmp_path, backend)
    project.write("sanenv.toml", f"recipe = {recipe!r}\nnative-tests = [{command!r}]")
    run = project.test()
    assert len(run.findings) == 2, run
    assert_found(run, project)
    assert (run.finding("main")["file"], run.finding("main")["phases"]) == (
        "check.c",
        [f"native test `{command}`"],
    )
    project.edit("sum.c", "<= count", "< count")
    mended = project.test(env={"SANENV_NATIVE_TESTS": "true"})
    assert (mended.findings, mended.problems) == ([], ["nothing-instrumented"]), mended


@pytest.mark.parametrize(
    "script", ["python setup.py build_ext --inplace", "pip install --no-build-isolation {project}"]
)
def test_a_projects_own_scripts_run_in_a_clean_environment(tmp_path, script):
    project = Project(tmp_path / "project")
    project.write("tests/test_case.py", "import planted\ndef test_it(): planted.lose_buffer()")
    project.write(
        "sanenv.toml",
        f"""
        test-requires = ["setuptools"]
        before-build = 'test -z "$STRAY" && test "$KEPT" = "a b; $(echo c)" && touch prepared'
        build-command = "test -e prepared && {script}"
        test-command = 'test -z "$STRAY" && python -m pytest "$@"'
        environment = {{ KEPT = "a b; $LETTER" }}
        """,
    )
    run = project.test("--", "tests/test_case.py", env={"STRAY": "1", "LETTER": "c", "CFLAGS": "-fnonsense"})
    assert run.tests_by_function() == {"lose_buffer": {"test_it"}}, run
    assert not (project.folder / "prepared").exists()


def test_instrument_builds_a_dependency_once(tmp_path):
    source = Project(tmp_path / "planted-1.0")
    source.write("PKG-INFO", "Metadata-Version: 2.2\nName: planted\nVersion: 1.0\n")
    (tmp_path / "index").mkdir()
    with tarfile.open(tmp_path / "index/planted-1.0.tar.gz", "w:gz") as archive:
        archive.add(source.folder, "planted-1.0")
    for name, builds in (("first", True), ("second", False)):
        bare = Project(tmp_path / name, "tests/projects/backends/common")
        bare.write("test_case.py", "import planted\ndef test_it(): planted.overflow()")
        run = bare.test("--instrument", "planted==1.0", env={"UV_FIND_LINKS": str(tmp_path / "index")})
        assert (run.finding("overflow")["file"], "the overflow" in run.stdout) == ("native/faults.c", True), (
            run
        )
        assert ("building planted==1.0" in run.stderr) == builds
    assert bare.test().status == 3


def test_the_large_project_example(tmp_path):
    project = Project(tmp_path, "examples/large-project")
    subprocess.run([tmp_path / "make-engine.sh"], check=True)
    recipe = load_settings(tmp_path).load_recipe()
    assert (recipe.python.version, recipe.compiler.family, recipe.compiler.version) == (
        "3.12.7",
        "clang",
        "18",
    )
    run = project.test("--recipe", "asan")
    assert (run.status, run.counts) == (0, {"passed": 2}), run
    assert [finding["function"] for finding in run.json["suppressed"]] == ["make_label"]
    assert "ODR violations" in run.notes
    listing = 'cd "$ENGINE_DIR" && ls parts/*/part.h && git rev-list --count HEAD'
    listing += " && git -C parts/add rev-parse --is-shallow-repository"
    words = project.sanenv("run", "--recipe", "asan", "--", "sh", "-c", listing).stdout.split()
    assert "parts/unused/part.h" not in words and words[5:7] == ["1", "true"]
