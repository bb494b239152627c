"""Findings are named after the code at fault, and keep the ids that they had."""

import random

import pytest

from toolchain import api
from toolchain.checks.error_paths.faults import Failure, broken_rule, one_report
from toolchain.findings.identity import identify
from toolchain.findings.logs.frames import make_frame
from toolchain.findings.model import Injected
from toolchain.findings.owners import owner
from toolchain.findings.vocabulary.origin import NO_CONTEXT

pytestmark = pytest.mark.quick

PYBIND = "/env/include/pybind11/pytypes.h:9"
ASSIGNING = [
    f"pybind11::detail::object_or_cast<double>(double&) {PYBIND}",
    f"pybind11::detail::accessor<item>::operator=<double>(double&) {PYBIND}",
    "fill src/a.cpp:7",
]
OWN_CASTER = "pybind11::detail::type_caster<Date, void>::cast(Date const&) src/casters.cpp:40"


def frames(lines):
    return tuple(make_frame(*line.rsplit(" ", 1), "m.so", None, NO_CONTEXT) for line in lines)


def crash(kind, lines, **more):
    stacks = (api.Stack(role="access", frames=frames(lines)),)
    return api.Report(sanitizer="address", kind=kind, stacks=stacks, **more)


def failure(call, lines):
    return Failure(injected=Injected(call=call), frames=frames(lines), ended_test=True)


def test_a_stack_overflow_is_one_finding_wherever_the_stack_ran_out():
    chance, cycle = random.Random(1), ["value a.c:5", "items a.c:20", "array a.c:30"]
    leaves = [[], ["skip_space a.c:1"], ["push a.c:2"] * 4, ["array a.c:28"]]
    reports = [
        crash("stack-overflow", [*chance.choice(leaves), *(cycle * 80)[chance.randrange(3) :]])
        for _ in range(30)
    ]
    (finding,) = api.group(reports)
    assert (finding.function, finding.line, finding.count) == ("array", 30, 30)
    assert "cycle    array -> items -> value -> array" in api.render([finding])
    assert api.group([finding])[0].id == finding.id


def test_two_cycles_that_end_in_one_helper_are_two_findings():
    reports = [crash("stack-overflow", ["push a.c:2", *[f"{name} a.c:{ord(name)}"] * 50]) for name in "ab"]
    assert [finding.function for finding in api.group(reports)] == ["a", "b"]


def test_a_large_local_is_no_cycle():
    (finding,) = api.group([crash("stack-overflow", ["huge a.c:1", "call a.c:5", "f a.c:9", "call a.c:5"])])
    assert (finding.function, finding.aliases) == ("huge", ())


def test_a_baseline_with_the_leafs_id_still_hides_the_overflow():
    old = api.Result(findings=api.group([crash("stack-overflow", ["skip a.c:1"])]))
    new = api.Result(findings=api.group([crash("stack-overflow", ["skip a.c:1", *["value a.c:5"] * 50])]))
    assert new.findings[0].id != old.findings[0].id
    compared = api.apply_baseline(new, old)
    assert (compared.findings, compared.fixed) == ((), ())


def test_a_lambda_is_named_after_the_function_around_it():
    walker = "each<to_list(Tree&&)::<lambda(auto:1&&)> > vendor/tree/tree.hpp:3"
    stack = ["operator()<int&> src/a.cpp:15", walker, "to_list(Tree&&) src/a.cpp:9"]
    (finding,) = api.group([crash("segv", stack)])
    assert "segv in to_list::{lambda}  [" in api.render([finding])
    assert finding.id == identify(crash("segv", stack[:1]))
    assert api.group([crash("segv", [stack[0], "sort_all() src/a.cpp:30"])])[0].function == "operator()"


def test_the_projects_own_conversion_is_not_pybind11s():
    (finding,) = api.group([crash("segv", [OWN_CASTER, *ASSIGNING])])
    assert (finding.file, finding.aliases) == ("src/casters.cpp", (identify(crash("segv", ASSIGNING)),))


def test_a_conversion_that_pybind11_does_not_check_is_its_fault():
    builtin = f"pybind11::detail::type_caster<double, void>::cast(double) {PYBIND}"
    in_own = crash("segv", [OWN_CASTER, *ASSIGNING])
    assert "pybind11" in one_report([in_own], failure("PyFloat_FromDouble", [builtin, *ASSIGNING]))[1]
    in_caster = failure("PyCapsule_Import", [OWN_CASTER, *ASSIGNING])
    assert "pybind11" in one_report([broken_rule("result-with-exception")], in_caster)[1]
    assert one_report([in_own], in_caster)[1] is None


def test_a_vendored_librarys_fault_is_apart_from_the_projects():
    stacks = [
        [place, "loads src/a.cpp:9"] for place in ("Error src/e.hpp:2", "fail third_party/tree/t.hpp:4")
    ]
    reports = [one_report([crash("abrt", lines)], failure("operator new", lines))[0] for lines in stacks]
    findings = {owner(finding): finding for finding in api.group(reports)}
    assert findings["tree (vendored)"].aliases == (findings["this project"].id,)


def test_a_failed_call_is_suggested_only_where_one_failed():
    null = {"near_null": 1, "access": "read"}
    assert "call that failed" not in api.render(api.group([crash("segv", ["f a.c:1"], details=null)]))
    injected = crash("segv", ["f a.c:1"], details=null, injected=Injected(call="malloc"))
    assert "call that failed may" in api.render(api.group([injected]))
