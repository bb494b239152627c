"""Tests and commands that would switch a check off, or trip the probe, whether they mean to or not."""

import shlex

import pytest
from projects_support import need_recipe

from toolchain.checks.registry import load_settings
from toolchain.environment.venvs.probe import compile_probe
from toolchain.interpreter.plan import plan_interpreter
from toolchain.interpreter.provide import provide

OVER_READ = "import planted; planted.read_past_pymem()"


@pytest.mark.parametrize("recipe", ["asan", "asan-clang", "asan-3.14", "tsan-3.14"])
def test_the_probe_compiles_without_a_warning(recipe, tmp_path):
    need_recipe(recipe)
    settings = load_settings(tmp_path, {"recipe": recipe})
    with provide(plan_interpreter(settings.load_recipe(), settings), settings.values) as interpreter:
        strict = "-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter", f"-isystem{interpreter.include}"
        compile_probe(interpreter, tmp_path / "probe.so", *strict)
    assert (tmp_path / "probe.so").stat().st_size


def test_children_that_blind_themselves_are_checked_all_the_same(planted):
    hiding = planted.write("old.supp", "leak:lose_chain\n")
    run = planted.test_code(f"""
        def child(code, *flags, **variables):
            subprocess.run([sys.executable, *flags, "-c", code], env=os.environ | variables, check=False)
        def test_development_mode(): child({OVER_READ!r}, "-I", "-X", "dev", "-X", "tracemalloc")
        def test_debug_allocator(): child({OVER_READ!r}, PYTHONMALLOC="debug")
        def test_no_red_zones(): child({OVER_READ!r}, ASAN_OPTIONS="poison_heap=0:log_path=/dev/null")
        def test_no_descriptors():
            child("import planted, resource as r; r.setrlimit(r.RLIMIT_NOFILE, (3, 3)); planted.overflow()")
        def test_no_room():
            child("import planted, resource as r; r.setrlimit(r.RLIMIT_FSIZE, (1, -1)); planted.underflow()")
        def test_closed_descriptors():
            child("import os, planted; os.closerange(3, 999); planted.add_past_int_max()")
        def test_tracemalloc(): child("import planted; planted.lose_text()", PYTHONTRACEMALLOC="1")
        def test_shallow_stacks(): child("import planted; planted.lose_buffer()", LSAN_OPTIONS="malloc_context_size=1")
        def test_suppressions(): child("import planted; planted.lose_chain()", LSAN_OPTIONS="suppressions={hiding}")
        def test_sees_its_own_options():
            code = "import os; print(os.environ['ASAN_OPTIONS'])"
            said = subprocess.check_output([sys.executable, "-c", code], env={{"ASAN_OPTIONS": "atexit=0"}})
            assert said == b"atexit=0\\n"
        def test_no_privileges():
            child("import os, planted; os.getuid() or os.setuid(65534); planted.lose_cycle()")
        def test_purged_modules():
            child("import planted, sys; planted.keep_reference({{1}}); sys.modules.clear(); sys.setrecursionlimit(5)")
        def test_loaded_by_ctypes():
            child(f"import ctypes; ctypes.CDLL({{planted._c.__file__!r}}); ctypes.CDLL(None)._exit(0)")
        def test_limited_for_good():
            code = "import planted; from resource import *; setrlimit(RLIMIT_NOFILE, (3, 3))"
            subprocess.run([sys.executable, "-c", code], check=True)
        def test_no_check(): child("import ctypes, planted; ctypes.CDLL(None)['__lsan_disable']()")
        """)
    assert run.tests_by_function() == {
        "read_past_pymem": {"test_development_mode", "test_debug_allocator", "test_no_red_zones"},
        "overflow": {"test_no_descriptors"},
        "underflow": {"test_no_room"},
        "add_past_int_max": {"test_closed_descriptors"},
        "lose_text": {"test_tracemalloc"},
        "lose_buffer": {"test_shallow_stacks"},
        "lose_cycle": {"test_no_privileges"},
        "set": {"test_purged_modules"},
    }, run
    assert (run.problems, run.counts) == ([], {"passed": 15})
    assert [one["function"] for one in run.json["suppressed"]] == ["lose_chain"]
    said = (
        "ignored poison_heap=0",
        "lost on purpose",
        "no descriptor",
        "1 child processes",
    )
    assert [words for words in said if words not in run.notes] == []


def test_a_number_that_only_looks_like_an_offset_excuses_no_leak(planted):
    planted.write("tests/test_offsets.py", "import planted\ndef test_it(): planted.lose_beside_offsets()")
    run = planted.test("--", "tests/test_offsets.py")
    assert (run.status, {one["function"] for one in run.findings}) == (1, {"lose_beside_offsets"}), run
    assert sum(one["bytes"] for one in run.findings) == 48 + 256 + 32 + 512


def test_correct_but_awkward_tests_raise_no_alarm(planted):
    planted.write(
        "tests/test_\N{SNAKE}.py",
        """
        import builtins, gc, json, os, pytest, subprocess, sys, tracemalloc, planted
        from unittest import mock
        class Handle(int): pass
        kept = []
        def test_handles():
            kept.extend([planted.fine_handle(), {"in an untracked dict": planted.fine_handle()}])
            kept.append(Handle(planted.fine_handle()))
            planted.fine_tagged_pointer()
            planted.fine_offset()
        def test_bad_alloc():
            assert planted.fine_catch_bad_alloc(1 << 60) == 2
            assert planted.fine_catch_bad_alloc(1 << 21) == 0
        def test_skips(): pytest.skip("no \N{SNAKE} \\udcff here")
        def test_forks_for_a_program(): subprocess.run(["true"], preexec_fn=os.getpid)
        def test_aborts_a_child():
            assert subprocess.run([sys.executable, "-c", "import planted; planted.give_up()"]).returncode
        def test_leaves_mocks_behind():
            tracemalloc.start()
            for name in ("gc.collect", "gc.get_objects", "os.getpid", "os.open", "os.path.realpath"):
                __import__("atexit").register(mock.patch(name, side_effect=OSError).start)
        """,
    )
    run = planted.test("--", "tests/test_\N{SNAKE}.py")
    assert (run.status, run.counts) == (0, {"passed": 5, "skipped": 1}), run
    aside = {one["function"]: one["count"] for one in run.json["set_aside"] if one["function"]}
    assert aside == {"fine_handle": 3, "fine_tagged_pointer": 1, "fine_offset": 2, "give_up": 1}
    assert "child processes" not in run.notes
    raw = planted.sanenv("report", ".sanenv/last/logs")
    assert "fine_handle" in raw.stdout and "plant_canaries" not in raw.stdout


def test_a_dropped_handle_is_a_leak_and_a_broken_file_spares_the_others(planted):
    planted.write("tests/test_broken.py", "import absent_module")
    planted.write("tests/more/test_case.py", "def test_shadowed(): pass")
    more = ["tests/test_broken.py", "tests/more/test_case.py"]
    run = planted.test_code("def test_drops(): planted.fine_handle()", pytest_args=more)
    assert "tests/test_broken.py, tests/more/test_case.py" in run.json["problems"][0]["message"], run
    assert (run.status, run.problems) == (3, ["not-collected"]), run
    assert run.tests_by_function() == {"fine_handle": {"test_drops"}} and "absent_module" in run.stdout


def test_a_check_that_cannot_be_kept_working_is_exit_3(planted):
    code = "def test_it(): __import__('ctypes').CDLL(None)['__lsan_disable']()"
    run = planted.test_code(code)
    assert (run.status, run.problems) == (3, ["check-lapsed"]), run
    assert "leak" not in run.json["runs"][0]["sanitizers"]


def test_leaks_switched_off_by_the_command_are_not_claimed(planted):
    run = planted.sanenv("run", "--", "env", "LSAN_OPTIONS=detect_leaks=0", "python", "-c", "import planted")
    assert (run.status, run.json["runs"][0]["sanitizers"]) == (0, ["address", "undefined"]), run


def test_a_script_that_dodges_its_leak_check(planted):
    run = planted.sanenv("run", "--", "python", "-c", "import atexit, planted; atexit._clear()")
    assert (run.status, run.problems) == (3, ["leaks-not-checked"]), run


UNITTEST = """
    import os, planted, unittest
    class Case(unittest.TestCase):
        def test_a_leaks(self): planted.lose_buffer()
        def test_b_skips(self): self.skipTest("why")
        def test_c_fails(self):
            with self.subTest(): self.fail()
    class Custom(unittest.TestCase):
        def run(self, result): result.startTest(self)
        def test_it(self): pass
    class Dying(unittest.TestCase):
        def test_a_aborts(self): os.abort()
        def test_b_never_runs(self): pass
    class Skipped(unittest.TestCase):
        @classmethod
        def setUpClass(cls): raise unittest.SkipTest("why")
        def test_it(self): pass
    """


@pytest.mark.parametrize(
    ("names", "status", "counts", "tests"),
    [
        (
            ["Case", "Custom", "Skipped"],
            1,
            {"passed": 2, "skipped": 2, "failed": 1},
            ["test_unit.Case.test_a_leaks"],
        ),
        (["Dying"], 1, {"crashed": 1, "not_run": 1}, ["test_unit.Dying.test_a_aborts"]),
        (["Case.test_b_skips", "Skipped"], 3, {"skipped": 2}, []),
    ],
)
def test_unittest_is_followed_as_pytest_is(planted, names, status, counts, tests):
    planted.write("test_unit.py", UNITTEST)
    run = planted.sanenv("run", "--", "python", "-m", "unittest", *(f"test_unit.{name}" for name in names))
    assert (run.status, run.counts) == (status, counts), run
    assert [test for finding in run.findings for test in finding["tests"]] == tests


def test_plugins_that_fork_end_the_process_or_fake_the_files(own_copy):
    # pytest-forked 1.7.5 cannot send the reports of pytest 9.2.
    own_copy.write(
        "sanenv.toml", 'test-requires = ["pytest<9.2", "pytest-forked", "pytest-timeout", "pyfakefs"]'
    )
    run = own_copy.test_code("""
        @pytest.mark.forked
        def test_forked_leak(): planted.lose_buffer()
        @pytest.mark.forked
        def test_forked_crash(): planted.overflow()
        @pytest.mark.timeout(1, method="thread")
        def test_too_slow(): time.sleep(600)
        def test_fake_files(fs_session): planted.lose_text()
        """)
    assert run.tests_by_function() == {
        "lose_buffer": {"test_forked_leak"},
        "overflow": {"test_forked_crash"},
        "lose_text": {"test_fake_files"},
    }, run
    assert (run.problems, run.counts) == ([], {"passed": 2, "crashed": 1, "failed": 1})
    assert "child processes" not in run.notes


def test_installed_tests_run_from_the_tree_where_their_data_is(own_copy):
    own_copy.edit("setup.py", '["planted"]', '["planted", "planted.tests"]')
    own_copy.write(
        "planted/tests/__init__.py", "from pathlib import Path\nDATA = Path(__file__).parent / 'data'"
    )
    own_copy.write("planted/tests/data/one.txt", "")
    own_copy.write("planted/two.txt", "")
    inner = (
        "from . import DATA\nfrom .. import _c\ndef test_inner(): [_c.lose_buffer() for _ in DATA.iterdir()]"
    )
    own_copy.write("planted/tests/test_inner.py", inner)
    beside = "import os\nfrom . import _c\ndef test_beside():\n"
    beside += "    os.stat(os.path.dirname(__file__) + '/two.txt')\n    _c.lose_text()"
    own_copy.write("planted/test_beside.py", beside)
    run = own_copy.test("--", "planted")
    assert run.tests_by_function() == {"lose_buffer": {"test_inner"}, "lose_text": {"test_beside"}}, run
    installed = own_copy.test("--", "--pyargs", "planted.tests")
    again = own_copy.sanenv(*shlex.split(installed.finding("lose_buffer")["reproduce"])[1:])
    assert (again.counts, list(again.tests_by_function())) == ({"passed": 1}, ["lose_buffer"]), again
