"""`test --since`, on real builds."""

import pytest
from history_support import Clone

NEW_LEAK = "    last_label = NULL;\n", "    last_label = malloc(40);\n    last_label = NULL;\n"


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    return Clone(tmp_path_factory.mktemp("since") / "stock")


@pytest.fixture
def branch(clone):
    clone.start_over()
    return clone


def since(branch):
    return branch.test("--since", "main", "--deep")


def hidden(run):
    return {finding["function"] for finding in run.json["suppressed"]}


def test_only_the_added_fault_fails_and_only_its_tests_are_tried(branch):
    branch.edit("stock.c", "    Py_DECREF(text);\n", "    if (pair) Py_DECREF(text);\n")
    before = branch.snapshot()
    run = since(branch)
    assert (run.status, run.tests_by_function()) == (1, {"twice": {"test_pair"}}), run
    assert hidden(run) == {"label"}, "the failures in wrap were not tried"
    assert "only what reaches the changed code (twice): 1 of 4 tests" in run.notes
    assert not run.json["fixed"] and not run.json["left"]
    assert branch.snapshot() == before


def test_edits_to_old_faults_pass_and_a_new_macro_has_everything_tried(branch):
    branch.edit("stock.c", "#include <Python.h>\n", "#include <Python.h>\n\n#define SIZE 24\n")
    branch.edit("stock.c", "malloc(24)", "malloc(SIZE)")
    branch.edit("stock.c", "*wrap(", "*in_a_list(")
    branch.edit("stock.c", '"wrap", wrap', '"wrap", in_a_list')
    branch.commit("Tidy")
    run = since(branch)
    assert (run.status, hidden(run)) == (0, {"label", "in_a_list"}), run
    assert "tried everything: stock.c changed outside its functions" in run.notes


def test_a_known_finding_at_an_added_line_is_new_and_a_baseline_notes_it(branch, tmp_path):
    branch.write("README.md", "Words.")
    run = since(branch)
    assert (run.status, hidden(run)) == (0, {"label"}), run
    assert (
        "nothing to try, as no code changed" in run.notes
        and "error-paths" not in run.json["runs"][0]["checks"]
    )
    (baseline := tmp_path / "baseline.json").write_bytes(
        (branch.folder / ".sanenv/last/findings.json").read_bytes()
    )

    branch.edit("stock.c", *NEW_LEAK)
    run = branch.test("--baseline", baseline)
    assert run.status == 0 and "only 1 of its 2 places: stock.c:7, stock.c:8" in run.notes, run
    run = branch.test("--since", "main", "--baseline", baseline)
    assert (run.status, run.finding("label")["line"]) == (1, 8), run
    assert "are cached" in run.stderr and "checking the base" not in run.stderr


def test_a_base_that_does_not_build_is_not_the_branch_s_fault(branch):
    branch.edit("stock.c", "Py_RETURN_NONE;", "no C at all")
    broken = branch.commit("Break")
    branch.git("checkout", branch.first, "--", "stock.c")
    run = branch.test("--since", broken)
    assert (run.status, run.problems) == (3, ["base-unchecked"]), run


def test_made_up_calls_keep_to_the_changed_callable_and_their_script_can_be_bisected(branch):
    branch.edit("tests/test_stock.py", "def test_total():\n", "def test_total():\n    stock.wrap(1)\n")
    base = branch.commit("Call two functions in one test")
    branch.edit("stock.c", "    long sum = 0;", "    long sum = ((volatile char *)copy)[1] & 0;")
    culprit = branch.commit("Look at the first bytes")
    branch.commit("Change nothing")
    run = branch.test("--since", base, "--misuse")
    assert (run.status, run.json["misuse"]["callables"]) == (1, 1), run
    assert [(finding["function"], finding["check"]) for finding in run.findings] == [("total", "misuse")]
    assert "scripts on the base" in run.stderr
    run = branch.sanenv("bisect", "1", "--good", base)
    assert (run.status, run.stdout.splitlines()[-1]) == (0, culprit), run
