"""Each way in which a run could pass without having checked."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from projects_support import FINE, default_prefix, need_recipe
from support import SANENV, need

OVERFLOWS = "def test_overflows(): getattr(planted, 'overflow', print)()"


def plain_module(project, target):
    """planted._c as a normal build leaves it, with the overflow mended."""
    target.parent.mkdir(parents=True, exist_ok=True)
    include = next((default_prefix() / "include").iterdir())
    source = (project.folder / "native/faults.c").read_text().replace("bytes[eight] = 0", "")
    command = [
        need("gcc"),
        "-shared",
        "-fPIC",
        f"-I{include}",
        f"-I{project.folder}/native",
        "-xc",
        "-",
        "-o",
        target,
    ]
    subprocess.run(command, input=source, text=True, check=True)
    return target


@pytest.mark.parametrize(("profile", "runner_is_checked"), [("default", False), ("strict", True)])
def test_only_pytests_own_objects_escape_the_sanitizer(planted, profile, runner_is_checked):
    code = f"""
        import ctypes
        def is_checked(text):
            return bool(ctypes.CDLL(None)["__sanitizer_get_ownership"](ctypes.c_void_p(id(text))))
        @pytest.fixture(params=map(str, [1000]))
        def given(request):
            return request.param, str(2000)
        def pytest_generate_tests(metafunc):
            if "number" in metafunc.fixturenames:
                metafunc.parametrize("made", range(1000, 1001))
        @pytest.mark.parametrize("number", range(1000, 1001))
        def test_arguments(number, made, given, tmp_path, capsys, caplog):
            print("captured")
            __import__("logging").error("logged")
            assert all(map(is_checked, [number, made, *given, b"constant"]))
            assert all(map(is_checked, [str(tmp_path), capsys.readouterr().out, caplog.text]))
            assert is_checked(os.environb[b"PYTEST_CURRENT_TEST"]) is {runner_is_checked}
        def test_finalizer(request):
            request.addfinalizer(planted.lose_text)
        """
    run = planted.test_code(code, "--profile", profile)
    assert run.counts == {"passed": 2}, run
    assert run.tests_by_function() == {"lose_text": {"test_finalizer"}}


def test_a_pure_python_fallback(planted):
    run = planted.test_code(OVERFLOWS, env={"PLANTED_PURE_PYTHON": "1"})
    assert (run.status, run.problems) == (3, ["nothing-instrumented"]), run


@pytest.mark.parametrize(
    "code",
    ["", "@pytest.mark.skip\ndef test_skipped(): pass", "import absent_module\ndef test_x(): pass"],
    ids=["no tests", "all skipped", "import error"],
)
def test_no_test_ran(planted, code):
    run = planted.test_code(code)
    assert (run.status, run.problems) == (3, ["no-tests"]), run


def test_a_conftest_that_cannot_be_imported(planted):
    planted.write("tests/conftest.py", "import absent_module")
    assert planted.test_code(FINE).status == 3


def test_wrong_pytest_arguments(planted):
    assert planted.test("--", "--no-such-flag").status == 2


def test_the_plugin_switched_off(planted):
    assert planted.test_code(FINE, pytest_args=["-p", "no:sanenv"]).status == 3
    run = planted.test_code(OVERFLOWS, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert run.tests_by_function() == {"overflow": {"test_overflows"}}


@pytest.mark.parametrize("death", ["os._exit(0)", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_a_death_without_a_report(planted, death):
    run = planted.test_code(f"def test_dies(): {death}\ndef test_next(): pass")
    assert (run.status, run.problems, run.counts) == (
        3,
        ["unexplained-death"],
        {"passed": 1, "crashed": 1},
    ), run
    assert "test_dies" in run.json["problems"][0]["message"]


def test_pytest_told_to_stop_with_status_zero(planted):
    run = planted.test_code("def test_a(): pass\ndef test_b(): pytest.exit('bye', 0)\ndef test_c(): pass")
    assert (run.status, run.problems) == (3, ["tests-not-run"]), run


def test_failed_tests_without_a_finding(planted):
    assert planted.test_code("def test_fails(): assert not planted.fine(1)").status == 4


def test_a_leak_check_under_ptrace(planted):
    planted.test_code(FINE)
    command = [
        need("strace"),
        "-f",
        "-o/dev/null",
        "-etrace=none",
        *SANENV,
        "test",
        "--",
        "tests/test_case.py",
    ]
    done = subprocess.run(command, cwd=planted.folder, capture_output=True, text=True)
    assert done.returncode == 3 and "ptrace" in done.stdout, done


def test_a_runtime_that_cannot_map_its_memory(planted):
    """The same failure as under too wide an address randomisation."""
    planted.test_code(FINE)
    script = 'ulimit -v 8000000; exec "$@" test -- tests/test_case.py'
    done = subprocess.run(
        ["sh", "-c", script, "sh", *SANENV], cwd=planted.folder, capture_output=True, text=True
    )
    assert done.returncode == 3 and "ulimit" in done.stdout, done


def test_a_symbolizer_that_is_missing(planted, tmp_path):
    need_recipe("asan-clang")
    for name in ("clang-19", "clang++-19"):
        (tmp_path / name).write_text(f'#!/bin/sh\nexec {shutil.which(name)} "$@"\n')
        (tmp_path / name).chmod(0o755)
    run = planted.test("--recipe", "asan-clang", env={"PATH": str(tmp_path)})
    assert run.status == 3 and "llvm-symbolizer" in run.stderr and "llvm-19" in run.stderr, run


def test_stale_builds_and_a_shadowing_source_tree(own_copy):
    name = "planted/_c.cpython-313-" + sysconfig.get_config_var("MULTIARCH") + ".so"
    plain_module(own_copy, own_copy.folder / name)
    plain_module(own_copy, own_copy.folder / f"build/lib.{sysconfig.get_platform()}-cpython-313" / name)
    own_copy.write("conftest.py", "")
    own_copy.write("tests/__init__.py", "")
    before = {path: path.stat().st_mtime_ns for path in own_copy.folder.rglob("*") if path.is_file()}
    run = own_copy.test_code(
        OVERFLOWS
        + "\ndef test_child(): subprocess.run([sys.executable, '-c', 'import planted; planted.overflow()'])",
        env={"PYTHONPATH": str(own_copy.folder)},
    )
    assert run.tests_by_function() == {"overflow": {"test_overflows", "test_child"}}, run
    after = {path: path.stat().st_mtime_ns for path in own_copy.folder.rglob("*") if path.is_file()}
    assert {path.name for path, _ in after.items() - before.items() if ".sanenv" not in path.parts} == {
        "test_case.py"
    }


def test_a_stale_module_loaded_by_its_path(planted):
    path = plain_module(planted, planted.folder / "old/_c.so")
    run = planted.test_code(
        f"sys.path.insert(0, {str(path.parent)!r})\ndef test_old(): __import__('_c').overflow()"
    )
    assert (run.status, run.problems) == (3, ["stale-module"]), run


def test_a_module_that_a_test_builds_is_stale_only_in_the_next_run(own_copy):
    own_copy.write("made.c", "void *PyInit_made(void) { return 0; }")
    code = """
        import ctypes, os
        def test_builds():
            assert os.path.exists("made.so") or not os.system("$CC -shared -fPIC made.c -o made.so")
            ctypes.CDLL(os.path.abspath("made.so"))
        """
    runs = [own_copy.test_code(code) for _ in range(2)]
    assert [(run.status, run.problems) for run in runs] == [(0, []), (3, ["stale-module"])], runs


def test_a_test_that_compiles_keeps_its_werror(planted):
    code = """
        def test_is_refused(tmp_path):
            (tmp_path / "a.c").write_text("int f(int unused) { return 0; }")
            command = [os.environ["CC"], "-c", "a.c", "-Wunused-parameter"]
            statuses = [subprocess.call(command + more, cwd=tmp_path) for more in ([], ["-Werror"])]
            assert statuses == [0, 1]
        """
    assert planted.test_code(code).status == 0


def test_tests_inside_the_package(own_copy):
    own_copy.write("planted/tests/__init__.py", "")
    own_copy.write("planted/tests/test_inside.py", "from .. import _c\ndef test_inside(): _c.overflow()")
    for mode in ("prepend", "importlib"):
        run = own_copy.test("--", "planted", f"--import-mode={mode}")
        assert run.tests_by_function() == {"overflow": {"test_inside"}}, run


def test_a_dependency_that_wants_a_wheel_of_the_project(own_copy, tmp_path):
    def wheel(name, version, requires, files):
        with zipfile.ZipFile(tmp_path / f"{name}-{version}-py3-none-any.whl", "w") as archive:
            info = f"{name}-{version}.dist-info"
            archive.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"
            )
            archive.writestr(
                f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            )
            archive.writestr(f"{info}/RECORD", "")
            for file in files:
                archive.writestr(file, "")

    wheel("planted", "9.0", "", ["planted/__init__.py"])
    wheel("planted_friend", "1.0", "Requires-Dist: planted>=9\n", [])
    own_copy.write("requirements-test.txt", f"-e .\n{tmp_path}/planted_friend-1.0-py3-none-any.whl\n")
    run = own_copy.test_code(OVERFLOWS, env={"UV_FIND_LINKS": str(tmp_path)})
    assert run.tests_by_function() == {"overflow": {"test_overflows"}}, run
    assert run.json["runs"][0]["packages"]["planted"] == "1.0"


def test_a_build_that_avoids_the_compiler_it_is_given(own_copy):
    plain = f"{shutil.which('gcc')} -fno-sanitize=all"
    own_copy.edit(
        "setup.py",
        "\nsetup(",
        f"\nimport os; os.environ.update(CC={plain!r}, LDSHARED={plain + ' -shared'!r})\nsetup(",
    )
    run = own_copy.test_code(OVERFLOWS)
    assert run.status == 3 and "not-instrumented" in run.problems, run


def test_a_build_without_native_modules(own_copy):
    own_copy.write("setup.py", "from setuptools import setup; setup(packages=['planted'])")
    run = own_copy.test_code(FINE)
    assert run.status == 3 and "no native module" in run.stderr, run


def test_an_edit_is_rebuilt_and_an_edited_test_is_not(own_copy):
    assert own_copy.test_code(OVERFLOWS).status == 1
    assert "building" not in own_copy.test_code(FINE).stderr
    own_copy.edit("native/room.h", "8", "9")
    mended = own_copy.test_code(OVERFLOWS)
    assert mended.status == 0, mended
    own_copy.edit("native/room.h", "9", "not C")
    broken = own_copy.test_code(OVERFLOWS)
    assert (
        (broken.status, broken.json) == (3, {}) and "error" in broken.stderr and "build.log" in broken.stderr
    )
    assert own_copy.test_code(OVERFLOWS).status == 3


def test_the_users_options_cannot_blind_the_run(planted):
    options = "log_path=/dev/null:exitcode=0,poison_heap=0 malloc_context_size=1:start_deactivated=1"
    code = OVERFLOWS + "\ndef test_leaks(): planted.lose_buffer()"
    run = planted.test_code(code, env={"ASAN_OPTIONS": options, "LSAN_OPTIONS": "max_leaks=1"})
    assert run.tests_by_function().keys() == {"overflow", "lose_buffer"}, run
    assert "ignored poison_heap=0" in run.notes


def test_the_users_options_count_and_the_summary_says_so(planted):
    run = planted.test_code("def test_leaks(): planted.lose_buffer()", env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert run.status == 0 and "leaks (detect_leaks=0 from ASAN_OPTIONS)" in run.stdout, run
    assert "leak" not in run.json["runs"][0]["sanitizers"]


def test_run_reports_like_test(planted):
    run = planted.sanenv("run", "--", "python", "-c", "import planted; planted.lose_buffer()")
    assert (run.status, run.finding("lose_buffer")["phases"]) == (1, ["command"]), run
    assert planted.sanenv("run", "--", "python", "-c", "import planted").status == 0
    assert planted.sanenv("run", "--", "python", "-c", "import planted; exit(5)").status == 4
    assert planted.sanenv("run", "--", sys.executable, "-c", "pass").status == 3
    killed = planted.sanenv("run", "--", "python", "-c", "import os, planted; os.kill(os.getpid(), 9)")
    assert killed.problems == ["unexplained-death"]
