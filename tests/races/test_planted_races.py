"""One project with races and locked twins in C, Cython, pybind11 and PyO3. Its tests use one thread."""

import re
import shutil

import pytest
from projects_support import Project, need_recipe
from support import need

FLAGS = "--races", "--not-shared", "in_c.Cursor"
# By the last part of the function's name: what its finding says was raced on.
PLANTED = {
    "tally_add": "the field 'sum'",
    "pile_depth": "the field 'size'",
    "set_title": "the field 'title'",
    "countdown_next": "the field 'sum'",
    "cached_title": "the field 'title'",
    "between_locks": "the field 'sum'",
    "slot_take": None,
    "cursor_serial": "serials",
    "cube": "cubes",
    "last_of": "the list that was passed",
    "count_keys": "the dict that was passed",
    "first_byte": "the bytearray that was passed",
    "under_gil": "the field 'sum'",
    "gil_released": "the field 'sum'",
    "behind_flag": "the field 'size'",
    "rise": "the field 'level'",
    "tick": "the field 'ticks'",
    "drive": "the field 'miles'",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    need_recipe("tsan-3.14")
    need("cargo")
    return Project(tmp_path_factory.mktemp("races"), "races")


@pytest.fixture(scope="module")
def run(project):
    outcome = project.test(*FLAGS)
    shutil.copytree(project.folder / ".sanenv/last", project.folder / ".sanenv/full", dirs_exist_ok=True)
    return outcome


@pytest.fixture(scope="module")
def found(run):
    return {re.split(r"\.|::", finding["function"])[-1]: finding for finding in run.findings}


def test_each_race_is_one_finding_and_no_twin_has_any(run, found):
    assert (run.status, run.problems, len(run.findings)) == (1, [], len(PLANTED)), run
    details = {name: finding["details"] for name, finding in found.items()}
    assert {name: one.get("variable", one.get("memory")) for name, one in details.items()} == PLANTED
    assert not run.json["set_aside"]


def test_every_twin_was_tried(run):
    counts = run.json["races"]
    assert counts["tried"] == counts["callables"]
    assert {one["callable"] for one in counts["left"]} == {"in_c.Cursor.advance", "in_c.Cursor.serial"}


def test_a_finding_points_at_the_line_that_lacks_the_lock(project, found):
    for name, finding in found.items():
        line = (project.folder / finding["file"]).read_text().splitlines()[finding["line"] - 1]
        assert re.search(rf"race: .*{name}", line) or "cubes[" in line, finding


def test_a_finding_names_both_calls(found):
    labels = [stack["label"] for stack in found["pile_depth"]["stacks"]]
    assert labels == ["read of size 8, in `pile.depth()`", "write of size 8, in `pile.push()`"]
    assert found["pile_depth"]["tests"] == ["tests/test_racy.py::test_pile"]


def test_only_a_released_gil_makes_an_unported_module_race_today(run, found):
    assert {name for name, one in found.items() if one["severity"] != "high"} == {"under_gil", "behind_flag"}
    assert found["under_gil"]["severity"] == "low" and "would have" in found["under_gil"]["takes"]
    assert [name for name, one in found.items() if "real today" in one["takes"]] == ["gil_released"]
    assert "the races that they would have: unported" in run.notes


def test_a_crash_is_a_race_only_if_it_takes_an_overlap(run, found):
    assert found["slot_take"]["kind"] == "segv"
    assert re.search(r"which is no race.*FineStream\.close with in_c\.FineStream\.read", run.notes)


def test_a_script_needs_only_the_package(project, found):
    for finding in found.values():
        text = (project.folder / ".sanenv/full" / finding["reproducer"]).read_text()
        compile(text, finding["reproducer"], "exec")
        assert "threading.Thread" in text and "sanenv" not in text


def test_the_twins_alone_pass(project, run):
    twins = project.test(*FLAGS, "--", "tests/test_fine.py")
    assert twins.status == 0 and twins.json["races"]["tried"] >= 20, twins


def test_threads_says_that_it_shares_no_object(project, run):
    threads = project.test("--recipe", "tsan-3.14", "--threads", 2, "--", "-k", "test_tally")
    assert threads.status == 0 and re.search(r"no check for races.*--races", threads.notes), threads


def test_another_check_beside_it_is_refused(project):
    refused = project.test("--races", "--references")
    assert refused.status == 2 and "a run of its own" in refused.stderr


def test_rerun_sees_a_race_until_it_is_locked(project, found):
    rerun = "rerun", found["pile_depth"]["id"], "--run", ".sanenv/full"
    assert project.sanenv(*rerun).status == 1
    project.edit("in_c.c", "PyLong_FromLong(self->size); /* race: pile_depth */", "fine_depth(self, NULL);")
    mended = project.sanenv(*rerun)
    assert mended.status == 0, mended
