"""--misuse, reproduce, rerun and debug on planted faults and their correct twins."""

import os
import select
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from projects_support import Outcome, Project
from support import SANENV, need, sanenv

# By function: the kinds that it may be reported as, and words of its script.
FAULTS = {
    "label_lost": ({"leak"}, ".__init__('jam')"),
    "initial_of_bare": ({"segv"}, "faulty.Shelf.__new__(faulty.Shelf)"),
    "cleared_by_callback": ({"heap-use-after-free"}, "shelf.clear()"),
    "offset_unchecked": ({"segv", "heap-buffer-overflow", "heap-use-after-free"}, "faulty.byte_at(b'fig', -"),
    "cut_message_leaks": ({"leak"}, "faulty.parse("),
    "error_ignored": ({"system-error"}, "faulty.half("),
    "untested_item": ({"segv"}, "faulty.first([])"),
    "overflows_then_runs_on": ({"signed-integer-overflow"}, "faulty.room(2**31 - 1)"),
    "overflows_if_granted": ({"signed-integer-overflow"}, "faulty.twice(2**30)"),
    "refusal_ignored": ({"segv"}, "faulty.table(2**30)"),
    "largest_is_error": ({"system-error"}, "faulty.seek(2**64 - 1)"),
    "overflows_then_starves": ({"signed-integer-overflow"}, "faulty.reserve(2**31 - 1)"),
    "text_borrowed": ({"heap-use-after-free"}, "''.join("),
}
FAULTY, SOUND = ("--", "tests/test_faulty.py"), ("--", "tests/test_sound.py")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("misuse"), "tests/projects/misuse/plain")


@pytest.fixture(scope="module")
def faults(project, tmp_path_factory):
    outcome = project.test("--misuse", *FAULTY)
    outcome.folder = shutil.copytree(
        project.folder / ".sanenv/last", tmp_path_factory.mktemp("faults") / "run"
    )
    return outcome


def test_each_fault_is_one_finding_with_a_short_script(faults):
    assert (faults.status, faults.problems) == (1, []), faults
    assert sorted(finding["function"] for finding in faults.findings) == sorted(FAULTS)
    for function, (kinds, words) in FAULTS.items():
        finding = faults.finding(function)
        script = (faults.folder / finding["reproducer"]).read_text()
        assert (finding["check"], finding["kind"] in kinds, words in script) == ("misuse", True, True), (
            finding
        )
        assert len(script.splitlines()) <= 12
        assert finding["details"]["varied"] in " ".join(faults.stdout.split())


def test_a_finding_names_the_varied_test_and_its_other_places(faults):
    assert faults.tests_by_function()["cleared_by_callback"] == {"test_shelf"}
    assert faults.tests_by_function()["offset_unchecked"] == {"Functions::test_byte_at"}
    assert faults.tests_by_function()["untested_item"] == set()
    assert "second_of_bare" in str(faults.finding("initial_of_bare")["variants"])
    assert "largest_is_error_too" in str(faults.finding("largest_is_error")["variants"])
    assert faults.finding("overflows_then_runs_on")["details"]["varied"].endswith("keeps running")


def test_only_a_fault_that_takes_running_out_of_memory_is_low(faults):
    assert [one["function"] for one in faults.findings if one["severity"] == "low"] == ["refusal_ignored"]


def test_workers_and_jobs_give_the_same_findings(project, faults):
    again = project.test("--misuse", "-n", "2", "--leave-out", "half", *FAULTY)
    assert {one["id"] for one in again.findings} == {one["id"] for one in faults.findings} - {
        faults.finding("error_ignored")["id"]
    }
    assert {"callable": "faulty.half", "reason": "named by leave-out"} in again.json["misuse"]["left"]


def test_debug_stops_in_the_script(project, faults):
    need("gdb")
    wanted = faults.finding("untested_item")["id"]
    done = project.sanenv("debug", wanted, "--run", faults.folder, "--", "-batch", "-ex", "bt")
    assert (done.status, "untested_item" in done.stdout) == (0, True), done


def test_the_regression_test_and_rerun_fail_until_the_fix(project, faults):
    wanted, run = faults.finding("offset_unchecked")["id"], ("--run", faults.folder)
    assert "faulty.byte_at(" in sanenv("reproduce", wanted, *run, cwd=project.folder).stdout
    project.write(
        "regression_test.py",
        sanenv("reproduce", wanted, *run, "--format", "pytest", cwd=project.folder).stdout,
    )
    assert project.test("--", "regression_test.py").finding("offset_unchecked")
    assert project.sanenv("rerun", wanted, *run).status == 1
    project.edit("faulty.c", "if (offset >= size)", "if (offset < 0 || offset >= size)")
    try:
        assert project.sanenv("rerun", wanted, *run).status == 0
        assert project.test("--", "regression_test.py").status == 0
    finally:
        project.edit("faulty.c", "offset < 0 || ", "")


@pytest.fixture(scope="module")
def twins(project, tmp_path_factory):
    """With a file, a process and a listener of our own for `reach_out` to go for."""
    file = tmp_path_factory.mktemp("outside") / "kept"
    file.touch()
    with socket.create_server(("127.0.0.1", 0)) as listener, subprocess.Popen(["sleep", "3600"]) as sleeper:
        names = {"FILE": file, "PROCESS": sleeper.pid, "PORT": listener.getsockname()[1]}
        try:
            outcome = project.test(
                "--misuse", *SOUND, env={f"SHELVES_{name}": str(one) for name, one in names.items()}
            )
            outcome.untouched = (
                file.exists(),
                sleeper.poll() is None,
                not select.select([listener], [], [], 0)[0],
            )
        finally:
            sleeper.kill()
    return outcome


def test_correct_code_is_clean_and_the_plain_pass_unchanged(twins):
    assert (twins.status, twins.counts) == (0, {"passed": 5}), twins
    assert twins.json["misuse"]["calls"] > 500
    assert "could not be recorded" not in twins.stdout


def test_only_raw_addresses_are_left_and_they_are_named(twins):
    left = {one["callable"]: one["reason"] for one in twins.json["misuse"]["left"]}
    assert left == dict.fromkeys(["sound.peek", "sound.peek_untested"], "takes a raw address")


def test_a_made_up_call_reaches_no_file_process_or_socket(twins):
    assert twins.untouched == (True, True, True)


def test_without_landlock_it_is_exit_3_unless_allowed(project, tmp_path):
    launcher = tmp_path / "without_landlock"
    subprocess.run([need("cc"), Path(__file__).with_name("without_landlock.c"), "-o", launcher], check=True)

    def run(*flags):
        words = [launcher, *SANENV, "test", "--misuse", "--leave-out", "sound.[!z]*", *flags, *SOUND]
        done = subprocess.run(words, cwd=project.folder, env=os.environ, capture_output=True, text=True)
        return Outcome(done, project.folder / ".sanenv/last")

    refused = run()
    assert (refused.status, refused.problems, refused.json["misuse"]["calls"]) == (3, ["uncontained"], 0), (
        refused
    )
    assert "Landlock" in refused.stdout
    allowed = run("--uncontained")
    assert (allowed.status, "without full containment" in allowed.notes) == (0, True), allowed


def test_nothing_tried_is_not_green(project):
    outcome = project.test("--misuse", "--leave-out", "sound", *SOUND)
    assert (outcome.status, outcome.problems) == (3, ["no-call-varied"])


def test_cython_and_pybind11(tmp_path):
    outcome = Project(tmp_path, "tests/projects/misuse/bound").test("--misuse")
    assert sorted(outcome.tests_by_function()) == ["Row::unchecked", "in_cython.Row.may_be_none"], outcome
    assert outcome.finding("in_cython.Row.may_be_none")["file"] == "in_cython.pyx"
    (aside,) = (one for one in outcome.json["set_aside"] if one["check"] == "misuse")
    assert "__new__" in aside["reason"]
    assert outcome.json["misuse"]["left"] == []
