"""The verdict's rules for the audit, from records."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from toolchain.checks.references import judge as references
from toolchain.checks.references import judge_failing
from toolchain.checks.references.inside.events import FAILING_PASS, PASS, Audited, Miscount
from toolchain.findings.grouping.group import group
from toolchain.findings.model import Frame, Injected, Report, Result, RunInfo, Stack
from toolchain.record.description import Description
from toolchain.record.model import Attempt, Observation, Process, Record, Step
from toolchain.verdict import api_rules, passes

pytestmark = pytest.mark.quick

CHECKS = ("references",)


def stack(*functions, origin="project"):
    frames = (Frame(function=name, file="m.c", line=1, origin=origin) for name in functions)
    return Stack(role="access", frames=tuple(map(classified, frames)))


def classified(frame):
    is_glue = frame.function.startswith(("__Pyx", "pyo3"))
    return replace(frame, origin="dependency", glue=True) if is_glue else frame


def audit(*events, **fields):
    journal = {}
    for event in events:
        journal.setdefault(event.tag, []).append(vars(event))
    return Record(other_events=journal, steps=(Step(status=0),), **fields)


def recorded(**further):
    return Record(
        description=Description(checks=CHECKS),
        processes={1: Process(number=1, runner="pytest")},
        attempts=tuple(Attempt(test=test, process=1, outcome="passed", entered=True) for test in "ab"),
        passes=further,
    )


def judged(*events, findings=(), **fields):
    record = recorded(**{PASS: audit(*events, **fields)})
    return passes.rule(
        record, references.rule(record, Result(findings=findings, runs=(RunInfo(checks=CHECKS),)))
    )


BOTH = Audited(outcomes={"a": "passed", "b": "passed"})


def surplus(evidence="drift", object_type="Thing", **fields):
    return Miscount(
        object_type=object_type, amount=1, calls=1, evidence=evidence, action="taken", calls_key="k", **fields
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
    assert [one.name for one in result.left] == ["b"] and result.notes[0].endswith(": b")


@pytest.mark.parametrize(
    ("functions", "is_found"),
    [(["__Pyx_Coroutine_dealloc"], False), (["__Pyx_GetItem", "__pyx_pf_walk"], True)],
)
def test_only_a_drift_within_cythons_runtime_is_set_aside(functions, is_found):
    result = judged(BOTH, surplus(tests=("a",)), stacks={"k": stack(*functions)})
    assert (len(result.findings), len(result.set_aside)) == (is_found, not is_found)


@pytest.mark.parametrize(("object_type", "is_found"), [("type", False), ("Thing", True)])
def test_a_binding_library_answers_for_its_types_and_once(object_type, is_found):
    drifts = [surplus(object_type=object_type, object_name=name, tests=("a",)) for name in ("Map", "Set")]
    result = judged(BOTH, *drifts, stacks={"k": stack("pyo3::Py_INCREF", "pyo3::tp_dealloc")})
    assert len(result.findings) == is_found
    assert [one.reason[:15] for one in result.set_aside] == ["a fault of PyO3"] * (not is_found)


def test_what_needs_no_failed_call_claims_none(monkeypatch):
    stacks = {"k": stack("pyo3::drop")}
    site, tried = SimpleNamespace(site=4), SimpleNamespace(test="a")
    failed = Injected(call="PyTuple_New", function="update", file="lib.rs", line=9)
    monkeypatch.setattr(judge_failing, "survived", lambda record: [(site, tried, failed)])
    plain, failing = (audit(BOTH, surplus(tests=("a",), site=site), stacks=stacks) for site in (0, 4))
    record = recorded(**{PASS: plain, FAILING_PASS: failing})
    result = judge_failing.rule(record, references.rule(record, Result()))
    assert ([one.injected for one in result.findings], result.set_aside) == ([None], ())


@pytest.mark.parametrize(("in_probe", "status", "reason"), [(True, 3, "its end"), (False, 0, "died in it")])
def test_only_a_crash_of_the_projects_is_put_down_to_a_test(in_probe, status, reason):
    crash = Observation(report=Report(sanitizer="address", kind="segv"), process=2, in_probe=in_probe)
    died = {"processes": {2: Process(number=2)}, "attempts": (Attempt(test="b", process=2),)}
    result = judged(Audited(outcomes={"a": "passed"}), observations=(crash,), **died)
    assert result.exit_code == status
    assert reason in {one.name: one.reason for one in result.left}["b"]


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
