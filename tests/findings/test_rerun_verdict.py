"""A finding is called gone only by a run that could have shown it."""

import pytest
from msgspec.structs import replace

from toolchain import api
from toolchain.checks.work import Again
from toolchain.findings.lookup import find
from toolchain.findings.model import Injected, RunInfo
from toolchain.jobs import rerun as job
from toolchain.output.rerun import verdict
from toolchain.record.description import Description
from toolchain.record.model import Attempt
from toolchain.verdict.rerun import judge_rerun

pytestmark = pytest.mark.quick

RUN = RunInfo(sanitizers=("address", "leak", "undefined"))


def report(function, sanitizer, kind, tests=("t",), **more):
    stack = api.Stack(role="access", frames=(api.Frame(function=function),))
    return api.Report(sanitizer=sanitizer, kind=kind, stacks=(stack,), tests=tests, **more)


def result(*reports, run=RUN, **more):
    return api.Result(findings=api.group(reports), runs=(run,), **more)


def turn(outcome, failure=""):
    return [Attempt(test="t", process=1, outcome=outcome, failure=failure)]


LEAK, OLD_CRASH = report("f", "leak", "leak"), report("g", "address", "segv", tests=("u",))
OLD_ERROR = report("h", "undefined", "bounds")
BEFORE = result(LEAK, OLD_CRASH, OLD_ERROR)
WANTED = BEFORE.findings[-1]


@pytest.mark.parametrize(
    ("now", "had", "has", "words"),
    [
        (result(), "passed", "passed", "gone (exit 0)"),
        (result(OLD_ERROR), "passed", "passed", "gone (exit 0)"),
        (result(), "unfinished", "passed", "gone (exit 0)"),
        (result(), "failed", "failed", "gone (exit 0)"),
        (result(), "unfinished", "failed", "could not check: its test now fails (exit 4)"),
        (result(LEAK), "passed", "passed", "still there (exit 1)"),
        (result(suppressed=(WANTED,)), "passed", "passed", "still there (exit 1)"),
        (
            result(report("f", "address", "double-free")),
            "passed",
            "unfinished",
            "gone, with 1 new finding (exit 1)",
        ),
        (result(), "passed", "failed", "could not check: its test now fails (exit 4)"),
        (result(), "passed", "skipped", "could not check (exit 3)"),
        (result(), "passed", None, "could not check (exit 3)"),
        (result(run=RunInfo(sanitizers=("address",))), "passed", "passed", "could not check (exit 3)"),
        (
            result(problems=(api.Problem(code="x", message="x"),)),
            "passed",
            "passed",
            "could not check (exit 3)",
        ),
        (result(hangs=(WANTED,)), "passed", "unfinished", "could not check (exit 3)"),
        (result(replace(OLD_CRASH, tests=("t",))), "passed", "unfinished", "could not check (exit 3)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_verdicts(now, had, has, words):
    assert verdict(judge_rerun(WANTED, BEFORE, now, turn(had), turn(has) if has else [])).endswith(
        f": {words}"
    )


def test_a_test_that_fails_in_another_place_may_not_have_come_as_far():
    had, has = turn("failed", "t.py:9: AssertionError"), turn("failed", "t.py:2: AssertionError")
    assert judge_rerun(WANTED, BEFORE, result(), had, has).exit_code == 4


@pytest.mark.parametrize(
    ("checks", "doubts", "code"),
    [((), [], 3), (("error-paths",), [], 0), (("error-paths",), ["It hung."], 3)],
)
def test_an_error_path_is_mended_only_if_every_call_was_failed(checks, doubts, code):
    before = result(replace(LEAK, injected=Injected(call="malloc")))
    now = result(run=replace(RUN, checks=checks))
    assert judge_rerun(before.findings[0], before, now, [], turn("passed"), doubts).exit_code == code


@pytest.mark.parametrize(("status", "code"), [(0, 0), (2, 4)])
def test_a_command_that_now_fails_is_no_clean_fix(status, code):
    before = result(replace(LEAK, tests=()))
    now = result(run=replace(RUN, status=status))
    assert judge_rerun(before.findings[0], before, now, [], []).exit_code == code


def test_a_finding_is_named_by_number_start_of_id_or_alias():
    one, two = (
        replace(WANTED, id=id_, aliases=(alias,)) for id_, alias in (("1234ab", "c0"), ("123fab", "d0"))
    )
    both = api.Result(findings=(one, two))
    assert [find(both, name) for name in ("2", "1234", "123F", "c")] == [two, one, two, one]
    for name, words in (("3", "no finding number 3"), ("", "no finding has"), ("ff", "no finding has")):
        with pytest.raises(api.ConfigError, match=words):
            find(both, name)
    with pytest.raises(api.ConfigError, match="starts 2 ids"):
        find(api.Result(findings=(one, replace(two, id="1234ff"))), "1234")


def test_what_only_the_longer_run_finds_is_not_dropped(monkeypatch, tmp_path):
    before = result(replace(LEAK, injected=Injected(call="malloc")))
    (wanted,), run = before.findings, replace(RUN, checks=("error-paths",))
    short, long = Again({"fail-at": ["a.c:f"]}, ("t",)), Again({}, ("t",))

    def run_again(case, way):
        now = result(run=run) if way is short else result(OLD_ERROR, run=run)
        return judge_rerun(wanted, before, now, turn("passed"), turn("passed"))

    monkeypatch.setattr(job, "ways_to_show", lambda case: [short, long])
    monkeypatch.setattr(job, "run_again", run_again)
    case = job.Case(
        finding=wanted, result=before, folder=tmp_path, description=Description(), project=tmp_path
    )
    assert verdict(job.rerun(case)).endswith("gone, with 1 new finding (exit 1)")
