"""Every fault in one run, tied to its tests, and nothing on correct code."""

import shlex
import xml.etree.ElementTree as ElementTree

import pytest
from projects_support import need_recipe

RECIPES = ["asan", "asan-clang", "asan-3.14"]
EXPECTED = {
    "lose_chain": {"test_lose_before_any_crash"},
    "overflow": {"test_overflow", "test_overflow_in_thread"},
    "lose_buffer": {"test_lose_buffer[True]"},
    "add_past_int_max": {"test_add_past_int_max[0]", "test_add_past_int_max[2]"},
    "use_borrowed": {"test_use_borrowed"},
    "test_faulty.Ticket": {"test_keep_instance"},
    "underflow": {"test_underflow_in_isolated_child", "test_underflow_in_fork"},
    "lose_text": {f"test_lose_text_in_worker[{method}]" for method in ("fork", "spawn", "forkserver")},
    **{
        name: {f"test_call[{name}]"}
        for name in (
            *("read_null_field", "recurse", "fail_assertion", "pass_null_to_memcpy", "lose_cycle"),
            *("delete_array_as_object", "index_spare_capacity"),
        )
    },
}


@pytest.fixture(scope="module")
def runs(shared_copy):
    done = {}

    def run(recipe):
        need_recipe(recipe)
        if recipe not in done:
            done[recipe] = shared_copy.test("--recipe", recipe, "--", "tests/test_faulty.py")
        return done[recipe]

    return run


def python_frames(finding, role):
    (stack,) = (stack for stack in finding["stacks"] if stack["role"] == role)
    return [frame["function"] for frame in stack["frames"] if frame["origin"] == "python"]


@pytest.mark.parametrize("recipe", RECIPES)
def test_one_run_finds_each_fault_with_exactly_its_tests(runs, recipe):
    run = runs(recipe)
    assert (run.status, run.problems) == (1, []), run
    assert run.tests_by_function() == EXPECTED
    assert len(run.findings) == len(EXPECTED)
    assert run.counts == {"passed": 15, "crashed": 7}


@pytest.mark.parametrize("recipe", RECIPES)
def test_findings_say_what_and_where(runs, recipe, shared_copy):
    run = runs(recipe)
    overflow = run.finding("overflow")
    assert (overflow["kind"], overflow["file"]) == ("heap-buffer-overflow", "native/faults.c")
    assert (
        "the overflow"
        in (shared_copy.folder / overflow["file"]).read_text().splitlines()[overflow["line"] - 1]
    )
    assert "the overflow" in run.stdout
    assert run.finding("read_null_field")["kind"] == "segv"
    assert "0x000000000040" in run.finding("read_null_field")["message"]
    assert run.finding("recurse")["kind"] == "stack-overflow"
    assert "eight == 9" in run.finding("fail_assertion")["details"]["assertion"]
    assert run.finding("index_spare_capacity")["kind"] == "container-overflow"
    assert run.finding("lose_chain")["bytes"] == 1016
    assert run.finding("lose_chain")["details"]["indirect_bytes"] == 1000
    assert run.finding("lose_cycle")["object_type"] == "list"
    assert run.finding("lose_text")["object_type"] == "str"
    assert {module["path"].partition(".")[0] for module in run.json["modules"] if module["instrumented"]} == {
        "planted/_c",
        "planted/_cxx",
    }


@pytest.mark.parametrize("recipe", RECIPES)
def test_python_frames_are_in_all_three_stacks(runs, recipe):
    finding = runs(recipe).finding("use_borrowed")
    assert python_frames(finding, "access") == ["test_use_borrowed"]
    assert python_frames(finding, "allocation") == ["make_pair", "test_use_borrowed"]
    assert python_frames(finding, "free") == ["drop", "test_use_borrowed"]


def test_ids_survive_the_compiler_the_folder_and_inserted_lines(runs, own_copy):
    def ids(run):
        return {finding["function"]: finding["id"] for finding in run.findings}

    own_copy.edit("native/faults.c", "#include <limits.h>", "#include <limits.h>\n\n\n")
    assert ids(own_copy.test("--", "tests/test_faulty.py")) == ids(runs("asan")) == ids(runs("asan-clang"))


@pytest.mark.parametrize("mode", [(), ("--dist", "worksteal")], ids=["load", "worksteal"])
def test_workers_give_the_same_findings(planted, runs, mode):
    run = planted.test("-n", "2", "--", "tests/test_faulty.py", *mode)
    assert run.tests_by_function() == EXPECTED, run
    assert (run.problems, run.counts) == ([], runs("asan").counts)


def test_merged_shards_equal_the_whole(planted, runs, tmp_path):
    shards = [tmp_path / str(index) for index in (1, 2, 3)]
    for index, out in enumerate(shards, 1):
        planted.test("--shard", f"{index}/3", "--out", out, "--", "tests/test_faulty.py")
    merged = planted.sanenv("report", *shards, "--format", "json", "-o", ".sanenv/last/findings.json")
    assert (merged.status, merged.tests_by_function(), merged.counts) == (1, EXPECTED, runs("asan").counts)
    assert planted.sanenv("report", *shards[:2]).status == 3


@pytest.mark.parametrize("recipe", RECIPES)
def test_correct_code_is_quiet(planted, recipe):
    need_recipe(recipe)
    run = planted.test("--recipe", recipe, "--", "tests/test_fine.py")
    assert (run.status, run.findings, run.counts) == (0, [], {"passed": 16}), run


def test_wheels_beside_a_correct_extension_are_quiet(own_copy):
    own_copy.write("sanenv.toml", 'test-requires = ["numpy", "pydantic", "cffi", "greenlet"]')
    run = own_copy.test_code("""
        import cffi, numpy, pydantic
        kept = []
        def test_callback():
            kept.append(cffi.FFI().callback("int(int)", lambda number: number + 1))
            assert kept[0](1) == 2
        def test_greenlet():
            from greenlet import getcurrent, greenlet
            other = greenlet(lambda: sorted([2, 1], key=lambda n: getcurrent().parent.switch(planted.fine(n))))
            assert (other.switch()[0], other.switch(2)[0], other.switch(1)) == (2, 1, [1, 2])
        def test_subinterpreter():
            import _interpreters
            other = _interpreters.create()
            assert _interpreters.run_string(other, "import json") is None
            _interpreters.destroy(other)
        class Point(pydantic.BaseModel):
            x: int
        def test_together():
            assert planted.fine(numpy.linalg.inv(numpy.eye(3)).sum())[0] == Point(x="3").x
            with pytest.raises(pydantic.ValidationError):
                Point(x="three")
        """)
    assert (run.status, run.findings) == (0, []), run
    assert any(not module["instrumented"] and "numpy" in module["path"] for module in run.json["modules"])


def test_a_leak_through_a_system_library_names_the_projects_caller(own_copy):
    own_copy.edit(
        "setup.py", "ext_modules=[", 'ext_modules=[Extension("packer", ["packer.c"], libraries=["z"]),'
    )
    own_copy.write(
        "packer.c",
        """\
        #include <Python.h>
        #include <zlib.h>
        static PyObject *begin(PyObject *self, PyObject *ends) {
            z_stream stream = {0};
            deflateInit(&stream, 1);
            return PyLong_FromLong(ends == Py_True ? deflateEnd(&stream) : 0);
        }
        static PyMethodDef methods[] = {{"begin", begin, METH_O}, {0}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "packer", 0, 0, methods};
        PyMODINIT_FUNC PyInit_packer(void) { return PyModuleDef_Init(&module); }
        """,
    )
    run = own_copy.test_code("""
        import packer
        def test_ended(): packer.begin(True)
        def test_not_ended(): packer.begin(False)
        """)
    assert run.tests_by_function() == {"begin": {"test_not_ended"}}, run
    assert run.finding("begin")["line"] == 5
    assert run.finding("begin")["aliases"]  # the id of its shorter stack, which a baseline may hold


def test_the_locals_of_finished_calls_hide_no_leak(planted):
    run = planted.test_code("""
        class Ticket: pass
        def keep_at(depth):
            return keep_at(depth - 1) if depth else planted.keep_reference(Ticket())
        @pytest.mark.parametrize("depth", range(80, -1, -10))
        def test_keep(depth):
            keep_at(depth)
        """)
    assert run.tests_by_function() == {"test_case.Ticket": {f"test_keep[{n}]" for n in range(0, 81, 10)}}, run


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_interpreters_caches_hide_no_leak(planted, recipe):
    need_recipe(recipe)
    code = """
        class Ticket: pass
        @pytest.mark.parametrize("turn", range(5))
        def test_keep(turn):
            class Holder:
                ticket = Ticket()
            planted.keep_reference(Holder.ticket)
        def test_callback():
            planted.keep_reference(lambda: None)
        def test_callback_that_is_released():
            assert sorted([2, 1], key=lambda number: number) == [1, 2]
        """
    run = planted.test_code(code, "--recipe", recipe)
    assert run.tests_by_function() == {
        "test_case.Ticket": {f"test_keep[{n}]" for n in range(5)},
        "function": {"test_callback"},
    }, run


@pytest.mark.parametrize("first_fault", ["add_past_int_max", "overflow"])
def test_forks_that_report_at_once_do_not_share_clangs_symbolizer(planted, first_fault):
    need_recipe("asan-clang")
    code = f"""
        import multiprocessing
        def test_that_starts_the_symbolizer():
            planted.{first_fault}()
        def crash(barrier):
            barrier.wait()
            planted.underflow()
        def test_forks():
            forking = multiprocessing.get_context("fork")
            barrier = forking.Barrier(6)
            children = [forking.Process(target=crash, args=[barrier], daemon=True) for _ in range(6)]
            for child in children:
                child.start()
            for child in children:
                child.join()
        """
    run = planted.test_code(code, "--recipe", "asan-clang", "--timeout", "60")
    assert run.tests_by_function() == {
        first_fault: {"test_that_starts_the_symbolizer"},
        "underflow": {"test_forks"},
    }, run
    assert run.finding("underflow")["count"] == 6, run
    assert "install llvm-symbolizer" not in run.stdout, run


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_fork_of_a_second_thread_has_only_its_true_leaks(planted, recipe):
    need_recipe(recipe)
    code = """
        class Ticket: pass
        def fork_and(leave):
            if not (child := os.fork()):
                leave()
            assert os.waitpid(child, 0)[1] == 0
        def leave_from_native_code():
            sorted([[number] for number in range(9)], key=lambda _: os._exit(0))
        def lose_and_leave():
            planted.keep_reference(Ticket())
            os._exit(0)
        @pytest.mark.parametrize("leave", [leave_from_native_code, lose_and_leave])
        def test_fork(leave):
            thread = threading.Thread(target=fork_and, args=[leave])
            thread.start()
            thread.join()
        """
    run = planted.test_code(code, "--recipe", recipe)
    assert run.tests_by_function() == {"test_case.Ticket": {"test_fork[lose_and_leave]"}}, run


def test_python_frames_end_at_a_unittest_method(planted):
    run = planted.test_code("""
        import unittest
        class Case(unittest.TestCase):
            def test_overflow(self):
                self.assertRaises(ValueError, planted.overflow)
        """)
    frames = run.finding("overflow")["stacks"][0]["frames"]
    assert (frames[-1]["origin"], frames[-1]["function"]) == ("python", "Case.test_overflow")


def test_a_cast_of_a_rounded_nan_is_found_and_constant_rounding_still_builds(own_copy):
    own_copy.edit(
        "native/faults.c",
        "FUNCTION(keep_reference) {",
        "FUNCTION(keep_reference) {\n    PyLong_FromLong((long)floor(PyFloat_AsDouble(argument)));",
    )
    with (own_copy.folder / "native/faults_cxx.cpp").open("a") as source:
        source.write("#include <cmath>\n#ifndef __clang__\nstatic_assert(std::ceil(2.5) == 3);\n#endif\n")
    run = own_copy.test_code("def test_nan(): planted.keep_reference(float('nan'))", "--profile", "no-leaks")
    assert [(one["kind"], one["function"]) for one in run.findings] == [
        ("float-cast-overflow", "keep_reference")
    ], run


def test_the_reproduce_command_reproduces(planted, runs):
    command = shlex.split(runs("asan").finding("lose_buffer")["reproduce"])
    assert planted.sanenv(*command[1:]).tests_by_function() == {"lose_buffer": {"test_lose_buffer[True]"}}


def test_faults_outside_tests_name_their_phase(planted):
    run = planted.test_code("""
        import atexit
        planted.lose_buffer()
        atexit.register(planted.lose_text)
        @pytest.fixture(scope="module")
        def shared():
            planted.lose_chain()
            yield
            planted.lose_cycle()
        @pytest.fixture
        def own():
            planted.add_past_int_max()
        def test_uses(shared, own): pass
        """)
    assert {finding["function"]: (finding["phases"], len(finding["tests"])) for finding in run.findings} == {
        "lose_buffer": (["collection"], 0),
        "lose_text": (["shutdown"], 0),
        "lose_chain": (["fixture shared"], 0),
        "lose_cycle": (["fixture shared"], 0),
        "add_past_int_max": (["fixture own"], 1),
    }


def test_an_import_leak_is_set_aside_unless_strict(planted):
    code, env = "def test_nothing(): pass", {"PLANTED_IMPORT_LEAK": "1"}
    run = planted.test_code(code, env=env)
    assert run.status == 0, run
    assert [
        ("import" in one["reason"], one["bytes"]) for one in run.json["set_aside"] if one["function"]
    ] == [(True, 64)]
    strict = planted.test_code(code, "--profile", "strict", env=env)
    assert (strict.status, strict.finding("PyInit__c")["phases"]) == (1, ["import"])


def test_a_cycle_through_a_struct_sequence_is_cpythons_own(planted):
    code = """
        class Fails:
            def __del__(self): planted.overflow("one", "too many")
        def test_collects_unraisable_errors(monkeypatch):
            seen = []
            monkeypatch.setattr(sys, "unraisablehook", seen.append)
            Fails()
            assert seen[0].exc_type is TypeError
        def test_loses_a_cycle(): planted.lose_cycle()
        """
    run = planted.test_code(code)
    assert [one["function"] for one in run.findings] == ["lose_cycle"], run
    assert any("struct sequence" in one["reason"] for one in run.json["set_aside"])


def test_a_surplus_reference_to_a_struct_sequence_is_not_set_aside(planted):
    code = """
        import ctypes
        def test_loses_one(): ctypes.pythonapi.Py_IncRef(ctypes.py_object(os.times()))
        """
    run = planted.test_code(code)
    assert (run.status, [one["object_type"] for one in run.findings]) == (1, ["posix.times_result"]), run


def test_pytests_own_reports_cover_the_whole_run(planted, tmp_path):
    run = planted.test_code(
        """
        def test_passes(): pass
        def test_fails(): assert 1 == 2
        def test_skips(): pytest.skip("why")
        def test_crashes(): planted.overflow()
        def test_crashes_too(): planted.underflow()
        def test_last(): pass
        """,
        pytest_args=["--junitxml", tmp_path / "junit.xml"],
    )
    assert run.counts == {"passed": 2, "failed": 1, "skipped": 1, "crashed": 2}
    assert "3 failed, 2 passed, 1 skipped" in run.stdout and "assert 1 == 2" in run.stdout
    assert len(list(ElementTree.parse(tmp_path / "junit.xml").iter("testcase"))) == 6


CRASHES = """
    def test_leaks(): planted.lose_buffer()
    @pytest.mark.parametrize("turn", range(6))
    def test_crashes(turn): planted.overflow()
    """


@pytest.mark.parametrize(
    ("args", "pytest_args", "crashed"),
    [((), ["-x"], 1), ((), ["--maxfail=2"], 2), (("--max-crashes", 3), [], 3)],
)
def test_a_run_stops_where_asked_and_still_checks_leaks(planted, args, pytest_args, crashed):
    run = planted.test_code(CRASHES, *args, pytest_args=pytest_args)
    assert (run.status, run.counts) == (1, {"passed": 1, "crashed": crashed, "not_run": 6 - crashed}), run
    assert run.tests_by_function()["lose_buffer"] == {"test_leaks"}


def test_a_thread_from_collection_survives_resuming(planted):
    run = planted.test_code("""
        helper = threading.Thread(target=time.sleep, args=(1000,), daemon=True)
        helper.start()
        def test_first(): planted.overflow()
        def test_second(): planted.underflow()
        def test_third(): assert helper.is_alive()
        """)
    assert run.counts == {"passed": 1, "crashed": 2}, run


@pytest.mark.parametrize("args", [(), ("-n", "2")])
def test_a_crash_in_collection_spares_the_other_files(planted, args):
    planted.write("tests/test_broken.py", "import planted; planted.overflow()")
    run = planted.test_code(
        "def test_leaks(): planted.lose_buffer()", *args, pytest_args=["tests/test_broken.py"]
    )
    assert (run.status, run.finding("overflow")["phases"]) == (1, ["collection"]), run
    assert run.tests_by_function()["lose_buffer"] == {"test_leaks"}


def test_a_hung_test_ends_with_its_stacks(planted):
    run = planted.test_code("def test_hangs(): planted.wait_forever()\ndef test_next(): pass", "--timeout", 5)
    assert (run.status, run.counts) == (4, {"passed": 1, "failed": 1}), run
    (hang,) = run.json["hangs"]
    assert hang["function"] == "wait_forever"
    assert python_frames(hang, "access") == ["test_hangs"]


def test_accepted_findings_pass_and_are_counted(planted, tmp_path):
    code = "def test_leaks(): planted.lose_text()\ndef test_crashes(): planted.overflow()"
    planted.test_code(code, "--out", tmp_path / "known")
    rules = planted.write("leaks.supp", "leak:PyUnicode_New\n")
    run = planted.test_code(code, "--baseline", tmp_path / "known", "--suppressions", rules)
    assert run.status == 0, run
    assert {one["function"]: one["rule"] for one in run.json["suppressed"]} == {
        "overflow": "baseline",
        "lose_text": "leak:PyUnicode_New",
    }


def test_a_pointer_left_in_vector_registers_hides_no_leak(own_copy):
    """memcpy leaves pointers there, and clang's LSan scans them."""
    need_recipe("asan-clang")
    spread = r"""void *lost = launder(malloc(100));
    #ifdef __x86_64__
        if (__builtin_cpu_supports("avx512f"))
            __asm__ volatile(".irp n,12,15,24,26,28,30,31\n vpbroadcastq %0, %%zmm\\n\n .endr" : : "r"(lost));
    #endif
    """
    own_copy.edit("native/faults.c", "launder(malloc(100));", spread)
    code = "import planted; planted.lose_buffer()"
    run = own_copy.sanenv("run", "--recipe", "asan-clang", "--", "python", "-c", code)
    assert (run.status, run.tests_by_function()) == (1, {"lose_buffer": set()}), run


def test_a_report_that_corrupts_nothing_does_not_end_the_test(planted):
    code = """
        def test_both(): planted.delete_array_as_object(); planted.overflow()
        def test_without_end():
            while True: planted.delete_array_as_object()
        """
    run = planted.test_code(code)
    assert (run.status, run.problems, run.counts) == (1, [], {"crashed": 2}), run
    assert run.tests_by_function() == {
        "delete_array_as_object": {"test_both", "test_without_end"},
        "overflow": {"test_both"},
    }
