"""The verdict's rules for the audit, from records."""

import pytest

from toolchain.checks.references import judge as references
from toolchain.checks.references.inside.events import Audited, Miscount
from toolchain.findings.grouping.group import group
from toolchain.findings.model import Frame, Report, Result, RunInfo, Stack
from toolchain.record.description import Description
from toolchain.record.model import Attempt, Observation, Process, Record
from toolchain.verdict import api_rules

pytestmark = pytest.mark.quick

CHECKS = ("references",)


def stack(*functions, origin="project"):
    return Stack(
        role="access",
        frames=tuple(Frame(function=name, file="m.c", line=1, origin=origin) for name in functions),
    )


def judged(*events, stacks=None, findings=(), tests=("a", "b")):
    journal = {}
    for event in events:
        journal.setdefault(event.tag, []).append(vars(event))
    record = Record(
        description=Description(checks=CHECKS),
        processes={1: Process(number=1, runner="pytest")},
        attempts=tuple(Attempt(test=test, process=1, outcome="passed", entered=True) for test in tests),
        passes={"references": Record(other_events=journal, stacks=stacks or {})},
    )
    return references.rule(record, Result(findings=findings, runs=(RunInfo(checks=CHECKS),)))


BOTH = Audited(outcomes={"a": "passed", "b": "passed"})


def surplus(evidence="drift", **fields):
    return Miscount(
        object_type="Thing", amount=1, calls=1, evidence=evidence, deed="taken", calls_key="k", **fields
    )


def test_an_audit_that_never_ended_is_not_green_and_proves_nothing_fixed():
    result = judged()
    assert (result.exit_code, result.runs[0].checks) == (3, ())


def test_tests_that_call_no_native_code_leave_nothing_to_audit():
    result = judged(Audited(elsewhere=("a", "b")))
    assert ([one.code for one in result.problems], result.runs[0].checks) == (["nothing-to-audit"], CHECKS)


@pytest.mark.parametrize("outcomes", [{"a": "passed"}, {"a": "passed", "b": "failed"}])
def test_a_test_that_did_not_pass_again_is_named(outcomes):
    result = judged(Audited(outcomes=outcomes))
    assert result.exit_code == 0
    assert result.notes[0].endswith("cannot be run twice: b")


@pytest.mark.parametrize(
    ("functions", "is_found"),
    [(["__Pyx_Coroutine_dealloc"], False), (["__Pyx_GetItem", "__pyx_pf_walk"], True)],
)
def test_only_a_drift_within_cythons_runtime_is_set_aside(functions, is_found):
    result = judged(BOTH, surplus(tests=("a",)), stacks={"k": stack(*functions)})
    assert (len(result.findings), len(result.set_aside)) == (is_found, not is_found)


def test_a_leak_stays_for_the_tests_whose_line_was_not_found():
    (leak,) = group([Report(sanitizer="leak", kind="leak", object_type="cases.Thing", tests=("a", "b"))])
    result = judged(BOTH, surplus("leak", tests=("a",)), stacks={"k": stack("keep")}, findings=(leak,))
    assert [(one.function, one.tests, one.aliases) for one in result.findings] == [
        ("keep", ("a",), (leak.id,)),
        (None, ("b",), ()),
    ]


def test_a_new_object_that_did_not_leak_is_no_finding():
    assert not judged(BOTH, surplus("leak", tests=("a",)), stacks={"k": stack("keep")}).findings


def test_a_project_that_only_called_python_code_did_not_break_the_allocators_rule():
    below = stack("wheel_function", origin="dependency").frames
    evaluator = stack("_PyEval_EvalFrameDefault", origin="interpreter").frames

    def excuse(frames):
        report = Report(
            sanitizer="python", kind="allocator-without-gil", stacks=(Stack(role="access", frames=frames),)
        )
        return api_rules.broken_elsewhere(Observation(report=report, process=1), Record())

    assert excuse(below + evaluator + stack("caller").frames)
    assert not excuse(below + stack("caller").frames + evaluator)
