"""tsan, preload, a fetched compiler, and locks."""

import sys

from projects_support import FINE, need_recipe
from support import need


def counting(function):
    return f"""
        def test_counts():
            assert not sys._is_gil_enabled()
            for _ in range(200):
                planted.{function}()
        """


def test_tsan_reports_both_sides_of_a_race(planted):
    need_recipe("tsan-3.14")
    run = planted.test_code(counting("count_unlocked"), "--recipe", "tsan-3.14", "--threads", 4)
    assert (run.status, run.tests_by_function()) == (1, {"count_unlocked": {"test_counts"}}), run
    sides = [stack for stack in run.findings[0]["stacks"] if stack["role"].endswith("access")]
    assert [stack["frames"][0]["function"] for stack in sides] == ["count_unlocked"] * 2


def test_tsan_is_quiet_on_the_locked_twin(planted):
    need_recipe("tsan-3.14")
    run = planted.test_code(counting("fine_count_locked"), "--recipe", "tsan-3.14", "--threads", 4)
    assert (run.status, run.counts) == (0, {"passed": 1}), run


PRELOAD = "--recipe", "preload"
STOCK = {"SANENV_PYTHON": sys.executable}
FAULTS = """
    def test_overflows(): planted.overflow()
    def test_leaks(): planted.lose_buffer()
    def test_adds(): planted.add_past_int_max()
    def test_child(): subprocess.run([sys.executable, "-I", "-c", "import planted; planted.underflow()"], env={})
    """
FOUND = {
    "overflow": {"test_overflows"},
    "lose_buffer": {"test_leaks"},
    "add_past_int_max": {"test_adds"},
    "underflow": {"test_child"},
}


def test_preload_finds_faults_and_states_its_blind_spots(planted):
    run = planted.test_code(FAULTS, *PRELOAD, env=STOCK)
    assert run.tests_by_function() == FOUND, run
    assert "not instrumented" in run.stdout and "building CPython" not in run.stderr


def test_preload_is_quiet_on_correct_code(planted):
    run = planted.test(*PRELOAD, "--", "tests/test_fine.py", env=STOCK)
    assert run.status == 0, run


def test_a_pinned_compiler_is_fetched(planted):
    need("g++")
    recipe = planted.write(
        "fetched.toml", 'extend = "preload"\n[compiler]\nfamily = "clang"\nversion = "18.1.8"'
    )
    run = planted.test_code(FAULTS, "--recipe", recipe, "--fetch-compiler", env=STOCK)
    assert (run.tests_by_function(), run.json["runs"][0]["compiler"]) == (FOUND, "clang 18.1.8"), run


def test_locked_refuses_drift(own_copy):
    assert own_copy.test_code(FINE, "--locked").status == 2
    assert own_copy.sanenv("recipe", "lock").status == 0
    assert own_copy.test_code(FINE, "--locked").status == 0
    lock = own_copy.folder / "sanenv.lock"
    locked = lock.read_text()
    own_copy.edit("sanenv.lock", 'compiler = "', 'compiler = "another ')
    run = own_copy.test_code(FINE, "--locked")
    assert run.status == 2 and "compiler is" in run.stderr, run
    lock.write_text(locked)
    own_copy.edit("pyproject.toml", '"pytest",', '"pytest", "six",')
    run = own_copy.test_code(FINE, "--locked")
    assert run.status == 2 and "six is" in run.stderr, run
