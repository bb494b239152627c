"""One build of tests/projects/references, run plainly and with --deep."""

import json
import re
from collections import Counter

import pytest
from projects_support import Project

PLAIN = {
    "makes_bytes_unlocked": "allocator-without-gil",
    "frees_wide_string": "wrong-allocator-family",
    "mixes_python_families": "wrong-allocator-family",
    "gives_numpy_wrong_block": "wrong-allocator-family",
    "loses_range": "leak",
    "loses_copy": "leak",
    "loses_cycle": "leak",
    "holds_unseen": "leak",
    "reads_dead_array": "heap-use-after-free",
}
DEEP = {
    **dict.fromkeys(["keeps_argument", "keeps_item", "forgets_type", "forgets_content"], "surplus-reference"),
    **dict.fromkeys(["keeps_new_one", "keeps_another", "keeps_fixture", "keeps_array"], "surplus-reference"),
    **dict.fromkeys(["releases_borrowed", "returns_borrowed", "gives_borrowed_away"], "missing-reference"),
    **dict.fromkeys(["keeps_sent", "keeps_raised", "keeps_unpassed", "keeps_unadded"], "surplus-reference"),
    **dict.fromkeys(["keeps_later", "keeps_newcomer", "keeps_elder"], "surplus-reference"),
    "lends_cached": "missing-reference",
    "returns_argument": "missing-reference",
    "keeps_when_failing": "surplus-reference",
    "calls_too_early": "call-with-exception",
    "fails_silently": "null-without-exception",
    "ignores_failure": "result-with-exception",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("references"), "references")


@pytest.fixture(scope="module")
def plain(project):
    return project.test()


@pytest.fixture(scope="module")
def deep(project):
    return project.test("--deep")


def assert_placed(project, run, function, kind):
    finding = run.finding(function)
    line = (project.folder / finding["file"]).read_text().splitlines()[finding["line"] - 1]
    assert (finding["kind"], re.findall(r"fault: (\w+)", line)) == (kind, [function]), run
    return finding


@pytest.mark.parametrize(("function", "kind"), PLAIN.items())
def test_a_plain_run_gives_the_line(project, plain, function, kind):
    assert f"tests/test_rules.py::test_{function}" in assert_placed(project, plain, function, kind)["tests"]


def test_a_plain_run_knows_objects_from_python_by_type_and_says_what_helps(plain):
    placeless = {one["object_type"]: one for one in plain.findings if one["function"] not in PLAIN}
    assert placeless.keys() == {"numpy.ndarray", "test_counts.Thing"}, plain
    assert all(not one["function"] and "--references" in one["details"]["hint"] for one in placeless.values())


def test_better_blame_keeps_the_former_id(plain, deep):
    by_type = {one["object_type"]: one["id"] for one in plain.findings if not one["function"]}
    assert plain.finding("loses_range")["aliases"] == [by_type["numpy.ndarray"]]
    assert deep.finding("keeps_array")["aliases"] == [by_type["numpy.ndarray"]]
    assert deep.finding("keeps_another")["aliases"] == [by_type["test_counts.Thing"]]
    assert len(plain.finding("holds_unseen")["aliases"]) == 1


def test_only_a_cycle_through_the_type_blames_tp_traverse(plain):
    assert "rules.Holder, which has no tp_traverse" in plain.finding("holds_unseen")["details"]["hint"]
    assert "hint" not in plain.finding("loses_cycle")["details"]


@pytest.mark.parametrize(("function", "kind"), DEEP.items())
def test_the_audit_gives_the_line_and_test(project, deep, function, kind):
    finding = assert_placed(project, deep, function, kind)
    assert [test.partition("::")[2] for test in finding["tests"]] == [f"test_{function}"]
    assert bool(finding.get("injected")) == (function == "keeps_when_failing")


@pytest.mark.parametrize("function", ["keeps_sent", "keeps_raised", "keeps_when_failing"])
def test_the_return_that_forgets_it_is_shown(project, deep, function):
    (frame,) = deep.finding(function)["stacks"][1]["frames"]
    assert (
        f"forgets: {function}" in (project.folder / frame["file"]).read_text().splitlines()[frame["line"] - 1]
    )


def test_nothing_else_is_found(deep):
    found = [one["function"] for one in deep.findings]
    assert sorted(found, key=str) == sorted([*PLAIN, *DEEP, "shares_references"]), deep


def test_the_object_and_the_drift_are_named(deep):
    message = deep.finding("keeps_argument")["message"]
    assert "Each call leaves 1 reference too many to test_counts.ARGUMENT (test_counts.Thing)" in message
    assert deep.finding("forgets_type")["details"]["object"] == "counts.TypeKeeper"


def test_two_counts_that_went_wrong_at_import_are_one_finding(project, deep):
    finding = assert_placed(project, deep, "shares_references", "missing-reference")
    assert (finding["count"], finding["phases"]) == (2, ["import"])


def test_what_was_not_audited_or_is_not_the_projects_is_counted(deep):
    left = {one["name"].partition("::")[2]: one["reason"] for one in deep.json["left"]}
    assert "did not end as" in left["test_only_once"] and "test_only_once" in deep.notes, deep
    assert "no native code" in left["test_python_alone"]
    drifting = [one for one in deep.json["set_aside"] if one["kind"] == "surplus-reference"]
    assert [one["details"]["object"] for one in drifting] == ["test_fine.DRIFTING"]


def test_a_crash_of_the_audit_is_not_put_down_to_the_test(project, deep):
    project.write("unseen/test_it.py", "import counts\ndef test_it(): counts.fine_unmapping(True)")
    run = project.test("--references", "--", "unseen")
    assert (run.status, run.findings, run.json["set_aside"]) == (3, [], []), run
    assert "pass-failed" in run.problems
    assert [one["reason"] for one in run.json["left"]] == ["the audit did not reach its end"]


@pytest.mark.parametrize("function", ["lends_cached", "keeps_later", "keeps_newcomer", "keeps_elder"])
def test_each_kind_of_doubt_has_a_test_repeated(project, deep, function):
    """Alone, since in the whole suite a neighbour's doubt could do it."""
    run = project.test("--references", "--", "-k", f"first_calls or {function}")
    assert {one["function"] for one in run.findings} == {function, "shares_references"}, run


def test_a_test_that_leaves_nothing_behind_is_audited_in_one_turn(project, deep):
    project.write(
        "tidy/test_it.py",
        "import counts, pytest\n"
        "@pytest.mark.parametrize('number', range(200))\n"
        "def test_it(number): counts.Box([number])",
    )
    run = project.test("--references", "--", "tidy")
    assert (run.status, run.json["left"]) == (0, []), run
    journal = (project.folder / ".sanenv/last/passes/references/journal.jsonl").read_text().splitlines()
    turns = Counter(event.get("test") for event in map(json.loads, journal) if event["event"] == "context")
    assert (turns["tidy/test_it.py::test_it[0]"], turns["tidy/test_it.py::test_it[100]"]) == (2, 1)


def test_a_run_that_audits_nothing_is_not_green(project, deep):
    run = project.test("--references", "--", "tests/test_fine.py::test_only_once")
    assert (run.status, run.problems) == (3, ["not-audited"]), run
