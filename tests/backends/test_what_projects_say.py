"""What a project says about its build and its dependencies is what runs."""

import pytest
from projects_support import Project
from support import need

MODULE = """
    #include <Python.h>
    #include <assert.h>
    int room(void);
    static PyObject *claims(PyObject *module, PyObject *unused) {{ assert(unused); Py_RETURN_NONE; }}
    static PyObject *value(PyObject *module, PyObject *unused) {{ return Py_BuildValue({value}); }}
    static PyMethodDef functions[] = {{{{"claims", claims, METH_NOARGS}}, {{"value", value, METH_NOARGS}}, {{NULL}}}};
    static struct PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "sample", NULL, -1, functions}};
    PyMODINIT_FUNC PyInit_sample(void) {{ return PyModule_Create(&definition); }}
"""
SETUP = """
import os, subprocess
from setuptools import Extension, setup
{head}
setup(name="sample", version="1", py_modules=[], ext_modules=[Extension("sample", ["sample.c"], {options})]{condition})
"""


def project_with(folder, *, value='"i", 1', head="", options="", condition="", pyproject=""):
    project = Project(folder, "tests/projects/backends/common")
    project.write("sample.c", MODULE.format(value=value))
    project.write("setup.py", SETUP.format(head=head, options=options, condition=condition))
    project.write("pyproject.toml", pyproject)
    return project


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    need("ld.gold")
    folder = tmp_path_factory.mktemp("says")
    project = project_with(
        folder / "project",
        value='"s", WORDS',
        options="extra_compile_args=['@compile.rsp'], extra_link_args=['@link.rsp']",
        condition=" if os.environ.get('USE_C') else []",
        pyproject="""
            [dependency-groups]
            test = ["six", "markupsafe", "pytest-cov"]
            docs = ["idna", "tomli-w", "cycler"]
            [tool.uv.sources]
            six = { path = "../neighbour" }
            [tool.cibuildwheel]
            environment = { USE_C = "1", CC = "/bin/false" }
            [tool.pytest.ini_options]
            addopts = "--cov=nothing"
        """,
    )
    project.write("compile.rsp", """-Wp,-DNDEBUG '-DWORDS="two words"' -Werror -Wunused-parameter""")
    project.write("link.rsp", "-s -fuse-ld=gold -Wl,-z,defs")
    project.write("uv.lock", '[[package]]\nname = "MarkupSafe"\nversion = "3.0.2"')
    project.write("../neighbour/setup.py", "import setuptools; setuptools.setup(name='six', version='1')")
    project.write("../neighbour/six.py", "IS_LOCAL = True")
    project.write(
        "test_it.py",
        """
        import idna, markupsafe, pytest, sample, six
        def test_late_import(): import tomli_w
        def test_optional_import(): pytest.importorskip("cycler")
        def test_local(): assert six.IS_LOCAL
        def test_quoting(): assert sample.value() == "two words"
        def test_claims(): sample.claims()
        """,
    )
    outcome = project.test("--instrument", "markupsafe")
    outcome.neighbour = sorted(path.name for path in (folder / "neighbour").iterdir())
    return outcome


def test_flags_in_response_files_and_behind_wp_count(run):
    assert (run.finding("claims")["file"], run.finding("claims")["line"]) == ("sample.c", 5), run


def test_a_missing_module_is_installed_only_if_a_test_needs_it(run):
    assert run.counts == {"passed": 3, "skipped": 1, "crashed": 1}, run
    assert "idna, from the group `docs`, as a test imports idna" in run.notes
    assert "tomli-w, from the group `docs`" in run.notes
    assert "skipped for want of a module: cycler (1)" in run.notes


def test_the_locked_release_is_instrumented_and_named(run):
    assert run.json["runs"][0]["instrumented"] == {"sample": "1", "markupsafe": "3.0.2"}, run
    assert "sample 1, markupsafe 3.0.2" in run.stdout


def test_a_local_source_is_built_in_a_copy(run):
    assert run.json["runs"][0]["packages"]["six"] == "1"
    assert run.neighbour == ["setup.py", "six.py"]


def test_the_notes_say_what_was_followed_and_what_takes_time(run):
    assert "taken from cibuildwheel: USE_C" in run.notes
    assert "CC (could undo the instrumentation)" in run.notes
    assert "sanenv test -- --no-cov" in run.notes


def test_a_build_without_a_module_names_its_switches_and_a_container_is_not_needed(tmp_path):
    project = project_with(
        tmp_path,
        head="SWITCH = 'SAMPLE_USE_C'\nassert not os.getenv('IN_CONTAINER')",
        condition=" if os.getenv(SWITCH) else []",
    )
    pure = project.sanenv("run", "--", "true")
    assert pure.status == 3 and "SANENV_ENVIRONMENT=SAMPLE_USE_C=1" in pure.stderr, pure
    project.write("pyproject.toml", "tool.cibuildwheel.environment = 'IN_CONTAINER=1'")
    built = project.sanenv(
        "run", "--", "python", "-c", "import sample", env={"SANENV_ENVIRONMENT": "SAMPLE_USE_C=1"}
    )
    assert built.status == 0 and "built without cibuildwheel's IN_CONTAINER" in built.notes, built


def test_rust_that_a_script_builds_has_assertions_and_still_wraps(tmp_path):
    need("cargo")
    project = project_with(
        tmp_path,
        value='"i", room()',
        head="subprocess.check_call(['cargo', 'build', '--release'], cwd='room')",
        options="extra_objects=['room/target/release/libroom.a']",
    )
    project.write(
        "room/Cargo.toml", '[package]\nname = "room"\nedition = "2021"\n[lib]\ncrate-type = ["staticlib"]'
    )
    project.write(
        "room/src/lib.rs",
        """
        #[no_mangle]
        pub extern "C" fn room() -> i32 { (std::hint::black_box(255u8) + 7) as i32 + cfg!(debug_assertions) as i32 }
        """,
    )
    run = project.sanenv("run", "--", "python", "-c", "import sample; assert sample.value() == 7")
    assert run.status == 0, run
    assert "not checked by UBSan" in run.notes and "not instrumented" not in run.notes


def test_a_requirement_that_cannot_be_met_is_refused_before_the_build(tmp_path):
    project = project_with(
        tmp_path, pyproject="project = {name = 'sample', version = '1'}\ndependency-groups.test = ['six<0']"
    )
    run = project.test()
    assert (run.status, "building the project" in run.stderr) == (3, False), run
    assert "could not install the test dependencies" in run.stderr and "SANENV_TEST_REQUIRES" in run.stderr
