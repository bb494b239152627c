"""Which sites are chosen, and what a failed call's symptoms become, from values alone."""

import pytest

from toolchain.checks.error_paths import judge as error_paths
from toolchain.checks.error_paths.inside.events import PASS, SitePlanned, SiteSeen, SitesReached, Tried
from toolchain.checks.error_paths.plan import best_first, choose_sites, parse_place
from toolchain.findings.model import Frame, Report, Result, Stack
from toolchain.record.description import Description
from toolchain.record.model import Observation, Process, Record, Step

pytestmark = pytest.mark.quick


def own(function, line):
    return Frame(function=function, file="src/ring.c", line=line, module="ring.so", offset=line * 100)


def glue(function, offset):
    return Frame(function=function, module="ring.so", offset=offset, origin="dependency", glue=True)


def cpython(function):
    return Frame(function=function, module="python", origin="interpreter")


def chosen(*chains, places=(), causes=(), call="malloc"):
    """Each chain is the lines of its calls, innermost first."""
    seen = [
        SiteSeen(
            site=number,
            cause=dict(causes).get(number, "memory"),
            call=call,
            callee=(),
            callers=chain,
        )
        for number, chain in enumerate(chains)
    ]
    frames_at = {line: (own(f"at_{line}", line),) for chain in chains for line in chain}
    reached = [SitesReached(test="test", seconds=0, sites=[(number, None) for number in range(len(chains))])]
    return sorted(
        site.number for site in choose_sites(seen, reached, frames_at, list(map(parse_place, places)))
    )


def test_a_helper_is_failed_for_each_caller_but_not_for_each_path():
    assert chosen((1, 10), (1, 20), (2, 10), (1, 10, 30), (2, 10, 30)) == [0, 1, 2, 3]


def test_of_an_allocation_and_an_exception_in_one_call_the_exception_is_used():
    assert chosen((1,), (1,), causes={1: "exception"}) == [1]


def test_an_odd_value_is_tried_beside_an_allocation():
    assert chosen((1,), (1,), causes={1: "value"}) == [0, 1]


def test_a_call_that_cannot_tell_of_a_failure_is_no_site():
    assert chosen((1,), call="PyErr_SetString") == []


@pytest.mark.parametrize(
    ("place", "sites"),
    [
        ("src/ring.c:1", [0, 1]),
        ("ring.c:20", [1]),
        ("./src/ring.c:at_2", [2]),
        ("ing.c:1", []),
        ("ring.c:3", []),
    ],
)
def test_fail_at_takes_a_line_a_caller_or_a_function(place, sites):
    assert chosen((1, 10), (1, 20), (2,), places=[place]) == sites


def test_small_differences_in_time_do_not_change_the_test_that_is_used():
    seconds = {"slow": 3, "leaky": 0.01, "first": 0.3, "second": 0.01}
    reached = [SitesReached(test=test, seconds=time, sites=()) for test, time in seconds.items()]
    assert [one.test for one in best_first(reached[::-1], list(seconds), {"leaky"})] == [
        "first",
        "second",
        "slow",
        "leaky",
    ]


def report(kind, *frames, **fields):
    sanitizer = {"leak": "leak", "null-pointer-use": "undefined"}.get(kind, "address")
    return Report(sanitizer=sanitizer, kind=kind, stacks=(Stack(role="access", frames=frames),), **fields)


def trial(frames, *reports, call="PyList_New", cause="memory", **fields):
    return frames, reports, call, cause, {"alone": True, "failed": True, "ending": "raised", **fields}


CONTROL = 99


def judged(*trials, plain=(), status=0, control=(), panic=(), in_probe=False):
    events, stacks = {SitePlanned.tag: [], Tried.tag: []}, {"panic": Stack(role="access", frames=panic)}
    seen = [Observation(report=one, process=CONTROL) for one in control]
    for number, (frames, reports, call, cause, fields) in enumerate(trials):
        stacks[str(4 * number)] = Stack(role="access", frames=tuple(frames))
        seen += [Observation(report=one, process=number, in_probe=in_probe) for one in reports]
        events[SitePlanned.tag].append({"site": 4 * number, "call": call, "cause": cause})
        if fields["ending"]:
            events[Tried.tag].append(
                {"site": 4 * number, "test": f"test_{number}", "process": number, **fields}
            )
    processes = {number: Process(number=number, runner="pytest") for number in range(len(trials))}
    steps = (Step(status=status),)
    further = Record(
        processes=processes, observations=tuple(seen), stacks=stacks, other_events=events, steps=steps
    )
    record = Record(
        description=Description(invocation=("sanenv", "test"), checks=("error-paths",)),
        observations=tuple(Observation(report=one, process=0) for one in plain),
        passes={PASS: further},
    )
    return error_paths.rule(record, Result())


def test_the_null_check_the_crash_and_the_leak_of_one_failure_are_one_finding():
    symptoms = [report(kind, own("push", 6)) for kind in ("null-pointer-use", "segv", "leak")]
    (finding,) = judged(trial([own("push", 5)], *symptoms)).findings
    assert (finding.kind, finding.line, finding.injected.line) == ("segv", 6, 5)
    assert finding.reproduce == "sanenv test --fail-at src/ring.c:5 -- test_0"


def test_one_unchecked_result_is_one_finding_wherever_it_crashes():
    site = [own("push", 5)]
    crashes = report("segv", own("push", 9)), report("segv", own("store", 40), own("push", 7))
    (finding,) = judged(*(trial(site, crash) for crash in crashes)).findings
    assert finding.id == judged(trial(site, crashes[0])).findings[0].id


def test_a_crash_without_a_line_joins_one_that_the_same_call_led_to():
    unread = report("segv", Frame(function="convert", module="ring.so"), own("a", 5))
    known = trial([own("text", 2), own("b", 5)], report("segv", own("text", 2), own("b", 5)))
    (finding,) = judged(trial([own("text", 2), own("a", 5)], unread), known).findings
    assert (finding.function, finding.line) == ("text", 2)


def test_two_careless_callers_of_one_helper_are_two_findings():
    trials = [
        trial([own("make", 2), own(name, 5)], report("segv", own("store", 40), own(name, 6))) for name in "ab"
    ]
    assert len(judged(*trials).findings) == 2


def test_a_deallocator_that_two_constructors_trip_is_one_finding():
    crash = own("dealloc", 40), cpython("_Py_Dealloc")
    (finding,) = judged(
        *(
            trial([own(name, line)], report("segv", *crash, own(name, 9)))
            for name, line in [("a", 1), ("b", 2)]
        )
    ).findings
    assert (finding.function, [one.injected.line for one in finding.variants]) == ("dealloc", [1, 2])


def test_an_exception_that_escapes_from_one_line_is_one_finding():
    sites = [[own("grow", 2), own(name, 5)] for name in "ab"]
    (finding,) = judged(*(trial(site, report("abrt", *site), call="operator new") for site in sites)).findings
    assert finding.kind == "uncaught-exception"
    assert (
        judged(trial(sites[1], report("abrt", *sites[1]), call="operator new")).findings[0].id
        in finding.aliases
    )


def test_a_crash_inside_the_failed_call_is_cpythons_and_one_in_the_next_call_is_not():
    inside = judged(trial([own("push", 5)], report("segv", cpython("list_new"), own("push", 5))))
    assert (inside.findings, [one.reason[:7] for one in inside.set_aside]) == ((), ["CPython"])
    assert judged(trial([own("push", 5)], report("segv", cpython("PyList_Append"), own("push", 6)))).findings


def test_a_generated_helpers_fault_is_set_aside_once():
    sites = [[glue("__Pyx_Append", 7), own("build", 5)], [glue("__Pyx_Append", 8), own("build", 6)]]
    result = judged(
        *(trial(site, report("double-free", glue("__Pyx_Append", 90), site[1])) for site in sites)
    )
    (aside,) = result.set_aside
    assert not result.findings
    assert "__Pyx_Append" in aside.reason


@pytest.mark.parametrize(
    ("helper", "findings"), [("pybind11::detail::collect", 0), ("cppy::ptr::getattr", 1)]
)
def test_a_wrong_result_is_the_fault_of_whoever_had_to_check_the_call(helper, findings):
    result = judged(trial([glue(helper, 7), own("build", 5)], complaint="result-with-exception"))
    assert (len(result.findings), len(result.set_aside)) == (findings, 1 - findings)


def test_a_binding_library_that_aborts_on_purpose_is_set_aside():
    abort = report("abrt", glue("nanobind::detail::fail", 90), own("build", 9))
    result = judged(trial([glue("nanobind::detail::ndarray_create", 7), own("build", 5)], abort))
    assert (len(result.findings), len(result.set_aside)) == (0, 1)


@pytest.mark.parametrize(("in_control", "findings"), [(0, 1), (1, 1), (2, 0)])
def test_only_what_leaks_beyond_the_control_counts(in_control, findings):
    leak = report("leak", cpython("PyDict_New"), object_type="dict")
    result = judged(trial([own("greet", 5)], leak, leak, control=CONTROL), control=[leak] * in_control)
    assert (len(result.findings), len(result.set_aside)) == (findings, 1 - findings)


def test_a_type_that_was_not_made_and_has_no_exception_is_cpythons_fault():
    result = judged(trial([own("make", 5)], call="PyType_FromSpec", complaint="null-without-exception"))
    assert (result.findings, [one.reason[:18] for one in result.set_aside]) == ((), ["a fault of CPython"])


def panics(*frames):
    sites = ([glue(f"pyo3::call_{line}", 7), own(f"method_{line}", line)] for line in (1, 2))
    unwrap = Frame(function="core::result::unwrap_failed", origin="system")
    trials = (trial(site, complaint="panic", panic_at="panic", panic_message="eq failed") for site in sites)
    return judged(*trials, panic=(unwrap, *frames))


def test_a_panic_is_one_finding_where_the_project_panicked():
    (finding,) = panics(own("eq", 57), glue("pyo3::trampoline", 9)).findings
    assert (finding.kind, finding.function, finding.line, len(finding.variants)) == ("panic", "eq", 57, 2)
    assert "eq failed" in finding.message


def test_a_panic_of_the_binding_library_is_set_aside_by_name():
    result = panics(glue("pyo3::err::panic_after_error", 9), own("eq", 57))
    assert (result.findings, [one.reason[:15] for one in result.set_aside]) == ((), ["a fault of PyO3"])


def test_a_crash_of_the_probe_is_no_finding():
    assert not judged(trial([own("push", 5)], report("segv", own("push", 5))), in_probe=True).findings


@pytest.mark.parametrize(
    ("call", "cause", "takes"),
    [("PyUnicode_AsUTF8", "memory", "surrogate"), ("PyUnicode_AsEncodedString", "memory", "memory")],
)
def test_what_a_failure_takes(call, cause, takes):
    (finding,) = judged(
        trial([own("push", 5)], report("segv", own("push", 6)), call=call, cause=cause)
    ).findings
    assert finding.injected.cause == takes


def test_a_leak_is_placed_in_the_function_that_held_the_block():
    leak = report("leak", own("encode", 80), own("dump", 4), object_type="str")
    (finding,) = judged(trial([own("dump", 5)], leak)).findings
    assert (finding.function, finding.line) == ("dump", 4)


def test_a_helper_that_fails_for_another_line_does_not_hold_what_it_made_before():
    leak = report("leak", own("make", 80), own("pair", 4), object_type="str")
    (finding,) = judged(trial([own("make", 80), own("pair", 5)], leak)).findings
    (inside,) = judged(trial([own("make", 81), own("pair", 4)], leak)).findings
    assert (finding.function, finding.line, inside.function) == ("pair", 4, "make")
    assert inside.id in finding.aliases
    (resized,) = judged(trial([own("make", 80), own("pair", 5)], leak, call="realloc")).findings
    assert resized.function == "make"


def test_helpers_that_return_the_result_leave_the_check_to_their_caller(tmp_path, monkeypatch):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/ring.c").write_text(
        "return (PyList_New(0));\n  return PyList_New(1);\nreturn wrap(PyList_New(2));"
    )
    monkeypatch.chdir(tmp_path)
    sites = ([own(f"helper_{line}", line), own("build", 9)] for line in (1, 2, 3))
    findings = judged(*(trial(site, complaint="result-with-exception") for site in sites)).findings
    assert {(one.function, one.line, len(one.aliases)) for one in findings} == {
        ("build", 9, 2),
        ("helper_3", 3, 0),
    }


def test_what_the_plain_pass_found_is_not_repeated():
    leak = report("leak", own("push", 4))
    assert judged(trial([own("push", 5)], leak)).findings
    assert not judged(trial([own("push", 5)], leak), plain=[leak]).findings


def test_a_process_that_ends_without_a_report_is_a_finding():
    (finding,) = judged(trial([own("push", 5)], ending="died", status=255)).findings
    assert (finding.kind, finding.function, finding.details["status"]) == ("exit", "push", 255)


def test_every_site_is_accounted_for():
    site = [own("push", 5)]
    result = judged(trial(site), trial(site, failed=False), trial(site, failed=False, ending="missing"))
    assert (result.error_paths.reached, result.error_paths.failed, result.exit_code) == (3, 1, 0)
    assert result.error_paths.left == {error_paths.NOT_AGAIN: 1, error_paths.NOT_COLLECTED: 1}


@pytest.mark.parametrize(("ending", "status"), [(None, 0), ("raised", None)])
def test_a_pass_that_was_cut_short_is_not_green(ending, status):
    result = judged(trial([own("push", 5)]), trial([own("push", 6)], ending=ending), status=status)
    assert (result.exit_code, [problem.code for problem in result.problems]) == (
        3,
        ["pass-failed"],
    )
