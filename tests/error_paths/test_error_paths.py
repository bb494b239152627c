"""--error-paths, --fail-at and --coverage on planted faults and their correct twins, in C, C++ and Cython."""

import re
import shlex

import pytest
from projects_support import Project, need_recipe

# Each test's finding: its kind, its function, the call that was failed, and what that takes.
FAULTS = {
    "label_unchecked": ("segv", "label_unchecked", "strdup", "memory"),
    "key_lost": ("leak", "key_lost", "PyDict_New", "memory"),
    "stolen_and_released": ("heap-use-after-free", "stolen_and_released", "Py_BuildValue", "memory"),
    "new_room": ("null-without-exception", "new_room", "PyMem_Calloc", "memory"),
    "hash_unchecked": ("result-with-exception", "hash_unchecked", "PyObject_Hash", "exception"),
    "answer_unchecked": ("segv", "answer_unchecked", "PyObject_CallNoArgs", "exception"),
    "item_unchecked": ("null-argument", "item_unchecked", "PyFloat_FromDouble", "memory"),
    "view_left_open": ("unreleased-buffer", "view_left_open", "PyUnicode_DecodeLatin1", "memory"),
    "retained_too_early": ("leak", "retained_too_early", "PyLong_FromVoidPtr", "memory"),
    "text_unchecked": ("segv", "text_unchecked", "PyUnicode_AsUTF8", "surrogate"),
    "decoding_unchecked": ("segv", "decoding_unchecked", "PyUnicode_FromString", "bytes"),
    "size_unchecked": ("result-with-exception", "size_unchecked", "PyLong_AsSsize_t", "overflow"),
    "exception_escapes": ("uncaught-exception", "exception_escapes", "operator new", "memory"),
    "first_array_lost": ("leak", "first_array_lost", "operator new[]", "memory"),
    "nothrow_unchecked": ("segv", "nothrow_unchecked", "operator new(nothrow)", "memory"),
    "room_unchecked": ("segv", "in_cython.room_unchecked", "calloc", "memory"),
    "room_lost": ("leak", "in_cython.room_lost", None, "exception"),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("error-paths"), "error_paths")


@pytest.fixture(scope="module")
def faults(project):
    """With --coverage, as every run of this project is, so that it is built once."""
    outcome = project.test("--error-paths", "--coverage", "--", "tests/test_faults.py")
    outcome.lcov = (project.folder / ".sanenv/last/coverage.lcov").read_text()
    return outcome


def marked(project, mark):
    """The files and lines that end in this comment."""
    return [
        (path.name, number)
        for path in sorted(project.folder.glob("in_*"))
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if re.search(rf"(/\*|//|#) {mark}\b", line)
    ]


def injected_by_test(outcome):
    found = [finding for finding in outcome.findings if finding.get("injected")]
    by_test = {finding["tests"][0].partition("::test_")[2]: finding for finding in found}
    assert len(by_test) == len(found), outcome
    return by_test


def lines_of(outcome, which):
    return {(file["file"], line) for file in outcome.json["coverage"]["files"] for line in file[which]}


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_one_finding_that_names_the_failed_call(project, faults, name):
    kind, function, call, cause = FAULTS[name]
    finding = injected_by_test(faults)[name]
    site = finding["injected"]
    assert (finding["kind"], finding["function"], site["cause"]) == (kind, function, cause)
    assert [(site["file"], site["line"])] == marked(project, f"fails: {name}")
    assert call in {site["call"], None}


def test_there_is_no_other_finding_and_a_plain_one_is_not_repeated(faults):
    assert faults.status == 1
    assert set(injected_by_test(faults)) == set(FAULTS), faults
    assert [finding["function"] for finding in faults.findings if not finding.get("injected")] == [
        "always_leaks"
    ]
    assert faults.counts == {"passed": 18}


def test_what_needs_only_an_argument_comes_before_what_needs_memory_to_run_out(faults):
    causes = [
        finding["injected"]["cause"] == "memory" for finding in faults.findings if finding.get("injected")
    ]
    assert causes == sorted(causes)


def test_the_careless_caller_of_a_helper_is_in_the_stack(faults):
    (stack,) = injected_by_test(faults)["new_room"]["stacks"]
    assert [frame["function"] for frame in stack["frames"]] == ["new_room", "silent_caller"]


def test_the_rerun_line_gives_the_same_finding(project, faults):
    finding = injected_by_test(faults)["key_lost"]
    again = project.sanenv(*shlex.split(finding["reproduce"])[1:])
    assert [one["id"] for one in again.findings] == [finding["id"]], again
    assert again.json["error_paths"]["failed"] == 1


def test_coverage_counts_lines_that_ran_just_before_a_crash_and_on_error_paths(project, faults):
    covered, missed = lines_of(faults, "covered"), lines_of(faults, "missed")
    ((file, line),) = marked(project, "fails: stolen_and_released")
    assert {*marked(project, "fails"), (file, line + 1)} <= covered
    assert set(marked(project, "only on failure")) <= covered
    assert set(marked(project, "never runs")) <= missed
    assert {file for file, _ in covered} == {"in_c.c", "in_cpp.cpp", "in_cython.pyx"}
    assert (faults.json["coverage"]["covered"], faults.json["coverage"]["lines"]) == (
        len(covered),
        len(covered | missed),
    )
    assert len(re.findall(r"^DA:\d+,1$", faults.lcov, re.M)) == len(covered)
    assert len(re.findall(r"^DA:\d+,0$", faults.lcov, re.M)) == len(missed)


def test_without_error_paths_their_lines_are_missed(project):
    outcome = project.test("--coverage", "--", "tests/test_faults.py", "-k", "first_array_lost")
    assert outcome.status == 0, outcome
    assert set(marked(project, "only on failure")) <= lines_of(outcome, "missed")
    assert set(marked(project, "fails: first_array_lost")) <= lines_of(outcome, "covered")
    assert not outcome.json.get("error_paths")
    assert "--error-paths" in outcome.stdout


def test_correct_twins_are_clean_with_workers(project):
    outcome = project.test("--error-paths", "--coverage", "-n", "2", "--", "tests/test_ok.py")
    assert outcome.status == 0, outcome
    counts = outcome.json["error_paths"]
    assert counts["failed"] >= 15
    assert counts["reached"] == counts["failed"] + sum(counts["left"].values())
    left = {one["name"].partition(" at ")[0]: one["reason"] for one in outcome.json["left"]}
    assert "did not get that far" in left["PyObject_Hash in ok_hash_of_exact_string"]
    reasons = {finding["function"]: finding["reason"] for finding in outcome.json["set_aside"]}
    assert "cut short" in reasons["ok_open"] and "cut short" in reasons["in_cython.ok_pair"]
    assert reasons["in_cython.ok_comprehension"].startswith("a fault of Cython")
    assert reasons["ok_new_type"].startswith("a fault of CPython")


def test_without_workers_no_two_tests_run_at_once(project, tmp_path):
    plugin = f"""
        import time, pytest
        @pytest.fixture(autouse=True, scope="session")
        def only_one_port():
            with open({str(tmp_path / "log")!r}, "a", buffering=1) as log:
                log.write("(\\n"); time.sleep(0.3); yield; log.write(")\\n")
        """
    conftest = project.write("tests/conftest.py", plugin)
    outcome = project.test("--error-paths", "--coverage", "--", "tests/test_ok.py")
    conftest.unlink()
    turns = "".join((tmp_path / "log").read_text().split())
    assert (outcome.status, turns.count(")") > 2, "))" in turns) == (0, True, False), outcome


def test_a_hang_is_named_and_a_failing_test_is_used(project):
    outcome = project.test("--error-paths", "--coverage", "--", "tests/test_odd.py")
    assert (outcome.status, outcome.findings) == (4, []), outcome
    assert re.search(r"test_odd.py::test_spins hung .*PyList_New.*in_c.c:\d+", outcome.notes)
    assert outcome.json["error_paths"]["failed"] == 2


def test_failing_nothing_is_not_green(project):
    outcome = project.test(
        "--error-paths", "--coverage", "--", "tests/test_odd.py", "-k", "allocates_nothing"
    )
    assert (outcome.status, outcome.problems) == (3, ["no-call-failed"]), outcome


def test_a_place_without_a_line_is_refused(project):
    outcome = project.test("--fail-at", "in_c.c", "--coverage")
    assert outcome.status == 2
    assert "FILE:LINE" in outcome.stderr


def test_clang_gives_the_same_findings_and_coverage(project, faults):
    need_recipe("asan-clang")
    outcome = project.test(
        "--error-paths", "--coverage", "--recipe", "asan-clang", "--", "tests/test_faults.py"
    )
    assert {one["id"] for one in outcome.findings} == {one["id"] for one in faults.findings}, outcome
    assert {*marked(project, "fails"), *marked(project, "only on failure")} <= lines_of(outcome, "covered")
    assert set(marked(project, "never runs")) <= lines_of(outcome, "missed")
